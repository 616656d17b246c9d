//! The bytes on each NIC, GPU link, memory and rail of a job whose ranks have GPUs.

use std::collections::BTreeMap;

use rankwise_topology::{Links, NodeId};

use super::assign::{PCIE_SPEED, fastest_link, nic_speed};
use super::slots::GpuSlot;
use crate::{Job, Placement, Resource};

/// Each resource with its bytes and its speed.
pub(crate) fn on_devices(
    job: &Job,
    links: &Links,
    placement: &Placement,
) -> Vec<(Resource, f64, f64)> {
    let slot_of = |&at| job.gpu_slot(at).expect("each rank is on a slot");
    let slots: Vec<&GpuSlot> = placement.0.iter().map(slot_of).collect();
    let node_of = |rank: usize| placement.0[rank].node;
    let leaves: Vec<_> = placement.0.iter().map(|at| links.leaf_uplinks(at.node)).collect();
    let rails_of = |rank: usize| {
        let nics = job.machine.node(node_of(rank)).devices().nics();
        slots[rank].nics.iter().map(move |&nic| nics[nic].rail)
    };
    let mut ranks: Vec<usize> = (0..job.ranks()).collect();
    ranks.sort_by_key(|&rank| node_of(rank));

    let mut all = Vec::new();
    // By leaf and rail: a node there, the speed, and the bytes up and down.
    let mut uplinks: BTreeMap<(u32, u32), (NodeId, f64, [f64; 2])> = BTreeMap::new();
    for together in ranks.chunk_by(|&a, &b| node_of(a) == node_of(b)) {
        let node = node_of(together[0]);
        let inside = job.machine.node(node);
        let devices = inside.devices();
        let mut on_nics = vec![[0.0; 2]; devices.nics().len()];
        let mut on_gpu_links: BTreeMap<(usize, usize), (f64, f64)> = BTreeMap::new();
        let mut in_memory = 0.0;
        for &rank in together {
            let slot = slots[rank];
            let share = 1.0 / slot.nics.len() as f64;
            let mut through_spine = [0.0; 2];
            for (partner, sent, received) in job.traffic.exchanges(rank) {
                let partner = partner as usize;
                if node_of(partner) != node {
                    slot.nics
                        .iter()
                        .for_each(|&nic| add(&mut on_nics[nic], [sent, received], share));
                    if leaves[partner] != leaves[rank] || !rails_of(partner).eq(rails_of(rank)) {
                        add(&mut through_spine, [sent, received], 1.0);
                    }
                } else if slot.gpus != slots[partner].gpus {
                    let link = fastest_link(devices, slot, slots[partner]);
                    let (from, to) = (slot.gpus[0], slots[partner].gpus[0]);
                    let is_known = !devices.gpus()[from].links.is_empty();
                    if let Some((from, to, speed)) =
                        link.or(is_known.then_some((from, to, PCIE_SPEED)))
                    {
                        on_gpu_links.entry((from, to)).or_insert((0.0, speed)).0 += sent;
                    }
                    in_memory += if link.is_none() { sent } else { 0.0 };
                }
            }
            let Some((leaf, speed)) = leaves[rank] else { continue };
            for rail in rails_of(rank).flatten() {
                let speed = speed / f64::from(devices.rail_count());
                let (.., bytes) = uplinks.entry((leaf, rail)).or_insert((node, speed, [0.0; 2]));
                add(bytes, through_spine, share);
            }
        }
        for (nic, bytes) in on_nics.into_iter().enumerate().filter(|(_, bytes)| *bytes != [0.0; 2])
        {
            let speed = nic_speed(inside, nic).unwrap_or(f64::INFINITY);
            let of_way = |(sending, bytes)| (Resource::OneNic { node, nic, sending }, bytes, speed);
            all.extend([true, false].into_iter().zip(bytes).map(of_way));
        }
        let of_link =
            |((from, to), (bytes, speed))| (Resource::GpuLink { node, from, to }, bytes, speed);
        all.extend(on_gpu_links.into_iter().map(of_link));
        all.push((
            Resource::Memory(node),
            in_memory,
            inside.speeds().memory.unwrap_or(f64::INFINITY),
        ));
    }
    for ((_, rail), (node, speed, bytes)) in uplinks {
        let of_way = |(up, bytes)| (Resource::Rail { node, rail, up }, bytes, speed);
        all.extend([true, false].into_iter().zip(bytes).map(of_way));
    }
    all
}

fn add(sums: &mut [f64; 2], bytes: [f64; 2], share: f64) {
    sums.iter_mut().zip(bytes).for_each(|(sum, bytes)| *sum += share * bytes);
}
