//! A browser keeps its token in a cookie, which only the dashboard's routes accept.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, Method, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rankwise_proto::SMALL_BODY_LIMIT;
use rankwise_report::Address;

use super::visit::{address_of, framed, refused};
use crate::access::{Origin, Proof};
use crate::error::Result;
use crate::rest::{Shared, body};

/// Release 0.1 used this name on every port. It is still read.
const PLAIN_NAME: &str = "rankwise_token";

/// A browser sends a host's cookies to all its ports, so the name has the port that the browser asked for.
pub(crate) struct Cookie {
    name: String,
    pub(crate) secret: Option<String>,
}

impl Cookie {
    pub(crate) fn of(request: &Request) -> Self {
        let headers = request.headers();
        let host = headers.get(header::HOST).and_then(|host| Uri::try_from(host.as_bytes()).ok());
        let port = host.as_ref().unwrap_or(request.uri()).port_u16();
        let name =
            format!("{PLAIN_NAME}_{}", port.map_or("default".into(), |port| port.to_string()));
        let value_of = |name: &str| {
            let lines =
                headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
            let mut pairs = lines
                .flat_map(|line| line.split(';'))
                .filter_map(|pair| pair.trim().split_once('='));
            pairs
                .find(|pair| pair.0 == name)
                .map(|pair| percent_decode_str(pair.1).decode_utf8_lossy().into())
        };
        Self { secret: value_of(&name).or_else(|| value_of(PLAIN_NAME)), name }
    }

    pub(super) fn removal(&self) -> AppendHeaders<[(HeaderName, String); 2]> {
        AppendHeaders(
            [&self.name, PLAIN_NAME]
                .map(|name| (header::SET_COOKIE, format!("{name}=; Path=/; Max-Age=0"))),
        )
    }
}

/// A form that was sent, as the address that shows it filled in.
pub(super) async fn filled_form(request: Request) -> Result<Address> {
    let path = request.uri().path().to_owned();
    let body = body(request, SMALL_BODY_LIMIT).await?;
    Ok(Address::new(&path, form_urlencoded::parse(&body).into_owned()))
}

/// The overview, unless `next` is a page of this dashboard.
fn destination(next: &str) -> String {
    let goes_up = |part: &str| percent_decode_str(part).eq(*b"..");
    let is_own = |uri: &Uri| {
        uri.authority().is_none()
            && super::call(&Method::GET, uri.path()).is_some()
            && !uri.path().split(['/', '\\']).any(goes_up)
    };
    next.parse().ok().filter(is_own).map_or("/".into(), |uri| address_of(&uri).to_string())
}

pub(super) async fn sign_in(
    State(service): Shared,
    request: Request,
    has_tls: bool,
) -> Result<Response> {
    let name = Cookie::of(&request).name;
    let given = filled_form(request).await?;
    let (token, next) = (given.field("token"), destination(given.field("next")));
    let proof = Proof::Token(token);
    if let Err(error) =
        service.policy.identify(proof, &HeaderMap::new(), service.tokens(), Origin::new(None))
    {
        let page = rankwise_report::sign_in(&next, Some(&error.to_string()));
        // The token must not get into a link.
        let address = Address::new("/ui/sign-in", [("next".into(), next)]);
        return Ok(refused(&error, framed(None, &address, page)));
    }
    let value = utf8_percent_encode(token, NON_ALPHANUMERIC);
    let secure = if has_tls { "; Secure" } else { "" };
    // With `Lax`, a link from another site finds the visitor signed in. The gate refuses that site's forms.
    let cookie = format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}");
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&next)).into_response())
}

pub(super) async fn sign_out(request: Request) -> Response {
    (Cookie::of(&request).removal(), Redirect::to("/")).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_the_dashboard() {
        assert_eq!(destination("/ui/machines/m@1?host=n%209"), "/ui/machines/m@1?host=n%209");
        for other in [
            "",
            "//wiki.example/ui/",
            "https://wiki.example/",
            "/\\wiki.example",
            "/v1/backup",
            "/ui/%2e./v1/backup",
            "/ui/\n",
        ] {
            assert_eq!(destination(other), "/", "{other}");
        }
    }
}
