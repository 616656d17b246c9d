//! The daemon's read-only copy of the store: the newest version of every name, and the documents in
//! use, compiled.
//!
//! A look-up of something in use touches neither the database nor the pool.

mod follow;
mod heads;

use std::any::Any;
use std::ops::Bound;
use std::sync::Arc;

use bytesize::ByteSize;
use heads::Heads;
use moka::future::Cache;
use parking_lot::RwLock;
use prost::Message;
use rankwise_api::Control;
use rankwise_api::names::{OWNER_SIGN, Reference};
use rankwise_api::precondition::Precondition;
use rankwise_proto::{reason, v1};
use tokio::sync::{Mutex, watch};
use tracing::Instrument;

use crate::access::Tokens;
use crate::documents::Document;
use crate::error::{Error, Kind, Result};
use crate::pool::{Requester, Turns};
use crate::store::{Author, Change, Content, Quotas, Refusal, Store, TOKEN_KIND, Write};

/// A document takes several times its size while it is compiled.
const COMPILED_AT_ONCE: usize = 2;

pub(crate) struct Catalog {
    pub(crate) store: Store,
    pub(crate) tokens: Tokens,
    heads: RwLock<Heads>,
    compiled: Cache<(&'static str, String, u32), Compiled>,
    compilers: Turns,
    follower: Mutex<follow::Follower>,
    /// Sent after each change to `heads`. It turns true when the daemon stops.
    changes: watch::Sender<bool>,
}

#[derive(Clone)]
struct Compiled {
    document: Arc<dyn Any + Send + Sync>,
    kib: u32,
}

impl Compiled {
    fn new<D: Document>(document: Arc<D>) -> Self {
        Self { kib: (document.memory() / 1024 + 1) as u32, document }
    }
}

/// One version of a document.
pub(crate) struct Found<D> {
    pub(crate) document: Arc<D>,
    pub(crate) name: String,
    pub(crate) version: u32,
}

/// A document with its stored form. Making one is CPU work.
pub(crate) struct Encoded<D> {
    document: Arc<D>,
    content: Content,
    summary: String,
}

impl<D: Document> Encoded<D> {
    pub(crate) fn new(document: D) -> Self {
        Self::shared(Arc::new(document))
    }

    /// An earlier version, to be stored once more.
    pub(crate) fn again(document: Arc<D>, version: u32) -> Self {
        Self {
            summary: format!("as version {version}: {}", document.one_line()),
            ..Self::shared(document)
        }
    }

    fn shared(document: Arc<D>) -> Self {
        let content =
            Content { encoding: D::ENCODING.into(), bytes: document.to_stored().encode_to_vec() };
        Self { content, summary: document.one_line(), document }
    }
}

impl Catalog {
    /// Reads the store, and keeps following it.
    pub(crate) async fn open(store: Store, cache_bytes: u64) -> anyhow::Result<Arc<Self>> {
        let compiled = Cache::builder()
            .max_capacity(cache_bytes >> 10)
            .weigher(|_, compiled: &Compiled| compiled.kib);
        let catalog = Arc::new(Self {
            store,
            tokens: Tokens::default(),
            heads: RwLock::default(),
            compiled: compiled.support_invalidation_closures().build(),
            compilers: Turns::new(COMPILED_AT_ONCE, usize::MAX),
            follower: Mutex::default(),
            changes: watch::Sender::new(false),
        });
        catalog.refresh().await?;
        tokio::spawn(follow::follow(Arc::clone(&catalog)));
        Ok(catalog)
    }

    pub(crate) async fn cache_bytes(&self) -> u64 {
        self.compiled.run_pending_tasks().await;
        self.compiled.weighted_size() << 10
    }

    pub(crate) fn changes(&self) -> watch::Receiver<bool> {
        self.changes.subscribe()
    }

    /// Tells those who wait for changes that none will come.
    pub(crate) fn close(&self) {
        self.changes.send_replace(true);
    }

    /// `token` is the content, if the change is to a token.
    fn note(&self, heads: &mut Heads, change: Change, token: &[u8]) {
        let v1::Version { name, version, deleted, .. } = change.version.clone();
        if change.kind == TOKEN_KIND {
            let record = if deleted { None } else { v1::TokenRecord::decode(token).ok() };
            self.tokens.note(&name, version, record);
        } else if name.contains(OWNER_SIGN) && let Some(known) = heads.of(&change.kind).get(&name)
            // A version that was skipped may have been a deletion too.
            && (deleted || version > known.version.version + 1)
        {
            let erased =
                self.compiled.invalidate_entries_if(move |key, _| key.1 == name && key.2 < version);
            erased.expect("the cache was built for this");
        }
        heads.note(change);
        self.changes.send_modify(|_| {});
    }

    /// `None` if the name is unknown or deleted.
    pub(crate) fn newest<D: Document>(&self, name: &str) -> Option<u32> {
        let heads = self.heads.read();
        heads
            .of(D::KIND)
            .get(name)
            .filter(|head| !head.version.deleted)
            .map(|head| head.version.version)
    }

