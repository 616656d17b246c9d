//! Networks of switches as real sites have them: with several parents, uneven depths and islands.
//!
//! Two nodes are as far apart as the cheapest switch above both. Switches of one level over the
//! same nodes, such as the spines of a fat tree, act as one *logical switch*, and that makes most
//! real networks trees. Nodes on the same leaves form a *group*. Each group and logical switch has
//! a first parent, and machine order follows the tree that those make.

mod build;
mod edges;
mod wiring;

use std::ops::Range;

pub(crate) use self::edges::{Edges, Member};
use crate::{Ancestor, Error, MAX_DEPTH, NodeId, quoted};

/// What a link costs, unless a switch has a cost of its own.
const LINK_COST: f64 = 10.0;

/// A switch as described. It holds nodes or other switches, each as a hostlist, or nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Switch {
    pub name: String,
    pub nodes: String,
    pub switches: String,
    /// The distance between two nodes that meet here first.
    pub cost: Option<f64>,
    /// To each of its nodes or switches.
    pub cables: Cables,
    /// For those of them that have other cables, as hostlists.
    pub other_cables: Vec<(String, Cables)>,
}

/// The cables between a switch and one node or switch below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cables {
    pub count: u32,
    /// Of each.
    pub speed: Option<f64>,
}

impl Default for Cables {
    fn default() -> Self {
        Self { count: 1, speed: None }
    }
}

/// Why switches were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.describe("switch"))]
pub struct SwitchError {
    /// The place and the name of the switch that is at fault, if one is.
    pub switch: Option<(usize, String)>,
    cause: Error,
}

impl SwitchError {
    /// `noun` is what the user's file calls a switch.
    pub fn describe(&self, noun: &str) -> String {
        match &self.switch {
            Some((_, name)) => format!("{noun} {}: {}", quoted(name), self.cause),
            None => self.cause.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SwitchGraph {
    /// By node.
    group_of: Vec<u32>,
    groups: Vec<Group>,
    /// By rising cost.
    logical_switches: Vec<LogicalSwitch>,
    /// The logical switches at the top of each island, in machine order. Islands may share nodes.
    islands: Vec<u32>,
    /// By level, from the leaves up.
    switch_counts: Vec<u32>,
    edges: Edges,
}

#[derive(Clone, Debug, PartialEq)]
struct Group {
    nodes: Range<u32>,
    /// Every logical switch above it in rising order, with the links that lead there.
    above: Vec<(u32, u8)>,
    parent: u32,
}

/// Switches of one level that are above the same nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct LogicalSwitch {
    /// At least one.
    pub names: Vec<String>,
    /// 0 for a leaf, and otherwise one above the highest child.
    pub level: u8,
    pub cost: f64,
    pub parent: Option<u32>,
    groups: Vec<u32>,
}

impl SwitchGraph {
    /// Also gives the hosts, in machine order.
    pub fn new(switches: &[Switch]) -> Result<(Self, Vec<String>), SwitchError> {
        Self::within(switches, &mut |_| true)
    }

    /// The same, but it stops unless `allows` agrees to each further batch of links on the ways up
    /// from the nodes. Their number can be the square of that of the switches.
    pub fn within(
        switches: &[Switch],
        allows: &mut dyn FnMut(usize) -> bool,
    ) -> Result<(Self, Vec<String>), SwitchError> {
        build::graph(switches, wiring::Wiring::new(switches)?, allows)
    }

    pub fn node_count(&self) -> u32 {
        self.group_of.len() as u32
    }

    /// By level, from the leaves up.
    pub fn switch_counts(&self) -> &[u32] {
        &self.switch_counts
    }

    /// By rising cost.
    pub fn logical_switches(&self) -> &[LogicalSwitch] {
        &self.logical_switches
    }

    /// The logical switch at the top of each island.
    pub fn islands(&self) -> &[u32] {
        &self.islands
    }

    /// The nodes below a logical switch, as rising ranges.
    pub fn below(&self, logical_switch: u32) -> impl Iterator<Item = Range<u32>> + '_ {
        self.logical_switches[logical_switch as usize]
            .groups
            .iter()
            .map(|&group| self.groups[group as usize].nodes.clone())
    }

    /// Those whose first parent has none, in rising order.
    pub fn children_of_root(&self) -> impl Iterator<Item = u32> + '_ {
        let is_root = |own: u32| self.logical_switches[own as usize].parent.is_none();
        let all = (0..).zip(&self.logical_switches);
        all.filter(move |(_, own)| own.parent.is_some_and(is_root)).map(|(number, _)| number)
    }

