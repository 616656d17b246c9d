use std::time::Duration;

use rankwise_placement::{
    Algorithm, Construction, Effort, Hybrid, Job, NodeOrder, Objective, Options, Outcome, Reach, Score,
};
use rankwise_proto::v1;
use rankwise_topology::{Threads, cpu_list};
use rayon::prelude::*;

use crate::allocation::{self, JobOn, Nodes, Shares};
use crate::choice::choose;
use crate::given::given;
use crate::launch::Launcher;
use crate::selection::select_for;
use crate::{Cluster, Control, Error, Traffic, invalid, needs};

const EFFORTS: [(&str, Effort); 3] = [("fast", Effort::Fast), ("default", Effort::Default), ("best", Effort::Best)];
const ALGORITHMS: [(&str, Algorithm); 2] = [("auto", Algorithm::Auto), ("treematch", Algorithm::TreeMatch)];
const OBJECTIVES: [(&str, Objective); 2] = [("cost", Objective::Cost), ("congestion", Objective::Congestion)];
/// `None` lets any rank take any node.
const DISTRIBUTIONS: [(&str, Option<NodeOrder>); 3] =
    [("arbitrary", None), ("block", Some(NodeOrder::Any)), ("sorted-block", Some(NodeOrder::Sorted))];

/// Places a job. The caller has looked up the request's machine and traffic.
pub fn place(
    cluster: &Cluster,
    traffic: &Traffic,
    request: &v1::PlaceRequest,
    control: &Control,
) -> Result<v1::Placement, Error> {
    let options = Options {
        algorithm: choose("algorithm", &request.algorithm, &ALGORITHMS)?.unwrap_or_default(),
        effort: choose("effort", &request.effort, &EFFORTS)?.unwrap_or_default(),
        objective: choose("objective", &request.objective, &OBJECTIVES)?.unwrap_or_default(),
        seed: request.seed,
    };
    let blocks = choose("distribution", &request.distribution, &DISTRIBUTIONS)?.flatten();
    start_time_limit(request.time_limit_seconds, control)?;
    needs::placing(traffic, control)?;
    needs::hosts(request.nodes.as_deref(), &request.allocation, control)?;
    if request.select.is_some() {
        needs::selecting(cluster, control)?;
    }
    let threads = request.by_thread.then(|| cluster.by_thread()).transpose()?;
    let cluster = threads.as_ref().unwrap_or(cluster);
    let held = Shares::new(cluster, &request.allocation)?;
    let Prepared { on, bound_elsewhere, selection, cores_per_rank } =
        prepare(cluster, traffic, &held, request, control)?;
    let (job, machine) = (&on.1, on.1.machine());
    let launcher = Launcher::named(&request.launcher, job)?;
    if options.objective == Objective::Congestion {
        needs::routing(machine, traffic, control)?;
    }
    let (outcome, compromise) = place_for(launcher, job, blocks, options, control)?;
    let algorithm = match outcome.construction {
        Construction::DefaultOrder => "default-order",
        Construction::TreeMatch => "treematch",
        Construction::Exhaustive => "exhaustive",
        Construction::Lattice => "lattice",
        Construction::Multilevel => "multilevel",
    };
    let (locations, score) = (outcome.placement.locations(), &outcome.score);
    // Bounds that are summed in different orders may round apart.
    let lower_elsewhere = bound_elsewhere.filter(|bound| bound * (1.0 + 1e-12) < score.lower_bound);
    let is_plain = held.is_empty()
        && cluster.node_types().iter().all(|node| *node.threads() == Threads::Each(1) && node.reserved().is_empty());
    let cpus = || locations.par_iter().with_min_len(4096).map(|&at| cpu_list::write(&held.cpus(&on, at))).collect();
    let mut reply = v1::Placement {
        hosts: locations.par_iter().with_min_len(4096).map(|location| machine.host_name(location.node)).collect(),
        cores: locations.iter().map(|location| location.core.0).collect(),
        cpus: if is_plain { Vec::new() } else { cpus() },
        cores_per_rank,
        ranks_per_node: request.ranks_per_node,
        node_count: outcome.placement.node_count() as u32,
        cost: score.cost,
        default_cost: score.default_cost,
        lower_bound: lower_elsewhere.unwrap_or(score.lower_bound),
        algorithm: algorithm.into(),
        optimal: score.optimal && lower_elsewhere.is_none(),
        time_limit_reached: outcome.cut_short,
        congestion: outcome.congestion.map(|loads| v1::Congestion {
            bytes: loads.bytes,
            cost_objective_bytes: loads.cost_objective_bytes,
            default_bytes: loads.default_bytes,
        }),
        total_bytes: traffic.total_bytes(),
        shares: shares(score, traffic),
        warnings: held
            .warnings
            .iter()
            .chain(selection.iter().flat_map(|selected| &selected.warnings))
            .chain(&compromise)
            .cloned()
            .collect(),
        selection,
        ..Default::default()
    };
    if let Some(launcher) = launcher {
        let (files, warnings) = launcher.files(&on, &held, locations, &reply)?;
        reply.files = files;
        reply.warnings.extend(warnings);
    }
    Ok(reply)
}

