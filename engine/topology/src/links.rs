//! The directed links of a network, and the route between two nodes.

use std::sync::Arc;

use crate::{Dimension, Error, Hierarchy, Network, NodeId, SwitchGraph, Torus};

/// The most links for which loads are kept or packets simulated.
const MAX_LINKS: u64 = 1 << 24;

/// A directed link. On a torus each node has a minus and a plus link for each dimension that is
/// longer than 1. On a tree each switch and node has a link up to its parent, and one down from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u32);

/// Where a link is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEnds {
    Torus {
        from: NodeId,
        to: NodeId,
        dimension: usize,
        plus: bool,
    },
    /// Between the `member` of `level`, counted over the whole tree, and its parent.
    Tree {
        level: usize,
        member: u32,
        up: bool,
    },
    /// Between a node and its leaf.
    Node {
        node: NodeId,
        up: bool,
    },
    /// Between a logical switch and its parent.
    LogicalSwitch {
        logical_switch: u32,
        up: bool,
    },
}

impl Dimension {
    /// Whether the way from `a` to another coordinate `b` is upwards. A tie never crosses the link
    /// that wraps.
    #[inline]
    pub fn goes_plus(self, a: u32, b: u32) -> bool {
        (b > a) != (self.wraps && a.abs_diff(b) > self.extent / 2)
    }

    /// The next coordinate, round the end if need be.
    #[inline]
    pub fn step(self, at: u32, plus: bool) -> u32 {
        match plus {
            true if at + 1 == self.extent => 0,
            true => at + 1,
            false => at.checked_sub(1).unwrap_or(self.extent - 1),
        }
    }
}

/// A dimension of a torus that has links.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub dimension: Dimension,
    /// Among all the dimensions.
    pub index: usize,
    pub stride: u32,
}

/// Numbers the links of a network, and routes over them.
#[derive(Clone, Debug)]
pub struct Links {
    shape: Shape,
    count: u64,
}

#[derive(Clone, Debug)]
enum Shape {
    Torus(Vec<Axis>),
    /// For each level, the nodes under one member and the first of its links.
    Tree(Vec<(u32, u32)>),
    /// The nodes' links come first, and then the logical switches'.
    Switches(Arc<SwitchGraph>),
}

impl Links {
    pub fn new(network: &Network) -> Self {
        match network {
            Network::Torus(torus) => Self::of_torus(torus),
            Network::Tree(tree) => Self::of_tree(tree),
            Network::Switches(graph) => {
                let count =
                    2 * (u64::from(graph.node_count()) + graph.logical_switches().len() as u64);
                Self { shape: Shape::Switches(Arc::clone(graph)), count }
            }
        }
    }

    /// For work that keeps something for every link.
    pub fn bounded(network: &Network) -> Result<Self, Error> {
        match Self::new(network) {
            Self { count, .. } if count > MAX_LINKS => Err(Error(format!(
                "the network has {count} links, and the limit for this is {MAX_LINKS}"
            ))),
            _ if network.has_shortcuts() => Err(Error(
                "the routes between these switches are not known, as they form no tree even with \
                 parallel ones joined"
                    .into(),
            )),
            links => Ok(links),
        }
    }

    fn of_torus(torus: &Torus) -> Self {
        let long =
            torus.dimensions().iter().enumerate().filter(|(_, dimension)| dimension.extent > 1);
        let axes: Vec<_> = long
            .map(|(index, &dimension)| Axis { dimension, index, stride: torus.stride(index) })
            .collect();
        Self {
            count: u64::from(torus.node_count()) * 2 * axes.len() as u64,
            shape: Shape::Torus(axes),
        }
    }

    fn of_tree(tree: &Hierarchy) -> Self {
        let mut count = 0;
        let level = |level| {
            let span = tree.span(level);
            let first = count as u32;
            count += 2 * u64::from(tree.leaves() / span);
            (span, first)
        };
        let shape = Shape::Tree((0..tree.levels().len()).map(level).collect());
        Self { shape, count }
    }

    /// One more than the highest id. The ids off the edges of a mesh are never used.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Empty for a tree. A node's links are numbered by axis, minus before plus.
    pub fn axes(&self) -> &[Axis] {
        match &self.shape {
            Shape::Torus(axes) => axes,
            Shape::Tree(_) | Shape::Switches(_) => &[],
        }
    }

