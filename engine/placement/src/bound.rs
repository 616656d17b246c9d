//! A cost that no placement can beat, in the manner of the Gilmore-Lawler bound for quadratic
//! assignment (Lawler, Management Science 9, 1963).
//!
//! Cost is a sum over the machine's distances in rising order: each step up is paid by all the
//! bytes that travel further. A rank can keep only so many partners within each distance, at best
//! its heaviest. If the traffic is a lattice, a whole subtree of the machine can also keep only so
//! much. A chain or a ring is cut at least once for each further subtree that it needs.

use rankwise_topology::{CoreId, Shell};
use rayon::prelude::*;

use crate::Job;
use crate::job::CHUNK;
use crate::lattice::Lattice;
use crate::layout::{NodeLayout, members};

/// Whether a cost is as low as a bound. The two are summed in different orders, and so may round
/// apart.
pub(crate) fn meets(cost: f64, bound: f64) -> bool {
    cost <= bound * (1.0 + 1e-12)
}

/// It holds for all the placements that obey the job's fill.
pub(crate) fn lower_bound(job: &Job, lattice: Option<&Lattice>) -> f64 {
    let shells = shells(job, |layout| match layout.has_other_slots(job.node_of(layout)) {
        true => shells_of_any_cores(job, layout),
        false => shells_of_slots(job, layout),
    });
    let cut = |inner: &Shell, outer: &Shell| match lattice {
        Some(chain) if chain.is_chain() => chain.least_cut_into(fewest_subtrees(job, inner, outer)),
        Some(lattice) => lattice.least_cut(inner.subtree_slots),
        None => 0.0,
    };
    let cuts = shells.windows(2).map(|pair| cut(&pair[0], &pair[1]));
    let beyond = cuts.zip(bytes_beyond(job, &shells)).map(|(cut, bytes)| bytes.max(cut));
    sum_over(&shells, job.traffic.total_bytes(), beyond)
}

/// The fewest subtrees that hold all the job's ranks. A subtree reaches as far as the `inner` shell,
/// so ranks in two different ones are at least the distance of the `outer` shell apart.
fn fewest_subtrees(job: &Job, inner: &Shell, outer: &Shell) -> u64 {
    let ranks = job.ranks() as u64;
    let capacity = |node| job.capacity(node) as u64;
    let mut sizes = (job.machine.network())
        .subtrees_apart(&job.allocation, capacity, outer.distance)
        .unwrap_or_default();
    sizes.sort_unstable();
    let mut held = 0;
    let mut taken = 0;
    while held < ranks
        && let Some(size) = sizes.pop()
    {
        held += size;
        taken += 1;
    }
    ranks.div_ceil(inner.subtree_slots).max(taken)
}

/// About the least that the edges of a lattice's axes could cost on the job's slots.
pub(crate) fn likely_cost(job: &Job, lattice: &Lattice) -> f64 {
    let shells = shells(job, |layout| shells_of_slots(job, layout));
    sum_over(
        &shells,
        lattice.bytes(),
        shells.iter().map(|shell| lattice.likely_cut(shell.subtree_slots)),
    )
}

fn sum_over(shells: &[Shell], bytes: f64, beyond: impl Iterator<Item = f64>) -> f64 {
    let steps = shells
        .windows(2)
        .zip(beyond)
        .map(|(pair, bytes)| (pair[1].distance - pair[0].distance) * bytes);
    shells.first().map_or(0.0, |nearest| nearest.distance * bytes) + steps.sum::<f64>()
}

/// For each distance in rising order, the slots at that distance or less.
fn shells(job: &Job, inside_node: impl Fn(&NodeLayout) -> Vec<Shell>) -> Vec<Shell> {
    let mut shells = cumulative(job.layouts().iter().flat_map(inside_node).collect());
    // Those of different layouts overlap, so they count only as far as adding them up has left
    // them.
    for at in (1..shells.len()).rev() {
        shells[at].slots -= shells[at - 1].slots;
    }
    let capacity = |node| job.capacity(node) as u64;
    shells.extend(job.machine.network().shells(
        &job.allocation,
        capacity,
        job.max_capacity() as u64,
    ));
    cumulative(shells)
}

fn cumulative(mut shells: Vec<Shell>) -> Vec<Shell> {
    shells.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    let mut slots = 0u64;
    let mut subtree_slots = 0;
    for shell in &mut shells {
        slots = slots.saturating_add(shell.slots);
        subtree_slots = subtree_slots.max(shell.subtree_slots);
        *shell = Shell { slots: slots.min(subtree_slots - 1), subtree_slots, ..*shell };
    }
    shells.chunk_by(|a, b| a.distance == b.distance).map(|alike| alike[alike.len() - 1]).collect()
}

/// One shell for each level at which two slots of a node first differ.
fn shells_of_slots(job: &Job, layout: &NodeLayout) -> Vec<Shell> {
    let node = job.node_of(layout);
    let mut parents = vec![layout.first_cores()];
    let mut shells = Vec::new();
    for (index, level) in node.levels().iter().enumerate() {
        let mut shell = Shell { distance: level.cost, slots: 0, subtree_slots: 0 };
        for parent in parents {
            let smallest = members(node, index, parent).map(<[_]>::len).min().unwrap_or(0);
            if smallest < parent.len() {
                shell.slots = shell.slots.max((parent.len() - smallest) as u64);
                shell.subtree_slots = shell.subtree_slots.max(parent.len() as u64);
            }
        }
        if shell.slots > 0 {
            shells.push(shell);
        }
        parents = members(node, index, layout.first_cores()).collect();
    }
    shells
}

/// The same for ranks on any cores that the fill allows.
fn shells_of_any_cores(job: &Job, layout: &NodeLayout) -> Vec<Shell> {
    let node = job.node_of(layout);
    // The usable cores of each member of the level above, and the most ranks that start there.
    let mut parents: Vec<(&[CoreId], usize)> = vec![(layout.usable(), layout.slot_count())];
    let mut shells = Vec::new();
    for (index, level) in node.levels().iter().enumerate() {
        let branching =
            parents.iter().filter(|(cores, _)| members(node, index, cores).nth(1).is_some());
        let most = branching.map(|&(_, ranks)| ranks as u64).max().unwrap_or(0);
        if most > 1 {
            shells.push(Shell { distance: level.cost, slots: most - 1, subtree_slots: most });
        }
        let children = |(cores, ranks)| {
            members(node, index, cores)
                .map(move |member| (member, layout.max_ranks(member, cores, ranks)))
        };
        parents = parents.into_iter().flat_map(children).collect();
    }
    shells
}

/// For each shell, bytes that must travel further than it.
fn bytes_beyond(job: &Job, shells: &[Shell]) -> Vec<f64> {
    let chunk = |first: usize| {
        let mut beyond = vec![0.0; shells.len()];
        let mut sorted = Vec::new();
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
            let mut lightest = 0;
            let mut sum = 0.0;
            for (shell, beyond) in shells[..crowded].iter().zip(&mut beyond).rev() {
                let left_out = bytes.len() - shell.slots as usize;
                sum += sorted[lightest..left_out]
                    .iter()
                    .map(|&bits| f64::from_bits(bits))
                    .sum::<f64>();
                lightest = left_out;
                *beyond += sum / 2.0;
            }
        }
        beyond
    };
    let parts: Vec<Vec<f64>> = (0..job.ranks()).into_par_iter().step_by(CHUNK).map(chunk).collect();
    (0..shells.len()).map(|shell| parts.iter().map(|part| part[shell]).sum()).collect()
}
