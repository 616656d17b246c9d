//! Immutable versions of named documents.

use prost::Message;
use rankwise_api::names::OWNER_SIGN;
use rankwise_api::precondition::Precondition;
use rankwise_proto::v1;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::Store;
use super::quotas::{Quotas, count_version, tally};
use crate::time;

/// Their kind of document.
pub(crate) const TOKEN_KIND: &str = "token";

/// What a version holds. A deletion holds nothing, and has no encoding.
#[derive(Default)]
pub(crate) struct Content {
    pub(crate) encoding: String,
    pub(crate) bytes: Vec<u8>,
}

/// One write, without its content.
pub(crate) struct Change {
    pub(crate) kind: String,
    pub(crate) version: v1::Version,
}

/// Who made a write, for the audit log.
#[derive(Clone)]
pub(crate) struct Author {
    pub(crate) name: String,
    pub(crate) token: String,
    pub(crate) peer: String,
    pub(crate) request_id: String,
    /// Empty but for a job token.
    pub(crate) key_hash: String,
    /// Of the secret, if the token is a stored one.
    pub(crate) token_digest: Option<[u8; 32]>,
}

/// The next version of a name.
pub(crate) struct Write<'a> {
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
    pub(crate) author: &'a Author,
    pub(crate) summary: String,
    /// `None` deletes the name.
    pub(crate) content: Option<Content>,
    pub(crate) precondition: &'a Precondition,
    pub(crate) quotas: Option<Quotas>,
}

/// Why nothing was written.
pub(crate) enum Refusal {
    /// The author's token was revoked, or expired, while the request was under way.
    TokenEnded,
    /// The precondition does not hold of this newest version, or there is nothing to delete.
    Stale(Option<u32>),
    /// This profile of the same user was written by another holder of a key or token.
    OtherWriter(String),
    UserQuota {
        used: u64,
        wanted: u64,
        limit: u64,
    },
    TotalQuota,
    UserNames(u32),
    TotalNames,
}

/// A row as it is inserted.
pub(super) struct NewRow<'a> {
    pub(super) kind: &'a str,
    pub(super) version: &'a v1::Version,
    pub(super) created_ms: i64,
    pub(super) author: &'a Author,
    pub(super) content: Content,
}

pub(super) fn owner_of(name: &str) -> &str {
    name.split_once(OWNER_SIGN).map_or("", |(owner, _)| owner)
}

/// Starts a write with the next revision. Writing first takes the lock that orders writers; on
/// SQLite, reading first would fail under contention.
pub(super) async fn tick(transaction: &mut AnyConnection) -> sqlx::Result<i64> {
    sqlx::query_scalar("UPDATE clock SET revision = revision + 1 RETURNING revision")
        .fetch_one(transaction)
        .await
}

/// The last version of a name, or 0, and whether the name is there.
pub(super) async fn last_version(
    transaction: &mut AnyConnection,
    kind: &str,
    name: &str,
) -> sqlx::Result<(u32, bool)> {
    let query = "SELECT version, deleted FROM documents WHERE kind = $1 AND name = $2 ORDER BY \
        version DESC LIMIT 1";
    let row: Option<(i64, i64)> =
        sqlx::query_as(query).bind(kind).bind(name).fetch_optional(transaction).await?;
    Ok(row.map_or((0, false), |(version, deleted)| (version as u32, deleted == 0)))
}

pub(super) async fn insert(
    transaction: &mut AnyConnection,
    revision: i64,
    row: NewRow<'_>,
) -> sqlx::Result<()> {
    let NewRow { kind, version, created_ms, author, content } = row;
    let owner = owner_of(&version.name);
    if !owner.is_empty() {
        // Nothing else would ever give a user room again.
        let erased =
            if version.deleted { erase(transaction, kind, &version.name).await? } else { 0 };
        count_version(
            transaction,
            owner,
            content.bytes.len() as i64 - erased,
            version.version == 1,
        )
        .await?;
    }
    let query = sqlx::query(
        "INSERT INTO documents (kind, name, version, revision, created_ms, deleted, summary, encoding, content,
                                author, token, peer, request_id, key_hash, owner)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
    );
    let query = query
        .bind(kind)
        .bind(&version.name)
        .bind(i64::from(version.version))
        .bind(revision)
        .bind(created_ms);
    // Postgres takes no NUL in text, and a summary may repeat a file's words.
    let query =
        query.bind(i64::from(version.deleted)).bind(version.summary.replace('\0', "\u{fffd}"));
    let query =
        query.bind(content.encoding).bind(content.bytes).bind(&author.name).bind(&author.token);
    query
        .bind(&author.peer)
        .bind(&author.request_id)
        .bind(&author.key_hash)
        .bind(owner)
        .execute(transaction)
        .await
        .map(drop)
}

