use std::collections::BTreeMap;

use crate::hostlist::Hostlist;
use crate::{CoreId, Error, Island, Machine, NodeId};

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

    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        let nodes: Vec<NodeId> = self.nodes().filter(|&node| keep(node)).collect();
        if nodes.len() as u32 != self.count {
            (self.count, self.listed) = (nodes.len() as u32, Some(nodes));
        }
    }

    /// Its nodes on one island, in machine order.
    pub fn on_island(&self, island: &Island) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for range in &island.nodes {
            match &self.listed {
                None => nodes.extend(range.clone().map(NodeId)),
                Some(listed) => {
                    let position = |number: u32| listed.partition_point(|node| node.0 < number);
                    nodes.extend(&listed[position(range.start)..position(range.end)]);
                }
            }
        }
        nodes
    }

    /// The same holdings on some of its nodes, which are in machine order. The time taken depends on those nodes alone.
    pub fn narrowed(&self, nodes: Vec<NodeId>) -> Self {
        if nodes.len() == self.count as usize {
            return self.clone();
        }
        let mut nodes_of_holding: BTreeMap<usize, Vec<NodeId>> = BTreeMap::new();
        for &node in &nodes {
            if let Some(holding) = self.holding_of(node) {
                nodes_of_holding.entry(holding).or_default().push(node);
            }
        }
        let holdings = nodes_of_holding.into_iter().map(|(holding, nodes)| (nodes, self.holdings[holding].clone()));
        Self { count: nodes.len() as u32, listed: Some(nodes), holdings: Vec::new(), holding_of: Vec::new() }
            .with_holdings(holdings.collect())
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
