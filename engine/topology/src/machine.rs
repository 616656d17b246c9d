use crate::hosts::HostNames;
use crate::{Error, Hierarchy, Metric, NodeId, Torus, quoted};

/// How the nodes are joined.
#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    Tree(Hierarchy),
    Torus(Torus),
}

impl Network {
    pub fn node_count(&self) -> u32 {
        match self {
            Self::Tree(tree) => tree.leaves(),
            Self::Torus(torus) => torus.node_count(),
        }
    }
}

/// A network of like nodes, with their host names.
#[derive(Debug)]
pub struct Machine {
    network: Network,
    node: Hierarchy,
    hosts: HostNames,
    metric: Metric,
}

impl Machine {
    /// `hosts` is a hostlist in machine order; without it the nodes are `n0`, `n1`, ...
    pub fn new(network: Network, node: Hierarchy, hosts: Option<&str>) -> Result<Self, Error> {
        let hosts = HostNames::new(hosts, network.node_count())?;
        let metric = Metric::new(&network, &node);
        Ok(Self { network, node, hosts, metric })
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The inside of a node.
    pub fn node(&self) -> &Hierarchy {
        &self.node
    }

    pub fn metric(&self) -> &Metric {
        &self.metric
    }

    pub fn node_count(&self) -> u32 {
        self.network.node_count()
    }

    pub fn cores_per_node(&self) -> u32 {
        self.node.leaves()
    }

    pub fn host_name(&self, node: NodeId) -> String {
        self.hosts.name(node)
    }

    pub fn node_named(&self, host: &str) -> Result<NodeId, Error> {
        self.hosts.find(host).ok_or_else(|| {
            let (first, last) = (self.host_name(NodeId(0)), self.host_name(NodeId(self.node_count() - 1)));
            Error(format!("host {} is not in the machine, whose hosts run from {first} to {last}", quoted(host)))
        })
    }

    /// Roughly the memory that this value holds.
    pub fn size_in_bytes(&self) -> usize {
        2048 + self.hosts.size_in_bytes()
    }
}
