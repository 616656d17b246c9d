//! The Slurm hook: what lets a site place its users' jobs with no change to their scripts.
//!
//! - `cli_filter.lua` makes an srun become `rankwise hook-start`, and links named after the MPI
//!   launchers do the same for those.
//! - That command starts the real launcher, and waits for it.
//! - The task prolog calls `rankwise hook-task`, so the program needs no wrapper.

pub mod files;
mod outage;
mod program;
mod step_id;
pub mod task;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use rankwise_api::steps::Mode;
use rankwise_mpi::Listener;

pub use self::outage::Outage;
pub use self::program::Program;
pub use self::step_id::StepIdFile;
use crate::line::{Found, LaunchLine};
use crate::node::preload;
use crate::{Environment, Job, Settings, Start, Variables};

/// A launcher that has this variable is not handed to the hook. srun's filter removes it again.
pub(crate) const UNHOOKED: &str = "RANKWISE_UNHOOKED";
/// With this, users allow their jobs less than the site's mode.
const MODE: &str = "RANKWISE_MODE";
/// These give the ranks another working folder than the launcher's.
const FOLDER_OPTIONS: &str = "D chdir wdir wd gwdir";
const FOLDER_VARIABLES: [&str; 2] = ["SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"];

/// A step that the hook may record or place.
pub struct HookedStep {
    pub job: Job,
    pub program: Program,
    /// By rank, its host in the launcher's default order.
    pub default_hosts: Vec<String>,
    /// The most that its owner allows.
    pub allowed: Mode,
    pub is_srun: bool,
}

impl HookedStep {
    /// Fails, with the reason, if the step is to be left alone. It does not call the daemon.
    pub fn new(words: &[OsString], shared_folder: PathBuf) -> Result<Self> {
        let environment = Environment::current();
        let allowed = environment.get(MODE).map_or(Mode::On, Mode::named);
        ensure!(allowed != Mode::Off, "{MODE} is set to leave it alone");
        ensure!(environment.is_slurm_job(), "it is in no Slurm job");
        ensure!(!environment.has(UNHOOKED), "rankwise started it");
        ensure!(!std::io::stdin().is_terminal(), "it is interactive");
        let Found::Line(line) = LaunchLine::find(words) else {
            bail!("it cannot be told which word is the program");
        };
        let settings = Settings { shared_folder, keeps_bindings: true, ..Default::default() };
        let job = Job::new(words, settings, || None)?;
        let default_hosts = job.expected_hosts()?;
        ensure!(default_hosts.len() > 1, "it has one task");
        let in_variable = || FOLDER_VARIABLES.iter().find_map(|name| environment.get(name));
        let folder =
            line.value(FOLDER_OPTIONS).or_else(|| in_variable().filter(|_| line.is_srun()));
        let program = Program::find(&line.program, folder.map(Path::new))?;
        Ok(Self { job, program, default_hosts, allowed, is_srun: line.is_srun() })
    }

    /// The start in the default order, with ranks that load the library in `folder` and report to
    /// the listener. They also get `variables`.
    pub fn recorded(&self, listener: &Listener, folder: &Path, variables: &Variables) -> Start {
        let (name, value) = listener.variable();
        let loading = if self.is_srun {
            task::prolog_variable()
        } else {
            (preload::VARIABLE.into(), preload::before_others(folder.join(files::LIBRARY)))
        };
        self.job.unplaced(&[&variables[..], &[(name.into(), value.into()), loading]].concat())
    }
}

/// The command of a step that is left alone.
pub fn as_given(words: &[OsString]) -> Command {
    let mut launcher = Command::new(&words[0]);
    launcher.args(&words[1..]);
    if crate::line::is_srun(&words[0]) {
        launcher.env(UNHOOKED, "1");
    }
    launcher
}
