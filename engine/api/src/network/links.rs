//! The loads on a network's links under a placement, and under the default order.

use rankwise_placement::{Flow, Loads, flows};
use rankwise_proto::{MAX_ITEMS, v1};
use rankwise_topology::{LinkEnds, LinkId, Links, Machine, Network, NodeId, SwitchGraph};

use crate::job::PlacedRequest;
use crate::{Cluster, Control, Error, JobTraffic, invalid, memory_estimates};

pub(crate) const DEFAULT_LISTED_LINKS: usize = 10;

/// The caller has looked up the request's machine and traffic.
pub fn load_links(
    cluster: &Cluster,
    traffic: &mut JobTraffic,
    request: &v1::LinkLoadRequest,
    control: &Control,
) -> Result<v1::LinkLoads, Error> {
    let limit = request.limit.map_or(DEFAULT_LISTED_LINKS, |limit| limit as usize);
    if limit > MAX_ITEMS {
        return Err(invalid(format!("the limit is {limit}; it can be at most {MAX_ITEMS}")));
    }
    let (machine, flows) = both_flows(cluster, traffic, request, control)?;
    loads_of(machine, &flows, limit, control)
}

/// From the flows under a placement and under the default order.
pub(crate) fn loads_of(
    machine: &Machine,
    [placed, default]: &[Vec<Flow>; 2],
    limit: usize,
    control: &Control,
) -> Result<v1::LinkLoads, Error> {
    let links = Links::bounded(machine.network())?;
    let load = |flows: &[Flow]| {
        Loads::new(&links, flows, control).map(|loads| describe(machine, &links, &loads, limit))
    };
    let (placed, default) = rayon::join(|| load(placed), || load(default));
    Ok(v1::LinkLoads { placed: Some(placed?), default_order: Some(default?), ..Default::default() })
}

/// A placement's part of the machine, and what crosses its network under the placement and under
/// the default order.
pub(super) fn both_flows<'a>(
    cluster: &'a Cluster,
    traffic: &mut JobTraffic,
    request: &impl PlacedRequest,
    control: &Control,
) -> Result<(&'a Machine, [Vec<Flow>; 2]), Error> {
    let spec = request.job().to_spec(cluster, control)?;
    if let [only] = cluster.parts() {
        Links::bounded(only.network())?;
    }
    let traffic = &*traffic.build(control)?;
    memory_estimates::scoring(traffic, control)?;
    let (resolved, placement) = spec.resolve_placed(traffic, &request.placement(), control)?;
    let job = &resolved.job;
    memory_estimates::routing(job.machine(), traffic, control)?;
    let both = rayon::join(|| flows(job, &placement), || flows(job, &job.default_order()));
    Ok((&cluster.parts()[resolved.part], both.into()))
}

pub(super) fn describe(
    machine: &Machine,
    links: &Links,
    loads: &Loads,
    limit: usize,
) -> v1::NetworkLoad {
    let (links_used, total_bytes) =
        loads.used().fold((0, 0.0), |(count, sum), (_, bytes)| (count + 1, sum + bytes));
    v1::NetworkLoad {
        busiest_bytes: loads.highest(),
        mean_bytes: total_bytes / f64::from(links_used.max(1)),
        links: loads
            .busiest(limit)
            .into_iter()
            .map(|(link, bytes)| v1::LinkLoad { bytes, ..named(machine, links, link) })
            .collect(),
        total_bytes,
        links_used,
    }
}

fn named(machine: &Machine, links: &Links, link: LinkId) -> v1::LinkLoad {
    let (src, dst, direction) = match (links.ends(link), machine.network()) {
        (LinkEnds::Torus { from, to, dimension, plus }, _) => (
            machine.host_name(from),
            machine.host_name(to),
            format!("{dimension}{}", if plus { '+' } else { '-' }),
        ),
        (LinkEnds::Tree { level, member, up }, Network::Tree(tree)) => {
            let levels = tree.levels();
            let switch = |level: usize, member| format!("{} {member}", levels[level].name);
            let own = if level + 1 == levels.len() {
                machine.host_name(NodeId(member))
            } else {
                switch(level, member)
            };
            let parent = level
                .checked_sub(1)
                .map_or("root".into(), |above| switch(above, member / levels[level].count));
            vertical(own, parent, up)
        }
        (LinkEnds::Node { node, up }, Network::Switches(graph)) => {
            vertical(machine.host_name(node), switch_name(graph, graph.path(node).next()), up)
        }
        (LinkEnds::LogicalSwitch { logical_switch, up }, Network::Switches(graph)) => vertical(
            switch_name(graph, Some(logical_switch)),
            switch_name(graph, graph.logical_switches()[logical_switch as usize].parent),
            up,
        ),
        _ => unreachable!("the links are this machine's"),
    };
    v1::LinkLoad { src, dst, direction, bytes: 0.0 }
}

fn vertical(own: String, parent: String, up: bool) -> (String, String, String) {
    if up { (own, parent, "up".into()) } else { (parent, own, "down".into()) }
}

/// Such as `spine1`, or `spine1 +3` for four switches side by side.
fn switch_name(graph: &SwitchGraph, logical_switch: Option<u32>) -> String {
    match &graph.logical_switches()[logical_switch.expect("a link in use has both ends") as usize] {
        alone if alone.switch_count == 1 => alone.name.clone(),
        several => format!("{} +{}", several.name, several.switch_count - 1),
    }
}
