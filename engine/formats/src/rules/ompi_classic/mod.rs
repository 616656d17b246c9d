//! Open MPI's classic rule file: nested counts of collectives, communicator sizes and message
//! sizes.

mod numbers;

use std::collections::BTreeMap;
use std::fmt::Write;

use numbers::{Number, Numbers};
use rankwise_rules::{
    Collective, Findings, Graph, GraphBuilder, Library, Link, MAX_RULES, Param, RuleSet, open_mpi,
};

use super::{Fault, has_no_algorithms, whole_file};
use crate::Error;

const MAX_COLLECTIVES: i64 = 22;

pub fn read(text: &[u8], library: Library, findings: &mut Findings) -> Option<RuleSet> {
    numbers::report_words(text, findings);
    let mut reader = Reader {
        numbers: Numbers::new(text, findings),
        library,
        has_requests: false,
        rules: 0,
        ragged: None,
    };
    let graphs = reader.file().map_err(|(line, cause)| match line {
        0 => (line, cause),
        _ => (line, format!("{cause}; Open MPI would ignore the whole file, and say nothing")),
    });
    let ragged = reader.ragged;
    if let (Err(_), Some((line, count_line))) = (&graphs, ragged) {
        findings.warn(
            line,
            format!(
                "a rule starts here and runs on; the count on line {count_line} may be too large"
            ),
        );
    }
    super::finish(library, graphs, findings)
}

struct Reader<'a> {
    numbers: Numbers<'a>,
    library: Library,
    has_requests: bool,
    rules: usize,
    /// The first rule that is not on one line, and the line of its count.
    ragged: Option<(u32, u32)>,
}

impl Reader<'_> {
    fn file(&mut self) -> Result<BTreeMap<Collective, Graph>, Fault> {
        self.has_requests = self.library.reads_version_header() && self.numbers.version() >= 2;
        let count = self.numbers.expect("the number of collectives")?;
        if count.value > MAX_COLLECTIVES {
            return Err((
                count.line,
                format!("the file counts {} collectives, of {MAX_COLLECTIVES}", count.value),
            ));
        }
        let mut graphs = BTreeMap::new();
        let mut seen = BTreeMap::new();
        for _ in 0..count.value {
            let Number { value: id, line } = self.numbers.expect("a collective's id")?;
            let collective = Collective::from_open_mpi_id(id)
                .ok_or_else(|| (line, format!("collective ids end at 21, before {id}")))?;
            if let Some(earlier) = seen.insert(collective, line) {
                self.numbers.findings.warn(
                    line,
                    format!("this block of {collective} replaces the one on line {earlier}"),
                );
            }
            graphs.remove(&collective);
            match self.block(collective)? {
                Some(_) if open_mpi::algorithms(self.library, collective).is_empty() => {
                    self.numbers.findings.warn(line, has_no_algorithms(collective));
                }
                graph => graphs.extend(graph.map(|graph| (collective, graph))),
            }
        }
        if let Some(Number { line, .. }) = self.numbers.next() {
            let cause = "Open MPI reads nothing from here on, as the counts above are used up";
            self.numbers
                .findings
                .warn(line, format!("{cause}; the one on line {} may be too small", count.line));
        }
        Ok(graphs)
    }

    fn block(&mut self, collective: Collective) -> Result<Option<Graph>, Fault> {
        let mut entries = Vec::new();
        for _ in 0..self.numbers.expect("a number of communicator sizes")?.value {
            entries.push((
                self.numbers.expect_int("a communicator size")?,
                self.message_rules(collective)?,
            ));
            self.count_rule()?;
        }
        let Some(&(first, ref rules)) = entries.first() else { return Ok(None) };
        let findings = &mut *self.numbers.findings;
        let chooses = |rules: &[(Number, Link)]| {
            rules
                .iter()
                .any(|(_, link)| matches!(link, Link::Leaf(leaf) if !leaf.choice.is_default()))
        };
        if first.value > 2 && chooses(rules) {
            let fix = "an entry with algorithm 0 before it would leave them alone";
            findings.note(
                first.line,
                format!("communicators below {} ranks use this entry too; {fix}", first.value),
            );
        }
        if self.library.major() >= 6 && entries.len() > 1 {
            let shift = "Open MPI 6 gives each entry of a classic file the sizes below its own, \
                not from its own up";
            findings.warn(
                first.line,
                format!("{shift}; rankwise reads it as version 5 does, and exports JSON"),
            );
        }
        let mut entries = in_effect(entries, "communicator size", findings);
        let unused = entries[1..].iter().take_while(|(next, _)| next.value <= 2).count();
        for (size, _) in entries.drain(..unused).filter(|(_, rules)| chooses(rules)) {
            findings.warn(size.line, "this entry is never used, as one rank consults no rules");
        }
        let mut builder = GraphBuilder::default();
        let mut bands = Vec::new();
        for (size, rules) in entries.into_iter().rev() {
            let rules = in_effect(rules, "message size", findings).into_iter();
            let link = match &rules
                .map(|(size, link)| (size.value, link, size.line))
                .collect::<Vec<_>>()[..]
            {
                [] => Link::to(self.library.default_choice(), 0),
                steps => builder.steps(Param::SizeKey, steps),
            };
            bands.push((size.value, link, size.line));
        }
        bands.reverse();
        let root = builder.steps(Param::CommSize, &bands);
        builder.finish(root).map(Some).map_err(whole_file)
    }

    fn message_rules(&mut self, collective: Collective) -> Result<Vec<(Number, Link)>, Fault> {
        let mut rules = Vec::new();
        let count = self.numbers.expect("a number of message sizes")?;
        for _ in 0..count.value {
            let size = self.numbers.expect("a message size")?;
            if rules.is_empty() && size.value != 0 {
                return Err((
                    size.line,
                    format!("the first message size of an entry must be 0, not {}", size.value),
                ));
            }
            let algorithm = self.numbers.expect_int("an algorithm")?;
            let fanout = self.numbers.expect_int("a fanout")?;
            let segsize = self.numbers.expect_int("a segment size")?;
            self.ragged =
                self.ragged.or((segsize.line != size.line).then_some((size.line, count.line)));
            let has_fifth = self.numbers.digit_follows();
            let requests = if self.has_requests && has_fifth {
                self.numbers.expect_int("max requests")?.value
            } else {
                0
            };
            if has_fifth
                && !self.has_requests
                && segsize.line == size.line
                && self.numbers.is_fifth_column()
            {
                let fix = "max requests needs rule-file-version-2 at the first byte of the file";
                self.numbers
                    .findings
                    .warn(size.line, format!("the fifth number is read as what comes next; {fix}"));
            }
            let values = [fanout.value, requests, segsize.value].map(|value| value as u32);
            let choice = open_mpi::choice(self.library, collective, algorithm.value as u32, values);
            rules.push((size, Link::to(choice, algorithm.line)));
            self.count_rule()?;
        }
        Ok(rules)
    }

    fn count_rule(&mut self) -> Result<(), Fault> {
        self.rules += 1;
        // An entry and its first rule make one rule of a graph.
        if self.rules > 2 * MAX_RULES {
            Err((0, format!("there are more than the limit of {MAX_RULES} rules")))
        } else {
            Ok(())
        }
    }
}

