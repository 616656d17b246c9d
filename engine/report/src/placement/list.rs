//! The list of placements.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use super::{gap, machine_of, traffic_of};
use crate::address::{Address, in_url};
use crate::forms::text_field;
use crate::page::{Page, empty, table};
use crate::words::{count, moment, percent, saving, seconds};

const FILTERS: [(&str, &str, &str); 3] = [
    ("caller", "Caller", "A user, or else a token's name."),
    ("machine", "Machine", "NAME, or NAME@VERSION."),
    ("job", "Job", "Any part of a profile's name or of a pattern."),
];

/// Placements from the newest down, with the ids from which the list goes on. Each is empty at that end.
pub struct PlacementPage {
    pub placements: Vec<v1::PlacementSummary>,
    pub newer: String,
    pub older: String,
}

fn both_times(exchange: &v1::Exchange) -> String {
    format!("{} against {}", seconds(exchange.seconds), seconds(exchange.default_seconds))
}

pub(crate) fn listed(placements: &[v1::PlacementSummary]) -> Markup {
    if placements.is_empty() {
        return empty(html! { "No placement is kept. " a href="/ui/place" { "Try one." } });
    }
    let row = |own: &v1::PlacementSummary| {
        [
            html! { a href={ "/ui/placements/" (in_url(&own.id)) } { (traffic_of(own)) } },
            machine_of(own).render(),
            count(own.rank_count).render(),
            percent(saving(own.cost, own.default_cost)).render(),
            own.exchange.as_ref().map_or("–".into(), both_times).render(),
            gap(own).unwrap_or("–".into()).render(),
            html! { (seconds(own.seconds)) @if own.time_limit_reached { " " span.badge.warning { "cut short" } } },
            moment(&own.created),
            own.caller.render(),
        ]
    };
    table(
        "Placements",
        [
            "Job",
            "Machine",
            "#Ranks",
            "#Saved",
            "#Predicted",
            "#Against bound",
            "#Took",
            "When (UTC)",
            "Caller",
        ],
        placements.iter().map(row),
    )
}

/// `visitor` is the name under which the visitor's own placements are kept.
pub fn placements(address: &Address, page: &PlacementPage, visitor: &str) -> Page {
    let newest = address.without(&["page_token", "after"]);
    let is_filtered = FILTERS.iter().any(|filter| !address.field(filter.0).is_empty());
    let is_first = address.field("page_token").is_empty() && page.newer.is_empty();
    let body = html! {
        p.lead {
            "From the newest down. Saved is the share of the default order's cost, which is bytes times \
            distance. On a machine with speeds, a model predicts the time of the exchange. "
            a href="/ui/savings" { "Savings" } " finds a placement by its Slurm job id."
        }
        section { form method="get" action="/ui/placements" {
            div.fields { @for (name, label, hint) in FILTERS { (text_field(address, label, name, hint)) } }
            button { "Show" } " " a href=(newest.with("caller", visitor)) { "Only mine" }
        } }
        section {
            @if !page.placements.is_empty() || (is_first && !is_filtered) { (listed(&page.placements)) }
            @else if page.older.is_empty() { (empty("No such placement is kept here.")) }
            @else { (empty("None of the placements searched so far matches. The links below search on.")) }
        }
        nav.choices aria-label="Pages" {
            @if !is_first { a href=(newest) { "Newest" } }
            @if !page.newer.is_empty() { a href=(newest.with("after", &page.newer)) { "Newer" } }
            @if !page.older.is_empty() { a href=(newest.with("page_token", &page.older)) { "Older" } }
        }
    };
    Page::new("/ui/placements", "Placements", body)
}
