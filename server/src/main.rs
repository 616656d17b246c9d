//! `rankwised`, the rankwise daemon.
//!
//! A request goes from REST or gRPC to one method of [`service::Service`], which takes stored versions from the
//! [`catalog`] and runs `rankwise_api` on the [`pool`].

mod auth;
mod catalog;
mod documents;
mod error;
mod examples;
mod grpc;
mod pool;
mod precondition;
mod reference;
mod rest;
mod rule_files;
mod service;
mod store;
mod transport;
mod watch;

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tracing_subscriber::EnvFilter;

/// A look-up makes many small allocations, and under glibc they take an eighth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Serves placements, machines, traffic profiles and rule sets over REST and gRPC on one port.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Options {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "RANKWISE_LISTEN", default_value = rankwise_proto::DEFAULT_ADDRESS)]
    listen: String,
    /// postgres://... or sqlite://PATH [default: a SQLite file in your data folder]
    #[arg(long, value_name = "URL", env = "RANKWISE_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Load example machines and a recorded traffic profile, and place it
    #[arg(long)]
    examples: bool,
    /// How many placements or uploads are worked on at once [default: one per core, from 2 to 8]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Threads for each placement [default: one per core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

const EXAMPLES: &str = "\
Examples:
  rankwised --examples
  rankwised --listen 0.0.0.0:7447 --database-url postgres://rankwise@localhost/rankwise

Writes need the admin token: RANKWISE_ADMIN_TOKEN if that is set, or else the one that the first start
leaves in rankwise/admin-token in your data folder. RUST_LOG sets what is logged.";

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,sqlx=error".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    log.with_ansi(std::io::stderr().is_terminal()).init();
    match run(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rankwised: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(&options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;
    let stop = transport::stop_signal()?;
    let token = auth::AdminToken::load()?;
    let store = store::Store::open(options.database_url.as_deref()).await?;

    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let jobs = options.jobs.map_or(cores.clamp(2, 8), NonZeroUsize::get);
    let pool = pool::Pool::new(jobs, options.threads.map_or(cores.min(8), usize::from));
    let service = Arc::new(service::Service::new(catalog::Catalog::open(store).await?, pool));
    if options.examples {
        println!("{}", examples::load(&service, address).await?);
    }
    tracing::info!("listening on {address}");
    transport::serve(listener, service, token, stop).await
}
