//! `run`: starts a job's program with each rank where it was placed, or with a warning in the
//! default order.

pub(crate) mod compare;
mod launch;
mod machine;
mod mapper;

use std::process::ExitCode;

use anyhow::Result;
use rankwise::v1;
use rankwise_api::steps::Treatment;
use rankwise_launch::{Placed, Start, Variables, line, process};
use serde_json::json;

pub(crate) use self::launch::usual_search;
use self::launch::{Launch, Prepared};
pub(crate) use self::machine::{Machine, name as machine_name};
pub(crate) use self::mapper::{RunMapper, RunTraffic, reference};
use crate::connection::Daemon;
use crate::output::{self, tell};
use crate::step_report::{self, StepReport};
use crate::with_library;

/// Place a job's ranks, fetch the machine's rules, and start the program
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise run -- ./myapp input.txt
  rankwise run --reorder -- mpirun ./myapp
  rankwise run --pattern stencil:8x8x4 --launcher mpirun -- ./myapp
  rankwise run --traffic myapp --dry-run -- srun --mpi=pmix ./myapp
  rankwise run --traffic myapp.mtx --hostfile hosts -- mpirun ./myapp
  rankwise run --pattern training:tensor=8,data=4 -- torchrun train.py

With no --traffic or --pattern, the profile is the one named after the program.
The job runs on the nodes of a Slurm or PBS job, on those of --hostfile, or else on this computer.
If the daemon is down, slow or refuses, the job starts in the default order.")]
pub(crate) struct Run {
    #[command(flatten)]
    launch: Launch,
    /// Fail, and not start the job, if it cannot have its placement and rules
    #[arg(long)]
    strict: bool,
    /// Print the placement and the command, without starting the program
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    /// It becomes the launcher, unless it must reorder or report. It then passes on the launcher's
    /// signals and status.
    pub(crate) fn run(mut self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let Prepared { job, rules, reordering, placed } =
            self.launch.prepare(daemon, self.strict, self.dry_run)?;
        let unplaced = || Placed { start: job.unplaced(&rules), placement: Default::default() };
        let Placed { start, placement } = match placed {
            Some(Err(error)) if !self.strict => {
                tell(&format!("warning: {error:#}; starting the job in the default order"));
                unplaced()
            }
            Some(placed) => placed?,
            None => unplaced(),
        };
        if self.dry_run {
            return describe(&start, &placement, json).map(|()| ExitCode::SUCCESS);
        }
        let Launch { delivery, port, .. } = &self.launch;
        let reordered = match reordering {
            Some(own) => own.prepare(&start, &delivery.shared_folder(), port, self.strict)?,
            None => None,
        };
        let mut launcher = reordered.as_ref().map_or(start, |own| own.start()).to_command();
        let ended = match self.report(daemon, &placement) {
            Some(mut report) => report.attend(&mut launcher).inspect(|_| report.send()),
            None if reordered.is_some() => process::attend(&mut launcher),
            None => return Ok(process::replace(&mut launcher)),
        };
        Ok(with_library::finish(reordered, &launcher, ended))
    }

    /// Of a job that is placed on a stored machine.
    fn report<'a>(&self, daemon: &'a Daemon, placement: &v1::Placement) -> Option<StepReport<'a>> {
        let machine = self.launch.machine_name().filter(|_| placement.machine_version > 0)?;
        let Launch { line, traffic, .. } = &self.launch;
        let program = line::program_name(line).unwrap_or("unknown".into());
        let mut report = StepReport::new(daemon, &machine, &program, &placement.hosts);
        report.step.treatment = Treatment::Placed.name().into();
        report.step.asked = true;
        report.step.placement.clone_from(&placement.id);
        let recording = traffic.stored().and_then(|name| {
            let described = daemon.read_within(step_report::patience(), async |client| {
                client.describe_traffic(name).await
            });
            described.ok()?.recording
        });
        let burdens = match &placement.exchange {
            Some(exchange) => [exchange.seconds, exchange.default_seconds],
            None => [placement.cost, placement.default_cost],
        };
        report.predict(burdens, recording.as_ref().and_then(rankwise_api::mpi_share));
        Some(report)
    }
}

fn describe(start: &Start, placement: &v1::Placement, as_json: bool) -> Result<()> {
    let v1::Placement { hosts, cores, cpus, devices, .. } = placement;
    let command: Vec<_> = start.command.iter().map(|word| word.to_string_lossy()).collect();
    let mut set = Variables::new();
    let mut unset = Vec::new();
    for (name, value) in &start.variables {
        match value {
            Some(value) => set.push((name.clone(), value.clone())),
            None if std::env::var_os(name).is_some() => unset.push(name),
            None => {}
        }
    }
    if as_json {
        let variables = output::variable_map(&set);
        let all = json!({
            "command": command, "variables": variables, "unset": unset,
            "hosts": hosts, "cores": cores, "cpus": cpus, "devices": devices,
        });
        return output::write(None, |out| output::json(&all, out));
    }
    let mut text: String = unset.iter().map(|name| format!("unset {name}\n")).collect();
    text += &output::assignments(&set)?;
    text += &(shlex::try_join(command.iter().map(AsRef::as_ref))? + "\n");
    if !hosts.is_empty() {
        let row = |rank: usize| {
            let cpus = cpus.get(rank).map_or("-".into(), String::clone);
            [rank.to_string(), hosts[rank].clone(), cores[rank].to_string(), cpus]
        };
        let with_devices = |(rank, own): (usize, &v1::RankDevices)| {
            let [rank, host, core, cpus] = row(rank);
            [rank, host, core, cpus, own.gpus.join(","), own.nics.join(",")]
        };
        let table = if devices.is_empty() {
            output::headed_table(["RANK", "HOST", "CORE", "CPUS"], (0..hosts.len()).map(row))
        } else {
            let headings = ["RANK", "HOST", "CORE", "CPUS", "GPUS", "NICS"];
            output::headed_table(headings, devices.iter().enumerate().map(with_devices))
        };
        text += &format!("\nThe ranks would run here:\n{table}\n");
    }
    output::write(None, |out| out.write_all(text.as_bytes()))
}
