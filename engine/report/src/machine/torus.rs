//! A torus as slices through its two longest dimensions, coloured by the hops from one host.

use maud::{Markup, html};
use rankwise_topology::{Machine, NodeId};

use crate::chart::{SCALE, scale};
use crate::words::{count, counted};

const MAX_SIDE_LENGTH: u32 = 64;
const MAX_CELLS: u32 = 4096;
const MAX_SLICES: u32 = 64;

pub(super) fn heading(parts: &[Machine]) -> &'static str {
    let dimensions = || {
        parts
            .iter()
            .filter_map(|part| part.network().geometry().torus())
            .flat_map(|torus| torus.dimensions())
    };
    match (
        dimensions().any(|dimension| dimension.wraps),
        dimensions().count() == parts.len(),
        parts.len(),
    ) {
        (true, true, 1) => "The ring",
        (true, true, _) => "The rings",
        (true, false, 1) => "The torus, slice by slice",
        (true, false, _) => "The tori, slice by slice",
        (false, ..) => "The mesh, slice by slice",
    }
}

pub(super) fn slices(machine: &Machine, origin: Option<NodeId>) -> Markup {
    let Some(torus) = machine.network().geometry().torus() else { return html! {} };
    let dimensions = torus.dimensions();
    let origin = origin.unwrap_or(machine.hosts().node(0));
    let mut order: Vec<usize> = (0..dimensions.len()).collect();
    order.sort_by_key(|&d| dimensions[d].extent);
    let (Some(across), down) = (order.pop(), order.pop()) else { return html! {} };
    order.sort_unstable();
    // A long side is cut to the part round the origin.
    let window = |d: usize| {
        let extent = dimensions[d].extent;
        let shown = dimensions[d].extent.min(MAX_SIDE_LENGTH);
        let first = torus.coordinate(origin, d).saturating_sub(shown / 2).min(extent - shown);
        first..first + shown
    };
    let columns = window(across);
    let rows = down.map_or(0..1, window);
    let width = columns.len() as u32;
    let height = rows.len() as u32;
    let all: u32 = order.iter().map(|&d| dimensions[d].extent).product();
    let shown = all.min(MAX_SLICES).min(MAX_CELLS / (width * height));
    let first = order
        .iter()
        .fold(0, |slice, &d| slice * dimensions[d].extent + torus.coordinate(origin, d))
        .saturating_sub(shown / 2)
        .min(all - shown);
    let corner = |mut slice: u32| {
        let mut step = |&d: &usize| {
            (slice % dimensions[d].extent * torus.stride(d), slice /= dimensions[d].extent).0
        };
        order.iter().rev().map(&mut step).sum::<u32>()
    };
    let hops = |node| {
        (0..dimensions.len())
            .map(|d| dimensions[d].hops(torus.coordinate(origin, d), torus.coordinate(node, d)))
            .sum::<u32>()
    };
    let reach = |d: usize| (dimensions[d], torus.coordinate(origin, d));
    let farthest = (0..dimensions.len())
        .map(reach)
        .map(|(own, at)| if own.wraps { own.extent / 2 } else { at.max(own.extent - 1 - at) })
        .sum::<u32>()
        .max(1);
    let shade = |hops: u32| {
        SCALE[((SCALE.len() - 1) as f64 * f64::from(hops) / f64::from(farthest)).round() as usize]
    };
    let shades: Vec<_> =
        if farthest < 12 { (0..=farthest).map(shade).collect() } else { SCALE.into() };
    let axis = |d: usize| {
        format!(
            "dimension {d} ({}{})",
            dimensions[d].extent,
            if dimensions[d].wraps { ", wraps" } else { "" }
        )
    };
    html! {
        p.note {
            @match down {
                Some(down) => { "Across: " (axis(across)) ". Down: " (axis(down)) ". " }
                None => { @if dimensions[across].wraps { "The two ends are joined. " } }
            }
            "A square is a node, the outlined one is " (machine.host_name(origin)) ", and a hop costs " (torus.hop_cost()) ". "
            @if machine.hosts().count() < torus.node_count() { "A grey square is a place with no node. " }
            @if shown * width * height < torus.node_count() { "The " (count(shown * width * height)) " of " (count(torus.node_count())) " places round it are shown." }
        }
        div.slices style={ "--width:" ((width * 14).max(104)) "px" } { @for corner in (first..first + shown).map(corner) {
            @let place = (0..dimensions.len()).map(|d| if order.contains(&d) { torus.coordinate(NodeId(corner), d).to_string() } else { "∗".into() });
            @let place = place.collect::<Vec<_>>().join(", ");
            figure {
                svg viewBox={ "0 0 " (width) " " (height) } style={ "max-width:" (width * 36) "px" } role="img" aria-label={ "The slice " (place) } {
                    @for (y, row) in rows.clone().enumerate() { @for (x, column) in columns.clone().enumerate() {
                        @let node = NodeId(corner + column * torus.stride(across) + down.map_or(0, |d| row * torus.stride(d)));
                        @let is_host = machine.hosts().index(node).is_some();
                        @let colour = shade(hops(node));
                        rect x=(x) y=(y) width="0.9" height="0.9" rx="0.12" fill=(if is_host { colour } else { "#eef1f5" })
                            stroke=[(node == origin).then_some("#17212b")] stroke-width=[(node == origin).then_some("0.12")] {
                            title { @if is_host { (machine.host_name(node)) ": " (counted(hops(node), "hop")) } @else { "no node" } }
                        }
                    } }
                }
                @if !order.is_empty() { figcaption { "(" (place) ")" } }
            }
        } }
        (scale(&shades, "0", "hops", &farthest.to_string()))
    }
}
