//! The program that a trial starts for each rank. It reports where it runs, and ends.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

use super::report::{NodeCpus, Report};
use super::{cpus, devices};
use crate::Environment;
use crate::launchers::{Pmi, cray};

/// Where Slurm and the launchers name a rank's GPUs.
const GPU_VARIABLES: [&str; 3] = [devices::NVIDIA, devices::AMD, devices::INTEL];

/// The words that start it. With `describes_node`, one rank on each node also reports the node's
/// CPUs.
pub(crate) fn command(rankwise: &Path, rank_variable: &str, describes_node: bool) -> Vec<OsString> {
    let mut words =
        vec![rankwise.into(), "probe".into(), format!("--rank-variable={rank_variable}").into()];
    words.extend(describes_node.then(|| "--node".into()));
    words
}

/// The lines that this rank is to print.
pub fn lines(rank_variable: Option<&str>, describes_node: bool) -> Result<Vec<String>> {
    let environment = Environment::current();
    let rank = super::own_rank(&environment, rank_variable)?;
    if !describes_node && let Some(path) = environment.get(cray::RANK_ORDER_FILE) {
        std::fs::File::open(path).with_context(|| format!("rank {rank} cannot read {path}"))?;
    }
    let mut report = Report {
        hostname: hostname(),
        slurm_node: environment.get("SLURMD_NODENAME").map(String::from),
        gpus: GPU_VARIABLES.iter().find_map(|name| environment.get(name)).map(String::from),
        pmi: pmi(&environment),
        cpus: cpus::affinity()?,
        node: None,
    };
    let local_rank = super::local_rank(&environment, rank_variable);
    if describes_node && local_rank.is_none_or(|local| local == 0) {
        report.node = Some(NodeCpus { cores: cpus::cores()?, allowed: cpus::widen_affinity()? });
    }
    Ok(report.lines(rank))
}

pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Each of Slurm's plugins leaves variables of its own.
fn pmi(environment: &Environment) -> Pmi {
    if environment.has("PALS_APID") {
        Pmi::Cray
    } else if environment.has("PMI_FD") {
        Pmi::Pmi2
    } else {
        Pmi::Other
    }
}
