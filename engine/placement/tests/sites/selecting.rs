//! Node selection, against brute force.

use std::collections::BTreeSet;

use rankwise_placement::*;
use rankwise_topology::{Allocation, CoreId, Hierarchy, Level, Location, Machine, Network, NodeId};

use crate::random::{Shape, Site, seeds};

fn least_sum(site: &Site, free: &[NodeId], chosen: &mut Vec<NodeId>, count: usize) -> f64 {
    match free.split_first() {
        _ if chosen.len() == count => site.sum(chosen),
        Some((&next, rest)) if chosen.len() + free.len() >= count => {
            chosen.push(next);
            let with = least_sum(site, rest, chosen, count);
            chosen.pop();
            with.min(least_sum(site, rest, chosen, count))
        }
        _ => f64::INFINITY,
    }
}

#[test]
fn a_selection_is_truthful_exact_on_trees_and_near_the_best_elsewhere() {
    let mut found = 0.0;
    let mut least = 0.0;
    for (seed, mut dice) in seeds(450) {
        let shape = [Shape::Tree, Shape::Tangle, Shape::Torus][seed as usize % 3];
        let size = dice.from(2, 10);
        let site = Site::new(&mut dice, shape, size, 1);
        let free = site.some_nodes(&mut dice);
        let nodes = free.nodes().collect::<Vec<_>>();
        let count = dice.from(1, free.node_count().min(7)) as usize;
        let best = least_sum(&site, &nodes, &mut Vec::new(), count);
        let Some(chosen) =
            select(site.machine(), &free, count, &StepBudget::new(&Control::default())).unwrap()
        else {
            let holds = |(_, below): &(f64, BTreeSet<String>)| {
                nodes
                    .iter()
                    .filter(|&&node| below.contains(&site.machine().host_name(node)))
                    .count()
            };
            assert!(
                shape != Shape::Torus && site.switches.iter().all(|switch| holds(switch) < count),
                "seed {seed}"
            );
            continue;
        };
        assert!(
            chosen.nodes.len() == count && chosen.nodes.is_sorted_by(|a, b| a < b),
            "seed {seed}"
        );
        assert!(chosen.nodes.iter().all(|&node| free.contains(node)), "seed {seed}");
        assert_eq!(chosen.distance_sum, site.sum(&chosen.nodes), "seed {seed}");
        assert!(chosen.optimal || shape != Shape::Tree, "seed {seed}");
        assert!(
            !chosen.optimal || chosen.distance_sum == best,
            "seed {seed}: {chosen:?} against {best}"
        );
        found += chosen.distance_sum;
        least += best;
    }
    assert!(found < 1.02 * least, "{found} against {least}");
}

#[test]
fn a_selection_on_a_regular_tree_is_exact_whatever_its_costs() {
    for (seed, mut dice) in seeds(200) {
        let mut level =
            |_| Level { name: "level".into(), count: dice.from(1, 3), cost: dice.below(9).into() };
        let network = Network::Tree(Hierarchy::network((0..3).map(&mut level).collect()).unwrap());
        let machine = Machine::new(network, Hierarchy::node(Vec::new()).unwrap(), None).unwrap();
        let free: Vec<NodeId> = (0..machine.node_count())
            .filter(|&at| at == 0 || dice.below(3) > 0)
            .take(13)
            .map(NodeId)
            .collect();
        let address =
            |at: usize| machine.metric().address(Location { node: free[at], core: CoreId(0) });
        let sum = |set: u32| {
            let pairs = (0..free.len())
                .flat_map(|b| (0..b).map(move |a| (a, b)))
                .filter(|(a, b)| set >> a & set >> b & 1 == 1);
            pairs.map(|(a, b)| machine.metric().distance(address(a), address(b))).sum::<f64>()
        };
        let count = dice.from(1, free.len() as u32);
        let best = (0..1u32 << free.len())
            .filter(|set| set.count_ones() == count)
            .map(sum)
            .fold(f64::INFINITY, f64::min);
        let chosen = select(
            &machine,
            &Allocation::of(&machine, free.clone()),
            count as usize,
            &StepBudget::new(&Control::default()),
        )
        .unwrap()
        .unwrap();
        let set = chosen.nodes.iter().map(|node| 1 << free.binary_search(node).unwrap()).sum();
        assert_eq!((chosen.distance_sum, sum(set)), (best, best), "seed {seed}");
    }
}
