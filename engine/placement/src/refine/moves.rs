//! Annealing by single moves, among sites that hold several vertices each. Capacities are soft
//! constraints, as in Johnson, Aragon, McGeoch and Schevon (Operations Research 37, 1989).
//!
//! A full site may take a few too many vertices, at a quadratic penalty and a Lagrange multiplier
//! that follows its load. That lets vertices move in chains and cycles that no swap can make. Each
//! round ends with every site within its capacity again.

use std::collections::BinaryHeap;
use std::sync::LazyLock;

use rayon::prelude::*;

use super::balance::{descend, restore_capacities};
use super::table::{RegionPartition, Table};
use super::vector::{self, Draw, LANES, MAX_SITES};
use super::{Schedule, Stage, rounds};
use crate::Control;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;

/// The most sites in a region.
const REGION: usize = MAX_SITES;
/// The most vertices in a region, unless its sites are very large.
const REGION_VERTICES: usize = 8192;
/// A penalty that rules a move out. It is finite, so that it stays a number when tagged.
const FORBIDDEN: f32 = 1e36;
/// The penalty of a site's first vertex too many, at the start and at the end, over the first
/// temperature.
const PENALTY_WEIGHTS: [f32; 2] = [0.35, 0.6];
/// The share of that penalty by which a multiplier moves in a sweep, for each vertex too many or
/// too few.
const MULTIPLIER_RATE: f32 = 0.05;
/// A site may hold a quarter more or fewer than its capacity, but never be further off than this.
/// More would leave too much to repair at the end of a round.
const MAX_IMBALANCE: i32 = 6;
/// The windows of noise that vertices draw from. So few stay in the first-level cache.
const NOISE_SPAN: usize = 2048;

/// Gumbel noise. Adding it to the costs and taking the least draws a site from the Boltzmann
/// distribution.
static NOISE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut random = Random::new(0);
    (0..NOISE_SPAN + REGION).map(|_| (-(random.unit() as f32).min(0.999_999).ln()).ln()).collect()
});

/// Places that hold several vertices each.
pub(crate) struct Sites<'a> {
    pub(crate) capacity: &'a [u32],
    /// From a site to itself, this is the distance between two vertices in it.
    pub(crate) distance: &'a (dyn Fn(u32, u32) -> f32 + Sync),
}

pub(crate) fn anneal_moves(
    graph: &Graph,
    sites: &Sites,
    site_of: &mut Vec<u32>,
    schedule: Schedule,
    random: &Random,
    control: &Control,
) {
    if schedule.is_idle() || sites.capacity.len() < 2 {
        return;
    }
    let regions = Regions::new(graph, site_of, sites.capacity.len());
    let rounds = rounds(graph, schedule.steps, regions.count);
    let mut multipliers = vec![0.0; sites.capacity.len()];
    for round in (0..rounds).take_while(|_| !control.should_stop()) {
        let random = random.fork(round);
        let partition = RegionPartition::new(regions.grow(&mut random.clone()), site_of);
        let anneal = |region| {
            let share = partition.vertices.members(region).len() as f64 / graph.len() as f64;
            let stage = Stage { schedule, round, rounds, share, control };
            anneal_region(
                graph,
                sites,
                site_of,
                &multipliers,
                (&partition, region),
                stage,
                random.fork(region),
            )
        };
        let (moved, updated): (Vec<_>, Vec<_>) =
            (0..regions.count).into_par_iter().with_max_len(1).map(anneal).unzip();
        *site_of = partition.vertices.gather(&moved);
        for (region, updated) in updated.into_iter().enumerate() {
            for (&site, multiplier) in partition.sites.members(region).iter().zip(updated) {
                multipliers[site as usize] = multiplier;
            }
        }
    }
}

