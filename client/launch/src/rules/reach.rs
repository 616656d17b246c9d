//! Sees to it that every rank can open the rule file. One that cannot runs without it, and ranks
//! that disagree hang.

use std::env::var;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::rules::{Family, Library};

use crate::line::{LauncherOption, Outline};
use crate::node::LOOPBACK_NAMES;
use crate::node::probe::hostname;
use crate::process;

const STAGING_TIMEOUT: Duration = Duration::from_secs(30);

/// The types that `statfs` gives.
const SHARED_FILE_SYSTEMS: [u32; 11] = [
    0x0000_6969, // NFS
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00c3_6400, // CephFS
    0xaad7_aaea, // PanFS
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0x5346_414f, // AFS
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
];

/// Each names a file that lists the job's hosts.
const HOST_FILE_VARIABLES: [&str; 9] = [
    "PBS_NODEFILE",
    "LSB_DJOB_HOSTFILE",
    "PE_HOSTFILE",
    "LOADL_HOSTFILE",
    "PJM_O_NODEINF",
    "OAR_NODEFILE",
    "HYDRA_HOST_FILE",
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
];

/// The path at which every rank of the command will find the same bytes as in `file`.
pub fn every_rank(
    file: &Path,
    library: Library,
    launch: &Outline,
    stage: &Path,
) -> Result<PathBuf> {
    if rustix::fs::statfs(file)
        .is_ok_and(|found| SHARED_FILE_SYSTEMS.contains(&(found.f_type as u32)))
    {
        return Ok(file.into());
    }
    let in_slurm_job = var("SLURM_JOB_ID").is_ok();
    let reason = match launch.scheduler().filter(|&name| name != "srun" || !in_slurm_job) {
        Some(launcher) => format!("{launcher} chooses the hosts"),
        None if in_slurm_job => {
            let is_only_node = var("SLURM_JOB_NUM_NODES").is_ok_and(|count| count == "1")
                && var("SLURM_HET_SIZE").is_err();
            return if is_only_node && var("SLURMD_NODENAME").is_ok() {
                Ok(file.into())
            } else {
                broadcast(file, stage)
            };
        }
        None => match other_hosts(&launch.options, library) {
            Some(reason) => reason,
            None => return Ok(file.into()),
        },
    };
    bail!(
        "{reason}, and {} may not be there; give --cache a folder on shared storage, or --shared \
         if this is one",
        file.parent().unwrap_or(file).display()
    )
}

/// `sbcast` rewrites a file in place, so each start gets a name of its own, which no other user can
/// have taken.
fn broadcast(file: &Path, stage: &Path) -> Result<PathBuf> {
    let unique = getrandom::u64().map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
    let name = format!("rankwise-{unique:016x}-{}", file.file_name().unwrap_or_default().display());
    let staged = std::path::absolute(stage.join(name))?;
    let copied =
        process::run(Command::new("sbcast").arg("--force").arg(file).arg(&staged), STAGING_TIMEOUT);
    let copied = copied.context("cannot run sbcast to copy the rules to every node")?;
    ensure!(copied.succeeded, "sbcast did not copy the rules to every node: {}", copied.gist());
    Ok(staged)
}

/// Why ranks may run on another host, if anything says that they may.
fn other_hosts(options: &[LauncherOption], library: Library) -> Option<String> {
    let in_environment =
        HOST_FILE_VARIABLES.iter().find(|name| var(name).is_ok_and(|path| !lists_this_host(&path)));
    if let Some(name) = in_environment {
        return Some(format!("{name} lists other hosts"));
    }
    let is_local = |option: &&LauncherOption| match &option.values[..] {
        _ if option.is("app configfile dvm hnp") => false,
        [hosts] if option.is("H host hosts hostlist add-host") => {
            hosts.split(',').all(is_this_host)
        }
        [path] if option.is("f") && library.family() == Family::Mpich => lists_this_host(path),
        [path] if option.is("hostfile default-hostfile add-hostfile machinefile rankfile rf") => {
            lists_this_host(path)
        }
        [parameter, path] if parameter.ends_with("hostfile") => lists_this_host(path),
        // As in `--map-by rankfile:file=PATH`.
        [value] => match value.split_once('=') {
            Some((key, path)) if key.to_ascii_lowercase().ends_with(":file") => {
                lists_this_host(path)
            }
            Some((key, path)) if key.ends_with("hostfile") => lists_this_host(path),
            _ => true,
        },
        _ => true,
    };
    options
        .iter()
        .find(|option| !is_local(option))
        .map(|option| format!("{} may name other hosts", option.typed))
}

/// Whether a host file or a rankfile names no other host.
fn lists_this_host(path: &str) -> bool {
    let is_local = |line: &str| {
        let line = line.split('#').next().unwrap_or_default().trim();
        let rest = line
            .strip_prefix("rank ")
            .and_then(|rest| rest.split_once('='))
            .map_or(line, |(_, rest)| rest);
        rest.split_whitespace().next().is_none_or(is_this_host)
    };
    // Reading a pipe would take the list from the launcher.
    Path::new(path).is_file()
        && std::fs::read_to_string(path).is_ok_and(|text| text.lines().all(is_local))
}

/// A host may be followed by `:SLOTS`.
fn is_this_host(host: &str) -> bool {
    let host = host.split(':').next().unwrap_or_default();
    let own = hostname();
    host == own || Some(host) == own.split('.').next() || LOOPBACK_NAMES.contains(&host)
}
