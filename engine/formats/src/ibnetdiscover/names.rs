//! The names of hosts and switches, from the descriptions of their devices.

use std::collections::{HashMap, HashSet};

use rankwise_topology::hostlist::short_name;

use super::records::SwitchRecord;

/// What adapters say that were set up before their host had its name.
const STOCK_NAMES: [&str; 5] = ["localhost", "ubuntu", "debian", "linux", "unknown"];
/// In lower case, words of the descriptions that adapters leave the factory with.
const MAKERS: [&str; 5] = ["mellanox", "connectx", "nvidia", "qlogic", "bluefield"];

pub(super) enum Adapter {
    Host(String),
    /// Of some host, but which is unknown.
    Nameless,
    /// A switch's own engine for collectives.
    AggregationNode,
}

/// By identity.
pub(super) fn adapters(switches: &[SwitchRecord]) -> HashMap<&str, Adapter> {
    let ports = switches.iter().flat_map(|switch| &switch.ports);
    let described: HashMap<&str, &str> = ports
        .filter(|port| port.peer.starts_with("H-"))
        .map(|port| (&port.peer[..], port.description.trim()))
        .collect();
    // One host has no two devices of one name, so several hosts share this one. A bare host name
    // may well stand on each of its adapters.
    let mut seen = HashSet::new();
    let repeated = described.values().filter(|text| text.contains(' ') && !seen.insert(**text));
    let shared: HashSet<&str> = repeated.map(|text| first_word(text)).collect();
    let adapter = |description: &str| {
        let lower = description.to_ascii_lowercase();
        let name = first_word(description);
        let mut words = lower.split_whitespace();
        if lower.contains("aggregation node") {
            Adapter::AggregationNode
        } else if !is_plain(name)
            || shared.contains(name)
            || STOCK_NAMES.contains(&first_word(&lower))
            || words
                .any(|word| MAKERS.contains(&word.trim_end_matches(|c: char| !c.is_alphabetic())))
                && description.split_whitespace().count() > 2
        {
            Adapter::Nameless
        } else {
            Adapter::Host(name.into())
        }
    };
    described.into_iter().map(|(identity, description)| (identity, adapter(description))).collect()
}

fn first_word(description: &str) -> &str {
    short_name(description.split_whitespace().next().unwrap_or_default())
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 56
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// By switch: the name of a managed one, as in `MF0;leaf1:MSB7800/U1`, or that of a node name map.
/// The others, and those that share a name, go by their GUIDs.
pub(super) fn of_switches(switches: &[SwitchRecord]) -> Vec<String> {
    fn given(description: &str) -> &str {
        let managed = description.split_once(';').and_then(|(_, rest)| rest.split_once(':'));
        managed.map_or(description, |(name, _)| name).trim()
    }
    let mut counts: HashMap<&str, usize> = HashMap::new();
    switches.iter().for_each(|own| *counts.entry(given(&own.description)).or_default() += 1);
    let name = |own: &SwitchRecord| match given(&own.description) {
        name if is_plain(name) && counts[name] == 1 => name.into(),
        _ => format!("S-{}", own.identity.get(2..).unwrap_or_default().to_ascii_lowercase()),
    };
    switches.iter().map(name).collect()
}
