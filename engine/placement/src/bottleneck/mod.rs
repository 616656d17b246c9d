//! Lowers the load on the busiest NIC, link or memory, from a placement of low cost. For the time
//! objective a load is in seconds. For congestion (Hoefler and Snir, ICS 2011) it is the bytes on a
//! cable.
//!
//! Whole nodes move first, and then single ranks, in turns. The result is kept only if its exact
//! figure is better.

mod anneal;
mod fabric;
mod items;
mod search;

use rankwise_topology::{Links, NodeId};
use rayon::prelude::*;

use self::anneal::Schedule;
use self::fabric::Fabric;
use self::items::Items;
use self::search::Search;
use crate::candidate::Candidate;
use crate::loads::{Loads, flows};
use crate::random::Random;
use crate::{
    Construction, Control, Effort, Error, Job, Objective, Options, Placement, predict, repack,
};

/// A smaller share of the load is not worth a higher cost.
const MIN_GAIN: f64 = 0.003;

/// The search's steps for each step of the cost objective. One of its steps takes about twice as
/// long, so the whole takes up to twice the cost objective's time at the fast effort, and up to ten
/// times at the others. `bench/run objectives` shows the effect of a change here.
const FAST_MULTIPLE: f64 = 0.35;
const USUAL_MULTIPLE: f64 = 3.7;
/// What the cost objective spends outside its searches: for each rank and pair, and in any case.
const STEPS_PER_ITEM: f64 = 100.0;
const LEAST_STEPS: f64 = 1e6;

const FAST_STAGES: [Stage; 1] = [Stage { share: 1.0, heats: &[0.01], turns: 1 }];
/// One chain stays near its start and one may go far from it, and then the better is polished.
const USUAL_STAGES: [Stage; 2] = [
    Stage { share: 0.7, heats: &[0.03, 0.15], turns: 2 },
    Stage { share: 0.3, heats: &[0.01, 0.01], turns: 1 },
];

/// The objective's figure, which is never above the other two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lowered {
    pub value: f64,
    /// Under the placement that the cost objective gives.
    pub cost_objective: f64,
    pub default: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moves {
    /// Each node's ranks stay together.
    Nodes,
    NodesAndRanks,
}

pub(crate) struct Lowering<'a> {
    job: &'a Job<'a>,
    links: Links,
    options: Options,
    control: &'a Control,
}

/// Independent searches from the best placement so far.
struct Stage {
    /// Of the budget, for all its chains.
    share: f64,
    /// For each chain, the share of worsening moves that it accepts at first.
    heats: &'static [f64],
    /// Turns of nodes and then ranks.
    turns: usize,
}

impl<'a> Lowering<'a> {
    /// `None` for the cost objective.
    pub(crate) fn new(
        job: &'a Job,
        options: Options,
        control: &'a Control,
    ) -> Result<Option<Self>, Error> {
        match options.objective {
            Objective::Cost => Ok(None),
            Objective::Time if !job.machine.has_speeds() => Err(Error::Invalid(
                "the objective `time` needs a machine with a `nic_speed` or a `link_speed`".into(),
            )),
            _ => Ok(Some(Self { job, links: Links::of(job.machine).bounded()?, options, control })),
        }
    }

    fn measure(&self, placement: &Placement) -> Result<f64, Error> {
        let Self { job, links, control, .. } = self;
        Ok(match self.options.objective {
            Objective::Time => predict(job, links, placement, control)?.seconds,
            _ => Loads::new(links, &flows(job, placement), control)?.highest_on_cable(links),
        })
    }

    /// The search's steps for each of the cost objective's.
    pub(crate) fn multiple(&self) -> f64 {
        if self.options.effort == Effort::Fast { FAST_MULTIPLE } else { USUAL_MULTIPLE }
    }

