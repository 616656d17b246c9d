//! Selects a compact set of any shape on a torus: the nodes nearest to a centre, improved by swaps
//! (Bender and others, Algorithmica 50, 2008).

use std::cmp::Reverse;

use rankwise_topology::{Dimension, NodeId, Torus};

use super::occupancy::free_around;
use super::{Selection, StepBudget};
use crate::Error;
use crate::grid::Grid;

/// Roughly the most coordinates looked at, and the most centres tried within that.
const STEPS: usize = 1 << 23;
const MAX_CENTRES: usize = 256;
/// The most rounds of swaps from one centre.
const ROUNDS: usize = 64;
/// Only the nodes nearest to the centre are swapped in: so many for each that is wanted, and a few
/// more for small counts.
const CANDIDATES_PER_NODE: usize = 3;
const EXTRA_CANDIDATES: usize = 16;

/// `weights` are by place, and for a free node its free neighbours.
pub(super) fn best(
    torus: &Torus,
    free: &[NodeId],
    count: usize,
    weights: &[u64],
    work: &StepBudget,
) -> Result<Selection, Error> {
    let grid = Grid::new(torus, free);
    let around = free_around(torus, weights, count);
    let width: usize = grid
        .dimensions()
        .iter()
        .map(|dimension| free.len() + 8 * dimension.extent as usize + 24 * count)
        .sum();
    let tries = (STEPS / (width + 1)).clamp(4, MAX_CENTRES);
    // Half the centres are where the most is free, and the rest are spread over all.
    let mut centres: Vec<u32> = (0..free.len() as u32).collect();
    centres.sort_by_cached_key(|&point| Reverse(around(free[point as usize])));
    centres.truncate(tries / 2);
    centres.extend((0..free.len() as u32).step_by(free.len().div_ceil(tries / 2)));

    let mut best = None::<Selection>;
    for centre in centres {
        work.spend(8 * width)?;
        let mut near: Vec<(u32, u32)> =
            (0..free.len() as u32).map(|point| (grid.hops(centre, point), point)).collect();
        let candidates = CANDIDATES_PER_NODE * count + EXTRA_CANDIDATES;
        if candidates < near.len() {
            near.select_nth_unstable(candidates);
            near.truncate(candidates);
        }
        near.sort_unstable();
        let mut points: Vec<u32> = near.into_iter().map(|(_, point)| point).collect();
        let hops = tighten(&grid, &mut points, count);
        let nodes: Vec<NodeId> =
            points[..count].iter().map(|&point| free[point as usize]).collect();
        let touched: u64 = nodes.iter().map(|node| weights[node.0 as usize]).sum();
        let found = Selection::new(nodes, hops as f64 * torus.hop_cost(), touched as f64);
        if best.as_ref().is_none_or(|best| found.beats(best)) {
            best = Some(found);
        }
    }
    Ok(best.expect("a node is free"))
}

/// Swaps the first `count` points with later ones while that lowers their hops, whose sum it
/// returns.
fn tighten(grid: &Grid, points: &mut [u32], count: usize) -> u64 {
    let mut batch = count.div_ceil(4);
    let mut hops = Hops::to(grid, &points[..count]);
    for _ in 0..ROUNDS {
        let (taken, others) = points.split_at_mut(count);
        taken.sort_by_cached_key(|&point| Reverse(hops.from(point)));
        others.sort_by_cached_key(|&point| hops.from(point));
        let swaps: Vec<(usize, usize)> = if batch > 1 {
            (0..batch.min(others.len()))
                .filter(|&at| hops.from(others[at]) < hops.from(taken[at]))
                .map(|at| (at, at))
                .collect()
        } else {
            // A newcomer does not pay for the way to the node that it replaces.
            let change = |&(a, b): &(usize, usize)| {
                hops.from(others[b]) as i64
                    - hops.from(taken[a]) as i64
                    - i64::from(grid.hops(taken[a], others[b]))
            };
            let pairs =
                (0..count.min(8)).flat_map(|a| (0..others.len().min(16)).map(move |b| (a, b)));
            pairs.min_by_key(change).into_iter().collect()
        };
        swaps.iter().for_each(|&(a, b)| std::mem::swap(&mut taken[a], &mut others[b]));
        let changed = Hops::to(grid, taken);
        if changed.sum < hops.sum {
            hops = changed;
            continue;
        }
        swaps.iter().for_each(|&(a, b)| std::mem::swap(&mut taken[a], &mut others[b]));
        if batch == 1 {
            break;
        }
        batch = batch.div_ceil(4);
    }
    hops.sum
}

/// The hops from any point to all of a set. They are a sum over the dimensions.
struct Hops<'a> {
    grid: &'a Grid,
    /// By dimension and coordinate.
    tables: Vec<Vec<u64>>,
    /// Over the pairs of the set.
    sum: u64,
}

impl<'a> Hops<'a> {
    fn to(grid: &'a Grid, set: &[u32]) -> Self {
        let table = |(index, &dimension): (usize, &Dimension)| {
            along(dimension, set.iter().map(|&p| grid.point(p)[index]))
        };
        let hops = Self {
            grid,
            tables: grid.dimensions().iter().enumerate().map(table).collect(),
            sum: 0,
        };
        Self { sum: set.iter().map(|&point| hops.from(point)).sum::<u64>() / 2, ..hops }
    }

    fn from(&self, point: u32) -> u64 {
        self.tables.iter().zip(self.grid.point(point)).map(|(table, &at)| table[at as usize]).sum()
    }
}

/// For each coordinate, its hops to all of `members`.
fn along(dimension: Dimension, members: impl Iterator<Item = u32>) -> Vec<u64> {
    let extent = dimension.extent as usize;
    // The sum is straight but for a bend at each member, and on a ring one the other way opposite
    // it.
    let mut bends = vec![0i64; extent];
    let mut value = 0;
    let mut slope = 0;
    for member in members {
        let hops = |at| i64::from(dimension.hops(at, member));
        value += hops(0);
        slope += hops(1) - hops(0);
        bends[member as usize] += 2;
        if dimension.wraps {
            for opposite in [extent / 2, extent.div_ceil(2)] {
                bends[(member as usize + opposite) % extent] -= 1;
            }
        }
    }
    let next = |at: usize| {
        if at > 0 {
            value += slope;
            slope += bends[at];
        }
        value as u64
    };
    (0..extent).map(next).collect()
}
