//! `rules`: the rule sets that choose algorithms for collectives.

mod benchmarks;
mod inspect;
mod selection;
mod source;
mod sweep;
mod tune;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use rankwise::v1;
use rankwise_launch::rules::installed_mpich::{self, Tree};
use source::ReadOptions;

use crate::connection::Daemon;
use crate::documents::{deletion, versions};
use crate::output::{self, print};

/// Check, store, compare and tune rule sets for collectives
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  rankwise rules check tuned.conf --library ompi-4.1
  rankwise rules put site tuned.conf --library ompi-4.1
  rankwise rules explain site bcast --comm-size 64 --data-size 8192
  rankwise rules diff site tuned.conf
  rankwise rules rollback site")]
pub(crate) enum RulesCommand {
    /// List a file's errors and hazards; needs no daemon
    Check(inspect::Check),
    /// Check a file, and store it as the next version of a name
    Put {
        name: String,
        /// A rule file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        reading: ReadOptions,
        #[command(flatten)]
        expected: Expected,
    },
    /// Print NAME or NAME@VERSION as a file for its library
    Get {
        name: String,
        /// native, ompi-classic, ompi-json or mpich-json [default: the library's, or else that of
        /// the upload]
        #[arg(long)]
        format: Option<String>,
        /// The version that will read it, such as ompi-4.1 [default: the set's own]
        #[arg(long)]
        library: Option<String>,
        /// For MPICH: the stored tree to lay the set over [default: the set's own]
        #[arg(long, value_name = "NAME")]
        base: Option<String>,
        /// The largest communicator, where the file needs an entry for each size [default: the
        /// set's own]
        #[arg(long, value_name = "N")]
        max_comm_size: Option<u32>,
        /// Write to this file
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print a file in another format, or for another version; needs no daemon
    Convert(Convert),
    /// Say which rule decides a call, and why
    Explain(inspect::Explain),
    /// List the calls for which two sets choose differently
    Diff(inspect::Diff),
    /// Make a set from benchmark results, or run the benchmarks too; needs no daemon
    #[command(visible_alias = "sweep")]
    Tune(tune::Tune),
    /// Time a set against no rules, by alternating runs of a benchmark
    Verify(verify::Verify),
    /// Print the decision tree that an installed MPICH has built in; needs no daemon
    MpichTree {
        /// That MPICH's launcher
        #[arg(default_value = "mpiexec")]
        mpiexec: PathBuf,
    },
    /// List the sets
    List,
    /// List the versions of a set
    History { name: String },
    /// Store an earlier version again, as the next one
    Rollback {
        name: String,
        /// [default: the one before the newest]
        version: Option<u32>,
        #[command(flatten)]
        expected: Expected,
    },
    /// Print the newest version of each set, and then every later one
    Watch {
        /// Only this set
        name: Option<String>,
    },
    /// Delete a name; its versions stay readable as NAME@VERSION
    Delete {
        name: String,
        #[command(flatten)]
        expected: Expected,
    },
}

#[derive(Args)]
pub(crate) struct Expected {
    /// Write only if the newest version is this one, by number or entity tag
    #[arg(long, value_name = "VERSION")]
    if_match: Option<String>,
}

#[derive(Args)]
pub(crate) struct Convert {
    /// A rule file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    reading: ReadOptions,
    /// The format to write [default: the one that the library of --for reads]
    #[arg(long, value_name = "FORMAT", required_unless_present = "target")]
    to: Option<String>,
    /// The version that will read it [default: the file's own, or the nearest that reads the
    /// format]
    #[arg(long = "for", value_name = "LIBRARY")]
    target: Option<String>,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl RulesCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        match self {
            Self::Check(check) => return check.run(json),
            Self::Diff(diff) => return diff.run(daemon, json),
            Self::Verify(verify) => return verify.run(daemon, json),
            Self::MpichTree { mpiexec } => {
                let tree = installed_mpich::tree(mpiexec.as_os_str(), Tree::Algorithms)?;
                output::write(None, |out| out.write_all(&tree).and_then(|()| writeln!(out)))
            }
            Self::Explain(explain) => explain.run(daemon, json),
            Self::Tune(tune) => tune.run(json),
            Self::Convert(convert) => convert.run(daemon),
            Self::Put { name, file, reading, expected: Expected { if_match } } => {
                let request = v1::PutRuleSetRequest { name, if_match, ..reading.request(&file)? };
                let is_library_open = request.library.is_empty();
                let stored = daemon.write(async |client| client.put_rule_set(request).await)?;
                output::warn(&stored.warnings);
                if is_library_open && stored.version > 1 {
                    warn_of_new_library(daemon, &stored);
                }
                announce(&stored, json)
            }
            Self::Get { name, .. } if json => {
                let stored = daemon.read(async |client| client.get_rule_set(&name).await)?;
                output::write(None, |out| output::json(&stored, out))
            }
            Self::Get { name, format, library, base, max_comm_size, output } => {
                let format = format.unwrap_or_default();
                let library = library.unwrap_or_default();
                let request = v1::RuleFileRequest {
                    name,
                    format,
                    library,
                    base,
                    max_comm_size,
                    ..Default::default()
                };
                let file = daemon.read(async |client| client.get_rule_file(request).await)?;
                output::write(output.as_deref(), |out| out.write_all(&file.content))
            }
            Self::List => {
                versions(&daemon.read(async |client| client.list_rule_sets().await)?, json)
            }
            Self::History { name } => {
                versions(&daemon.read(async |client| client.rule_set_history(&name).await)?, json)
            }
            Self::Rollback { name, version, expected: Expected { if_match } } => {
                let request = v1::RollBackRequest { name, version, if_match };
                announce(
                    &daemon.write(async |client| client.roll_back_rule_set(request).await)?,
                    json,
                )
            }
            Self::Watch { name } => watch(daemon, name.unwrap_or_default(), json),
            Self::Delete { name, expected: Expected { if_match } } => {
                let request = v1::DeleteRuleSetRequest { name, if_match };
                deletion(&daemon.write(async |client| client.delete_rule_set(request).await)?, json)
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// It is easy to forget --library on a later upload. The write has happened, so a failure here is
/// none of the command's.
fn warn_of_new_library(daemon: &Daemon, stored: &v1::StoredRuleSet) {
    let before = format!("{}@{}", stored.name, stored.version - 1);
    let earlier = daemon.read(async |client| client.get_rule_set(&before).await);
    if let Some(earlier) = earlier.ok().filter(|earlier| earlier.library != stored.library) {
        output::tell(&format!(
            "warning: {before} is for {}, and this version for {}",
            earlier.library, stored.library
        ));
    }
}

fn announce(stored: &v1::StoredRuleSet, json: bool) -> Result<()> {
    print(stored, json, |stored| format!("{}@{}: {}", stored.name, stored.version, stored.summary))
}

fn watch(daemon: &Daemon, name: String, json: bool) -> Result<()> {
    use std::io::Write;
    daemon.read(async |client| {
        let mut watch =
            client.watch_rule_sets(v1::WatchRequest { name, after_version: None }).await?;
        loop {
            let next = watch.next().await?;
            let out = &mut std::io::stdout();
            let v1::Version { name, version, created, author, summary, deleted } = &next;
            let content = if *deleted { "deleted" } else { summary };
            let written = if json {
                output::json(&next, out)
            } else {
                writeln!(out, "{name}@{version}  {created}  {author}  {content}")
            };
            // Its reader has gone.
            if written.is_err() {
                return Ok(());
            }
        }
    })
}

impl Convert {
    fn run(self, daemon: &Daemon) -> Result<()> {
        let rules = self.reading.read(&self.file)?;
        output::warn(&rules.to_reply("", 0).warnings);
        let format = self.to.unwrap_or_default();
        let library = self.target.unwrap_or_default();
        let target =
            rules.target(&v1::RuleFileRequest { format, library, ..Default::default() })?;
        let base = match target.format {
            rankwise_api::rules::Format::MpichJson => self.reading.load_base(daemon, &rules)?,
            _ => None,
        };
        let file = rules.export(&target, base.as_ref())?;
        if target.library != rules.set().library() {
            let content = file.clone().into();
            let format = target.format.name().into();
            let request = v1::PutRuleSetRequest {
                content,
                format,
                library: target.library.to_string(),
                ..Default::default()
            };
            let warnings = rankwise_api::rules::check(&request)?
                .rules
                .map(|written| written.to_reply("", 0).warnings);
            warnings
                .iter()
                .flatten()
                .for_each(|warning| output::tell(&format!("warning: in the result, {warning}")));
        }
        output::write(self.output.as_deref(), |out| out.write_all(file.as_bytes()))
    }
}
