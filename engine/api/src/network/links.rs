//! The loads on a network's links under a placement, and under the default order.

use rankwise_placement::{Flow, Loads, flows};
use rankwise_proto::{MAX_ITEMS, v1};
use rankwise_topology::{Links, Machine};

use super::link_names::named;
use crate::job::PlacedRequest;
use crate::{Cluster, Control, Error, JobTraffic, exchange, invalid, memory_estimates};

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
    let Routed { machine, flows, exchange } = route(cluster, traffic, request, control)?;
    Ok(v1::LinkLoads {
        exchange,
        warnings: traffic.warnings(),
        ..loads_of(machine, &flows, limit, control)?
    })
}

/// From the flows under a placement and under the default order.
pub(crate) fn loads_of(
    machine: &Machine,
    [placed, default]: &[Vec<Flow>; 2],
    limit: usize,
    control: &Control,
) -> Result<v1::LinkLoads, Error> {
    let links = Links::of(machine).bounded()?;
    let load = |flows: &[Flow]| {
        Loads::new(&links, flows, control).map(|loads| describe(machine, &links, &loads, limit))
    };
    let (placed, default) = rayon::join(|| load(placed), || load(default));
    Ok(v1::LinkLoads { placed: Some(placed?), default_order: Some(default?), ..Default::default() })
}

/// A given placement beside the default order.
pub(super) struct Routed<'a> {
    /// Its part of the cluster.
    pub(super) machine: &'a Machine,
    /// What crosses the network under each.
    pub(super) flows: [Vec<Flow>; 2],
    pub(super) exchange: Option<v1::Exchange>,
}

pub(super) fn route<'a>(
    cluster: &'a Cluster,
    traffic: &mut JobTraffic,
    request: &impl PlacedRequest,
    control: &Control,
) -> Result<Routed<'a>, Error> {
    let spec = request.job().to_spec(cluster, control)?;
    if let [only] = cluster.parts() {
        Links::of(only).bounded()?;
    }
    let traffic = &*traffic.build(request.job().rank_count, control)?;
    memory_estimates::scoring(traffic, control)?;
    let (resolved, placement) = spec.resolve_placed(traffic, &request.placement(), control)?;
    let job = &resolved.job;
    memory_estimates::routing(job.machine(), traffic, control)?;
    let exchange = exchange::predicted(job, &placement, control)?;
    let both = rayon::join(|| flows(job, &placement), || flows(job, &job.default_order()));
    Ok(Routed { machine: &cluster.parts()[resolved.part], flows: both.into(), exchange })
}

pub(super) fn describe(
    machine: &Machine,
    links: &Links,
    loads: &Loads,
    limit: usize,
) -> v1::NetworkLoad {
    let (links_used, total_bytes) =
        loads.used().fold((0, 0.0), |(count, sum), (_, bytes)| (count + 1, sum + bytes));
    let loaded = |(link, bytes): (_, f64)| {
        let seconds = Some(bytes / links.capacity(link).speed).filter(|&seconds| seconds > 0.0);
        v1::LinkLoad { bytes, seconds, ..named(machine, links, link) }
    };
    v1::NetworkLoad {
        busiest_bytes: loads.highest(),
        mean_bytes: total_bytes / f64::from(links_used.max(1)),
        links: loads.busiest(links, limit).into_iter().map(loaded).collect(),
        total_bytes,
        links_used,
    }
}
