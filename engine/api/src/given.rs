//! A placement in a request, with the job that it is for.

use rankwise_placement::{Hybrid, Job, Placement};
use rankwise_proto::v1;
use rankwise_topology::{CoreId, Location, NodeId};

use crate::allocation::{JobOn, Nodes, Shares};
use crate::{Cluster, Control, Error, Traffic, invalid, needs};

pub(crate) struct Given<'a> {
    pub(crate) nodes: Option<&'a str>,
    pub(crate) allocation: &'a [v1::HostShare],
    pub(crate) hybrid: Hybrid,
    pub(crate) hosts: &'a [String],
    pub(crate) cores: &'a [u32],
    pub(crate) confined: bool,
}

/// From any request that has these fields.
macro_rules! given {
    ($request:expr) => {
        $crate::given::Given {
            nodes: $request.nodes.as_deref(),
            allocation: &$request.allocation,
            hybrid: rankwise_placement::Hybrid {
                ranks_per_node: $request.ranks_per_node,
                cores_per_rank: $request.cores_per_rank.unwrap_or(1),
            },
            hosts: &$request.hosts,
            cores: &$request.cores,
            confined: $request.confined,
        }
    };
}
pub(crate) use given;

impl Given<'_> {
    /// The job is on the island that holds the placement.
    pub(crate) fn check<'a>(
        &self,
        cluster: &'a Cluster,
        traffic: &'a Traffic,
        control: &Control,
    ) -> Result<(Job<'a>, Placement), Error> {
        needs::scoring(traffic, control)?;
        needs::hosts(self.nodes, self.allocation, control)?;
        let nodes = Shares::new(cluster, self.allocation)?.nodes(self.nodes)?;
        self.check_among(cluster, traffic, nodes).map(|((_, job), placement)| (job, placement))
    }

    /// With these nodes in place of its own.
    pub(crate) fn check_among<'a>(
        &self,
        cluster: &'a Cluster,
        traffic: &'a Traffic,
        mut nodes: Nodes,
    ) -> Result<(JobOn<'a>, Placement), Error> {
        if self.hosts.len() != self.cores.len() {
            return Err(invalid(format!(
                "the placement has {} hosts but {} cores",
                self.hosts.len(),
                self.cores.len()
            )));
        }
        let locate = |(rank, host): (usize, &String)| {
            cluster.locate(host).map_err(|error| invalid(format!("rank {rank}: {error}")))
        };
        let located = self.hosts.iter().enumerate().map(locate).collect::<Result<Vec<_>, _>>()?;
        let part = located.first().map(|first| first.0).or(nodes.keys().next().copied()).unwrap_or(0);
        let machine = &cluster.parts()[part];
        if let Some(rank) =
            located.iter().position(|(own, node)| nodes.get(own).is_none_or(|nodes| !nodes.contains(*node)))
        {
            return Err(invalid(format!("rank {rank} is on {}, outside the allocation", self.hosts[rank])));
        }
        let all = nodes.remove(&part).ok_or_else(|| invalid("the job has no nodes"))?;
        let holds_all = |island: &Vec<NodeId>| located.iter().all(|(_, node)| island.binary_search(node).is_ok());
        let island = all.islands(machine).map(|mut islands| islands.find(holds_all));
        let allocation = match island {
            None if located.iter().all(|at| at.0 == part) => all,
            Some(Some(island)) => all.narrowed(&island),
            _ => return Err(invalid("the placement spans islands, between which there is no way")),
        };
        let job = Job::new(machine, traffic, allocation, self.hybrid)?;
        let location = |(&(_, node), &core): (&(usize, NodeId), &u32)| {
            let usable = (self.confined && job.allocation().contains(node)).then(|| job.usable_cores(node));
            // A number past the job's cores stays past the node's.
            let beyond = CoreId(core.max(machine.node(node).core_count()));
            Location {
                node,
                core: usable.map_or(CoreId(core), |usable| usable.get(core as usize).copied().unwrap_or(beyond)),
            }
        };
        let placement = job.placement(located.iter().zip(self.cores).map(location).collect())?;
        Ok(((part, job), placement))
    }
}
