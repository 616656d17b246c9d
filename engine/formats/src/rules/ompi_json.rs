//! The JSON rule file of Open MPI 6: ranges of communicator and message sizes, of which the first
//! match counts.

use std::collections::BTreeMap;

use jsonc_parser::ast::{Object, Value};
use rankwise_rules::{
    Band, Choice, Collective, Condition, Distribution, Findings, Graph, GraphBuilder, Library, Link,
};
use rankwise_rules::{MAX_RANKS, Op, Param, RuleSet, Span, Table, open_mpi, quoted};

use super::json::Json;
use super::{Fault, has_no_algorithms, whole_file};
use crate::Error;

/// Those of [`open_mpi::PARAMETERS`].
const PARAMETER_FIELDS: [&str; 3] = ["faninout", "reqs", "seg_size"];

pub fn read(text: &[u8], library: Library, findings: &mut Findings) -> Option<RuleSet> {
    let read = |json: Json| Reader { json: &json, library, findings }.file();
    let graphs = match library.major() {
        6.. => {
            Json::parse(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text), false).and_then(read)
        }
        _ => Err((
            0,
            format!(
                "{library} reads only classic files; check this one for ompi-6.0, and export it"
            ),
        )),
    };
    super::finish(library, graphs, findings)
}

struct Reader<'a> {
    json: &'a Json<'a>,
    library: Library,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    fn file(&mut self) -> Result<BTreeMap<Collective, Graph>, Fault> {
        let root = &self.json.root;
        self.check_fields(root, &["collectives", "rule_file_version", "module", "$schema"]);
        let all = root
            .get("collectives")
            .ok_or((self.json.line(root), "the file needs `collectives`".into()))?;
        let mut graphs = BTreeMap::new();
        let mut seen = BTreeMap::new();
        for member in &self.json.object(&all.value, "`collectives`")?.properties {
            let name = member.name.as_str();
            let line = self.json.line(member);
            let blocking = || Collective::all().filter(|collective| collective.is_blocking());
            let Some(collective) = blocking().find(|known| known.stem() == name) else {
                let plain = |name: &str| name.to_ascii_lowercase().replace('_', "");
                let meant = blocking().find(|known| plain(known.stem()) == plain(name));
                let hint = meant.map_or(String::new(), |meant| format!("; write \"{meant}\""));
                return Err((
                    line,
                    format!(
                        "Open MPI knows no collective {} and would drop the file{hint}",
                        quoted(name)
                    ),
                ));
            };
            if let Some(earlier) = seen.insert(collective, line) {
                self.findings.warn(
                    line,
                    format!("this list for {collective} replaces the one on line {earlier}"),
                );
            }
            let graph = self.entries(collective, self.json.array(member)?)?;
            match open_mpi::algorithms(self.library, collective).is_empty() {
                true => self.findings.warn(line, has_no_algorithms(collective)),
                false => drop(graphs.insert(collective, graph)),
            }
        }
        Ok(graphs)
    }

    fn entries(&mut self, collective: Collective, entries: &[Value]) -> Result<Graph, Fault> {
        let mut builder = GraphBuilder::default();
        let default = Link::to(self.library.default_choice(), 0);
        let mut read = Vec::new();
        for entry in entries.iter().rev() {
            let line = self.json.line(entry);
            let entry = self.json.object(entry, "an entry")?;
            self.check_fields(
                entry,
                &["comm_size_min", "comm_size_max", "comm_rank_distribution", "rules"],
            );
            let mut conditions = Vec::from_iter(self.distribution(entry)?);
            for (field, op, open) in
                [("comm_size_min", Op::AtLeast, 0), ("comm_size_max", Op::AtMost, MAX_RANKS)]
            {
                let Some((given, line)) = self.integer(entry, field)? else { continue };
                let held = i64::from(given as i32);
                if held != given {
                    let given = if given == i64::MAX { "inf".into() } else { given.to_string() };
                    let fix = "leave the field out for no limit";
                    self.findings.warn(
                        line,
                        format!("{field} is held in 32 bits, so {given} becomes {held}; {fix}"),
                    );
                }
                conditions.extend((held != open).then_some(Condition::new(
                    Param::CommSize,
                    op,
                    held,
                )));
            }
            let rules = entry
                .get("rules")
                .ok_or((line, "an entry needs `rules`, or Open MPI drops the file".into()))?;
            let mut first = default.clone();
            for rule in self.json.array(rules)?.iter().rev() {
                first =
                    self.rule(collective, self.json.object(rule, "a rule")?, first, &mut builder)?;
            }
            read.push(Entry { conditions, first, line });
        }
        let runs = read.chunk_by(|later, earlier| earlier.lies_below(later));
        let root = runs.fold(default, |next, run| Entry::link_run(run, next, &mut builder));
        builder.finish(root).map_err(whole_file)
    }

    fn rule(
        &mut self,
        collective: Collective,
        rule: &Object,
        next: Link,
        builder: &mut GraphBuilder,
    ) -> Result<Link, Fault> {
        let line = self.json.line(rule);
        self.check_fields(
            rule,
            &["msg_size_min", "msg_size_max", "alg", "faninout", "seg_size", "reqs"],
        );
        let mut conditions = Vec::new();
        for (field, op, open) in
            [("msg_size_min", Op::AtLeast, 0), ("msg_size_max", Op::AtMost, i64::MAX)]
        {
            let Some((mut size, line)) = self.integer(rule, field)? else { continue };
            if size < 0 {
                self.findings
                    .warn(line, format!("{field} has no sign, so {size} is beyond any size"));
                size = i64::MAX;
            }
            conditions.extend((size != open).then_some(Condition::new(Param::SizeKey, op, size)));
        }
        let mut values = [0; 3];
        for (value, field) in values.iter_mut().zip(PARAMETER_FIELDS) {
            let Some((given, line)) = self.integer(rule, field)? else { continue };
            *value = given as u32;
            if u32::try_from(given).is_err() {
                self.findings.warn(
                    line,
                    format!("{field} is held in 32 bits, so {given} becomes {}", given as i32),
                );
            }
        }
        let names = open_mpi::algorithms(self.library, collective);
        let given = match rule.get("alg").map(|member| &member.value) {
            Some(Value::StringLit(name)) => &*name.value,
            Some(Value::NumberLit(id)) if id.value.parse::<i64>().is_ok() => id.value,
            _ => {
                self.findings.warn(
                    line,
                    "with no name or id as `alg`, the rule still matches, and means algorithm 0",
                );
                "0"
            }
        };
        let by_name = || {
            (0..)
                .zip(["ignore"].iter().chain(&names))
                .find(|(_, name)| name.eq_ignore_ascii_case(given))
        };
        match given
            .parse()
            .ok()
            .or(by_name().map(|(id, _)| id))
            .filter(|&id| id as usize <= names.len())
        {
            Some(id) => {
                let leaf = Link::to(open_mpi::choice(self.library, collective, id, values), line);
                Ok(first_match(builder, conditions, leaf, next, line))
            }
            None => {
                let unknown = open_mpi::unknown(self.library, collective, &quoted(given));
                self.findings.warn(line, format!("{unknown}, so it skips this rule"));
                Ok(next)
            }
        }
    }

    fn distribution(&mut self, entry: &Object) -> Result<Option<Condition>, Fault> {
        let Some(member) = entry.get("comm_rank_distribution") else { return Ok(None) };
        let line = self.json.line(member);
        let word = &*member
            .value
            .as_string_lit()
            .ok_or((line, "comm_rank_distribution must be a string".into()))?
            .value;
        let value = Param::Distribution.words()[..2].iter().position(|known| *known == word);
        if value.is_none() && word != "any" {
            self.findings.warn(
                line,
                format!(
                    "{} is read as any; the others are single-node and one-per-node",
                    quoted(word)
                ),
            );
        }
        Ok(value.map(|value| Condition::new(Param::Distribution, Op::Equal, value as i64)))
    }

    /// With its line.
    fn integer(&self, object: &Object, field: &str) -> Result<Option<(i64, u32)>, Fault> {
        let Some(member) = object.get(field) else { return Ok(None) };
        let value = match &member.value {
            Value::NumberLit(number) => number.value.parse().ok(),
            Value::StringLit(text) => ["inf", "Inf", "INF"]
                .iter()
                .any(|inf| text.value.starts_with(inf))
                .then_some(i64::MAX),
            _ => None,
        };
        let line = self.json.line(member);
        let odd = || {
            (
                line,
                format!(
                    "{field} must be a 64-bit JSON integer or \"inf\", or Open MPI drops the file"
                ),
            )
        };
        value.map(|value| Some((value, line))).ok_or_else(odd)
    }

    fn check_fields(&mut self, object: &Object, known: &[&str]) {
        let mut seen = vec![false; known.len()];
        for member in &object.properties {
            let name = member.name.as_str();
            let line = self.json.line(member);
            match known.iter().position(|known| *known == name) {
                Some(at) if std::mem::replace(&mut seen[at], true) => {
                    self.findings
                        .warn(line, format!("{name} is repeated, and Open MPI takes the first"));
                }
                Some(_) => {}
                None => self.findings.warn(
                    line,
                    format!("Open MPI ignores {}; it reads {}", quoted(name), known.join(", ")),
                ),
            }
        }
    }
}

