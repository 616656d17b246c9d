//! Stretches a lattice over a torus when no block of it suits the nodes, as with 16x16x16 ranks on
//! 24-core nodes. It is a multi-jagged partition (Deveci, Rajamanickam, Devine and Çatalyürek, IEEE
//! TPDS 27, 2016).
//!
//! The ranks are cut into slabs of equal count along one axis, each slab into bars along the next,
//! and so on. The cells come out ragged, but they form a grid that can be folded whole, and
//! annealing then smooths their edges.

use rankwise_topology::Location;

use super::fold::{GridAxis, fold};
use super::shape::Shape;
use super::{Axis, Kind, Lattice};
use crate::{Job, Placement};

/// The most grids of cells listed, and how many of the best are tried on the network.
const MAX_GRIDS: usize = 20_000;
const TRIED_GRIDS: usize = 256;
/// How many of those that fit are compared.
const FOLDED_GRIDS: usize = 16;

/// `None` unless the allocation is a box of a torus, and some grid of cells fits it.
pub(crate) fn stretch(lattice: &Lattice, job: &Job) -> Option<Placement> {
    let axes = &lattice.axes;
    let shape = Shape::of_allocation(job)
        .filter(|shape| shape.sides.iter().any(|side| side.dimension.is_some()))?;
    if axes.iter().any(|axis| axis.kind == Kind::Dense) {
        return None;
    }
    let folded = |counts: Vec<u32>| {
        let grid_axes: Vec<GridAxis> =
            axes.iter().zip(&counts).map(|(axis, &count)| axis.stretched(count)).collect();
        fold(&grid_axes, &shape.sides).map(|(cost, serpentines)| (cost, serpentines, counts))
    };
    let fitting =
        grids(axes, job).into_iter().take(TRIED_GRIDS).filter_map(folded).take(FOLDED_GRIDS);
    let (_, serpentines, counts) = fitting.min_by(|a, b| a.0.total_cmp(&b.0))?;

    let mut ranks: Vec<u32> = (0..job.ranks() as u32).collect();
    let mut cells = vec![(0, ranks.as_mut_slice())];
    for (index, (serpentine, count)) in serpentines.iter().zip(counts).enumerate() {
        // Ties go by the later axes, so that a cut through a layer leaves its two parts in one
        // piece each.
        let place = |&rank: &u32| {
            let order = axes[index..].iter().chain(&axes[..index]);
            order.fold(0, |sum, axis| {
                sum * axis.length + axis.position(lattice.points[rank as usize])
            })
        };
        let offsets = serpentine.offsets();
        for (node, mut ranks) in std::mem::take(&mut cells) {
            ranks.sort_by_cached_key(place);
            for (left, offset) in (1..=count as usize).rev().zip(&offsets) {
                cells.push((node + offset, ranks.split_off_mut(..ranks.len() / left)?));
            }
        }
    }
    let mut placement = job.default_order();
    for (node, ranks) in cells {
        let node = shape.node(node);
        for (&rank, &core) in ranks.iter().zip(&job.layout(node).first_cores()[..ranks.len()]) {
            placement.0[rank as usize] = Location { node, core };
        }
    }
    Some(placement)
}

impl Axis {
    /// The axis from cell to cell, if it is cut into `count` of them.
    fn stretched(&self, count: u32) -> GridAxis {
        GridAxis {
            length: count,
            closing: if count > 1 { self.load.closing } else { 0.0 },
            ..self.grid_axes(1).1
        }
    }
}

/// The cells along each axis, for grids that hold the job on up to half as many nodes again. The
/// least cut comes first.
fn grids(axes: &[Axis], job: &Job) -> Vec<Vec<u32>> {
    let least = job.ranks().div_ceil(job.min_capacity()) as u32;
    let most = job.allocation.node_count().min(least + least / 2);
    let side = (job.min_capacity() as f64).powf(1.0 / axes.len() as f64);
    let mut grids = vec![(Vec::new(), 1)];
    for (index, axis) in axes.iter().enumerate() {
        let even = f64::from(axis.length) / side;
        let longer = |(grid, cells): (Vec<u32>, u32)| {
            let fewest = if index + 1 == axes.len() {
                least.div_ceil(cells)
            } else {
                (even / 2.0).ceil() as u32
            };
            let counts = fewest..=(most / cells).min((2.0 * even).ceil() as u32);
            counts.map(move |count| ([&grid[..], &[count]].concat(), cells * count))
        };
        grids = grids.into_iter().flat_map(longer).take(MAX_GRIDS).collect();
    }
    let cut = |grid: &[u32]| {
        let grid_axes = axes.iter().zip(grid).map(|(axis, &count)| axis.stretched(count));
        grid_axes.map(|grid_axis| grid_axis.bytes()).sum::<f64>()
    };
    grids.sort_by_cached_key(|(grid, _)| cut(grid).to_bits());
    grids.into_iter().map(|(grid, _)| grid).collect()
}
