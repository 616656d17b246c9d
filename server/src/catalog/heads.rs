//! The newest version of every name.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rankwise_proto::v1;

use crate::store::Change;

/// By kind, then name.
#[derive(Default)]
pub(super) struct Heads(BTreeMap<String, BTreeMap<String, Head>>);

#[derive(Default)]
pub(super) struct Head {
    pub(super) version: v1::Version,
    /// Once it is used, if its kind stays loaded.
    pub(super) document: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Heads {
    pub(super) fn of(&self, kind: &str) -> &BTreeMap<String, Head> {
        static NONE: BTreeMap<String, Head> = BTreeMap::new();
        self.0.get(kind).unwrap_or(&NONE)
    }

    pub(super) fn note(&mut self, Change { kind, version }: Change) {
        let head = self.0.entry(kind).or_default().entry(version.name.clone()).or_default();
        if version.version > head.version.version {
            *head = Head { version, document: OnceLock::new() };
        }
    }
}
