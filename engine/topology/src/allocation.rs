use crate::hostlist::Hostlist;
use crate::{Error, Machine, NodeId};

/// The nodes that a job may use: at least one, each once, in machine order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    count: u32,
    /// `None` stands for the whole machine, which may be too large to list.
    listed: Option<Vec<NodeId>>,
}

impl Allocation {
    pub fn whole(machine: &Machine) -> Self {
        Self { count: machine.node_count(), listed: None }
    }

    /// The hosts of a hostlist, whatever their order and however often each is named.
    pub fn from_hostlist(machine: &Machine, hostlist: &str) -> Result<Self, Error> {
        let list = Hostlist::parse(hostlist)?;
        let mut nodes = list.hosts().map(|host| machine.node_named(&host)).collect::<Result<Vec<_>, _>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        let count = nodes.len() as u32;
        Ok(Self { count, listed: (count < machine.node_count()).then_some(nodes) })
    }

    pub fn node_count(&self) -> u32 {
        self.count
    }

    pub fn is_whole(&self) -> bool {
        self.listed.is_none()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + '_ {
        (0..self.count).map(|index| self.listed.as_ref().map_or(NodeId(index), |nodes| nodes[index as usize]))
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.listed.as_ref().map_or(node.0 < self.count, |nodes| nodes.binary_search(&node).is_ok())
    }
}
