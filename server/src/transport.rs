//! One port for both protocols, and what every request passes first: its token and its deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::FutureExt;
use rankwise_api::quoted;
use rankwise_proto::{Access, OPERATIONS};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;
use tower::ServiceBuilder;

use crate::auth::AdminToken;
use crate::error::{Error, Kind, Result};
use crate::service::Service;
use crate::{grpc, rest};

/// How long calls in flight get to finish once the daemon is told to stop.
const DRAIN: Duration = Duration::from_secs(10);

/// Resolves on SIGINT or SIGTERM.
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("stopping");
    })
}

pub(crate) async fn serve(
    listener: TcpListener,
    service: Arc<Service>,
    token: AdminToken,
    stop: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    // tonic's own fallback would answer an unknown URL with HTTP 200, so it is replaced after the merge.
    let routes = rest::router(Arc::clone(&service)).merge(grpc::router(&service)?).fallback(unknown_url);
    let routes = routes.layer(ServiceBuilder::new().layer(middleware::from_fn_with_state(Arc::new(token), gate)));
    // Small gRPC frames would otherwise wait on delayed acknowledgements. A failure only costs that time.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let stop = stop.map(move |()| service.close()).shared();
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(stop.clone()) => served?,
        () = stop.then(|()| tokio::time::sleep(DRAIN)) => tracing::warn!("dropping the calls still in flight"),
    }
    Ok(())
}

async fn unknown_url(request: Request) -> Response {
    let path = quoted(request.uri().path());
    if is_grpc(request.headers()) {
        return refusal(Kind::WrongMethod.because(format!("there is no method {path}")), true);
    }
    refusal(Kind::NotFound.because(format!("there is nothing at {path}; /openapi.json lists the routes")), false)
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

fn refusal(error: Error, grpc: bool) -> Response {
    if grpc { tonic::Status::from(error).into_http() } else { error.into_response() }
}

/// Checks the token before any of the body is read, and drops the call when its deadline passes.
async fn gate(State(token): State<Arc<AdminToken>>, mut request: Request, next: Next) -> Response {
    let grpc = is_grpc(request.headers()) && !request.uri().path().starts_with("/v1/");
    let admitted = async {
        if access(&request) == Access::Admin {
            let admin = token.check(request.headers())?;
            request.extensions_mut().insert(admin);
        }
        let deadline = Deadline::of(request.headers())?;
        request.extensions_mut().insert(deadline);
        deadline.enforce(next.run(request)).await
    };
    admitted.await.unwrap_or_else(|error| refusal(error, grpc))
}

fn access(request: &Request) -> Access {
    let rpc = request.uri().path().strip_prefix("/rankwise.v1.");
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    let mut operations = OPERATIONS.iter();
    let called = operations.find(|op| rpc == Some(op.rpc) || (route == Some(op.path) && request.method() == op.method));
    called.map_or(Access::Anyone, |operation| operation.access)
}

/// When the caller stops waiting.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NONE: Self = Self(None);

    /// From gRPC's `grpc-timeout`, or from `Request-Timeout` in seconds.
    fn of(headers: &HeaderMap) -> Result<Self> {
        let (name, parse): (_, fn(&str) -> Option<Duration>) = match headers.contains_key("grpc-timeout") {
            true => ("grpc-timeout", grpc_timeout),
            false => ("request-timeout", |text| Duration::try_from_secs_f64(text.parse().ok()?).ok()),
        };
        let Some(value) = headers.get(name) else { return Ok(Self::NONE) };
        let text = String::from_utf8_lossy(value.as_bytes());
        let unreadable =
            || Kind::Invalid.because(format!("the {name} header, {}, is not a length of time", quoted(&text)));
        Ok(Self(Instant::now().checked_add(parse(&text).ok_or_else(unreadable)?)))
    }

    pub(crate) async fn enforce<T>(self, work: impl Future<Output = T>) -> Result<T> {
        let Some(end) = self.0 else { return Ok(work.await) };
        tokio::time::timeout_at(end, work).await.map_err(|_| Kind::DeadlineExceeded.because("the deadline passed"))
    }
}

/// Up to eight digits and a unit.
fn grpc_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let count = u64::from(count.parse::<u32>().ok()?);
    Some(match unit {
        "H" => Duration::from_secs(count * 3600),
        "M" => Duration::from_secs(count * 60),
        "S" => Duration::from_secs(count),
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        "n" => Duration::from_nanos(count),
        _ => return None,
    })
}
