//! Tests that start the real programs. `tests/run` provides what they need, and without it they fail.

mod command;
mod documents;
mod grpc;
mod harness;
mod mpi;
mod placements;
mod startup;
