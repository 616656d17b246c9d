//! The routes of tokens, the audit log and backups.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use rankwise_proto::{RESTORE_BODY_LIMIT, SMALL_BODY_LIMIT, v1};

use super::{PathName, Shared, Url, Who, json_body, long_reply, named};
use crate::access::Admin;
use crate::error::Result;
use crate::service::Service;

pub(super) fn routes() -> Router<Arc<Service>> {
    let list = async |State(service): Shared, admin: Admin, Url(request)| {
        service.list_tokens(&admin, request).await.map(Json)
    };
    let revoke = async |State(service): Shared, admin: Admin, Url(request)| {
        service.revoke_token(&admin, request).await.map(Json)
    };
    let who = async |State(service): Shared, Who(caller), Url(request)| {
        service.who_am_i(&caller, request).await.map(Json)
    };
    let audit = async |State(service): Shared, admin: Admin, Url(request)| {
        service.audit_log(&admin, request).await.map(Json)
    };
    let backup = async |State(service): Shared, admin: Admin, Url(request)| {
        long_reply(service.backup(&admin, request).await?).await
    };
    Router::new()
        .route("/v1/tokens", post(create).get(list))
        .route("/v1/tokens/{name}", delete(revoke))
        .route("/v1/tokens/{name}/expiry", post(expire))
        .route("/v1/whoami", get(who))
        .route("/v1/audit", get(audit))
        .route("/v1/backup", get(backup))
        .route("/v1/restores", post(restore))
}

async fn create(
    State(service): Shared,
    admin: Admin,
    request: Request,
) -> Result<Json<v1::NewToken>> {
    service
        .create_token(&admin, json_body(&service.look_ups, request, SMALL_BODY_LIMIT).await?)
        .await
        .map(Json)
}

async fn expire(
    State(service): Shared,
    admin: Admin,
    name: PathName,
    request: Request,
) -> Result<Json<v1::Token>> {
    let mut fields: v1::ExpireTokenRequest =
        json_body(&service.look_ups, request, SMALL_BODY_LIMIT).await?;
    named(name, &mut fields.name)?;
    service.expire_token(&admin, fields).await.map(Json)
}

async fn restore(
    State(service): Shared,
    admin: Admin,
    request: Request,
) -> Result<Json<v1::Restored>> {
    service
        .restore(&admin, json_body(&service.bodies, request, RESTORE_BODY_LIMIT).await?)
        .await
        .map(Json)
}
