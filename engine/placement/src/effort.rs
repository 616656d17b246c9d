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
    /// Independent constructions, each annealed briefly before the best is chosen.
    pub(crate) starts: usize,
    /// Independent partitions of each branch of a tree.
    pub(crate) tries: usize,
    /// Annealing steps per rank for each partition of a branch of the network, and of a node.
    pub(crate) split_steps: f64,
    pub(crate) inner_steps: f64,
    /// Annealing steps over the whole machine.
    pub(crate) steps: f64,
    pub(crate) swap_rounds: usize,
}

impl Plan {
    pub(crate) fn new(job: &Job, effort: Effort) -> Self {
        let ranks = job.ranks() as f64;
        let size = (ranks + job.traffic.pair_count() as f64 / 12.0).max(800.0);
        let scale = match effort {
            Effort::Fast => 0.05,
            Effort::Default => 1.0,
            Effort::Best => 20.0,
        };
        let tree = matches!(job.machine.network(), rankwise_topology::Network::Tree(_));
        let steps = scale * size * tune("steps", 70_000.0);
        Self {
            care: Care {
                runs: tune("runs", 2.0) as usize,
                seeds: tune("seeds", 4.0) as usize,
                patience: tune("patience", 50.0) as usize,
                passes: tune("passes", 3.0) as usize,
            },
            starts: tune("starts", 1.0) as usize,
            tries: tune("tries", 2.0) as usize,
            split_steps: steps / ranks * tune("split", 0.08),
            inner_steps: steps / ranks * tune("inner", 0.02),
            steps: if tree { steps * 0.4 } else { steps },
            swap_rounds: tune("swaps", 2.0) as usize,
        }
    }
}
