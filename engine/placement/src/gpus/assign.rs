//! Gives each rank a GPU on its node: heavy pairs get fast links, ranks that talk across nodes get
//! the same rail, and ranks that send much get different NICs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankwise_topology::{Devices, Location, Node, NodeId};
use rustc_hash::FxHashMap;

use super::choice::{Answers, Choice, Square};
use super::slots::GpuSlot;
use crate::{Control, Job, Placement};

/// In bytes a second, between GPUs with no link of their own, and for a NIC of unknown speed.
pub(super) const PCIE_SPEED: f64 = 20e9;
const USUAL_NIC_SPEED: f64 = 25e9;
/// How much slower PCIe is taken to be between the farthest cores of a node.
const FAR_CORES: f64 = 0.5;
/// The steps for all nodes together, which try every choice on a few nodes of eight GPUs.
const SHARED_STEPS: usize = 4_000_000;
/// What each node gets at least, for each pair of a rank and a slot.
const STEPS_PER_PAIR: usize = 64;

/// The slots that a number of ranks may take on one kind of node. Distances are seconds for a byte.
struct Slots<'a> {
    slots: Vec<&'a GpuSlot>,
    between_gpus: Square,
    /// Above 0 for slots that share a NIC.
    on_nics: Square,
    rails: Vec<Option<u32>>,
    /// What a byte loses by changing rails.
    detour: f64,
}

impl<'a> Slots<'a> {
    fn new(job: &'a Job, node: NodeId, ranks: usize) -> Self {
        let inside = job.machine.node(node);
        let devices = inside.devices();
        let slots = job.layout(node).gpu_slots().expect("the job has GPUs").for_ranks(ranks);
        let metric = job.machine.metric();
        let cores_apart = |a: usize, b: usize| {
            let [a, b] =
                [a, b].map(|slot| metric.address(Location { node, core: slots[slot].core }));
            metric.measure(a, b).1
        };
        let farthest =
            inside.levels().iter().map(|level| level.cost).fold(f64::MIN_POSITIVE, f64::max);
        let between_gpus =
            Square::new(slots.len(), |a, b| match fastest_link(devices, slots[a], slots[b]) {
                _ if slots[a].gpus == slots[b].gpus => 0.0,
                Some((.., speed)) => 1.0 / speed,
                None => (1.0 + FAR_CORES * cores_apart(a, b) / farthest) / PCIE_SPEED,
            });
        let nic_time = |nic: &usize| 1.0 / nic_speed(inside, *nic).unwrap_or(USUAL_NIC_SPEED);
        let on_nics = Square::new(slots.len(), |a, b| {
            let [own, others] = [&slots[a].nics, &slots[b].nics];
            let shared: f64 = own.iter().filter(|nic| others.contains(nic)).map(nic_time).sum();
            shared / (own.len() * others.len()).max(1) as f64
        });
        let rails = slots.iter().map(|slot| devices.nics()[*slot.nics.first()?].rail).collect();
        let detour = slots[0].nics.first().map_or(1.0 / USUAL_NIC_SPEED, nic_time);
        Self { slots, between_gpus, on_nics, rails, detour }
    }
}

/// The two GPUs, and the bytes a second.
pub(super) fn fastest_link(
    devices: &Devices,
    from: &GpuSlot,
    to: &GpuSlot,
) -> Option<(usize, usize, f64)> {
    let pairs = from.gpus.iter().flat_map(|&a| to.gpus.iter().map(move |&b| (a, b)));
    let links = pairs.map(|(a, b)| (a, b, devices.link_speed(a, b).min(devices.link_speed(b, a))));
    links.filter(|link| link.2 > 0.0).max_by(|a, b| a.2.total_cmp(&b.2))
}

pub(super) fn nic_speed(node: &Node, nic: usize) -> Option<f64> {
    let devices = node.devices();
    let even_share = || Some(node.speeds().nic? / devices.nics_of_gpus().len() as f64);
    devices.nics()[nic].speed.or_else(even_share)
}

