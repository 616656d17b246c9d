//! Selection in a tree of switches. It is exact on the tree of first parents, and local search
//! follows where second parents give shorter ways.

use rankwise_topology::{Allocation, Ancestor, Network, NodeId};

use super::{Selection, StepBudget, tree_dp};
use crate::Error;

/// Roughly the most switches that the local searches of all islands look at, which takes a few
/// hundredths of a second.
const LOCAL_SEARCH_STEPS: i64 = 10_000_000;

pub(super) fn best(
    network: &Network,
    free: &Allocation,
    count: usize,
    work: &StepBudget,
) -> Result<Option<Selection>, Error> {
    let has_shortcuts = network.has_shortcuts();
    let mut best: Option<Selection> = None;
    let mut steps = LOCAL_SEARCH_STEPS;
    for island in network.islands() {
        let nodes = free.on_island(&island);
        work.spend(256 * nodes.len())?;
        if nodes.len() < count {
            continue;
        }
        // Some of the island's nodes may have their first parents in another.
        let ancestor = |a, b| {
            let Ancestor { depth, cost } = network.common_ancestor(a, b);
            Ancestor { depth, cost: cost.min(island.max_distance) }
        };
        let mut found =
            Selection { optimal: !has_shortcuts, ..tree_dp::best(&nodes, count, ancestor, work)? };
        if has_shortcuts {
            found = improve(network, &nodes, &found, &mut steps, work)?;
        }
        if best.as_ref().is_none_or(|best| found.beats(best)) {
            best = Some(found);
        }
    }
    Ok(best)
}

/// The free nodes of one group, and the sum of the distances from one of them to all that are
/// taken.
struct NodeClass<'a> {
    nodes: &'a [NodeId],
    taken: usize,
    distance_sum: f64,
}

/// Moves nodes from group to group while that lowers the true sum.
fn improve(
    network: &Network,
    free: &[NodeId],
    start: &Selection,
    steps: &mut i64,
    work: &StepBudget,
) -> Result<Selection, Error> {
    let distance = |a: &NodeClass, b: &NodeClass| network.distance(a.nodes[0], b.nodes[0]);
    let class = |nodes| {
        let taken =
            <[NodeId]>::iter(nodes).filter(|node| start.nodes.binary_search(node).is_ok()).count();
        NodeClass { nodes, taken, distance_sum: 0.0 }
    };
    let mut classes: Vec<NodeClass> = free
        .chunk_by(|&a, &b| network.distance_class(a) == network.distance_class(b))
        .map(class)
        .collect();
    let spread = |classes: &mut [NodeClass], from: usize, nodes: f64| {
        for to in 0..classes.len() {
            classes[to].distance_sum += nodes * distance(&classes[from], &classes[to]);
        }
    };
    let ways: usize = classes.iter().map(|class| 4 + network.distance_steps(class.nodes[0])).sum();
    work.spend(2 * ways * classes.iter().filter(|class| class.taken > 0).count())?;
    for from in 0..classes.len() {
        work.spend(0)?;
        if classes[from].taken > 0 {
            let taken = classes[from].taken as f64;
            spread(&mut classes, from, taken);
        }
    }
    // The number of groups in a row that had no move to offer.
    let mut idle = 0;
    let mut from = 0;
    while idle < classes.len() && *steps > 0 {
        let source = &classes[from];
        let change = |to: usize| {
            let destination = &classes[to];
            let moved = source.taken.min(classes[to].nodes.len() - classes[to].taken);
            let n = moved as f64;
            let own = distance(source, source);
            let theirs = distance(destination, destination);
            let among = n * (n + 1.0) / 2.0 * own + n * (n - 1.0) / 2.0 * theirs
                - n * n * distance(source, destination);
            (n * (destination.distance_sum - source.distance_sum) + among, to, moved)
        };
        let destinations = (0..classes.len()).filter(|&to| to != from && source.taken > 0);
        let best = destinations.map(change).min_by(|a, b| a.0.total_cmp(&b.0));
        idle += 1;
        *steps -= if source.taken > 0 { ways as i64 } else { 1 };
        if let Some((_, to, moved)) = best.filter(|best| best.0 < -1e-12 * source.distance_sum) {
            classes[from].taken -= moved;
            classes[to].taken += moved;
            idle = 0;
            spread(&mut classes, from, -(moved as f64));
            spread(&mut classes, to, moved as f64);
        }
        from = (from + 1) % classes.len();
    }
    let sum: f64 = classes
        .iter()
        .map(|class| class.taken as f64 * (class.distance_sum - distance(class, class)))
        .sum();
    let nodes = classes.iter().flat_map(|class| &class.nodes[..class.taken]).copied().collect();
    Ok(Selection::new(nodes, (sum / 2.0).abs(), start.fragmentation))
}
