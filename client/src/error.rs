use std::time::Duration;

use tonic::{Code, Status};

/// Why a call failed. Its text is meant for a user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
    is_busy: bool,
}

/// The failures that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong, or past a limit.
    Invalid,
    /// No document has that name or version.
    NotFound,
    /// The token is missing or wrong.
    Unauthenticated,
    /// The daemon or its store cannot be reached, or is too busy. The call may succeed later.
    Unavailable,
    /// The client's timeout passed. A write may or may not have happened.
    TimedOut,
    Other,
    /// Nothing was written, because the newest version is not the one that the request expected.
    Stale,
    /// The token is valid, but its holder may not do this.
    Forbidden,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, is_busy: false }
    }

    pub(crate) fn from_status(status: Status) -> Self {
        // A status with a source was made by the transport, not sent by the daemon.
        if let Some(cause) = std::error::Error::source(&status) {
            let mut causes = std::iter::successors(Some(cause), |cause| cause.source());
            return if causes.clone().any(|cause| cause.is::<tonic::TimeoutExpired>()) {
                Self::new(ErrorKind::TimedOut, "the daemon did not answer in time")
            } else if causes.any(is_silence) {
                Self::new(ErrorKind::Unavailable, "the daemon has stopped answering")
            } else {
                Self::new(ErrorKind::Unavailable, format!("lost the daemon: {}", root_cause(cause)))
            };
        }
        let kind = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => ErrorKind::Invalid,
            Code::NotFound => ErrorKind::NotFound,
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::Forbidden,
            Code::Unavailable | Code::ResourceExhausted => ErrorKind::Unavailable,
            Code::DeadlineExceeded => ErrorKind::TimedOut,
            Code::FailedPrecondition | Code::AlreadyExists => ErrorKind::Stale,
            _ => ErrorKind::Other,
        };
        let seconds = status.metadata().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let is_busy = status.code() == Code::ResourceExhausted;
        Self { retry_after: seconds.map(Duration::from_secs), is_busy, ..Self::new(kind, status.message()) }
    }

    /// Whether the daemon is well, but refused the call because of its load or the caller's rate.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// When a daemon that is busy, or has lost its store, asks to be called again.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Whether a connection ended because nothing came over it, not even the answer to a ping.
fn is_silence(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.downcast_ref().is_some_and(hyper::Error::is_timeout)
        || cause.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::TimedOut)
}

pub(crate) fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
