//! The launcher's command line, for a placement or for the default order. No word of it meets a shell.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise::v1;
use rankwise_api::launchers::{self, Slots};
use rankwise_api::rules::{Family, Library};

use super::bind;
use crate::launcher::Launch;

const VERSION_PATIENCE: Duration = Duration::from_secs(10);

/// `--whole` keeps all the job's CPUs open to the step, however many each task is to have.
pub(super) const SRUN_OPTIONS: [&str; 3] = ["--distribution=arbitrary", "--cpu-bind=none", "--whole"];

/// Options that say where ranks go, without their dashes.
const SRUN_LAYOUT: &[&str] = &[
    "N",
    "nodes",
    "w",
    "nodelist",
    "x",
    "exclude",
    "m",
    "distribution",
    "r",
    "relative",
    "cpu-bind",
    "cpu_bind",
    "hint",
    "ntasks-per-node",
    "ntasks-per-socket",
    "ntasks-per-core",
    "exact",
    "exclusive",
    "multi-prog",
    "F",
    "nodefile",
];
const MPIRUN_LAYOUT: &[&str] = &[
    "H",
    "host",
    "hosts",
    "hostfile",
    "machinefile",
    "f",
    "rankfile",
    "rf",
    "map-by",
    "rank-by",
    "bind-to",
    "N",
    "npernode",
    "ppn",
    "rankmap",
    "cpu-set",
    "app",
];
const COUNT_OPTIONS: [&str; 3] = ["n", "np", "ntasks"];

/// A file that is gone with this process, or with the launcher that it becomes.
pub(super) struct Unnamed(File);

