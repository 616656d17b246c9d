//! Makes a machine from a site's own files.

use std::collections::BTreeMap;
use std::io::Read;

use rankwise_formats::machine::{Fabric, HOP_COST, Hardware, Topology};
use rankwise_formats::slurm::nodes::Site;
use rankwise_formats::slurm::{self, Include, Members, topology_conf, topology_yaml};
use rankwise_formats::{Text, hwloc, ibnetdiscover, kubernetes, scotch_target};
use rankwise_proto::{MACHINE_BODY_LIMIT, footprint, v1};
use rankwise_topology::Cabling;
use rankwise_topology::hostlist::{self, Hostlist};

use super::{DescribedMachine, DeviceOptions, Speeds, Xnames, describe};
use crate::choice::choose;
use crate::json::{from_json, read_whole};
use crate::{Control, Error, invalid, memory_estimates, quoted};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Native,
    Slurm,
    SlurmYaml,
    SlurmNodes,
    Scotch,
    Hwloc,
    Ibnetdiscover,
    Kubernetes,
}

const FORMATS: [(&str, Format); 8] = [
    ("native", Format::Native),
    ("slurm", Format::Slurm),
    ("slurm-yaml", Format::SlurmYaml),
    ("slurm-nodes", Format::SlurmNodes),
    ("scotch", Format::Scotch),
    ("hwloc", Format::Hwloc),
    ("ibnetdiscover", Format::Ibnetdiscover),
    ("kubernetes", Format::Kubernetes),
];

/// How to read a file with a network, and what other files say of its nodes.
#[derive(Default)]
pub struct Import<'a> {
    /// Empty to let the content decide.
    pub format: &'a str,
    /// Which of a Slurm file's topologies to read, or the keys of Kubernetes' labels; empty for the
    /// default.
    pub topology: &'a str,
    /// Without it, an `Include` line is refused.
    pub include: Option<Include<'a>>,
    pub slurm_nodes: Option<SlurmNodes>,
    /// Each for a hostlist, or else for all nodes. A later one overrides an earlier, and all
    /// override `slurm_nodes`.
    pub node_files: Vec<(Option<String>, NodeFile)>,
    pub devices: DeviceOptions,
    pub speeds: Speeds,
    /// Makes a dragonfly of the nodes of `slurm_nodes`, in place of the file's topology.
    pub xnames: Option<Xnames>,
    /// Its budget of memory, if it has one.
    pub control: Option<&'a Control>,
}

/// What was made of a site's files.
pub struct Imported {
    pub machine: DescribedMachine,
    /// Any doubts about the files.
    pub warnings: Vec<String>,
    /// The other topologies that Slurm's partitions use. Empty if a topology was named.
    pub others: Vec<OtherTopology>,
}

pub struct OtherTopology {
    pub name: String,
    pub partitions: Vec<String>,
    /// With any doubts about it.
    pub machine: Result<(DescribedMachine, Vec<String>), Error>,
}

/// What `slurm.conf` says.
pub struct SlurmNodes(pub(super) Site);

impl SlurmNodes {
    pub fn read(file: impl Read, include: Include) -> Result<Self, Error> {
        Ok(Self(slurm::nodes::read(&whole(Text::open(file)?)?, include)?))
    }

    /// Whether it has Slurm read a topology file.
    pub fn has_topology_plugin(&self) -> bool {
        self.plugin().is_some()
    }

    fn plugin(&self) -> Option<&str> {
        self.0
            .topology_plugin
            .as_deref()
            .filter(|plugin| ["tree", "block", "ring"].contains(plugin))
    }
}

/// What hwloc's XML says.
pub struct NodeFile(pub(super) Hardware);

impl NodeFile {
    pub fn read(file: impl Read) -> Result<Self, Error> {
        Ok(Self(hwloc::read(&whole(Text::open(file)?)?)?))
    }
}

/// The text of a file that another includes.
pub fn read_included(file: impl Read) -> Result<String, Error> {
    whole(Text::open(file)?)
}

pub(super) fn whole(text: Text) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&read_whole(text, MACHINE_BODY_LIMIT)?).into_owned())
}

/// Slingshot and Aries route adaptively.
fn as_dragonfly(mut machine: v1::Machine) -> v1::Machine {
    if let Some(v1::network::Kind::SwitchGraph(graph)) =
        &mut machine.network.get_or_insert_default().kind
    {
        graph.groups = Some(v1::GroupLinks { routing: "adaptive".into(), ..Default::default() });
    }
    machine
}