/// Empties every version of a name, and returns the bytes that they held.
async fn erase(transaction: &mut AnyConnection, kind: &str, name: &str) -> sqlx::Result<i64> {
    let sum = "SELECT CAST(COALESCE(SUM(LENGTH(content)), 0) AS BIGINT) FROM documents WHERE kind \
        = $1 AND name = $2";
    let held = sqlx::query_scalar(sum).bind(kind).bind(name).fetch_one(&mut *transaction).await?;
    let erase = "UPDATE documents SET encoding = '', content = $1 WHERE kind = $2 AND name = $3 \
        AND encoding <> ''";
    sqlx::query(erase)
        .bind(Vec::<u8>::new())
        .bind(kind)
        .bind(name)
        .execute(transaction)
        .await
        .map(|_| held)
}

/// A job token proves no login name. It may write for a user only while all that job tokens wrote
/// for them bears the same key, and may not replace what was written some other way.
async fn other_writer(
    connection: &mut AnyConnection,
    name: &str,
    author: &Author,
) -> sqlx::Result<Option<String>> {
    if author.key_hash.is_empty() {
        return Ok(None);
    }
    let query = "SELECT name FROM documents
                 WHERE owner = $1 AND encoding <> '' AND key_hash <> $2 AND (key_hash <> '' OR name = $3) LIMIT 1";
    sqlx::query_scalar(query)
        .bind(owner_of(name))
        .bind(&author.key_hash)
        .bind(name)
        .fetch_optional(connection)
        .await
}

/// Whether the author's token has stopped being valid. Under the writers' lock this is exact,
/// whichever daemon revoked it.
pub(super) async fn has_token_ended(
    transaction: &mut AnyConnection,
    author: &Author,
) -> sqlx::Result<bool> {
    let Some(digest) = author.token_digest else { return Ok(false) };
    let query =
        "SELECT content FROM documents WHERE kind = $1 AND name = $2 ORDER BY version DESC LIMIT 1";
    let query = sqlx::query_scalar(query).bind(TOKEN_KIND).bind(&author.token);
    let content: Option<Vec<u8>> = query.fetch_optional(transaction).await?;
    let record = content.and_then(|content| v1::TokenRecord::decode(&content[..]).ok());
    Ok(record.is_none_or(|record| {
        record.sha256 != digest || record.expires_ms.is_some_and(|end| end <= time::now_ms())
    }))
}

/// Why the author cannot add `wanted` bytes to a name whose last version is `last`.
async fn barred(
    connection: &mut AnyConnection,
    (name, last): (&str, u32),
    author: &Author,
    quotas: Option<Quotas>,
    wanted: Option<u64>,
) -> sqlx::Result<Option<Refusal>> {
    match (other_writer(connection, name, author).await?, quotas) {
        (None, Some(quotas)) => quotas.refusal(connection, owner_of(name), last == 0, wanted).await,
        (other, _) => Ok(other.map(Refusal::OtherWriter)),
    }
}

async fn refusal(
    transaction: &mut AnyConnection,
    write: &Write<'_>,
    (last, is_there): (u32, bool),
) -> sqlx::Result<Option<Refusal>> {
    if has_token_ended(transaction, write.author).await? {
        return Ok(Some(Refusal::TokenEnded));
    }
    let newest = is_there.then_some(last);
    if !write.precondition.holds(newest) || (write.content.is_none() && newest.is_none()) {
        return Ok(Some(Refusal::Stale(newest)));
    }
    let wanted = write.content.as_ref().map(|content| content.bytes.len() as u64);
    barred(transaction, (write.name, last), write.author, write.quotas, wanted).await
}

