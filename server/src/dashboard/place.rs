//! The form that tries a placement.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use rankwise_api::{DescribedMachine, Profile};
use rankwise_proto::{Access, v1};
use rankwise_report::{self as report, FORM_SECONDS};

use super::documents::all;
use super::session::filled_form;
use super::visit::{Visit, refused, sign_in_first};
use crate::error::{Kind, Result};
use crate::rest::Shared;
use crate::service::{Service, Ticket};

pub(super) async fn form(State(service): Shared, visit: Visit) -> Result<Response> {
    Ok(visit.show(report::place_form(&choices(&service).await?, &visit.address, None)))
}

/// A refusal shows the form again, as it was filled in.
pub(super) async fn submit(
    State(service): Shared,
    visit: Visit,
    request: Request,
) -> Result<Response> {
    let visit = Visit { address: filled_form(request).await?, ..visit };
    let placing = async {
        let _turn = service.policy.admit(&visit.caller, Access::Work)?;
        let request = place_request(&visit)?;
        let ticket = Ticket::waiting_at_most(Duration::from_secs(FORM_SECONDS.into()));
        let placed = service.place(&visit.caller, request.clone(), &ticket).await?;
        Result::<_>::Ok(v1::PlacementSummary {
            id: placed.id.clone(),
            ..rankwise_api::summarise(&request, &placed)
        })
    };
    Ok(match placing.await {
        Ok(placed) if service.is_stored_soon(&placed.id).await => {
            Redirect::to(&format!("/ui/placements/{}", placed.id)).into_response()
        }
        Ok(placed) => visit.show(report::unstored_placement(&placed, service.is_ready())),
        Err(error) if error.kind() == Kind::Unauthenticated => {
            sign_in_first(&visit.address, &error, None)
        }
        Err(error) => {
            let form = report::place_form(
                &choices(&service).await?,
                &visit.address,
                Some(&error.to_string()),
            );
            refused(&error, visit.show(form))
        }
    })
}

fn place_request(visit: &Visit) -> Result<v1::PlaceRequest> {
    let (traffic_name, pattern) = match (visit.field("traffic_name"), visit.field("pattern")) {
        ("", "") => return Err(Kind::Invalid.because("choose a profile or give a pattern")),
        (name, "") => (name, ""),
        (_, pattern) => ("", pattern),
    };
    Ok(v1::PlaceRequest {
        machine: visit.field("machine").into(),
        nodes: Some(visit.field("nodes").to_owned()).filter(|nodes| !nodes.is_empty()),
        effort: visit.field("effort").into(),
        ranks_per_node: visit.number("ranks_per_node")?,
        cores_per_rank: visit.number("cores_per_rank")?,
        gpus_per_rank: visit.number("gpus_per_rank")?,
        time_limit_seconds: Some(FORM_SECONDS.into()),
        traffic_name: traffic_name.into(),
        pattern: pattern.into(),
        ..Default::default()
    })
}

/// The names that the form offers.
async fn choices(service: &Service) -> Result<report::Choices> {
    let names = |versions: Vec<v1::Version>| versions.into_iter().map(|version| version.name);
    let presets =
        rankwise_api::network::list_presets().presets.into_iter().map(|preset| preset.name);
    let machines = names(all::<DescribedMachine>(service).await?).chain(presets).collect();
    Ok(report::Choices { machines, profiles: names(all::<Profile>(service).await?).collect() })
}
