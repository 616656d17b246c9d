//! Environment variables as a value, so that a plan does not depend on the process that makes it.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// Variables to set, each with its value.
pub type Variables = Vec<(String, OsString)>;

/// The variables that a launcher would see.
#[derive(Clone, Debug, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn current() -> Self {
        let text = |word: OsString| word.to_string_lossy().into_owned();
        Self(std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect())
    }

    /// With each `NAME=VALUE` among the words set, as `env` would.
    pub fn with_assignments<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Self {
        let assignments = words.into_iter().filter_map(|word| word.split_once('='));
        self.0.extend(assignments.map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// An empty variable counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn is_slurm_job(&self) -> bool {
        self.has("SLURM_JOB_ID")
    }
}
