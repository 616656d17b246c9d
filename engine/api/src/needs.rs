//! What each kind of work claims of its budget of memory. The figures lie above the measured peaks.

use rankwise_topology::{Links, Machine};

use crate::{Cluster, Control, Error, Traffic};

fn job(traffic: &Traffic, per_rank: u64, per_pair: u64, control: &Control) -> Result<(), Error> {
    Ok(control.claim(per_rank * u64::from(traffic.rank_count()) + per_pair * traffic.pair_count() as u64)?)
}

pub(crate) fn placing(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    control.claim(4 << 20)?;
    job(traffic, 400, 64, control)
}

pub(crate) fn scoring(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    job(traffic, 160, 16, control)
}

/// The flows between nodes and the loads on links, under two orders.
pub(crate) fn routing(machine: &Machine, traffic: &Traffic, control: &Control) -> Result<(), Error> {
    control.claim(48 * Links::bounded(machine.network())?.count() as u64)?;
    job(traffic, 32, 96, control)
}

pub(crate) fn selecting(cluster: &Cluster, control: &Control) -> Result<(), Error> {
    Ok(control.claim(160 * u64::from(cluster.node_count().min(rankwise_topology::hostlist::MAX_HOSTS)))?)
}
