//! What every request passes first, before any of its body is read: its token, its role, its rate
//! and its deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rankwise_api::quoted;
use rankwise_proto::{Access, OPERATIONS, STREAMS};
use tracing::Instrument;

use super::body::{self, Incoming};
use super::connection::Activity;
use crate::access::{Caller, Origin, Proof};
use crate::call::{Deadline, Outcome, REQUEST_MEMORY, contained};
use crate::dashboard::{self, Cookie, PAGE};
use crate::error::{Error, Kind, Result};
use crate::pool::Requester;
use crate::service::Service;
use crate::statistics::OTHER_OPERATION;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// The names of calls that are no operation of the API.
const HEALTH: &str = "Health";
const METRICS: &str = "Metrics";

pub(super) struct Gate {
    pub(super) service: Arc<Service>,
    pub(super) timeout: Duration,
}

/// What a request asks for.
#[derive(Clone, Copy)]
struct Call {
    /// One of a fixed few, and never the caller's text.
    name: &'static str,
    access: Access,
    grpc: bool,
    is_stream: bool,
    /// Whether it is for the dashboard, whose replies are pages.
    is_page: bool,
}

impl Call {
    /// Whatever is not listed needs a reader.
    fn of(request: &Request) -> Self {
        let path = request.uri().path();
        let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
        let rpc = path.strip_prefix("/rankwise.v1.");
        let method = request.method();
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        let grpc = is_grpc(request);
        let call = |name, access, is_stream| Self { name, access, grpc, is_stream, is_page: false };
        match path {
            "/healthz" | "/readyz" | "/grpc.health.v1.Health/Check" => {
                return call(HEALTH, Access::Probe, false);
            }
            "/grpc.health.v1.Health/Watch" => return call(HEALTH, Access::Probe, true),
            "/metrics" => return call(METRICS, Access::Read, false),
            _ => {}
        }
        if let Some((name, access)) = dashboard::call(request.method(), path) {
            return Self { is_page: true, ..call(name, access, false) };
        }
        let unary = OPERATIONS
            .iter()
            .find(|op| rpc == Some(op.rpc) || (route == Some(op.path) && method == op.method));
        let stream = || {
            STREAMS
                .iter()
                .find(|stream| rpc == Some(stream.0))
                .map(|&(name, access)| call(name, access, true))
        };
        unary.map(|op| call(op.rpc, op.access, false)).or_else(stream).unwrap_or(call(
            OTHER_OPERATION,
            Access::Read,
            false,
        ))
    }

    fn refuse(self, error: Error) -> Response {
        if self.grpc { tonic::Status::from(error).into_http() } else { error.into_response() }
    }
}

/// Another site's page must not send our forms or calls, with the cookie or on loopback without one.
fn check_origin(request: &Request) -> Result<()> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let host = text("host").or(request.uri().authority().map(|authority| authority.as_str()));
    let is_own = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, own)| Some(own) == host),
        (None, None) => true,
    };
    if is_own || request.method() != Method::POST {
        Ok(())
    } else {
        Err(Kind::Forbidden.because("the request was sent by a page of another site"))
    }
}

fn is_grpc(request: &Request) -> bool {
    let kind = request.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
        && !request.uri().path().starts_with("/v1/")
}

pub(super) async fn unknown_url(request: Request) -> Response {
    let path = quoted(request.uri().path());
    match is_grpc(&request) {
        true => {
            tonic::Status::from(Kind::WrongMethod.because(format!("there is no method {path}")))
                .into_http()
        }
        false => Kind::NotFound
            .because(format!("there is nothing at {path}; /openapi.json lists the routes"))
            .into_response(),
    }
}

