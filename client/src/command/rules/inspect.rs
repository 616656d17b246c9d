//! `rules check`, `rules explain` and `rules diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use rankwise::v1;
use rankwise_api::Control;
use rankwise_api::counted;
use rankwise_api::rules::{self, Rules};
use serde_json::{Value, json};

use super::source::{ReadOptions, Source};
use crate::connection::Daemon;
use crate::output::{headed_table, print, tell, warn};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// A rule file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    reading: ReadOptions,
    /// Fail for a warning too
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub(super) fn run(self, as_json: bool) -> Result<ExitCode> {
        let rules::Checked { rules, findings } = rules::check(&self.reading.request(&self.file)?)?;
        let count =
            |severity: &str| findings.iter().filter(|finding| finding.severity == severity).count();
        let file = self.file.display();
        let summary = rules.as_ref().map(Rules::summary);
        let report = json!({"valid": rules.is_some(), "summary": summary, "findings": findings});
        print(&report, as_json, |_| {
            // As compilers write them, so that an editor can go to each.
            let line = |v1::Finding { severity, line, message }: &_| match line {
                0 => format!("{file}: {severity}: {message}\n"),
                _ => format!("{file}:{line}: {severity}: {message}\n"),
            };
            let verdict = match (&summary, count("warning")) {
                (None, _) => format!("refused for {}", counted(count("error"), "error")),
                (Some(summary), 0) => format!("{summary}; no warnings"),
                (Some(summary), warnings) => format!("{summary}; {}", counted(warnings, "warning")),
            };
            format!("{}{file}: {verdict}", findings.iter().map(line).collect::<String>())
        })?;
        Ok(u8::from(rules.is_none() || (self.strict && count("warning") > 0)).into())
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise rules explain site bcast --comm-size 64 --data-size 8192
  rankwise rules explain tuning.json allreduce --comm-size 64 --data-size 8 --fact commutative=false")]
pub(crate) struct Explain {
    /// A rule file, or a stored set as NAME or NAME@VERSION
    set: String,
    /// Such as bcast
    collective: String,
    /// The ranks in the communicator
    #[arg(long, value_name = "N", visible_alias = "ranks")]
    comm_size: u32,
    /// The bytes in one rank's block
    #[arg(long, value_name = "BYTES", visible_alias = "bytes", value_parser = bytes)]
    data_size: Option<u64>,
    /// Open MPI's look-up key, in place of the bytes
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    size_key: Option<u64>,
    /// Another field of the query, such as distribution=single-node or in_place=true
    #[arg(long, value_name = "NAME=VALUE")]
    fact: Vec<String>,
    #[command(flatten)]
    reading: ReadOptions,
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "give the bytes in plain digits, with no unit")
}

impl Explain {
    pub(super) fn run(self, daemon: &Daemon, as_json: bool) -> Result<()> {
        let Self { collective, comm_size, data_size, size_key, .. } = &self;
        let mut query = json!({
            "collective": collective,
            "comm_size": comm_size,
            "data_size": data_size,
            "size_key": size_key,
        });
        for fact in &self.fact {
            let (name, value) = fact
                .split_once('=')
                .with_context(|| format!("--fact takes NAME=VALUE, not {fact:?}"))?;
            query[name] = value.parse().unwrap_or_else(|_| Value::from(value));
        }
        let query =
            serde_json::from_value(query).map_err(|error| anyhow::anyhow!("--fact: {error}"))?;
        let rules = Source::new(&self.set).load(daemon, &self.reading)?;
        ensure!(
            data_size.or(*size_key).is_some() || collective.to_lowercase().ends_with("barrier"),
            "give --data-size or --size-key"
        );
        rules::query(rules.set(), &query)?;
        if let Some(largest) = rules.max_comm_size().filter(|largest| comm_size > largest) {
            tell(&format!(
                "warning: above {largest} ranks, a file that needs an entry for each size leaves \
                 the choice to the library"
            ));
        }
        let request =
            v1::DecideRequest { queries: vec![query], explain: true, ..Default::default() };
        print(&rules::decide(rules.set(), &request, &Control::default())?[0], as_json, |decision| {
            let place = match (decision.line, rules.base()) {
                (_, Some(base)) if decision.algorithm == "default" => {
                    format!(", which the base {base} makes")
                }
                (0, _) => String::new(),
                (line, _) => format!(", from line {line}"),
            };
            format!("{}{place}\n  {}", shown(decision), decision.reasons.join("\n  "))
        })
    }
}

fn shown(decision: &v1::Decision) -> String {
    let id = decision.algorithm_id;
    let given = decision
        .parameters
        .iter()
        .map(|(name, value)| (name, json!(value)))
        .filter(|(_, value)| id == 0 || value != 0);
    let named = given.map(|(name, value)| {
        format!(" {name}={}", value.as_str().map_or(value.to_string(), Into::into))
    });
    let arguments: String =
        decision.extra_args.iter().map(|argument| format!(" {argument}")).chain(named).collect();
    match decision.algorithm.as_str() {
        "default" | "ignore" if id == 0 => "the library's choice".into(),
        name if id == 0 => format!("{name}{arguments}"),
        name => format!("{name} ({id}){arguments}"),
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise rules diff site                # the newest version against the one before
  rankwise rules diff site@2 site@5
  rankwise rules diff site proposed.conf")]
pub(crate) struct Diff {
    /// A rule file, or a stored set as NAME or NAME@VERSION
    #[arg(value_name = "BEFORE")]
    first: String,
    /// Another; if absent, the stored set is compared with its version before
    #[arg(value_name = "AFTER")]
    second: Option<String>,
    #[command(flatten)]
    reading: ReadOptions,
    /// Fail if they differ
    #[arg(long)]
    exit_code: bool,
}

impl Diff {
    pub(super) fn run(self, daemon: &Daemon, as_json: bool) -> Result<ExitCode> {
        let (differences, warnings) = match (Source::new(&self.first), &self.second) {
            (before, Some(after)) => {
                let before = before.load(daemon, &self.reading)?;
                let after = Source::new(after).load(daemon, &self.reading)?;
                (
                    rules::diff(before.set(), after.set(), &Control::default())?,
                    rules::diff_notes(&before, &after),
                )
            }
            (Source::Stored(name), None) => {
                let request = v1::DiffRequest { name: name.into(), ..Default::default() };
                let reply = daemon.read(async |client| client.diff_rule_sets(request).await)?;
                (reply.differences, reply.warnings)
            }
            (Source::File(_), None) => {
                bail!("name a second file or set to compare {} with", self.first)
            }
        };
        warn(&warnings);
        let row = |difference: &v1::RuleDifference| {
            let (ranks, others) =
                difference.ranges.split_first().expect("comm_size is always there");
            let others: Vec<_> =
                others.iter().map(|range| format!("{} {}", range.param, range.text)).collect();
            let others = if others.is_empty() { "any size".into() } else { others.join(", ") };
            let [before, after] = [&difference.before, &difference.after]
                .map(|side| side.as_ref().map_or(String::new(), shown));
            [difference.collective.clone(), ranks.text.clone(), others, before, after]
        };
        let header = ["COLLECTIVE", "RANKS", "WHERE", "BEFORE", "AFTER"];
        print(&json!({"differences": differences}), as_json, |_| match differences.is_empty() {
            true => "They choose alike for every call.".into(),
            false => headed_table(header, differences.iter().map(row)),
        })?;
        Ok(u8::from(self.exit_code && differences.len() + warnings.len() > 0).into())
    }
}
