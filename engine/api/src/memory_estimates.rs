//! What each kind of work claims of its budget of memory. The figures are estimates, fitted to
//! measured peaks.

use rankwise_proto::v1;
use rankwise_topology::hostlist::{Hostlist, MAX_HOSTS};
use rankwise_topology::{Links, Machine};

use crate::{Cluster, Control, Error, Traffic};

fn job(traffic: &Traffic, per_rank: u64, per_pair: u64, control: &Control) -> Result<(), Error> {
    Ok(control.claim(
        per_rank * u64::from(traffic.rank_count()) + per_pair * traffic.pair_count() as u64,
    )?)
}

pub(crate) fn placing(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    // A sparse graph keeps its edges as it is coarsened, and up to three such hierarchies live at
    // once.
    let sparse_pairs = (traffic.pair_count() as u64).min(16 * u64::from(traffic.rank_count()));
    control.claim(
        (4 << 20) + sparse_pairs * (100 * rayon::current_num_threads().min(3) as u64 - 40),
    )?;
    job(traffic, 400, 80, control)
}

pub(crate) fn scoring(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    job(traffic, 160, 16, control)
}

/// The flows between nodes and the loads on links, under two orders.
pub(crate) fn routing(
    machine: &Machine,
    traffic: &Traffic,
    control: &Control,
) -> Result<(), Error> {
    control.claim(48 * Links::bounded(machine.network())?.count() as u64)?;
    job(traffic, 32, 96, control)
}

pub(crate) fn selecting(cluster: &Cluster, control: &Control) -> Result<(), Error> {
    Ok(control.claim(160 * u64::from(cluster.node_count().min(MAX_HOSTS)))?)
}

/// The hosts that a request names. A list that cannot be read is refused later, with its place.
pub(crate) fn hosts(
    nodes: Option<&str>,
    allocation: &[v1::HostShare],
    control: &Control,
) -> Result<(), Error> {
    let count = |list: &str| Hostlist::parse(list).map_or(0, |list| u64::from(list.count()));
    let shared: u64 = allocation.iter().map(|share| count(&share.hosts)).sum();
    let lists = allocation.iter().flat_map(|share| [&share.cpus, &share.cores, &share.cpu_order]);
    // A range takes as little as two bytes of text.
    control.claim(24 * lists.flatten().map(|list| list.len() as u64).sum::<u64>())?;
    Ok(control.claim(64 * nodes.map_or(0, count) + 160 * shared.min(2 * u64::from(MAX_HOSTS)))?)
}
