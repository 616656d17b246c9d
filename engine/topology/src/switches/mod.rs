//! Networks of switches as real sites have them: with several parents, uneven depths and islands.
//!
//! Two nodes are as far apart as the cheapest switch above both. Switches of one level over the same nodes, such as the
//! spines of a fat tree, act as one *trunk*, and that makes most real networks trees. Nodes on the same leaves form a
//! *group*. Each group and trunk has a first parent, and machine order follows the tree that those make.

mod build;
mod wiring;

use std::ops::Range;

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
    trunks: Vec<Trunk>,
    /// The trunks at the top of each island, in machine order. Islands may share nodes.
    islands: Vec<u32>,
    /// By level, from the leaves up.
    switch_counts: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
struct Group {
    nodes: Range<u32>,
    /// Every trunk above it in rising order, with the links that lead there.
    above: Vec<(u32, u8)>,
    parent: u32,
}

/// Switches of one level that are above the same nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Trunk {
    /// Of the first of them.
    pub name: String,
    pub switch_count: u32,
    /// 0 for a leaf, and otherwise one above the highest child.
    pub level: u8,
    pub cost: f64,
    pub parent: Option<u32>,
    groups: Vec<u32>,
}

impl SwitchGraph {
    /// Also gives the hosts, in machine order.
    pub fn new(switches: &[Switch]) -> Result<(Self, Vec<String>), SwitchError> {
        build::graph(switches, wiring::Wiring::new(switches)?)
    }

    pub fn node_count(&self) -> u32 {
        self.group_of.len() as u32
    }

    /// By level, from the leaves up.
    pub fn switch_counts(&self) -> &[u32] {
        &self.switch_counts
    }

    /// By rising cost.
    pub fn trunks(&self) -> &[Trunk] {
        &self.trunks
    }

    /// The trunk at the top of each island.
    pub fn islands(&self) -> &[u32] {
        &self.islands
    }

    /// The nodes below a trunk, as rising ranges.
    pub fn below(&self, trunk: u32) -> impl Iterator<Item = Range<u32>> + '_ {
        self.trunks[trunk as usize].groups.iter().map(|&group| self.groups[group as usize].nodes.clone())
    }

    pub fn trunks_above(&self, node: NodeId) -> usize {
        self.group(node).above.len()
    }

    /// Every trunk above a node, by rising cost.
    pub(crate) fn all_above(&self, node: NodeId) -> impl Iterator<Item = u32> + '_ {
        self.group(node).above.iter().map(|&(trunk, _)| trunk)
    }

    /// The trunks from a node up through first parents.
    pub fn path(&self, node: NodeId) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(self.group(node).parent), |&trunk| self.trunks[trunk as usize].parent)
    }

    /// Whether first parents are all there are, so that each pair of nodes has one route over trunks.
    pub fn is_tree(&self) -> bool {
        self.groups.iter().all(|group| self.path(NodeId(group.nodes.start)).count() == group.above.len())
    }

    /// The cheapest trunk above two nodes, and the links on the way over it.
    #[inline]
    pub fn meeting(&self, a: NodeId, b: NodeId) -> Option<(&Trunk, u32)> {
        let (mut own, mut other) = (&self.group(a).above[..], &self.group(b).above[..]);
        loop {
            let ((first, up), (second, down)) = (*own.first()?, *other.first()?);
            if first == second {
                return Some((&self.trunks[first as usize], u32::from(up + down)));
            }
            (own, other) = (&own[usize::from(first < second)..], &other[usize::from(second < first)..]);
        }
    }

    /// Where two nodes part in the tree of first parents.
    pub(crate) fn common_ancestor(&self, a: NodeId, b: NodeId) -> Ancestor {
        let trunk = |id: u32| &self.trunks[id as usize];
        let (mut own, mut other) = (self.group(a).parent, self.group(b).parent);
        if self.group_of[a.0 as usize] == self.group_of[b.0 as usize] {
            return Ancestor { depth: MAX_DEPTH as u8 + 1, cost: trunk(own).cost };
        }
        while own != other {
            let lower = if trunk(own).level <= trunk(other).level { &mut own } else { &mut other };
            let Some(parent) = trunk(*lower).parent else { return Ancestor { depth: 0, cost: f64::INFINITY } };
            *lower = parent;
        }
        Ancestor { depth: MAX_DEPTH as u8 - trunk(own).level, cost: trunk(own).cost }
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
        4 * self.group_of.len() + above + 160 * self.trunks.len()
    }
}
