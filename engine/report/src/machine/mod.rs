//! One machine, and the list of them.

pub(crate) mod devices;
mod diagram;
mod host;
mod node;
mod speeds;
mod torus;
mod tree;

pub use host::host_rows;
use maud::{Markup, Render, html};
pub use node::node_in_words;
use rankwise_proto::v1;
use rankwise_topology::{Cluster, Network};
pub use speeds::speeds;

use crate::address::{Address, in_url};
use crate::forms::text_field;
use crate::lists::{folded, paged};
use crate::page::{Page, alert, empty, facts, section, table, tiles};
use crate::versions::{Versions, documents};
use crate::words::{count, counted};

const ROOT: &str = "/ui/machines";
const TORI_PER_PAGE: usize = 8;
const NODE_TYPES_PER_PAGE: usize = 12;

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

/// All that a machine's page shows.
pub struct MachineView<'a> {
    pub address: &'a Address,
    pub stored: &'a v1::StoredMachine,
    pub cluster: &'a Cluster,
    /// The host that the address names, or why it was not found.
    pub host: Option<Result<v1::HostDescription, String>>,
    pub versions: &'a Versions,
}

impl MachineView<'_> {
    pub fn page(&self) -> Page {
        let stored = self.stored;
        let description = stored.machine.as_ref();
        let cores =
            stored.node_types.iter().map(|kind| f64::from(kind.node_count) * f64::from(kind.cores));
        let speeds = description.map(speeds).unwrap_or_default();
        let pinned = match stored.version {
            0 => stored.name.clone(),
            version => format!("{}@{version}", stored.name),
        };
        let node_type = |kind: &v1::NodeSummary| {
            html! {
                p { strong { (counted(kind.node_count, "node")) } ", each with " (node_in_words(kind)) "." }
                @if !kind.hosts.is_empty() { div.note { (folded(&kind.hosts)) } }
                (self.inside(kind))
            }
        };
        let node_types =
            paged(self.address, "types", (&stored.node_types, NODE_TYPES_PER_PAGE), |kinds| {
                html! { @for kind in kinds { (node_type(kind)) } }
            });
        let body = html! {
            p.lead {
                @if stored.version > 0 { "Version " (stored.version) ": " } (stored.summary) ". "
                @if let Some(name) = description.and_then(|machine| machine.rule_set.as_ref()) {
                    "Its jobs use the rule set " a href={ "/ui/rule-sets/" (in_url(name)) } { (name) } ". "
                }
                a href={ "/ui/place?machine=" (in_url(&pinned)) } { "Try a placement on it." }
            }
            (self.versions.notice(ROOT, stored.version))
            (tiles(&[
                ("Nodes", count(stored.node_count), counted(stored.node_types.len() as u32, "type")),
                ("Cores", count(cores.sum::<f64>()), format!("up to {} in a node", count(stored.cores_per_node))),
                ("Islands", count(stored.island_count), "a job stays within one".into()),
            ]))
            div #host { (section("Where is a host?", "", self.host())) }
            (self.network())
            @if !speeds.is_empty() {
                (section(
                    "Cables and speeds",
                    "Speeds hold in each direction. What has no speed limits nothing.",
                    table("Speeds", ["Part", "Figure"], speeds.iter().map(|row| row.each_ref().map(Render::render))),
                ))
            }
            (section("Inside a node", "", node_types))
            (self.versions.history(ROOT, stored.version, self.address))
        };
        Page::new(ROOT, &stored.name, body)
    }

    fn host(&self) -> Markup {
        let example = self.cluster.hosts_from(0).next().unwrap_or_default();
        html! {
            form.inline method="get" action={ (self.address.path()) "#host" } {
                (text_field(self.address, "Host", "host", &format!("Such as {example}.")))
                (text_field(self.address, "Distance to", "to", "A second host, if you like."))
                button { "Show" }
            }
            @match &self.host {
                None => {}
                Some(Err(cause)) => (alert(cause)),
                Some(Ok(host)) => {
                    (facts(host_rows(host).iter().map(|[name, value]| (name.as_str(), folded(value)))))
                    @if let Some(kind) = &host.node_type {
                        p { "It has " (node_in_words(kind)) "." }
                        (self.inside(kind))
                    }
                }
            }
        }
    }

    fn inside(&self, kind: &v1::NodeSummary) -> Markup {
        let others = self.stored.machine.as_ref().map_or(&[][..], |machine| &machine.node_types);
        // The usual type comes first, and has no hostlist.
        let at = others.iter().rposition(|own| own.hosts == kind.hosts).map_or(0, |at| at + 1);
        html! { (node::drawn(&self.cluster.node_types()[at])) (devices::drawn(kind)) }
    }

    fn network(&self) -> Markup {
        let first = &self.cluster.parts()[0];
        let given = self
            .stored
            .machine
            .as_ref()
            .and_then(|machine| machine.network.as_ref()?.kind.as_ref());
        match (first.network(), given) {
            (Network::Switches(graph), Some(v1::network::Kind::SwitchGraph(given))) => {
                tree::switches(given, graph, &self.stored.switch_levels, self.address)
            }
            (Network::Tree(levels), _) if levels.leaves() > 1 => tree::regular(first, levels),
            (Network::Torus(_), Some(v1::network::Kind::Tori(tori))) => self.tori(&tori.islands),
            (Network::Torus(_), _) => self.tori(&[]),
            _ => html! {},
        }
    }

    /// The torus with the chosen host comes first, and its hops are counted from that host.
    fn tori(&self, named: &[v1::TorusIsland]) -> Markup {
        let parts = self.cluster.parts();
        let host = self.host.as_ref().and_then(|found| found.as_ref().ok());
        let chosen = host.and_then(|host| self.cluster.locate(&host.host).ok());
        let others = (0..parts.len()).filter(|&at| chosen.is_none_or(|chosen| chosen.0 != at));
        let origins: Vec<_> =
            chosen.into_iter().chain(others.map(|at| (at, parts[at].hosts().node(0)))).collect();
        let body = paged(self.address, "tori", (&origins, TORI_PER_PAGE), |origins| {
            html! { @for &(at, origin) in origins {
                @if let Some(own) = named.get(at).filter(|own| !own.name.is_empty()) { h3 { (own.name) } }
                (torus::slices(&parts[at], origin))
            } }
        });
        section(torus::heading(parts), "", body)
    }
}
