//! One placement.

mod downloads;
mod heat;
mod list;

pub use downloads::Downloads;
pub(crate) use list::listed;
pub use list::{PlacementPage, placements};
use maud::{Markup, Render, html};
use rankwise_proto::v1;

use crate::address::in_url;
use crate::chart::{BLUE, GREEN, GREY, Kind, bars};
use crate::lists::folded;
use crate::page::{Page, empty, facts, notice, section, table, tiles};
use crate::words::{amount, bytes, counted, moment, percent, saving, seconds};

/// It goes with every predicted time.
pub const MODEL_NOTE: &str = "The times come from a model of all the traffic sent at once, with no \
    computation and no other jobs.";

const ORDERS: [Kind; 2] = [("default order", GREY), ("this placement", BLUE)];

fn traffic_of(summary: &v1::PlacementSummary) -> &str {
    if summary.traffic.is_empty() { "traffic in the request" } else { &summary.traffic }
}

fn machine_of(summary: &v1::PlacementSummary) -> String {
    if summary.machine_version > 0 {
        format!("{}@{}", summary.machine, summary.machine_version)
    } else {
        summary.machine.clone()
    }
}

/// A wider gap is mostly the bound's own weakness: on irregular traffic, the best known placements
/// lie several times above it.
const MAX_TELLING_GAP: f64 = 0.25;

/// How far a cost lies above its lower bound, as a share of the bound, if that says anything about
/// the placement.
pub fn telling_gap(cost: f64, lower_bound: f64) -> Option<f64> {
    let gap = cost / lower_bound - 1.0;
    (gap <= MAX_TELLING_GAP).then_some(gap)
}

/// The same in words.
fn gap(summary: &v1::PlacementSummary) -> Option<String> {
    if summary.optimal {
        return Some("optimal".into());
    }
    telling_gap(summary.cost, summary.lower_bound).map(|gap| format!("+{}", percent(gap)))
}

fn predicted_time(exchange: &v1::Exchange) -> Markup {
    let limits = [(ORDERS[0].0, &exchange.default_bottleneck), (ORDERS[1].0, &exchange.bottleneck)];
    let rows = limits.into_iter().filter_map(|(order, own)| {
        let own = own.as_ref()?;
        Some([order.render(), own.name.render(), bytes(own.bytes).render()])
    });
    let times = [("exchange".into(), [exchange.default_seconds, exchange.seconds])];
    let body = html! {
        (bars(ORDERS, &times, seconds))
        (table("Bottlenecks", ["Order", "Limited by", "#Bytes"], rows))
    };
    section("Predicted time", MODEL_NOTE, body)
}

pub fn placement(record: &v1::PlacementRecord, downloads: Downloads) -> Page {
    let own = &record.summary.clone().unwrap_or_default();
    let details = |costs: Markup| match &record.picture {
        Some(picture) => html! {
            @for warning in &picture.warnings { (notice(warning)) }
            (heat::before_and_after(picture, own))
            (nodes_and_options(picture))
            div.pair { (by_distance(&picture.shares)) (costs) }
            (busiest_links(picture))
            (downloads.section(own, picture))
        },
        None => html! {
            (costs)
            section { (empty("The mapping and traffic of this placement are not kept. Newer \
                placements have taken their room, or the daemon had no memory to spare for them.")) }
        },
    };
    page(own, matches!(downloads, Downloads::Served), details)
}

/// For a placement that has just been made, and is not in the store. With an id, it is on its way there.
pub fn unstored_placement(own: &v1::PlacementSummary, is_store_ready: bool) -> Page {
    let cause = html! {
        @if own.id.is_empty() {
            "This placement has no record, and so no pictures or files. The daemon was started with "
            code { "--keep-size 0" } ", or too many records wait for the store."
        } @else {
            @if is_store_ready { "The record of this placement is still being written. " }
            @else { "The store is away or takes no writes, so this placement waits in the daemon's memory. " }
            a href={ "/ui/placements/" (in_url(&own.id)) } { "Its pictures and files" } " show once it is stored."
        }
    };
    page(own, true, |costs| html! { (notice(cause)) (costs) })
}

