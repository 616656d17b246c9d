//! `rules check`, `rules explain` and `rules diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use rankwise::v1;
use rankwise_api::Control;
use rankwise_api::counted;
use rankwise_api::rules::{self, Rules};
use rankwise_report::{decision_in_words, no_difference};
use serde_json::json;

use super::source::{ReadOptions, Source};
use crate::connection::Daemon;
use crate::output::{headed_table, print, warn};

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
        let mut facts = vec![format!("collective={collective}"), format!("comm_size={comm_size}")];
        facts.extend(data_size.map(|bytes| format!("data_size={bytes}")));
        facts.extend(size_key.map(|bytes| format!("size_key={bytes}")));
        let query = rules::query_of_facts(facts.iter().chain(&self.fact)).context("--fact")?;
        let rules = Source::new(&self.set).load(daemon, &self.reading)?;
        ensure!(
            data_size.or(*size_key).is_some() || collective.to_lowercase().ends_with("barrier"),
            "give --data-size or --size-key"
        );
        let (decision, warnings) = rules.explain(&query, &Control::default())?;
        warn(&warnings);
        print(&decision, as_json, |decision| {
            let place = match decision.line {
                0 => String::new(),
                line => format!(", from line {line}"),
            };
            format!("{}{place}\n  {}", decision_in_words(decision), decision.reasons.join("\n  "))
        })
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
                .map(|side| side.as_ref().map_or(String::new(), decision_in_words));
            [difference.collective.clone(), ranks.text.clone(), others, before, after]
        };
        let header = ["COLLECTIVE", "RANKS", "WHERE", "BEFORE", "AFTER"];
        print(&json!({"differences": differences}), as_json, |_| match differences.is_empty() {
            true => no_difference(&warnings).into(),
            false => headed_table(header, differences.iter().map(row)),
        })?;
        Ok(u8::from(self.exit_code && differences.len() + warnings.len() > 0).into())
    }
}
