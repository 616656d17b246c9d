//! Where the daemon keeps its files unless it is told otherwise.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Context;

/// A path below the user's data folder. Its parent is made if need be, for the user alone.
pub(crate) fn data_path(relative: &str) -> anyhow::Result<PathBuf> {
    let path = dirs::data_local_dir()
        .context("cannot find your data folder; set XDG_DATA_HOME")?
        .join(relative);
    let folder = path.parent().expect("the path is below the data folder");
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(path)
}
