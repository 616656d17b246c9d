//! Follows the versions of rule sets, missing none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rankwise_api::names::plain_name;
use rankwise_proto::v1;
use tokio::sync::watch::Receiver;

use crate::access::Caller;
use crate::catalog::Catalog;
use crate::documents::{Document, TaggedRules};
use crate::error::{Kind, Result};

const VERSIONS_PER_READ: u32 = 1000;

pub(crate) struct Watch {
    catalog: Arc<Catalog>,
    caller: Arc<Caller>,
    changes: Receiver<bool>,
    /// Empty for every set.
    name: String,
    /// The last version of each name that is sent or waiting.
    known: BTreeMap<String, u32>,
    waiting: VecDeque<v1::Version>,
}

impl Watch {
    pub(crate) fn start(
        catalog: Arc<Catalog>,
        caller: Arc<Caller>,
        v1::WatchRequest { name, after_version }: v1::WatchRequest,
    ) -> Result<Self> {
        if !name.is_empty() || after_version.is_some() {
            plain_name(&name, TaggedRules::NOUN)?;
        }
        let changes = catalog.changes();
        let mut watch = Self {
            catalog,
            caller,
            changes,
            name,
            known: BTreeMap::new(),
            waiting: VecDeque::new(),
        };
        match after_version {
            Some(version) => watch.known.extend([(watch.name.clone(), version)]),
            None => {
                let heads = watch.catalog.heads(TaggedRules::KIND, &watch.name);
                watch.known = heads.iter().map(|head| (head.name.clone(), head.version)).collect();
                watch.waiting = heads.into_iter().filter(|head| !head.deleted).collect();
            }
        }
        Ok(watch)
    }

    pub(crate) async fn next(&mut self) -> Result<v1::Version> {
        loop {
            self.caller.check_again(&self.catalog.tokens)?;
            if let Some(version) = self.waiting.pop_front() {
                return Ok(version);
            }
            if *self.changes.borrow_and_update() {
                return Err(Kind::Unavailable
                    .because("the daemon is stopping; watch again with after_version"));
            }
            self.catch_up().await?;
            if self.waiting.is_empty() {
                self.changes.changed().await.expect("the catalog is held here");
            }
        }
    }

    /// The catalog has only the newest version of a name. Any between are read from the store.
    async fn catch_up(&mut self) -> Result<()> {
        for head in self.catalog.heads(TaggedRules::KIND, &self.name) {
            let known = self.known.entry(head.name.clone()).or_default();
            let missed = head.version.saturating_sub(*known).min(VERSIONS_PER_READ);
            *known += missed;
            match missed {
                0 => {}
                1 => self.waiting.push_back(head),
                _ => {
                    let versions = self
                        .catalog
                        .history::<TaggedRules>(&head.name, *known + 1, missed as usize)
                        .await?;
                    self.waiting.extend(versions.into_iter().rev());
                }
            }
        }
        Ok(())
    }
}
