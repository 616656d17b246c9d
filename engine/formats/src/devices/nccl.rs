//! NCCL's and RCCL's topology XML: a dump, or the skeleton that a cloud provides.

use super::xml::Elements;
use super::{
    FoundDevices, FoundGpu, FoundNic, Near, check_counts, join_by_switches, speed_of_link,
    vendor_of,
};
use crate::Error;
use crate::hwloc::Bitmap;

const NVSWITCH_CLASS: &str = "0x068000";
/// From Mb/s to bytes a second.
const NIC_SPEED_UNIT: f64 = 1e6 / 8.0;

pub fn recognises(text: &str) -> bool {
    text.trim_start().starts_with('<') && text.to_ascii_lowercase().contains("<system")
}

pub fn read(text: &str) -> Result<FoundDevices, Error> {
    let all = Elements::read(text, &["cpu", "pci", "gpu", "nvlink", "xgmi", "net"])?;
    let inside = |element: usize, name: &'static str| {
        all.inwards(element).map(|own| &all.0[own]).filter(move |own| own.name == name)
    };
    let is_of_class = |own: usize, classes: &[&str]| {
        all.0[own].name == "pci"
            && classes.iter().any(|class| all.0[own].get("class").starts_with(class))
    };
    let mut gpus: Vec<usize> =
        (0..all.0.len()).filter(|&own| is_of_class(own, &["0x03", "0x1200"])).collect();
    // A skeleton has no `net`, and then a NIC goes by its address.
    let is_nic = |&own: &usize| {
        all.0[own].name == "net"
            || (is_of_class(own, &["0x02"]) && inside(own, "net").next().is_none())
    };
    let mut nics: Vec<usize> = (0..all.0.len()).filter(is_nic).collect();
    check_counts(gpus.len(), nics.len())?;
    if gpus.is_empty() {
        return Err(Error("the NCCL topology has no GPU".into()));
    }
    // A dump's own numbers count only the GPUs that its job saw.
    gpus.sort_by_key(|&own| all.0[own].get("busid"));
    let name_of = |own: usize| {
        if all.0[own].name == "net" {
            all.0[own].as_written("name")
        } else {
            all.0[own].get("busid")
        }
    };
    nics.sort_by_key(|&own| name_of(own));
    nics.dedup_by_key(|own| name_of(*own));

    let addresses: Vec<String> = gpus.iter().map(|&own| all.0[own].get("busid")).collect();
    let mut found = Vec::new();
    let mut to_switches = Vec::new();
    for (&own, address) in gpus.iter().zip(&addresses) {
        let numa = all.outwards(own).map(|outer| &all.0[outer]).find(|outer| outer.name == "cpu");
        let affinity = numa.map(|numa| numa.get("affinity")).filter(|mask| !mask.is_empty());
        let cpus = affinity.map(|mask| Bitmap::parse(&mask).map_err(Error)).transpose()?;
        let vendor = vendor_of(all.0[own].get("vendor").trim_start_matches("0x"));
        let mut links = vec![0.0; gpus.len()];
        let mut switched = 0.0;
        for link in inside(own, "nvlink").chain(inside(own, "xgmi")) {
            let speed =
                f64::from(link.get("count").parse::<u8>().unwrap_or(1)) * speed_of_link(vendor);
            match addresses.iter().position(|other| *other == link.get("target")) {
                Some(other) => links[other] += speed,
                None if link.get("tclass") == NVSWITCH_CLASS => switched += speed,
                None => {}
            }
        }
        to_switches.push(switched);
        found.push(FoundGpu {
            pci: Some(address.clone()),
            vendor,
            near: cpus.map_or(Near::Unknown, |set| Near::Cpus(set.cpus())),
            nic_nearness: nics.iter().map(|&nic| all.shared_depth(own, nic)).collect(),
            links: if inside(own, "gpu").next().is_some() { links } else { Vec::new() },
        });
    }
    join_by_switches(&mut found, &to_switches);
    let nic = |&own: &usize| {
        let speed = all.0[own].get("speed").parse::<u32>().ok().filter(|&speed| speed > 0);
        FoundNic { name: name_of(own), speed: speed.map(|speed| f64::from(speed) * NIC_SPEED_UNIT) }
    };
    Ok(FoundDevices { gpus: found, nics: nics.iter().map(nic).collect() })
}
