//! An algorithm portfolio (Gomes and Selman, Artificial Intelligence 126, 2001): the mappers run
//! from the cheapest up, until one meets the lower bound or the effort is spent, and the placement
//! of least cost wins.

use crate::bound::{likely_cost, lower_bound, meets};
use crate::candidate::Candidate;
use crate::effort::{LatticeFit, Plan, REPEATS_UP_TO};
use crate::lattice::{Embedding, FlawedGrid, Lattice, embed, stretch};
use crate::random::Random;
use crate::score::Volumes;
use crate::search::Search;
use crate::{
    Algorithm, Construction, Control, Effort, Error, Job, Options, Placement, exhaustive, treematch,
};

/// A folded lattice is taken to be near the optimum if its axes cost at most this times their
/// likely least. Annealing seldom improves on one that is so close.
const NEAR_OPTIMAL: f64 = 1.1;
/// A lattice is a good start only if its axes carry this share of the bytes, and it fills this
/// share of its nodes' slots.
const MIN_LATTICE_SHARE: f64 = 0.8;
/// A search that lowers the cost by less than this share has found nothing.
const MIN_GAIN: f64 = 0.0005;

pub(crate) struct Winner {
    pub(crate) best: Candidate,
    /// Of the default order.
    pub(crate) default: Volumes,
    /// No placement of the job costs less.
    pub(crate) bound: f64,
    /// Roughly the steps that the searches took.
    pub(crate) steps: f64,
}

pub(crate) fn run(job: &Job, options: Options, control: &Control) -> Result<Winner, Error> {
    let default_order = || Candidate::new(job, job.default_order(), Construction::DefaultOrder);
    let (best, lattice) = rayon::join(default_order, || Lattice::find(job.traffic));
    let default = best.volumes.clone();
    let bound = lower_bound(job, lattice.as_ref());
    let mut portfolio = Portfolio { job, control, bound, best, steps: 0.0 };
    match options.algorithm {
        Algorithm::Auto => portfolio.run_all(options, lattice),
        Algorithm::TreeMatch => portfolio.best = tree_match(job, control).unwrap_or(portfolio.best),
        Algorithm::Multilevel => portfolio.search(options, LatticeResult::NOTHING),
        Algorithm::Lattice => portfolio.only_lattice(options, lattice)?,
    }
    Ok(Winner { best: portfolio.best, default, bound: portfolio.bound, steps: portfolio.steps })
}

fn tree_match(job: &Job, control: &Control) -> Option<Candidate> {
    treematch::map(job, control)
        .map(|placement| Candidate::new(job, placement, Construction::TreeMatch))
}

struct Portfolio<'a> {
    job: &'a Job<'a>,
    control: &'a Control,
    bound: f64,
    best: Candidate,
    steps: f64,
}

/// From a placement of a lattice's ranks to one of all the job's.
type Completion<'a> = &'a dyn Fn(Placement) -> Option<Placement>;

/// What the lattice mapper leaves for the searches.
struct LatticeResult {
    fit: LatticeFit,
    /// By rank, its block of the lattice, if the blocks still need nodes.
    blocks: Option<Vec<u32>>,
}

impl LatticeResult {
    const NOTHING: Self = Self { fit: LatticeFit::None, blocks: None };
}

