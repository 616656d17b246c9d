//! Grids in disguise, whose optimum is known from their shape.

use rankwise_placement::*;
use rankwise_topology::{
    Allocation, Dimension, Hierarchy, Level, Machine, Network, Switch, SwitchGraph, Torus,
};

fn levels(shape: &[(u32, f64)]) -> Vec<Level> {
    shape.iter().map(|&(count, cost)| Level { name: "level".into(), count, cost }).collect()
}

fn torus(extents: &[u32], wraps: bool, node: &[(u32, f64)]) -> Machine {
    let torus =
        Torus::new(extents.iter().map(|&extent| Dimension { extent, wraps }).collect(), 10.0)
            .unwrap();
    Machine::new(Network::Torus(torus), Hierarchy::node(levels(node)).unwrap(), None).unwrap()
}

fn tree(network: &[(u32, f64)], node: &[(u32, f64)]) -> Machine {
    let network = Network::Tree(Hierarchy::network(levels(network)).unwrap());
    Machine::new(network, Hierarchy::node(levels(node)).unwrap(), None).unwrap()
}

fn grid(axes: &[(u32, Exchange, f64)], diagonal_share: Option<f64>) -> Traffic {
    let axes = axes
        .iter()
        .map(|&(length, exchange, bytes)| PatternAxis { length, exchange, bytes })
        .collect();
    Pattern { axes, diagonal_share }.traffic(&Control::default()).unwrap()
}

fn stencil(lengths: &[u32], exchange: Exchange, diagonal_share: Option<f64>) -> Traffic {
    grid(&lengths.iter().map(|&length| (length, exchange, 1.0)).collect::<Vec<_>>(), diagonal_share)
}

fn pairs(traffic: &Traffic) -> impl Iterator<Item = (u32, u32, f64)> {
    traffic.entries().map(|(a, b, bytes)| (a.0, b.0, bytes))
}

fn symmetric(ranks: u32, pairs: impl Iterator<Item = (u32, u32, f64)>) -> Traffic {
    let mut builder = TrafficBuilder::new(true);
    pairs.for_each(|(a, b, bytes)| builder.add(Rank(a), Rank(b), bytes).unwrap());
    builder.build(ranks).unwrap()
}

fn place_on(machine: &Machine, nodes: Option<&str>, traffic: &Traffic, effort: Effort) -> Outcome {
    let allocation = nodes.map_or(Allocation::whole(machine), |list| {
        Allocation::from_hostlist(machine, list).unwrap()
    });
    let job = Job::new(machine, traffic, allocation, Hybrid::default()).unwrap();
    place(&job, Options { effort, ..Default::default() }, &Control::default()).unwrap()
}

/// Places the traffic under shuffled labels, at the least effort.
fn place_shuffled(machine: &Machine, nodes: Option<&str>, traffic: &Traffic) -> Outcome {
    let mut label: Vec<u32> = (0..traffic.rank_count()).collect();
    let mut random = rand_mt::Mt::new(1);
    label.sort_by_cached_key(|_| random.next_u64());
    let relabelled =
        pairs(traffic).map(|(a, b, bytes)| (label[a as usize], label[b as usize], bytes));
    let outcome =
        place_on(machine, nodes, &symmetric(traffic.rank_count(), relabelled), Effort::Fast);
    assert_eq!(outcome.construction, Construction::Lattice);
    outcome
}

#[test]
fn axes_fold_and_split_so_that_every_edge_is_one_hop() {
    use Exchange::{Line, Ring};
    let corner = "n[6-7,0-1,14-15,8-9,22-23,16-17]";
    for (lengths, exchange, machine, nodes) in [
        (&[6, 5, 7][..], Ring, torus(&[7, 6, 5], true, &[]), None),
        (&[12, 20], Ring, torus(&[3, 4, 4, 5], true, &[]), None),
        (&[4, 4, 4], Ring, torus(&[2; 6], false, &[]), None),
        (&[48], Ring, torus(&[6, 8], false, &[]), None),
        (&[9, 15], Line, torus(&[3, 5, 9], false, &[]), None),
        (&[10, 6], Ring, torus(&[16, 16, 16, 16], true, &[]), None),
        (&[12], Ring, torus(&[8, 8], true, &[]), Some(corner)),
    ] {
        let traffic = stencil(lengths, exchange, None);
        let score = place_shuffled(&machine, nodes, &traffic).score;
        assert_eq!(
            (score.cost, score.optimal),
            (10.0 * traffic.total_bytes(), true),
            "{lengths:?}"
        );
    }
}