/// `details` draws all below the figures, and is given the section on cost.
fn page(
    own: &v1::PlacementSummary,
    is_served: bool,
    details: impl FnOnce(Markup) -> Markup,
) -> Page {
    let gap = gap(own);
    let costs = match gap {
        Some(_) => section(
            "Cost and the bound",
            "Cost is bytes times distance, and no measured speed-up. No placement costs less than \
             the bound.",
            bars(
                [ORDERS[0], ORDERS[1], ("lower bound", GREEN)],
                &[("cost".into(), [own.default_cost, own.cost, own.lower_bound])],
                amount,
            ),
        ),
        None => section(
            "Cost",
            "Cost is bytes times distance, and no measured speed-up.",
            bars(ORDERS, &[("cost".into(), [own.default_cost, own.cost])], amount),
        ),
    };
    let mut figures = vec![
        (
            "Communication saved",
            percent(saving(own.cost, own.default_cost)),
            "of the default order's cost".into(),
        ),
        ("Cost", amount(own.cost), format!("against {} by default", amount(own.default_cost))),
        (
            "Mapper",
            own.algorithm.clone(),
            match (own.seconds > 0.0, own.time_limit_reached) {
                (_, true) => "ended by the time limit".into(),
                (true, false) => format!("in {}", seconds(own.seconds)),
                (false, false) => String::new(),
            },
        ),
    ];
    if let Some(gap) = gap {
        let remark =
            if own.optimal { "no placement costs less" } else { "the bound may be out of reach" };
        figures.insert(1, ("Gap to the bound", gap, remark.into()));
    }
    if let Some(exchange) = &own.exchange {
        let remark =
            format!("against {} by default, by a model", seconds(exchange.default_seconds));
        // The objective may have raised the cost to save time, so that saving would mislead.
        figures[0] = ("Predicted time", seconds(exchange.seconds), remark);
    }
    let body = html! {
        p.lead {
            (counted(own.rank_count, "rank")) " on " (counted(own.node_count, "node")) " of "
            @if is_served && own.machine != rankwise_proto::INLINE_MACHINE { a href={ "/ui/machines/" (in_url(&machine_of(own))) } { (machine_of(own)) } } @else { (machine_of(own)) }
            @if !own.created.is_empty() { ", for " (own.caller) " at " (moment(&own.created)) " UTC" }
            @if !own.id.is_empty() { " · " code { (own.id) } }
        }
        @if own.time_limit_reached { (cut_short(own)) }
        (tiles(&figures))
        @if let Some(exchange) = &own.exchange { (predicted_time(exchange)) }
        (details(costs))
    };
    Page::new("/ui/placements", format!("{} on {}", traffic_of(own), own.machine), body)
}

fn cut_short(own: &v1::PlacementSummary) -> Markup {
    let waited = own.seconds - own.elapsed_seconds;
    notice(html! {
        "The time limit ended the search, so this placement may save little or nothing."
        @if own.elapsed_seconds > 0.0 && waited > own.elapsed_seconds / 10.0 {
            " The request waited " (seconds(waited)) " for a busy daemon, and the search took " (seconds(own.elapsed_seconds)) "."
        }
    })
}

fn nodes_and_options(picture: &v1::TrafficPicture) -> Markup {
    let options = picture.options.iter().map(|(name, value)| (name.as_str(), folded(value)));
    let body = match picture.nodes.as_str() {
        "" => notice(
            "An earlier release kept this placement without its options and warnings. placement.tsv has its \
             hosts, which a launch with a file that names no hosts must match.",
        ),
        nodes => facts([("Nodes in use", folded(nodes))].into_iter().chain(options)),
    };
    section("Nodes and options", "", body)
}

fn by_distance(shares: &[v1::LevelShare]) -> Markup {
    let used = shares.iter().filter(|level| level.share + level.default_share > 0.0);
    let rows: Vec<_> =
        used.map(|level| (level.within.clone(), [level.default_share, level.share])).collect();
    let chart = if rows.is_empty() {
        empty("The job sends nothing.")
    } else {
        bars(ORDERS, &rows, percent)
    };
    section(
        "Bytes by distance",
        "The share of all bytes that goes just this far, from the nearest level outwards.",
        chart,
    )
}

fn busiest_links(picture: &v1::TrafficPicture) -> Markup {
    let Some(v1::LinkLoads { placed: Some(placed), default_order: Some(default), .. }) =
        &picture.links
    else {
        return section(
            "Busiest links",
            "",
            empty(format!("Not worked out: {}.", picture.links_note)),
        );
    };
    let side = |load: &v1::NetworkLoad, (order, _): Kind| {
        let row = |link: &v1::LinkLoad| {
            [&link.src, &link.dst, &link.direction, &bytes(link.bytes)].map(Render::render)
        };
        html! { div {
            h3 { "Under " @if order == ORDERS[0].0 { "the " } (order) ": " (counted(load.links_used, "link")) " in use" }
            @if load.links.is_empty() { (empty("Nothing leaves its node.")) } @else { (table(order, ["From", "To", "Direction", "#Bytes"], load.links.iter().map(row))) }
        } }
    };
    let rows = [
        ("busiest link".into(), [default.busiest_bytes, placed.busiest_bytes]),
        ("mean link in use".into(), [default.mean_bytes, placed.mean_bytes]),
    ];
    let body = html! { (bars(ORDERS, &rows, bytes)) div.pair { (side(default, ORDERS[0])) (side(placed, ORDERS[1])) } };
    section(
        "Busiest links",
        "The bytes on each directed link, under the network's fixed routes. On a torus, 1+ is \
         upwards along dimension 1. The command rankwise links lists more of them.",
        body,
    )
}
