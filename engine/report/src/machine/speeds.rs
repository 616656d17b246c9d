//! A machine's cables and speeds, in words.

use rankwise_proto::v1;
use rankwise_proto::v1::network::Kind;

use crate::words::counted;

/// Such as "12.5 GB/s", or "3.2 to 25 GB/s". `None` if there are none.
fn range(speeds: impl IntoIterator<Item = f64>) -> Option<String> {
    let rounded = speeds.into_iter().map(|speed| format!("{speed:.3e}").parse().unwrap_or(speed));
    let (least, most) =
        rounded.map(|own: f64| (own, own)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    Some(if least < most { format!("{least} to {most} GB/s") } else { format!("{most} GB/s") })
}

fn cables(count: Option<u32>, speed: Option<f64>) -> String {
    let each = range(speed).map_or(String::new(), |speed| format!(" of {speed}"));
    counted(count.unwrap_or(1), "cable") + &each
}

/// What each row is about, and its figure. It is empty for a machine that says nothing of either.
pub fn speeds(machine: &v1::Machine) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    let mut add =
        |what: &str, figure: Option<String>| rows.extend(figure.map(|own| [what.into(), own]));
    let word = |given: &str| (!given.is_empty()).then(|| given.to_ascii_lowercase());
    let nodes = || machine.node.iter().chain(machine.node_types.iter().flat_map(|own| &own.node));
    add("NIC of a node", range(nodes().filter_map(|node| node.nic_speed)));
    add("memory of a node", range(nodes().filter_map(|node| node.memory_speed)));
    let network = machine.network.as_ref();
    if let Some(own) = network.and_then(|network| network.dragonfly.as_ref()) {
        add("between two routers of a group", Some(cables(own.local_cables, own.link_speed)));
        add("between two groups", Some(cables(own.global_cables, own.link_speed)));
        add("routing", word(&own.routing).or(Some("minimal".into())));
    }
    match network.and_then(|network| network.kind.as_ref()) {
        Some(Kind::Torus(torus)) => {
            add("link", range(torus.link_speed));
            add("ties", word(&torus.ties));
        }
        Some(Kind::Tori(tori)) => {
            add(
                "link",
                range(tori.islands.iter().filter_map(|own| own.torus.as_ref()?.link_speed)),
            );
        }
        Some(Kind::Tree(tree)) => {
            for level in
                tree.levels.iter().filter(|own| own.uplinks.is_some() || own.link_speed.is_some())
            {
                add(
                    &format!("up from each {}", level.name),
                    Some(cables(level.uplinks, level.link_speed)),
                );
            }
            add("routing", word(&tree.routing));
        }
        Some(Kind::SwitchGraph(graph)) => {
            for (what, is_leaf) in
                [("from a node to a switch", true), ("between two switches", false)]
            {
                let switches = graph.switches.iter().filter(|own| own.nodes.is_empty() != is_leaf);
                add(what, range(switches.flat_map(totals)));
            }
            if let Some(own) = &graph.groups {
                add("between two groups", Some(cables(own.global_cables, own.link_speed)));
                add("routing", word(&own.routing));
            }
        }
        None => {}
    }
    rows
}

/// The speeds of all the cables to one member, for each kind of member.
fn totals(switch: &v1::Switch) -> impl Iterator<Item = f64> {
    let others = switch.other_cables.iter();
    let others =
        others.map(|own| (own.cables.or(switch.cables), own.link_speed.or(switch.link_speed)));
    let all = others.chain([(switch.cables, switch.link_speed)]);
    all.filter_map(|(count, speed)| Some(f64::from(count.unwrap_or(1)) * speed?))
}
