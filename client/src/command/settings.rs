//! `client.toml`: the site's in /etc/rankwise, and the user's own over it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rankwise_api::quoted;

use crate::environment::variable;

const SITE_FILE: &str = "/etc/rankwise/client.toml";

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) server: Option<String>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) token: Option<Token>,
}

pub(crate) enum Token {
    Given(String),
    File(PathBuf),
    /// The socket of a `munged`, which makes a credential for each call.
    Munge(PathBuf),
}

impl Settings {
    /// `RANKWISE_CONFIG` names another site file, which must then be there.
    pub(crate) fn load() -> Result<Self> {
        let site = variable("RANKWISE_CONFIG")
            .map(PathBuf::from)
            .or(Some(SITE_FILE.into()).filter(|path: &PathBuf| path.exists()));
        let own = dirs::config_dir()
            .map(|folder| folder.join("rankwise/client.toml"))
            .filter(|path| path.exists());
        site.into_iter().chain(own).try_fold(Self::default(), |earlier, path| {
            let Self { server, ca_file, token } =
                Self::read(&path).with_context(|| format!("cannot use {}", path.display()))?;
            // The site's token is for the site's daemons.
            let inherited =
                if server.is_none() || server == earlier.server { earlier.token } else { None };
            Ok(Self {
                server: server.or(earlier.server),
                ca_file: ca_file.or(earlier.ca_file),
                token: token.or(inherited),
            })
        })
    }

    fn read(path: &Path) -> Result<Self> {
        let given = rankwise_api::read_settings(
            &std::fs::read_to_string(path)?,
            dirs::home_dir().as_deref(),
        )?;
        let mut settings = Self::default();
        let proofs = ["token", "token_file", "munge_socket"];
        let proofs: Vec<&str> = proofs.into_iter().filter(|key| given.contains_key(*key)).collect();
        if let [first, second, ..] = proofs[..] {
            bail!("give {first} or {second}, not both");
        }
        for (key, value) in given.into_iter().filter(|(_, value)| !value.is_empty()) {
            let beside = || path.with_file_name("").join(&value);
            match key.as_str() {
                "server" | "servers" => settings.server = Some(value),
                "ca_file" => settings.ca_file = Some(beside()),
                "token_file" => settings.token = Some(Token::File(beside())),
                "munge_socket" => settings.token = Some(Token::Munge(beside())),
                "token" => settings.token = Some(Token::Given(value)),
                _ => bail!(
                    "there is no setting {}; the settings are server, token, token_file, \
                     munge_socket and ca_file",
                    quoted(&key)
                ),
            }
        }
        Ok(settings)
    }
}

pub(crate) fn read_token(path: &Path) -> Result<String> {
    std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the token in {}", path.display()))
}
