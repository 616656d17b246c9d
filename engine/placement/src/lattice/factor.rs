//! Recovers coordinates from a graph that is a Cartesian product, after Imrich and Peterin (Discrete Math. 307, 2007).
//!
//! Two edges at a rank lie on different axes when they span exactly one square. That sorts the edges of one root into
//! axes, and a breadth-first search carries the coordinates outwards from there.

use std::hint::black_box;

use rustc_hash::FxHashMap;

use super::skeleton::Skeleton;
use crate::Traffic;
use crate::graph::NONE;

/// How many ranks' data the search fetches at once.
const AHEAD: usize = 64;

pub(super) struct Product {
    /// For each axis, the ranks on its line through the root, in the order found.
    pub(super) lines: Vec<Vec<u32>>,
    /// For each rank and axis, an index into that line.
    pub(super) coordinates: Vec<u32>,
}

/// `None` unless the coordinates fill a box. Two ranks may still share a point of it.
pub(super) fn factor(traffic: &Traffic, skeleton: &mut Skeleton, root: u32) -> Option<Product> {
    let ranks = traffic.rank_count() as usize;
    let (mut first, mut around) = (Vec::new(), Vec::new());
    skeleton.neighbours(root, &mut first);
    let axis_of = sort_into_axes(skeleton, root, &first)?;
    let axes = axis_of.iter().max()? + 1;
    if axes > ranks.ilog2() as usize {
        return None;
    }
    let (mut lines, mut coordinates) = (vec![vec![root]; axes], vec![0; ranks * axes]);
    let (mut queue, mut depth_of) = ([&[root], &first[..]].concat(), vec![NONE; ranks]);
    depth_of[root as usize] = 0;
    first.iter().for_each(|&rank| depth_of[rank as usize] = 1);
    let mut own = vec![0; axes];
    for next in 1..ranks {
        let rank = *queue.get(next)?;
        if next % AHEAD == 0 {
            warm(traffic, &queue[next..queue.len().min(next + AHEAD)], &depth_of, &coordinates);
        }
        let depth = depth_of[rank as usize];
        skeleton.neighbours(rank, &mut around);
        // One axis means a path or a ring; anything else is just a graph.
        if axes == 1 && around.len() > 2 {
            return None;
        }
        own.fill(0);
        let mut nearer = 0;
        for &other in &around {
            if depth_of[other as usize] == NONE {
                depth_of[other as usize] = depth + 1;
                queue.push(other);
            } else if depth_of[other as usize] < depth {
                // Each nearer neighbour is one step back on one axis, so together they show every coordinate.
                let theirs = &coordinates[other as usize * axes..][..axes];
                own.iter_mut().zip(theirs).for_each(|(own, &theirs)| *own = theirs.max(*own));
                nearer += 1;
            }
        }
        let mut moved = (0..axes).filter(|&axis| own[axis] > 0);
        let on_line = match (moved.next(), moved.count()) {
            (None, _) => Some(*axis_of.get(next - 1)?),
            (Some(axis), 0) => Some(axis),
            (_, more) if nearer > more => None,
            _ => return None,
        };
        if let Some(axis) = on_line {
            own[axis] = lines[axis].len() as u32;
            lines[axis].push(rank);
            lines.iter().try_fold(1, |volume, line| Some(volume * line.len()).filter(|&volume| volume <= ranks))?;
        }
        coordinates[rank as usize * axes..][..axes].copy_from_slice(&own);
    }
    (lines.iter().map(Vec::len).product::<usize>() == ranks).then_some(Product { lines, coordinates })
}

/// Reads what the search is about to need for these ranks. In loops this short, the cache misses overlap.
fn warm(traffic: &Traffic, ranks: &[u32], depth_of: &[u32], coordinates: &[u32]) {
    let axes = coordinates.len() / depth_of.len();
    let rows = || ranks.iter().map(|&rank| traffic.row(rank as usize)).filter(|row| !row.0.is_empty());
    black_box(rows().fold(0, |sum, (partners, bytes)| sum ^ u64::from(partners[0]) ^ bytes[bytes.len() / 2].to_bits()));
    let partners = rows().flat_map(|row| row.0.iter().take(32)).map(|&partner| partner as usize);
    black_box(partners.fold(0, |sum, partner| sum ^ depth_of[partner] ^ coordinates[partner * axes]));
}

/// The axis of each of the root's neighbours, numbered from 0.
fn sort_into_axes(skeleton: &mut Skeleton, root: u32, first: &[u32]) -> Option<Vec<usize>> {
    let count = first.len();
    if count > skeleton.most_neighbours() {
        return None;
    }
    // For each rank two steps away: the first two neighbours that lead to it, and how many do.
    let (mut corners, mut around) = (FxHashMap::<u32, (usize, usize, u32)>::default(), Vec::new());
    let (mut squares, mut joined) = (vec![0u32; count * count], vec![false; count * count]);
    for (index, &neighbour) in first.iter().enumerate() {
        skeleton.neighbours(neighbour, &mut around);
        let mut beside = 0;
        for &other in around.iter().filter(|&&other| other != root) {
            if let Ok(fellow) = first.binary_search(&other) {
                joined[fellow * count + index] = true;
                beside += 1;
            } else {
                let corner = corners.entry(other).or_insert((index, index, 0));
                (corner.1, corner.2) = (index, corner.2 + 1);
            }
        }
        if beside > 0 && beside + 1 == count {
            return None;
        }
    }
    corners.values().filter(|corner| corner.2 == 2).for_each(|&(a, b, _)| squares[a * count + b] += 1);
    let crosses = |a: usize, b: usize| squares[a.min(b) * count + a.max(b)] == 1 && !joined[a * count + b];
    let (mut axis_of, mut axes) = (vec![usize::MAX; count], 0);
    while let Some(seed) = axis_of.iter().position(|&axis| axis == usize::MAX) {
        let mut pending = vec![seed];
        axis_of[seed] = axes;
        while let Some(a) = pending.pop() {
            for (b, axis) in axis_of.iter_mut().enumerate().filter(|(b, axis)| **axis == usize::MAX && !crosses(a, *b))
            {
                *axis = axes;
                pending.push(b);
            }
        }
        axes += 1;
    }
    Some(axis_of)
}
