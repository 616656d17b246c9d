//! The part of an allocation that a search works on, slot by slot.

use std::cmp::Reverse;
use std::ops::Range;

use rankwise_topology::{Address, CoreId, Hierarchy, Location, Machine, Metric, Network, NodeId, Separation, Torus};

use crate::Job;
use crate::grid::Grid;

/// The depth at which slots on different nodes part on a torus; levels inside a node lie deeper.
const NODE_DEPTH: u8 = 64;
/// How many centres are tried for a compact set of a torus's listed nodes.
const CENTRES: usize = 24;

/// Slots in machine order, so that every branch of the machine is a range of them.
pub(crate) struct Target<'a> {
    metric: &'a Metric,
    slots: Vec<Location>,
    addresses: Vec<Address>,
    /// How deep in the machine each slot parts from the one before it.
    depths: Vec<u8>,
    /// On a torus, the nodes as points.
    pub(crate) grid: Option<Grid>,
}

impl<'a> Target<'a> {
    /// A slot at each of the `cores` of each of the `nodes`, both in rising order.
    pub(crate) fn new(machine: &'a Machine, nodes: &[NodeId], cores: &[CoreId]) -> Self {
        let metric = machine.metric();
        let inside = |&node| cores.iter().map(move |&core| Location { node, core });
        let slots: Vec<Location> = nodes.iter().flat_map(inside).collect();
        let addresses: Vec<Address> = slots.iter().map(|&slot| metric.address(slot)).collect();
        let depth = |pair: &[Address]| match metric.measure(pair[0], pair[1]).0 {
            Separation::InTree(level) => level as u8,
            Separation::Hops(_) | Separation::SameCore => NODE_DEPTH,
            Separation::InNode(level) => NODE_DEPTH + 1 + level as u8,
        };
        let depths = std::iter::once(0).chain(addresses.windows(2).map(depth)).collect();
        let grid = match machine.network() {
            Network::Torus(torus) => Some(Grid::new(torus, nodes)),
            Network::Tree(_) => None,
        };
        Self { metric, slots, addresses, depths, grid }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn location(&self, slot: u32) -> Location {
        self.slots[slot as usize]
    }

    pub(crate) fn slot_at(&self, location: Location) -> Option<u32> {
        self.slots.binary_search(&location).ok().map(|slot| slot as u32)
    }

    #[inline]
    pub(crate) fn distance(&self, a: u32, b: u32) -> f32 {
        self.metric.distance(self.addresses[a as usize], self.addresses[b as usize]) as f32
    }

    /// The branches directly below a branch.
    pub(crate) fn children(&self, branch: Range<u32>) -> Vec<Range<u32>> {
        let inner = &self.depths[branch.start as usize + 1..branch.end as usize];
        self.split(branch, inner.iter().copied().min().unwrap_or(0))
    }

    /// The branches that the network stage assigns ranks to: the nodes, or a tree's lowest switches if a node has one
    /// slot only.
    pub(crate) fn sites(&self) -> Vec<Range<u32>> {
        let one_slot = self.depths.iter().all(|&depth| depth <= NODE_DEPTH);
        if one_slot { self.cells() } else { self.split(0..self.len() as u32, NODE_DEPTH) }
    }

    /// The innermost branches. Within one, it does not matter which slot a rank has.
    pub(crate) fn cells(&self) -> Vec<Range<u32>> {
        let deepest = self.depths.iter().copied().max().unwrap_or(0);
        match deepest {
            0 => std::iter::once(0..self.len() as u32).collect(),
            NODE_DEPTH => self.split(0..self.len() as u32, NODE_DEPTH),
            _ => self.split(0..self.len() as u32, deepest - 1),
        }
    }

    fn split(&self, slots: Range<u32>, depth: u8) -> Vec<Range<u32>> {
        let mut start = slots.start;
        let ends = (slots.start + 1..=slots.end).filter(|&end| end == slots.end || self.depths[end as usize] <= depth);
        ends.map(|end| std::mem::replace(&mut start, end)..end).collect()
    }
}

/// A compact set of `wanted` nodes of the allocation in machine order, or all if there are no more. On a whole torus it
/// is a box, which may hold some more.
pub(crate) fn working_set(job: &Job, wanted: usize) -> Vec<NodeId> {
    if wanted >= job.allocation.node_count() as usize {
        return job.allocation.nodes().collect();
    }
    let mut nodes = match (job.machine.network(), job.allocation.is_whole()) {
        (Network::Tree(_), true) => job.allocation.nodes().take(wanted).collect(),
        (Network::Tree(tree), false) => fullest_branches(tree, job.allocation.nodes().collect(), job, wanted),
        (Network::Torus(torus), true) => corner_box(torus, wanted),
        (Network::Torus(torus), false) => densest_ball(torus, job.allocation.nodes().collect(), job, wanted),
    };
    nodes.sort_unstable();
    nodes
}

/// Prefers the lowest branch that holds the whole job, and otherwise fuller branches to emptier ones.
fn fullest_branches(tree: &Hierarchy, nodes: Vec<NodeId>, job: &Job, wanted: usize) -> Vec<NodeId> {
    // Each branch as its nodes in order of preference, and how many levels up the job first fits in it.
    let mut branches: Vec<(Option<Reverse<usize>>, Vec<NodeId>)> = nodes.into_iter().map(|n| (None, vec![n])).collect();
    for (height, (index, level)) in tree.levels().iter().enumerate().rev().enumerate() {
        let span = tree.span(index) * level.count;
        let merge = |siblings: &mut [(Option<Reverse<usize>>, Vec<NodeId>)]| {
            siblings.sort_by_key(|(fit, nodes)| Reverse((*fit, nodes.len())));
            let nodes: Vec<NodeId> = siblings.iter().flat_map(|(_, nodes)| nodes).copied().take(wanted).collect();
            (siblings[0].0.or((nodes.len() >= job.nodes_needed()).then_some(Reverse(height))), nodes)
        };
        branches = branches.chunk_by_mut(|a, b| a.1[0].0 / span == b.1[0].0 / span).map(merge).collect();
    }
    branches.swap_remove(0).1
}

/// Grows a box along its shortest side, or closes a ring that is nearly whole.
fn corner_box(torus: &Torus, wanted: usize) -> Vec<NodeId> {
    let dimensions = torus.dimensions();
    let (mut sides, mut volume) = (vec![1u32; dimensions.len()], 1);
    while volume < wanted {
        let open = (0..sides.len()).filter(|&index| sides[index] < dimensions[index].extent);
        let index = open.min_by_key(|&index| sides[index]).expect("the torus has more nodes than are wanted");
        let side = &mut sides[index];
        let closes = dimensions[index].wraps && 4 * (*side + 1) >= 3 * dimensions[index].extent;
        let grown = if closes { dimensions[index].extent } else { *side + 1 };
        (volume, *side) = (volume / *side as usize * grown as usize, grown);
    }
    let mut nodes = vec![NodeId(0)];
    for (index, side) in sides.into_iter().enumerate() {
        let stride = torus.stride(index);
        nodes = nodes.iter().flat_map(|node| (0..side).map(move |x| NodeId(node.0 + x * stride))).collect();
    }
    nodes
}

/// The nodes nearest to whichever centre has the job's worth of them closest.
fn densest_ball(torus: &Torus, nodes: Vec<NodeId>, job: &Job, wanted: usize) -> Vec<NodeId> {
    let grid = Grid::new(torus, &nodes);
    let ball = |centre: usize| {
        let mut ball: Vec<(u32, u32)> = (0..nodes.len() as u32).map(|p| (grid.hops(centre as u32, p), p)).collect();
        ball.select_nth_unstable(wanted);
        ball.truncate(wanted);
        ball.sort_unstable();
        ball
    };
    let spread = |ball: &Vec<(u32, u32)>| ball.iter().take(job.nodes_needed()).map(|p| u64::from(p.0)).sum::<u64>();
    let centres = (0..nodes.len()).step_by(nodes.len().div_ceil(CENTRES));
    centres.map(ball).min_by_key(spread).into_iter().flatten().map(|(_, point)| nodes[point as usize]).collect()
}
