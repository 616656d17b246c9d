//! The exact costs of some irregular jobs, which show any change in what the mappers do.
//!
//! A change that only moves code must leave them alone. A change to the search replaces them with
//! the figures that the failure prints, once `bench/run peers` has shown it to be a gain.

use std::sync::Arc;

use rand_mt::Mt;
use rankwise_placement::*;
use rankwise_topology::{
    Allocation, Dimension, Hierarchy, Level, Machine, Network, NodeId, Switch, SwitchGraph, Torus,
};

fn levels(levels: &[(u32, f64)]) -> Vec<Level> {
    levels.iter().map(|&(count, cost)| Level { name: "level".into(), count, cost }).collect()
}

fn machine(network: Network, node: &[(u32, f64)]) -> Machine {
    Machine::new(network, Hierarchy::node(levels(node)).unwrap(), None).unwrap()
}

fn tree() -> Network {
    Network::Tree(Hierarchy::network(levels(&[(3, 100.0), (4, 40.0), (8, 20.0)])).unwrap())
}

fn torus(extents: &[u32]) -> Network {
    let dimensions = extents.iter().map(|&extent| Dimension { extent, wraps: extent > 4 });
    Network::Torus(Torus::new(dimensions.collect(), 10.0).unwrap())
}

/// Leaves of unequal sizes, of which the middle one has two parents.
fn switches() -> Network {
    let leaf = |name: &str, nodes: &str| Switch {
        name: name.into(),
        nodes: nodes.into(),
        ..Default::default()
    };
    let above = |name: &str, below: &str| Switch {
        name: name.into(),
        switches: below.into(),
        ..Default::default()
    };
    let all = [
        leaf("a", "n[0-10]"),
        leaf("b", "n[11-17]"),
        leaf("c", "n[18-37]"),
        above("left", "a,b"),
        above("right", "b,c"),
        above("top", "left,right"),
    ];
    Network::Switches(Arc::new(SwitchGraph::new(&all).unwrap().0))
}

/// Each rank has three partners near it in a hidden order, and every tenth has one anywhere.
fn irregular(ranks: u32) -> Traffic {
    let mut random = Mt::new(ranks);
    let mut hidden_order: Vec<u32> = (0..ranks).collect();
    hidden_order.sort_by_cached_key(|_| random.next_u32());
    let mut builder = TrafficBuilder::new(false);
    for place in 0..ranks {
        let far = if place % 10 == 0 { ranks } else { 40 };
        for reach in [3, 12, far] {
            let other = (place + 1 + random.next_u32() % reach) % ranks;
            let [from, to] = [place, other].map(|place| Rank(hidden_order[place as usize]));
            builder.add(from, to, f64::from(1 + random.next_u32() % 1000)).unwrap();
        }
    }
    builder.build(ranks).unwrap()
}

/// At the fast and the default effort, by TreeMatch, and for the least congestion. The lower bound
/// comes last.
fn costs(machine: &Machine, keeps: impl Fn(NodeId) -> bool, ranks: u32) -> Vec<u64> {
    let traffic = irregular(ranks);
    let mut allocation = Allocation::whole(machine);
    allocation.retain(keeps);
    let job = Job::new(machine, &traffic, allocation, Hybrid::default()).unwrap();
    let fast = Options { effort: Effort::Fast, seed: 7, ..Default::default() };
    let variants = [
        fast,
        Options { effort: Effort::Default, ..fast },
        Options { algorithm: Algorithm::TreeMatch, ..fast },
        Options { objective: Objective::Congestion, ..fast },
    ];
    let outcomes =
        variants.into_iter().map(|options| place(&job, options, &Control::default()).unwrap());
    let mut figures: Vec<u64> = outcomes.map(|outcome| outcome.score.cost as u64).collect();
    figures
        .push(score(&job, &job.default_order(), &Control::default()).unwrap().lower_bound as u64);
    figures
}

#[test]
fn irregular_jobs_keep_their_costs_and_bounds() {
    let sockets = [(2, 3.0), (4, 1.0)];
    let all = |_| true;
    let scattered = |node: NodeId| node.0 % 7 != 2 && node.0 % 11 > 2;
    let found = [
        ("tree", costs(&machine(tree(), &sockets), all, 760)),
        ("a small part of a tree", costs(&machine(tree(), &sockets), all, 100)),
        ("scattered on a tree", costs(&machine(tree(), &sockets), scattered, 400)),
        ("torus", costs(&machine(torus(&[6, 5, 3]), &sockets), all, 700)),
        ("torus of single cores", costs(&machine(torus(&[8, 7, 6]), &[]), all, 330)),
        ("scattered on a torus", costs(&machine(torus(&[8, 7, 6]), &sockets), scattered, 500)),
        ("switches", costs(&machine(switches(), &sockets), all, 290)),
    ];
    let pinned = [
        ("tree", vec![18061793, 17273145, 30518781, 18191573, 1979197]),
        ("a small part of a tree", vec![1799696, 1768979, 2146131, 1799696, 240457]),
        ("scattered on a tree", vec![10152039, 9794690, 17202700, 10252979, 966373]),
        ("torus", vec![9284995, 8613692, 16168721, 11660346, 1725178]),
        ("torus of single cores", vec![10352270, 9081590, 15354110, 11241980, 5157650]),
        ("scattered on a torus", vec![7758185, 6436537, 13056077, 10015329, 1235122]),
        ("switches", vec![5630465, 5500751, 7789048, 5892481, 789826]),
    ];
    assert_eq!(found, pinned);
}
