//! How many ranks each node of an allocation holds, and on which slots.

use rankwise_topology::{Allocation, CoreId, Machine, NodeId, counted};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::gpus::{GpuSlots, GpuUse};
use crate::layout::{Fill, NodeLayout};

/// The most cores in all the different kinds of node of a job.
const MAX_CORES: usize = 1 << 24;

/// How a job's ranks share a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hybrid {
    /// The most ranks on a node. As many as fit if absent.
    pub ranks_per_node: Option<u32>,
    pub cores_per_rank: u32,
    pub fill: Fill,
    /// With these, the GPUs decide the cores, and not the fill.
    pub gpus: Option<GpuUse>,
}

impl Default for Hybrid {
    fn default() -> Self {
        Self { ranks_per_node: None, cores_per_rank: 1, fill: Fill::default(), gpus: None }
    }
}

/// Nodes of one type, of which the job holds the same part.
struct NodeKind {
    /// The first node of this kind.
    example: NodeId,
    usable: Vec<CoreId>,
    tasks: Option<u32>,
    gpus: Vec<usize>,
}

impl NodeKind {
    fn new(machine: &Machine, allocation: &Allocation, node: NodeId) -> Self {
        let held_part =
            allocation.held_part_of(node).map(|number| &allocation.held_parts()[number]);
        let held = held_part.and_then(|held_part| held_part.cores.as_ref());
        let is_held = |core: &CoreId| held.is_none_or(|held| held.binary_search(core).is_ok());
        let usable = machine.node(node).open_cores().filter(is_held).collect();
        let all_gpus = || (0..machine.node(node).devices().gpus().len()).collect();
        let gpus = held_part.and_then(|held_part| held_part.gpus.clone()).unwrap_or_else(all_gpus);
        Self { example: node, usable, tasks: held_part.and_then(|held_part| held_part.tasks), gpus }
    }

    /// The count of ranks that the job gives for such a node, if it gives one.
    fn count(&self, hybrid: Hybrid) -> Option<usize> {
        self.tasks.into_iter().chain(hybrid.ranks_per_node).min().map(|count| count as usize)
    }

    fn capacity(&self, hybrid: Hybrid) -> usize {
        let fitting = self.usable.len() / hybrid.cores_per_rank.max(1) as usize;
        let fitting = hybrid.gpus.map_or(fitting, |own| own.capacity(self.gpus.len()).min(fitting));
        self.count(hybrid).map_or(fitting, |count| count.min(fitting))
    }
}

/// The ranks that the nodes of an allocation hold. A node that is too small for a rank holds none.
pub(crate) struct Capacities<'a> {
    machine: &'a Machine,
    allocation: &'a Allocation,
    hybrid: Hybrid,
    kinds: Vec<NodeKind>,
    /// By place in the allocation. Empty if there is one kind.
    kind_of: Vec<u32>,
}

impl<'a> Capacities<'a> {
    pub(crate) fn new(
        machine: &'a Machine,
        allocation: &'a Allocation,
        hybrid: Hybrid,
    ) -> Result<Self, Error> {
        let are_all_alike = machine.only_type().is_some() && allocation.held_parts().is_empty();
        let mut numbers = FxHashMap::default();
        let mut kinds = Vec::new();
        let mut kind_of = Vec::new();
        let mut cores = 0;
        for node in allocation.nodes().take(if are_all_alike { 1 } else { usize::MAX }) {
            let number = *numbers
                .entry((machine.type_of(node), allocation.held_part_of(node)))
                .or_insert(kinds.len());
            if number == kinds.len() {
                cores += machine.node(node).core_count() as usize;
                if cores > MAX_CORES {
                    return Err(Error::Invalid(format!(
                        "the allocation's different nodes have more than the limit of {MAX_CORES} \
                         cores"
                    )));
                }
                kinds.push(NodeKind::new(machine, allocation, node));
            }
            kind_of.push(number as u32);
        }
        if kinds.len() == 1 {
            kind_of = Vec::new();
        }
        Ok(Self { machine, allocation, hybrid, kinds, kind_of })
    }

