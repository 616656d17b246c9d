//! Replies drawn for people.

mod latency;

pub use latency::latency_against_load;
