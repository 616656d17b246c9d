//! The mapper's promises, and node selection, on uneven switches, tori with empty places, and nodes
//! that differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand_mt::Mt;
use rankwise_placement::*;
use rankwise_topology::{
    Allocation, Cluster, CoreId, Dimension, HeldPart, Hierarchy, Hosts, Level, Location, Machine,
    Network, Node, NodeId, NodeLevel, Region, Switch, SwitchGraph, Threads, Torus, hostlist,
};

struct Dice(Mt);

impl Dice {
    fn below(&mut self, bound: u32) -> u32 {
        self.0.next_u32() % bound
    }

    fn from(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(most + 1 - least)
    }
}

fn seeds(usual: u32) -> impl Iterator<Item = (u32, Dice)> {
    let count = std::env::var("PROPTEST_CASES").map_or(usual, |cases| cases.parse().unwrap());
    (0..count).map(|seed| (seed, Dice(Mt::new(seed))))
}

/// A machine, with what its distances follow from.
struct Site {
    cluster: Cluster,
    /// Each switch's cost, and the hosts below it.
    switches: Vec<(f64, BTreeSet<String>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Switches with one parent each, or several alike.
    Tree,
    Tangle,
    Torus,
}

impl Site {
    fn new(dice: &mut Dice, shape: Shape, size: u32, most_cores: u32) -> Self {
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

    fn machine(&self) -> &Machine {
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

    fn distance(&self, a: Location, b: Location) -> f64 {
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

    fn sum(&self, nodes: &[NodeId]) -> f64 {
        (0..nodes.len()).flat_map(|b| (0..b).map(move |a| self.between(nodes[a], nodes[b]))).sum()
    }

    fn some_nodes(&self, dice: &mut Dice) -> Allocation {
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

/// Random entries, or a shuffled grid.
fn traffic(dice: &mut Dice, most: u32) -> Traffic {
    let mut builder = TrafficBuilder::new(false);
    let ranks = if dice.below(2) == 0 { most } else { dice.from(1, most) };
    let width = dice.from(1, ranks.isqrt());
    let is_grid = dice.below(2) == 0;
    let shift = dice.below(ranks);
    let ranks = if is_grid { ranks / width * width } else { ranks };
    for rank in 0..ranks {
        let (partners, bytes) = match is_grid {
            true => ([rank / width * width + (rank + 1) % width, (rank + width) % ranks], 7),
            false => ([dice.below(ranks), dice.below(ranks)], dice.below(1000)),
        };
        partners.iter().for_each(|to| {
            builder
                .add(Rank((rank + shift) % ranks), Rank((to + shift) % ranks), bytes.into())
                .unwrap()
        });
    }
    builder.build(ranks).unwrap()
}

/// Gives the nodes held parts, and lists the cores and the most ranks that each is then open to.
fn hold(
    site: &Site,
    dice: &mut Dice,
    width: u32,
) -> (Allocation, Vec<(NodeId, Vec<CoreId>, usize)>) {
    let nodes = site.some_nodes(dice);
    let mut held_parts = Vec::new();
    let mut open = Vec::new();
    let is_shared = dice.below(2) == 0;
    for node in nodes.nodes() {
        let mut cores: Vec<CoreId> = site.machine().node(node).open_cores().collect();
        let mut held_part = HeldPart::default();
        if is_shared && dice.below(2) == 0 {
            cores.retain(|_| dice.below(4) > 0);
            held_part.cores = Some(cores.clone());
        }
        let most = cores.len() as u32 / width;
        held_part.tasks = (is_shared && dice.below(3) == 0).then(|| dice.from(most / 2, most));
        open.push((node, cores, held_part.tasks.unwrap_or(most) as usize));
        held_parts.extend(is_shared.then_some((vec![node], held_part)));
    }
    (nodes.with_held_parts(held_parts), open)
}

fn cost(site: &Site, traffic: &Traffic, at: &[Location]) -> f64 {
    let each = traffic
        .entries()
        .map(|(src, dst, bytes)| bytes * site.distance(at[src.0 as usize], at[dst.0 as usize]));
    each.sum::<f64>() * if traffic.is_symmetric() { 2.0 } else { 1.0 }
}

/// Runs `check` on a job for each seed that gives one with room.
fn jobs(
    count: u32,
    sizes: (u32, u32, u32),
    check: impl Fn(u32, &Site, &Job, &Traffic, &dyn Fn(&Outcome)),
) {
    let mut checked = 0;
    for (seed, mut dice) in seeds(count) {
        let shape = [Shape::Tree, Shape::Tangle, Shape::Torus][seed as usize % 3];
        let size = dice.from(2, sizes.0);
        let site = Site::new(&mut dice, shape, size, sizes.1);
        let width = if dice.below(4) == 0 { 2 } else { 1 };
        let (allocation, open) = hold(&site, &mut dice, width);
        let room: usize = open.iter().map(|node| node.2).sum();
        let traffic = traffic(&mut dice, sizes.2.min(room as u32).max(1));
        let spec = JobSpec {
            nodes: NodeChoice::Listed(Nodes::in_one_part(0, allocation)),
            width: Width::Cores(width),
            fill: [Fill::Spread, Fill::Pack][seed as usize / 3 % 2],
            ..JobSpec::whole(&site.cluster)
        };
        let job = match spec.resolve(&traffic, &Control::default()) {
            Ok(resolved) => resolved.job,
            Err(error) => {
                assert!(room == 0 || error.to_string().contains("island"), "seed {seed}: {error}");
                continue;
            }
        };
        let is_sound = |outcome: &Outcome| {
            let at = outcome.placement.locations();
            let score = &outcome.score;
            for (node, cores, most) in &open {
                let own: Vec<&[CoreId]> =
                    at.iter().filter(|at| at.node == *node).map(|&at| job.cores_at(at)).collect();
                let used: BTreeSet<&CoreId> =
                    own.iter().copied().flatten().filter(|core| cores.contains(core)).collect();
                assert!(
                    own.len() <= *most && used.len() == own.len() * width as usize,
                    "seed {seed}"
                );
            }
            assert!(
                at.len() as u32 == traffic.rank_count()
                    && at.iter().all(|at| open.iter().any(|node| node.0 == at.node))
            );
            let default = cost(&site, &traffic, job.default_order().locations());
            assert_eq!(
                (score.cost, score.default_cost),
                (cost(&site, &traffic, at), default),
                "seed {seed}"
            );
            assert!(
                score.lower_bound <= score.cost && score.cost.is_finite(),
                "seed {seed}: {score:?}"
            );
            assert_eq!(
                score.shares.iter().map(|share| share.bytes).sum::<f64>(),
                traffic.total_bytes(),
                "seed {seed}"
            );
        };
        check(seed, &site, &job, &traffic, &is_sound);
        checked += 1;
    }
    assert!(checked > count / 2);
}

fn run(
    job: &Job,
    algorithm: Algorithm,
    objective: Objective,
    effort: Effort,
) -> Result<Outcome, Error> {
    place(job, Options { algorithm, objective, effort, seed: 1 }, &Control::default())
}

#[test]
fn every_mapper_is_valid_and_truthful() {
    jobs(300, (60, 10, 250), |seed, _, job, _, is_sound| {
        let effort = if seed % 10 == 0 { Effort::Default } else { Effort::Fast };
        let auto = || run(job, Algorithm::Auto, Objective::Cost, effort).unwrap();
        let outcome = auto();
        is_sound(&outcome);
        assert!(outcome.score.cost <= outcome.score.default_cost);
        assert_eq!(
            score(job, &outcome.placement, &Control::default()).as_ref(),
            Ok(&outcome.score),
            "seed {seed}"
        );
        is_sound(&run(job, Algorithm::TreeMatch, Objective::Cost, effort).unwrap());
        if seed % 5 == 0 {
            assert_eq!(on_threads(1, auto).unwrap(), outcome, "seed {seed}");
            match run(job, Algorithm::Auto, Objective::Congestion, Effort::Fast) {
                Ok(calm) => is_sound(&calm),
                Err(error) => {
                    assert!(
                        seed % 3 == 1 && error.to_string().contains("form no tree"),
                        "seed {seed}: {error}"
                    )
                }
            }
        }
    });
}

#[test]
fn the_bound_is_never_above_the_optimum() {
    jobs(600, (4, 4, 4), |seed, _, job, _, is_sound| {
        // `auto` solves so small a job outright, and TreeMatch shows the bound that a large one
        // would get.
        let [best, bounded] = [Algorithm::Auto, Algorithm::TreeMatch]
            .map(|how| run(job, how, Objective::Cost, Effort::Fast).unwrap());
        is_sound(&best);
        assert!(bounded.score.lower_bound <= best.score.cost, "seed {seed}");
    });
}

#[test]
fn switches_and_a_regular_tree_of_the_same_shape_do_as_well() {
    let level = |count, cost| Level { name: "level".into(), count, cost };
    let cores = || Hierarchy::node(vec![level(2, 2.0), level(4, 1.0)]).unwrap();
    let tree = Hierarchy::network(vec![level(4, 40.0), level(8, 20.0)]).unwrap();
    let leaf = |at: u32| Switch {
        name: format!("l{at}"),
        nodes: format!("n[{}-{}]", 8 * at, 8 * at + 7),
        ..Default::default()
    };
    let spine = |at: u32| Switch {
        name: format!("s{at}"),
        switches: "l[0-3]".into(),
        ..Default::default()
    };
    let (graph, _) =
        SwitchGraph::new(&(0..4).map(leaf).chain((0..3).map(spine)).collect::<Vec<_>>()).unwrap();
    let machines = [Network::Tree(tree), Network::Switches(Arc::new(graph))]
        .map(|net| Machine::new(net, cores(), None).unwrap());
    for (seed, mut dice) in seeds(12) {
        let traffic = traffic(&mut dice, 256);
        let [regular, wired] = machines.each_ref().map(|machine| {
            let job =
                Job::new(machine, &traffic, Allocation::whole(machine), Hybrid::default()).unwrap();
            run(&job, Algorithm::Auto, Objective::Cost, Effort::Fast).unwrap().score
        });
        assert_eq!(
            (wired.cost, wired.lower_bound),
            (regular.cost, regular.lower_bound),
            "seed {seed}"
        );
    }
}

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

#[test]
fn a_placement_in_blocks_is_valid_and_truthful_and_keeps_each_nodes_ranks_consecutive() {
    let gained = std::cell::Cell::new(0);
    jobs(200, (30, 10, 120), |seed, site, job, _, is_sound| {
        let in_blocks = |order| {
            place_in_blocks(
                job,
                order,
                Options { effort: Effort::Fast, ..Default::default() },
                &Control::default(),
            )
            .unwrap()
        };
        let [any, sorted] = [NodeOrder::Any, NodeOrder::Sorted].map(in_blocks);
        let hosts = |outcome: &Outcome| {
            let blocks = outcome.placement.locations().chunk_by(|a, b| a.node == b.node);
            blocks.map(|block| site.machine().host_name(block[0].node)).collect::<Vec<_>>()
        };
        for outcome in [&any, &sorted] {
            is_sound(outcome);
            assert_eq!(hosts(outcome).len(), outcome.placement.node_count(), "seed {seed}");
        }
        let mut by_name = hosts(&sorted);
        hostlist::sort(&mut by_name);
        assert_eq!(hosts(&sorted), by_name, "seed {seed}");
        assert!(any.score.cost <= any.score.default_cost, "seed {seed}");
        assert_eq!(on_threads(1, || in_blocks(NodeOrder::Any)).unwrap(), any, "seed {seed}");
        gained.set(gained.get() + u32::from(any.score.cost < any.score.default_cost));
    });
    assert!(gained.get() > 50, "{gained:?}");
}
