//! What each effort spends. Budgets are counts and steps, never time, so a result does not depend on the machine's load.

use crate::bisect::Care;
use crate::{Job, tune};

/// How much to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    Fast,
    #[default]
    Default,
    Best,
}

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
    /// For the best of them.
    pub(crate) final_steps: f64,
    pub(crate) final_heat: f64,
    pub(crate) swap_rounds: usize,
}

impl Plan {
    pub(crate) fn for_effort(job: &Job, effort: Effort, settled: bool) -> Vec<Self> {
        match (effort, settled) {
            (Effort::Fast, true) => vec![],
            (Effort::Default, true) => vec![Self { chains: 0, ..Self::new(job, 0.02) }],
            (Effort::Fast, false) => vec![Self::new(job, 0.05)],
            (Effort::Default, false) => vec![Self::new(job, 1.0)],
            (Effort::Best, _) => vec![Self::new(job, 1.0), Self::new(job, 20.0)],
        }
    }

    fn new(job: &Job, scale: f64) -> Self {
        let ranks = job.ranks() as f64;
        let size = (ranks + job.traffic.pair_count() as f64 / 50.0).max(900.0);
        let size = size * (30_000.0 / size).sqrt().min(1.0);
        let tree = matches!(job.machine.network(), rankwise_topology::Network::Tree(_));
        let steps = scale * size * tune("steps", 70_000.0);
        let chains = tune("chains", 1.0) as usize;
        let whole = if tree { steps * tune("joint", 0.4) } else { steps };
        let last = tune("last", 0.0);
        Self {
            care: Care { runs: tune("runs", 2.0) as usize, seeds: tune("seeds", 4.0) as usize, patience: tune("patience", 50.0) as usize, passes: tune("passes", 3.0) as usize },
            tries: tune("tries", 2.0) as usize,
            split_steps: steps / ranks * tune("split", 0.08) / chains as f64,
            inner_steps: steps / ranks * tune("inner", 0.02),
            chains,
            chain_steps: whole * (1.0 - last) / chains as f64,
            final_steps: whole * last,
            final_heat: tune("fheat", 0.7),
            swap_rounds: tune("swaps", 2.0) as usize,
        }
    }

    pub(crate) fn total_steps(&self) -> f64 {
        self.chains as f64 * self.chain_steps + self.final_steps
    }
}
