//! Selects free nodes so that the sum of their pairwise distances is small.

mod boxes;
mod branches;
mod huddle;
mod switches;

use rankwise_topology::{Allocation, Machine, Network, NodeId};

use crate::{Control, Error};

/// The most free nodes, or places of a torus, to select among.
const MOST_NODES: u32 = 1 << 21;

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
    /// Whether the torus lists the boxes that its scheduler gives out, and these nodes are none of them.
    pub is_irregular: bool,
    /// How much this breaks up the free nodes, to settle ties.
    damage: f64,
}

impl Selection {
    fn new(mut nodes: Vec<NodeId>, distance_sum: f64, damage: f64) -> Self {
        nodes.sort_unstable();
        Self { nodes, distance_sum, optimal: false, extents: None, is_irregular: false, damage }
    }

    /// Whether to prefer it to an earlier choice.
    pub fn beats(&self, other: &Self) -> bool {
        (self.is_irregular, self.distance_sum, self.damage) < (other.is_irregular, other.distance_sum, other.damage)
    }
}

/// `count` nodes of one island, or `None` if no island has that many free. `count` is at least 1.
pub fn select(
    machine: &Machine,
    free: &Allocation,
    count: usize,
    control: &Control,
) -> Result<Option<Selection>, Error> {
    let network = machine.network();
    let size = if let Network::Torus(torus) = network { torus.node_count() } else { free.node_count() };
    if size > MOST_NODES {
        return Err(Error::Invalid(format!("there are {size} nodes to select among, and the limit is {MOST_NODES}")));
    }
    if count > free.node_count() as usize {
        return Ok(None);
    }
    let nodes: Vec<NodeId> = free.nodes().collect();
    match network {
        Network::Tree(_) => branches::best(&nodes, count, |a, b| network.fork(a, b), control)
            .map(|best| Some(Selection { optimal: true, ..best })),
        Network::Switches(graph) => switches::best(network, graph, &nodes, count, control),
        Network::Torus(torus) => boxes::best(torus, &nodes, count, control).map(Some),
    }
}

fn go_on(control: &Control) -> Result<(), Error> {
    if control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}
