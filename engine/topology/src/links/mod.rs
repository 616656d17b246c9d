//! The directed links of a network, and the route between two nodes.

mod dragonfly;
mod switches;
mod tree;

use self::dragonfly::DragonflyLinks;
use self::switches::SwitchLinks;
use self::tree::TreeLinks;
use crate::{Cabling, Dimension, Error, Machine, Network, NodeId, Ties, Torus, TreeRouting};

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
        /// Which of the member's cables, unless they are pooled.
        cable: Option<u32>,
        up: bool,
    },
    /// Between two members of a level of a dragonfly, which on a switch graph are logical switches.
    /// An absent end stands for all the others.
    Across {
        level: usize,
        from: Option<u32>,
        to: Option<u32>,
    },
    /// Between a node and a logical leaf switch.
    Node {
        node: NodeId,
        parent: u32,
        up: bool,
    },
    /// Between a logical switch and a parent.
    LogicalSwitch {
        logical_switch: u32,
        parent: u32,
        up: bool,
    },
}

/// What a link can carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    /// How many cables share its bytes.
    pub cables: f64,
    /// Of them all, in bytes a second. It is infinite if it is not known.
    pub speed: f64,
}

impl Capacity {
    pub(crate) fn of(cables: f64, speed_of_each: Option<f64>) -> Self {
        Self { cables, speed: speed_of_each.map_or(f64::INFINITY, |speed| cables * speed) }
    }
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
    Torus { axes: Vec<Axis>, ties: Ties, link_speed: Option<f64> },
    Tree(TreeLinks),
    Dragonfly(DragonflyLinks),
    Switches(SwitchLinks),
}

impl Links {
    /// With one plain cable for each link of a tree or torus.
    pub fn new(network: &Network) -> Self {
        Self::cabled(network, &Cabling::Plain)
    }

    pub fn of(machine: &Machine) -> Self {
        Self::cabled(machine.network(), machine.cabling())
    }

    fn cabled(network: &Network, cabling: &Cabling) -> Self {
        let of_tree = |(links, count)| Self { shape: Shape::Tree(links), count };
        let of_switches = |(links, count)| Self { shape: Shape::Switches(links), count };
        match (network, cabling) {
            (Network::Torus(torus), &Cabling::Torus { link_speed, ties }) => {
                Self::of_torus(torus, ties, link_speed)
            }
            (Network::Torus(torus), _) => Self::of_torus(torus, Ties::NoWrap, None),
            (Network::Tree(tree), Cabling::FatTree { levels, routing }) => {
                of_tree(TreeLinks::new(tree, levels, *routing))
            }
            (Network::Tree(tree), &Cabling::Dragonfly { local_cables, global }) => {
                let (links, count) = DragonflyLinks::new(tree, local_cables, global);
                Self { shape: Shape::Dragonfly(links), count }
            }
            (Network::Tree(tree), _) => of_tree(TreeLinks::new(tree, &[], TreeRouting::Pooled)),
            (Network::Switches(graph), &Cabling::Groups(global)) => {
                of_switches(SwitchLinks::new(graph, Some(global)))
            }
            (Network::Switches(graph), _) => of_switches(SwitchLinks::new(graph, None)),
        }
    }

    /// For work that keeps something for every link.
    pub fn bounded(self) -> Result<Self, Error> {
        match self.count {
            ..=MAX_LINKS => Ok(self),
            count => Err(Error(format!(
                "the network has {count} links, and the limit for this is {MAX_LINKS}"
            ))),
        }
    }

    fn of_torus(torus: &Torus, ties: Ties, link_speed: Option<f64>) -> Self {
        let long =
            torus.dimensions().iter().enumerate().filter(|(_, dimension)| dimension.extent > 1);
        let axes: Vec<_> = long
            .map(|(index, &dimension)| Axis { dimension, index, stride: torus.stride(index) })
            .collect();
        Self {
            count: u64::from(torus.node_count()) * 2 * axes.len() as u64,
            shape: Shape::Torus { axes, ties, link_speed },
        }
    }

