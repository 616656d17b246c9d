//! A command that is ready to run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::Command;

use crate::hook::UNHOOKED;
use crate::plan::Plan;
use crate::{Variables, exports, process};

/// The command, and the variables that change for it. One with no value is removed.
#[derive(Clone)]
pub struct Start {
    pub command: Vec<OsString>,
    pub variables: BTreeMap<String, Option<OsString>>,
}

impl Start {
    /// The user's words, with variables that the job's own `--export` does not hold back.
    pub fn as_given(words: &[OsString], variables: Variables) -> Self {
        let variables = exports::exported(variables).into_iter();
        Self {
            command: words.into(),
            variables: variables.map(|(name, value)| (name, Some(value))).collect(),
        }
    }

    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env(UNHOOKED, "1");
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

impl From<&Plan> for Start {
    fn from(plan: &Plan) -> Self {
        Self { command: plan.command(), variables: plan.variables.clone() }
    }
}

/// A file that the launcher inherits, and that is gone when the launcher ends. It needs no folder.
pub(crate) struct InheritedFile(File);

impl InheritedFile {
    pub(crate) fn new() -> io::Result<Self> {
        process::memory_file(true).map(Self)
    }

    pub(crate) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    pub(crate) fn fill(&self, content: &str) -> io::Result<()> {
        self.0.set_len(0)?;
        self.0.write_all_at(content.as_bytes(), 0)
    }
}
