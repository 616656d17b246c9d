//! The form that tries a placement.

use std::collections::BTreeMap;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use rankwise_api::quoted;
use rankwise_proto::v1;
use rankwise_report::{self as report, Downloads};

use super::session::fields;
use super::{choices, refused, show};
use crate::call::Outcome;
use crate::error::{Kind, Result};
use crate::rest::{Shared, Url, Who};
use crate::service::Ticket;

/// Someone is waiting at a browser.
const TIME_LIMIT_SECONDS: f64 = 20.0;

pub(super) async fn form(
    State(service): Shared,
    Who(caller): Who,
    Url(given): Url<BTreeMap<String, String>>,
) -> Result<Response> {
    Ok(show(&caller, report::place_form(&choices(&service).await?, &given, None)))
}

/// A refusal shows the form again, as it was filled in.
pub(super) async fn submit(
    State(service): Shared,
    Who(caller): Who,
    request: Request,
) -> Result<Response> {
    let given = fields(request).await?;
    let placing = async {
        let request = place_request(&given)?;
        service
            .place(&caller, request.clone(), &Ticket::default())
            .await
            .map(|placed| (request, placed))
    };
    let outcome = Outcome::of_work("Placements/Place", &caller, &service.statistics);
    let placed = placing.await;
    outcome.end(&placed);
    Ok(match placed {
        Ok((_, placed)) if !placed.id.is_empty() && service.is_ready() => {
            Redirect::to(&format!("/ui/placements/{}", placed.id)).into_response()
        }
        Ok((request, placed)) => {
            let record = v1::PlacementRecord {
                summary: Some(rankwise_api::summarise(&request, &placed)),
                ..Default::default()
            };
            show(&caller, report::placement(&record, Downloads::Served))
        }
        Err(error) => refused(
            Some(&caller),
            &error,
            report::place_form(&choices(&service).await?, &given, Some(&error.to_string())),
        ),
    })
}

fn place_request(given: &BTreeMap<String, String>) -> Result<v1::PlaceRequest> {
    let field = |name: &str| {
        given.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let number = |name: &str| {
        let unreadable = |text: &str| {
            Kind::Invalid.because(format!(
                "{} must be a whole number, not {}",
                name.replace('_', " "),
                quoted(text)
            ))
        };
        field(name).map(|text| text.parse().map_err(|_| unreadable(&text))).transpose()
    };
    let (traffic_name, pattern) = match (field("pattern"), field("traffic_name")) {
        (Some(pattern), _) => (String::new(), pattern),
        (None, Some(name)) => (name, String::new()),
        (None, None) => return Err(Kind::Invalid.because("choose a profile or give a pattern")),
    };
    Ok(v1::PlaceRequest {
        machine: field("machine").unwrap_or_default(),
        nodes: field("nodes"),
        effort: field("effort").unwrap_or_default(),
        ranks_per_node: number("ranks_per_node")?,
        cores_per_rank: number("cores_per_rank")?,
        time_limit_seconds: Some(TIME_LIMIT_SECONDS),
        traffic_name,
        pattern,
        ..Default::default()
    })
}
