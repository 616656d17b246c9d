//! Rule sets: files in and out, decisions and comparisons.

mod decide;
mod diff;
mod explain;
mod export;
mod format;
mod import;
mod map;
mod native;
mod variables;

pub use decide::{decide, is_quick, query};
pub use diff::{diff, diff_notes};
pub use explain::query_of_facts;
pub use export::{Target, write_native};
pub use format::Format;
pub use import::{Checked, check, check_within, first_crash};
use prost::Message;
pub use rankwise_formats::timings;
use rankwise_proto::v1;
pub use rankwise_rules::{
    Choice, Collective, CollectiveRules, Family, Library, RuleSet, Value, tune,
};
use sha2::{Digest, Sha256};
pub use variables::{
    algorithm_variables, forcing_variables, overriding_variables, plain_variables, rule_variables,
};

use crate::{Error, counted, invalid};

/// A valid rule set, with what its upload said and found.
#[derive(Debug)]
pub struct Rules {
    set: RuleSet,
    format: Format,
    base: Option<String>,
    max_comm_size: Option<u32>,
    findings: Vec<v1::Finding>,
}

impl Rules {
    /// Checks only the structure, so that a stricter release still opens what an earlier one
    /// stored.
    pub fn from_record(record: v1::RuleSetRecord) -> Result<Self, Error> {
        let wire = record.rules.unwrap_or_default();
        let set = native::from_wire(&wire).map_err(|(_, cause)| invalid(cause))?;
        let format = Format::named(&record.format)?.unwrap_or(Format::Native);
        Ok(Self {
            set,
            format,
            base: wire.base,
            max_comm_size: wire.max_comm_size,
            findings: record.findings,
        })
    }

    pub fn to_record(&self) -> v1::RuleSetRecord {
        v1::RuleSetRecord {
            rules: Some(self.to_wire()),
            format: self.format.name().into(),
            findings: self.findings.clone(),
        }
    }

    pub fn to_wire(&self) -> v1::RuleSet {
        v1::RuleSet {
            base: self.base.clone(),
            max_comm_size: self.max_comm_size,
            ..native::to_wire(&self.set)
        }
    }

    pub fn set(&self) -> &RuleSet {
        &self.set
    }

    pub fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    pub fn max_comm_size(&self) -> Option<u32> {
        self.max_comm_size
    }

    /// Changes with anything that a file or a reply could show.
    pub fn digest(&self) -> u64 {
        let hash = Sha256::digest(self.to_record().encode_to_vec());
        u64::from_be_bytes(*hash.first_chunk().expect("it has 32 bytes"))
    }

    /// One line, such as "ompi-5.0, 12 rules for allreduce, bcast".
    pub fn summary(&self) -> String {
        let names: Vec<_> =
            self.set.graphs().map(|(collective, _)| collective.to_string()).collect();
        let tuned = if (1..=5).contains(&names.len()) {
            names.join(", ")
        } else {
            counted(names.len(), "collective")
        };
        let base = self.base.as_ref().map_or(String::new(), |base| format!(", over {base}"));
        format!(
            "{}, {} for {tuned}{base}",
            self.set.library(),
            counted(self.set.rule_count(), "rule")
        )
    }

    pub fn size_in_bytes(&self) -> usize {
        let text = |leaf: &rankwise_rules::Leaf| {
            let parameters = leaf
                .choice
                .parameters
                .iter()
                .map(|(name, value)| 96 + name.len() + value.to_string().len());
            leaf.choice.algorithm.len()
                + 8 * leaf.choice.extra_args.len()
                + parameters.sum::<usize>()
        };
        let rules = self.set.graphs().flat_map(|(_, graph)| graph.rules());
        4096 + rules.map(|rule| 512 + 16 * rule.conditions.len()).sum::<usize>()
            + self.set.choices().map(text).sum::<usize>()
    }

    pub fn to_reply(&self, name: &str, version: u32) -> v1::StoredRuleSet {
        let warnings = self.findings.iter().filter(|finding| finding.severity == "warning");
        v1::StoredRuleSet {
            name: name.into(),
            version,
            library: self.set.library().to_string(),
            format: self.format.name().into(),
            summary: self.summary(),
            warnings: warnings.map(located).collect(),
            findings: self.findings.clone(),
            ..Default::default()
        }
    }
}

fn located(finding: &v1::Finding) -> String {
    match finding.line {
        0 => finding.message.clone(),
        line => format!("line {line}: {}", finding.message),
    }
}

impl From<rankwise_rules::Error> for Error {
    fn from(error: rankwise_rules::Error) -> Self {
        invalid(error)
    }
}
