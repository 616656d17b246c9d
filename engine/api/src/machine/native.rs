//! The native description, made into a valid machine.

use std::sync::Arc;

use rankwise_proto::v1;
use rankwise_topology::cpu_list::CpuList;
use rankwise_topology::hostlist::Budget;
use rankwise_topology::{
    BoxRule, Cabling, Cluster, CoreId, Dimension, Hierarchy, Hosts, Level, MAX_TYPE_CORES, Network,
    Node, NodeLevel, NodeSpeeds, Region, Switch, SwitchGraph, Threads, Torus, cpu_list, quoted,
};

use super::{cabling, devices};
use crate::{Control, Error, invalid, memory_estimates};

pub(super) fn cluster(described: &v1::Machine, control: &Control) -> Result<Cluster, Error> {
    memory_estimates::machine(described, control)?;
    let mut cores = 0;
    let mut cpus = 0;
    let mut inside = |given: &Option<v1::Node>, path: &str, usual: NodeSpeeds| {
        let absent = v1::Node::default();
        let given = given.as_ref().unwrap_or(&absent);
        let node = node(given, path, &mut cpus)?.with_speeds(cabling::of_node(given, usual)?);
        memory_estimates::node(&node, control)?;
        let devices =
            devices::of_node(given, node.core_count(), control).map_err(|error| match error {
                Error::Invalid(cause) => invalid(format!("{path}: {cause}")),
                other => other,
            })?;
        let node = node.with_devices(devices);
        cores += node.core_count();
        match cores {
            ..=MAX_TYPE_CORES => Ok(node),
            _ => Err(invalid(format!(
                "the node types together have more than the limit of {MAX_TYPE_CORES} cores"
            ))),
        }
    };
    let (networks, cablings) = networks(described, control)?.into_iter().unzip();
    let usual = inside(&described.node, "node", NodeSpeeds::default())?;
    let speeds = usual.speeds();
    let others = described.node_types.iter().enumerate().map(|(index, other)| {
        let path = format!("node_types[{index}].node");
        Ok((other.hosts.as_str(), inside(&other.node, &path, speeds)?))
    });
    let others = others.collect::<Result<_, Error>>()?;
    Ok(Cluster::new(networks, usual, others)?.with_cabling(cablings)?)
}

/// A network with its hosts, and its cables.
type Part = ((Network, Hosts), Cabling);

fn networks(described: &v1::Machine, control: &Control) -> Result<Vec<Part>, Error> {
    use v1::network::Kind;
    let named = |network: Network, cabling: Cabling| {
        let hosts = Hosts::new(described.hosts.as_deref(), network.node_count())?;
        Ok(vec![((network, hosts), cabling)])
    };
    let kind = described.network.as_ref().and_then(|network| network.kind.as_ref());
    if let Some(given) = described.network.as_ref().and_then(|network| network.dragonfly.as_ref()) {
        if kind.is_some() {
            return Err(invalid("the network is a `dragonfly` and also of another kind"));
        }
        return named(Network::Tree(dragonfly(given)?), cabling::of_dragonfly(given)?);
    }
    match kind {
        Some(Kind::Tree(tree)) => named(
            Network::Tree(Hierarchy::network(tree_levels(&tree.levels)?)?),
            cabling::of_tree(tree)?,
        ),
        Some(Kind::Torus(given)) => named(Network::Torus(torus(given)?), cabling::of_torus(given)?),
        Some(_) if described.hosts.is_some() => {
            Err(invalid("switches and tori name their own hosts; leave out `hosts`"))
        }
        Some(Kind::SwitchGraph(given)) => {
            let switches: Vec<Switch> =
                given.switches.iter().map(switch).collect::<Result<_, _>>()?;
            let mut claimed = Ok(());
            let built = SwitchGraph::within(&switches, &mut |links| {
                claimed = control.claim(memory_estimates::UPWARD_LINK_BYTES * links as u64);
                claimed.is_ok() && !control.is_cancelled()
            });
            claimed?;
            let (graph, hosts) = built.map_err(invalid)?;
            let network = (Network::Switches(Arc::new(graph)), Hosts::named(hosts)?);
            Ok(vec![(network, cabling::of_graph(given)?)])
        }
        Some(Kind::Tori(tori)) => {
            let mut budget = Budget::default();
            let about = |given: &v1::TorusIsland| {
                island(given, &mut budget)
                    .map_err(|cause| invalid(format!("torus {}: {cause}", quoted(&given.name))))
            };
            tori.islands.iter().map(about).collect()
        }
        None => Err(invalid(
            "a machine needs a `network` that holds a `torus` or a `tree`, or a `dragonfly`, a \
             `switch_graph` or `tori`",
        )),
    }
}

fn switch(given: &v1::Switch) -> Result<Switch, Error> {
    let (cables, other_cables) = cabling::of_switch(given)?;
    let [name, nodes, switches] = [&given.name, &given.nodes, &given.switches].map(String::clone);
    Ok(Switch { name, nodes, switches, cost: given.cost, cables, other_cables })
}

