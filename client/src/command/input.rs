//! Opens the files that the user names. An error starts with the file's name.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rankwise_api::{Control, DescribedMachine, Profile, Text, TrafficFile, hostfile};

use crate::output::warn;

/// Runs `read` on a file, or on standard input for `-`.
pub(crate) fn with_file<T>(
    path: &Path,
    read: impl FnOnce(Box<dyn Read>) -> Result<T>,
) -> Result<T> {
    if is_standard_input(path) {
        return read(Box::new(std::io::stdin())).context("standard input");
    }
    File::open(path)
        .map_err(Into::into)
        .and_then(|file| read(Box::new(file)))
        .context(path.display().to_string())
}

/// Reads a machine file, and prints any warnings.
pub(crate) fn machine(path: &Path) -> Result<DescribedMachine> {
    let (machine, warnings) = with_file(path, |file| Ok(DescribedMachine::read(file, "", "")?))?;
    warn(&warnings);
    Ok(machine)
}

pub(crate) fn hosts(path: &Path) -> Result<Vec<hostfile::Host>> {
    with_file(path, |file| Ok(hostfile::read(Text::open(file)?)?))
}

/// Whether a word that may name a traffic file or a stored profile means the second.
pub(crate) fn is_stored_name(word: &str) -> bool {
    !word.contains('/') && !may_hold_traffic(Path::new(word))
}

/// False if nothing is there, or what is there is a program or its folder, after which a profile is
/// often named.
fn may_hold_traffic(path: &Path) -> bool {
    match path.metadata() {
        Ok(found) if found.is_dir() => prof_files(path).is_ok(),
        Ok(found) => path.extension().is_some() || found.permissions().mode() & 0o111 == 0,
        Err(_) => is_standard_input(path),
    }
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// A whole file, for an upload of at most `limit` bytes.
pub(crate) fn content(path: &Path, limit: usize) -> Result<Vec<u8>> {
    with_file(path, |file| up_to(file, limit, " for an upload; gzip it"))
}

pub(crate) fn up_to(file: impl Read, limit: usize, advice: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut content)?;
    ensure!(content.len() <= limit, "larger than the limit of {} MiB{advice}", limit >> 20);
    Ok(content)
}

/// How to read a traffic file.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct TrafficOptions {
    /// mtx (Matrix Market), csv, prof (Open MPI monitoring), mat, metis or grf (Scotch) [default:
    /// by content and name]
    #[arg(long, value_name = "FORMAT")]
    pub(crate) traffic_format: Option<String>,
    /// The job's ranks: for a file that does not say, a pattern with extents of 0, or a profile
    /// that is a grid of another size
    #[arg(long, value_name = "N")]
    pub(crate) ranks: Option<u32>,
}

impl TrafficOptions {
    /// Reads a file, or a folder of `.prof` files, and prints any warnings.
    pub(crate) fn read(&self, path: &Path) -> Result<Profile> {
        let file = self.read_file(path)?;
        warn(&file.warnings);
        Ok(file.profile)
    }

    fn read_file(&self, path: &Path) -> Result<TrafficFile> {
        if path.is_dir() {
            let files = prof_files(path).context(path.display().to_string())?;
            let opened = files.iter().map(|file| (file.display().to_string(), File::open(file)));
            return Ok(rankwise_api::read_monitoring_files(opened, self.ranks)?);
        }
        let format = (self.traffic_format.as_deref().unwrap_or_default(), &*path.to_string_lossy());
        with_file(path, |file| {
            Ok(rankwise_api::read_traffic(file, format, self.ranks, &Control::default())?)
        })
    }
}

fn prof_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Copies made by macOS come with a "._" twin of each file.
        (name.ends_with(".prof") || name.ends_with(".prof.gz")) && !name.starts_with("._")
    });
    ensure!(!files.is_empty(), "the folder holds no .prof files");
    files.sort();
    Ok(files)
}