    /// Fails if a node cannot take its tasks, or if no node can take the ranks per node.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Hybrid { ranks_per_node, cores_per_rank, .. } = self.hybrid;
        for NodeKind { example, usable, tasks, .. } in &self.kinds {
            let tasks = tasks.unwrap_or(0);
            let needed = u64::from(tasks) * u64::from(cores_per_rank.max(1));
            if needed > usable.len() as u64 {
                let host = self.machine.host_name(*example);
                return Err(Error::DoesNotFit(format!(
                    "{host} is to take {tasks} tasks, which need {needed} cores, but the job has \
                     {} there",
                    usable.len()
                )));
            }
        }
        let cores = self.kinds.iter().map(|kind| kind.usable.len() as u32).max().unwrap_or(0);
        if cores == 0 {
            return Err(Error::DoesNotFit("the allocation has no core that a job may use".into()));
        }
        let refuse = |number: u32, message| {
            Err(if number == 0 { Error::Invalid(message) } else { Error::DoesNotFit(message) })
        };
        if !(1..=cores).contains(&cores_per_rank) {
            let message = format!(
                "cores per rank is {cores_per_rank}; it must be from 1 to a node's {cores}"
            );
            return refuse(cores_per_rank, message);
        }
        let most = cores / cores_per_rank;
        match ranks_per_node {
            Some(ranks) if !(1..=most).contains(&ranks) => refuse(
                ranks,
                format!(
                    "ranks per node is {ranks}; a node of {cores} cores takes from 1 to {most} at \
                     {cores_per_rank} per rank"
                ),
            ),
            _ => self.hybrid.gpus.map_or(Ok(()), |gpus| self.check_gpus(gpus)),
        }
    }

    fn check_gpus(&self, gpus: GpuUse) -> Result<(), Error> {
        let refuse = |ranks: u32, kind: &NodeKind| {
            let host = self.machine.host_name(kind.example);
            let held = counted(kind.gpus.len(), "GPU");
            let ranks = counted(ranks as usize, "rank");
            let GpuUse { per_rank, ranks_per_gpu } = gpus;
            Err(Error::DoesNotFit(format!(
                "the job has {held} on {host}, too few for {ranks} at {per_rank} per rank and \
                 {} per GPU",
                counted(ranks_per_gpu as usize, "rank")
            )))
        };
        let holds = |kind: &NodeKind, ranks: u32| gpus.capacity(kind.gpus.len()) >= ranks as usize;
        if let Some(kind) = self.kinds.iter().find(|kind| !holds(kind, kind.tasks.unwrap_or(0))) {
            return refuse(kind.tasks.unwrap_or(0), kind);
        }
        let ranks = self.hybrid.ranks_per_node.unwrap_or(1);
        match self.kinds.iter().max_by_key(|kind| kind.gpus.len()) {
            Some(largest) if !holds(largest, ranks) => refuse(ranks, largest),
            _ => Ok(()),
        }
    }

    /// Fails if all the nodes together hold fewer ranks.
    pub(crate) fn check_total(&self, ranks: usize) -> Result<(), Error> {
        let total = self.total();
        if ranks as u64 <= total {
            return Ok(());
        }
        let capacity = |kind: &NodeKind| kind.capacity(self.hybrid);
        let is_full = |kind: &NodeKind| capacity(kind) == kind.usable.len();
        let what = match self.hybrid.gpus {
            Some(_) => "places for a rank with its GPUs",
            None if self.kinds.iter().all(is_full) => "cores",
            None => "places for a rank",
        };
        let mut nodes = format!("{} nodes", self.allocation.node_count());
        if self.kinds.iter().all(|kind| capacity(kind) == capacity(&self.kinds[0])) {
            nodes += &format!(" of {}", capacity(&self.kinds[0]));
        }
        Err(Error::DoesNotFit(format!(
            "the job has {ranks} ranks, but the allocation has only {total} {what} ({nodes})"
        )))
    }

    pub(crate) fn of(&self, node: NodeId) -> usize {
        self.kinds[number_of(&self.kind_of, self.allocation, node)].capacity(self.hybrid)
    }

    fn total(&self) -> u64 {
        match &self.kinds[..] {
            [only] => u64::from(self.allocation.node_count()) * only.capacity(self.hybrid) as u64,
            kinds => self
                .kind_of
                .iter()
                .map(|&kind| kinds[kind as usize].capacity(self.hybrid) as u64)
                .sum(),
        }
    }

    /// The allocation without the nodes that hold no rank.
    pub(crate) fn useful_nodes(&self) -> Allocation {
        if self.kinds.iter().all(|kind| kind.capacity(self.hybrid) > 0) {
            return self.allocation.clone();
        }
        self.allocation
            .narrowed(self.allocation.nodes().filter(|&node| self.of(node) > 0).collect())
    }

    /// For each island, its useful nodes and the ranks that they hold.
    pub(crate) fn islands(&self) -> impl Iterator<Item = (Allocation, u64)> {
        let islands = self.machine.network().islands();
        // A network of one island may be too large to list.
        let is_one = islands.len() == 1;
        islands.map(move |island| {
            if is_one {
                return (self.useful_nodes(), self.total());
            }
            let mut nodes = self.allocation.on_island(&island);
            nodes.retain(|&node| self.of(node) > 0);
            let capacity = nodes.iter().map(|&node| self.of(node) as u64).sum();
            (self.allocation.narrowed(nodes), capacity)
        })
    }

    pub(crate) fn into_layouts(self) -> Layouts {
        let width = self.hybrid.cores_per_rank as usize;
        let slot_count = self.total();
        let mut numbers: FxHashMap<NodeLayout, u32> = FxHashMap::default();
        let mut layout_of_kind = Vec::new();
        for kind in self.kinds {
            let ranks = kind.capacity(self.hybrid);
            let leaves_cores_unused =
                kind.count(self.hybrid).is_some_and(|count| count * width < kind.usable.len());
            let fill = if leaves_cores_unused { self.hybrid.fill } else { Fill::Pack };
            let node = self.machine.node(kind.example);
            let node_type = self.machine.type_of(kind.example);
            let layout = match self.hybrid.gpus {
                Some(gpus) if ranks > 0 => {
                    let held = (kind.gpus, gpus.per_rank as usize);
                    let slots = GpuSlots::new(node.devices(), held, &kind.usable, ranks, width);
                    NodeLayout::with_gpus(node_type, kind.usable, ranks, width, slots)
                }
                _ => NodeLayout::new(node_type, node, kind.usable, ranks, width, fill),
            };
            let next = numbers.len() as u32;
            layout_of_kind.push(*numbers.entry(layout).or_insert(next));
        }
        let mut numbered: Vec<_> = numbers.into_iter().collect();
        numbered.sort_by_key(|&(_, number)| number);
        let layout_of = match numbered.len() {
            1 => Vec::new(),
            _ => self.kind_of.iter().map(|&kind| layout_of_kind[kind as usize]).collect(),
        };
        Layouts {
            all: numbered.into_iter().map(|(layout, _)| layout).collect(),
            layout_of,
            slot_count,
        }
    }
}

/// The slots of each node of an allocation.
#[derive(Clone, Debug)]
pub(crate) struct Layouts {
    /// No two are alike.
    pub(crate) all: Vec<NodeLayout>,
    /// By place in the allocation. Empty if there is one layout.
    layout_of: Vec<u32>,
    /// On all the nodes together.
    pub(crate) slot_count: u64,
}

impl Layouts {
    /// Which of the layouts a node of `allocation` has.
    #[inline]
    pub(crate) fn number(&self, allocation: &Allocation, node: NodeId) -> usize {
        number_of(&self.layout_of, allocation, node)
    }
}

/// A node's entry in a list by place in the allocation, which is empty if all are 0.
#[inline]
fn number_of(numbers: &[u32], allocation: &Allocation, node: NodeId) -> usize {
    if numbers.is_empty() {
        0
    } else {
        numbers[allocation.position(node).expect("the node is the job's")] as usize
    }
}
