//! The command that the user gave, and the line that it stands for.

mod expected;
mod gpus;
mod placing;
mod torchrun;
mod untried;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rankwise_api::hostfile::{self, Host};
use rankwise_api::{Text, quoted};

pub use self::placing::{Mapper, Placed};
use self::torchrun::{Torchrun, is_torchrun};
pub use self::untried::Prediction;
use crate::launchers::Launcher;
use crate::line::{Found, LaunchLine, Outline};
use crate::node::cpus;
use crate::plan::Plan;
use crate::slurm::{self, SlurmJob};
use crate::start::{InheritedFile, Start};
use crate::{Environment, GpuSettings, Variables};

/// What the user asks for, beside the command.
#[derive(Default)]
pub struct Settings {
    /// A launcher with any options, for a command that has none. Empty for srun in a Slurm job, and
    /// mpirun elsewhere.
    pub launcher: String,
    /// The hosts to run on.
    pub hosts: Option<Vec<Host>>,
    pub cores_per_rank: Option<u32>,
    pub gpus: GpuSettings,
    /// The ranks on a host only trade the CPUs that the launcher would have bound them to.
    pub keeps_bindings: bool,
    /// A placement matters more than a start.
    pub strict: bool,
    /// The program will not be started.
    pub dry_run: bool,
    /// A folder that the nodes may share, for a file that the ranks must read.
    pub shared_folder: PathBuf,
}

/// A job that is about to start. The files that its commands name last as long as this value.
pub struct Job {
    settings: Settings,
    environment: Environment,
    /// What starts the job if it is not placed.
    unplaced: Unplaced,
    /// The launcher, and the line that a placement changes. The error says why the job cannot be
    /// placed.
    launch: Result<(Launcher, LaunchLine)>,
    torchrun: Option<Torchrun>,
    /// The hosts that the line may use, as far as it or a file names them.
    listed_hosts: Vec<String>,
    listed_hosts_file: InheritedFile,
    placed_hosts_file: InheritedFile,
}

enum Unplaced {
    /// The user's words, with the line if they can be read as one.
    AsGiven(Vec<OsString>, Option<LaunchLine>),
    /// The user gave no launcher, or hosts beside it.
    Completed(LaunchLine),
}

impl Job {
    /// Fails only if nothing should be started at all.
    ///
    /// Outside Slurm, a command with no launcher gets as many ranks as `traffic_ranks` says, if it
    /// does.
    pub fn new(
        words: &[OsString],
        settings: Settings,
        traffic_ranks: impl FnOnce() -> Option<u32>,
    ) -> Result<Self> {
        let environment = Environment::current();
        slurm::check_not_repeated(&environment)?;
        let mut job = Self {
            settings,
            environment,
            unplaced: Unplaced::AsGiven(words.into(), None),
            launch: Err(anyhow!(
                "cannot tell the launcher's options from the program; give them with --launcher"
            )),
            torchrun: None,
            listed_hosts: Vec::new(),
            listed_hosts_file: InheritedFile::new()?,
            placed_hosts_file: InheritedFile::new()?,
        };
        let (mut line, is_given) = match LaunchLine::find(words) {
            Found::Line(line) => (line, true),
            Found::NoLauncher => (job.usual_line(words)?, false),
            Found::Unclear => {
                ensure!(
                    job.settings.hosts.is_none(),
                    "--hostfile needs a command whose launcher can be told apart"
                );
                return Ok(job);
            }
        };
        let assignments = line.before.iter().filter_map(|word| word.to_str());
        job.environment = job.environment.with_assignments(assignments);
        job.unplaced = Unplaced::AsGiven(words.into(), Some(line.clone()));

        if is_torchrun(&line.program) && job.settings.hosts.is_none() {
            job.launch = Torchrun::new(&line, &job.environment, traffic_ranks).and_then(|own| {
                job.torchrun = Some(own);
                Ok((Launcher::of(&line)?, line))
            });
            if !is_given {
                job.unplaced = Unplaced::AsGiven(words.into(), None);
            }
            return Ok(job);
        }
        let launcher = Launcher::of(&line);
        let hosts = match &launcher {
            Ok(launcher) => job.add_hosts(*launcher, &mut line)?,
            Err(error) if job.settings.hosts.is_some() => {
                bail!("{error:#}, so it cannot be given --hostfile")
            }
            Err(_) => Vec::new(),
        };
        if !is_given {
            job.add_rank_count(launcher.as_ref().ok().copied(), &mut line, &hosts, traffic_ranks);
        }
        if !is_given || job.settings.hosts.is_some() {
            job.unplaced = Unplaced::Completed(line.clone());
        }
        job.listed_hosts = hosts.into_iter().map(|host| host.name).collect();
        job.launch = launcher.map(|launcher| (launcher, line));
        Ok(job)
    }

    /// The launcher, if it has said which it is.
    pub fn launcher(&self) -> Option<Launcher> {
        self.launch.as_ref().ok().map(|(launcher, _)| *launcher)
    }

    /// What the job may do with or without a placement.
    pub fn outline(&self) -> Outline {
        match &self.launch {
            Ok((_, line)) => {
                Outline::of(&LaunchLine { program: Vec::new(), ..line.clone() }.words())
            }
            Err(_) => Outline::of(&self.unplaced(&Vec::new()).command),
        }
    }

