//! Finds the decision trees that an installed MPICH has built in. No package installs them as files,
//! but `libmpi` holds each as a string of JSON.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use memchr::memmem;
use rankwise_api::rules::Library;

use crate::launchers::Launcher;
use crate::line::executable;

const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(1);
/// Where the `PATH` has Open MPI too, Debian gives MPICH's launcher the first two names.
const LAUNCHERS: [&str; 3] = ["mpiexec.mpich", "mpiexec.hydra", "mpiexec"];
const LIBRARY_FILES: [&str; 2] = ["libmpich.so.12", "libmpi.so.12"];

#[derive(Clone, Copy)]
pub enum Tree {
    Algorithms,
    /// The ch4 device's, which decides first.
    Compositions,
}

/// The tree of the MPICH that starts a job: that of its `mpirun`, or else the one on the `PATH`.
/// Names of algorithms differ between versions, so it must be of the series of `library`.
pub fn tree_for_job(mpirun: Option<&OsStr>, library: Library, kind: Tree) -> Result<Vec<u8>> {
    let is_of_series = |launcher: &OsString| {
        let found = Launcher::ask(launcher, LAUNCHER_TIMEOUT).ok().flatten();
        let own = found.and_then(|found| found.library().ok().flatten());
        own.is_some_and(|own| own.is_of_series(library))
    };
    let mut launchers = mpirun.map(OsString::from).into_iter().chain(LAUNCHERS.map(Into::into));
    let launcher = launchers.find(is_of_series);
    tree(&launcher.with_context(|| format!("there is no mpiexec of {library} on the PATH"))?, kind)
}

/// The tree in the library that is installed beside a launcher.
pub fn tree(mpiexec: &OsStr, kind: Tree) -> Result<Vec<u8>> {
    let launcher = executable(mpiexec).and_then(|path| path.canonicalize().ok());
    let launcher = launcher.with_context(|| format!("cannot find {}", mpiexec.display()))?;
    let prefix = launcher.ancestors().nth(2).unwrap_or(Path::new("/"));
    let found = libraries(prefix).find_map(|path| find_tree(&std::fs::read(path).ok()?, kind));
    found.with_context(|| {
        format!("there is no MPICH library with a decision tree in {}", prefix.display())
    })
}

fn libraries(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = ["lib", "lib64", &debian].map(|folder| prefix.join(folder));
    folders.into_iter().flat_map(|folder| LIBRARY_FILES.map(|file| folder.join(file)))
}

fn find_tree(library: &[u8], kind: Tree) -> Option<Vec<u8>> {
    let leaf = match kind {
        Tree::Algorithms => "\"algorithm=MPIR_Bcast_",
        Tree::Compositions => "\"composition=MPIDI_Bcast_",
    };
    memmem::find_iter(library, leaf).find_map(|at| {
        let start = memchr::memrchr(0, &library[..at])? + 1;
        let end = at + memchr::memchr(0, &library[at..])?;
        Some(&library[start..end]).filter(|text| text.starts_with(b"{")).map(Vec::from)
    })
}
