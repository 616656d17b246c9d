//! A node's slots, and an allocation's nodes where they are regular, as a box whose sides can take
//! a grid's axes.

use rankwise_topology::{Ancestor, Dimension, Geometry, Network, NodeId, Torus};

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
fn sides(
    outermost_first: impl DoubleEndedIterator<Item = (u32, f64, Option<Dimension>)>,
) -> Vec<Side> {
    let mut volume = 1;
    let side = |(extent, cost, dimension)| {
        volume *= extent;
        Side { extent, unit: volume / extent, cost, dimension }
    };
    outermost_first.rev().filter(|side| side.0 > 1).map(side).collect()
}

/// Nodes that differ count as one flat level, with the capacity of the smallest.
pub(super) fn of_node(job: &Job) -> Vec<Side> {
    let Some(layout) = job.only_layout() else {
        let costs = job
            .layouts()
            .iter()
            .flat_map(|layout| job.node_of(layout).levels())
            .map(|level| level.cost);
        return sides([(job.min_capacity() as u32, costs.fold(0.0, f64::max), None)].into_iter());
    };
    let node = job.node_of(layout);
    sides(
        layout
            .branching(node)
            .into_iter()
            .map(|(level, count)| (count, node.levels()[level].cost, None)),
    )
}

pub(super) struct Shape {
    pub(super) sides: Vec<Side>,
    /// By number within the box. Absent if that is the node's own.
    nodes: Option<Vec<NodeId>>,
}

impl Shape {
    pub(super) fn of_allocation(job: &Job) -> Option<Self> {
        let listed = (!job.allocation.is_whole()).then(|| job.allocation.nodes().collect());
        let network = job.machine.network();
        match (network.geometry(), network.regular_levels()) {
            (Geometry::Coordinates(torus), _) => Self::of_torus(torus, listed),
            (Geometry::Subtrees, Some(levels)) if listed.is_none() => Some(Self {
                sides: sides(levels.iter().map(|level| (level.count, level.cost, None))),
                nodes: None,
            }),
            (Geometry::Subtrees, _) => Self::of_branches(network, job.allocation.nodes().collect()),
        }
    }

    pub(super) fn node(&self, number: u32) -> NodeId {
        self.nodes.as_ref().map_or(NodeId(number), |nodes| nodes[number as usize])
    }

    /// Listed nodes are regular if the branches in use at each level hold equally many of them.
    fn of_branches(network: &Network, nodes: Vec<NodeId>) -> Option<Self> {
        let mut ancestors: Vec<Ancestor> =
            nodes.windows(2).map(|pair| network.common_ancestor(pair[0], pair[1])).collect();
        let mut levels = Vec::new();
        while let Some(&deepest) = ancestors.iter().max_by_key(|ancestor| ancestor.depth) {
            let mut sizes = ancestors
                .split(|ancestor| ancestor.depth < deepest.depth)
                .map(|inside| inside.len() as u32 + 1);
            let each = sizes
                .next()
                .filter(|&first| deepest.cost.is_finite() && sizes.all(|size| size == first))?;
            levels.push((each, deepest.cost, None));
            ancestors.retain(|ancestor| ancestor.depth < deepest.depth);
        }
        Some(Self { sides: sides(levels.into_iter().rev()), nodes: Some(nodes) })
    }

    /// Listed nodes are regular if they fill a box, which may wrap round.
    fn of_torus(torus: &Torus, listed: Option<Vec<NodeId>>) -> Option<Self> {
        let side = |extent, dimension| (extent, torus.hop_cost(), Some(dimension));
        let Some(listed) = listed else {
            return Some(Self {
                sides: sides(torus.dimensions().iter().map(|&d| side(d.extent, d))),
                nodes: None,
            });
        };
        let grid = Grid::new(torus, &listed);
        let mut points: Vec<u32> = (0..listed.len() as u32).collect();
        let extent =
            |index| points.iter().map(|&point| grid.point(point)[index] + 1).max().unwrap_or(1);
        let extents: Vec<u32> = (0..grid.dimensions().len()).map(extent).collect();
        if extents.iter().product::<u32>() != listed.len() as u32 {
            return None;
        }
        points.sort_by_key(|&point| grid.point(point));
        let sides = sides(
            extents
                .iter()
                .zip(grid.dimensions())
                .map(|(&extent, &dimension)| side(extent, dimension)),
        );
        Some(Self {
            sides,
            nodes: Some(points.iter().map(|&point| listed[point as usize]).collect()),
        })
    }
}
