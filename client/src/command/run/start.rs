//! The launcher's command line, for a placement or for the default order. No word of it meets a shell.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::launchers::{self, Slots};
use rankwise_api::rules::{Family, Library};

use super::bind;
use super::slurm::SlurmJob;
use crate::delivery::srun_exports;
use crate::launch_line::{LaunchLine, executable, is_among};
use crate::launcher::Launch;
use crate::process;

const VERSION_PATIENCE: Duration = Duration::from_secs(10);

pub(super) const SRUN_BY_HOST_FILE: &str = "--distribution=arbitrary";
/// `--whole` keeps all the job's CPUs open to the step, however many each task is to have.
pub(super) const SRUN_UNBOUND: [&str; 2] = ["--cpu-bind=none", "--whole"];

/// Options that say where ranks go or what runs there. srun takes any start of a long one.
const SRUN_LAYOUT: &str = "w x m r F nodelist nodefile exclude distribution relative cpubind hint ntaskspersocket \
    ntaskspercore ntaskspergpu threadspercore exact exclusive multiprog bcast pty container containerimage hetgroup";
const MPIRUN_LAYOUT: &str = "H N f rf host hosts hostfile machinefile rankfile mapby rankby bindto bindtocore \
    bindtosocket bynode byslot bycore pernode npernode npersocket ppn rankmap cpuset cpulist cpusperproc cpusperrank \
    nolocal app configfile";

/// A file that is gone with this process, or with the launcher that it becomes.
pub(super) struct Unnamed(File);

