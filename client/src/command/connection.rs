//! Finds the daemon, and the token for a write.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rankwise::{Client, ErrorKind};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Daemon {
    /// The daemon's address
    #[arg(long, global = true, value_name = "ADDR", env = "RANKWISE_SERVER", default_value = rankwise_proto::DEFAULT_ADDRESS, value_parser = address)]
    server: String,
    /// A file with the token for writes [default: RANKWISE_ADMIN_TOKEN, or the token of a daemon on this host]
    #[arg(long, global = true, value_name = "FILE", env = "RANKWISE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Give up on the daemon after this long, such as 2.5 (seconds) or 500ms
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

/// A variable that is set but empty counts as absent.
fn address(text: &str) -> Result<String> {
    Ok(if text.is_empty() { rankwise_proto::DEFAULT_ADDRESS } else { text }.into())
}

/// Seconds, or a number with a unit.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    Ok(match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}

impl Daemon {
    /// Makes calls that need no token.
    pub(crate) fn read<T>(&self, calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>) -> Result<T> {
        Ok(self.with(None, calls)??)
    }

    /// Like [`Self::read`], but gives up after `patience` in all, unless the user gave a timeout.
    pub(crate) fn read_within<T>(
        &self,
        patience: Duration,
        calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>,
    ) -> Result<T> {
        let patience = self.timeout.unwrap_or(patience);
        let answer = block_on(async {
            tokio::time::timeout(patience, async { Ok(calls(&self.connect(None).await?).await?) }).await
        })?;
        answer.map_err(|_| anyhow::anyhow!("rankwised at {} did not answer within {patience:.1?}", self.server))?
    }

    pub(crate) fn write<T>(&self, calls: impl AsyncFnOnce(&Client) -> Result<T, rankwise::Error>) -> Result<T> {
        self.with(self.token()?, calls)?.map_err(|error| match error.kind() {
            ErrorKind::Unauthenticated => anyhow::anyhow!("{error}; set RANKWISE_ADMIN_TOKEN or pass --token-file"),
            _ => error.into(),
        })
    }

    pub(crate) fn address(&self) -> &str {
        &self.server
    }

    fn with<T>(&self, token: Option<String>, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        block_on(async { Ok(calls(&self.connect(token).await?).await) })?
    }

    async fn connect(&self, token: Option<String>) -> Result<Client> {
        let connecting = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), Client::connect(&self.server));
        let mut client = connecting.await.with_context(|| format!("cannot reach rankwised at {}", self.server))??;
        if let Some(token) = token {
            client = client.with_token(&token)?;
        }
        Ok(if let Some(timeout) = self.timeout { client.with_timeout(timeout) } else { client })
    }

    fn token(&self) -> Result<Option<String>> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path)
                .map(Some)
                .with_context(|| format!("cannot read the token in {}", path.display()))
        };
        if let Some(path) = &self.token_file {
            return read(path);
        }
        if let Some(token) = std::env::var("RANKWISE_ADMIN_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
            return Ok(Some(token));
        }
        // This host's token is never offered to another host.
        let own = dirs::data_local_dir().map(|folder| folder.join(rankwise_proto::ADMIN_TOKEN_PATH));
        own.filter(|path| is_this_host(&self.server) && path.exists()).as_ref().map_or(Ok(None), read)
    }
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
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_host_gets_its_token() {
        for local in ["127.0.0.1:7447", "localhost:1", "http://[::1]:7447", "http://localhost:7447/"] {
            assert!(super::is_this_host(local), "{local}");
        }
        for other in ["example.org:7447", "localhost.example.org:1", "http://localhost@example.org:1", ""] {
            assert!(!super::is_this_host(other), "{other}");
        }
    }
}
