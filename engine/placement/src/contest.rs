//! Lets the constructions compete, from the cheapest up, until one meets the lower bound or the effort is spent.

use rankwise_topology::Links;

use crate::bound::{likely_cost, lower_bound, meets};
use crate::congestion::{Congestion, relieve};
use crate::effort::{Lead, Plan};
use crate::lattice::{Embedding, Lattice, embed, stretch};
use crate::random::Random;
use crate::score::Tally;
use crate::search::Search;
use crate::{Control, Effort, Error, Job, Placement, Score, exhaustive, treematch};

/// A folded lattice is settled if its axes cost at most this times what they could at best.
const NEAR_IDEAL: f64 = 1.1;
/// It leads the search only if its axes carry this share of the bytes, and it fills this share of its nodes' slots.
const MOSTLY: f64 = 0.8;

/// Which mappers to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// The best of all, never worse than the default order.
    #[default]
    Auto,
    TreeMatch,
}

/// What to make small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    #[default]
    Cost,
    /// The bytes on the busiest link.
    Congestion,
}

/// Where a placement came from, before any refinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construction {
    DefaultOrder,
    TreeMatch,
    Lattice,
    Multilevel,
    Exhaustive,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub algorithm: Algorithm,
    pub objective: Objective,
    pub effort: Effort,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub placement: Placement,
    pub construction: Construction,
    pub score: Score,
    /// For that objective.
    pub congestion: Option<Congestion>,
    /// Whether the time limit ended the search.
    pub cut_short: bool,
}

/// Gives each rank of `job` a slot of its own.
pub fn place(job: &Job, options: Options, control: &Control) -> Result<Outcome, Error> {
    let links = (options.objective == Objective::Congestion).then(|| Links::bounded(job.machine.network()));
    let links = links.transpose().map_err(|error| Error::Invalid(error.to_string()))?;
    let default_order = || Candidate::new(job, job.default_order(), Construction::DefaultOrder);
    let (best, lattice) = rayon::join(default_order, || Lattice::find(job.traffic));
    let (default, mut bound) = (best.tally.clone(), lower_bound(job, lattice.as_ref()));
    let mut best = match options.algorithm {
        Algorithm::Auto => {
            let mut contest = Contest { job, control, bound, best };
            contest.solve_if_tiny();
            bound = contest.bound;
            contest.run(options, lattice)
        }
        Algorithm::TreeMatch => tree_match(job, control).unwrap_or(best),
    };
    let mut congestion = None;
    if let Some(links) = links {
        let (placement, from_default, loads) = relieve(job, &links, best.placement, options, control)?;
        best =
            Candidate::new(job, placement, if from_default { Construction::DefaultOrder } else { best.construction });
        congestion = Some(loads);
    }
    if control.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let Candidate { placement, construction, tally } = best;
    debug_assert!(job.placement(placement.0.clone()).is_ok());
    let score = Score::new(job, &tally, &default, bound);
    Ok(Outcome { placement, construction, score, congestion, cut_short: control.was_cut_short() })
}

pub(crate) struct Candidate {
    pub(crate) placement: Placement,
    pub(crate) construction: Construction,
    tally: Tally,
}

impl Candidate {
    pub(crate) fn new(job: &Job, placement: Placement, construction: Construction) -> Self {
        Self { tally: Tally::of(job, &placement), placement, construction }
    }
}

fn tree_match(job: &Job, control: &Control) -> Option<Candidate> {
    treematch::map(job, control).map(|placement| Candidate::new(job, placement, Construction::TreeMatch))
}

struct Contest<'a> {
    job: &'a Job<'a>,
    control: &'a Control,
    bound: f64,
    best: Candidate,
}

impl Contest<'_> {
    fn run(mut self, options: Options, lattice: Option<Lattice>) -> Candidate {
        let (lead, blocks) = lattice.filter(|_| !self.is_over()).map_or((Lead::None, None), |found| {
            let larger = self.job.on_larger_nodes();
            let even = larger.as_ref().unwrap_or(self.job);
            let (lead, blocks) = self.fold(&found, even);
            if (lead == Lead::None || blocks.is_some()) && !self.is_over() {
                self.offer(
                    stretch(&found, even).map(|placement| Candidate::new(self.job, placement, Construction::Lattice)),
                );
            }
            (lead, blocks)
        });
        let plans = Plan::for_effort(self.job, options.effort, lead);
        if plans.is_empty() || self.is_over() {
            return self.best;
        }
        self.control.plan(plans.iter().map(|plan| plan.total_steps(self.job)).sum());
        let (job, control, random) = (self.job, self.control, Random::new(options.seed));
        // TreeMatch has no use for a second thread, so it runs beside the first search, which is a short one.
        let grouping = || (options.effort != Effort::Fast).then(|| tree_match(job, control)).flatten();
        let (grouped, (search, first)) = rayon::join(grouping, || {
            let search = Search::new(job, blocks, control);
            let first = search.run(&self.best, &plans[0], &random.fork(0));
            (search, first)
        });
        [grouped, first].into_iter().for_each(|candidate| self.offer(candidate));
        for (index, plan) in plans.iter().enumerate().skip(1) {
            if !self.is_over() {
                self.offer(search.run(&self.best, plan, &random.fork(index)));
            }
        }
        self.best
    }

    fn solve_if_tiny(&mut self) {
        if let Some(optimum) = exhaustive::solve(self.job) {
            self.offer(Some(Candidate::new(self.job, optimum, Construction::Exhaustive)));
            self.bound = self.best.tally.cost;
        }
    }

    /// Offers the lattice's own placement. If it can give only each rank's block, returns those. `even` is the job on
    /// the nodes that the lattice is to use.
    fn fold(&mut self, lattice: &Lattice, even: &Job) -> (Lead, Option<Vec<u32>>) {
        let Some((embedding, block_size)) = embed(lattice, even) else { return (Lead::None, None) };
        let dominant = lattice.bytes() >= MOSTLY * self.job.traffic.total_bytes();
        let full = f64::from(block_size) >= MOSTLY * self.job.most_room() as f64;
        let lead = if dominant && full { Lead::Start } else { Lead::None };
        match embedding {
            Embedding::Blocks(block_of) => (lead, Some(block_of)),
            Embedding::Placed(placement, axes_cost) => {
                self.offer(Some(Candidate::new(self.job, placement, Construction::Lattice)));
                let settled = dominant && axes_cost <= NEAR_IDEAL * likely_cost(self.job, lattice);
                (if settled { Lead::Settled } else { lead }, None)
            }
        }
    }

    fn offer(&mut self, candidate: Option<Candidate>) {
        if let Some(better) = candidate.filter(|candidate| candidate.tally.cost < self.best.tally.cost) {
            self.best = better;
        }
    }

    fn is_over(&self) -> bool {
        meets(self.best.tally.cost, self.bound) || self.control.should_stop()
    }
}