    /// `cheap` is the cost objective's placement, which took about `spent` steps to find.
    pub(crate) fn run(
        &self,
        cheap: Candidate,
        spent: f64,
        moves: Moves,
    ) -> Result<(Candidate, Lowered), Error> {
        let job = self.job;
        let default_order = job.default_order();
        let (cost_objective, default) =
            rayon::join(|| self.measure(&cheap.placement), || self.measure(&default_order));
        let (cost_objective, default) = (cost_objective?, default?);
        let (mut best, construction) = match default < cost_objective {
            true => (default_order, Construction::DefaultOrder),
            false => (cheap.placement, cheap.construction),
        };
        let mut value = default.min(cost_objective);
        let sends_bytes = job.traffic.pair_count() > 0;
        if sends_bytes && best.node_count() > 1 && !self.control.should_stop() {
            let size = (job.ranks() + job.traffic.pair_count()) as f64;
            let budget = self.multiple() * (spent + STEPS_PER_ITEM * size + LEAST_STEPS);
            (value, best) = self.search(&best, value, budget, moves)?;
        }
        Ok((Candidate::new(job, best, construction), Lowered { value, cost_objective, default }))
    }

    /// The best placement with its figure. `value` is that of `start`.
    fn search(
        &self,
        start: &Placement,
        mut value: f64,
        budget: f64,
        moves: Moves,
    ) -> Result<(f64, Placement), Error> {
        let Self { job, options, control, .. } = *self;
        let fabric = Fabric::new(job, &self.links, options.objective, self.sites(start));
        let moves_ranks = moves == Moves::NodesAndRanks && job.max_capacity() > 1;
        let ranks = moves_ranks.then(|| Items::of_ranks(job.traffic));
        let search = Search { job, fabric: &fabric, ranks: ranks.as_ref(), moves, control };
        let is_fast = options.effort == Effort::Fast;
        let stages = if is_fast { &FAST_STAGES[..] } else { &USUAL_STAGES };
        let random = Random::new(!options.seed);
        let mut best = start.clone();
        for (number, stage) in stages.iter().enumerate().take_while(|_| !control.should_stop()) {
            let steps = budget * stage.share / stage.heats.len() as f64;
            let chain = |(chain, &heat): (usize, &f64)| {
                let mut random = random.fork(number).fork(chain);
                let found = search.run(&best, Schedule { steps, heat }, stage.turns, &mut random);
                Ok((self.measure(&found)?, found))
            };
            let found: Vec<_> =
                stage.heats.par_iter().enumerate().map(chain).collect::<Result<_, Error>>()?;
            for (other, placement) in found {
                if other < value * (1.0 - MIN_GAIN) {
                    (value, best) = (other, placement);
                }
            }
        }
        // At the fast effort, that would take longer than all the rest.
        if moves_ranks && !is_fast && best != *start {
            best = self.tidy(start, &best)?;
        }
        Ok((value, best))
    }

    /// The nodes that the search may use, in rising order: those of `start`, and free ones near them.
    fn sites(&self, start: &Placement) -> Vec<NodeId> {
        let mut used: Vec<NodeId> = start.0.iter().map(|at| at.node).collect();
        used.sort_unstable();
        used.dedup();
        let wanted =
            (used.len() + used.len() / 2 + 8).min(self.job.allocation.node_count() as usize);
        if wanted == self.job.allocation.node_count() as usize {
            return self.job.allocation.nodes().collect();
        }
        // Along each axis of a torus, or else in machine order, at distances that double.
        let axes = self.links.axes();
        let strides: Vec<u32> =
            if axes.is_empty() { vec![1] } else { axes.iter().map(|axis| axis.stride).collect() };
        let mut sites: std::collections::BTreeSet<NodeId> = used.iter().copied().collect();
        for step in
            (0..8).flat_map(|power| strides.iter().map(move |stride| i64::from(*stride) << power))
        {
            let near = used.iter().flat_map(|node| [step, -step].map(|by| i64::from(node.0) + by));
            let near = near.filter_map(|number| u32::try_from(number).ok()).map(NodeId);
            for node in near.filter(|&node| self.job.allocation.contains(node)) {
                if sites.len() < wanted {
                    sites.insert(node);
                }
            }
        }
        sites.into_iter().collect()
    }

    /// Ranks that changed node took any free slot, so each such node is divided among its sockets
    /// again.
    fn tidy(&self, start: &Placement, moved: &Placement) -> Result<Placement, Error> {
        let job = self.job;
        let slots = |node: NodeId, ranks: &[usize]| {
            let is_mixed = ranks.iter().any(|&rank| start.0[rank].node != start.0[ranks[0]].node);
            (is_mixed && job.machine.node(node).levels().len() > 1).then(|| job.capacity(node))
        };
        let options = Options { objective: Objective::Cost, ..self.options };
        repack::place_within_nodes(job, moved, slots, options, self.control)
    }
}
