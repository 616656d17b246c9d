use rankwise_topology::{Allocation, Location, Machine};

use crate::{Error, NodeLayout, Traffic};

/// Ranks per parallel task. It is fixed, so that sums round alike on any number of threads.
pub(crate) const CHUNK: usize = 2048;

/// Traffic, and an allocation with room for it.
#[derive(Debug)]
pub struct Job<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) traffic: &'a Traffic,
    pub(crate) allocation: Allocation,
    pub(crate) layout: NodeLayout,
}

/// By rank, the first of the cores that it has to itself within a job's allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement(pub(crate) Vec<Location>);

impl Placement {
    pub fn locations(&self) -> &[Location] {
        &self.0
    }

    /// How many nodes have a rank.
    pub fn node_count(&self) -> usize {
        let last = self.0.iter().map(|at| at.node.0).max().unwrap_or(0);
        let mut used = vec![0u64; last as usize / 64 + 1];
        self.0.iter().for_each(|at| used[at.node.0 as usize / 64] |= 1 << (at.node.0 % 64));
        used.iter().map(|bits| bits.count_ones() as usize).sum()
    }
}

impl<'a> Job<'a> {
    pub fn new(
        machine: &'a Machine,
        traffic: &'a Traffic,
        allocation: Allocation,
        layout: NodeLayout,
    ) -> Result<Self, Error> {
        let (ranks, nodes, each) = (traffic.rank_count(), allocation.node_count(), layout.slot_count());
        let room = u64::from(nodes) * each as u64;
        if u64::from(ranks) > room {
            let what = if each == machine.cores_per_node() as usize { "cores" } else { "places for a rank" };
            return Err(Error::Invalid(format!(
                "the job has {ranks} ranks, but the allocation has only {room} {what} ({nodes} nodes of {each})"
            )));
        }
        Ok(Self { machine, traffic, allocation, layout })
    }

    /// Checks a placement that was made elsewhere.
    pub fn placement(&self, locations: Vec<Location>) -> Result<Placement, Error> {
        let refuse = |message: String| Err(Error::Invalid(message));
        if locations.len() != self.ranks() {
            return refuse(format!(
                "the placement has {} ranks, but the traffic has {}",
                locations.len(),
                self.ranks()
            ));
        }
        let (cores, width) = (self.machine.cores_per_node(), self.layout.cores_per_rank());
        for (rank, &Location { node, core }) in locations.iter().enumerate() {
            if !self.allocation.contains(node) {
                return refuse(format!("rank {rank} is on {}, outside the allocation", self.machine.host_name(node)));
            }
            if core.0 > cores - width {
                let last = u64::from(core.0) + u64::from(width) - 1;
                return refuse(format!("rank {rank} uses core {last}, but a node's cores are 0 to {}", cores - 1));
            }
        }
        let mut sorted: Vec<(Location, usize)> = locations.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        for pair in sorted.windows(2) {
            let ((a, first), (b, second)) = (pair[0], pair[1]);
            if a.node == b.node && b.core.0 - a.core.0 < width {
                let host = self.machine.host_name(a.node);
                return refuse(format!("ranks {first} and {second} share core {} of {host}", b.core.0));
            }
        }
        let most = self.layout.slot_count();
        if let Some(crowd) = sorted.chunk_by(|a, b| a.0.node == b.0.node).find(|node| node.len() > most) {
            let host = self.machine.host_name(crowd[0].0.node);
            return refuse(format!("{host} has {} ranks, but may have only {most}", crowd.len()));
        }
        Ok(Placement(locations))
    }

    pub(crate) fn ranks(&self) -> usize {
        self.traffic.rank_count() as usize
    }

    /// The fewest nodes that hold the job.
    pub(crate) fn nodes_needed(&self) -> usize {
        self.ranks().div_ceil(self.layout.slot_count())
    }

    /// Node by node, in machine order.
    pub(crate) fn slots(&self) -> impl Iterator<Item = Location> {
        let slots = |node| self.layout.first_cores().iter().map(move |&core| Location { node, core });
        self.allocation.nodes().flat_map(slots)
    }

    pub fn default_order(&self) -> Placement {
        Placement(self.slots().take(self.ranks()).collect())
    }
}