/// Its distances are those of a tree. The usual costs are 10 for each link of the longest minimal
/// route.
fn dragonfly(given: &v1::Dragonfly) -> Result<Hierarchy, Error> {
    let levels = [
        ("group", "groups", given.groups, given.global_cost.unwrap_or(50.0)),
        ("router", "routers_per_group", given.routers_per_group, given.group_cost.unwrap_or(30.0)),
        ("node", "nodes_per_router", given.nodes_per_router, given.router_cost.unwrap_or(20.0)),
    ];
    if let Some((_, field, ..)) = levels.iter().find(|level| level.2 == 0) {
        return Err(invalid(format!("the dragonfly needs at least 1 in `{field}`")));
    }
    let levels = levels.map(|(name, _, count, cost)| Level { name: name.into(), count, cost });
    Ok(Hierarchy::network(levels.into())?)
}

fn cost(level: &v1::Level, path: &str, index: usize) -> Result<f64, Error> {
    level.cost.ok_or_else(|| invalid(format!("{path}.levels[{index}] needs a `cost`")))
}

fn tree_levels(described: &[v1::Level]) -> Result<Vec<Level>, Error> {
    let level = |(index, level): (usize, &v1::Level)| match level.counts[..] {
        [] => Ok(Level {
            name: level.name.clone(),
            count: level.count,
            cost: cost(level, "network.tree", index)?,
        }),
        _ => Err(invalid(
            "a tree's level has one `count`; for an uneven network, use a `switch_graph`",
        )),
    };
    described.iter().enumerate().map(level).collect()
}

fn torus(described: &v1::Torus) -> Result<Torus, Error> {
    let dims = &described.dims;
    let wrap = &described.wrap;
    if !wrap.is_empty() && wrap.len() != dims.len() {
        return Err(invalid(format!(
            "the torus has {} `dims` but {} `wrap` flags",
            dims.len(),
            wrap.len()
        )));
    }
    let wraps = wrap.iter().copied().chain(std::iter::repeat(true));
    let dimensions =
        dims.iter().zip(wraps).map(|(&extent, wraps)| Dimension { extent, wraps }).collect();
    Ok(Torus::new(
        dimensions,
        described.hop_cost.ok_or_else(|| invalid("network.torus needs a `hop_cost`"))?,
    )?)
}

fn island(described: &v1::TorusIsland, budget: &mut Budget) -> Result<Part, Error> {
    let whole = described.torus.as_ref().ok_or_else(|| invalid("it needs a `torus`"))?;
    let shape = torus(whole)?;
    let origin = vec![0; whole.dims.len()];
    let or =
        |given: &Vec<u32>, usual: &Vec<u32>| if given.is_empty() { usual } else { given }.clone();
    let region = |v1::Region { anchor, dims, hosts }: &_| Region {
        anchor: or(anchor, &origin),
        extents: or(dims, &whole.dims),
        hosts: hosts.clone(),
    };
    let rule = |v1::BoxShape { dims, seed, spacing }: &_| BoxRule {
        extents: dims.clone(),
        seed: or(seed, &origin),
        spacing: or(spacing, dims),
    };
    let hosts = Hosts::in_regions(
        &shape,
        &described.regions.iter().map(region).collect::<Vec<_>>(),
        budget,
    )?;
    let network = Network::Torus(shape.with_boxes(described.boxes.iter().map(rule).collect())?);
    Ok(((network, hosts), cabling::of_torus(whole)?))
}

/// `listed` counts the CPU numbers of all node types.
pub(super) fn node(described: &v1::Node, path: &str, listed: &mut usize) -> Result<Node, Error> {
    let level = |(index, level): (usize, &v1::Level)| {
        if level.uplinks.is_some() || level.link_speed.is_some() {
            return Err(invalid(format!(
                "{path}.levels[{index}] is inside a node, so it has no `uplinks` or `link_speed`"
            )));
        }
        let counts = match (level.count, &level.counts[..]) {
            (count, []) => vec![count],
            (0, counts) => counts.to_vec(),
            _ => {
                return Err(invalid(format!(
                    "{path}.levels[{index}] has both a `count` and `counts`"
                )));
            }
        };
        Ok(NodeLevel { name: level.name.clone(), counts, cost: cost(level, path, index)? })
    };
    let about = |cause: rankwise_topology::Error| {
        invalid(if path == "node" { cause.to_string() } else { format!("{path}: {cause}") })
    };
    let cpus = |list: &String| {
        let cpus = CpuList::parse(list).map_err(about)?.in_order().collect::<Vec<_>>();
        *listed += cpus.len();
        let most = 8 * MAX_TYPE_CORES as usize;
        if *listed > most {
            Err(invalid(format!("the node types have more than the limit of {most} CPUs")))
        } else {
            Ok(cpus)
        }
    };
    let threads = match (described.threads_per_core, &described.cpus[..]) {
        (each, []) => Threads::Each(each.unwrap_or(1)),
        (None, by_core) => Threads::Numbered(by_core.iter().map(cpus).collect::<Result<_, _>>()?),
        _ => return Err(invalid(format!("{path} has both `cpus` and `threads_per_core`"))),
    };
    let reserved = cpu_list::parse(described.reserved_cores())
        .map_err(about)?
        .into_iter()
        .map(CoreId)
        .collect();
    Node::new(
        described.levels.iter().enumerate().map(level).collect::<Result<_, _>>()?,
        threads,
        reserved,
    )
    .map_err(about)
}
