//! What each effort spends. Budgets are counts and steps, never time, so no result depends on the
//! computer's load.
//!
//! The figures here aim at the least cost within each effort's CPU time. `bench/run peers` shows
//! the effect of a change.

use rankwise_topology::Geometry;

use crate::Job;
use crate::bisect::BisectionEffort;

/// Annealing steps for each unit of a job's size at the default effort, which then takes about
/// three times Scotch's time.
const STEPS_PER_UNIT: f64 = 32_000.0;
/// A job's size is its ranks, and one more for so many communicating pairs. Dense jobs would
/// otherwise get too few sweeps.
const PAIRS_PER_UNIT: f64 = 50.0;
/// Smaller jobs get the budget of this size, which is still over in a few hundredths of a second.
const MIN_SIZE: f64 = 1_100.0;
/// Beyond this size the budget grows with the square root only, so that a million ranks take
/// minutes and not hours.
const LINEAR_UP_TO: f64 = 30_000.0;
/// Above so many ranks the default effort makes each construction and cut only once, with this share of
/// its steps. The cost is then a sum over so many cuts that the best of two tries is hardly better.
pub(crate) const REPEATS_UP_TO: usize = 250_000;
const UNREPEATED_SHARE: f64 = 0.6;
/// Below this size a job gains more from fresh starts than from long annealing.
const RESTARTS_BELOW: f64 = 700.0;
/// The most pairs of fresh starts. Each pair has one mild and one hot start.
const MAX_START_PAIRS: f64 = 8.0;

/// The fast effort has this share of the default one's steps, which keeps it under Scotch's time.
const FAST_SHARE: f64 = 1.0 / 32.0;
/// The best effort has these multiples of the default one's steps, for about twenty times its CPU
/// time.
const BEST_MULTIPLE_ON_TREE: f64 = 24.0;
const BEST_MULTIPLE_ON_TORUS: f64 = 22.0;
/// The share of the steps that divides each node among its sockets. Little of the cost lies inside
/// nodes.
const IN_NODE_SHARE: f64 = 0.015;
/// The share of the steps that places a lattice's blocks, which are far fewer than the ranks.
const BLOCK_SHARE: f64 = 0.2;

const QUICK: BisectionEffort =
    BisectionEffort { runs: 1, initial_cuts: 2, max_idle_moves: 16, passes: 1 };
const CAREFUL: BisectionEffort =
    BisectionEffort { runs: 2, initial_cuts: 4, max_idle_moves: 50, passes: 3 };
const THOROUGH: BisectionEffort =
    BisectionEffort { runs: 4, initial_cuts: 6, max_idle_moves: 100, passes: 4 };

/// How much to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Fast,
    #[default]
    Default,
    Best,
}

/// How good a placement the lattice mapper has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LatticeFit {
    None,
    /// A start that is at least as good as a quick construction.
    GoodStart,
    /// A placement that a short search is unlikely to beat.
    NearOptimal,
}

/// One search, from constructions to a finished placement.
pub(crate) struct Plan {
    pub(crate) bisection: BisectionEffort,
    /// Independent partitions of each subtree.
    pub(crate) partitions: usize,
    /// Annealing steps per rank for each partition of a subtree of the network.
    pub(crate) partition_steps: f64,
    /// The same for the partition of a node.
    pub(crate) in_node_steps: f64,
    /// Independent constructions.
    pub(crate) chains: usize,
    /// Annealing steps for each construction.
    pub(crate) chain_steps: f64,
    /// Independent further annealings of the best construction.
    pub(crate) finals: usize,
    pub(crate) final_steps: f64,
    /// Annealing steps for each attempt at placing a lattice's blocks.
    pub(crate) block_steps: f64,
    /// Rounds of pair swaps on the exact distances, at the end.
    pub(crate) swap_rounds: usize,
    /// Whether it is left out if no search before it has lowered the cost.
    pub(crate) needs_earlier_gain: bool,
}

/// One phase of a search.
#[derive(Clone, Copy)]
struct Phase {
    runs: usize,
    /// The share of the search's steps that all the runs get together.
    share: f64,
}

