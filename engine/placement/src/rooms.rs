//! The layout of each node of an allocation.

use rankwise_topology::{Allocation, CoreId, Machine, NodeId};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::layout::NodeLayout;

/// The most cores in all the different layouts of a job.
const MOST_CORES: usize = 1 << 24;

/// How a job's ranks share a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hybrid {
    /// At most; as many as fit if absent.
    pub ranks_per_node: Option<u32>,
    pub cores_per_rank: u32,
}

impl Default for Hybrid {
    fn default() -> Self {
        Self { ranks_per_node: None, cores_per_rank: 1 }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rooms {
    /// No two are alike.
    layouts: Vec<NodeLayout>,
    /// By place in the allocation; empty if there is one layout.
    layout_of: Vec<u32>,
}

impl Rooms {
    /// A node that is too small for a rank has no slots.
    pub(crate) fn new(machine: &Machine, allocation: &Allocation, hybrid: Hybrid) -> Result<Self, Error> {
        let is_even = machine.only_type().is_some() && allocation.holdings().is_empty();
        let (mut by_kind, mut by_layout, mut layout_of) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        let (mut cores, mut widest) = (0, 0);
        for node in allocation.nodes().take(if is_even { 1 } else { usize::MAX }) {
            let kind = (machine.type_of(node), allocation.holding_of(node));
            if let Some(&known) = by_kind.get(&kind) {
                layout_of.push(known);
                continue;
            }
            cores += machine.node(node).core_count() as usize;
            if cores > MOST_CORES {
                let message =
                    format!("the allocation's different nodes have more than the limit of {MOST_CORES} cores");
                return Err(Error::Invalid(message));
            }
            let (layout, next) = (lay_out(machine, allocation, node, hybrid)?, by_layout.len() as u32);
            widest = widest.max(layout.usable().len() as u32);
            layout_of.push(*by_kind.entry(kind).or_insert(*by_layout.entry(layout).or_insert(next)));
        }
        hybrid.check(widest)?;
        let mut layouts: Vec<_> = by_layout.into_iter().collect();
        layouts.sort_by_key(|&(_, number)| number);
        let layout_of = if layouts.len() == 1 { Vec::new() } else { layout_of };
        Ok(Self { layouts: layouts.into_iter().map(|(layout, _)| layout).collect(), layout_of })
    }

    pub(crate) fn layouts(&self) -> &[NodeLayout] {
        &self.layouts
    }

    /// Which of the layouts a node of `allocation` has.
    #[inline]
    pub(crate) fn number(&self, allocation: &Allocation, node: NodeId) -> usize {
        match self.layout_of.is_empty() {
            true => 0,
            false => self.layout_of[allocation.position(node).expect("the node is the job's")] as usize,
        }
    }

    pub(crate) fn slot_count(&self, allocation: &Allocation) -> u64 {
        match &self.layouts[..] {
            [only] => u64::from(allocation.node_count()) * only.slot_count() as u64,
            all => self.layout_of.iter().map(|&number| all[number as usize].slot_count() as u64).sum(),
        }
    }
}

impl Hybrid {
    /// Against the most cores that the job has on any node.
    fn check(self, cores: u32) -> Result<(), Error> {
        let Self { ranks_per_node, cores_per_rank } = self;
        if cores == 0 {
            return Err(Error::Invalid("the allocation has no core that a job may use".into()));
        }
        if !(1..=cores).contains(&cores_per_rank) {
            let message = format!("cores per rank is {cores_per_rank}; it must be from 1 to a node's {cores}");
            return Err(Error::Invalid(message));
        }
        let most = cores / cores_per_rank;
        ranks_per_node.filter(|ranks| !(1..=most).contains(ranks)).map_or(Ok(()), |ranks| {
            Err(Error::Invalid(format!(
                "ranks per node is {ranks}; a node of {cores} cores takes from 1 to {most} at {cores_per_rank} per rank"
            )))
        })
    }
}

fn lay_out(machine: &Machine, allocation: &Allocation, node: NodeId, hybrid: Hybrid) -> Result<NodeLayout, Error> {
    let (inside, holding) = (machine.node(node), allocation.holding_of(node).map(|at| &allocation.holdings()[at]));
    let held = holding.and_then(|holding| holding.cores.as_ref());
    let usable: Vec<CoreId> =
        inside.open_cores().filter(|core| held.is_none_or(|h| h.binary_search(core).is_ok())).collect();
    let (width, tasks) = (hybrid.cores_per_rank.max(1), holding.and_then(|holding| holding.tasks));
    let most = usable.len() as u32 / width;
    if let Some(tasks) = tasks.filter(|&tasks| tasks > most) {
        let (host, cores, needed) = (machine.host_name(node), usable.len(), u64::from(tasks) * u64::from(width));
        return Err(Error::Invalid(format!(
            "{host} is to take {tasks} tasks, which need {needed} cores, but the job has {cores} there"
        )));
    }
    let ranks = tasks.into_iter().chain(hybrid.ranks_per_node).fold(most, u32::min);
    Ok(NodeLayout::new(machine.type_of(node), inside, usable, ranks as usize, width as usize))
}
