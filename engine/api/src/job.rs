//! The fields with which any request describes a job, and their conversion to a [`JobSpec`].

use rankwise_placement::{
    Fill, GivenPlacement, GpuUse, HostShare, JobCluster, JobSpec, NodeChoice, Nodes, Shares, Width,
};
use rankwise_proto::v1;
use rankwise_topology::NodeId;
use rankwise_topology::cpu_list::CpuList;
use rankwise_topology::hostlist::Hostlist;

use crate::choice::choose;
use crate::{Cluster, Control, Error, invalid, memory_estimates, pattern};

pub(crate) const FILLS: [(&str, Fill); 2] = [("spread", Fill::Spread), ("pack", Fill::Pack)];

#[derive(Clone, Copy)]
pub(crate) struct JobFields<'a> {
    pub(crate) nodes: Option<&'a str>,
    pub(crate) allocation: &'a [v1::HostShare],
    pub(crate) select: Option<&'a v1::Select>,
    pub(crate) ranks_per_node: Option<u32>,
    pub(crate) cores_per_rank: Option<u32>,
    pub(crate) cpus_per_rank: Option<u32>,
    pub(crate) by_thread: bool,
    pub(crate) fill: &'a str,
    pub(crate) rank_count: Option<u32>,
    pub(crate) gpus: GpuFields,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct GpuFields {
    per_rank: Option<u32>,
    ranks_per_gpu: Option<u32>,
    is_training: bool,
}

impl GpuFields {
    fn for_job(self, spec: &JobSpec) -> Result<Option<GpuUse>, Error> {
        let is_implied = self.ranks_per_gpu.is_some() || (self.is_training && spec.has_gpu_nodes());
        let per_rank = self.per_rank.unwrap_or(is_implied.into());
        match (per_rank, self.ranks_per_gpu) {
            (_, Some(0)) => Err(invalid("ranks per GPU must be 1 or more")),
            (0, Some(_)) => Err(invalid("ranks with no GPUs cannot share any")),
            (0, None) => Ok(None),
            _ if !spec.has_gpu_nodes() => Err(invalid(
                "the machine gives the job's nodes no GPUs; import it with a file that has them",
            )),
            (_, ranks) => Ok(Some(GpuUse { per_rank, ranks_per_gpu: ranks.unwrap_or(1) })),
        }
    }
}

/// A request that describes a job.
pub(crate) trait JobRequest {
    fn job(&self) -> JobFields<'_>;
}

/// A request that also gives a placement of it.
pub(crate) trait PlacedRequest: JobRequest {
    fn placement(&self) -> GivenPlacement<'_>;
}

/// The messages share no type, but their fields have the same names.
macro_rules! job_fields {
    ($request:expr, $select:expr) => {
        JobFields {
            nodes: $request.nodes.as_deref(),
            allocation: &$request.allocation,
            select: $select,
            ranks_per_node: $request.ranks_per_node,
            cores_per_rank: $request.cores_per_rank,
            cpus_per_rank: $request.cpus_per_rank,
            by_thread: $request.by_thread,
            fill: &$request.fill,
            rank_count: $request.rank_count,
            gpus: GpuFields::default(),
        }
    };
}

macro_rules! placed_requests {
    ($($message:ty),+) => {$(
        impl JobRequest for $message {
            fn job(&self) -> JobFields<'_> {
                job_fields!(self, None)
            }
        }

        impl PlacedRequest for $message {
            fn placement(&self) -> GivenPlacement<'_> {
                GivenPlacement { hosts: &self.hosts, cores: &self.cores, confined: self.confined }
            }
        }
    )+};
}

placed_requests!(v1::ScoreRequest, v1::LinkLoadRequest, v1::WhatIfRequest);

impl JobRequest for v1::PlaceRequest {
    fn job(&self) -> JobFields<'_> {
        let gpus = GpuFields {
            per_rank: self.gpus_per_rank,
            ranks_per_gpu: self.ranks_per_gpu,
            is_training: pattern::is_of_training(&self.pattern),
        };
        JobFields { gpus, ..job_fields!(self, self.select.as_ref()) }
    }
}

