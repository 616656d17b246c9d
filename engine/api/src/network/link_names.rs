//! The ends of a link, as a person would name them.

use rankwise_proto::v1;
use rankwise_topology::{
    Hierarchy, LinkEnds, LinkId, Links, Machine, Network, NodeId, SwitchGraph,
};

/// With no bytes.
pub(crate) fn named(machine: &Machine, links: &Links, link: LinkId) -> v1::LinkLoad {
    let (src, dst, direction) = match (links.ends(link), machine.network()) {
        (LinkEnds::Torus { from, to, dimension, plus }, _) => {
            let direction = format!("{dimension}{}", if plus { '+' } else { '-' });
            (machine.host_name(from), machine.host_name(to), direction)
        }
        (LinkEnds::Tree { level, member, cable, up }, Network::Tree(tree)) => {
            let parent = level.checked_sub(1).map_or("root".into(), |above| {
                member_name(machine, tree, above, member / tree.levels()[level].count)
            });
            let cable = cable.map_or(String::new(), |cable| format!(" (cable {cable})"));
            vertical(member_name(machine, tree, level, member), parent + &cable, up)
        }
        (LinkEnds::Across { level, from, to }, network) => {
            let name = |member: Option<u32>| match (member, network) {
                (Some(member), Network::Tree(tree)) => member_name(machine, tree, level, member),
                (Some(member), Network::Switches(graph)) => switch_name(graph, member),
                _ if level == 0 => "other groups".into(),
                _ => "other routers".into(),
            };
            (name(from), name(to), "across".into())
        }
        (LinkEnds::Node { node, parent, up }, Network::Switches(graph)) => {
            vertical(machine.host_name(node), switch_name(graph, parent), up)
        }
        (LinkEnds::LogicalSwitch { logical_switch, parent, up }, Network::Switches(graph)) => {
            vertical(switch_name(graph, logical_switch), switch_name(graph, parent), up)
        }
        _ => unreachable!("the links are this machine's"),
    };
    v1::LinkLoad { src, dst, direction, cables: links.capacity(link).cables, ..Default::default() }
}

fn member_name(machine: &Machine, tree: &Hierarchy, level: usize, member: u32) -> String {
    match level + 1 == tree.levels().len() {
        true => machine.host_name(NodeId(member)),
        false => format!("{} {member}", tree.levels()[level].name),
    }
}

fn vertical(own: String, parent: String, up: bool) -> (String, String, String) {
    if up { (own, parent, "up".into()) } else { (parent, own, "down".into()) }
}

/// Such as `spine1`, or `spine1 +3` for four switches side by side.
fn switch_name(graph: &SwitchGraph, logical_switch: u32) -> String {
    match &graph.logical_switches()[logical_switch as usize].names[..] {
        [alone] => alone.clone(),
        several => format!("{} +{}", several[0], several.len() - 1),
    }
}
