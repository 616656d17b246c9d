//! Finds the daemon, and the token to show it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rankwise::{Client, ConnectOptions, ErrorKind};
pub(crate) use rankwise_api::duration;
use rankwise_proto::reason;

use crate::environment::variable;
use crate::identity;
use crate::settings::{Settings, Token, read_token};

const MIN_TIME_FOR_RETRY: Duration = Duration::from_millis(400);

#[derive(Debug, thiserror::Error)]
#[error("rankwised at {address} did not answer within {timeout:.1?}")]
pub(crate) struct Silence {
    address: String,
    timeout: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Daemon {
    /// The daemon's address, or several with commas between [default: that in client.toml, or
    /// 127.0.0.1:7447]
    #[arg(long, global = true, value_name = "ADDR", env = "RANKWISE_SERVER")]
    server: Option<String>,
    /// A file with your token [default: RANKWISE_TOKEN, RANKWISE_ADMIN_TOKEN, that in client.toml,
    /// or that of a daemon on this host]
    #[arg(long, global = true, value_name = "FILE", env = "RANKWISE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// The certificates to check an https:// address against, in PEM [default: those in
    /// client.toml, or the system's]
    #[arg(long, global = true, value_name = "FILE", env = "RANKWISE_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// With a scheduler's or an admin's token: act for this user
    #[arg(long, global = true, value_name = "USER")]
    for_user: Option<String>,
    /// Give up on the daemon after this long, such as 2.5 (seconds) or 500ms
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// Read when first needed, so that a fault in them stops no command that needs no daemon.
    #[arg(skip)]
    settings: OnceLock<Result<Settings, String>>,
}

impl Daemon {
    /// Makes calls that write nothing.
    pub(crate) fn read<T>(
        &self,
        calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        block_on(self.make(false, calls))?
    }

    /// Like [`Self::read`], but gives up after `timeout` in all, unless the user gave a timeout.
    /// Until then it calls again whenever a busy daemon asks for that.
    pub(crate) fn read_within<T>(
        &self,
        timeout: Duration,
        calls: impl AsyncFn(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        let timeout = self.timeout.unwrap_or(timeout);
        let started = Instant::now();
        let retrying = async |client: &Client| loop {
            let answer = calls(client).await;
            let asked = answer
                .as_ref()
                .err()
                .filter(|error| error.is_busy())
                .and_then(rankwise::Error::retry_after);
            match asked.and_then(|asked| {
                pause_before_retry(asked, timeout.saturating_sub(started.elapsed()))
            }) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return answer,
            }
        };
        self.within(timeout, self.make(false, retrying))
    }

    /// Like [`Self::write`], but gives up after `timeout` in all.
    pub(crate) fn write_within<T>(
        &self,
        timeout: Duration,
        calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        self.within(timeout, self.make(true, calls))
    }

    fn within<T>(&self, timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = block_on(async { tokio::time::timeout(timeout, work).await })?;
        answer.map_err(|_| Silence { address: self.address().into(), timeout })?
    }

    pub(crate) fn write<T>(
        &self,
        calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        block_on(self.make(true, calls))?
    }

    /// For many calls on one connection, with work of the command's own between them.
    pub(crate) fn session<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        block_on(async { work(&self.connect(false).await?.0).await })?
    }

    pub(crate) fn address(&self) -> &str {
        let given = self.server.as_deref().filter(|address| !address.is_empty());
        given
            .or_else(|| self.settings().ok()?.server.as_deref())
            .unwrap_or(rankwise_proto::DEFAULT_ADDRESS)
    }

    fn settings(&self) -> Result<&Settings> {
        let loaded =
            self.settings.get_or_init(|| Settings::load().map_err(|error| format!("{error:#}")));
        loaded.as_ref().map_err(|cause| anyhow!("{cause}"))
    }

    async fn make<T>(
        &self,
        writes: bool,
        calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        let (client, token) = self.connect(writes).await?;
        calls(&client).await.map_err(|error| match error.kind() {
            ErrorKind::Unauthenticated => anyhow!("{error}; {token}"),
            _ if error.reason() == reason::OTHER_KEY => {
                anyhow!("{error}, or you can copy rankwise/key from the data folder that wrote it")
            }
            // To a plain client, a TLS server looks like one that hangs up.
            _ if error.reason() == reason::CONNECTION_LOST
                && !self.address().contains("https://") =>
            {
                anyhow!("{error}; if it serves TLS, start its address with https://")
            }
            _ => error.into(),
        })
    }