/// The best placement that the launcher can start, with a warning if that is not the one that was asked for.
fn place_for(
    launcher: Option<Launcher>,
    job: &Job,
    blocks: Option<NodeOrder>,
    options: Options,
    control: &Control,
) -> Result<(Outcome, Option<String>), Error> {
    let refusal = |outcome: &Outcome| launcher?.refusal(job, outcome.placement.locations());
    let wanted = match blocks {
        None => rankwise_placement::place(job, options, control)?,
        Some(order) => rankwise_placement::place_in_blocks(job, order, options, control)?,
    };
    let Some(cause) = refusal(&wanted) else { return Ok((wanted, None)) };
    let compromises = [
        (NodeOrder::Any, "whole nodes are reordered, and each keeps consecutive ranks"),
        (NodeOrder::Sorted, "the ranks keep the default order of nodes, and are placed only within each"),
    ];
    for (order, compromise) in compromises.into_iter().filter(|&(order, _)| Some(order) != blocks) {
        let outcome =
            rankwise_placement::place_in_blocks(job, order, options, control).map_err(|error| match error {
                rankwise_placement::Error::Invalid(other) => invalid(format!("{cause}, and {other}")),
                error => error.into(),
            })?;
        if refusal(&outcome).is_none() {
            return Ok((outcome, Some(format!("{cause}; instead {compromise}"))));
        }
    }
    Err(invalid(cause))
}

struct Prepared<'a> {
    on: JobOn<'a>,
    /// The least lower bound on any other island with room.
    bound_elsewhere: Option<f64>,
    selection: Option<v1::NodeSelection>,
    cores_per_rank: u32,
}

fn prepare<'a>(
    cluster: &'a Cluster,
    traffic: &'a Traffic,
    held: &Shares,
    request: &v1::PlaceRequest,
    control: &Control,
) -> Result<Prepared<'a>, Error> {
    let with_width = |cores_per_rank| {
        let hybrid = Hybrid { ranks_per_node: request.ranks_per_node, cores_per_rank };
        let (nodes, selection) = match (&request.select, request.nodes.as_deref()) {
            (Some(_), Some(_)) => return Err(invalid("give `nodes` or `select`, not both")),
            (Some(select), None) => select_for(cluster, held, (traffic.rank_count(), hybrid), select, control)
                .map(|(nodes, selection)| (nodes, Some(selection)))?,
            (None, nodes) => (held.nodes(nodes)?, None),
        };
        let (on, bound_elsewhere) = allocation::job(cluster, traffic, nodes, hybrid)?;
        Ok(Prepared { on, bound_elsewhere, selection, cores_per_rank })
    };
    match (request.cores_per_rank, request.cpus_per_rank) {
        (Some(_), Some(_)) => Err(invalid("give `cores_per_rank` or `cpus_per_rank`, not both")),
        (cores, None) => with_width(cores.unwrap_or(1)),
        (None, Some(cpus)) => with_width(cpus)
            .or_else(|_| with_width(cpus.div_ceil(fewest_threads(cluster, &held.nodes(request.nodes.as_deref())?)))),
    }
}

/// In a core of any of the nodes.
fn fewest_threads(cluster: &Cluster, nodes: &Nodes) -> u32 {
    let mut is_used = vec![false; cluster.node_types().len()];
    for (&part, nodes) in nodes {
        nodes.nodes().for_each(|node| is_used[cluster.parts()[part].type_of(node)] = true);
    }
    let used = cluster.node_types().iter().zip(is_used).filter(|(_, is_used)| *is_used);
    used.map(|(node, _)| node.cpu_count() / node.core_count()).min().unwrap_or(1)
}

/// Starts the clock on a request's time limit, unless it runs already.
pub fn start_time_limit(seconds: Option<f64>, control: &Control) -> Result<(), Error> {
    match seconds {
        Some(seconds) if seconds > 0.0 => {
            control.limit_time(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        Some(seconds) => return Err(invalid(format!("the time limit is {seconds:?} seconds; it must be above 0"))),
        None => {}
    }
    Ok(())
}

/// Measures a given placement. The arguments are as for [`place`].
pub fn score(
    cluster: &Cluster,
    traffic: &Traffic,
    request: &v1::ScoreRequest,
    control: &Control,
) -> Result<v1::PlacementScore, Error> {
    let (job, placement) = given!(request).check(cluster, traffic, control)?;
    let score = rankwise_placement::score(&job, &placement, control)?;
    Ok(v1::PlacementScore {
        cost: score.cost,
        default_cost: score.default_cost,
        lower_bound: score.lower_bound,
        optimal: score.optimal,
        total_bytes: traffic.total_bytes(),
        shares: shares(&score, traffic),
        ..Default::default()
    })
}

fn shares(score: &Score, traffic: &Traffic) -> Vec<v1::LevelShare> {
    let of_all = |bytes: f64| if bytes > 0.0 { (bytes / traffic.total_bytes()).min(1.0) } else { 0.0 };
    let mut nearer = 0.0;
    let convert = |level: &rankwise_placement::Share| {
        nearer += level.bytes;
        v1::LevelShare {
            within: match &level.reach {
                Reach::Within(name) => name.clone(),
                Reach::Hops { to: 1, .. } => "1 hop".into(),
                Reach::Hops { from, to } if from == to => format!("{to} hops"),
                Reach::Hops { from, to } => format!("{from}-{to} hops"),
            },
            bytes: level.bytes,
            share: of_all(level.bytes),
            cumulative_share: of_all(nearer),
            default_share: of_all(level.default_bytes),
        }
    };
    score.shares.iter().map(convert).collect()
}
