//! The REST side of each operation: its request message is put together from the path, the query
//! and the body.

mod admin;
mod networks;
mod rules;
mod statistics;
mod steps;

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use futures_util::StreamExt;
use rankwise_api::{Control, DescribedMachine, quoted};
use rankwise_proto::{
    MACHINE_BODY_LIMIT, PLACEMENT_BODY_LIMIT, SMALL_BODY_LIMIT, TRAFFIC_BODY_LIMIT, footprint, v1,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::access::{Admin, Caller};
use crate::call::request_memory;
use crate::documents::Document;
use crate::error::{Error, Kind, Result};
use crate::pool::Pool;
use crate::service::{Service, Ticket};

/// A body from this size up is parsed on a pool.
const LARGE_BODY: usize = 64 << 10;

pub(crate) type Shared = State<Arc<Service>>;

/// The handler of a method of the service that takes the caller, and its request from the URL.
macro_rules! for_caller {
    ($method:ident) => {
        async |State(service): Shared, Who(caller), Url(request)| {
            service.$method(&caller, request).await.map(Json)
        }
    };
}

pub(crate) fn router(service: Arc<Service>) -> Router {
    let openapi = Bytes::from(rankwise_proto::openapi().to_string());
    Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/readyz", get(ready))
        .route("/openapi.json", get(async || json_response(openapi)))
        .route("/v1/machines", get(list::<DescribedMachine>))
        .route("/v1/machines/{name}", put(put_machine).get(get_machine).delete(delete_machine))
        .route("/v1/machines/{name}/history", get(history::<DescribedMachine>))
        .route("/v1/machines/{name}/hosts", get(list_hosts))
        .route("/v1/machines/{name}/host", get(describe_host))
        .route("/v1/traffic", get(for_caller!(list_traffic)))
        .route(
            "/v1/traffic/{name}",
            put(put_traffic).get(for_caller!(get_traffic)).delete(for_caller!(delete_traffic)),
        )
        .route("/v1/traffic/{name}/history", get(for_caller!(traffic_history)))
        .route("/v1/traffic/{name}/file", get(get_traffic_file))
        .route("/v1/traffic/{name}/description", get(for_caller!(describe_traffic)))
        .route("/v1/traffic/{name}/comparisons", post(add_comparison))
        .route("/v1/traffic/{name}/quota", get(for_caller!(get_quota)))
        .route("/v1/placements", post(place))
        .route("/v1/scores", post(score))
        .route("/v1/node-selections", post(select_nodes))
        .merge(admin::routes())
        .merge(rules::routes())
        .merge(networks::routes())
        .merge(statistics::routes())
        .merge(steps::routes())
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Kind::WrongMethod.because(format!(
                "{} does not take {}",
                quoted(uri.path()),
                quoted(method.as_str())
            ))
        })
        .with_state(service)
}

async fn list<D: Document>(
    State(service): Shared,
    Url(request): Url<v1::ListRequest>,
) -> Result<Json<v1::VersionList>> {
    service.list::<D>(request).await.map(Json)
}

async fn history<D: Document>(
    State(service): Shared,
    Url(request): Url<v1::HistoryRequest>,
) -> Result<Json<v1::VersionList>> {
    service.history::<D>(request).await.map(Json)
}

async fn ready(State(service): Shared) -> Result<Json<Value>> {
    service.check_ready().map(|()| Json(json!({"status": "ok"})))
}

async fn put_machine(
    State(service): Shared,
    admin: Admin,
    Url(fields): Url<v1::PutMachineRequest>,
    request: Request,
) -> Result<Json<v1::StoredMachine>> {
    let content = body(request, MACHINE_BODY_LIMIT).await?;
    service.put_machine(&admin, v1::PutMachineRequest { content, ..fields }).await.map(Json)
}

async fn get_machine(
    State(service): Shared,
    Url(request): Url<v1::NameRequest>,
) -> Result<Json<v1::StoredMachine>> {
    service.get_machine(request).await.map(Json)
}

async fn delete_machine(
    State(service): Shared,
    admin: Admin,
    Url(request): Url<v1::NameRequest>,
) -> Result<Json<v1::Version>> {
    service.delete_machine(&admin, request).await.map(Json)
}

async fn list_hosts(
    State(service): Shared,
    Url(request): Url<v1::ListHostsRequest>,
) -> Result<Response> {
    long_reply(service.list_hosts(request).await?).await
}

async fn describe_host(
    State(service): Shared,
    Url(request): Url<v1::HostRequest>,
) -> Result<Response> {
    long_reply(service.describe_host(request).await?).await
}

async fn put_traffic(
    State(service): Shared,
    Who(caller): Who,
    Url(fields): Url<v1::PutTrafficRequest>,
    request: Request,
) -> Result<Json<v1::StoredTraffic>> {
    let content = body(request, TRAFFIC_BODY_LIMIT).await?;
    service.put_traffic(&caller, v1::PutTrafficRequest { content, ..fields }).await.map(Json)
}

async fn add_comparison(
    State(service): Shared,
    Who(caller): Who,
    name: PathName,
    request: Request,
) -> Result<Json<v1::StoredTraffic>> {
    let mut fields: v1::AddComparisonRequest =
        json_body(&service.bodies, request, SMALL_BODY_LIMIT).await?;
    named(name, &mut fields.name)?;
    service.add_comparison(&caller, fields).await.map(Json)
}

