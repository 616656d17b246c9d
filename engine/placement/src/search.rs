//! One multi-start search: several constructions are annealed side by side, and then the best of
//! them for longer.

use rankwise_topology::{Location, NodeId};
use rayon::prelude::*;

use crate::candidate::Candidate;
use crate::effort::Plan;
use crate::graph::{Graph, Parts};
use crate::multilevel::{Assignment, Mapper};
use crate::random::Random;
use crate::refine::StartTemperature;
use crate::target::Target;
use crate::working_set::working_set;
use crate::{Construction, Control, Job};

/// A search works on this many times the nodes that the job needs, so that its shape can change.
const NODE_SURPLUS: usize = 2;
/// It works on at least so many, so that a small job has a choice of nodes too.
const MIN_NODES: usize = 8;

/// What all the searches for one job share.
pub(crate) struct Search<'a> {
    job: &'a Job<'a>,
    graph: Graph,
    /// By vertex: its rank, and its block if a lattice gave blocks.
    ranks: Vec<u32>,
    blocks: Option<Vec<u32>>,
    control: &'a Control,
}

/// An assignment, with where it came from and how it was last annealed.
#[derive(Clone)]
struct Entry {
    assignment: Assignment,
    construction: Construction,
    start_temperature: StartTemperature,
}

fn cheapest(entries: impl IntoIterator<Item = Entry>) -> Option<Entry> {
    entries.into_iter().min_by(|a, b| a.assignment.cost.total_cmp(&b.assignment.cost))
}

impl<'a> Search<'a> {
    /// `blocks` are by rank.
    pub(crate) fn new(job: &'a Job, blocks: Option<Vec<u32>>, control: &'a Control) -> Self {
        let (graph, ranks) = Graph::of(job.traffic);
        let blocks =
            blocks.map(|block_of| ranks.iter().map(|&rank| block_of[rank as usize]).collect());
        Self { job, graph, ranks, blocks, control }
    }

    /// `known` is the best so far, and one of the starts. `None` if told to stop before there was
    /// anything to offer.
    pub(crate) fn run(&self, known: &Candidate, plan: &Plan, random: &Random) -> Option<Candidate> {
        if self.control.should_stop() {
            return None;
        }
        let nodes = self.nodes(known);
        let target = Target::new(self.job.machine, self.job.slots(nodes.iter().copied()).collect());
        let mapper = Mapper::new(&self.graph, &target, self.control);
        let start = |construction, assignment| Entry {
            assignment,
            construction,
            start_temperature: StartTemperature::Mild,
        };
        let slot = |&rank: &u32| target.slot_at(known.placement.0[rank as usize]);
        let own = self
            .ranks
            .iter()
            .map(slot)
            .collect::<Option<Vec<u32>>>()
            .map(|slots| (known.construction, slots));
        let blocked = self
            .place_blocks(&nodes, &target, plan, &random.fork(0))
            .map(|slots| (Construction::Lattice, slots));
        let given = cheapest(
            own.into_iter()
                .chain(blocked)
                .map(|(from, slots)| start(from, mapper.assignment_of(&slots))),
        );
        let anneal = |entry: Entry, start_temperature, steps, random: &Random| Entry {
            assignment: mapper.anneal(entry.assignment, steps, start_temperature, random),
            start_temperature,
            ..entry
        };

        let chain = |index: usize| {
            let random = random.fork(1).fork(index);
            let built = mapper
                .construct(plan, &random.fork(0))
                .map(|assignment| start(Construction::Multilevel, assignment));
            // One chain is enough for the given start, and the first is mild, which does it most
            // justice.
            // A lone chain leaves out an earlier search's result, which may be cheaper than a better
            // construction only because it has been annealed.
            let is_fit =
                |own: &&Entry| plan.chains > 1 || own.construction != Construction::Multilevel;
            let given_start = given.as_ref().filter(|own| index == 0 && is_fit(own)).cloned();
            Some(anneal(
                cheapest(built.into_iter().chain(given_start))?,
                StartTemperature::in_turn(index),
                plan.chain_steps,
                &random.fork(1),
            ))
        };
        let chains: Vec<_> =
            (0..plan.chains).into_par_iter().with_max_len(1).filter_map(chain).collect();
        let winner = cheapest(chains.into_iter().chain(given))?;
        let last = |index| {
            anneal(
                winner.clone(),
                winner.start_temperature,
                plan.final_steps,
                &random.fork(2).fork(index),
            )
        };
        let finals: Vec<_> = (0..plan.finals).into_par_iter().with_max_len(1).map(last).collect();
        let winner = cheapest(finals).unwrap_or(winner);
        if self.control.is_cancelled() {
            return None;
        }
        let mut placement = known.placement.clone();
        for (&rank, slot) in
            self.ranks.iter().zip(mapper.finish(&winner.assignment, plan, &random.fork(3)))
        {
            placement.0[rank as usize] = target.location(slot);
        }
        Some(Candidate::new(self.job, placement, winner.construction))
    }

    /// A compact set of more nodes than the job needs, and those that a compact lattice has taken.
    fn nodes(&self, known: &Candidate) -> Vec<NodeId> {
        let wanted = (NODE_SURPLUS * self.job.nodes_needed()).max(MIN_NODES);
        let nodes = working_set(self.job, wanted);
        if known.construction != Construction::Lattice {
            return nodes;
        }
        let mut more: Vec<NodeId> =
            known.placement.0.iter().map(|at| at.node).chain(nodes.iter().copied()).collect();
        more.sort_unstable();
        more.dedup();
        if more.len() <= nodes.len() + wanted { more } else { nodes }
    }

    /// Maps the blocks as if each were one rank and each node one slot. Gives each vertex its
    /// node's first slot.
    fn place_blocks(
        &self,
        nodes: &[NodeId],
        whole: &Target,
        plan: &Plan,
        random: &Random,
    ) -> Option<Vec<u32>> {
        let block_of = self.blocks.as_ref()?;
        let parts = Parts::new(block_of, *block_of.iter().max()? as usize + 1);
        let largest = (0..parts.len()).map(|block| parts.members(block).len()).max()?;
        let first_slot =
            |&node: &NodeId| Location { node, core: self.job.layout(node).first_cores()[0] };
        let slots: Vec<_> = nodes
            .iter()
            .filter(|&&node| self.job.capacity(node) >= largest)
            .map(first_slot)
            .collect();
        if slots.len() < parts.len() {
            return None;
        }
        let blocks = self.graph.quotient(&parts, block_of);
        let target = Target::new(self.job.machine, slots);
        let mapper = Mapper::new(&blocks, &target, self.control);
        let attempt = |index| {
            let random = random.fork(index);
            Some(mapper.anneal(
                mapper.construct(plan, &random)?,
                plan.block_steps,
                StartTemperature::in_turn(index + 1),
                &random,
            ))
        };
        let attempts: Vec<_> =
            (0..plan.chains.max(1)).into_par_iter().filter_map(attempt).collect();
        let node_of =
            mapper.finish(attempts.iter().min_by(|a, b| a.cost.total_cmp(&b.cost))?, plan, random);
        let slot_of: Vec<u32> = node_of
            .iter()
            .map(|&node| whole.slot_at(target.location(node)))
            .collect::<Option<_>>()?;
        Some(block_of.iter().map(|&block| slot_of[block as usize]).collect())
    }
}
