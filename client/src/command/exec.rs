//! `exec`: starts a command under a rule set, or with a warning under none, and reorders its
//! communicators if asked.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use rankwise_launch::line::{Found, LaunchLine, Outline};
use rankwise_launch::{Start, Variables, exports, process};

use crate::connection::Daemon;
use crate::delivery::{Delivery, Source};
use crate::output;
use crate::run::{self, Machine};
use crate::with_library::{self, Port, Reordering};

/// Run an MPI job with a rule set's choices of collective algorithms, or with its communicators
/// reordered
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise exec --rules site -- mpirun -np 64 ./myapp
  rankwise exec --machine cluster --library ompi-5.0 -- srun ./myapp
  rankwise exec --reorder -- mpirun -np 64 ./myapp

If the daemon is down or slow, the job starts with the cached copy of the rules, or with none.")]
pub(crate) struct Exec {
    /// A stored rule set, as NAME or NAME@VERSION
    #[arg(long, value_name = "NAME", required_unless_present_any = ["machine", "reorder"])]
    rules: Option<String>,
    /// Use this machine's default rule set, and its network for --reorder
    #[arg(long, value_name = "NAME", conflicts_with = "rules")]
    machine: Option<String>,
    #[command(flatten)]
    delivery: Delivery,
    /// Where the program lets MPI reorder a Cartesian or graph communicator, have the mapper do it
    #[arg(long)]
    reorder: bool,
    #[command(flatten)]
    port: Port,
    /// Fail, and not start the job, if there are no rules for it or it cannot be reordered
    #[arg(long)]
    strict: bool,
    /// Fetch the rules and print the variables, without running the command
    #[arg(long)]
    dry_run: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Exec {
    /// Unless it reorders, it becomes the command, which so gets every signal and gives its own
    /// status.
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let machine = self.reorder.then(|| Machine::named(daemon, self.machine.as_deref()));
        let has_no_rules = machine.iter().flatten().any(|machine| !machine.has_rules());
        let of_machine = self.machine.clone().filter(|_| !has_no_rules).map(Source::Machine);
        let variables = match self.rules.clone().map(Source::RuleSet).or(of_machine) {
            Some(source) => self.rule_variables(daemon, &source)?,
            None => Vec::new(),
        };
        if self.dry_run {
            return describe(&exports::exported(variables), json).map(|()| ExitCode::SUCCESS);
        }
        let start = Start::as_given(&self.line, variables);
        let Some(machine) = machine else { return Ok(process::replace(&mut start.to_command())) };
        let reordering =
            Reordering::new(machine.and_then(|own| own.described()), run::usual_search());
        let folder = self.delivery.shared_folder();
        let Some(reordered) = reordering.prepare(&start, &folder, &self.port, self.strict)? else {
            return Ok(process::replace(&mut start.to_command()));
        };
        let mut launcher = reordered.start().to_command();
        let ended = process::attend(&mut launcher);
        Ok(with_library::finish(Some(reordered), &launcher, ended))
    }

    fn rule_variables(&self, daemon: &Daemon, source: &Source) -> Result<Variables> {
        let variables =
            match self.delivery.variables(daemon, source, &Outline::of(&self.line), None) {
                Err(error) if !self.strict => {
                    output::tell(&format!("warning: {error:#}; starting the job with no rules"));
                    Vec::new()
                }
                variables => variables?,
            };
        if let Found::Line(line) = LaunchLine::find(&self.line)
            && line.is_srun()
            && !self.reorder
            && exports::widened(line.value("export"), variables.iter().map(|(name, _)| &name[..]))
                .is_some()
        {
            output::tell(
                "warning: srun's --export keeps the rules from the ranks; `rankwise run` would add \
                 them",
            );
        }
        Ok(variables)
    }
}

fn describe(variables: &Variables, json: bool) -> Result<()> {
    if json {
        return output::write(None, |out| output::json(&output::variable_map(variables), out));
    }
    let lines = output::assignments(variables)?;
    output::write(None, |out| out.write_all(lines.as_bytes()))
}
