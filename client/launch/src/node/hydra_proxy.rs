//! Gives Hydra's proxy on this node its place in the machine file, where srun would give it Slurm's
//! number of the node.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};
use rankwise_api::hostlist::Hostlist;

use crate::Environment;

/// `words` are the rest of Hydra's call of srun: any options of srun, and then the proxy's command.
pub fn command(hosts: &str, words: &[OsString]) -> Result<Command> {
    let at = words.iter().position(|word| word.to_string_lossy().ends_with("_proxy"));
    let words = &words[at.context("this is for Hydra to put before its proxy")?..];
    let mut proxy = Command::new(&words[0]);
    proxy.args(&words[1..]);
    // The proxies of a later MPI_Comm_spawn have hosts of their own.
    let is_first_group = words.windows(2).any(|pair| pair[0] == "--pgid" && pair[1] == "0");
    if is_first_group {
        let environment = Environment::current();
        let node =
            environment.get("SLURMD_NODENAME").context("this is for a step of a Slurm job")?;
        let place = Hostlist::parse(hosts)?.hosts().position(|host| host == node);
        let place =
            place.with_context(|| format!("{node} is not among the job's hosts"))?.to_string();
        proxy.env("SLURM_NODEID", &place).env("SLURM_PROCID", &place);
    }
    Ok(proxy)
}