struct Entry {
    conditions: Vec<Condition>,
    /// To its rules.
    first: Link,
    line: u32,
}

impl Entry {
    fn span(&self, param: Param) -> Span {
        let own = self.conditions.iter().filter(|condition| condition.param == param);
        own.fold(Span::from(0), |span, condition| span.meet(condition.span()))
    }

    fn lies_below(&self, other: &Self) -> bool {
        let own = self.span(Param::CommSize);
        let others = other.span(Param::CommSize);
        let is_ordered = own.low <= own.high && own.high < others.low && others.low <= others.high;
        is_ordered && self.span(Param::Distribution) == other.span(Param::Distribution)
    }

    /// `run` descends with no overlap, so a long one is searched by halves.
    fn link_run(run: &[Self], next: Link, builder: &mut GraphBuilder) -> Link {
        let mut link = |entry: &Self, next| {
            first_match(builder, entry.conditions.clone(), entry.first.clone(), next, entry.line)
        };
        if run.len() <= 16 {
            return run.iter().fold(next, |next, entry| link(entry, next));
        }
        let step =
            |entry: &Self| (entry.span(Param::CommSize).low, link(entry, next.clone()), entry.line);
        let steps: Vec<_> = run.iter().rev().map(step).collect();
        let halved = builder.steps(Param::CommSize, &steps);
        match run[0].conditions.iter().find(|condition| condition.param == Param::Distribution) {
            Some(&distribution) => builder.test(vec![distribution], halved, next, steps[0].2),
            None => halved,
        }
    }
}

