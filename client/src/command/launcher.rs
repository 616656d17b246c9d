//! Finds out which MPI library a command line starts.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankwise_api::rules::Library;

use crate::process;

/// The name of a program, without its folder or a suffix such as `.openmpi`.
pub(crate) fn program_name(word: &(impl AsRef<Path> + ?Sized)) -> &str {
    let name = word.as_ref().file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.split('.').next().unwrap_or_default()
}

/// Asks the line's `mpirun`. `None` if it has none, or one that does not say.
pub(crate) fn library(line: &[OsString], limit: Duration) -> Result<Option<Library>> {
    let Some(launcher) = line.iter().find(|word| matches!(program_name(word), "mpirun" | "mpiexec" | "orterun")) else {
        return Ok(None);
    };
    let asked = process::run(Command::new(launcher).arg("--version"), limit);
    let answer = asked.with_context(|| format!("cannot ask {} for its version", launcher.display()))?;
    named_in(&String::from_utf8_lossy(&answer.output))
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
