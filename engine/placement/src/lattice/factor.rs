//! Recovers coordinates from a graph that is a Cartesian product, after Imrich and Peterin
//! (Discrete Math. 307, 2007).
//!
//! Two edges at a rank lie on different axes when they span exactly one square. That sorts the
//! edges of one root into axes, and a breadth-first search carries the coordinates outwards from
//! there.

use std::hint::black_box;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::grid_edges::GridEdges;
use crate::Traffic;
use crate::graph::NONE;

/// How many ranks' data the search fetches at once, and how many make a task.
const AHEAD: usize = 64;
const TASK: usize = 256;

pub(super) struct Product {
    /// For each axis, the ranks on its line through the root, in the order found.
    pub(super) lines: Vec<Vec<u32>>,
    /// By rank: when the search reached it.
    pub(super) turns: Vec<u32>,
    /// For each turn and axis, an index into that line.
    pub(super) coordinates: Vec<u32>,
}

/// What some ranks at one distance from the root show.
#[derive(Default)]
struct Finding {
    coordinates: Vec<u32>,
    /// The turns of those that lie on a line through the root, with its axis. Their place on it is
    /// not yet known.
    on_lines: Vec<(usize, usize)>,
    /// Their neighbours that are not yet reached, with repeats.
    further: Vec<u32>,
}

struct Search<'a> {
    traffic: &'a Traffic,
    grid_edges: &'a GridEdges<'a>,
    /// Of each of the root's neighbours.
    axis_of: Vec<usize>,
    /// The ranks by turn.
    queue: Vec<u32>,
    found: Product,
}

/// `None` unless the coordinates fill a box. Two ranks may still share a point of it.
pub(super) fn factor(traffic: &Traffic, grid_edges: &GridEdges, root: u32) -> Option<Product> {
    let ranks = traffic.rank_count() as usize;
    let mut queue = Vec::new();
    grid_edges.neighbours(root, &mut queue);
    let axis_of = sort_into_axes(grid_edges, root, &queue)?;
    let axes = axis_of.iter().max()? + 1;
    if axes > ranks.ilog2() as usize {
        return None;
    }
    queue.insert(0, root);
    let mut turns = vec![NONE; ranks];
    (0..).zip(&queue).for_each(|(turn, &rank)| turns[rank as usize] = turn);
    let found = Product { lines: vec![vec![root]; axes], turns, coordinates: vec![0; axes] };
    let mut level = 1..queue.len();
    let mut search = Search { traffic, grid_edges, axis_of, queue, found };
    // The ranks at one distance need only those nearer, so they are looked at side by side.
    while !level.is_empty() {
        let look = |first: usize| search.look(first..level.end.min(first + TASK), level.start);
        let findings: Option<Vec<Finding>> = match level.len() {
            ..=TASK => look(level.start).map(|only| vec![only]),
            _ => level.clone().into_par_iter().step_by(TASK).map(look).collect(),
        };
        findings?.into_iter().try_for_each(|finding| search.add(finding))?;
        level = level.end..search.queue.len();
    }
    let volume = search.found.lines.iter().map(Vec::len).product::<usize>();
    (search.queue.len() == ranks && volume == ranks).then_some(search.found)
}

