//! The slots of a node whose ranks have GPUs. Each has its GPUs, the cores near them, and NICs.

use std::collections::BTreeMap;

use rankwise_topology::{CoreId, Devices};

/// The most ranks with GPUs on one node.
pub(crate) const MAX_SLOTS: usize = 512;

/// How a job's ranks take GPUs. Both numbers are 1 or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuUse {
    pub per_rank: u32,
    /// The most ranks that share a GPU.
    pub ranks_per_gpu: u32,
}

impl GpuUse {
    /// The ranks that so many GPUs serve.
    pub(crate) fn capacity(self, gpus: usize) -> usize {
        (gpus / self.per_rank as usize).saturating_mul(self.ranks_per_gpu as usize).min(MAX_SLOTS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GpuSlot {
    /// The first of the rank's cores.
    pub core: CoreId,
    pub gpus: Vec<usize>,
    pub nics: Vec<usize>,
    /// Whether all its cores are near one of its GPUs.
    pub is_near: bool,
}

/// Each set of GPUs has its first slot before any has a second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GpuSlots {
    pub(crate) all: Vec<GpuSlot>,
    /// The GPUs that the job holds in the node.
    pub(crate) held: Vec<usize>,
    /// How many slots share no GPU.
    unshared: usize,
}

impl GpuSlots {
    /// For up to `ranks` ranks of `width` of the `usable` cores, which must fit.
    pub(crate) fn new(
        devices: &Devices,
        (held, per_rank): (Vec<usize>, usize),
        usable: &[CoreId],
        ranks: usize,
        width: usize,
    ) -> Self {
        let mut sets = gpu_sets(devices, &held, per_rank);
        let near = |set: &[usize]| -> Vec<usize> {
            let has = |core, gpu: &usize| devices.gpus()[*gpu].cores.binary_search(core).is_ok();
            (0..usable.len()).filter(|&at| set.iter().any(|gpu| has(&usable[at], gpu))).collect()
        };
        // A spare GPU is a choice for the search, unless it would take near cores from the others.
        if ranks < sets.len() {
            let all: Vec<_> = sets.iter().map(|set| near(set)).collect();
            if near_starts(&all, usable.len(), width).is_none() {
                sets = best_served(sets, &all, ranks, width);
            }
        }
        let count = ranks.max(sets.len());
        let wanted: Vec<_> = sets.iter().map(|set| near(set)).collect();
        let wanted: Vec<_> = wanted.iter().cycle().take(count).cloned().collect();
        let starts = near_starts(&wanted, usable.len(), width)
            .unwrap_or_else(|| tiled_starts(&wanted, usable.len(), width));
        let nics = shared_nics(devices, &sets.concat());
        let slot = |((gpus, near), start): ((&Vec<usize>, &Vec<usize>), usize)| {
            let mut nics: Vec<usize> = gpus.iter().flat_map(|gpu| &nics[gpu]).copied().collect();
            nics.sort_unstable();
            nics.dedup();
            let is_near = overlap(near, start, width) == width;
            GpuSlot { core: usable[start], gpus: gpus.clone(), nics, is_near }
        };
        let all = sets.iter().cycle().zip(&wanted).zip(starts).map(slot).collect();
        Self { all, held, unshared: sets.len() }
    }

    /// The slots that so many ranks may take, such that no GPU is shared while another is idle. The
    /// first `ranks` are those of the default order, in which GPUs follow the local rank.
    pub(crate) fn for_ranks(&self, ranks: usize) -> Vec<&GpuSlot> {
        let mut slots: Vec<_> = self.all.iter().take(ranks.max(self.unshared)).collect();
        slots.sort_by_key(|slot| slot.gpus[0]);
        slots
    }

    pub(crate) fn at(&self, core: CoreId) -> Option<&GpuSlot> {
        self.all.iter().find(|slot| slot.core == core)
    }
}

/// The GPUs in sets of `size` that are near the same cores, in the order of their numbers.
fn gpu_sets(devices: &Devices, held: &[usize], size: usize) -> Vec<Vec<usize>> {
    let mut by_cores = held.to_vec();
    by_cores.sort_by_key(|&gpu| devices.gpus()[gpu].cores.first());
    let mut sets: Vec<Vec<usize>> = by_cores.chunks_exact(size).map(Vec::from).collect();
    sets.iter_mut().for_each(|set| set.sort_unstable());
    sets.sort();
    sets
}

/// `count` of the sets. Each in turn is the one that has the most near cores left.
fn best_served(
    sets: Vec<Vec<usize>>,
    near: &[Vec<usize>],
    count: usize,
    width: usize,
) -> Vec<Vec<usize>> {
    let mut chosen: Vec<usize> = Vec::new();
    for _ in 0..count {
        let left = |set: &usize| {
            let rivals = chosen.iter().filter(|&&other| near[other] == near[*set]).count();
            near[*set].len().saturating_sub(rivals * width)
        };
        let best = (0..sets.len()).rev().filter(|set| !chosen.contains(set)).max_by_key(left);
        chosen.extend(best);
    }
    chosen.sort_unstable();
    chosen.into_iter().map(|set| sets[set].clone()).collect()
}

/// By slot, where it starts among `core_count` usable cores, if each can have only `wanted` ones.
/// Slots that want the same cores lie evenly over them.
fn near_starts(wanted: &[Vec<usize>], core_count: usize, width: usize) -> Option<Vec<usize>> {
    let mut slots_of: BTreeMap<(usize, &[usize]), Vec<usize>> = BTreeMap::new();
    for (slot, cores) in wanted.iter().enumerate() {
        slots_of.entry((cores.len(), cores)).or_default().push(slot);
    }
    let mut rivals = vec![0; core_count];
    slots_of.keys().flat_map(|(_, cores)| *cores).for_each(|&core| rivals[core] += 1);
    let mut is_taken = vec![false; core_count];
    let mut starts = vec![0; wanted.len()];
    for ((_, cores), slots) in slots_of {
        let free: Vec<usize> = cores.iter().copied().filter(|&core| !is_taken[core]).collect();
        if free.len() < slots.len() * width {
            return None;
        }
        // Gaps between the slots could leave no run for a GPU that is near more cores.
        let is_shared = free.iter().any(|&core| rivals[core] > 1);
        let span = if is_shared { slots.len() * width } else { free.len() };
        for (turn, &slot) in slots.iter().enumerate() {
            let run = &free[turn * span / slots.len()..][..width];
            if run[width - 1] - run[0] != width - 1 {
                return None;
            }
            run.iter().for_each(|&core| is_taken[core] = true);
            starts[slot] = run[0];
        }
    }
    Some(starts)
}

/// The slots lie evenly over all usable cores. Those with the most wanted cores are matched first.
fn tiled_starts(wanted: &[Vec<usize>], core_count: usize, width: usize) -> Vec<usize> {
    let count = wanted.len();
    let start_of = |tile: usize| tile * core_count / count;
    let mut pairs: Vec<_> =
        (0..count).flat_map(|slot| (0..count).map(move |tile| (slot, tile))).collect();
    pairs.sort_by_cached_key(|&(slot, tile)| width - overlap(&wanted[slot], start_of(tile), width));
    let mut starts = vec![None; count];
    let mut is_taken = vec![false; count];
    for (slot, tile) in pairs {
        if starts[slot].is_none() && !is_taken[tile] {
            (starts[slot], is_taken[tile]) = (Some(start_of(tile)), true);
        }
    }
    starts.into_iter().flatten().collect()
}

/// How many of a run of cores are `wanted`.
fn overlap(wanted: &[usize], start: usize, width: usize) -> usize {
    wanted.partition_point(|&at| at < start + width) - wanted.partition_point(|&at| at < start)
}

/// By GPU, its part of its nearest NICs. GPUs that have the same ones share them evenly.
fn shared_nics(devices: &Devices, gpus: &[usize]) -> BTreeMap<usize, Vec<usize>> {
    let part = |&gpu: &usize| {
        let nearest = &devices.gpus()[gpu].nics;
        let rivals = || gpus.iter().filter(|&&other| devices.gpus()[other].nics == *nearest);
        let (turn, count) = (rivals().filter(|&&other| other < gpu).count(), rivals().count());
        let [first, end] = [turn, turn + 1].map(|turn| turn * nearest.len() / count);
        (gpu, nearest.iter().skip(first).take((end - first).max(1)).copied().collect())
    };
    gpus.iter().map(part).collect()
}
