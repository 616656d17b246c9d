//! A placement is valid, its cost is true and no worse than the default order, and threads do not
//! change it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rankwise_placement::*;
use rankwise_topology::{
    Allocation, CoreId, Dimension, Hierarchy, Level, Location, Machine, Network, NodeId, Torus,
};

/// A job in plain numbers, with distances straight from their definition.
#[derive(Clone, Debug)]
struct Case {
    /// Count and cost of each level of a tree, or the extents of a torus.
    network: Vec<(u32, f64)>,
    /// For a torus: which dimensions wrap, and the cost of a hop.
    torus: Option<(Vec<bool>, f64)>,
    node: Vec<(u32, f64)>,
    nodes: Vec<u32>,
    ranks: u32,
    entries: Vec<(u32, u32, f64)>,
}

fn size(levels: &[(u32, f64)]) -> u32 {
    levels.iter().map(|level| level.0).product()
}

impl Case {
    fn distance(&self, a: Location, b: Location) -> f64 {
        let same_node = a.node == b.node;
        let (levels, mut x, mut y) = if same_node {
            (&self.node, a.core.0, b.core.0)
        } else {
            (&self.network, a.node.0, b.node.0)
        };
        let mut distance = 0.0;
        for (index, &(count, cost)) in levels.iter().enumerate().rev() {
            let gap = (x % count).abs_diff(y % count);
            match self.torus.as_ref().filter(|_| !same_node) {
                Some((wraps, hop)) => {
                    distance +=
                        hop * f64::from(if wraps[index] { gap.min(count - gap) } else { gap })
                }
                None if gap > 0 => distance = cost,
                None => {}
            }
            x /= count;
            y /= count;
        }
        distance
    }

    fn cost(&self, at: &[Location]) -> f64 {
        self.entries
            .iter()
            .map(|&(src, dst, bytes)| bytes * self.distance(at[src as usize], at[dst as usize]))
            .sum()
    }

    /// Walks each route digit by digit. A link is known by its level or dimension, its place and
    /// its way.
    fn busiest_link(&self, at: &[Location]) -> f64 {
        let mut loads = std::collections::HashMap::<_, f64>::new();
        for &(src, dst, bytes) in &self.entries {
            let mut here = at[src as usize].node.0;
            let goal = at[dst as usize].node.0;
            for (index, &(count, _)) in self.network.iter().enumerate() {
                let span = size(&self.network[index + 1..]);
                let mut cross =
                    |place, way| *loads.entry((index, place, way)).or_default() += bytes;
                match &self.torus {
                    None if here / span == goal / span => {}
                    None => [(here / span, true), (goal / span, false)]
                        .into_iter()
                        .for_each(|(end, up)| cross(end, up)),
                    Some((wraps, _)) => {
                        let mut x = here / span % count;
                        let y = goal / span % count;
                        let plus = (y > x) != (wraps[index] && x.abs_diff(y) > count / 2);
                        while x != y {
                            cross(here, plus);
                            let next = (x + if plus { 1 } else { count - 1 }) % count;
                            here = here - x * span + next * span;
                            x = next;
                        }
                    }
                }
            }
        }
        loads.into_values().fold(0.0, f64::max)
    }

    fn cores(&self) -> Vec<Location> {
        let cores = |&node| {
            (0..size(&self.node))
                .map(move |core| Location { node: NodeId(node), core: CoreId(core) })
        };
        self.nodes.iter().flat_map(cores).collect()
    }

    fn with_job<T>(&self, hybrid: (Option<u32>, u32), run: impl FnOnce(&Job) -> T) -> T {
        let levels = |of: &[(u32, f64)]| {
            of.iter().map(|&(count, cost)| Level { name: "level".into(), count, cost }).collect()
        };
        let network = match &self.torus {
            Some((wraps, hop)) => {
                let dimensions = self
                    .network
                    .iter()
                    .zip(wraps)
                    .map(|(level, &wraps)| Dimension { extent: level.0, wraps });
                Network::Torus(Torus::new(dimensions.collect(), *hop).unwrap())
            }
            None => Network::Tree(Hierarchy::network(levels(&self.network)).unwrap()),
        };
        let machine =
            Machine::new(network, Hierarchy::node(levels(&self.node)).unwrap(), None).unwrap();
        let mut builder = TrafficBuilder::new(false);
        self.entries
            .iter()
            .for_each(|&(src, dst, bytes)| builder.add(Rank(src), Rank(dst), bytes).unwrap());
        let traffic = builder.build(self.ranks).unwrap();
        let hostlist: String = self.nodes.iter().map(|node| format!("n{node},")).collect();
        let allocation = Allocation::from_hostlist(&machine, &hostlist).unwrap();
        run(&Job::new(
            &machine,
            &traffic,
            allocation,
            Hybrid { ranks_per_node: hybrid.0, cores_per_rank: hybrid.1, ..Default::default() },
        )
        .unwrap())
    }

