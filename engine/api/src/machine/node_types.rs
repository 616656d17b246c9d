//! Gives each host of an imported machine its inside, from the files that speak of it.

use std::collections::HashMap;

use rankwise_proto::v1;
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
        if self.slurm_nodes.is_none() && self.node_files.is_empty() {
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
            let number = *known.entry(source).or_insert_with(|| {
                let mut node = sources.node(source, &host, &mut warnings);
                // No other file holds speeds, so a native file's stay.
                let speeds = bare.cluster.node_types()[source.0].speeds();
                if let Some(node) = &mut node {
                    node.nic_speed = speeds.nic.map(|speed| speed / 1e9);
                    node.memory_speed = speeds.memory.map(|speed| speed / 1e9);
                }
                types.iter().position(|other| other.0 == node).unwrap_or_else(|| {
                    types.push((node, Vec::new()));
                    types.len() - 1
                })
            });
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

/// For one host: its type in the network's own file, in `slurm.conf`, and among the node files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source(usize, Option<usize>, Option<usize>);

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
            let source = |at| Source(part.type_of(part.hosts().node(at)), None, None);
            (0..part.node_count()).map(move |at| (part.hosts().name(at), source(at)))
        };
        let mut of: HashMap<String, Source> = bare.cluster.parts().iter().flat_map(own).collect();
        let mut strays = Vec::new();
        for (kind, (_, hosts)) in
            import.slurm_nodes.iter().flat_map(|site| &site.0.nodes).enumerate()
        {
            hosts.iter().for_each(|host| {
                of.get_mut(host).map_or_else(|| strays.push(host), |source| source.1 = Some(kind))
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
                of.values_mut().for_each(|source| source.2 = Some(file));
                continue;
            };
            for host in Hostlist::parse(hosts)?.hosts() {
                bare.cluster
                    .locate(&host)
                    .map_err(|cause| invalid(format!("node type {}: {cause}", quoted(hosts))))?;
                of.entry(host).and_modify(|source| source.2 = Some(file));
            }
        }
        Ok(Self { import, described: &bare.description, of })
    }

    /// A node file knows nothing of the cores that Slurm sets aside, so it takes those from
    /// `slurm.conf`.
    fn node(
        &self,
        Source(own, slurm, file): Source,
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
