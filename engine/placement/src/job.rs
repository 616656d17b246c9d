use rankwise_topology::{Allocation, CoreId, Holding, Location, Machine, NodeId};

use crate::layout::NodeLayout;
use crate::rooms::Rooms;
use crate::{Error, Hybrid, Traffic};

/// Ranks per parallel task. It is fixed, so that sums round alike on any number of threads.
pub(crate) const CHUNK: usize = 2048;

/// Traffic, and an allocation with room for it on one island. Each node has room for a rank.
#[derive(Debug)]
pub struct Job<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) traffic: &'a Traffic,
    pub(crate) allocation: Allocation,
    hybrid: Hybrid,
    rooms: Rooms,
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
    /// Of several islands it takes the first that has room.
    pub fn new(
        machine: &'a Machine,
        traffic: &'a Traffic,
        allocation: Allocation,
        hybrid: Hybrid,
    ) -> Result<Self, Error> {
        Self::on_islands(machine, traffic, allocation, hybrid, 1).map(|mut jobs| jobs.swap_remove(0))
    }

    /// The job on each island that has room: on at least one, and at most the first `most`.
    pub fn on_islands(
        machine: &'a Machine,
        traffic: &'a Traffic,
        allocation: Allocation,
        hybrid: Hybrid,
        most: usize,
    ) -> Result<Vec<Self>, Error> {
        let all = Self::on(machine, traffic, allocation, hybrid)?;
        let (ranks, nodes, room) = (all.ranks(), all.allocation.node_count(), all.slot_count());
        if ranks as u64 > room {
            let is_full = |layout: &NodeLayout| layout.slot_count() == layout.usable().len();
            let what = if all.layouts().iter().all(is_full) { "cores" } else { "places for a rank" };
            let each = all.only_layout().map_or(String::new(), |layout| format!(" of {}", layout.slot_count()));
            return Err(Error::Invalid(format!(
                "the job has {ranks} ranks, but the allocation has only {room} {what} ({nodes} nodes{each})"
            )));
        }
        let on = |mut nodes: Vec<NodeId>| {
            nodes.retain(|&node| all.room(node) > 0);
            Self::on(machine, traffic, all.allocation.narrowed(&nodes), hybrid)
        };
        let mut roomiest = 0;
        let holds_job = |nodes: &Vec<NodeId>| {
            let room = nodes.iter().map(|&node| all.room(node)).sum();
            roomiest = roomiest.max(room);
            room >= ranks
        };
        let jobs: Option<Result<Vec<Self>, Error>> =
            all.allocation.islands(machine).map(|islands| islands.filter(holds_job).take(most).map(on).collect());
        match jobs.transpose()? {
            None if all.least_room() > 0 => Ok(vec![all]),
            None => Ok(vec![on(all.allocation.nodes().collect())?]),
            Some(jobs) => {
                Some(jobs).filter(|jobs: &Vec<_>| !jobs.is_empty()).ok_or(Error::NoIsland { ranks, roomiest })
            }
        }
    }

    /// The ranks that each of these nodes holds.
    pub fn rooms(machine: &Machine, nodes: &Allocation, hybrid: Hybrid) -> Result<Vec<usize>, Error> {
        let rooms = Rooms::new(machine, nodes, hybrid)?;
        Ok(nodes.nodes().map(|node| rooms.layouts()[rooms.number(nodes, node)].slot_count()).collect())
    }

    fn on(machine: &'a Machine, traffic: &'a Traffic, allocation: Allocation, hybrid: Hybrid) -> Result<Self, Error> {
        Ok(Self { rooms: Rooms::new(machine, &allocation, hybrid)?, machine, traffic, allocation, hybrid })
    }

    /// The same job with every core of its nodes as a slot.
    pub(crate) fn unconfined(&self) -> Result<Self, Error> {
        Self::on(self.machine, self.traffic, self.allocation.without_holdings(), Hybrid::default())
    }

    /// Other traffic on some of the job's nodes, each of which takes one rank.
    pub(crate) fn with_one_rank_per_node<'b>(&self, traffic: &'b Traffic, nodes: Allocation) -> Result<Job<'b>, Error>
    where
        'a: 'b,
    {
        Job::on(self.machine, traffic, nodes, Hybrid { ranks_per_node: Some(1), ..self.hybrid })
    }

    /// Other traffic on the job's slots of one node.
    pub(crate) fn on_one_node<'b>(&self, traffic: &'b Traffic, node: NodeId) -> Result<Job<'b>, Error>
    where
        'a: 'b,
    {
        let holding = Holding { cores: Some(self.usable_cores(node).into()), tasks: Some(self.room(node) as u32) };
        let allocation = Allocation::of(self.machine, vec![node]).with_holdings(vec![(vec![node], holding)]);
        Job::on(self.machine, traffic, allocation, Hybrid { ranks_per_node: None, ..self.hybrid })
    }

    /// The same job without its smallest nodes, if the others hold it even with as few ranks as the smallest of them.
    pub(crate) fn on_larger_nodes(&self) -> Option<Self> {
        if self.least_room() == self.most_room() {
            return None;
        }
        let mut rooms: Vec<usize> = self.allocation.nodes().map(|node| self.room(node)).collect();
        rooms.sort_unstable_by(|a, b| b.cmp(a));
        let (_, least) = (1..).zip(rooms).find(|&(count, room)| count * room >= self.ranks())?;
        let mut larger = self.allocation.clone();
        larger.retain(|node| self.room(node) >= least);
        Self::on(self.machine, self.traffic, larger, self.hybrid).ok()
    }

    pub fn machine(&self) -> &'a Machine {
        self.machine
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    /// The cores that the job may use on one of its nodes, in rising order.
    pub fn usable_cores(&self, node: NodeId) -> &[CoreId] {
        self.layout(node).usable()
    }

    /// All the cores of a rank in one of the job's placements.
    pub fn cores_at(&self, Location { node, core }: Location) -> &[CoreId] {
        let usable = self.usable_cores(node);
        &usable[usable.partition_point(|&other| other < core)..][..self.hybrid.cores_per_rank as usize]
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
        let (width, mut sorted) = (self.hybrid.cores_per_rank as usize, Vec::with_capacity(locations.len()));
        for (rank, &Location { node, core }) in locations.iter().enumerate() {
            let host = || self.machine.host_name(node);
            if !self.allocation.contains(node) {
                return refuse(format!("rank {rank} is on {}, outside the allocation", host()));
            }
            let (cores, last) = (self.machine.node(node).core_count(), u64::from(core.0) + width as u64 - 1);
            if last >= cores.into() {
                return refuse(format!("rank {rank} uses core {last}, but {}'s cores are 0 to {}", host(), cores - 1));
            }
            let usable = self.usable_cores(node);
            match usable.binary_search(&core).ok().filter(|at| at + width <= usable.len()) {
                Some(at) => sorted.push((node, at, rank)),
                None => {
                    return refuse(format!("rank {rank} at core {} of {} is not on the job's cores", core.0, host()));
                }
            }
        }
        sorted.sort_unstable();
        for on_node in sorted.chunk_by(|a, b| a.0 == b.0) {
            let (host, most) = (|| self.machine.host_name(on_node[0].0), self.room(on_node[0].0));
            if let Some([(.., first), (.., second)]) = on_node.windows(2).find(|pair| pair[1].1 - pair[0].1 < width) {
                let core = locations[*second].core.0;
                return refuse(format!("ranks {first} and {second} share core {core} of {}", host()));
            }
            if on_node.len() > most {
                return refuse(format!("{} has {} ranks, but may have only {most}", host(), on_node.len()));
            }
        }
        Ok(Placement(locations))
    }

    pub(crate) fn ranks(&self) -> usize {
        self.traffic.rank_count() as usize
    }

    /// No two are alike.
    pub(crate) fn layouts(&self) -> &[NodeLayout] {
        self.rooms.layouts()
    }

    pub(crate) fn only_layout(&self) -> Option<&NodeLayout> {
        self.layouts().first().filter(|_| self.layouts().len() == 1)
    }

    #[inline]
    pub(crate) fn layout_number(&self, node: NodeId) -> usize {
        self.rooms.number(&self.allocation, node)
    }

    #[inline]
    pub(crate) fn layout(&self, node: NodeId) -> &NodeLayout {
        &self.layouts()[self.layout_number(node)]
    }

    /// The inside of the nodes that have a layout.
    pub(crate) fn node_of(&self, layout: &NodeLayout) -> &'a rankwise_topology::Node {
        &self.machine.node_types()[layout.node_type]
    }

    /// A node's slots.
    pub(crate) fn room(&self, node: NodeId) -> usize {
        self.layout(node).slot_count()
    }

    pub(crate) fn least_room(&self) -> usize {
        self.layouts().iter().map(NodeLayout::slot_count).min().unwrap_or(0)
    }

    pub(crate) fn most_room(&self) -> usize {
        self.layouts().iter().map(NodeLayout::slot_count).max().unwrap_or(0)
    }

    pub(crate) fn slot_count(&self) -> u64 {
        self.rooms.slot_count(&self.allocation)
    }

    /// How many nodes of the mean size hold the job.
    pub(crate) fn nodes_needed(&self) -> usize {
        (self.ranks() as u64 * u64::from(self.allocation.node_count())).div_ceil(self.slot_count()) as usize
    }

    /// The slots of some of the job's nodes, node by node.
    pub(crate) fn slots(&self, nodes: impl Iterator<Item = NodeId>) -> impl Iterator<Item = Location> {
        nodes.flat_map(|node| self.layout(node).first_cores().iter().map(move |&core| Location { node, core }))
    }

    pub fn default_order(&self) -> Placement {
        Placement(self.slots(self.allocation.nodes()).take(self.ranks()).collect())
    }
}
