//! The GPUs and fabric NICs in the file, and the links between the GPUs.
//!
//! One PCI device may have many OS devices or none, so PCI devices are what is counted.

use rankwise_topology::Vendor;

use super::Bitmap;
use crate::Error;
use crate::devices::xml::Elements;
use crate::devices::{
    FoundDevices, FoundGpu, FoundNic, Near, check_counts, join_by_switches, vendor_of,
};

const SLINGSHOT: &str = "[17db:0501]";
const LINK_MATRICES: [&str; 3] = ["nvlinkbandwidth", "xgmibandwidth", "xelinkbandwidth"];
/// The matrices are in MB/s.
const MATRIX_UNIT: f64 = 1e6;

/// The `osdev_type` of a network interface and of an OpenFabrics device.
#[derive(Clone, Copy)]
enum OsKind {
    Network = 2,
    OpenFabrics = 3,
}

struct PciDevice {
    element: usize,
    address: String,
    /// Such as `0302 [10de:1db1] [10de:1212] a1`.
    kind: String,
    /// The name and the `osdev_type` of each.
    os_devices: Vec<(String, u32)>,
}

impl PciDevice {
    /// A management display is of the same class, but of another vendor.
    fn gpu_vendor(&self) -> Option<Vendor> {
        let has_level_zero =
            self.os_devices.iter().any(|(name, _)| number_after(name, "ze").is_some());
        let is_of_class = self.kind.starts_with("03") || self.kind.starts_with("1200");
        match self.kind.split_once('[').and_then(|(_, ids)| vendor_of(ids.get(..4)?)) {
            _ if has_level_zero => Some(Vendor::Intel),
            vendor => vendor.filter(|&vendor| is_of_class && vendor != Vendor::Intel),
        }
    }

    /// As its vendor's tools number it, if they were there to ask.
    fn gpu_number(&self) -> Option<u32> {
        let names = self.os_devices.iter().map(|(name, _)| name);
        names
            .flat_map(|name| ["nvml", "rsmi"].map(|prefix| number_after(name, prefix)))
            .flatten()
            .next()
    }

    /// Version 3 has a bit for each kind, where the others have a number.
    fn os_device(&self, kind: OsKind, has_bits: bool) -> Option<&String> {
        let is_of_kind =
            |own: u32| if has_bits { own & 4 << kind as u32 != 0 } else { own == kind as u32 };
        self.os_devices.iter().find(|(_, own)| is_of_kind(*own)).map(|(name, _)| name)
    }

    /// `None` unless it is on the fabric.
    fn nic_name(&self, has_bits: bool) -> Option<String> {
        if !self.kind.contains(SLINGSHOT) {
            return self.os_device(OsKind::OpenFabrics, has_bits).cloned();
        }
        Some(self.os_device(OsKind::Network, has_bits).unwrap_or(&self.address).clone())
    }
}

fn number_after(name: &str, prefix: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok()
}

