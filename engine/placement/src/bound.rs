//! A cost that no placement can beat.
//!
//! Cost is a sum over the machine's distances in rising order: each step up is paid by all the bytes that travel
//! further. A rank can keep only so many partners within each distance, at best its heaviest. If the traffic is
//! a lattice, a whole branch of the machine can also keep only so much.

use rankwise_topology::{Hierarchy, Network, NodeId, SwitchGraph, Torus};
use rayon::prelude::*;

use crate::Job;
use crate::job::CHUNK;
use crate::lattice::Lattice;
use crate::layout::{NodeLayout, members};

/// Beyond this many hops the bound assumes room for every partner.
const MOST_HOPS: usize = 256;

pub(crate) fn meets(cost: f64, bound: f64) -> bool {
    cost <= bound * (1.0 + 1e-12)
}

pub(crate) fn lower_bound(job: &Job, lattice: Option<&Lattice>) -> f64 {
    let shells = shells(job);
    let cut = |shell: &Shell| lattice.map_or(0.0, |lattice| lattice.least_cut(shell.branch));
    let beyond = shells.iter().zip(bytes_beyond(job, &shells)).map(|(shell, bytes)| bytes.max(cut(shell)));
    sum_over(&shells, job.traffic.total_bytes(), beyond)
}

/// For each of some jobs with the same traffic, a cost that no placement of it can beat.
pub fn lower_bounds(jobs: &[&Job]) -> Vec<f64> {
    let lattice = jobs.first().and_then(|job| Lattice::find(job.traffic));
    jobs.iter().map(|job| lower_bound(job, lattice.as_ref())).collect()
}

/// About the least that the edges of a lattice's axes could cost.
pub(crate) fn likely_cost(job: &Job, lattice: &Lattice) -> f64 {
    let shells = shells(job);
    sum_over(&shells, lattice.bytes(), shells.iter().map(|shell| lattice.likely_cut(shell.branch)))
}

fn sum_over(shells: &[Shell], bytes: f64, beyond: impl Iterator<Item = f64>) -> f64 {
    let steps = shells.windows(2).zip(beyond).map(|(pair, bytes)| (pair[1].distance - pair[0].distance) * bytes);
    shells.first().map_or(0.0, |nearest| nearest.distance * bytes) + steps.sum::<f64>()
}

/// The slots at one distance from a slot, or once merged, at that distance or less.
#[derive(Clone, Copy, Debug)]
struct Shell {
    distance: f64,
    /// An upper limit on their number.
    slots: u64,
    /// They all lie, with the slot itself, in one branch of the machine that has at most this many slots.
    branch: u64,
}

/// Merged shells, nearest first.
fn shells(job: &Job) -> Vec<Shell> {
    let mut shells = merged(job.layouts().iter().flat_map(|layout| node_shells(job, layout)).collect());
    // Those of different layouts overlap, so they count only as far as merging has left them.
    for at in (1..shells.len()).rev() {
        shells[at].slots -= shells[at - 1].slots;
    }
    let each = job.most_room() as u64;
    match job.machine.network() {
        Network::Tree(tree) => {
            let listed = (!job.allocation.is_whole()).then(|| job.allocation.nodes().map(|n| n.0).collect::<Vec<_>>());
            shells.extend(tree_shells(tree, listed.as_deref(), each));
        }
        Network::Torus(torus) if job.allocation.node_count() > 1 => shells.extend(torus_shells(torus, each)),
        Network::Torus(_) => {}
        Network::Switches(graph) => shells.extend(switch_shells(graph, job)),
    }
    merged(shells)
}

fn merged(mut shells: Vec<Shell>) -> Vec<Shell> {
    shells.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    let (mut slots, mut branch) = (0u64, 0);
    for shell in &mut shells {
        (slots, branch) = (slots.saturating_add(shell.slots), branch.max(shell.branch));
        (shell.slots, shell.branch) = (slots.min(branch - 1), branch);
    }
    shells.chunk_by(|a, b| a.distance == b.distance).map(|alike| alike[alike.len() - 1]).collect()
}

/// One shell for each level at which two slots of a node first differ.
fn node_shells(job: &Job, layout: &NodeLayout) -> Vec<Shell> {
    let (node, mut branches, mut shells) = (job.node_of(layout), vec![layout.first_cores()], Vec::new());
    for (index, level) in node.levels().iter().enumerate() {
        let smallest = |branch| members(node, index, branch).map(<[_]>::len).min().unwrap_or(0);
        let forked = branches.iter().map(|branch| (branch.len() - smallest(branch), branch.len())).filter(|b| b.0 > 0);
        let most = forked.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)));
        shells.extend(most.map(|(slots, branch)| Shell {
            distance: level.cost,
            slots: slots as u64,
            branch: branch as u64,
        }));
        branches = members(node, index, layout.first_cores()).collect();
    }
    shells
}

