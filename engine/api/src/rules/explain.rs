//! What one call gets from the file that its library reads, and why.

use rankwise_proto::v1;
use rankwise_rules::{Family, Query};
use serde_json::{Map, Value};

use super::{Rules, decide, query};
use crate::{Control, Error, invalid, quoted};

/// A call from the fields of `Query`, each as `NAME=VALUE`. Of two with one name, the later counts.
pub fn query_of_facts(
    facts: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<v1::Query, Error> {
    let mut fields = Map::new();
    for fact in facts {
        let fact = fact.as_ref();
        let (name, value) = fact
            .split_once('=')
            .ok_or_else(|| invalid(format!("a fact is NAME=VALUE, not {}", quoted(fact))))?;
        fields.insert(name.into(), value.parse().unwrap_or_else(|_| Value::from(value)));
    }
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| invalid(crate::reword_json_error(&error.to_string())))
}

impl Rules {
    /// The decision with its reasons, and any warnings about it.
    pub fn explain(
        &self,
        call: &v1::Query,
        control: &Control,
    ) -> Result<(v1::Decision, Vec<String>), Error> {
        let checked = query(&self.set, call)?;
        let request =
            v1::DecideRequest { queries: vec![call.clone()], explain: true, ..Default::default() };
        let mut decision = decide(&self.set, &request, control)?.remove(0);
        let library = self.set.library();
        let is_beyond_file = self.is_beyond_file(&checked, library.family())?;
        if is_beyond_file {
            decision = v1::Decision {
                path: decision.path,
                reasons: decision.reasons,
                ..decide::to_wire(&library.default_choice())
            };
            decision.reasons.push("the file has no entry for so many ranks".into());
        }
        if decision.algorithm == library.default_choice().algorithm {
            decision.reasons.extend(self.base_in_words());
        }
        // A generic set may be exported to either family.
        let is_limited = match library.family() {
            Family::Generic => {
                self.is_beyond_file(&checked, Family::OpenMpi)?
                    || self.is_beyond_file(&checked, Family::Mpich)?
            }
            _ => is_beyond_file,
        };
        Ok((decision, Vec::from_iter(self.limit_in_words().filter(|_| is_limited))))
    }

    pub(super) fn base_in_words(&self) -> Option<String> {
        self.base()
            .map(|base| format!("the library's choice is the one which the base {base} makes"))
    }

    /// Whether `max_comm_size` leaves a call to a library of this family.
    pub(super) fn is_beyond_file(&self, query: &Query, family: Family) -> Result<bool, Error> {
        let is_above = self.max_comm_size.is_some_and(|largest| query.comm_size > largest.into());
        Ok(is_above && self.set.needs_own_entry(query, family)?)
    }

    pub(super) fn limit_in_words(&self) -> Option<String> {
        self.max_comm_size.map(|largest| {
            format!(
                "above {largest} ranks, a file that needs an entry for each size leaves the choice \
                 to the library"
            )
        })
    }
}
