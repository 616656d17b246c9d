//! Puts one rank on its CPUs and devices, by a table that the launcher passes on.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rankwise_api::{binding, cpu_list};
use rankwise_proto::v1;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::devices::{self, GpuOrder};
use crate::{Environment, Variables};

/// The table travels in the environment, which reaches every node with no shared folder. Open MPI
/// forwards only variables with its own prefix.
pub(crate) const CPUS: &str = "OMPI_RANKWISE_CPUS_";
/// An srun that a rank starts would take these to be meant for it.
pub(crate) const HOST_LIST_VARIABLES: [&str; 2] = ["SLURM_HOSTFILE", "SLURM_ARBITRARY_NODELIST"];
const RANKS_PER_VARIABLE: usize = 1024;
/// Linux limits each variable to 128 KiB, and all of them to a quarter of the stack.
const MAX_VARIABLE_BYTES: usize = 127 << 10;
const MAX_TABLE_BYTES: usize = 1 << 20;

/// The variables that give each rank its entry. Their names start with `prefix`.
pub(crate) fn table(prefix: &str, cpus: &[String]) -> Result<Variables> {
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
        .map(|(index, part)| (format!("{prefix}{index}"), part.into()))
        .collect())
}

pub(crate) fn entry<'a>(
    environment: &'a Environment,
    prefix: &str,
    rank: usize,
) -> Option<&'a str> {
    let part = environment.get(&format!("{prefix}{}", rank / RANKS_PER_VARIABLE))?;
    part.split(':').nth(rank % RANKS_PER_VARIABLE)
}

/// The words that go before a program to bind it, and to set or remove its `variables`.
pub(crate) fn wrapper(
    rankwise: &Path,
    rank_variable: &str,
    order: GpuOrder,
    variables: &BTreeMap<String, Option<String>>,
) -> Vec<OsString> {
    let mut words =
        vec![rankwise.into(), "bind".into(), "--rank-variable".into(), rank_variable.into()];
    if order != GpuOrder::default() {
        words.push(format!("--gpu-order={}", order.name()).into());
    }
    for (name, value) in variables {
        words.push(match value {
            Some(value) => format!("--set={name}={value}").into(),
            None => format!("--unset={name}").into(),
        });
    }
    words.push("--".into());
    words
}

/// This process as one rank of a job.
pub struct Rank {
    number: usize,
    local_number: Option<u32>,
    cpus: String,
    devices: Option<v1::RankDevices>,
}

impl Rank {
    /// From its line of `file`, or else from its entry in the table.
    pub fn of_this_process(file: Option<&Path>, rank_variable: Option<&str>) -> Result<Self> {
        let environment = Environment::current();
        let number = super::own_rank(&environment, rank_variable)?;
        let own = match file {
            Some(path) => {
                let table = std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                table.lines().nth(number).map(String::from)
            }
            None => entry(&environment, CPUS, number).map(String::from),
        };
        let own = own
            .filter(|own| !own.trim().is_empty())
            .with_context(|| format!("rank {number} has no CPUs listed"))?;
        let (cpus, devices) =
            binding::read(&own).with_context(|| format!("the line of rank {number}"))?;
        let local_number = super::local_rank(&environment, rank_variable);
        Ok(Self { number, local_number, cpus: cpus.into(), devices })
    }

    pub fn bind_to_cpus(&self) -> Result<()> {
        let Self { number, cpus, .. } = self;
        if cpus.is_empty() {
            return Ok(());
        }
        to_cpus(None, &cpu_list::parse(cpus)?)
            .with_context(|| format!("cannot bind rank {number} to CPUs {cpus}"))
    }

    /// Fails, and changes nothing, if its GPUs must stay as they are. Its NIC is that of its GPU.
    pub fn give_devices(&self, order: GpuOrder, program: &mut Command) -> Result<()> {
        let Some(own) = &self.devices else { return Ok(()) };
        let environment = Environment::current();
        let gpus = devices::gpu_variables(own, order, self.local_number, &environment)
            .with_context(|| format!("rank {} is not given its GPU", self.number))?;
        for (name, value) in gpus.into_iter().chain(devices::nic_variables(&own.nics, &environment))
        {
            match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
        Ok(())
    }
}

/// Binds a process, or else this one.
pub(crate) fn to_cpus(process: Option<Pid>, cpus: &[u32]) -> Result<()> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        ensure!(
            (cpu as usize) < CpuSet::MAX_CPU,
            "CPU {cpu} is beyond the {} that can be bound",
            CpuSet::MAX_CPU
        );
        set.set(cpu as usize);
    }
    Ok(sched_setaffinity(process, &set)?)
}

/// The rank's program, without the variables that a launcher of its own would take to be meant for
/// it.
pub fn program(words: &[OsString]) -> Command {
    let mut program = super::program(words);
    let environment = Environment::current();
    for name in environment.names().filter(|name| name.starts_with(CPUS)).chain(HOST_LIST_VARIABLES)
    {
        program.env_remove(name);
    }
    program
}