impl Unnamed {
    pub(super) fn new(content: &str) -> Result<Self> {
        let mut file = process::memory_file(true)?;
        file.write_all(content.as_bytes())?;
        Ok(Self(file))
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

/// What to run.
pub(super) struct Start {
    pub(super) line: Vec<OsString>,
    pub(super) variables: Vec<(String, OsString)>,
    /// Open until the launcher has it.
    pub(super) hosts: Option<Unnamed>,
    /// Where in the line a further option of the launcher can go.
    options_end: usize,
}

impl Start {
    pub(super) fn as_given(line: &[OsString]) -> Self {
        Self { line: line.into(), variables: Vec::new(), hosts: None, options_end: 0 }
    }

    /// Sees to it that no `--export`, the job's or that of the line that this was made from, holds the variables back.
    pub(super) fn export(&mut self, given: Option<&LaunchLine>) {
        let limit = given.filter(|line| line.is_srun()).and_then(|line| line.value("export"));
        match srun_exports(limit, &self.variables) {
            Some(names) if limit.is_some() => self.line.insert(self.options_end, format!("--export={names}").into()),
            names => self.variables.extend(names.map(|names| ("SLURM_EXPORT_ENV".into(), names.into()))),
        }
    }
}

impl LaunchLine {
    /// The ranks that the user's options ask for.
    pub(super) fn ranks(&self) -> Option<&str> {
        self.value(if self.is_srun() { "n ntasks" } else { "n np c" })
    }

    pub(super) fn cpus_per_task(&self) -> Option<u32> {
        self.value("c cpuspertask").filter(|_| self.is_srun())?.parse().ok()
    }

    /// Fails if the user's options lay out the job themselves.
    pub(super) fn check(&self, job: &SlurmJob) -> Result<()> {
        ensure!(!self.program.iter().any(|word| word == ":"), "the command starts several programs");
        for (name, value) in &self.named {
            let starts = |known: &str| known == name || (name.len() > 2 && known.starts_with(&name[..]));
            let lays_out = match &name[..] {
                "N" | "nodes" if self.is_srun() => *value != job.tasks().len().to_string(),
                "ntaskspernode" | "taskspernode" => job.tasks().iter().any(|tasks| *value != tasks.to_string()),
                "ntasks" => false,
                _ if self.is_srun() => SRUN_LAYOUT.split_whitespace().any(starts),
                _ => is_among(name, MPIRUN_LAYOUT) || (name.ends_with("mca") && value.starts_with("rmaps")),
            };
            ensure!(!lays_out, "the launcher's option {name} lays out the job itself");
        }
        Ok(())
    }

    /// `None` for srun.
    pub(super) fn library(&self) -> Result<Option<Library>> {
        let library = Launch::new(std::slice::from_ref(&self.launcher)).library(VERSION_PATIENCE)?;
        ensure!(
            library.is_some() || self.is_srun(),
            "{} does not say which MPI it belongs to",
            self.launcher.display()
        );
        Ok(library)
    }

    /// `ranks` is added unless the user's options give them.
    fn start(&self, ranks: Option<u32>, added: Vec<String>, program: Vec<OsString>) -> Start {
        let count = ranks.filter(|_| self.ranks().is_none()).map(|ranks| ["-n".into(), ranks.to_string()]);
        let mut line = [&self.before[..], std::slice::from_ref(&self.launcher), &self.options].concat();
        line.extend(count.into_iter().flatten().chain(added).map(OsString::from));
        Start { options_end: line.len(), ..Start::as_given(&[line, program].concat()) }
    }

    pub(super) fn in_default_order(&self, ranks: Option<u32>) -> Start {
        self.start(ranks, Vec::new(), self.program.clone())
    }

    /// The launcher puts each rank on its host, and `bind` puts it on its CPUs, if the placement has any. A launcher's
    /// own numbers for cores depend on whether the job is in a cgroup, and the OS's do not.
    pub(super) fn placed(&self, library: Option<Library>, placement: &v1::Placement, strict: bool) -> Result<Start> {
        let (ranks, binds) = (Some(placement.hosts.len() as u32), !placement.cpus.is_empty());
        let (content, rankmap) = match library.map(Library::family) {
            Some(Family::Mpich) => Slots::new(&placement.hosts, &placement.cores).hydra(None),
            _ => (launchers::host_file(&placement.hosts), String::new()),
        };
        ensure!(rankmap.len() <= bind::LONGEST_WORD, "the job has too many ranks for Hydra's -rankmap");
        let (hosts, mut variables) = (Unnamed::new(&content)?, bind::table(&placement.cpus)?);
        let path = hosts.path();
        let (by_host, unbound, rank_variable): (&[&str], &[&str], _) = match library {
            Some(library) if library.family() == Family::Mpich => {
                (&["-f", &path, "-rankmap", &rankmap], &["-bind-to", "none"], "PMI_RANK")
            }
            Some(library) => {
                let mapper: &[&str] =
                    if library.major() < 5 { &["--mca", "rmaps", "seq"] } else { &["--map-by", "seq"] };
                (&[mapper, &["--hostfile", &path]].concat(), &["--bind-to", "none"], "OMPI_COMM_WORLD_RANK")
            }
            None => {
                variables.push(("SLURM_HOSTFILE".into(), path.clone().into()));
                (&[SRUN_BY_HOST_FILE], &SRUN_UNBOUND, "SLURM_PROCID")
            }
        };
        let added = by_host.iter().chain(unbound.iter().filter(|_| binds)).map(|&word| word.into()).collect();
        let mut program = self.program.clone();
        if binds {
            // The launcher would have looked for the program here, where the PATH is the user's.
            let is_bare = !program[0].as_encoded_bytes().contains(&b'/');
            program[0] = executable(&program[0]).filter(|_| is_bare).map_or(program[0].clone(), Into::into);
            let words = ["bind", "--rank-variable", rank_variable]
                .into_iter()
                .chain(strict.then_some("--strict"))
                .chain(["--"]);
            program.splice(..0, std::iter::once(std::env::current_exe()?.into()).chain(words.map(OsString::from)));
        }
        Ok(Start { variables, hosts: Some(hosts), ..self.start(ranks, added, program) })
    }
}
