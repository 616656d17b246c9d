//! The commands that a launcher starts on a job's nodes.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rankwise_launch::node::devices::GpuOrder;
use rankwise_launch::node::{self, bind, hydra_proxy, preload, probe};
use rankwise_launch::process;

use crate::output;

const UNBOUND: &str = "the rank runs unbound";

/// Bind one rank to its CPUs, GPUs and NICs, and become its program; a launcher starts this for each rank
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rankwise place --machine cluster --traffic myapp --format slurm --output hosts
  SLURM_HOSTFILE=hosts srun --distribution=arbitrary --cpu-bind=none rankwise bind --cpus hosts.cpus -- ./myapp")]
pub(crate) struct Bind {
    /// A file with a line of CPUs for each rank [default: what `rankwise run` passes on]
    #[arg(long, value_name = "FILE")]
    cpus: Option<PathBuf>,
    /// The variable that holds the rank [default: the first that is set of those of Open MPI,
    /// MPICH, PALS and Slurm]
    #[arg(long, value_name = "NAME")]
    rank_variable: Option<String>,
    /// Set a variable for the program; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Remove a variable for the program; may be repeated
    #[arg(long, value_name = "NAME")]
    unset: Vec<String>,
    #[command(flatten)]
    gpu_order: GpuOrderOption,
    /// Fail if the rank cannot be bound
    #[arg(long)]
    strict: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct GpuOrderOption {
    /// Where a rank's own GPU stands among those that it sees: at its local rank, first, or as the
    /// only one, which hides its peers' GPUs
    #[arg(long, value_name = "ORDER", value_parser = GpuOrder::NAMES, default_value = GpuOrder::NAMES[0], ignore_case = true)]
    gpu_order: String,
}

impl GpuOrderOption {
    pub(crate) fn get(&self) -> GpuOrder {
        GpuOrder::named(&self.gpu_order)
    }
}

fn assignment(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .context("expected NAME=VALUE")
}

impl Bind {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut program = bind::program(&self.line);
        let unless_strict = |error: anyhow::Error, instead: &str| {
            ensure!(!self.strict, error);
            output::tell(&format!("warning: {error:#}; {instead}"));
            Ok(())
        };
        match bind::Rank::of_this_process(self.cpus.as_deref(), self.rank_variable.as_deref()) {
            Ok(rank) => {
                rank.bind_to_cpus().or_else(|error| unless_strict(error, UNBOUND))?;
                let given = rank.give_devices(self.gpu_order.get(), &mut program);
                given.or_else(|error| unless_strict(error, "its devices stay as they are"))?;
            }
            Err(error) => unless_strict(error, UNBOUND)?,
        }
        for name in self.unset {
            program.env_remove(name);
        }
        Ok(process::replace(program.envs(self.set)))
    }
}

/// Become one rank's program, with the MPI library loaded; `profile` and --reorder start this
#[derive(clap::Args)]
pub(crate) struct Preload {
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Preload {
    pub(crate) fn run(self) -> ExitCode {
        let mut program = node::program(&self.line);
        let _library = preload::add_library(&mut program).inspect_err(|error| {
            output::tell(&format!("warning: a rank runs without rankwise's MPI library: {error}"));
        });
        process::replace(&mut program)
    }
}

/// Print where this rank runs; `run` starts this in place of the program
#[derive(clap::Args)]
pub(crate) struct Probe {
    /// The variable that holds the rank
    #[arg(long, value_name = "NAME")]
    rank_variable: Option<String>,
    /// Have one rank on each node print the node's CPUs too
    #[arg(long)]
    node: bool,
}

impl Probe {
    pub(crate) fn run(self) -> Result<()> {
        // One write for each line keeps it whole among those of other ranks.
        for line in probe::lines(self.rank_variable.as_deref(), self.node)? {
            std::io::stdout().write_all((line + "\n").as_bytes())?;
        }
        Ok(())
    }
}

/// Become Hydra's proxy, numbered by this node's place among the hosts; `run` has srun start this
#[derive(clap::Args)]
pub(crate) struct HydraProxy {
    #[arg(value_name = "HOSTLIST")]
    hosts: String,
    #[arg(
        value_name = "COMMAND",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    line: Vec<OsString>,
}

impl HydraProxy {
    pub(crate) fn run(self) -> Result<ExitCode> {
        Ok(process::replace(&mut hydra_proxy::command(&self.hosts, &self.line)?))
    }
}
