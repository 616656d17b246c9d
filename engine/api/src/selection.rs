use std::cmp::Reverse;
use std::collections::BTreeMap;

use rankwise_placement::{Hybrid, Job, Selection, Work};
use rankwise_proto::v1;
use rankwise_topology::hostlist::{self, Hostlist};
use rankwise_topology::{Allocation, Cluster, NodeId};

use crate::allocation::{Nodes, Shares};
use crate::{Control, Error, counted, invalid};

/// The most nodes of which some can be named as busy, with no list of the free ones.
const MOST_NODES: u32 = hostlist::MAX_HOSTS;

pub fn select_nodes(
    cluster: &Cluster,
    request: &v1::NodeSelectionRequest,
    control: &Control,
) -> Result<v1::NodeSelection, Error> {
    crate::needs::selecting(cluster, control)?;
    let free = free_nodes(cluster, &Shares::new(cluster, &[])?, request.free.as_deref(), request.busy.as_deref())?;
    let (part, selection) = best(cluster, &free, request.count as usize, &Work::new(control))?;
    Ok(to_wire(cluster, part, &selection))
}

/// Selects nodes for a job of so many ranks.
pub(crate) fn select_for(
    cluster: &Cluster,
    shares: &Shares,
    (ranks, hybrid): (u32, Hybrid),
    select: &v1::Select,
    control: &Control,
) -> Result<(Nodes, v1::NodeSelection), Error> {
    let (free, work) =
        (free_nodes(cluster, shares, select.free.as_deref(), select.busy.as_deref())?, Work::new(control));
    let (ranks, wanted) = (ranks as usize, select.count.map(|count| count as usize));
    let rooms: BTreeMap<usize, _> =
        free.iter().map(|(&part, nodes)| (part, Job::rooms(&cluster.parts()[part], nodes, hybrid))).collect();
    if let Some(Err(error)) = rooms.values().next().filter(|_| rooms.values().all(Result::is_err)) {
        return Err(error.clone().into());
    }
    let room = |part: usize, node| {
        rooms.get(&part).and_then(|rooms| Some(rooms.as_ref().ok()?[free[&part].position(node)?])).unwrap_or(0)
    };
    let with_room = |least: usize| {
        let mut roomy = free.clone();
        roomy.iter_mut().for_each(|(&part, nodes)| nodes.retain(|node| room(part, node) >= least.max(1)));
        roomy
    };
    // The fewest nodes that hold the job are the largest of some island.
    let largest = |(part, mut nodes): (usize, Vec<NodeId>)| {
        nodes.sort_by_key(|&node| Reverse(room(part, node)));
        let mut held = 0;
        let is_enough = |&node: &NodeId| {
            held += room(part, node);
            held >= ranks
        };
        let fewest = nodes.iter().position(is_enough)? + 1;
        let mut taken = nodes.get(..wanted.unwrap_or(fewest)).filter(|taken| taken.len() >= fewest)?.to_vec();
        taken.sort_unstable();
        Some((part, taken))
    };
    let islands = free.iter().flat_map(|(&part, nodes)| {
        let each = nodes.islands(&cluster.parts()[part]);
        let only = each.is_none().then(|| nodes.nodes().collect());
        each.into_iter().flatten().chain(only).map(move |island| (part, island))
    });
    let largest = islands.filter_map(largest).min_by_key(|(_, nodes)| nodes.len());
    let count = largest.as_ref().map(|(_, nodes)| nodes.len()).or(wanted);
    let count =
        count.ok_or_else(|| invalid(format!("no island has room for {} on its free nodes", counted(ranks, "rank"))))?;
    let (mut part, mut selection) = best(cluster, &with_room(1), count, &work)?;
    // The nearest nodes may be too small. Any of the mean size will do, and failing those the largest, wherever they lie.
    if let Some((own, nodes)) =
        largest.filter(|_| selection.nodes.iter().map(|&node| room(part, node)).sum::<usize>() < ranks)
    {
        let (least, only) = (selection.distance_sum, Nodes::from([(own, free[&own].narrowed(&nodes))]));
        let is_exact = selection.optimal;
        (part, selection) = best(cluster, &with_room(ranks.div_ceil(count)), count, &work)
            .or_else(|_| best(cluster, &only, count, &work))?;
        selection.optimal = is_exact && selection.distance_sum == least;
    }
    Ok((Nodes::from([(part, free[&part].narrowed(&selection.nodes))]), to_wire(cluster, part, &selection)))
}

