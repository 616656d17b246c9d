//! The multilevel mapper: ranks go to nodes, the choice is refined, and then each node is shared out.

mod torus;
mod tree;

use std::ops::Range;

use rayon::prelude::*;

use self::tree::{Splitter, each};
use crate::Control;
use crate::effort::Plan;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;
use crate::refine::{Cooling, Heat, Schedule, Sites, Swapper, WHOLE_UP_TO, anneal_moves, swap_pairs};
use crate::target::Target;

/// On a torus of nodes with several slots, the share of the annealing that moves whole nodes.
const NODE_SHARE: f64 = 0.25;

pub(crate) struct Mapper<'a> {
    graph: &'a Graph,
    target: &'a Target<'a>,
    sites: Branches<'a>,
    swapper: Option<Swapper<'a>>,
    control: &'a Control,
}

/// Each vertex's site, with an estimate of what that will cost.
#[derive(Clone)]
pub(crate) struct Draft {
    site_of: Vec<u32>,
    pub(crate) cost: f64,
}

/// Branches of the target that together make it up.
struct Branches<'a> {
    target: &'a Target<'a>,
    ranges: Vec<Range<u32>>,
    room: Vec<u32>,
    /// The distance expected between two ranks that share a branch.
    inner: Vec<f32>,
}

impl<'a> Branches<'a> {
    fn new(target: &'a Target, ranges: Vec<Range<u32>>) -> Self {
        // Ranks that talk mostly end up in the same or the next cell, so the nearest distance counts double.
        let inner = |r: &Range<u32>| {
            (2.0 * target.distance(r.start, (r.start + 1).min(r.end - 1)) + target.distance(r.start, r.end - 1)) / 3.0
        };
        let room = ranges.iter().map(|range| range.len() as u32).collect();
        Self { target, room, inner: ranges.iter().map(inner).collect(), ranges }
    }

    #[inline]
    fn distance(&self, a: u32, b: u32) -> f32 {
        let (a, b) = (a as usize, b as usize);
        if a == b { self.inner[a] } else { self.target.distance(self.ranges[a].start, self.ranges[b].start) }
    }

    /// The least that parting two ranks adds to their distance.
    fn smallest_step(&self) -> f64 {
        let steps =
            (1..self.ranges.len() as u32).map(|site| (self.distance(site - 1, site) - self.distance(site, site)).abs());
        steps.filter(|&step| step > 0.0).min_by(f32::total_cmp).unwrap_or(0.0).into()
    }

    fn holding(&self, slot: u32) -> u32 {
        self.ranges.partition_point(|range| range.end <= slot) as u32
    }
}

impl<'a> Mapper<'a> {
    pub(crate) fn new(graph: &'a Graph, target: &'a Target<'a>, control: &'a Control) -> Self {
        let sites = Branches::new(target, target.sites());
        let swapper = target.grid.as_ref().map(|grid| Swapper::new(grid, sites.room.clone()));
        Self { graph, target, sites, swapper, control }
    }

    /// Cuts the graph and the machine together. `None` if told to stop.
    pub(crate) fn construct(&self, plan: &Plan, random: &Random) -> Option<Draft> {
        let (graph, all) = (self.graph, 0..self.target.len() as u32);
        Some(self.draft(match &self.target.grid {
            Some(grid) => torus::map(graph, grid, &self.sites.room, plan.bisection, random, self.control)?,
            None => self.splitter(plan, plan.partition_steps).descend(graph, all, &self.sites.ranges, random)?,
        }))
    }

    /// From each vertex's slot.
    pub(crate) fn draft_of(&self, slots: &[u32]) -> Draft {
        self.draft(slots.iter().map(|&slot| self.sites.holding(slot)).collect())
    }

    fn draft(&self, site_of: Vec<u32>) -> Draft {
        Draft { cost: self.graph.cost(&site_of, self.sites.room.len(), |a, b| self.sites.distance(a, b)), site_of }
    }

