//! Solves a tiny job exactly by branch and bound: it tries every placement that could still beat
//! the best so far.
//!
//! The first search keeps to the job's slots. Where the fill allows other cores too, a second one
//! covers those.

use rankwise_topology::{Address, CoreId, Location, NodeId};
use rustc_hash::FxHashMap;

use crate::layout::members;
use crate::{Job, Placement};

/// The most slots, and the most placements on them. Nine ranks on nine cores are within both, and
/// take milliseconds.
const MAX_SLOTS: usize = 64;
const MAX_PLACEMENTS: usize = 400_000;
/// The second search gives up after looking at this many cores, which takes a few hundredths of a
/// second.
const MAX_STEPS: usize = 4_000_000;

pub(crate) struct Solution {
    pub(crate) placement: Placement,
    /// The least cost of any placement that obeys the fill. Absent if the second search gave up.
    ///
    /// It is below the placement's own cost only if ranks of several cores would gain by leaving
    /// their slots. They do not, since the gain would come from straddling sockets.
    pub(crate) optimum: Option<f64>,
}

/// `None` if the job is not tiny.
pub(crate) fn solve(job: &Job) -> Option<Solution> {
    if !is_tiny(job) {
        return None;
    }
    let address = |slot| (slot, job.machine.metric().address(slot));
    let mut slots: Vec<_> = job.slots(job.allocation.nodes()).map(address).collect();
    let mut on_slots = Best { cost: f64::INFINITY, locations: Vec::new() };
    search_slots(job, &mut slots, 0, 0.0, &mut on_slots);
    if !job.layouts().iter().any(|layout| layout.has_other_slots(job.node_of(layout))) {
        return Some(Solution {
            placement: Placement(on_slots.locations),
            optimum: Some(on_slots.cost),
        });
    }

    let mut search = CoreSearch::new(job, on_slots.clone());
    search.extend(0.0);
    let optimum = (search.steps <= MAX_STEPS).then_some(search.best.cost);
    let best = if job.width() == 1 { search.best } else { on_slots };
    Some(Solution { placement: Placement(best.locations), optimum })
}

fn is_tiny(job: &Job) -> bool {
    let slots = job.slot_count() as usize;
    slots <= MAX_SLOTS
        && (0..job.ranks()).fold(1, |ways: usize, rank| ways.saturating_mul(slots - rank))
            <= MAX_PLACEMENTS
}

#[derive(Clone)]
struct Best {
    cost: f64,
    locations: Vec<Location>,
}

/// `cost`, and what `rank` at `own` adds to it with the lower ranks, which are `placed`.
fn with_rank(job: &Job, cost: f64, placed: &[(Location, Address)], own: Address) -> f64 {
    let (partners, bytes) = job.traffic.row(placed.len());
    let earlier =
        partners.iter().zip(bytes).take_while(|&(&partner, _)| (partner as usize) < placed.len());
    let distance = |partner: u32| job.machine.metric().distance(own, placed[partner as usize].1);
    earlier.fold(cost, |cost, (&partner, bytes)| cost + bytes * distance(partner))
}

/// The ranks below `rank` have the first slots, at this `cost`.
fn search_slots(
    job: &Job,
    slots: &mut [(Location, Address)],
    rank: usize,
    cost: f64,
    best: &mut Best,
) {
    if rank == job.ranks() {
        *best = Best { cost, locations: slots[..rank].iter().map(|slot| slot.0).collect() };
        return;
    }
    for free in rank..slots.len() {
        slots.swap(rank, free);
        let cost = with_rank(job, cost, &slots[..rank], slots[rank].1);
        if cost < best.cost {
            search_slots(job, slots, rank + 1, cost, best);
        }
        slots.swap(rank, free);
    }
}

/// A core on which a rank may start.
#[derive(Clone, Copy)]
struct Start {
    location: Location,
    address: Address,
    /// The node's place in the allocation.
    node_index: usize,
    /// The core's place among the node's usable ones.
    core_index: usize,
    /// Whether the core before is just as good, so that this one need be tried only once that is
    /// taken.
    repeats_previous: bool,
}

