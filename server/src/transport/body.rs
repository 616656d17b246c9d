//! Bodies, held to the daemon's memory and to a least pace.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Frame;
use rankwise_api::{Budget, Lease};
use tokio::time::{Instant, Sleep};

use super::connection::{Activity, Unread};
use crate::error::{Error, Kind};

/// So much of any body is free, so that a look-up is never refused for memory.
pub(super) const FREE_BYTES: u64 = 64 << 10;
/// A body is held in a buffer that grows by doubling, and once more when it is decoded.
const COPIES: u64 = 3;
/// Beyond the first wait, a body must bring so many bytes a second.
const MIN_PACE: u64 = 64 << 10;

pub(super) struct Incoming {
    body: Body,
    lease: Arc<Lease>,
    grpc: bool,
    timeout: Duration,
    received: u64,
    /// Moves on with every byte, but never further ahead than the timeout.
    due: Instant,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Incoming {
    pub(super) fn new(body: Body, lease: Arc<Lease>, grpc: bool, timeout: Duration) -> Self {
        Self { body, lease, grpc, timeout, received: 0, due: Instant::now() + timeout, timer: None }
    }

    /// Each protocol's reader looks for its own type of error.
    fn refuse(&self, error: Error) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(Some(Err(if self.grpc {
            tonic::Status::from(error).into()
        } else {
            error.into()
        })))
    }
}

impl HttpBody for Incoming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            let due = self.due;
            let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
            timer.as_mut().reset(due);
            std::task::ready!(timer.as_mut().poll(context));
            return self.refuse(Kind::TooSlow.because("the request's body came too slowly"));
        };
        let bytes = bytes_of(&frame);
        self.received += bytes;
        self.due = (self.due + Duration::from_micros(bytes * 1_000_000 / MIN_PACE))
            .min(Instant::now() + self.timeout);
        if self.received > FREE_BYTES
            && let Err(shortage) = self.lease.claim(COPIES * bytes)
        {
            return self.refuse(shortage.into());
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// A reply whose pieces count until the caller has taken them, which must be at the least pace too.
/// It keeps `held` until it ends.
pub(super) fn outgoing(
    body: Body,
    memory: Arc<Budget>,
    activity: Option<Arc<Activity>>,
    held: impl Send + 'static,
) -> Body {
    struct Counted {
        data: Bytes,
        _held: (Lease, Option<Unread>),
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.data
        }
    }
    Body::new(body.map_frame(move |frame| {
        let _held = &held;
        frame.map_data(|data| {
            let bytes = data.len() as u64;
            let lease = memory.lease();
            lease.add(bytes);
            let unread = activity
                .as_ref()
                .map(|activity| activity.unread(Duration::from_secs(bytes / MIN_PACE)));
            Bytes::from_owner(Counted { data, _held: (lease, unread) })
        })
    }))
}

/// The same body, with the bytes of its first piece, which is made now.
pub(super) async fn measured(mut body: Body) -> (Body, u64) {
    let first = body.frame().await;
    let bytes = bytes_of(&first);
    (Body::new(StreamBody::new(stream::iter(first).chain(BodyStream::new(body)))), bytes)
}

fn bytes_of(frame: &Option<Result<Frame<Bytes>, axum::Error>>) -> u64 {
    frame.iter().flatten().filter_map(Frame::data_ref).map(|data| data.len() as u64).sum()
}