    pub(crate) fn edges(&self) -> &Edges {
        &self.edges
    }

    pub fn switches_above(&self, node: NodeId) -> usize {
        self.group(node).above.len()
    }

    /// Every logical switch above a node, by rising cost.
    pub fn all_above(&self, node: NodeId) -> impl Iterator<Item = u32> + '_ {
        self.group(node).above.iter().map(|&(logical_switch, _)| logical_switch)
    }

    /// The logical switches from a node up through first parents.
    pub fn path(&self, node: NodeId) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(self.group(node).parent), |&logical_switch| {
            self.logical_switches[logical_switch as usize].parent
        })
    }

    /// Whether first parents are all there are, so that each pair of nodes has one route over
    /// logical switches.
    pub fn is_tree(&self) -> bool {
        self.groups
            .iter()
            .all(|group| self.path(NodeId(group.nodes.start)).count() == group.above.len())
    }

    /// The cheapest logical switch above two nodes, and the links on the way over it.
    #[inline]
    pub fn meeting(&self, a: NodeId, b: NodeId) -> Option<(&LogicalSwitch, u32)> {
        let (number, links) = self.meeting_number(a, b)?;
        Some((&self.logical_switches[number as usize], links))
    }

    #[inline]
    pub(crate) fn meeting_number(&self, a: NodeId, b: NodeId) -> Option<(u32, u32)> {
        let mut own = &self.group(a).above[..];
        let mut other = &self.group(b).above[..];
        loop {
            let (first, up) = *own.first()?;
            let (second, down) = *other.first()?;
            if first == second {
                return Some((first, u32::from(up + down)));
            }
            own = &own[usize::from(first < second)..];
            other = &other[usize::from(second < first)..];
        }
    }

    /// Where two nodes part in the tree of first parents.
    pub(crate) fn common_ancestor(&self, a: NodeId, b: NodeId) -> Ancestor {
        let logical_switch = |id: u32| &self.logical_switches[id as usize];
        let mut own = self.group(a).parent;
        let mut other = self.group(b).parent;
        if self.group_of[a.0 as usize] == self.group_of[b.0 as usize] {
            return Ancestor { depth: MAX_DEPTH as u8 + 1, cost: logical_switch(own).cost };
        }
        while own != other {
            let lower = if logical_switch(own).level <= logical_switch(other).level {
                &mut own
            } else {
                &mut other
            };
            let Some(parent) = logical_switch(*lower).parent else {
                return Ancestor { depth: 0, cost: f64::INFINITY };
            };
            *lower = parent;
        }
        Ancestor {
            depth: MAX_DEPTH as u8 - logical_switch(own).level,
            cost: logical_switch(own).cost,
        }
    }

    /// Nodes of one group are alike in their distance to any other.
    pub fn group_number(&self, node: NodeId) -> u32 {
        self.group_of[node.0 as usize]
    }

    #[inline]
    fn group(&self, node: NodeId) -> &Group {
        &self.groups[self.group_of[node.0 as usize] as usize]
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        let above: usize = self.groups.iter().map(|group| 40 + 12 * group.above.len()).sum();
        4 * self.group_of.len()
            + above
            + 128 * self.logical_switches.len()
            + 128 * self.switch_counts.iter().sum::<u32>() as usize
            + self.edges.size_in_bytes()
    }
}
