//! Some nodes of a torus, as points with coordinates.

use rankwise_topology::{Dimension, NodeId, Torus};
use rustc_hash::FxHashMap;

use crate::random::Random;

/// How many of a point's nearest others [`Grid::nearest`] lists.
pub(crate) const NEAR: usize = 16;
/// The most offsets tried in looking for them.
const MAX_OFFSETS: usize = 80;

pub(crate) struct Grid {
    /// Those in which the points differ.
    dimensions: Vec<Dimension>,
    /// One per dimension for each point. Rings are turned to start after their widest gap.
    coordinates: Vec<u32>,
    count: usize,
}

impl Grid {
    pub(crate) fn new(torus: &Torus, nodes: &[NodeId]) -> Self {
        let mut dimensions = Vec::new();
        let mut columns = Vec::new();
        for (index, &dimension) in torus.dimensions().iter().enumerate() {
            let stride = torus.stride(index);
            let mut column: Vec<u32> =
                nodes.iter().map(|node| node.0 / stride % dimension.extent).collect();
            if column.iter().all(|&x| x == column[0]) {
                continue;
            }
            let origin = torus.origin(nodes, index);
            column
                .iter_mut()
                .for_each(|x| *x = (*x + dimension.extent - origin) % dimension.extent);
            dimensions.push(dimension);
            columns.push(column);
        }
        let coordinates = (0..nodes.len())
            .flat_map(|point| columns.iter().map(move |column| column[point]))
            .collect();
        Self { dimensions, coordinates, count: nodes.len() }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    #[inline]
    pub(crate) fn point(&self, point: u32) -> &[u32] {
        &self.coordinates[point as usize * self.dimensions.len()..][..self.dimensions.len()]
    }

    #[inline]
    pub(crate) fn hops(&self, a: u32, b: u32) -> u32 {
        let pairs = self.point(a).iter().zip(self.point(b));
        self.dimensions.iter().zip(pairs).map(|(dimension, (&x, &y))| dimension.hops(x, y)).sum()
    }

    /// For each point, [`NEAR`] others, nearest first. Where few lie near, the next in number fill
    /// the list.
    pub(crate) fn nearest(&self) -> Vec<u32> {
        use rayon::prelude::*;
        let number = |coordinates: &mut dyn Iterator<Item = Option<u32>>| {
            self.dimensions
                .iter()
                .zip(coordinates)
                .try_fold(0, |sum, (d, x)| Some(sum * d.extent + x?))
        };
        let own =
            |point| number(&mut self.point(point).iter().map(|&x| Some(x))).expect("all are given");
        let point_at: FxHashMap<u32, u32> =
            (0..self.count as u32).map(|point| (own(point), point)).collect();
        let offsets = self.offsets();
        let mut lists = vec![0; self.count * NEAR];
        lists.par_chunks_mut(NEAR).with_min_len(256).enumerate().for_each(|(point, list)| {
            let shifted = |offset: &Vec<i32>| {
                let moves = self.dimensions.iter().zip(self.point(point as u32)).zip(offset);
                let at = moves
                    .into_iter()
                    .try_fold(0, |sum, ((&d, &x), &by)| Some(sum * d.extent + step(d, x, by)?))?;
                point_at.get(&at).copied()
            };
            let others = offsets
                .iter()
                .filter_map(shifted)
                .chain((1..).map(|i| ((point + i) % self.count) as u32));
            list.iter_mut().zip(others).for_each(|(entry, other)| *entry = other);
        });
        lists
    }

    /// Distinct non-zero offsets, by rising number of hops.
    fn offsets(&self) -> Vec<Vec<i32>> {
        let mut offsets = vec![vec![0; self.dimensions.len()]];
        let mut next = 0;
        while next < offsets.len() && offsets.len() <= MAX_OFFSETS {
            // Growing only the last non-zero entry, or a later one, makes each offset once.
            let last = offsets[next].iter().rposition(|&by| by != 0).unwrap_or(0);
            for (index, dimension) in self.dimensions.iter().enumerate().skip(last) {
                let extent = dimension.extent as i32;
                let range = if dimension.wraps {
                    -(extent - 1) / 2..=extent / 2
                } else {
                    1 - extent..=extent - 1
                };
                for sign in [1, -1] {
                    let mut offset = offsets[next].clone();
                    offset[index] += sign;
                    if offset[index] * sign > 0 && range.contains(&offset[index]) {
                        offsets.push(offset);
                    }
                }
            }
            next += 1;
        }
        offsets.split_off(1)
    }

    /// Cuts the points into compact blocks of at most `largest`, in other places on each call, and
    /// gives each point's block and their number. A block's sides also add up to at most
    /// `max_side_sum`.
    pub(crate) fn blocks(
        &self,
        largest: usize,
        max_side_sum: u32,
        random: &mut Random,
    ) -> (Vec<u32>, usize) {
        let turns: Vec<u32> =
            self.dimensions.iter().map(|d| random.below(d.extent as usize) as u32).collect();
        let turned = |point: u32, index: usize| {
            let x = self.point(point)[index] + turns[index];
            let extent = self.dimensions[index].extent;
            if x >= extent { x - extent } else { x }
        };
        let mut points: Vec<u32> = (0..self.count as u32).collect();
        let mut block_of = vec![0; self.count];
        let mut blocks = 0;
        let mut pending = vec![points.as_mut_slice()];
        while let Some(points) = pending.pop() {
            let side = |index| {
                let (low, high) = points.iter().fold((u32::MAX, 0), |(low, high), &point| {
                    (low.min(turned(point, index)), high.max(turned(point, index)))
                });
                high - low + 1
            };
            let sides: Vec<u32> = (0..self.dimensions.len()).map(side).collect();
            if points.len() <= largest
                && (points.len() <= max_side_sum as usize
                    || sides.iter().sum::<u32>() <= max_side_sum)
            {
                points.iter().for_each(|&point| block_of[point as usize] = blocks);
                blocks += 1;
                continue;
            }
            let blurred =
                |&index: &usize| u64::from(sides[index] - 1) * (64 + random.below(64) as u64);
            let across = (0..sides.len()).max_by_key(blurred).expect("two points differ somewhere");
            let middle = points.len() / 2;
            points.select_nth_unstable_by_key(middle, |&point| (turned(point, across), point));
            pending.extend(<[_; 2]>::from(points.split_at_mut(middle)));
        }
        (block_of, blocks as usize)
    }
}

fn step(dimension: Dimension, from: u32, by: i32) -> Option<u32> {
    let to = from as i32 + by;
    let extent = dimension.extent as i32;
    if (0..extent).contains(&to) {
        return Some(to as u32);
    }
    dimension.wraps.then(|| (to - extent * by.signum()) as u32)
}