async fn get_traffic_file(
    State(service): Shared,
    Who(caller): Who,
    Url(request): Url<v1::NameRequest>,
) -> Result<Response> {
    service.get_traffic_file(&caller, request).await.map(plain_file)
}

pub(crate) fn plain_file(file: v1::File) -> Response {
    let headers =
        [("content-type", file.content_type), ("rankwise-version", file.version.to_string())];
    (headers, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], file.content).into_response()
}

async fn place(State(service): Shared, Who(caller): Who, request: Request) -> Result<Response> {
    let request = json_body(&service.bodies, request, PLACEMENT_BODY_LIMIT).await?;
    let ticket = Ticket::default();
    long_reply(service.place(&caller, request, &ticket).await?).await
}

async fn score(
    State(service): Shared,
    Who(caller): Who,
    request: Request,
) -> Result<Json<v1::PlacementScore>> {
    service
        .score(&caller, json_body(&service.bodies, request, PLACEMENT_BODY_LIMIT).await?)
        .await
        .map(Json)
}

async fn select_nodes(State(service): Shared, request: Request) -> Result<Response> {
    long_reply(
        service
            .select_nodes(json_body(&service.look_ups, request, PLACEMENT_BODY_LIMIT).await?)
            .await?,
    )
    .await
}

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Caller::of(&parts.extensions).and_then(Self::of)
    }
}

pub(crate) struct Who(pub(crate) Arc<Caller>);

impl<S: Sync> FromRequestParts<S> for Who {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Caller::of(&parts.extensions).map(Self)
    }
}

/// A message whose fields are in the path and the query string.
pub(crate) struct Url<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Url<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        type Pairs = Vec<(String, String)>;
        let path = Path::<Pairs>::from_request_parts(parts, state)
            .await
            .map_err(|e| Kind::Invalid.because(e.body_text()))?;
        let query = Query::<Pairs>::try_from_uri(&parts.uri)
            .map_err(|e| Kind::Invalid.because(e.body_text()))?;
        let mut fields = Map::new();
        for (key, value) in path.0.into_iter().chain(query.0) {
            if key == "content" || fields.contains_key(&key) {
                return Err(Kind::Invalid.because(format!("{} is given twice", quoted(&key))));
            }
            fields.insert(key, value.into());
        }
        let fields = Value::Object(fields);
        // Tracking the path is slow, so it is done only to explain a failure.
        let message =
            T::deserialize(&fields).or_else(|_| serde_path_to_error::deserialize(&fields));
        message.map(Self).map_err(|error| {
            Kind::Invalid.because(rankwise_api::reword_json_error(&error.to_string()))
        })
    }
}

/// The name of a `POST`, which its body may repeat.
fn named(in_url: PathName, in_body: &mut String) -> Result<()> {
    let Path(name) = in_url.map_err(|error| Kind::Invalid.because(error.body_text()))?;
    if !in_body.is_empty() && *in_body != name {
        return Err(Kind::Invalid.because("the URL and the body give different names"));
    }
    *in_body = name;
    Ok(())
}

type PathName = Result<Path<String>, axum::extract::rejection::PathRejection>;

/// Refuses a body that claims to pass `limit` unread, and one that does pass it as soon as it has.
pub(crate) async fn body(request: Request, limit: usize) -> Result<Vec<u8>> {
    let too_large = || {
        Kind::TooLarge
            .because(format!("the request is larger than the limit of {}", bytes_in_words(limit)))
    };
    let claimed = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if claimed.is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let mut chunks = request.into_body().into_data_stream();
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| match error.into_inner().downcast() {
            Ok(refusal) => *refusal,
            Err(error) => Kind::Invalid.because(format!("cannot read the request: {error}")),
        })?;
        if body.len() + chunk.len() > limit {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn bytes_in_words(bytes: usize) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

async fn json_body<T: DeserializeOwned + Send + 'static>(
    pool: &Pool,
    request: Request,
    limit: usize,
) -> Result<T> {
    if request.uri().query().is_some_and(|query| !query.is_empty()) {
        return Err(Kind::Invalid
            .because("this call takes its fields in the JSON body, not in the query string"));
    }
    match body(request, limit).await? {
        json if json.is_empty() => Ok(rankwise_api::from_json(b"{}")?),
        json if json.len() < LARGE_BODY => Ok(rankwise_api::from_json(&json)?),
        json => {
            let memory = request_memory();
            let parse = move |_: &Control| {
                memory.map_or(Ok(()), |lease| lease.claim(footprint::of_json::<T>(&json)))?;
                Ok(rankwise_api::from_json(&json)?)
            };
            Box::pin(pool.run(Arc::default(), parse)).await
        }
    }
}

/// Encodes a reply that may list a million hosts, off the async threads.
async fn long_reply(message: impl Serialize + Send + 'static) -> Result<Response> {
    let json = tokio::task::spawn_blocking(move || serde_json::to_vec(&message))
        .await
        .map_err(Error::internal)?;
    Ok(json_response(json.map_err(Error::internal)?))
}

fn json_response(json: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], json.into())
        .into_response()
}
