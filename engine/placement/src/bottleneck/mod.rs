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
    Construction, Control, Effort, Error, Job, Objective, Options, Placement, Prediction, Resource,
    predict, repack,
};

/// A new placement must lower the time or the congestion by at least this fraction.
const MIN_GAIN: f64 = 0.003;
/// A placement that costs 20% more must be about 1% quicker. Its bytes load links that the model
/// leaves idle, and that other jobs may need.
const COST_EXPONENT: f64 = 0.05;

/// The search's steps for each step of the cost objective. One of its steps takes about twice as
/// long, so the whole takes about twice the cost objective's time at the fast effort, and up to ten
/// times at the others. `bench/run objectives` shows the effect of a change here.
const FAST_MULTIPLE: f64 = 0.22;
const USUAL_MULTIPLE: f64 = 3.5;
/// What the cost objective spends outside its searches: for each rank and pair, and in any case.
const STEPS_PER_ITEM: f64 = 100.0;
const LEAST_STEPS: f64 = 1e6;

const FAST_STAGES: [Stage; 1] = [Stage { share: 1.0, heats: &[0.01], turns: 1 }];
/// The first stage has one search that stays near its start, and one that may go far from it. The
/// second stage goes on from the better result, and accepts few worsening moves.
const USUAL_STAGES: [Stage; 2] = [
    Stage { share: 0.7, heats: &[0.03, 0.15], turns: 2 },
    Stage { share: 0.3, heats: &[0.01, 0.01], turns: 1 },
];

/// The seconds or the bytes on the busiest cable, under three placements. `value` is that of the
/// result, and is never above the other two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lowered {
    pub value: f64,
    /// Under the placement that the cost objective gives.
    pub cost_objective: f64,
    pub default: f64,
    /// For the time objective: of the placement, and of the default order.
    pub predictions: Option<(Prediction, Prediction)>,
}

/// A placement with the objective's figure.
struct Measured {
    candidate: Candidate,
    value: f64,
    /// For the time objective.
    prediction: Option<Prediction>,
}

impl Measured {
    fn beats(&self, other: &Self) -> bool {
        let dearer = (self.candidate.volumes.cost / other.candidate.volumes.cost).max(1.0);
        let weight = if self.prediction.is_some() { dearer.powf(COST_EXPONENT) } else { 1.0 };
        self.value * weight < other.value * (1.0 - MIN_GAIN)
    }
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

    fn measure(&self, placement: &Placement) -> Result<(f64, Option<Prediction>), Error> {
        let Self { job, links, control, .. } = self;
        if self.options.objective == Objective::Time {
            let prediction = predict(job, links, placement, control)?;
            return Ok((prediction.seconds, Some(prediction)));
        }
        Ok((Loads::new(links, &flows(job, placement), control)?.highest_on_cable(links), None))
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
        let ((cost_objective, of_cheap), (default, of_default)) = (cost_objective?, default?);
        let mut best = Measured { candidate: cheap, value: cost_objective, prediction: of_cheap };
        if default < cost_objective {
            let candidate = Candidate::new(job, default_order, Construction::DefaultOrder);
            best = Measured { candidate, value: default, prediction: of_default };
        }
        let moves_ranks = moves == Moves::NodesAndRanks && job.max_capacity() > 1;
        if self.can_gain(&best, moves_ranks) && !self.control.should_stop() {
            let size = (job.ranks() + job.traffic.pair_count()) as f64;
            let budget = self.multiple() * (spent + STEPS_PER_ITEM * size + LEAST_STEPS);
            best = self.search(best, budget, moves, moves_ranks)?;
        }
        let predictions = best.prediction.zip(of_default);
        Ok((best.candidate, Lowered { value: best.value, cost_objective, default, predictions }))
    }

    fn can_gain(&self, start: &Measured, moves_ranks: bool) -> bool {
        let bottleneck = start.prediction.and_then(|prediction| prediction.bottleneck);
        let is_in_node = bottleneck.is_some_and(|(own, _)| !matches!(own, Resource::Link(_)));
        // Ranks that stay together load the NIC and memory of any like node as much.
        let is_fixed = is_in_node && !moves_ranks && self.job.machine.node_types().len() == 1;
        self.job.traffic.pair_count() > 0 && start.candidate.placement.node_count() > 1 && !is_fixed
    }

    fn search(
        &self,
        mut best: Measured,
        budget: f64,
        moves: Moves,
        moves_ranks: bool,
    ) -> Result<Measured, Error> {
        let Self { job, options, control, .. } = *self;
        let start = best.candidate.placement.clone();
        let construction = best.candidate.construction;
        let fabric = Fabric::new(job, &self.links, options.objective, self.sites(&start));
        let ranks = moves_ranks.then(|| Items::of_ranks(job.traffic));
        let search = Search { job, fabric: &fabric, ranks: ranks.as_ref(), moves, control };
        let is_fast = options.effort == Effort::Fast;
        let stages = if is_fast { &FAST_STAGES[..] } else { &USUAL_STAGES };
        let random = Random::new(!options.seed);
        for (number, stage) in stages.iter().enumerate().take_while(|_| !control.should_stop()) {
            let steps = budget * stage.share / stage.heats.len() as f64;
            let chain = |(chain, &heat): (usize, &f64)| {
                let mut random = random.fork(number).fork(chain);
                let from = &best.candidate.placement;
                let found = search.run(from, Schedule { steps, heat }, stage.turns, &mut random);
                if found == *from {
                    return Ok(None);
                }
                let (value, prediction) = self.measure(&found)?;
                let candidate = Candidate::new(job, found, construction);
                Ok(Some(Measured { candidate, value, prediction }))
            };
            let found: Vec<_> =
                stage.heats.par_iter().enumerate().map(chain).collect::<Result<_, Error>>()?;
            for other in found.into_iter().flatten() {
                if other.beats(&best) {
                    best = other;
                }
            }
        }
        // At the fast effort, placing within the nodes would take longer than the whole search.
        if moves_ranks && !is_fast && best.candidate.placement != start {
            let divided = self.divide_among_sockets(&start, &best.candidate.placement)?;
            best.candidate = Candidate::new(job, divided, construction);
        }
        Ok(best)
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
    fn divide_among_sockets(
        &self,
        start: &Placement,
        moved: &Placement,
    ) -> Result<Placement, Error> {
        let job = self.job;
        let slots = |node: NodeId, ranks: &[usize]| {
            let is_mixed = ranks.iter().any(|&rank| start.0[rank].node != start.0[ranks[0]].node);
            (is_mixed && job.machine.node(node).levels().len() > 1).then(|| job.capacity(node))
        };
        let options = Options { objective: Objective::Cost, ..self.options };
        repack::place_within_nodes(job, moved, slots, options, self.control)
    }
}
