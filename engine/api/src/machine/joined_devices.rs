//! Joins what files say of GPUs and NICs to a node's cores.

use std::io::Read;

use rankwise_formats::Text;
use rankwise_formats::devices::{FoundDevices, FoundGpu, Near, nccl, nvidia_smi};
use rankwise_formats::slurm::{Include, gres};
use rankwise_proto::v1;
use rankwise_topology::{Machine, Network, cpu_list};

use super::DescribedMachine;
use super::import::whole;
use crate::{Error, counted, invalid, quoted};

/// What NCCL's topology XML, `nvidia-smi topo -m` or `gres.conf` says.
pub struct DeviceFile {
    /// Each for a hostlist, or else for all nodes.
    pub(super) nodes: Vec<(Option<String>, FoundDevices)>,
    pub(super) warnings: Vec<String>,
    /// Whether it is the `gres.conf` that all of a cluster shares.
    pub(super) is_slurms_own: bool,
}

impl DeviceFile {
    /// With `hosts`, it is for those nodes only.
    pub fn read(file: impl Read, hosts: Option<String>, include: Include) -> Result<Self, Error> {
        let text = whole(Text::open(file)?)?.replace("\r\n", "\n").replace('\r', "\n");
        let of_one_node = |devices| Self {
            nodes: vec![(hosts.clone(), devices)],
            warnings: Vec::new(),
            is_slurms_own: false,
        };
        if nccl::recognises(&text) {
            return Ok(of_one_node(nccl::read(&text)?));
        }
        if nvidia_smi::recognises(&text) {
            return Ok(of_one_node(nvidia_smi::read(&text)?));
        }
        if !gres::recognises(&text) {
            return Err(invalid(
                "expected NCCL's topology XML, the output of `nvidia-smi topo -m`, or a gres.conf; \
                 hwloc's XML goes to --node-type",
            ));
        }
        let mut gres = Self::of_gres(&text, include)?;
        if gres.nodes.is_empty() && gres.warnings.is_empty() {
            return Err(invalid("this gres.conf has no line with Name=gpu"));
        }
        for (own, _) in &mut gres.nodes {
            if own.is_some() && hosts.is_some() {
                return Err(invalid("this gres.conf names its own nodes, so give it no hostlist"));
            }
            *own = own.take().or(hosts.clone());
        }
        Ok(gres)
    }

    /// Unlike a file that the user names, Slurm's own may describe no GPU.
    pub fn read_gres(file: impl Read, include: Include) -> Result<Self, Error> {
        Ok(Self { is_slurms_own: true, ..Self::of_gres(&whole(Text::open(file)?)?, include)? })
    }

    fn of_gres(text: &str, include: Include) -> Result<Self, Error> {
        let gres::Gres { nodes, warnings } = gres::read(text, include)?;
        Ok(Self { nodes, warnings, is_slurms_own: false })
    }
}

#[derive(Default)]
pub struct DeviceOptions {
    /// A later one adds to an earlier, and all add to hwloc's.
    pub files: Vec<DeviceFile>,
    /// The names of NICs that are not on the fabric.
    pub excluded_nics: Vec<String>,
    /// Whether the fabric is rail-optimised, although the topology does not show it.
    pub has_rails: bool,
}

impl DeviceOptions {
    pub(super) fn are_given(&self) -> bool {
        self.files.iter().any(|file| !file.nodes.is_empty())
    }

    /// Gives a node the devices that its sources describe, unless they describe none.
    pub(super) fn join(
        &self,
        node: &mut v1::Node,
        sources: &[&FoundDevices],
        host: &str,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        let mut found = FoundDevices::default();
        for &other in sources {
            let counts = [&found, other].map(|devices| devices.gpus.len());
            if counts[0] != counts[1] && !counts.contains(&0) {
                let [first, second] = counts;
                warnings.push(format!(
                    "one file gives {host} {first} GPUs and a later one {second}, which counts"
                ));
            }
            found = merged(found, other.clone());
        }
        if found == FoundDevices::default() {
            return Ok(());
        }
        let is_on_fabric = |nic: &usize| !self.excluded_nics.contains(&found.nics[*nic].name);
        let nics: Vec<usize> = (0..found.nics.len()).filter(is_on_fabric).collect();
        let cpus = cpus_by_core(node)?;
        let mut gpus = Vec::new();
        for (number, gpu) in found.gpus.iter().enumerate() {
            let nearness = |nic: &usize| gpu.nic_nearness.get(*nic);
            let nearest = nics.iter().filter_map(nearness).max();
            let cores = near_cores(gpu, &cpus)
                .map_err(|cause| invalid(format!("GPU {number} of {host} {cause}")))?;
            if cores.is_empty() && gpu.near != Near::Unknown {
                warnings.push(format!("{host} has none of the CPUs that GPU {number} is near, so any of its cores will do"));
            }
            gpus.push(v1::Gpu {
                pci: gpu.pci.clone(),
                vendor: gpu.vendor.unwrap_or_default().name().into(),
                cores: (!cores.is_empty()).then(|| cpu_list::write(&cores)),
                nics: (nics.iter().filter(|nic| nearest.is_some() && nearness(nic) == nearest))
                    .map(|&nic| found.nics[nic].name.clone())
                    .collect(),
                link_speeds: gpu.links.iter().map(|speed| speed / 1e9).collect(),
            });
        }
        if node.cpus.is_empty() && found.gpus.iter().any(|gpu| matches!(gpu.near, Near::Cpus(_))) {
            warnings.push(format!(
                "no file gives the OS numbers of {host}'s CPUs, so they are taken to go core by core, and \
                 then thread by thread; hwloc's XML would say"
            ));
        }
        let nic = |&nic: &usize| {
            let own = &found.nics[nic];
            v1::Nic {
                name: own.name.clone(),
                speed: own.speed.map(|speed| speed / 1e9),
                rail: None,
            }
        };
        (node.gpus, node.nics) = (gpus, nics.iter().map(nic).collect());
        Ok(())
    }