impl Store {
    /// Writes the next version of a name, durably.
    pub(crate) async fn append(
        &self,
        write: Write<'_>,
    ) -> sqlx::Result<Result<v1::Version, Refusal>> {
        self.writing(async {
            let mut transaction = self.pool().begin().await?;
            let revision = tick(&mut transaction).await?;
            let (last, is_there) = last_version(&mut transaction, write.kind, write.name).await?;
            if let Some(refusal) = refusal(&mut transaction, &write, (last, is_there)).await? {
                return Ok(Err(refusal));
            }
            let Write { kind, name, author, summary, content, .. } = write;
            let created_ms = time::now_ms();
            let version = v1::Version {
                name: name.into(),
                version: last + 1,
                created: time::to_text(created_ms),
                author: author.name.clone(),
                deleted: content.is_none(),
                summary,
            };
            let row = NewRow {
                kind,
                version: &version,
                created_ms,
                author,
                content: content.unwrap_or_default(),
            };
            insert(&mut transaction, revision, row).await?;
            transaction.commit().await.map(|()| Ok(version))
        })
        .await
    }

    /// The bytes in the profiles of a name's owner, if the author may write that name.
    pub(crate) async fn usage(
        &self,
        (kind, name): (&str, &str),
        author: &Author,
        quotas: Option<Quotas>,
    ) -> sqlx::Result<Result<u64, Refusal>> {
        self.while_reachable(async {
            let mut connection = self.pool().acquire().await?;
            let (last, _) = last_version(&mut connection, kind, name).await?;
            match barred(&mut connection, (name, last), author, quotas, None).await? {
                Some(refusal) => Ok(Err(refusal)),
                None => Ok(Ok(tally(&mut connection, owner_of(name)).await?.bytes)),
            }
        })
        .await
    }

    /// `None` if there is no such version, or it holds nothing.
    pub(crate) async fn content(
        &self,
        (kind, name): (&str, &str),
        version: u32,
    ) -> sqlx::Result<Option<Content>> {
        let query = "SELECT encoding, content FROM documents WHERE kind = $1 AND name = $2 AND \
            version = $3 AND encoding <> ''";
        let query = sqlx::query_as(query).bind(kind).bind(name).bind(i64::from(version));
        let row = self.while_reachable(query.fetch_optional(&self.pool())).await?;
        Ok(row.map(|(encoding, bytes)| Content { encoding, bytes }))
    }

    /// Up to `limit` versions of a name below `before`, from the newest down.
    pub(crate) async fn history(
        &self,
        (kind, name): (&str, &str),
        before: u32,
        limit: usize,
    ) -> sqlx::Result<Vec<v1::Version>> {
        let query = sqlx::query(
            "SELECT name, version, created_ms, author, deleted, summary FROM documents
             WHERE kind = $1 AND name = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
        );
        let query = query.bind(kind).bind(name).bind(i64::from(before)).bind(limit as i64);
        self.while_reachable(query.fetch_all(&self.pool())).await?.iter().map(version).collect()
    }

    /// The number of the last write.
    pub(crate) async fn revision(connection: &mut AnyConnection) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT revision FROM clock").fetch_one(connection).await
    }

    /// The newest version of each name that was written after `revision`, with the content if it is
    /// a token.
    pub(crate) async fn changes_since(
        connection: &mut AnyConnection,
        revision: i64,
    ) -> sqlx::Result<Vec<(Change, Vec<u8>)>> {
        let query = sqlx::query(
            "SELECT kind, name, version, created_ms, author, deleted, summary,
                    CASE WHEN kind = $2 THEN content ELSE $3 END AS token_record FROM documents
             WHERE revision IN (SELECT MAX(revision) FROM documents WHERE revision > $1 GROUP BY kind, name)",
        );
        let rows = query
            .bind(revision)
            .bind(TOKEN_KIND)
            .bind(Vec::<u8>::new())
            .fetch_all(connection)
            .await?;
        let change = |row: &AnyRow| {
            Ok((
                Change { kind: row.try_get("kind")?, version: version(row)? },
                row.try_get("token_record")?,
            ))
        };
        rows.iter().map(change).collect()
    }
}

pub(super) fn version(row: &AnyRow) -> sqlx::Result<v1::Version> {
    Ok(v1::Version {
        name: row.try_get("name")?,
        version: row.try_get::<i64, _>("version")? as u32,
        created: time::to_text(row.try_get("created_ms")?),
        author: row.try_get("author")?,
        deleted: row.try_get::<i64, _>("deleted")? != 0,
        summary: row.try_get("summary")?,
    })
}
