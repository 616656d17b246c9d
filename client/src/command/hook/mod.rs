//! The commands of the Slurm hook.

mod start;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rankwise_launch::hook::{files, task};
use rankwise_launch::process;

use crate::environment::variable;
use crate::output;

/// Write the files of the Slurm hook to a folder; the package has them in /usr/lib/rankwise
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rankwise install-hook /opt/rankwise/hook

The folder and this command must be at the same paths on every node. Run it again after each upgrade.")]
pub(crate) struct Install {
    folder: PathBuf,
    /// For a package: the folder below which its files lie, this command among them
    #[arg(long, value_name = "FOLDER", default_value = "/", hide_default_value = true)]
    root: PathBuf,
}

impl Install {
    pub(crate) fn run(self) -> Result<()> {
        let folder = std::path::absolute(&self.folder)?;
        files::install(&folder, &self.root)
            .with_context(|| format!("cannot install the hook in {}", folder.display()))?;
        output::write(None, |out| writeln!(out, "{}", folder.display()))
    }
}

/// `None` unless Slurm or a job script called the hook. This comes before the usual reading of
/// options, where one wrong variable would end the job.
pub(crate) fn run_if_called() -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().collect();
    if let Some(mut command) = files::in_place_of_launcher(&words) {
        return Some(process::replace(&mut command));
    }
    match &words[..] {
        [_, command, folder, line @ ..] if command == files::START && !line.is_empty() => {
            if !is_explaining() {
                output::be_silent();
            }
            Some(start::run(folder.as_ref(), line))
        }
        [_, command, folder] if command == files::TASK => {
            let _ = std::io::stdout().write_all(task::prolog(folder.as_ref()).as_bytes());
            Some(ExitCode::SUCCESS)
        }
        _ => None,
    }
}

fn is_explaining() -> bool {
    variable("RANKWISE_EXPLAIN").is_some()
}

/// A line for a user who has asked what becomes of their step.
pub(crate) fn explain(text: &str) {
    if is_explaining() {
        output::tell(&format!("rankwise: {text}"));
    }
}
