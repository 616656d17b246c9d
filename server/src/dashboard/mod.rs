//! The dashboard's routes. Each calls the service as the API does, and `rankwise_report` draws the
//! replies.

mod documents;
mod place;
mod placements;
mod session;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{Method, header};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use rankwise_proto::{Access, v1};
use rankwise_report as report;
pub(crate) use session::Cookie;
use visit::Visit;
pub(crate) use visit::{address_of, as_page};

use crate::error::{Kind, Result};
use crate::rest::Shared;
use crate::service::{PlacementFilter, Service, USUAL_WINDOW_SECONDS};

/// The name of a call that only reads a page.
pub(crate) const PAGE: &str = "Page";
const RECENT: usize = 8;
const PER_PAGE: u32 = 50;

pub(crate) fn router(service: Arc<Service>, has_tls: bool) -> Router {
    let reference = async |visit: Visit| visit.show(report::reference(&rankwise_proto::openapi()));
    let sign_in = async move |service, request| session::sign_in(service, request, has_tls).await;
    let sign_in_form = async |visit: Visit| visit.show(report::sign_in(visit.field("next"), None));
    Router::new()
        .route("/", get(overview))
        .route(
            "/favicon.ico",
            get(async || ([(header::CONTENT_TYPE, "image/svg+xml")], report::ICON)),
        )
        .route("/ui", get(async || Redirect::to("/")))
        .route("/ui/savings", get(savings))
        .route("/ui/machines", get(documents::machines))
        .route("/ui/machines/{name}", get(documents::machine))
        .route("/ui/placements", get(placements::list))
        .route("/ui/placements/{name}", get(placements::one))
        .route("/ui/placements/{name}/file", get(placements::download))
        .route("/ui/rule-sets", get(documents::rule_sets))
        .route("/ui/rule-sets/{name}", get(documents::rule_set))
        .route("/ui/rule-sets/{name}/file", get(documents::rule_file))
        .route("/ui/place", get(place::form).post(place::submit))
        .route("/ui/api", get(reference))
        .route("/ui/sign-in", get(sign_in_form).post(sign_in))
        .route("/ui/sign-out", post(session::sign_out))
        .with_state(service)
}

/// The name of a request for a page, and what it needs; `None` if it is for none.
pub(crate) fn call(method: &Method, path: &str) -> Option<(&'static str, Access)> {
    let browsers_own = ["/favicon.ico", "/apple-touch-icon", "/.well-known/", "/robots.txt"];
    Some(match path {
        "/ui/sign-in" if method == Method::POST => ("SignIn", Access::Probe),
        "/ui/sign-in" | "/ui/sign-out" => (PAGE, Access::Probe),
        // Its handler checks the role and the rate, so that a refusal can show the form again.
        "/ui/place" if method == Method::POST => ("Placements/Place", Access::Read),
        _ if path == "/" || path == "/ui" || path.starts_with("/ui/") => (PAGE, Access::Read),
        _ if browsers_own.iter().any(|start| path.starts_with(start)) => (PAGE, Access::Probe),
        _ => return None,
    })
}

async fn overview(State(service): Shared, visit: Visit) -> Result<Response> {
    let seconds =
        visit.number("window_seconds")?.unwrap_or(if service.is_new() { 600 } else { 3600 });
    let page = match service.stats(v1::StatsRequest { window_seconds: Some(seconds) }).await {
        Err(error) if error.kind() == Kind::Unavailable => {
            report::overview_without_store(&service.state().await)
        }
        stats => {
            let recent = service.older_placements(&PlacementFilter::default(), "", RECENT).await?;
            report::overview(&stats?, seconds, &recent.placements)
        }
    };
    Ok(visit.show(page))
}

async fn savings(State(service): Shared, visit: Visit) -> Result<Response> {
    let window = visit.number("window_seconds")?.unwrap_or(USUAL_WINDOW_SECONDS);
    let asked = v1::StepsRequest {
        window_seconds: Some(window),
        user: visit.field("user").into(),
        program: visit.field("program").into(),
        job_id: visit.field("job_id").into(),
        page_size: Some(PER_PAGE),
        page_token: visit.field("page_token").into(),
    };
    let savings = service.savings(&visit.caller, asked.clone()).await?;
    let steps = service.list_steps(&visit.caller, asked).await?;
    Ok(visit.show(report::savings::savings(&visit.address, window, &savings, &steps)))
}
