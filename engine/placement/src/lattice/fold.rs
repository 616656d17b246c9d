//! Lays strands, the axes of a grid, over the sides of a box.
//!
//! A strand's length is split into factors, one per side that it uses, and it snakes through them so that each step
//! changes one. Cost is then a sum over strands, and the splits are chosen by dynamic programming over the room used.

use rustc_hash::FxHashMap;

use super::Kind;
use super::shape::Side;

/// The most states kept after each strand, and the most steps spent on the splits from one state.
const BEAM: usize = 384;
const MOST_STEPS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct Strand {
    pub(super) kind: Kind,
    pub(super) length: u32,
    /// The bytes between two joined positions.
    pub(super) step: f64,
    /// The bytes between the last position and the first.
    pub(super) closing: f64,
}

/// A strand's use of one side: `count` places, `stride` apart.
#[derive(Clone, Copy, Debug)]
struct Digit {
    side: Side,
    count: u32,
    stride: u32,
}

impl Digit {
    /// The distance between places `steps` apart.
    fn span(&self, steps: u32) -> f64 {
        self.side.cost * self.side.dimension.map_or(1.0, |d| f64::from(d.hops(0, steps * self.stride)))
    }
}

/// A way through some digits, the first changing fastest.
#[derive(Clone, Debug, Default)]
pub(super) struct Snake {
    digits: Vec<Digit>,
    /// Whether it keeps the first digit's first place free for a way back, which closes a ring where no side wraps.
    returns: bool,
}

impl Snake {
    /// What each position adds to the number of its slot or node.
    pub(super) fn offsets(&self) -> Vec<u32> {
        let Some((first, others)) = self.digits.split_first() else { return vec![0] };
        let mut walk: Vec<(u32, u32)> = (u32::from(self.returns)..first.count).map(|place| (place, 0)).collect();
        let across = walk.len();
        for digit in others {
            let (inner, step) = (std::mem::take(&mut walk), digit.stride * digit.side.unit);
            for place in 0..digit.count {
                walk.extend(reflected(&inner, place).map(|(own, rest)| (own, rest + place * step)));
            }
        }
        let step = first.stride * first.side.unit;
        let back = walk.iter().step_by(across).rev().filter(|_| self.returns).map(|&(_, rest)| rest);
        walk.iter().map(|(own, rest)| own * step + rest).chain(back).collect()
    }
}

/// Forwards on even turns and backwards on odd ones.
pub(super) fn reflected<T: Copy>(items: &[T], turn: u32) -> impl Iterator<Item = T> + '_ {
    (0..items.len()).map(move |index| items[if turn.is_multiple_of(2) { index } else { items.len() - 1 - index }])
}

impl Strand {
    /// Between all its positions.
    pub(super) fn bytes(&self) -> f64 {
        let (length, steps) = (f64::from(self.length), f64::from(self.length - 1));
        self.step * if self.kind == Kind::Dense { length * steps / 2.0 } else { steps } + self.closing
    }

    fn cost(&self, digits: &[Digit], returns: bool) -> f64 {
        let (length, mut inner, mut cost) = (f64::from(self.length), 1.0, 0.0);
        for (index, digit) in digits.iter().enumerate() {
            // Going out and back takes as many steps as two snakes of half the width would.
            let count = f64::from(digit.count) / if returns && index == 0 { 2.0 } else { 1.0 };
            cost += match (self.kind, digit.side.dimension) {
                (Kind::Dense, None) => length * inner * (count - 1.0) / 2.0 * digit.side.cost,
                (Kind::Dense, Some(_)) => {
                    let pairs = (1..digit.count).map(|gap| f64::from(digit.count - gap) * digit.span(gap));
                    (length / count).powi(2) * pairs.sum::<f64>()
                }
                _ => length / (inner * count) * (count - 1.0) * digit.span(1),
            };
            inner *= count;
        }
        if returns {
            return self.step * (cost + digits[0].span(1)) + self.closing * digits[0].span(1);
        }
        // The last position differs from the first in the outer digits, down to the first of even count.
        let mut closing = 0.0;
        for digit in digits.iter().rev() {
            closing += digit.span(digit.count - 1);
            if digit.count.is_multiple_of(2) || digit.side.dimension.is_none() {
                break;
            }
        }
        self.step * cost + self.closing * closing
    }

    /// Orders the digits as is cheapest, and gives the cost and whether the snake returns.
    fn arrange(&self, digits: &mut [Digit]) -> (f64, bool) {
        let count = digits.len();
        if count < 2 || self.kind == Kind::Dense || digits[0].side.dimension.is_none() {
            return (self.cost(digits, false), false);
        }
        digits.sort_by_key(|digit| digit.stride);
        let with = |digits: &mut [Digit], chosen: usize, returns: bool, undo: bool| {
            let moved = if returns { &mut digits[..=chosen] } else { &mut digits[chosen..] };
            if returns != undo { moved.rotate_right(1) } else { moved.rotate_left(1) }
        };
        let mut best = (self.cost(digits, false), count - 1, false);
        for (chosen, returns) in (0..count).flat_map(|i| [(i, false), (i, true)]).filter(|_| self.closing > 0.0) {
            if returns && !(self.length / digits[chosen].count).is_multiple_of(2) {
                continue;
            }
            with(digits, chosen, returns, false);
            let cost = self.cost(digits, returns);
            with(digits, chosen, returns, true);
            if cost < best.0 {
                best = (cost, chosen, returns);
            }
        }
        with(digits, best.1, best.2, false);
        (best.0, best.2)
    }
}

