//! Improves a cut by the method of Fiduccia and Mattheyses (DAC 1982): move the best vertex even at
//! a loss, then go back to the best state seen.

use super::Level;
use super::heap::Heaps;

/// The ranks that side 0 should hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SizeRange {
    pub(crate) least: u32,
    pub(crate) most: u32,
}

impl SizeRange {
    pub(super) fn widened(self, by: u32) -> Self {
        Self { least: self.least.saturating_sub(by), most: self.most + by }
    }

    fn miss(self, size: u32) -> u32 {
        self.least.saturating_sub(size).max(size.saturating_sub(self.most))
    }
}

/// Two sides, with what moving each vertex across would save.
pub(super) struct Cut<'a> {
    level: Level<'a>,
    pub(super) side: Vec<u32>,
    pub(super) cost: f64,
    gain: Vec<f32>,
    /// Whether a vertex has had a reason to cross: a neighbour there, or an external gain.
    is_boundary: Vec<bool>,
    first_size: u32,
    heaps: Heaps,
    locked: Vec<bool>,
    moves: Vec<u32>,
}

impl<'a> Cut<'a> {
    pub(super) fn new(level: Level<'a>, side: Vec<u32>) -> Self {
        let count = side.len();
        let mut gain = Vec::with_capacity(count);
        let mut is_boundary = Vec::with_capacity(count);
        let mut cost = 0.0;
        let mut first_size = 0;
        for (vertex, &own) in side.iter().enumerate() {
            let mut across = 0.0;
            let mut all = 0.0;
            for edge in level.graph.edges(vertex) {
                across += edge.weight * (side[edge.to as usize] ^ own) as i32 as f32;
                all += edge.weight;
            }
            let external =
                if own == 0 { -level.external_gain[vertex] } else { level.external_gain[vertex] };
            gain.push(2.0 * across - all + external);
            is_boundary.push(across > 0.0 || external > 0.0);
            cost += f64::from(across / 2.0 + level.external_gain[vertex] * own as f32);
            first_size += level.sizes[vertex] * (1 - own);
        }
        let heaps = Heaps::new(count);
        let locked = vec![false; count];
        Self { level, side, cost, gain, is_boundary, first_size, heaps, locked, moves: Vec::new() }
    }

    /// Lower is better: first the distance from the range of sizes, then the cost.
    pub(super) fn objective(&self, size_range: SizeRange) -> (u32, f64) {
        (size_range.miss(self.first_size), self.cost)
    }

    /// Runs passes until one finds nothing. A pass gives up after `max_idle_moves` moves with no
    /// new best, and on the way may miss the range of sizes by `slack`.
    pub(super) fn improve(
        &mut self,
        size_range: SizeRange,
        slack: u32,
        max_idle_moves: usize,
        passes: usize,
    ) {
        for _ in 0..passes {
            if !self.pass(size_range, size_range.widened(slack), max_idle_moves) {
                break;
            }
        }
    }

    fn pass(&mut self, size_range: SizeRange, allowed: SizeRange, max_idle_moves: usize) -> bool {
        for vertex in 0..self.side.len() {
            if self.is_boundary[vertex] {
                self.heaps.set(self.side[vertex] as usize, vertex as u32, self.gain[vertex]);
            }
        }
        let mut best = self.objective(size_range);
        let mut kept = 0;
        while self.moves.len() - kept < max_idle_moves {
            let Some(vertex) = self.choose(
                size_range,
                allowed,
                best.0 > 0 || self.moves.len() - kept > max_idle_moves / 2,
            ) else {
                break;
            };
            self.heaps.pop(self.side[vertex] as usize);
            self.locked[vertex] = true;
            self.moves.push(vertex as u32);
            self.cross::<true>(vertex);
            if self.objective(size_range) < best {
                best = self.objective(size_range);
                kept = self.moves.len();
            }
        }
        self.heaps.clear();
        while let Some(vertex) = self.moves.pop() {
            self.locked[vertex as usize] = false;
            if self.moves.len() >= kept {
                self.cross::<false>(vertex as usize);
            }
        }
        kept > 0
    }

    /// The next vertex to move. If `must_balance`, a missed range of sizes decides its side.
    fn choose(
        &mut self,
        size_range: SizeRange,
        allowed: SizeRange,
        must_balance: bool,
    ) -> Option<usize> {
        if must_balance && size_range.miss(self.first_size) > 0 {
            let heavy = u32::from(self.first_size < size_range.least);
            if self.heaps.top(heavy as usize).is_none() {
                // Nothing on the heavy side touches the other, so all of it must be considered.
                for vertex in
                    (0..self.side.len()).filter(|&v| self.side[v] == heavy && !self.locked[v])
                {
                    self.heaps.set(heavy as usize, vertex as u32, self.gain[vertex]);
                }
            }
            return self.heaps.top(heavy as usize).map(|(_, vertex)| vertex as usize);
        }
        let offer = |side: usize| {
            let (gain, vertex) = self.heaps.top(side)?;
            let size = self.level.sizes[vertex as usize];
            let after = if side == 0 { self.first_size - size } else { self.first_size + size };
            (allowed.miss(after) == 0).then_some((
                gain,
                std::cmp::Reverse(size_range.miss(after)),
                vertex as usize,
            ))
        };
        let first = offer(0);
        let second = offer(1);
        if first > second { first } else { second }.map(|(.., vertex)| vertex)
    }

    #[inline]
    fn cross<const QUEUE: bool>(&mut self, vertex: usize) {
        let from = self.side[vertex];
        let size = self.level.sizes[vertex];
        self.first_size = if from == 0 { self.first_size - size } else { self.first_size + size };
        self.cost -= f64::from(self.gain[vertex]);
        self.gain[vertex] = -self.gain[vertex];
        self.side[vertex] = 1 - from;
        for edge in self.level.graph.edges(vertex) {
            let other = edge.to as usize;
            let side = self.side[edge.to as usize];
            self.gain[other] += edge.weight * [2.0, -2.0][(side != from) as usize];
            if QUEUE && !self.locked[other] {
                self.heaps.set(side as usize, edge.to, self.gain[other]);
            }
        }
        if QUEUE {
            self.is_boundary[vertex] = true;
            self.level
                .graph
                .edges(vertex)
                .iter()
                .for_each(|edge| self.is_boundary[edge.to as usize] = true);
        }
    }
}