impl Phase {
    const SKIPPED: Self = Self { runs: 0, share: 0.0 };
    const WITHOUT_ANNEALING: Self = Self { runs: 1, share: 0.0 };

    fn steps_per_run(self, steps: f64) -> f64 {
        steps * self.share / self.runs.max(1) as f64
    }
}

/// How one search divides its steps.
#[derive(Clone, Copy)]
struct Strategy {
    steps: f64,
    bisection: BisectionEffort,
    /// Its share is spent at each level of a tree.
    partitions: Phase,
    chains: Phase,
    finals: Phase,
}

/// The searches of the three efforts. The fast effort has none if the lattice leaves it nothing to
/// find.
struct Strategies {
    fast: Option<Strategy>,
    default: Strategy,
    best: Strategy,
}

impl Plan {
    /// The searches to run in turn. Each effort starts with those of the one below, so it never
    /// does worse, has an answer early, and can stop there if that meets the bound.
    ///
    /// Where a lattice is the start, the best effort first tries the default search for other traffic.
    /// If that finds nothing either, its long search is left out.
    pub(crate) fn for_effort(job: &Job, effort: Effort, fit: LatticeFit) -> Vec<Self> {
        let Strategies { fast, default, best } = Strategies::new(job, fit);
        let mut strategies = Vec::from_iter(fast);
        if effort >= Effort::Default {
            strategies.push(default);
        }
        let is_trial_due = effort == Effort::Best && fit != LatticeFit::None;
        if is_trial_due {
            strategies.push(Strategies::new(job, LatticeFit::None).default);
        }
        let mut plans: Vec<Self> = strategies.into_iter().map(|own| Self::new(job, own)).collect();
        if effort == Effort::Best {
            plans.push(Self { needs_earlier_gain: is_trial_due, ..Self::new(job, best) });
        }
        plans
    }

    /// A search that only places a lattice's blocks.
    pub(crate) fn for_blocks(job: &Job, effort: Effort) -> Self {
        let last = Self::for_effort(job, effort, LatticeFit::None).pop();
        Self { chains: 0, finals: 0, ..last.expect("each effort has a search") }
    }

    /// Of all the searches of an effort, for a job with no lattice.
    pub(crate) fn steps_of_effort(job: &Job, effort: Effort) -> f64 {
        Self::for_effort(job, effort, LatticeFit::None)
            .iter()
            .map(|plan| plan.total_steps(job))
            .sum()
    }

    fn new(job: &Job, Strategy { steps, bisection, partitions, chains, finals }: Strategy) -> Self {
        let ranks = job.ranks() as f64;
        Self {
            bisection,
            partitions: partitions.runs,
            partition_steps: partitions.steps_per_run(steps) / (ranks * chains.runs.max(1) as f64),
            in_node_steps: IN_NODE_SHARE * steps / ranks,
            chains: chains.runs,
            chain_steps: chains.steps_per_run(steps),
            finals: finals.runs,
            final_steps: finals.steps_per_run(steps),
            block_steps: Phase { runs: chains.runs, share: BLOCK_SHARE }.steps_per_run(steps),
            // A quick search skips the last swaps, which cost more than they find there.
            swap_rounds: if bisection.passes > 1 { bisection.runs.max(2) } else { 0 },
            needs_earlier_gain: false,
        }
    }

    /// Roughly the steps of the whole search, to measure progress against.
    pub(crate) fn total_steps(&self, job: &Job) -> f64 {
        let ranks = job.ranks() as f64;
        let halvings = (job.nodes_needed() as f64).log2();
        let levels = job.machine.network().levels_spanned(job.nodes_needed());
        let cuts = halvings * self.bisection.steps(job.ranks(), 2 * job.traffic.pair_count());
        let construction =
            self.partitions as f64 * (cuts + levels as f64 * ranks * self.partition_steps);
        self.chains as f64 * (construction + self.chain_steps)
            + self.finals as f64 * self.final_steps
            + ranks * self.in_node_steps
    }
}

