//! The nodes that a job may use, and what it holds of each.

use std::collections::BTreeMap;

use crate::hostlist::Hostlist;
use crate::{CoreId, Error, Island, Machine, NodeId};

/// The part of a node that a job holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HeldPart {
    /// In rising order; all if absent.
    pub cores: Option<Vec<CoreId>>,
    /// The most ranks.
    pub tasks: Option<u32>,
    /// The numbers of its GPUs, in rising order; all if absent.
    pub gpus: Option<Vec<usize>>,
}

/// The nodes that a job may use, each once and in machine order, and what it holds of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    count: u32,
    /// `None` stands for the whole machine, which may be too large to list.
    listed: Option<Vec<NodeId>>,
    held_parts: Vec<HeldPart>,
    /// By node, for those that the job holds a part of.
    held_part_of: Vec<(NodeId, u32)>,
}

impl Allocation {
    pub fn whole(machine: &Machine) -> Self {
        match machine.node_count() {
            count if count == machine.network().node_count() => {
                Self { count, listed: None, held_parts: Vec::new(), held_part_of: Vec::new() }
            }
            count => {
                Self::of(machine, (0..count).map(|index| machine.hosts().node(index)).collect())
            }
        }
    }

    /// These nodes, whatever their order and however often each is given.
    pub fn of(machine: &Machine, mut nodes: Vec<NodeId>) -> Self {
        nodes.sort_unstable();
        nodes.dedup();
        let count = nodes.len() as u32;
        let listed = (count < machine.network().node_count()).then_some(nodes);
        Self { count, listed, held_parts: Vec::new(), held_part_of: Vec::new() }
    }

    pub fn from_hostlist(machine: &Machine, hostlist: &str) -> Result<Self, Error> {
        let nodes = Hostlist::parse(hostlist)?
            .hosts()
            .map(|host| machine.node_named(&host))
            .collect::<Result<_, _>>();
        Ok(Self::of(machine, nodes?))
    }

    /// Each held part is for some nodes, and no node has two.
    pub fn with_held_parts(mut self, held_parts: Vec<(Vec<NodeId>, HeldPart)>) -> Self {
        for (nodes, held_part) in held_parts {
            self.held_part_of
                .extend(nodes.into_iter().map(|node| (node, self.held_parts.len() as u32)));
            self.held_parts.push(held_part);
        }
        self.held_part_of.sort_unstable();
        self
    }

    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        let nodes: Vec<NodeId> = self.nodes().filter(|&node| keep(node)).collect();
        if nodes.len() as u32 != self.count {
            self.count = nodes.len() as u32;
            self.listed = Some(nodes);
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

    /// The same held parts on some of its nodes, which are in machine order. The time taken depends
    /// on those nodes alone.
    pub fn narrowed(&self, nodes: Vec<NodeId>) -> Self {
        if nodes.len() == self.count as usize {
            return self.clone();
        }
        let mut nodes_of_part: BTreeMap<usize, Vec<NodeId>> = BTreeMap::new();
        for &node in &nodes {
            if let Some(held_part) = self.held_part_of(node) {
                nodes_of_part.entry(held_part).or_default().push(node);
            }
        }
        let held_parts = nodes_of_part
            .into_iter()
            .map(|(held_part, nodes)| (nodes, self.held_parts[held_part].clone()));
        Self {
            count: nodes.len() as u32,
            listed: Some(nodes),
            held_parts: Vec::new(),
            held_part_of: Vec::new(),
        }
        .with_held_parts(held_parts.collect())
    }

    pub fn node_count(&self) -> u32 {
        self.count
    }

    pub fn is_whole(&self) -> bool {
        self.listed.is_none()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + '_ {
        (0..self.count)
            .map(|index| self.listed.as_ref().map_or(NodeId(index), |nodes| nodes[index as usize]))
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

    pub fn held_parts(&self) -> &[HeldPart] {
        &self.held_parts
    }

    /// Which of the held parts is this node's. With none, the job has all of it.
    pub fn held_part_of(&self, node: NodeId) -> Option<usize> {
        let at = self.held_part_of.binary_search_by_key(&node, |held| held.0).ok()?;
        Some(self.held_part_of[at].1 as usize)
    }
}
