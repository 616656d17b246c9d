//! All writes in their order: the audit log, backups and restores.

use rankwise_proto::v1;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::documents::{NewRow, has_token_ended, insert, last_version, tick, version};
use super::{Author, Content, Store};
use crate::time;

/// The kind of the entry that a restore leaves of itself.
pub(crate) const RESTORE_KIND: &str = "restore";

/// What a write must have. An empty field lets all through.
pub(crate) struct AuditFilter {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) author: String,
    pub(crate) token: String,
}

/// A checked record of a backup.
pub(crate) struct Restorable {
    pub(crate) kind: String,
    pub(crate) version: v1::Version,
    pub(crate) created_ms: i64,
    pub(crate) author: Author,
    pub(crate) content: Content,
}

/// Why the records were not restored.
pub(crate) enum Clash {
    OtherWrite(String),
    Gap(String),
    TokenEnded,
}

fn entry(row: &AnyRow) -> sqlx::Result<v1::AuditEntry> {
    Ok(v1::AuditEntry {
        revision: row.try_get::<i64, _>("revision")? as u64,
        kind: row.try_get("kind")?,
        version: Some(version(row)?),
        token: row.try_get("token")?,
        peer: row.try_get("peer")?,
        request_id: row.try_get("request_id")?,
    })
}

/// Whether the store has this very write; `None` if it has no such version. The content may since
/// have been erased.
async fn has(transaction: &mut AnyConnection, record: &Restorable) -> sqlx::Result<Option<bool>> {
    let query = "SELECT created_ms, request_id FROM documents WHERE kind = $1 AND name = $2 AND \
        version = $3";
    let query = sqlx::query_as(query)
        .bind(&record.kind)
        .bind(&record.version.name)
        .bind(i64::from(record.version.version));
    let row: Option<(i64, String)> = query.fetch_optional(transaction).await?;
    Ok(row.map(|(created_ms, request_id)| {
        created_ms == record.created_ms && request_id == record.author.request_id
    }))
}

impl Store {
    /// Up to `limit` writes below a revision, from the newest down.
    pub(crate) async fn audit_log(
        &self,
        filter: &AuditFilter,
        before: i64,
        limit: usize,
    ) -> sqlx::Result<Vec<v1::AuditEntry>> {
        let query = sqlx::query(
            "SELECT revision, kind, name, version, created_ms, author, deleted, summary, token, peer, request_id
             FROM documents WHERE revision < $1 AND $3 IN ('', kind) AND $4 IN ('', name) AND $5 IN ('', author)
             AND $6 IN ('', token) ORDER BY revision DESC LIMIT $2",
        );
        let AuditFilter { kind, name, author, token } = filter;
        let query =
            query.bind(before).bind(limit as i64).bind(kind).bind(name).bind(author).bind(token);
        self.while_reachable(query.fetch_all(&self.pool())).await?.iter().map(entry).collect()
    }

    /// The revision and size of up to `limit` writes after a revision.
    pub(crate) async fn sizes_after(
        &self,
        after: i64,
        limit: usize,
    ) -> sqlx::Result<Vec<(i64, i64)>> {
        let query = "SELECT revision, CAST(LENGTH(content) AS BIGINT) FROM documents WHERE \
            revision > $1 ORDER BY revision LIMIT $2";
        self.while_reachable(
            sqlx::query_as(query).bind(after).bind(limit as i64).fetch_all(&self.pool()),
        )
        .await
    }

    /// The writes after one revision, up to and with another.
    pub(crate) async fn records(
        &self,
        after: i64,
        last: i64,
    ) -> sqlx::Result<Vec<v1::BackupRecord>> {
        let query = sqlx::query(
            "SELECT revision, kind, name, version, created_ms, author, deleted, summary, token, peer, request_id,
                    key_hash, encoding, content FROM documents WHERE revision > $1 AND revision <= $2 ORDER BY revision",
        );
        let record = |row: AnyRow| {
            Ok(v1::BackupRecord {
                entry: Some(entry(&row)?),
                encoding: row.try_get("encoding")?,
                stored: row.try_get("content")?,
                key_hash: row.try_get("key_hash")?,
            })
        };
        self.while_reachable(query.bind(after).bind(last).fetch_all(&self.pool()))
            .await?
            .into_iter()
            .map(record)
            .collect()
    }

    /// Adds the records that are missing, all or none. With no `admin` it only looks, and so cannot
    /// see a gap.
    pub(crate) async fn restore(
        &self,
        records: Vec<Restorable>,
        admin: Option<&Author>,
    ) -> sqlx::Result<Result<v1::Restored, Clash>> {
        self.writing(async {
            let mut transaction = self.pool().begin().await?;
            let mut counts = v1::Restored::default();
            let mut revision = tick(&mut transaction).await?;
            if let Some(author) = admin
                && has_token_ended(&mut transaction, author).await?
            {
                return Ok(Err(Clash::TokenEnded));
            }
            for record in records {
                let named =
                    format!("{} {}@{}", record.kind, record.version.name, record.version.version);
                match has(&mut transaction, &record).await? {
                    Some(true) => counts.present += 1,
                    Some(false) => return Ok(Err(Clash::OtherWrite(named))),
                    None if admin.is_none() => counts.added += 1,
                    None => {
                        let Restorable { kind, version, created_ms, author, content } = record;
                        if last_version(&mut transaction, &kind, &version.name).await?.0 + 1
                            != version.version
                        {
                            return Ok(Err(Clash::Gap(named)));
                        }
                        insert(
                            &mut transaction,
                            revision,
                            NewRow {
                                kind: &kind,
                                version: &version,
                                created_ms,
                                author: &author,
                                content,
                            },
                        )
                        .await?;
                        revision = tick(&mut transaction).await?;
                        counts.added += 1;
                    }
                }
            }
            if counts.added > 0
                && let Some(author) = admin
            {
                let summary =
                    format!("added {}", rankwise_api::counted(counts.added as usize, "version"));
                let version = v1::Version {
                    name: author.request_id.clone(),
                    version: 1,
                    summary,
                    ..Default::default()
                };
                let row = NewRow {
                    kind: RESTORE_KIND,
                    version: &version,
                    created_ms: time::now_ms(),
                    author,
                    content: Content::default(),
                };
                insert(&mut transaction, revision, row).await?;
                transaction.commit().await?;
            }
            Ok(Ok(counts))
        })
        .await
    }
}
