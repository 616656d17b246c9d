//! Selects free nodes so that the sum of their pairwise distances is small.

mod ball;
mod boxes;
mod occupancy;
mod subtrees;
mod tree_dp;

use std::cell::Cell;

use rankwise_topology::{Allocation, Geometry, Machine, NodeId};

use crate::{Control, Error};

/// The most free nodes, or places of a torus, to select among.
const MAX_NODES: u32 = 1 << 21;
const MAX_STEPS: u64 = 1 << 33;

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// In machine order.
    pub nodes: Vec<NodeId>,
    /// The distances of all pairs, each pair once.
    pub distance_sum: f64,
    /// Whether no other choice has a lower sum.
    pub optimal: bool,
    /// On a torus: the extents, if the nodes are a box.
    pub extents: Option<Vec<u32>>,
    /// Whether the torus lists the boxes that its scheduler gives out, and these nodes are none of
    /// them.
    pub is_irregular: bool,
    /// How much this breaks up the free nodes, to settle ties.
    fragmentation: f64,
}

impl Selection {
    fn new(mut nodes: Vec<NodeId>, distance_sum: f64, fragmentation: f64) -> Self {
        nodes.sort_unstable();
        Self {
            nodes,
            distance_sum,
            optimal: false,
            extents: None,
            is_irregular: false,
            fragmentation,
        }
    }

    /// Whether to prefer it to an earlier choice.
    pub fn beats(&self, other: &Self) -> bool {
        (self.is_irregular, self.distance_sum, self.fragmentation)
            < (other.is_irregular, other.distance_sum, other.fragmentation)
    }
}

/// `count` nodes of one island, or `None` if no island has that many free. `count` is at least 1.
pub fn select(
    machine: &Machine,
    free: &Allocation,
    count: usize,
    work: &StepBudget,
) -> Result<Option<Selection>, Error> {
    let network = machine.network();
    let size = match network.geometry() {
        Geometry::Subtrees => free.node_count(),
        Geometry::Coordinates(torus) => torus.node_count(),
    };
    if size > MAX_NODES {
        return Err(Error::Invalid(format!(
            "there are {size} nodes to select among, and the limit is {MAX_NODES}"
        )));
    }
    if count > free.node_count() as usize {
        return Ok(None);
    }
    work.spend(64 * size as usize)?;
    match network.geometry() {
        Geometry::Subtrees => subtrees::best(network, free, count, work),
        Geometry::Coordinates(torus) => {
            boxes::best(torus, &free.nodes().collect::<Vec<_>>(), count, work).map(Some)
        }
    }
}

/// What is left of the work for one request, in steps of roughly a nanosecond.
pub struct StepBudget<'a> {
    left: Cell<u64>,
    control: &'a Control,
}

impl<'a> StepBudget<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { left: Cell::new(MAX_STEPS), control }
    }

    /// Asks for steps that are about to be taken.
    fn spend(&self, steps: usize) -> Result<(), Error> {
        let left = self.left.get().checked_sub(steps as u64);
        self.left.set(left.ok_or_else(|| {
            Error::Invalid("the selection is past the limit of work; give fewer free nodes".into())
        })?);
        if self.control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
