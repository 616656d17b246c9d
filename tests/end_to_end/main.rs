//! Tests that start the real programs. `tests/run` provides what they need, and without it they fail.

mod command;
mod documents;
mod exec;
mod grpc;
mod harness;
mod mpi;
mod networks;
mod placements;
mod rule_command;
mod rule_jobs;
mod rule_sets;
mod sites;
mod startup;
mod under_slurm;
