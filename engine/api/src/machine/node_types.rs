//! Gives each host of an imported machine its inside, from the files that speak of it.

use std::collections::HashMap;

use rankwise_formats::devices::FoundDevices;
use rankwise_proto::v1;
use rankwise_topology::MAX_NODE_TYPES;
use rankwise_topology::hostlist::{self, Hostlist, MAX_HOSTS};

use super::{DescribedMachine, Import, describe};
use crate::{Error, counted, invalid, quoted};

impl Import<'_> {
    /// The commonest node type becomes the usual one.
    pub(super) fn with_node_types(
        &self,
        description: v1::Machine,
        mut warnings: Vec<String>,
    ) -> Result<(DescribedMachine, Vec<String>), Error> {
        let bare = self.build(description)?;
        warnings.extend(self.devices.files.iter().flat_map(|file| file.warnings.clone()));
        let of_hwloc = self.node_files.iter().map(|(_, file)| &file.0.devices);
        let of_files = self.devices.files.iter().flat_map(|file| &file.nodes).map(|(_, own)| own);
        self.devices.check_excluded(of_hwloc.chain(of_files))?;
        if self.slurm_nodes.is_none() && self.node_files.is_empty() && !self.devices.are_given() {
            return Ok((bare, warnings));
        }
        if bare.cluster.node_count() > MAX_HOSTS {
            return Err(invalid(format!(
                "with node types, a machine has at most {MAX_HOSTS} hosts"
            )));
        }
        let mut sources = Sources::new(self, &bare, &mut warnings)?;
        let mut types = Vec::<(Option<v1::Node>, Vec<String>)>::new();
        let mut known = HashMap::new();
        for host in bare.cluster.hosts_from(0) {
            let source = sources.of.remove(&host).expect("every host has sources");
            let number = match known.get(&source) {
                Some(&number) => number,
                None => {
                    let mut node = sources.node_with_devices(&source, &host, &mut warnings)?;
                    // No other file holds speeds, so a native file's stay.
                    let speeds = bare.cluster.node_types()[source.own].speeds();
                    if let Some(node) = &mut node {
                        node.nic_speed = speeds.nic.map(|speed| speed / 1e9);
                        node.memory_speed = speeds.memory.map(|speed| speed / 1e9);
                    }
                    let number =
                        types.iter().position(|other| other.0 == node).unwrap_or(types.len());
                    if number > MAX_NODE_TYPES {
                        return Err(invalid(format!(
                            "the files make more than the limit of {MAX_NODE_TYPES} node types"
                        )));
                    }
                    types.extend((number == types.len()).then(|| (node, Vec::new())));
                    known.insert(source, number);
                    number
                }
            };
            types[number].1.push(host);
        }
        if let Some((_, hosts)) = types.iter().find(|(node, _)| node.is_none()) {
            warnings
                .push(format!("no file gives the cores of {}, so each has one", some_of(hosts)));
        }
        types.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
        let (node, _) = types.remove(0);
        let other =
            |(node, hosts): (_, Vec<String>)| v1::NodeType { hosts: hostlist::write(&hosts), node };
        let node_types = types.into_iter().map(other).collect();
        Ok((self.build(v1::Machine { node, node_types, ..bare.description.clone() })?, warnings))
    }
}

fn some_of(hosts: &[impl AsRef<str>]) -> String {
    format!("{} ({})", counted(hosts.len(), "node"), quoted(&hostlist::write(hosts)))
}

/// What describes one host.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Source {
    /// Its type in the network's own file.
    own: usize,
    /// Its kind in `slurm.conf`.
    slurm: Option<usize>,
    node_file: Option<usize>,
    /// By device file, which of its nodes this is.
    devices: Vec<Option<usize>>,
}

struct Sources<'a> {
    import: &'a Import<'a>,
    described: &'a v1::Machine,
    of: HashMap<String, Source>,
}

