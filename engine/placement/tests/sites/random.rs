//! Seeded machines, with distances straight from their definition.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand_mt::Mt;
use rankwise_topology::{
    Allocation, Cluster, CoreId, Dimension, Hosts, Location, Machine, Network, Node, NodeId,
    NodeLevel, Region, Switch, SwitchGraph, Threads, Torus, hostlist,
};

pub(crate) struct Dice(Mt);

impl Dice {
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.0.next_u32() % bound
    }

    pub(crate) fn from(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(most + 1 - least)
    }
}

pub(crate) fn seeds(usual: u32) -> impl Iterator<Item = (u32, Dice)> {
    let count = std::env::var("PROPTEST_CASES").map_or(usual, |cases| cases.parse().unwrap());
    (0..count).map(|seed| (seed, Dice(Mt::new(seed))))
}

/// A machine, with what its distances follow from.
pub(crate) struct Site {
    pub(crate) cluster: Cluster,
    /// Each switch's cost, and the hosts below it.
    pub(crate) switches: Vec<(f64, BTreeSet<String>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Switches with one parent each, or several alike.
    Tree,
    Tangle,
    Torus,
}

impl Site {
    pub(crate) fn new(dice: &mut Dice, shape: Shape, size: u32, most_cores: u32) -> Self {
        let (network, hosts, switches) =
            if shape == Shape::Torus { torus(dice, size) } else { switches(dice, shape, size) };
        let mut others = [Vec::new(), Vec::new(), Vec::new()];
        let kinds = dice.from(1, 3);
        (0..hosts.count()).for_each(|at| others[dice.below(kinds) as usize].push(hosts.name(at)));
        let lists: Vec<String> = others[1..]
            .iter()
            .filter(|own| !own.is_empty())
            .map(|own| hostlist::write(own))
            .collect();
        let others = lists.iter().map(|list| (list.as_str(), node(dice, most_cores))).collect();
        Self {
            cluster: Cluster::new(vec![(network, hosts)], node(dice, most_cores), others).unwrap(),
            switches,
        }
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.cluster.parts()[0]
    }

    fn between(&self, a: NodeId, b: NodeId) -> f64 {
        if let Network::Torus(torus) = self.machine().network() {
            let hops = |(d, dimension): (usize, &Dimension)| {
                dimension.hops(torus.coordinate(a, d), torus.coordinate(b, d))
            };
            return torus.hop_cost()
                * f64::from(torus.dimensions().iter().enumerate().map(hops).sum::<u32>());
        }
        let [a, b] = [a, b].map(|node| self.machine().host_name(node));
        let above =
            self.switches.iter().filter(|(_, below)| below.contains(&a) && below.contains(&b));
        above.map(|switch| switch.0).fold(f64::INFINITY, f64::min)
    }

    pub(crate) fn distance(&self, a: Location, b: Location) -> f64 {
        if a.node != b.node {
            return self.between(a.node, b.node);
        }
        let [sockets, cores] = self.machine().node(a.node).levels() else { unreachable!() };
        let ends = cores
            .counts
            .iter()
            .scan(0, |end, count| Some(std::mem::replace(end, *end + count) + count));
        let is_parted = ends.into_iter().any(|end| (a.core.0 < end) != (b.core.0 < end));
        if is_parted { sockets.cost } else { cores.cost }
    }

    pub(crate) fn sum(&self, nodes: &[NodeId]) -> f64 {
        (0..nodes.len()).flat_map(|b| (0..b).map(move |a| self.between(nodes[a], nodes[b]))).sum()
    }

