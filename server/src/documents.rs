//! The kinds of document, and the form in which each is stored.
//!
//! The store holds what an upload meant and not the upload, so a change to a file reader never
//! changes a stored version.

use prost::{Message, Name};
use rankwise_api::rules::Rules;
use rankwise_api::steps::Settings;
use rankwise_api::{Control, DescribedMachine, Error, Profile};
use rankwise_proto::{footprint, reason, v1};

/// While a document is built, it takes so many times the memory of its message.
const BUILT_COPIES: u64 = 3;

/// How the line about a profile ends if the hook recorded it. Expiry so needs to load none.
pub(crate) const BY_THE_HOOK: &str = ", recorded by the hook";

pub(crate) trait Document: Sized + Send + Sync + 'static {
    /// Its key in the store.
    const KIND: &'static str;
    /// Its name in messages.
    const NOUN: &'static str;
    /// The reason of the error for a name or a version that is not there.
    const NOT_FOUND: &'static str;
    /// The full name of `Stored`.
    const ENCODING: &'static str;
    /// Whether a newest version that is in use is kept, however full the cache.
    const STAYS_LOADED: bool = false;
    type Stored: Name + Default;

    fn to_stored(&self) -> Self::Stored;
    fn from_stored(stored: Self::Stored, control: &Control) -> Result<Self, Error>;
    fn one_line(&self) -> String;
    fn memory(&self) -> usize;

    /// Reads what the store holds.
    fn decode(encoding: &str, bytes: &[u8], control: &Control) -> anyhow::Result<Self> {
        anyhow::ensure!(
            encoding == Self::ENCODING,
            "its encoding, {}, is from a later release",
            rankwise_api::quoted(encoding)
        );
        let decoded = bytes.len() as u64 + footprint::of_protobuf::<Self::Stored>(bytes);
        control.claim(BUILT_COPIES * decoded).map_err(Error::from)?;
        Ok(Self::from_stored(Self::Stored::decode(bytes)?, control)?)
    }
}

impl Document for DescribedMachine {
    const KIND: &'static str = "machine";
    const NOUN: &'static str = "machine";
    const NOT_FOUND: &'static str = reason::MACHINE_NOT_FOUND;
    const ENCODING: &'static str = "rankwise.v1.Machine";
    type Stored = v1::Machine;

    fn to_stored(&self) -> v1::Machine {
        self.description().clone()
    }

    fn from_stored(stored: v1::Machine, control: &Control) -> Result<Self, Error> {
        Self::within(stored, control)
    }

    fn one_line(&self) -> String {
        self.summary()
    }

    fn memory(&self) -> usize {
        self.size_in_bytes()
    }
}

impl Document for Profile {
    const KIND: &'static str = "traffic";
    const NOUN: &'static str = rankwise_api::names::PROFILE;
    const NOT_FOUND: &'static str = reason::TRAFFIC_NOT_FOUND;
    const ENCODING: &'static str = "rankwise.v1.Traffic";
    type Stored = v1::Traffic;

    fn to_stored(&self) -> v1::Traffic {
        self.to_wire()
    }

    fn from_stored(stored: v1::Traffic, _: &Control) -> Result<Self, Error> {
        Self::from_wire(stored)
    }

    fn one_line(&self) -> String {
        let traffic = &self.traffic;
        let size = format!(
            "{} ranks, {} pairs, {:.0} bytes",
            traffic.rank_count(),
            traffic.pair_count(),
            traffic.total_bytes()
        );
        let line = match self.comparisons.len() {
            0 => size,
            count => format!("{size}, {}", rankwise_api::counted(count, "comparison")),
        };
        line + self.program_digest().map_or("", |_| BY_THE_HOOK)
    }

    fn memory(&self) -> usize {
        let comparisons: usize = self.comparisons.iter().map(Message::encoded_len).sum();
        self.traffic.size_in_bytes() + comparisons
    }
}

/// A rule set with the digest for its entity tag.
pub(crate) struct TaggedRules {
    pub(crate) rules: Rules,
    pub(crate) digest: u64,
}

impl TaggedRules {
    pub(crate) fn new(rules: Rules) -> Self {
        Self { digest: rules.digest(), rules }
    }
}

impl Document for TaggedRules {
    const KIND: &'static str = "rules";
    const NOUN: &'static str = "rule set";
    const NOT_FOUND: &'static str = reason::RULE_SET_NOT_FOUND;
    const ENCODING: &'static str = "rankwise.v1.RuleSetRecord";
    /// They are small, and every job waits for one.
    const STAYS_LOADED: bool = true;
    type Stored = v1::RuleSetRecord;

    fn to_stored(&self) -> v1::RuleSetRecord {
        self.rules.to_record()
    }

    fn from_stored(stored: v1::RuleSetRecord, _: &Control) -> Result<Self, Error> {
        Rules::from_record(stored).map(Self::new)
    }

    fn one_line(&self) -> String {
        self.rules.summary()
    }

    fn memory(&self) -> usize {
        self.rules.size_in_bytes()
    }
}

/// They are stored under their machine's name, and outlast its versions.
impl Document for Settings {
    const KIND: &'static str = "mode";
    const NOUN: &'static str = "mode";
    const NOT_FOUND: &'static str = reason::MACHINE_NOT_FOUND;
    const ENCODING: &'static str = "rankwise.v1.HookSettings";
    const STAYS_LOADED: bool = true;
    type Stored = v1::HookSettings;

    fn to_stored(&self) -> v1::HookSettings {
        self.0.clone()
    }

    fn from_stored(stored: v1::HookSettings, _: &Control) -> Result<Self, Error> {
        Ok(Self(stored))
    }

    fn one_line(&self) -> String {
        self.summary()
    }

    fn memory(&self) -> usize {
        self.0.encoded_len()
    }
}
