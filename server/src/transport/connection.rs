//! One caller's connection, which is closed once it has been of no use for a while.
//!
//! That one rule ends a stalled handshake, half-sent headers, an idle connection, and a reply that
//! nobody reads.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use tower::ServiceExt;

use super::tls::Tls;

const MAX_HEADER_BYTES: usize = 64 << 10;
/// Shorter writes are HTTP/2's pings and settings, which show nothing of a reply's progress.
const MIN_PROGRESS: usize = 64;
/// For a caller to learn that the connection is being closed.
const GOODBYE: Duration = Duration::from_secs(1);

pub(super) struct Server {
    routes: Router,
    http: Builder<TokioExecutor>,
    tls: Option<Arc<Tls>>,
    timeout: Duration,
}

/// What the gate knows of a request's connection.
pub(super) struct Activity {
    pub(super) peer: SocketAddr,
    opened: Instant,
    calls: AtomicU32,
    last_ms: AtomicU64,
    /// When each piece of a reply should have been taken. Over HTTP/2 one can stall while the
    /// connection is busy.
    replies_due: Mutex<Vec<Instant>>,
}

/// Keeps a connection open while a call is being answered.
pub(super) struct InUse(Arc<Activity>);

/// A piece of a reply on its way.
pub(super) struct Unread(Arc<Activity>, Instant);

impl Drop for Unread {
    fn drop(&mut self) {
        let mut due = self.0.replies_due.lock();
        let at = due.iter().position(|&own| own == self.1).expect("it was noted");
        due.swap_remove(at);
    }
}

impl Activity {
    pub(super) fn unread(self: &Arc<Self>, allowed: Duration) -> Unread {
        let due = Instant::now() + allowed;
        self.replies_due.lock().push(due);
        Unread(Arc::clone(self), due)
    }

    async fn reply_overdue_by(&self, timeout: Duration) {
        while self.replies_due.lock().iter().all(|due| due.elapsed() < timeout) {
            tokio::time::sleep(timeout).await;
        }
    }

    pub(super) fn in_use(self: &Arc<Self>) -> InUse {
        self.calls.fetch_add(1, Relaxed);
        InUse(Arc::clone(self))
    }

    fn touch(&self) {
        self.last_ms.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    async fn idle_for(&self, timeout: Duration) {
        loop {
            let idle = self
                .opened
                .elapsed()
                .saturating_sub(Duration::from_millis(self.last_ms.load(Relaxed)));
            match timeout.checked_sub(if self.calls.load(Relaxed) > 0 {
                Duration::ZERO
            } else {
                idle
            }) {
                Some(rest) => tokio::time::sleep(rest).await,
                None => return,
            }
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.touch();
        self.0.calls.fetch_sub(1, Relaxed);
    }
}

impl Server {
    pub(super) fn new(routes: Router, tls: Option<Arc<Tls>>, timeout: Duration) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_HEADER_BYTES);
        // A watch can be silent for days, and only a ping finds that its caller has vanished.
        http.http2().timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(60));
        Self { routes: routes.with_state(()), http, tls, timeout }
    }

    pub(super) async fn attend(
        self: Arc<Self>,
        socket: TcpStream,
        peer: SocketAddr,
        stopping: watch::Receiver<bool>,
        _place: OwnedSemaphorePermit,
    ) {
        // Small gRPC frames would otherwise wait on delayed acknowledgements. A failure only costs
        // that time.
        let _ = socket.set_nodelay(true);
        let activity = Arc::new(Activity {
            peer,
            opened: Instant::now(),
            calls: 0.into(),
            last_ms: 0.into(),
            replies_due: Mutex::default(),
        });
        let socket = Watched(socket, Arc::clone(&activity));
        let Some(tls) = &self.tls else { return self.converse(socket, activity, stopping).await };
        // Boxed, or every plain connection would carry the room for this one.
        let secure = async {
            match timeout(self.timeout, tls.acceptor().accept(socket)).await {
                Ok(Ok(stream)) => self.converse(stream, activity, stopping).await,
                Ok(Err(error)) => tracing::debug!("no TLS with {peer}: {error}"),
                Err(_) => {}
            }
        };
        Box::pin(secure).await;
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        activity: Arc<Activity>,
        mut stopping: watch::Receiver<bool>,
    ) {
        let answer = hyper::service::service_fn(|mut request: hyper::Request<_>| {
            request.extensions_mut().insert(Arc::clone(&activity));
            self.routes.clone().oneshot(request)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), answer));
        let is_idle = tokio::select! {
            _ = &mut connection => return,
            () = activity.idle_for(self.timeout) => true,
            () = activity.reply_overdue_by(self.timeout) => return,
            _ = stopping.changed() => false,
        };
        connection.as_mut().graceful_shutdown();
        if is_idle {
            // A call that crossed the notice is still answered.
            activity.touch();
            tokio::select! { _ = connection => {}, () = activity.idle_for(GOODBYE) => {} }
        } else {
            let _ = connection.await;
        }
    }
}

/// A socket that notes when the caller takes part of a reply.
struct Watched(TcpStream, Arc<Activity>);

impl Watched {
    fn note(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if matches!(written, Poll::Ready(Ok(MIN_PROGRESS..))) {
            self.1.touch();
        }
        written
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write_vectored(context, parts);
        self.note(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
