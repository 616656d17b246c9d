//! A request for a page, and the reply's frame.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use rankwise_api::quoted;
use rankwise_report::{self as report, Address, Page, Visitor};

use super::Cookie;
use crate::access::{Caller, Role};
use crate::error::{Error, Kind, Result};

/// The pages have no script, and take nothing from elsewhere.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action \
    'self'; base-uri 'none'; frame-ancestors 'none'";

/// Unlike the API, a page passes over fields that it does not know, as wikis and mail add their own to links.
pub(super) struct Visit {
    pub(super) caller: Arc<Caller>,
    pub(super) address: Address,
    /// The `{name}` in its route; empty if there is none.
    pub(super) name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Visit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Path(mut names) = Path::<Vec<String>>::from_request_parts(parts, state)
            .await
            .map_err(|error| Kind::Invalid.because(error.body_text()))?;
        let caller = Caller::of(&parts.extensions)?;
        Ok(Self { caller, address: address_of(&parts.uri), name: names.pop().unwrap_or_default() })
    }
}

impl Visit {
    pub(super) fn field(&self, name: &str) -> &str {
        self.address.field(name)
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u32>> {
        let text = self.field(name);
        let unreadable = |_| {
            Kind::Invalid.because(format!("{name} must be a whole number, not {}", quoted(text)))
        };
        (!text.is_empty()).then(|| text.parse().map_err(unreadable)).transpose()
    }

    pub(super) fn show(&self, page: Page) -> Response {
        framed(Some(&self.caller), &self.address, page)
    }
}

pub(crate) fn address_of(uri: &Uri) -> Address {
    Address::new(
        uri.path(),
        form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned(),
    )
}

pub(super) fn framed(caller: Option<&Caller>, address: &Address, page: Page) -> Response {
    let visitor = caller.and_then(|caller| {
        Some(Visitor { name: caller.name(), role: caller.role().map(Role::name)? })
    });
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(page.in_dashboard(visitor, address))).into_response()
}

/// A page with the status and the headers of an error.
pub(super) fn refused(error: &Error, page: Response) -> Response {
    let (mut head, _) = error.clone().into_response().into_parts();
    let (of_page, body) = page.into_parts();
    head.headers.extend(of_page.headers);
    Response::from_parts(head, body)
}

/// Asks for a token, and then leads on to the address.
pub(super) fn sign_in_first(address: &Address, error: &Error, cause: Option<&str>) -> Response {
    refused(error, framed(None, address, report::sign_in(&address.to_string(), cause)))
}

/// Turns the reply to a request for a page into one, if it is an error for a program.
pub(crate) fn as_page(
    caller: Option<&Caller>,
    address: &Address,
    cookie: &Cookie,
    response: Response,
) -> Response {
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let Some(error) = response.extensions().get::<Error>().filter(|_| is_json) else {
        return response;
    };
    match (error.kind(), caller) {
        (Kind::Unauthenticated, Some(_)) => sign_in_first(address, error, None),
        // With no caller, it was a token that failed, and not its absence.
        (Kind::Unauthenticated, None) => {
            (cookie.removal(), sign_in_first(address, error, Some(&error.to_string())))
                .into_response()
        }
        (kind, _) => {
            let title = match kind.status() {
                StatusCode::NOT_FOUND => "Not found",
                status => status.canonical_reason().unwrap_or("Error"),
            };
            refused(error, framed(caller, address, report::failure(title, &error.to_string())))
        }
    }
}
