//! Maps ranks to cores, and selects nodes.
//!
//! A [`Job`] joins [`Traffic`] to an allocation. [`place`] lets several constructions compete and refines the best.
//! Searches work on rounded weights, but a result is only ever kept or reported on its exact cost.
//!
//! Work is split by the problem's size alone, and each part draws from its own seeded generator, so the number of
//! threads never changes a result.

mod bisect;
mod blocks;
mod bound;
mod congestion;
mod contest;
mod control;
mod effort;
mod exhaustive;
mod graph;
mod grid;
mod job;
mod lattice;
mod layout;
mod loads;
mod memory;
mod multilevel;
mod pattern;
mod random;
mod refine;
mod rooms;
mod score;
mod search;
mod select;
mod target;
mod threads;
mod traffic;
mod treematch;
mod working_set;

pub use blocks::{NodeOrder, place_in_blocks};
pub use bound::lower_bounds;
pub use congestion::Congestion;
pub use contest::{Algorithm, Construction, Objective, Options, Outcome, place};
pub use control::Control;
pub use effort::Effort;
pub use job::{Job, Placement};
pub use loads::{Flow, Loads, flows};
pub use memory::{Budget, Lease, Shortage};
pub use pattern::{Exchange, Pattern, PatternAxis};
pub use rooms::Hybrid;
pub use score::{Reach, Score, Share, score};
pub use select::{Selection, Work, select};
pub use threads::{on_threads, set_threads};
pub use traffic::{MAX_ENTRIES, MAX_RANKS, Rank, Traffic, TrafficBuilder};

pub use treematch::bucket_groups;

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input is at fault; the text is for its author.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the job has {ranks} ranks, but no island has room for more than {roomiest}, and a job cannot span islands"
    )]
    NoIsland { ranks: usize, roomiest: usize },
    #[error("the work was cancelled")]
    Cancelled,
    #[error("could not start the job's threads: {0}")]
    Threads(String),
    #[error(transparent)]
    Memory(#[from] Shortage),
}
