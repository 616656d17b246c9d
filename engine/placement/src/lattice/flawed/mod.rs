//! Recognises grids as real jobs have them: with edges or ranks missing, an irregular outline, hubs
//! and other extra ranks, or several grids in one job.
//!
//! What is a grid is placed as the box round it would be, or else stretched, which closes its holes.
//! Such a grid gives no lower bound.

mod directions;
mod others;
mod patch;

use self::directions::{Directions, Neighbours, cross};
use self::patch::Patch;
use super::grid_edges::GridEdges;
use super::{Axis, Kind, Lattice, Load};
use crate::{Job, Placement, Rank, Traffic};

/// How many ranks are tried as the intact one that a grid is grown from.
const SAMPLED_ROOTS: usize = 48;
const MAX_GRIDS: usize = 8;
/// The most growths for one guess at the edges.
const MAX_GROWTHS: usize = 12;
/// A rank is a hub if it has this many times the partners that most ranks have at most.
const HUB_MULTIPLE: f64 = 1.6;
/// The grids must have this share of the ranks, and each must fill this share of its box.
const MIN_SHARE: f64 = 0.5;
const MIN_FILL: f64 = 0.15;
/// With this share of the ranks, no other guess at the edges is tried.
const AMPLE_SHARE: f64 = 0.9;
/// A lattice's points have so many bits.
const POINT_BITS: u32 = 31;

pub(crate) struct FlawedGrid {
    /// Its ranks are the job's `members`, in rising order.
    pub(crate) lattice: Lattice,
    pub(crate) traffic: Traffic,
    members: Vec<u32>,
}

impl FlawedGrid {
    pub(crate) fn find(traffic: &Traffic) -> Option<Self> {
        let count = traffic.rank_count();
        let degree = |rank: u32| traffic.row(rank as usize).0.len();
        let mut degrees: Vec<usize> = sample(count).map(degree).collect();
        degrees.sort_unstable();
        let most = (HUB_MULTIPLE * *degrees.get(degrees.len() * 3 / 4)? as f64) as usize;
        let has = |patch: &Patch, share: f64| patch.ranks.len() as f64 >= share * f64::from(count);
        let mut best: Option<Patch> = None;
        for edges in GridEdges::guesses(traffic) {
            let fill = |rank: u32, around: &mut Vec<u32>| {
                around.clear();
                if degree(rank) <= most {
                    edges.neighbours(rank, around);
                    around.retain(|&other| degree(other) <= most);
                }
            };
            let found = patches(count, fill).filter(|patch| has(patch, MIN_SHARE));
            best = found.into_iter().chain(best).max_by_key(|patch| patch.ranks.len());
            if best.as_ref().is_some_and(|patch| has(patch, AMPLE_SHARE)) {
                break;
            }
        }
        Self::new(traffic, best?)
    }

    fn new(traffic: &Traffic, mut patch: Patch) -> Option<Self> {
        let mut axes = Vec::new();
        let mut shift = 0;
        for &(length, is_ring) in &patch.axes {
            let kind = if is_ring { Kind::Ring } else { Kind::Path };
            axes.push(Axis { kind, length, shift, load: Load::default() });
            shift += length.next_power_of_two().trailing_zeros();
        }
        if shift > POINT_BITS || axes.iter().any(|axis| axis.length < 2) {
            return None;
        }
        patch.ranks.sort_unstable_by_key(|&(rank, _)| rank);
        let count = traffic.rank_count() as usize;
        let mut member_of = vec![None; count];
        (0..)
            .zip(&patch.ranks)
            .for_each(|(member, &(rank, _))| member_of[rank as usize] = Some(Rank(member)));
        let traffic =
            traffic.regrouped(0..count, patch.ranks.len(), |rank| member_of[rank]).ok()?;
        let packed = |point: &[i32]| {
            axes.iter().zip(point).map(|(axis, &position)| (position as u32) << axis.shift).sum()
        };
        let points = patch.ranks.iter().map(|(_, point)| packed(point)).collect();
        let mut lattice = Lattice { axes, points };
        lattice.weigh(&traffic);
        Some(Self {
            lattice,
            traffic,
            members: patch.ranks.iter().map(|&(rank, _)| rank).collect(),
        })
    }

