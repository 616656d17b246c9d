//! Which places of a torus are free, and sums of that over boxes.

use rankwise_topology::{Dimension, NodeId, Torus};

/// Outweighs the free neighbours of any box.
pub(super) const TAKEN: u64 = 1 << 32;

/// By place: a free node's free neighbours, or [`TAKEN`].
pub(super) fn weights(torus: &Torus, free: &[NodeId]) -> Vec<u64> {
    let mut weights = vec![TAKEN; torus.node_count() as usize];
    free.iter().for_each(|node| weights[node.0 as usize] = 0);
    for (index, dimension) in
        torus.dimensions().iter().enumerate().filter(|(_, dimension)| dimension.extent > 1)
    {
        let stride = torus.stride(index);
        for &NodeId(node) in free {
            let at = node / stride % dimension.extent;
            let next = (node - at * stride + dimension.step(at, true) * stride) as usize;
            if (at + 1 < dimension.extent || is_ring(*dimension)) && weights[next] < TAKEN {
                weights[next] += 1;
                weights[node as usize] += 1;
            }
        }
    }
    weights
}

/// Two places that wrap are joined only once.
pub(super) fn is_ring(dimension: Dimension) -> bool {
    dimension.wraps && dimension.extent > 2
}

/// The sum of `values` over the box of these extents at each corner. One that leaves a mesh gets at
/// least [`TAKEN`].
pub(super) fn box_sums(torus: &Torus, values: &[u64], extents: &[u32]) -> Vec<u64> {
    let mut sums = values.to_vec();
    let mut line = Vec::new();
    for (index, (dimension, &side)) in
        torus.dimensions().iter().zip(extents).enumerate().filter(|(_, d)| *d.1 > 1)
    {
        let stride = torus.stride(index) as usize;
        let extent = dimension.extent as usize;
        let side = side as usize;
        for slab in sums.chunks_mut(stride * extent) {
            for first in 0..stride {
                line.clear();
                line.extend(slab[first..].iter().step_by(stride));
                (0..side).for_each(|at| line.push(if dimension.wraps { line[at] } else { TAKEN }));
                let mut sum: u64 = line[..side].iter().sum();
                for at in 0..extent {
                    slab[first + at * stride] = sum;
                    sum += line[at + side];
                    sum -= line[at];
                }
            }
        }
    }
    sums
}

/// By place: the free nodes in a cube round it that could hold about `count`.
pub(super) fn free_around(torus: &Torus, weights: &[u64], count: usize) -> impl Fn(NodeId) -> u64 {
    let dimensions = torus.dimensions();
    let mut extents = vec![1u32; dimensions.len()];
    let mut volume = 1;
    while let Some(d) = (0..extents.len())
        .filter(|&d| volume < count && extents[d] < dimensions[d].extent)
        .min_by_key(|&d| extents[d])
    {
        volume = volume / extents[d] as usize * (extents[d] as usize + 1);
        extents[d] += 1;
    }
    let sums = box_sums(
        torus,
        &weights.iter().map(|&weight| u64::from(weight < TAKEN)).collect::<Vec<_>>(),
        &extents,
    );
    move |node| {
        let corner =
            dimensions.iter().zip(&extents).enumerate().fold(0, |corner, (d, (whole, &side))| {
                let at = torus.coordinate(node, d);
                let first = match whole.wraps {
                    true => (at + whole.extent - side / 2) % whole.extent,
                    false => at.saturating_sub(side / 2).min(whole.extent - side),
                };
                corner * whole.extent + first
            });
        sums[corner as usize]
    }
}
