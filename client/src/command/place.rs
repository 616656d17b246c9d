//! `place` and `score`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise::{Client, v1};

use crate::connection::{Daemon, duration};
use crate::given::PlacementFormat;
use crate::job::Job;
use crate::select::{self, FreeNodes};
use crate::shares::GpuOptions;
use crate::{output, summary};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// rank, host and core, with tabs between and no header
    Tsv,
    /// the whole reply
    Json,
    /// for Open MPI's mpirun
    Rankfile,
    /// the same where no cgroup hides the cores that the job does not hold
    RankfileUnconfined,
    /// for SLURM_HOSTFILE, with the CPUs for `rankwise bind` in FILE.cpus
    Slurm,
    /// a machine file for MPICH 5's mpiexec, with the value for -rankmap in FILE.rankmap
    Hydra,
    /// Cray's MPICH_RANK_ORDER
    Cray,
    /// a Blue Gene/Q map file
    Bgq,
    /// Fujitsu's vcoordfile
    Vcoord,
    /// for each node: its host, its node rank, its number of ranks, and its GPUs in their order
    Torchrun,
}

impl Format {
    /// What it adds to the name of the first.
    fn second_file(self) -> Option<&'static str> {
        match self {
            Self::Slurm => Some("cpus"),
            Self::Hydra => Some("rankmap"),
            _ => None,
        }
    }

    /// For a request; empty if it is no launcher's.
    fn launcher(self) -> String {
        match clap::ValueEnum::to_possible_value(&self) {
            Some(value) if !matches!(self, Self::Tsv | Self::Json) => value.get_name().into(),
            _ => String::new(),
        }
    }
}

/// Give each rank a core of its own, at a low communication cost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise place --machine fat-tree --traffic droplets
  rankwise place --machine cluster --traffic profile/ --nodes 'cn[01-16]' --format rankfile --output ranks.txt
  rankwise place --machine fat-tree --pattern stencil:8x8x4,points=27 --ranks-per-node 4 --cores-per-rank 4
  rankwise place --machine-file cluster.json --traffic myapp.mtx.gz --effort best --time-limit 30 --report placement.html")]
pub(crate) struct Place {
    #[command(flatten)]
    job: Job,
    #[command(flatten)]
    gpus: GpuOptions,
    /// Select the nodes first: so many, or as few as hold the job
    #[arg(long, value_name = "N", num_args = 0..=1, conflicts_with = "nodes")]
    select: Option<Option<u32>>,
    #[command(flatten)]
    free: FreeNodes,
    /// For a launcher that cannot start any rank on any node: block gives each node consecutive
    /// ranks, and sorted-block also keeps the nodes in Slurm's order
    #[arg(
        long,
        value_parser = ["arbitrary", "block", "sorted-block"],
        default_value = "arbitrary",
        ignore_case = true
    )]
    distribution: String,
    /// How much to search
    #[arg(
        long,
        value_parser = ["fast", "default", "best"],
        default_value = "default",
        ignore_case = true
    )]
    effort: String,
    /// auto takes the best of several mappers and of the default order
    #[arg(long, value_parser = ["auto", "treematch", "multilevel", "lattice"], default_value = "auto", ignore_case = true)]
    algorithm: String,
    /// What to lower: the predicted time, the cost, or the bytes on the busiest cable [default: time
    /// on a machine with speeds, or else cost]
    #[arg(long, value_parser = ["time", "cost", "congestion"], ignore_case = true)]
    objective: Option<String>,
    /// The same job and seed give the same placement
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// End the search after this long with the best placement so far, such as 2.5 (seconds) or
    /// 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    /// How to write the placement [default: tsv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write the placement to this file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a web page about it, with heat maps, link loads and the launchers' files
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Place {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.job.set_threads()?;
        let format = match (self.format, json) {
            (None | Some(Format::Json), true) => Format::Json,
            (Some(_), true) => bail!("--json and --format ask for different things"),
            (format, false) => format.unwrap_or(Format::Tsv),
        };
        let file = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let second_file = format.second_file().map(|ending| {
            let first = file.context("this format has two files; give --output FILE");
            first.map(|first| first.with_added_extension(ending))
        });
        let second_file = second_file.transpose()?;
        let mut outputs = Vec::from_iter(self.report.as_deref().map(|path| ("the report", path)));
        outputs.push(("the placement", file.unwrap_or("-".as_ref())));
        outputs.extend(second_file.as_deref().map(|path| ("the launcher's second file", path)));
        output::check_distinct(&self.job.files(), &outputs)?;
        let FreeNodes { free, busy } = &self.free;
        let selects = self.select.is_some() || free.is_some() || busy.is_some();
        let options = v1::PlaceRequest {
            select: selects.then(|| v1::Select {
                count: self.select.flatten(),
                free: free.clone(),
                busy: busy.clone(),
            }),
            launcher: format.launcher(),
            distribution: self.distribution.clone(),
            effort: self.effort.clone(),
            algorithm: self.algorithm.clone(),
            objective: self.objective.clone().unwrap_or_default(),
            seed: self.seed,
            gpus_per_rank: self.gpus.gpus_per_rank,
            ranks_per_gpu: self.gpus.ranks_per_gpu,
            time_limit_seconds: self.time_limit.map(|limit| limit.as_secs_f64()),
            ..Default::default()
        };
        let mut job = self.job.load()?;
        let placement = job.place(daemon, options.clone())?;
        ensure!(
            options.gpus_per_rank.or(options.ranks_per_gpu).unwrap_or(0) == 0
                || !placement.devices.is_empty(),
            "the daemon is too old to place ranks by their GPUs"
        );
        output::write(self.output.as_deref(), |out| match format {
            Format::Tsv => rankwise_api::write_tsv(&placement, out),
            Format::Json => output::json(&placement, out),
            _ => {
                out.write_all(placement.files.first().map_or("", |first| &first.content).as_bytes())
            }
        })?;
        if let Some((path, second)) = second_file.zip(placement.files.get(1)) {
            output::write(Some(&path), |out| out.write_all(second.content.as_bytes()))?;
        }
        output::warn(&placement.warnings);
        if format == Format::Tsv && !placement.devices.is_empty() {
            output::tell("Each rank's GPUs and NICs are in the formats json, slurm and torchrun.");
        }
        if let Some(selection) = &placement.selection {
            output::tell(&select::describe(selection));
        }
        output::tell(&summary::of_placement(&placement));
        if let Some(path) = &self.report {
            job.report(daemon, path, options, &placement)?;
        }
        // The process is about to end, which frees a million host names faster.
        std::mem::forget(placement);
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
    /// The placement as tsv, json, an Open MPI rankfile or a Scotch mapping (- for standard input)
    #[arg(long, value_name = "FILE")]
    placement: PathBuf,
    #[command(flatten)]
    format: PlacementFormat,
    #[command(flatten)]
    job: Job,
}

impl Score {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.job.set_threads()?;
        let file = self.format.read(&self.placement)?;
        let mut loaded = self.job.load()?;
        let given = file.for_job(&loaded, daemon)?;
        let request = loaded.score_request(given);
        let score = loaded.ask(daemon, request, rankwise_api::score, Client::score)?;
        output::warn(&score.warnings);
        output::print(&score, json, summary::of_score)
    }
}
