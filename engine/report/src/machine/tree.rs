//! Switches and nodes as a diagram, level under level.

use std::collections::HashMap;

use maud::{Markup, html};
use rankwise_proto::v1;
use rankwise_topology::hostlist::Hostlist;
use rankwise_topology::{Cabling, Hierarchy, Machine, NodeId};

use crate::chart::{BLUE, GREY, share};
use crate::page::section;
use crate::words::{count, counted};

const MAX_IN_A_ROW: usize = 160;
const MAX_ROWS: usize = 12;
const MAX_EDGES: usize = 4096;
const ROW_HEIGHT: usize = 76;

struct Vertex {
    /// From 0 to 1.
    x: f64,
    name: String,
    remark: String,
    /// Each by row and place.
    below: Vec<(usize, usize)>,
}

struct Row {
    name: String,
    remark: String,
    vertices: Vec<Vertex>,
    are_nodes: bool,
}

pub(super) fn clipped(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        text.into()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

fn middle(at: usize, of: usize) -> f64 {
    (at as f64 + 0.5) / of as f64
}

/// Where a level has too many members, only those below the first few of the level above are drawn.
pub(super) fn regular(machine: &Machine, tree: &Hierarchy) -> Markup {
    let top = Vertex { x: 0.5, name: String::new(), remark: "the top".into(), below: Vec::new() };
    let mut rows = vec![Row {
        name: "top".into(),
        remark: String::new(),
        vertices: vec![top],
        are_nodes: false,
    }];
    let mut is_cut = false;
    for (depth, level) in tree.levels().iter().enumerate() {
        let each = level.count as usize;
        let span = tree.span(depth);
        let are_nodes = depth + 1 == tree.levels().len();
        let above = &mut rows[depth].vertices;
        let all = (tree.leaves() / span) as usize;
        let shown = if all <= MAX_IN_A_ROW {
            all
        } else {
            (above.len() * each).min((64 / each).max(1) * each).min(MAX_IN_A_ROW)
        };
        is_cut |= shown < all;
        (0..shown).for_each(|at| above[at / each].below.push((depth + 1, at)));
        let vertex = |at: usize| {
            let [first, last] = [at as u32 * span, (at as u32 + 1) * span - 1]
                .map(|node| machine.host_name(NodeId(node)));
            let (name, remark) = if are_nodes {
                (first, String::new())
            } else {
                (format!("{} {at}", level.name), format!("{first} to {last}"))
            };
            Vertex { x: middle(at, shown), name, remark, below: Vec::new() }
        };
        let number = if shown < all {
            format!("{shown} of {}", count(all as u32))
        } else {
            count(all as u32)
        };
        rows.push(Row {
            name: level.name.clone(),
            remark: format!("{number}, cost {}", level.cost),
            vertices: (0..shown).map(vertex).collect(),
            are_nodes,
        });
    }
    let cut = if is_cut { " Of a long row, only the first part is drawn." } else { "" };
    let (title, top) = match machine.cabling() {
        Cabling::Dragonfly { .. } => (
            "The dragonfly",
            " The top is no switch: each two groups are linked, and so are each two routers of a group.",
        ),
        _ => ("The tree", ""),
    };
    section(
        title,
        &format!(
            "A level's cost is the distance between two nodes that first differ there.{top}{cut}"
        ),
        diagram(&rows),
    )
}

/// A switch stands one row above its highest child.
pub(super) fn switches(graph: &v1::SwitchGraph) -> Markup {
    let index: HashMap<&str, usize> =
        graph.switches.iter().zip(0..).map(|(switch, at)| (switch.name.as_str(), at)).collect();
    let children = |switch: &v1::Switch| {
        Hostlist::of_labels(&switch.switches).map_or(Vec::new(), |list| {
            list.hosts().filter_map(|name| index.get(&*name).copied()).collect()
        })
    };
    let children: Vec<Vec<usize>> = graph.switches.iter().map(children).collect();
    let mut place = vec![None::<(usize, usize)>; children.len()];
    let mut rows = Vec::<Row>::new();
    let mut height = vec![usize::MAX; children.len()];
    let mut is_cut = false;
    for row in 0..MAX_ROWS {
        let is_next = |&at: &usize| {
            height[at] == usize::MAX && children[at].iter().all(|&child| height[child] < row)
        };
        let members: Vec<usize> = (0..children.len()).filter(is_next).collect();
        members.iter().for_each(|&at| height[at] = row);
        let drawn =
            |at: usize| children[at].iter().filter_map(|&child| place[child]).collect::<Vec<_>>();
        let mean = |below: &[(usize, usize)]| {
            below.iter().map(|&(row, at)| rows[row].vertices[at].x).sum::<f64>()
                / below.len().max(1) as f64
        };
        let mut shown: Vec<_> = members
            .iter()
            .map(|&at| (at, drawn(at)))
            .filter(|own| row == 0 || !own.1.is_empty())
            .take(MAX_IN_A_ROW)
            .collect();
        shown.sort_by(|a, b| mean(&a.1).total_cmp(&mean(&b.1)));
        // Switches with the same children would lie on each other.
        let is_spread = shown
            .windows(2)
            .all(|pair| mean(&pair[1].1) - mean(&pair[0].1) > 0.5 / shown.len() as f64)
            && row > 0;
        let vertex = |(nth, (at, below)): (usize, &(usize, Vec<_>))| {
            let v1::Switch { name, nodes, .. } = &graph.switches[*at];
            let held = Hostlist::parse(nodes)
                .ok()
                .filter(|list| list.count() > 0)
                .map(|list| format!("{}: {}", counted(list.count(), "node"), clipped(nodes, 200)));
            Vertex {
                x: if is_spread { mean(below) } else { middle(nth, shown.len()) },
                // What joins blocks has only a made-up name.
                name: if graph.blocks && row > 0 { String::new() } else { name.clone() },
                remark: held.unwrap_or_default(),
                below: below.clone(),
            }
        };
        let vertices: Vec<_> = shown.iter().enumerate().map(vertex).collect();
        shown.iter().enumerate().for_each(|(nth, own)| place[own.0] = Some((row, nth)));
        is_cut |= vertices.len() < members.len();
        if vertices.is_empty() {
            break;
        }
        let number = if vertices.len() < members.len() {
            format!("{} of {}", vertices.len(), count(members.len() as u32))
        } else {
            count(members.len() as u32)
        };
        let name = if row > 0 {
            format!("level {row}")
        } else if graph.blocks {
            "blocks".into()
        } else {
            "leaves".into()
        };
        rows.push(Row { name, remark: number, vertices, are_nodes: false });
    }
    let last = rows.len().saturating_sub(1);
    rows.reverse();
    rows.iter_mut()
        .flat_map(|row| &mut row.vertices)
        .flat_map(|vertex| &mut vertex.below)
        .for_each(|(row, _)| *row = last - *row);
    let cut = if is_cut || height.contains(&usize::MAX) {
        " Only a part of the network is drawn."
    } else {
        ""
    };
    let leaves = graph.switches.iter().filter(|switch| !switch.nodes.is_empty()).take(MAX_IN_A_ROW);
    let row =
        |switch: &v1::Switch| [html! { (switch.name) }, html! { (clipped(&switch.nodes, 400)) }];
    let body = html! { (diagram(&rows)) details { summary { "The nodes under each" } (crate::page::table("The nodes under each", [if graph.blocks { "Block" } else { "Switch" }, "Nodes"], leaves.map(row))) } };
    section(
        if graph.blocks { "The blocks" } else { "The switches" },
        &format!("Nodes hang from the lowest row.{cut}"),
        body,
    )
}

fn diagram(rows: &[Row]) -> Markup {
    let y = |row: usize| 22 + row * ROW_HEIGHT;
    let vertices = || {
        rows.iter()
            .enumerate()
            .flat_map(|(at, row)| row.vertices.iter().map(move |vertex| (at, row, vertex)))
    };
    let edges = vertices().flat_map(|(at, _, vertex)| {
        vertex
            .below
            .iter()
            .map(move |&(row, nth)| ((vertex.x, at), (rows[row].vertices[nth].x, row)))
    });
    let label = rows
        .iter()
        .map(|row| format!("{}: {}", row.name, row.remark))
        .collect::<Vec<_>>()
        .join("; ");
    html! { div.scroll role="region" aria-label="The network" tabindex="0" { figure.wide style="padding:0 1rem 0 9.5rem" {
        svg width="100%" height=(y(rows.len()) - 44) role="img" aria-label=(label) {
            @for ((x1, from), (x2, to)) in edges.take(MAX_EDGES) { line x1=(share(x1)) y1=(y(from)) x2=(share(x2)) y2=(y(to)) stroke=(GREY) stroke-opacity="0.7" {} }
            @for (at, row) in rows.iter().enumerate() {
                text x="-150" y=(y(at)) style="fill:#17212b;font-weight:600" { (clipped(&row.name, 18)) }
                text x="-150" y=(y(at) + 16) { (row.remark) }
            }
            @for (at, row, vertex) in vertices() {
                @let many = row.vertices.len();
                circle cx=(share(vertex.x)) cy=(y(at)) r=((300 / many).clamp(2, 8)) fill=(if row.are_nodes { "#56b4e9" } else { BLUE }) {
                    title { (vertex.name) @if !vertex.remark.is_empty() { " " (vertex.remark) } }
                }
                @if many <= 8 || std::ptr::eq(vertex, &row.vertices[0]) || std::ptr::eq(vertex, &row.vertices[many - 1]) {
                    text x=(share(vertex.x)) y=(y(at) + 23) text-anchor="middle" stroke="#fff" stroke-width="4" paint-order="stroke" { (clipped(&vertex.name, 12)) }
                }
            }
        }
    } } }
}
