//! Changes a start so that its ranks load the MPI library.
//!
//! Where it can, `rankwise preload` goes before the program, and brings the library along. Any
//! other command gets `LD_PRELOAD` with a file, which its nodes must then see.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rankwise_mpi::Listener;
use tempfile::NamedTempFile;

use crate::launchers::Launcher;
use crate::line::{self, Found, LaunchLine, executable};
use crate::node::preload;
use crate::plan::Plan;
use crate::start::Start;
use crate::{Environment, Variables, exports, trial};

/// With these, a launcher does more with the program's word than run it on the node as it is.
const OPTIONS_ON_THE_PROGRAM: &str = "multi-prog bcast container container-image pty test-only \
    preload-binary path app configfile gtool gdb";

/// Open MPI forwards no `LD_PRELOAD` over ssh, but its ranks inherit that of its daemons. For
/// versions 4 and 5, this has the variable that sets the daemon's command, and the daemon's name.
const OPEN_MPI_DAEMONS: [(&str, &str); 2] =
    [("OMPI_MCA_orte_launch_agent", "orted"), ("PRTE_MCA_prte_launch_agent", "prted")];

/// A start whose ranks load the library. It can be made any number of times.
pub struct Preloaded {
    start: Start,
    variables: Variables,
    _file: Option<NamedTempFile>,
}

impl Preloaded {
    /// `folder` is for the library's file, if one is needed.
    pub fn new(start: &Start, folder: &Path) -> Result<Self> {
        if let Some(command) = wrapped(start) {
            let start = Start { command, variables: start.variables.clone() };
            return Ok(Self { start, variables: Vec::new(), _file: None });
        }
        // Other nodes may not see the temporary folder, but the ranks on this host do.
        let file = library_file(folder).or_else(|_| library_file(&std::env::temp_dir()));
        let file = file.context("cannot write the MPI library to a file")?;
        let mut variables =
            vec![(preload::VARIABLE.to_owned(), preload::before_others(file.path()))];
        let environment = Environment::current();
        for (name, daemon) in OPEN_MPI_DAEMONS {
            if !environment.is_slurm_job() && !environment.has(name) {
                let command =
                    format!("env {}={} {daemon}", preload::VARIABLE, file.path().display());
                variables.push((name.into(), command.into()));
            }
        }
        Ok(Self { start: start.clone(), variables, _file: Some(file) })
    }

    /// Its ranks talk to this listener.
    pub fn start(&self, listener: &Listener) -> Start {
        let (name, value) = listener.variable();
        let variables = [&self.variables[..], &[(name.into(), value.into())]].concat();
        exporting(&self.start, &variables)
    }
}

/// A sentence about the command's program, if its file shows that it will not load the library.
pub fn why_not_loadable(command: &[OsString]) -> Option<String> {
    let program = line::program(command)?;
    let cause = rankwise_mpi::why_not_loadable(&executable(&program)?)?;
    Some(format!("{} {cause}", program.display()))
}

/// The command with `rankwise preload` before its program, if a trial shows that this starts.
fn wrapped(start: &Start) -> Option<Vec<OsString>> {
    let Found::Line(mut line) = LaunchLine::find(&start.command) else { return None };
    let rankwise = std::env::current_exe().ok()?;
    // Outside a job, a trial would wait in the queue.
    let can_try = !line.is_srun() || Environment::current().is_slurm_job();
    let is_one_program = !line.program.iter().any(|word| word == ":");
    if !can_try || !is_one_program || line.option(OPTIONS_ON_THE_PROGRAM).is_some() {
        return None;
    }
    // A line with `rankwise bind` has been tried already.
    if line.program[0] != rankwise {
        let launcher = Launcher::of(&line).ok()?;
        let plan = Plan { variables: start.variables.clone(), ..Plan::of(line.clone()) };
        trial::try_rankwise(launcher, &plan, &rankwise).ok()?;
    }
    line.find_program();
    line.program.splice(..0, preload::wrapper(&rankwise));
    Some(line.words())
}

/// `LD_PRELOAD` takes no blank or colon, and a shell may read the path too.
pub(crate) fn is_plain(path: &Path) -> bool {
    let is_plain = |sign: char| sign.is_alphanumeric() || "/._-+@,".contains(sign);
    path.to_str().is_some_and(|path| path.chars().all(is_plain))
}

fn library_file(folder: &Path) -> Result<NamedTempFile> {
    let folder = std::path::absolute(folder)?;
    ensure!(is_plain(&folder), "the path is not plain");
    std::fs::create_dir_all(&folder)?;
    let mut file =
        tempfile::Builder::new().prefix(".rankwise-").suffix(".so").tempfile_in(folder)?;
    file.write_all(rankwise_mpi::LIBRARY)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// With variables that srun's `--export` does not hold back.
fn exporting(start: &Start, variables: &Variables) -> Start {
    let Found::Line(line) = LaunchLine::find(&start.command) else {
        let mut start = start.clone();
        let given = start.variables.iter().filter(|(name, _)| *name != exports::VARIABLE);
        let given = given.filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let all = exports::exported(given.chain(variables.clone()).collect());
        start.variables.extend(all.into_iter().map(|(name, value)| (name, Some(value))));
        return start;
    };
    let mut plan = Plan { variables: start.variables.clone(), ..Plan::of(line) };
    plan.export(&Environment::current(), variables);
    Start::from(&plan)
}