    fn place(&self, options: Options) -> Outcome {
        self.with_job((None, 1), |job| place(job, options, &Control::default()).unwrap())
    }

    /// The traffic is built on the threads too.
    fn place_on(&self, threads: usize, options: Options) -> Outcome {
        on_threads(threads, || self.place(options)).unwrap()
    }

    /// Whole numbers throughout, so every sum is exact.
    #[track_caller]
    fn check(&self, outcome: &Outcome) {
        let at = outcome.placement.locations();
        let cores = self.cores();
        let score = &outcome.score;
        let used: std::collections::BTreeSet<_> =
            at.iter().filter(|core| cores.binary_search(core).is_ok()).collect();
        assert_eq!((at.len(), used.len()), (self.ranks as usize, self.ranks as usize));
        assert_eq!((score.cost, score.default_cost), (self.cost(at), self.cost(&cores)));
        assert!(
            score.lower_bound <= score.cost && score.optimal == (score.lower_bound == score.cost)
        );
        let total: f64 =
            self.entries.iter().filter(|entry| entry.0 != entry.1).map(|entry| entry.2).sum();
        assert_eq!(score.shares.iter().map(|share| share.bytes).sum::<f64>(), total);
    }

    fn optimum(&self, cores: &mut [Location], placed: usize) -> f64 {
        if placed == self.ranks as usize {
            return self.cost(cores);
        }
        let with = |next| {
            cores.swap(placed, next);
            let cost = self.optimum(cores, placed + 1);
            cores.swap(placed, next);
            cost
        };
        (placed..self.cores().len()).map(with).fold(f64::INFINITY, f64::min)
    }
}

/// Costs fall inwards if `sane`, and are otherwise anything.
fn machine(widest: u32, most_nodes: usize, sane: bool) -> impl Strategy<Value = Case> {
    let levels = |depth| prop::collection::vec((1..=widest, (0..30u32).prop_map(f64::from)), depth);
    let torus =
        prop::option::of((prop::collection::vec(any::<bool>(), 4), (0..30u32).prop_map(f64::from)));
    (levels(1..5), torus, levels(0..3), prop::option::of(any::<u64>())).prop_map(
        move |(mut network, mut torus, mut node, holes)| {
            if sane {
                let mut cost = 0.0;
                for level in node.iter_mut().rev().chain(network.iter_mut().rev()) {
                    cost += 1.0 + level.1;
                    level.1 = cost;
                }
                torus.iter_mut().for_each(|torus| torus.1 = network[network.len() - 1].1);
            }
            let kept =
                |node: &u32| *node == 0 || holes.is_none_or(|holes| holes >> (node % 64) & 1 == 1);
            let nodes = (0..size(&network)).filter(kept).take(most_nodes).collect();
            Case { network, torus, node, nodes, ranks: 0, entries: Vec::new() }
        },
    )
}

/// Random traffic, or a grid in which some axes are rings or cliques.
fn traffic(ranks: u32) -> impl Strategy<Value = (u32, Vec<(u32, u32, f64)>)> {
    let bytes = || prop_oneof![0..10u32, 0..1_000_000u32].prop_map(f64::from);
    let random = prop::collection::vec((0..ranks, 0..ranks, bytes()), 0..=4 * ranks as usize);
    let grid = (prop::collection::vec((2..9u32, 0..4u8, bytes()), 1..5), any::<u64>()).prop_map(
        move |(axes, seed)| {
            let mut count = 1;
            let mut entries = Vec::<(u32, u32, f64)>::new();
            for (length, kind, bytes) in
                axes.into_iter().map(|(length, kind, bytes)| (length, kind, bytes + 1.0))
            {
                let length = length.min(ranks / count);
                let joined =
                    |a: u32, b: u32| b == a + 1 || (kind == 1 && b == a + length - 1) || kind == 2;
                entries = (0..length)
                    .flat_map(|x| {
                        entries.iter().map(move |e| (e.0 + x * count, e.1 + x * count, e.2))
                    })
                    .collect();
                for (a, b) in (0..length)
                    .flat_map(|b| (0..b).map(move |a| (a, b)))
                    .filter(|&(a, b)| joined(a, b))
                {
                    entries
                        .extend((0..count).map(|rest| (rest + a * count, rest + b * count, bytes)));
                }
                count *= length;
            }
            let mut label: Vec<u32> = (0..count).collect();
            label.sort_by_key(|&rank| {
                (u64::from(rank + 1).wrapping_mul(seed | 1) >> 7)
                    .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            });
            (
                count,
                entries
                    .into_iter()
                    .map(|(a, b, bytes)| (label[a as usize], label[b as usize], bytes))
                    .collect(),
            )
        },
    );
    prop_oneof![random.prop_map(move |entries| (ranks, entries)), grid]
}

