//! `compare`: times a program in the default order and placed, in turns.

use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rankwise::v1;
use rankwise_launch::preload::{self, Preloaded};
use rankwise_launch::{Placed, process};
use rankwise_mpi::Tasks;
use rankwise_report::seconds;

use super::launch::{Launch, Prepared};
use crate::connection::Daemon;
use crate::description;
use crate::output::{print, tell};
use crate::with_library::{Attended, Reordering};

/// Run a program in the default order and placed, in turns, and say whether placing it saves time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise compare -- mpirun ./myapp short-input.txt
  rankwise compare --rounds 10 --pattern stencil:0x0x0 -- srun ./myapp
  rankwise compare --reorder -- srun ./myapp

With no --traffic or --pattern, the profile is the one named after the program, and the daemon keeps
the result with it. The program runs twice in each round, and its output goes to standard error.")]
pub(crate) struct Compare {
    /// How often to run each order
    #[arg(
        long,
        value_name = "N",
        default_value_t = 5,
        value_parser = clap::value_parser!(u16).range(2..=rankwise_api::MAX_ROUNDS as i64)
    )]
    rounds: u16,
    /// The confidence of the intervals, in percent
    #[arg(long, value_name = "PERCENT", default_value_t = 95.0, value_parser = confidence)]
    confidence: f64,
    #[command(flatten)]
    launch: Launch,
}

fn confidence(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse()?;
    ensure!(percent > 50.0 && percent < 100.0, "it must be above 50 and below 100");
    Ok(percent)
}

/// One of the two ways to start the job, and its times so far.
struct Order<'a> {
    name: &'static str,
    job: Preloaded,
    reordering: Option<&'a Reordering>,
    run_seconds: Vec<f64>,
    mpi_seconds: Vec<f64>,
    /// The ranks and the nodes.
    size: Option<(u32, u32)>,
    /// Why the last run could not be recorded.
    fault: Option<anyhow::Error>,
}

impl Compare {
    pub(crate) fn run(mut self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let Prepared { job, rules, reordering, placed } =
            self.launch.prepare(daemon, false, false)?;
        let unplaced = job.unplaced(&rules);
        let Placed { start, placement } = placed
            .transpose()
            .context("the job cannot be placed, so there is nothing to compare")?
            .unwrap_or_else(|| Placed { start: unplaced.clone(), placement: Default::default() });
        let folder = self.launch.delivery.shared_folder();
        let mut orders = [
            Order::new("default", Preloaded::new(&unplaced, &folder)?, None),
            Order::new("placed", Preloaded::new(&start, &folder)?, reordering.as_ref()),
        ];
        let input_start = standard_input().and_then(|mut file| file.stream_position()).ok();
        for round in 1..=usize::from(self.rounds) {
            // Each goes first in every other round, so that a drift in speed favours neither.
            for index in [(round + 1) % 2, round % 2] {
                let order = &mut orders[index];
                let status = order.run(&self.launch, input_start)?;
                if !status.success() {
                    tell(&format!(
                        "rankwise: a {} run failed ({status}), so there is no comparison",
                        order.name
                    ));
                    return Ok(process::exit_code(status));
                }
                let time = seconds(order.run_seconds[round - 1]);
                tell(&format!(
                    "rankwise: round {round} of {}, {}: {time}",
                    self.rounds, order.name
                ));
            }
        }
        let comparison = self.comparison(orders, &placement)?;
        print(&comparison, json, description::of_comparison)?;
        if let Some(name) = self.launch.traffic.stored() {
            keep(daemon, name, placement.traffic_version, comparison);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn comparison(
        &self,
        [default, placed]: [Order; 2],
        placement: &v1::Placement,
    ) -> Result<v1::Comparison> {
        let paired = |default_seconds, placed_seconds| v1::PairedTimes {
            default_seconds,
            placed_seconds,
            ..Default::default()
        };
        let fault = default.fault.or(placed.fault);
        if let Some(fault) = &fault {
            let cause =
                preload::why_not_loadable(&self.launch.line).unwrap_or(format!("{fault:#}"));
            tell(&format!("warning: the time in MPI is not known, as {cause}"));
        }
        let of_placement = (placement.hosts.len() as u32, placement.node_count);
        let (rank_count, node_count) = placed.size.unwrap_or(of_placement);
        Ok(rankwise_api::compare(v1::Comparison {
            rank_count,
            node_count,
            confidence: Some(self.confidence / 100.0),
            run_time: Some(paired(default.run_seconds, placed.run_seconds)),
            mpi_time: fault.is_none().then(|| paired(default.mpi_seconds, placed.mpi_seconds)),
            ..Default::default()
        })?)
    }
}

impl<'a> Order<'a> {
    fn new(name: &'static str, job: Preloaded, reordering: Option<&'a Reordering>) -> Self {
        let (run_seconds, mpi_seconds) = Default::default();
        Self { name, job, reordering, run_seconds, mpi_seconds, size: None, fault: None }
    }

    /// `input_start` is where standard input stood at first, if it is a file.
    fn run(&mut self, launch: &Launch, input_start: Option<u64>) -> Result<ExitStatus> {
        let tasks = Tasks { records: true, renumber: self.reordering.map(Reordering::renumber) };
        let mut attended = Attended::new(&self.job, tasks, &launch.port)?;
        attended.command.stdout(io::stderr());
        match input_start {
            Some(start) => drop(standard_input()?.seek(io::SeekFrom::Start(start))?),
            // Only the first run would get what comes through a pipe.
            None => drop(attended.command.stdin(Stdio::null())),
        }
        let started = Instant::now();
        let (status, heard) = attended.run()?;
        self.run_seconds.push(started.elapsed().as_secs_f64());
        if let Some(reordering) = self.reordering {
            reordering.report(&heard);
        }
        match heard.into_recorded() {
            Ok(recorded) => {
                self.mpi_seconds.extend(recorded.profile.recording.map(|own| own.mpi_seconds));
                self.size = Some((recorded.profile.traffic.rank_count(), recorded.host_count));
            }
            Err(fault) => self.fault = Some(fault),
        }
        Ok(status)
    }
}

/// It shares its position with the real one.
fn standard_input() -> io::Result<std::fs::File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// `version` is the one that was placed, or 0 if that is not known. The result has been printed, so
/// a failure loses nothing.
fn keep(daemon: &Daemon, name: &str, version: u32, comparison: v1::Comparison) {
    let is_pinned = name.contains('@') || version == 0;
    let name = if is_pinned { name.into() } else { format!("{name}@{version}") };
    let request = v1::AddComparisonRequest { name, comparison: Some(comparison) };
    match daemon.write(async |client| client.add_comparison(request).await) {
        Ok(v1::StoredTraffic { name, version, .. }) => {
            tell(&format!("rankwise: the result is kept with {name}@{version}"));
        }
        Err(error) => tell(&format!("warning: the result is not kept with the profile: {error:#}")),
    }
}
