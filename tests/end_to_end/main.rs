//! Tests that start the real programs. `tests/run` provides what they need, and without it they fail.

mod access;
mod backup;
mod command;
mod documents;
mod exec;
mod faults;
mod grpc;
mod harness;
mod mpi;
mod networks;
mod operation;
mod overload;
mod package;
mod placements;
mod replicas;
mod rule_command;
mod rule_jobs;
mod rule_sets;
mod sites;
mod startup;
mod under_slurm;
mod users;
