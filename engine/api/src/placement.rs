//! Placing and scoring.

use std::time::{Duration, Instant};

use rankwise_placement::{
    Algorithm, Construction, Effort, Job, Lowered, NodeOrder, Objective, Options, Outcome,
    ResolvedJob, Score, with_first_rank_on,
};
use rankwise_proto::v1;
use rankwise_topology::{Links, Reach, cpu_list};
use rayon::prelude::*;

use crate::choice::choose;
use crate::job::{FILLS, JobRequest, PlacedRequest};
use crate::launch::Launcher;
use crate::{
    Cluster, Control, Error, JobTraffic, Traffic, exchange, invalid, memory_estimates,
    rank_devices, selection,
};

/// Ranks for each parallel task that writes their hosts or CPUs.
const RANKS_PER_TASK: usize = 4096;

const EFFORTS: [(&str, Effort); 3] =
    [("fast", Effort::Fast), ("default", Effort::Default), ("best", Effort::Best)];
const ALGORITHMS: [(&str, Algorithm); 4] = [
    ("auto", Algorithm::Auto),
    ("treematch", Algorithm::TreeMatch),
    ("multilevel", Algorithm::Multilevel),
    ("lattice", Algorithm::Lattice),
];
const OBJECTIVES: [(&str, Objective); 3] =
    [("cost", Objective::Cost), ("congestion", Objective::Congestion), ("time", Objective::Time)];
/// `None` lets any rank take any node.
const DISTRIBUTIONS: [(&str, Option<NodeOrder>); 3] = [
    ("arbitrary", None),
    ("block", Some(NodeOrder::Any)),
    ("sorted-block", Some(NodeOrder::Sorted)),
];

/// Places a job. The caller has looked up the request's machine and traffic.
pub fn place(
    cluster: &Cluster,
    traffic: &mut JobTraffic,
    request: &v1::PlaceRequest,
    control: &Control,
) -> Result<v1::Placement, Error> {
    let started = Instant::now();
    let objective = choose("objective", &request.objective, &OBJECTIVES)?;
    let mut options = Options {
        algorithm: choose("algorithm", &request.algorithm, &ALGORITHMS)?.unwrap_or_default(),
        effort: choose("effort", &request.effort, &EFFORTS)?.unwrap_or_default(),
        objective: objective.unwrap_or_default(),
        seed: request.seed,
    };
    let blocks = choose("distribution", &request.distribution, &DISTRIBUTIONS)?.flatten();
    let launcher = Launcher::named(&request.launcher)?;
    let blocks = blocks.or((launcher == Some(Launcher::Torchrun)).then_some(NodeOrder::Any));
    if blocks == Some(NodeOrder::Sorted) && request.first_host.is_some() {
        return Err(invalid(
            "under `sorted-block`, rank 0 has its host already; give no `first_host`",
        ));
    }
    start_time_limit(request.time_limit_seconds, control)?;
    let spec = request.job().to_spec(cluster, control)?;
    // Only a cluster of tori has several parts, and those are checked once the job's is known.
    if let [only] = cluster.parts() {
        launcher.map_or(Ok(()), |launcher| launcher.check(only))?;
        if options.objective != Objective::Cost {
            Links::of(only).bounded()?;
        }
    }

    let built = traffic.build(request.rank_count, control)?;
    let (traffic, assumed) = (&*built, traffic.warnings());
    memory_estimates::placing(traffic, control)?;
    let resolved = spec.resolve(traffic, control)?;
    let machine = resolved.job.machine();
    launcher.map_or(Ok(()), |launcher| launcher.check(machine))?;
    let is_timed = exchange::timed_links(machine).is_some();
    // Whoever names a mapper wants its own placement.
    if is_timed && objective.is_none() && options.algorithm == Algorithm::Auto {
        options.objective = Objective::Time;
    }
    if is_timed || options.objective != Objective::Cost {
        memory_estimates::routing(machine, traffic, control)?;
    }
    if options.objective != Objective::Cost {
        memory_estimates::lowering(machine, traffic, control)?;
    }
    let first_node =
        request.first_host.as_deref().map(|host| machine.node_named(host)).transpose()?;
    if first_node.is_some() && (launcher.is_some() || options.objective == Objective::Congestion) {
        return Err(invalid(
            "`first_host` goes with no `launcher`, and not with the objective congestion",
        ));
    }
    let (mut outcome, compromise) = place_for(launcher, &resolved.job, blocks, options, control)?;
    if let Some(node) = first_node {
        let links = exchange::timed_links(machine).filter(|_| options.objective == Objective::Time);
        let wish = (node, blocks.is_some());
        outcome = with_first_rank_on(&resolved.job, outcome, wish, links.as_ref(), control)?;
    }

    let mut reply = v1::Placement {
        by_thread: request.by_thread,
        exchange: exchange::of_outcome(&resolved.job, &outcome, control)?,
        ..to_wire(&resolved, &outcome, traffic)
    };
    reply.warnings.extend(assumed);
    add_objective(&mut reply, options.objective, outcome.lowered);
    if machine.has_speeds() && !is_timed {
        reply.warnings.push("the network has too many links for a time to be predicted".into());
    }
    reply.warnings.extend(compromise);
    if let Some(launcher) = launcher {
        let locations = outcome.placement.locations();
        reply.files = launcher.files(&resolved, locations, &reply)?;
        reply.warnings.extend(launcher.warnings(&resolved, locations, &reply));
    }
    reply.elapsed_seconds = started.elapsed().as_secs_f64();
    Ok(reply)
}

