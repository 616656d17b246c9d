//! Multilevel graph bisection (Hendrickson and Leland, Supercomputing 1995): coarsen the graph, cut
//! the small one in several ways, and refine the cut on the way back.
//!
//! The sides' sizes are held loosely until the last step, because exact balance on coarse vertices
//! forces bad cuts.

mod coarsen;
mod cut;
mod heap;

use rayon::prelude::*;

use self::coarsen::Coarse;
use self::cut::Cut;
pub(crate) use self::cut::SizeRange;
use crate::Control;
use crate::graph::Graph;
use crate::random::Random;

/// Below this many vertices a graph is not worth a second thread.
pub(crate) const PARALLEL_FROM: usize = 256;

/// A graph of this many vertices is cut directly.
const COARSEST: usize = 32;
/// One run is enough for a graph of up to so many vertices.
const ONE_RUN_UP_TO: usize = 16;
/// On the way, a side may be off by one part in so many of the ranks. The last level repairs that
/// at little cost.
const IMBALANCE_PARTS: u32 = 80;

/// How hard to look for a good cut.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BisectionEffort {
    /// Independent runs, of which the best is kept.
    pub(crate) runs: usize,
    /// First cuts of the coarsest graph in each run.
    pub(crate) initial_cuts: usize,
    /// The most moves in a row without gain.
    pub(crate) max_idle_moves: usize,
    pub(crate) passes: usize,
}

impl BisectionEffort {
    /// Roughly what one bisection takes, in the annealer's steps.
    pub(crate) fn steps(self, vertices: usize, edges: usize) -> f64 {
        (self.runs * (200 * vertices + 30 * edges)) as f64
    }
}

#[derive(Clone, Copy)]
struct Level<'a> {
    graph: &'a Graph,
    /// The ranks in each vertex.
    sizes: &'a [u32],
    /// What each vertex costs on side 1 over side 0, in units of cut weight.
    external_gain: &'a [f32],
}

impl SizeRange {
    /// For `count` vertices on sides with this much capacity.
    pub(crate) fn to_fit(count: usize, capacity: [usize; 2]) -> Self {
        Self {
            least: count.saturating_sub(capacity[1]) as u32,
            most: count.min(capacity[0]) as u32,
        }
    }
}

/// Each vertex's side, 0 or 1, within the range of sizes. `external_gain` is as in [`Level`].
/// `None` if told to stop.
pub(crate) fn bisect(
    graph: &Graph,
    external_gain: &[f32],
    size_range: SizeRange,
    effort: BisectionEffort,
    random: &Random,
    control: &Control,
) -> Option<Vec<u32>> {
    let sizes = vec![1; graph.len()];
    let level = Level { graph, sizes: &sizes, external_gain };
    let run = |index| {
        let mut run = Run {
            size_range,
            effort,
            total: graph.len() as u32,
            random: random.fork(index),
            control,
        };
        let mut cut = run.cut(level)?;
        cut.improve(
            size_range,
            run.tolerance(&level).max(1),
            run.max_idle_moves(&level),
            effort.passes,
        );
        debug_assert_eq!(cut.objective(size_range).0, 0);
        Some((cut.cost, cut.side))
    };
    let runs: Option<Vec<_>> = match graph.len() {
        ..=ONE_RUN_UP_TO => (0..1).map(run).collect(),
        vertices if vertices < PARALLEL_FROM => (0..effort.runs).map(run).collect(),
        _ => (0..effort.runs).into_par_iter().map(run).collect(),
    };
    control.advance(effort.steps(graph.len(), graph.edge_count()));
    runs?.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, side)| side)
}

struct Run<'a> {
    size_range: SizeRange,
    effort: BisectionEffort,
    total: u32,
    random: Random,
    control: &'a Control,
}

impl Run<'_> {
    fn cut<'a>(&mut self, level: Level<'a>) -> Option<Cut<'a>> {
        let count = level.graph.len();
        if count >= PARALLEL_FROM && self.control.should_stop() {
            return None;
        }

        let largest = (2 * self.total / COARSEST as u32).max(2);
        let coarse =
            if count > COARSEST { Coarse::of(&level, largest, &mut self.random) } else { None };
        let tolerance = self.tolerance(&level);
        let size_range = self.size_range.widened(tolerance);
        let slack = 2 * tolerance + 1;
        let max_idle_moves = self.max_idle_moves(&level);
        let improved = |side| {
            let mut cut = Cut::new(level, side);
            cut.improve(size_range, slack, max_idle_moves, self.effort.passes);
            cut
        };
        let Some(coarse) = coarse else {
            let seeds = self.effort.initial_cuts.min(count.div_ceil(4));
            let mut random = self.random.split();
            let cuts = (0..seeds).map(|seed| improved(self.first_sides(&level, seed, &mut random)));
            return cuts.reduce(|best, cut| {
                if cut.objective(size_range) < best.objective(size_range) { cut } else { best }
            });
        };
        let side = self.cut(coarse.level())?.side;
        let mut cut =
            Cut::new(level, coarse.coarse_of.iter().map(|&vertex| side[vertex as usize]).collect());
        drop(coarse);
        cut.improve(size_range, slack, max_idle_moves, self.effort.passes);
        Some(cut)
    }

    /// A start from which restoring the range of sizes grows a side: along the external gains, or
    /// around a random vertex.
    fn first_sides(&self, level: &Level, seed: usize, random: &mut Random) -> Vec<u32> {
        if seed == 0 && level.external_gain.iter().any(|&external_gain| external_gain != 0.0) {
            return level
                .external_gain
                .iter()
                .map(|&external_gain| u32::from(external_gain < 0.0))
                .collect();
        }
        let rest =
            match (2 * self.size_range.least > self.total, 2 * self.size_range.most < self.total) {
                (true, _) => 0,
                (_, true) => 1,
                _ => random.below(2) as u32,
            };
        let mut side = vec![rest; level.graph.len()];
        side[random.below(level.graph.len())] = 1 - rest;
        side
    }

    /// By how many ranks a level may miss the range of sizes.
    fn tolerance(&self, level: &Level) -> u32 {
        let mean_size = self.total / level.graph.len() as u32;
        mean_size.max(self.total / IMBALANCE_PARTS)
    }

    fn max_idle_moves(&self, level: &Level) -> usize {
        (level.graph.len() / 4).clamp(4, self.effort.max_idle_moves)
    }
}
