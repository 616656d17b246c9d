//! `place` and `score`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use rankwise::{Client, v1};

use crate::connection::{Daemon, duration};
use crate::job::Job;
use crate::{output, summary};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// rank, host and core, with tabs between and no header
    Tsv,
    /// the whole reply
    Json,
    /// for Open MPI's mpirun
    Rankfile,
}

/// Give each rank a core of its own, at a low communication cost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise place --machine fat-tree --traffic droplets
  rankwise place --machine cluster --traffic profile/ --nodes 'cn[01-16]' --format rankfile --output ranks.txt
  rankwise place --machine fat-tree --pattern stencil:8x8x4,points=27 --ranks-per-node 4 --cores-per-rank 4
  rankwise place --machine-file cluster.json --traffic myapp.mtx.gz --effort best --time-limit 30")]
pub(crate) struct Place {
    #[command(flatten)]
    job: Job,
    /// How much to search
    #[arg(long, value_parser = ["fast", "default", "best"], default_value = "default", ignore_case = true)]
    effort: String,
    /// auto takes the best of several mappers, and never loses to the default order
    #[arg(long, value_parser = ["auto", "treematch"], default_value = "auto", ignore_case = true)]
    algorithm: String,
    /// congestion goes on to lower the load on the busiest link, which may raise the cost
    #[arg(long, value_parser = ["cost", "congestion"], default_value = "cost", ignore_case = true)]
    objective: String,
    /// The same job and seed give the same placement
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// End the search after this long with the best placement so far, such as 2.5 (seconds) or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    /// How to write the placement [default: tsv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write the placement to this file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Place {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.job.on_threads(|| self.work(daemon, json))
    }

    fn work(&self, daemon: &Daemon, json: bool) -> Result<()> {
        let format = match (self.format, json) {
            (None | Some(Format::Json), true) => Format::Json,
            (Some(_), true) => bail!("--json and --format ask for different things"),
            (format, false) => format.unwrap_or(Format::Tsv),
        };
        let options = v1::PlaceRequest {
            effort: self.effort.clone(),
            algorithm: self.algorithm.clone(),
            objective: self.objective.clone(),
            seed: self.seed,
            time_limit_seconds: self.time_limit.map(|limit| limit.as_secs_f64()),
            ..Default::default()
        };
        let placement = self.job.load()?.place(daemon, options)?;
        output::write(self.output.as_deref(), |out| match format {
            Format::Tsv => rankwise_api::write_tsv(&placement, out),
            Format::Json => output::json(&placement, out),
            Format::Rankfile => rankwise_api::write_rankfile(&placement, out),
        })?;
        output::tell(&summary::of_placement(&placement));
        Ok(())
    }
}

/// Measure an existing placement
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise score --machine fat-tree --traffic droplets --placement ranks.txt
  rankwise score --machine-file cluster.json --traffic myapp.mtx --nodes 'cn[01-16]' --placement old.tsv --json")]
pub(crate) struct Score {
    /// The placement as tsv, json or an Open MPI rankfile (- for standard input)
    #[arg(long, value_name = "FILE")]
    placement: PathBuf,
    #[command(flatten)]
    job: Job,
}

impl Score {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.job.on_threads(|| self.work(daemon, json))
    }

    fn work(&self, daemon: &Daemon, json: bool) -> Result<()> {
        let (given, mut loaded) = (self.job.read_placement(&self.placement)?, self.job.load()?);
        let request = loaded.score_request(given);
        let score = loaded.ask(daemon, request, rankwise_api::score, Client::score)?;
        output::print(&score, json, summary::of_score)
    }
}