/// Open MPI walks the entries in file order and stops at the first larger size. So an entry applies
/// from the largest size so far, and only if the next one raises that.
fn in_effect<T>(
    entries: Vec<(Number, T)>,
    what: &str,
    findings: &mut Findings,
) -> Vec<(Number, T)> {
    let mut kept: Vec<(Number, T)> = Vec::new();
    for (mut size, entry) in entries {
        if let Some(&(Number { value: largest, line }, _)) =
            kept.last().filter(|(last, _)| last.value >= size.value)
        {
            // The first entry also serves all below its size.
            let keeps_first = kept.len() == 1 && largest > 0;
            let effect = format!("so from {largest} this entry replaces the one on line {line}");
            findings.warn(
                size.line,
                match size.value {
                    value if value == largest => format!("{what} {value} is repeated, {effect}"),
                    value => format!(
                        "{what} {value} follows {largest} and Open MPI does not sort, {effect}"
                    ),
                },
            );
            size.value = largest;
            if !keeps_first {
                kept.pop();
            }
        }
        kept.push((size, entry));
    }
    kept
}

/// `largest` is the largest communicator to get an entry of its own, where each needs one.
pub fn write(set: &RuleSet, largest: Option<i64>) -> Result<String, Error> {
    let library = set.library();
    if library.major() >= 6 {
        return Err(Error(format!(
            "{library} shifts the communicator sizes of a classic file; use the format ompi-json"
        )));
    }
    let tables = set.tables([None], largest)?;
    let mut has_requests = false;
    for (collective, tables) in &tables {
        for (band, (key, choice)) in
            tables[0].bands.iter().flat_map(|band| band.steps().map(move |step| (band, step)))
        {
            has_requests |= open_mpi::values(choice)[1] != 0;
            if has_requests && !library.reads_version_header() {
                return Err(Error(format!(
                    r#"{library} cannot read max_requests from a file (4.1.8 and 5.0.7 can), and the query {{"collective": "{collective}", "comm_size": {}, "size_key": {key}}} gets {choice}"#,
                    band.from_ranks
                )));
            }
        }
    }
    let mut text = String::from(if has_requests { "rule-file-version-2\n" } else { "" });
    let mut line = |numbers: String, comment: &str| {
        writeln!(text, "{numbers} # {comment}").expect("it is a string")
    };
    line(tables.len().to_string(), "collectives");
    for (collective, tables) in &tables {
        line(collective.index().to_string(), &collective.to_string());
        line(format!("  {}", tables[0].bands.len()), "communicator sizes");
        for band in &tables[0].bands {
            line(format!("  {}", band.from_ranks), "ranks and up");
            line(format!("    {}", band.choices.len()), "message sizes");
            for (key, choice) in band.steps() {
                let [fanout, requests, segsize] = open_mpi::values(choice);
                let fifth = if has_requests { format!(" {requests}") } else { String::new() };
                line(
                    format!("    {key} {} {fanout} {segsize}{fifth}", choice.id),
                    &choice.to_string(),
                );
            }
        }
    }
    Ok(text)
}
