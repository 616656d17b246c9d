//! Immutable versions of named documents, in Postgres or SQLite. The same SQL runs on both.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use rankwise_proto::v1;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, Executor, Row, SqlSafeStr};

use crate::auth::data_path;

/// In order. A released one is never edited: its checksum is in every store that ran it.
const MIGRATIONS: [(&str, &str); 1] = [("documents", include_str!("../../migrations/0001_documents.sql"))];

const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

pub(crate) struct Store {
    pool: AnyPool,
}

/// What a version holds.
pub(crate) struct Content {
    pub(crate) encoding: String,
    pub(crate) bytes: Vec<u8>,
}

/// One write, without its content.
pub(crate) struct Change {
    pub(crate) revision: i64,
    pub(crate) kind: String,
    pub(crate) version: v1::Version,
}

impl Store {
    /// Connects, and brings the schema up to date. With no URL the store is a file in the user's data folder.
    pub(crate) async fn open(url: Option<&str>) -> anyhow::Result<Self> {
        let (url, shown) = match url.map(|url| (url, url.split_once(':'))) {
            None => sqlite_file(&data_path("rankwise/store.db")?.to_string_lossy()),
            Some((_, Some(("sqlite", path)))) => match path.trim_start_matches("//") {
                "" | ":memory:" => bail!("a SQLite store needs a file, as in sqlite://store.db"),
                _ => sqlite_file(path.strip_prefix("//").unwrap_or(path)),
            },
            // The URL may hold a password, so it is never shown.
            Some((url, Some(("postgres" | "postgresql", _)))) => (url.into(), "Postgres".into()),
            Some(_) => bail!("the database URL must start with postgres:// or sqlite://"),
        };
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
        let options = options.after_connect(|connection, _| {
            Box::pin(async move {
                if connection.backend_name() == "SQLite" {
                    connection.execute(SQLITE_SETTINGS).await?;
                }
                Ok(())
            })
        });
        // A pool retries until it times out, and then no longer knows why.
        let failed = |error: sqlx::Error| anyhow::anyhow!("cannot open the store in {shown}: {error}");
        AnyConnection::connect(&url).await.map_err(failed)?.close().await.map_err(failed)?;
        let pool = options.connect(&url).await.map_err(failed)?;

        let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        };
        let migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
        migrator.run(&pool).await.with_context(|| format!("cannot migrate the store in {shown}"))?;
        tracing::info!("the store is in {shown}");
        Ok(Self { pool })
    }

    /// Writes the next version of a name, durably. No `content` deletes the name.
    ///
    /// `allow` sees the newest version, if the name is there. If it says no, that version comes back.
    pub(crate) async fn append(
        &self,
        (kind, name): (&str, &str),
        author: &str,
        summary: &str,
        content: Option<Content>,
        allow: impl FnOnce(Option<u32>) -> bool,
    ) -> sqlx::Result<Result<Change, Option<u32>>> {
        let mut transaction = self.pool.begin().await?;
        // Writing first takes the lock that orders writers. On SQLite, reading first would fail under contention.
        let tick = sqlx::query_scalar("UPDATE clock SET revision = revision + 1 RETURNING revision");
        let revision: i64 = tick.fetch_one(&mut *transaction).await?;
        let newest =
            "SELECT version, deleted FROM documents WHERE kind = $1 AND name = $2 ORDER BY version DESC LIMIT 1";
        let newest = sqlx::query_as(newest).bind(kind).bind(name).fetch_optional(&mut *transaction).await?;
        let (last, absent): (i64, i64) = newest.unwrap_or((0, 1));
        let deleted = content.is_none();
        let newest = (absent == 0).then_some(last as u32);
        if !allow(newest) {
            return Ok(Err(newest));
        }
        let Content { encoding, bytes } = content.unwrap_or(Content { encoding: String::new(), bytes: Vec::new() });
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let insert = sqlx::query(
            "INSERT INTO documents (kind, name, version, revision, created_ms, author, deleted, summary, encoding, content)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             RETURNING kind, name, version, revision, created_ms, author, deleted, summary",
        );
        let insert = insert.bind(kind).bind(name).bind(last + 1).bind(revision).bind(now).bind(author);
        let insert = insert.bind(i64::from(deleted)).bind(summary).bind(encoding).bind(bytes);
        let written = change(&insert.fetch_one(&mut *transaction).await?)?;
        transaction.commit().await?;
        Ok(Ok(written))
    }

    /// `None` if there is no such version, or it is a deletion.
    pub(crate) async fn content(&self, (kind, name): (&str, &str), version: u32) -> sqlx::Result<Option<Content>> {
        let query =
            "SELECT encoding, content FROM documents WHERE kind = $1 AND name = $2 AND version = $3 AND deleted = 0";
        let row =
            sqlx::query_as(query).bind(kind).bind(name).bind(i64::from(version)).fetch_optional(&self.pool).await?;
        Ok(row.map(|(encoding, bytes)| Content { encoding, bytes }))
    }

    /// Up to `limit` versions of a name below `before`, from the newest down.
    pub(crate) async fn history(
        &self,
        (kind, name): (&str, &str),
        before: u32,
        limit: usize,
    ) -> sqlx::Result<Vec<Change>> {
        let query = sqlx::query(
            "SELECT kind, name, version, revision, created_ms, author, deleted, summary FROM documents
             WHERE kind = $1 AND name = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
        );
        let rows = query.bind(kind).bind(name).bind(i64::from(before)).bind(limit as i64).fetch_all(&self.pool).await?;
        rows.iter().map(change).collect()
    }

    /// The newest version of each name that was written after `revision`.
    pub(crate) async fn changes_since(&self, revision: i64) -> sqlx::Result<Vec<Change>> {
        let query = sqlx::query(
            "SELECT kind, name, version, revision, created_ms, author, deleted, summary FROM documents
             WHERE revision IN (SELECT MAX(revision) FROM documents WHERE revision > $1 GROUP BY kind, name)",
        );
        query.bind(revision).fetch_all(&self.pool).await?.iter().map(change).collect()
    }
}

/// The URL of a file, and its name for messages.
fn sqlite_file(path: &str) -> (String, String) {
    let path = path.strip_suffix("?mode=rwc").unwrap_or(path);
    let escaped = percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
    (format!("sqlite:{escaped}?mode=rwc"), path.into())
}

fn change(row: &AnyRow) -> sqlx::Result<Change> {
    let created = UNIX_EPOCH + Duration::from_millis(row.try_get::<i64, _>("created_ms")? as u64);
    let version = v1::Version {
        name: row.try_get("name")?,
        version: row.try_get::<i64, _>("version")? as u32,
        created: humantime::format_rfc3339_millis(created).to_string(),
        author: row.try_get("author")?,
        deleted: row.try_get::<i64, _>("deleted")? != 0,
        summary: row.try_get("summary")?,
    };
    Ok(Change { revision: row.try_get("revision")?, kind: row.try_get("kind")?, version })
}
