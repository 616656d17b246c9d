//! The database, which is Postgres or SQLite. The same SQL runs on both.

mod archive;
mod counts;
mod documents;
mod location;
mod placements;
mod postgres_url;
mod quotas;
mod space;
mod steps;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context;
pub(crate) use archive::{AuditFilter, Clash, RESTORE_KIND, Restorable};
pub(crate) use counts::{Counts, QUEUE_DEPTH, SPANS, combine};
pub(crate) use documents::{Author, Change, Content, Refusal, TOKEN_KIND, Write};
use location::Location;
use parking_lot::RwLock;
pub(crate) use placements::{Beyond, Part, PlacementRow};
pub(crate) use quotas::Quotas;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, SqlSafeStr};
pub(crate) use steps::{STEP_KIND, StepFilter};
use tokio::sync::{Semaphore, watch};

/// In order. A released one is never edited: its checksum is in every store that ran it. A new one
/// only adds, so the release before keeps working beside it.
const MIGRATIONS: [(&str, &str); 4] = [
    ("documents", include_str!("../../../migrations/0001_documents.sql")),
    ("access", include_str!("../../../migrations/0002_access.sql")),
    ("statistics", include_str!("../../../migrations/0003_statistics.sql")),
    ("steps", include_str!("../../../migrations/0004_steps.sql")),
];

/// SQLite has no lock for migrations, so of two daemons that start together one fails and tries
/// again.
const SQLITE_TRIES: u32 = 20;

pub(crate) struct Store {
    location: Location,
    /// With the number of the host that it connects to.
    pool: RwLock<(AnyPool, usize)>,
    writable: AtomicBool,
    reachable: watch::Sender<bool>,
    /// Writers queue for one lock anyway, and here they do so without taking the readers'
    /// connections.
    writers: Semaphore,
}

impl Store {
    /// Connects, and brings the schema up to date. With no URL the store is a file in the user's
    /// data folder.
    pub(crate) async fn open(url: Option<&str>) -> anyhow::Result<Self> {
        let location = Location::new(url)?;
        sqlx::any::install_default_drivers();
        let mut tries = if location.is_file() { SQLITE_TRIES } else { 1 };
        let host = loop {
            tries -= 1;
            match migrate(&location).await {
                Ok(host) => break host,
                Err(error) if tries == 0 => return Err(error),
                Err(_) => {}
            }
            let pause = 10 + getrandom::u32().unwrap_or(0) % 50;
            tokio::time::sleep(Duration::from_millis(pause.into())).await;
        };
        tracing::info!("the store is in {}", location.name);
        Ok(Self {
            pool: (location.pool(host)?, host).into(),
            location,
            writable: true.into(),
            reachable: watch::Sender::new(true),
            writers: Semaphore::new(2),
        })
    }

    /// A connection outside the pool. If another host now takes the writes, the pool follows.
    pub(crate) async fn connect(&self) -> sqlx::Result<AnyConnection> {
        let (connection, host) = self.location.connect().await?;
        if host != self.pool.read().1 {
            tracing::warn!("the store is now on host {} of its URL", host + 1);
            *self.pool.write() = (self.location.pool(host)?, host);
        }
        Ok(connection)
    }

    /// Whether the store answered when last asked.
    pub(crate) fn is_reachable(&self) -> bool {
        *self.reachable.borrow()
    }

    /// While the store is away every call fails at once, and so do those under way.
    pub(crate) fn set_reachable(&self, reachable: bool) {
        // After a partition the old connections may hang until TCP gives up on them.
        let mut pool = self.pool.write();
        if let (true, Ok(fresh)) = (reachable, self.location.pool(pool.1)) {
            pool.0 = fresh;
        }
        drop(pool);
        self.reachable.send_replace(reachable);
    }

    fn pool(&self) -> AnyPool {
        self.pool.read().0.clone()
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
            outcome = work => outcome.inspect_err(|error| self.note_failure(error)),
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

/// Gives the number of the host that it found.
async fn migrate(location: &Location) -> anyhow::Result<usize> {
    let shown = &location.name;
    let (mut connection, host) = location.connect().await.map_err(|error| {
        let cause = error.to_string();
        // The driver sends this parameter, and has no setting to leave it out.
        let advice = match cause.contains("extra_float_digits") {
            true => "; give PgBouncer `ignore_startup_parameters = extra_float_digits`",
            false => "",
        };
        anyhow::anyhow!("cannot open the store in {shown}: {cause}{advice}")
    })?;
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
    connection.close().await?;
    Ok(host)
}
