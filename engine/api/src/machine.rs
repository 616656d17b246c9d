use std::io::Read;

use rankwise_formats::Text;
use rankwise_proto::{MACHINE_BODY_LIMIT, v1};
use rankwise_topology::{Dimension, Hierarchy, Level, Machine, Network, NodeId, Torus};

use crate::choice::choose;
use crate::json::from_json_file;
use crate::{Error, counted, invalid};

const HOSTS_PER_PAGE: u32 = 1 << 16;
const MOST_HOSTS_PER_PAGE: u32 = 1 << 20;

/// A valid machine, with the description that it was made from.
#[derive(Debug)]
pub struct DescribedMachine {
    machine: Machine,
    description: v1::Machine,
}

impl DescribedMachine {
    /// Reads a machine file. An empty `format` lets the content decide.
    pub fn read(file: impl Read, format: &str) -> Result<Self, Error> {
        choose("format", format, &[("native", ())])?;
        Self::new(from_json_file(Text::open(file)?, MACHINE_BODY_LIMIT)?)
    }

    pub fn new(description: v1::Machine) -> Result<Self, Error> {
        let network = match description.network.as_ref().and_then(|network| network.kind.as_ref()) {
            Some(v1::network::Kind::Tree(tree)) => {
                Network::Tree(Hierarchy::network(levels(&tree.levels, "network.tree")?)?)
            }
            Some(v1::network::Kind::Torus(described)) => Network::Torus(torus(described)?),
            None => return Err(invalid("a machine needs a `network` that holds a `torus` or a `tree`")),
        };
        let node = Hierarchy::node(levels(description.node.as_ref().map_or(&[], |node| &node.levels), "node")?)?;
        Ok(Self { machine: Machine::new(network, node, description.hosts.as_deref())?, description })
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn description(&self) -> &v1::Machine {
        &self.description
    }

    /// At least the hosts on any route that is listed.
    pub fn longest_path(&self) -> usize {
        let Network::Torus(torus) = self.machine.network() else { return 0 };
        torus.dimensions().iter().map(|dimension| dimension.extent as usize).sum()
    }

    /// One line, such as "4x4x2 torus, 32 nodes of 16 cores".
    pub fn summary(&self) -> String {
        let shape = |counts: Vec<u32>| counts.iter().map(u32::to_string).collect::<Vec<_>>().join("x");
        let network = match self.machine.network() {
            Network::Tree(tree) => shape(tree.levels().iter().map(|level| level.count).collect()) + " tree",
            Network::Torus(torus) => {
                let kind = if torus.dimensions().iter().any(|dimension| dimension.wraps) { " torus" } else { " mesh" };
                shape(torus.dimensions().iter().map(|dimension| dimension.extent).collect()) + kind
            }
        };
        let (nodes, cores) = (self.machine.node_count(), self.machine.cores_per_node());
        format!("{network}, {} of {}", counted(nodes as usize, "node"), counted(cores as usize, "core"))
    }

    pub fn to_reply(&self, name: &str, version: u32) -> v1::StoredMachine {
        v1::StoredMachine {
            name: name.into(),
            version,
            node_count: self.machine.node_count(),
            cores_per_node: self.machine.cores_per_node(),
            summary: self.summary(),
            machine: Some(self.description.clone()),
        }
    }
}

fn levels(described: &[v1::Level], path: &str) -> Result<Vec<Level>, Error> {
    let level = |(index, level): (usize, &v1::Level)| {
        let cost = level.cost.ok_or_else(|| invalid(format!("{path}.levels[{index}] needs a `cost`")))?;
        Ok(Level { name: level.name.clone(), count: level.count, cost })
    };
    described.iter().enumerate().map(level).collect()
}

fn torus(described: &v1::Torus) -> Result<Torus, Error> {
    let (dims, wrap) = (&described.dims, &described.wrap);
    if !wrap.is_empty() && wrap.len() != dims.len() {
        return Err(invalid(format!("the torus has {} `dims` but {} `wrap` flags", dims.len(), wrap.len())));
    }
    let wraps = wrap.iter().copied().chain(std::iter::repeat(true));
    let dimensions = dims.iter().zip(wraps).map(|(&extent, wraps)| Dimension { extent, wraps }).collect();
    Ok(Torus::new(dimensions, described.hop_cost.ok_or_else(|| invalid("network.torus needs a `hop_cost`"))?)?)
}

/// A page of hosts from node `first` on, and the node that starts the next page if there is one.
pub fn list_hosts(machine: &Machine, first: u32, page_size: Option<u32>) -> (Vec<String>, Option<u32>) {
    let size = page_size.filter(|&size| size > 0).unwrap_or(HOSTS_PER_PAGE).min(MOST_HOSTS_PER_PAGE);
    let end = first.saturating_add(size).min(machine.node_count());
    ((first..end).map(|node| machine.host_name(NodeId(node))).collect(), (end < machine.node_count()).then_some(end))
}
