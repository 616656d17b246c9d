//! The admin token, and the proof that a caller holds it.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use axum::http::{Extensions, HeaderMap, header};
use subtle::ConstantTimeEq;

use crate::error::{Error, Kind, Result};

/// Every write takes one of these, and only this module makes them.
#[derive(Clone, Debug)]
pub(crate) struct Admin {
    author: &'static str,
}

impl Admin {
    /// For `--examples`, which only whoever starts the daemon can ask for.
    pub(crate) const EXAMPLES: Self = Self { author: "examples" };

    /// The admin that the transport found behind a request.
    pub(crate) fn of(extensions: &Extensions) -> Result<Self> {
        extensions.get().cloned().ok_or_else(missing_token)
    }

    pub(crate) fn author(&self) -> &'static str {
        self.author
    }
}

fn missing_token() -> Error {
    Kind::Unauthenticated.because("a write needs the admin token, sent as \"Authorization: Bearer TOKEN\"")
}

pub(crate) struct AdminToken(String);

impl AdminToken {
    /// From the environment, or else from a file that the first start creates.
    pub(crate) fn load() -> anyhow::Result<Self> {
        if let Some(token) = std::env::var("RANKWISE_ADMIN_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
            return Ok(Self(token.trim().into()));
        }
        let path = data_path(rankwise_proto::ADMIN_TOKEN_PATH)?;
        let token =
            read_or_create(&path).with_context(|| format!("cannot use the admin token in {}", path.display()))?;
        tracing::info!("the admin token is in {}", path.display());
        Ok(Self(token))
    }

    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<Admin> {
        let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) =
            header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(missing_token)?;
        match token.trim().as_bytes().ct_eq(self.0.as_bytes()).into() {
            true => Ok(Admin { author: "admin" }),
            false => Err(Kind::Unauthenticated.because("the token is not this daemon's admin token")),
        }
    }
}

/// A path below the user's data folder. Its parent is made if need be, for the user alone.
pub(crate) fn data_path(relative: &str) -> anyhow::Result<PathBuf> {
    let path = dirs::data_local_dir().context("cannot find your data folder; set XDG_DATA_HOME")?.join(relative);
    let folder = path.parent().expect("the path is below the data folder");
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(path)
}

fn read_or_create(path: &Path) -> anyhow::Result<String> {
    if !path.exists() {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
        // The file is private from its creation and appears whole, and of two first starts one wins.
        let mut file = tempfile::NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
        writeln!(file, "{}", hex::encode(secret))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => return Err(lost.error.into()),
            _ => {}
        }
    }
    ensure!(path.metadata()?.permissions().mode() & 0o077 == 0, "other users have access to it; run chmod 600 on it");
    let token = std::fs::read_to_string(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "the file is empty; remove it to get a new token");
    Ok(token)
}
