//! Embeds a lattice in a machine: a block of it goes in each node, and the lattice of blocks is
//! folded over the network. `fold.rs` has the method and its source.

use rankwise_topology::Location;
use rayon::prelude::*;

use super::fold::{GridAxis, Serpentine, divisors, fold, reflected};
use super::shape::{self, Shape};
use super::{Axis, Kind, Lattice};
use crate::job::CHUNK;
use crate::{Job, Placement};

/// The most blocks rated, and how many of the best are folded.
const MAX_BLOCKS: usize = 4096;
const FOLDED_BLOCKS: usize = 6;

pub(crate) enum Embedding {
    /// With what the edges of the axes cost in it.
    Placed(Placement, f64),
    /// The allocation has no shape that the blocks fit. This is each rank's block, for another
    /// mapper to place.
    Blocks(Vec<u32>),
}

/// Also gives the ranks in a block. `None` if the nodes cannot hold the lattice in equal blocks.
pub(crate) fn embed(lattice: &Lattice, job: &Job) -> Option<(Embedding, u32)> {
    let axes = &lattice.axes;
    let inside = shape::of_node(job);
    let blocks = blocks(axes, job);
    let shape = Shape::of_allocation(job);
    let mut best = None::<(f64, _, _, u32)>;
    let mut tried = 0;
    for (block, shape) in
        blocks.iter().filter_map(|block| Some((block, shape.as_ref()?))).take(4 * FOLDED_BLOCKS)
    {
        let (within, between): (Vec<_>, Vec<_>) =
            axes.iter().zip(block).map(|(axis, &size)| axis.grid_axes(size)).unzip();
        // No step between blocks costs less than the cheapest side.
        let cheapest = shape.sides.iter().map(|side| side.cost).reduce(f64::min).unwrap_or(0.0);
        if tried == FOLDED_BLOCKS
            || best.as_ref().is_some_and(|best| best.0 <= cheapest * crossing(axes, block))
        {
            break;
        }
        let Some((inner, slots)) = fold(&within, &inside) else { continue };
        let Some((outer, nodes)) = fold(&between, &shape.sides) else { continue };
        tried += 1;
        if best.as_ref().is_none_or(|best| inner + outer < best.0) {
            best = Some((inner + outer, slots, nodes, block.iter().product()));
        }
    }
    let (Some((cost, slots, nodes, block_size)), Some(shape)) = (best, shape) else {
        let block = blocks.first().filter(|block| block.iter().any(|&size| size > 1))?;
        let number = |&point| {
            axes.iter().zip(block).fold(0, |sum, (axis, size)| {
                sum * (axis.length / size) + axis.position(point) / size
            })
        };
        return Some((
            Embedding::Blocks(lattice.points.iter().map(number).collect()),
            block.iter().product(),
        ));
    };
    let walk = |(slots, nodes): (&Serpentine, &Serpentine)| {
        let slots = slots.offsets();
        let block = |(turn, node)| reflected(&slots, turn).map(move |slot| (node, slot));
        (0..).zip(nodes.offsets()).flat_map(block).collect::<Vec<_>>()
    };
    let walks: Vec<_> = slots.iter().zip(&nodes).map(walk).collect();
    let locate = |&point: &u32| {
        let steps = axes.iter().zip(&walks).map(|(axis, walk)| walk[axis.position(point) as usize]);
        let (node, slot) = steps.fold((0, 0), |sum, step| (sum.0 + step.0, sum.1 + step.1));
        let node = shape.node(node);
        Location { node, core: job.layout(node).first_cores()[slot as usize] }
    };
    Some((
        Embedding::Placed(
            Placement(lattice.points.par_iter().with_min_len(CHUNK).map(locate).collect()),
            cost,
        ),
        block_size,
    ))
}

impl Axis {
    /// The axis inside blocks of this size, and from block to block.
    pub(super) fn grid_axes(&self, size: u32) -> (GridAxis, GridAxis) {
        let kind = self.kind;
        let blocks = self.length / size;
        let closing = self.load.closing;
        let pairs = if kind == Kind::Dense {
            self.most_edges(self.length)
        } else {
            f64::from(self.length - 1)
        };
        let step = (self.load.bytes - closing) / pairs;
        let across = if kind == Kind::Dense { step * f64::from(size).powi(2) } else { step };
        let within = GridAxis {
            kind,
            length: size,
            step: step * f64::from(blocks),
            closing: if blocks == 1 { closing } else { 0.0 },
        };
        (within, GridAxis { kind, length: blocks, step: across, closing: closing - within.closing })
    }
}

/// The bytes between blocks of this size.
fn crossing(axes: &[Axis], block: &[u32]) -> f64 {
    axes.iter().zip(block).map(|(axis, &size)| axis.grid_axes(size).1.bytes()).sum()
}

/// The sizes, by axis, of the blocks that fit a node and need no more nodes than there are. The
/// least cut comes first.
fn blocks(axes: &[Axis], job: &Job) -> Vec<Vec<u32>> {
    let most = job.min_capacity() as u32;
    let places: u32 = axes.iter().map(|axis| axis.length).product();
    let least = places.div_ceil(job.allocation.node_count());
    let mut blocks = vec![(Vec::new(), 1u32)];
    let mut rest = places;
    for (index, axis) in axes.iter().enumerate() {
        rest /= axis.length;
        // Between like axes, only one order of the sizes is worth trying.
        let key = |axis: &Axis| (axis.kind, axis.length, axis.load.bytes);
        let twin = axes[..index].iter().rposition(|earlier| key(earlier) == key(axis));
        let sizes = divisors(axis.length);
        let mut longer = Vec::new();
        for (block, volume) in &blocks {
            let fits = |&&size: &&u32| {
                (least.div_ceil(rest)..=most).contains(&(volume * size))
                    && twin.is_none_or(|twin| size <= block[twin])
            };
            longer.extend(
                sizes
                    .iter()
                    .rev()
                    .filter(fits)
                    .map(|&size| ([&block[..], &[size]].concat(), volume * size)),
            );
        }
        longer.sort_by_cached_key(|(block, _)| crossing(axes, block).to_bits());
        longer.truncate(MAX_BLOCKS);
        blocks = longer;
    }
    blocks.into_iter().map(|(block, _)| block).collect()
}
