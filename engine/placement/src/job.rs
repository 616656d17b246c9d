use rankwise_topology::{Address, Allocation, Location, Machine};
use rayon::prelude::*;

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

    /// Fills the allocation's nodes in machine order, slot by slot.
    pub(crate) fn default_order(&self) -> Placement {
        let slots = |node| self.layout.first_cores().iter().map(move |&core| Location { node, core });
        Placement(self.allocation.nodes().flat_map(slots).take(self.ranks()).collect())
    }

    pub(crate) fn addresses(&self, placement: &Placement) -> Vec<Address> {
        placement.0.par_iter().with_min_len(CHUNK).map(|&location| self.machine.metric().address(location)).collect()
    }

    /// Folds each pair's bytes and its two ends into one value per chunk of ranks.
    pub(crate) fn fold_pairs<T: Send>(
        &self,
        placement: &Placement,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, f64, Address, Address) + Sync,
    ) -> Vec<T> {
        let addresses = self.addresses(placement);
        let fold = |(chunk, own): (usize, &[Address])| {
            let mut value = empty();
            for (rank, &address) in (chunk * CHUNK..).zip(own) {
                let (partners, bytes) = self.traffic.row(rank);
                for (&partner, &bytes) in partners.iter().zip(bytes).take_while(|&(&p, _)| (p as usize) < rank) {
                    add(&mut value, bytes, address, addresses[partner as usize]);
                }
            }
            value
        };
        addresses.par_chunks(CHUNK).enumerate().map(fold).collect()
    }

    pub(crate) fn cost(&self, placement: &Placement) -> f64 {
        let metric = self.machine.metric();
        self.fold_pairs(placement, || 0.0, |sum, bytes, a, b| *sum += bytes * metric.distance(a, b)).iter().sum()
    }
}
