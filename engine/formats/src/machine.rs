//! What other tools' files say of a machine.

use rankwise_topology::{BoxRule, Dimension, Level, Node, NodeLevel, Region, Switch};

use crate::devices::FoundDevices;

/// What a hop costs where a file does not say. It is more than any distance inside a node.
pub const HOP_COST: f64 = 10.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Fabric {
    Tree(Vec<Level>),
    /// With the cost of a hop.
    Torus(Vec<Dimension>, f64),
    Switches(Vec<Switch>),
    /// The leaves are blocks, and the other switches group them.
    Blocks(Vec<Switch>),
    Tori(Vec<NamedTorus>),
    /// All nodes are equally far apart, and the file does not name them.
    Flat,
}

/// Every dimension wraps, and the last varies fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedTorus {
    pub name: String,
    pub extents: Vec<u32>,
    pub regions: Vec<Region>,
    pub boxes: Vec<BoxRule>,
}

/// A network read from a file, with any doubts about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub fabric: Fabric,
    pub warnings: Vec<String>,
}

/// A node, with counts of its parts where the file gives them. Its levels leave out those that part
/// no cores.
#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub node: Node,
    pub packages: Option<u32>,
    pub numa_nodes: Option<u32>,
    pub l3_caches: Option<u32>,
    pub devices: FoundDevices,
}

/// What it costs to leave each kind of part of a node, by its level's name. A part costs the same
/// whatever other levels its node has, or else the mapper would prefer the node types that are
/// described in least detail.
const LEVEL_COSTS: [(&str, f64); 5] =
    [("core", 1.0), ("l3", 2.0), ("die", 2.5), ("numa", 3.0), ("socket", 4.0)];
/// Every level costs at least this much more than the one inside it, which gives other caches and
/// groups their costs.
const MIN_COST_STEP: f64 = 0.25;

/// Gives costs to levels with these names and counts, which are outermost first.
pub(crate) fn node_levels(levels: Vec<(String, Vec<u32>)>) -> Vec<NodeLevel> {
    let mut with_costs = Vec::new();
    let mut inner_cost = 0.0;
    for (name, mut counts) in levels.into_iter().rev() {
        if counts.iter().all(|&count| count == counts[0]) {
            counts.truncate(1);
        }
        let own =
            LEVEL_COSTS.iter().find(|(known, _)| *known == name).map_or(0.0, |&(_, cost)| cost);
        let cost = own.max(inner_cost + MIN_COST_STEP).min(HOP_COST - 1.0);
        with_costs.insert(0, NodeLevel { name, counts, cost });
        inner_cost = cost;
    }
    with_costs
}
