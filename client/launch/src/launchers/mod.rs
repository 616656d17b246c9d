//! One module for each launcher, with its options, its versions and their limits.

pub(crate) mod cray;
pub(crate) mod hydra;
pub(crate) mod intel_mpi;
pub(crate) mod open_mpi;
pub(crate) mod srun;
mod version;

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankwise_api::rules::Library;

pub use self::srun::Pmi;
pub use self::version::Version;
use crate::line::{LaunchLine, LauncherOption};
use crate::plan::{Plan, Ranks, Step};
use crate::{process, slurm};

/// A launcher on a shared file system may be slow to load.
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

/// A program that starts ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Slurm's. Its version is absent if it does not say.
    Srun(Option<Version>),
    OpenMpi(Version),
    /// MPICH's, which MVAPICH has too.
    Hydra(Version),
    IntelMpi,
    /// Cray's `mpiexec`.
    Pals,
}

/// How freely a launcher lets ranks be put on nodes, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distribution {
    /// Any rank on any node.
    Arbitrary,
    /// Consecutive ranks on each node, and the nodes in any order.
    Block,
    /// Consecutive ranks on each node, and the nodes in Slurm's order.
    SortedBlock,
}

/// A launcher that takes less than [`Distribution::Arbitrary`], whatever the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub distribution: Distribution,
    pub reason: String,
}

/// How many values a launcher's options take. Every list of options here has names without their
/// leading dashes.
pub(crate) struct Syntax {
    /// Options with no value, or with one only after `=`.
    pub(crate) flags: &'static str,
    /// Options with one value. Others are taken to have one too, with a check that it is not the
    /// program.
    pub(crate) valued: &'static str,
    /// Options with a name and a value.
    pub(crate) pairs: &'static str,
}

/// A line is read before it is known whose `mpirun` it calls.
pub(crate) const MPIRUN_SYNTAXES: [&Syntax; 4] =
    [&open_mpi::SYNTAX, &hydra::SYNTAX, &intel_mpi::SYNTAX, &cray::SYNTAX];

/// What a launcher's options and variables mean for a placement.
pub(crate) struct Traits {
    /// The variable with a rank's number.
    pub(crate) rank_variable: &'static str,
    /// The options that give the number of ranks.
    pub(crate) rank_count: &'static str,
    /// The options that choose the hosts, or the ranks on each. A placement's hosts replace them.
    pub(crate) hosts: &'static str,
    /// Those of them that say how many ranks each host gets.
    pub(crate) ranks_per_host: &'static str,
    /// Those of them that name a file of hosts.
    pub(crate) host_file: &'static str,
    /// Those of them that list hosts, with commas between.
    pub(crate) host_list: &'static str,
    /// The options with which users order or bind the ranks themselves. Such a job is left alone.
    pub(crate) layout: &'static str,
    /// The options that write files, run scripts or redirect output. A trial goes without them.
    pub(crate) side_effects: &'static str,
    /// The variables that do the same.
    pub(crate) side_effect_variables: &'static str,
}

impl Launcher {
    /// Asks a line's launcher which it is.
    pub(crate) fn of(line: &LaunchLine) -> Result<Self> {
        if !line.is_srun() {
            let launcher = Self::ask(&line.launcher, VERSION_TIMEOUT)?;
            return launcher.with_context(|| {
                format!("{} does not say which MPI it belongs to", line.launcher.display())
            });
        }
        let answer = slurm::ask(Command::new(&line.launcher).arg("--version")).unwrap_or_default();
        let known =
            Self::from_version_text(&answer).filter(|launcher| matches!(launcher, Self::Srun(_)));
        Ok(known.unwrap_or(Self::Srun(None)))
    }

    /// Asks a `mpirun` whose it is. `None` if it does not say.
    pub fn ask(mpirun: &OsStr, timeout: Duration) -> Result<Option<Self>> {
        let asked = process::run(Command::new(mpirun).arg("--version"), timeout);
        let answer =
            asked.with_context(|| format!("cannot ask {} for its version", mpirun.display()))?;
        Ok(Self::from_version_text(&String::from_utf8_lossy(&answer.output)))
    }

    /// From what a launcher prints for `--version`.
    pub fn from_version_text(text: &str) -> Option<Self> {
        let after = |marker: &str| Version::at_start(text.split_once(marker)?.1);
        if text.contains("Intel(R) MPI") {
            Some(Self::IntelMpi)
        } else if let Some(version) = after("(Open MPI)").or(after("(OpenRTE)")) {
            Some(Self::OpenMpi(version))
        } else if text.contains("HYDRA") {
            after("Version:").map(Self::Hydra)
        } else if let Some(version) = after("slurm-wlm ").or(after("slurm ")) {
            Some(Self::Srun(Some(version)))
        } else {
            after("mpiexec version ").map(|_| Self::Pals)
        }
    }

