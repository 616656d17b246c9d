//! A node's slots, and an allocation's nodes where they are regular, as a box whose sides can take a grid's axes.

use rankwise_topology::{Dimension, Hierarchy, Network, NodeId, Torus};

use crate::Job;
use crate::grid::Grid;

/// A level of a tree, or a dimension of a torus.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub(super) extent: u32,
    /// The step in the number of a slot or node for one step along this side.
    pub(super) unit: u32,
    /// Of any step on a level, or of one hop.
    pub(super) cost: f64,
    /// Absent for a level.
    pub(super) dimension: Option<Dimension>,
}

/// Innermost first.
fn sides(outermost_first: impl DoubleEndedIterator<Item = (u32, f64, Option<Dimension>)>) -> Vec<Side> {
    let mut volume = 1;
    let side = |(extent, cost, dimension)| {
        volume *= extent;
        Side { extent, unit: volume / extent, cost, dimension }
    };
    outermost_first.rev().filter(|side| side.0 > 1).map(side).collect()
}

pub(super) fn of_node(job: &Job) -> Vec<Side> {
    let node = job.machine.node();
    sides(job.layout.branching(node).into_iter().map(|(level, count)| (count, node.levels()[level].cost, None)))
}

pub(super) struct Shape {
    pub(super) sides: Vec<Side>,
    /// By number within the box. Absent if that is the node's own.
    nodes: Option<Vec<NodeId>>,
}

impl Shape {
    pub(super) fn of_allocation(job: &Job) -> Option<Self> {
        let listed = (!job.allocation.is_whole()).then(|| job.allocation.nodes().collect());
        match job.machine.network() {
            Network::Tree(tree) => Self::of_tree(tree, listed),
            Network::Torus(torus) => Self::of_torus(torus, listed),
        }
    }

    pub(super) fn node(&self, number: u32) -> NodeId {
        self.nodes.as_ref().map_or(NodeId(number), |nodes| nodes[number as usize])
    }

    /// Listed nodes are regular if the branches in use at each level hold equally many of them.
    fn of_tree(tree: &Hierarchy, nodes: Option<Vec<NodeId>>) -> Option<Self> {
        let (mut levels, mut above) = (Vec::new(), nodes.as_ref().map_or(tree.leaves(), |nodes| nodes.len() as u32));
        for (index, level) in tree.levels().iter().enumerate() {
            let (span, mut each) = (tree.span(index), tree.span(index));
            if let Some(nodes) = &nodes {
                let mut sizes = nodes.chunk_by(|a, b| a.0 / span == b.0 / span).map(|branch| branch.len() as u32);
                each = sizes.next().filter(|&first| sizes.all(|size| size == first))?;
            }
            levels.push((above / each, level.cost, None));
            above = each;
        }
        Some(Self { sides: sides(levels.into_iter()), nodes })
    }

    /// Listed nodes are regular if they fill a box, which may wrap round.
    fn of_torus(torus: &Torus, listed: Option<Vec<NodeId>>) -> Option<Self> {
        let side = |extent, dimension| (extent, torus.hop_cost(), Some(dimension));
        let Some(listed) = listed else {
            return Some(Self { sides: sides(torus.dimensions().iter().map(|&d| side(d.extent, d))), nodes: None });
        };
        let grid = Grid::new(torus, &listed);
        let mut points: Vec<u32> = (0..listed.len() as u32).collect();
        let extent = |index| points.iter().map(|&point| grid.point(point)[index] + 1).max().unwrap_or(1);
        let extents: Vec<u32> = (0..grid.dimensions().len()).map(extent).collect();
        if extents.iter().product::<u32>() != listed.len() as u32 {
            return None;
        }
        points.sort_by_key(|&point| grid.point(point));
        let sides = sides(extents.iter().zip(grid.dimensions()).map(|(&extent, &dimension)| side(extent, dimension)));
        Some(Self { sides, nodes: Some(points.iter().map(|&point| listed[point as usize]).collect()) })
    }
}
