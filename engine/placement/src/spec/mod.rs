//! A job as a request describes it, and the one function that turns that into the [`Job`] that the
//! mappers take.

mod given;
mod islands;
mod nodes;
mod selection;
mod shares;

use std::ops::Deref;

use rankwise_topology::{Allocation, Cluster, Location, NodeId, Threads};

pub use self::given::GivenPlacement;
use self::given::Located;
pub use self::nodes::Nodes;
pub use self::selection::select_in_cluster;
pub use self::shares::{HostShare, Shares};
use crate::capacities::Capacities;
use crate::{Control, Error, Fill, GpuUse, Hybrid, Job, Placement, Selection, Traffic};

/// All that a request says of a job, apart from its traffic.
pub struct JobSpec<'a> {
    pub cluster: JobCluster<'a>,
    pub shares: Shares,
    pub nodes: NodeChoice,
    pub width: Width,
    /// The most ranks on a node. As many as fit if absent.
    pub ranks_per_node: Option<u32>,
    pub fill: Fill,
    pub gpus: Option<GpuUse>,
}

/// A cluster, with its cores counted as the job counts them.
pub enum JobCluster<'a> {
    ByCore(&'a Cluster),
    /// Each hardware thread is a core of this one.
    ByThread(Cluster),
}

pub enum NodeChoice {
    Listed(Nodes),
    /// So many of the free nodes, or else as few as hold the job.
    Selected {
        free: Nodes,
        count: Option<u32>,
    },
}

/// How much of a node one rank takes.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    Cores(u32),
    /// As Slurm counts: so many cores if the job then fits, and otherwise cores with so many
    /// threads between them.
    Cpus(u32),
}

/// A job on one island, with what was decided on the way there.
pub struct ResolvedJob<'a> {
    pub job: Job<'a>,
    /// All the nodes that the job holds in its part of the cluster, whether or not they can take a
    /// rank.
    pub held_nodes: Allocation,
    /// Only if the nodes were to be selected.
    pub selection: Option<Selection>,
    /// The job's part of the cluster.
    pub part: usize,
    pub spec: &'a JobSpec<'a>,
}

impl Deref for JobCluster<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        match self {
            Self::ByCore(cluster) => cluster,
            Self::ByThread(cluster) => cluster,
        }
    }
}

impl<'a> JobSpec<'a> {
    /// A job of one core for each rank, which may use all of a cluster.
    pub fn whole(cluster: &'a Cluster) -> Self {
        Self {
            cluster: JobCluster::ByCore(cluster),
            shares: Shares::default(),
            nodes: NodeChoice::Listed(Nodes::whole(cluster)),
            width: Width::Cores(1),
            ranks_per_node: None,
            fill: Fill::default(),
            gpus: None,
        }
    }

    /// Finds the faults that do not depend on the traffic, which may take long to build.
    pub fn check(&self) -> Result<(), Error> {
        self.candidates().capacities(&self.cluster, self.hybrid(self.narrowest())).map(drop)
    }

    /// Whether any of the nodes that it may get has a GPU.
    pub fn has_gpu_nodes(&self) -> bool {
        self.candidates().node_types(&self.cluster).any(|node| !node.devices().gpus().is_empty())
    }

