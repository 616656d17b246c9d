//! Maps ranks to cores, and selects nodes.
//!
//! A [`JobSpec`] and its [`Traffic`] resolve to a [`Job`]. [`place`] runs several mappers on it and
//! refines the best. Searches work on rounded weights, but a result is only ever kept or reported
//! on its exact cost.
//!
//! Work is split by the problem's size alone, and each part draws from its own seeded generator, so
//! the number of threads never changes a result.

mod bisect;
mod blocks;
mod bottleneck;
mod bound;
mod candidate;
mod capacities;
mod control;
mod effort;
mod exchange;
mod exhaustive;
mod extents;
mod first_rank;
mod gpus;
mod graph;
mod grid;
mod job;
mod lattice;
mod layout;
mod loads;
mod memory;
mod multilevel;
mod options;
mod pattern;
mod place;
mod portfolio;
mod random;
mod refine;
mod repack;
mod score;
mod search;
mod select;
mod spec;
mod structure;
mod target;
mod threads;
mod traffic;
mod treematch;
mod working_set;

pub use blocks::{NodeOrder, place_in_blocks};
pub use bottleneck::Lowered;
pub use candidate::Construction;
pub use capacities::Hybrid;
pub use control::Control;
pub use effort::Effort;
pub use exchange::{Prediction, Resource, predict};
pub use extents::Division;
pub use first_rank::with_first_rank_on;
pub use gpus::{GpuSlot, GpuUse};
pub use job::{Job, Placement};
pub use layout::Fill;
pub use loads::{Flow, Loads, flows};
pub use memory::{Budget, Lease, Shortage};
pub use options::{Algorithm, Objective, Options};
pub use pattern::{Exchange, Pattern, PatternAxis};
pub use place::{Outcome, place};
pub use score::{Score, Share, score};
pub use select::{Selection, StepBudget, select};
pub use spec::{
    GivenPlacement, HostShare, JobCluster, JobSpec, NodeChoice, Nodes, ResolvedJob, Shares, Width,
    select_in_cluster,
};
pub use structure::{Declared, Structure};
pub use threads::{on_threads, set_threads};
pub use traffic::{MAX_ENTRIES, MAX_RANKS, Rank, Traffic, TrafficBuilder};

pub use treematch::bucket_groups;

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input is at fault; the text is for its author.
    #[error("{0}")]
    Invalid(String),
    /// The input is sound, but the nodes cannot hold the job.
    #[error("{0}")]
    DoesNotFit(String),
    #[error("the work was cancelled")]
    Cancelled,
    #[error("could not start the job's threads: {0}")]
    Threads(String),
    #[error(transparent)]
    Memory(#[from] Shortage),
}

impl From<rankwise_topology::Error> for Error {
    fn from(error: rankwise_topology::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
