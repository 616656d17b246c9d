//! Slurm's files, and what its commands print.

mod fabrics;
pub mod gres;
pub mod job;
mod members;
pub mod nodes;
mod positions;
mod records;
pub mod topology_conf;
pub mod topology_yaml;

pub(crate) use fabrics::checked_tree;
pub use members::Members;
pub use records::Include;
