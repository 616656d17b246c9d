//! Chooses the island of a job whose nodes lie on several.

use std::cell::LazyCell;

use rankwise_topology::Cluster;

use super::Nodes;
use super::given::Located;
use crate::bound::lower_bound;
use crate::lattice::Lattice;
use crate::{Control, Error, Hybrid, Job, Traffic};

/// The job on the island of a `given` placement, or else on the first island where its lower bound
/// is least. Also gives its part of the cluster.
pub(super) fn choose<'a>(
    cluster: &'a Cluster,
    nodes: &Nodes,
    traffic: &'a Traffic,
    hybrid: Hybrid,
    given: Option<&Located>,
    control: &Control,
) -> Result<(usize, Job<'a>), Error> {
    let ranks = traffic.rank_count() as usize;
    let parts = nodes.capacities(cluster, hybrid)?;
    if nodes.0.len() == 1 {
        parts.values().try_for_each(|only| only.check_total(ranks))?;
    }
    let mut largest = 0;
    let mut candidates = Vec::new();
    for (&part, capacities) in &parts {
        for (allocation, capacity) in capacities.islands() {
            largest = largest.max(capacity);
            if capacity >= ranks as u64 {
                candidates.push((part, allocation));
            }
        }
    }
    if candidates.is_empty() {
        return Err(Error::DoesNotFit(format!(
            "the job has {ranks} ranks, but no island has room for more than {largest}, and a job \
             cannot span islands"
        )));
    }

    let job_on =
        |part: usize, allocation| Job::on(&cluster.parts()[part], traffic, allocation, hybrid);
    let lattice = LazyCell::new(|| Lattice::find(traffic));
    let mut bounds = Vec::new();
    if candidates.len() > 1 {
        for (part, allocation) in &candidates {
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            }
            bounds.push(lower_bound(&job_on(*part, allocation.clone())?, lattice.as_ref()));
        }
    }
    let chosen = match given {
        Some(given) => given.island_among(cluster, &candidates)?,
        None => (0..bounds.len()).min_by(|&a, &b| bounds[a].total_cmp(&bounds[b])).unwrap_or(0),
    };
    let (part, allocation) = candidates.swap_remove(chosen);
    let mut job = job_on(part, allocation)?;
    let elsewhere = bounds.into_iter().enumerate().filter(|&(island, _)| island != chosen);
    job.bound_elsewhere = elsewhere.map(|(_, bound)| bound).fold(f64::INFINITY, f64::min);
    Ok((part, job))
}