impl Unnamed {
    pub(super) fn new(content: &str) -> Result<Self> {
        let mut file = File::from(rustix::fs::memfd_create("hosts", rustix::fs::MemfdFlags::empty())?);
        file.write_all(content.as_bytes())?;
        Ok(Self(file))
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

/// A launcher with the user's options for it, and the program with its arguments.
pub(super) struct Launcher {
    words: Vec<OsString>,
    program: Vec<OsString>,
    is_srun: bool,
}

/// What to run.
pub(super) struct Start {
    pub(super) line: Vec<OsString>,
    pub(super) variables: Vec<(String, OsString)>,
    /// Open until the launcher has it.
    pub(super) hosts: Option<Unnamed>,
}

impl Launcher {
    /// `line` may start with a launcher of its own, which then counts in place of `usual`.
    pub(super) fn new(usual: &str, line: &[OsString]) -> Result<Self> {
        let (words, program) = if Launch::new(&line[..1]).is_launcher() {
            let at = Launch::program_at(line);
            let at = at.context(
                "cannot tell the launcher's options from the program; give them as --launcher 'srun OPTIONS'",
            )?;
            (line[..at].to_vec(), line[at..].to_vec())
        } else {
            (
                shlex::split(usual).context("--launcher has an open quote")?.into_iter().map(Into::into).collect(),
                line.to_vec(),
            )
        };
        let first = words.first().context("--launcher is empty")?;
        let is_srun = Path::new(first).ends_with("srun");
        ensure!(
            is_srun || Launch::new(&words[..1]).mpirun().is_some(),
            "the launcher must be srun, mpirun or mpiexec, not {}",
            first.display()
        );
        Ok(Self { words, program, is_srun })
    }

    pub(super) fn launch(&self) -> Launch {
        Launch::new(&self.words)
    }

    /// Each option's name, and what may be its value.
    fn options(&self) -> Vec<(String, String)> {
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy()).collect();
        let option = |(at, word): (usize, &std::borrow::Cow<str>)| {
            let (name, value) = match word.strip_prefix('-')? {
                short if self.is_srun && !short.starts_with('-') && short.len() > 1 => short.split_at_checked(1)?,
                named => named.split_once('=').unwrap_or((named, words.get(at + 1).map_or("", |next| next))),
            };
            Some((name.trim_start_matches('-').into(), value.into()))
        };
        words.iter().enumerate().filter_map(option).collect()
    }

    /// What the launcher's own options give each task.
    pub(super) fn cpus_per_task(&self) -> Option<u32> {
        let is_width = |name: &str| self.is_srun && ["c", "cpus-per-task"].contains(&name);
        self.options().into_iter().rfind(|(name, _)| is_width(name))?.1.parse().ok()
    }

    /// Fails if the user's options lay out the job themselves.
    pub(super) fn check(&self, ranks: u32) -> Result<()> {
        ensure!(
            !self.program.iter().any(|word| word == ":"),
            "the command starts several programs, which a placement does not cover"
        );
        for (name, value) in self.options() {
            if COUNT_OPTIONS.contains(&&name[..]) && value != ranks.to_string() {
                bail!("the launcher is to start {value} tasks, but the job has {ranks}");
            }
            ensure!(
                ![MPIRUN_LAYOUT, SRUN_LAYOUT][usize::from(self.is_srun)].contains(&&name[..]),
                "the launcher's option {name} lays out the job itself"
            );
        }
        Ok(())
    }

    /// `None` for srun.
    pub(super) fn library(&self) -> Result<Option<Library>> {
        let library = self.launch().library(VERSION_PATIENCE)?;
        ensure!(library.is_some() || self.is_srun, "{} does not say which MPI it belongs to", self.words[0].display());
        Ok(library)
    }

    fn line(&self, ranks: u32, options: Vec<String>, wrapper: &[OsString]) -> Vec<OsString> {
        let is_counted = self.options().iter().any(|(name, _)| COUNT_OPTIONS.contains(&&name[..]));
        let count = (!is_counted).then(|| ["-n".into(), ranks.to_string()]).into_iter().flatten();
        let own = count.chain(options).map(OsString::from);
        self.words.iter().cloned().chain(own).chain(wrapper.iter().chain(&self.program).cloned()).collect()
    }

    /// With as many ranks as a placement would have had, unless the user's options lay out the job.
    pub(super) fn in_default_order(&self, ranks: u32) -> Start {
        let line = if self.check(ranks).is_ok() {
            self.line(ranks, Vec::new(), &[])
        } else {
            [&self.words[..], &self.program].concat()
        };
        Start { line, variables: Vec::new(), hosts: None }
    }

    /// The launcher puts each rank on its host, and `bind` puts it on its CPUs. A launcher's own numbers for cores
    /// depend on whether the job is in a cgroup, and the OS's do not.
    pub(super) fn placed(&self, library: Option<Library>, placement: &v1::Placement, strict: bool) -> Result<Start> {
        let mut variables = bind::table(&placement.cpus)?;
        let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
        let (hosts, options) = match library {
            Some(library) if library.family() == Family::Mpich => {
                let (machines, rankmap) = Slots::new(&placement.hosts, &placement.cores).hydra(None);
                ensure!(rankmap.len() <= bind::LONGEST_WORD, "the job has too many ranks for Hydra's -rankmap");
                let hosts = Unnamed::new(&machines)?;
                let options = words(&["-f", &hosts.path(), "-rankmap", &rankmap, "-bind-to", "none"]);
                (hosts, options)
            }
            Some(library) => {
                let hosts = Unnamed::new(&launchers::host_file(&placement.hosts))?;
                let mapper: &[&str] =
                    if library.major() < 5 { &["--mca", "rmaps", "seq"] } else { &["--map-by", "seq"] };
                let exported = variables.iter().flat_map(|(name, _)| ["-x", name]).collect::<Vec<_>>();
                let options = words(&[mapper, &["--hostfile", &hosts.path(), "--bind-to", "none"], &exported].concat());
                (hosts, options)
            }
            None => {
                let hosts = Unnamed::new(&launchers::host_file(&placement.hosts))?;
                variables.push(("SLURM_HOSTFILE".into(), hosts.path().into()));
                (hosts, words(&SRUN_OPTIONS))
            }
        };
        let mut wrapper = vec![std::env::current_exe()?.into(), "bind".into()];
        wrapper.extend(strict.then_some("--strict").into_iter().chain(["--"]).map(OsString::from));
        Ok(Start { line: self.line(placement.hosts.len() as u32, options, &wrapper), variables, hosts: Some(hosts) })
    }
}
