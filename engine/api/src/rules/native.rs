//! The native form, which is the `RuleSet` message, to and from the engine's graphs.

use std::collections::BTreeMap;

use rankwise_formats::rules::Fault;
use rankwise_formats::rules::json::Json;
use rankwise_proto::v1::{self, scalar::Kind};
use rankwise_rules::{
    Choice, Collective, Condition, Family, Graph, Library, Link, Op, Param, Rule, RuleSet, Value,
};
use rankwise_rules::{MAX_RULES, open_mpi};

use crate::choice::choose;
use crate::{from_json, quoted};

/// The most conditions in a rule, and arguments of an algorithm.
const MAX_ITEMS: usize = 64;
const MAX_LABEL_LENGTH: usize = 200;

/// Reads a file, and notes the line of each rule and link.
pub(super) fn read(text: &[u8]) -> Result<v1::RuleSet, Fault> {
    let json = Json::parse(text, false)?;
    let rules: usize = json
        .collectives()
        .filter_map(|(.., graph)| Some(graph.as_object()?.get_array("rules")?.elements.len()))
        .sum();
    if rules > MAX_RULES {
        return Err((0, format!("there are more than the limit of {MAX_RULES} rules")));
    }
    let mut wire: v1::RuleSet = from_json(text).map_err(|error| (0, error.to_string()))?;
    let mut seen = std::collections::BTreeSet::new();
    for (name, line, graph) in json.collectives() {
        let collective = Collective::named(name).ok_or_else(|| (line, unknown_collective(name)))?;
        if !seen.insert(collective) {
            return Err((line, format!("{collective} has two graphs")));
        }
        let written = graph
            .as_object()
            .and_then(|graph| graph.get_array("rules"))
            .map_or(&[][..], |all| &all.elements);
        for (rule, written) in wire
            .collectives
            .get_mut(name)
            .into_iter()
            .flat_map(|graph| &mut graph.rules)
            .zip(written)
        {
            rule.line = Some(json.line(written));
            for (link, key) in [(&mut rule.if_true, "if_true"), (&mut rule.if_false, "if_false")] {
                let member = written.as_object().and_then(|rule| rule.get(key));
                link.iter_mut().for_each(|link| {
                    link.line = member.map(|member| json.line(member)).or(rule.line)
                });
            }
        }
    }
    Ok(wire)
}

pub(super) fn unknown_collective(name: &str) -> String {
    let names: Vec<_> =
        Collective::all().filter(|one| one.is_blocking()).map(Collective::stem).collect();
    format!(
        "the collective is {}; it must be one of: {}, with an i in front if non-blocking",
        quoted(name),
        names.join(", ")
    )
}

pub(super) fn from_wire(wire: &v1::RuleSet) -> Result<RuleSet, Fault> {
    let whole_file = |error: rankwise_rules::Error| (0, error.0);
    let library = if wire.library.is_empty() {
        Library::GENERIC
    } else {
        Library::parse(&wire.library).map_err(whole_file)?
    };
    let mut graphs = BTreeMap::new();
    for (name, graph) in &wire.collectives {
        let line = graph.rules.first().and_then(|rule| rule.line).unwrap_or(0);
        let collective = Collective::named(name).ok_or_else(|| (line, unknown_collective(name)))?;
        if library.family() == Family::OpenMpi
            && open_mpi::algorithms(library, collective).is_empty()
        {
            return Err((
                line,
                format!("Open MPI's tuned component has no algorithms for {collective}"),
            ));
        }
        let located = |(at, given): (usize, &v1::Rule)| {
            rule(given, library, collective).map_err(|cause| {
                (given.line.unwrap_or(0), format!("{collective} rule {at}: {cause}"))
            })
        };
        let rules = graph.rules.iter().enumerate().map(located).collect::<Result<_, _>>()?;
        let line_of = |at: Option<usize>| at.and_then(|at| graph.rules[at].line).unwrap_or(line);
        let built = Graph::new(graph.root, rules)
            .map_err(|(at, cause)| (line_of(at), format!("{collective}: {cause}")));
        graphs.insert(collective, built?);
    }
    RuleSet::new(library, graphs).map_err(whole_file)
}

fn rule(given: &v1::Rule, library: Library, collective: Collective) -> Result<Rule, String> {
    if given.conditions.len() > MAX_ITEMS {
        return Err(format!("there are more than the limit of {MAX_ITEMS} conditions"));
    }
    let links = [("if_true", &given.if_true), ("if_false", &given.if_false)];
    let none = v1::Link::default();
    let links = links.map(|(side, link)| (side, link.as_ref().unwrap_or(&none)));
    if let Some((side, _)) =
        links.iter().find(|(_, link)| link.rule.is_some() && link.algorithm.is_some())
    {
        return Err(format!("{side} has both a rule and an algorithm"));
    }
    let [if_true, if_false] = links.map(|(side, given)| {
        link(given, library, collective).map_err(|cause| format!("{side} {cause}"))
    });
    Ok(Rule {
        if_true: if_true?,
        if_false: if_false?,
        conditions: given.conditions.iter().map(condition).collect::<Result<_, _>>()?,
        line: given.line.unwrap_or(0),
    })
}