impl Strategies {
    fn new(job: &Job, fit: LatticeFit) -> Self {
        let size = job.ranks() as f64 + job.traffic.pair_count() as f64 / PAIRS_PER_UNIT;
        let steps_for_size = STEPS_PER_UNIT * size.min((size * LINEAR_UP_TO).sqrt());
        let starts = 2 * (RESTARTS_BELOW / size).clamp(1.0, MAX_START_PAIRS) as usize;
        let fast = Strategy {
            steps: steps_for_size.max(STEPS_PER_UNIT * MIN_SIZE / 2.0) * FAST_SHARE,
            bisection: QUICK,
            partitions: Phase::WITHOUT_ANNEALING,
            chains: Phase::SKIPPED,
            finals: Phase::SKIPPED,
        };
        let default = Strategy {
            steps: steps_for_size.max(STEPS_PER_UNIT * MIN_SIZE),
            bisection: CAREFUL,
            ..fast
        };
        let mut strategies = match job.machine.network().geometry() {
            Geometry::Subtrees => Self::for_tree(fast, default, starts),
            Geometry::Coordinates(_) => Self::for_torus(fast, default, starts, fit),
        };
        if job.ranks() > REPEATS_UP_TO {
            let default = &mut strategies.default;
            default.steps *= UNREPEATED_SHARE;
            (default.bisection.runs, default.partitions.runs, default.chains.runs) = (1, 1, 1);
            // With one construction there is none to choose, so it cools only once.
            default.chains.share += std::mem::replace(&mut default.finals, Phase::SKIPPED).share;
        }
        match fit {
            LatticeFit::None => {}
            LatticeFit::GoodStart => strategies.fast = Some(fast),
            LatticeFit::NearOptimal => {
                strategies.fast = None;
                strategies.default =
                    Strategy { bisection: CAREFUL, finals: Phase { runs: 1, share: 0.6 }, ..fast };
            }
        }
        strategies
    }

    /// On a tree the partitions decide nearly all of the cost, so they get most of the steps.
    fn for_tree(fast: Strategy, default: Strategy, starts: usize) -> Self {
        Self {
            fast: Some(Strategy {
                partitions: Phase { runs: 1, share: 0.3 },
                chains: Phase::WITHOUT_ANNEALING,
                ..fast
            }),
            default: Strategy {
                partitions: Phase { runs: starts, share: 0.28 },
                chains: Phase { runs: 1, share: 0.16 },
                ..default
            },
            best: Strategy {
                steps: BEST_MULTIPLE_ON_TREE * default.steps,
                bisection: THOROUGH,
                partitions: Phase { runs: starts + 4, share: 0.25 },
                chains: Phase { runs: 2, share: 0.15 },
                finals: Phase { runs: 1, share: 0.1 },
            },
        }
    }

    /// On a torus most of the gain comes from annealing the best start for long.
    fn for_torus(fast: Strategy, default: Strategy, starts: usize, fit: LatticeFit) -> Self {
        let from_lattice = Strategy {
            bisection: QUICK,
            chains: Phase { runs: 2, share: 0.12 },
            finals: Phase { runs: 1, share: 0.35 },
            ..default
        };
        let from_nothing = Strategy {
            chains: Phase { runs: starts, share: 0.25 },
            finals: Phase { runs: starts.div_ceil(8), share: 0.7 },
            ..default
        };
        Self {
            fast: Some(Strategy {
                bisection: BisectionEffort { initial_cuts: 1, ..QUICK },
                chains: Phase { runs: 1, share: 0.7 },
                ..fast
            }),
            default: if fit == LatticeFit::None { from_nothing } else { from_lattice },
            best: Strategy {
                steps: BEST_MULTIPLE_ON_TORUS * default.steps,
                bisection: THOROUGH,
                partitions: Phase::WITHOUT_ANNEALING,
                chains: Phase { runs: 2 * starts, share: 0.3 },
                finals: Phase { runs: starts / 2, share: 0.7 },
            },
        }
    }
}