/// Makes the moves to free places, and the swaps of two vertices, that lower the cost.
pub(crate) fn swap_pairs(
    graph: &Graph,
    sites: &Sites,
    site_of: &mut Vec<u32>,
    rounds: usize,
    random: &Random,
    control: &Control,
) {
    if rounds == 0 || sites.capacity.len() < 2 {
        return;
    }
    let regions = Regions::new(graph, site_of, sites.capacity.len());
    for round in (0..rounds.min(regions.count)).take_while(|_| !control.should_stop()) {
        let partition = RegionPartition::new(regions.grow(&mut random.fork(round)), site_of);
        let improve = |region| {
            let (mut table, capacity) = sites.table(graph, site_of, (&partition, region));
            descend(&mut table, &capacity, control);
            table.sites(&partition, region)
        };
        let moved: Vec<_> = (0..regions.count).into_par_iter().map(improve).collect();
        *site_of = partition.vertices.gather(&moved);
    }
}

fn anneal_region(
    graph: &Graph,
    sites: &Sites,
    site_of: &[u32],
    multipliers: &[f32],
    (partition, index): (&RegionPartition, usize),
    stage: Stage,
    random: Random,
) -> (Vec<u32>, Vec<f32>) {
    let (table, capacity) = sites.table(graph, site_of, (partition, index));
    let mut loads: Vec<SiteLoad> = (capacity.iter().zip(partition.sites.members(index)))
        .map(|(&capacity, &site)| SiteLoad {
            load: 0,
            least: 0,
            most: capacity as i32,
            multiplier: multipliers[site as usize],
        })
        .collect();
    table.site_of.iter().for_each(|&site| loads[site as usize].load += 1);
    // Left alone, full sites would empty into their neighbours, for each of which one too many
    // costs little.
    loads
        .iter_mut()
        .filter(|site_load| site_load.load == site_load.most)
        .for_each(|site_load| site_load.least = site_load.most);
    let mut annealer =
        MoveAnnealer { table, loads, entry: [FORBIDDEN; REGION], stay: [0.0; REGION], random };
    let [soft, firm] = PENALTY_WEIGHTS;
    stage.run(|done, temperature| {
        let penalty_weight = stage.schedule.hot * (soft + (firm - soft) * done);
        annealer.sweep(temperature, penalty_weight)
    });
    let multipliers: Vec<f32> =
        annealer.loads.iter().map(|site_load| site_load.multiplier).collect();
    restore_capacities(&mut annealer.table, &capacity, &multipliers);
    if stage.is_last() {
        descend(&mut annealer.table, &capacity, stage.control);
    }
    let own = partition.sites.members(index);
    debug_assert!(annealer.table.is_consistent(
        graph,
        site_of,
        (partition, index),
        own.len(),
        sites.measure(own)
    ));
    (annealer.table.sites(partition, index), multipliers)
}

impl Sites<'_> {
    /// A region's table, with a column for each of its sites, and their capacity.
    fn table(
        &self,
        graph: &Graph,
        site_of: &[u32],
        (partition, index): (&RegionPartition, usize),
    ) -> (Table, Vec<u32>) {
        let own = partition.sites.members(index);
        let capacity = own.iter().map(|&site| self.capacity[site as usize]).collect();
        (Table::new(graph, site_of, (partition, index), own.len(), 0, self.measure(own)), capacity)
    }

    /// Writes a site's distance to each of `columns`.
    fn measure(&self, columns: &[u32]) -> impl Fn(u32, &mut [f32]) {
        move |site, row| {
            row.iter_mut()
                .zip(columns)
                .for_each(|(distance, &to)| *distance = (self.distance)(site, to))
        }
    }
}

/// A site's load, and the range of loads that has no penalty.
struct SiteLoad {
    load: i32,
    least: i32,
    most: i32,
    /// Rises while the site is too full, and falls while it is too empty.
    multiplier: f32,
}

impl SiteLoad {
    /// The penalty of holding `load` vertices over holding one fewer.
    fn penalty(&self, load: i32, penalty_weight: f32) -> f32 {
        let slack = (self.most / 4).clamp(1, MAX_IMBALANCE);
        if load > self.most + slack {
            return FORBIDDEN;
        }
        if load <= self.least - slack {
            return -FORBIDDEN;
        }
        let slope = (2 * (load - self.most) - 1).max(0) - (2 * (self.least - load) + 1).max(0);
        self.multiplier + penalty_weight * slope as f32
    }
}

struct MoveAnnealer {
    table: Table,
    loads: Vec<SiteLoad>,
    /// By site: the penalty of entering, and of staying.
    entry: [f32; REGION],
    stay: [f32; REGION],
    random: Random,
}

