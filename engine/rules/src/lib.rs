//! Rules that choose an algorithm for each call of an MPI collective.
//!
//! A [`RuleSet`] holds one [`Graph`] per collective. A decision follows one path through a graph.
//! Everything else (checks, comparison, the shapes that files need) follows all paths at once, with
//! a [`Region`] of calls on each.

mod check;
mod choice;
mod collective;
mod condition;
mod diff;
mod finding;
mod graph;
mod library;
pub mod mpich;
pub mod open_mpi;
mod query;
mod region;
mod set;
mod table;
mod tree;
pub mod tune;
mod walk;

pub use check::{check, check_alone, first_gap};
pub use choice::{Choice, Value};
pub use collective::Collective;
pub use condition::{Condition, Op, Param, Span};
pub use diff::{Difference, diff};
pub use finding::{Finding, Findings, Severity};
pub use graph::{Graph, GraphBuilder, Leaf, Link, Rule};
pub use library::{Family, Library};
pub use query::{Distribution, Hierarchy, Query};
pub use region::Region;
pub use set::{CollectiveRules, RuleSet};
pub use table::{Band, Table};
pub use tree::Tree;

/// The most rules in a set, and in a file made from one.
pub const MAX_RULES: usize = 1 << 17;
/// MPI counts ranks in a C `int`.
pub const MAX_RANKS: i64 = i32::MAX as i64;

/// Why a set cannot be built, compared or put in a library's terms, in words for its author.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A user's text in a message: quoted, escaped and short.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
