//! Counts of ranks per node, wide ranks, reserved cores and both fills, against brute force.

use rand_mt::Mt;
use rankwise_placement::*;
use rankwise_topology::{
    Allocation, CoreId, Hierarchy, Level, Location, Machine, Network, Node, NodeId, NodeLevel,
    Threads,
};

fn machine(nodes: u32, levels: Vec<(Vec<u32>, f64)>, reserved: Vec<CoreId>) -> Machine {
    let network =
        Hierarchy::network(vec![Level { name: "node".into(), count: nodes, cost: 20.0 }]).unwrap();
    let levels =
        levels.into_iter().map(|(counts, cost)| NodeLevel { name: "level".into(), counts, cost });
    let node = Node::new(levels.collect(), Threads::Each(1), reserved).unwrap();
    Machine::new(Network::Tree(network), node, None).unwrap()
}

fn traffic(ranks: u32, entries: impl Iterator<Item = (u32, u32, f64)>) -> Traffic {
    let mut builder = TrafficBuilder::new(false);
    entries.for_each(|(src, dst, bytes)| builder.add(Rank(src), Rank(dst), bytes).unwrap());
    builder.build(ranks).unwrap()
}

/// Whether no rank could move between two members of any level and bring both nearer to their
/// proportions.
fn is_in_proportion(node: &Node, level: usize, usable: &[CoreId], chosen: &[CoreId]) -> bool {
    if level == node.levels().len() {
        return true;
    }
    let members = usable.chunk_by(|&a, &b| node.member(level, a) == node.member(level, b));
    let mut excesses = Vec::new();
    for member in members {
        let own: Vec<CoreId> =
            chosen.iter().copied().filter(|core| member.contains(core)).collect();
        if !is_in_proportion(node, level + 1, member, &own) {
            return false;
        }
        excesses.push((own.len() * usable.len()) as i64 - (chosen.len() * member.len()) as i64);
    }
    excesses.iter().max().unwrap() - excesses.iter().min().unwrap() <= usable.len() as i64
}

struct Case {
    machine: Machine,
    traffic: Traffic,
    hybrid: Hybrid,
    usable: Vec<CoreId>,
    /// The sets of first cores that the fill allows a full node.
    full_nodes: Vec<Vec<CoreId>>,
}

impl Case {
    fn random(seed: u32) -> Self {
        let mut random = Mt::new(seed);
        let mut from = |least: u32, most: u32| least + random.next_u32() % (most + 1 - least);
        let sockets = from(2, 3);
        let mut levels = vec![(vec![sockets], f64::from(from(1, 9)))];
        if sockets == 2 && from(0, 1) == 0 {
            levels.push((vec![2], f64::from(from(1, 4))));
            levels.push(((0..4).map(|_| from(1, 2)).collect(), 1.0));
        } else {
            levels.push((
                (0..sockets).map(|_| from(1, 6 - sockets)).collect(),
                f64::from(from(1, 2)),
            ));
        }
        let cores: u32 = levels[levels.len() - 1].0.iter().sum();
        let reserved = (1..cores).filter(|_| from(0, 5) == 0).map(CoreId).collect();
        let machine = machine(from(1, 2), levels, reserved);
        let node = machine.node(NodeId(0));
        let usable: Vec<CoreId> = node.open_cores().collect();

        let width = [1, 1, 2, 3][from(0, 3) as usize].min(usable.len() as u32);
        let count = from(1, usable.len() as u32 / width);
        let fill = [Fill::Spread, Fill::Pack][seed as usize % 2];
        let ranks = (count * machine.node_count()).min(from(2, 5));
        let entries: Vec<_> = (0..2 * ranks)
            .map(|_| (from(0, ranks - 1), from(0, ranks - 1), from(1, 9).into()))
            .collect();

        let is_free = fill == Fill::Pack || (count * width) as usize == usable.len();
        let subset = |bits: u32| {
            (0..usable.len()).filter(|at| bits >> at & 1 == 1).map(|at| usable[at]).collect()
        };
        let subsets =
            (0..1u32 << usable.len()).filter(|bits| bits.count_ones() == count).map(subset);
        let full_nodes = subsets
            .filter(|set: &Vec<_>| is_free || is_in_proportion(node, 0, &usable, set))
            .collect();
        let hybrid =
            Hybrid { ranks_per_node: Some(count), cores_per_rank: width, fill, gpus: None };
        Self { traffic: traffic(ranks, entries.into_iter()), machine, hybrid, usable, full_nodes }
    }

    fn cost(&self, at: &[Location]) -> f64 {
        let metric = self.machine.metric();
        let address = |rank: Rank| metric.address(at[rank.0 as usize]);
        let one_way: f64 = self
            .traffic
            .entries()
            .map(|(a, b, bytes)| bytes * metric.distance(address(a), address(b)))
            .sum();
        if self.traffic.is_symmetric() { 2.0 * one_way } else { one_way }
    }