impl<'a> Sources<'a> {
    fn new(
        import: &'a Import,
        bare: &'a DescribedMachine,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let own = |part: &'a rankwise_topology::Machine| {
            let source = |at| Source {
                own: part.type_of(part.hosts().node(at)),
                devices: vec![None; import.devices.files.len()],
                ..Default::default()
            };
            (0..part.node_count()).map(move |at| (part.hosts().name(at), source(at)))
        };
        let mut of: HashMap<String, Source> = bare.cluster.parts().iter().flat_map(own).collect();
        let mut strays = Vec::new();
        for (kind, (_, hosts)) in
            import.slurm_nodes.iter().flat_map(|site| &site.0.nodes).enumerate()
        {
            hosts.iter().for_each(|host| {
                of.get_mut(host)
                    .map_or_else(|| strays.push(host), |source| source.slurm = Some(kind))
            });
        }
        if !strays.is_empty() {
            warnings.push(format!(
                "slurm.conf has {} that the topology lacks; they are left out",
                some_of(&strays)
            ));
        }
        for (file, (hosts, _)) in import.node_files.iter().enumerate() {
            let Some(hosts) = hosts else {
                of.values_mut().for_each(|source| source.node_file = Some(file));
                continue;
            };
            for host in Hostlist::parse(hosts)?.hosts() {
                bare.cluster
                    .locate(&host)
                    .map_err(|cause| invalid(format!("node type {}: {cause}", quoted(hosts))))?;
                of.entry(host).and_modify(|source| source.node_file = Some(file));
            }
        }
        for (file, described) in import.devices.files.iter().enumerate() {
            for (kind, (hosts, _)) in described.nodes.iter().enumerate() {
                let Some(hosts) = hosts else {
                    of.values_mut().for_each(|source| source.devices[file] = Some(kind));
                    continue;
                };
                let mut strays = Vec::new();
                for host in Hostlist::parse(hosts)?.hosts() {
                    match of.get_mut(&host) {
                        Some(source) => source.devices[file] = Some(kind),
                        None => strays.push(host),
                    }
                }
                if !strays.is_empty() {
                    warnings.push(format!("the topology lacks {} with GPUs", some_of(&strays)));
                }
            }
        }
        Ok(Self { import, described: &bare.description, of })
    }

    fn node_with_devices(
        &self,
        source: &Source,
        host: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Option<v1::Node>, Error> {
        let Import { node_files, devices, .. } = self.import;
        let of_files = source.devices.iter().zip(&devices.files);
        let of_files = of_files.filter_map(|(kind, file)| {
            let (hosts, found) = &file.nodes[(*kind)?];
            // The lines of a gres.conf that name no node are for those that have GPUs in slurm.conf.
            let is_for_others = file.is_slurms_own
                && hosts.is_none()
                && self.gres(source).is_some_and(|own| own.gpus.is_empty());
            (!is_for_others).then_some(found)
        });
        let of_hwloc = source.node_file.map(|file| &node_files[file].1.0.devices);
        let mut found: Vec<_> = of_hwloc.into_iter().chain(of_files).collect();
        // Under AutoDetect, Slurm's files give only the number of GPUs.
        let counted = self.gres(source).filter(|own| !own.gpus.is_empty());
        if found.iter().all(|own| own.gpus.is_empty())
            && let Some(counted) = counted
        {
            warnings.push(format!(
                "no file says which cores and NICs the GPUs of {host} are near; hwloc's XML would"
            ));
            found.push(counted);
        }
        let mut node = self.node(source, host, warnings);
        if !found.is_empty() {
            devices.join(node.get_or_insert_default(), &found, host, warnings)?;
        }
        Ok(node)
    }

    /// What `slurm.conf` says, if it has the node.
    fn gres(&self, source: &Source) -> Option<&FoundDevices> {
        Some(&self.import.slurm_nodes.as_ref()?.0.nodes[source.slurm?].0.devices)
    }

    /// A node file knows nothing of the cores that Slurm sets aside, so it takes those from
    /// `slurm.conf`.
    fn node(
        &self,
        &Source { own, slurm, node_file: file, .. }: &Source,
        host: &str,
        warnings: &mut Vec<String>,
    ) -> Option<v1::Node> {
        let slurm =
            slurm.zip(self.import.slurm_nodes.as_ref()).map(|(kind, site)| &site.0.nodes[kind].0);
        match (file.map(|file| &self.import.node_files[file].1.0), slurm) {
            (Some(file), Some(slurm)) if file.node.core_count() == slurm.node.core_count() => {
                Some(v1::Node {
                    reserved_cores: describe::node(slurm).reserved_cores,
                    ..describe::node(file)
                })
            }
            (Some(file), slurm) => {
                warnings.extend(slurm.map(|slurm| {
                    let here = file.node.core_count();
                    let there = slurm.node.core_count();
                    format!(
                        "{host} has {here} cores in its node file and {there} in slurm.conf; \
                        the node file counts"
                    )
                }));
                Some(describe::node(file))
            }
            (None, Some(slurm)) => Some(describe::node(slurm)),
            (None, None) => own
                .checked_sub(1)
                .map_or(&self.described.node, |at| &self.described.node_types[at].node)
                .clone(),
        }
    }
}