    /// The links on the route; none between islands.
    pub fn hops(&self, from: NodeId, to: NodeId) -> u32 {
        match &self.shape {
            Shape::Torus(axes) => {
                let at = |node: NodeId, axis: &Axis| node.0 / axis.stride % axis.dimension.extent;
                axes.iter().map(|axis| axis.dimension.hops(at(from, axis), at(to, axis))).sum()
            }
            Shape::Tree(levels) => {
                2 * levels.iter().filter(|(span, _)| from.0 / span != to.0 / span).count() as u32
            }
            Shape::Switches(_) if from == to => 0,
            Shape::Switches(graph) => graph.meeting(from, to).map_or(0, |(_, links)| links),
        }
    }

    /// Visits the links of the route in order. On a torus it corrects the first dimension first.
    #[inline]
    pub fn route(&self, from: NodeId, to: NodeId, mut visit: impl FnMut(LinkId)) {
        match &self.shape {
            Shape::Torus(axes) => {
                let ports = 2 * axes.len() as u32;
                let mut node = from.0;
                let mut rests = [from.0, to.0];
                for (port, &Axis { dimension, stride, .. }) in (0..).step_by(2).zip(axes) {
                    let [mut at, goal] = rests.map(|rest| rest / stride);
                    rests = [rests[0] - at * stride, rests[1] - goal * stride];
                    let plus = dimension.goes_plus(at, goal);
                    let line = node - at * stride;
                    while at != goal {
                        visit(LinkId((line + at * stride) * ports + port + u32::from(plus)));
                        at = dimension.step(at, plus);
                    }
                    node = line + goal * stride;
                }
            }
            Shape::Tree(levels) => {
                let apart =
                    &levels[levels.partition_point(|(span, _)| from.0 / span == to.0 / span)..];
                apart
                    .iter()
                    .rev()
                    .for_each(|(span, first)| visit(LinkId(first + 2 * (from.0 / span))));
                apart.iter().for_each(|(span, first)| visit(LinkId(first + 2 * (to.0 / span) + 1)));
            }
            Shape::Switches(_) if from == to => {}
            Shape::Switches(graph) => {
                let top = graph
                    .meeting(from, to)
                    .map_or(u8::MAX, |(logical_switch, _)| logical_switch.level);
                let below = |node| {
                    graph.path(node).take_while(|&logical_switch| {
                        graph.logical_switches()[logical_switch as usize].level < top
                    })
                };
                let mut down = [0; crate::MAX_DEPTH];
                let mut count = 0;
                visit(LinkId(2 * from.0));
                below(from).for_each(|logical_switch| {
                    visit(LinkId(2 * (graph.node_count() + logical_switch)))
                });
                below(to)
                    .for_each(|logical_switch| (down[count], count) = (logical_switch, count + 1));
                down[..count].iter().rev().for_each(|logical_switch| {
                    visit(LinkId(2 * (graph.node_count() + logical_switch) + 1))
                });
                visit(LinkId(2 * to.0 + 1));
            }
        }
    }

    pub fn ends(&self, link: LinkId) -> LinkEnds {
        match &self.shape {
            Shape::Torus(axes) => {
                let from = link.0 / (2 * axes.len() as u32);
                let port = link.0 as usize % (2 * axes.len());
                let Axis { dimension, index, stride } = axes[port / 2];
                let plus = port % 2 == 1;
                let at = from / stride % dimension.extent;
                let to = NodeId(from - at * stride + dimension.step(at, plus) * stride);
                LinkEnds::Torus { from: NodeId(from), to, dimension: index, plus }
            }
            Shape::Tree(levels) => {
                let level = levels.partition_point(|&(_, first)| first <= link.0) - 1;
                let offset = link.0 - levels[level].1;
                LinkEnds::Tree { level, member: offset / 2, up: offset.is_multiple_of(2) }
            }
            Shape::Switches(graph) => {
                match ((link.0 / 2).checked_sub(graph.node_count()), link.0.is_multiple_of(2)) {
                    (Some(logical_switch), up) => LinkEnds::LogicalSwitch { logical_switch, up },
                    (None, up) => LinkEnds::Node { node: NodeId(link.0 / 2), up },
                }
            }
        }
    }
}