/// The placement of `job` that keeps each rank on the node that it has in `found`.
///
/// The next node is always the one that talks most with those that are done, so it can take up
/// their rails.
pub(super) fn assign(job: &Job, found: &Placement, control: &Control) -> Placement {
    let mut in_order: Vec<usize> = (0..job.ranks()).collect();
    in_order.sort_by_key(|&rank| found.0[rank].node);
    let nodes: Vec<&[usize]> =
        in_order.chunk_by(|&a, &b| found.0[a].node == found.0[b].node).collect();
    // By rank, its node's place in that list, and its own on the node.
    let mut places = vec![(0, 0); job.ranks()];
    for (node, ranks) in nodes.iter().enumerate() {
        ranks.iter().enumerate().for_each(|(local, &rank)| places[rank] = (node, local));
    }

    let mut placed = found.clone();
    let mut kinds = FxHashMap::default();
    let mut answers = Answers::default();
    let mut rail_of: Vec<Option<u32>> = vec![None; job.ranks()];
    let mut is_done = vec![false; nodes.len()];
    let mut bytes_with_done = vec![0.0_f64; nodes.len()];
    let mut waiting: BinaryHeap<_> = (0..nodes.len()).map(|node| (0, Reverse(node))).collect();
    while let Some((_, Reverse(next))) = waiting.pop() {
        if std::mem::replace(&mut is_done[next], true) {
            continue;
        }
        let ranks = nodes[next];
        let node = found.0[ranks[0]].node;
        let kind = (job.layout_number(node), ranks.len());
        let kind: &Slots = kinds.entry(kind).or_insert_with(|| Slots::new(job, node, ranks.len()));

        let mut within = Square::new(ranks.len(), |_, _| 0.0);
        let mut leaving = vec![0.0; ranks.len()];
        let mut alone = vec![vec![0.0; kind.slots.len()]; ranks.len()];
        let mut neighbours = Vec::new();
        for (local, &rank) in ranks.iter().enumerate() {
            for (partner, sent, received) in job.traffic.exchanges(rank) {
                let (other_node, other_local) = places[partner as usize];
                let bytes = sent + received;
                if other_node == next {
                    within.add(local, other_local, bytes);
                    continue;
                }
                leaving[local] += bytes;
                if let Some(rail) = rail_of[partner as usize] {
                    let off_rail = alone[local].iter_mut().zip(&kind.rails);
                    let off_rail = off_rail.filter(|(_, own)| **own != Some(rail));
                    off_rail.for_each(|(cost, _)| *cost += bytes * kind.detour);
                } else if !is_done[other_node] && kind.rails[0].is_some() {
                    bytes_with_done[other_node] += bytes;
                    neighbours.push(other_node);
                }
            }
        }
        neighbours.sort_unstable();
        neighbours.dedup();
        // The bits of numbers above 0 are in the same order as the numbers.
        waiting.extend(
            neighbours.iter().map(|&other| (bytes_with_done[other].to_bits(), Reverse(other))),
        );

        // Two ranks on one NIC wait for each other, for as long as the lesser of them sends.
        let waits = Square::new(ranks.len(), |a, b| leaving[a].min(leaving[b]));
        let steps =
            (SHARED_STEPS / nodes.len()).max(STEPS_PER_PAIR * ranks.len() * kind.slots.len());
        let choice = Choice {
            terms: [(within, &kind.between_gpus), (waits, &kind.on_nics)],
            alone,
            steps: if control.should_stop() { 0 } else { steps },
        };
        let starts = [(0..ranks.len()).collect(), in_core_order(ranks, found, &kind.slots)];
        for (&rank, slot) in ranks.iter().zip(answers.of(job.layout_number(node), choice, starts)) {
            placed.0[rank].core = kind.slots[slot].core;
            rail_of[rank] = kind.rails[slot];
        }
    }
    placed
}

/// By rank, its slot if the ranks keep the order that their cores have in `found`.
fn in_core_order(ranks: &[usize], found: &Placement, slots: &[&GpuSlot]) -> Vec<usize> {
    let mut by_core: Vec<usize> = (0..slots.len()).collect();
    by_core.sort_by_key(|&slot| slots[slot].core);
    let place = |rank: usize| ranks.iter().filter(|&&other| found.0[other] < found.0[rank]).count();
    ranks.iter().map(|&rank| by_core[place(rank)]).collect()
}