    /// Decides the width of a rank, the nodes and the island.
    pub fn resolve<'s>(
        &'s self,
        traffic: &'s Traffic,
        control: &Control,
    ) -> Result<ResolvedJob<'s>, Error> {
        self.resolve_on(traffic, None, self.fill, control)
    }

    /// The same on the island of a placement from elsewhere, which is checked.
    pub fn resolve_placed<'s>(
        &'s self,
        traffic: &'s Traffic,
        given: &GivenPlacement,
        control: &Control,
    ) -> Result<(ResolvedJob<'s>, Placement), Error> {
        let located = given.locate(&self.cluster, self.candidates())?;
        let mut resolved = self.resolve_on(traffic, Some(&located), self.fill, control)?;
        let placement = located.placement(&resolved.job)?;
        // A placement that ignores the fill is compared with all placements, on the other islands
        // too.
        if resolved.job.bound_elsewhere.is_finite() && !resolved.job.obeys_fill(&placement) {
            let packed = self.resolve_on(traffic, Some(&located), Fill::Pack, control)?;
            resolved.job.bound_elsewhere = packed.job.bound_elsewhere;
        }
        Ok((resolved, placement))
    }

    fn resolve_on<'s>(
        &'s self,
        traffic: &'s Traffic,
        given: Option<&Located>,
        fill: Fill,
        control: &Control,
    ) -> Result<ResolvedJob<'s>, Error> {
        let cluster = &*self.cluster;
        let ranks = traffic.rank_count() as usize;
        let width = match self.width {
            Width::Cpus(cpus) if self.holds(ranks, self.hybrid(cpus)) => cpus,
            Width::Cpus(_) | Width::Cores(_) => self.narrowest(),
        };
        let hybrid = Hybrid { fill, ..self.hybrid(width) };
        let selected = match &self.nodes {
            NodeChoice::Listed(_) => None,
            NodeChoice::Selected { free, count } => {
                Some(selection::for_job(cluster, free, *count, ranks, hybrid, control)?)
            }
        };
        let nodes = selected.as_ref().map_or(self.candidates(), |(nodes, _)| nodes);
        let (part, job) = islands::choose(cluster, nodes, traffic, hybrid, given, control)?;
        let held_nodes = nodes.of_part(part).clone();
        let selection = selected.map(|(_, selection)| selection);
        Ok(ResolvedJob { job, held_nodes, selection, spec: self, part })
    }

    /// The nodes that the job has, or among which they are to be selected.
    fn candidates(&self) -> &Nodes {
        match &self.nodes {
            NodeChoice::Listed(nodes) | NodeChoice::Selected { free: nodes, .. } => nodes,
        }
    }

    fn hybrid(&self, cores_per_rank: u32) -> Hybrid {
        Hybrid {
            ranks_per_node: self.ranks_per_node,
            cores_per_rank,
            fill: self.fill,
            gpus: self.gpus,
        }
    }

    /// The fewest cores that give a rank its width on every node.
    fn narrowest(&self) -> u32 {
        match self.width {
            Width::Cores(cores) => cores,
            Width::Cpus(cpus) => cpus.div_ceil(self.candidates().fewest_threads(&self.cluster)),
        }
    }

    /// Whether some island holds so many ranks.
    fn holds(&self, ranks: usize, hybrid: Hybrid) -> bool {
        let Ok(parts) = self.candidates().capacities(&self.cluster, hybrid) else { return false };
        match self.nodes {
            NodeChoice::Listed(_) => parts
                .values()
                .flat_map(Capacities::islands)
                .any(|(_, capacity)| capacity >= ranks as u64),
            NodeChoice::Selected { count, .. } => {
                selection::largest_nodes(&parts, count, ranks).is_some()
            }
        }
    }
}

impl ResolvedJob<'_> {
    /// The OS CPUs of the rank that starts at a core.
    pub fn cpus(&self, at: Location) -> Vec<u32> {
        let inside = self.job.machine().node(at.node);
        let of_core = |&core| self.spec.shares.cpus((self.part, at.node), inside, core);
        let mut cpus: Vec<u32> = self.job.cores_at(at).iter().flat_map(of_core).collect();
        cpus.sort_unstable();
        cpus
    }

    /// Whether every rank's CPUs are simply the numbers of its cores.
    pub fn has_plain_cpus(&self) -> bool {
        let is_plain = |node: &rankwise_topology::Node| {
            *node.threads() == Threads::Each(1) && node.reserved().is_empty()
        };
        self.spec.shares.is_empty() && self.spec.cluster.node_types().iter().all(is_plain)
    }

    /// Whether a node's OS numbers are only assumed.
    pub fn guesses_cpus(&self, node: NodeId) -> bool {
        let is_numbered = matches!(self.job.machine().node(node).threads(), Threads::Numbered(_));
        !is_numbered && !self.spec.shares.has_cpu_order((self.part, node))
    }
}
