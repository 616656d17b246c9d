//! Folds the axes of a grid over the sides of a box, in the manner of Yu, Chung and Moreira
//! (Supercomputing 2006).
//!
//! An axis's length is split into factors, one for each side that it uses. It runs through them in
//! serpentine order, so that each step changes one. Cost is then a sum over axes, and dynamic
//! programming over the used part of the box chooses the splits.

use rustc_hash::FxHashMap;

use super::Kind;
use super::shape::Side;

/// The most states kept after each axis, and the most steps spent on the splits from one state.
const BEAM: usize = 384;
const MAX_STEPS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct GridAxis {
    pub(super) kind: Kind,
    pub(super) length: u32,
    /// The bytes between two joined positions.
    pub(super) step: f64,
    /// The bytes between the last position and the first.
    pub(super) closing: f64,
}

/// An axis's use of one side: `count` places, `stride` apart.
#[derive(Clone, Copy, Debug)]
struct Digit {
    side: Side,
    count: u32,
    stride: u32,
}

impl Digit {
    /// The distance between places `steps` apart.
    fn span(&self, steps: u32) -> f64 {
        self.side.cost
            * self.side.dimension.map_or(1.0, |d| f64::from(d.hops(0, steps * self.stride)))
    }
}

/// A way through some digits, the first changing fastest.
#[derive(Clone, Debug, Default)]
pub(super) struct Serpentine {
    digits: Vec<Digit>,
    /// Whether it keeps the first digit's first place free for a way back, which closes a ring
    /// where no side wraps.
    returns: bool,
}

impl Serpentine {
    /// What each position adds to the number of its slot or node.
    pub(super) fn offsets(&self) -> Vec<u32> {
        let Some((first, others)) = self.digits.split_first() else { return vec![0] };
        let mut walk: Vec<(u32, u32)> =
            (u32::from(self.returns)..first.count).map(|place| (place, 0)).collect();
        let across = walk.len();
        for digit in others {
            let inner = std::mem::take(&mut walk);
            let step = digit.stride * digit.side.unit;
            for place in 0..digit.count {
                walk.extend(reflected(&inner, place).map(|(own, rest)| (own, rest + place * step)));
            }
        }
        let step = first.stride * first.side.unit;
        let mut offsets: Vec<u32> = walk.iter().map(|(own, rest)| own * step + rest).collect();
        if self.returns {
            offsets.extend(walk.iter().step_by(across).rev().map(|&(_, rest)| rest));
        }
        offsets
    }
}

/// Forwards on even turns and backwards on odd ones.
pub(super) fn reflected<T: Copy>(items: &[T], turn: u32) -> impl Iterator<Item = T> + '_ {
    (0..items.len()).map(move |index| {
        items[if turn.is_multiple_of(2) { index } else { items.len() - 1 - index }]
    })
}

impl GridAxis {
    /// Between all its positions.
    pub(super) fn bytes(&self) -> f64 {
        let length = f64::from(self.length);
        let steps = f64::from(self.length - 1);
        self.step * if self.kind == Kind::Dense { length * steps / 2.0 } else { steps }
            + self.closing
    }

    fn cost(&self, digits: &[Digit], returns: bool) -> f64 {
        let length = f64::from(self.length);
        let mut inner = 1.0;
        let mut cost = 0.0;
        for (index, digit) in digits.iter().enumerate() {
            // Going out and back takes as many steps as two serpentines of half the width would.
            let count = f64::from(digit.count) / if returns && index == 0 { 2.0 } else { 1.0 };
            cost += match (self.kind, digit.side.dimension) {
                (Kind::Dense, None) => length * inner * (count - 1.0) / 2.0 * digit.side.cost,
                (Kind::Dense, Some(_)) => {
                    let pairs =
                        (1..digit.count).map(|gap| f64::from(digit.count - gap) * digit.span(gap));
                    (length / count).powi(2) * pairs.sum::<f64>()
                }
                _ => length / (inner * count) * (count - 1.0) * digit.span(1),
            };
            inner *= count;
        }
        if returns {
            return self.step * (cost + digits[0].span(1)) + self.closing * digits[0].span(1);
        }
        // The last position differs from the first in the outer digits, down to the first of even
        // count.
        let mut closing = 0.0;
        for digit in digits.iter().rev() {
            closing += digit.span(digit.count - 1);
            if digit.count.is_multiple_of(2) || digit.side.dimension.is_none() {
                break;
            }
        }
        self.step * cost + self.closing * closing
    }