/// A last entry or rule that always matches needs no test.
fn first_match(
    builder: &mut GraphBuilder,
    conditions: Vec<Condition>,
    matched: Link,
    next: Link,
    line: u32,
) -> Link {
    match next {
        Link::Leaf(leaf) if conditions.is_empty() && leaf.line == 0 => matched,
        next => builder.test(conditions, matched, next, line),
    }
}

/// `largest` is the largest communicator to get an entry of its own, where each needs one.
pub fn write(set: &RuleSet, largest: Option<i64>) -> Result<String, Error> {
    if set.library().major() < 6 {
        return Err(Error(format!(
            "{} ignores a JSON file; use the format ompi-classic",
            set.library()
        )));
    }
    let distributions = [Distribution::SingleNode, Distribution::OnePerNode, Distribution::Mixed];
    let mut collectives = Vec::new();
    for (collective, tables) in set.tables(distributions.map(Some), largest)? {
        let (any, special) = tables.split_last().expect("each has a table");
        let special =
            Param::Distribution.words().iter().zip(special).filter(|&(_, table)| table != any);
        let mut all: Vec<_> =
            special.flat_map(|(distribution, table)| entries(table, Some(distribution))).collect();
        all.extend(entries(any, None));
        collectives.push(format!("\n    \"{collective}\": [\n{}\n    ]", all.join(",\n")));
    }
    let head = "{\n  \"rule_file_version\": 3,\n  \"module\": \"tuned\",\n  \"collectives\": {";
    Ok(format!("{head}{}\n  }}\n}}\n", collectives.join(",")))
}

/// An entry for one distribution is written even where it chooses nothing, so that it hides the
/// general one.
fn entries(table: &Table, distribution: Option<&str>) -> Vec<String> {
    let entry = |(at, band): (usize, &Band)| {
        let mut fields = vec![format!("\"comm_size_min\": {}", band.from_ranks)];
        fields.extend(
            table
                .bands
                .get(at + 1)
                .map(|next| format!("\"comm_size_max\": {}", next.from_ranks - 1)),
        );
        fields.extend(distribution.map(|word| format!("\"comm_rank_distribution\": \"{word}\"")));
        let ends = band.from_keys[1..].iter().map(|next| Some(next - 1)).chain([None]);
        let steps = band.steps().zip(ends).filter(|((_, choice), _)| !choice.is_default());
        let mut rules: Vec<_> = steps.map(|((from, choice), to)| rule(from, to, choice)).collect();
        if rules.is_empty() {
            rules.push(distribution.map(|_| rule(0, None, &band.choices[0]))?);
        }
        Some(format!("      {{{}, \"rules\": [\n{}]}}", fields.join(", "), rules.join(",\n")))
    };
    table.bands.iter().enumerate().filter_map(entry).collect()
}

/// Algorithms go by id, since their names change between versions.
fn rule(from: i64, to: Option<i64>, choice: &Choice) -> String {
    let mut fields = vec![format!("\"msg_size_min\": {from}")];
    fields.extend(to.map(|to| format!("\"msg_size_max\": {to}")));
    fields.push(format!("\"alg\": {}", choice.id));
    let given =
        PARAMETER_FIELDS.iter().zip(open_mpi::values(choice)).filter(|&(_, value)| value != 0);
    fields.extend(given.map(|(field, value)| format!("\"{field}\": {value}")));
    format!("        {{{}}}", fields.join(", "))
}
