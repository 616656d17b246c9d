use rankwise_topology::{Address, Network, Separation};
use rayon::prelude::*;

use crate::bound::{lower_bound, meets};
use crate::job::CHUNK;
use crate::lattice::Lattice;
use crate::{Control, Error, Job, Placement, exhaustive};

/// Hop counts up to this are reported singly, and higher ones in ranges that double.
const SINGLE_HOPS: u32 = 8;
/// Enough ranges for any torus.
const HOP_RANGES: usize = 32;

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

/// How far bytes travel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Both ends are inside one of these: a level's name, `node` or `machine`.
    Within(String),
    Hops {
        from: u32,
        to: u32,
    },
}

/// Measures a placement of `job`.
pub fn score(job: &Job, placement: &Placement, control: &Control) -> Result<Score, Error> {
    let going = || if control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) };
    let (tally, default) = (Tally::of(job, placement), Tally::of(job, &job.default_order()));
    going()?;
    let lattice = Lattice::find(job.traffic);
    going()?;
    // A placement from elsewhere may use other cores than the job's slots, and beat a bound that assumes those.
    let on_slots = placement.0.iter().all(|at| job.layout(at.node).first_cores().binary_search(&at.core).is_ok());
    let unconfined = (!on_slots).then(|| job.unconfined()).transpose()?;
    let free = unconfined.as_ref().unwrap_or(job);
    let optimum = exhaustive::solve(free).map(|best| Tally::of(free, &best).cost);
    let bound = optimum.unwrap_or_else(|| lower_bound(free, lattice.as_ref()));
    Ok(Score::new(job, &tally, &default, bound))
}

/// A placement's cost, and its bytes by the levels of each node type and then by those of the network.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub(crate) cost: f64,
    bytes: Vec<f64>,
}

impl Tally {
    pub(crate) fn of(job: &Job, placement: &Placement) -> Self {
        let inside: usize = job.machine.node_types().iter().map(|node| node.levels().len()).sum();
        let outside = match job.machine.network() {
            Network::Tree(tree) => tree.levels().len(),
            Network::Switches(graph) => graph.switch_counts().len(),
            Network::Torus(_) => HOP_RANGES,
        };
        let empty = || Self { cost: 0.0, bytes: vec![0.0; inside + outside] };
        let metric = job.machine.metric();
        let addresses: Vec<Address> =
            placement.0.par_iter().with_min_len(CHUNK).map(|&at| metric.address(at)).collect();
        let chunk = |first: usize| {
            let mut tally = empty();
            job.traffic.visit_pairs(first..job.ranks().min(first + CHUNK), &addresses, |bytes, a, b| {
                let (separation, distance) = metric.measure(a, b);
                let level = match separation {
                    Separation::InNode(level) => level,
                    Separation::InTree(level) => inside + outside - 1 - level,
                    Separation::Hops(hops) => inside + hop_range(hops),
                    Separation::SameCore => unreachable!("each rank has a core of its own"),
                    Separation::Unreachable => unreachable!("a job is on one island"),
                };
                tally.cost += bytes * distance;
                tally.bytes[level] += bytes;
            });
            tally
        };
        let parts: Vec<Self> = (0..job.ranks()).into_par_iter().step_by(CHUNK).map(chunk).collect();
        parts.iter().fold(empty(), |mut total, part| {
            total.cost += part.cost;
            total.bytes.iter_mut().zip(&part.bytes).for_each(|(sum, bytes)| *sum += bytes);
            total
        })
    }
}

fn hop_range(hops: u32) -> usize {
    if hops <= SINGLE_HOPS { hops as usize - 1 } else { (SINGLE_HOPS + ((hops - 1) / SINGLE_HOPS).ilog2()) as usize }
}

impl Score {
    pub(crate) fn new(job: &Job, tally: &Tally, default: &Tally, bound: f64) -> Self {
        let (inside, mut reaches) = (levels_inside(job), Vec::new());
        match job.machine.network() {
            Network::Tree(tree) => {
                let holders = holders(tree.levels().iter().map(|level| &level.name), "machine");
                reaches.extend(holders.into_iter().rev().map(Reach::Within));
            }
            Network::Switches(graph) => reaches.extend((0..graph.switch_counts().len()).map(|level| match level {
                0 => Reach::Within("leaf switch".into()),
                _ => Reach::Within(format!("level {level} switch")),
            })),
            Network::Torus(_) => {
                reaches.extend((0..HOP_RANGES as u32).map(|range| match range.checked_sub(SINGLE_HOPS) {
                    None => Reach::Hops { from: range + 1, to: range + 1 },
                    Some(doubled) => {
                        Reach::Hops { from: (SINGLE_HOPS << doubled) + 1, to: SINGLE_HOPS << (doubled + 1) }
                    }
                }))
            }
        }
        let outside = reaches.into_iter().rev().zip((0..tally.bytes.len()).rev()).map(|(reach, at)| (reach, vec![at]));
        let share = |(reach, levels): (Reach, Vec<usize>)| {
            let [bytes, default_bytes] = [tally, default].map(|tally| levels.iter().map(|&at| tally.bytes[at]).sum());
            Share { reach, bytes, default_bytes }
        };
        let mut shares: Vec<Share> = inside.into_iter().chain(outside.rev()).map(share).collect();
        while shares.last().is_some_and(|s| matches!(s.reach, Reach::Hops { .. }) && s.bytes + s.default_bytes == 0.0) {
            shares.pop();
        }
        // The bound and the costs are summed in different orders, so where they meet they may round apart.
        let optimal = meets(tally.cost, bound);
        let lower_bound = if optimal { tally.cost } else { bound }.min(default.cost);
        Self { cost: tally.cost, default_cost: default.cost, lower_bound, optimal, shares }
    }
}

/// Two leaves that first differ at a level share a member of the level above it.
fn holders<'a>(names: impl Iterator<Item = &'a String>, whole: &str) -> Vec<String> {
    let mut holders: Vec<String> = std::iter::once(whole.into()).chain(names.cloned()).collect();
    holders.pop();
    holders
}

/// From the nearest outwards, with their places in a tally. The job's node types share levels of one name.
fn levels_inside(job: &Job) -> Vec<(Reach, Vec<usize>)> {
    let (mut levels, mut first) = (Vec::<(usize, Reach, Vec<usize>)>::new(), 0);
    for (number, node) in job.machine.node_types().iter().enumerate() {
        let (earlier, is_used) = (levels.len(), job.layouts().iter().any(|layout| layout.node_type == number));
        let holders = holders(node.levels().iter().map(|level| &level.name), "node");
        for (depth, reach) in holders.into_iter().map(Reach::Within).enumerate().filter(|_| is_used) {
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
