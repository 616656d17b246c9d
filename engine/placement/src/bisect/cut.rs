//! Improves a cut by the method of Fiduccia and Mattheyses (DAC 1982): move the best vertex even at a loss, then go
//! back to the best state seen.

use super::Level;
use super::heap::Heaps;

/// The ranks that side 0 should hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub(crate) least: u32,
    pub(crate) most: u32,
}

impl Quota {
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
    /// Whether a vertex has had a reason to cross: a neighbour there, or a pull.
    exposed: Vec<bool>,
    first_size: u32,
    heaps: Heaps,
    locked: Vec<bool>,
    moves: Vec<u32>,
}

impl<'a> Cut<'a> {
    pub(super) fn new(level: Level<'a>, side: Vec<u32>) -> Self {
        let count = side.len();
        let (mut gain, mut exposed) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut cost, mut first_size) = (0.0, 0);
        for (vertex, &own) in side.iter().enumerate() {
            let (mut across, mut all) = (0.0, 0.0);
            for arc in level.graph.arcs(vertex) {
                across += arc.weight * (side[arc.to as usize] ^ own) as i32 as f32;
                all += arc.weight;
            }
            let pulled = if own == 0 { -level.pull[vertex] } else { level.pull[vertex] };
            gain.push(2.0 * across - all + pulled);
            exposed.push(across > 0.0 || pulled > 0.0);
            cost += f64::from(across / 2.0 + level.pull[vertex] * own as f32);
            first_size += level.sizes[vertex] * (1 - own);
        }
        let (heaps, locked) = (Heaps::new(count), vec![false; count]);
        Self { level, side, cost, gain, exposed, first_size, heaps, locked, moves: Vec::new() }
    }

    /// Lower is better: first the distance from the quota, then the cost.
    pub(super) fn merit(&self, quota: Quota) -> (u32, f64) {
        (quota.miss(self.first_size), self.cost)
    }

    /// Runs passes until one finds nothing. A pass gives up after `max_idle_moves` moves with no new best, and on the way
    /// may miss the quota by `leeway`.
    pub(super) fn improve(&mut self, quota: Quota, leeway: u32, max_idle_moves: usize, passes: usize) {
        for _ in 0..passes {
            if !self.pass(quota, quota.widened(leeway), max_idle_moves) {
                break;
            }
        }
    }

    fn pass(&mut self, quota: Quota, allowed: Quota, max_idle_moves: usize) -> bool {
        for vertex in 0..self.side.len() {
            if self.exposed[vertex] {
                self.heaps.set(self.side[vertex] as usize, vertex as u32, self.gain[vertex]);
            }
        }
        let (mut best, mut kept) = (self.merit(quota), 0);
        while self.moves.len() - kept < max_idle_moves {
            let Some(vertex) = self.choose(quota, allowed, best.0 > 0 || self.moves.len() - kept > max_idle_moves / 2)
            else {
                break;
            };
            self.heaps.pop(self.side[vertex] as usize);
            self.locked[vertex] = true;
            self.moves.push(vertex as u32);
            self.cross::<true>(vertex);
            if self.merit(quota) < best {
                (best, kept) = (self.merit(quota), self.moves.len());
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

    /// The next vertex to move. If `homing`, a missed quota decides its side.
    fn choose(&mut self, quota: Quota, allowed: Quota, homing: bool) -> Option<usize> {
        if homing && quota.miss(self.first_size) > 0 {
            let heavy = u32::from(self.first_size < quota.least);
            if self.heaps.top(heavy as usize).is_none() {
                // Nothing on the heavy side touches the other, so all of it must be considered.
                for vertex in (0..self.side.len()).filter(|&v| self.side[v] == heavy && !self.locked[v]) {
                    self.heaps.set(heavy as usize, vertex as u32, self.gain[vertex]);
                }
            }
            return self.heaps.top(heavy as usize).map(|(_, vertex)| vertex as usize);
        }
        let offer = |side: usize| {
            let (gain, vertex) = self.heaps.top(side)?;
            let size = self.level.sizes[vertex as usize];
            let after = if side == 0 { self.first_size - size } else { self.first_size + size };
            (allowed.miss(after) == 0).then_some((gain, std::cmp::Reverse(quota.miss(after)), vertex as usize))
        };
        let (first, second) = (offer(0), offer(1));
        if first > second { first } else { second }.map(|(.., vertex)| vertex)
    }

    #[inline]
    fn cross<const QUEUE: bool>(&mut self, vertex: usize) {
        let (from, size) = (self.side[vertex], self.level.sizes[vertex]);
        self.first_size = if from == 0 { self.first_size - size } else { self.first_size + size };
        self.cost -= f64::from(self.gain[vertex]);
        self.gain[vertex] = -self.gain[vertex];
        self.side[vertex] = 1 - from;
        for arc in self.level.graph.arcs(vertex) {
            let (other, side) = (arc.to as usize, self.side[arc.to as usize]);
            self.gain[other] += arc.weight * [2.0, -2.0][(side != from) as usize];
            if QUEUE && !self.locked[other] {
                self.heaps.set(side as usize, arc.to, self.gain[other]);
            }
        }
        if QUEUE {
            self.exposed[vertex] = true;
            self.level.graph.arcs(vertex).iter().for_each(|arc| self.exposed[arc.to as usize] = true);
        }
    }
}
