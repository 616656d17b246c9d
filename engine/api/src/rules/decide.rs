use rankwise_proto::{MAX_QUERIES, v1};
use rankwise_rules::{
    Choice, Collective, Distribution, Family, Hierarchy, Link, MAX_RANKS, Query, Rule, RuleSet,
};

use super::native;
use crate::choice::choose;
use crate::{Control, Error, invalid, memory_estimates};

/// The most rules that the paths of one reply may list, and explain.
const MAX_STEPS: usize = 1 << 22;
const MAX_EXPLAINED: usize = 1 << 16;

/// In a reply, and again when that is encoded.
const DECISION_BYTES: u64 = 512;
const STEP_BYTES: usize = 24;

/// Whether the request is sure to take no more than microseconds.
pub fn is_quick(set: &RuleSet, request: &v1::DecideRequest) -> bool {
    !request.explain && request.queries.len().saturating_mul(set.depth() + 16) <= 4096
}

pub fn decide(
    set: &RuleSet,
    request: &v1::DecideRequest,
    control: &Control,
) -> Result<Vec<v1::Decision>, Error> {
    if request.queries.len() > MAX_QUERIES {
        return Err(invalid(format!("there are more than the limit of {MAX_QUERIES} queries")));
    }
    let limit = if request.explain { MAX_EXPLAINED } else { MAX_STEPS };
    let mut steps = 0;
    let decision = |(at, given): (usize, &v1::Query)| {
        let query = query(set, given).map_err(|cause| invalid(format!("query {at}: {cause}")))?;
        let mut path = Vec::new();
        let leaf = set.decide(&query, |rule| path.push(rule));
        steps += path.len();
        if steps > limit {
            return Err(invalid(format!(
                "the paths pass more than the limit of {limit} rules; send fewer queries"
            )));
        }
        let reasons = if request.explain { reasons(set, &query, &path) } else { Vec::new() };
        if control.has_budget() {
            let text: usize = reasons.iter().map(|reason| 32 + 4 * reason.len()).sum();
            let choice = memory_estimates::choice_bytes(&leaf.choice);
            control.claim(DECISION_BYTES + (STEP_BYTES * path.len() + text) as u64 + choice)?;
        }
        Ok(v1::Decision { path, line: leaf.line, reasons, ..to_wire(&leaf.choice) })
    };
    request.queries.iter().enumerate().map(decision).collect()
}

pub(super) fn to_wire(choice: &Choice) -> v1::Decision {
    v1::Decision {
        algorithm: choice.algorithm.clone(),
        algorithm_id: choice.id,
        extra_args: choice.extra_args.clone(),
        parameters: native::parameters(choice.parameters.iter()),
        ..Default::default()
    }
}

/// Allocates only for an error.
pub fn query(set: &RuleSet, given: &v1::Query) -> Result<Query, Error> {
    let collective = Collective::named(&given.collective)
        .ok_or_else(|| invalid(native::unknown_collective(&given.collective)))?;
    let within = |name: &str, value: Option<u64>, low: i64, high: i64| match value {
        Some(value) if !(low as u64..=high as u64).contains(&value) => {
            Err(invalid(format!("{name} is {value}; it must be from {low} to {high}")))
        }
        value => Ok(value.map(|value| value as i64)),
    };
    // To a generic set, the ranks are a number like any other.
    let fewest = i64::from(set.library().family() != Family::Generic);
    let ranks = within("comm_size", given.comm_size.map(u64::from), fewest, MAX_RANKS)?;
    let ranks = ranks.ok_or_else(|| invalid("comm_size is missing"))?;
    let size_key = within("size_key", given.size_key, 0, i64::MAX)?;
    let data_size = match (within("data_size", given.data_size, 0, i64::MAX)?, size_key) {
        (Some(bytes), Some(key))
            if collective.has_sized_key() && bytes != collective.data_size(ranks, key) =>
        {
            return Err(invalid(format!(
                "size_key {key} does not go with data_size {bytes}; give one of them"
            )));
        }
        (Some(bytes), _) => bytes,
        (None, Some(key)) => collective.data_size(ranks, key),
        (None, None) if collective.stem() == "barrier" => 0,
        (None, None) => return Err(invalid("data_size is missing")),
    };
    let distributions = [
        ("single-node", Distribution::SingleNode),
        ("one-per-node", Distribution::OnePerNode),
        ("mixed", Distribution::Mixed),
    ];
    let hierarchies = [
        ("parent", Hierarchy::Parent),
        ("flat", Hierarchy::Flat),
        ("node", Hierarchy::Node),
        ("node-roots", Hierarchy::NodeRoots),
    ];
    let commutative = given.commutative.unwrap_or(true);
    Ok(Query {
        collective,
        comm_size: ranks,
        data_size,
        size_key,
        element_size: within(
            "element_size",
            given.element_size.map(u64::from),
            1,
            u32::MAX.into(),
        )?
        .unwrap_or(1),
        node_count: within("node_count", given.node_count.map(u64::from), 1, ranks)?,
        distribution: choose("distribution", &given.distribution, &distributions)?,
        hierarchy: choose("hierarchy", &given.hierarchy, &hierarchies)?,
        comm_power_of_two: given.comm_power_of_two,
        data_power_of_two: given.data_power_of_two,
        data_contiguous: given.data_contiguous.unwrap_or(true),
        nonzero_root: given.nonzero_root,
        inter_communicator: given.inter_communicator,
        node_consecutive: given.node_consecutive.unwrap_or(true),
        commutative,
        built_in_op: given.built_in_op.unwrap_or(commutative),
        in_place: given.in_place,
        block_regular: given.block_regular.unwrap_or(true),
        multi_threaded: given.multi_threaded,
    })
}

fn reasons(set: &RuleSet, query: &Query, path: &[u32]) -> Vec<String> {
    let (None, Some(graph)) = (set.bypass(query), set.graph(query.collective)) else {
        return set.bypass(query).into_iter().map(Into::into).collect();
    };
    let reason = |&at: &u32| {
        let rule: &Rule = &graph.rules()[at as usize];
        let fact = |condition: &rankwise_rules::Condition| query.fact(condition.param);
        let told = |condition: &rankwise_rules::Condition, verb: &str| {
            format!("{condition} {verb}, as it is {}", condition.param.show(fact(condition)))
        };
        let failed =
            rule.conditions.iter().find(|condition| !condition.span().contains(fact(condition)));
        let why = match failed {
            Some(condition) => told(condition, "fails"),
            None if rule.conditions.is_empty() => "it has no conditions".into(),
            None => rule
                .conditions
                .iter()
                .map(|condition| told(condition, "holds"))
                .collect::<Vec<_>>()
                .join(", and "),
        };
        let next = match rule.link(failed.is_none()) {
            Link::Rule(next) => format!("go to rule {next}"),
            Link::Leaf(leaf) => format!("use {}", leaf.choice),
        };
        let line = if rule.line > 0 { format!(" (line {})", rule.line) } else { String::new() };
        format!("rule {at}{line}: {why}; {next}")
    };
    path.iter().map(reason).collect()
}
