//! A collective's choices over communicator and message size.

use std::collections::BTreeSet;

use rankwise_proto::v1;
use rankwise_rules::{Collective, Graph, MAX_RANKS, Param};

use super::{Rules, native, query};
use crate::{Error, invalid};

const MAX_ROWS: usize = 48;
const LARGEST_BYTES: u64 = 1 << 30;
/// A row is tried at no more sizes than these, beside the powers of two.
const MAX_BOUNDS: usize = 512;
const SIZES: [Param; 4] = [Param::DataSize, Param::Count, Param::TotalSize, Param::SizeKey];
const RANKS: [Param; 2] = [Param::CommSize, Param::CommPowerOfTwo];

/// What all the rows of one map share.
struct Mapping<'a> {
    rules: &'a Rules,
    collective: Collective,
    element_size: u32,
    /// The values of any size at which a condition changes.
    bounds: Vec<i64>,
}

impl Rules {
    pub fn map(&self, request: &v1::RuleMapRequest) -> Result<v1::RuleMap, Error> {
        let tuned = || self.set.graphs().map(|(collective, _)| collective);
        let shown = match request.collective.as_str() {
            "" => tuned().next(),
            name => Some(
                Collective::named(name).ok_or_else(|| invalid(native::unknown_collective(name)))?,
            ),
        };
        let Some(collective) = shown else { return Ok(v1::RuleMap::default()) };
        let graph = self.set.graph(collective);
        let bounds = SIZES.into_iter().flat_map(|param| bounds_of(graph, param)).collect();
        let element_size = request.element_size.unwrap_or(1);
        let mapping = Mapping { rules: self, collective, element_size, bounds };

        let beyond_file = self.max_comm_size.map(|largest| largest.saturating_add(1));
        let beyond_file = beyond_file.filter(|&size| i64::from(size) <= MAX_RANKS);
        let needed: Vec<u32> = request.comm_size.into_iter().chain(beyond_file).collect();
        let sizes = communicator_sizes(graph, &needed);
        let every = sizes.len().div_ceil(MAX_ROWS);
        let rows = (0..sizes.len())
            .filter(|at| at % every == 0 || request.comm_size == Some(sizes[*at]))
            .map(|at| mapping.row(sizes[at], sizes.get(at + 1).copied()));

        let mut notes = mapping.omissions();
        if every > 1 {
            notes.push("the rules change at more communicator sizes than are listed".into());
        }
        let coarse = !notes.is_empty();
        notes.extend(self.limit_in_words());
        notes.extend(self.base_in_words());
        Ok(v1::RuleMap {
            collective: collective.to_string(),
            collectives: tuned().map(|own| own.to_string()).collect(),
            rows: rows.collect::<Result<_, _>>()?,
            coarse,
            notes,
            element_size,
            ..Default::default()
        })
    }
}

impl Mapping<'_> {
    fn graph(&self) -> Option<&Graph> {
        self.rules.set.graph(self.collective)
    }

    /// What the choice depends on, and no row shows.
    fn omissions(&self) -> Vec<String> {
        let is_tested = |param: &Param| self.graph().is_some_and(|graph| graph.tests(*param));
        let hidden = Param::all().filter(|param| !RANKS.contains(param) && !SIZES.contains(param));
        let hidden: Vec<&str> = hidden.filter(is_tested).map(Param::name).collect();
        let mut notes = Vec::new();
        if !hidden.is_empty() {
            notes.push(format!("the choice also depends on {}, so a call may get another algorithm than the map shows", hidden.join(", ")));
        }
        if self.bounds.len() > MAX_BOUNDS {
            notes.push("the rules change at more block sizes than were tried".into());
        }
        let element_size = u64::from(self.element_size);
        if self
            .bounds
            .iter()
            .any(|&bound| (bound as u64).saturating_mul(element_size) >= LARGEST_BYTES)
        {
            notes.push("the choice may change again from 1 GiB on".into());
        }
        notes
    }

    /// The blocks at which the choice for so many ranks may change, in bytes.
    fn blocks(&self, ranks: i64) -> BTreeSet<u64> {
        let per_rank = |&bound: &i64| [bound, bound / ranks.max(1)];
        let near = self.bounds.iter().take(MAX_BOUNDS).flat_map(per_rank);
        let near = near.flat_map(|size| [size as u64, size as u64 + 1]);
        // Some facts count elements, and others bytes.
        near.chain((0..=30).map(|power| 1 << power))
            .flat_map(|size| [size, size.saturating_mul(self.element_size.into())])
            .filter(|bytes| (1..=LARGEST_BYTES).contains(bytes))
            .collect()
    }

    /// `next` is the next size at which a condition on the ranks may change.
    fn row(&self, comm_size: u32, next: Option<u32>) -> Result<v1::RuleMapRow, Error> {
        let set = &self.rules.set;
        let call = v1::Query {
            collective: self.collective.to_string(),
            comm_size: Some(comm_size),
            data_size: Some(1),
            data_power_of_two: Some(true),
            element_size: Some(self.element_size),
            ..Default::default()
        };
        let mut call = query(set, &call)?;
        let is_beyond_file = self.rules.is_beyond_file(&call, set.library().family())?;
        let left_to_library = set.library().default_choice();
        let mut tested = [false; Param::ALL.len()];
        let mut spans = Vec::<v1::RuleMapSpan>::new();
        for from_bytes in self.blocks(comm_size.into()) {
            call.data_size = from_bytes as i64;
            let leaf = set.decide(&call, |at| {
                let rule = self.graph().map(|graph| &graph.rules()[at as usize]);
                for condition in rule.into_iter().flat_map(|rule| &rule.conditions) {
                    tested[condition.param as usize] = true;
                }
            });
            let choice = if is_beyond_file { &left_to_library } else { &*leaf.choice };
            let label = choice.to_string();
            if spans.last().is_none_or(|last| last.choice != label) {
                let algorithm = if choice.is_default() { "" } else { &choice.algorithm };
                spans.push(v1::RuleMapSpan {
                    from_bytes: from_bytes as f64,
                    algorithm: algorithm.into(),
                    choice: label,
                });
            }
        }
        let scales =
            |param: Param| tested[param as usize] && self.collective.scales_with_ranks(param);
        let last_comm_size = match next {
            _ if Param::all().any(scales) => Some(comm_size),
            Some(next) => Some(next - 1),
            None if comm_size.is_power_of_two() && tested[Param::CommPowerOfTwo as usize] => {
                Some(comm_size)
            }
            None if tested[Param::CommPowerOfTwo as usize] => {
                Some(comm_size.next_power_of_two() - 1)
            }
            None => None,
        };
        Ok(v1::RuleMapRow { comm_size, spans, last_comm_size })
    }
}

