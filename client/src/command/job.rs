//! `place` and `score`, through the daemon or in this process.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rankwise::v1;
use rankwise_api::{Control, DescribedMachine, Traffic};

use crate::connection::{Daemon, duration};
use crate::input::{self, TrafficOptions};
use crate::output::{self, Progress};
use crate::summary;

/// What `place` and `score` both need to know.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which-machine").required(true))]
#[command(group = clap::ArgGroup::new("which-traffic").required(true))]
struct Job {
    /// A machine stored in the daemon, as NAME or NAME@VERSION
    #[arg(long, value_name = "NAME", group = "which-machine")]
    machine: Option<String>,
    /// A machine file; the work is then done here, with no daemon
    #[arg(long, value_name = "FILE", group = "which-machine")]
    machine_file: Option<PathBuf>,
    /// A traffic file (plain or gzip, - for standard input), a folder of .prof files, or else a stored profile
    #[arg(long, value_name = "FILE|NAME", group = "which-traffic")]
    traffic: Option<PathBuf>,
    /// A stored profile, even if a file has the same name
    #[arg(long, value_name = "NAME", group = "which-traffic", conflicts_with = "machine_file")]
    traffic_name: Option<String>,
    /// Traffic by description, for a job with no profile
    ///
    /// stencil:16x16x16[,points=27][,wrap=no][,bytes=B or BxBxB]
    /// ring:512[,group=N][,bytes=B]
    /// alltoall:1024[,group=N][,bytes=B]
    /// fft:32x64[,bytes=B]
    /// training:tensor=8,data=32,pipeline=16[,tensor-bytes=B][,data-bytes=B][,pipeline-bytes=B]
    #[arg(long, group = "which-traffic", conflicts_with_all = ["traffic_format", "ranks"], verbatim_doc_comment)]
    pattern: Option<String>,
    #[command(flatten)]
    reading: TrafficOptions,
    /// The job's nodes, such as 'cn[01-04,09]' [default: the whole machine]
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    /// At most this many ranks on a node [default: as many as fit]
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<u32>,
    /// Adjacent cores for each rank's threads [default: 1]
    #[arg(long, value_name = "N")]
    cores_per_rank: Option<u32>,
    /// Threads to use here, not in the daemon; the result is the same on any number [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Job {
    /// The machine and the traffic, if the work is to be done here.
    fn local(&self) -> Result<Option<(DescribedMachine, Arc<Traffic>)>> {
        let Some(path) = &self.machine_file else { return Ok(None) };
        let machine = input::with_file(path, |file| Ok(DescribedMachine::read(file, "")?))?;
        let read = self.traffic.as_ref().map(|path| self.reading.read(path)).transpose()?;
        Ok(Some((
            machine,
            rankwise_api::job_traffic(
                read.map(Arc::new),
                None,
                self.pattern.as_deref().unwrap_or_default(),
                &Control::default(),
            )?,
        )))
    }

    /// For the daemon: the name of a stored profile, or the traffic itself.
    fn remote_traffic(&self) -> Result<(String, Option<v1::Traffic>)> {
        let Some(path) = &self.traffic else { return Ok((self.traffic_name.clone().unwrap_or_default(), None)) };
        match path.to_str().filter(|name| !name.contains('/') && !input::may_hold_traffic(path)) {
            Some(name) => Ok((name.into(), None)),
            None => Ok((String::new(), Some(rankwise_api::traffic_to_wire(&self.reading.read(path)?)))),
        }
    }

    /// Where a file and a stored name were mixed up, the daemon's answer alone would mislead.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let missing =
            error.downcast_ref::<rankwise::Error>().is_some_and(|e| e.kind() == rankwise::ErrorKind::NotFound);
        match (&self.machine, &self.traffic) {
            (Some(name), _)
                if error.to_string().contains(name) && PathBuf::from(name).is_file() && name.ends_with(".json") =>
            {
                anyhow::anyhow!("{error}; for a file, use --machine-file")
            }
            (_, Some(path)) if missing && error.to_string().starts_with("no traffic") => {
                anyhow::anyhow!("{}: no such traffic file, and {error}", path.display())
            }
            _ => error,
        }
    }

    fn threads(&self) -> usize {
        self.threads.map_or(0, usize::from)
    }
}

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
        rankwise_api::on_threads(self.job.threads(), || self.work(daemon, json))?
    }

    fn work(self, daemon: &Daemon, json: bool) -> Result<()> {
        let format = match (self.format, json) {
            (None | Some(Format::Json), true) => Format::Json,
            (Some(_), true) => bail!("--json and --format ask for different things"),
            (format, false) => format.unwrap_or(Format::Tsv),
        };
        let mut request = v1::PlaceRequest {
            machine: self.job.machine.clone().unwrap_or_default(),
            nodes: self.job.nodes.clone(),
            ranks_per_node: self.job.ranks_per_node,
            cores_per_rank: self.job.cores_per_rank,
            pattern: self.job.pattern.clone().unwrap_or_default(),
            effort: self.effort,
            algorithm: self.algorithm,
            seed: self.seed,
            time_limit_seconds: self.time_limit.map(|limit| limit.as_secs_f64()),
            ..Default::default()
        };
        let placement = if let Some((machine, traffic)) = self.job.local()? {
            watched(|control| rankwise_api::place(machine.machine(), &traffic, &request, control))?
        } else {
            (request.traffic_name, request.traffic) = self.job.remote_traffic()?;
            daemon
                .read(async |client| match Progress::on_terminal() {
                    Some(bar) => client.place_with_progress(request, |done| bar.show(done)).await,
                    None => client.place(request).await,
                })
                .map_err(|error| self.job.explain(error))?
        };
        output::write(self.output.as_deref(), |out| match format {
            Format::Tsv => rankwise_api::write_tsv(&placement, out),
            Format::Json => output::json(&placement, out),
            Format::Rankfile => rankwise_api::write_rankfile(&placement, out),
        })?;
        output::tell(&summary::of_placement(&placement));
        Ok(())
    }
}

/// Runs `work`, under a progress bar on a terminal.
fn watched<T>(work: impl FnOnce(&Control) -> T) -> T {
    let control = &Control::default();
    let Some(bar) = Progress::on_terminal() else { return work(control) };
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.show(control.progress());
            }
        });
        let _working = working;
        work(control)
    })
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
        rankwise_api::on_threads(self.job.threads(), || self.work(daemon, json))?
    }

    fn work(self, daemon: &Daemon, json: bool) -> Result<()> {
        let mut request = input::with_file(&self.placement, |file| Ok(rankwise_api::read_placement(file)?))?;
        if let (Some(in_file), Some(asked)) = (request.cores_per_rank, self.job.cores_per_rank) {
            ensure!(in_file == asked, "--cores-per-rank is {asked}, but the placement gives each rank {in_file}");
        }
        request.cores_per_rank = request.cores_per_rank.or(self.job.cores_per_rank);
        request.ranks_per_node = self.job.ranks_per_node.or(request.ranks_per_node);
        request.machine = self.job.machine.clone().unwrap_or_default();
        request.nodes = self.job.nodes.clone();
        request.pattern = self.job.pattern.clone().unwrap_or_default();
        let score = if let Some((machine, traffic)) = self.job.local()? {
            rankwise_api::score(machine.machine(), &traffic, &request, &Control::default())?
        } else {
            (request.traffic_name, request.traffic) = self.job.remote_traffic()?;
            daemon.read(async |client| client.score(request).await).map_err(|error| self.job.explain(error))?
        };
        output::print(&score, json, summary::of_score)
    }
}
