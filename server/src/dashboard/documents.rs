//! The pages of machines and rule sets.

use axum::extract::State;
use axum::response::Response;
use rankwise_api::{DescribedMachine, rules};
use rankwise_proto::v1;
use rankwise_report::{
    self as report, CALL_FIELDS, HISTORY_FIELD, MachineView, RuleSetView, Versions,
};

use super::PER_PAGE;
use super::visit::Visit;
use crate::documents::{Document, TaggedRules};
use crate::error::{Error, Kind, Result};
use crate::rest::{Shared, plain_file};
use crate::service::Service;

/// All names of one kind.
pub(super) async fn all<D: Document>(service: &Service) -> Result<Vec<v1::Version>> {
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

/// Without the store, the rest of a page is still worth showing.
async fn versions<D: Document>(service: &Service, visit: &Visit, name: &str) -> Versions {
    let page_token = visit.field(HISTORY_FIELD).into();
    let request = v1::HistoryRequest { name: name.into(), page_size: Some(PER_PAGE), page_token };
    let history = service.history::<D>(request).await.map_err(|error| error.to_string());
    Versions { last_write: service.last_write::<D>(name), history }
}

pub(super) async fn machines(State(service): Shared, visit: Visit) -> Result<Response> {
    let presets = rankwise_api::network::list_presets().presets;
    Ok(visit.show(report::machines(&all::<DescribedMachine>(&service).await?, &presets)))
}

pub(super) async fn machine(State(service): Shared, visit: Visit) -> Result<Response> {
    let found = service.machine(&visit.name).await?;
    let versions = versions::<DescribedMachine>(&service, &visit, &found.name).await;
    // Links of release 0.1 name the host as `from`.
    let host = [visit.field("host"), visit.field("from")].into_iter().find(|host| !host.is_empty());
    let (host, to) = (host.unwrap_or_default().to_owned(), visit.field("to").to_owned());
    let asked =
        (host.len() + to.len() > 0).then(|| v1::HostRequest { host, to, ..Default::default() });
    let draw = move || {
        let machine = &found.document;
        let view = MachineView {
            address: &visit.address,
            stored: &machine.to_reply(&found.name, found.version),
            cluster: machine.cluster(),
            host: asked
                .map(|asked| machine.describe_host(&asked).map_err(|error| error.to_string())),
            versions: &versions,
        };
        Ok(visit.show(view.page()))
    };
    service.drawn(draw).await
}

pub(super) async fn rule_sets(State(service): Shared, visit: Visit) -> Result<Response> {
    Ok(visit.show(report::rule_sets(&all::<TaggedRules>(&service).await?)))
}

pub(super) async fn rule_set(State(service): Shared, visit: Visit) -> Result<Response> {
    let set = service.describe_rule_set(&visit.name).await?;
    let name = format!("{}@{}", set.name, set.version);
    let usual = v1::RuleMapRequest {
        name: name.clone(),
        collective: visit.field("collective").into(),
        ..Default::default()
    };
    let (mut map, mut answer) = match service.map_rule_set(usual.clone()).await {
        // A mistyped collective keeps the form.
        Err(error) if error.kind() == Kind::Invalid => {
            let first = v1::RuleMapRequest { collective: String::new(), ..usual.clone() };
            (service.map_rule_set(first).await?, Some(Err(error.to_string())))
        }
        map => (map?, None),
    };
    if let Some(call) = call_in(&visit, &map.collective).filter(|_| answer.is_none()) {
        let explained = async {
            let call = call?;
            let (comm_size, element_size) = (call.comm_size, call.element_size);
            let explained = service.explain(&name, call).await?;
            map = service
                .map_rule_set(v1::RuleMapRequest { comm_size, element_size, ..usual })
                .await?;
            Ok(explained)
        };
        answer = Some(explained.await.map_err(|error: Error| error.to_string()));
    }
    let from = visit.field("from").to_owned();
    let diff = match set.version > 1 || !from.is_empty() {
        true => Some(
            service
                .diff_rule_sets(v1::DiffRequest { name, from })
                .await
                .map_err(|error| error.to_string()),
        ),
        false => None,
    };
    let versions = versions::<TaggedRules>(&service, &visit, &set.name).await;
    let draw = move || {
        Ok(visit
            .show(RuleSetView { address: &visit.address, set, map, answer, diff, versions }.page()))
    };
    service.drawn(draw).await
}

/// `None` if the form is empty.
fn call_in(visit: &Visit, collective: &str) -> Option<Result<v1::Query>> {
    let given =
        CALL_FIELDS.into_iter().map(|field| field.0).filter(|name| !visit.field(name).is_empty());
    // The page's own numbers have commas between thousands.
    let mut facts: Vec<String> =
        given.map(|name| format!("{name}={}", visit.field(name).replace(',', ""))).collect();
    facts.extend(
        visit.field("facts").split([' ', ',']).filter(|fact| !fact.is_empty()).map(String::from),
    );
    if facts.is_empty() {
        return None;
    }
    facts.push(format!("collective={collective}"));
    Some(rules::query_of_facts(facts).map_err(Into::into))
}

pub(super) async fn rule_file(State(service): Shared, visit: Visit) -> Result<Response> {
    Ok(plain_file(service.native_rule_file(&visit.name).await?))
}
