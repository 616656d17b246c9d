use std::time::Duration;

use rankwise_proto::{REASON_HEADER, reason};
use tonic::{Code, Status};

/// Why a call failed. Its text is meant for a user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    reason: String,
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
        let reason = match kind {
            ErrorKind::Invalid => reason::INVALID_REQUEST,
            ErrorKind::NotFound => reason::NOT_FOUND,
            ErrorKind::Unauthenticated => reason::UNAUTHENTICATED,
            ErrorKind::Unavailable => reason::UNAVAILABLE,
            ErrorKind::TimedOut => reason::DEADLINE_EXCEEDED,
            ErrorKind::Other => reason::INTERNAL,
            ErrorKind::Stale => reason::STALE_VERSION,
            ErrorKind::Forbidden => reason::FORBIDDEN,
        };
        Self {
            kind,
            reason: reason.into(),
            message: message.into(),
            retry_after: None,
            is_busy: false,
        }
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
                let message = format!("lost the daemon: {}", root_cause(cause));
                Self {
                    reason: reason::CONNECTION_LOST.into(),
                    ..Self::new(ErrorKind::Unavailable, message)
                }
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
        let metadata = |name: &str| status.metadata().get(name)?.to_str().ok();
        let general = Self::new(kind, status.message());
        Self {
            reason: metadata(REASON_HEADER).unwrap_or(&general.reason).into(),
            retry_after: metadata("retry-after")
                .and_then(|seconds| seconds.parse().ok())
                .map(Duration::from_secs),
            is_busy: status.code() == Code::ResourceExhausted,
            ..general
        }
    }

    /// A word that a program can act on, such as `machine_not_found`. `docs/api.md` lists them.
    pub fn reason(&self) -> &str {
        &self.reason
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
        || cause
            .downcast_ref()
            .is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::TimedOut)
}

pub(crate) fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
