//! A discrete-event model of packets on a torus or mesh.
//!
//! A message is cut into packets, and a packet into chunks. Chunks follow the dimension-order
//! route. A link sends one at a time, and has a number of buffer slots, of which a chunk holds one
//! until it has the next. A chunk that enters a ring must leave a slot free, so that no ring can
//! deadlock. That is bubble flow control (Puente and others, J. Parallel Distrib. Comput. 61,
//! 2001).

mod calendar;
mod exchange;
mod fabric;
mod model;
mod random;
mod report;
mod run;
mod sources;
mod workload;

pub use exchange::{Exchange, compare};
pub use model::Model;
use rankwise_placement::Error;
pub use report::{Latencies, Report};
pub use run::Simulation;
pub use workload::{Message, Pattern, Synthetic, Workload};

/// The most work in a simulation: links crossed by chunks, and packets.
pub const MAX_CHUNK_HOPS: u64 = 1 << 29;
pub const MAX_PACKETS: u64 = 1 << 23;

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}
