//! Measures rankwise on generated jobs and rule sets, and prints the tables of docs/performance.md.
//!
//! Every speed is given as a ratio to a peer or a baseline that ran beside it.

mod case;
mod daemon;
mod decisions;
mod hook;
mod inputs;
mod jobs;
mod library;
mod mpi;
mod network;
mod objectives;
mod overload;
mod peers;
mod plot;
mod process;
mod replicas;
mod scaling;
mod scotch;
mod selection;
mod serving;
mod storm;
mod training;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// As in the daemon.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures rankwise on generated jobs. bench/run builds it and what it needs.
#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// Where `peers` draws cost against time, as SVG
    #[arg(long, value_name = "FILE", default_value = "target/cost-against-time.svg")]
    plot: PathBuf,
    /// A Slurm topology.conf for `selection` [default: generated trees]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// A throw-away Postgres database for `replicas` [default: a SQLite file]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// Set for the part of `selection` that runs beside Slurm
    #[arg(long, hide = true, requires = "topology")]
    beside_slurm: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Cost and time of each effort, over Scotch's
    Peers,
    /// Time and memory as jobs grow
    Scaling,
    /// Two threads against one
    Threads,
    /// Bucket grouping against a full sort
    Buckets,
    /// Decisions in a process against Open MPI's look-up
    Decisions,
    /// Decisions and fetches over REST against the health check
    Serving,
    /// Ten thousand clients, decisions beside a full pool, and bombs
    Overload,
    /// 200 jobs that start at once
    Storm,
    /// How soon a write shows on another daemon
    Replicas,
    /// The packet simulator's speed and memory
    Simulator,
    /// A million conversions or FIFOs against encoding their reply
    Batches,
    /// The time and congestion objectives against the cost objective
    Objectives,
    /// Training jobs on GPUs against the default order, and the time to place them against Scotch's
    Training,
    /// Real MPI jobs on a throttled network, in three orders; needs root
    Jobs,
    /// A ping-pong while it is recorded, against a plain one
    Recording,
    /// Reordered communicators against those of Open MPI's treematch; needs root
    Reordering,
    /// A step's start through the Slurm hook, against one without; needs root
    Hook,
    /// Node selection against a real Slurm's; needs root
    Selection,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    anyhow::ensure!(
        !cfg!(debug_assertions),
        "an unoptimised build measures nothing; use bench/run"
    );
    if options.beside_slurm
        && let Some(topology) = &options.topology
    {
        return selection::beside_slurm(topology);
    }
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Peers => peers::compare(&options.plot)?,
            Part::Scaling => scaling::growth()?,
            Part::Threads => scaling::threads()?,
            Part::Buckets => scaling::buckets(),
            Part::Decisions => decisions::compare()?,
            Part::Serving => serving::rates()?,
            Part::Overload => overload::measure()?,
            Part::Storm => storm::measure()?,
            Part::Replicas => replicas::delay(options.database_url.as_deref())?,
            Part::Simulator => network::simulator()?,
            Part::Batches => network::batches()?,
            Part::Objectives => objectives::compare()?,
            Part::Training => training::compare()?,
            Part::Jobs => jobs::compare()?,
            Part::Recording => library::overhead()?,
            Part::Reordering => library::reordering()?,
            Part::Hook => hook::start_times()?,
            Part::Selection => selection::compare(options.topology.as_deref())?,
        }
        println!();
    }
    Ok(())
}