pub(super) async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let call = Call::of(&request);
    let activity = request.extensions().get::<Arc<Activity>>().cloned();
    let origin = Origin::new(activity.as_ref().map(|own| own.peer));
    let mut in_use = activity.as_ref().map(Activity::in_use);
    let mut outcome = Outcome::pending(call.name, origin);
    outcome.statistics = (![HEALTH, PAGE, METRICS].contains(&call.name))
        .then(|| Arc::clone(&gate.service.statistics));
    let is_form = call.is_page && call.name != PAGE;
    outcome.is_notable = is_form || (call.access > Access::Read && !call.is_stream);
    // The API's page links to the OpenAPI document.
    let cookie =
        (call.is_page || request.uri().path() == "/openapi.json").then(|| Cookie::of(&request));
    let address = call.is_page.then(|| dashboard::address_of(request.uri()));
    let span = outcome.span.clone();
    let answering = async {
        // A page of another site can make a browser send a request, but not with this header.
        if call.is_page || !request.headers().contains_key(header::AUTHORIZATION) {
            check_origin(&request)?;
        }
        let caller = gate.identify(request.headers(), cookie.as_ref(), call, origin).await?;
        let turn =
            gate.service.policy.admit(outcome.caller.insert(Arc::clone(&caller)), call.access)?;
        let deadline = Deadline::of(request.headers())?;
        let lease = (!request.body().is_end_stream())
            .then(|| Arc::new(gate.service.memory.lease_for_request()));
        let mut request = match lease.clone() {
            Some(lease) => {
                request.map(|body| Body::new(Incoming::new(body, lease, call.grpc, gate.timeout)))
            }
            None => request,
        };
        request.extensions_mut().insert(Arc::clone(&caller));
        request.extensions_mut().insert(deadline);
        let answer = Requester::scope(caller, call.name, next.run(request));
        let response = deadline.enforce(REQUEST_MEMORY.scope(lease.clone(), answer)).await?;
        // A watch lasts for days, and needs nothing of its request.
        let held = call.is_stream.then(|| {
            let lease = if call.access == Access::Work { lease } else { None };
            (in_use.take(), turn, lease)
        });
        gate.metered(response, call, activity, held).await
    };
    let mut response =
        contained(answering).instrument(span).await.unwrap_or_else(|error| call.refuse(error));
    if let Some((address, cookie)) = address.zip(cookie) {
        response = dashboard::as_page(outcome.caller.as_deref(), &address, &cookie, response);
    }
    response
        .headers_mut()
        .insert(REQUEST_ID, origin.id.to_string().try_into().expect("an id is plain"));
    outcome.code = Kind::code_of(&response);
    // Reading a page counts only if it is refused. A visitor who has yet to sign in is not.
    let is_asked_to_sign_in =
        outcome.code == Kind::Unauthenticated.code() && outcome.caller.is_some();
    if call.name == PAGE
        && !is_asked_to_sign_in
        && !["ok", Kind::NotFound.code()].contains(&outcome.code)
    {
        outcome.statistics = Some(Arc::clone(&gate.service.statistics));
    }
    // A stream that has started has no outcome yet.
    outcome.statistics.take_if(|_| call.is_stream && outcome.code == "ok");
    response
}

impl Gate {
    async fn identify(
        &self,
        headers: &HeaderMap,
        cookie: Option<&Cookie>,
        call: Call,
        origin: Origin,
    ) -> Result<Arc<Caller>> {
        let policy = &self.service.policy;
        let tokens = self.service.tokens();
        if call.access == Access::Probe {
            return policy.identify(Proof::None, &HeaderMap::new(), tokens, origin).map(Arc::new);
        }
        let proof = match policy.proof(headers).await? {
            Proof::None => {
                cookie.and_then(|own| own.secret.as_deref()).map_or(Proof::None, Proof::Token)
            }
            // The pages show every user's placements.
            Proof::User(_) if call.is_page => {
                return Err(Kind::Forbidden.because("the dashboard takes only tokens"));
            }
            proof => proof,
        };
        policy.identify(proof, headers, tokens, origin).map(Arc::new)
    }

    /// Counts a reply's memory. A stream does its work after its head is sent, so it keeps what the
    /// call `held`.
    async fn metered(
        &self,
        mut response: Response,
        call: Call,
        activity: Option<Arc<Activity>>,
        held: Option<impl Send + 'static>,
    ) -> Result<Response> {
        let memory = &self.service.memory;
        let length = response.body().size_hint().exact();
        let is_shared = !call.grpc && call.name.ends_with("RuleFile");
        if held.is_none() && (is_shared || length.is_some_and(|length| length <= body::FREE_BYTES))
        {
            return Ok(response);
        }
        // Claims stop at the limit, so only replies that wait for their callers can take the count
        // this far.
        let is_overdrawn = memory.used() > memory.limit().saturating_add(memory.limit() / 4);
        response.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));
        let (head, reply) = response.into_parts();
        let reply = body::outgoing(reply, Arc::clone(memory), activity, held);
        // Among the others is reflection, which says nothing until it is asked.
        if call.is_stream || call.name == OTHER_OPERATION {
            return Ok(Response::from_parts(head, reply));
        }
        match body::measured(reply).await {
            (_, bytes)
                if is_overdrawn && bytes > body::FREE_BYTES && call.access == Access::Read =>
            {
                Err(Kind::Busy
                    .because("too many large replies wait for their callers; try again shortly")
                    .retry_after(Duration::ZERO))
            }
            (reply, _) => Ok(Response::from_parts(head, reply)),
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_panic_ends_only_its_request() {
        let (service, _folder) = crate::open_for_test(&[]).await;
        let gate = axum::middleware::from_fn_with_state(
            Arc::new(Gate { service, timeout: Duration::MAX }),
            pass,
        );
        let fails = async || -> () { panic!("on purpose") };
        let routes = axum::Router::new()
            .route("/fails", get(fails))
            .route("/works", get(async || ()))
            .layer(gate);
        for (path, status) in [("/fails", 500), ("/works", 200)] {
            let response = routes
                .clone()
                .oneshot(Request::get(path).body(Body::empty()).unwrap())
                .await
                .unwrap();
            assert_eq!(
                (response.status().as_u16(), response.headers().contains_key(REQUEST_ID)),
                (status, true)
            );
        }
    }
}
