//! A torus as slices through its two longest dimensions, coloured by the hops from one host.

use std::collections::BTreeSet;

use maud::{Markup, html};
use rankwise_topology::{Machine, NodeId, Torus};

use crate::chart::{scale, shade};
use crate::words::count;

const MAX_SIDE_LENGTH: u32 = 32;
const MAX_CELLS: u32 = 4096;
const MAX_SLICES: u32 = 64;
/// In pixels. A square holds a number.
const LEAST_SQUARE: usize = 20;
const LARGEST_SQUARE: usize = 36;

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

/// The part of a torus that is drawn. It holds the origin and all its neighbours.
struct Excerpt {
    across: usize,
    /// A ring has none.
    down: Option<usize>,
    /// The coordinates along those two.
    columns: Vec<u32>,
    rows: Vec<u32>,
    /// Of each slice, the node that is at 0 in both.
    corners: BTreeSet<NodeId>,
}

impl Excerpt {
    fn round(origin: NodeId, torus: &Torus) -> Option<Self> {
        let dimensions = torus.dimensions();
        let mut others: Vec<usize> = (0..dimensions.len()).collect();
        others.sort_by_key(|&d| dimensions[d].extent);
        let (across, down) = (others.pop()?, others.pop());
        let slices_needed =
            1 + others.iter().map(|&d| (dimensions[d].extent - 1).min(2)).sum::<u32>();
        let side = (MAX_CELLS / slices_needed).isqrt().min(MAX_SIDE_LENGTH);
        let window = |d: usize| {
            let (extent, own) = (dimensions[d].extent, torus.coordinate(origin, d));
            let first = match dimensions[d].wraps {
                _ if extent <= side => 0,
                true => own + extent - side / 2,
                false => own.saturating_sub(side / 2).min(extent - side),
            };
            (first..first + side.min(extent)).map(|at| at % extent).collect::<Vec<_>>()
        };
        let (columns, rows) = (window(across), down.map_or(vec![0], window));
        let slice_count =
            (MAX_CELLS as usize / (columns.len() * rows.len())).min(MAX_SLICES as usize);

        // Breadth first, so that the nearest slices are taken.
        let own_corner =
            others.iter().map(|&d| torus.coordinate(origin, d) * torus.stride(d)).sum();
        let mut corners = vec![NodeId(own_corner)];
        for at in 0..slice_count {
            let Some(&corner) = corners.get(at) else { break };
            for next in others.iter().flat_map(|&d| torus.neighbours(corner, d)) {
                if corners.len() < slice_count && !corners.contains(&next) {
                    corners.push(next);
                }
            }
        }
        Some(Self { across, down, columns, rows, corners: corners.into_iter().collect() })
    }

    /// Each with its column and row in the drawing.
    fn squares(
        &self,
        torus: &Torus,
        corner: NodeId,
    ) -> impl Iterator<Item = (usize, usize, NodeId)> {
        let (across, down) = (torus.stride(self.across), self.down.map_or(0, |d| torus.stride(d)));
        self.rows.iter().enumerate().flat_map(move |(y, row)| {
            let square = move |(x, column): (usize, &u32)| {
                (x, y, NodeId(corner.0 + column * across + row * down))
            };
            self.columns.iter().enumerate().map(square)
        })
    }
}

pub(super) fn slices(machine: &Machine, origin: NodeId) -> Markup {
    let Some(torus) = machine.network().geometry().torus() else { return html! {} };
    let Some(excerpt) = Excerpt::round(origin, torus) else { return html! {} };
    let Excerpt { across, down, columns, rows, corners } = &excerpt;
    let dimensions = torus.dimensions();
    let shown: Vec<NodeId> = corners
        .iter()
        .flat_map(|&corner| excerpt.squares(torus, corner))
        .map(|square| square.2)
        .collect();
    let farthest = shown.iter().map(|&node| torus.hops(origin, node)).max().unwrap_or(0).max(1);
    let shades: Vec<String> =
        (0..=farthest).map(|hops| shade(f64::from(hops) / f64::from(farthest))).collect();
    let axis = |d: usize, window: &[u32]| {
        let wraps = if dimensions[d].wraps { ", wraps" } else { "" };
        format!(
            "dimension {d} ({}{wraps}), from {} to {}",
            dimensions[d].extent,
            window[0],
            window[window.len() - 1]
        )
    };
    let place = |corner: NodeId| {
        let coordinate = |d| {
            if d == *across || Some(d) == *down {
                "∗".into()
            } else {
                torus.coordinate(corner, d).to_string()
            }
        };
        (0..dimensions.len()).map(coordinate).collect::<Vec<String>>().join(", ")
    };
    let square = |(x, y, node): (usize, usize, NodeId)| {
        let hops = torus.hops(origin, node);
        let is_host = machine.hosts().index(node).is_some();
        html! {
            rect.origin[node == origin] x=(x * 20) y=(y * 20) width="18" height="18" rx="2" fill=(if is_host { &shades[hops as usize] } else { "#eef1f5" }) {
                title { (machine.host_name(node)) }
            }
            @if is_host { text.on-dark[8 * hops > 5 * farthest] x=(x * 20 + 9) y=(y * 20 + 13) { (hops) } }
        }
    };
    let width = columns.len();
    html! {
        p.note {
            "Across: " (axis(*across, columns)) ". " @if let Some(down) = down { "Down: " (axis(*down, rows)) ". " }
            "A square is a node, and the outlined one is " (machine.host_name(origin)) ". "
            "A number gives the hops from it, and a hop costs " (torus.hop_cost()) ". "
            @if machine.hosts().count() < torus.node_count() { "A grey square is a place with no node. " }
            @if shown.len() < torus.node_count() as usize {
                "The " (count(shown.len() as u32)) " of " (count(torus.node_count())) " places round it are shown; the field above shows those round any host."
            }
        }
        div.scroll role="region" aria-label="The slices" tabindex="0" {
            div.slices style={ "--width:" ((width * LEAST_SQUARE).max(104)) "px" } { @for &corner in corners { figure {
                svg viewBox={ "0 0 " (width * 20) " " (rows.len() * 20) } style={ "max-width:" (width * LARGEST_SQUARE) "px" } role="img" aria-label={ "The slice " (place(corner)) } {
                    @for own in excerpt.squares(torus, corner) { (square(own)) }
                }
                @if dimensions.len() > 2 { figcaption { "(" (place(corner)) ")" } }
            } } }
        }
        (scale(&shades, "0", "hops", &farthest.to_string()))
    }
}
