//! What the rest of rankwise may ask of a network.
//!
//! Each question is one `match` over all kinds of network, so the compiler lists what a new kind
//! must answer.

use std::ops::Range;
use std::sync::Arc;

use crate::{Hierarchy, Level, NodeId, SwitchGraph, Torus};

/// Hop counts up to this are told apart singly, and higher ones in ranges that double.
const SINGLE_HOPS: u32 = 8;
/// Enough ranges for any torus.
const HOP_RANGES: u32 = 32;

/// How the nodes are joined.
#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    Tree(Hierarchy),
    Torus(Torus),
    Switches(Arc<SwitchGraph>),
}

/// How a set of nodes is split into compact parts.
#[derive(Clone, Copy, Debug)]
pub enum Geometry<'a> {
    /// Into the subtrees that [`Network::common_ancestor`] shows. Each subtree is a range of nodes.
    Subtrees,
    /// Across a dimension. The nodes have coordinates, and distance is a sum over the dimensions.
    Coordinates(&'a Torus),
}

/// The lowest switch above two nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ancestor {
    /// Grows from the root downwards, and stays below 64.
    pub depth: u8,
    pub cost: f64,
}

/// Nodes that can all reach each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Island {
    /// In rising order.
    pub nodes: Vec<Range<u32>>,
    /// No two of the nodes are further apart.
    pub max_distance: f64,
}

/// How far bytes travel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Both ends are inside one of these: a level's name, `node` or `machine`.
    Within(String),
    Hops {
        from: u32,
        to: u32,
    },
}

/// The nodes as a regular array: the digits of a node's number, the most significant first.
#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub extent: u32,
    /// What one step of this digit adds to a node's number.
    pub stride: u32,
}

impl<'a> Geometry<'a> {
    pub fn torus(self) -> Option<&'a Torus> {
        match self {
            Self::Subtrees => None,
            Self::Coordinates(torus) => Some(torus),
        }
    }
}

impl Network {
    /// A torus's empty places are counted too.
    pub fn node_count(&self) -> u32 {
        match self {
            Self::Tree(tree) => tree.leaves(),
            Self::Torus(torus) => torus.node_count(),
            Self::Switches(graph) => graph.node_count(),
        }
    }

