//! One port for both protocols.

mod body;
mod connection;
mod gate;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::middleware;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};

use crate::options::{LoadOptions, Options};
use crate::service::Service;
use crate::{dashboard, grpc, rest};

const MAX_CONNECTIONS: u64 = 1 << 16;
/// Files that callers cannot take from the store and the log.
const SPARE_FILES: u64 = 128;

pub(crate) struct Port {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<Arc<tls::Tls>>,
}

impl Port {
    pub(crate) async fn open(options: &Options) -> anyhow::Result<Self> {
        let tls = match (&options.access.tls_cert, &options.access.tls_key) {
            (Some(chain), Some(key)) => Some(tls::Tls::load(chain, key)?),
            (None, None) => None,
            _ => bail!("give both --tls-cert and --tls-key"),
        };
        tokio::spawn(tls::reload_on(signal(SignalKind::hangup())?, tls.clone()));
        let listener = listen(&options.listen)
            .await
            .with_context(|| format!("cannot listen on {}", options.listen))?;
        Ok(Self { address: listener.local_addr()?, listener, tls })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }
}

/// The ranks of a large job connect in the same moment, so the backlog is as long as the kernel
/// allows.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(MAX_CONNECTIONS as u32)
    };
    let none = Err(std::io::ErrorKind::AddrNotAvailable.into());
    tokio::net::lookup_host(address)
        .await?
        .fold(none, |earlier, address| earlier.or_else(|_| bind(address)))
}

/// Resolves on SIGINT or SIGTERM.
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("stopping");
    })
}

/// Raises the limit on open files as far as it goes.
fn max_connections() -> u32 {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    getrlimit(Resource::Nofile)
        .current
        .unwrap_or(u64::MAX)
        .saturating_sub(SPARE_FILES)
        .clamp(16, MAX_CONNECTIONS) as u32
}

pub(crate) async fn serve(
    port: Port,
    service: Arc<Service>,
    options: &LoadOptions,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    // tonic's own fallback would answer an unknown URL with HTTP 200, so it is replaced after the
    // merge.
    let pages = dashboard::router(Arc::clone(&service), port.has_tls());
    let routes = rest::router(Arc::clone(&service))
        .merge(pages)
        .merge(grpc::router(&service)?)
        .fallback(gate::unknown_url);
    let gate =
        Arc::new(gate::Gate { service: Arc::clone(&service), timeout: options.idle_timeout });
    let stopping = watch::Sender::new(false);
    let most = max_connections();
    let server = Arc::new(connection::Server::new(
        routes.layer(middleware::from_fn_with_state(gate, gate::pass)),
        port.tls,
        options.idle_timeout,
    ));
    let places = Arc::new(Semaphore::new(most as usize));
    let accepting = async {
        // With every place taken, callers wait in the backlog until a connection ends or times out.
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            match port.listener.accept().await {
                Ok((socket, peer)) => drop(tokio::spawn(Arc::clone(&server).attend(
                    socket,
                    peer,
                    stopping.subscribe(),
                    place,
                ))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    tokio::select! { () = accepting => {}, () = stop => {} }
    drop(port.listener);
    service.close();
    stopping.send_replace(true);
    if tokio::time::timeout(options.drain, places.acquire_many(most)).await.is_err() {
        tracing::warn!("dropping the calls still in flight");
    }
    Ok(())
}
