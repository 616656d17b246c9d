//! The daemon's read-only copy of the store: the newest version of every name, and the documents in use, compiled.
//!
//! A look-up of something in use touches neither the database nor the pool.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use moka::future::Cache;
use prost::Message;
use rankwise_proto::v1;
use tokio::sync::watch;

use crate::auth::Admin;
use crate::documents::Document;
use crate::error::{Error, Kind, Result};
use crate::precondition::Precondition;
use crate::reference::Reference;
use crate::store::{Change, Content, Store};

/// How soon another daemon's write shows here.
const POLL: Duration = Duration::from_millis(250);
/// The most memory in compiled documents, in KiB.
const CACHE_KIB: u64 = 2 << 20;

pub(crate) struct Catalog {
    store: Store,
    heads: RwLock<Heads>,
    compiled: Cache<(&'static str, String, u32), Compiled>,
    reachable: AtomicBool,
    /// Sent after each change to `heads`. It turns true when the daemon stops.
    changes: watch::Sender<bool>,
}

#[derive(Default)]
struct Heads {
    /// Every write up to this one is in `newest`.
    revision: i64,
    /// By kind, then name.
    newest: BTreeMap<String, BTreeMap<String, Head>>,
}

#[derive(Default)]
struct Head {
    version: v1::Version,
    /// Once it is used, if its kind stays loaded.
    document: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Heads {
    fn of<D: Document>(&self) -> &BTreeMap<String, Head> {
        static NONE: BTreeMap<String, Head> = BTreeMap::new();
        self.newest.get(D::KIND).unwrap_or(&NONE)
    }

    fn note(&mut self, Change { kind, version, .. }: Change) {
        let head = self.newest.entry(kind).or_default().entry(version.name.clone()).or_default();
        if version.version > head.version.version {
            *head = Head { version, document: OnceLock::new() };
        }
    }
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
        Self { summary: format!("as version {version}: {}", document.one_line()), ..Self::shared(document) }
    }