    /// The library whose rule files the ranks read. `None` for a launcher that starts any library's
    /// programs.
    pub fn library(self) -> Result<Option<Library>> {
        let name = match self {
            Self::Srun(_) | Self::Pals => return Ok(None),
            Self::IntelMpi => bail!("the launcher is Intel MPI's, which reads no such rules"),
            Self::OpenMpi(version) => format!("ompi-{version}"),
            Self::Hydra(version) => format!("mpich-{version}"),
        };
        let known = Library::parse(&name).ok();
        known.map(Some).with_context(|| {
            format!("the launcher is {name}, a version whose rules rankwise does not know")
        })
    }

    pub(crate) fn traits(self) -> &'static Traits {
        match self {
            Self::Srun(_) => &srun::TRAITS,
            Self::OpenMpi(_) => &open_mpi::TRAITS,
            Self::Hydra(_) => &hydra::TRAITS,
            Self::IntelMpi => &intel_mpi::TRAITS,
            Self::Pals => &cray::TRAITS,
        }
    }

    /// The option, as typed, with which the user orders or binds the ranks, if there is one.
    pub fn layout_option(self, line: &LaunchLine) -> Option<String> {
        let is_mapper_setting = |option: &LauncherOption| {
            option.values.len() == 2
                && ["rmaps", "hwloc_base_binding"].iter().any(|own| option.value().starts_with(own))
        };
        line.options.iter().find_map(|option| {
            if is_mapper_setting(option) {
                Some(format!("{} {}", option.typed, option.value()))
            } else {
                option.is(self.traits().layout).then(|| option.typed.clone())
            }
        })
    }

    /// The option that takes a file of hosts and their slots.
    pub(crate) fn host_file_option(self) -> &'static str {
        match self {
            Self::Hydra(_) => "-f",
            Self::IntelMpi => "-machinefile",
            _ => "--hostfile",
        }
    }

    /// One line of that file.
    pub(crate) fn host_file_line(self, host: &str, slots: Option<u32>) -> String {
        match (self, slots) {
            (Self::OpenMpi(_), Some(slots)) => format!("{host} slots={slots}\n"),
            (Self::Hydra(_) | Self::IntelMpi, Some(slots)) => format!("{host}:{slots}\n"),
            _ => format!("{host}\n"),
        }
    }
}

impl Step {
    pub fn limit(&self) -> Option<Limit> {
        match self.launcher {
            Launcher::Srun(version) => srun::limit(version, self),
            Launcher::Hydra(version) => hydra::limit(version),
            Launcher::Pals => cray::limit(&self.environment),
            Launcher::OpenMpi(_) | Launcher::IntelMpi => None,
        }
    }

    /// Makes the launcher start each rank on its host, or says why it cannot.
    pub(crate) fn set_hosts(&self, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
        match self.launcher {
            Launcher::Srun(_) if self.pmi == Pmi::Cray => cray::set_hosts(self, plan, ranks),
            Launcher::Srun(_) => srun::set_hosts(self, plan, ranks),
            Launcher::OpenMpi(version) => open_mpi::set_hosts(version, self, plan, ranks),
            Launcher::Hydra(_) => hydra::set_hosts(self, plan, ranks),
            Launcher::IntelMpi => intel_mpi::set_hosts(self, plan, ranks),
            Launcher::Pals => cray::set_hosts(self, plan, ranks),
        }
    }

    /// Keeps the launcher from binding the ranks, so that `rankwise bind` can.
    pub(crate) fn unbind(&self, plan: &mut Plan) {
        match self.launcher {
            Launcher::Srun(_) => srun::unbind(plan),
            Launcher::OpenMpi(_) => plan.line.add(&["--bind-to", "none"]),
            Launcher::Hydra(_) => plan.line.add(&["-bind-to", "none"]),
            Launcher::IntelMpi => plan.set("I_MPI_PIN", "off"),
            Launcher::Pals => plan.line.add(&["--cpu-bind", "none"]),
        }
        // An MPI library's launcher calls srun too.
        if self.environment.is_slurm_job() {
            srun::hide_cpus_per_task(&self.environment, plan);
        }
    }
}

impl Distribution {
    pub(crate) const ALL: [Self; 3] = [Self::Arbitrary, Self::Block, Self::SortedBlock];

    /// The word for it in a request.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Arbitrary => "arbitrary",
            Self::Block => "block",
            Self::SortedBlock => "sorted-block",
        }
    }

    /// What becomes of a job that gets no more than this.
    pub(crate) fn consequence(self) -> &'static str {
        match self {
            Self::Arbitrary => "any rank may move",
            Self::Block => "whole nodes are reordered, and each keeps consecutive ranks",
            Self::SortedBlock => {
                "the ranks keep the default order of nodes, and are placed only within each"
            }
        }
    }
}
