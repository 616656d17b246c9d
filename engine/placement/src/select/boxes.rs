//! Selection on a torus. A free box comes first, because its traffic stays inside it and a grid
//! folds onto it.
//!
//! Among equal boxes it takes the best fit, which has the fewest free neighbours (Zhu, J. Parallel
//! Distrib. Comput. 16, 1992).

use rankwise_topology::{Dimension, NodeId, Torus};

use super::occupancy::{TAKEN, box_sums, is_ring, weights};
use super::{Selection, StepBudget, ball};
use crate::Error;
use crate::lattice::divisors;

/// A box wins unless its hops sum to this many times those of the most compact set of any shape.
const TOLERANCE: f64 = 1.2;
/// The most places visited in looking for boxes, and the most shapes listed.
const STEPS: usize = 1 << 28;
const MAX_SHAPES: usize = 1 << 14;

pub(super) fn best(
    torus: &Torus,
    free: &[NodeId],
    count: usize,
    work: &StepBudget,
) -> Result<Selection, Error> {
    let mut search = Search { torus, weights: weights(torus, free), steps: STEPS, work };
    let rules =
        torus.boxes().iter().filter(|rule| rule.extents.iter().product::<u32>() as usize == count);
    let listed = search.cheapest(
        rules
            .map(|rule| (rule.extents.clone(), Some((&rule.seed[..], &rule.spacing[..]))))
            .collect(),
    )?;
    if let Some(listed) = listed {
        return Ok(listed);
    }
    let loose = ball::best(torus, free, count, &search.weights, work)?;
    let compact = |extents: &Vec<u32>| {
        hop_sum(torus, extents) * torus.hop_cost() < TOLERANCE * loose.distance_sum
    };
    let mut shapes = shapes(torus.dimensions(), count as u32);
    shapes.retain(|extents| loose.distance_sum == 0.0 || compact(extents));
    let chosen = search
        .cheapest(shapes.into_iter().map(|extents| (extents, None)).collect())?
        .unwrap_or(loose);
    Ok(Selection {
        optimal: count == 1 || count == free.len(),
        is_irregular: !torus.boxes().is_empty(),
        ..chosen
    })
}

/// The extents of boxes of `count` nodes.
fn shapes(dimensions: &[Dimension], count: u32) -> Vec<Vec<u32>> {
    let divisors = divisors(count);
    let mut shapes = vec![(Vec::new(), count)];
    let mut capacity = dimensions.iter().map(|d| d.extent).product::<u32>();
    for dimension in dimensions {
        capacity /= dimension.extent;
        let longer = |(shape, left): (Vec<u32>, u32)| {
            let fits = move |&&side: &&u32| {
                side <= dimension.extent && left.is_multiple_of(side) && left / side <= capacity
            };
            divisors
                .iter()
                .filter(fits)
                .map(move |&side| ([&shape[..], &[side]].concat(), left / side))
        };
        shapes = shapes.into_iter().flat_map(longer).take(MAX_SHAPES).collect();
    }
    shapes.into_iter().map(|(shape, _)| shape).collect()
}

/// The hops between all pairs of a box.
fn hop_sum(torus: &Torus, extents: &[u32]) -> f64 {
    let volume: f64 = extents.iter().map(|&side| f64::from(side)).product();
    let along = |(dimension, &side): (&Dimension, &u32)| {
        let in_line: f64 =
            (1..side).map(|gap| f64::from(side - gap) * f64::from(dimension.hops(0, gap))).sum();
        in_line * (volume / f64::from(side)).powi(2)
    };
    torus.dimensions().iter().zip(extents).map(along).sum()
}

/// Extents, and if only some corners are allowed, their seed and spacing.
type Shape<'a> = (Vec<u32>, Option<(&'a [u32], &'a [u32])>);

struct Search<'a> {
    torus: &'a Torus,
    weights: Vec<u64>,
    steps: usize,
    work: &'a StepBudget<'a>,
}

impl Search<'_> {
    /// The free box with the fewest hops, and among those the one that touches the fewest other
    /// free nodes.
    fn cheapest(&mut self, shapes: Vec<Shape>) -> Result<Option<Selection>, Error> {
        let torus = self.torus;
        let mut best = None::<(f64, u64, Vec<u32>, usize)>;
        let mut shapes: Vec<(f64, Shape)> =
            shapes.into_iter().map(|shape| (hop_sum(torus, &shape.0), shape)).collect();
        shapes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let corner = |place: usize| {
            (0..torus.dimensions().len()).map(move |d| torus.coordinate(NodeId(place as u32), d))
        };
        for (hops, (extents, allowed)) in shapes {
            let Some(left) = self.steps.checked_sub(self.weights.len() * extents.len()) else {
                break;
            };
            if best.as_ref().is_some_and(|best| best.0 < hops) {
                break;
            }
            self.work.spend(4 * (std::mem::replace(&mut self.steps, left) - left))?;
            let is_allowed = |place| {
                allowed.is_none_or(|(seed, spacing)| {
                    let offset = |(d, at): (usize, u32)| {
                        (at + torus.dimensions()[d].extent - seed[d]) % torus.dimensions()[d].extent
                    };
                    corner(place)
                        .enumerate()
                        .map(offset)
                        .zip(spacing)
                        .all(|(offset, &step)| offset.is_multiple_of(step))
                })
            };
            let sums = box_sums(torus, &self.weights, &extents).into_iter().zip(0..);
            if let Some((sum, place)) =
                sums.filter(|&(sum, place)| sum < TAKEN && is_allowed(place)).min()
            {
                let outside = sum - 2 * inner_links(torus, &extents);
                if best.as_ref().is_none_or(|best| outside < best.1) {
                    best = Some((hops, outside, extents, place));
                }
            }
        }
        Ok(best.map(|(hops, outside, extents, place)| {
            let nodes = torus.block(&corner(place).collect::<Vec<_>>(), &extents);
            Selection {
                extents: Some(extents),
                ..Selection::new(nodes, hops * torus.hop_cost(), outside as f64)
            }
        }))
    }
}

fn inner_links(torus: &Torus, extents: &[u32]) -> u64 {
    let volume: u64 = extents.iter().map(|&side| u64::from(side)).product();
    let along = |(&dimension, &side): (&Dimension, &u32)| {
        volume / u64::from(side)
            * u64::from(side - u32::from(side < dimension.extent || !is_ring(dimension)))
    };
    torus.dimensions().iter().zip(extents).map(along).sum()
}