    fn shared(document: Arc<D>) -> Self {
        let content = Content { encoding: D::ENCODING.into(), bytes: document.to_stored().encode_to_vec() };
        Self { content, summary: document.one_line(), document }
    }
}

impl Catalog {
    /// Reads the store, and keeps following it.
    pub(crate) async fn open(store: Store) -> anyhow::Result<Arc<Self>> {
        let compiled = Cache::builder().max_capacity(CACHE_KIB).weigher(|_, compiled: &Compiled| compiled.kib).build();
        let catalog = Arc::new(Self {
            store,
            heads: RwLock::default(),
            compiled,
            reachable: true.into(),
            changes: watch::Sender::new(false),
        });
        catalog.refresh().await?;
        let follower = Arc::clone(&catalog);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(POLL).await;
                let outcome = follower.refresh().await;
                match (follower.reachable.swap(outcome.is_ok(), Ordering::Relaxed), outcome) {
                    (true, Err(error)) => tracing::warn!("lost the store: {error}"),
                    (false, Ok(())) => tracing::info!("the store is back"),
                    _ => {}
                }
            }
        });
        Ok(catalog)
    }

    /// Whether the store answered when last asked.
    pub(crate) fn is_reachable(&self) -> bool {
        self.reachable.load(Ordering::Relaxed)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<bool> {
        self.changes.subscribe()
    }

    /// Tells those who wait for changes that none will come.
    pub(crate) fn close(&self) {
        self.changes.send_replace(true);
    }

    async fn refresh(&self) -> sqlx::Result<()> {
        let known = self.heads.read().unwrap_or_else(PoisonError::into_inner).revision;
        let changes = self.store.changes_since(known).await?;
        let mut heads = self.heads.write().unwrap_or_else(PoisonError::into_inner);
        for change in changes {
            heads.revision = heads.revision.max(change.revision);
            heads.note(change);
            self.changes.send_modify(|_| {});
        }
        Ok(())
    }

    fn newest<D: Document>(&self, name: &str) -> Option<u32> {
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        heads.of::<D>().get(name).filter(|head| !head.version.deleted).map(|head| head.version.version)
    }

    /// The newest version, if that is the one asked for and it is at hand.
    fn loaded<D: Document>(&self, Reference { name, version }: Reference) -> Option<Found<D>> {
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        let head =
            heads.of::<D>().get(name).filter(|head| version.is_none_or(|asked| asked == head.version.version))?;
        let document = Arc::clone(head.document.get()?).downcast().ok()?;
        Some(Found { document, name: name.into(), version: head.version.version })
    }

    fn absent<D: Document>(&self, name: &str) -> Error {
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        match heads.of::<D>().get(name).map(|head| &head.version).filter(|head| head.deleted) {
            Some(head) => Kind::NotFound.because(format!(
                "{}; it was deleted, and {name}@{} is its last version",
                unknown::<D>(name),
                head.version - 1
            )),
            None => unknown::<D>(name),
        }
    }

    pub(crate) async fn get<D: Document>(&self, reference: Reference<'_>) -> Result<Found<D>> {
        match self.loaded(reference) {
            Some(found) => Ok(found),
            // Boxed, or every call would move this large future about.
            None => Box::pin(self.load(reference)).await,
        }
    }

    async fn load<D: Document>(&self, reference: Reference<'_>) -> Result<Found<D>> {
        let name = reference.name;
        let mut version = reference.version.or_else(|| self.newest::<D>(name));
        if version.is_none() {
            // Another daemon may have written the name since the last poll.
            self.refresh().await?;
            version = self.newest::<D>(name);
        }
        let version = version.ok_or_else(|| self.absent::<D>(name))?;
        let compiled = self.compiled.try_get_with((D::KIND, name.into(), version), self.compile::<D>(name, version));
        let document = compiled.await.map_err(Arc::unwrap_or_clone)?.document;
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(head) = heads.of::<D>().get(name).filter(|head| D::STAYS_LOADED && head.version.version == version)
        {
            head.document.get_or_init(|| Arc::clone(&document));
        }
        Ok(Found { document: document.downcast().expect("a kind has one type"), name: name.into(), version })
    }

    async fn compile<D: Document>(&self, name: &str, version: u32) -> Result<Compiled> {
        let missing = || Kind::NotFound.because(format!("{} \"{name}\" has no version {version} to read", D::NOUN));
        let Content { encoding, bytes } = self.store.content((D::KIND, name), version).await?.ok_or_else(missing)?;
        let decode = move || {
            anyhow::ensure!(encoding == D::ENCODING, "its encoding, {encoding}, is from a later release");
            Ok(Compiled::new(Arc::new(D::from_stored(D::Stored::decode(bytes.as_slice())?)?)))
        };
        // Not on the pool, where a look-up would queue behind placements. The cache runs one of these per version.
        let decoded =
            tokio::task::spawn_blocking(|| rankwise_api::on_threads(1, decode)?).await.map_err(Error::internal)?;
        decoded.map_err(|error| Error::internal(format!("cannot read {} {name}@{version}: {error}", D::NOUN)))
    }

    pub(crate) async fn put<D: Document>(
        &self,
        admin: &Admin,
        name: &str,
        encoded: Encoded<D>,
        precondition: &Precondition,
    ) -> Result<Found<D>> {
        let Encoded { document, content, summary } = encoded;
        let version = self.append::<D>(admin, name, &summary, Some(content), precondition).await?.version;
        self.compiled.insert((D::KIND, name.into(), version), Compiled::new(Arc::clone(&document))).await;
        Ok(Found { document, name: name.into(), version })
    }

    pub(crate) async fn delete<D: Document>(
        &self,
        admin: &Admin,
        name: &str,
        precondition: &Precondition,
    ) -> Result<v1::Version> {
        self.append::<D>(admin, name, "", None, precondition).await
    }

    async fn append<D: Document>(
        &self,
        admin: &Admin,
        name: &str,
        summary: &str,
        content: Option<Content>,
        precondition: &Precondition,
    ) -> Result<v1::Version> {
        let is_deletion = content.is_none();
        let allow = |newest: Option<u32>| precondition.holds(newest) && !(is_deletion && newest.is_none());
        let change = self.store.append((D::KIND, name), admin.author(), summary, content, allow).await?;
        let change = change.map_err(|newest| match newest {
            None if is_deletion => unknown::<D>(name),
            None => Kind::Stale.because(format!("nothing was written, as {}", unknown::<D>(name))),
            Some(newest) => Kind::Stale.because(format!(
                "nothing was written, as {name} is now at version {newest}, which the request did not expect"
            )),
        })?;
        let version = change.version.clone();
        let did = if version.deleted { "deleted" } else { "stored" };
        tracing::info!("{} {did} {} {name}@{}", admin.author(), D::NOUN, version.version);
        self.heads.write().unwrap_or_else(PoisonError::into_inner).note(change);
        self.changes.send_modify(|_| {});
        Ok(version)
    }

    /// The newest versions of up to `limit` names that follow `after`.
    pub(crate) fn list<D: Document>(&self, after: &str, limit: usize) -> Vec<v1::Version> {
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        let later = heads.of::<D>().range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        later.map(|(_, head)| &head.version).filter(|head| !head.deleted).take(limit).cloned().collect()
    }

    /// The newest version of `name`, or of every name if it is empty, deletions included.
    pub(crate) fn heads<D: Document>(&self, name: &str) -> Vec<v1::Version> {
        let heads = self.heads.read().unwrap_or_else(PoisonError::into_inner);
        let wanted = if name.is_empty() { Bound::Unbounded } else { Bound::Included(name) };
        heads.of::<D>().range::<str, _>((wanted, wanted)).map(|(_, head)| head.version.clone()).collect()
    }

    /// Up to `limit` versions below `before`, from the newest down.
    pub(crate) async fn history<D: Document>(&self, name: &str, before: u32, limit: usize) -> Result<Vec<v1::Version>> {
        match self.store.history((D::KIND, name), before, limit).await? {
            changes if changes.is_empty() => Err(unknown::<D>(name)),
            changes => Ok(changes.into_iter().map(|change| change.version).collect()),
        }
    }
}

fn unknown<D: Document>(name: &str) -> Error {
    Kind::NotFound.because(format!("no {} is named \"{name}\"", D::NOUN))
}
