//! Puts one rank on its CPUs, by a table that the launcher passes on.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rankwise_api::cpu_list;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::{Environment, Variables};

/// The table travels in the environment, which reaches every node with no shared folder. Open MPI
/// forwards only variables with its own prefix.
const TABLE_PREFIX: &str = "OMPI_RANKWISE_CPUS_";
const RANKS_PER_VARIABLE: usize = 1024;
/// Linux limits each variable to 128 KiB, and all of them to a quarter of the stack.
const MAX_VARIABLE_BYTES: usize = 127 << 10;
const MAX_TABLE_BYTES: usize = 1 << 20;

/// The variables that give each rank its CPUs.
pub(crate) fn table(cpus: &[&str]) -> Result<Variables> {
    let parts: Vec<String> = cpus.chunks(RANKS_PER_VARIABLE).map(|part| part.join(":")).collect();
    let fits = parts.iter().all(|part| part.len() <= MAX_VARIABLE_BYTES)
        && parts.concat().len() <= MAX_TABLE_BYTES;
    ensure!(
        fits,
        "the CPUs of {} ranks do not fit in {} MiB of the environment",
        cpus.len(),
        MAX_TABLE_BYTES >> 20
    );
    Ok(parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("{TABLE_PREFIX}{index}"), part.into()))
        .collect())
}

/// The words that go before a program to bind it, and to set or remove its `variables`.
pub(crate) fn wrapper(
    rankwise: &Path,
    rank_variable: &str,
    variables: &BTreeMap<String, Option<String>>,
) -> Vec<OsString> {
    let mut words =
        vec![rankwise.into(), "bind".into(), "--rank-variable".into(), rank_variable.into()];
    for (name, value) in variables {
        words.push(match value {
            Some(value) => format!("--set={name}={value}").into(),
            None => format!("--unset={name}").into(),
        });
    }
    words.push("--".into());
    words
}

/// Binds this process. Its CPUs are its line of `file`, or else its entry in the table.
pub fn bind_self(file: Option<&Path>, rank_variable: Option<&str>) -> Result<()> {
    let environment = Environment::current();
    let rank = super::own_rank(&environment, rank_variable)?;
    let own = match file {
        Some(path) => {
            let table = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            table.lines().nth(rank).map(String::from)
        }
        None => {
            let part = environment
                .get(&format!("{TABLE_PREFIX}{}", rank / RANKS_PER_VARIABLE))
                .unwrap_or_default();
            part.split(':').nth(rank % RANKS_PER_VARIABLE).map(String::from)
        }
    };
    let own = own
        .filter(|own| !own.trim().is_empty())
        .with_context(|| format!("rank {rank} has no CPUs listed"))?;
    let mut set = CpuSet::new();
    for cpu in cpu_list::parse(&own)? {
        ensure!(
            (cpu as usize) < CpuSet::MAX_CPU,
            "CPU {cpu} is beyond the {} that can be bound",
            CpuSet::MAX_CPU
        );
        set.set(cpu as usize);
    }
    sched_setaffinity(None, &set).with_context(|| format!("cannot bind rank {rank} to CPUs {own}"))
}

/// The rank's program, without the variables that a launcher of its own would take to be meant for
/// it.
pub fn program(words: &[OsString]) -> Command {
    let mut program = super::program(words);
    program.env_remove("SLURM_HOSTFILE").env_remove("SLURM_ARBITRARY_NODELIST");
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(TABLE_PREFIX))
    {
        program.env_remove(name);
    }
    program
}
