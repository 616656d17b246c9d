//! Improves an assignment of vertices to sites by simulated annealing (Kirkpatrick, Gelatt and
//! Vecchi, Science 220, 1983).
//!
//! A large problem is cut into regions that fit in cache. Each round anneals all of them at once,
//! on any number of threads, and the next round cuts elsewhere. Work is counted in steps of roughly
//! a nanosecond, never in time.

mod balance;
mod moves;
mod swaps;
mod table;
mod vector;

pub(crate) use self::moves::{Sites, anneal_moves, swap_pairs};
pub(crate) use self::swaps::{SwapAnnealer, WHOLE_UP_TO};
use crate::Control;
use crate::graph::Graph;

/// The most steps between two looks at the control.
const STEPS_BETWEEN_CHECKS: f64 = 200_000.0;
/// The temperature falls in at least so many steps, which is as good as a smooth fall.
const TEMPERATURE_STEPS: f64 = 64.0;
/// From this share of a schedule on, the temperature is zero, so that the result is a local
/// minimum.
const QUENCH_FROM: f32 = 0.97;
/// Roughly the steps that building the tables takes, for each vertex and for each edge.
const TABLE_STEPS_PER_VERTEX: f64 = 150.0;
const TABLE_STEPS_PER_EDGE: f64 = 12.0;
/// A round anneals for this many times as long as its tables take to build.
const ROUND_OVER_TABLES: f64 = 12.0;

/// How much annealing disturbs the assignment that it starts from. A hot start finds a better
/// overall shape on even traffic; a mild one keeps the shape, which uneven traffic would not find
/// again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StartTemperature {
    Hot,
    Mild,
}

impl StartTemperature {
    /// For one of several independent attempts.
    pub(crate) fn in_turn(attempt: usize) -> Self {
        [Self::Mild, Self::Hot][attempt % 2]
    }
}

/// First and last temperatures, relative to what moving a typical vertex by one step costs.
/// `bench/run peers` shows the effect of a change.
#[derive(Clone, Copy)]
pub(crate) struct Cooling {
    hot: f64,
    mild: f64,
    cold: f64,
}

impl Cooling {
    pub(crate) const SWAPS: Self = Self { hot: 1.1, mild: 0.42, cold: 0.07 };
    pub(crate) const MOVES: Self = Self { hot: 0.4, mild: 0.24, cold: 0.05 };
}

/// How to cool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub(crate) hot: f32,
    pub(crate) cold: f32,
    pub(crate) steps: f64,
}

impl Schedule {
    /// `step` is the distance of the shortest move.
    pub(crate) fn relative(
        graph: &Graph,
        cooling: Cooling,
        start_temperature: StartTemperature,
        step: f64,
        steps: f64,
    ) -> Self {
        let hot =
            if start_temperature == StartTemperature::Hot { cooling.hot } else { cooling.mild };
        let cold = cooling.cold;
        let strength = |vertex| {
            f64::from(graph.edges(vertex).iter().map(|a| a.weight * a.weight).sum::<f32>().sqrt())
        };
        let (sum, count) = (0..graph.len())
            .map(strength)
            .fold((0.0, 0), |(sum, n), s| (sum + s, n + u32::from(s > 0.0)));
        let unit = step * sum / f64::from(count.max(1));
        Self { hot: (hot * unit) as f32, cold: (cold * unit) as f32, steps }
    }

    fn is_idle(self) -> bool {
        self.steps <= 0.0 || self.cold <= 0.0
    }

    fn temperature(self, done: f64) -> f32 {
        self.hot + (self.cold - self.hot) * done as f32
    }
}

/// One region's part of one round of a schedule.
#[derive(Clone, Copy)]
struct Stage<'a> {
    schedule: Schedule,
    round: usize,
    rounds: usize,
    /// The region's share of the vertices.
    share: f64,
    control: &'a Control,
}

impl Stage<'_> {
    /// Calls `sweep` with how far the whole schedule has come, from 0 to 1, and the temperature
    /// there, until the steps that it returns use up the stage's.
    fn run(self, mut sweep: impl FnMut(f32, f32) -> u64) {
        let steps = self.schedule.steps * self.share / self.rounds as f64;
        let mut spent = 0.0;
        while spent < steps && !self.control.should_stop() {
            let done = (self.round as f64 + spent / steps) / self.rounds as f64;
            let is_quenching = self.is_last() && done as f32 > QUENCH_FROM;
            let temperature = if is_quenching { 0.0 } else { self.schedule.temperature(done) };
            let before = spent;
            let until =
                spent + (steps * self.rounds as f64 / TEMPERATURE_STEPS).min(STEPS_BETWEEN_CHECKS);
            while spent < until.min(steps) {
                spent += sweep(done as f32, temperature) as f64;
            }
            self.control.advance(spent - before);
        }
    }

    fn is_last(self) -> bool {
        self.round + 1 == self.rounds
    }
}

/// As many rounds as keep the rebuilding of tables a small part of the work.
fn rounds(graph: &Graph, steps: f64, regions: usize) -> usize {
    let rebuild = TABLE_STEPS_PER_VERTEX * graph.len() as f64
        + TABLE_STEPS_PER_EDGE * graph.edge_count() as f64;
    // Several regions need enough rounds for vertices to cross their borders. One needs few, to
    // restore its capacities.
    let (fewest, most) = if regions == 1 { (1.0, 4.0) } else { (3.0, 200.0) };
    (steps / (ROUND_OVER_TABLES * rebuild)).clamp(fewest, most) as usize
}
