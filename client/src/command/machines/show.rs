//! A machine in words.

use rankwise::v1;
use rankwise::v1::network::Kind;
use rankwise_api::counted;

use crate::output::{headed_table, table};

/// The most tori listed.
const MAX_TORI: usize = 20;
const MAX_HOSTLIST_LENGTH: usize = 60;
const ELLIPSIS: &str = "...";

pub(super) fn machine(stored: &v1::StoredMachine) -> String {
    let described = stored.machine.clone().unwrap_or_default();
    let version = if stored.version > 0 { format!("@{}", stored.version) } else { String::new() };
    let mut parts = vec![format!("{}{version}: {}", stored.name, stored.summary)];
    if stored.node_count > 1
        && let Some(given) = &described.network
    {
        parts.extend(given.kind.as_ref().map(|kind| network(kind, stored)));
    }
    let speeds = rankwise_report::speeds(&described);
    if !speeds.is_empty() {
        let rows: Vec<_> =
            speeds.into_iter().map(|[what, speed]| [format!("  {what}"), speed]).collect();
        parts.push(format!("Cables and speeds:\n{}", table(&rows)));
    }
    parts.extend(stored.node_types.iter().map(|kind| node_type(kind, stored.node_types.len() > 1)));
    parts.extend(described.rule_set.map(|name| format!("Its jobs use the rule set {name}.")));
    if is_cut(stored) {
        parts.push(
            "Long lists are cut here. --host HOST says where one host is, and --json gives everything.".into(),
        );
    }
    parts.join("\n\n")
}

pub(super) fn host(host: &v1::HostDescription) -> String {
    let inside = host.node_type.as_ref().map(inside).unwrap_or_default();
    format!("{}\n\nIt has {inside}", table(&rankwise_report::host_rows(host)))
}

fn is_cut(stored: &v1::StoredMachine) -> bool {
    let is_long = |hosts: &str| short(hosts).ends_with(ELLIPSIS);
    let kind = stored.machine.as_ref().and_then(|own| own.network.as_ref()?.kind.as_ref());
    let tori = if let Some(Kind::Tori(tori)) = kind { &tori.islands[..] } else { &[] };
    tori.len() > MAX_TORI
        || tori.iter().any(|island| is_long(&hosts_of(island)))
        || stored.node_types.iter().any(|kind| is_long(&kind.hosts))
}

fn hosts_of(island: &v1::TorusIsland) -> String {
    island.regions.iter().map(|region| region.hosts.as_str()).collect::<Vec<_>>().join(",")
}

fn levels(levels: impl Iterator<Item = [String; 3]>) -> String {
    headed_table(
        ["  LEVEL", "COUNT", "DISTANCE"],
        levels.map(|[name, count, cost]| [format!("  {name}"), count, cost]),
    )
}

fn torus(torus: &v1::Torus) -> String {
    let side = |(at, extent): (usize, &u32)| {
        format!("{extent}{}", if torus.wrap.get(at) == Some(&false) { " (open)" } else { "" })
    };
    format!(
        "{}, at {} a hop",
        torus.dims.iter().enumerate().map(side).collect::<Vec<_>>().join(" x "),
        torus.hop_cost()
    )
}

fn network(kind: &Kind, stored: &v1::StoredMachine) -> String {
    match kind {
        Kind::Torus(only) => format!("Network: {}", torus(only)),
        Kind::Tree(tree) => {
            let row = |members: &mut u32, level: &v1::Level| {
                *members *= level.count;
                Some([level.name.clone(), members.to_string(), level.cost().to_string()])
            };
            format!(
                "Network, with the distance between two members of a level:\n{}",
                levels(tree.levels.iter().scan(1, row))
            )
        }
        Kind::SwitchGraph(graph) => {
            let (leaf, all) = if graph.blocks {
                ("block", "Blocks and their groups")
            } else {
                ("leaf", "Switches")
            };
            let row = |(level, own): (usize, &v1::SwitchLevel)| {
                let most = if own.most_cost > own.least_cost {
                    format!(" to {}", own.most_cost)
                } else {
                    String::new()
                };
                let name = if level == 0 { leaf.into() } else { level.to_string() };
                [name, own.count.to_string(), format!("{}{most}", own.least_cost)]
            };
            let table = levels(stored.switch_levels.iter().enumerate().rev().map(row));
            format!("{all}, with the distance between two nodes that meet at one:\n{table}")
        }
        Kind::Tori(tori) => {
            let row = |island: &v1::TorusIsland| {
                [
                    format!("  {}", island.name.escape_debug()),
                    island.torus.as_ref().map(torus).unwrap_or_default(),
                    short(&hosts_of(island)),
                ]
            };
            let more = tori.islands.len().checked_sub(MAX_TORI).filter(|&more| more > 0);
            let table = headed_table(
                ["  NAME", "SHAPE", "HOSTS"],
                tori.islands.iter().take(MAX_TORI).map(row),
            );
            format!(
                "Tori, with the dimension that varies fastest last. A job uses one:\n{table}{}",
                more.map_or(String::new(), |more| format!("\n  and {more} more"))
            )
        }
    }
}

fn short(hosts: &str) -> String {
    let hosts = hosts.split_whitespace().collect::<Vec<_>>().join(",");
    if hosts.len() > MAX_HOSTLIST_LENGTH {
        format!("{}{ELLIPSIS}", &hosts[..hosts.floor_char_boundary(MAX_HOSTLIST_LENGTH)])
    } else {
        hosts
    }
}

fn node_type(kind: &v1::NodeSummary, has_others: bool) -> String {
    let hosts = match (kind.hosts.as_str(), has_others) {
        ("", false) => String::new(),
        ("", true) => " (all not named below)".into(),
        (hosts, _) => format!(" ({})", short(hosts)),
    };
    format!("{}{hosts}: {}", counted(kind.node_count as usize, "node"), inside(kind))
}

fn inside(kind: &v1::NodeSummary) -> String {
    let mut text = rankwise_report::node_in_words(kind);
    if kind.cores > 1 {
        let row = |level: &v1::Level| {
            [level.name.clone(), level.count.to_string(), level.cost().to_string()]
        };
        text += &format!("\n{}", levels(kind.levels.iter().map(row)));
    }
    if !kind.gpus.is_empty() {
        let headings = rankwise_report::GPU_HEADINGS.map(str::to_uppercase);
        let gpus = headed_table(
            headings.each_ref().map(String::as_str),
            rankwise_report::gpu_rows(kind).into_iter(),
        );
        text.extend(gpus.lines().map(|line| format!("\n  {line}")));
    }
    text.extend(rankwise_report::other_nics(kind).map(|others| format!("\n  {others}")));
    text
}