    fn obeys_fill(&self, at: &[Location]) -> bool {
        (0..self.machine.node_count()).all(|node| {
            let mut own = at.iter().filter(|at| at.node == NodeId(node));
            self.full_nodes.iter().any(|set| own.clone().all(|at| set.contains(&at.core)))
                || own.next().is_none()
        })
    }

    /// The least cost of all the placements that start with `placed` and obey the fill.
    fn optimum(&self, placed: &mut Vec<Location>) -> f64 {
        if placed.len() == self.traffic.rank_count() as usize {
            return self.cost(placed);
        }
        let width = self.hybrid.cores_per_rank as usize;
        let index = |core: CoreId| self.usable.binary_search(&core).unwrap();
        let mut least = f64::INFINITY;
        for node in (0..self.machine.node_count()).map(NodeId) {
            for &core in &self.usable[..=self.usable.len() - width] {
                let is_free = placed
                    .iter()
                    .all(|at| at.node != node || index(at.core).abs_diff(index(core)) >= width);
                placed.push(Location { node, core });
                if is_free && self.obeys_fill(placed) {
                    least = least.min(self.optimum(placed));
                }
                placed.pop();
            }
        }
        least
    }
}

#[test]
fn no_placement_that_obeys_the_fill_beats_the_bound_or_one_called_optimal() {
    let cases = std::env::var("PROPTEST_CASES").map_or(400, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let case = Case::random(seed);
        let job =
            Job::new(&case.machine, &case.traffic, Allocation::whole(&case.machine), case.hybrid)
                .unwrap();
        let optimum = case.optimum(&mut Vec::new());
        // `auto` solves so small a job outright, and TreeMatch shows the bound that a large one
        // would get.
        let [auto, tree_match] = [Algorithm::Auto, Algorithm::TreeMatch].map(|algorithm| {
            place(&job, Options { algorithm, ..Default::default() }, &Control::default()).unwrap()
        });
        for Outcome { placement, score, .. } in [&auto, &tree_match] {
            assert_eq!(score.cost, case.cost(placement.locations()), "seed {seed}");
            assert!(
                score.lower_bound <= optimum && (!score.optimal || score.cost <= optimum),
                "seed {seed}: {score:?}"
            );
        }
        assert!(auto.score.cost <= auto.score.default_cost, "seed {seed}");
        assert_eq!(
            score(&job, &auto.placement, &Control::default()).unwrap(),
            auto.score,
            "seed {seed}"
        );
        if case.hybrid.cores_per_rank == 1 {
            assert_eq!((auto.score.cost, auto.score.optimal), (optimum, true), "seed {seed}");
            for placement in [&auto.placement, &tree_match.placement, &job.default_order()] {
                assert!(case.obeys_fill(placement.locations()), "seed {seed}: {placement:?}");
            }
        }
    }
}

/// Groups of 24 ranks that talk only among themselves, 48 to a node of two sockets of 32 cores.
fn place_groups(fill: Fill, objective: Objective) -> Outcome {
    let machine = machine(4, vec![(vec![2], 3.0), (vec![32], 1.0)], Vec::new());
    let pairs = (0..192).flat_map(|a| (0..a).map(move |b| (a, b)));
    let traffic = traffic(192, pairs.filter(|(a, b)| a % 8 == b % 8).map(|(a, b)| (a, b, 1.0)));
    let hybrid = Hybrid { ranks_per_node: Some(48), cores_per_rank: 1, fill, gpus: None };
    let job = Job::new(&machine, &traffic, Allocation::whole(&machine), hybrid).unwrap();
    place(&job, Options { objective, ..Default::default() }, &Control::default()).unwrap()
}

#[test]
fn a_large_job_gets_a_socket_for_each_group_under_either_fill() {
    for fill in [Fill::Spread, Fill::Pack] {
        for objective in [Objective::Cost, Objective::Congestion] {
            let score = place_groups(fill, objective).score;
            assert_eq!((score.cost, score.optimal), (f64::from(8 * 24 * 23 / 2), true), "{fill:?}");
        }
    }
}

#[test]
fn a_placement_that_ignores_the_fill_is_scored_against_all_placements() {
    let machine = machine(1, vec![(vec![2], 3.0), (vec![4], 1.0)], Vec::new());
    let traffic = traffic(4, (0..4).map(|rank| (rank, (rank + 1) % 4, 1.0)));
    let hybrid = Hybrid { ranks_per_node: Some(4), ..Default::default() };
    let job = Job::new(&machine, &traffic, Allocation::whole(&machine), hybrid).unwrap();
    let scored = |cores: [u32; 4]| {
        let placement = job
            .placement(cores.map(|core| Location { node: NodeId(0), core: CoreId(core) }).into());
        let score = score(&job, &placement.unwrap(), &Control::default()).unwrap();
        (score.cost, score.lower_bound, score.optimal)
    };
    assert_eq!(scored([2, 3, 6, 7]), (8.0, 8.0, true));
    assert_eq!(scored([0, 1, 2, 3]), (4.0, 4.0, true));
    assert_eq!(scored([0, 1, 2, 4]), (8.0, 4.0, false));
}
