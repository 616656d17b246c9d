//! Gives the ranks of one node their slots. It is a small quadratic assignment problem.

use rustc_hash::FxHashMap;

/// A change must lower the cost by this share.
const MIN_GAIN: f64 = 1e-9;
/// The most numbers in all the problems whose answers are kept.
const MAX_KEPT_NUMBERS: usize = 1 << 18;

/// Values for each pair of so many things.
pub(super) struct Square {
    side: usize,
    values: Vec<f64>,
}

impl Square {
    pub(super) fn new(side: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        Self { side, values: (0..side * side).map(|at| value(at / side, at % side)).collect() }
    }

    pub(super) fn add(&mut self, a: usize, b: usize, value: f64) {
        self.values[a * self.side + b] += value;
    }

    fn at(&self, a: usize, b: usize) -> f64 {
        self.values[a * self.side + b]
    }
}

/// No cost is below 0.
pub(super) struct Choice<'a> {
    /// Each term is a weight between ranks times a distance between their slots. Both are symmetric.
    pub(super) terms: [(Square, &'a Square); 2],
    /// By rank and then by slot, what it costs there whatever the others do.
    pub(super) alone: Vec<Vec<f64>>,
    /// What is left of the search's budget.
    pub(super) steps: usize,
}

/// The answers so far. In a regular job, most nodes pose the same few problems.
#[derive(Default)]
pub(super) struct Answers {
    by_problem: FxHashMap<Vec<u64>, Vec<usize>>,
    kept_numbers: usize,
}

impl Answers {
    /// As [`Choice::solve`]. Choices with the same `kind` of node have the same distances.
    pub(super) fn of(
        &mut self,
        kind: usize,
        choice: Choice,
        starts: [Vec<usize>; 2],
    ) -> Vec<usize> {
        let weights = choice.terms.iter().flat_map(|(weights, _)| &weights.values);
        let costs = weights.chain(choice.alone.iter().flatten()).map(|cost| cost.to_bits());
        let counts = [kind, choice.alone.len(), choice.steps]
            .into_iter()
            .chain(starts.iter().flatten().copied());
        let problem: Vec<u64> = counts.map(|count| count as u64).chain(costs).collect();
        if let Some(known) = self.by_problem.get(&problem) {
            return known.clone();
        }
        let slots = choice.solve(starts);
        if self.kept_numbers + problem.len() <= MAX_KEPT_NUMBERS {
            self.kept_numbers += problem.len();
            self.by_problem.insert(problem, slots.clone());
        }
        slots
    }
}

impl Choice<'_> {
    /// By rank, its slot. Of equally good answers, it is the one from the earliest of the `starts`. It
    /// is the best of all if the steps last.
    fn solve(mut self, starts: [Vec<usize>; 2]) -> Vec<usize> {
        let [first, second] = starts.map(|start| {
            let found = self.descend(start);
            (self.cost(&found), found)
        });
        let mut best = if second.0 < first.0 * (1.0 - MIN_GAIN) { second } else { first };
        self.try_all(&mut Vec::new(), 0.0, &mut best);
        best.1
    }

    /// Of `rank` on `slot`, beside the ranks that have the `slots`, apart from itself and `ignored`.
    fn cost_beside(&self, slots: &[usize], rank: usize, slot: usize, ignored: usize) -> f64 {
        let others =
            slots.iter().enumerate().filter(|&(other, _)| other != rank && other != ignored);
        let of_pair = |(other, &own): (usize, &usize)| -> f64 {
            self.terms
                .iter()
                .map(|(weights, far)| weights.at(rank, other) * far.at(slot, own))
                .sum()
        };
        self.alone[rank][slot] + others.map(of_pair).sum::<f64>()
    }

    fn cost(&self, slots: &[usize]) -> f64 {
        (0..slots.len()).map(|rank| self.cost_beside(&slots[..rank], rank, slots[rank], rank)).sum()
    }

    /// Moves a rank to another slot, and any rank there to the first one's, while that gains.
    fn descend(&mut self, mut slots: Vec<usize>) -> Vec<usize> {
        let slot_count = self.alone[0].len();
        let mut has_gained = true;
        while std::mem::take(&mut has_gained) && self.steps > 0 {
            for rank in 0..slots.len() {
                for to in 0..slot_count {
                    let from = slots[rank];
                    let other = slots.iter().position(|&slot| slot == to);
                    if other.is_some_and(|other| other <= rank) {
                        continue;
                    }
                    let cost = |own: usize, of_other: usize| {
                        self.cost_beside(&slots, rank, own, other.unwrap_or(rank))
                            + other.map_or(0.0, |other| {
                                self.cost_beside(&slots, other, of_other, rank)
                            })
                    };
                    if cost(to, from) < cost(from, to) * (1.0 - MIN_GAIN) {
                        slots[rank] = to;
                        other.into_iter().for_each(|other| slots[other] = from);
                        has_gained = true;
                    }
                }
            }
            self.steps = self.steps.saturating_sub(2 * slots.len() * slots.len() * slot_count);
        }
        slots
    }

    /// Branch and bound. The first ranks have the `slots`, at this `cost`.
    fn try_all(&mut self, slots: &mut Vec<usize>, cost: f64, best: &mut (f64, Vec<usize>)) {
        let rank = slots.len();
        if rank == self.alone.len() {
            *best = (cost, slots.clone());
            return;
        }
        for slot in 0..self.alone[rank].len() {
            if self.steps == 0 || slots.contains(&slot) {
                continue;
            }
            self.steps = self.steps.saturating_sub(rank + 1);
            let cost = cost + self.cost_beside(slots, rank, slot, rank);
            if cost < best.0 * (1.0 - MIN_GAIN) {
                slots.push(slot);
                self.try_all(slots, cost, best);
                slots.pop();
            }
        }
    }
}