#[derive(Clone)]
struct State {
    /// For each side, the product of the counts laid on it.
    used: Vec<u32>,
    cost: f64,
    /// The state before the latest strand, and that strand's snake.
    parent: usize,
    snake: Snake,
}

/// The cheapest cost found and each strand's snake, or `None` if they do not fit.
pub(super) fn fold(strands: &[Strand], sides: &[Side]) -> Option<(f64, Vec<Snake>)> {
    // Strands laid first get the short strides, so the heavy ones go first.
    let mut order: Vec<usize> = (0..strands.len()).filter(|&index| strands[index].length > 1).collect();
    let bytes = |s: &Strand| s.step * f64::from(s.length).powi(if s.kind == Kind::Dense { 2 } else { 1 });
    order.sort_by(|&a, &b| bytes(&strands[b]).total_cmp(&bytes(&strands[a])));
    let mut volume: u32 = strands.iter().map(|strand| strand.length).product();
    let mut layers = vec![vec![State { used: vec![1; sides.len()], cost: 0.0, parent: 0, snake: Snake::default() }]];
    for &index in &order {
        volume /= strands[index].length;
        layers.push(extend(&layers[layers.len() - 1], &strands[index], sides, volume));
    }
    let (cost, mut at, mut snakes) = (layers.last()?.first()?.cost, 0, vec![Snake::default(); strands.len()]);
    for (&index, layer) in order.iter().rev().zip(layers.iter().rev()) {
        (snakes[index], at) = (layer[at].snake.clone(), layer[at].parent);
    }
    Some((cost, snakes))
}

/// The states after one more strand, cheapest first, that leave room for `volume` more.
fn extend(states: &[State], strand: &Strand, sides: &[Side], volume: u32) -> Vec<State> {
    let factors = divisors(strand.length);
    let (mut next, mut index_of) = (Vec::<State>::new(), FxHashMap::<Vec<u32>, usize>::default());
    let (mut digits, mut used) = (Vec::new(), Vec::new());
    for (parent, state) in states.iter().enumerate() {
        let room: Vec<u32> = sides.iter().zip(&state.used).map(|(side, used)| side.extent / used).collect();
        let mut splits = Splits { factors: &factors, room: &room, counts: Vec::new(), allowance: MOST_STEPS };
        splits.each(strand.length, room.iter().product(), volume, &mut |counts| {
            let uses = sides.iter().zip(counts).zip(&state.used);
            used.clear();
            used.extend(uses.clone().map(|((_, count), stride)| count * stride));
            digits.clear();
            digits.extend(uses.filter(|((_, count), _)| **count > 1).map(|((&side, &count), &stride)| Digit {
                side,
                count,
                stride,
            }));
            let (cost, returns) = strand.arrange(&mut digits);
            let (cost, known) = (state.cost + cost, index_of.get(&used).copied());
            if known.is_none_or(|index| cost < next[index].cost) {
                let state =
                    State { used: used.clone(), cost, parent, snake: Snake { digits: digits.clone(), returns } };
                match known {
                    Some(index) => next[index] = state,
                    None => {
                        index_of.insert(used.clone(), next.len());
                        next.push(state);
                    }
                }
            }
        });
    }
    // Of equal states, the better leaves more room on untouched sides.
    let untouched = |state: &State| {
        sides.iter().zip(&state.used).filter(|(_, used)| **used == 1).map(|(s, _)| s.extent).product::<u32>()
    };
    next.sort_by(|a, b| a.cost.total_cmp(&b.cost).then_with(|| untouched(b).cmp(&untouched(a))));
    next.truncate(BEAM);
    next
}

/// The ways to write a length as a product with one count per side.
struct Splits<'a> {
    factors: &'a [u32],
    room: &'a [u32],
    counts: Vec<u32>,
    allowance: usize,
}

impl Splits<'_> {
    /// `ahead` is the room on the sides not yet chosen for, which must also keep a factor of `spare`.
    fn each(&mut self, length: u32, ahead: u32, spare: u32, visit: &mut impl FnMut(&[u32])) {
        if u64::from(length) * u64::from(spare) > u64::from(ahead) || self.allowance == 0 {
            return;
        }
        self.allowance -= 1;
        let Some(&room) = self.room.get(self.counts.len()) else {
            return visit(&self.counts);
        };
        for &count in self.factors.iter().rev().filter(|&&count| count <= room && length.is_multiple_of(count)) {
            self.counts.push(count);
            self.each(length / count, ahead / room, spare.div_ceil(room / count), visit);
            self.counts.pop();
        }
    }
}

/// In rising order.
pub(crate) fn divisors(number: u32) -> Vec<u32> {
    let low: Vec<u32> = (1..=number.isqrt()).filter(|&factor| number.is_multiple_of(factor)).collect();
    low.iter()
        .copied()
        .chain(low.iter().rev().filter(|&&factor| factor * factor < number).map(|factor| number / factor))
        .collect()
}