fn condition(given: &v1::Condition) -> Result<Condition, String> {
    let missing = || "a condition needs a param, an op and a value".to_owned();
    let param = choose("param", &given.param, &Param::ALL)
        .map_err(|error| error.to_string())?
        .ok_or_else(missing)?;
    let op = choose("op", &given.op, &Op::ALL)
        .map_err(|error| error.to_string())?
        .ok_or_else(missing)?;
    let words = param.words();
    let is_worded = !words.is_empty() && !param.is_flag();
    let value =
        match given.value.as_ref().and_then(|value| value.kind.as_ref()).ok_or_else(missing)? {
            Kind::Number(number) => (!is_worded).then_some(*number),
            Kind::Text(text) => {
                let word = words
                    .iter()
                    .position(|word| word.eq_ignore_ascii_case(text))
                    .map(|at| at as i64);
                if is_worded { word } else { word.or(text.parse().ok()) }
            }
        };
    match value {
        Some(value) if !is_worded || op == Op::Equal => Ok(Condition::new(param, op, value)),
        _ if is_worded => {
            Err(format!("{} takes == and one of: {}", param.name(), words.join(", ")))
        }
        _ => Err(format!("the value for {} must be a whole number, with no unit", param.name())),
    }
}

fn link(given: &v1::Link, library: Library, collective: Collective) -> Result<Link, String> {
    let arguments = given.extra_args.len() + given.parameters.len();
    let algorithm = match (given.rule, &given.algorithm) {
        (Some(rule), _) if arguments == 0 => return Ok(Link::Rule(rule)),
        (Some(_), _) => return Err("links to a rule, which takes no arguments".into()),
        (None, None) => return Err("needs a rule or an algorithm".into()),
        _ if arguments > MAX_ITEMS => {
            return Err(format!("has more than the limit of {MAX_ITEMS} arguments"));
        }
        (None, Some(algorithm)) => label(algorithm)?,
    };
    let parameter = |(name, value): (&String, &v1::Scalar)| match &value.kind {
        Some(Kind::Number(number)) => Ok((label(name)?, Value::Number(*number))),
        Some(Kind::Text(text)) => Ok((label(name)?, Value::of(&label(text)?))),
        None => Err(format!("gives no value for {}", quoted(name))),
    };
    let parameters = given.parameters.iter().map(parameter).collect::<Result<_, _>>()?;
    let choice =
        Choice { extra_args: given.extra_args.clone(), parameters, ..Choice::named(algorithm) };
    let choice =
        library.resolve(collective, choice).map_err(|cause| format!("is wrong: {cause}"))?;
    Ok(Link::to(choice, given.line.unwrap_or(0)))
}

fn label(text: &str) -> Result<String, String> {
    if (1..=MAX_LABEL_LENGTH).contains(&text.len()) && !text.contains(char::is_control) {
        return Ok(text.into());
    }
    Err(format!(
        "has the name {}; use 1 to {MAX_LABEL_LENGTH} bytes with no control character",
        quoted(text)
    ))
}

pub(super) fn to_wire(set: &RuleSet) -> v1::RuleSet {
    let line = |line: u32| Some(line).filter(|&line| line > 0);
    let link = |link: &Link| match link {
        Link::Rule(rule) => v1::Link { rule: Some(*rule), ..Default::default() },
        Link::Leaf(leaf) => v1::Link {
            algorithm: Some(leaf.choice.algorithm.clone()),
            extra_args: leaf.choice.extra_args.clone(),
            parameters: parameters(leaf.choice.given()),
            line: line(leaf.line),
            rule: None,
        },
    };
    let condition = |&Condition { param, op, value }: &Condition| {
        let word = if param.is_flag() { None } else { param.words().get(value as usize) };
        let kind = word.map_or(Kind::Number(value), |&word| Kind::Text(word.into()));
        v1::Condition {
            param: param.name().into(),
            op: op.symbol().into(),
            value: Some(v1::Scalar { kind: Some(kind) }),
        }
    };
    let rule = |rule: &Rule| v1::Rule {
        conditions: rule.conditions.iter().map(condition).collect(),
        if_true: Some(link(&rule.if_true)),
        if_false: Some(link(&rule.if_false)),
        line: line(rule.line),
    };
    let graph = |graph: &Graph| v1::RuleGraph {
        root: graph.root(),
        rules: graph.rules().iter().map(rule).collect(),
    };
    let collectives =
        set.graphs().map(|(collective, own)| (collective.to_string(), graph(own))).collect();
    v1::RuleSet { library: set.library().to_string(), collectives, ..Default::default() }
}

pub(super) fn parameters<'a>(
    given: impl Iterator<Item = &'a (String, Value)>,
) -> BTreeMap<String, v1::Scalar> {
    let kind = |value: &Value| match value {
        Value::Number(number) => Kind::Number(*number),
        Value::Text(text) => Kind::Text(text.clone()),
    };
    given.map(|(name, value)| (name.clone(), v1::Scalar { kind: Some(kind(value)) })).collect()
}
