//! The routes of statistics and kept placements.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header;
use axum::routing::get;

use super::{Shared, Url, Who, long_reply, plain_file};
use crate::service::Service;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes() -> Router<Arc<Service>> {
    let metrics = async |State(service): Shared| {
        ([(header::CONTENT_TYPE, OPEN_METRICS)], service.metrics().await)
    };
    let stats = async |State(service): Shared, Url(request)| {
        long_reply(service.stats(request).await?).await
    };
    let list = async |State(service): Shared, Who(caller), Url(request)| {
        long_reply(service.list_placements(caller.sees_only(), request).await?).await
    };
    let record = async |State(service): Shared, Who(caller), Url(request)| {
        long_reply(service.get_placement(caller.sees_only(), request).await?).await
    };
    let file = async |State(service): Shared, Who(caller), Url(request)| {
        service.get_placement_file(caller.sees_only(), request).await.map(plain_file)
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/v1/stats", get(stats))
        .route("/v1/placements", get(list))
        .route("/v1/placements/{name}", get(record))
        .route("/v1/placements/{name}/file", get(file))
}
