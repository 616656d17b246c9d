mod cabling;
mod describe;
mod devices;
mod host;
mod import;
mod joined_devices;
mod native;
mod node_types;
mod speeds;
mod summary;
mod xnames;

use std::io::Read;

pub use import::{Import, Imported, NodeFile, OtherTopology, SlurmNodes, read_included};
pub use joined_devices::{DeviceFile, DeviceOptions};
use prost::Message;
use rankwise_proto::v1;
use rankwise_topology::{Cluster, Network};
pub use speeds::Speeds;
pub use xnames::Xnames;

use crate::names::Reference;
use crate::{Control, Error, Lease, invalid};

const HOSTS_PER_PAGE: u32 = 1 << 16;
const MAX_HOSTS_PER_PAGE: u32 = 1 << 20;

/// A valid machine, with the description that it was made from.
#[derive(Debug)]
pub struct DescribedMachine {
    cluster: Cluster,
    description: v1::Machine,
    /// By node type.
    node_counts: Vec<u32>,
    _memory: Option<Lease>,
}

impl DescribedMachine {
    /// Reads a machine file that stands alone, and gives any doubts about it. An empty `format`
    /// lets the content decide.
    pub fn read(
        file: impl Read,
        format: &str,
        topology: &str,
    ) -> Result<(Self, Vec<String>), Error> {
        let imported = Import { format, topology, ..Default::default() }.read(file)?;
        Ok((imported.machine, imported.warnings))
    }

    pub fn new(description: v1::Machine) -> Result<Self, Error> {
        Self::within(description, &Control::default())
    }

    /// The same within a budget of memory.
    pub fn within(description: v1::Machine, control: &Control) -> Result<Self, Error> {
        for name in description.partitions.values() {
            Reference::parse(name, "partition's machine")?;
        }
        let cluster = native::cluster(&description, control)?;
        let mut node_counts = vec![0; cluster.node_types().len()];
        for part in cluster.parts() {
            match part.only_type() {
                Some(only) => node_counts[only] += part.node_count(),
                None => (0..part.node_count())
                    .for_each(|at| node_counts[part.type_of(part.hosts().node(at))] += 1),
            }
        }
        // A node with no speed would seem to take any traffic at once.
        let mut in_use = cluster.node_types().iter().zip(&node_counts).filter(|own| *own.1 > 0);
        let first_has_speed = in_use.next().is_some_and(|(node, _)| node.speeds().nic.is_some());
        if in_use.any(|(node, _)| node.speeds().nic.is_some() != first_has_speed) {
            return Err(invalid("only some nodes have a `nic_speed`; give one in `node` too"));
        }
        Ok(Self { cluster, description, node_counts, _memory: None })
    }

    /// Counts its memory against a budget for as long as it lives.
    pub fn counted_in(self, lease: Lease) -> Self {
        lease.add(self.size_in_bytes() as u64);
        Self { _memory: Some(lease), ..self }
    }

    pub fn size_in_bytes(&self) -> usize {
        self.cluster.size_in_bytes() + self.description.encoded_len()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn description(&self) -> &v1::Machine {
        &self.description
    }

    /// Whether some core has several hardware threads.
    pub fn has_threads(&self) -> bool {
        self.cluster.node_types().iter().any(|node| node.cpu_count() > node.core_count())
    }

    /// Whether any selection of its nodes takes a small part of a second.
    pub fn is_quick_to_select(&self) -> bool {
        let [only] = self.cluster.parts() else { return false };
        only.network().node_count() <= 1 << 14 && !only.network().has_shortcuts()
    }

    /// At least the hosts on any route that is listed, or the switches passed in finding one.
    pub fn longest_path(&self) -> usize {
        let longest = |network: &Network| match network {
            Network::Torus(torus) => {
                torus.dimensions().iter().map(|dimension| dimension.extent as usize).sum()
            }
            Network::Switches(graph) => graph.logical_switches().len() / 64,
            Network::Tree(_) => 0,
        };
        self.cluster.parts().iter().map(|part| longest(part.network())).max().unwrap_or(0)
    }
}

/// The positions of a page of hosts from `first` on.
pub fn host_page(cluster: &Cluster, first: u32, page_size: Option<u32>) -> std::ops::Range<u32> {
    let size = page_size.filter(|&size| size > 0).unwrap_or(HOSTS_PER_PAGE).min(MAX_HOSTS_PER_PAGE);
    first..first.saturating_add(size).min(cluster.node_count())
}
