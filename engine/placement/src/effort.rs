//! What each effort spends. Budgets are counts and steps, never time, so no result depends on the computer's load.

use rankwise_topology::Network;

use crate::Job;
use crate::bisect::Care;

/// Annealing steps per unit of a job's size at the default effort.
const STEPS: f64 = 32_000.0;
/// Smaller jobs get the budget of this size, which is still over in an instant.
const SMALL: f64 = 1_100.0;
/// Below this size a job gains more from fresh starts than from long annealing.
const RESTARTS_BELOW: f64 = 700.0;
/// Beyond this size the budget grows with the square root only.
const LARGE: f64 = 30_000.0;

const QUICK: Care = Care { runs: 1, seeds: 2, patience: 16, passes: 1 };
const CAREFUL: Care = Care { runs: 2, seeds: 4, patience: 50, passes: 3 };
const THOROUGH: Care = Care { runs: 4, seeds: 6, patience: 100, passes: 4 };

/// How much to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Fast,
    #[default]
    Default,
    Best,
}

/// What a lattice has given the search to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lead {
    None,
    /// A start that is at least as good as a quick construction.
    Start,
    /// A placement that a short search is unlikely to beat.
    Settled,
}

/// One search, from constructions to a finished placement.
pub(crate) struct Plan {
    pub(crate) care: Care,
    /// Independent partitions of each branch of a tree.
    pub(crate) tries: usize,
    /// Annealing steps per rank for each partition of a branch of the network, and of a node.
    pub(crate) split_steps: f64,
    pub(crate) inner_steps: f64,
    /// Independent constructions, and the annealing steps that each gets.
    pub(crate) chains: usize,
    pub(crate) chain_steps: f64,
    /// Independent further annealings of the best of them, and the steps of each.
    pub(crate) finals: usize,
    pub(crate) final_steps: f64,
    /// For each attempt at placing a lattice's blocks.
    pub(crate) block_steps: f64,
    pub(crate) swap_rounds: usize,
}

/// How often a phase of a search runs, and the share of the budget that all its runs get together.
#[derive(Clone, Copy)]
struct Phase(usize, f64);

impl Phase {
    const SKIP: Self = Self(0, 0.0);
    const ONCE: Self = Self(1, 0.0);

    fn each(self, steps: f64) -> f64 {
        steps * self.1 / self.0.max(1) as f64
    }
}

impl Plan {
    /// The searches to run in turn. Each effort starts with those of the one below, so it never does worse, has an
    /// answer early, and can stop there if that meets the bound.
    pub(crate) fn for_effort(job: &Job, effort: Effort, lead: Lead) -> Vec<Self> {
        let size = job.ranks() as f64 + job.traffic.pair_count() as f64 / 50.0;
        let steps = STEPS * size.min((size * LARGE).sqrt());
        let (brief, usual) = (steps.max(STEPS * SMALL / 2.0) / 32.0, steps.max(STEPS * SMALL));
        let tree = !matches!(job.machine.network(), Network::Torus(_));
        let starts = 2 * (RESTARTS_BELOW / size).clamp(1.0, 8.0) as usize;
        let plan = |steps, care, splits, chains, finals| Self::new(job, steps, care, [splits, chains, finals]);

        let fast = match (lead, tree) {
            (Lead::Settled, _) => None,
            (Lead::Start, _) => Some(plan(brief, QUICK, Phase::ONCE, Phase::SKIP, Phase::SKIP)),
            (Lead::None, true) => Some(plan(brief, QUICK, Phase(1, 0.3), Phase::ONCE, Phase::SKIP)),
            (Lead::None, false) => {
                Some(plan(brief, Care { seeds: 1, ..QUICK }, Phase::ONCE, Phase(1, 0.7), Phase::SKIP))
            }
        };
        let default = match (lead, tree) {
            (Lead::Settled, _) => plan(brief, CAREFUL, Phase::ONCE, Phase::SKIP, Phase(1, 0.6)),
            (_, true) => plan(usual, CAREFUL, Phase(starts, 0.28), Phase(1, 0.16), Phase::SKIP),
            (Lead::Start, false) => plan(usual, QUICK, Phase::ONCE, Phase(2, 0.12), Phase(1, 0.35)),
            (Lead::None, false) => {
                plan(usual, CAREFUL, Phase::ONCE, Phase(starts, 0.25), Phase(starts.div_ceil(8), 0.7))
            }
        };
        let best = match tree {
            true => plan(24.0 * usual, THOROUGH, Phase(starts + 4, 0.25), Phase(2, 0.15), Phase(1, 0.1)),
            false => plan(22.0 * usual, THOROUGH, Phase::ONCE, Phase(2 * starts, 0.3), Phase(starts / 2, 0.7)),
        };
        let ladder = [(Effort::Fast, fast), (Effort::Default, Some(default)), (Effort::Best, Some(best))];
        ladder.into_iter().filter(|(rung, _)| *rung <= effort).filter_map(|(_, plan)| plan).collect()
    }

    /// The share for `splits` is spent at each level of a tree.
    fn new(job: &Job, steps: f64, care: Care, [splits, chains, finals]: [Phase; 3]) -> Self {
        let ranks = job.ranks() as f64;
        Self {
            care,
            tries: splits.0,
            split_steps: splits.each(steps) / (ranks * chains.0.max(1) as f64),
            inner_steps: 0.015 * steps / ranks,
            chains: chains.0,
            chain_steps: chains.each(steps),
            finals: finals.0,
            final_steps: finals.each(steps),
            block_steps: Phase(chains.0, 0.2).each(steps),
            // A quick search skips the last swaps, which cost more than they find there.
            swap_rounds: if care.runs > 1 { care.runs } else { 0 },
        }
    }

    /// Roughly, to measure progress against.
    pub(crate) fn total_steps(&self, job: &Job) -> f64 {
        let (ranks, halvings) = (job.ranks() as f64, (job.nodes_needed() as f64).log2());
        let levels = match job.machine.network() {
            Network::Tree(tree) => {
                (0..tree.levels().len()).filter(|&l| (tree.span(l) as usize) < job.nodes_needed()).count()
            }
            Network::Switches(graph) => graph.switch_counts().len(),
            Network::Torus(_) => 0,
        };
        let cuts = halvings * self.care.steps(job.ranks(), 2 * job.traffic.pair_count());
        let construction = self.tries as f64 * (cuts + levels as f64 * ranks * self.split_steps);
        self.chains as f64 * (construction + self.chain_steps)
            + self.finals as f64 * self.final_steps
            + ranks * self.inner_steps
    }
}
