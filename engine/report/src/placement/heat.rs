//! The traffic matrix as heat maps.

use std::fmt::Write;

use maud::{Markup, html};
use rankwise_proto::v1;

use crate::chart::{RED, SCALE, scale, share};
use crate::page::{empty, section};
use crate::words::{amount, bytes, count};

/// Cells that are further below the largest share the lightest colour.
const WIDEST_RANGE: f64 = 1e3;

/// Both maps have one logarithmic scale.
pub(super) fn before_and_after(
    picture: &v1::TrafficPicture,
    placement: &v1::PlacementSummary,
) -> Markup {
    let ranks = placement.rank_count;
    let title = "Traffic before and after";
    let groups = picture.groups as usize;
    let cells = || {
        picture
            .default_bytes
            .iter()
            .chain(&picture.placed_bytes)
            .copied()
            .filter(|&bytes| bytes > 0.0)
    };
    let Some(most) = cells().reduce(f64::max) else {
        return section(title, "", empty("The job sends nothing."));
    };
    let least = cells().fold(most / 2.0, f64::min).max(most / WIDEST_RANGE);
    let shade = |bytes: f64| {
        (((bytes / least).ln() / (most / least).ln() * SCALE.len() as f64) as usize)
            .min(SCALE.len() - 1)
    };
    let map = |name: &str, cells: &[f64], nodes: &[u32]| {
        let unit = groups as f64 / f64::from(ranks.max(1));
        let boxes = nodes.iter().scan(0.0, |start, &ranks| {
            Some((
                std::mem::replace(start, *start + unit * f64::from(ranks)),
                unit * f64::from(ranks),
            ))
        });
        // One path for each colour keeps the page small.
        let mut paths = SCALE.map(|_| String::new());
        for (at, &bytes) in cells.iter().enumerate().filter(|&(_, &bytes)| bytes > 0.0) {
            let _ = write!(
                paths[shade(bytes)],
                "M{} {}h1v1h-1z",
                at % groups.max(1),
                at / groups.max(1)
            );
        }
        html! { figure {
            h3 { (name) }
            div.heat { div {
                svg viewBox={ "0 0 " (groups) " " (groups) } shape-rendering="crispEdges" role="img" aria-label={ (name) ": the bytes between groups of ranks" } {
                    @for (path, colour) in paths.iter().zip(SCALE).filter(|(path, _)| !path.is_empty()) { path d=(path) fill=(colour) {} }
                    @for (start, side) in boxes { rect x=(start) y=(start) width=(side) height=(side) fill="none" stroke=(RED) stroke-width="1.5" vector-effect="non-scaling-stroke" {} }
                }
                (axes(ranks))
            } }
        } }
    };
    let grouping = if ranks > picture.groups {
        format!(
            " Each cell sums about {0} by {0} ranks.",
            count(ranks.div_ceil(picture.groups.max(1)))
        )
    } else {
        String::new()
    };
    let nodes = f64::from(placement.node_count);
    let reading = match picture.placed_node_ranks.is_empty() {
        false => "What lies in an outlined square stays within a node.".into(),
        true if nodes <= groups as f64 => format!(
            "In this placement, a node is about {} cells wide.",
            amount(groups as f64 / nodes)
        ),
        true => format!(
            "In this placement, a cell is about {} nodes wide, so traffic on the diagonal may still cross \
             the network.",
            amount(nodes / groups as f64)
        ),
    };
    let note = format!(
        "Ranks stand in the order of the cores that they run on, and the two orders may use \
         different nodes. {reading}{grouping}"
    );
    let body = html! {
        div.pair { (map("Default order", &picture.default_bytes, &picture.default_node_ranks)) (map("This placement", &picture.placed_bytes, &picture.placed_node_ranks)) }
        (scale(&SCALE, &format!("≤ {}", bytes(least)), "in a cell, log scale", &bytes(most)))
    };
    section(title, &note, body)
}

fn axes(ranks: u32) -> Markup {
    let label = |part: f64| {
        if ranks < 100_000 {
            count((part * f64::from(ranks)).round())
        } else {
            amount(part * f64::from(ranks))
        }
    };
    html! { svg aria-hidden="true" {
        @for part in [0.0, 0.5, 1.0] {
            text x=(share(part)) y="100%" dy="16" text-anchor="middle" { (label(part)) }
            text x="-6" y=(share(part)) dy="4" text-anchor="end" { (label(part)) }
        }
        text x="50%" y="100%" dy="35" text-anchor="middle" { "Receiver, by its place" }
        text x="-50%" y="-52" transform="rotate(-90)" text-anchor="middle" { "Sender, by its place" }
    } }
}
