//! Rows of switches or nodes with the links between them, as SVG.

use maud::{Markup, html};

use crate::chart::{BLUE, GREY, share};
use crate::words::count;

const MAX_EDGES: usize = 4096;
const ROW_HEIGHT: usize = 76;
const MAX_LABELS: usize = 8;
const MAX_LABEL_LENGTH: usize = 20;
/// About as many as fit side by side.
const ROW_CHARACTERS: usize = 96;

pub(super) struct Vertex {
    /// From 0 to 1.
    pub(super) x: f64,
    pub(super) name: String,
    pub(super) remark: String,
    /// Each by row and place.
    pub(super) below: Vec<(usize, usize)>,
}

pub(super) struct Row {
    pub(super) name: String,
    pub(super) remark: String,
    pub(super) vertices: Vec<Vertex>,
    pub(super) are_nodes: bool,
}

pub(super) fn diagram(rows: &[Row]) -> Markup {
    let y = |row: usize| 22 + row * ROW_HEIGHT;
    let vertices = || {
        rows.iter()
            .enumerate()
            .flat_map(|(at, row)| row.vertices.iter().map(move |vertex| (at, row, vertex)))
    };
    let edges: Vec<_> = vertices()
        .flat_map(|(at, _, vertex)| {
            vertex
                .below
                .iter()
                .map(move |&(row, nth)| ((vertex.x, at), (rows[row].vertices[nth].x, row)))
        })
        .collect();
    let label = rows
        .iter()
        .map(|row| format!("{}: {}", row.name, row.remark))
        .collect::<Vec<_>>()
        .join("; ");
    html! { div.scroll role="region" aria-label="The network" tabindex="0" { figure.wide style="padding:0 1rem 0 9.5rem" {
        svg width="100%" height=(y(rows.len()) - 44) role="img" aria-label=(label) {
            @for &((x1, from), (x2, to)) in edges.iter().take(MAX_EDGES) { line x1=(share(x1)) y1=(y(from)) x2=(share(x2)) y2=(y(to)) stroke=(GREY) stroke-opacity="0.7" {} }
            @for (at, row) in rows.iter().enumerate() {
                text x="-150" y=(y(at)) style="fill:#17212b;font-weight:600" { (cut_in_middle(&row.name, 18)) }
                text x="-150" y=(y(at) + 16) { (row.remark) }
            }
            @for (at, row, vertex) in vertices() {
                @let many = row.vertices.len();
                circle cx=(share(vertex.x)) cy=(y(at)) r=((300 / many).clamp(2, 8)) fill=(if row.are_nodes { "#56b4e9" } else { BLUE }) {
                    title { (vertex.name) @if !vertex.remark.is_empty() { " " (vertex.remark) } }
                }
            }
            @for (at, row) in rows.iter().enumerate() { @for (x, label) in labels(&row.vertices) {
                text x=(share(x)) y=(y(at) + 23) text-anchor=(anchor(x)) stroke="#fff" stroke-width="4" paint-order="stroke" { (label) }
            } }
        }
    } }
    @if edges.len() > MAX_EDGES { p.note { "Only " (count(MAX_EDGES as u32)) " of the " (count(edges.len() as u32)) " links are drawn." } } }
}

/// A label near an edge must not reach beyond it.
fn anchor(x: f64) -> &'static str {
    match x {
        ..0.05 => "start",
        0.95.. => "end",
        _ => "middle",
    }
}

/// With its place in the row. Of a long row, only the two ends get one.
fn labels(vertices: &[Vertex]) -> Vec<(f64, String)> {
    let labelled: Vec<&Vertex> = match vertices {
        [first, .., last] if vertices.len() > MAX_LABELS => vec![first, last],
        all => all.iter().collect(),
    };
    let names: Vec<&str> = labelled.iter().map(|vertex| vertex.name.as_str()).collect();
    let room = (ROW_CHARACTERS / names.len().max(1)).min(MAX_LABEL_LENGTH);
    labelled.iter().map(|vertex| vertex.x).zip(shortened(&names, room)).collect()
}

/// Cuts names to about `room` characters. What they all start or end with goes first.
fn shortened(names: &[&str], room: usize) -> Vec<String> {
    let letters: Vec<Vec<char>> = names.iter().map(|name| name.chars().collect()).collect();
    let shortest = letters.iter().map(Vec::len).min().unwrap_or(0);
    let agree = |letter: &dyn Fn(&[char]) -> char| {
        letters.iter().all(|own| letter(own) == letter(&letters[0]))
    };
    let start = (0..shortest).take_while(|&at| agree(&|own| own[at])).count();
    let end = (0..shortest - start).take_while(|&at| agree(&|own| own[own.len() - 1 - at])).count();
    let shorten = |own: &Vec<char>| {
        let excess = if names.len() > 1 { own.len().saturating_sub(room) } else { 0 };
        let from_start = excess.min(start);
        let from_end = (excess - from_start).min(end);
        let kept: String = own[from_start..own.len() - from_end].iter().collect();
        let mark = |cut: usize| if cut > 0 { "…" } else { "" };
        format!("{}{}{}", mark(from_start), cut_in_middle(&kept, room), mark(from_end))
    };
    letters.iter().map(shorten).collect()
}

fn cut_in_middle(text: &str, room: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= room {
        return text.into();
    }
    letters[..room / 2].iter().chain(&['…']).chain(&letters[letters.len() - room / 2..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_keeps_the_part_that_differs() {
        assert_eq!(shortened(&["leaf1", "leaf2"], 6), ["leaf1", "leaf2"]);
        assert_eq!(shortened(&["hall-a-leaf01", "hall-a-leaf02"], 6), ["…leaf01", "…leaf02"]);
        assert_eq!(shortened(&["hall-r1-leaf.ib", "hall-r2-leaf.ib"], 6), ["…1-leaf…", "…2-leaf…"]);
        assert_eq!(shortened(&["r1-leafswitch-a", "r2-leafswitch-b"], 6), ["…1-l…h-a", "…2-l…h-b"]);
        assert_eq!(shortened(&["the-only-spine"], 6), ["the…ine"]);
    }
}
