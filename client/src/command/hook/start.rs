//! Starts a step that Slurm or a job script handed over: recorded, placed, or as it was.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use rankwise::v1;
use rankwise_api::steps::{Mode, NO_PROFILE, Treatment};
use rankwise_launch::hook::{self, HookedStep, Outage};
use rankwise_launch::{Prediction, Start, Variables, process};
use rankwise_mpi::{Listener, Recorded, Tasks};

use super::explain;
use crate::connection::Daemon;
use crate::delivery::{Delivery, Source};
use crate::run::{self, Machine, RunMapper, RunTraffic};
use crate::step_report::{StepReport, note_if_outage, patience};
use crate::traffic::WhichTraffic;
use crate::with_library::Port;

/// The search may take about as long as the launch itself, which grows with the ranks.
const SEARCH_TIME_PER_RANK: Duration = Duration::from_millis(1);
const SHORTEST_SEARCH: Duration = Duration::from_millis(100);
const LONGEST_SEARCH: Duration = Duration::from_secs(5);
/// The least rate at which a profile is expected to be stored.
const UPLOAD_BYTES_PER_SECOND: f64 = 4e6;

/// All of them come from variables and from `client.toml`.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    daemon: Daemon,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    port: Port,
    #[arg(long, env = "RANKWISE_MACHINE")]
    machine: Option<String>,
}

/// A step that the daemon has a plan for.
struct Planned<'a> {
    options: &'a Options,
    step: HookedStep,
    plan: v1::StepPlan,
    machine: v1::StoredMachine,
    report: StepReport<'a>,
    /// Only while the step is recorded.
    listener: Option<Listener>,
}

/// `folder` has the hook's files. Whatever fails before the start, the step starts as it was given.
pub(super) fn run(folder: &Path, line: &[OsString]) -> ExitCode {
    let options = Options::try_parse_from(["rankwise"]);
    let prepared = without_panic(|| {
        let options = options.as_ref().map_err(|error| anyhow!("{}", error.to_string().trim()))?;
        let mut planned = Planned::new(options, line).inspect_err(note_if_outage)?;
        Ok((planned.launcher(folder)?, planned))
    });
    let (mut launcher, mut planned) = match prepared {
        Ok(prepared) => prepared,
        Err(cause) => {
            explain(&format!("the step is left alone, as {cause:#}"));
            return process::replace(&mut hook::as_given(line));
        }
    };
    let Ok(status) = planned.report.attend(&mut launcher) else {
        return process::replace(&mut hook::as_given(line));
    };
    let _ = without_panic(|| {
        planned.finish(status.success());
        Ok(())
    });
    process::exit_code(status)
}

fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| bail!("rankwise met a fault of its own"))
}

impl<'a> Planned<'a> {
    /// Fails, with the reason, if the step is to be left alone.
    fn new(options: &'a Options, line: &[OsString]) -> Result<Self> {
        ensure!(!Outage::default().is_recent(), "the daemon did not answer a moment ago");
        let step = HookedStep::new(line, options.delivery.shared_folder())?;
        let name =
            run::machine_name(options.machine.as_deref()).context("the cluster has no name")?;
        let mut report =
            StepReport::new(&options.daemon, &name, &step.program.name, &step.default_hosts);
        report.is_numbered_at_start = step.is_srun;
        report.step.program_digest.clone_from(&step.program.digest);
        let v1::Step { machine, partition, user, program, program_digest, rank_count, .. } =
            report.step.clone();
        let observe_only = step.allowed < Mode::On;
        let request = v1::PlanStepRequest {
            machine,
            partition,
            user,
            program,
            program_digest,
            rank_count,
            observe_only,
        };
        let plan = options
            .daemon
            .read_within(patience(), async |client| client.plan_step(request.clone()).await)?;
        ensure!(Mode::named(&plan.mode) != Mode::Off, "the mode is off");
        let Machine::Stored(machine) = Machine::fetch(&options.daemon, &name, patience())? else {
            unreachable!("a machine that is fetched is a stored one")
        };
        report.step.note.clone_from(&plan.note);
        Ok(Self { options, step, plan, machine: *machine, report, listener: None })
    }

    /// Settles the step's treatment.
    fn launcher(&mut self, folder: &Path) -> Result<Command> {
        let planned = Treatment::named(&self.plan.treatment)?;
        let takes_rules = Mode::named(&self.plan.mode) == Mode::On && planned != Treatment::Slower;
        let rules = if takes_rules { self.rules() } else { Vec::new() };
        let (treatment, start) = self.treat(planned, folder, &rules).unwrap_or_else(|error| {
            self.report.note("no placement", &error);
            (Treatment::Unplaced, None)
        });
        self.report.step.treatment = treatment.name().into();
        Ok(start.unwrap_or_else(|| self.step.job.unplaced(&rules)).to_command())
    }

    /// The start is absent if it is in the default order, and not recorded.
    fn treat(
        &mut self,
        planned: Treatment,
        folder: &Path,
        rules: &Variables,
    ) -> Result<(Treatment, Option<Start>)> {
        match planned {
            Treatment::Recorded => {
                let tasks = Tasks { records: true, renumber: None };
                let listener =
                    self.listener.insert(Listener::start(tasks, self.options.port.port)?);
                return Ok((planned, Some(self.step.recorded(listener, folder, rules))));
            }
            Treatment::Placed | Treatment::Control | Treatment::Observed => {}
            Treatment::Slight | Treatment::Slower | Treatment::Unplaced => {
                return Ok((planned, None));
            }
        }
        let untried = self.predict(rules)?;
        let v1::Step { predicted_saving, communication_saving, .. } = self.report.step;
        let saving = predicted_saving.or(communication_saving).unwrap_or(0.0);
        if saving <= 0.0 || saving < self.plan.least_saving {
            return Ok((Treatment::Slight, None));
        }
        let start = match untried {
            _ if planned != Treatment::Placed => None,
            Some(start) => Some(start),
            None => {
                let placed = self.with_mapper(|mapper| self.step.job.place(mapper, rules))?;
                self.report.step.placement = placed.placement.id;
                Some(placed.start)
            }
        };
        Ok((planned, start))
    }