    pub(crate) fn some_nodes(&self, dice: &mut Dice) -> Allocation {
        let mut nodes = Allocation::whole(self.machine());
        let gaps = (dice.below(2) * dice.0.next_u32()) & dice.0.next_u32();
        let first = nodes.nodes().next();
        nodes.retain(|node| Some(node) == first || gaps >> (node.0 % 32) & 1 == 0);
        nodes
    }
}

type Wired = (Network, Hosts, Vec<(f64, BTreeSet<String>)>);

fn switches(dice: &mut Dice, shape: Shape, size: u32) -> Wired {
    let mut all = Vec::new();
    let mut below = Vec::<(f64, BTreeSet<String>)>::new();
    let mut tops = Vec::new();
    let mut count = 0;
    while count < size {
        let first = if shape == Shape::Tangle && dice.below(4) == 0 {
            count.saturating_sub(1)
        } else {
            count
        };
        count += dice.from(1, 1 + size.isqrt());
        let cost = f64::from(dice.from(8, 12));
        let hosts: Vec<_> = (first..count).map(|at| format!("h{at}")).collect();
        tops.push(all.len());
        all.push(Switch {
            name: format!("s{}", all.len()),
            nodes: hosts.join(","),
            cost: Some(cost),
            ..Default::default()
        });
        below.push((cost, hosts.into_iter().collect()));
    }
    while tops.len() > 1 && dice.below(12) > 0 {
        let mut children: Vec<usize> = (0..dice.from(1, 4).min(tops.len() as u32))
            .map(|_| tops.swap_remove(dice.below(tops.len() as u32) as usize))
            .collect();
        children.extend(
            (shape == Shape::Tangle && dice.below(2) == 0)
                .then(|| dice.below(all.len() as u32) as usize),
        );
        let cost = children.iter().map(|&child| below[child].0).fold(0.0, f64::max)
            + f64::from(dice.below(20));
        let (names, hosts): (Vec<_>, Vec<_>) =
            children.iter().map(|&child| (all[child].name.clone(), below[child].1.clone())).unzip();
        tops.push(all.len());
        for _ in 0..dice.from(1, 2) {
            all.push(Switch {
                name: format!("s{}", all.len()),
                switches: names.join(","),
                cost: Some(cost),
                ..Default::default()
            });
            below.push((cost, hosts.iter().flatten().cloned().collect()));
        }
    }
    let (graph, hosts) = SwitchGraph::new(&all).unwrap();
    assert!(shape != Shape::Tree || graph.is_tree());
    (Network::Switches(Arc::new(graph)), Hosts::named(hosts).unwrap(), below)
}

fn torus(dice: &mut Dice, size: u32) -> Wired {
    let first = dice.from(1, 4);
    let second = dice.from(1, 1 + size.isqrt());
    let extents = [first, second, size.div_ceil(first * second)];
    let torus = Torus::new(
        extents.map(|extent| Dimension { extent, wraps: dice.below(3) > 0 }).into(),
        10.0,
    )
    .unwrap();
    let holes = dice.below(2);
    let place = |at| (0..3).map(|d| torus.coordinate(NodeId(at), d)).collect();
    let region = |at| Region { anchor: place(at), extents: vec![1; 3], hosts: format!("h{at}") };
    let regions: Vec<Region> = (0..torus.node_count())
        .filter(|&at| at == 0 || holes * dice.below(6) != 1)
        .map(region)
        .collect();
    let hosts = Hosts::in_regions(&torus, &regions, &mut Default::default()).unwrap();
    (Network::Torus(torus), hosts, Vec::new())
}

fn node(dice: &mut Dice, most_cores: u32) -> Node {
    let sockets = dice.from(1, most_cores.min(2));
    let even = dice.from(1, most_cores.div_ceil(2));
    let counts: Vec<u32> =
        (0..sockets).map(|_| if dice.below(3) == 0 { dice.from(1, even) } else { even }).collect();
    let reserved = Vec::from_iter(
        (counts[0] > 1 && dice.below(3) == 0).then(|| CoreId(dice.below(counts[0]))),
    );
    let mut level = |name: &str, counts, most| NodeLevel {
        name: name.into(),
        counts,
        cost: dice.from(1, most).into(),
    };
    Node::new(
        vec![level("socket", vec![sockets], 11), level("core", counts, 3)],
        Threads::Each(1),
        reserved,
    )
    .unwrap()
}
