use std::time::Duration;

use tonic::{Code, Status};

/// Why a call failed. Its text is meant for a user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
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
        Self { kind, message: message.into(), retry_after: None }
    }

    pub(crate) fn from_status(status: Status) -> Self {
        // A status with a source was made by the transport, not sent by the daemon.
        if let Some(cause) = std::error::Error::source(&status) {
            return Self::new(ErrorKind::Unavailable, format!("lost the daemon: {}", root_cause(cause)));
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
        Self { retry_after: seconds.map(Duration::from_secs), ..Self::new(kind, status.message()) }
    }

    /// When a daemon that is busy, or has lost its store, asks to be called again.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

pub(crate) fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