fn recognise(text: &Text) -> Result<Format, Error> {
    Ok(match text.head().trim_ascii_start() {
        [] => return Err(invalid("the file is empty")),
        [b'{', ..] if kubernetes::recognises(text.head()) => Format::Kubernetes,
        [b'{', ..] => Format::Native,
        _ if hwloc::recognises(text) => Format::Hwloc,
        _ if ibnetdiscover::recognises(text) => Format::Ibnetdiscover,
        _ if slurm::nodes::recognises(text) => Format::SlurmNodes,
        _ if topology_conf::recognises(text) => Format::Slurm,
        _ if topology_yaml::recognises(text) => Format::SlurmYaml,
        [b'[', ..] => Format::Native,
        _ if scotch_target::recognises(text) => Format::Scotch,
        _ => {
            return Err(invalid(format!(
                "cannot tell the file's format: it starts with no JSON object, Slurm topology, \
                 Scotch target, hwloc XML or ibnetdiscover record; name the format, one of: {}",
                FORMATS.map(|(name, _)| name).join(", ")
            )));
        }
    })
}

impl Import<'_> {
    pub fn read(mut self, file: impl Read) -> Result<Imported, Error> {
        let named = choose("format", self.format, &FORMATS)?;
        let text = Text::open(file)?;
        let format = named.map_or_else(|| recognise(&text), Ok)?;
        if !self.topology.is_empty()
            && ![Format::Slurm, Format::SlurmYaml, Format::Kubernetes].contains(&format)
        {
            return Err(invalid("only a Slurm topology file has topologies to choose from"));
        }
        let refuse = |_: Option<&str>, name: &str| {
            Err(format!(
                "Include {} names another file; `rankwise machine import` reads those",
                quoted(name)
            ))
        };
        let include = self.include.unwrap_or(&refuse);
        let plain = |fabric| Topology { fabric, warnings: Vec::new() };
        let mut others = Vec::new();
        let topology = match format {
            Format::Native => {
                let json = read_whole(text, MACHINE_BODY_LIMIT)?;
                if let Some(control) = self.control {
                    control
                        .claim(3 * json.len() as u64 + footprint::of_json::<v1::Machine>(&json))?;
                }
                let description = from_json(&json)?;
                let (machine, warnings) = self.finish(description, Vec::new(), format)?;
                return Ok(Imported { machine, warnings, others });
            }
            Format::Slurm => {
                let plugin = self.slurm_nodes.as_ref().and_then(SlurmNodes::plugin);
                topology_conf::read(
                    &self.text(text)?,
                    self.topology,
                    plugin,
                    include,
                    &self.members()?,
                )?
            }
            Format::SlurmYaml => {
                let text = self.text(text)?;
                let members = self.members()?;
                let (topology, name) = topology_yaml::read(&text, self.topology, &members)?;
                if self.topology.is_empty() {
                    others = self.other_topologies(&text, &name, &members);
                }
                topology
            }
            Format::SlurmNodes => {
                self.slurm_nodes =
                    Some(SlurmNodes(slurm::nodes::read(&self.text(text)?, include)?));
                plain(Fabric::Flat)
            }
            Format::Ibnetdiscover => {
                let is_joined = self.slurm_nodes.is_some();
                let defined = self.members()?.defined.filter(|_| is_joined);
                ibnetdiscover::read(&self.text(text)?, defined.as_ref())?
            }
            Format::Kubernetes => {
                let nodes = kubernetes::read(&self.text(text)?, self.topology)?;
                let kinds = nodes.capacities.into_iter().map(|(capacity, hosts)| {
                    Ok((Some(hostlist::write(&hosts)), NodeFile(capacity.hardware()?)))
                });
                let kinds: Vec<_> = kinds.collect::<Result<_, Error>>()?;
                self.node_files.splice(..0, kinds);
                nodes.topology
            }
            Format::Scotch => scotch_target::read(&self.text(text)?)?,
            Format::Hwloc => {
                self.node_files.insert(0, (None, NodeFile(hwloc::read(&self.text(text)?)?)));
                plain(Fabric::Tree(vec![rankwise_topology::Level {
                    name: "node".into(),
                    count: 1,
                    cost: 2.0 * HOP_COST,
                }]))
            }
        };
        let (machine, mut warnings) = self.machine(topology, format)?;
        if [Format::Slurm, Format::SlurmYaml, Format::Ibnetdiscover].contains(&format)
            && self.slurm_nodes.is_none()
            && self.node_files.is_empty()
        {
            warnings.push(
                "a topology file holds no cores, so each node has one; give `rankwise machine \
                 import` slurm.conf or --node-type HOSTLIST=node.xml"
                    .into(),
            );
        }
        Ok(Imported { machine, warnings, others })
    }

    fn text(&self, text: Text) -> Result<String, Error> {
        let text = whole(text)?;
        self.control.map_or(Ok(()), |control| memory_estimates::machine_file(&text, control))?;
        Ok(text)
    }

    pub(super) fn build(&self, description: v1::Machine) -> Result<DescribedMachine, Error> {
        DescribedMachine::within(description, self.control.unwrap_or(&Control::default()))
    }

    /// Those of a `topology.yaml` that partitions use, beside the one that was read.
    fn other_topologies(&self, text: &str, read: &str, members: &Members) -> Vec<OtherTopology> {
        let mut partitions_of: BTreeMap<&String, Vec<String>> = BTreeMap::new();
        for (partition, name) in members.partitions.iter().filter(|(_, name)| name != read) {
            partitions_of.entry(name).or_default().push(partition.clone());
        }
        let other = |(name, partitions): (&String, Vec<String>)| {
            let topology = topology_yaml::read(text, name, members).map_err(Error::from);
            let machine =
                topology.and_then(|(topology, _)| self.machine(topology, Format::SlurmYaml));
            OtherTopology { name: name.clone(), partitions, machine }
        };
        partitions_of.into_iter().map(other).collect()
    }

    fn machine(
        &self,
        topology: Topology,
        format: Format,
    ) -> Result<(DescribedMachine, Vec<String>), Error> {
        let Topology { fabric, mut warnings } = topology;
        let site = self.slurm_nodes.as_ref().map(|site| &site.0);
        let is_slurm_dragonfly = site.is_some_and(|site| site.is_dragonfly)
            && matches!(fabric, Fabric::Switches(_))
            && format != Format::Ibnetdiscover;
        let fabric = match (&self.xnames, fabric) {
            (Some(xnames), _) => {
                let site = site.ok_or_else(|| invalid("xnames need the nodes of a slurm.conf"))?;
                xnames.fabric(site.nodes.iter().flat_map(|kind| &kind.1).collect())?
            }
            (None, Fabric::Flat) => self.flat(&mut warnings)?,
            (None, fabric) => fabric,
        };
        let name = site.and_then(|site| site.cluster_name.clone()).unwrap_or_default();
        let mut description =
            v1::Machine { name, network: Some(describe::network(fabric)), ..Default::default() };
        if is_slurm_dragonfly || self.xnames.is_some() {
            match self.build(as_dragonfly(description.clone())) {
                Ok(dragonfly) => description = dragonfly.description,
                Err(cause) => {
                    warnings.push(format!("the network is read as a tree, since {cause}"))
                }
            }
        }
        self.finish(description, warnings, format)
    }

    /// Adds the nodes' insides and the speeds.
    fn finish(
        &self,
        description: v1::Machine,
        warnings: Vec<String>,
        format: Format,
    ) -> Result<(DescribedMachine, Vec<String>), Error> {
        let (mut machine, mut warnings) = self.with_node_types(description, warnings)?;
        if let Some(described) =
            self.devices.with_rails(&machine, format == Format::Native, &mut warnings)?
        {
            machine = self.build(described)?;
        }
        let has_groups = matches!(machine.cluster.parts()[0].cabling(), Cabling::Groups(global) if global.link_speed.is_none());
        if !self.speeds.are_given() && !has_groups {
            return Ok((machine, warnings));
        }
        let mut description = machine.description;
        self.speeds.apply(&mut description, &mut warnings)?;
        Ok((self.build(description)?, warnings))
    }

    /// A host exists if `slurm.conf` or a node file describes it.
    fn members(&self) -> Result<Members, Error> {
        let site = self.slurm_nodes.as_ref();
        let mut members = site.map(|site| site.0.members.clone()).unwrap_or_default();
        for (hosts, _) in &self.node_files {
            match (hosts, &mut members.defined) {
                (Some(hosts), Some(defined)) => defined.extend(Hostlist::parse(hosts)?.hosts()),
                _ => members.defined = None,
            }
        }
        Ok(members)
    }

    /// One switch over every node that the other files name.
    fn flat(&self, warnings: &mut Vec<String>) -> Result<Fabric, Error> {
        let mut hosts: Vec<&String> = self
            .slurm_nodes
            .iter()
            .flat_map(|site| &site.0.nodes)
            .flat_map(|kind| &kind.1)
            .collect();
        hostlist::sort(&mut hosts);
        let listed = self.node_files.iter().filter_map(|(hosts, _)| hosts.clone());
        let nodes = std::iter::once(hostlist::write(&hosts))
            .chain(listed)
            .collect::<Vec<_>>()
            .join(" ")
            .trim()
            .to_owned();
        if nodes.is_empty() {
            return Err(invalid(
                "a flat topology names no nodes; give `rankwise machine import` a slurm.conf with \
                 NodeName lines",
            ));
        }
        warnings.push("there is no topology, so all nodes are on one switch".into());
        Ok(Fabric::Switches(vec![rankwise_topology::Switch {
            name: "all".into(),
            nodes,
            ..Default::default()
        }]))
    }
}
