//! Runs a site's benchmarks, and tells how far that has come.

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rankwise_api::Text;
use rankwise_api::rules::tune::Timing;
use rankwise_api::rules::{self, Library, timings};
use rankwise_launch::line::Outline;
use rankwise_launch::process;

use crate::connection::duration;
use crate::delivery;
use crate::output::tell;

/// The command that has these options also has `--ranks`.
#[derive(clap::Args)]
#[command(next_help_heading = "Running the benchmarks")]
pub(super) struct Benchmarks {
    /// Starts a job, with {ranks} where the number goes. It is split as a shell would, and no shell
    /// runs it
    #[arg(long, value_name = "COMMAND", requires_all = ["benchmark", "ranks"])]
    launch: Option<String>,
    /// An OSU or IMB benchmark with its arguments; may be repeated
    #[arg(long, value_name = "COMMAND", requires = "launch")]
    benchmark: Vec<String>,
    /// A run that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    run_limit: Duration,
}

/// One benchmark on one number of ranks.
pub(super) struct Job {
    line: Vec<OsString>,
    run_limit: Duration,
    pub(super) library: Library,
    pub(super) ranks: i64,
}

fn words(command: &str) -> Result<Vec<OsString>> {
    let words = shlex::split(command).filter(|words| !words.is_empty());
    let words = words.with_context(|| format!("cannot split the command {command:?}"))?;
    Ok(words.into_iter().map(Into::into).collect())
}

impl Benchmarks {
    pub(super) fn library(&self) -> Result<Library> {
        let line = words(self.launch.as_deref().unwrap_or_default())?;
        delivery::library_of(&Outline::of(&line), Duration::from_secs(30))?
            .context("--launch does not tell the library; give --library")
    }

    /// None without `--launch`.
    pub(super) fn jobs(&self, library: Library, ranks: &[u32]) -> Result<Vec<Job>> {
        let Some(launch) = &self.launch else { return Ok(Vec::new()) };
        ensure!(
            library.family() != rules::Family::Generic,
            "only Open MPI and MPICH can be made to run an algorithm"
        );
        ensure!(
            launch.contains("{ranks}"),
            "--launch needs {{ranks}} where the number of ranks goes"
        );
        let mut jobs = Vec::new();
        for &ranks in ranks {
            for benchmark in &self.benchmark {
                let line =
                    words(&format!("{launch} {benchmark}").replace("{ranks}", &ranks.to_string()))?;
                jobs.push(Job { line, run_limit: self.run_limit, library, ranks: ranks.into() });
            }
        }
        Ok(jobs)
    }
}

impl Job {
    pub(super) fn outline(&self) -> Outline {
        Outline::of(&self.line)
    }

    /// For a message.
    pub(super) fn command(&self) -> String {
        self.line.join(" ".as_ref()).to_string_lossy().into()
    }

    /// The timings are labelled as the library's own choice.
    pub(super) fn time(&self, variables: &[(String, OsString)]) -> Result<Vec<Timing>> {
        let mut command = Command::new(&self.line[0]);
        for name in rules::algorithm_variables(self.library) {
            command.env_remove(name);
        }
        command.args(&self.line[1..]).envs(variables.iter().cloned());
        let run = process::run(&mut command, self.run_limit).context("the run failed")?;
        ensure!(run.succeeded, "the run failed: {}", run.gist());
        let timing = |row: timings::Row| {
            Some(Timing {
                collective: row.collective?,
                choice: self.library.default_choice(),
                comm_size: row.comm_size.unwrap_or(self.ranks),
                size: row.size,
                microseconds: row.microseconds,
            })
        };
        Ok(timings::read(Text::open(&run.output[..])?)?.into_iter().filter_map(timing).collect())
    }
}

/// The runs that are done and planned, by job.
pub(super) struct Progress(Vec<Runs>);

#[derive(Clone, Default)]
struct Runs {
    done: u32,
    spent: Duration,
    left: u32,
}

impl Progress {
    pub(super) fn new(jobs: usize) -> Self {
        Self(vec![Runs::default(); jobs])
    }

    pub(super) fn plan(&mut self, job: usize, runs_left: u32) {
        self.0[job].left = runs_left;
    }

    /// The first run of a job. It warms the caches, and shows what the benchmark times.
    pub(super) fn warm_up(&mut self, index: usize, job: &Job) -> Result<Vec<Timing>> {
        tell(&format!("Warming up: {}", job.command()));
        let plain = rules::plain_variables(job.library);
        self.count(index, || job.time(&plain)).with_context(|| job.command())
    }

    /// Announces one of a job's planned runs, and makes it.
    pub(super) fn run<T>(&mut self, job: usize, what: &str, run: impl FnOnce() -> T) -> T {
        tell(&format!("{}: {what}", self.state()));
        self.0[job].left = self.0[job].left.saturating_sub(1);
        self.count(job, run)
    }

    fn count<T>(&mut self, job: usize, run: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = run();
        self.0[job].done += 1;
        self.0[job].spent += started.elapsed();
        outcome
    }

    /// A job's further runs are taken to last as long as its earlier ones.
    fn state(&self) -> String {
        let done: u32 = self.0.iter().map(|runs| runs.done).sum();
        let left: u32 = self.0.iter().map(|runs| runs.left).sum();
        let time: Duration =
            self.0.iter().map(|runs| runs.spent / runs.done.max(1) * runs.left).sum();
        let time = humantime::format_duration(Duration::from_secs(time.as_secs() + 1));
        format!("Run {} of {}, about {time} left", done + 1, done + left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_of_each_job() {
        let runs = |done, seconds, left| Runs { done, spent: Duration::from_secs(seconds), left };
        let progress = Progress(vec![runs(4, 8, 10), runs(1, 30, 3)]);
        assert_eq!(progress.state(), "Run 6 of 18, about 1m 51s left");
    }
}