    /// Orders the digits as is cheapest, and gives the cost and whether the serpentine returns.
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
        // Only an axis that closes into a ring can gain from another order.
        let choices = if self.closing > 0.0 { count } else { 0 };
        for (chosen, returns) in (0..choices).flat_map(|i| [(i, false), (i, true)]) {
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
    /// The state before the latest axis, and that axis's serpentine.
    parent: usize,
    serpentine: Serpentine,
}

/// The cheapest cost found and each axis's serpentine, or `None` if they do not fit.
pub(super) fn fold(grid_axes: &[GridAxis], sides: &[Side]) -> Option<(f64, Vec<Serpentine>)> {
    // Axes laid first get the short strides, so the heavy ones go first.
    let mut order: Vec<usize> =
        (0..grid_axes.len()).filter(|&index| grid_axes[index].length > 1).collect();
    let bytes =
        |s: &GridAxis| s.step * f64::from(s.length).powi(if s.kind == Kind::Dense { 2 } else { 1 });
    order.sort_by(|&a, &b| bytes(&grid_axes[b]).total_cmp(&bytes(&grid_axes[a])));
    let mut volume: u32 = grid_axes.iter().map(|grid_axis| grid_axis.length).product();
    let mut layers = vec![vec![State {
        used: vec![1; sides.len()],
        cost: 0.0,
        parent: 0,
        serpentine: Serpentine::default(),
    }]];
    for &index in &order {
        volume /= grid_axes[index].length;
        layers.push(extend(&layers[layers.len() - 1], &grid_axes[index], sides, volume));
    }
    let cost = layers.last()?.first()?.cost;
    let mut at = 0;
    let mut serpentines = vec![Serpentine::default(); grid_axes.len()];
    for (&index, layer) in order.iter().rev().zip(layers.iter().rev()) {
        serpentines[index] = layer[at].serpentine.clone();
        at = layer[at].parent;
    }
    Some((cost, serpentines))
}

/// The states after one more axis, cheapest first, that leave space for `volume` more.
fn extend(states: &[State], grid_axis: &GridAxis, sides: &[Side], volume: u32) -> Vec<State> {
    let factors = divisors(grid_axis.length);
    let mut next = Vec::<State>::new();
    let mut index_of = FxHashMap::<Vec<u32>, usize>::default();
    let mut digits = Vec::new();
    let mut used = Vec::new();
    for (parent, state) in states.iter().enumerate() {
        let capacity: Vec<u32> =
            sides.iter().zip(&state.used).map(|(side, used)| side.extent / used).collect();
        let mut splits = Splits {
            factors: &factors,
            capacity: &capacity,
            counts: Vec::new(),
            allowance: MAX_STEPS,
        };
        splits.each(grid_axis.length, capacity.iter().product(), volume, &mut |counts| {
            let uses = sides.iter().zip(counts).zip(&state.used);
            used.clear();
            used.extend(uses.clone().map(|((_, count), stride)| count * stride));
            digits.clear();
            digits.extend(
                uses.filter(|((_, count), _)| **count > 1)
                    .map(|((&side, &count), &stride)| Digit { side, count, stride }),
            );
            let (cost, returns) = grid_axis.arrange(&mut digits);
            let cost = state.cost + cost;
            let known = index_of.get(&used).copied();
            if known.is_none_or(|index| cost < next[index].cost) {
                let state = State {
                    used: used.clone(),
                    cost,
                    parent,
                    serpentine: Serpentine { digits: digits.clone(), returns },
                };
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
    // Of equal states, the better leaves more space on untouched sides.
    let untouched = |state: &State| {
        sides
            .iter()
            .zip(&state.used)
            .filter(|(_, used)| **used == 1)
            .map(|(s, _)| s.extent)
            .product::<u32>()
    };
    next.sort_by(|a, b| a.cost.total_cmp(&b.cost).then_with(|| untouched(b).cmp(&untouched(a))));
    next.truncate(BEAM);
    next
}

/// The ways to write a length as a product with one count per side.
struct Splits<'a> {
    factors: &'a [u32],
    capacity: &'a [u32],
    counts: Vec<u32>,
    allowance: usize,
}

impl Splits<'_> {
    /// `ahead` is the capacity on the sides not yet chosen for, which must also keep a factor of
    /// `spare`.
    fn each(&mut self, length: u32, ahead: u32, spare: u32, visit: &mut impl FnMut(&[u32])) {
        if u64::from(length) * u64::from(spare) > u64::from(ahead) || self.allowance == 0 {
            return;
        }
        self.allowance -= 1;
        let Some(&capacity) = self.capacity.get(self.counts.len()) else {
            return visit(&self.counts);
        };
        for &count in self
            .factors
            .iter()
            .rev()
            .filter(|&&count| count <= capacity && length.is_multiple_of(count))
        {
            self.counts.push(count);
            self.each(length / count, ahead / capacity, spare.div_ceil(capacity / count), visit);
            self.counts.pop();
        }
    }
}

/// In rising order.
pub(crate) fn divisors(number: u32) -> Vec<u32> {
    let low: Vec<u32> =
        (1..=number.isqrt()).filter(|&factor| number.is_multiple_of(factor)).collect();
    low.iter()
        .copied()
        .chain(
            low.iter()
                .rev()
                .filter(|&&factor| factor * factor < number)
                .map(|factor| number / factor),
        )
        .collect()
}
