//! `rules tune`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::Text;
use rankwise_api::rules::timings::{self, Row};
use rankwise_api::rules::tune::{self, Gain, Timing};
use rankwise_api::rules::{self, Collective, Library};
use serde_json::json;

use super::selection::Selection;
use super::sweep::{Sweep, Swept};
use crate::input;
use crate::output::{self, headed_table, tell};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise rules tune --library ompi-5.0 --ranks 64 default=plain.out chain:fanout=4=chain.out -o tuned.json
  rankwise rules tune --library ompi-5.0 default@64=a.out binomial@64=b.out timings.csv -o tuned.json
  rankwise rules tune --launch 'mpirun -np {ranks}' --benchmark 'osu_bcast -c' --ranks 16,64 -o tuned.json

The set is written in the native form, ready for `rankwise rules put`.")]
pub(crate) struct Tune {
    /// OSU, IMB or CSV results. The label gives what the file does not: the algorithm, and for OSU
    /// the ranks
    #[arg(value_name = "[ALGORITHM[@RANKS]=]FILE", required_unless_present = "launch")]
    results: Vec<String>,
    /// The library that was timed, such as ompi-5.0 [default: what the mpirun of --launch says]
    #[arg(long, value_parser = Library::parse, required_unless_present = "launch")]
    library: Option<Library>,
    /// The ranks of results that do not say; with --launch, each number of ranks to run on
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        value_parser = clap::value_parser!(u32).range(2..1 << 31)
    )]
    ranks: Vec<u32>,
    /// Take only the rows that have this word or number in this column; may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    filters: Vec<String>,
    /// Take only this collective, which is also that of a CSV file that does not say
    #[arg(long, value_name = "NAME")]
    collective: Option<String>,
    /// An algorithm must save this share of the time, in per cent, however steady the timings
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0)]
    min_gain: f64,
    /// The algorithm to keep unless another wins, if the library's own choice was not timed
    #[arg(long, value_name = "ALGORITHM")]
    baseline: Option<String>,
    /// Admit the Open MPI algorithms that give wrong values for an operation that is not
    /// commutative
    #[arg(long)]
    commutative_only: bool,
    /// Keep the last winners below the smallest size that was timed, and beyond twice the largest
    /// size and ranks
    #[arg(long)]
    extrapolate: bool,
    /// For MPICH: the stored complete tree that the set will name as its base [default: each job
    /// takes the tree of its own MPICH]
    #[arg(long, value_name = "NAME")]
    base: Option<String>,
    /// Write the set to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    sweep: Sweep,
}

impl Tune {
    pub(super) fn run(self, as_json: bool) -> Result<()> {
        let least_gain = least_gain(self.min_gain)?;
        let library = self.library.map_or_else(|| self.sweep.benchmarks.library(), Ok)?;
        let mut outputs =
            Vec::from_iter(self.sweep.save.as_deref().map(|path| ("the timings", path)));
        outputs.push(("the rules", self.output.as_deref().unwrap_or("-".as_ref())));
        output::check_distinct(&[], &outputs)?;
        let mut timings = Vec::new();
        let mut selection = Selection::new(&self.filters)?;
        for argument in &self.results {
            timings.extend(self.read(argument, library, &mut selection)?);
        }
        let mixed_runs = selection.finish()?;
        let Swept { timings: swept, handicaps } =
            self.sweep.run(library, &self.ranks, self.commutative_only)?;
        timings.extend(swept);
        let Self { baseline, commutative_only, extrapolate, .. } = self;
        let options =
            tune::Options { library, least_gain, baseline, commutative_only, extrapolate };
        let tune::Tuning { rules, gains, mut warnings } = tune::tune(&timings, &options)?;
        for Gain { collective, comm_size, mean_speedup, .. } in &gains {
            let Some(logs) = handicaps.get(&(*collective, *comm_size)) else { continue };
            let slowdown = (logs.iter().sum::<f64>() / logs.len() as f64).exp() / mean_speedup;
            if slowdown > 1.0 + options.least_gain {
                warnings.push(format!(
                    "{collective} on {comm_size} ranks takes {slowdown:.2} times as long under \
                     these rules as with none, since rules turn off han or MPICH's device \
                     collectives"
                ));
            }
        }
        warnings.extend(mixed_runs);
        output::warn(&warnings);
        let file = rules::write_native(&rules, self.base.as_deref(), None);
        if self.output.is_some() || !as_json {
            output::write(self.output.as_deref(), |out| out.write_all(file.as_bytes()))?;
        }
        if !as_json {
            tell(&report(&gains));
            return Ok(());
        }
        let gain = |gain: &Gain| {
            json!({
                "collective": gain.collective.to_string(), "comm_size": gain.comm_size,
                "sizes": gain.sizes, "changed": gain.changed,
                "mean_speedup": gain.mean_speedup, "best_speedup": gain.best_speedup,
                "noise_known": gain.is_noise_known,
            })
        };
        let rules: serde_json::Value = file.parse()?;
        let gains: Vec<_> = gains.iter().map(gain).collect();
        output::write(None, |out| {
            output::json(&json!({"rules": rules, "gains": gains, "warnings": warnings}), out)
        })
    }