    pub fn geometry(&self) -> Geometry<'_> {
        match self {
            Self::Tree(_) | Self::Switches(_) => Geometry::Subtrees,
            Self::Torus(torus) => Geometry::Coordinates(torus),
        }
    }

    /// The distance between two nodes, which is infinite between islands. For one node given twice,
    /// it is the distance to the other nodes of its [class](Self::distance_class).
    pub fn distance(&self, a: NodeId, b: NodeId) -> f64 {
        match self {
            Self::Tree(_) if a == b => 0.0,
            Self::Tree(_) => self.common_ancestor(a, b).cost,
            Self::Torus(torus) => torus.hop_cost() * f64::from(torus.hops(a, b)),
            Self::Switches(graph) => {
                graph.meeting(a, b).map_or(f64::INFINITY, |(logical_switch, _)| logical_switch.cost)
            }
        }
    }

    /// Nodes of one class are alike in their distance to any other node. A class is a range of
    /// nodes.
    pub fn distance_class(&self, node: NodeId) -> u32 {
        match self {
            Self::Tree(_) | Self::Torus(_) => node.0,
            Self::Switches(graph) => graph.group_number(node),
        }
    }

    /// Roughly the steps that [`Self::distance`] takes from this node.
    pub fn distance_steps(&self, node: NodeId) -> usize {
        match self {
            Self::Tree(tree) => tree.levels().len(),
            Self::Torus(torus) => torus.dimensions().len(),
            Self::Switches(graph) => graph.switches_above(node),
        }
    }

    /// The lowest switch above two different nodes. A switch with several parents counts under its
    /// first, and all the nodes of a torus have one ancestor.
    pub fn common_ancestor(&self, a: NodeId, b: NodeId) -> Ancestor {
        match self {
            Self::Tree(tree) => {
                let mut span = tree.leaves();
                let parts_them = |(_, level): &(u8, &Level)| {
                    span /= level.count;
                    a.0 / span != b.0 / span
                };
                let (depth, level) =
                    (0..).zip(tree.levels()).find(parts_them).expect("the nodes differ");
                Ancestor { depth, cost: level.cost }
            }
            Self::Torus(torus) => Ancestor { depth: 0, cost: torus.hop_cost() },
            Self::Switches(graph) => graph.common_ancestor(a, b),
        }
    }

    /// Whether some nodes are nearer than their common ancestor says, over a second parent.
    pub fn has_shortcuts(&self) -> bool {
        match self {
            Self::Tree(_) | Self::Torus(_) => false,
            Self::Switches(graph) => !graph.is_tree(),
        }
    }

    /// The levels, if the subtrees of each level are alike. Such a network may be too large to go
    /// through node by node.
    pub fn regular_levels(&self) -> Option<&[Level]> {
        match self {
            Self::Tree(tree) => Some(tree.levels()),
            Self::Torus(_) | Self::Switches(_) => None,
        }
    }

    /// The digits of a node's number, if the nodes form a regular array.
    pub fn digits(&self) -> Option<Vec<Digit>> {
        match self {
            Self::Tree(tree) => {
                let digit = |(index, level): (usize, &Level)| Digit {
                    extent: level.count,
                    stride: tree.span(index),
                };
                Some(tree.levels().iter().enumerate().map(digit).collect())
            }
            Self::Torus(torus) => {
                let digit = |index: usize| Digit {
                    extent: torus.dimensions()[index].extent,
                    stride: torus.stride(index),
                };
                Some((0..torus.dimensions().len()).map(digit).collect())
            }
            Self::Switches(_) => None,
        }
    }

    /// About how many levels of switches a compact set of so many nodes spans.
    pub fn levels_spanned(&self, nodes: usize) -> usize {
        match self {
            Self::Tree(tree) => (0..tree.levels().len())
                .filter(|&level| (tree.span(level) as usize) < nodes)
                .count(),
            Self::Torus(_) => 0,
            Self::Switches(graph) => graph.switch_counts().len(),
        }
    }

    /// In machine order. Islands may share nodes.
    pub fn islands(&self) -> Box<dyn ExactSizeIterator<Item = Island> + '_> {
        match self {
            Self::Tree(_) | Self::Torus(_) => {
                let all = 0..self.node_count();
                Box::new(std::iter::once(Island { nodes: vec![all], max_distance: f64::INFINITY }))
            }
            Self::Switches(graph) => Box::new(graph.islands().iter().map(|&top| Island {
                nodes: graph.below(top).collect(),
                max_distance: graph.logical_switches()[top as usize].cost,
            })),
        }
    }

    /// How far bytes between two nodes can travel, from the nearest outwards.
    /// [`crate::Separation::InNetwork`] counts in this list.
    pub fn reaches(&self) -> Vec<Reach> {
        match self {
            Self::Tree(tree) => {
                let names = tree.levels().iter().rev().skip(1).map(|level| level.name.clone());
                names.chain(["machine".into()]).map(Reach::Within).collect()
            }
            Self::Torus(_) => (0..HOP_RANGES).map(hops_of_range).collect(),
            Self::Switches(graph) => {
                let name = |level| {
                    if level == 0 { "leaf switch".into() } else { format!("level {level} switch") }
                };
                (0..graph.switch_counts().len()).map(name).map(Reach::Within).collect()
            }
        }
    }

    /// Roughly the memory that this value holds on the heap.
    pub(crate) fn size_in_bytes(&self) -> usize {
        match self {
            Self::Tree(_) | Self::Torus(_) => 0,
            Self::Switches(graph) => graph.size_in_bytes(),
        }
    }
}

/// The place of a number of hops among a torus's reaches.
#[inline]
pub(crate) fn range_of_hops(hops: u32) -> usize {
    if hops <= SINGLE_HOPS {
        hops as usize - 1
    } else {
        (SINGLE_HOPS + ((hops - 1) / SINGLE_HOPS).ilog2()) as usize
    }
}

fn hops_of_range(range: u32) -> Reach {
    match range.checked_sub(SINGLE_HOPS) {
        None => Reach::Hops { from: range + 1, to: range + 1 },
        Some(doublings) => {
            Reach::Hops { from: (SINGLE_HOPS << doublings) + 1, to: SINGLE_HOPS << (doublings + 1) }
        }
    }
}
