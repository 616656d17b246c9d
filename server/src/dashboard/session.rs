//! A browser keeps its token in a cookie, which only the dashboard's routes accept.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rankwise_proto::SMALL_BODY_LIMIT;

use super::refused;
use crate::access::{Origin, Proof};
use crate::error::Result;
use crate::rest::{Shared, body};

const COOKIE: &str = "rankwise_token=";
pub(super) const NO_COOKIE: &str = "rankwise_token=; Path=/; Max-Age=0";

pub(crate) fn secret(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let value =
        lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(COOKIE))?;
    Some(percent_decode_str(value).decode_utf8_lossy())
}

pub(super) async fn fields(request: Request) -> Result<BTreeMap<String, String>> {
    Ok(form_urlencoded::parse(&body(request, SMALL_BODY_LIMIT).await?).into_owned().collect())
}

pub(super) async fn sign_in(
    State(service): Shared,
    request: Request,
    has_tls: bool,
) -> Result<Response> {
    let given = fields(request).await?;
    let token = given.get("token").map_or("", |token| token.trim());
    if let Err(error) = service.policy.identify(
        Proof::Token(token),
        &HeaderMap::new(),
        service.tokens(),
        Origin::new(None),
    ) {
        return Ok(refused(None, &error, rankwise_report::sign_in(Some(&error.to_string()))));
    }
    let value = utf8_percent_encode(token, NON_ALPHANUMERIC);
    let secure = if has_tls { "; Secure" } else { "" };
    Ok((
        [(
            header::SET_COOKIE,
            format!("{COOKIE}{value}; Path=/; HttpOnly; SameSite=Strict{secure}"),
        )],
        Redirect::to("/"),
    )
        .into_response())
}

pub(super) async fn sign_out() -> Response {
    ([(header::SET_COOKIE, NO_COOKIE)], Redirect::to("/")).into_response()
}