    pub(crate) fn last_write<D: Document>(&self, name: &str) -> Option<v1::Version> {
        self.heads.read().of(D::KIND).get(name).map(|head| head.version.clone())
    }

    /// The newest version, if that is the one asked for and it is at hand.
    fn loaded<D: Document>(&self, Reference { name, version }: Reference) -> Option<Found<D>> {
        let heads = self.heads.read();
        let head = heads
            .of(D::KIND)
            .get(name)
            .filter(|head| version.is_none_or(|asked| asked == head.version.version))?;
        let document = Arc::clone(head.document.get()?).downcast().ok()?;
        Some(Found { document, name: name.into(), version: head.version.version })
    }

    fn absent<D: Document>(&self, name: &str) -> Error {
        let heads = self.heads.read();
        let error =
            match heads.of(D::KIND).get(name).map(|head| &head.version).filter(|head| head.deleted)
            {
                Some(head) if !name.contains(OWNER_SIGN) => Kind::NotFound.because(format!(
                    "{}; it was deleted, and {name}@{} is its last version",
                    unknown(D::NOUN, name),
                    head.version - 1
                )),
                _ => unknown(D::NOUN, name),
            };
        error.with_reason(D::NOT_FOUND)
    }

    pub(crate) async fn get<D: Document>(
        self: &Arc<Self>,
        reference: Reference<'_>,
    ) -> Result<Found<D>> {
        match self.loaded(reference) {
            Some(found) => Ok(found),
            // Boxed, or every call would move this large future about.
            None => Box::pin(self.load(reference)).await,
        }
    }

    async fn load<D: Document>(self: &Arc<Self>, reference: Reference<'_>) -> Result<Found<D>> {
        let name = reference.name;
        let mut version = reference.version.or_else(|| self.newest::<D>(name));
        if version.is_none() {
            // Another daemon may have written the name since the last poll.
            self.refresh().await?;
            version = self.newest::<D>(name);
        }
        let version = version.ok_or_else(|| self.absent::<D>(name))?;
        let document = self.cached::<D>(name, version).await?.document;
        let heads = self.heads.read();
        if let Some(head) = heads
            .of(D::KIND)
            .get(name)
            .filter(|head| D::STAYS_LOADED && head.version.version == version)
        {
            head.document.get_or_init(|| Arc::clone(&document));
        }
        Ok(Found {
            document: document.downcast().expect("a kind has one type"),
            name: name.into(),
            version,
        })
    }

    async fn cached<D: Document>(self: &Arc<Self>, name: &str, version: u32) -> Result<Compiled> {
        let key = (D::KIND, name.to_owned(), version);
        if let Some(compiled) = self.compiled.get(&key).await {
            return Ok(compiled);
        }
        // Rule sets are small, and a starting job waits for them.
        let turn = if D::STAYS_LOADED {
            None
        } else {
            Some(self.compilers.take(Requester::current()).await)
        };
        // In a task, so that a caller who gives up neither wastes the work nor frees its turn
        // early.
        let catalog = Arc::clone(self);
        let compiling = async move {
            let _turn = turn;
            catalog.compiled.try_get_with(key.clone(), catalog.compile::<D>(&key.1, version)).await
        };
        tokio::spawn(compiling.in_current_span())
            .await
            .map_err(Error::internal)?
            .map_err(Arc::unwrap_or_clone)
    }

    async fn compile<D: Document>(&self, name: &str, version: u32) -> Result<Compiled> {
        let missing = || {
            Kind::NotFound
                .because(format!("{} \"{name}\" has no version {version} to read", D::NOUN))
                .with_reason(D::NOT_FOUND)
        };
        let Content { encoding, bytes } =
            self.store.content((D::KIND, name), version).await?.ok_or_else(missing)?;
        let decode = move || {
            D::decode(&encoding, &bytes, &Control::default())
                .map(|document| Compiled::new(Arc::new(document)))
        };
        // Not on the pool, where a look-up would queue behind placements. The cache runs one of
        // these per version.
        let decoded = tokio::task::spawn_blocking(|| rankwise_api::on_threads(1, decode)?)
            .await
            .map_err(Error::internal)?;
        decoded.map_err(|error| {
            Error::internal(format!("cannot read {} {name}@{version}: {error}", D::NOUN))
        })
    }

    pub(crate) async fn put<D: Document>(
        &self,
        (name, author): (&str, &Author),
        encoded: Encoded<D>,
        precondition: &Precondition,
        quotas: Option<Quotas>,
    ) -> Result<Found<D>> {
        let Encoded { document, content, summary } = encoded;
        let write = Write {
            kind: D::KIND,
            name,
            author,
            summary,
            content: Some(content),
            precondition,
            quotas,
        };
        let version = self.append(write, D::NOUN).await?.version;
        self.compiled
            .insert((D::KIND, name.into(), version), Compiled::new(Arc::clone(&document)))
            .await;
        Ok(Found { document, name: name.into(), version })
    }