/// The values of a fact at which some condition changes.
fn bounds_of(graph: Option<&Graph>, param: Param) -> BTreeSet<i64> {
    let conditions = graph.into_iter().flat_map(Graph::rules).flat_map(|rule| &rule.conditions);
    let spans =
        conditions.filter(|condition| condition.param == param).map(|condition| condition.span());
    spans
        .flat_map(|span| [span.low, span.high.saturating_add(1)])
        .filter(|bound| (1..i64::MAX).contains(bound))
        .collect()
}

/// The powers of two, the sizes at which a rule changes, and those that are `needed`.
fn communicator_sizes(graph: Option<&Graph>, needed: &[u32]) -> Vec<u32> {
    let bounds = bounds_of(graph, Param::CommSize);
    let bounds = bounds.range(2..=MAX_RANKS).map(|&size| size as u32);
    let mut sizes: BTreeSet<u32> = bounds.chain(needed.iter().copied()).collect();
    let largest = sizes.last().map_or(0, |size| size.max(&1).ilog2() + 1).clamp(12, 30);
    let minds_powers = graph.is_some_and(|graph| graph.tests(Param::CommPowerOfTwo));
    sizes.extend(
        (1..=largest).flat_map(|power| [1 << power, (1 << power) + u32::from(minds_powers)]),
    );
    sizes.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Control;

    fn read(content: String) -> Rules {
        let request = v1::PutRuleSetRequest { content: content.into(), ..Default::default() };
        crate::rules::check(&request).unwrap().accepted().unwrap()
    }

    fn algorithm(rules: &Rules, call: &v1::Query) -> String {
        let (decision, _) = rules.explain(call, &Control::default()).unwrap();
        if decision.algorithm_id > 0 { decision.algorithm } else { String::new() }
    }

    #[test]
    fn each_row_and_each_explanation_is_what_the_exported_file_does() {
        let rule = |param: &str, op: &str, value: u32, if_true, if_false| {
            let conditions = json!([{"param": param, "op": op, "value": value}]);
            json!({"conditions": conditions, "if_true": if_true, "if_false": if_false})
        };
        let leaf = |id: &str| json!({"algorithm": id});
        for (collective, ids) in [("alltoall", ["1", "2", "3"]), ("bcast", ["2", "3", "6"])] {
            for size in ["data_size", "size_key", "total_size"] {
                for (ranks, op, value) in
                    [("comm_size", "<", 24), ("comm_size", ">", 50), ("comm_power_of_two", "==", 1)]
                {
                    let rules = [
                        rule(ranks, op, value, leaf(ids[0]), json!({"rule": 1})),
                        rule(size, "<", 3000, leaf(ids[1]), leaf(ids[2])),
                    ];
                    let file = json!({"library": "ompi-5.0", "max_comm_size": 40, "collectives": {collective: {"rules": rules}}});
                    let set = read(file.to_string());
                    let target = set.target(&v1::RuleFileRequest {
                        library: "own".into(),
                        ..Default::default()
                    });
                    let exported = read(set.export(&target.unwrap(), None).unwrap());
                    let request = v1::RuleMapRequest { comm_size: Some(37), ..Default::default() };
                    let rows = set.map(&request).unwrap().rows;
                    assert!(rows.iter().any(|row| row.comm_size == 37));
                    for (comm_size, bytes) in (2..140)
                        .flat_map(|ranks| [1, 60, 81, 82, 2999, 3000].map(|bytes| (ranks, bytes)))
                    {
                        let call = v1::Query {
                            collective: collective.into(),
                            comm_size: Some(comm_size),
                            data_size: Some(bytes),
                            ..Default::default()
                        };
                        let expected = algorithm(&exported, &call);
                        assert_eq!(algorithm(&set, &call), expected, "{file} {call:?}");
                        let holds = |row: &&v1::RuleMapRow| {
                            (row.comm_size..=row.last_comm_size.unwrap_or(u32::MAX))
                                .contains(&comm_size)
                        };
                        for row in rows.iter().filter(holds) {
                            let span =
                                row.spans.iter().rfind(|span| span.from_bytes <= bytes as f64);
                            assert_eq!(span.unwrap().algorithm, expected, "{file} {call:?}");
                        }
                    }
                }
            }
        }
    }
}
