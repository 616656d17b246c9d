//! Other tools' files, one module per format.
//!
//! Readers of large files stream their input. All allocate only for what they have really read,
//! never for a size in a header.

pub mod columns;
pub mod dense_matrix;
pub mod devices;
pub mod edge_list;
pub mod hostfile;
pub mod hwloc;
pub mod ibnetdiscover;
pub mod kubernetes;
pub mod launchers;
pub mod machine;
pub mod matrix_market;
pub mod metis;
pub mod monitoring;
pub mod placement_table;
pub mod process_mapping;
pub mod rankfile;
mod rows;
pub mod rules;
pub mod scotch_graph;
pub mod scotch_mapping;
pub mod scotch_target;
pub mod slurm;
mod text;
mod thousands;
pub mod timings;
mod undirected;

use rankwise_placement::Traffic;
pub use text::{Text, watched};

/// Why a file was refused, in words for its author.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn at(line: u64, cause: impl std::fmt::Display) -> Self {
        Self(format!("line {line}: {cause}"))
    }
}

impl From<rankwise_placement::Error> for Error {
    fn from(error: rankwise_placement::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<rankwise_rules::Error> for Error {
    fn from(error: rankwise_rules::Error) -> Self {
        Self(error.0)
    }
}

/// Traffic read from a file, with any doubts about it.
#[derive(Debug)]
pub struct Profile {
    pub traffic: Traffic,
    pub warnings: Vec<String>,
    /// What else rankwise recorded of the run, as JSON.
    pub recording: Option<Vec<u8>>,
}

impl Profile {
    fn new(traffic: Traffic, warnings: Vec<String>) -> Self {
        Self { traffic, warnings, recording: None }
    }
}

/// A placement as launchers see it, by rank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bindings {
    pub hosts: Vec<String>,
    /// The first of each rank's cores.
    pub cores: Vec<u32>,
}

/// From rank, line and what the line says, in any order. Every rank up to the highest must be there
/// once.
fn in_rank_order<T>(mut rows: Vec<(u32, u64, T)>) -> Result<impl Iterator<Item = T>, Error> {
    rows.sort_by_key(|row| row.0);
    for (expected, &(rank, line, _)) in (0..).zip(&rows) {
        match rank.cmp(&expected) {
            std::cmp::Ordering::Less => {
                return Err(Error::at(line, format!("rank {rank} is listed twice")));
            }
            std::cmp::Ordering::Greater => {
                return Err(Error(format!("rank {expected} is missing")));
            }
            std::cmp::Ordering::Equal => {}
        }
    }
    if rows.is_empty() {
        return Err(Error("the file places no rank".into()));
    }
    Ok(rows.into_iter().map(|(_, _, said)| said))
}
