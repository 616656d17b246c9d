//! What files say of a node's GPUs and NICs.

pub mod nccl;
pub mod nvidia_smi;
pub(crate) mod xml;

use rankwise_topology::{MAX_GPUS, MAX_NICS, Vendor};

use crate::Error;

/// In bytes a second one way, for a file that only counts links. It is that of NVLink 2 to 4.
const NVLINK_SPEED: f64 = 25e9;
/// That of an MI250X.
const XGMI_SPEED: f64 = 50e9;

/// The part of a node that a GPU is nearest to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Near {
    #[default]
    Unknown,
    /// In the OS's numbers, rising.
    Cpus(Vec<u32>),
    /// Logical cores.
    Cores(Vec<u32>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoundGpu {
    pub pci: Option<String>,
    pub vendor: Option<Vendor>,
    pub near: Near,
    /// By NIC. The highest are the nearest.
    pub nic_nearness: Vec<usize>,
    /// By GPU, in bytes a second. Empty if the file does not say.
    pub links: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoundNic {
    pub name: String,
    /// In bytes a second.
    pub speed: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoundDevices {
    /// In the order of their numbers.
    pub gpus: Vec<FoundGpu>,
    pub nics: Vec<FoundNic>,
}

/// Before any work that grows with their product.
pub(crate) fn check_counts(gpus: usize, nics: usize) -> Result<(), Error> {
    if gpus > MAX_GPUS || nics > MAX_NICS {
        return Err(Error(format!(
            "the file has {gpus} GPUs and {nics} NICs, and the limits are {MAX_GPUS} and {MAX_NICS}"
        )));
    }
    Ok(())
}

/// From a PCI vendor's id in lower case, without `0x`.
pub(crate) fn vendor_of(id: &str) -> Option<Vendor> {
    match id {
        "10de" => Some(Vendor::Nvidia),
        "1002" => Some(Vendor::Amd),
        "8086" => Some(Vendor::Intel),
        _ => None,
    }
}

pub(crate) fn speed_of_link(vendor: Option<Vendor>) -> f64 {
    if vendor == Some(Vendor::Amd) { XGMI_SPEED } else { NVLINK_SPEED }
}

/// Adds the way over the switches between GPUs, which all count as one. `to_switches` is by GPU.
pub(crate) fn join_by_switches(gpus: &mut [FoundGpu], to_switches: &[f64]) {
    for (own, gpu) in gpus.iter_mut().enumerate() {
        for (other, speed) in gpu.links.iter_mut().enumerate() {
            let over_switches = to_switches[own].min(to_switches[other]);
            *speed = if own == other { 0.0 } else { *speed + over_switches };
        }
    }
}
