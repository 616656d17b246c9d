//! The multilevel mapper. It assigns ranks to nodes by recursive bisection, refines that by
//! annealing, and then divides each node among its sockets.
//!
//! It follows Scotch (Pellegrini and Roman, HPCN 1996), with annealing in place of Scotch's last
//! refinement.

mod torus;
mod tree;

use std::ops::Range;

use rayon::prelude::*;

use self::tree::{TreePartitioner, each};
use crate::Control;
use crate::effort::Plan;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;
use crate::refine::{
    Cooling, Schedule, Sites, StartTemperature, SwapAnnealer, WHOLE_UP_TO, anneal_moves, swap_pairs,
};
use crate::target::Target;

/// On a torus of nodes with several slots, the share of the annealing that moves whole nodes. There
/// are far fewer nodes than ranks, so they settle sooner.
const NODE_SHARE: f64 = 0.25;

pub(crate) struct Mapper<'a> {
    graph: &'a Graph,
    target: &'a Target<'a>,
    sites: Branches<'a>,
    swap_annealer: Option<SwapAnnealer<'a>>,
    control: &'a Control,
}

/// Each vertex's site, with an estimate of what that will cost.
#[derive(Clone)]
pub(crate) struct Assignment {
    site_of: Vec<u32>,
    pub(crate) cost: f64,
}

/// Branches of the target that together make it up.
struct Branches<'a> {
    target: &'a Target<'a>,
    ranges: Vec<Range<u32>>,
    capacity: Vec<u32>,
    /// The distance expected between two ranks that share a branch.
    inner: Vec<f32>,
}

impl<'a> Branches<'a> {
    fn new(target: &'a Target, ranges: Vec<Range<u32>>) -> Self {
        // Ranks that talk mostly end up in the same or the next cell, so the nearest distance
        // counts double.
        let inner = |r: &Range<u32>| {
            (2.0 * target.distance(r.start, (r.start + 1).min(r.end - 1))
                + target.distance(r.start, r.end - 1))
                / 3.0
        };
        let capacity = ranges.iter().map(|range| range.len() as u32).collect();
        Self { target, capacity, inner: ranges.iter().map(inner).collect(), ranges }
    }

    #[inline]
    fn distance(&self, a: u32, b: u32) -> f32 {
        let a = a as usize;
        let b = b as usize;
        if a == b {
            self.inner[a]
        } else {
            self.target.distance(self.ranges[a].start, self.ranges[b].start)
        }
    }

    /// The least that parting two ranks adds to their distance.
    fn smallest_step(&self) -> f64 {
        let steps = (1..self.ranges.len() as u32)
            .map(|site| (self.distance(site - 1, site) - self.distance(site, site)).abs());
        steps.filter(|&step| step > 0.0).min_by(f32::total_cmp).unwrap_or(0.0).into()
    }

    fn held_part(&self, slot: u32) -> u32 {
        self.ranges.partition_point(|range| range.end <= slot) as u32
    }
}

impl<'a> Mapper<'a> {
    pub(crate) fn new(graph: &'a Graph, target: &'a Target<'a>, control: &'a Control) -> Self {
        let sites = Branches::new(target, target.sites());
        let swap_annealer =
            target.grid.as_ref().map(|grid| SwapAnnealer::new(grid, sites.capacity.clone()));
        Self { graph, target, sites, swap_annealer, control }
    }

    /// Cuts the graph and the machine together. `None` if told to stop.
    pub(crate) fn construct(&self, plan: &Plan, random: &Random) -> Option<Assignment> {
        let graph = self.graph;
        let all = 0..self.target.len() as u32;
        Some(self.assignment(match &self.target.grid {
            Some(grid) => {
                torus::map(graph, grid, &self.sites.capacity, plan.bisection, random, self.control)?
            }
            None => self.partitioner(plan, plan.partition_steps).descend(
                graph,
                all,
                &self.sites.ranges,
                random,
            )?,
        }))
    }

    /// From each vertex's slot.
    pub(crate) fn assignment_of(&self, slots: &[u32]) -> Assignment {
        self.assignment(slots.iter().map(|&slot| self.sites.held_part(slot)).collect())
    }

    fn assignment(&self, site_of: Vec<u32>) -> Assignment {
        Assignment {
            cost: self
                .graph
                .cost(&site_of, self.sites.capacity.len(), |a, b| self.sites.distance(a, b)),
            site_of,
        }
    }

