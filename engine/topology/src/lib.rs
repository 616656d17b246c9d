//! Machines, their host names, the distance between two cores and the route between two nodes.
//!
//! A [`Machine`] is valid by construction and takes space for its description only: a torus of 2^25
//! nodes is a few numbers, and distances are computed from them.

mod allocation;
pub mod bgq;
mod cabling;
mod cluster;
pub mod cpu_list;
mod devices;
mod hierarchy;
pub mod hostlist;
mod hosts;
mod links;
mod machine;
mod metric;
mod network;
mod node;
mod shells;
mod switches;
mod torus;

pub use allocation::{Allocation, HeldPart};
pub use cabling::{Cabling, DragonflyRouting, GlobalLinks, Ties, TreeRouting, Uplinks};
pub use cluster::{Cluster, MAX_NODE_TYPES, MAX_TYPE_CORES};
pub use devices::{Devices, Gpu, MAX_GPUS, MAX_NICS, Nic, Vendor};
pub use hierarchy::{Hierarchy, Level};
pub use hosts::{Hosts, Region};
pub use links::{Axis, Capacity, LinkEnds, LinkId, Links};
pub use machine::Machine;
pub use metric::{Address, Metric, Separation};
pub use network::{Ancestor, Digit, Geometry, Island, Network, Reach};
pub use node::{Node, NodeLevel, NodeSpeeds, Threads};
pub use shells::Shell;
pub use switches::{Cables, LogicalSwitch, Switch, SwitchError, SwitchGraph};
pub use torus::{BoxRule, Dimension, Torus};

/// The most nodes in a network: as many as Blue Gene/Q coordinates can address.
pub const MAX_NODES: u32 = 1 << 25;
/// The most cores in a node.
pub const MAX_CORES: u32 = 1 << 16;
/// The most levels in a tree or a node, and the most dimensions of a torus.
const MAX_DEPTH: usize = 32;
/// Keeps every sum of bytes times distance finite.
const MAX_COST: f64 = 1e12;

/// A node's position in machine order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// A core's logical number within its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CoreId(pub u32);

/// One core of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub node: NodeId,
    pub core: CoreId,
}

/// Why a description or a hostlist was refused, in words for its author.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A user's text, quoted and cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Such as "1 node" or "2 nodes".
pub fn counted(number: usize, what: &str) -> String {
    format!("{number} {what}{}", if number == 1 { "" } else { "s" })
}

fn check_cost(what: &str, cost: f64) -> Result<(), Error> {
    if (0.0..=MAX_COST).contains(&cost) {
        return Ok(());
    }
    Err(Error(format!("{what} is {cost:?}; it must be a number from 0 to {MAX_COST:e}")))
}

/// The product of `counts`, unless it passes `most`.
fn product_up_to(mut counts: impl Iterator<Item = u32>, most: u32) -> Option<u32> {
    counts.try_fold(1u32, |product, count| product.checked_mul(count).filter(|&p| p <= most))
}
