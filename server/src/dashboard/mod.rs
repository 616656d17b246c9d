//! The dashboard's routes. Each calls the service as the API does, and `rankwise_report` draws the
//! replies.

mod place;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use rankwise_api::{DescribedMachine, Profile};
use rankwise_proto::{Access, v1};
use rankwise_report::{self as report, Page, Visitor};
use serde::Deserialize;
pub(crate) use session::secret;

use crate::access::{Caller, Role};
use crate::documents::{Document, TaggedRules};
use crate::error::{Error, Kind, Result};
use crate::rest::{Shared, Url, Who, plain_file};
use crate::service::{Service, USUAL_WINDOW_SECONDS};

/// The pages have no script, and take nothing from elsewhere.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action \
    'self'; base-uri 'none'; frame-ancestors 'none'";
const RECENT: u32 = 8;
const PER_PAGE: u32 = 50;

pub(crate) fn router(service: Arc<Service>, has_tls: bool) -> Router {
    let reference =
        async |Who(caller)| show(&caller, report::reference(&rankwise_proto::openapi()));
    let sign_in = async move |service, request| session::sign_in(service, request, has_tls).await;
    Router::new()
        .route("/", get(overview))
        .route("/ui", get(async || Redirect::to("/")))
        .route("/ui/savings", get(savings))
        .route("/ui/machines", get(machines))
        .route("/ui/machines/{name}", get(machine))
        .route("/ui/placements", get(placements))
        .route("/ui/placements/{name}", get(placement))
        .route("/ui/placements/{name}/file", get(download))
        .route("/ui/rule-sets", get(rule_sets))
        .route("/ui/rule-sets/{name}", get(rule_set))
        .route("/ui/rule-sets/{name}/file", get(rule_file))
        .route("/ui/place", get(place::form).post(place::submit))
        .route("/ui/api", get(reference))
        .route(
            "/ui/sign-in",
            get(async |Who(caller)| show(&caller, report::sign_in(None))).post(sign_in),
        )
        .route("/ui/sign-out", post(session::sign_out))
        .with_state(service)
}

/// What a request for a page needs; `None` if it is for none.
pub(crate) fn access(method: &Method, path: &str) -> Option<Access> {
    Some(match path {
        "/ui/sign-in" | "/ui/sign-out" => Access::Probe,
        "/ui/place" if method == Method::POST => Access::Work,
        _ if path == "/" || path == "/ui" || path.starts_with("/ui/") => Access::Read,
        _ => return None,
    })
}

fn framed(caller: Option<&Caller>, page: Page) -> Response {
    let visitor = caller.and_then(|caller| {
        Some(Visitor { name: caller.name(), role: caller.role().map(Role::name)? })
    });
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(page.in_dashboard(visitor))).into_response()
}

fn show(caller: &Caller, page: Page) -> Response {
    framed(Some(caller), page)
}

/// A page with an error's status, which the gate leaves as it is.
fn refused(caller: Option<&Caller>, error: &Error, page: Page) -> Response {
    let mut response = framed(caller, page);
    *response.status_mut() = error.kind().status();
    response.extensions_mut().insert(error.clone());
    response
}

/// Turns the reply to a request for a page into one, if it is an error for a program.
pub(crate) fn as_page(caller: Option<&Caller>, response: Response) -> Response {
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if !is_json {
        return response;
    }
    let Some(error) = response.extensions().get::<Error>() else { return response };
    if error.kind() != Kind::Unauthenticated {
        let status = error.kind().status();
        let title = if status == StatusCode::NOT_FOUND {
            "Not found"
        } else {
            status.canonical_reason().unwrap_or("Error")
        };
        return refused(caller, error, report::failure(title, &error.to_string()));
    }
    // With no caller, it was a token that failed, and not its absence.
    let cause = caller.is_none().then(|| error.to_string());
    let mut page = refused(None, error, report::sign_in(cause.as_deref()));
    page.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    page.headers_mut()
        .extend(cause.map(|_| (header::SET_COOKIE, HeaderValue::from_static(session::NO_COOKIE))));
    page
}

/// All names of one kind.
async fn all<D: Document>(service: &Service) -> Result<Vec<v1::Version>> {
    let mut versions = Vec::new();
    let mut page_token = String::new();
    loop {
        let page = service.list::<D>(v1::ListRequest { page_token, page_size: None }).await?;
        versions.extend(page.versions);
        page_token = page.next_page_token;
        if page_token.is_empty() {
            return Ok(versions);
        }
    }
}

async fn overview(
    State(service): Shared,
    Who(caller): Who,
    Url(request): Url<v1::StatsRequest>,
) -> Result<Response> {
    let seconds = request.window_seconds.unwrap_or(if service.is_new() { 600 } else { 3600 });
    let page = match service.stats(v1::StatsRequest { window_seconds: Some(seconds) }).await {
        Err(error) if error.kind() == Kind::Unavailable => {
            report::overview_without_store(&service.state().await)
        }
        stats => {
            let recent = service
                .list_placements(
                    None,
                    v1::ListRequest { page_size: Some(RECENT), ..Default::default() },
                )
                .await?;
            report::overview(&stats?, seconds, &recent.placements)
        }
    };
    Ok(show(&caller, page))
}

