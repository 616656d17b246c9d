//! The GPUs and NICs of the native description.

use rankwise_proto::v1;
use rankwise_topology::cpu_list::CpuList;
use rankwise_topology::{CoreId, Devices, Gpu, MAX_GPUS, MAX_NICS, Nic, Vendor};

use super::cabling::speed;
use crate::choice::choose;
use crate::{Control, Error, invalid, quoted};

/// `cores` are the node's.
pub(super) fn of_node(node: &v1::Node, cores: u32, control: &Control) -> Result<Devices, Error> {
    if node.gpus.len() > MAX_GPUS || node.nics.len() > MAX_NICS {
        return Err(invalid(format!("a node has at most {MAX_GPUS} GPUs and {MAX_NICS} NICs")));
    }
    control.claim((node.gpus.len() * size_of::<CoreId>()) as u64 * u64::from(cores))?;
    let nic = |v1::Nic { name, speed: given, rail }: &v1::Nic| {
        Ok(Nic { name: name.clone(), speed: speed("a NIC's speed", *given)?, rail: *rail })
    };
    let numbered = |(number, given): (usize, &v1::Gpu)| {
        gpu(given, &node.nics, cores).map_err(|cause| invalid(format!("GPU {number}: {cause}")))
    };
    Ok(Devices::new(
        node.gpus.iter().enumerate().map(numbered).collect::<Result<_, _>>()?,
        node.nics.iter().map(nic).collect::<Result<_, Error>>()?,
    )?)
}

fn gpu(given: &v1::Gpu, nics: &[v1::Nic], cores: u32) -> Result<Gpu, Error> {
    let near = given.cores.as_deref().map(CpuList::parse).transpose()?;
    if near.as_ref().is_some_and(|near| near.highest().is_none_or(|highest| highest >= cores)) {
        return Err(invalid(format!("its `cores` must be some of 0 to {}", cores - 1)));
    }
    let nic = |name: &String| {
        let found = nics.iter().position(|nic| nic.name == *name);
        found.ok_or_else(|| invalid(format!("the node has no NIC {}", quoted(name))))
    };
    let link =
        |&given: &f64| Ok(speed("a link's speed", (given != 0.0).then_some(given))?.unwrap_or(0.0));
    Ok(Gpu {
        pci: given.pci.clone(),
        vendor: choose("vendor", &given.vendor, &Vendor::NAMES)?.unwrap_or_default(),
        cores: (0..cores)
            .filter(|&core| near.as_ref().is_none_or(|near| near.contains(core)))
            .map(CoreId)
            .collect(),
        nics: given.nics.iter().take(MAX_NICS).map(nic).collect::<Result<_, _>>()?,
        links: given.link_speeds.iter().map(link).collect::<Result<_, Error>>()?,
    })
}
