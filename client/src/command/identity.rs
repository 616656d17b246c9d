//! What tells the users of one job token apart: a login name, and a key that is made on the first
//! write.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use crate::environment::variable;

pub(crate) fn login() -> Option<String> {
    // The variable comes first, as a look-up in a directory service can hang.
    let name = variable("USER").or_else(|| whoami::username().ok())?;
    rankwise_api::names::user_of(&name).ok()
}

pub(crate) fn key() -> Result<String> {
    let folder = dirs::data_local_dir()
        .context("cannot find your data folder; set XDG_DATA_HOME")?
        .join("rankwise");
    let path = folder.join("key");
    let read = || {
        if !path.exists() {
            make_key(&folder, &path)?;
        }
        let key = std::fs::read_to_string(&path)?;
        ensure!(
            !key.trim().is_empty(),
            "the file is empty; put your key back, or remove it to get a new one"
        );
        Ok(key)
    };
    read().with_context(|| format!("cannot use your key in {}", path.display()))
}

/// It is private from its creation and appears whole, and of two jobs that make one, one wins.
fn make_key(folder: &Path, path: &Path) -> Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no random bytes: {error}"))?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", hex::encode(secret))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(()),
    }
}
