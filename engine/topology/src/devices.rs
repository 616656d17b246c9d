//! A node's GPUs and fabric NICs.

use crate::{CoreId, Error, quoted};

pub const MAX_GPUS: usize = 128;
pub const MAX_NICS: usize = 256;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vendor {
    #[default]
    Nvidia,
    Amd,
    Intel,
}

impl Vendor {
    pub const NAMES: [(&str, Self); 3] =
        [("nvidia", Self::Nvidia), ("amd", Self::Amd), ("intel", Self::Intel)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    /// Its PCI address, if that is known.
    pub pci: Option<String>,
    pub vendor: Vendor,
    /// The nearest cores, in rising order.
    pub cores: Vec<CoreId>,
    /// The nearest NICs, which are equally near.
    pub nics: Vec<usize>,
    /// By GPU, the bytes a second of NVLink or the like, or 0 for no link. Empty if that is not known.
    pub links: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nic {
    pub name: String,
    /// In bytes a second.
    pub speed: Option<f64>,
    /// Which of its unit's leaf switches it is on, in a rail-optimised fabric.
    pub rail: Option<u32>,
}

/// A GPU's number is its place in the list, and is the one that its vendor's tools give it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Devices {
    gpus: Vec<Gpu>,
    nics: Vec<Nic>,
}

impl Devices {
    pub fn new(gpus: Vec<Gpu>, nics: Vec<Nic>) -> Result<Self, Error> {
        if gpus.len() > MAX_GPUS || nics.len() > MAX_NICS {
            return Err(Error(format!("a node has at most {MAX_GPUS} GPUs and {MAX_NICS} NICs")));
        }
        let names = nics.iter().map(|nic| &nic.name).chain(gpus.iter().flat_map(|gpu| &gpu.pci));
        let mut seen = std::collections::HashSet::new();
        for name in names {
            // A name reaches the environment of a job.
            let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "._:-".contains(sign);
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
                return Err(Error(format!(
                    "{} cannot name a device: use up to {MAX_NAME_BYTES} letters, digits and . _ : -",
                    quoted(name)
                )));
            }
            if !seen.insert(name) {
                return Err(Error(format!("two devices are named {name}")));
            }
        }
        if let Some(at) = gpus.iter().position(|gpu| ![0, gpus.len()].contains(&gpu.links.len())) {
            return Err(Error(format!(
                "GPU {at} needs a link speed for each of {} GPUs",
                gpus.len()
            )));
        }
        if nics.iter().flat_map(|nic| nic.rail).any(|rail| rail as usize >= MAX_NICS) {
            return Err(Error(format!("rails are numbered from 0 to {}", MAX_NICS - 1)));
        }
        Ok(Self { gpus, nics })
    }

    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    pub fn nics(&self) -> &[Nic] {
        &self.nics
    }

    /// Its PCI address, or else a name such as `gpu0`.
    pub fn gpu_name(&self, gpu: usize) -> String {
        self.gpus[gpu].pci.clone().unwrap_or_else(|| format!("gpu{gpu}"))
    }

    /// In bytes a second, or 0 if there is no link or none is known.
    pub fn link_speed(&self, from: usize, to: usize) -> f64 {
        self.gpus[from].links.get(to).copied().unwrap_or(0.0)
    }

    /// The NICs that are the nearest of some GPU, in the order of the first such GPU.
    pub fn nics_of_gpus(&self) -> Vec<usize> {
        let mut nics = Vec::new();
        for &nic in self.gpus.iter().flat_map(|gpu| &gpu.nics) {
            if !nics.contains(&nic) {
                nics.push(nic);
            }
        }
        nics
    }

    /// 0 unless the fabric is rail-optimised.
    pub fn rail_count(&self) -> u32 {
        self.nics.iter().flat_map(|nic| nic.rail).max().map_or(0, |last| last + 1)
    }

    /// For a node whose cores are counted anew. `core_of` has, for each new one, the old one.
    pub(crate) fn renumbered(&self, core_of: &[CoreId]) -> Self {
        let gpu = |gpu: &Gpu| {
            let near = (0..).zip(core_of).filter(|(_, old)| gpu.cores.binary_search(old).is_ok());
            Gpu { cores: near.map(|(new, _)| CoreId(new)).collect(), ..gpu.clone() }
        };
        Self { gpus: self.gpus.iter().map(gpu).collect(), nics: self.nics.clone() }
    }

    pub fn size_in_bytes(&self) -> usize {
        let gpu = |gpu: &Gpu| 128 + 4 * gpu.cores.len() + 8 * (gpu.nics.len() + gpu.links.len());
        self.gpus.iter().map(gpu).sum::<usize>() + 128 * self.nics.len()
    }
}
