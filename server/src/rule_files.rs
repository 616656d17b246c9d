//! Exported rule files, each made once.

use std::sync::Arc;

use axum::body::Bytes;
use moka::future::Cache;
use parking_lot::RwLock;
use rankwise_api::Control;
use rankwise_api::rules::Target;

use crate::documents::TaggedRules;
use crate::error::{Error, Result};
use crate::pool::Pool;

const MAX_BYTES: u64 = 256 << 20;

/// The digests of a set and its base, and what is made of them.
type Key = (u64, Option<u64>, Target);

pub(crate) struct RuleFiles {
    /// Refusals are kept too, as they can take as long.
    all: Cache<Key, Result<Bytes>>,
    /// Jobs that start together ask for the same file, and here they get it without the cache's
    /// bookkeeping.
    last: RwLock<Option<(Key, Bytes)>>,
}

impl RuleFiles {
    pub(crate) fn new() -> Self {
        let weight =
            |_: &Key, file: &Result<Bytes>| file.as_ref().map_or(0, Bytes::len) as u32 + 1024;
        Self {
            all: Cache::builder().max_capacity(MAX_BYTES).weigher(weight).build(),
            last: RwLock::default(),
        }
    }

    pub(crate) async fn get(
        &self,
        set: Arc<TaggedRules>,
        base: Option<Arc<TaggedRules>>,
        target: Target,
        pool: &Pool,
    ) -> Result<Bytes> {
        let key = (set.digest, base.as_ref().map(|base| base.digest), target);
        if let Some((_, file)) = self.last.read().as_ref().filter(|last| last.0 == key) {
            return Ok(file.clone());
        }
        let export = move |control: &Control| {
            let base = base.as_ref().map(|base| &base.rules);
            // A shortage may pass, so it is not kept.
            set.rules.claim_analysis(base, target.max_comm_size, control)?;
            Ok(set.rules.export(&target, base).map(Bytes::from).map_err(Error::from))
        };
        let made = Box::pin(self.all.try_get_with(key, pool.run(Arc::default(), export))).await;
        let file = made.map_err(Arc::unwrap_or_clone)??;
        *self.last.write() = Some((key, file.clone()));
        Ok(file)
    }
}
