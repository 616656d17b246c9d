//! A placement that was made elsewhere, in the names and numbers of a request.

use rankwise_topology::{Allocation, Cluster, CoreId, Location, NodeId};

use super::Nodes;
use crate::{Error, Job, Placement};

/// The lists are by rank.
pub struct GivenPlacement<'a> {
    pub hosts: &'a [String],
    /// The first of each rank's cores.
    pub cores: &'a [u32],
    /// Whether the numbers count only the cores that the job may use, as Open MPI's do in a cgroup.
    pub confined: bool,
}

/// A given placement whose hosts are all the job's.
pub(super) struct Located<'a> {
    given: &'a GivenPlacement<'a>,
    /// By rank, its part of the cluster and its node there.
    nodes: Vec<(usize, NodeId)>,
}

impl GivenPlacement<'_> {
    pub(super) fn locate(&self, cluster: &Cluster, held: &Nodes) -> Result<Located<'_>, Error> {
        let Self { hosts, cores, .. } = self;
        if hosts.len() != cores.len() {
            return Err(Error::Invalid(format!(
                "the placement has {} hosts but {} cores",
                hosts.len(),
                cores.len()
            )));
        }
        let locate = |(rank, host): (usize, &String)| {
            let (part, node) = cluster
                .locate(host)
                .map_err(|error| Error::Invalid(format!("rank {rank}: {error}")))?;
            if !held.0.get(&part).is_some_and(|held| held.contains(node)) {
                return Err(Error::Invalid(format!(
                    "rank {rank} is on {host}, outside the allocation"
                )));
            }
            Ok((part, node))
        };
        Ok(Located {
            given: self,
            nodes: hosts.iter().enumerate().map(locate).collect::<Result<_, _>>()?,
        })
    }
}

impl Located<'_> {
    /// The place of the one that has all the ranks' nodes. The `islands` are those that hold the
    /// job, each with its part.
    pub(super) fn island_among(
        &self,
        cluster: &Cluster,
        islands: &[(usize, Allocation)],
    ) -> Result<usize, Error> {
        let has = |(part, nodes): &(usize, Allocation), own: &(usize, NodeId)| {
            own.0 == *part && nodes.contains(own.1)
        };
        if let Some(found) =
            islands.iter().position(|island| self.nodes.iter().all(|own| has(island, own)))
        {
            return Ok(found);
        }
        let (part, first) = self.nodes[0];
        let network = cluster.parts()[part].network();
        let is_reachable =
            |own: &(usize, NodeId)| own.0 == part && network.distance(first, own.1).is_finite();
        let stray =
            self.nodes.iter().position(|own| !islands.iter().any(|island| has(island, own)));
        Err(Error::Invalid(match stray {
            Some(rank) if self.nodes.iter().all(is_reachable) => {
                format!(
                    "rank {rank} is on {}, where the job has no room for it",
                    self.given.hosts[rank]
                )
            }
            _ => "the placement spans islands, between which there is no way".into(),
        }))
    }

    /// `job` is on the island that [`Self::island_among`] gave.
    pub(super) fn placement(&self, job: &Job) -> Result<Placement, Error> {
        let location = |(&(_, node), &number): (&(usize, NodeId), &u32)| {
            if !self.given.confined {
                return Location { node, core: CoreId(number) };
            }
            // A number past the job's cores stays past the node's.
            let beyond = CoreId(number.max(job.machine().node(node).core_count()));
            Location {
                node,
                core: job.usable_cores(node).get(number as usize).copied().unwrap_or(beyond),
            }
        };
        job.placement(self.nodes.iter().zip(self.given.cores).map(location).collect())
    }
}
