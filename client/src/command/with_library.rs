//! Runs a job whose ranks load the MPI library, and listens to them.

use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use anyhow::{Context, Result};
use rankwise::v1;
use rankwise_api::{DescribedMachine, counted};
use rankwise_launch::preload::{self, Preloaded};
use rankwise_launch::reorder::Reorderer;
use rankwise_launch::{Start, process};
use rankwise_mpi::{Heard, Listener, Renumber, Tasks};

use crate::output::{tell, warn};

/// A communicator waits for its search, and its rank 0 gives up after a minute.
const LONGEST_SEARCH_SECONDS: f64 = 30.0;

#[derive(clap::Args)]
pub(crate) struct Port {
    /// The TCP port of this host on which the ranks report, where a firewall allows only some
    /// [default: any]
    #[arg(
        long,
        value_name = "N",
        env = "RANKWISE_REPORT_PORT",
        default_value_t = 0,
        hide_default_value = true
    )]
    pub(crate) port: u16,
}

/// A job that is ready to start.
pub(crate) struct Attended {
    pub(crate) command: Command,
    listener: Listener,
}

impl Attended {
    pub(crate) fn new(job: &Preloaded, tasks: Tasks, port: &Port) -> Result<Self> {
        let listener = Listener::start(tasks, port.port)?;
        Ok(Self { command: job.start(&listener).to_command(), listener })
    }

    pub(crate) fn run(mut self) -> Result<(ExitStatus, Heard)> {
        let status = process::attend(&mut self.command)
            .with_context(|| format!("cannot run {}", self.command.get_program().display()))?;
        Ok((status, self.listener.stop()))
    }
}

/// A job that is ready to have its communicators reordered.
pub(crate) struct Reordered {
    reordering: Reordering,
    job: Preloaded,
    listener: Listener,
}

impl Reordered {
    pub(crate) fn start(&self) -> Start {
        self.job.start(&self.listener)
    }
}

/// Says what was reordered, or why the launcher did not start. Returns the job's status.
pub(crate) fn finish(
    reordered: Option<Reordered>,
    launcher: &Command,
    ended: std::io::Result<ExitStatus>,
) -> ExitCode {
    if let (Some(Reordered { reordering, listener, .. }), Ok(_)) = (reordered, &ended) {
        reordering.report(&listener.stop());
    }
    process::exit_code(ended.unwrap_or_else(|error| process::not_started(launcher, &error)))
}

/// What `--reorder` does for a job.
pub(crate) struct Reordering(Arc<Reorderer>);

impl Reordering {
    /// `search` has the effort, the seed and the time limit.
    pub(crate) fn new(machine: Result<Option<DescribedMachine>>, search: v1::PlaceRequest) -> Self {
        let machine = machine.unwrap_or_else(|error| {
            tell(&format!("warning: {error:#}; to reorder, all hosts count as equally far apart"));
            None
        });
        let limit = search.time_limit_seconds.map(|asked| asked.min(LONGEST_SEARCH_SECONDS));
        // A program may make many communicators, and all its ranks wait for each.
        let effort = if search.effort.is_empty() { "fast".into() } else { search.effort };
        let search = v1::PlaceRequest { effort, time_limit_seconds: limit, ..search };
        Self(Arc::new(Reorderer::new(machine, search)))
    }

    pub(crate) fn renumber(&self) -> Renumber {
        let reorderer = Arc::clone(&self.0);
        Arc::new(move |topology| reorderer.renumber(topology))
    }

    /// `None`, with a warning, if the job must start without reordering. With `strict` that is an error.
    pub(crate) fn prepare(
        self,
        start: &Start,
        folder: &Path,
        port: &Port,
        strict: bool,
    ) -> Result<Option<Reordered>> {
        let prepare = || {
            if let Some(cause) = preload::why_not_loadable(&start.command) {
                anyhow::bail!(cause);
            }
            let job = Preloaded::new(start, folder)?;
            let tasks = Tasks { records: false, renumber: Some(self.renumber()) };
            Ok(Reordered { listener: Listener::start(tasks, port.port)?, job, reordering: self })
        };
        match prepare() {
            Err(error) if !strict => {
                tell(&format!("warning: {error:#}; starting the job without --reorder"));
                Ok(None)
            }
            prepared => prepared.map(Some),
        }
    }

    /// After a run.
    pub(crate) fn report(&self, heard: &Heard) {
        let outcome = self.0.take_outcome();
        warn(&Vec::from_iter(outcome.warnings.iter().cloned()));
        let fault = heard.check_reordering().err();
        let communicators = counted(outcome.asked, "communicator");
        match outcome.renumbered {
            0 if outcome.asked == 0 && fault.is_some() => {}
            0 if outcome.asked == 0 => {
                tell("rankwise: no communicator of three or more ranks had reorder=1")
            }
            0 => tell(&format!("rankwise: reordered 0 of {communicators}")),
            some => tell(&format!(
                "rankwise: reordered {some} of {communicators}, at {:.1}% less cost",
                100.0 * outcome.saving()
            )),
        }
        if let Some(fault) = fault {
            tell(&format!("warning: ranks kept their numbers, as {fault:#}"));
        }
    }
}
