//! A note that the daemon did not answer, so that the next steps on this host do not wait for it.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::getuid;

/// For so long, the daemon is not called again.
const PAUSE: Duration = Duration::from_secs(30);

/// Each user has a note of their own, so none can turn the hook off for another.
pub struct Outage(PathBuf);

impl Default for Outage {
    fn default() -> Self {
        Self(std::env::temp_dir().join(format!(".rankwise-outage-{}", getuid().as_raw())))
    }
}

impl Outage {
    pub fn is_recent(&self) -> bool {
        let Ok(note) = self.0.symlink_metadata() else { return false };
        let age = note.modified().ok().and_then(|written| written.elapsed().ok());
        note.uid() == getuid().as_raw() && age.is_some_and(|age| age < PAUSE)
    }

    /// By a rename, which follows no link that another user has put there.
    pub fn note(&self) {
        let _ = tempfile::NamedTempFile::new().map(|file| file.persist(&self.0));
    }
}
