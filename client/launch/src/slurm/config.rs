//! The settings of the cluster that decide what a step can be given.

use std::process::Command;

use anyhow::Result;

/// What `scontrol show config` prints.
pub(crate) struct Config(String);

impl Config {
    pub(crate) fn ask() -> Result<Self> {
        super::ask(Command::new("scontrol").args(["show", "config"])).map(Self)
    }

    fn get(&self, key: &str) -> Option<&str> {
        let mut settings = self.0.lines().filter_map(|line| line.split_once('='));
        let (_, value) = settings.find(|(name, _)| name.trim() == key)?;
        Some(value.trim()).filter(|value| *value != "(null)")
    }

    /// srun's `--mpi` where the user gives none.
    pub(crate) fn default_mpi(&self) -> &str {
        self.get("MpiDefault").unwrap_or("none")
    }

    /// Whether tasks are bound, and a prolog runs after that.
    pub(crate) fn can_rebind_tasks(&self) -> bool {
        self.get("TaskProlog").is_some()
            && self.get("TaskPlugin").is_some_and(|plugins| plugins.contains("affinity"))
    }
}
