use std::time::Duration;

use rankwise_placement::{
    Algorithm, Construction, Effort, Job, NodeLayout, Objective, Options, Placement, Reach, Score,
};
use rankwise_proto::v1;
use rankwise_topology::{Allocation, CoreId, Location};
use rayon::prelude::*;

use crate::choice::choose;
use crate::{Control, Error, Machine, Traffic, invalid};

const EFFORTS: [(&str, Effort); 3] = [("fast", Effort::Fast), ("default", Effort::Default), ("best", Effort::Best)];
const ALGORITHMS: [(&str, Algorithm); 2] = [("auto", Algorithm::Auto), ("treematch", Algorithm::TreeMatch)];
const OBJECTIVES: [(&str, Objective); 2] = [("cost", Objective::Cost), ("congestion", Objective::Congestion)];

/// Places a job. The caller has looked up the request's machine and traffic.
pub fn place(
    machine: &Machine,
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
    start_time_limit(request.time_limit_seconds, control)?;
    let job = job(machine, traffic, request.nodes.as_deref(), request.ranks_per_node, request.cores_per_rank)?;
    let outcome = rankwise_placement::place(&job, options, control)?;
    let algorithm = match outcome.construction {
        Construction::DefaultOrder => "default-order",
        Construction::TreeMatch => "treematch",
        Construction::Exhaustive => "exhaustive",
        Construction::Lattice => "lattice",
        Construction::Multilevel => "multilevel",
    };
    let (locations, score) = (outcome.placement.locations(), &outcome.score);
    Ok(v1::Placement {
        hosts: locations.par_iter().with_min_len(4096).map(|location| machine.host_name(location.node)).collect(),
        cores: locations.iter().map(|location| location.core.0).collect(),
        cores_per_rank: request.cores_per_rank.unwrap_or(1),
        ranks_per_node: request.ranks_per_node,
        node_count: outcome.placement.node_count() as u32,
        cost: score.cost,
        default_cost: score.default_cost,
        lower_bound: score.lower_bound,
        algorithm: algorithm.into(),
        optimal: score.optimal,
        time_limit_reached: outcome.cut_short,
        congestion: outcome.congestion.map(|loads| v1::Congestion {
            bytes: loads.bytes,
            cost_objective_bytes: loads.cost_objective_bytes,
            default_bytes: loads.default_bytes,
        }),
        total_bytes: traffic.total_bytes(),
        shares: shares(score, traffic),
        ..Default::default()
    })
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

/// A placement in a request, with the job that it is for.
pub(crate) struct Given<'a> {
    pub(crate) nodes: Option<&'a str>,
    pub(crate) ranks_per_node: Option<u32>,
    pub(crate) cores_per_rank: Option<u32>,
    pub(crate) hosts: &'a [String],
    pub(crate) cores: &'a [u32],
}

/// From any request that has these fields.
macro_rules! given {
    ($request:expr) => {
        $crate::placement::Given {
            nodes: $request.nodes.as_deref(),
            ranks_per_node: $request.ranks_per_node,
            cores_per_rank: $request.cores_per_rank,
            hosts: &$request.hosts,
            cores: &$request.cores,
        }
    };
}
pub(crate) use given;

impl Given<'_> {
    pub(crate) fn check<'a>(&self, machine: &'a Machine, traffic: &'a Traffic) -> Result<(Job<'a>, Placement), Error> {
        let job = job(machine, traffic, self.nodes, self.ranks_per_node, self.cores_per_rank)?;
        if self.hosts.len() != self.cores.len() {
            return Err(invalid(format!(
                "the placement has {} hosts but {} cores",
                self.hosts.len(),
                self.cores.len()
            )));
        }
        let locate = |(rank, (host, &core)): (usize, (&String, &u32))| {
            let node = machine.node_named(host).map_err(|error| invalid(format!("rank {rank}: {error}")))?;
            Ok(Location { node, core: CoreId(core) })
        };
        let placement =
            job.placement(self.hosts.iter().zip(self.cores).enumerate().map(locate).collect::<Result<_, Error>>()?)?;
        Ok((job, placement))
    }
}

/// Measures a given placement. The arguments are as for [`place`].
pub fn score(
    machine: &Machine,
    traffic: &Traffic,
    request: &v1::ScoreRequest,
    control: &Control,
) -> Result<v1::PlacementScore, Error> {
    let (job, placement) = given!(request).check(machine, traffic)?;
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

fn job<'a>(
    machine: &'a Machine,
    traffic: &'a Traffic,
    nodes: Option<&str>,
    ranks_per_node: Option<u32>,
    cores_per_rank: Option<u32>,
) -> Result<Job<'a>, Error> {
    let allocation = nodes.map_or(Ok(Allocation::whole(machine)), |list| Allocation::from_hostlist(machine, list))?;
    let layout = NodeLayout::new(machine.node(), ranks_per_node, cores_per_rank.unwrap_or(1))?;
    Ok(Job::new(machine, traffic, allocation, layout)?)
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
