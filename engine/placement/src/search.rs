//! Lets the constructions compete, and refines the best.

use rankwise_topology::NodeId;
use rayon::prelude::*;

use crate::bound::{likely_cost, lower_bound, meets};
use crate::effort::{Lead, Plan};
use crate::graph::{Graph, Parts};
use crate::lattice::{Embedding, Lattice, embed};
use crate::multilevel::Mapper;
use crate::random::Random;
use crate::refine::Heat;
use crate::score::Tally;
use crate::target::{Target, working_set};
use crate::{Control, Effort, Error, Job, Placement, Score, treematch};

/// A lattice is settled, and not worth a full search, if its axes cost at most this times what they could at best and
/// carry at least that share of the bytes.
const NEAR_IDEAL: f64 = 1.1;
const MOSTLY: f64 = 0.8;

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
    Lattice,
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
        let (default, lattice) = rayon::join(|| Tally::of(job, &placement), || Lattice::find(job.traffic));
        let bound = lower_bound(job, lattice.as_ref());
        let best = Candidate { placement, cost: default.cost, construction: Construction::DefaultOrder };
        let mut search = Search { job, control, bound, best };
        match options.algorithm {
            Algorithm::Auto => search.auto(options, lattice),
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

/// An assignment of vertices to sites, on its way to a placement.
#[derive(Clone)]
struct Draft {
    sites: Vec<u32>,
    cost: f64,
    construction: Construction,
    /// How it was last annealed.
    heat: Heat,
}

fn cheapest(drafts: impl IntoIterator<Item = Draft>) -> Option<Draft> {
    drafts.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost))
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

    fn auto(&mut self, options: Options, lattice: Option<Lattice>) {
        let (mut blocks, mut lead) = (None, Lead::None);
        if let Some(lattice) = lattice.filter(|_| !self.is_over()) {
            match embed(&lattice, self.job) {
                Some(Embedding::Placed(placement, axes_cost)) => {
                    self.offer(placement, Construction::Lattice);
                    let ideal = axes_cost <= NEAR_IDEAL * likely_cost(self.job, &lattice);
                    lead = if ideal { Lead::Settled } else { Lead::Start };
                }
                Some(Embedding::Blocks(block_of)) => (blocks, lead) = (Some(block_of), Lead::Start),
                None => {}
            }
            // What lies off the axes may be much of the traffic, and is then still to be placed.
            if lattice.bytes() < MOSTLY * self.job.traffic.total_bytes() {
                lead = Lead::None;
            }
        }
        if options.effort != Effort::Fast
            && !self.is_over()
            && let Some(placement) = treematch::map(self.job, self.control)
        {
            self.offer(placement, Construction::TreeMatch);
        }
        let plans = Plan::for_effort(self.job, options.effort, lead);
        if plans.is_empty() || self.is_over() {
            return;
        }
        self.control.plan(plans.iter().map(|plan| plan.total_steps(self.job)).sum());
        let (graph, ranks) = Graph::of(self.job.traffic);
        let blocks: Option<Vec<u32>> =
            blocks.map(|block_of| ranks.iter().map(|&rank| block_of[rank as usize]).collect());
        for (index, plan) in plans.iter().enumerate() {
            if self.is_over() {
                return;
            }
            self.search(&graph, &ranks, blocks.as_deref(), plan, &Random::new(options.seed).fork(index));
        }
    }

    /// Anneals several starts side by side, and then the best of them for longer.
    fn search(&mut self, graph: &Graph, ranks: &[u32], blocks: Option<&[u32]>, plan: &Plan, random: &Random) {
        let job = self.job;
        let mut nodes = working_set(job, (2 * job.nodes_needed()).max(8));
        if self.best.construction == Construction::Lattice {
            nodes.extend(self.best.placement.0.iter().map(|location| location.node));
            nodes.sort_unstable();
            nodes.dedup();
        }
        let target = Target::new(job.machine, &nodes, job.layout.first_cores());
        let mapper = Mapper::new(graph, &target, self.control);
        let slot = |&rank: &u32| target.slot_at(self.best.placement.0[rank as usize]);
        let known = ranks.iter().map(slot).collect::<Option<Vec<u32>>>().map(|slots| (self.best.construction, slots));
        let blocked = blocks.and_then(|blocks| self.place_blocks(graph, blocks, &nodes, plan, &random.fork(3)));
        let given = known.into_iter().chain(blocked.map(|slots| (Construction::Lattice, slots)));
        let rated =
            |construction, heat, sites: Vec<u32>| Draft { cost: mapper.estimate(&sites), construction, heat, sites };
        let given = given.map(|(construction, slots)| rated(construction, Heat::Mild, mapper.sites_of(&slots)));
        let given = cheapest(given);
        let anneal = |draft: Draft, heat, steps, random: &Random| {
            let (sites, cost) = mapper.anneal((draft.sites, draft.cost), steps, heat, random);
            Draft { sites, cost, heat, ..draft }
        };

        let chain = |index: usize| {
            let (random, heat) = (random.fork(0).fork(index), Heat::in_turn(index + 1));
            let built =
                mapper.construct(plan, &random.fork(0)).map(|sites| rated(Construction::Multilevel, heat, sites));
            // One chain is enough for the given start, and a mild one does it most justice.
            let rival = given.clone().filter(|_| index == 0);
            Some(anneal(cheapest(built.into_iter().chain(rival))?, heat, plan.chain_steps, &random.fork(1)))
        };
        let chains: Vec<_> = (0..plan.chains).into_par_iter().with_max_len(1).filter_map(chain).collect();
        let Some(winner) = cheapest(chains.into_iter().chain(given)) else { return };
        let last = |index| anneal(winner.clone(), winner.heat, plan.final_steps, &random.fork(1).fork(index));
        let finals: Vec<_> = (0..plan.finals).into_par_iter().with_max_len(1).map(last).collect();
        let Draft { construction, sites, .. } = cheapest(finals).unwrap_or(winner);
        let mut placement = self.best.placement.clone();
        for (&rank, slot) in ranks.iter().zip(mapper.finish(&sites, plan, &random.fork(2))) {
            placement.0[rank as usize] = target.location(slot);
        }
        self.offer(placement, construction);
    }

    /// Maps a lattice's blocks as if each were one rank and each node one slot. Gives each vertex its node's first slot.
    fn place_blocks(
        &self,
        graph: &Graph,
        block_of: &[u32],
        nodes: &[NodeId],
        plan: &Plan,
        random: &Random,
    ) -> Option<Vec<u32>> {
        let count = *block_of.iter().max()? as usize + 1;
        if count > nodes.len() {
            return None;
        }
        let (blocks, cores) = (graph.quotient(&Parts::new(block_of, count), block_of), self.job.layout.first_cores());
        let target = Target::new(self.job.machine, nodes, &cores[..1]);
        let mapper = Mapper::new(&blocks, &target, self.control);
        let attempt = |index| {
            let (random, steps) = (random.fork(index), plan.block_steps);
            let sites = mapper.construct(plan, &random)?;
            let cost = mapper.estimate(&sites);
            Some(mapper.anneal((sites, cost), steps, Heat::in_turn(index), &random))
        };
        let attempts: Vec<_> = (0..plan.chains.max(1)).into_par_iter().filter_map(attempt).collect();
        let (sites, _) = attempts.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let node_of = mapper.finish(&sites, plan, random);
        Some(block_of.iter().map(|&block| node_of[block as usize] * cores.len() as u32).collect())
    }
}