struct CoreSearch<'a> {
    job: &'a Job<'a>,
    starts: Vec<Start>,
    placed: Vec<(Location, Address)>,
    /// By node: the `core_index` of each of its ranks, in rising order.
    taken: Vec<Vec<usize>>,
    /// By layout: what the fill has said of each such list.
    verdicts: Vec<FxHashMap<Vec<usize>, bool>>,
    best: Best,
    steps: usize,
}

impl<'a> CoreSearch<'a> {
    fn new(job: &'a Job, best: Best) -> Self {
        Self {
            job,
            starts: job
                .allocation
                .nodes()
                .enumerate()
                .flat_map(|(index, node)| starts(job, index, node))
                .collect(),
            placed: Vec::new(),
            taken: vec![Vec::new(); job.allocation.node_count() as usize],
            verdicts: vec![FxHashMap::default(); job.layouts().len()],
            best,
            steps: 0,
        }
    }

    /// Tries each start for the next rank. `cost` is that of the ranks placed so far.
    fn extend(&mut self, cost: f64) {
        if self.placed.len() == self.job.ranks() {
            self.best = Best { cost, locations: self.placed.iter().map(|rank| rank.0).collect() };
            return;
        }
        for index in 0..self.starts.len() {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return;
            }
            let start = self.starts[index];
            if !self.is_free(start) {
                continue;
            }
            let cost = with_rank(self.job, cost, &self.placed, start.address);
            if cost >= self.best.cost {
                continue;
            }
            let position =
                self.taken[start.node_index].partition_point(|&other| other < start.core_index);
            self.taken[start.node_index].insert(position, start.core_index);
            if self.obeys_fill(start) {
                self.placed.push((start.location, start.address));
                self.extend(cost);
                self.placed.pop();
            }
            self.taken[start.node_index].remove(position);
        }
    }

    fn is_free(&self, start: Start) -> bool {
        let taken = &self.taken[start.node_index];
        taken.iter().all(|other| other.abs_diff(start.core_index) >= self.job.width())
            && (!start.repeats_previous || taken.contains(&(start.core_index - 1)))
            && taken.len() < self.job.capacity(start.location.node)
    }

    /// Whether the fill allows the ranks that the node of `start` has now.
    fn obeys_fill(&mut self, start: Start) -> bool {
        let node = start.location.node;
        let taken = &self.taken[start.node_index];
        let verdicts = &mut self.verdicts[self.job.layout_number(node)];
        if let Some(&verdict) = verdicts.get(taken) {
            return verdict;
        }
        let layout = self.job.layout(node);
        let cores: Vec<CoreId> = taken.iter().map(|&index| layout.usable()[index]).collect();
        let verdict = layout.allows(self.job.node_of(layout), &cores);
        self.steps += layout.usable().len();
        verdicts.insert(taken.clone(), verdict);
        verdict
    }
}

/// For ranks of one core, the cores of an innermost group are all alike, and the job needs no more
/// of them than it has ranks.
fn starts(job: &Job, node_index: usize, node: NodeId) -> Vec<Start> {
    let usable = job.usable_cores(node);
    let inside = job.machine.node(node);
    let alike: Vec<&[CoreId]> = match inside.levels().len().checked_sub(2) {
        _ if job.width() > 1 => usable[..=usable.len() - job.width()].chunks(1).collect(),
        Some(level) => members(inside, level, usable).collect(),
        None => vec![usable],
    };
    let mut starts = Vec::new();
    let mut first = 0;
    for cores in alike {
        for (offset, &core) in cores.iter().enumerate().take(job.ranks().min(job.capacity(node))) {
            let location = Location { node, core };
            let address = job.machine.metric().address(location);
            starts.push(Start {
                location,
                address,
                node_index,
                core_index: first + offset,
                repeats_previous: offset > 0,
            });
        }
        first += cores.len();
    }
    starts
}
