//! A job as the mappers take it, and a placement of it.

use rankwise_topology::{Allocation, CoreId, HeldPart, Location, Machine, NodeId};

use crate::capacities::{Capacities, Layouts};
use crate::layout::NodeLayout;
use crate::{Error, Fill, GpuSlot, Hybrid, Traffic};

/// Ranks per parallel task. It is fixed, so that sums round alike on any number of threads.
pub(crate) const CHUNK: usize = 2048;

/// Traffic, and an allocation on one island that holds its ranks. Each node holds at least one.
#[derive(Debug)]
pub struct Job<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) traffic: &'a Traffic,
    pub(crate) allocation: Allocation,
    hybrid: Hybrid,
    layouts: Layouts,
    /// The least lower bound on any other island that holds the job. It is infinite if there is
    /// none.
    pub(crate) bound_elsewhere: f64,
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
    /// A job on nodes of one island. [`crate::JobSpec`] makes a job of any others.
    pub fn new(
        machine: &'a Machine,
        traffic: &'a Traffic,
        allocation: Allocation,
        hybrid: Hybrid,
    ) -> Result<Self, Error> {
        let capacities = Capacities::new(machine, &allocation, hybrid)?;
        capacities.check()?;
        capacities.check_total(traffic.rank_count() as usize)?;
        let useful = capacities.useful_nodes();
        if !capacities.islands().any(|(island, _)| island.node_count() == useful.node_count()) {
            return Err(Error::Invalid("the nodes lie on several islands".into()));
        }
        Self::on(machine, traffic, useful, hybrid)
    }

    /// The caller has made the checks of [`Self::new`].
    pub(crate) fn on(
        machine: &'a Machine,
        traffic: &'a Traffic,
        allocation: Allocation,
        hybrid: Hybrid,
    ) -> Result<Self, Error> {
        let layouts = Capacities::new(machine, &allocation, hybrid)?.into_layouts();
        Ok(Self { machine, traffic, allocation, hybrid, layouts, bound_elsewhere: f64::INFINITY })
    }

    /// The same job with its ranks free to take any of their nodes' usable cores.
    pub(crate) fn packed(&self) -> Result<Self, Error> {
        Self::on(
            self.machine,
            self.traffic,
            self.allocation.clone(),
            Hybrid { fill: Fill::Pack, ..self.hybrid },
        )
    }

    /// The job with as many ranks on each node, which have no GPUs and may take any cores.
    pub(crate) fn without_gpus(&self) -> Result<Self, Error> {
        let mut hybrid = Hybrid { gpus: None, fill: Fill::Pack, ..self.hybrid };
        let mut allocation = self.allocation.clone();
        if self.min_capacity() == self.max_capacity() {
            hybrid.ranks_per_node = Some(self.max_capacity() as u32);
        } else {
            let held_part = |layout: &NodeLayout| {
                let tasks = Some(layout.slot_count() as u32);
                (Vec::new(), HeldPart { cores: Some(layout.usable().into()), tasks, gpus: None })
            };
            let mut parts: Vec<_> = self.layouts().iter().map(held_part).collect();
            self.allocation.nodes().for_each(|node| parts[self.layout_number(node)].0.push(node));
            allocation = Allocation::of(self.machine, self.allocation.nodes().collect())
                .with_held_parts(parts);
        }
        Self::on(self.machine, self.traffic, allocation, hybrid)
    }

    /// Other traffic, of no more ranks, on the same slots.
    pub(crate) fn with_traffic<'b>(&self, traffic: &'b Traffic) -> Job<'b>
    where
        'a: 'b,
    {
        Job { traffic, allocation: self.allocation.clone(), layouts: self.layouts.clone(), ..*self }
    }

    /// Other traffic on some of the job's nodes, each of which takes one rank.
    pub(crate) fn with_one_rank_per_node<'b>(
        &self,
        traffic: &'b Traffic,
        nodes: Allocation,
    ) -> Result<Job<'b>, Error>
    where
        'a: 'b,
    {
        Job::on(self.machine, traffic, nodes, Hybrid { ranks_per_node: Some(1), ..self.hybrid })
    }

    /// Other traffic on the job's cores of one node, with so many slots.
    pub(crate) fn on_one_node<'b>(
        &self,
        traffic: &'b Traffic,
        node: NodeId,
        slots: usize,
    ) -> Result<Job<'b>, Error>
    where
        'a: 'b,
    {
        let held_part = HeldPart {
            cores: Some(self.usable_cores(node).into()),
            tasks: Some(slots as u32),
            gpus: None,
        };
        let allocation =
            Allocation::of(self.machine, vec![node]).with_held_parts(vec![(vec![node], held_part)]);
        Job::on(self.machine, traffic, allocation, Hybrid { ranks_per_node: None, ..self.hybrid })
    }

    /// The same job without its smallest nodes, if the others hold it even with as few ranks as the
    /// smallest of them.
    pub(crate) fn on_larger_nodes(&self) -> Option<Self> {
        if self.min_capacity() == self.max_capacity() {
            return None;
        }
        let mut capacities: Vec<usize> =
            self.allocation.nodes().map(|node| self.capacity(node)).collect();
        capacities.sort_unstable_by(|a, b| b.cmp(a));
        let (_, least) =
            (1..).zip(capacities).find(|&(count, capacity)| count * capacity >= self.ranks())?;
        let mut larger = self.allocation.clone();
        larger.retain(|node| self.capacity(node) >= least);
        Self::on(self.machine, self.traffic, larger, self.hybrid).ok()
    }

    pub fn machine(&self) -> &'a Machine {
        self.machine
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    /// The cores of one rank.
    pub fn width(&self) -> usize {
        self.hybrid.cores_per_rank as usize
    }

    /// The cores that the job may use on one of its nodes, in rising order.
    pub fn usable_cores(&self, node: NodeId) -> &[CoreId] {
        self.layout(node).usable()
    }

    /// All the cores of a rank in one of the job's placements.
    pub fn cores_at(&self, Location { node, core }: Location) -> &[CoreId] {
        let usable = self.usable_cores(node);
        &usable[usable.partition_point(|&other| other < core)..][..self.width()]
    }

    pub fn has_gpus(&self) -> bool {
        self.hybrid.gpus.is_some()
    }

    /// The devices of a rank in one of the job's placements, if its ranks have GPUs.
    pub fn gpu_slot(&self, at: Location) -> Option<&GpuSlot> {
        self.layout(at.node).gpu_slots()?.at(at.core)
    }

    /// The GPUs that the job holds on one of its nodes, if its ranks have any.
    pub fn held_gpus(&self, node: NodeId) -> &[usize] {
        self.layout(node).gpu_slots().map_or(&[], |slots| &slots.held)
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
        let width = self.width();
        let mut sorted = Vec::with_capacity(locations.len());
        for (rank, &Location { node, core }) in locations.iter().enumerate() {
            let host = || self.machine.host_name(node);
            if !self.allocation.contains(node) {
                return refuse(format!("rank {rank} is on {}, outside the allocation", host()));
            }
            let inside = self.machine.node(node);
            let last = u64::from(core.0) + width as u64 - 1;
            if last >= inside.core_count().into() {
                let highest = inside.core_count() - 1;
                let mut message = format!(
                    "rank {rank} uses core {last}, but {}'s cores are 0 to {highest}",
                    host()
                );
                if last < inside.cpu_count().into() {
                    message += "; if the numbers are those of hardware threads, give --by-thread \
                        (`by_thread`)";
                }
                return refuse(message);
            }
            if self.has_gpus() && self.gpu_slot(Location { node, core }).is_none() {
                return refuse(format!("rank {rank} at core {} of {} has no GPU", core.0, host()));
            }
            let usable = self.usable_cores(node);
            match usable.binary_search(&core).ok().filter(|at| at + width <= usable.len()) {
                Some(at) => sorted.push((node, at, rank)),
                None => {
                    return refuse(format!(
                        "rank {rank} at core {} of {} is not on the job's cores",
                        core.0,
                        host()
                    ));
                }
            }
        }
        sorted.sort_unstable();
        for on_node in sorted.chunk_by(|a, b| a.0 == b.0) {
            let host = || self.machine.host_name(on_node[0].0);
            let most = self.capacity(on_node[0].0);
            if let Some([(.., first), (.., second)]) =
                on_node.windows(2).find(|pair| pair[1].1 - pair[0].1 < width)
            {
                let core = locations[*second].core.0;
                return refuse(format!(
                    "ranks {first} and {second} share core {core} of {}",
                    host()
                ));
            }
            if on_node.len() > most {
                return refuse(format!(
                    "{} has {} ranks, but may have only {most}",
                    host(),
                    on_node.len()
                ));
            }
        }
        Ok(Placement(locations))
    }

    /// Whether the ranks of each node have cores that the job's fill allows.
    pub(crate) fn obeys_fill(&self, placement: &Placement) -> bool {
        let is_on_slot =
            |at: &Location| self.layout(at.node).first_cores().binary_search(&at.core).is_ok();
        if placement.0.iter().all(is_on_slot) {
            return true;
        }
        let mut locations = placement.0.clone();
        locations.sort_unstable();
        locations.chunk_by(|a, b| a.node == b.node).all(|on_node| {
            let layout = self.layout(on_node[0].node);
            layout
                .allows(self.node_of(layout), &on_node.iter().map(|at| at.core).collect::<Vec<_>>())
        })
    }

    /// The same placement, but where a node has a rank on another core than a slot, its ranks take
    /// its slots in order.
    pub(crate) fn on_slots(&self, placement: &Placement) -> Placement {
        let at = placement.locations();
        let mut ranks: Vec<usize> = (0..at.len()).collect();
        ranks.sort_unstable_by_key(|&rank| at[rank]);
        let mut moved = placement.clone();
        for on_node in ranks.chunk_by(|&a, &b| at[a].node == at[b].node) {
            let slots = self.layout(at[on_node[0]].node).first_cores();
            if on_node.iter().any(|&rank| slots.binary_search(&at[rank].core).is_err()) {
                on_node.iter().zip(slots).for_each(|(&rank, &core)| moved.0[rank].core = core);
            }
        }
        moved
    }

    pub(crate) fn ranks(&self) -> usize {
        self.traffic.rank_count() as usize
    }

    /// No two are alike.
    pub(crate) fn layouts(&self) -> &[NodeLayout] {
        &self.layouts.all
    }

    pub(crate) fn only_layout(&self) -> Option<&NodeLayout> {
        if let [only] = self.layouts() { Some(only) } else { None }
    }

    #[inline]
    pub(crate) fn layout_number(&self, node: NodeId) -> usize {
        self.layouts.number(&self.allocation, node)
    }

    #[inline]
    pub(crate) fn layout(&self, node: NodeId) -> &NodeLayout {
        &self.layouts()[self.layout_number(node)]
    }

    /// The inside of the nodes that have a layout.
    pub(crate) fn node_of(&self, layout: &NodeLayout) -> &'a rankwise_topology::Node {
        &self.machine.node_types()[layout.node_type]
    }

    /// The ranks that a node holds.
    pub(crate) fn capacity(&self, node: NodeId) -> usize {
        self.layout(node).slot_count()
    }

    pub(crate) fn min_capacity(&self) -> usize {
        self.layouts().iter().map(NodeLayout::slot_count).min().unwrap_or(0)
    }

    pub(crate) fn max_capacity(&self) -> usize {
        self.layouts().iter().map(NodeLayout::slot_count).max().unwrap_or(0)
    }

    pub(crate) fn slot_count(&self) -> u64 {
        self.layouts.slot_count
    }

    /// How many nodes of the mean size hold the job.
    pub(crate) fn nodes_needed(&self) -> usize {
        (self.ranks() as u64 * u64::from(self.allocation.node_count())).div_ceil(self.slot_count())
            as usize
    }

    /// The slots of some of the job's nodes, node by node.
    pub(crate) fn slots(
        &self,
        nodes: impl Iterator<Item = NodeId>,
    ) -> impl Iterator<Item = Location> {
        nodes.flat_map(|node| {
            self.layout(node).first_cores().iter().map(move |&core| Location { node, core })
        })
    }

    /// The same for the slots that the default order takes.
    pub(crate) fn default_slots(
        &self,
        nodes: impl Iterator<Item = NodeId>,
    ) -> impl Iterator<Item = Location> {
        nodes.flat_map(|node| {
            self.layout(node).default_cores().iter().map(move |&core| Location { node, core })
        })
    }

    pub fn default_order(&self) -> Placement {
        let mut locations: Vec<_> =
            self.default_slots(self.allocation.nodes()).take(self.ranks()).collect();
        // On a last node that is not full, ranks share a GPU only if they must.
        let last =
            locations.chunk_by_mut(|a, b| a.node == b.node).next_back().filter(|_| self.has_gpus());
        if let Some(ranks) = last
            && let Some(slots) = self.layout(ranks[0].node).gpu_slots()
        {
            let slots = slots.for_ranks(ranks.len());
            ranks.iter_mut().zip(slots).for_each(|(at, slot)| at.core = slot.core);
        }
        Placement(locations)
    }
}
