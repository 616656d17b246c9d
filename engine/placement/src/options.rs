//! What a caller can ask of the search.

use crate::Effort;

/// Which mappers to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// The best of all, never worse than the default order.
    #[default]
    Auto,
    TreeMatch,
    /// Recursive bisection and annealing, from nothing.
    Multilevel,
    /// Only the placement of a grid, with no search after it. It fails for other traffic.
    Lattice,
}

/// What to make small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    #[default]
    Cost,
    /// The bytes on the busiest cable.
    Congestion,
    /// The predicted time of the exchange, on a machine with speeds.
    Time,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub algorithm: Algorithm,
    pub objective: Objective,
    pub effort: Effort,
    pub seed: u64,
}
