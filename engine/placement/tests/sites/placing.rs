//! The mappers, on random machines and on jobs that hold parts of their nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use rankwise_placement::*;
use rankwise_topology::{
    Allocation, CoreId, HeldPart, Hierarchy, Level, Location, Machine, Network, NodeId, Switch,
    SwitchGraph, hostlist,
};

use crate::random::{Dice, Shape, Site, seeds};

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
    let check = |seed, _: &Site, job: &Job, _: &Traffic, is_sound: &dyn Fn(&Outcome)| {
        // `auto` solves so small a job outright, and TreeMatch shows the bound that a large one
        // would get.
        let [best, bounded] = [Algorithm::Auto, Algorithm::TreeMatch]
            .map(|how| run(job, how, Objective::Cost, Effort::Fast).unwrap());
        is_sound(&best);
        assert!(bounded.score.lower_bound <= best.score.cost, "seed {seed}");
    };
    jobs(600, (4, 4, 4), check);
    // These need several switches.
    jobs(600, (8, 2, 6), check);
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