    /// The start in the launcher's default order. The ranks get `variables`.
    pub fn unplaced(&self, variables: &Variables) -> Start {
        if let Some(torchrun) = &self.torchrun {
            return self.exporting(torchrun.plan(&self.environment), variables);
        }
        match &self.unplaced {
            Unplaced::AsGiven(_, Some(line))
                if line.is_srun() && line.option("export").is_some() =>
            {
                self.exporting(Plan::of(line.clone()), variables)
            }
            Unplaced::AsGiven(words, _) => Start::as_given(words, variables.clone()),
            Unplaced::Completed(line) => self.exporting(Plan::of(line.clone()), variables),
        }
    }

    fn exporting(&self, mut plan: Plan, variables: &Variables) -> Start {
        plan.export(&self.environment, variables);
        Start::from(&plan)
    }

    fn usual_line(&self, program: &[OsString]) -> Result<LaunchLine> {
        let launcher = match self.settings.launcher.trim() {
            "" if self.environment.is_slurm_job() && self.settings.hosts.is_none() => "srun",
            "" => "mpirun",
            launcher => launcher,
        };
        let words: Vec<OsString> =
            shlex::split(launcher).unwrap_or_default().into_iter().map(Into::into).collect();
        LaunchLine::joined(&words, program).with_context(|| {
            format!(
                "--launcher is {}; it must be srun, mpirun or mpiexec, with any options",
                quoted(launcher)
            )
        })
    }

    /// Gives the launcher the hosts of `--hostfile` or of a PBS job. Returns those, or the ones
    /// that the line names.
    fn add_hosts(&self, launcher: Launcher, line: &mut LaunchLine) -> Result<Vec<Host>> {
        let traits = launcher.traits();
        let own = line.option(traits.host_file).or(line.option(traits.host_list));
        let hosts = match (&self.settings.hosts, own) {
            (Some(_), _) if line.is_srun() => {
                bail!("srun takes its hosts from Slurm; leave out --hostfile")
            }
            (Some(_), Some(own)) => {
                bail!("--hostfile and the launcher's {} both give the hosts", own.typed)
            }
            (Some(hosts), None) => hosts.clone(),
            (None, Some(own)) if own.is(traits.host_file) => {
                return Ok(hosts_in(Path::new(own.value())));
            }
            (None, Some(own)) => {
                let lines = own.value().replace(',', "\n");
                return Ok(Text::open(lines.as_bytes())
                    .and_then(hostfile::read)
                    .unwrap_or_default());
            }
            (None, None) if self.environment.is_slurm_job() || line.is_srun() => {
                return Ok(Vec::new());
            }
            (None, None) => self
                .environment
                .get("PBS_NODEFILE")
                .map_or(Vec::new(), |path| hosts_in(path.as_ref())),
        };
        // PALS reads PBS's file itself. Open MPI does only if it was built for PBS.
        let needs_file =
            self.settings.hosts.is_some() || (!hosts.is_empty() && launcher != Launcher::Pals);
        if needs_file {
            let lines = hosts.iter().map(|host| launcher.host_file_line(&host.name, host.slots));
            self.listed_hosts_file.fill(&lines.collect::<String>())?;
            line.add(&[launcher.host_file_option(), &self.listed_hosts_file.path()]);
        }
        Ok(hosts)
    }

    /// A command that names no launcher is to fill the job, which srun and Hydra would not do of
    /// their own accord.
    fn add_rank_count(
        &self,
        launcher: Option<Launcher>,
        line: &mut LaunchLine,
        hosts: &[Host],
        traffic_ranks: impl FnOnce() -> Option<u32>,
    ) {
        let Some(traits) = launcher.map(Launcher::traits) else { return };
        if line.option(traits.rank_count).or(line.option(traits.ranks_per_host)).is_some() {
            return;
        }
        let ranks = if self.environment.is_slurm_job() && hosts.is_empty() {
            let is_known = line.is_srun() && self.environment.has("SLURM_NTASKS");
            if is_known {
                None
            } else {
                SlurmJob::new(&self.environment).ok().map(|job| job.task_count())
            }
        } else if hosts.is_empty() {
            traffic_ranks().or_else(usable_cores)
        } else {
            // Given no count, every launcher fills the slots.
            traffic_ranks()
        };
        if let Some(ranks) = ranks {
            line.add(&["-n", &ranks.to_string()]);
        }
    }
}

/// None if the file is not one that rankwise can read. It is then the launcher's business.
fn hosts_in(path: &Path) -> Vec<Host> {
    let read = || hostfile::read(Text::open(std::fs::File::open(path).ok()?).ok()?).ok();
    // Reading a pipe would take the list from the launcher.
    if path.is_file() { read().unwrap_or_default() } else { Vec::new() }
}

/// The cores of this computer on which this process may run.
fn usable_cores() -> Option<u32> {
    let affinity = cpus::affinity().ok()?;
    let cores = cpus::cores().ok()?;
    Some(cores.iter().filter(|core| core.cpus.iter().any(|cpu| affinity.contains(cpu))).count()
        as u32)
}
