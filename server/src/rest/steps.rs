//! The routes of the Slurm hook's modes, and of job steps.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use rankwise_proto::{SMALL_BODY_LIMIT, v1};

use super::{PathName, Shared, Url, Who, json_body, long_reply, named};
use crate::access::Admin;
use crate::service::Service;

pub(super) fn routes() -> Router<Arc<Service>> {
    let get_mode =
        async |State(service): Shared, Url(request)| service.get_mode(request).await.map(Json);
    let set_mode =
        async |State(service): Shared, admin: Admin, name: PathName, request: Request| {
            let mut fields: v1::SetModeRequest =
                json_body(&service.look_ups, request, SMALL_BODY_LIMIT).await?;
            named(name, &mut fields.name)?;
            service.set_mode(&admin, fields).await.map(Json)
        };
    let plan = async |State(service): Shared, Who(caller), request: Request| {
        let request = json_body(&service.look_ups, request, SMALL_BODY_LIMIT).await?;
        service.plan_step(&caller, request).await.map(Json)
    };
    let report = async |State(service): Shared, Who(caller), request: Request| {
        let step = json_body(&service.look_ups, request, SMALL_BODY_LIMIT).await?;
        service.report_step(&caller, step).await.map(Json)
    };
    let list = async |State(service): Shared, Who(caller), Url(request)| {
        long_reply(service.list_steps(&caller, request).await?).await
    };
    let delete = async |State(service): Shared, admin: Admin, Url(request)| {
        service.delete_steps(&admin, request).await.map(Json)
    };
    let savings = async |State(service): Shared, Who(caller), Url(request)| {
        long_reply(service.savings(&caller, request).await?).await
    };
    Router::new()
        .route("/v1/machines/{name}/mode", get(get_mode).post(set_mode))
        .route("/v1/step-plans", post(plan))
        .route("/v1/steps", get(list).post(report).delete(delete))
        .route("/v1/savings", get(savings))
}
