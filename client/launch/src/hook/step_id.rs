//! Learns the number that Slurm gives a step, which only srun knows.

use std::process::Command;

use tempfile::NamedTempFile;

/// `cli_filter.lua` adds a line to the file that this names.
pub(super) const VARIABLE: &str = "RANKWISE_STEP_FILE";

/// Without a temporary folder there is no file, and the step goes without its number.
pub struct StepIdFile(Option<NamedTempFile>);

impl Default for StepIdFile {
    fn default() -> Self {
        Self(NamedTempFile::with_prefix(".rankwise-step-").ok())
    }
}

impl StepIdFile {
    pub fn pass_to(&self, launcher: &mut Command) {
        launcher.envs(self.0.iter().map(|file| (VARIABLE, file.path())));
    }

    /// That of the first step, once it has been made.
    pub fn read(&self) -> Option<u32> {
        std::fs::read_to_string(self.0.as_ref()?).ok()?.split_once('\n')?.0.parse().ok()
    }
}