impl MoveAnnealer {
    fn update_penalties(&mut self, site: usize, penalty_weight: f32) {
        let site_load = &self.loads[site];
        self.entry[site] = site_load.penalty(site_load.load + 1, penalty_weight);
        self.stay[site] = site_load.penalty(site_load.load, penalty_weight);
    }

    /// Lets each vertex draw its site anew. Returns an estimate of the steps taken.
    fn sweep(&mut self, temperature: f32, penalty_weight: f32) -> u64 {
        for site in 0..self.loads.len() {
            let site_load = &mut self.loads[site];
            // A site that may stay part empty never rewards a vertex for coming.
            let excess = site_load.load - site_load.most;
            let floor = if site_load.least < site_load.most { 0.0 } else { f32::MIN };
            site_load.multiplier = (site_load.multiplier
                + MULTIPLIER_RATE * penalty_weight * excess as f32)
                .max(floor);
            self.update_penalties(site, penalty_weight);
        }
        let width = self.table.width;
        let count = self.table.site_of.len();
        let mut steps = 30 + 8 * self.loads.len() as u64 + count as u64 * (56 + width as u64) / 12;
        let mut first = 0;
        while let Some((vertex, there)) = vector::run(Draw {
            costs: self.table.costs.all(),
            site_of: &self.table.site_of,
            first,
            entry: &self.entry[..width],
            stay: &self.stay,
            noise: &NOISE,
            temperature,
            random: &mut self.random,
        }) {
            let here = self.table.site_of[vertex] as usize;
            steps += 25 + self.table.relocate(vertex, there as u32);
            for (site, change) in [(here, -1), (there, 1)] {
                self.loads[site].load += change;
                self.update_penalties(site, penalty_weight);
            }
            first = vertex + 1;
        }
        steps
    }
}

/// Groups sites that exchange much, in a new way on each call.
struct Regions {
    /// The traffic between sites; absent if one region holds them all.
    between: Option<Graph>,
    sites: usize,
    count: usize,
}

impl Regions {
    fn new(graph: &Graph, site_of: &[u32], sites: usize) -> Self {
        // A table has a column per site for each vertex, so a region takes fewer sites when they
        // are large.
        let count =
            sites.div_ceil((REGION_VERTICES * sites / graph.len().max(1)).clamp(LANES, REGION));
        Self {
            between: (count > 1).then(|| graph.quotient(&Parts::new(site_of, sites), site_of)),
            sites,
            count,
        }
    }

    fn grow(&self, random: &mut Random) -> (Vec<u32>, usize) {
        let Some(between) = &self.between else { return (vec![0; self.sites], 1) };
        let mut region_of = vec![NONE; self.sites];
        let mut connectivity = vec![(NONE, 0.0f32); self.sites];
        let mut frontier = BinaryHeap::new();
        // Seeds on the edge of earlier regions leave fewer scraps between them than random ones.
        let mut edge = std::collections::VecDeque::new();
        let mut next_seed = random.below(self.sites);
        for taken in 0..self.sites {
            let region = (taken * self.count / self.sites) as u32;
            if taken > 0 && region != ((taken - 1) * self.count / self.sites) as u32 {
                edge.extend(frontier.drain().map(|(_, site)| site));
            }
            let mut offers = std::iter::from_fn(|| {
                frontier.pop().map(|(_, site)| site).or_else(|| edge.pop_front())
            });
            let site = offers.find(|&site: &usize| region_of[site] == NONE).unwrap_or_else(|| {
                while region_of[next_seed] != NONE {
                    next_seed = (next_seed + 1) % self.sites;
                }
                next_seed
            });
            region_of[site] = region;
            for edge in
                between.edges(site).iter().filter(|edge| region_of[edge.to as usize] == NONE)
            {
                let tie = &mut connectivity[edge.to as usize];
                *tie = (
                    region,
                    edge.weight * (0.5 + random.unit() as f32)
                        + if tie.0 == region { tie.1 } else { 0.0 },
                );
                frontier.push((tie.1.to_bits(), edge.to as usize));
            }
        }
        (region_of, self.count)
    }
}
