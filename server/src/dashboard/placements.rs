//! The pages of kept placements.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use rankwise_proto::v1;
use rankwise_report::{self as report, PlacementPage};

use super::PER_PAGE;
use super::visit::Visit;
use crate::error::Result;
use crate::rest::{Shared, plain_file};
use crate::service::{PlacementFilter, Service};

pub(super) async fn list(State(service): Shared, visit: Visit) -> Result<Response> {
    let page = page(&service, &visit).await?;
    Ok(visit.show(report::placements(&visit.address, &page, visit.caller.name())))
}

async fn page(service: &Service, visit: &Visit) -> Result<PlacementPage> {
    let filter = PlacementFilter {
        caller: visit.field("caller"),
        machine: visit.field("machine"),
        job: visit.field("job"),
    };
    let size = PER_PAGE as usize;
    let id_or = |found: Option<&v1::PlacementSummary>, token: &String| {
        found.map_or(token, |own| &own.id).clone()
    };
    let (after, before) = (visit.field("after"), visit.field("page_token"));
    if !after.is_empty() {
        let v1::PlacementList { mut placements, next_page_token: newer } =
            service.newer_placements(&filter, after, size).await?;
        // With none beyond these, the first page has them, and is full.
        if !newer.is_empty() {
            placements.reverse();
            return Ok(PlacementPage {
                older: id_or(placements.last(), &newer),
                placements,
                newer,
            });
        }
    }
    let v1::PlacementList { placements, next_page_token: older } =
        service.older_placements(&filter, before, size).await?;
    let newer = if before.is_empty() { String::new() } else { id_or(placements.first(), &older) };
    Ok(PlacementPage { placements, newer, older })
}

pub(super) async fn one(State(service): Shared, visit: Visit) -> Result<Response> {
    let record = service.placement_outline(&visit.name).await?;
    Ok(visit.show(report::placement(&record, report::Downloads::Served)))
}

pub(super) async fn download(State(service): Shared, visit: Visit) -> Result<Response> {
    let (format, part) = (visit.field("format").into(), visit.field("part").into());
    let request = v1::PlacementFileRequest { name: visit.name, format, part };
    let file = plain_file(service.get_placement_file(None, request).await?);
    Ok(([(header::CONTENT_DISPOSITION, "attachment")], file).into_response())
}
