//! The GPUs and NICs of a placement's ranks, for a reply.

use rankwise_placement::Job;
use rankwise_proto::v1;
use rankwise_topology::{Location, counted, cpu_list};

/// By rank. Empty unless the ranks have GPUs.
pub(crate) fn to_wire(job: &Job, locations: &[Location]) -> Vec<v1::RankDevices> {
    let numbers = |gpus: &[usize]| gpus.iter().map(|&gpu| gpu as u32).collect::<Vec<_>>();
    // Neighbouring ranks mostly have nodes with the same GPUs, whose list is then written once.
    let mut last_gpus: &[usize] = &[];
    let mut last_list = String::new();
    let of_rank = |&at: &Location| {
        let slot = job.gpu_slot(at)?;
        let devices = job.machine().node(at.node).devices();
        let on_node = job.held_gpus(at.node);
        if last_gpus != on_node {
            last_gpus = on_node;
            last_list = cpu_list::write(&numbers(on_node));
        }
        Some(v1::RankDevices {
            gpus: slot.gpus.iter().map(|&gpu| devices.gpu_name(gpu)).collect(),
            nics: slot.nics.iter().map(|&nic| devices.nics()[nic].name.clone()).collect(),
            gpu_numbers: numbers(&slot.gpus),
            held_gpus: last_list.clone(),
            vendor: devices.gpus()[slot.gpus[0]].vendor.name().into(),
        })
    };
    locations.iter().map_while(of_rank).collect()
}

pub(crate) fn warning(job: &Job, locations: &[Location]) -> Option<String> {
    let slots = locations.iter().map_while(|&at| Some((at.node, job.gpu_slot(at)?)));
    let mut far = slots.filter(|(_, slot)| !slot.is_near);
    let (node, slot) = far.next()?;
    Some(format!(
        "the job has too few cores near GPU {} of {}, so some cores are far from their GPU in {}",
        slot.gpus[0],
        job.machine().host_name(node),
        counted(1 + far.count(), "rank")
    ))
}