/// Joins the job's nodes trunk by trunk from the cheapest, with a shell wherever the largest joined set grows.
fn switch_shells(graph: &SwitchGraph, job: &Job) -> Vec<Shell> {
    let nodes: Vec<NodeId> = job.allocation.nodes().collect();
    // By node: another in its set or itself, and at the end of that chain the set's slots.
    let mut sets: Vec<(usize, u64)> = nodes.iter().map(|&node| job.room(node) as u64).enumerate().collect();
    let (mut shells, mut largest, mut is_joined) = (Vec::new(), 0, vec![false; nodes.len()]);
    let find = |sets: &mut [(usize, u64)], mut at: usize| {
        while sets[at].0 != at {
            sets[at].0 = sets[sets[at].0].0;
            at = sets[at].0;
        }
        at
    };
    for (id, trunk) in (0..).zip(graph.trunks()) {
        let mut first = None;
        for group in graph.below(id) {
            let [start, end] = [group.start, group.end].map(|end| nodes.partition_point(|node| node.0 < end));
            // Once a group is one set, its first node stands for it.
            let end = if start < end && std::mem::replace(&mut is_joined[start], true) { start + 1 } else { end };
            for at in start..end {
                let (own, other) = (find(&mut sets, *first.get_or_insert(at)), find(&mut sets, at));
                if own != other {
                    (sets[other].0, sets[own].1) = (own, sets[own].1 + sets[other].1);
                    largest = largest.max(sets[own].1);
                }
            }
        }
        if largest > shells.last().map_or(0, |last: &Shell| last.branch) {
            shells.push(Shell { distance: trunk.cost, slots: largest, branch: largest });
        }
    }
    shells
}

/// One shell for each level at which two of the `usable` leaves, or of all leaves, first differ.
fn tree_shells(tree: &Hierarchy, usable: Option<&[u32]>, slots_per_leaf: u64) -> Vec<Shell> {
    let shell = |(index, level): (usize, &rankwise_topology::Level)| {
        let (inner, outer) = (tree.span(index), tree.span(index) * level.count);
        let mut fullest = outer as usize;
        if let Some(leaves) = usable {
            let branches = leaves.chunk_by(|a, b| a / outer == b / outer);
            let forked = branches.filter(|branch| branch[0] / inner != branch[branch.len() - 1] / inner);
            fullest = forked.map(<[_]>::len).max()?;
        }
        let (slots, branch) = (u64::from(outer - inner) * slots_per_leaf, fullest as u64 * slots_per_leaf);
        (slots > 0).then_some(Shell { distance: level.cost, slots, branch })
    };
    tree.levels().iter().enumerate().filter_map(shell).collect()
}

/// One shell for each number of hops, counted from the middle of a mesh.
fn torus_shells(torus: &Torus, slots_per_node: u64) -> Vec<Shell> {
    let mut nodes_at = vec![1u64];
    for dimension in torus.dimensions() {
        let extent = dimension.extent as usize;
        let mut next = vec![0; (nodes_at.len() + extent / 2).min(MOST_HOPS + 1)];
        for (before, &nodes) in nodes_at.iter().enumerate() {
            for (hops, sum) in next[before..].iter_mut().take(extent / 2 + 1).enumerate() {
                *sum += if hops == 0 || 2 * hops == extent { nodes } else { 2 * nodes };
            }
        }
        nodes_at = next;
    }
    // From elsewhere on a mesh some nodes are further still, so the last shell has no limit.
    *nodes_at.last_mut().expect("a node is 0 hops from itself") = u64::MAX;
    let shell = |(hops, &nodes): (usize, &u64)| Shell {
        distance: hops as f64 * torus.hop_cost(),
        slots: nodes.saturating_mul(slots_per_node),
        branch: u64::MAX,
    };
    nodes_at.iter().enumerate().skip(1).map(shell).collect()
}

/// For each shell, bytes that must travel further than it.
fn bytes_beyond(job: &Job, shells: &[Shell]) -> Vec<f64> {
    let chunk = |first: usize| {
        let (mut beyond, mut sorted) = (vec![0.0; shells.len()], Vec::new());
        for rank in first..job.ranks().min(first + CHUNK) {
            let bytes = job.traffic.row(rank).1;
            let crowded = shells.partition_point(|shell| shell.slots < bytes.len() as u64);
            if crowded == 0 {
                continue;
            }
            // Positive floats order like their bits, which sort faster.
            sorted.clear();
            sorted.extend(bytes.iter().map(|bytes| bytes.to_bits()));
            sorted.sort_unstable();
            let (mut lightest, mut sum) = (0, 0.0);
            for (shell, beyond) in shells[..crowded].iter().zip(&mut beyond).rev() {
                let left_out = bytes.len() - shell.slots as usize;
                sum += sorted[lightest..left_out].iter().map(|&bits| f64::from_bits(bits)).sum::<f64>();
                lightest = left_out;
                *beyond += sum / 2.0;
            }
        }
        beyond
    };
    let parts: Vec<Vec<f64>> = (0..job.ranks()).into_par_iter().step_by(CHUNK).map(chunk).collect();
    (0..shells.len()).map(|shell| parts.iter().map(|part| part[shell]).sum()).collect()
}