fn case(machine: impl Strategy<Value = Case>, most_ranks: u32) -> impl Strategy<Value = Case> {
    machine.prop_flat_map(move |case| {
        let most = most_ranks.min(case.cores().len() as u32);
        let filled = prop_oneof![Just(most), 1..=most].prop_flat_map(traffic);
        filled.prop_map(move |(ranks, entries)| Case { ranks, entries, ..case.clone() })
    })
}

fn any_case(most_ranks: u32) -> impl Strategy<Value = Case> {
    case(prop_oneof![3 => machine(6, 400, true), 1 => machine(6, 400, false)], most_ranks)
}

fn tiny_case(sane: bool) -> impl Strategy<Value = Case> {
    case(
        machine(3, 9, sane).prop_filter("few cores", |case| (3..=9).contains(&case.cores().len())),
        6,
    )
}

fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    }
}

fn fast(seed: u64) -> Options {
    Options { effort: Effort::Fast, seed, ..Default::default() }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn auto_is_valid_truthful_and_never_worse_than_the_default_order(case in any_case(300), seed: u64) {
        let outcome = case.place(fast(seed));
        case.check(&outcome);
        prop_assert!(outcome.score.cost <= outcome.score.default_cost);
        let rescored = case.with_job((None, 1), |job| score(job, &job.placement(outcome.placement.locations().into())?, &Control::default()));
        prop_assert_eq!(rescored, Ok(outcome.score));
    }

    #[test]
    fn congestion_is_true_and_never_above_that_of_the_cost_objective(case in any_case(40), seed: u64) {
        let options = Options { objective: Objective::Congestion, ..fast(seed) };
        let calm = case.place_on(3, options);
let cheap = case.place(fast(seed));
        case.check(&calm);
        let loads = calm.lowered.unwrap();
let near = |found: f64, outcome: &Outcome| {
            let expected = case.busiest_link(outcome.placement.locations());
            (found - expected).abs() <= 1e-9 * case.entries.iter().map(|entry| entry.2).sum::<f64>()
        };
        prop_assert!(near(loads.value, &calm) && near(loads.cost_objective, &cheap), "{loads:?}");
        prop_assert!(loads.value <= loads.cost_objective.min(loads.default));
        if seed % 8 == 0 {
            prop_assert_eq!(calm, case.place_on(1, options));
        }
    }

    #[test]
    fn treematch_is_valid_and_truthful(case in any_case(300)) {
        let outcome = case.place(Options { algorithm: Algorithm::TreeMatch, ..fast(0) });
        case.check(&outcome);
        prop_assert_eq!(outcome.construction, Construction::TreeMatch);
    }

    #[test]
    fn the_bound_is_between_the_nearest_distance_and_the_optimum(case in prop_oneof![tiny_case(true), tiny_case(false)]) {
        // `auto` would solve so small a job outright, and hide the bound that large ones get.
        let outcome = case.place(Options { algorithm: Algorithm::TreeMatch, ..fast(0) });
        let mut cores = case.cores();
let bound = outcome.score.lower_bound;
        let pairs = (1..cores.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let nearest = pairs.map(|(a, b)| case.distance(cores[a], cores[b])).fold(f64::INFINITY, f64::min);
        let total: f64 = case.entries.iter().filter(|entry| entry.0 != entry.1).map(|entry| entry.2).sum();
        let machine_is_whole = case.nodes.len() as u32 == size(&case.network);
        prop_assert!(!machine_is_whole || bound >= nearest * total);
        prop_assert!(bound <= case.optimum(&mut cores, 0));
    }

    #[test]
    fn hybrid_ranks_get_adjacent_cores_of_their_own(mut case in any_case(100), width in 1..5u32, limit in 1..9u32) {
        let cores = size(&case.node);
let width = width.min(size(&case.node));
        let limit = limit.min(cores / width);
        case.ranks = case.ranks.min(limit * case.nodes.len() as u32);
        case.entries.retain(|entry| entry.0.max(entry.1) < case.ranks);
        for algorithm in [Algorithm::Auto, Algorithm::TreeMatch] {
            let options = Options { algorithm, ..fast(0) };
            let outcome = case.with_job((Some(limit), width), |job| place(job, options, &Control::default()).unwrap());
            let mut at = outcome.placement.locations().to_vec();
            prop_assert_eq!(outcome.score.cost, case.cost(&at));
            prop_assert!(outcome.score.lower_bound <= outcome.score.cost);
            at.sort();
            for node in at.chunk_by(|a, b| a.node == b.node) {
                prop_assert!(node.len() as u32 <= limit && node[node.len() - 1].core.0 + width <= cores);
                prop_assert!(node.windows(2).all(|pair| pair[0].core.0 + width <= pair[1].core.0));
            }
        }
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn tiny_jobs_get_the_optimum(case in prop_oneof![tiny_case(true), tiny_case(false)]) {
        let outcome = case.place(Options::default());
        case.check(&outcome);
        prop_assert_eq!((outcome.score.cost, outcome.score.optimal), (case.optimum(&mut case.cores(), 0), true));
    }

    #[test]
    fn more_effort_never_costs_more(case in any_case(300), seed: u64) {
        let [less, more] = [Effort::Fast, Effort::Default].map(|effort| case.place(Options { effort, ..fast(seed) }));
        case.check(&more);
        prop_assert!(more.score.cost <= less.score.cost && more.score.lower_bound == less.score.lower_bound);
    }

    #[test]
    fn threads_do_not_change_the_placement(case in any_case(600), seed: u64, threads in 2..6usize) {
        prop_assert_eq!(case.place_on(1, fast(seed)), case.place_on(threads, fast(seed)));
    }
}

/// Large enough to be annealed in several regions and rounds.
fn large(network: &[u32], torus: bool, node: &[(u32, f64)]) -> Case {
    let network: Vec<_> =
        network.iter().zip([40.0, 20.0, 10.0]).map(|(&count, cost)| (count, cost)).collect();
    let ranks = size(&network) * size(node) - 7;
    let entry = |i: u32| {
        (i / 3, (i / 3 + 1 + i.wrapping_mul(2_654_435_761) % 97) % ranks, f64::from(1 + i % 5))
    };
    let nodes = (0..size(&network)).collect();
    let entries = (0..3 * ranks).map(entry).collect();
    Case {
        torus: torus.then(|| (vec![true, false, true], 10.0)),
        network,
        node: node.into(),
        nodes,
        ranks,
        entries,
    }
}

#[test]
fn threads_do_not_change_large_placements() {
    let sockets = [(2, 3.0), (4, 1.0)];
    for case in [
        large(&[17, 16, 16], true, &[]),
        large(&[6, 6, 6], true, &sockets),
        large(&[3, 2, 70], false, &sockets),
    ] {
        let [one, three] =
            [1, 3].map(|threads| case.place_on(threads, Options { seed: 9, ..Default::default() }));
        case.check(&one);
        assert!(one == three && one.score.cost < one.score.default_cost);
    }
}

#[test]
fn a_search_cut_short_at_any_moment_is_still_valid() {
    for case in
        [large(&[6, 6, 6], true, &[(2, 3.0), (4, 1.0)]), large(&[3, 2, 70], false, &[(8, 1.0)])]
    {
        for milliseconds in [0, 1, 3, 10, 30, 100, 300] {
            let control = Control::default();
            let options = Options { effort: Effort::Best, ..Default::default() };
            control.limit_time(std::time::Duration::from_millis(milliseconds));
            let outcome = case.with_job((None, 1), |job| place(job, options, &control).unwrap());
            case.check(&outcome);
            assert!(outcome.cut_short && outcome.score.cost <= outcome.score.default_cost);
        }
        let control = Control::default();
        control.cancel();
        assert_eq!(
            case.with_job((None, 1), |job| place(job, Options::default(), &control)),
            Err(Error::Cancelled)
        );
    }
}

#[test]
fn treematch_recovers_nested_clusters_on_any_arities() {
    // Ranks that agree modulo 15 make a node, and modulo 3 a switch.
    let bytes = |a: u32, b: u32| if a % 15 == b % 15 { 1000.0 } else { f64::from(a % 3 == b % 3) };
    let entries = (0..90).flat_map(|b| (0..b).map(move |a| (a, b, bytes(a, b)))).collect();
    let network = vec![(3, 100.0), (5, 10.0)];
    let node = vec![(3, 2.0), (2, 1.0)];
    let case = Case { network, torus: None, node, nodes: (0..15).collect(), ranks: 90, entries };
    let outcome = case.place(Options { algorithm: Algorithm::TreeMatch, ..Default::default() });
    let at = outcome.placement.locations();
    assert!((0..90).all(|rank| at[rank].node == at[rank % 15].node
        && at[rank].node.0 / 5 == at[rank % 3].node.0 / 5));
}
