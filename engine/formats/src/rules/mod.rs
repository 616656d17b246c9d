//! The rule files of MPI libraries.
//!
//! A reader takes the bytes as its library does, and reports every doubt with its line. It gives no
//! set after an error.

pub mod json;
pub mod mpich_json;
pub mod ompi_classic;
pub mod ompi_json;

use std::collections::BTreeMap;

use rankwise_rules::{Collective, Findings, Graph, Library, RuleSet};

/// A line, or 0, and why the library would not take the file.
pub type Fault = (u32, String);

fn finish(
    library: Library,
    read: Result<BTreeMap<Collective, Graph>, Fault>,
    findings: &mut Findings,
) -> Option<RuleSet> {
    let set = read.and_then(|graphs| RuleSet::new(library, graphs).map_err(whole_file));
    set.map_err(|(line, cause)| findings.error(line, cause)).ok()
}

fn whole_file(error: rankwise_rules::Error) -> Fault {
    (0, error.0)
}

fn has_no_algorithms(collective: Collective) -> String {
    format!(
        "Open MPI's tuned component has no algorithms for {collective}, so these rules do nothing"
    )
}
