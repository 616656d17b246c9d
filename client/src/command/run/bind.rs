//! `bind`: the wrapper that puts one rank on its CPUs, and the table that tells it which.

use std::env::var;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use rankwise_api::cpu_list;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::{output, process};

/// The table travels in the environment, which reaches every node with no shared folder. Linux limits each variable to
/// 128 KiB, and all of them to a quarter of the stack. Open MPI forwards only variables with its own prefix.
const TABLE: &str = "OMPI_RANKWISE_CPUS_";
const RANKS_PER_VARIABLE: usize = 1024;
pub(super) const LONGEST_WORD: usize = 127 << 10;
const LONGEST_TABLE: usize = 1 << 20;

/// An MPI launcher's comes first, as under one Slurm's is that of the launcher's own helper.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// From each rank's CPUs.
pub(super) fn table(cpus: &[String]) -> Result<Vec<(String, OsString)>> {
    let parts: Vec<String> = cpus.chunks(RANKS_PER_VARIABLE).map(|part| part.join(":")).collect();
    let fits = parts.iter().all(|part| part.len() <= LONGEST_WORD) && parts.concat().len() <= LONGEST_TABLE;
    ensure!(fits, "the CPUs of {} ranks do not fit in {} MiB of the environment", cpus.len(), LONGEST_TABLE >> 20);
    Ok(parts.into_iter().enumerate().map(|(index, part)| (format!("{TABLE}{index}"), part.into())).collect())
}

/// Bind one rank to its CPUs and become its program; a launcher starts this for each rank
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rankwise place --machine cluster --traffic myapp --format slurm --output hosts
  SLURM_HOSTFILE=hosts srun --distribution=arbitrary --cpu-bind=none rankwise bind --cpus hosts.cpus -- ./myapp")]
pub(crate) struct Bind {
    /// A file with a line of CPUs for each rank [default: what `rankwise run` passes on]
    #[arg(long, value_name = "FILE")]
    cpus: Option<PathBuf>,
    /// The variable that holds the rank [default: the first that is set of those of Open MPI, MPICH and Slurm]
    #[arg(long, value_name = "NAME")]
    rank_variable: Option<String>,
    /// Fail if the rank cannot be bound
    #[arg(long)]
    strict: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Bind {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self.bind() {
            Err(error) if !self.strict => output::tell(&format!("warning: {error:#}; the rank runs unbound")),
            bound => bound?,
        }
        let mut program = Command::new(&self.line[0]);
        // A launcher that the program starts must not take these for its own.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(TABLE)) {
            program.env_remove(name);
        }
        Ok(process::replace(
            program.args(&self.line[1..]).env_remove("SLURM_HOSTFILE").env_remove("SLURM_ARBITRARY_NODELIST"),
        ))
    }

    fn bind(&self) -> Result<()> {
        let names = self.rank_variable.as_deref().map_or(RANK_VARIABLES.into(), |name| vec![name]);
        let rank = names.iter().find_map(|name| var(name).ok()?.parse::<usize>().ok());
        let rank = rank.context("no launcher has said which rank this is")?;
        let own = match &self.cpus {
            Some(path) => {
                let table = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
                table.lines().nth(rank).map(String::from)
            }
            None => {
                let part = var(format!("{TABLE}{}", rank / RANKS_PER_VARIABLE)).unwrap_or_default();
                part.split(':').nth(rank % RANKS_PER_VARIABLE).map(String::from)
            }
        };
        let own =
            own.filter(|own| !own.trim().is_empty()).with_context(|| format!("rank {rank} has no CPUs listed"))?;
        let mut set = CpuSet::new();
        for cpu in cpu_list::parse(&own)? {
            ensure!((cpu as usize) < CpuSet::MAX_CPU, "CPU {cpu} is beyond the {} that can be bound", CpuSet::MAX_CPU);
            set.set(cpu as usize);
        }
        sched_setaffinity(None, &set).with_context(|| format!("cannot bind rank {rank} to CPUs {own}"))
    }
}