    /// Fails for a name that no file has, as it is most likely mistyped.
    pub(super) fn check_excluded<'a>(
        &self,
        all: impl Iterator<Item = &'a FoundDevices>,
    ) -> Result<(), Error> {
        let names: Vec<&String> =
            all.flat_map(|devices| &devices.nics).map(|nic| &nic.name).collect();
        match self.excluded_nics.iter().find(|name| !names.contains(name)) {
            Some(name) => Err(invalid(format!("no file has a NIC {} to exclude", quoted(name)))),
            None => Ok(()),
        }
    }

    /// The description with a rail for each NIC of a GPU, if the fabric has rails and they are not
    /// numbered yet. It has them if each host hangs on as many leaves as its GPUs have NICs.
    pub(super) fn with_rails(
        &self,
        machine: &DescribedMachine,
        is_native: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<v1::Machine>, Error> {
        let shown = if is_native { None } else { leaves_of_a_host(&machine.cluster.parts()[0]) };
        if !self.has_rails && shown.is_none_or(|leaves| leaves == 1) {
            return Ok(None);
        }
        let mut description = machine.description.clone();
        let others = description.node_types.iter_mut().map(|own| &mut own.node);
        let mut rail_count = 0;
        for (node, built) in
            [&mut description.node].into_iter().chain(others).zip(machine.cluster.node_types())
        {
            let nics = built.devices().nics_of_gpus();
            let Some(node) = node.as_mut().filter(|_| nics.len() > 1) else { continue };
            if self.has_rails || shown == Some(nics.len()) {
                (0..).zip(&nics).for_each(|(rail, &nic)| node.nics[nic].rail = Some(rail));
                rail_count = rail_count.max(nics.len());
            }
        }
        match rail_count {
            0 if self.has_rails => return Err(invalid("--rails needs nodes whose GPUs have several NICs")),
            0 => return Ok(None),
            _ if self.has_rails => {}
            _ => warnings.push(format!(
                "hosts hang on {rail_count} leaves, so the fabric is taken to have {}, in the order of the GPUs",
                counted(rail_count, "rail")
            )),
        }
        Ok(Some(description))
    }
}

/// The most that any has.
fn leaves_of_a_host(machine: &Machine) -> Option<usize> {
    let Network::Switches(graph) = machine.network() else { return None };
    let leaves = graph.logical_switches().iter().filter(|own| own.level == 0);
    leaves.map(|own| own.names.len()).max()
}

/// Of two descriptions of the same GPUs, the first has the finer cores and the second the better links.
fn merged(mut first: FoundDevices, second: FoundDevices) -> FoundDevices {
    if second.gpus.is_empty() {
        return if first.nics.is_empty() && first.gpus.is_empty() { second } else { first };
    }
    if first.gpus.len() != second.gpus.len() {
        return second;
    }
    let takes_nics = first.nics.is_empty();
    for (own, other) in first.gpus.iter_mut().zip(second.gpus) {
        own.pci = own.pci.take().or(other.pci);
        own.vendor = own.vendor.or(other.vendor);
        if own.near == Near::Unknown {
            own.near = other.near;
        }
        if !other.links.is_empty() {
            own.links = other.links;
        }
        if takes_nics {
            own.nic_nearness = other.nic_nearness;
        }
    }
    for nic in &mut first.nics {
        nic.speed = nic.speed.or(second
            .nics
            .iter()
            .find(|other| other.name == nic.name)
            .and_then(|other| other.speed));
    }
    FoundDevices { nics: if takes_nics { second.nics } else { first.nics }, ..first }
}

/// With no OS numbers, those that Linux usually gives.
fn cpus_by_core(node: &v1::Node) -> Result<Vec<Vec<u32>>, Error> {
    if !node.cpus.is_empty() {
        return node.cpus.iter().map(|cpus| Ok(cpu_list::parse(cpus)?)).collect();
    }
    let cores = super::native::node(node, "node", &mut 0)?.core_count();
    let threads = node.threads_per_core.unwrap_or(1);
    Ok((0..cores).map(|core| (0..threads).map(|thread| thread * cores + core).collect()).collect())
}

/// Empty if it is not known, or if the node has none of them. `cpus` are by core.
fn near_cores(gpu: &FoundGpu, cpus: &[Vec<u32>]) -> Result<Vec<u32>, String> {
    let cores: Vec<u32> = match &gpu.near {
        Near::Unknown => Vec::new(),
        Near::Cores(cores) if cores.iter().any(|&core| core as usize >= cpus.len()) => {
            return Err(format!(
                "is near the cores {}, but the node has {}",
                cpu_list::write(cores),
                cpus.len()
            ));
        }
        Near::Cores(cores) => cores.clone(),
        Near::Cpus(near) => {
            let near: std::collections::HashSet<&u32> = near.iter().collect();
            (0..)
                .zip(cpus)
                .filter(|(_, own)| own.iter().any(|cpu| near.contains(cpu)))
                .map(|(core, _)| core)
                .collect()
        }
    };
    Ok(cores)
}
