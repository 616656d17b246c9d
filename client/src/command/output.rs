//! Standard output, standard error and the progress bar.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// Writes to standard output, or to a file that appears whole or not at all.
pub(crate) fn write(
    path: Option<&Path>,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let fill = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        content(&mut out).and_then(|()| out.flush())
    };
    let Some(path) = path.filter(|path| *path != Path::new("-")) else {
        return match fill(&mut io::stdout().lock()) {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the result"),
        };
    };
    let replace = || {
        // A link, pipe or device is written through, since a rename would replace it.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return fill(&mut std::fs::File::create(path)?);
        }
        let usual = std::fs::Permissions::from_mode(0o666);
        let permissions = path.metadata().map_or(usual, |found| found.permissions());
        let mut file = temporary_beside(path, permissions)?;
        fill(&mut file)?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// What tells one output from another, whatever the path to it.
#[derive(PartialEq)]
enum Destination {
    /// By its device and inode.
    Existing(u64, u64),
    New(PathBuf),
}

impl Destination {
    /// `None` for a terminal or /dev/null, which loses nothing if it is written twice.
    fn of(path: &Path) -> Option<Self> {
        /// As many as Linux follows.
        const MAX_LINKS: usize = 40;
        let path = if path == Path::new("-") { Path::new("/dev/stdout") } else { path };
        match path.metadata() {
            Ok(found) if found.file_type().is_char_device() => None,
            Ok(found) => Some(Self::Existing(found.dev(), found.ino())),
            Err(_) => {
                // A link may lead to a file that is yet to be written.
                let follow = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
                let whole = std::path::absolute(path).ok();
                let end = std::iter::successors(whole, follow).take(MAX_LINKS).last();
                let resolved =
                    |end: PathBuf| Some(end.parent()?.canonicalize().ok()?.join(end.file_name()?));
                Some(Self::New(end.and_then(resolved).unwrap_or(path.into())))
            }
        }
    }
}

/// Fails if one of a command's outputs would overwrite another, or an input. Each comes with what it holds.
pub(crate) fn check_distinct(inputs: &[(&str, &Path)], outputs: &[(&str, &Path)]) -> Result<()> {
    for (at, (what, path)) in outputs.iter().enumerate() {
        let Some(destination) = Destination::of(path) else { continue };
        let files = inputs.iter().filter(|input| input.1.is_file());
        let is_same =
            |other: &&(&str, &Path)| Destination::of(other.1).as_ref() == Some(&destination);
        if let Some((other, _)) = files.chain(&outputs[..at]).find(is_same) {
            bail!("{other} and {what} need different files, but both are {}", path.display());
        }
    }
    Ok(())
}

/// A file with secrets, which appears whole and on disk, or not at all.
pub(crate) struct Private(tempfile::NamedTempFile, PathBuf);

impl Private {
    pub(crate) fn beside(path: &Path, mode: u32) -> Result<Self> {
        let whole = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        anyhow::ensure!(!whole.exists() || whole.is_file(), "{} is no plain file", path.display());
        let file = temporary_beside(&whole, std::fs::Permissions::from_mode(0o600));
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        // Set afterwards, as an admin's umask would keep a job token from its users.
        file.as_file().set_permissions(std::fs::Permissions::from_mode(mode))?;
        Ok(Self(file, whole))
    }

    pub(crate) fn file(&self) -> &std::fs::File {
        self.0.as_file()
    }

    pub(crate) fn keep(self) -> Result<()> {
        let Self(file, path) = self;
        let kept = file.as_file().sync_all().and_then(|()| Ok(file.persist(&path)?));
        kept.map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Its error leaves out the temporary name, which would only puzzle.
fn temporary_beside(
    path: &Path,
    permissions: std::fs::Permissions,
) -> io::Result<tempfile::NamedTempFile> {
    let file = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(path.parent().unwrap_or(path));
    file.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("there is no such folder"),
        kind => kind.into(),
    })
}

pub(crate) fn json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    // A buffer of a known type takes the many small writes far faster.
    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, value)?;
    writeln!(out).and_then(|()| out.flush())
}

/// Prints a result, as JSON or as the text that `plain` makes of it.
pub(crate) fn print<T: serde::Serialize>(
    value: &T,
    as_json: bool,
    plain: impl FnOnce(&T) -> String,
) -> Result<()> {
    write(None, |out| if as_json { json(value, out) } else { writeln!(out, "{}", plain(value)) })
}

/// A line on standard error. If nobody reads it, that is no failure of the command.
pub(crate) fn tell(text: &str) {
    if !IS_SILENT.load(Ordering::Relaxed) {
        let _ = writeln!(io::stderr(), "{text}");
    }
}

/// From now on this process tells nothing, not even of a panic.
pub(crate) fn be_silent() {
    IS_SILENT.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|_| {}));
}

pub(crate) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
}

/// Environment variables, a line each, quoted for a shell.
pub(crate) fn assignments(variables: &[(String, OsString)]) -> Result<String> {
    variables
        .iter()
        .map(|(name, value)| {
            Ok(format!("{name}={}\n", shlex::try_quote(&value.to_string_lossy())?))
        })
        .collect()
}

pub(crate) fn variable_map(
    variables: &[(String, OsString)],
) -> serde_json::Map<String, serde_json::Value> {
    variables.iter().map(|(name, value)| (name.clone(), value.to_string_lossy().into())).collect()
}

/// Aligns the cells in columns.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|c| rows.iter().map(|row| row[c].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn headed_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table(&std::iter::once(header.map(String::from)).chain(rows).collect::<Vec<_>>())
}

/// A bar on standard error, which is gone once dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    const STEPS: u64 = 1000;

    /// `None` unless standard error is a terminal.
    pub(crate) fn on_terminal() -> Option<Self> {
        io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("placing {wide_bar} {percent:>3}% {elapsed}")
                .expect("it is valid");
            Self(
                ProgressBar::new(Self::STEPS)
                    .with_style(style)
                    .with_finish(ProgressFinish::AndClear),
            )
        })
    }

    pub(crate) fn show(&self, done: f64) {
        self.0.set_position((done * Self::STEPS as f64) as u64);
    }
}
