use rankwise_placement::{Hybrid, Job, Selection};
use rankwise_proto::v1;
use rankwise_topology::hostlist::{self, Hostlist};
use rankwise_topology::{Allocation, Cluster};

use crate::allocation::{Nodes, Shares};
use crate::{Control, Error, counted, invalid};

/// The most nodes of which some can be named as busy, with no list of the free ones.
const MOST_NODES: u32 = hostlist::MAX_HOSTS;

pub fn select_nodes(
    cluster: &Cluster,
    request: &v1::NodeSelectionRequest,
    control: &Control,
) -> Result<v1::NodeSelection, Error> {
    let free = free_nodes(cluster, &Shares::new(cluster, &[])?, request.free.as_deref(), request.busy.as_deref())?;
    let (part, selection) = best(cluster, &free, request.count as usize, control)?;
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
    let mut free = free_nodes(cluster, shares, select.free.as_deref(), select.busy.as_deref())?;
    let (ranks, most) = (ranks as usize, keep_roomy(cluster, &mut free, hybrid, 1)?);
    let mut count = select.count.map_or(ranks.div_ceil(most.max(1)), |count| count as usize);
    // Where nodes differ in size, the nearest ones may not hold the job. So those that surely do come first.
    let mut roomy = free.clone();
    keep_roomy(cluster, &mut roomy, hybrid, ranks.div_ceil(count.max(1)))?;
    let mut found = best(cluster, &roomy, count, control).or_else(|_| best(cluster, &free, count, control));
    loop {
        let (part, selection) = found?;
        let mut nodes = free[&part].clone();
        nodes.retain(|node| selection.nodes.binary_search(&node).is_ok());
        let room = Job::room_in(&cluster.parts()[part], &nodes, hybrid)? as usize;
        if select.count.is_some() || room >= ranks {
            return Ok((Nodes::from([(part, nodes)]), to_wire(cluster, part, &selection)));
        }
        count += (ranks - room).div_ceil(most);
        found = best(cluster, &free, count, control);
    }
}

/// Keeps the nodes that hold at least so many ranks, and gives the most that any holds.
fn keep_roomy(cluster: &Cluster, free: &mut Nodes, hybrid: Hybrid, least: usize) -> Result<usize, Error> {
    let (mut most, mut refusal) = (None, None);
    free.retain(|&part, nodes| {
        let kept = Job::keep_roomy(&cluster.parts()[part], nodes, hybrid, least);
        kept.map(|own| most = most.max(Some(own))).map_err(|error| refusal = Some(error)).is_ok()
    });
    refusal.filter(|_| most.is_none()).map_or(Ok(most.unwrap_or(0)), |error| Err(error.into()))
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

fn best(cluster: &Cluster, free: &Nodes, count: usize, control: &Control) -> Result<(usize, Selection), Error> {
    if count == 0 {
        return Err(invalid("count must be at least 1"));
    }
    let (mut best, mut optimal) = (None::<(usize, Selection)>, true);
    for (&part, nodes) in free {
        if let Some(found) = rankwise_placement::select(&cluster.parts()[part], nodes, count, control)? {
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
