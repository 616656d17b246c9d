//! The ranks of one imperfect grid, with their coordinates in the box round it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::directions::{Directions, MAX_AXES};
use crate::graph::NONE;

type Point = [i32; MAX_AXES];
/// An axis's length, and whether it is a ring.
type Extent = (u32, bool);

pub(super) struct Patch {
    pub(super) axes: Vec<Extent>,
    /// No two have the same point.
    pub(super) ranks: Vec<(u32, Point)>,
}

impl Patch {
    /// Follows the directions from `root`. The longest axis comes first.
    pub(super) fn new(directions: &Directions, root: u32, rank_count: usize) -> Self {
        let axis_count = directions.count / 2;
        let mut turn_of = vec![NONE; rank_count];
        turn_of[root as usize] = 0;
        let mut ranks: Vec<(u32, Point)> = vec![(root, [0; MAX_AXES])];
        // An edge between ranks that are far apart on its own axis closes a ring of that length.
        let mut closings: FxHashMap<(usize, i32), u32> = FxHashMap::default();
        let mut turn = 0;
        while let Some(&(rank, point)) = ranks.get(turn) {
            turn += 1;
            for (direction, &other) in directions.of(rank).iter().enumerate() {
                let axis = direction / 2;
                let mut expected = point;
                expected[axis] += [1, -1][direction % 2];
                if other == NONE {
                    continue;
                } else if turn_of[other as usize] == NONE {
                    turn_of[other as usize] = ranks.len() as u32;
                    ranks.push((other, expected));
                }
                let gap = (ranks[turn_of[other as usize] as usize].1[axis] - expected[axis]).abs();
                if gap > 2 {
                    *closings.entry((axis, gap)).or_default() += 1;
                }
            }
        }
        let axes: Vec<_> = (0..axis_count)
            .map(|axis| {
                let of_axis = closings.iter().filter(|((own, _), _)| *own == axis);
                let period = of_axis
                    .max_by_key(|&(&(_, gap), &edges)| (edges, gap))
                    .map(|(&(_, gap), _)| gap);
                (start_at_zero(&mut ranks, axis, period), period.is_some())
            })
            .collect();
        let mut seen = FxHashSet::default();
        ranks.retain(|(_, point)| seen.insert(*point));

        let mut order: Vec<usize> = (0..axis_count).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(axes[axis]));
        for (_, point) in &mut ranks {
            *point = std::array::from_fn(|at| order.get(at).map_or(0, |&axis| point[axis]));
        }
        Self { axes: order.iter().map(|&axis| axes[axis]).collect(), ranks }
    }

    /// The places in its box.
    pub(super) fn volume(&self) -> u64 {
        volume(&self.axes)
    }

    /// Lays another grid beside this one, along the axis that keeps the box smallest.
    pub(super) fn add(&mut self, mut other: Self) {
        let count = self.axes.len().max(other.axes.len());
        [&mut self.axes, &mut other.axes]
            .into_iter()
            .for_each(|axes| axes.resize(count, (1, false)));
        let joined_along = |along: usize| {
            let axis = |(index, (&own, &others)): (usize, (&Extent, &Extent))| match index == along
            {
                true => (own.0 + others.0, false),
                false => own.max(others),
            };
            (self.axes.iter().zip(&other.axes).enumerate().map(axis).collect::<Vec<_>>(), along)
        };
        let ways = (0..count).rev().map(joined_along);
        let (axes, along) = ways.min_by_key(|(axes, _)| volume(axes)).expect("a grid has axes");
        other.ranks.iter_mut().for_each(|(_, point)| point[along] += self.axes[along].0 as i32);
        self.ranks.append(&mut other.ranks);
        self.axes = axes;
    }
}

fn volume(axes: &[Extent]) -> u64 {
    axes.iter().fold(1, |volume, axis| volume.saturating_mul(axis.0.into()))
}

/// Shifts the coordinates on one axis, and returns its length. A ring starts after the position
/// that has the fewest ranks, as it may have to be opened there.
fn start_at_zero(ranks: &mut [(u32, Point)], axis: usize, period: Option<i32>) -> u32 {
    let positions = || ranks.iter().map(|(_, point)| point[axis]);
    let (first, length) = match period {
        Some(period) => {
            let mut counts = vec![0; period as usize];
            positions().for_each(|position| counts[position.rem_euclid(period) as usize] += 1);
            (1 + (0..period).min_by_key(|&position| counts[position as usize]).unwrap_or(0), period)
        }
        None => {
            let first = positions().min().unwrap_or(0);
            (first, positions().max().unwrap_or(0) - first + 1)
        }
    };
    ranks.iter_mut().for_each(|(_, point)| point[axis] = (point[axis] - first).rem_euclid(length));
    length as u32
}
