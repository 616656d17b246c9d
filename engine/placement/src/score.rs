//! The cost of a placement, and how far its bytes travel.

use rankwise_topology::{Address, Reach, Separation};
use rayon::prelude::*;

use crate::bound::{lower_bound, meets};
use crate::job::CHUNK;
use crate::lattice::Lattice;
use crate::{Control, Error, Job, Placement, exhaustive};

/// What a placement costs, beside what it could.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub cost: f64,
    pub default_cost: f64,
    /// No placement of the job costs less.
    pub lower_bound: f64,
    /// Whether the cost meets the bound.
    pub optimal: bool,
    /// From the nearest level outwards.
    pub shares: Vec<Share>,
}

/// The bytes that reach one level of the machine and go no further.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub reach: Reach,
    pub bytes: f64,
    pub default_bytes: f64,
}

/// Measures a placement of `job`.
pub fn score(job: &Job, placement: &Placement, control: &Control) -> Result<Score, Error> {
    let going = || if control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) };
    let volumes = Volumes::of(job, placement);
    let default = Volumes::of(job, &job.default_order());
    going()?;
    let lattice = Lattice::find(job.traffic);
    going()?;
    // A placement from elsewhere need not obey the fill, and could then beat a bound that assumes
    // it.
    let packed = if job.obeys_fill(placement) { None } else { Some(job.packed()?) };
    let allowed = packed.as_ref().unwrap_or(job);
    let optimum = exhaustive::solve(allowed).and_then(|solution| solution.optimum);
    let bound = optimum.unwrap_or_else(|| lower_bound(allowed, lattice.as_ref()));
    Ok(Score::new(job, &volumes, &default, bound))
}

/// A placement's cost, and its bytes by the levels of each node type and then by those of the
/// network.
#[derive(Clone, Debug)]
pub(crate) struct Volumes {
    pub(crate) cost: f64,
    bytes: Vec<f64>,
}

impl Volumes {
    pub(crate) fn of(job: &Job, placement: &Placement) -> Self {
        let inside: usize = job.machine.node_types().iter().map(|node| node.levels().len()).sum();
        let outside = job.machine.network().reaches().len();
        let empty = || Self { cost: 0.0, bytes: vec![0.0; inside + outside] };
        let metric = job.machine.metric();
        let addresses: Vec<Address> =
            placement.0.par_iter().with_min_len(CHUNK).map(|&at| metric.address(at)).collect();
        let chunk = |first: usize| {
            let mut volumes = empty();
            job.traffic.visit_pairs(
                first..job.ranks().min(first + CHUNK),
                &addresses,
                |bytes, a, b| {
                    let (separation, distance) = metric.measure(a, b);
                    let level = match separation {
                        Separation::InNode(level) => level,
                        Separation::InNetwork(reach) => inside + reach,
                        Separation::SameCore => unreachable!("each rank has a core of its own"),
                        Separation::Unreachable => unreachable!("a job is on one island"),
                    };
                    volumes.cost += bytes * distance;
                    volumes.bytes[level] += bytes;
                },
            );
            volumes
        };
        let parts: Vec<Self> = (0..job.ranks()).into_par_iter().step_by(CHUNK).map(chunk).collect();
        parts.iter().fold(empty(), |mut total, part| {
            total.cost += part.cost;
            total.bytes.iter_mut().zip(&part.bytes).for_each(|(sum, bytes)| *sum += bytes);
            total
        })
    }
}

impl Score {
    pub(crate) fn new(job: &Job, volumes: &Volumes, default: &Volumes, bound: f64) -> Self {
        let reaches = job.machine.network().reaches();
        let first_outside = volumes.bytes.len() - reaches.len();
        let outside = reaches.into_iter().zip(first_outside..).map(|(reach, at)| (reach, vec![at]));
        let share = |(reach, levels): (Reach, Vec<usize>)| {
            let [bytes, default_bytes] =
                [volumes, default].map(|volumes| levels.iter().map(|&at| volumes.bytes[at]).sum());
            Share { reach, bytes, default_bytes }
        };
        let mut shares: Vec<Share> =
            levels_inside(job).into_iter().chain(outside).map(share).collect();
        while shares.last().is_some_and(|s| {
            matches!(s.reach, Reach::Hops { .. }) && s.bytes + s.default_bytes == 0.0
        }) {
            shares.pop();
        }
        let bound = bound.min(job.bound_elsewhere);
        let optimal = meets(volumes.cost, bound);
        let lower_bound = if optimal { volumes.cost } else { bound }.min(default.cost);
        Self { cost: volumes.cost, default_cost: default.cost, lower_bound, optimal, shares }
    }
}

/// From the nearest outwards, with their places in the volumes. The job's node types share levels
/// of one name.
fn levels_inside(job: &Job) -> Vec<(Reach, Vec<usize>)> {
    let mut levels = Vec::<(usize, Reach, Vec<usize>)>::new();
    let mut first = 0;
    for (number, node) in job.machine.node_types().iter().enumerate() {
        let earlier = levels.len();
        let is_used = job.layouts().iter().any(|layout| layout.node_type == number);
        // Two cores that first differ at a level share a member of the level above it.
        let holders =
            std::iter::once("node").chain(node.levels().iter().map(|level| level.name.as_str()));
        let count = if is_used { node.levels().len() } else { 0 };
        for (depth, reach) in holders.take(count).map(|name| Reach::Within(name.into())).enumerate()
        {
            match levels[..earlier].iter_mut().find(|known| known.1 == reach) {
                Some(known) => {
                    known.0 = known.0.max(depth);
                    known.2.push(first + depth);
                }
                None => levels.push((depth, reach, vec![first + depth])),
            }
        }
        first += node.levels().len();
    }
    levels.sort_by_key(|level| std::cmp::Reverse(level.0));
    levels.into_iter().map(|(_, reach, places)| (reach, places)).collect()
}
