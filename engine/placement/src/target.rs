//! The part of an allocation that a search works on, slot by slot.

use std::ops::Range;

use rankwise_topology::{Address, Geometry, Location, Machine, Metric, NodeId};

use crate::grid::Grid;

/// The depth at which slots on different nodes part on a torus; levels inside a node lie deeper.
const NODE_DEPTH: u8 = 64;
/// The innermost level of every type of node has this depth.
const CORE_DEPTH: u8 = 128;

/// Slots in machine order, so that every branch of the machine is a range of them.
pub(crate) struct Target<'a> {
    metric: Metric<'a>,
    slots: Vec<Location>,
    addresses: Vec<Address>,
    /// How deep in the machine each slot parts from the one before it.
    depths: Vec<u8>,
    /// On a torus, the nodes as points.
    pub(crate) grid: Option<Grid>,
}

impl<'a> Target<'a> {
    /// `slots` are in rising order.
    pub(crate) fn new(machine: &'a Machine, slots: Vec<Location>) -> Self {
        let metric = machine.metric();
        let network = machine.network();
        let addresses: Vec<Address> = slots.iter().map(|&slot| metric.address(slot)).collect();
        let depth = |pair: &[Location]| match (pair[0], pair[1]) {
            (a, b) if a.node == b.node => {
                let node = machine.node(a.node);
                CORE_DEPTH
                    - (node.levels().len()
                        - 1
                        - node.parting(a.core, b.core).expect("the slots differ"))
                        as u8
            }
            (a, b) => match network.geometry() {
                Geometry::Subtrees => network.common_ancestor(a.node, b.node).depth,
                Geometry::Coordinates(_) => NODE_DEPTH,
            },
        };
        let depths = std::iter::once(0).chain(slots.windows(2).map(depth)).collect();
        let grid = match network.geometry() {
            Geometry::Subtrees => None,
            Geometry::Coordinates(torus) => {
                let nodes: Vec<NodeId> =
                    slots.chunk_by(|a, b| a.node == b.node).map(|own| own[0].node).collect();
                Some(Grid::new(torus, &nodes))
            }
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

    /// The branches that the network stage assigns ranks to: the nodes, or a tree's lowest switches
    /// if a node has one slot only.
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
        let ends = (slots.start + 1..=slots.end)
            .filter(|&end| end == slots.end || self.depths[end as usize] <= depth);
        ends.map(|end| std::mem::replace(&mut start, end)..end).collect()
    }
}
