//! The daemon's errors, and their form in each protocol.

use std::fmt;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rankwise_api::Shortage;
use rankwise_proto::{REASON_HEADER, reason, v1};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure, as both protocols report it.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    kind: Kind,
    reason: &'static str,
    message: String,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    WrongMethod,
    TooSlow,
    Exists,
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
        let retry_after =
            matches!(self, Self::Busy | Self::Unavailable).then_some(Duration::from_secs(1));
        Error { kind: self, reason: self.general_reason(), message: message.into(), retry_after }
    }

    fn general_reason(self) -> &'static str {
        match self {
            Self::Invalid => reason::INVALID_REQUEST,
            Self::Unauthenticated => reason::UNAUTHENTICATED,
            Self::Forbidden => reason::FORBIDDEN,
            Self::NotFound => reason::NOT_FOUND,
            Self::WrongMethod => reason::WRONG_METHOD,
            Self::TooSlow => reason::BODY_TOO_SLOW,
            Self::Exists => reason::ALREADY_EXISTS,
            Self::Stale => reason::STALE_VERSION,
            Self::TooLarge => reason::TOO_LARGE,
            Self::Busy => reason::BUSY,
            Self::Cancelled => reason::CANCELLED,
            Self::DeadlineExceeded => reason::DEADLINE_EXCEEDED,
            Self::Unavailable => reason::UNAVAILABLE,
            Self::Internal => reason::INTERNAL,
        }
    }

    /// The gRPC status name, which is also the code in a REST error.
    pub(crate) fn code(self) -> &'static str {
        self.codes().2
    }

    pub(crate) fn status(self) -> StatusCode {
        self.codes().0
    }

    /// The code of a reply over either protocol, as far as its head tells.
    pub(crate) fn code_of(response: &Response) -> &'static str {
        use Kind::*;
        let kinds = [
            Invalid,
            Unauthenticated,
            Forbidden,
            Exists,
            NotFound,
            WrongMethod,
            Stale,
            TooLarge,
            Busy,
            Cancelled,
            DeadlineExceeded,
            Unavailable,
        ];
        match response
            .headers()
            .get("grpc-status")
            .map(|status| Code::from_bytes(status.as_bytes()))
        {
            Some(Code::Ok) => "ok",
            Some(code) => {
                kinds.into_iter().find(|kind| kind.codes().1 == code).unwrap_or(Internal).code()
            }
            None => response.extensions().get::<Error>().map_or("ok", |error| error.kind.code()),
        }
    }

    fn codes(self) -> (StatusCode, Code, &'static str) {
        match self {
            Self::Invalid => (StatusCode::BAD_REQUEST, Code::InvalidArgument, "invalid_argument"),
            Self::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, Code::Unauthenticated, "unauthenticated")
            }
            Self::Forbidden => (StatusCode::FORBIDDEN, Code::PermissionDenied, "permission_denied"),
            Self::TooSlow => {
                (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded, "deadline_exceeded")
            }
            Self::Exists => (StatusCode::CONFLICT, Code::AlreadyExists, "already_exists"),
            Self::NotFound => (StatusCode::NOT_FOUND, Code::NotFound, "not_found"),
            Self::WrongMethod => {
                (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented, "unimplemented")
            }
            Self::Stale => {
                (StatusCode::PRECONDITION_FAILED, Code::FailedPrecondition, "failed_precondition")
            }
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange, "out_of_range"),
            Self::Busy => {
                (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted, "resource_exhausted")
            }
            Self::Cancelled => (StatusCode::SERVICE_UNAVAILABLE, Code::Cancelled, "cancelled"),
            Self::DeadlineExceeded => {
                (StatusCode::GATEWAY_TIMEOUT, Code::DeadlineExceeded, "deadline_exceeded")
            }
            Self::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable, "unavailable")
            }
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal, "internal"),
        }
    }
}

impl Error {
    pub(crate) fn is_not_found(&self) -> bool {
        self.kind == Kind::NotFound
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// Gives a narrower reason than that of its kind.
    pub(crate) fn with_reason(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    /// Rounded up to whole seconds, which is all that the header can say.
    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(Duration::from_secs(wait.as_secs() + 1)), ..self }
    }

    /// Says which part of the request it concerns.
    pub(crate) fn about(self, part: &str) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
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
            rankwise_api::Error::DoesNotFit(cause) => {
                Kind::Invalid.because(cause).with_reason(reason::JOB_DOES_NOT_FIT)
            }
            rankwise_api::Error::Cancelled => Kind::Cancelled.because(error.to_string()),
            rankwise_api::Error::Internal(cause) => Self::internal(cause),
            rankwise_api::Error::Memory(shortage) => shortage.into(),
        }
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        match shortage.wanted > shortage.most {
            true => Kind::TooLarge.because(format!(
                "{shortage}, and can have {} MiB as the daemon's --memory is {} MiB",
                shortage.most >> 20,
                shortage.limit >> 20
            )),
            false => Kind::Busy
                .because(format!("{shortage}, which other requests hold; try again shortly"))
                .with_reason(reason::MEMORY_FULL),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // The loss of the store is logged once, where it is found.
        if !matches!(error, sqlx::Error::PoolClosed) {
            tracing::warn!("the store failed: {error}");
        }
        Kind::Unavailable.because("the store is unavailable; the daemon's log has the cause")
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut status = Self::new(error.kind.codes().1, error.message);
        status.metadata_mut().insert(REASON_HEADER, MetadataValue::from_static(error.reason));
        if let Some(wait) = error.retry_after {
            status.metadata_mut().insert("retry-after", wait.as_secs().into());
            status.metadata_mut().insert("grpc-retry-pushback-ms", (1000 * wait.as_secs()).into());
        }
        status
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, _, code) = self.kind.codes();
        let error = v1::Error {
            code: code.into(),
            message: self.message.clone(),
            reason: self.reason.into(),
        };
        let body = v1::ErrorReply { error: Some(error) };
        let mut response = (status, Json(body)).into_response();
        response.extensions_mut().insert(self.clone());
        if let Some(wait) = self.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
        }
        if self.kind == Kind::Unauthenticated {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