/// The rest of the file has been checked.
pub(super) fn read(text: &str) -> Result<FoundDevices, Error> {
    let names = ["topology", "object", "distances2", "distances2hetero", "indexes", "u64values"];
    let all = Elements::read(text, &names)?;
    let has_bits = all.0[0].get("version").starts_with('3');
    let is_of_type = |own: usize, kind: &str| all.0[own].get("type") == kind;
    let device = |element: usize| {
        let os_device = |own: usize| {
            (all.0[own].as_written("name"), all.0[own].get("osdev_type").parse().unwrap_or(0))
        };
        PciDevice {
            element,
            address: all.0[element].get("pci_busid"),
            kind: all.0[element].get("pci_type"),
            os_devices: all
                .inwards(element)
                .filter(|&own| is_of_type(own, "osdev"))
                .map(os_device)
                .collect(),
        }
    };
    let mut devices: Vec<PciDevice> =
        (0..all.0.len()).filter(|&own| is_of_type(own, "pcidev")).map(device).collect();
    devices.sort_by(|a, b| a.address.cmp(&b.address));
    let mut gpus: Vec<&PciDevice> =
        devices.iter().filter(|own| own.gpu_vendor().is_some()).collect();
    // A GPU that the tools do not see, such as one for a display, comes last.
    gpus.sort_by_key(|own| own.gpu_number().unwrap_or(u32::MAX));
    let nics: Vec<(usize, String)> =
        devices.iter().filter_map(|own| Some((own.element, own.nic_name(has_bits)?))).collect();
    if gpus.is_empty() && check_counts(0, nics.len()).is_err() {
        // They are virtual functions, and with no GPU nothing depends on them.
        return Ok(FoundDevices::default());
    }
    check_counts(gpus.len(), nics.len())?;

    let gpu = |own: &&PciDevice| {
        let cpuset = all
            .outwards(own.element)
            .map(|outer| all.0[outer].get("cpuset"))
            .find(|set| !set.is_empty());
        let cpus = cpuset.map(|set| Bitmap::parse(&set).map_err(Error)).transpose()?;
        Ok(FoundGpu {
            pci: Some(own.address.clone()).filter(|address| !address.is_empty()),
            vendor: own.gpu_vendor(),
            near: cpus.map_or(Near::Unknown, |set| Near::Cpus(set.cpus())),
            nic_nearness: nics.iter().map(|(nic, _)| all.shared_depth(own.element, *nic)).collect(),
            links: Vec::new(),
        })
    };
    let mut found: Vec<FoundGpu> = gpus.iter().map(gpu).collect::<Result<_, Error>>()?;
    let elements: Vec<usize> = gpus.iter().map(|own| own.element).collect();
    add_links(&all, &elements, &mut found)?;
    let nics = nics.into_iter().map(|(_, name)| FoundNic { name, speed: None }).collect();
    Ok(FoundDevices { gpus: found, nics })
}

/// `elements` are by GPU.
fn add_links(all: &Elements, elements: &[usize], gpus: &mut [FoundGpu]) -> Result<(), Error> {
    let is_of_links = |own: &usize| {
        all.0[*own].name.starts_with("distances2")
            && LINK_MATRICES.contains(&&all.0[*own].get("name")[..])
    };
    let Some(matrix) = (0..all.0.len()).find(is_of_links) else { return Ok(()) };
    let words = |name: &'static str| {
        let parts = all.inwards(matrix).filter(move |&own| all.0[own].name == name);
        parts.flat_map(|own| all.0[own].text.split_whitespace())
    };
    let count = words("indexes").count();
    let values: Option<Vec<u64>> = words("u64values").map(|word| word.parse().ok()).collect();
    let values = values.filter(|values| values.len() == count * count);
    let values = values.ok_or_else(|| Error("the matrix of GPU links is not whole".into()))?;

    let mut gpu_with_index = std::collections::HashMap::new();
    for (gpu, &element) in elements.iter().enumerate() {
        gpu_with_index.extend(all.inwards(element).map(|own| (all.0[own].get("gp_index"), gpu)));
    }
    let gpu_of = |word: &str| gpu_with_index.get(word.rsplit(':').next()?).copied();
    // Each row's GPU, and whether it is a switch.
    let members: Vec<(Option<usize>, bool)> = words("indexes")
        .map(|word| (gpu_of(word), word.to_lowercase().starts_with("pcidev:")))
        .collect();
    let mut to_switches = vec![0.0; gpus.len()];
    gpus.iter_mut().for_each(|gpu| gpu.links = vec![0.0; elements.len()]);
    for (&(own, _), row) in members.iter().zip(values.chunks(count.max(1))) {
        let Some(own) = own else { continue };
        for (member, &value) in members.iter().zip(row) {
            match *member {
                (Some(other), _) => gpus[own].links[other] += MATRIX_UNIT * value as f64,
                (None, true) => to_switches[own] += MATRIX_UNIT * value as f64,
                (None, false) => {}
            }
        }
    }
    join_by_switches(gpus, &to_switches);
    Ok(())
}
