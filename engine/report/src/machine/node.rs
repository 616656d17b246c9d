//! A node's cores.

use maud::{Markup, Render, html};
use rankwise_proto::v1;
use rankwise_topology::{CoreId, Node, counted};

use crate::page::table;
use crate::words::count;

const MAX_DRAWN_CORES: usize = 512;

/// Such as "2 packages, 64 cores, 128 CPUs; 2 cores reserved (0,32)".
pub fn node_in_words(kind: &v1::NodeSummary) -> String {
    let parts = [
        (kind.packages, "package"),
        (kind.numa_nodes, "NUMA node"),
        (kind.l3_caches, "L3 cache"),
        (Some(kind.cores), "core"),
        (Some(kind.cpus), "CPU"),
    ];
    let known = parts.into_iter().filter_map(|(count, what)| Some(counted(count? as usize, what)));
    let mut text = known.collect::<Vec<_>>().join(", ");
    if kind.reserved_cores > 0 {
        text += &format!("; {} reserved", counted(kind.reserved_cores as usize, "core"));
    }
    // An older daemon does not say which.
    if !kind.reserved.is_empty() {
        text += &format!(" ({})", kind.reserved);
    }
    if !kind.has_os_numbers && kind.cpus > 1 {
        text += "; OS numbers not known";
    }
    text
}

/// A box for each member of each level, and then the levels as a table.
pub(super) fn drawn(node: &Node) -> Markup {
    let cores: Vec<CoreId> = (0..node.core_count()).map(CoreId).collect();
    let row = |level: usize| {
        let sizes: Vec<usize> = members(node, level, &cores).map(<[_]>::len).collect();
        let [least, most] =
            [sizes.iter().min(), sizes.iter().max()].map(|size| *size.unwrap_or(&0));
        let each = if least < most { format!("{least} to {most}") } else { most.to_string() };
        let own = &node.levels()[level];
        [own.name.render(), count(sizes.len() as u32).render(), each.render(), own.cost.render()]
    };
    html! {
        @if cores.len() <= MAX_DRAWN_CORES {
            div.inside aria-hidden="true" { (boxes(node, 0, &cores)) }
            @if !node.reserved().is_empty() { p.note { "A hollow square is a reserved core, which no job gets." } }
        } @else {
            p.note { "A node of more than " (MAX_DRAWN_CORES) " cores is not drawn." }
        }
        @if cores.len() > 1 {
            (table("Levels", ["Level", "#In a node", "#Cores in each", "#Distance"], (0..node.levels().len()).map(row)))
        }
    }
}

fn members<'a>(
    node: &'a Node,
    level: usize,
    cores: &'a [CoreId],
) -> impl Iterator<Item = &'a [CoreId]> {
    cores.chunk_by(move |&a, &b| node.member(level, a) == node.member(level, b))
}

fn boxes(node: &Node, level: usize, cores: &[CoreId]) -> Markup {
    if level + 1 >= node.levels().len() {
        return html! { @for core in cores { i.reserved[node.reserved().contains(core)] {} } };
    }
    html! { @for own in members(node, level, cores) { div {
        small { (node.levels()[level].name) " " (node.member(level, own[0])) }
        (boxes(node, level + 1, own))
    } } }
}