    /// Anneals whole nodes, and then single ranks. The estimate never rises.
    pub(crate) fn anneal(
        &self,
        mut best: Assignment,
        mut steps: f64,
        start_temperature: StartTemperature,
        random: &Random,
    ) -> Assignment {
        let better = |old: Assignment, new: Assignment| if new.cost < old.cost { new } else { old };
        let going = |steps: f64| steps > 0.0 && !self.control.should_stop();
        let shared = self.sites.capacity.iter().any(|&capacity| capacity > 1);
        if let Some(swap_annealer) = &self.swap_annealer
            && going(steps)
        {
            let share = if shared { NODE_SHARE } else { 1.0 };
            let moved = self.move_nodes(
                swap_annealer,
                &best.site_of,
                share * steps,
                start_temperature,
                &random.fork(0),
            );
            best = moved.into_iter().fold(best, better);
            steps *= 1.0 - share;
        }
        if shared && going(steps) {
            let schedule = Schedule::relative(
                self.graph,
                Cooling::MOVES,
                start_temperature,
                self.sites.smallest_step(),
                steps,
            );
            let sites = Sites {
                capacity: &self.sites.capacity,
                distance: &|a, b| self.sites.distance(a, b),
            };
            let mut moved = best.site_of.clone();
            anneal_moves(self.graph, &sites, &mut moved, schedule, &random.fork(1), self.control);
            best = better(best, self.assignment(moved));
        }
        best
    }

    /// Anneals on a torus with the ranks of each node kept together.
    fn move_nodes(
        &self,
        swap_annealer: &SwapAnnealer,
        site_of: &[u32],
        steps: f64,
        start_temperature: StartTemperature,
        random: &Random,
    ) -> Vec<Assignment> {
        let mut group_at = vec![NONE; self.sites.capacity.len()];
        let mut node_of = Vec::new();
        let group = |&site: &u32| {
            if group_at[site as usize] == NONE {
                group_at[site as usize] = node_of.len() as u32;
                node_of.push(site);
            }
            group_at[site as usize]
        };
        let group_of: Vec<u32> = site_of.iter().map(group).collect();
        let merged = (node_of.len() < group_of.len())
            .then(|| self.graph.quotient(&Parts::new(&group_of, node_of.len()), &group_of));
        let groups = merged.as_ref().unwrap_or(self.graph);
        // The nodes of a large job can be too few to share among threads, so they get two attempts
        // instead.
        let attempts = if self.sites.capacity.len() <= WHOLE_UP_TO && self.graph.len() > WHOLE_UP_TO
        {
            2
        } else {
            1
        };
        let attempt = |index| {
            let mut node_of = node_of.clone();
            let steps = steps / attempts as f64;
            let schedule =
                Schedule::relative(groups, Cooling::SWAPS, start_temperature, 1.0, steps);
            swap_annealer.anneal(groups, &mut node_of, schedule, &random.fork(index), self.control);
            self.assignment(group_of.iter().map(|&group| node_of[group as usize]).collect())
        };
        (0..attempts).into_par_iter().map(attempt).collect()
    }

    /// Each vertex's slot: shares out every site, then swaps ranks on the exact distances.
    pub(crate) fn finish(
        &self,
        Assignment { site_of, .. }: &Assignment,
        plan: &Plan,
        random: &Random,
    ) -> Vec<u32> {
        let cells = Branches::new(self.target, self.target.cells());
        let mut cell_of = site_of.to_vec();
        if cells.capacity.len() > self.sites.capacity.len() {
            let parts = Parts::new(site_of, self.sites.capacity.len());
            let partitioner = self.partitioner(plan, plan.in_node_steps);
            let partitioner = TreePartitioner { tries: 1, ..partitioner };
            let share_out = |site: usize| {
                let graph = self.graph.subgraph(&parts, site_of, site);
                let slots = self.sites.ranges[site].clone();
                let in_order =
                    || slots.clone().take(graph.len()).map(|slot| cells.held_part(slot)).collect();
                let split = || {
                    partitioner.descend(&graph, slots.clone(), &cells.ranges, &random.fork(site))
                };
                Some((!self.control.should_stop()).then(split).flatten().unwrap_or_else(in_order))
            };
            cell_of = parts.gather(
                &each(parts.len(), site_of.len(), share_out).expect("every site is shared out"),
            );
            let sites = Sites { capacity: &cells.capacity, distance: &|a, b| cells.distance(a, b) };
            swap_pairs(self.graph, &sites, &mut cell_of, plan.swap_rounds, random, self.control);
        }
        let mut free = cells.ranges;
        cell_of
            .iter()
            .map(|&cell| free[cell as usize].next().expect("no cell is overfull"))
            .collect()
    }

    fn partitioner(&self, plan: &Plan, steps: f64) -> TreePartitioner<'_> {
        TreePartitioner {
            target: self.target,
            effort: plan.bisection,
            tries: plan.partitions,
            steps,
            control: self.control,
        }
    }
}