#[test]
fn blocks_are_proven_optimal_on_nodes_and_trees() {
    // An open 8x8x8 grid has 1,344 edges. Cubes of side 4 cut 192 of them, and cubes of side 2 cut
    // 576.
    let traffic = stencil(&[8, 8, 8], Exchange::Line, None);
    let machine = tree(&[(4, 100.0), (8, 20.0)], &[(8, 3.0), (8, 1.0)]);
    for nodes in [None, Some("n[16-23]")] {
        let score = place_shuffled(&machine, nodes, &traffic).score;
        assert_eq!((score.cost, score.optimal), (2.0 * (192.0 * 20.0 + 384.0 * 3.0 + 768.0), true));
    }
    let score = place_shuffled(&torus(&[4, 4, 4], false, &[(8, 1.0)]), None, &traffic).score;
    assert_eq!((score.cost, score.optimal), (2.0 * (576.0 * 10.0 + 768.0), true));
}

#[test]
fn the_heaviest_axis_stays_nearest() {
    let machine = tree(&[(3, 100.0), (5, 20.0)], &[(6, 1.0)]);
    let traffic = grid(
        &[(6, Exchange::All, 1000.0), (3, Exchange::Line, 1.0), (5, Exchange::Ring, 30.0)],
        None,
    );
    let score = place_shuffled(&machine, None, &traffic).score;
    assert_eq!(score.cost, 90.0 * 5.0 * 1000.0 + 180.0 * 30.0 * 20.0 + 120.0 * 100.0);
}

#[test]
fn diagonals_and_noise_do_not_hide_the_grid() {
    let lengths = [6, 7, 8];
    let ranks = 336;
    for (exchange, wraps) in [(Exchange::Ring, true), (Exchange::Line, false)] {
        let machine = torus(&lengths, wraps, &[]);
        let plain = stencil(&lengths, exchange, None);
        let uneven =
            pairs(&plain).map(|(a, b, _)| (a, b, f64::from(800 + (a * 31 + b * 17) % 400)));
        let noise = (1..ranks).flat_map(|rank| [(rank, 0, 3.0), (rank, (rank * 37) % ranks, 2.0)]);
        let noisy = symmetric(ranks, uneven.chain(noise));
        for traffic in
            [stencil(&lengths, exchange, Some(0.03)), stencil(&lengths, exchange, Some(1.0)), noisy]
        {
            let natural = place_on(&machine, None, &traffic, Effort::Fast).score.default_cost;
            assert!(place_shuffled(&machine, None, &traffic).score.cost <= natural * (1.0 + 1e-12));
        }
    }
}

#[test]
fn blocks_are_kept_whole_on_scattered_nodes() {
    let machine = torus(&[8, 8], true, &[(16, 1.0)]);
    let traffic = stencil(&[16, 16], Exchange::Ring, None);
    let outcome = place_shuffled(&machine, Some("n[0-4,9,17-20,33,35,40-43]"), &traffic);
    assert_eq!(outcome.score.shares[0].bytes, 0.75 * traffic.total_bytes());
}

#[test]
fn a_ring_or_a_chain_on_fragments_is_proven_optimal() {
    let regular = tree(&[(2, 100.0), (4, 40.0), (4, 20.0)], &[(4, 1.0)]);
    let switch = |name: String, cost, nodes, switches| Switch {
        name,
        cost: Some(cost),
        nodes,
        switches,
        ..Default::default()
    };
    let of_leaf = |at: u32| format!("n[{}-{}]", 4 * at, 4 * at + 3);
    let of_pod = |at: u32| format!("l[{}-{}]", 4 * at, 4 * at + 3);
    let switches: Vec<_> = (0..8)
        .map(|at| switch(format!("l{at}"), 20.0, of_leaf(at), String::new()))
        .chain((0..2).map(|at| switch(format!("p{at}"), 40.0, String::new(), of_pod(at))))
        .chain([switch("top".into(), 100.0, String::new(), "p[0-1]".into())])
        .collect();
    let network = Network::Switches(SwitchGraph::new(&switches).unwrap().0.into());
    let wired = Machine::new(network, Hierarchy::node(levels(&[(4, 1.0)])).unwrap(), None).unwrap();
    // Ten nodes, under five leaves in two pods. Each edge carries a byte in both directions.
    let nodes = Some("n[0-3,5,9-10,17,29-30]");
    for machine in [regular, wired] {
        for (exchange, between_pods) in [(Exchange::Ring, 2.0), (Exchange::Line, 1.0)] {
            let score =
                place_on(&machine, nodes, &stencil(&[40], exchange, None), Effort::Fast).score;
            let cost = 2.0 * (30.0 + 5.0 * 20.0 + 3.0 * 40.0 + between_pods * 100.0);
            assert_eq!((score.cost, score.lower_bound, score.optimal), (cost, cost, true));
        }
    }
}

#[test]
fn a_grid_with_no_block_that_fits_is_still_packed() {
    // Both lengths are primes above a node's cores, so the lattice alone would give each rank a
    // node.
    let machine = torus(&[32, 32], true, &[(16, 1.0)]);
    let traffic = stencil(&[23, 29], Exchange::Line, None);
    let outcome = place_on(&machine, None, &traffic, Effort::Fast);
    assert!(
        outcome.placement.node_count() < 50
            && outcome.score.cost < 0.5 * outcome.score.default_cost
    );
}

