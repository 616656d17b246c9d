//! The hook's folder, with the files that Slurm and job scripts call.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::preload::is_plain;

pub(super) const LIBRARY: &str = "librankwise.so";
/// The first words of the hook's two commands.
pub const START: &str = "hook-start";
pub const TASK: &str = "hook-task";

/// Where the scripts in `deploy/slurm` expect the folder.
const PACKAGED_FOLDER: &str = "/usr/lib/rankwise";
const SCRIPTS: [(&str, &str, u32); 3] = [
    ("cli_filter.lua", include_str!("../../../../deploy/slurm/cli_filter.lua"), 0o644),
    ("task-prolog", include_str!("../../../../deploy/slurm/task-prolog"), 0o755),
    ("task-prolog-mpirun", include_str!("../../../../deploy/slurm/task-prolog-mpirun"), 0o755),
];
/// Each gets a link to this program in the folder's `bin`.
const LAUNCHERS: [&str; 2] = ["mpirun", "mpiexec"];

/// Fills `folder`, which must be absolute. For a package, the files and this program lie below `root`.
pub fn install(folder: &Path, root: &Path) -> Result<()> {
    ensure!(
        folder.is_absolute() && is_plain(folder),
        "the folder must be absolute, and have only letters, digits and / . _ - + @ ,"
    );
    let command = std::env::current_exe()?;
    let command =
        command.strip_prefix(root.canonicalize()?).context("this program is not below the root")?;
    let staged = root.join(folder.strip_prefix("/")?);
    for own in [&staged, &staged.join("bin")] {
        std::fs::create_dir_all(own)?;
        // An admin's umask would keep the files from users.
        std::fs::set_permissions(own, std::fs::Permissions::from_mode(0o755))?;
    }
    replace(&staged.join(LIBRARY), rankwise_mpi::LIBRARY, 0o644)?;
    for (name, text, mode) in SCRIPTS {
        let text = text.replace(PACKAGED_FOLDER, &folder.to_string_lossy());
        replace(&staged.join(name), text.as_bytes(), mode)?;
    }
    let command = Path::new("/").join(command);
    if command != folder.join("rankwise") {
        link(&staged.join("rankwise"), &command)?;
    }
    LAUNCHERS
        .iter()
        .try_for_each(|name| link(&staged.join("bin").join(name), "../rankwise".as_ref()))
}

/// A running job keeps the file that it has loaded.
fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(content)?;
    file.as_file().set_permissions(std::fs::Permissions::from_mode(mode))?;
    Ok(file.persist(path).map(drop)?)
}

fn link(path: &Path, target: &Path) -> Result<()> {
    let link =
        tempfile::Builder::new().make_in(path.with_file_name(""), |own| symlink(target, own))?;
    Ok(link.persist(path)?)
}

/// Whether the file is this program, as the links that stand in for launchers are.
pub(crate) fn is_this_program(file: &Path) -> bool {
    let own = std::env::current_exe().ok();
    own.is_some() && file.canonicalize().ok() == own
}

/// If this program was called by a launcher's name: the hook's command for the real launcher, with
/// a `PATH` that lacks the links.
pub fn in_place_of_launcher(words: &[OsString]) -> Option<Command> {
    let called = Path::new(words.first()?);
    let name = called.file_name().filter(|name| LAUNCHERS.iter().any(|known| name == known))?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let (links, others): (Vec<PathBuf>, Vec<PathBuf>) =
        std::env::split_paths(&path).partition(|folder| is_this_program(&folder.join(name)));
    let bin = links.first().map(PathBuf::as_path).or(called.parent())?;
    let mut command = Command::new(std::env::current_exe().ok()?);
    command.arg(START).arg(std::path::absolute(bin.join("..")).ok()?).arg(name).args(&words[1..]);
    command.env("PATH", std::env::join_paths(others).ok()?);
    Some(command)
}