fn add_objective(reply: &mut v1::Placement, objective: Objective, lowered: Option<Lowered>) {
    let named = OBJECTIVES.into_iter().find(|&(_, own)| own == objective);
    reply.objective = named.expect("each objective has a name").0.into();
    let Some(Lowered { value, cost_objective, default, .. }) = lowered else { return };
    match &mut reply.exchange {
        Some(exchange) if objective == Objective::Time => {
            exchange.cost_objective_seconds = Some(cost_objective);
        }
        _ => {
            reply.congestion = Some(v1::Congestion {
                bytes: value,
                cost_objective_bytes: cost_objective,
                default_bytes: default,
            });
        }
    }
}

fn to_wire(resolved: &ResolvedJob, outcome: &Outcome, traffic: &Traffic) -> v1::Placement {
    let algorithm = match outcome.construction {
        Construction::DefaultOrder => "default-order",
        Construction::TreeMatch => "treematch",
        Construction::Exhaustive => "exhaustive",
        Construction::Lattice => "lattice",
        Construction::Multilevel => "multilevel",
    };
    let machine = resolved.job.machine();
    let spec = resolved.spec;
    let score = &outcome.score;
    let locations = outcome.placement.locations();
    let in_parallel = || locations.par_iter().with_min_len(RANKS_PER_TASK);
    let cpus = || in_parallel().map(|&at| cpu_list::write(&resolved.cpus(at))).collect();
    let selection =
        resolved.selection.as_ref().map(|selection| selection::to_wire(machine, selection));
    let of_selection = selection.iter().flat_map(|selection| &selection.warnings);
    let warnings = spec.shares.warning().into_iter().chain(of_selection).cloned();
    let (fill, _) =
        FILLS.into_iter().find(|&(_, fill)| fill == spec.fill).expect("each fill has a name");
    v1::Placement {
        hosts: in_parallel().map(|location| machine.host_name(location.node)).collect(),
        cores: locations.iter().map(|location| location.core.0).collect(),
        cpus: if resolved.has_plain_cpus() { Vec::new() } else { cpus() },
        cores_per_rank: resolved.job.width() as u32,
        ranks_per_node: spec.ranks_per_node,
        fill: fill.into(),
        node_count: outcome.placement.node_count() as u32,
        cost: score.cost,
        default_cost: score.default_cost,
        lower_bound: score.lower_bound,
        algorithm: algorithm.into(),
        optimal: score.optimal,
        time_limit_reached: outcome.cut_short,
        total_bytes: traffic.total_bytes(),
        shares: shares(score, traffic),
        warnings: warnings.chain(rank_devices::warning(&resolved.job, locations)).collect(),
        devices: rank_devices::to_wire(&resolved.job, locations),
        selection,
        ..Default::default()
    }
}

/// The best placement that the launcher can start, with a warning if that is not the one that was
/// asked for.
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
        (
            NodeOrder::Sorted,
            "the ranks keep the default order of nodes, and are placed only within each",
        ),
    ];
    for (order, compromise) in compromises.into_iter().filter(|&(order, _)| Some(order) != blocks) {
        let outcome =
            rankwise_placement::place_in_blocks(job, order, options, control).map_err(|error| {
                match error {
                    rankwise_placement::Error::Invalid(other) => {
                        invalid(format!("{cause}, and {other}"))
                    }
                    error => error.into(),
                }
            })?;
        if refusal(&outcome).is_none() {
            return Ok((outcome, Some(format!("{cause}; instead {compromise}"))));
        }
    }
    Err(invalid(cause))
}

/// Starts the clock on a request's time limit, unless it runs already.
pub fn start_time_limit(seconds: Option<f64>, control: &Control) -> Result<(), Error> {
    match seconds {
        Some(seconds) if seconds > 0.0 => {
            control.limit_time(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        Some(seconds) => {
            return Err(invalid(format!(
                "the time limit is {seconds:?} seconds; it must be above 0"
            )));
        }
        None => {}
    }
    Ok(())
}

/// Measures a given placement. The arguments are as for [`place`].
pub fn score(
    cluster: &Cluster,
    traffic: &mut JobTraffic,
    request: &v1::ScoreRequest,
    control: &Control,
) -> Result<v1::PlacementScore, Error> {
    let spec = request.job().to_spec(cluster, control)?;
    let built = traffic.build(request.rank_count, control)?;
    let (traffic, assumed) = (&*built, traffic.warnings());
    memory_estimates::scoring(traffic, control)?;
    let (resolved, placement) = spec.resolve_placed(traffic, &request.placement(), control)?;
    let score = rankwise_placement::score(&resolved.job, &placement, control)?;
    if exchange::timed_links(resolved.job.machine()).is_some() {
        memory_estimates::routing(resolved.job.machine(), traffic, control)?;
    }
    Ok(v1::PlacementScore {
        exchange: exchange::predicted(&resolved.job, &placement, control)?,
        cost: score.cost,
        default_cost: score.default_cost,
        lower_bound: score.lower_bound,
        optimal: score.optimal,
        total_bytes: traffic.total_bytes(),
        shares: shares(&score, traffic),
        warnings: assumed,
        ..Default::default()
    })
}

fn shares(score: &Score, traffic: &Traffic) -> Vec<v1::LevelShare> {
    let of_all =
        |bytes: f64| if bytes > 0.0 { (bytes / traffic.total_bytes()).min(1.0) } else { 0.0 };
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
