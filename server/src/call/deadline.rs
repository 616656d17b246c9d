//! A call's deadline, from either protocol's header.

use std::time::Duration;

use axum::http::HeaderMap;
use rankwise_api::{grpc_timeout, quoted};
use tokio::time::Instant;

use crate::error::{Kind, Result};

/// When the caller stops waiting.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NONE: Self = Self(None);

    /// From gRPC's `grpc-timeout`, or from `Request-Timeout` in seconds.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Self> {
        let (name, parse): (_, fn(&str) -> Option<Duration>) =
            match headers.contains_key("grpc-timeout") {
                true => ("grpc-timeout", grpc_timeout),
                false => {
                    ("request-timeout", |text| Duration::try_from_secs_f64(text.parse().ok()?).ok())
                }
            };
        let Some(value) = headers.get(name) else { return Ok(Self::NONE) };
        let text = String::from_utf8_lossy(value.as_bytes());
        let unreadable = || {
            Kind::Invalid
                .because(format!("the {name} header, {}, is not a length of time", quoted(&text)))
        };
        Ok(Self(Instant::now().checked_add(parse(&text).ok_or_else(unreadable)?)))
    }

    pub(crate) async fn enforce<T>(self, work: impl Future<Output = T>) -> Result<T> {
        let Some(end) = self.0 else { return Ok(work.await) };
        tokio::time::timeout_at(end, work)
            .await
            .map_err(|_| Kind::DeadlineExceeded.because("the deadline passed"))
    }
}
