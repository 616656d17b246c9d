//! Tells the daemon of a job step: when it has started, now and then while it runs, and at its end.

use std::collections::BTreeSet;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use rankwise::v1;
use rankwise_api::steps::{MAX_NODES_BYTES, MAX_NOTE_BYTES, Treatment};
use rankwise_api::{hostlist, record_id};
use rankwise_launch::hook::{Outage, StepIdFile};
use rankwise_launch::process;

use crate::connection::{Daemon, Silence, duration};
use crate::environment::variable;
use crate::identity;

const USUAL_PATIENCE: Duration = Duration::from_millis(600);
/// A step that ends sooner is reported only once.
const FIRST_REPORT_AFTER: Duration = Duration::from_secs(2);
/// The most run time that is lost if a step is killed.
const REPORT_EVERY: Duration = Duration::from_secs(600);

/// How long a job waits for a small call that its owner did not ask for.
pub(crate) fn patience() -> Duration {
    variable("RANKWISE_HOOK_TIMEOUT")
        .and_then(|text| duration(&text).ok())
        .unwrap_or(USUAL_PATIENCE)
}

/// Spares the next steps a wait, if this error is that the daemon did not answer.
pub(crate) fn note_if_outage(error: &anyhow::Error) {
    if error.is::<Silence>() {
        Outage::default().note();
    }
}

pub(crate) struct StepReport<'a> {
    daemon: &'a Daemon,
    pub(crate) step: v1::Step,
    /// Whether Slurm's number for the step shows that it has started.
    pub(crate) is_numbered_at_start: bool,
    made: Instant,
}

impl<'a> StepReport<'a> {
    /// `hosts` are by rank.
    pub(crate) fn new(daemon: &'a Daemon, machine: &str, program: &str, hosts: &[String]) -> Self {
        let mut nodes = Vec::from_iter(BTreeSet::from_iter(hosts));
        hostlist::sort(&mut nodes);
        let step = v1::Step {
            user: identity::login().unwrap_or_default(),
            program: program.into(),
            job_id: job_id().unwrap_or_default(),
            machine: machine.into(),
            partition: variable("SLURM_JOB_PARTITION").unwrap_or_default(),
            nodes: Some(hostlist::write(&nodes))
                .filter(|list| list.len() <= MAX_NODES_BYTES)
                .unwrap_or_default(),
            node_count: nodes.len() as u32,
            rank_count: hosts.len() as u32,
            ..Default::default()
        };
        Self { daemon, step, is_numbered_at_start: false, made: Instant::now() }
    }

    /// From the exchange's time or cost as placed and in the default order.
    pub(crate) fn predict(&mut self, [placed, default]: [f64; 2], mpi_share: Option<f64>) {
        let saving = if default > 0.0 { (1.0 - placed / default).max(-1.0) } else { 0.0 };
        self.step.communication_saving = Some(saving);
        self.step.predicted_saving = mpi_share.map(|share| share * saving);
    }

    /// Adds to what the admin is told.
    pub(crate) fn note(&mut self, what: &str, error: &anyhow::Error) {
        note_if_outage(error);
        let note = &mut self.step.note;
        let separator = if note.is_empty() { "" } else { "; " };
        *note += &format!("{separator}{what}: {error:#}").replace(char::is_control, " ");
        let length = (0..=MAX_NOTE_BYTES.min(note.len())).rfind(|&at| note.is_char_boundary(at));
        note.truncate(length.unwrap_or(0));
    }

    /// Runs the launcher to its end, after which the report is ready to [`Self::send`]. It fails only if
    /// the launcher did not start.
    pub(crate) fn attend(&mut self, launcher: &mut Command) -> io::Result<ExitStatus> {
        let step_id = StepIdFile::default();
        step_id.pass_to(launcher);
        // A placed step bears the time that placing took. A control stands for a site with no hook.
        let is_placed = self.step.treatment == Treatment::Placed.name();
        let started = if is_placed { self.made } else { Instant::now() };
        self.step.id =
            record_id::at(SystemTime::now() - started.elapsed(), getrandom::u32().unwrap_or(0));
        let so_far = || v1::Step {
            step_id: step_id.read().map(|id| id.to_string()).unwrap_or_default(),
            run_seconds: started.elapsed().as_secs_f64(),
            ..self.step.clone()
        };
        let (status, step) = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            // Without a thread, only the end is reported.
            let _ = std::thread::Builder::new()
                .spawn_scoped(scope, || self.report_until(ended, so_far));
            process::attend_in_its_place(launcher).map(|status| (status, so_far()))
        })?;
        self.step = v1::Step { exit_status: Some(process::shell_status(status).into()), ..step };
        Ok(status)
    }

    fn report_until(&self, ended: Receiver<()>, so_far: impl Fn() -> v1::Step) {
        let mut pause = FIRST_REPORT_AFTER;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            self.send_if_started(&so_far());
            pause = (pause * 4).min(REPORT_EVERY);
        }
    }

    pub(crate) fn send(&self) {
        self.send_if_started(&self.step);
    }

    /// A report that is lost leaves the totals short, and harms no job.
    fn send_if_started(&self, step: &v1::Step) {
        if self.is_numbered_at_start && step.step_id.is_empty() && step.exit_status != Some(0) {
            return;
        }
        let report = async |client: &rankwise::Client| client.report_step(step.clone()).await;
        if let Err(error) = self.daemon.read_within(patience(), report) {
            note_if_outage(&error);
            crate::hook::explain(&format!("the step was not reported: {error:#}"));
        }
    }
}

/// As `squeue` shows it, which is `6_1` for a task of an array.
fn job_id() -> Option<String> {
    match variable("SLURM_ARRAY_JOB_ID").zip(variable("SLURM_ARRAY_TASK_ID")) {
        Some((array, task)) => Some(format!("{array}_{task}")),
        None => variable("SLURM_JOB_ID"),
    }
}