    fn read(
        &self,
        argument: &str,
        library: Library,
        selection: &mut Selection,
    ) -> Result<Vec<Timing>> {
        // Labels and paths may both hold an equals sign.
        let mut splits =
            argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
        let whole = Path::new(argument).exists().then_some(("", argument));
        let found = whole.or_else(|| splits.find(|(_, path)| Path::new(path).exists()));
        let (label, path) = found.or(argument.rsplit_once('=')).unwrap_or(("", argument));
        let (label, ranks) = match label.split_once('@') {
            Some((label, ranks)) => (
                label,
                Some(ranks.parse::<u32>().with_context(|| format!("the ranks in {argument}"))?),
            ),
            None => {
                (label, Some(&self.ranks).filter(|ranks| ranks.len() == 1).map(|ranks| ranks[0]))
            }
        };
        let named = |name: &String| {
            Collective::named(name).with_context(|| format!("there is no collective {name:?}"))
        };
        let collective = self.collective.as_ref().map(named).transpose()?;
        let timing = |row: Row| {
            let collective = row
                .collective
                .or(collective)
                .context("the file does not say which collective; give --collective")?;
            let Some(label) =
                Some(label).filter(|label| !label.is_empty()).or(row.algorithm.as_deref())
            else {
                bail!(
                    "the file does not say which algorithm ran; write ALGORITHM={path}, or \
                     default={path}"
                );
            };
            let comm_size = row.comm_size.or(ranks.map(i64::from));
            let comm_size = comm_size.with_context(|| {
                format!("the file does not give the ranks; write {label}@RANKS={path}")
            })?;
            ensure!(comm_size <= i32::MAX.into(), "{comm_size} is more ranks than MPI can have");
            let size = row.size;
            let microseconds = row.microseconds;
            Ok(Timing {
                collective,
                choice: library.labelled(collective, label)?,
                comm_size,
                size,
                microseconds,
            })
        };
        input::with_file(Path::new(path), |file| {
            let located = |row: Row| {
                let line = row.line;
                timing(row).with_context(|| format!("line {line}"))
            };
            let mut rows = timings::read(Text::open(file)?)?;
            rows.retain(|row| {
                collective.zip(row.collective).is_none_or(|(wanted, own)| wanted == own)
            });
            selection.apply(path, &mut rows);
            ensure!(!rows.is_empty(), "--collective and --where leave none of its rows");
            let is_mixed = rows.iter().any(|row| row.algorithm != rows[0].algorithm);
            ensure!(
                label.is_empty() || !is_mixed,
                "the file names several algorithms, so it takes no label"
            );
            rows.into_iter().map(located).collect()
        })
    }
}

/// `--min-gain` as a fraction of the time.
pub(super) fn least_gain(percent: f64) -> Result<f64> {
    ensure!((0.0..100.0).contains(&percent), "--min-gain must be from 0 to below 100");
    Ok(percent / 100.0)
}

fn report(gains: &[Gain]) -> String {
    let row = |gain: &Gain| {
        let step = |(from, choice): &(i64, rules::Choice)| format!("{from}: {choice}");
        let steps = match &gain.steps[..] {
            [(_, only)] => only.to_string(),
            steps => format!(
                "from {} {}",
                gain.param.name(),
                steps.iter().map(step).collect::<Vec<_>>().join(", ")
            ),
        };
        let [mean, best] = [gain.mean_speedup, gain.best_speedup].map(|speedup| {
            if gain.is_noise_known { format!("{speedup:.2}x") } else { "unknown".into() }
        });
        [
            gain.collective.to_string(),
            gain.comm_size.to_string(),
            format!("{} of {}", gain.changed, gain.sizes),
            mean,
            best,
            steps,
        ]
    };
    let header = ["COLLECTIVE", "RANKS", "SIZES CHANGED", "MEAN", "BEST", "CHOICE"];
    format!(
        "{}\nMEAN and BEST are speed-ups on the timings that chose the rules, so a fresh run may \
         show less.\n`rankwise rules verify` times the set against no rules.",
        headed_table(header, gains.iter().map(row))
    )
}
