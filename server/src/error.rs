use std::fmt;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rankwise_proto::v1;
use tonic::{Code, Status};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure, as both protocols report it.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Invalid,
    Unauthenticated,
    NotFound,
    WrongMethod,
    Stale,
    TooLarge,
    Busy,
    Cancelled,
    DeadlineExceeded,
    Unavailable,
    Internal,
}

impl Kind {
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }

    fn codes(self) -> (StatusCode, Code, &'static str) {
        match self {
            Self::Invalid => (StatusCode::BAD_REQUEST, Code::InvalidArgument, "invalid_argument"),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, Code::Unauthenticated, "unauthenticated"),
            Self::NotFound => (StatusCode::NOT_FOUND, Code::NotFound, "not_found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented, "unimplemented"),
            Self::Stale => (StatusCode::PRECONDITION_FAILED, Code::FailedPrecondition, "failed_precondition"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange, "out_of_range"),
            Self::Busy => (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted, "resource_exhausted"),
            Self::Cancelled => (StatusCode::SERVICE_UNAVAILABLE, Code::Cancelled, "cancelled"),
            Self::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, Code::DeadlineExceeded, "deadline_exceeded"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable, "unavailable"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal, "internal"),
        }
    }
}

impl Error {
    pub(crate) fn is_not_found(&self) -> bool {
        self.kind == Kind::NotFound
    }

    /// Says which part of the request it concerns.
    pub(crate) fn about(self, part: &str) -> Self {
        self.kind.because(format!("{part}: {}", self.message))
    }

    /// The cause goes to the log only.
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!("{cause}");
        Kind::Internal.because("the daemon failed; its log has the cause")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<rankwise_api::Error> for Error {
    fn from(error: rankwise_api::Error) -> Self {
        match error {
            rankwise_api::Error::Invalid(cause) => Kind::Invalid.because(cause),
            rankwise_api::Error::Cancelled => Kind::Cancelled.because(error.to_string()),
            rankwise_api::Error::Internal(cause) => Self::internal(cause),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::warn!("the store failed: {error}");
        Kind::Unavailable.because("the store is unavailable; the daemon's log has the cause")
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.kind.codes().1, error.message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, _, code) = self.kind.codes();
        let body = v1::ErrorReply { error: Some(v1::Error { code: code.into(), message: self.message }) };
        let mut response = (status, Json(body)).into_response();
        if self.kind == Kind::Unauthenticated {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