impl Search<'_> {
    /// The ranks with turns before `nearer_end` are nearer to the root than these.
    fn look(&self, own_turns: Range<usize>, nearer_end: usize) -> Option<Finding> {
        let Product { lines, turns, coordinates } = &self.found;
        let mut around = Vec::new();
        let axes = lines.len();
        let mut finding =
            Finding { coordinates: vec![0; own_turns.len() * axes], ..Default::default() };
        for (turn, own) in own_turns.clone().zip(finding.coordinates.chunks_mut(axes)) {
            if (turn - own_turns.start).is_multiple_of(AHEAD) && own_turns.len() > 2 {
                self.warm(&self.queue[turn..own_turns.end.min(turn + AHEAD)]);
            }
            self.grid_edges.neighbours(self.queue[turn], &mut around);
            // One axis means a path or a ring; anything else is just a graph.
            if axes == 1 && around.len() > 2 {
                return None;
            }
            let mut nearer = 0;
            for &other in &around {
                match turns[other as usize] {
                    NONE => finding.further.push(other),
                    earlier if (earlier as usize) < nearer_end => {
                        // Each nearer neighbour is one step back on one axis, so together they show
                        // every coordinate.
                        let theirs = &coordinates[earlier as usize * axes..][..axes];
                        own.iter_mut()
                            .zip(theirs)
                            .for_each(|(own, &theirs)| *own = theirs.max(*own));
                        nearer += 1;
                    }
                    _ => {}
                }
            }
            let mut moved = (0..axes).filter(|&axis| own[axis] > 0);
            match (moved.next(), moved.count()) {
                (None, _) => finding.on_lines.push((turn, *self.axis_of.get(turn - 1)?)),
                (Some(axis), 0) => finding.on_lines.push((turn, axis)),
                (_, more) if nearer > more => {}
                _ => return None,
            }
        }
        Some(finding)
    }

    /// Reads what the search is about to need for these ranks. In loops this short, the cache
    /// misses overlap.
    fn warm(&self, ranks: &[u32]) {
        let rows = || {
            ranks
                .iter()
                .map(|&rank| self.traffic.row(rank as usize))
                .filter(|row| !row.0.is_empty())
        };
        black_box(rows().fold(0, |sum, (partners, bytes)| {
            sum ^ u64::from(partners[0]) ^ bytes[bytes.len() / 2].to_bits()
        }));
        black_box(
            rows()
                .flat_map(|row| row.0.iter().take(32))
                .fold(0, |sum, &partner| sum ^ self.found.turns[partner as usize]),
        );
    }

    fn add(&mut self, finding: Finding) -> Option<()> {
        let Product { lines, turns, coordinates } = &mut self.found;
        coordinates.extend(finding.coordinates);
        for (turn, axis) in finding.on_lines {
            coordinates[turn * lines.len() + axis] = lines[axis].len() as u32;
            lines[axis].push(self.queue[turn]);
            let volume = lines.iter().map(Vec::len).fold(1, usize::saturating_mul);
            if volume > turns.len() {
                return None;
            }
        }
        // Whether a rank is new cannot be predicted, so the loop has no branch.
        let mut end = self.queue.len();
        self.queue.resize(end + finding.further.len(), 0);
        for rank in finding.further {
            let turn = &mut turns[rank as usize];
            let is_new = *turn == NONE;
            self.queue[end] = rank;
            *turn = (*turn).min(end as u32);
            end += usize::from(is_new);
        }
        self.queue.truncate(end);
        Some(())
    }
}

/// The axis of each of the root's neighbours, numbered from 0.
fn sort_into_axes(grid_edges: &GridEdges, root: u32, first: &[u32]) -> Option<Vec<usize>> {
    let count = first.len();
    if count > grid_edges.most_neighbours() {
        return None;
    }
    // For each rank two steps away: the first two neighbours that lead to it, and how many do.
    let mut corners = FxHashMap::<u32, (usize, usize, u32)>::default();
    let mut around = Vec::new();
    let mut squares = vec![0u32; count * count];
    let mut joined = vec![false; count * count];
    for (index, &neighbour) in first.iter().enumerate() {
        grid_edges.neighbours(neighbour, &mut around);
        let mut beside = 0;
        for &other in around.iter().filter(|&&other| other != root) {
            if let Ok(fellow) = first.binary_search(&other) {
                joined[fellow * count + index] = true;
                beside += 1;
            } else {
                let corner = corners.entry(other).or_insert((index, index, 0));
                corner.1 = index;
                corner.2 += 1;
            }
        }
        if beside > 0 && beside + 1 == count {
            return None;
        }
    }
    corners
        .values()
        .filter(|corner| corner.2 == 2)
        .for_each(|&(a, b, _)| squares[a * count + b] += 1);
    let crosses =
        |a: usize, b: usize| squares[a.min(b) * count + a.max(b)] == 1 && !joined[a * count + b];
    let mut axis_of = vec![usize::MAX; count];
    let mut axes = 0;
    while let Some(seed) = axis_of.iter().position(|&axis| axis == usize::MAX) {
        let mut pending = vec![seed];
        axis_of[seed] = axes;
        while let Some(a) = pending.pop() {
            for (b, axis) in axis_of
                .iter_mut()
                .enumerate()
                .filter(|(b, axis)| **axis == usize::MAX && !crosses(a, *b))
            {
                *axis = axes;
                pending.push(b);
            }
        }
        axes += 1;
    }
    Some(axis_of)
}
