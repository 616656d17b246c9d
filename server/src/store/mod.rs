//! The database, which is Postgres or SQLite. The same SQL runs on both.

mod archive;
mod counts;
mod documents;
mod placements;
mod quotas;

use std::time::Duration;

use anyhow::{Context, bail};
pub(crate) use archive::{AuditFilter, Clash, RESTORE_KIND, Restorable};
pub(crate) use counts::{Counts, QUEUE_DEPTH, SPANS, combine};
pub(crate) use documents::{Author, Change, Content, Refusal, TOKEN_KIND, Write};
use parking_lot::RwLock;
pub(crate) use placements::{Part, PlacementRow};
pub(crate) use quotas::Quotas;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, Executor, SqlSafeStr};
use tokio::sync::{Semaphore, watch};

use crate::data_folder::data_path;

/// In order. A released one is never edited: its checksum is in every store that ran it. A new one
/// only adds, so the release before keeps working beside it.
const MIGRATIONS: [(&str, &str); 3] = [
    ("documents", include_str!("../../../migrations/0001_documents.sql")),
    ("access", include_str!("../../../migrations/0002_access.sql")),
    ("statistics", include_str!("../../../migrations/0003_statistics.sql")),
];

const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// A daemon that freezes inside a write must not hold up the others for good, and a commit must be
/// on disk.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const CONNECTIONS: u32 = 8;
const CONNECT_WITHIN: Duration = Duration::from_secs(15);
/// SQLite has no lock for migrations, so of two daemons that start together one fails and tries
/// again.
const SQLITE_TRIES: u32 = 20;

pub(crate) struct Store {
    url: String,
    pool: RwLock<AnyPool>,
    reachable: watch::Sender<bool>,
    /// Writers queue for one lock anyway, and here they do so without taking the readers'
    /// connections.
    writers: Semaphore,
}

impl Store {
    /// Connects, and brings the schema up to date. With no URL the store is a file in the user's
    /// data folder.
    pub(crate) async fn open(url: Option<&str>) -> anyhow::Result<Self> {
        let (url, shown) = match url.map(|url| (url, url.split_once(':'))) {
            None => sqlite_file(&data_path("rankwise/store.db")?.to_string_lossy()),
            Some((_, Some(("sqlite", path)))) => match path.trim_start_matches("//") {
                "" | ":memory:" => bail!("a SQLite store needs a file, as in sqlite://store.db"),
                _ => sqlite_file(path.strip_prefix("//").unwrap_or(path)),
            },
            // The URL may hold a password, so it is never shown.
            Some((url, Some(("postgres" | "postgresql", _)))) => {
                (with_host(url), "Postgres".into())
            }
            Some(_) => bail!("the database URL must start with postgres:// or sqlite://"),
        };
        sqlx::any::install_default_drivers();
        let mut tries = if url.starts_with("sqlite") { SQLITE_TRIES } else { 1 };
        while let Err(error) = migrate(&url, &shown).await {
            tries -= 1;
            if tries == 0 {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(u64::from(
                10 + getrandom::u32().unwrap_or(0) % 50,
            )))
            .await;
        }
        tracing::info!("the store is in {shown}");
        Ok(Self {
            pool: pool(&url)?.into(),
            url,
            reachable: watch::Sender::new(true),
            writers: Semaphore::new(2),
        })
    }

    /// A connection outside the pool.
    pub(crate) async fn connect(&self) -> sqlx::Result<AnyConnection> {
        connect(&self.url).await
    }

    /// Whether the store answered when last asked.
    pub(crate) fn is_reachable(&self) -> bool {
        *self.reachable.borrow()
    }

    /// While the store is away every call fails at once, and so do those under way.
    pub(crate) fn set_reachable(&self, reachable: bool) {
        // After a partition the old connections may hang until TCP gives up on them.
        if let (true, Ok(fresh)) = (reachable, pool(&self.url)) {
            *self.pool.write() = fresh;
        }
        self.reachable.send_replace(reachable);
    }

    fn pool(&self) -> AnyPool {
        self.pool.read().clone()
    }

    pub(crate) async fn while_reachable<T>(
        &self,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        let mut reachable = self.reachable.subscribe();
        let lost = async { reachable.wait_for(|reachable| !reachable).await.is_ok() };
        tokio::select! {
            biased;
            _ = lost => Err(sqlx::Error::PoolClosed),
            outcome = work => outcome,
        }
    }

    async fn writing<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        self.while_reachable(async {
            let _turn = self.writers.acquire().await;
            work.await
        })
        .await
    }
}

/// libpq takes a user with no host after it to mean a socket. A URL must have a host, which `host=`
/// then overrides.
fn with_host(url: &str) -> String {
    let (start, options) = url.split_once('?').unwrap_or((url, ""));
    let has_host = options.split('&').any(|option| option.starts_with("host="));
    let socket = if has_host { "" } else { "host=/var/run/postgresql&" };
    match start.contains("@/") {
        true => format!("{}?{socket}{options}", start.replacen("@/", "@localhost/", 1)),
        false => url.into(),
    }
}

async fn configure(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let settings =
        if connection.backend_name() == "SQLite" { SQLITE_SETTINGS } else { POSTGRES_SETTINGS };
    connection.execute(settings).await.map(drop)
}

async fn connect(url: &str) -> sqlx::Result<AnyConnection> {
    let mut connection = AnyConnection::connect(url).await?;
    configure(&mut connection).await.map(|()| connection)
}

fn pool(url: &str) -> sqlx::Result<AnyPool> {
    let options =
        AnyPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(Duration::from_secs(5));
    options.after_connect(|connection, _| Box::pin(configure(connection))).connect_lazy(url)
}

async fn migrate(url: &str, shown: &str) -> anyhow::Result<()> {
    let failed = |cause: String| anyhow::anyhow!("cannot open the store in {shown}: {cause}");
    let connected = tokio::time::timeout(CONNECT_WITHIN, connect(url)).await;
    let mut connection = connected
        .map_err(|_| failed("it does not answer".into()))?
        .map_err(|error| failed(error.to_string()))?;
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    let mut migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
    // In a rolling upgrade, a later release may have been here first.
    migrator.set_ignore_missing(true);
    migrator
        .run(&mut connection)
        .await
        .with_context(|| format!("cannot migrate the store in {shown}"))?;
    Ok(connection.close().await?)
}

/// The URL of a file, and its name for messages.
fn sqlite_file(path: &str) -> (String, String) {
    let path = path.strip_suffix("?mode=rwc").unwrap_or(path);
    let escaped = percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
    (format!("sqlite:{escaped}?mode=rwc"), path.into())
}