fn free_nodes(cluster: &Cluster, shares: &Shares, free: Option<&str>, busy: Option<&str>) -> Result<Nodes, Error> {
    if free.is_none() && shares.is_empty() && cluster.node_count() > MOST_NODES {
        return Err(invalid(format!("the machine has more than the limit of {MOST_NODES} nodes to select among")));
    }
    // A scheduler's list may well be empty.
    let listed = |hosts: &str| match hosts.trim() {
        "" => Ok::<_, Error>(vec![Vec::new(); cluster.parts().len()]),
        hosts => Ok(cluster.nodes_of(&Hostlist::parse(hosts)?)?),
    };
    let about = |field: &'static str| move |cause: Error| invalid(format!("{field}: {cause}"));
    let (free, busy) = (
        free.map(listed).transpose().map_err(about("free"))?,
        listed(busy.unwrap_or_default()).map_err(about("busy"))?,
    );
    let mut nodes = match (&free, shares.is_empty()) {
        (Some(free), true) => {
            cluster.parts().iter().zip(free).map(|(part, own)| Allocation::of(part, own.clone())).enumerate().collect()
        }
        _ => shares.nodes(None)?,
    };
    nodes.retain(|&part, nodes| {
        let is_listed = |node| free.as_ref().is_none_or(|free| free[part].binary_search(&node).is_ok());
        nodes.retain(|node| is_listed(node) && busy[part].binary_search(&node).is_err());
        nodes.node_count() > 0
    });
    Ok(nodes)
}

fn best(cluster: &Cluster, free: &Nodes, count: usize, work: &Work) -> Result<(usize, Selection), Error> {
    if count == 0 {
        return Err(invalid("count must be at least 1"));
    }
    let (mut best, mut optimal) = (None::<(usize, Selection)>, true);
    for (&part, nodes) in free {
        if let Some(found) = rankwise_placement::select(&cluster.parts()[part], nodes, count, work)? {
            optimal &= found.optimal;
            best = best.filter(|best| !found.beats(&best.1)).or(Some((part, found)));
        }
    }
    if let Some((part, mut selection)) = best {
        selection.optimal = optimal;
        return Ok((part, selection));
    }
    let (wanted, total) = (counted(count, "node"), free.values().map(Allocation::node_count).sum::<u32>());
    Err(invalid(match total as usize >= count {
        true => format!("no island has {wanted} free, and a job cannot span islands; {total} are free in all"),
        false => format!("cannot select {wanted} of the {total} that are free"),
    }))
}

fn to_wire(cluster: &Cluster, part: usize, selection: &Selection) -> v1::NodeSelection {
    let hosts: Vec<String> = selection.nodes.iter().map(|&node| cluster.parts()[part].host_name(node)).collect();
    let mut sorted: Vec<&String> = hosts.iter().collect();
    hostlist::sort(&mut sorted);
    let irregular =
        "none of the boxes that the scheduler gives out has this size and is free, so it may refuse these nodes";
    v1::NodeSelection {
        hostlist: hostlist::write(&sorted),
        hosts,
        distance_sum: selection.distance_sum,
        optimal: selection.optimal,
        box_dims: selection.extents.clone().unwrap_or_default(),
        warnings: Vec::from_iter(selection.is_irregular.then(|| irregular.into())),
        machine_version: 0,
    }
}
