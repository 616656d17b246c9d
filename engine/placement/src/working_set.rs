//! The nodes that a search works on, where an allocation has far more than the job needs.

use std::cmp::Reverse;

use rankwise_topology::{Geometry, NodeId, Torus};

use crate::Job;
use crate::grid::Grid;

/// How many centres are tried for a compact set of a torus's listed nodes.
const CENTRES: usize = 24;

/// A compact set of `wanted` nodes of the allocation in machine order, or all if there are no more.
/// On a whole torus it is a box, which may hold some more. It has more, too, if those do not hold
/// the job.
pub(crate) fn working_set(job: &Job, wanted: usize) -> Vec<NodeId> {
    if wanted >= job.allocation.node_count() as usize {
        return job.allocation.nodes().collect();
    }
    let network = job.machine.network();
    let is_whole = job.allocation.is_whole();
    let is_uniform = is_whole && network.regular_levels().is_some() && job.only_layout().is_some();
    let mut nodes = match network.geometry() {
        Geometry::Subtrees if is_uniform => job.allocation.nodes().take(wanted).collect(),
        Geometry::Subtrees => fullest_branches(job, wanted),
        Geometry::Coordinates(torus) if is_whole => corner_box(torus, wanted),
        Geometry::Coordinates(torus) => {
            densest_ball(torus, job.allocation.nodes().collect(), job, wanted)
        }
    };
    if nodes.iter().map(|&node| job.capacity(node)).sum::<usize>() < job.ranks() {
        return working_set(job, 2 * wanted);
    }
    nodes.sort_unstable();
    nodes
}

struct Branch {
    /// How deep it parts from the branch before it.
    depth: u8,
    /// The depth of the lowest branch in it that holds the job.
    fit: Option<u8>,
    /// In order of preference.
    nodes: Vec<NodeId>,
    capacity: usize,
}

/// Prefers the lowest branch that holds the whole job, and otherwise fuller branches to emptier
/// ones.
fn fullest_branches(job: &Job, wanted: usize) -> Vec<NodeId> {
    let mut before = None;
    let single = |node| {
        let depth = before
            .replace(node)
            .map_or(0, |before| job.machine.network().common_ancestor(before, node).depth);
        Branch { depth, fit: None, nodes: vec![node], capacity: job.capacity(node) }
    };
    let mut branches: Vec<Branch> = job.allocation.nodes().map(single).collect();
    while let Some(deepest) = branches[1..].iter().map(|branch| branch.depth).max() {
        let merge = |siblings: &mut [Branch]| {
            let depth = siblings[0].depth;
            siblings.sort_by_key(|branch| Reverse((branch.fit, branch.capacity)));
            let nodes: Vec<NodeId> =
                siblings.iter().flat_map(|branch| &branch.nodes).copied().take(wanted).collect();
            let capacity = nodes.iter().map(|&node| job.capacity(node)).sum();
            Branch {
                depth,
                fit: siblings[0].fit.or((capacity >= job.ranks()).then_some(deepest)),
                nodes,
                capacity,
            }
        };
        branches = branches.chunk_by_mut(|_, next| next.depth == deepest).map(merge).collect();
    }
    branches.swap_remove(0).nodes
}

/// Grows a box along its shortest side, or closes a ring that is nearly whole.
fn corner_box(torus: &Torus, wanted: usize) -> Vec<NodeId> {
    let dimensions = torus.dimensions();
    let mut sides = vec![1u32; dimensions.len()];
    let mut volume = 1;
    while volume < wanted {
        let open = (0..sides.len()).filter(|&index| sides[index] < dimensions[index].extent);
        let index = open
            .min_by_key(|&index| sides[index])
            .expect("the torus has more nodes than are wanted");
        let side = &mut sides[index];
        let closes = dimensions[index].wraps && 4 * (*side + 1) >= 3 * dimensions[index].extent;
        let grown = if closes { dimensions[index].extent } else { *side + 1 };
        volume = volume / *side as usize * grown as usize;
        *side = grown;
    }
    torus.block(&vec![0; sides.len()], &sides)
}

/// The nodes nearest to whichever centre has the job's worth of them closest.
fn densest_ball(torus: &Torus, nodes: Vec<NodeId>, job: &Job, wanted: usize) -> Vec<NodeId> {
    let grid = Grid::new(torus, &nodes);
    let ball = |centre: usize| {
        let mut ball: Vec<(u32, u32)> =
            (0..nodes.len() as u32).map(|p| (grid.hops(centre as u32, p), p)).collect();
        ball.select_nth_unstable(wanted);
        ball.truncate(wanted);
        ball.sort_unstable();
        ball
    };
    let spread = |ball: &Vec<(u32, u32)>| {
        ball.iter().take(job.nodes_needed()).map(|p| u64::from(p.0)).sum::<u64>()
    };
    let centres = (0..nodes.len()).step_by(nodes.len().div_ceil(CENTRES));
    centres
        .map(ball)
        .min_by_key(spread)
        .into_iter()
        .flatten()
        .map(|(_, point)| nodes[point as usize])
        .collect()
}