impl JobFields<'_> {
    /// Finds every fault that does not depend on the traffic.
    pub(crate) fn to_spec<'c>(
        self,
        cluster: &'c Cluster,
        control: &Control,
    ) -> Result<JobSpec<'c>, Error> {
        let fill = choose("fill", self.fill, &FILLS)?.unwrap_or_default();
        let width = match (self.cores_per_rank, self.cpus_per_rank) {
            (Some(_), Some(_)) => {
                return Err(invalid("give `cores_per_rank` or `cpus_per_rank`, not both"));
            }
            (None, Some(cpus)) => Width::Cpus(cpus),
            (cores, None) => Width::Cores(cores.unwrap_or(1)),
        };
        memory_estimates::hosts(self.nodes, self.allocation, control)?;
        let cluster = if self.by_thread {
            JobCluster::ByThread(cluster.by_thread()?)
        } else {
            JobCluster::ByCore(cluster)
        };
        let shares = shares(&cluster, self.allocation, control)?;
        let nodes = match (self.select, self.nodes) {
            (Some(_), Some(_)) => return Err(invalid("give `nodes` or `select`, not both")),
            (Some(select), None) => {
                let free = free_nodes(
                    &cluster,
                    &shares,
                    select.free.as_deref(),
                    select.busy.as_deref(),
                    control,
                )?;
                NodeChoice::Selected { free, count: select.count }
            }
            (None, nodes) => {
                let listed = nodes.map(|nodes| nodes_of(&cluster, nodes)).transpose()?;
                NodeChoice::Listed(Nodes::listed(&cluster, &shares, listed))
            }
        };
        let ranks_per_node = self.ranks_per_node;
        let mut spec = JobSpec { cluster, shares, nodes, width, ranks_per_node, fill, gpus: None };
        spec.gpus = self.gpus.for_job(&spec)?;
        spec.check()?;
        Ok(spec)
    }
}

pub(crate) fn shares(
    cluster: &Cluster,
    given: &[v1::HostShare],
    control: &Control,
) -> Result<Shares, Error> {
    let mut shares = Shares::default();
    let mut add = |given: &v1::HostShare| -> Result<(), Error> {
        let share = HostShare {
            cpus: given.cpus.as_deref().map(CpuList::parse).transpose()?,
            cores: given.cores.as_deref().map(CpuList::parse).transpose()?,
            cpu_order: given.cpu_order.as_deref().map(CpuList::parse).transpose()?,
            tasks: given.tasks,
            gpus: given.gpus.as_deref().map(CpuList::parse).transpose()?,
        };
        Ok(shares.add(cluster, Hostlist::parse(&given.hosts)?, share, control)?)
    };
    for (index, share) in given.iter().enumerate() {
        add(share).map_err(|error| match error {
            Error::Invalid(cause) => invalid(format!("allocation {index}: {cause}")),
            shortage => shortage,
        })?;
    }
    Ok(shares)
}

/// By part of the cluster.
fn nodes_of(cluster: &Cluster, hostlist: &str) -> Result<Vec<Vec<NodeId>>, Error> {
    Ok(cluster.nodes_of(&Hostlist::parse(hostlist)?)?)
}

/// The nodes to select among. `free` and `busy` are hostlists.
pub(crate) fn free_nodes(
    cluster: &Cluster,
    shares: &Shares,
    free: Option<&str>,
    busy: Option<&str>,
    control: &Control,
) -> Result<Nodes, Error> {
    memory_estimates::selecting(cluster, control)?;
    let listed = |field: &str, hosts: &str| match hosts.trim() {
        // A scheduler's list may well be empty.
        "" => Ok(vec![Vec::new(); cluster.parts().len()]),
        hosts => nodes_of(cluster, hosts).map_err(|cause| invalid(format!("{field}: {cause}"))),
    };
    let free = free.map(|hosts| listed("free", hosts)).transpose()?;
    let busy = busy.map(|hosts| listed("busy", hosts)).transpose()?;
    Ok(Nodes::free(cluster, shares, free, busy)?)
}
