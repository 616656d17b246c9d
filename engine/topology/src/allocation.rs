use std::ops::Range;

use crate::hostlist::Hostlist;
use crate::{CoreId, Error, Machine, Network, NodeId};

/// The part of a node that a job holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Holding {
    /// In rising order; all if absent.
    pub cores: Option<Vec<CoreId>>,
    /// The most ranks.
    pub tasks: Option<u32>,
}

/// The nodes that a job may use, each once and in machine order, and what it holds of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    count: u32,
    /// `None` stands for the whole machine, which may be too large to list.
    listed: Option<Vec<NodeId>>,
    holdings: Vec<Holding>,
    /// By node, for those that the job holds a part of.
    holding_of: Vec<(NodeId, u32)>,
}

impl Allocation {
    pub fn whole(machine: &Machine) -> Self {
        match machine.node_count() {
            count if count == machine.network().node_count() => {
                Self { count, listed: None, holdings: Vec::new(), holding_of: Vec::new() }
            }
            count => Self::of(machine, (0..count).map(|index| machine.hosts().node(index)).collect()),
        }
    }

    /// These nodes, whatever their order and however often each is given.
    pub fn of(machine: &Machine, mut nodes: Vec<NodeId>) -> Self {
        nodes.sort_unstable();
        nodes.dedup();
        let count = nodes.len() as u32;
        let listed = (count < machine.network().node_count()).then_some(nodes);
        Self { count, listed, holdings: Vec::new(), holding_of: Vec::new() }
    }

    pub fn from_hostlist(machine: &Machine, hostlist: &str) -> Result<Self, Error> {
        let nodes = Hostlist::parse(hostlist)?.hosts().map(|host| machine.node_named(&host)).collect::<Result<_, _>>();
        Ok(Self::of(machine, nodes?))
    }

    /// Each holding is for some nodes, and no node has two.
    pub fn with_holdings(mut self, holdings: Vec<(Vec<NodeId>, Holding)>) -> Self {
        for (nodes, holding) in holdings {
            self.holding_of.extend(nodes.into_iter().map(|node| (node, self.holdings.len() as u32)));
            self.holdings.push(holding);
        }
        self.holding_of.sort_unstable();
        self
    }

    pub fn without_holdings(&self) -> Self {
        Self { count: self.count, listed: self.listed.clone(), holdings: Vec::new(), holding_of: Vec::new() }
    }

    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        let nodes: Vec<NodeId> = self.nodes().filter(|&node| keep(node)).collect();
        if nodes.len() as u32 != self.count {
            (self.count, self.listed) = (nodes.len() as u32, Some(nodes));
        }
    }

    /// The nodes on each island, in machine order. `None` if the network is all one.
    pub fn islands<'a>(&'a self, machine: &'a Machine) -> Option<impl Iterator<Item = Vec<NodeId>> + 'a> {
        let Network::Switches(graph) = machine.network() else { return None };
        let among = |all: Range<u32>| {
            let [start, end] = [all.start, all.end].map(|end| match &self.listed {
                Some(nodes) => nodes.partition_point(|node| node.0 < end),
                None => end as usize,
            });
            (start..end).map(|at| self.listed.as_ref().map_or(NodeId(at as u32), |nodes| nodes[at]))
        };
        let own = move |&island: &u32| graph.below(island).flat_map(among).collect();
        (graph.islands().len() > 1).then(|| graph.islands().iter().map(own))
    }

    /// The same holdings on some of the nodes, which are in machine order.
    pub fn narrowed(&self, nodes: &[NodeId]) -> Self {
        let mut narrowed = self.clone();
        narrowed.retain(|node| nodes.binary_search(&node).is_ok());
        narrowed
    }

    pub fn node_count(&self) -> u32 {
        self.count
    }

    pub fn is_whole(&self) -> bool {
        self.listed.is_none()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + '_ {
        (0..self.count).map(|index| self.listed.as_ref().map_or(NodeId(index), |nodes| nodes[index as usize]))
    }

    /// A node's place among [`Self::nodes`].
    #[inline]
    pub fn position(&self, node: NodeId) -> Option<usize> {
        match &self.listed {
            Some(nodes) => nodes.binary_search(&node).ok(),
            None => (node.0 < self.count).then_some(node.0 as usize),
        }
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.position(node).is_some()
    }

    pub fn holdings(&self) -> &[Holding] {
        &self.holdings
    }

    /// Which of the holdings is this node's. With none, the job has all of it.
    pub fn holding_of(&self, node: NodeId) -> Option<usize> {
        let at = self.holding_of.binary_search_by_key(&node, |held| held.0).ok()?;
        Some(self.holding_of[at].1 as usize)
    }
}