async fn savings(
    State(service): Shared,
    Who(caller): Who,
    Url(typed): Url<v1::StepsRequest>,
) -> Result<Response> {
    let asked = v1::StepsRequest {
        window_seconds: typed.window_seconds.or(Some(USUAL_WINDOW_SECONDS)),
        user: typed.user.trim().into(),
        program: typed.program.trim().into(),
        job_id: typed.job_id.trim().into(),
        page_size: Some(PER_PAGE),
        ..typed
    };
    let savings = service.savings(&caller, asked.clone()).await?;
    let steps = service.list_steps(&caller, asked.clone()).await?;
    Ok(show(&caller, report::savings::savings(&asked, &savings, &steps)))
}

async fn machines(State(service): Shared, Who(caller): Who) -> Result<Response> {
    let presets = rankwise_api::network::list_presets().presets;
    Ok(show(&caller, report::machines(&all::<DescribedMachine>(&service).await?, &presets)))
}

#[derive(Deserialize)]
struct MachineView {
    name: String,
    /// The host from which a torus's hops are counted.
    #[serde(default)]
    from: String,
}

async fn machine(
    State(service): Shared,
    Who(caller): Who,
    Url(view): Url<MachineView>,
) -> Result<Response> {
    let found = service.machine(&view.name).await?;
    let request = v1::HistoryRequest {
        name: found.name.clone(),
        page_size: Some(PER_PAGE),
        ..Default::default()
    };
    // A preset has none, and without the store the picture is still worth showing.
    let history = service.history::<DescribedMachine>(request).await.unwrap_or_default().versions;
    let draw = move || {
        let stored = found.document.to_reply(&found.name, found.version);
        Ok(report::machine(&stored, found.document.cluster(), view.from.trim(), &history))
    };
    Ok(show(&caller, service.drawn(draw).await?))
}

async fn placements(
    State(service): Shared,
    Who(caller): Who,
    Url(request): Url<v1::ListRequest>,
) -> Result<Response> {
    let list = service
        .list_placements(None, v1::ListRequest { page_size: Some(PER_PAGE), ..request })
        .await?;
    Ok(show(&caller, report::placements(&list)))
}

async fn placement(
    State(service): Shared,
    Who(caller): Who,
    Url(request): Url<v1::NameRequest>,
) -> Result<Response> {
    let record = service.placement_outline(&request.name).await?;
    Ok(show(&caller, report::placement(&record, report::Downloads::Served)))
}

async fn download(
    State(service): Shared,
    Url(request): Url<v1::PlacementFileRequest>,
) -> Result<Response> {
    let mut response = plain_file(service.get_placement_file(None, request).await?);
    response
        .headers_mut()
        .insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    Ok(response)
}

async fn rule_sets(State(service): Shared, Who(caller): Who) -> Result<Response> {
    Ok(show(&caller, report::rule_sets(&all::<TaggedRules>(&service).await?)))
}

#[derive(Deserialize)]
struct RuleView {
    name: String,
    #[serde(default)]
    collective: String,
    /// The version to compare with; the one before if empty.
    #[serde(default)]
    from: String,
}

async fn rule_set(
    State(service): Shared,
    Who(caller): Who,
    Url(view): Url<RuleView>,
) -> Result<Response> {
    let set = service.describe_rule_set(&view.name).await?;
    let name = format!("{}@{}", set.name, set.version);
    let map = service
        .map_rule_set(v1::RuleMapRequest { name: name.clone(), collective: view.collective })
        .await?;
    let request = v1::HistoryRequest {
        name: set.name.clone(),
        page_size: Some(PER_PAGE),
        ..Default::default()
    };
    let history = service.history::<TaggedRules>(request).await.unwrap_or_default().versions;
    let diff = match set.version > 1 || !view.from.is_empty() {
        true => Some(
            service
                .diff_rule_sets(v1::DiffRequest { name, from: view.from })
                .await
                .map_err(|error| error.to_string()),
        ),
        false => None,
    };
    Ok(show(&caller, report::rule_set(&set, &map, &history, diff.as_ref())))
}

async fn rule_file(State(service): Shared, Url(request): Url<v1::NameRequest>) -> Result<Response> {
    Ok(plain_file(service.native_rule_file(&request.name).await?))
}

/// The names that the form offers.
async fn choices(service: &Service) -> Result<report::Choices> {
    let names = |versions: Vec<v1::Version>| versions.into_iter().map(|version| version.name);
    let presets =
        rankwise_api::network::list_presets().presets.into_iter().map(|preset| preset.name);
    let machines = names(all::<DescribedMachine>(service).await?).chain(presets).collect();
    Ok(report::Choices { machines, profiles: names(all::<Profile>(service).await?).collect() })
}
