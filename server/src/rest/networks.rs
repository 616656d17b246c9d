//! The routes of questions about a machine's network.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use rankwise_proto::{PLACEMENT_BODY_LIMIT, v1};

use super::{PathName, Shared, Url, Who, json_body, long_reply, named};
use crate::service::Service;

/// The handler of a `POST` to a method of the service. With a message type, the machine's name is
/// in the path.
macro_rules! posted {
    ($method:ident) => {
        post(async |State(service): Shared, Who(caller), request: Request| {
            long_reply(
                service
                    .$method(
                        &caller,
                        json_body(&service.bodies, request, PLACEMENT_BODY_LIMIT).await?,
                    )
                    .await?,
            )
            .await
        })
    };
    ($method:ident, $message:ty) => {
        post(async |State(service): Shared, name: PathName, request: Request| {
            let mut fields: $message =
                json_body(&service.reads, request, PLACEMENT_BODY_LIMIT).await?;
            named(name, &mut fields.name)?;
            long_reply(service.$method(fields).await?).await
        })
    };
}

pub(super) fn routes() -> Router<Arc<Service>> {
    let presets =
        async |Url(v1::ListPresetsRequest {})| Json(rankwise_api::network::list_presets());
    Router::new()
        .route("/v1/presets", get(presets))
        .route("/v1/machines/{name}/routes", posted!(find_routes, v1::RoutesRequest))
        .route("/v1/machines/{name}/coordinates", posted!(locate_ranks, v1::CoordinatesRequest))
        .route("/v1/machines/{name}/ranks", posted!(find_ranks, v1::RanksRequest))
        .route("/v1/machines/{name}/fifo-maps", posted!(map_fifos, v1::FifoRequest))
        .route("/v1/link-loads", posted!(load_links))
        .route("/v1/simulations", posted!(simulate))
        .route("/v1/what-ifs", posted!(simulate_what_if))
}
