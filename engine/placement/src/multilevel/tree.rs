//! Maps a graph onto a tree by hierarchical multisection, from the root down (Schulz and Träff, SEA
//! 2017).
//!
//! All the children of a subtree are equally far from anything outside it. So each subtree is a
//! partitioning problem of its own: share its vertices among its children with the least weight
//! between them.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use crate::Control;
use crate::bisect::{BisectionEffort, PARALLEL_FROM, SizeRange, bisect};
use crate::graph::{Graph, Parts};
use crate::random::Random;
use crate::refine::{Cooling, Schedule, Sites, StartTemperature, anneal_moves};
use crate::target::Target;

#[derive(Clone, Copy)]
pub(super) struct TreePartitioner<'a> {
    pub(super) target: &'a Target<'a>,
    pub(super) effort: BisectionEffort,
    /// Independent partitions of each branch, of which the best is kept.
    pub(super) tries: usize,
    /// Annealing steps per vertex for each of them.
    pub(super) steps: f64,
    pub(super) control: &'a Control,
}

impl TreePartitioner<'_> {
    /// Each vertex's index in `leaves`, which are branches that make up `branch`. `None` if told to
    /// stop.
    pub(super) fn descend(
        &self,
        graph: &Graph,
        branch: Range<u32>,
        leaves: &[Range<u32>],
        random: &Random,
    ) -> Option<Vec<u32>> {
        let first = leaves.partition_point(|leaf| leaf.start < branch.start);
        if graph.len() == 0 || leaves[first].end == branch.end {
            return Some(vec![first as u32; graph.len()]);
        }
        let children = self.target.children(branch);
        let capacity: Vec<u32> = children.iter().map(|child| child.len() as u32).collect();
        let child_of = self.partition(graph, &capacity, random)?;
        let parts = Parts::new(&child_of, children.len());
        let within = |child: usize| {
            let first = leaves.partition_point(|leaf| leaf.start < children[child].start);
            if leaves[first].end == children[child].end {
                return Some(vec![first as u32; parts.members(child).len()]);
            }
            let subgraph = graph.subgraph(&parts, &child_of, child);
            self.descend(
                &subgraph,
                children[child].clone(),
                leaves,
                &random.fork(self.tries + child),
            )
        };
        Some(parts.gather(&each(children.len(), graph.len(), within)?))
    }

    fn partition(&self, graph: &Graph, capacity: &[u32], random: &Random) -> Option<Vec<u32>> {
        // The fewest children that hold the vertices, fullest first.
        let mut used: Vec<u32> = (0..capacity.len() as u32).collect();
        used.sort_by_key(|&child| Reverse(capacity[child as usize]));
        let mut held = 0;
        used.retain(|&child| {
            let needed = held < graph.len();
            held += capacity[child as usize] as usize;
            needed
        });
        if used.len() == 1 {
            return Some(vec![used[0]; graph.len()]);
        }
        let apart = |a: u32, b: u32| f32::from(u8::from(a != b));
        let attempt = |index| {
            let random = random.fork(index);
            let start_temperature = StartTemperature::in_turn(index);
            let schedule = Schedule::relative(
                graph,
                Cooling::MOVES,
                start_temperature,
                1.0,
                self.steps * graph.len() as f64,
            );
            let cut = self.bisect_among(graph, &used, capacity, &random)?;
            let mut annealed = cut.clone();
            anneal_moves(
                graph,
                &Sites { capacity, distance: &apart },
                &mut annealed,
                schedule,
                &random,
                self.control,
            );
            Some([cut, annealed])
        };
        let attempts = each(self.tries, graph.len(), attempt)?.into_iter().flatten();
        attempts
            .map(|parts| (graph.cost(&parts, capacity.len(), apart), parts))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|best| best.1)
    }

    fn bisect_among(
        &self,
        graph: &Graph,
        children: &[u32],
        capacity: &[u32],
        random: &Random,
    ) -> Option<Vec<u32>> {
        if graph.len() <= capacity[children[0] as usize] as usize {
            return Some(vec![children[0]; graph.len()]);
        }
        // Dealing each child to the emptier half evens out unequal ones.
        let mut halves = [Vec::new(), Vec::new()];
        let mut sizes = [0, 0];
        for &child in children {
            let half = usize::from(sizes[1] < sizes[0]);
            halves[half].push(child);
            sizes[half] += capacity[child as usize] as usize;
        }
        let size_range = SizeRange::to_fit(graph.len(), sizes);
        let side = bisect(
            graph,
            &vec![0.0; graph.len()],
            size_range,
            self.effort,
            &random.fork(2),
            self.control,
        )?;
        let parts = Parts::new(&side, 2);
        let within = |half: usize| match halves[half][..] {
            [only] => Some(vec![only; parts.members(half).len()]),
            _ => self.bisect_among(
                &graph.subgraph(&parts, &side, half),
                &halves[half],
                capacity,
                &random.fork(half),
            ),
        };
        Some(parts.gather(&each(2, graph.len(), within)?))
    }
}

/// Runs `count` tasks, side by side if the `vertices` that they work on make that worthwhile.
pub(super) fn each<T: Send>(
    count: usize,
    vertices: usize,
    task: impl Fn(usize) -> Option<T> + Sync,
) -> Option<Vec<T>> {
    if vertices < PARALLEL_FROM {
        (0..count).map(task).collect()
    } else {
        (0..count).into_par_iter().map(&task).collect()
    }
}
