//! Finds the launcher in a command line, and which MPI library it starts.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankwise_api::rules::Library;

use crate::launch_line::{executable, file_name, is_mpirun};
use crate::process;

/// Programs that start a job on hosts of their own choosing.
const SCHEDULERS: [&str; 9] = ["srun", "salloc", "sbatch", "qsub", "bsub", "aprun", "jsrun", "flux", "prun"];

/// A command line's first launcher, and the words that may be meant for one.
pub(crate) struct Launch {
    launcher: Option<String>,
    /// The launcher is an argument of its own, and so can be run.
    is_argument: bool,
    pub(crate) options: Vec<String>,
}

impl Launch {
    pub(crate) fn new(line: &[OsString]) -> Self {
        // A command for a shell is one argument.
        let line: Vec<_> = line.iter().map(|word| word.to_string_lossy()).collect();
        let words = line.iter().flat_map(|word| word.split_whitespace()).map(|word| word.trim_matches(['"', '\'']));
        let (mut launch, mut in_program) = (Self { launcher: None, is_argument: false, options: Vec::new() }, false);
        for word in words {
            if is_mpirun(word) || (SCHEDULERS.contains(&file_name(word)) && launch.launcher.is_none()) {
                launch.is_argument |= launch.launcher.is_none() && line.iter().any(|argument| argument == word);
                launch.launcher.get_or_insert_with(|| word.into());
                in_program = false;
            }
            in_program = word != ":" && (in_program || launch.is_program(word));
            launch.options.extend((!in_program).then(|| word.into()));
        }
        launch
    }

    /// Whether the word is surely the job's program, after which the options are that program's.
    fn is_program(&self, word: &str) -> bool {
        let is_value = match &self.options[..] {
            [.., before, last] => last.starts_with('-') || before.ends_with("mca") || before.ends_with("env"),
            _ => false,
        };
        self.launcher.as_ref().is_some_and(|launcher| launcher != word)
            && !is_mpirun(word)
            && !is_value
            && word.contains('/')
            && executable(word.as_ref()).is_some()
    }

    /// The launcher's name, if it is a scheduler's.
    pub(crate) fn scheduler(&self) -> Option<&str> {
        self.launcher.as_deref().filter(|launcher| !is_mpirun(launcher)).map(file_name)
    }

    /// The launcher, if it can be asked for its version.
    pub(crate) fn mpirun(&self) -> Option<&str> {
        self.launcher.as_deref().filter(|launcher| self.is_argument && is_mpirun(launcher))
    }

    /// `None` if there is no `mpirun`, or it does not say.
    pub(crate) fn library(&self, limit: Duration) -> Result<Option<Library>> {
        let Some(launcher) = self.mpirun() else { return Ok(None) };
        let asked = process::run(Command::new(launcher).arg("--version"), limit);
        let answer = asked.with_context(|| format!("cannot ask {launcher} for its version"))?;
        named_in(&String::from_utf8_lossy(&answer.output))
    }
}

fn named_in(answer: &str) -> Result<Option<Library>> {
    let after = |marker: &str| answer.split_once(marker).and_then(|(_, rest)| rest.split_whitespace().next());
    let (family, version) = match (after("(Open MPI)").or(after("(OpenRTE)")), after("Version:")) {
        _ if answer.contains("Intel(R) MPI") => bail!("the launcher is Intel MPI's, which reads no such rules"),
        (Some(version), _) => ("ompi", version),
        (None, Some(version)) if answer.contains("HYDRA") => ("mpich", version),
        _ => return Ok(None),
    };
    // Without a suffix such as rc1.
    let number = version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    let unknown =
        |_| anyhow::anyhow!("the launcher is {family}-{number}, a version whose rules rankwise does not know");
    Library::parse(&format!("{family}-{number}")).map(Some).map_err(unknown)
}

#[cfg(test)]
mod tests {
    #[test]
    fn launchers_name_their_library() {
        let named = |answer| super::named_in(answer).map(|library| library.map(|one| one.to_string())).ok();
        assert_eq!(named("mpirun (Open MPI) 4.1.4\n"), Some(Some("ompi-4.1.4".into())));
        assert_eq!(named("mpiexec (OpenRTE) 4.1.9a1\n"), Some(Some("ompi-4.1.9".into())));
        assert_eq!(named("HYDRA build details:\n    Version:    5.0.2\n"), Some(Some("mpich-5.0.2".into())));
        assert_eq!(named("mpirun (Open MPI) 3.1.6\n"), None);
        assert_eq!(named("Intel(R) MPI Library for Linux* OS, Version 2021.11\n"), None);
        assert_eq!(named("usage: mpirun\n"), Some(None));
    }
}
