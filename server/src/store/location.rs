//! Where the database is, and how a connection to it is made.

use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, Connection, Executor};

use super::postgres_url;
use crate::data_folder::data_path;

const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// A daemon that freezes inside a write must not hold up the others for good, and a commit must be
/// on disk.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const CONNECTIONS: u32 = 8;
const CONNECT_WITHIN: Duration = Duration::from_secs(15);
/// With several hosts, a silent one is passed over before the whole store would count as away.
const PASS_OVER_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Location {
    /// One for each host. They may hold a password, so they are never shown.
    urls: Vec<String>,
    connect_timeout: Duration,
    /// For messages.
    pub(super) name: String,
}

impl Location {
    /// With no URL the store is a file in the user's data folder.
    pub(super) fn new(url: Option<&str>) -> anyhow::Result<Self> {
        match url.map(|url| (url, url.split_once(':'))) {
            None => Self::file(&data_path("rankwise/store.db")?.to_string_lossy()),
            Some((_, Some(("sqlite", path)))) => match path.trim_start_matches("//") {
                "" | ":memory:" => bail!("a SQLite store needs a file, as in sqlite://store.db"),
                _ => Self::file(path.strip_prefix("//").unwrap_or(path)),
            },
            Some((url, Some(("postgres" | "postgresql", _)))) => {
                let postgres_url::Servers { urls, connect_timeout } =
                    postgres_url::read(url, |name| std::env::var(name).ok())?;
                let usual = if urls.len() > 1 { PASS_OVER_AFTER } else { CONNECT_WITHIN };
                let connect_timeout = connect_timeout.unwrap_or(usual);
                Ok(Self { urls, connect_timeout, name: "Postgres".into() })
            }
            Some(_) => bail!("the database URL must start with postgres:// or sqlite://"),
        }
    }

    fn file(path: &str) -> anyhow::Result<Self> {
        let path = path.strip_suffix("?mode=rwc").unwrap_or(path);
        // SQLite would let everyone read it. Its journals get the mode of this file.
        std::fs::OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .with_context(|| format!("cannot open the store in {path}"))?;
        let escaped =
            percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
        let urls = vec![format!("sqlite:{escaped}?mode=rwc")];
        Ok(Self { urls, connect_timeout: CONNECT_WITHIN, name: path.into() })
    }

    pub(super) fn is_file(&self) -> bool {
        self.urls[0].starts_with("sqlite")
    }

    /// A connection to the first host that takes writes, with that host's number. All are asked at
    /// once, so that the silent ones cost one wait between them.
    pub(super) async fn connect(&self) -> sqlx::Result<(AnyConnection, usize)> {
        let mut tries: FuturesOrdered<_> =
            (0..self.urls.len()).map(|host| self.connect_to(host)).collect();
        let mut causes = Vec::new();
        while let Some(tried) = tries.next().await {
            match tried {
                Ok(connection) => return Ok((connection, causes.len())),
                Err(cause) if self.urls.len() == 1 => return Err(cause),
                Err(cause) => causes.push(format!("host {}: {cause}", causes.len() + 1)),
            }
        }
        Err(std::io::Error::other(causes.join("; ")).into())
    }

    async fn connect_to(&self, host: usize) -> sqlx::Result<AnyConnection> {
        let connecting = async {
            let mut connection = AnyConnection::connect(&self.urls[host]).await?;
            configure(&mut connection).await?;
            if self.urls.len() > 1 && is_read_only(&mut connection).await? {
                return Err(std::io::Error::other("it takes no writes").into());
            }
            Ok(connection)
        };
        let silent = std::io::Error::new(std::io::ErrorKind::TimedOut, "it does not answer");
        tokio::time::timeout(self.connect_timeout, connecting).await.map_err(|_| silent)?
    }

    pub(super) fn pool(&self, host: usize) -> sqlx::Result<AnyPool> {
        AnyPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(Duration::from_secs(5))
            .after_connect(|connection, _| Box::pin(configure(connection)))
            .connect_lazy(&self.urls[host])
    }
}

async fn configure(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let settings =
        if connection.backend_name() == "SQLite" { SQLITE_SETTINGS } else { POSTGRES_SETTINGS };
    connection.execute(settings).await.map(drop)
}

async fn is_read_only(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    let query = "SELECT current_setting('transaction_read_only') = 'on'";
    sqlx::query_scalar(query).fetch_one(connection).await
}
