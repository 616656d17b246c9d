//! Chooses along the sizes where each was timed once. The only sign that a win is real is then that
//! the neighbouring sizes show it too.

use std::collections::BTreeSet;

use super::row::Point;
use crate::Choice;

/// A step between two others must hold at so many sizes.
const LEAST_SIZES: usize = 3;
/// So that a tie goes to the fewer steps, even with no least gain.
const SLIGHT: f64 = 1e-6;

/// The best way to reach a size with one choice.
#[derive(Clone, Copy)]
struct Way {
    /// The logarithms of the times over the baseline's, and a price for each change of algorithm.
    cost: f64,
    /// The state at the size before.
    from: State,
}

/// A choice, and at how many sizes of its step it has held, up to `LEAST_SIZES`.
type State = (usize, usize);

/// By size. It finds the quickest sequence of steps by dynamic programming. No algorithm is taken at
/// a size where it clearly lost to the baseline.
pub(super) fn choose<'a>(
    points: &[(i64, &'a Point<'a>)],
    baseline: &'a Choice,
    least_gain: f64,
) -> Vec<&'a Choice> {
    let all: BTreeSet<&Choice> = points.iter().flat_map(|(_, own)| own.keys().copied()).collect();
    let choices: Vec<&Choice> = all.into_iter().collect();
    let change_price = SLIGHT - (1.0 - least_gain).ln();
    let wins = |at: usize, choice: &Choice| {
        let point = points.get(at).map(|(_, point)| point);
        point
            .is_some_and(|own| own.get(choice).is_some_and(|t| t.beats(&own[baseline], least_gain)))
    };
    // What a choice costs at a size, and whether it holds there. It may also bridge a tie between
    // two of its wins.
    let at_size = |at: usize, choice: &Choice| {
        let point = points[at].1;
        let (own, base) = (point.get(choice)?, &point[baseline]);
        if choice == baseline || wins(at, choice) {
            return Some(((own.mean() / base.mean()).ln(), 1));
        }
        let is_between_wins = at > 0 && wins(at - 1, choice) && wins(at + 1, choice);
        (is_between_wins && !base.beats(own, least_gain)).then_some((0.0, 0))
    };
    let mut ways: Vec<Vec<[Option<Way>; LEAST_SIZES + 1]>> = Vec::new();
    for at in 0..points.len() {
        let before = ways.last();
        let complete = before.and_then(|before| cheapest(before, LEAST_SIZES));
        let mut next = vec![[None::<Way>; LEAST_SIZES + 1]; choices.len()];
        for (index, choice) in choices.iter().enumerate() {
            let Some((price, holds)) = at_size(at, choice) else { continue };
            let mut offer = |held: usize, cost: f64, from: State| {
                let best = &mut next[index][(held + holds).min(LEAST_SIZES)];
                if best.is_none_or(|best| cost + price < best.cost) {
                    *best = Some(Way { cost: cost + price, from });
                }
            };
            // The first step, like the last, may be short.
            let Some(before) = before else {
                offer(LEAST_SIZES, 0.0, (index, 0));
                continue;
            };
            for (held, way) in before[index].iter().enumerate() {
                if let Some(way) = way {
                    offer(held, way.cost, (index, held));
                }
            }
            if let Some((from, cost)) = complete {
                offer(0, cost + change_price, from);
            }
        }
        ways.push(next);
    }
    let last = ways.last().and_then(|last| cheapest(last, 0));
    let (mut state, _) = last.expect("the baseline serves every size");
    let mut chosen = Vec::new();
    for at_size in ways.iter().rev() {
        chosen.push(choices[state.0]);
        state = at_size[state.0][state.1].expect("the way leads here").from;
    }
    chosen.reverse();
    chosen
}

/// Among the states whose step has held at so many sizes.
fn cheapest(ways: &[[Option<Way>; LEAST_SIZES + 1]], least_held: usize) -> Option<(State, f64)> {
    let states = (0..ways.len())
        .flat_map(|choice| (least_held..=LEAST_SIZES).map(move |held| (choice, held)));
    let costs = states.filter_map(|state| Some((state, ways[state.0][state.1]?.cost)));
    costs.min_by(|one, other| one.1.total_cmp(&other.1))
}
