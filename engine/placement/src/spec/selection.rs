//! Selects nodes in a cluster of one or more parts, by their number or for a job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankwise_topology::{Allocation, Cluster, NodeId, counted};

use super::Nodes;
use crate::capacities::Capacities;
use crate::{Control, Error, Hybrid, Selection, StepBudget, select};

/// The best `count` of the free nodes, and their part of the cluster.
pub fn select_in_cluster(
    cluster: &Cluster,
    free: &Nodes,
    count: usize,
    work: &StepBudget,
) -> Result<(usize, Selection), Error> {
    if count == 0 {
        return Err(Error::Invalid("count must be at least 1".into()));
    }
    let mut best: Option<(usize, Selection)> = None;
    let mut optimal = true;
    for (&part, nodes) in &free.0 {
        let Some(found) = select(&cluster.parts()[part], nodes, count, work)? else { continue };
        optimal &= found.optimal;
        if best.as_ref().is_none_or(|(_, best)| found.beats(best)) {
            best = Some((part, found));
        }
    }
    if let Some((part, mut selection)) = best {
        selection.optimal = optimal;
        return Ok((part, selection));
    }
    let wanted = counted(count, "node");
    let total: u32 = free.0.values().map(Allocation::node_count).sum();
    Err(Error::DoesNotFit(if total as usize >= count {
        format!(
            "no island has {wanted} free, and a job cannot span islands; {total} are free in all"
        )
    } else {
        format!("cannot select {wanted} of the {total} that are free")
    }))
}

/// Selects `count` nodes that hold so many ranks, or else as few as do.
pub(super) fn for_job(
    cluster: &Cluster,
    free: &Nodes,
    count: Option<u32>,
    ranks: usize,
    hybrid: Hybrid,
    control: &Control,
) -> Result<(Nodes, Selection), Error> {
    let work = StepBudget::new(control);
    let parts = free.capacities(cluster, hybrid)?;
    let holding_at_least = |ranks: usize| {
        let large_enough = |(&part, capacities): (&usize, &Capacities)| {
            let mut nodes = free.of_part(part).clone();
            nodes.retain(|node| capacities.of(node) >= ranks);
            (part, nodes)
        };
        Nodes(parts.iter().map(large_enough).collect())
    };
    let largest = largest_nodes(&parts, count, ranks);
    let count = match (&largest, count) {
        (Some((_, nodes)), _) => nodes.len(),
        (None, Some(count)) => count as usize,
        (None, None) => {
            let ranks = counted(ranks, "rank");
            return Err(Error::DoesNotFit(format!(
                "no island has room for {ranks} on its free nodes"
            )));
        }
    };
    let (mut part, mut selection) = select_in_cluster(cluster, &holding_at_least(1), count, &work)?;

    // The nearest nodes may be too small. Any of the mean size will do, and failing those the
    // largest, wherever they lie.
    let capacity: usize = selection.nodes.iter().map(|&node| parts[&part].of(node)).sum();
    if let Some((largest_part, largest)) = largest
        && capacity < ranks
    {
        let nearest = selection;
        let largest =
            Nodes::in_one_part(largest_part, free.of_part(largest_part).narrowed(largest));
        (part, selection) = match select_in_cluster(
            cluster,
            &holding_at_least(ranks.div_ceil(count)),
            count,
            &work,
        ) {
            Err(Error::DoesNotFit(_)) => select_in_cluster(cluster, &largest, count, &work)?,
            of_mean_size => of_mean_size?,
        };
        selection.optimal = nearest.optimal && selection.distance_sum == nearest.distance_sum;
    }
    Ok((Nodes::in_one_part(part, free.of_part(part).narrowed(selection.nodes.clone())), selection))
}

/// The largest nodes of the island that holds the ranks on the fewest, and their part. With a
/// `count`, it is so many nodes of the first island where they hold the ranks.
pub(super) fn largest_nodes(
    parts: &BTreeMap<usize, Capacities>,
    count: Option<u32>,
    ranks: usize,
) -> Option<(usize, Vec<NodeId>)> {
    let of_island = |capacities: &Capacities, island: Allocation| {
        let mut nodes: Vec<NodeId> = island.nodes().collect();
        nodes.sort_by_key(|&node| Reverse(capacities.of(node)));
        let mut held = 0;
        let is_enough = |&node: &NodeId| {
            held += capacities.of(node);
            held >= ranks
        };
        let fewest = nodes.iter().position(is_enough)? + 1;
        let count = count.map_or(fewest, |count| count as usize);
        if !(fewest..=nodes.len()).contains(&count) {
            return None;
        }
        nodes.truncate(count);
        nodes.sort_unstable();
        Some(nodes)
    };
    let choices = parts.iter().flat_map(|(&part, capacities)| {
        capacities
            .islands()
            .filter_map(move |(island, _)| Some((part, of_island(capacities, island)?)))
    });
    choices.min_by_key(|(_, nodes)| nodes.len())
}
