//! One network with the names and types of its nodes.

use std::sync::Arc;

use crate::metric::AddressFormat;
use crate::{Cabling, Error, Hosts, Metric, Network, Node, NodeId, quoted};

/// One network, with the names and the insides of its nodes.
#[derive(Debug)]
pub struct Machine {
    network: Network,
    cabling: Cabling,
    hosts: Hosts,
    types: Arc<[Node]>,
    /// By host, or one for them all.
    type_of: Vec<u8>,
    pub(crate) address_format: AddressFormat,
}

impl Machine {
    /// A machine of like nodes. `hosts` is a hostlist in machine order; without it the nodes are
    /// `n0`, `n1`, ...
    pub fn new(
        network: Network,
        node: impl Into<Node>,
        hosts: Option<&str>,
    ) -> Result<Self, Error> {
        let hosts = Hosts::new(hosts, network.node_count())?;
        Ok(Self::of_types(network, hosts, [node.into()].into(), vec![0]))
    }

    pub(crate) fn of_types(
        network: Network,
        hosts: Hosts,
        types: Arc<[Node]>,
        mut type_of: Vec<u8>,
    ) -> Self {
        if type_of.iter().all(|&kind| kind == type_of[0]) {
            type_of = vec![type_of[0]];
        }
        let address_format =
            AddressFormat::new(&network, &types, (type_of.len() == 1).then(|| type_of[0].into()));
        Self { network, cabling: Cabling::Plain, hosts, types, type_of, address_format }
    }

    pub(crate) fn with_types(&self, types: Arc<[Node]>) -> Self {
        let plain =
            Self::of_types(self.network.clone(), self.hosts.clone(), types, self.type_of.clone());
        Self { cabling: self.cabling.clone(), ..plain }
    }

    pub fn with_cabling(self, cabling: Cabling) -> Result<Self, Error> {
        cabling.check(&self.network)?;
        Ok(Self { cabling, ..self })
    }

    pub fn cabling(&self) -> &Cabling {
        &self.cabling
    }

    /// Whether anything limits the bytes between nodes, so that a time can be predicted.
    pub fn has_speeds(&self) -> bool {
        self.cabling.has_speeds()
            || self.types.iter().any(|node| node.speeds().nic.is_some())
            || self
                .types
                .iter()
                .flat_map(|node| node.devices().nics())
                .any(|nic| nic.speed.is_some())
            || matches!(&self.network, Network::Switches(graph) if graph.edges().has_speeds())
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    /// Some may have no node in this machine.
    pub fn node_types(&self) -> &[Node] {
        &self.types
    }

    /// The type of every node, if they have the same.
    pub fn only_type(&self) -> Option<usize> {
        (self.type_of.len() == 1).then(|| self.type_of[0].into())
    }

    pub fn type_of(&self, node: NodeId) -> usize {
        let listed =
            || self.type_of[self.hosts.index(node).expect("the node has a host") as usize].into();
        self.only_type().unwrap_or_else(listed)
    }

    /// The inside of a node.
    pub fn node(&self, node: NodeId) -> &Node {
        &self.types[self.type_of(node)]
    }

    pub fn metric(&self) -> Metric<'_> {
        Metric::new(self)
    }

    /// The nodes that have a host.
    pub fn node_count(&self) -> u32 {
        self.hosts.count()
    }

    /// An empty place of a torus, which a route may cross, goes by its coordinates.
    pub fn host_name(&self, node: NodeId) -> String {
        match (self.hosts.index(node), self.network.geometry().torus()) {
            (None, Some(torus)) => {
                let coordinates =
                    (0..torus.dimensions().len()).map(|d| torus.coordinate(node, d).to_string());
                format!("({})", coordinates.collect::<Vec<_>>().join(","))
            }
            (index, _) => self.hosts.name(index.unwrap_or(node.0)),
        }
    }

    pub fn node_named(&self, host: &str) -> Result<NodeId, Error> {
        let found = self.hosts.find(host).map(|index| self.hosts.node(index));
        found.ok_or_else(|| unknown_host(host, &self.hosts, &self.hosts))
    }

    /// Roughly the memory that this value holds, beside the node types.
    pub(crate) fn size_in_bytes(&self) -> usize {
        2048 + self.hosts.size_in_bytes() + self.type_of.len() + self.network.size_in_bytes()
    }
}

pub(crate) fn unknown_host(host: &str, first: &Hosts, last: &Hosts) -> Error {
    let first = first.name(0);
    let last = last.name(last.count() - 1);
    Error(format!(
        "host {} is not in the machine, whose hosts run from {first} to {last}",
        quoted(host)
    ))
}
