//! The bytes on each NIC, GPU link, memory and rail of a job whose ranks have GPUs.

use rankwise_topology::{Devices, Links, NodeId};
use rustc_hash::FxHashMap;

use super::assign::{PCIE_SPEED, fastest_link, nic_speed};
use super::slots::GpuSlot;
use crate::exchange::Busiest;
use crate::{Job, Placement, Resource};

/// What one rank sends to another on its node, from GPU to GPU.
struct Transfer {
    gpus: (usize, usize),
    bytes: f64,
    speed: f64,
}

/// The uplinks of one rail's leaf switch.
struct Uplinks {
    /// The first node that uses them.
    node: NodeId,
    speed: f64,
    /// Up and down.
    bytes: [f64; 2],
}

/// Offers each resource with its bytes and its speed.
pub(crate) fn on_devices(job: &Job, links: &Links, placement: &Placement, busiest: &mut Busiest) {
    let slot_of = |&at| job.gpu_slot(at).expect("each rank is on a slot");
    let slots: Vec<&GpuSlot> = placement.0.iter().map(slot_of).collect();
    let node_of = |rank: usize| placement.0[rank].node;
    let mut ranks: Vec<usize> = (0..job.ranks()).collect();
    ranks.sort_by_key(|&rank| node_of(rank));
    let nodes = || ranks.chunk_by(|&a, &b| node_of(a) == node_of(b));
    let mut leaves = vec![None; job.ranks()];
    for together in nodes() {
        let leaf = links.leaf_uplinks(node_of(together[0]));
        together.iter().for_each(|&rank| leaves[rank] = leaf);
    }
    let rails_of = |rank: usize| {
        let nics = job.machine.node(node_of(rank)).devices().nics();
        slots[rank].nics.iter().map(move |&nic| nics[nic].rail)
    };

    let mut by_leaf_and_rail: FxHashMap<(u32, u32), Uplinks> = FxHashMap::default();
    let mut on_nics = Vec::new();
    let mut transfers = Vec::new();
    for together in nodes() {
        let node = node_of(together[0]);
        let inside = job.machine.node(node);
        let devices = inside.devices();
        let rail_count = f64::from(devices.rail_count());
        on_nics.resize(devices.nics().len(), [0.0; 2]);
        let mut in_memory = 0.0;
        for &rank in together {
            let slot = slots[rank];
            let share = 1.0 / slot.nics.len() as f64;
            let mut through_spine = [0.0; 2];
            for (partner, sent, received) in job.traffic.exchanges(rank) {
                let partner = partner as usize;
                if node_of(partner) != node {
                    for &nic in &slot.nics {
                        add(&mut on_nics[nic], [sent, received], share);
                    }
                    if leaves[partner] != leaves[rank] || !rails_of(partner).eq(rails_of(rank)) {
                        add(&mut through_spine, [sent, received], 1.0);
                    }
                } else if sent > 0.0 && slot.gpus != slots[partner].gpus {
                    match fastest_link(devices, slot, slots[partner]) {
                        Some((from, to, speed)) => {
                            transfers.push(Transfer { gpus: (from, to), bytes: sent, speed });
                        }
                        None => {
                            transfers.extend(over_pcie(devices, slot, slots[partner], sent));
                            in_memory += sent;
                        }
                    }
                }
            }
            if through_spine != [0.0; 2]
                && let Some((leaf, speed)) = leaves[rank]
            {
                for rail in rails_of(rank).flatten() {
                    let idle = Uplinks { node, speed: speed / rail_count, bytes: [0.0; 2] };
                    let uplinks = by_leaf_and_rail.entry((leaf, rail)).or_insert(idle);
                    add(&mut uplinks.bytes, through_spine, share);
                }
            }
        }
        for (nic, bytes) in on_nics.drain(..).enumerate().filter(|(_, bytes)| *bytes != [0.0; 2]) {
            let speed = nic_speed(inside, nic).unwrap_or(f64::INFINITY);
            for (sending, bytes) in [true, false].into_iter().zip(bytes) {
                busiest.offer(Resource::OneNic { node, nic, sending }, bytes, speed);
            }
        }
        transfers.sort_by_key(|transfer| transfer.gpus);
        for on_link in transfers.chunk_by(|a, b| a.gpus == b.gpus) {
            let Transfer { gpus: (from, to), speed, .. } = on_link[0];
            let bytes = on_link.iter().map(|transfer| transfer.bytes).sum();
            busiest.offer(Resource::GpuLink { node, from, to }, bytes, speed);
        }
        transfers.clear();
        let memory_speed = inside.speeds().memory.unwrap_or(f64::INFINITY);
        busiest.offer(Resource::Memory(node), in_memory, memory_speed);
    }

    let mut in_order: Vec<_> = by_leaf_and_rail.into_iter().collect();
    in_order.sort_unstable_by_key(|&(leaf_and_rail, _)| leaf_and_rail);
    for ((_, rail), Uplinks { node, speed, bytes }) in in_order {
        for (up, bytes) in [true, false].into_iter().zip(bytes) {
            busiest.offer(Resource::Rail { node, rail, up }, bytes, speed);
        }
    }
}

/// `None` if the machine does not say which links the sender's GPU has.
fn over_pcie(devices: &Devices, from: &GpuSlot, to: &GpuSlot, bytes: f64) -> Option<Transfer> {
    let gpus = (from.gpus[0], to.gpus[0]);
    let is_known = !devices.gpus()[gpus.0].links.is_empty();
    is_known.then_some(Transfer { gpus, bytes, speed: PCIE_SPEED })
}

fn add(sums: &mut [f64; 2], bytes: [f64; 2], share: f64) {
    sums.iter_mut().zip(bytes).for_each(|(sum, bytes)| *sum += share * bytes);
}
