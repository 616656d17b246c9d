//! TreeMatch (Jeannot, Mercier and Tessier, IEEE TPDS 25, 2014): ranks are grouped level by level,
//! from the cores up.

mod bucket;
mod matrix;

use rand_mt::Mt;
use rankwise_topology::{Geometry, Location, NodeId};

use self::matrix::Matrix;
use crate::working_set::working_set;
use crate::{Control, Job, Placement, Rank, Traffic};

/// MT19937's standard seed.
const SEED: u32 = 5489;

/// One level of grouping alone: each `arity` ranks in turn are a group. Silent ranks fill up the
/// last places.
pub fn bucket_groups(traffic: &Traffic, arity: usize) -> Vec<Rank> {
    bucket::group(&Matrix::of(traffic), arity.max(2), &mut Mt::new(SEED))
        .into_iter()
        .map(Rank)
        .collect()
}

/// `None` if told to stop.
pub(crate) fn map(job: &Job, control: &Control) -> Option<Placement> {
    let network = Nesting::new(job);
    let layout =
        job.layouts().iter().max_by_key(|layout| layout.slot_count()).expect("the job has a node");
    let inside =
        layout.branching(job.node_of(layout)).into_iter().flat_map(|(_, arity)| split_arity(arity));
    let arities: Vec<u32> = network.digits.iter().map(|digit| digit.arity).chain(inside).collect();
    let leaves = leaves(job, &arities, control)?;
    let nested = |count| {
        let mut nodes = working_set(job, count);
        nodes.sort_by_cached_key(|&node| network.key(node));
        nodes
    };
    if job.only_layout().is_none() {
        // Nodes that differ are filled in the ranks' nested order.
        let mut ranks: Vec<usize> = (0..job.ranks()).collect();
        let mut placement = job.default_order();
        ranks.sort_by_key(|&rank| leaves[rank]);
        let slots = job.slots(nested(job.nodes_needed()).into_iter());
        ranks.into_iter().zip(slots).for_each(|(rank, slot)| placement.0[rank] = slot);
        return Some(placement);
    }

    let cores = layout.first_cores();
    let node_key = |leaf: u64| (leaf / cores.len() as u64) as u32;
    let locate = |node: NodeId, leaf: u64| Location {
        node,
        core: cores[(leaf % cores.len() as u64) as usize],
    };
    if job.allocation.is_whole() && network.is_exact {
        return Some(Placement(
            leaves.iter().map(|&leaf| locate(network.node(node_key(leaf)), leaf)).collect(),
        ));
    }
    // A hostlist is an uneven tree. The nodes' worth of ranks keep their nested order and close up
    // over its gaps.
    let mut used: Vec<u32> = leaves.iter().map(|&leaf| node_key(leaf)).collect();
    used.sort_unstable();
    used.dedup();
    let nodes = nested(used.len());
    let node = |leaf| nodes[used.partition_point(|&key| key < node_key(leaf))];
    Some(Placement(leaves.iter().map(|&leaf| locate(node(leaf), leaf)).collect()))
}

/// Each rank's leaf in a regular tree with these arities, root first.
fn leaves(job: &Job, arities: &[u32], control: &Control) -> Option<Vec<u64>> {
    let mut matrix = Matrix::of(job.traffic);
    let mut generator = Mt::new(SEED);
    let mut levels = Vec::new();
    for &arity in arities.iter().rev() {
        if matrix.order() == 1 {
            break;
        }
        if control.should_stop() {
            return None;
        }
        // What fits in one group needs no padding, however wide the level is.
        let size = matrix.order().min(arity as usize);
        let members = bucket::group(&matrix, size, &mut generator);
        let grouped = matrix.aggregate(&members, size);
        levels.push((arity, size, matrix.order(), members));
        matrix = grouped;
    }
    let mut positions = vec![0];
    for (arity, size, real, members) in levels.into_iter().rev() {
        let mut below = vec![0; real];
        for (group, position) in members.chunks(size).zip(positions) {
            for (branch, &member) in
                (0..).zip(group.iter().filter(|&&member| (member as usize) < real))
            {
                below[member as usize] = position * u64::from(arity) + branch;
            }
        }
        positions = below;
    }
    Some(positions)
}

/// Threes, then twos, then whatever is left, root side first.
fn split_arity(mut arity: u32) -> Vec<u32> {
    let mut levels = Vec::new();
    for factor in [3, 2] {
        while arity > factor && arity.is_multiple_of(factor) {
            levels.push(factor);
            arity /= factor;
        }
    }
    levels.extend((arity > 1).then_some(arity));
    levels
}

/// A regular tree that holds the job, root first: at each level, as wide as the median branch that
/// the job will use.
fn usual_widths(job: &Job) -> Vec<u32> {
    let nodes = working_set(job, job.nodes_needed());
    let mut depths: Vec<u8> = nodes
        .windows(2)
        .map(|pair| job.machine.network().common_ancestor(pair[0], pair[1]).depth)
        .collect();
    let mut widths = Vec::new();
    let mut left = nodes.len() as u32;
    while let Some(&deepest) = depths.iter().max() {
        let mut sizes: Vec<u32> =
            depths.split(|&depth| depth < deepest).map(|inside| inside.len() as u32 + 1).collect();
        sizes.sort_unstable();
        widths.insert(0, sizes[sizes.len() / 2].min(left));
        left = left.div_ceil(widths[0]);
        depths.retain(|&depth| depth < deepest);
    }
    widths.insert(0, left);
    widths
}

/// A network as a regular tree. A torus is boxes within boxes, each cut across its longest side.
struct Nesting {
    /// Root first.
    digits: Vec<Digit>,
    /// Whether the leaves are the nodes. Switches only lend the tree their usual widths.
    is_exact: bool,
}

struct Digit {
    arity: u32,
    /// The step in node number from one branch to the next.
    stride: u32,
}

impl Nesting {
    fn new(job: &Job) -> Self {
        let network = job.machine.network();
        let digits = network.digits();
        let axes: Vec<(u32, u32)> = match &digits {
            Some(digits) => digits.iter().map(|digit| (digit.extent, digit.stride)).collect(),
            None => usual_widths(job).into_iter().map(|width| (width, 1)).collect(),
        };
        let mut cuts = Vec::new();
        for (mut side, unit) in axes {
            for arity in split_arity(side) {
                cuts.push((side, Digit { arity, stride: side / arity * unit }));
                side /= arity;
            }
        }
        match network.geometry() {
            Geometry::Subtrees => {}
            Geometry::Coordinates(_) => cuts.sort_by_key(|&(side, _)| std::cmp::Reverse(side)),
        }
        let is_exact = digits.is_some();
        Self { digits: cuts.into_iter().map(|(_, digit)| digit).collect(), is_exact }
    }

    /// A node's place among the tree's leaves.
    fn key(&self, node: NodeId) -> u32 {
        let nested = || {
            self.digits
                .iter()
                .fold(0, |key, digit| key * digit.arity + node.0 / digit.stride % digit.arity)
        };
        if self.is_exact { nested() } else { node.0 }
    }

    fn node(&self, mut key: u32) -> NodeId {
        NodeId(self.digits.iter().rev().fold(0, |node, digit| {
            let branch = key % digit.arity;
            key /= digit.arity;
            node + branch * digit.stride
        }))
    }
}
