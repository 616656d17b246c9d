//! One machine, and the list of them.

pub(crate) mod devices;
mod speeds;
mod torus;
mod tree;

use maud::{Markup, Render, html};
use rankwise_proto::v1;
use rankwise_topology::{Cluster, Network};
pub use speeds::speeds;

use crate::page::{Page, documents, empty, history, in_url, section, table, tiles};
use crate::words::{count, counted};

const ROOT: &str = "/ui/machines";
const MAX_PARTS: usize = 8;
const MAX_NODE_TYPES: usize = 12;
const MAX_CORES: u32 = 512;

pub fn machines(stored: &[v1::Version], presets: &[v1::StoredMachine]) -> Page {
    let preset = |own: &v1::StoredMachine| {
        [html! { a href={ (ROOT) "/" (in_url(&own.name)) } { (own.name) } }, own.summary.render()]
    };
    let list = match stored {
        [] => empty(
            html! { "No machine is stored. An admin adds one with " code { "rankwise machine import NAME /etc/slurm" } "." },
        ),
        _ => documents(ROOT, stored),
    };
    let body = html! {
        (section("Stored", "", list))
        (section("Presets", "Blue Gene/Q blocks, which need no upload.", table("Presets", ["Name", "Content"], presets.iter().map(preset))))
    };
    Page::new(ROOT, "Machines", body)
}

/// On a torus, hops are counted `from` a host, or from the first.
pub fn machine(
    stored: &v1::StoredMachine,
    cluster: &Cluster,
    from: &str,
    versions: &[v1::Version],
) -> Page {
    let description = stored.machine.as_ref();
    let cores: f64 = stored
        .node_types
        .iter()
        .map(|kind| f64::from(kind.node_count) * f64::from(kind.cores))
        .sum();
    let network = match (
        cluster.parts()[0].network(),
        description.and_then(|machine| machine.network.as_ref()?.kind.as_ref()),
    ) {
        (_, Some(v1::network::Kind::SwitchGraph(graph))) => tree::switches(graph),
        (Network::Tree(levels), _) if levels.leaves() == 1 => html! {},
        (Network::Tree(levels), _) => tree::regular(&cluster.parts()[0], levels),
        (Network::Switches(_), _) => html! {},
        (Network::Torus(_), _) => tori(cluster, from),
    };
    let speeds = description.map(speeds).unwrap_or_default();
    let body = html! {
        p.lead {
            @if stored.version > 0 { "Version " (stored.version) ": " } (stored.summary) ". "
            @if let Some(name) = description.and_then(|machine| machine.rule_set.as_ref()) {
                "Its jobs use the rule set " a href={ "/ui/rule-sets/" (in_url(name)) } { (name) } ". "
            }
            a href={ "/ui/place?machine=" (in_url(&stored.name)) } { "Try a placement on it." }
        }
        (tiles(&[
            ("Nodes", count(stored.node_count), counted(stored.node_types.len() as u32, "type")),
            ("Cores", count(cores), format!("up to {} in a node", count(stored.cores_per_node))),
            ("Islands", count(stored.island_count), "a job stays within one".into()),
        ]))
        (network)
        @if !speeds.is_empty() {
            (section(
                "Cables and speeds",
                "Speeds hold in each direction. What has no speed limits nothing.",
                table("Speeds", ["Part", "Figure"], speeds.iter().map(|row| row.each_ref().map(Render::render))),
            ))
        }
        (section("Inside a node", "", html! {
            @for kind in stored.node_types.iter().take(MAX_NODE_TYPES) { (inside(kind)) }
            @if stored.node_types.len() > MAX_NODE_TYPES { p.note { "The first " (MAX_NODE_TYPES) " types are shown." } }
        }))
        (history(ROOT, versions, stored.version))
    };
    Page::new(ROOT, &stored.name, body)
}

fn tori(cluster: &Cluster, from: &str) -> Markup {
    let origin = (!from.is_empty()).then(|| cluster.locate(from));
    let chosen = origin.as_ref().and_then(|found| found.as_ref().ok());
    // The part with the chosen host comes first, so that it is always among those shown.
    let others =
        (0..cluster.parts().len()).filter(|&at| chosen.is_none_or(|chosen| chosen.0 != at));
    let parts =
        chosen.map(|&(at, node)| (at, Some(node))).into_iter().chain(others.map(|at| (at, None)));
    let body = html! {
        form.inline method="get" { label { "Count hops from the host" input name="from" value=(from) placeholder=[cluster.hosts_from(0).next()]; } button { "Show" } }
        @if let Some(Err(error)) = &origin { p.alert role="alert" { (error) } }
        @for (at, origin) in parts.take(MAX_PARTS) { (torus::slices(&cluster.parts()[at], origin)) }
        @if cluster.parts().len() > MAX_PARTS { p.note { (MAX_PARTS) " of the " (cluster.parts().len()) " are shown." } }
    };
    section(torus::heading(cluster.parts()), "", body)
}

fn inside(kind: &v1::NodeSummary) -> Markup {
    let levels: Vec<_> =
        kind.levels.iter().map(|level| counted(level.count, &level.name)).collect();
    let outer = if kind.levels.len() > 1 { kind.levels[0].count.max(1) } else { 1 };
    // Uneven levels are not drawn as if they were even.
    let groups = if kind.cores.is_multiple_of(outer) { outer } else { 1 };
    html! {
        p { strong { (counted(kind.node_count, "node")) } ", each with " @if levels.is_empty() { "1 core" } @else { (levels.join(", ")) } " and " (counted(kind.cpus, "CPU")) " in all"
            @if kind.reserved_cores > 0 { "; " (kind.reserved_cores) " reserved" }
            @if !kind.hosts.is_empty() { " (" (tree::clipped(&kind.hosts, 120)) ")" }
        }
        @if kind.cores <= MAX_CORES { div.inside aria-hidden="true" { @for _ in 0..groups { div { @for _ in 0..kind.cores / groups { i {} } } } } }
        (devices::drawn(kind))
    }
}
