//! What runs on a job's nodes, started by the launcher.

pub mod bind;
pub mod cpus;
pub mod devices;
pub mod hydra_proxy;
pub mod preload;
pub mod probe;
pub mod report;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Environment;
use crate::line::with_folder;

/// What users call the host that they are on.
pub(crate) const LOOPBACK_NAMES: [&str; 2] = ["localhost", "127.0.0.1"];

/// An MPI launcher's comes first, as under one Slurm's is that of the launcher's own helper.
const RANK_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"];

/// By the variable with a rank's number, that with its number on its node.
const LOCAL_RANK_VARIABLES: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "MPI_LOCALRANKID"),
    ("PALS_RANKID", "PALS_LOCAL_RANKID"),
    ("SLURM_PROCID", "SLURM_LOCALID"),
];

/// The launcher's number for this process, from `variable` or else from the first of the usual
/// ones.
fn own_rank(environment: &Environment, variable: Option<&str>) -> Result<usize> {
    let names = variable.map_or(RANK_VARIABLES.into(), |name| vec![name]);
    let rank = names.iter().find_map(|name| environment.number(name));
    Ok(rank.context("no launcher has said which rank this is")? as usize)
}

/// Its number on its node. `variable` is as for [`own_rank`].
fn local_rank(environment: &Environment, variable: Option<&str>) -> Option<u32> {
    let is_own = |global: &str| variable.map_or(environment.has(global), |own| own == global);
    let mut known = LOCAL_RANK_VARIABLES.iter().filter(|(global, _)| is_own(global));
    known.find_map(|(_, local)| environment.number(local))
}

/// A rank's program. As for a launcher, a bare name may also be in the rank's working folder.
pub fn program(words: &[OsString]) -> Command {
    let mut program = Command::new(with_folder(&words[0]));
    program.arg0(&words[0]).args(&words[1..]);
    program
}
