//! Switches and nodes as a diagram, level under level.

use std::collections::HashMap;

use maud::{Markup, Render, html};
use rankwise_proto::v1;
use rankwise_topology::hostlist::Hostlist;
use rankwise_topology::{Cabling, Hierarchy, Machine, NodeId, SwitchGraph};

use super::diagram::{Row, Vertex, diagram};
use crate::address::Address;
use crate::lists::{folded, paged};
use crate::page::{section, table};
use crate::words::{count, counted};

const MAX_IN_A_ROW: usize = 160;
const MAX_ROWS: usize = 12;
const SWITCHES_PER_PAGE: usize = 50;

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
    let cut = if is_cut {
        " Of a long row, only the first part is drawn; the field above finds any host."
    } else {
        ""
    };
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
pub(super) fn switches(
    graph: &v1::SwitchGraph,
    built: &SwitchGraph,
    levels: &[v1::SwitchLevel],
    address: &Address,
) -> Markup {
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
                .map(|list| counted(list.count(), "node"));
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
        let cost = levels.get(row).map_or(String::new(), |level| {
            match level.least_cost < level.most_cost {
                true => format!(", cost {} to {}", level.least_cost, level.most_cost),
                false => format!(", cost {}", level.least_cost),
            }
        });
        rows.push(Row { name, remark: number + &cost, vertices, are_nodes: false });
    }
    let last = rows.len().saturating_sub(1);
    rows.reverse();
    rows.iter_mut()
        .flat_map(|row| &mut row.vertices)
        .flat_map(|vertex| &mut vertex.below)
        .for_each(|(row, _)| *row = last - *row);
    let cut = if is_cut || height.contains(&usize::MAX) {
        " Only a part of the network is drawn; the table lists all of it."
    } else {
        ""
    };
    section(
        if graph.blocks { "The blocks" } else { "The switches" },
        &format!(
            "Nodes hang from the lowest row. A cost is the distance between two nodes that first meet \
             there.{cut}"
        ),
        html! { (diagram(&rows)) (members(graph, built, address)) },
    )
}

/// What each switch holds, with the leaves first.
fn members(graph: &v1::SwitchGraph, built: &SwitchGraph, address: &Address) -> Markup {
    let logical = built.logical_switches().iter();
    let costs: HashMap<&String, f64> =
        logical.flat_map(|own| own.names.iter().map(|name| (name, own.cost))).collect();
    let mut listed: Vec<&v1::Switch> =
        graph.switches.iter().filter(|switch| !graph.blocks || !switch.nodes.is_empty()).collect();
    listed.sort_by_key(|switch| switch.nodes.is_empty());
    let row = |switch: &&v1::Switch| {
        let held = if switch.nodes.is_empty() { &switch.switches } else { &switch.nodes };
        let cost = costs.get(&switch.name).map_or("–".into(), f64::to_string);
        [switch.name.render(), cost.render(), folded(held)]
    };
    let headings = [if graph.blocks { "Block" } else { "Switch" }, "#Cost", "Holds"];
    paged(address, "switches", (&listed, SWITCHES_PER_PAGE), |page| {
        table("What each holds", headings, page.iter().map(row))
    })
}
