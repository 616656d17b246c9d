//! Lets the constructions compete, and refines the best.

use rankwise_topology::NodeId;
use rayon::prelude::*;

use crate::bound::{lower_bound, meets};
use crate::effort::Plan;
use crate::graph::Graph;
use crate::multilevel::Mapper;
use crate::random::Random;
use crate::score::Tally;
use crate::target::{Target, working_set};
use crate::{Control, Effort, Error, Job, Placement, Score, treematch};

/// Which mappers to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// The best of all, never worse than the default order.
    #[default]
    Auto,
    TreeMatch,
}

/// Where a placement came from, before any refinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construction {
    DefaultOrder,
    TreeMatch,
    Multilevel,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub algorithm: Algorithm,
    pub effort: Effort,
    pub seed: u64,
    /// 0 for one per core.
    pub threads: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub placement: Placement,
    pub construction: Construction,
    pub score: Score,
    /// Whether the time limit ended the search.
    pub cut_short: bool,
}

/// Gives each rank of `job` a slot of its own.
pub fn place(job: &Job, options: Options, control: &Control) -> Result<Outcome, Error> {
    on_threads(options.threads, || {
        let placement = job.default_order();
        let (default, bound) = (Tally::of(job, &placement), lower_bound(job));
        let best = Candidate { placement, cost: default.cost, construction: Construction::DefaultOrder };
        let mut search = Search { job, control, bound, best };
        match options.algorithm {
            Algorithm::Auto => search.auto(options),
            Algorithm::TreeMatch => {
                if let Some(placement) = treematch::map(job, control) {
                    search.best =
                        Candidate { cost: job.cost(&placement), placement, construction: Construction::TreeMatch };
                }
            }
        }
        if control.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let Candidate { placement, construction, .. } = search.best;
        debug_assert!(job.placement(placement.0.clone()).is_ok());
        let score = Score::new(job, &Tally::of(job, &placement), &default, bound);
        Ok(Outcome { placement, construction, score, cut_short: control.was_cut_short() })
    })?
}

/// Each job gets its own threads. In a shared pool, one that waits would pick up another job and hold up its own.
pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "rankwise-search".into()).build();
    Ok(pool.map_err(|error| Error::Threads(error.to_string()))?.install(work))
}

struct Candidate {
    placement: Placement,
    cost: f64,
    construction: Construction,
}

struct Search<'a> {
    job: &'a Job<'a>,
    control: &'a Control,
    bound: f64,
    best: Candidate,
}

impl Search<'_> {
    fn offer(&mut self, placement: Placement, construction: Construction) {
        let cost = self.job.cost(&placement);
        if crate::tune("trace", 0.0) > 0.0 {
            eprintln!("{construction:?} {cost:e} {:.4}", cost / self.best.cost);
        }
        if cost < self.best.cost {
            self.best = Candidate { placement, cost, construction };
        }
    }

    fn is_over(&self) -> bool {
        meets(self.best.cost, self.bound) || self.control.should_stop()
    }

    fn auto(&mut self, options: Options) {
        if options.effort != Effort::Fast && !self.is_over() {
            if let Some(placement) = treematch::map(self.job, self.control) {
                self.offer(placement, Construction::TreeMatch);
            }
        }
        if self.is_over() {
            return;
        }
        let plan = Plan::new(self.job, options.effort);
        self.control.plan(plan.steps);
        let (graph, ranks) = Graph::of(self.job.traffic);
        let nodes: Vec<NodeId> = working_set(self.job, (2 * self.job.nodes_needed()).max(8));
        let target = Target::new(self.job, &nodes);
        let mapper = Mapper::new(&graph, &target, self.control);
        let random = Random::new(options.seed);
        let construct = |start| mapper.construct(&plan, &random.fork(2 + start));
        let built: Vec<Vec<u32>> = (0..plan.starts).into_par_iter().filter_map(construct).collect();
        let mut starts: Vec<_> = built.into_iter().map(|sites| (Construction::Multilevel, sites)).collect();
        let slots: Option<Vec<u32>> =
            ranks.iter().map(|&rank| target.slot_at(self.best.placement.0[rank as usize])).collect();
        starts.extend(slots.map(|slots| (self.best.construction, mapper.sites_of(&slots))));
        let rated = starts.into_iter().map(|(construction, sites)| (mapper.estimate(&sites), construction, sites));
        let Some((_, construction, sites)) = rated.min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        let sites = mapper.anneal(sites, plan.steps, 1.0, &random.fork(0));
        let mut placement = self.best.placement.clone();
        for (&rank, slot) in ranks.iter().zip(mapper.finish(&sites, &plan, &random.fork(1))) {
            placement.0[rank as usize] = target.location(slot);
        }
        self.offer(placement, construction);
    }
}
