//! Loads the MPI library into one rank's program, with no file on any disk.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::process;

pub(crate) const VARIABLE: &str = "LD_PRELOAD";
/// Programs and launchers give low numbers a meaning of their own.
const LOWEST_DESCRIPTOR: i32 = 200;

/// The words that go before a program.
pub(crate) fn wrapper(rankwise: &Path) -> Vec<OsString> {
    vec![rankwise.into(), "preload".into(), "--".into()]
}

/// The value that loads a library before those that the user loads.
pub(crate) fn before_others(library: impl Into<OsString>) -> OsString {
    let mut list = library.into();
    if let Some(others) = std::env::var_os(VARIABLE).filter(|others| !others.is_empty()) {
        list.push(":");
        list.push(others);
    }
    list
}

/// This process must become the program while it holds the result.
pub fn add_library(program: &mut Command) -> io::Result<OwnedFd> {
    let mut file = process::memory_file(false)?;
    file.write_all(rankwise_mpi::LIBRARY)?;
    let descriptor = fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR)?;
    fcntl_setfd(&descriptor, FdFlags::empty())?;
    // By this process's number, since a child may close the descriptors that it inherits.
    let process = std::fs::read_link("/proc/self")?;
    let path = format!("/proc/{}/fd/{}", process.display(), descriptor.as_raw_fd());
    program.env(VARIABLE, before_others(path));
    Ok(descriptor)
}
