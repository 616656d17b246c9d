//! Fits the ranks that are in no grid round those that are.

use std::collections::BTreeMap;

use rankwise_topology::{CoreId, Location, NodeId};

use crate::working_set::working_set;
use crate::{Job, Placement};

/// The most partners of a rank that are looked at.
const SAMPLED_PARTNERS: usize = 16;
/// The most free nodes that are tried, for each rank of the job.
const TRIES_PER_RANK: usize = 8;

/// `placed` is by rank. Each of the others takes the free slot that is nearest to its partners.
pub(super) fn fit_in(job: &Job, mut placed: Vec<Option<Location>>) -> Option<Placement> {
    let others: Vec<usize> = (0..placed.len()).filter(|&rank| placed[rank].is_none()).collect();
    let mut free = if others.is_empty() { Vec::new() } else { free_slots(job, &placed) };
    let metric = job.machine.metric();
    let tries = (TRIES_PER_RANK * placed.len() / others.len().max(1)).max(1);
    for rank in others {
        let (partners, bytes) = job.traffic.row(rank);
        let sampled = partners.iter().zip(bytes).step_by(partners.len() / SAMPLED_PARTNERS + 1);
        let known = sampled.filter_map(|(&partner, &bytes)| {
            Some((metric.address(placed[partner as usize]?), bytes))
        });
        let known: Vec<_> = known.collect();
        let cost = |index: usize| {
            let (node, cores) = &free[index];
            let own = metric.address(Location { node: *node, core: cores[cores.len() - 1] });
            (
                known
                    .iter()
                    .map(|&(other, bytes)| bytes * metric.distance(own, other))
                    .sum::<f64>(),
                index,
            )
        };
        let tried = (0..free.len()).step_by(free.len() / tries + 1).map(cost);
        let (_, best) = tried.min_by(|a, b| a.0.total_cmp(&b.0))?;
        placed[rank] = Some(Location { node: free[best].0, core: free[best].1.pop()? });
        if free[best].1.is_empty() {
            free.swap_remove(best);
        }
    }
    placed.into_iter().collect::<Option<_>>().map(Placement)
}

/// By node, on the nodes in use and on enough others.
fn free_slots(job: &Job, placed: &[Option<Location>]) -> Vec<(NodeId, Vec<CoreId>)> {
    let nodes = working_set(job, 2 * job.nodes_needed());
    let nodes = nodes.into_iter().chain(placed.iter().flatten().map(|at| at.node));
    let mut taken: BTreeMap<NodeId, Vec<CoreId>> = nodes.map(|node| (node, Vec::new())).collect();
    placed.iter().flatten().for_each(|at| taken.entry(at.node).or_default().push(at.core));
    let free = |(node, mut taken): (NodeId, Vec<CoreId>)| {
        taken.sort_unstable();
        let slots = job.layout(node).first_cores().iter().copied();
        (node, slots.filter(|core| taken.binary_search(core).is_err()).collect::<Vec<_>>())
    };
    taken.into_iter().map(free).filter(|(_, cores)| !cores.is_empty()).collect()
}
