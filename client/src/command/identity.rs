//! What tells the users of one job token apart: a login name, and a key that is made on the first write.

use std::io::Write;

use anyhow::{Context, Result};

use crate::connection::variable;

pub(crate) fn login() -> Option<String> {
    // The variable comes first, as a look-up in a directory service can hang.
    let name = variable("USER").or_else(|| whoami::username().ok())?;
    rankwise_api::names::user_of(&name).ok()
}

pub(crate) fn key() -> Result<String> {
    let folder = dirs::data_local_dir().context("cannot find your data folder; set XDG_DATA_HOME")?.join("rankwise");
    let path = folder.join("key");
    let read = || {
        if !path.exists() {
            let mut secret = [0; 32];
            getrandom::fill(&mut secret).map_err(|error| std::io::Error::other(error.to_string()))?;
            std::fs::create_dir_all(&folder)?;
            // It is private from its creation and appears whole, and of two jobs that make one, one wins.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            writeln!(file, "{}", hex::encode(secret))?;
            file.as_file().sync_all()?;
            let _ = file.persist_noclobber(&path);
        }
        std::fs::read_to_string(&path)
    };
    read().with_context(|| format!("cannot use your key in {}", path.display()))
}
