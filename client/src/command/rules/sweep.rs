//! Runs benchmarks under each algorithm.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::Text;
use rankwise_api::rules::tune::{self, Size, Timing};
use rankwise_api::rules::{self, Choice, Collective, Family, Library, timings};
use rankwise_launch::line::Outline;
use rankwise_launch::process;

use crate::connection::duration;
use crate::delivery;
use crate::output::{self, tell};

#[derive(clap::Args)]
#[command(next_help_heading = "Running the benchmarks")]
pub(super) struct Sweep {
    /// Starts a job, with {ranks} where the number goes. It is split as a shell would, and no shell
    /// runs it
    #[arg(long, value_name = "COMMAND", requires_all = ["benchmark", "ranks"])]
    launch: Option<String>,
    /// An OSU or IMB benchmark with its arguments; may be repeated
    #[arg(long, value_name = "COMMAND", requires = "launch")]
    benchmark: Vec<String>,
    /// Runs of each algorithm, from which the noise is judged
    #[arg(
        long,
        value_name = "N",
        default_value_t = 3,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    repeats: u32,
    /// A run that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    run_limit: Duration,
    /// Write the timings as CSV after each run, to tune from again
    #[arg(long, value_name = "FILE", requires = "launch")]
    save: Option<PathBuf>,
}

/// One benchmark on one number of ranks.
struct Job {
    line: Vec<String>,
    library: Library,
    ranks: i64,
}

#[derive(Default)]
pub(super) struct Swept {
    pub(super) timings: Vec<Timing>,
    /// Rules turn off a library's other components. By collective and ranks: the logarithms of the
    /// time without them over that with them.
    pub(super) handicaps: BTreeMap<(Collective, i64), Vec<f64>>,
}

fn words(command: &str) -> Result<Vec<String>> {
    shlex::split(command)
        .filter(|words| !words.is_empty())
        .with_context(|| format!("cannot split the command {command:?}"))
}

impl Sweep {
    pub(super) fn library(&self) -> Result<Library> {
        let line: Vec<OsString> = words(self.launch.as_deref().unwrap_or_default())?
            .into_iter()
            .map(Into::into)
            .collect();
        delivery::library_of(&Outline::of(&line), Duration::from_secs(30))?
            .context("--launch does not tell the library; give --library")
    }

    /// Gives nothing without `--launch`.
    pub(super) fn run(
        &self,
        library: Library,
        ranks: &[u32],
        commutative_only: bool,
    ) -> Result<Swept> {
        let mut swept = Swept::default();
        let Some(launch) = &self.launch else { return Ok(swept) };
        ensure!(
            library.family() != Family::Generic,
            "only Open MPI and MPICH can be made to run an algorithm"
        );
        ensure!(
            launch.contains("{ranks}"),
            "--launch needs {{ranks}} where the number of ranks goes"
        );
        for (&ranks, benchmark) in
            ranks.iter().flat_map(|ranks| self.benchmark.iter().map(move |one| (ranks, one)))
        {
            let line =
                words(&format!("{launch} {benchmark}").replace("{ranks}", &ranks.to_string()))?;
            self.compare(
                &Job { line, library, ranks: ranks.into() },
                commutative_only,
                &mut swept,
            )?;
        }
        Ok(swept)
    }

    /// Each round runs every algorithm once, so that a busy spell does not fall on one of them.
    fn compare(&self, job: &Job, commutative_only: bool, swept: &mut Swept) -> Result<()> {
        let Swept { timings, handicaps } = swept;
        let mut contenders = Vec::new();
        for round in 1..=self.repeats {
            let announce = |what: &str| {
                tell(&format!("{} ranks, round {round} of {}: {what}", job.ranks, self.repeats))
            };
            announce("the library's choice");
            let variables =
                [rules::forcing_variables(job.library, None), rules::plain_variables(job.library)];
            let plain = self.time(job, None, &variables[0]).with_context(|| job.line.join(" "))?;
            if variables[0] != variables[1] {
                announce("no rules at all");
                for (ruled, free) in plain
                    .iter()
                    .zip(self.time(job, None, &variables[1]).with_context(|| job.line.join(" "))?)
                {
                    let ratio = ruled
                        .microseconds
                        .zip(free.microseconds)
                        .map(|(ruled, free)| (ruled / free).ln());
                    handicaps
                        .entry((ruled.collective, ruled.comm_size))
                        .or_default()
                        .extend(ratio.filter(|ratio| ratio.is_finite()));
                }
            }
            if round == 1 {
                for collective in
                    plain.iter().map(|timing| timing.collective).collect::<BTreeSet<_>>()
                {
                    let choices =
                        tune::candidates(job.library, collective, job.ranks, commutative_only);
                    contenders.extend(choices.into_iter().map(|choice| (collective, choice)));
                }
            }
            self.record(plain, timings)?;
            for (collective, choice) in std::mem::take(&mut contenders) {
                announce(&format!("{collective} {choice}"));
                let forced = Some((collective, &choice));
                let timed = self
                    .time(job, forced, &rules::forcing_variables(job.library, forced))
                    .unwrap_or_else(|error| {
                        tell(&format!("warning: {error:#}"));
                        vec![Timing {
                            collective,
                            choice: choice.clone(),
                            comm_size: job.ranks,
                            size: Size::Block(0),
                            microseconds: None,
                        }]
                    });
                contenders.extend(
                    timed
                        .iter()
                        .all(|timing| timing.microseconds.is_some())
                        .then_some((collective, choice)),
                );
                self.record(timed, timings)?;
            }
        }
        Ok(())
    }

    fn record(&self, timed: Vec<Timing>, timings: &mut Vec<Timing>) -> Result<()> {
        timings.extend(timed);
        self.save.as_deref().map_or(Ok(()), |path| {
            output::write(Some(path), |out| timings::table::write(timings, out))
        })
    }

    fn time(
        &self,
        job: &Job,
        forced: Option<(Collective, &Choice)>,
        variables: &[(String, OsString)],
    ) -> Result<Vec<Timing>> {
        let mut command = Command::new(&job.line[0]);
        for name in rules::algorithm_variables(job.library) {
            command.env_remove(name);
        }
        command.args(&job.line[1..]).envs(variables.iter().cloned());
        let run = process::run(&mut command, self.run_limit).context("the run failed")?;
        if !run.succeeded {
            bail!("the run failed: {}", run.gist());
        }
        let choice =
            forced.map_or_else(|| job.library.default_choice(), |(_, choice)| choice.clone());
        let timing = |row: timings::Row| {
            let collective =
                row.collective.filter(|&own| forced.is_none_or(|(forced, _)| own == forced))?;
            let comm_size = row.comm_size.unwrap_or(job.ranks);
            let size = row.size;
            let microseconds = row.microseconds;
            Some(Timing { collective, choice: choice.clone(), comm_size, size, microseconds })
        };
        Ok(timings::read(Text::open(&run.output[..])?)?.into_iter().filter_map(timing).collect())
    }
}
