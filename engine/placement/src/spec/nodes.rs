//! A job's nodes in all the parts of a cluster.

use std::collections::BTreeMap;

use rankwise_topology::hostlist::MAX_HOSTS;
use rankwise_topology::{Allocation, Cluster, Node, NodeId};

use super::Shares;
use crate::capacities::Capacities;
use crate::{Error, Hybrid};

/// By part of the cluster, the nodes in it. A part with none is left out.
#[derive(Clone, Debug)]
pub struct Nodes(pub(super) BTreeMap<usize, Allocation>);

impl Nodes {
    pub fn whole(cluster: &Cluster) -> Self {
        Self(cluster.parts().iter().map(Allocation::whole).enumerate().collect())
    }

    /// The nodes of the shares and the `listed` ones, which are by part. With neither, it is the
    /// whole cluster.
    pub fn listed(cluster: &Cluster, shares: &Shares, listed: Option<Vec<Vec<NodeId>>>) -> Self {
        if listed.is_none() && shares.is_empty() {
            return Self::whole(cluster);
        }
        let mut by_part = listed.unwrap_or_else(|| vec![Vec::new(); cluster.parts().len()]);
        for (part, node) in shares.nodes() {
            by_part[part].push(node);
        }
        let held = |(part, nodes): (usize, Vec<NodeId>)| {
            (
                part,
                Allocation::of(&cluster.parts()[part], nodes)
                    .with_held_parts(shares.held_parts(part)),
            )
        };
        Self(
            by_part
                .into_iter()
                .enumerate()
                .filter(|(_, nodes)| !nodes.is_empty())
                .map(held)
                .collect(),
        )
    }

    /// The nodes that are `free` and not `busy`, and that have a share if there are any. The lists
    /// are by part, and in machine order.
    pub fn free(
        cluster: &Cluster,
        shares: &Shares,
        free: Option<Vec<Vec<NodeId>>>,
        busy: Option<Vec<Vec<NodeId>>>,
    ) -> Result<Self, Error> {
        if free.is_none() && shares.is_empty() && cluster.node_count() > MAX_HOSTS {
            return Err(Error::Invalid(format!(
                "the machine has more than the limit of {MAX_HOSTS} nodes to select among"
            )));
        }
        let Self(mut parts) =
            Self::listed(cluster, shares, if shares.is_empty() { free.clone() } else { None });
        parts.retain(|&part, nodes| {
            let has = |list: &Vec<Vec<NodeId>>, node| list[part].binary_search(&node).is_ok();
            nodes.retain(|node| {
                free.as_ref().is_none_or(|free| has(free, node))
                    && !busy.as_ref().is_some_and(|busy| has(busy, node))
            });
            nodes.node_count() > 0
        });
        Ok(Self(parts))
    }

    pub fn in_one_part(part: usize, nodes: Allocation) -> Self {
        Self([(part, nodes)].into())
    }

    pub(super) fn of_part(&self, part: usize) -> &Allocation {
        &self.0[&part]
    }

    /// By part. A part whose nodes cannot take such ranks is left out, and its fault is the error
    /// if no other is left.
    pub(super) fn capacities<'a>(
        &'a self,
        cluster: &'a Cluster,
        hybrid: Hybrid,
    ) -> Result<BTreeMap<usize, Capacities<'a>>, Error> {
        let mut parts = BTreeMap::new();
        let mut first_fault = None;
        for (&part, nodes) in &self.0 {
            let capacities = Capacities::new(&cluster.parts()[part], nodes, hybrid)?;
            match capacities.check() {
                Ok(()) => drop(parts.insert(part, capacities)),
                Err(fault) => drop(first_fault.get_or_insert(fault)),
            }
        }
        match first_fault {
            Some(fault) if parts.is_empty() => Err(fault),
            _ => Ok(parts),
        }
    }

    /// The fewest hardware threads in a core of any of the nodes.
    pub(super) fn fewest_threads(&self, cluster: &Cluster) -> u32 {
        self.node_types(cluster).map(|node| node.cpu_count() / node.core_count()).min().unwrap_or(1)
    }

    pub(super) fn node_types<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Node> {
        let mut is_used = vec![false; cluster.node_types().len()];
        for (&part, nodes) in &self.0 {
            let machine = &cluster.parts()[part];
            match machine.only_type() {
                Some(only) => is_used[only] = true,
                None => nodes.nodes().for_each(|node| is_used[machine.type_of(node)] = true),
            }
        }
        let used = cluster.node_types().iter().zip(is_used).filter(|&(_, is_used)| is_used);
        used.map(|(node, _)| node)
    }
}