    /// Anneals whole nodes, and then single ranks. The estimate never rises.
    pub(crate) fn anneal(&self, mut best: Draft, mut steps: f64, heat: Heat, random: &Random) -> Draft {
        let better = |old: Draft, new: Draft| if new.cost < old.cost { new } else { old };
        let going = |steps: f64| steps > 0.0 && !self.control.should_stop();
        let shared = self.sites.room.iter().any(|&room| room > 1);
        if let Some(swapper) = self.swapper.as_ref().filter(|_| going(steps)) {
            let share = if shared { NODE_SHARE } else { 1.0 };
            let moved = self.move_nodes(swapper, &best.site_of, share * steps, heat, &random.fork(0));
            (best, steps) = (moved.into_iter().fold(best, better), (1.0 - share) * steps);
        }
        if shared && going(steps) {
            let schedule = Schedule::relative(self.graph, Cooling::MOVES, heat, self.sites.smallest_step(), steps);
            let sites = Sites { room: &self.sites.room, distance: &|a, b| self.sites.distance(a, b) };
            let mut moved = best.site_of.clone();
            anneal_moves(self.graph, &sites, &mut moved, schedule, &random.fork(1), self.control);
            best = better(best, self.draft(moved));
        }
        best
    }

    /// Anneals on a torus with the ranks of each node kept together.
    fn move_nodes(&self, swapper: &Swapper, site_of: &[u32], steps: f64, heat: Heat, random: &Random) -> Vec<Draft> {
        let (mut group_at, mut node_of) = (vec![NONE; self.sites.room.len()], Vec::new());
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
        // The nodes of a large job can be too few to share among threads, so they get two attempts instead.
        let attempts = if self.sites.room.len() <= WHOLE_UP_TO && self.graph.len() > WHOLE_UP_TO { 2 } else { 1 };
        let attempt = |index| {
            let (mut node_of, steps) = (node_of.clone(), steps / attempts as f64);
            let schedule = Schedule::relative(groups, Cooling::SWAPS, heat, 1.0, steps);
            swapper.anneal(groups, &mut node_of, schedule, &random.fork(index), self.control);
            self.draft(group_of.iter().map(|&group| node_of[group as usize]).collect())
        };
        (0..attempts).into_par_iter().map(attempt).collect()
    }

    /// Each vertex's slot: shares out every site, then swaps ranks on the exact distances.
    pub(crate) fn finish(&self, Draft { site_of, .. }: &Draft, plan: &Plan, random: &Random) -> Vec<u32> {
        let cells = Branches::new(self.target, self.target.cells());
        let mut cell_of = site_of.to_vec();
        if cells.room.len() > self.sites.room.len() {
            let (parts, splitter) =
                (Parts::new(site_of, self.sites.room.len()), self.splitter(plan, plan.in_node_steps));
            let splitter = Splitter { tries: 1, ..splitter };
            let share_out = |site: usize| {
                let (graph, slots) = (self.graph.subgraph(&parts, site_of, site), self.sites.ranges[site].clone());
                let in_order = || slots.clone().take(graph.len()).map(|slot| cells.holding(slot)).collect();
                let split = || splitter.descend(&graph, slots.clone(), &cells.ranges, &random.fork(site));
                Some((!self.control.should_stop()).then(split).flatten().unwrap_or_else(in_order))
            };
            cell_of = parts.gather(&each(parts.len(), site_of.len(), share_out).expect("every site is shared out"));
            let sites = Sites { room: &cells.room, distance: &|a, b| cells.distance(a, b) };
            swap_pairs(self.graph, &sites, &mut cell_of, plan.swap_rounds, random, self.control);
        }
        let mut free = cells.ranges;
        cell_of.iter().map(|&cell| free[cell as usize].next().expect("no cell is overfull")).collect()
    }

    fn splitter(&self, plan: &Plan, steps: f64) -> Splitter<'_> {
        Splitter { target: self.target, effort: plan.bisection, tries: plan.partitions, steps, control: self.control }
    }
}