impl Portfolio<'_> {
    fn run_all(&mut self, options: Options, lattice: Option<Lattice>) {
        let job = self.job;
        if let Some(solution) = exhaustive::solve(job) {
            self.offer(Some(Candidate::new(job, solution.placement, Construction::Exhaustive)));
            self.bound = solution.optimum.unwrap_or(self.bound);
            return;
        }
        if job.layouts().iter().any(|layout| layout.first_cores() != layout.default_cores()) {
            let in_order = job.on_slots(&self.best.placement);
            self.offer(Some(Candidate::new(job, in_order, Construction::DefaultOrder)));
        }
        let found = if self.is_over() { None } else { self.place_grid(lattice) };
        self.search(options, found.unwrap_or(LatticeResult::NOTHING));
    }

    /// The default order does not compete, and a search only finds nodes for the lattice's blocks.
    fn only_lattice(&mut self, options: Options, lattice: Option<Lattice>) -> Result<(), Error> {
        let refuse = |cause: &str| Error::Invalid(format!("the algorithm `lattice` {cause}"));
        self.best.volumes.cost = f64::INFINITY;
        let found =
            self.place_grid(lattice).ok_or_else(|| refuse("finds no grid in the traffic"))?;
        if found.blocks.is_some() {
            let plan = Plan::for_blocks(self.job, options.effort);
            let search = Search::new(self.job, found.blocks, self.control);
            let placed = search.run(&self.best, &plan, &Random::new(options.seed));
            self.offer(placed.filter(|own| own.construction == Construction::Lattice));
        }
        match self.best.construction {
            Construction::Lattice => Ok(()),
            _ if self.control.is_cancelled() => Err(Error::Cancelled),
            _ => Err(refuse("finds no way to lay the traffic's grid over these nodes")),
        }
    }

    fn search(&mut self, options: Options, LatticeResult { fit, blocks }: LatticeResult) {
        let job = self.job;
        let before = self.best.volumes.cost;
        let plans = Plan::for_effort(job, options.effort, fit);
        if plans.is_empty() || self.is_over() {
            return;
        }
        let control = self.control;
        control.plan(plans.iter().map(|plan| plan.total_steps(job)).sum());
        let random = Random::new(options.seed);
        // TreeMatch has no use for a second thread, so it runs beside the first search, which is a
        // short one.
        let least_effort = if job.ranks() > REPEATS_UP_TO { Effort::Best } else { Effort::Default };
        let groups = options.effort >= least_effort && options.algorithm == Algorithm::Auto;
        let grouping = || if groups { tree_match(job, control) } else { None };
        let (grouped, (search, first)) = rayon::join(grouping, || {
            let search = Search::new(job, blocks, control);
            let first = search.run(&self.best, &plans[0], &random.fork(0));
            (search, first)
        });
        self.steps += plans[0].total_steps(job);
        self.offer(grouped);
        self.offer(first);
        for (index, plan) in plans.iter().enumerate().skip(1) {
            let has_gained = self.best.volumes.cost < before * (1.0 - MIN_GAIN);
            if !self.is_over() && (has_gained || !plan.needs_earlier_gain) {
                self.steps += plan.total_steps(job);
                self.offer(search.run(&self.best, plan, &random.fork(index)));
            }
        }
    }

    /// `None` if the traffic has no grid, not even a flawed one.
    fn place_grid(&mut self, lattice: Option<Lattice>) -> Option<LatticeResult> {
        let job = self.job;
        let larger = job.on_larger_nodes();
        let on_even_nodes = larger.as_ref().unwrap_or(job);
        if let Some(lattice) = lattice {
            return Some(self.place_lattice(&lattice, on_even_nodes, &Some));
        }
        let grid = FlawedGrid::find(job.traffic)?;
        let of_members = on_even_nodes.with_traffic(&grid.traffic);
        let completed = |placement| grid.with_others(job, &placement);
        let LatticeResult { fit, blocks } =
            self.place_lattice(&grid.lattice, &of_members, &completed);
        // Its holes and its other ranks leave a search more to find than a whole grid does.
        let fit = if blocks.is_some() { LatticeFit::None } else { fit.min(LatticeFit::GoodStart) };
        Some(LatticeResult { fit, blocks: blocks.map(|own| grid.blocks_with_others(job, &own)) })
    }

    /// Folds the lattice over the network, and stretches it if that does not work well. `job` has the
    /// lattice's ranks.
    fn place_lattice(
        &mut self,
        lattice: &Lattice,
        job: &Job,
        completed: Completion,
    ) -> LatticeResult {
        let folded = self.fold(lattice, job, completed);
        if (folded.fit == LatticeFit::None || folded.blocks.is_some()) && !self.is_over() {
            self.offer_lattice(stretch(lattice, job).and_then(completed));
        }
        folded
    }

    fn fold(&mut self, lattice: &Lattice, job: &Job, completed: Completion) -> LatticeResult {
        let Some((embedding, block_size)) = embed(lattice, job) else {
            return LatticeResult::NOTHING;
        };
        let is_dominant = lattice.bytes() >= MIN_LATTICE_SHARE * self.job.traffic.total_bytes();
        let fills_nodes =
            f64::from(block_size) >= MIN_LATTICE_SHARE * self.job.max_capacity() as f64;
        let fit = if is_dominant && fills_nodes { LatticeFit::GoodStart } else { LatticeFit::None };
        match embedding {
            Embedding::Blocks(block_of) => LatticeResult { fit, blocks: Some(block_of) },
            Embedding::Placed(placement, axes_cost) => {
                self.offer_lattice(completed(placement));
                let is_near_optimal =
                    is_dominant && axes_cost <= NEAR_OPTIMAL * likely_cost(self.job, lattice);
                LatticeResult {
                    fit: if is_near_optimal { LatticeFit::NearOptimal } else { fit },
                    blocks: None,
                }
            }
        }
    }

    fn offer_lattice(&mut self, placement: Option<Placement>) {
        self.offer(placement.map(|own| Candidate::new(self.job, own, Construction::Lattice)));
    }

    fn offer(&mut self, candidate: Option<Candidate>) {
        if let Some(candidate) = candidate
            && candidate.volumes.cost < self.best.volumes.cost
        {
            self.best = candidate;
        }
    }

    fn is_over(&self) -> bool {
        meets(self.best.volumes.cost, self.bound) || self.control.should_stop()
    }
}
