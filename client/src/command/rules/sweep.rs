//! Runs benchmarks under each algorithm.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rankwise_api::rules::tune::{self, Size, Timing};
use rankwise_api::rules::{self, Choice, Collective, Library, timings};

use super::benchmarks::{Benchmarks, Job, Progress};
use crate::output::{self, tell};

#[derive(clap::Args)]
#[command(next_help_heading = "Running the benchmarks")]
pub(super) struct Sweep {
    #[command(flatten)]
    pub(super) benchmarks: Benchmarks,
    /// Runs of each algorithm, from which the noise is judged
    #[arg(
        long,
        value_name = "N",
        default_value_t = 3,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    repeats: u32,
    /// Write the timings as CSV after each run, to tune from again
    #[arg(long, value_name = "FILE", requires = "launch")]
    pub(super) save: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Swept {
    pub(super) timings: Vec<Timing>,
    /// Rules turn off a library's other components. By collective and ranks: the logarithms of the
    /// time without them over that with them.
    pub(super) handicaps: BTreeMap<(Collective, i64), Vec<f64>>,
}

type Contender = (Collective, Choice);

impl Sweep {
    /// Gives nothing without `--launch`.
    pub(super) fn run(
        &self,
        library: Library,
        ranks: &[u32],
        commutative_only: bool,
    ) -> Result<Swept> {
        let jobs = self.benchmarks.jobs(library, ranks)?;
        let mut progress = Progress::new(jobs.len());
        let mut by_job = Vec::new();
        for (index, job) in jobs.iter().enumerate() {
            let timed = progress.warm_up(index, job)?;
            let mut contenders = Vec::new();
            for collective in timed.iter().map(|own| own.collective).collect::<BTreeSet<_>>() {
                let choices = tune::candidates(library, collective, job.ranks, commutative_only);
                contenders.extend(choices.into_iter().map(|choice| (collective, choice)));
            }
            progress.plan(index, runs_in_round(library, &contenders).saturating_mul(self.repeats));
            by_job.push(contenders);
        }
        let mut swept = Swept::default();
        for (index, (job, contenders)) in jobs.iter().zip(by_job).enumerate() {
            self.compare((index, job), contenders, &mut progress, &mut swept)?;
        }
        Ok(swept)
    }

    /// Each round runs every algorithm once, so that a busy spell does not fall on one of them.
    fn compare(
        &self,
        (index, job): (usize, &Job),
        mut contenders: Vec<Contender>,
        progress: &mut Progress,
        swept: &mut Swept,
    ) -> Result<()> {
        let library = job.library;
        for round in 1..=self.repeats {
            let mut time = |what: &str, variables: Vec<_>| {
                let what =
                    format!("{} ranks, round {round} of {}, {what}", job.ranks, self.repeats);
                progress.run(index, &what, || job.time(&variables))
            };
            let ruled = time("the library's choice", rules::forcing_variables(library, None))
                .with_context(|| job.command())?;
            if has_handicap(library) {
                let free = time("no rules at all", rules::plain_variables(library));
                swept.add_handicaps(&ruled, &free.with_context(|| job.command())?);
            }
            self.record(ruled, swept)?;
            for (collective, choice) in std::mem::take(&mut contenders) {
                let variables = rules::forcing_variables(library, Some((collective, &choice)));
                let timed = time(&format!("{collective} {choice}"), variables);
                let timed = labelled(timed, job, collective, &choice);
                if timed.iter().all(|timing| timing.microseconds.is_some()) {
                    contenders.push((collective, choice));
                }
                self.record(timed, swept)?;
            }
            let rounds_left = self.repeats - round;
            progress.plan(index, runs_in_round(library, &contenders).saturating_mul(rounds_left));
        }
        Ok(())
    }

    fn record(&self, timed: Vec<Timing>, swept: &mut Swept) -> Result<()> {
        swept.timings.extend(timed);
        self.save.as_deref().map_or(Ok(()), |path| {
            output::write(Some(path), |out| timings::table::write(&swept.timings, out))
        })
    }
}

impl Swept {
    fn add_handicaps(&mut self, ruled: &[Timing], free: &[Timing]) {
        for (ruled, free) in ruled.iter().zip(free) {
            let times = ruled.microseconds.zip(free.microseconds);
            let ratio = times.map(|(ruled, free)| (ruled / free).ln());
            let logs = self.handicaps.entry((ruled.collective, ruled.comm_size)).or_default();
            logs.extend(ratio.filter(|ratio| ratio.is_finite()));
        }
    }
}

fn has_handicap(library: Library) -> bool {
    rules::forcing_variables(library, None) != rules::plain_variables(library)
}

fn runs_in_round(library: Library, contenders: &[Contender]) -> u32 {
    1 + u32::from(has_handicap(library)) + contenders.len() as u32
}

/// The timings of the forced collective. A run that failed gives one with no time.
fn labelled(
    timed: Result<Vec<Timing>>,
    job: &Job,
    collective: Collective,
    choice: &Choice,
) -> Vec<Timing> {
    match timed {
        Ok(timed) => {
            let forced = timed.into_iter().filter(|timing| timing.collective == collective);
            forced.map(|timing| Timing { choice: choice.clone(), ..timing }).collect()
        }
        Err(error) => {
            tell(&format!("warning: {error:#}"));
            let (choice, size) = (choice.clone(), Size::Block(0));
            vec![Timing { collective, choice, comm_size: job.ranks, size, microseconds: None }]
        }
    }
}
