//! The routes of rule sets.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use rankwise_proto::{RULES_BODY_LIMIT, v1};

use super::{PathName, Shared, Url, body, json_body, json_response, long_reply, named};
use crate::access::Admin;
use crate::documents::TaggedRules;
use crate::error::{Error, Result};
use crate::service::{RuleFile, Service};

/// A reply with more rules on its paths is encoded off the async threads.
const SHORT_REPLY: usize = 4096;

pub(super) fn routes() -> Router<Arc<Service>> {
    let graphs = async |State(service): Shared, Url(request)| {
        long_reply(service.get_rule_set(request).await?).await
    };
    let diff = async |State(service): Shared, Url(request)| {
        long_reply(service.diff_rule_sets(request).await?).await
    };
    let map = async |State(service): Shared, Url(request)| {
        long_reply(service.map_rule_set(request).await?).await
    };
    Router::new()
        .route("/v1/rule-sets", get(super::list::<TaggedRules>))
        .route("/v1/rule-sets/{name}/history", get(super::history::<TaggedRules>))
        .route("/v1/rule-sets/{name}", put(put_rule_set).get(get_file).delete(delete))
        .route("/v1/rule-sets/{name}/graphs", get(graphs))
        .route("/v1/rule-sets/{name}/rollback", post(roll_back))
        .route("/v1/rule-sets/{name}/decisions", post(decide))
        .route("/v1/rule-sets/{name}/diff", get(diff))
        .route("/v1/rule-sets/{name}/map", get(map))
        .route("/v1/machines/{name}/rule-set", get(get_machine_file))
}

/// A list header may come on several lines.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let lines = headers
        .get_all(name)
        .into_iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
    lines.reduce(|all, line| all + "," + &line)
}

fn tagged(stored: v1::StoredRuleSet) -> Response {
    ([(header::ETAG, stored.etag.clone())], Json(stored)).into_response()
}

async fn put_rule_set(
    State(service): Shared,
    admin: Admin,
    Url(mut fields): Url<v1::PutRuleSetRequest>,
    request: Request,
) -> Result<Response> {
    fields.if_match = tags(request.headers(), header::IF_MATCH).or(fields.if_match);
    fields.if_none_match = tags(request.headers(), header::IF_NONE_MATCH).or(fields.if_none_match);
    fields.content = body(request, RULES_BODY_LIMIT).await?;
    service.put_rule_set(&admin, fields).await.map(tagged)
}

async fn get_file(
    State(service): Shared,
    Url(mut fields): Url<v1::RuleFileRequest>,
    request: Request,
) -> Result<Response> {
    fields.if_none_match = tags(request.headers(), header::IF_NONE_MATCH).or(fields.if_none_match);
    service.get_rule_file(fields).await.map(file)
}

async fn get_machine_file(
    State(service): Shared,
    Url(mut fields): Url<v1::RuleFileRequest>,
    request: Request,
) -> Result<Response> {
    fields.if_none_match = tags(request.headers(), header::IF_NONE_MATCH).or(fields.if_none_match);
    service.get_machine_rule_file(fields).await.map(file)
}

fn file(RuleFile { content, version, target, etag, .. }: RuleFile) -> Response {
    let mut response = Response::new(content.clone().map_or_else(Body::empty, Body::from));
    *response.status_mut() =
        if content.is_some() { StatusCode::OK } else { StatusCode::NOT_MODIFIED };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(target.format.content_type()));
    headers.insert(header::ETAG, etag.try_into().expect("a tag is plain"));
    headers.insert(const { HeaderName::from_static("rankwise-version") }, version.into());
    response
}

async fn delete(
    State(service): Shared,
    admin: Admin,
    Url(mut fields): Url<v1::DeleteRuleSetRequest>,
    headers: HeaderMap,
) -> Result<Json<v1::Version>> {
    fields.if_match = tags(&headers, header::IF_MATCH).or(fields.if_match);
    service.delete_rule_set(&admin, fields).await.map(Json)
}

async fn roll_back(
    State(service): Shared,
    admin: Admin,
    name: PathName,
    request: Request,
) -> Result<Response> {
    let if_match = tags(request.headers(), header::IF_MATCH);
    let mut fields: v1::RollBackRequest =
        json_body(&service.bodies, request, RULES_BODY_LIMIT).await?;
    named(name, &mut fields.name)?;
    fields.if_match = if_match.or(fields.if_match);
    service.roll_back(&admin, fields).await.map(tagged)
}

async fn decide(State(service): Shared, name: PathName, request: Request) -> Result<Response> {
    let mut fields: v1::DecideRequest =
        json_body(&service.look_ups, request, RULES_BODY_LIMIT).await?;
    named(name, &mut fields.name)?;
    let reply = service.decide(fields).await?;
    if reply.decisions.iter().map(|decision| 16 + decision.path.len()).sum::<usize>() > SHORT_REPLY
    {
        return Box::pin(long_reply(reply)).await;
    }
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, &reply).map_err(Error::internal)?;
    Ok(json_response(json))
}
