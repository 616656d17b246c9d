//! Starts an MPI job with its ranks placed, and never keeps one from starting.
//!
//! [`Job`] leads through the steps:
//!
//! 1. The user's own command runs with a probe in place of the program. That shows how many
//!    ranks the launcher puts on each host, and their CPUs and GPUs.
//! 2. The caller gets a placement for those hosts.
//! 3. [`plan`], a pure function, turns the line and the placement into a command, its
//!    variables and its files.
//! 4. That command runs with the probe too. The program starts under it only if every rank was
//!    where it should be.
//!
//! The program itself is started once, by the last command. So whatever a launcher refuses, nothing
//! runs twice.
//!
//! The Slurm [`hook`] sees every step of every job, and so does without the trials where it can.

mod allocation;
mod environment;
mod found_machine;
mod gpus;
pub mod hook;
mod job;
pub mod launchers;
pub mod line;
pub mod node;
mod plan;
pub mod preload;
pub mod process;
pub mod reorder;
pub mod rules;
pub mod shares;
mod slurm;
mod start;
mod survey;
mod trial;

pub use environment::{Environment, Variables};
pub use gpus::GpuSettings;
pub use job::{Job, Mapper, Placed, Prediction, Settings};
pub use plan::{Paths, Plan, Ranks, Step, plan};
pub use slurm::exports;
pub use start::Start;
