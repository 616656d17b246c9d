//! `rules verify`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use rankwise_api::rules;
use rankwise_api::rules::tune::verify::{Comparison, Verdict, Verified, verify};
use rankwise_launch::{Variables, exports};
use serde_json::{Value, json};

use super::benchmarks::{Benchmarks, Job, Progress};
use super::source::{ReadOptions, Source};
use crate::connection::Daemon;
use crate::delivery::{self, Delivery};
use crate::output::{self, headed_table};

#[derive(clap::Args)]
#[command(
    mut_arg("launch", |launch| launch.required(true)),
    after_help = "\
Example:
  rankwise rules verify tuned.json --launch 'mpirun -np {ranks}' --ranks 16,64 --benchmark 'osu_bcast -c'

The status is 1 if the set is clearly slower than no rules for some collective and number of ranks."
)]
pub(crate) struct Verify {
    /// A rule file, or a stored set
    #[arg(value_name = "FILE|NAME")]
    set: String,
    /// Each number of ranks to run on
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        value_parser = clap::value_parser!(u32).range(2..1 << 31)
    )]
    ranks: Vec<u32>,
    /// Runs with the rules, and as many without
    #[arg(
        long,
        value_name = "N",
        default_value_t = 5,
        value_parser = clap::value_parser!(u32).range(2..1 << 16)
    )]
    repeats: u32,
    /// A difference must be this share of the time, in per cent, however steady the timings
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0)]
    min_gain: f64,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    benchmarks: Benchmarks,
}

impl Verify {
    pub(super) fn run(self, daemon: &Daemon, as_json: bool) -> Result<ExitCode> {
        let least_gain = super::tune::least_gain(self.min_gain)?;
        let library = self.delivery.library().map_or_else(|| self.benchmarks.library(), Ok)?;
        let jobs = self.benchmarks.jobs(library, &self.ranks)?;
        let sides = [
            ("with the rules", self.variables(daemon, &jobs[0])?),
            ("with no rules", rules::plain_variables(library)),
        ];
        let mut progress = Progress::new(jobs.len());
        for (index, job) in jobs.iter().enumerate() {
            progress.warm_up(index, job)?;
            progress.plan(index, 2 * self.repeats);
        }
        let mut timings = [Vec::new(), Vec::new()];
        for (index, job) in jobs.iter().enumerate() {
            for round in 0..self.repeats as usize {
                // The sides take turns to go first, so that a drift in speed favours neither.
                for side in [round % 2, 1 - round % 2] {
                    let (name, variables) = &sides[side];
                    let what = format!("{} ranks, {name}", job.ranks);
                    let timed = progress.run(index, &what, || job.time(variables));
                    timings[side]
                        .extend(timed.with_context(|| format!("{}, {name}", job.command()))?);
                }
            }
        }
        let verified = verify(&timings[0], &timings[1], least_gain)?;
        output::write(None, |out| match as_json {
            true => {
                output::json(&json!({"results": Vec::from_iter(verified.iter().map(to_json))}), out)
            }
            false => writeln!(out, "{}", report(&verified)),
        })?;
        let is_slower = verified.iter().any(|own| own.overall.verdict == Verdict::Slower);
        Ok(ExitCode::from(u8::from(is_slower)))
    }

    /// Those that `rankwise exec` would give the job.
    fn variables(&self, daemon: &Daemon, job: &Job) -> Result<Variables> {
        let launch = job.outline();
        let variables = match Source::new(&self.set) {
            Source::Stored(name) => {
                let source = delivery::Source::RuleSet(name.into());
                self.delivery.variables(daemon, &source, &launch, None)?
            }
            Source::File(path) => {
                let reading = ReadOptions::default();
                let rules = reading.read(path)?;
                let base = reading.load_base(daemon, &rules)?;
                self.delivery.variables_of_unstored(&rules, base.as_ref(), job.library, &launch)?
            }
        };
        Ok(exports::exported(variables))
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Faster => "faster",
        Verdict::Slower => "slower",
        Verdict::Unclear => "unclear",
    }
}

fn to_json(Verified { collective, comm_size, overall, by_size }: &Verified) -> Value {
    let size = |(bytes, own): &(i64, Comparison)| json!({"bytes": bytes, "speedup": own.speedup, "verdict": word(own.verdict)});
    json!({
        "collective": collective.to_string(), "comm_size": comm_size,
        "speedup": overall.speedup, "verdict": word(overall.verdict),
        "sizes": Vec::from_iter(by_size.iter().map(size)),
    })
}

fn report(verified: &[Verified]) -> String {
    let mut rows = Vec::new();
    for Verified { collective, comm_size, overall, by_size } in verified {
        let sizes = by_size.iter().map(|(bytes, own)| (bytes.to_string(), own));
        rows.extend(sizes.chain([("all".into(), overall)]).map(|(bytes, own)| {
            let speedup = format!("{:.2}x", own.speedup);
            [
                collective.to_string(),
                comm_size.to_string(),
                bytes,
                speedup,
                word(own.verdict).into(),
            ]
        }));
    }
    headed_table(["COLLECTIVE", "RANKS", "BYTES", "SPEED-UP", "VERDICT"], rows.into_iter())
}
