//! Selection in a tree of switches. It is exact on the tree of first parents, and local search follows where second
//! parents give shorter ways.

use rankwise_topology::{Allocation, Ancestor, Network, NodeId};

use super::{Selection, Work, tree_dp};
use crate::Error;

/// Roughly the most switches that the local searches of all islands look at, which takes a few hundredths of a second.
const LOCAL_SEARCH_STEPS: i64 = 10_000_000;

pub(super) fn best(
    network: &Network,
    free: &Allocation,
    count: usize,
    work: &Work,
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
        let mut found = Selection { optimal: !has_shortcuts, ..tree_dp::best(&nodes, count, ancestor, work)? };
        if has_shortcuts {
            found = improve(network, &nodes, &found, &mut steps, work)?;
        }
        if best.as_ref().is_none_or(|best| found.beats(best)) {
            best = Some(found);
        }
    }
    Ok(best)
}

/// The free nodes of one group, and the sum of the distances from one of them to all that are taken.
struct Stock<'a> {
    nodes: &'a [NodeId],
    taken: usize,
    pull: f64,
}

/// Moves nodes from group to group while that lowers the true sum.
fn improve(
    network: &Network,
    free: &[NodeId],
    start: &Selection,
    steps: &mut i64,
    work: &Work,
) -> Result<Selection, Error> {
    let distance = |a: &Stock, b: &Stock| network.distance(a.nodes[0], b.nodes[0]);
    let stock = |nodes| {
        let taken = <[NodeId]>::iter(nodes).filter(|node| start.nodes.binary_search(node).is_ok()).count();
        Stock { nodes, taken, pull: 0.0 }
    };
    let mut stocks: Vec<Stock> =
        free.chunk_by(|&a, &b| network.distance_class(a) == network.distance_class(b)).map(stock).collect();
    let spread = |stocks: &mut [Stock], from: usize, nodes: f64| {
        for to in 0..stocks.len() {
            stocks[to].pull += nodes * distance(&stocks[from], &stocks[to]);
        }
    };
    let ways: usize = stocks.iter().map(|stock| 4 + network.distance_steps(stock.nodes[0])).sum();
    work.spend(2 * ways * stocks.iter().filter(|stock| stock.taken > 0).count())?;
    for from in 0..stocks.len() {
        work.spend(0)?;
        if stocks[from].taken > 0 {
            let taken = stocks[from].taken as f64;
            spread(&mut stocks, from, taken);
        }
    }
    // The number of groups in a row that had no move to offer.
    let (mut idle, mut from) = (0, 0);
    while idle < stocks.len() && *steps > 0 {
        let giver = &stocks[from];
        let change = |to: usize| {
            let (taker, moved) = (&stocks[to], giver.taken.min(stocks[to].nodes.len() - stocks[to].taken));
            let (n, own, theirs) = (moved as f64, distance(giver, giver), distance(taker, taker));
            let among = n * (n + 1.0) / 2.0 * own + n * (n - 1.0) / 2.0 * theirs - n * n * distance(giver, taker);
            (n * (taker.pull - giver.pull) + among, to, moved)
        };
        let takers = (0..stocks.len()).filter(|&to| to != from && giver.taken > 0);
        let best = takers.map(change).min_by(|a, b| a.0.total_cmp(&b.0));
        (idle, *steps) = (idle + 1, *steps - if giver.taken > 0 { ways as i64 } else { 1 });
        if let Some((_, to, moved)) = best.filter(|best| best.0 < -1e-12 * giver.pull) {
            (stocks[from].taken, stocks[to].taken, idle) = (stocks[from].taken - moved, stocks[to].taken + moved, 0);
            spread(&mut stocks, from, -(moved as f64));
            spread(&mut stocks, to, moved as f64);
        }
        from = (from + 1) % stocks.len();
    }
    let sum: f64 = stocks.iter().map(|stock| stock.taken as f64 * (stock.pull - distance(stock, stock))).sum();
    let nodes = stocks.iter().flat_map(|stock| &stock.nodes[..stock.taken]).copied().collect();
    Ok(Selection::new(nodes, (sum / 2.0).abs(), start.damage))
}
