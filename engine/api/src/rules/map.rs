//! A collective's choices over communicator and message size.

use std::collections::BTreeSet;

use rankwise_proto::v1;
use rankwise_rules::{Collective, Condition, Graph, MAX_RANKS, Param, RuleSet};

use super::{native, query};
use crate::{Error, invalid};

const MAX_ROWS: usize = 48;
const LARGEST_BYTES: u64 = 1 << 30;
/// A row is tried at no more sizes than these, beside the powers of two.
const MAX_BOUNDS: usize = 512;
const SIZES: [Param; 4] = [Param::DataSize, Param::Count, Param::TotalSize, Param::SizeKey];

/// An empty `collective` is the set's first.
pub fn map(set: &RuleSet, collective: &str) -> Result<v1::RuleMap, Error> {
    let collectives = set.graphs().map(|(collective, _)| collective.to_string()).collect();
    let shown = match collective {
        "" => set.graphs().map(|(collective, _)| collective).next(),
        name => {
            Some(Collective::named(name).ok_or_else(|| invalid(native::unknown_collective(name)))?)
        }
    };
    let Some(shown) = shown else { return Ok(v1::RuleMap::default()) };
    let mut map = v1::RuleMap { collective: shown.to_string(), collectives, ..Default::default() };
    let graph = set.graph(shown);
    let bounds = SIZES.map(|param| bounds_of(graph, param));
    let comm_sizes = communicator_sizes(graph);
    let is_hidden = |condition: &Condition| {
        condition.param != Param::CommSize && !SIZES.contains(&condition.param)
    };
    map.coarse = comm_sizes.len() > MAX_ROWS
        || bounds.iter().flatten().count() > MAX_BOUNDS
        || bounds.iter().flatten().any(|&bound| bound as u64 >= LARGEST_BYTES)
        || graph
            .into_iter()
            .flat_map(Graph::rules)
            .flat_map(|rule| &rule.conditions)
            .any(is_hidden);
    for &comm_size in comm_sizes.iter().step_by(comm_sizes.len().div_ceil(MAX_ROWS)) {
        let ranks = i64::from(comm_size);
        let in_bytes = |key: &i64| [*key, key / ranks, shown.data_size(ranks, *key)];
        let near = bounds
            .iter()
            .flatten()
            .take(MAX_BOUNDS)
            .flat_map(in_bytes)
            .flat_map(|bytes| [bytes, bytes.saturating_add(1)]);
        let sizes: BTreeSet<u64> =
            near.map(|bytes| bytes as u64).chain((0..=30).map(|power| 1 << power)).collect();
        let mut row = v1::RuleMapRow { comm_size, spans: Vec::new() };
        for &from_bytes in sizes.range(1..=LARGEST_BYTES) {
            let call = v1::Query {
                collective: map.collective.clone(),
                comm_size: Some(comm_size),
                data_size: Some(from_bytes),
                data_power_of_two: Some(true),
                ..Default::default()
            };
            let choice = &set.decide(&query(set, &call)?, drop).choice;
            let label = choice.to_string();
            let algorithm = if choice.is_default() { "" } else { &choice.algorithm };
            if row.spans.last().is_none_or(|last| last.choice != label) {
                row.spans.push(v1::RuleMapSpan {
                    from_bytes: from_bytes as f64,
                    algorithm: algorithm.into(),
                    choice: label,
                });
            }
        }
        map.rows.push(row);
    }
    Ok(map)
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

/// The powers of two, and the sizes at which a rule changes.
fn communicator_sizes(graph: Option<&Graph>) -> Vec<u32> {
    let mut sizes = bounds_of(graph, Param::CommSize);
    sizes.retain(|size| (2..=MAX_RANKS).contains(size));
    let largest = sizes.last().map_or(0, |size| size.ilog2() + 1).clamp(12, 30);
    let minds_powers = !bounds_of(graph, Param::CommPowerOfTwo).is_empty();
    sizes.extend(
        (1..=largest)
            .flat_map(|power| [1 << power, if minds_powers { 3 << (power - 1) } else { 2 }]),
    );
    sizes.into_iter().map(|size| size as u32).collect()
}
