//! Brings rank 0 to a given node, at as little loss as a few exchanges allow.
//!
//! A job script may count on rank 0 being on its own node, for a local file or for an address.

use std::collections::BTreeMap;

use rankwise_topology::{Links, Location, NodeId};

use crate::{Control, Error, Job, Outcome, Placement, predict, score};

/// By node, its ranks in the order of their cores.
type RanksByNode = BTreeMap<NodeId, Vec<usize>>;

/// The outcome with rank 0 on `node`. With `links`, the predicted time decides among the ways to get
/// there, and otherwise the cost. With `in_blocks`, ranks that share a node stay together.
pub fn with_first_rank_on(
    job: &Job,
    outcome: Outcome,
    (node, in_blocks): (NodeId, bool),
    links: Option<&Links>,
    control: &Control,
) -> Result<Outcome, Error> {
    let found = &outcome.placement;
    let own = found.0[0].node;
    if own == node {
        return Ok(outcome);
    }
    let ranks = ranks_by_node(found);
    // On a regular tree, this exchanges whole subtrees and so loses nothing.
    let by_distance = nodes_from(job, &ranks, own).into_iter().zip(nodes_from(job, &ranks, node));
    let mut candidates = vec![
        with_nodes_moved(found, &ranks, by_distance),
        with_nodes_moved(found, &ranks, [(own, node), (node, own)]),
        Some(job.default_order()),
    ];
    if let Some(others) = ranks.get(&node).filter(|_| !in_blocks) {
        let mut exchanged = found.clone();
        exchanged.0.swap(0, others[0]);
        candidates.push(Some(exchanged));
    }

    let mut best: Option<(f64, Placement)> = None;
    for placement in candidates.into_iter().flatten().filter(|own| own.0[0].node == node) {
        let value = match links {
            Some(links) => predict(job, links, &placement, control)?.seconds,
            None => crate::score::Volumes::of(job, &placement).cost,
        };
        if best.as_ref().is_none_or(|(least, _)| value < *least) {
            best = Some((value, placement));
        }
    }
    let host = job.machine.host_name(node);
    let (_, placement) = best.ok_or(Error::Invalid(format!("rank 0 cannot be put on {host}")))?;
    Ok(Outcome { score: score(job, &placement, control)?, placement, lowered: None, ..outcome })
}

fn ranks_by_node(placement: &Placement) -> RanksByNode {
    let mut in_order: Vec<usize> = (0..placement.0.len()).collect();
    in_order.sort_unstable_by_key(|&rank| placement.0[rank]);
    let mut ranks = RanksByNode::new();
    in_order
        .into_iter()
        .for_each(|rank| ranks.entry(placement.0[rank].node).or_default().push(rank));
    ranks
}

/// The nodes in use, by their number of ranks and then from the nearest to `centre` outwards.
fn nodes_from(job: &Job, ranks: &RanksByNode, centre: NodeId) -> Vec<NodeId> {
    let distance = |node: &NodeId| job.machine.network().distance(centre, *node);
    let mut nodes: Vec<NodeId> = ranks.keys().copied().collect();
    nodes.sort_by(|a, b| {
        ranks[a].len().cmp(&ranks[b].len()).then(distance(a).total_cmp(&distance(b)))
    });
    nodes
}

/// In each pair, the first node's ranks take the cores of the second's. `None` if they do not fit.
fn with_nodes_moved(
    placement: &Placement,
    ranks: &RanksByNode,
    pairs: impl IntoIterator<Item = (NodeId, NodeId)>,
) -> Option<Placement> {
    let mut moved: Vec<Location> = placement.0.clone();
    for (from, to) in pairs {
        let (coming, leaving) = (ranks.get(&from)?, ranks.get(&to)?);
        if coming.len() != leaving.len() {
            return None;
        }
        coming.iter().zip(leaving).for_each(|(&rank, &other)| moved[rank] = placement.0[other]);
    }
    Some(Placement(moved))
}
