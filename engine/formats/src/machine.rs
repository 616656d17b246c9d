//! What other tools' files say of a machine.

use rankwise_topology::{BoxRule, Dimension, Level, Node, NodeLevel, Region, Switch};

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

/// A node, with counts of its parts where the file gives them. Its levels leave out those that part no cores.
#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub node: Node,
    pub packages: Option<u32>,
    pub numa_nodes: Option<u32>,
    pub l3_caches: Option<u32>,
}

/// Names and counts, outermost first, with a cost of 1 between the nearest cores and 1 more for each level above.
pub(crate) fn node_levels(levels: Vec<(String, Vec<u32>)>) -> Vec<NodeLevel> {
    let heights = (1..=levels.len()).rev();
    let level = |((name, mut counts), height): ((String, Vec<u32>), usize)| {
        if counts.iter().all(|&count| count == counts[0]) {
            counts.truncate(1);
        }
        NodeLevel { name, counts, cost: (height as f64).min(HOP_COST - 1.0) }
    };
    levels.into_iter().zip(heights).map(level).collect()
}
