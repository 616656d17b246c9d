//! Tells from a step's program whether it is one of MPI's, and which.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::rules::Library;
use sha2::{Digest, Sha256};

use crate::line::executable;
use crate::process;

/// Of each end of a file, so much goes into its digest. The start holds the linker's own checksum.
const SAMPLE_BYTES: u64 = 1 << 20;
/// Any program of any step may need this look.
const SHORT_LOOK: Duration = Duration::from_millis(300);
/// For an MPI program, whose ranks are about to load the same files.
const LONG_LOOK: Duration = Duration::from_secs(2);

/// How the name of a library's file ends, in each series whose rules are known.
const SERIES: [(&str, &str); 9] = [
    (".so.40.20.", "ompi-4.0"),
    (".so.40.30.", "ompi-4.1"),
    (".so.40.40.", "ompi-5.0"),
    (".so.40.50.", "ompi-6.0"),
    (".so.12.2.", "mpich-4.0"),
    (".so.12.3.", "mpich-4.1"),
    (".so.12.4.", "mpich-4.2"),
    (".so.12.5.", "mpich-4.3"),
    (".so.12.6.", "mpich-5.0"),
];

/// A program that is linked with a shared MPI library, or a Python script that names mpi4py.
pub struct Program {
    pub name: String,
    /// Changes when the file does.
    pub digest: String,
    file: PathBuf,
}

impl Program {
    /// `words` are the program and its arguments. Any other script may bind or start what it likes.
    /// `folder` is the ranks' working folder, if it is not this process's.
    pub fn find(words: &[OsString], folder: Option<&Path>) -> Result<Self> {
        let in_folder = |word: &OsString| folder.map_or(word.into(), |folder| folder.join(word));
        let called = if words[0].as_encoded_bytes().contains(&b'/') {
            executable(in_folder(&words[0]).as_os_str())
        } else {
            let is_at_hand = in_folder(&words[0]).exists() || Path::new(&words[0]).exists();
            ensure!(
                folder.is_none() || !is_at_hand,
                "launchers differ in where they find its program"
            );
            executable(&words[0])
        };
        let called = called.context("its program cannot be found")?;
        let is_python = file_name(&called).starts_with("python");
        let script = words[1..].iter().map(in_folder).find(|path| path.is_file());
        let file = script.filter(|_| is_python).unwrap_or(called);
        let name = file_name(&file);
        let sample = sample(&file).with_context(|| format!("{name} cannot be read"))?;
        let has = |text: &str| memchr::memmem::find(&sample, text.as_bytes()).is_some();
        let first_line = sample.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_python_script = is_python
            || (first_line.starts_with(b"#!")
                && String::from_utf8_lossy(first_line).contains("python"));
        if is_python_script {
            ensure!(has("mpi4py"), "{name} does not name mpi4py");
        } else {
            ensure!(is_linked_with_mpi(&file), "{name} is not linked with a shared MPI library");
            if let Some(cause) = rankwise_mpi::why_not_loadable(&file) {
                bail!("{name} {cause}");
            }
        }
        Ok(Self { name, digest: hex::encode(&Sha256::digest(&sample)[..16]), file })
    }

    /// The library that it will load, if its rules are known.
    pub fn library(&self) -> Option<Library> {
        let is_main =
            |name: &str| ["libmpi.so.", "libmpich.so."].iter().any(|own| name.starts_with(own));
        let loaded = loaded_libraries(&self.file, LONG_LOOK);
        let path = loaded.iter().find(|path| is_main(&file_name(path)))?;
        let name = file_name(&path.canonicalize().ok()?);
        let (_, series) = SERIES.iter().find(|(ending, _)| name.contains(ending))?;
        Library::parse(series).ok()
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, "?")
}

/// Its start, its end and its length.
fn sample(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut sample = Vec::new();
    file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    file.seek(SeekFrom::Start(length.saturating_sub(SAMPLE_BYTES).max(SAMPLE_BYTES)))?;
    file.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    sample.extend(length.to_le_bytes());
    Ok(sample)
}

fn is_linked_with_mpi(program: &Path) -> bool {
    let is_mpi = |name: &str| {
        ["libmpi.so", "libmpi_", "libmpich", "libmpifort"].iter().any(|own| name.starts_with(own))
    };
    let Some(needed) = rankwise_mpi::needed_libraries(program) else { return false };
    needed.iter().any(|name| is_mpi(name))
        || loaded_libraries(program, SHORT_LOOK).iter().any(|path| is_mpi(&file_name(path)))
}

/// With those that its libraries need.
fn loaded_libraries(program: &Path, timeout: Duration) -> Vec<PathBuf> {
    // The loader does not run the program, and `$ORIGIN` is the folder of the real file.
    let list = || {
        let mut loader = Command::new(rankwise_mpi::interpreter(program)?);
        process::run(loader.arg("--list").arg(program.canonicalize().ok()?), timeout).ok()
    };
    let Some(listed) = list() else { return Vec::new() };
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
    String::from_utf8_lossy(&listed.output).lines().filter_map(path).collect()
}