    /// One more than the highest id. The ids off the edges of a mesh are never used.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Empty for a tree. A node's links are numbered by axis, minus before plus.
    pub fn axes(&self) -> &[Axis] {
        match &self.shape {
            Shape::Torus { axes, .. } => axes,
            Shape::Tree(_) | Shape::Dragonfly(_) | Shape::Switches(_) => &[],
        }
    }

    /// The links on the route; none between islands.
    pub fn hops(&self, from: NodeId, to: NodeId) -> u32 {
        match &self.shape {
            Shape::Torus { axes, .. } => {
                let at = |node: NodeId, axis: &Axis| node.0 / axis.stride % axis.dimension.extent;
                axes.iter().map(|axis| axis.dimension.hops(at(from, axis), at(to, axis))).sum()
            }
            Shape::Tree(links) => links.hops(from, to),
            Shape::Dragonfly(links) => links.hops(from, to),
            Shape::Switches(links) => links.hops(from, to),
        }
    }

    /// Visits the links that carry the bytes between two nodes, each with its share of them. A route
    /// with only one way comes in order, and on a torus it corrects the first dimension first.
    #[inline]
    pub fn route(&self, from: NodeId, to: NodeId, mut visit: impl FnMut(LinkId, f64)) {
        match &self.shape {
            Shape::Torus { axes, ties, .. } => {
                let ports = 2 * axes.len() as u32;
                let mut node = from.0;
                let mut rests = [from.0, to.0];
                for (port, &Axis { dimension, stride, .. }) in (0..).step_by(2).zip(axes) {
                    let [mut at, goal] = rests.map(|rest| rest / stride);
                    rests = [rests[0] - at * stride, rests[1] - goal * stride];
                    let is_tie = dimension.wraps && 2 * at.abs_diff(goal) == dimension.extent;
                    let plus = if is_tie && *ties == Ties::Plus {
                        goal != 0
                    } else {
                        dimension.goes_plus(at, goal)
                    };
                    let line = node - at * stride;
                    while at != goal {
                        visit(LinkId((line + at * stride) * ports + port + u32::from(plus)), 1.0);
                        at = dimension.step(at, plus);
                    }
                    node = line + goal * stride;
                }
            }
            Shape::Tree(links) => links.route(from, to, |link| visit(link, 1.0)),
            Shape::Dragonfly(links) => links.route(from, to, |link| visit(link, 1.0)),
            Shape::Switches(links) => links.route(from, to, visit),
        }
    }

    /// On a network of switches: a number for the node's leaf, and the bytes a second that can leave
    /// that leaf upwards. `None` if nothing is above it.
    pub fn leaf_uplinks(&self, node: NodeId) -> Option<(u32, f64)> {
        match &self.shape {
            Shape::Tree(links) => links.leaf_uplinks(node),
            Shape::Switches(links) => links.leaf_uplinks(node),
            Shape::Torus { .. } | Shape::Dragonfly(_) => None,
        }
    }

    pub fn capacity(&self, link: LinkId) -> Capacity {
        match &self.shape {
            Shape::Torus { link_speed, .. } => Capacity::of(1.0, *link_speed),
            Shape::Tree(links) => links.capacity(link),
            Shape::Dragonfly(links) => links.capacity(link),
            Shape::Switches(links) => links.capacity(link),
        }
    }

    pub fn ends(&self, link: LinkId) -> LinkEnds {
        match &self.shape {
            Shape::Torus { axes, .. } => {
                let from = link.0 / (2 * axes.len() as u32);
                let port = link.0 as usize % (2 * axes.len());
                let Axis { dimension, index, stride } = axes[port / 2];
                let plus = port % 2 == 1;
                let at = from / stride % dimension.extent;
                let to = NodeId(from - at * stride + dimension.step(at, plus) * stride);
                LinkEnds::Torus { from: NodeId(from), to, dimension: index, plus }
            }
            Shape::Tree(links) => links.ends(link),
            Shape::Dragonfly(links) => links.ends(link),
            Shape::Switches(links) => links.ends(link),
        }
    }
}