    /// A placement of the whole `job`, from one of the members.
    pub(crate) fn with_others(&self, job: &Job, of_members: &Placement) -> Option<Placement> {
        let mut placed = vec![None; job.ranks()];
        self.members
            .iter()
            .zip(&of_members.0)
            .for_each(|(&rank, &at)| placed[rank as usize] = Some(at));
        others::fit_in(job, placed)
    }

    /// By rank of the job, its block. Each of the other ranks is in that of a partner, if there is
    /// room, or else in a new one.
    pub(crate) fn blocks_with_others(&self, job: &Job, of_members: &[u32]) -> Vec<u32> {
        let mut block_of = vec![None; job.ranks()];
        let mut numbers = rustc_hash::FxHashMap::default();
        let mut sizes = Vec::new();
        for (&rank, block) in self.members.iter().zip(of_members) {
            let number = *numbers.entry(block).or_insert(sizes.len());
            sizes.resize(sizes.len().max(number + 1), 0);
            sizes[number] += 1;
            block_of[rank as usize] = Some(number);
        }
        for rank in 0..block_of.len() {
            if block_of[rank].is_some() {
                continue;
            }
            let of_partners =
                job.traffic.row(rank).0.iter().filter_map(|&other| block_of[other as usize]);
            let roomy = of_partners
                .chain([sizes.len() - 1])
                .find(|&block| sizes[block] < job.min_capacity());
            let block = roomy.unwrap_or(sizes.len());
            sizes.resize(sizes.len().max(block + 1), 0);
            sizes[block] += 1;
            block_of[rank] = Some(block);
        }
        block_of.into_iter().flatten().map(|block| block as u32).collect()
    }
}

/// Some ranks, spread evenly. The odd stride keeps them off one face of a grid in its natural order.
fn sample(count: u32) -> impl Iterator<Item = u32> {
    let stride = (f64::from(count) * 0.618) as u64 | 1;
    (0..u64::from(count).min(SAMPLED_ROOTS as u64))
        .map(move |turn| (turn * stride % u64::from(count)) as u32)
}

/// All the grids that these edges show, side by side.
fn patches(count: u32, fill: impl Fn(u32, &mut Vec<u32>)) -> Option<Patch> {
    let listed = |rank: u32| {
        let mut around = Vec::new();
        fill(rank, &mut around);
        around
    };
    let mut roots: Vec<_> =
        sample(count).filter_map(|rank| Some((rank, cross(rank, listed)?))).collect();
    // The rank with the most neighbours has all the grid's directions. A missing square makes one
    // axis look like two, so among those the fewest axes are right.
    roots.sort_by_key(|(rank, cross)| (std::cmp::Reverse(listed(*rank).len()), cross.len()));
    roots.first()?;
    let neighbours = Neighbours::new(count, &fill);
    let mut is_taken = vec![false; count as usize];
    let mut found: Vec<Patch> = Vec::new();
    let mut growths = 0;
    for (root, cross) in roots {
        if is_taken[root as usize] || found.len() == MAX_GRIDS || growths == MAX_GROWTHS {
            continue;
        }
        growths += 1;
        let directions = Directions::grow(&neighbours, &is_taken, root, &cross);
        let patch = Patch::new(&directions, root, count as usize);
        let size = patch.ranks.len();
        if size * 2 * MAX_GRIDS >= count as usize && size as f64 >= MIN_FILL * patch.volume() as f64
        {
            patch.ranks.iter().for_each(|&(rank, _)| is_taken[rank as usize] = true);
            found.push(patch);
        }
    }
    found.sort_by_key(|patch| std::cmp::Reverse(patch.ranks.len()));
    found.into_iter().reduce(|mut all, other| {
        all.add(other);
        all
    })
}
