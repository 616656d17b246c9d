//! What each effort spends. Budgets are counts and steps, never time, so no result depends on the computer's load.

use rankwise_topology::Network;

use crate::bisect::Care;
use crate::{Job, tune};

/// Annealing steps per unit of a job's size at the default effort.
const STEPS: f64 = 32_000.0;
/// Smaller jobs get the budget of this size, which is still over in an instant.
const SMALL: f64 = 1_400.0;
/// Beyond this size the budget grows with the square root only.
const LARGE: f64 = 30_000.0;

/// How much to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

impl Plan {
    /// The searches to run in turn.
    pub(crate) fn for_effort(job: &Job, effort: Effort, lead: Lead) -> Vec<Self> {
        let ranks = job.ranks() as f64;
        let size = ranks + job.traffic.pair_count() as f64 / 50.0;
        let steps = tune("steps", STEPS) * size.clamp(SMALL, LARGE).max((size * LARGE).sqrt().min(size));
        let tree = matches!(job.machine.network(), Network::Tree(_));
        let small = size < SMALL / 2.0;
        // The shares of the steps for each level of a tree, for the chains together and for the finals together.
        let plan = |steps: f64, care: Care, [tries, chains, finals]: [usize; 3], [split, chain, last]: [f64; 3]| {
            let [tries, chains, finals] =
                [("tries", tries), ("chains", chains), ("finals", finals)].map(|(n, v)| tune(n, v as f64) as usize);
            let [split, chain, last] = [("split", split), ("chain", chain), ("last", last)].map(|(n, v)| tune(n, v));
            let care = Care {
                runs: tune("runs", care.runs as f64) as usize,
                seeds: tune("seeds", care.seeds as f64) as usize,
                patience: tune("patience", care.patience as f64) as usize,
                passes: tune("passes", care.passes as f64) as usize,
            };
            Self {
                care,
                tries,
                split_steps: steps * split / (ranks * (tries * chains.max(1)) as f64),
                inner_steps: steps * tune("inner", 0.015) / ranks,
                chains,
                chain_steps: steps * chain / chains.max(1) as f64,
                block_steps: steps * tune("block", 0.2) / chains.max(1) as f64,
                finals,
                final_steps: steps * last / finals.max(1) as f64,
                swap_rounds: tune("swaps", if care.runs > 1 { 2.0 } else { 0.0 }) as usize,
            }
        };
        let quick = Care { runs: 1, seeds: 2, patience: 16, passes: 1 };
        let careful = Care { runs: 2, seeds: 4, patience: 50, passes: 3 };
        let thorough = Care { runs: 4, seeds: 6, patience: 100, passes: 4 };
        let default = match (lead, tree) {
            (Lead::Start, false) => plan(steps * 0.6, quick, [1, 2, 1], [0.0, 0.2, 0.5]),
            (Lead::Settled, _) => plan(steps / 50.0, careful, [1, 0, 1], [0.0, 0.0, 1.0]),
            (_, true) => plan(steps, careful, [if small { 4 } else { 2 }, 1, 0], [0.28, 0.16, 0.0]),
            (_, false) => plan(steps, careful, [1, if small { 4 } else { 2 }, 1], [0.0, 0.25, 0.7]),
        };
        match (effort, tree) {
            (Effort::Fast, _) if lead == Lead::Settled => vec![],
            (Effort::Fast, _) if lead == Lead::Start => vec![plan(steps / 40.0, quick, [1, 0, 0], [0.0, 0.0, 0.0])],
            (Effort::Fast, true) => vec![plan(steps / 32.0, quick, [1, 1, 0], [0.3, 0.0, 0.0])],
            (Effort::Fast, false) => vec![plan(steps / 32.0, quick, [1, 1, 0], [0.0, 1.0, 0.0])],
            (Effort::Default, _) => vec![default],
            // The default search comes first, so that `best` never does worse, and has an answer early.
            (Effort::Best, true) => vec![default, plan(20.0 * steps, thorough, [6, 2, 1], [0.25, 0.15, 0.1])],
            (Effort::Best, false) => {
                let counts = if small { [1, 16, 4] } else { [1, 4, 1] };
                vec![default, plan(20.0 * steps, thorough, counts, [0.0, 0.3, 0.7])]
            }
        }
    }

    /// Roughly, to measure progress against.
    pub(crate) fn total_steps(&self, job: &Job) -> f64 {
        let (ranks, halvings) = (job.ranks() as f64, (job.nodes_needed() as f64).log2());
        let levels = match job.machine.network() {
            Network::Tree(tree) => {
                (0..tree.levels().len()).filter(|&l| (tree.span(l) as usize) < job.nodes_needed()).count()
            }
            Network::Torus(_) => 0,
        };
        let cuts = halvings * self.care.steps(job.ranks(), 2 * job.traffic.pair_count());
        let construction = self.tries as f64 * (cuts + levels as f64 * ranks * self.split_steps);
        self.chains as f64 * (construction + self.chain_steps)
            + self.finals as f64 * self.final_steps
            + ranks * self.inner_steps
    }
}