#[test]
fn a_grid_that_no_block_suits_is_stretched_over_the_torus() {
    let machine = torus(&[6, 6, 6], true, &[(24, 1.0)]);
    let traffic = stencil(&[16, 16, 16], Exchange::Ring, None);
    let shares = place_shuffled(&machine, None, &traffic).score.shares;
    assert!(shares[0].bytes + shares[1].bytes > 0.9 * traffic.total_bytes(), "{shares:?}");
}

#[test]
fn a_search_that_meets_the_bound_ends_there() {
    // Shuffled cliques are no lattice. One node each is optimal, and only an early stop leaves
    // progress undone.
    let cliques = grid(&[(64, Exchange::Line, 0.0), (8, Exchange::All, 1.0)], None);
    let traffic =
        symmetric(512, pairs(&cliques).map(|(a, b, bytes)| (a * 77 % 512, b * 77 % 512, bytes)));
    let machine = torus(&[8, 8], true, &[(8, 1.0)]);
    let control = Control::default();
    let job = Job::new(&machine, &traffic, Allocation::whole(&machine), Hybrid::default());
    let outcome =
        place(&job.unwrap(), Options { effort: Effort::Best, ..Default::default() }, &control)
            .unwrap();
    assert!(outcome.score.optimal && control.progress() < 0.02, "{}", control.progress());
}

/// The traffic without the ranks that `keep` refuses. The others are numbered anew.
fn masked(traffic: &Traffic, keep: impl Fn(u32) -> bool) -> Traffic {
    let kept: Vec<u32> = (0..traffic.rank_count()).filter(|&rank| keep(rank)).collect();
    let number = |rank: u32| Some(kept.binary_search(&rank).ok()? as u32);
    let pairs = pairs(traffic).filter_map(|(a, b, bytes)| Some((number(a)?, number(b)?, bytes)));
    symmetric(kept.len() as u32, pairs)
}

#[test]
fn a_grid_with_missing_edges_or_ranks_still_has_every_edge_on_one_hop() {
    let machine = torus(&[10, 9, 7], true, &[]);
    let whole = stencil(&[7, 10, 9], Exchange::Ring, None);
    let mut random = rand_mt::Mt::new(4);
    let dice: Vec<u32> = (0..whole.pair_count()).map(|_| random.next_u32() % 100).collect();
    let thinned = pairs(&whole).zip(&dice).filter(|(_, die)| **die >= 3).map(|(pair, _)| pair);
    let is_sea = |rank: u32| (rank / 9 % 10).pow(2) + (rank % 9).pow(2) > 20;
    for traffic in [
        symmetric(630, pairs(&whole).skip(1)),
        symmetric(630, thinned),
        masked(&whole, |rank| dice[rank as usize] >= 5),
        masked(&whole, is_sea),
    ] {
        let outcome = place_shuffled(&machine, None, &traffic);
        assert_eq!(outcome.score.cost, 10.0 * traffic.total_bytes());
    }
}

#[test]
fn hubs_and_a_second_grid_leave_the_grids_whole() {
    let machine = torus(&[12, 12, 6], true, &[]);
    let [large, small] = [3, 2].map(|depth| stencil(&[12, 12, depth], Exchange::Line, None));
    let second = || pairs(&small).map(|(a, b, bytes)| (432 + a, 432 + b, bytes));
    let to_writers = (0..720).map(|rank| (rank, 720 + rank / 48, 1e-6));
    let traffic = symmetric(735, pairs(&large).chain(second()).chain(to_writers));
    let cost = place_shuffled(&machine, None, &traffic).score.cost;
    assert!(cost < 1.0001 * 10.0 * (large.total_bytes() + small.total_bytes()), "{cost}");
}

#[test]
fn holes_are_closed_up_where_the_box_does_not_fit_and_each_mapper_can_be_named() {
    let machine = torus(&[8, 8, 8], true, &[(4, 1.0)]);
    let is_kept = |rank: u32| rank / 144 >= 6 || rank / 12 % 12 >= 6 || rank % 12 >= 8;
    let notched = masked(&stencil(&[16, 12, 12], Exchange::Line, None), is_kept);
    let with = |traffic: &Traffic, algorithm| {
        let job = Job::new(&machine, traffic, Allocation::whole(&machine), Hybrid::default())?;
        place(
            &job,
            Options { algorithm, effort: Effort::Fast, ..Default::default() },
            &Control::default(),
        )
    };
    let [lattice, multilevel] =
        [Algorithm::Lattice, Algorithm::Multilevel].map(|own| with(&notched, own).unwrap());
    assert_eq!(
        [lattice.construction, multilevel.construction],
        [Construction::Lattice, Construction::Multilevel]
    );
    assert!(place_shuffled(&machine, None, &notched).score.cost < multilevel.score.cost);
    let star = symmetric(40, (1..40).map(|rank| (0, rank, 1.0)));
    assert!(with(&star, Algorithm::Lattice).unwrap_err().to_string().contains("finds no grid"));
}
