//! Runs other programs: those that the command consults, for a limited time, and jobs.

mod signals;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, getrlimit, kill_process, set_parent_process_death_signal,
    setrlimit,
};

use self::signals::Forwarder;
use crate::hook::UNHOOKED;
use crate::node::report;

const MAX_OUTPUT: u64 = 64 << 20;

pub struct Finished {
    pub succeeded: bool,
    /// Standard output, then standard error.
    pub output: Vec<u8>,
}

impl Finished {
    /// The start of what it said, on one line.
    pub fn gist(&self) -> String {
        let text = String::from_utf8_lossy(&self.output);
        let words =
            text.lines().filter(|line| !line.starts_with('#') && !line.contains(report::MARK));
        let words = words.flat_map(str::split_whitespace);
        let words = words.filter(|word| {
            word.contains(char::is_alphanumeric) && !word.contains(char::is_control)
        });
        words.take(40).collect::<Vec<_>>().join(" ")
    }
}

/// Fails with `TimedOut` at `limit`. The program then has a moment to end what it started.
pub fn run(command: &mut Command, limit: Duration) -> io::Result<Finished> {
    // Files, since a pipe stays open for as long as any grandchild lives.
    let files = [memory_file(false)?, memory_file(false)?];
    let mut child = command
        .env(UNHOOKED, "1")
        .stdin(Stdio::null())
        .stdout(files[0].try_clone()?)
        .stderr(files[1].try_clone()?)
        .spawn()?;
    let Some(succeeded) = wait(&mut child, limit)? else {
        kill_process(Pid::from_child(&child), Signal::TERM)?;
        if wait(&mut child, (limit / 10).min(Duration::from_secs(5)))?.is_none() {
            child.kill()?;
        }
        return Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("it did not finish within {limit:?}"),
        ));
    };
    let mut output = Vec::new();
    for mut file in files {
        file.rewind()?;
        file.take(MAX_OUTPUT).read_to_end(&mut output)?;
        output.push(b'\n');
    }
    Ok(Finished { succeeded, output })
}

/// A file with no name, which needs no folder.
pub(crate) fn memory_file(is_inherited: bool) -> io::Result<File> {
    Ok(memfd_create(
        "rankwise",
        if is_inherited { MemfdFlags::empty() } else { MemfdFlags::CLOEXEC },
    )?
    .into())
}

/// Like [`attend`], for a launcher whose caller takes this process for it.
#[allow(unsafe_code)]
pub fn attend_in_its_place(launcher: &mut Command) -> io::Result<ExitStatus> {
    let die_together = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: The closure makes one system call, and neither allocates nor takes a lock.
    attend(unsafe { launcher.pre_exec(die_together) })
}

/// Runs the program to its end, and passes on the signals that are meant for a job. It fails only if
/// the program did not start.
pub fn attend(program: &mut Command) -> io::Result<ExitStatus> {
    let mut forwarder = Forwarder::new()?;
    let mut child = program.spawn()?;
    let _files = MoreOpenFiles::allow();
    loop {
        if let Some(status) = child.try_wait().unwrap_or(Some(status_of(1))) {
            return Ok(status);
        }
        forwarder.forward_next(&child);
    }
}

/// Every rank of a job may be connected to this process at once. The job keeps the user's limit.
struct MoreOpenFiles(Rlimit);

impl MoreOpenFiles {
    fn allow() -> Self {
        let usual = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: usual.maximum, ..usual });
        Self(usual)
    }
}

impl Drop for MoreOpenFiles {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.0);
    }
}

/// The status that a shell would give.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    shell_status(status).into()
}

fn status_of(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

/// Says why the program did not start, and returns the status that a shell would give.
pub fn not_started(program: &Command, error: &io::Error) -> ExitStatus {
    let _ =
        writeln!(io::stderr(), "rankwise: cannot run {}: {error}", program.get_program().display());
    status_of(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// Becomes the program. Returns only if it cannot.
pub fn replace(program: &mut Command) -> ExitCode {
    let error = program.exec();
    exit_code(not_started(program, &error))
}

fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<bool>> {
    let started = Instant::now();
    loop {
        match child.try_wait()? {
            None if started.elapsed() < limit => {
                std::thread::sleep(
                    (started.elapsed() / 10)
                        .clamp(Duration::from_millis(1), Duration::from_millis(100)),
                );
            }
            status => return Ok(status.map(|status| status.success())),
        }
    }
}
