//! `exec`: starts a command under a rule set, or with a warning under none.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Result;
use rankwise_launch::line::{Found, LaunchLine, Outline};
use rankwise_launch::{exports, process};

use crate::connection::Daemon;
use crate::delivery::{Delivery, Source};
use crate::output;

/// Run an MPI job with a rule set's choices of collective algorithms
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise exec --rules site -- mpirun -np 64 ./myapp
  rankwise exec --machine cluster --library ompi-5.0 -- srun ./myapp

If the daemon is down or slow, the job starts with the cached copy of the rules, or with none.")]
pub(crate) struct Exec {
    /// A stored rule set, as NAME or NAME@VERSION
    #[arg(long, value_name = "NAME", required_unless_present = "machine")]
    rules: Option<String>,
    /// Use this machine's default rule set
    #[arg(long, value_name = "NAME", conflicts_with = "rules")]
    machine: Option<String>,
    #[command(flatten)]
    delivery: Delivery,
    /// Fail, and not start the job, if there are no rules for it
    #[arg(long)]
    strict: bool,
    /// Fetch the rules and print the variables, without running the command
    #[arg(long)]
    dry_run: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Exec {
    /// Becomes the command, which so gets every signal and gives its own status. Returns only if it
    /// cannot.
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let source = self
            .rules
            .map(Source::RuleSet)
            .or(self.machine.map(Source::Machine))
            .expect("clap requires one");
        let variables =
            match self.delivery.variables(daemon, &source, &Outline::of(&self.line), None) {
                Err(error) if !self.strict => {
                    output::tell(&format!("warning: {error:#}; starting the job with no rules"));
                    Vec::new()
                }
                variables => exports::exported(variables?),
            };
        if let Found::Line(line) = LaunchLine::find(&self.line)
            && line.is_srun()
            && exports::widened(line.value("export"), variables.iter().map(|(name, _)| &name[..]))
                .is_some()
        {
            output::tell(
                "warning: srun's --export keeps the rules from the ranks; `rankwise run` would add \
                 them",
            );
        }
        match (self.dry_run, json) {
            (false, _) => {
                return Ok(process::replace(
                    Command::new(&self.line[0]).args(&self.line[1..]).envs(variables),
                ));
            }
            (true, true) => {
                output::write(None, |out| output::json(&output::variable_map(&variables), out))?
            }
            (true, false) => {
                let lines = output::assignments(&variables)?;
                output::write(None, |out| out.write_all(lines.as_bytes()))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
