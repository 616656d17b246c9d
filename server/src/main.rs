//! `rankwised`, the rankwise daemon.
//!
//! A request passes the [`transport`]'s gate, and goes from REST or gRPC to one method of
//! [`service::Service`], which takes stored versions from the [`catalog`] and runs `rankwise_api`
//! on the [`pool`].

mod access;
mod call;
mod catalog;
mod dashboard;
mod data_folder;
mod documents;
mod error;
mod examples;
mod grpc;
mod host_memory;
mod options;
mod pool;
mod rest;
mod rule_files;
mod service;
mod single_flight;
mod statistics;
mod store;
mod time;
mod transport;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use options::{LogFormat, Options};
use tracing_subscriber::EnvFilter;

/// A look-up makes many small allocations, and under glibc they take an eighth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// After the drain, for the last statistics to reach the store.
const SIGN_OFF_WITHIN: std::time::Duration = std::time::Duration::from_secs(2);

fn main() -> ExitCode {
    match Options::load().and_then(start) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rankwised: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options) -> anyhow::Result<()> {
    if let Some(shell) = options.completions {
        clap_complete::generate(
            shell,
            &mut Options::command(),
            "rankwised",
            &mut std::io::stdout(),
        );
        return Ok(());
    }
    if let Some(folder) = &options.manual {
        return Ok(clap_mangen::generate_to(Options::command(), folder)?);
    }
    start_log(options.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(run(options));
    // Dropping it would wait for work that outlasted the drain.
    runtime.shutdown_background();
    outcome
}

fn start_log(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,sqlx=error".into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

async fn run(options: Options) -> anyhow::Result<()> {
    rankwise_proto::guard_decoding(|bytes| {
        let claimed = call::request_memory().map_or(Ok(()), |lease| lease.claim(bytes));
        claimed.map_err(|shortage| error::Error::from(shortage).into())
    });
    let port = transport::Port::open(&options).await?;
    let mut stop = std::pin::pin!(transport::stop_signal()?);
    // A migration may wait long for another daemon's.
    let service = tokio::select! {
        service = open(&options, &port) => service?,
        () = &mut stop => return Ok(()),
    };
    let reporting = tokio::spawn(Arc::clone(&service).keep_reporting());
    tokio::spawn(Arc::clone(&service).keep_pruning_steps());
    tracing::info!("listening on {}", port.address());
    transport::serve(port, Arc::clone(&service), &options.load, stop).await?;
    reporting.abort();
    let _ = tokio::time::timeout(SIGN_OFF_WITHIN, service.sign_off()).await;
    Ok(())
}

async fn open(options: &Options, port: &transport::Port) -> anyhow::Result<Arc<service::Service>> {
    let policy = access::Policy::new(&options.access, port.address())?;
    let store = store::Store::open(options.database_url.as_deref()).await?;
    let catalog = catalog::Catalog::open(store, options.load.cache_size()).await?;
    let service = Arc::new(service::Service::new(catalog, policy, options, port.address()));
    if options.examples {
        println!("{}", examples::load(&service, port).await?);
    }
    Ok(service)
}

/// A service on an empty store, for as long as the folder lasts.
#[cfg(test)]
async fn open_for_test(more: &[&str]) -> (Arc<service::Service>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let [token, store] =
        ["token", "store.db"].map(|name| folder.path().join(name).display().to_string());
    let store = format!("sqlite://{store}");
    let flags = [
        "rankwised",
        "--listen",
        "127.0.0.1:0",
        "--admin-token-file",
        &token,
        "--database-url",
        &store,
    ];
    let options = <Options as clap::Parser>::parse_from([&flags, more].concat());
    (open(&options, &transport::Port::open(&options).await.unwrap()).await.unwrap(), folder)
}
