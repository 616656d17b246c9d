//! The admin token that the daemon is started with. It is in no store, so it works on an empty one.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::data_folder::data_path;

/// From the environment, or else from a file that the first start creates.
pub(super) fn load(file: Option<&Path>) -> anyhow::Result<String> {
    if let Some(token) =
        std::env::var("RANKWISE_ADMIN_TOKEN").ok().filter(|token| !token.trim().is_empty())
    {
        return Ok(token.trim().into());
    }
    let path = file.map_or_else(
        || data_path(rankwise_proto::ADMIN_TOKEN_PATH),
        |file| Ok(std::path::absolute(file)?),
    )?;
    let token = read_or_create(&path)
        .with_context(|| format!("cannot use the admin token in {}", path.display()))?;
    tracing::info!("the admin token is in {}", path.display());
    Ok(token)
}

fn read_or_create(path: &Path) -> anyhow::Result<String> {
    if !path.exists() {
        // The file is private from its creation and appears whole, and of two first starts one
        // wins.
        let mut file =
            tempfile::NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
        writeln!(file, "{}", super::new_secret())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(lost.error.into());
            }
            _ => {}
        }
    }
    ensure!(
        path.metadata()?.permissions().mode() & 0o077 == 0,
        "other users have access to it; run chmod 600 on it"
    );
    let token = std::fs::read_to_string(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "the file is empty; remove it to get a new token");
    Ok(token)
}
