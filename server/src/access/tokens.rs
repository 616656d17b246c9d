//! The daemon's copy of the stored tokens, which holds no secret.

use std::collections::{BTreeMap, HashMap};

use parking_lot::RwLock;
use rankwise_proto::v1::TokenRecord;
use sha2::{Digest as _, Sha256};

use crate::error::{Kind, Result};
use crate::time;

/// Lets a scanner, and the daemon itself, tell a secret when it sees one.
pub(crate) const SECRET_PREFIX: &str = "rw_";

pub(crate) type Digest = [u8; 32];

/// A secret is 256 random bits, so a slow hash would add nothing.
pub(crate) fn digest(secret: &str) -> Digest {
    Sha256::digest(secret).into()
}

pub(crate) fn new_secret() -> String {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).expect("the system has random bytes");
    format!("{SECRET_PREFIX}{}", hex::encode(secret))
}

#[derive(Default)]
pub(crate) struct Tokens(RwLock<Index>);

#[derive(Default)]
struct Index {
    /// With its version; no record once it is revoked.
    by_name: BTreeMap<String, (u32, Option<TokenRecord>)>,
    names: HashMap<Vec<u8>, String>,
}

impl Tokens {
    /// Takes note of a version, unless a later one is known.
    pub(crate) fn note(&self, name: &str, version: u32, record: Option<TokenRecord>) {
        let Index { by_name, names } = &mut *self.0.write();
        let known = by_name.entry(name.into()).or_default();
        if version > known.0 {
            known.1.iter().for_each(|old| drop(names.remove(&old.sha256)));
            names.extend(record.iter().map(|new| (new.sha256.clone(), name.into())));
            *known = (version, record);
        }
    }

    pub(crate) fn clear(&self) {
        *self.0.write() = Index::default();
    }

    /// With its version.
    pub(crate) fn named(&self, name: &str) -> Option<(u32, TokenRecord)> {
        let (version, record) = self.0.read().by_name.get(name)?.clone();
        Some((version, record?))
    }

    /// Whether a user has a token of their own.
    pub(crate) fn has_user(&self, user: &str) -> bool {
        let index = self.0.read();
        index
            .by_name
            .values()
            .filter_map(|(_, record)| record.as_ref())
            .any(|record| record.user == user)
    }

    /// The name and record of the token with this secret, if it is valid now.
    pub(super) fn holder(&self, digest: &Digest) -> Result<(String, TokenRecord)> {
        let index = self.0.read();
        let found = index
            .names
            .get(digest.as_slice())
            .and_then(|name| Some((name, index.by_name[name].1.as_ref()?)));
        let (name, record) = found
            .ok_or_else(|| Kind::Unauthenticated.because("the token is unknown or revoked"))?;
        match record.expires_ms.filter(|&end| end <= time::now_ms()) {
            Some(end) => Err(Kind::Unauthenticated
                .because(format!("the token \"{name}\" expired at {}", time::to_text(end)))),
            None => Ok((name.clone(), record.clone())),
        }
    }
}