    pub(crate) async fn delete<D: Document>(
        &self,
        (name, author): (&str, &Author),
        precondition: &Precondition,
    ) -> Result<v1::Version> {
        let write = Write {
            kind: D::KIND,
            name,
            author,
            summary: String::new(),
            content: None,
            precondition,
            quotas: None,
        };
        let deleted = self.append(write, D::NOUN).await;
        deleted.map_err(
            |error| if error.is_not_found() { error.with_reason(D::NOT_FOUND) } else { error },
        )
    }

    /// `noun` names the kind in messages.
    pub(crate) async fn append(&self, write: Write<'_>, noun: &str) -> Result<v1::Version> {
        let kind = write.kind;
        let name = write.name;
        let is_deletion = write.content.is_none();
        let token = match &write.content {
            Some(content) if kind == TOKEN_KIND => content.bytes.clone(),
            _ => Vec::new(),
        };
        let version = self.store.append(write).await?.map_err(|refusal| match refusal {
            Refusal::Stale(None) if is_deletion => unknown(noun, name),
            refusal => explain(refusal, noun, name),
        })?;
        let did = if version.deleted { "deleted" } else { "stored" };
        tracing::info!("{} {did} {noun} {name}@{}", version.author, version.version);
        let mut heads = self.heads.write();
        self.note(&mut heads, Change { kind: kind.into(), version: version.clone() }, &token);
        Ok(version)
    }

    /// The bytes in the profiles of a name's owner, if the author may write that name.
    pub(crate) async fn usage<D: Document>(
        &self,
        name: &str,
        author: &Author,
        quotas: Option<Quotas>,
    ) -> Result<u64> {
        self.store
            .usage((D::KIND, name), author, quotas)
            .await?
            .map_err(|refusal| explain(refusal, D::NOUN, name))
    }

    /// The newest versions of up to `limit` names that follow `after`.
    pub(crate) fn list<D: Document>(
        &self,
        after: &str,
        limit: usize,
        is_listed: impl Fn(&str) -> bool,
    ) -> Vec<v1::Version> {
        let heads = self.heads.read();
        let later = heads.of(D::KIND).range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        later
            .map(|(_, head)| &head.version)
            .filter(|head| !head.deleted && is_listed(&head.name))
            .take(limit)
            .cloned()
            .collect()
    }

    /// The newest version of `name`, or of every name if it is empty, deletions included.
    pub(crate) fn heads(&self, kind: &str, name: &str) -> Vec<v1::Version> {
        let heads = self.heads.read();
        let wanted = if name.is_empty() { Bound::Unbounded } else { Bound::Included(name) };
        heads
            .of(kind)
            .range::<str, _>((wanted, wanted))
            .map(|(_, head)| head.version.clone())
            .collect()
    }

    /// Up to `limit` versions below `before`, from the newest down.
    pub(crate) async fn history<D: Document>(
        &self,
        name: &str,
        before: u32,
        limit: usize,
    ) -> Result<Vec<v1::Version>> {
        match self.store.history((D::KIND, name), before, limit).await? {
            versions if versions.is_empty() => {
                Err(unknown(D::NOUN, name).with_reason(D::NOT_FOUND))
            }
            versions => Ok(versions),
        }
    }
}

pub(crate) fn unknown(noun: &str, name: &str) -> Error {
    Kind::NotFound.because(format!("no {noun} is named \"{name}\""))
}

pub(crate) fn token_ended() -> Error {
    Kind::Unauthenticated.because("nothing was written, as the token is now revoked or expired")
}

fn explain(refusal: Refusal, noun: &str, name: &str) -> Error {
    let over_quota =
        |cause: String| Kind::TooLarge.because(cause).with_reason(reason::QUOTA_EXCEEDED);
    match refusal {
        Refusal::Stale(None) => {
            Kind::Stale.because(format!("nothing was written, as {}", unknown(noun, name)))
        }
        Refusal::Stale(Some(newest)) => Kind::Stale.because(format!(
            "nothing was written, as {name} is now at version {newest}, which the request did not \
             expect"
        )),
        Refusal::TokenEnded => token_ended(),
        Refusal::OtherWriter(other) => Kind::Forbidden
            .because(format!(
                "{other} was written with another key or token, so this key cannot write {name}; \
                 an admin can delete it"
            ))
            .with_reason(reason::OTHER_KEY),
        Refusal::UserQuota { used, wanted, limit } => over_quota(format!(
            "{name} takes {}, and its owner has used {} of a quota of {}; deleting a profile frees \
             all its versions",
            ByteSize(wanted),
            ByteSize(used),
            ByteSize(limit)
        )),
        Refusal::TotalQuota => {
            over_quota("the room for all users' profiles, --total-quota, is used up".into())
        }
        Refusal::UserNames(limit) => over_quota(format!(
            "{name} is new, and its owner has used a quota of {}; write one of those again, even a \
             deleted one",
            rankwise_api::counted(limit as usize, "name")
        )),
        Refusal::TotalNames => over_quota(format!(
            "{name} is new, and all users together have used the names that \
                --name-quota allows"
        )),
    }
}
