//! The library that is loaded into MPI programs, to record their traffic and to reorder their
//! communicators, and the [`Listener`] that it talks to.
//!
//! The library's source is in `c/`. It sends nothing through MPI to record, so a rank that lacks it
//! holds up no other. Slurm's cli_filter loads the same file, for `c/take_over.c`.

mod listener;
mod program;
mod protocol;
mod records;
mod roll_call;

pub use listener::{Heard, Listener, Renumber, Tasks, VARIABLE as LISTENER_VARIABLE};
pub use program::{interpreter, needed_libraries, why_not_loadable};
pub use protocol::{Member, Topology};
pub use records::Recorded;

/// A shared object for `LD_PRELOAD`.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librankwise-mpi.so"));