    /// Empty if the machine has none, or they could harm the step.
    fn rules(&mut self) -> Variables {
        if self.machine.machine.as_ref().is_none_or(|machine| machine.rule_set.is_none()) {
            return Vec::new();
        }
        let Options { daemon, delivery, .. } = self.options;
        let job = &self.step.job;
        let of_launcher = || job.launcher()?.library().ok()?;
        let library = self.step.program.library().or_else(of_launcher).or(delivery.library());
        let source = Source::Machine(self.report.step.machine.clone());
        let variables =
            library.context("its MPI library is none whose rules are known").and_then(|library| {
                delivery.clone().variables_unasked(daemon, &source, &job.outline(), library)
            });
        variables.inspect_err(|error| self.report.note("no rules", error)).unwrap_or_default()
    }

    fn with_mapper<T>(&self, work: impl FnOnce(&mut RunMapper) -> Result<T>) -> Result<T> {
        let mut profile = WhichTraffic::default();
        profile.set_stored(self.plan.profile.clone());
        let time_limit = SEARCH_TIME_PER_RANK * self.report.step.rank_count;
        let search = v1::PlaceRequest {
            time_limit_seconds: Some(
                time_limit.clamp(SHORTEST_SEARCH, LONGEST_SEARCH).as_secs_f64(),
            ),
            first_host: self.step.default_hosts.first().cloned(),
            ..Default::default()
        };
        work(&mut RunMapper {
            search,
            grace: patience() + time_limit.min(LONGEST_SEARCH),
            daemon: &self.options.daemon,
            machine: Machine::Stored(self.machine.clone().into()),
            traffic: &RunTraffic::new(&profile),
        })
    }

    /// Adds the predicted saving to the report. Returns the placed start, if it needs no trial.
    fn predict(&mut self, rules: &Variables) -> Result<Option<Start>> {
        let HookedStep { job, default_hosts, .. } = &self.step;
        let Prediction { placement, default_cores, start } =
            self.with_mapper(|mapper| job.predict(default_hosts, mapper, rules))?;
        // The placement's own figures are against the machine's order of nodes, which Slurm's need not be.
        let request = |hosts: &[String], cores: &[u32]| v1::ScoreRequest {
            machine: run::reference(&self.machine),
            traffic_name: self.plan.profile.clone(),
            nodes: Some(self.report.step.nodes.clone()).filter(|nodes| !nodes.is_empty()),
            hosts: hosts.into(),
            cores: cores.into(),
            by_thread: placement.by_thread,
            rank_count: Some(hosts.len() as u32),
            ..Default::default()
        };
        let timeout =
            patience() + (SEARCH_TIME_PER_RANK * self.report.step.rank_count).min(LONGEST_SEARCH);
        let scores = self.options.daemon.read_within(timeout, async |client| {
            let placed = client.score(request(&placement.hosts, &placement.cores));
            let default = client.score(request(default_hosts, &default_cores));
            futures_util::future::try_join(placed, default).await
        })?;
        let burden =
            |score: v1::PlacementScore| score.exchange.map_or(score.cost, |own| own.seconds);
        self.report.predict(<[_; 2]>::from(scores).map(burden), self.plan.mpi_share);
        self.report.step.placement = placement.id;
        Ok(start)
    }

    fn finish(&mut self, succeeded: bool) {
        if let Some(listener) = self.listener.take() {
            let recorded = listener.stop().into_recorded();
            let stored = if succeeded {
                recorded.and_then(|own| self.store(own))
            } else {
                Err(anyhow!("the step failed"))
            };
            match stored {
                // Without it, the next step has the first prediction.
                Ok(()) => drop(self.predict(&Vec::new())),
                Err(error) => self.report.note(NO_PROFILE, &error),
            }
        }
        let v1::Step { treatment, note, .. } = &self.report.step;
        explain(format!("the step was {treatment}; {note}").trim_end_matches("; "));
        self.report.send();
    }

    fn store(&mut self, Recorded { mut profile, .. }: Recorded) -> Result<()> {
        let ranks = profile.traffic.rank_count();
        ensure!(
            ranks == self.report.step.rank_count,
            "MPI_COMM_WORLD had {ranks} of the step's tasks"
        );
        let recording = profile.recording.get_or_insert_default();
        recording.program_digest = Some(self.step.program.digest.clone());
        // Savings are shares of the step's run time, which begins well before MPI_Init.
        recording.run_seconds = recording.run_seconds.max(self.report.step.run_seconds);
        let name = &self.plan.profile;
        let mut request = v1::PutTrafficRequest { name: name.clone(), ..Default::default() };
        rankwise_api::write_traffic_upload(&profile, &mut request.content)?;
        let upload_time =
            Duration::from_secs_f64(request.content.len() as f64 / UPLOAD_BYTES_PER_SECOND);
        self.options.daemon.write_within(2 * patience() + upload_time, async |client| {
            // This erases the older recordings, which would use up the user's quota.
            let _ = client.delete_traffic(name).await;
            client.put_traffic(request).await
        })?;
        self.plan.mpi_share = profile.mpi_share();
        Ok(())
    }
}