    /// With what to say of its token, should that be refused.
    async fn connect(&self, writes: bool) -> Result<(Client, String)> {
        let settings = self.settings()?;
        let address = self.address();
        let mut options = ConnectOptions::default();
        if let Some(path) = self.ca_file.as_ref().or(settings.ca_file.as_ref()) {
            options.authorities = Some(
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
        let connecting = tokio::time::timeout(
            self.timeout.unwrap_or(Duration::MAX),
            Client::connect_with(address, &options),
        );
        let mut client =
            connecting.await.with_context(|| format!("cannot reach rankwised at {address}"))??;
        if let Some(timeout) = self.timeout {
            client = client.with_timeout(timeout);
        }
        if let Some(login) = identity::login() {
            client = client.with_login(&login)?;
        }
        let (mut client, token) = self.with_token(client, settings).await?;
        if let Some(user) = &self.for_user {
            client = client.for_user(user)?;
        }
        // Only a user's write can need the key, and an admin's home may not be there to make one
        // in.
        if writes && client.who_am_i().await.is_ok_and(|known| known.shared) {
            client = client.with_key(&identity::key()?)?;
        }
        Ok((client, token))
    }

    async fn with_token(&self, client: Client, settings: &Settings) -> Result<(Client, String)> {
        let showing = |token: &str, source: &dyn std::fmt::Display| {
            let shown =
                client.clone().with_token(token).with_context(|| format!("cannot use {source}"))?;
            Ok((shown, format!("it was taken from {source}")))
        };
        if let Some(path) = &self.token_file {
            return showing(&read_token(path)?, &path.display());
        }
        if let Some((token, name)) = ["RANKWISE_TOKEN", "RANKWISE_ADMIN_TOKEN"]
            .into_iter()
            .find_map(|name| Some((variable(name)?, name)))
        {
            return showing(&token, &name);
        }
        // This host's token is never offered to another host. It may be left from another daemon,
        // so it is tried first.
        let own =
            dirs::data_local_dir().map(|folder| folder.join(rankwise_proto::ADMIN_TOKEN_PATH));
        if let Some(path) =
            own.filter(|path| addresses(self.address()).all(is_this_host) && path.exists())
        {
            let admin = showing(&read_token(&path)?, &path.display())?;
            if !admin
                .0
                .who_am_i()
                .await
                .is_err_and(|error| error.kind() == ErrorKind::Unauthenticated)
            {
                return Ok(admin);
            }
        }
        // Nor does a configured token go to any daemon but the configured ones.
        let configured = settings.server.as_deref().unwrap_or(rankwise_proto::DEFAULT_ADDRESS);
        let is_configured = addresses(self.address())
            .all(|address| addresses(configured).any(|known| known == address));
        match &settings.token {
            None => Ok((client, "set RANKWISE_TOKEN or pass --token-file".into())),
            Some(_) if !is_configured => Ok((
                client,
                format!("the token in client.toml goes only to {configured}, so pass --token-file"),
            )),
            Some(Token::Given(secret)) => showing(secret, &"client.toml"),
            Some(Token::File(path)) => showing(&read_token(path)?, &"client.toml"),
            Some(Token::Munge(socket)) => {
                Ok((client.with_munge(socket), "client.toml names a munge_socket".into()))
            }
        }
    }
}

pub(crate) fn addresses(list: &str) -> impl Iterator<Item = &str> {
    let listed = list
        .split(|c: char| c.is_whitespace() || ",;".contains(c))
        .filter(|address| !address.is_empty());
    listed.map(|address| address.trim_start_matches("http://").trim_end_matches('/'))
}

/// `None` if too little time is `left`.
///
/// The daemon rounds up to whole seconds, so a share of what it `asked` will often do. A random
/// share keeps the jobs that were refused together from coming back together.
fn pause_before_retry(asked: Duration, left: Duration) -> Option<Duration> {
    let random = f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX);
    (left >= MIN_TIME_FOR_RETRY).then(|| asked.min(left / 2).mul_f64(0.25 + 0.75 * random))
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Dropping it would wait for a name look-up that has hung.
    runtime.shutdown_background();
    Ok(outcome)
}

fn is_this_host(address: &str) -> bool {
    let Ok(url) = address.parse::<tonic::transport::Uri>() else { return false };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_host_gets_its_token() {
        for local in
            ["127.0.0.1:7447", "localhost:1", "http://[::1]:7447", "http://localhost:7447/"]
        {
            assert!(super::is_this_host(local), "{local}");
        }
        for other in
            ["example.org:7447", "localhost.example.org:1", "http://localhost@example.org:1", ""]
        {
            assert!(!super::is_this_host(other), "{other}");
        }
    }
}
