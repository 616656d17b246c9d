//! Annealing by single moves, among sites that hold several vertices each.
//!
//! A full site may take a few too many, at a price that follows its load. That lets vertices move in chains and cycles
//! that no swap can make. Each round ends with every site within its room again.

use std::collections::BinaryHeap;
use std::sync::LazyLock;

use rayon::prelude::*;

use super::balance::{restore_room, swap_down};
use super::table::{Division, Table};
use super::vector::{self, Draw, LANES, MOST_SITES};
use super::{Schedule, Stage, rounds};
use crate::Control;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;

/// The most sites in a region.
const REGION: usize = MOST_SITES;
/// The most vertices in a region, unless its sites are very large.
const REGION_VERTICES: usize = 8192;
/// A price that no vertex pays. It is finite, so that it stays a number when tagged.
const FORBIDDEN: f32 = 1e36;
/// The price of a site's first vertex too many, at the start and at the end, over the first temperature.
const STIFFNESS: [f32; 2] = [0.35, 0.6];
/// The share of that price by which a premium moves in a sweep, for each vertex too many or too few.
const PREMIUM_RATE: f32 = 0.05;
const NOISE_SPAN: usize = 2048;

/// Gumbel noise. Adding it to the costs and taking the least draws a site from the Boltzmann distribution.
static NOISE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut random = Random::new(0);
    (0..NOISE_SPAN + REGION).map(|_| (-(random.unit() as f32).min(0.999_999).ln()).ln()).collect()
});

/// Places that hold several vertices each.
pub(crate) struct Sites<'a> {
    pub(crate) room: &'a [u32],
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
    if schedule.is_idle() || sites.room.len() < 2 {
        return;
    }
    let regions = Regions::new(graph, site_of, sites.room.len());
    let rounds = rounds(graph, schedule.steps, regions.count);
    let mut premiums = vec![0.0; sites.room.len()];
    for round in (0..rounds).take_while(|_| !control.should_stop()) {
        let random = random.fork(round);
        let division = Division::new(regions.grow(&mut random.clone()), site_of);
        let anneal = |region| {
            let share = division.vertices.members(region).len() as f64 / graph.len() as f64;
            let stage = Stage { schedule, round, rounds, share, control };
            anneal_region(graph, sites, site_of, &premiums, (&division, region), stage, random.fork(region))
        };
        let (moved, paid): (Vec<_>, Vec<_>) = (0..regions.count).into_par_iter().with_max_len(1).map(anneal).unzip();
        *site_of = division.vertices.gather(&moved);
        for (region, paid) in paid.into_iter().enumerate() {
            for (&site, premium) in division.sites.members(region).iter().zip(paid) {
                premiums[site as usize] = premium;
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
    if rounds == 0 || sites.room.len() < 2 {
        return;
    }
    let regions = Regions::new(graph, site_of, sites.room.len());
    for round in (0..rounds.min(regions.count)).take_while(|_| !control.should_stop()) {
        let division = Division::new(regions.grow(&mut random.fork(round)), site_of);
        let improve = |region| {
            let (mut table, room) = sites.table(graph, site_of, (&division, region));
            swap_down(&mut table, &room, control);
            table.sites(&division, region)
        };
        let moved: Vec<_> = (0..regions.count).into_par_iter().map(improve).collect();
        *site_of = division.vertices.gather(&moved);
    }
}

fn anneal_region(
    graph: &Graph,
    sites: &Sites,
    site_of: &[u32],
    premiums: &[f32],
    (division, index): (&Division, usize),
    stage: Stage,
    random: Random,
) -> (Vec<u32>, Vec<f32>) {
    let (table, room) = sites.table(graph, site_of, (division, index));
    let mut stalls: Vec<Stall> = (room.iter().zip(division.sites.members(index)))
        .map(|(&room, &site)| Stall { load: 0, least: 0, most: room as i32, premium: premiums[site as usize] })
        .collect();
    table.site_of.iter().for_each(|&site| stalls[site as usize].load += 1);
    // Left alone, full sites would empty into their neighbours, each of which pays little for one too many.
    stalls.iter_mut().filter(|stall| stall.load == stall.most).for_each(|stall| stall.least = stall.most);
    let mut market = Market { table, stalls, entry: [FORBIDDEN; REGION], stay: [0.0; REGION], random };
    let [soft, firm] = STIFFNESS;
    stage.run(|done, temperature| {
        let stiffness = stage.schedule.hot * (soft + (firm - soft) * done);
        market.sweep(if stage.is_last() && done > 0.97 { 0.0 } else { temperature }, stiffness)
    });
    let premiums: Vec<f32> = market.stalls.iter().map(|stall| stall.premium).collect();
    restore_room(&mut market.table, &room, &premiums);
    if stage.is_last() {
        swap_down(&mut market.table, &room, stage.control);
    }
    let own = division.sites.members(index);
    debug_assert!(market.table.is_consistent(graph, site_of, (division, index), own.len(), sites.measure(own)));
    (market.table.sites(division, index), premiums)
}

impl Sites<'_> {
    /// A region's table, with a column for each of its sites, and their room.
    fn table(&self, graph: &Graph, site_of: &[u32], (division, index): (&Division, usize)) -> (Table, Vec<u32>) {
        let own = division.sites.members(index);
        let room = own.iter().map(|&site| self.room[site as usize]).collect();
        (Table::new(graph, site_of, (division, index), own.len(), 0, self.measure(own)), room)
    }

    /// Writes a site's distance to each of `columns`.
    fn measure(&self, columns: &[u32]) -> impl Fn(u32, &mut [f32]) {
        move |site, row| row.iter_mut().zip(columns).for_each(|(distance, &to)| *distance = (self.distance)(site, to))
    }
}

/// A site's load, and the range in which it pays nothing for it.
struct Stall {
    load: i32,
    least: i32,
    most: i32,
    /// Rises while the site is too full, and falls while it is too empty.
    premium: f32,
}

impl Stall {
    /// The price of holding `load` vertices over holding one fewer.
    fn price(&self, load: i32, stiffness: f32) -> f32 {
        let give = (self.most / 4).clamp(1, 6);
        if load > self.most + give {
            return FORBIDDEN;
        }
        if load <= self.least - give {
            return -FORBIDDEN;
        }
        let slope = (2 * (load - self.most) - 1).max(0) - (2 * (self.least - load) + 1).max(0);
        self.premium + stiffness * slope as f32
    }
}

struct Market {
    table: Table,
    stalls: Vec<Stall>,
    /// By site: the price of entering, and of staying.
    entry: [f32; REGION],
    stay: [f32; REGION],
    random: Random,
}

impl Market {
    fn reprice(&mut self, site: usize, stiffness: f32) {
        let stall = &self.stalls[site];
        (self.entry[site], self.stay[site]) =
            (stall.price(stall.load + 1, stiffness), stall.price(stall.load, stiffness));
    }

    /// Lets each vertex draw its site anew, and returns the steps taken.
    fn sweep(&mut self, temperature: f32, stiffness: f32) -> u64 {
        for site in 0..self.stalls.len() {
            let stall = &mut self.stalls[site];
            // A site that may stay part empty never pays vertices to come.
            let (excess, floor) = (stall.load - stall.most, if stall.least < stall.most { 0.0 } else { f32::MIN });
            stall.premium = (stall.premium + PREMIUM_RATE * stiffness * excess as f32).max(floor);
            self.reprice(site, stiffness);
        }
        let (width, count) = (self.table.width, self.table.site_of.len());
        let (mut steps, mut first) = (30 + 8 * self.stalls.len() as u64 + count as u64 * (56 + width as u64) / 12, 0);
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
                self.stalls[site].load += change;
                self.reprice(site, stiffness);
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
        // A table has a column per site for each vertex, so a region takes fewer sites when they are large.
        let count = sites.div_ceil((REGION_VERTICES * sites / graph.len().max(1)).clamp(LANES, REGION));
        Self { between: (count > 1).then(|| graph.quotient(&Parts::new(site_of, sites), site_of)), sites, count }
    }

    fn grow(&self, random: &mut Random) -> (Vec<u32>, usize) {
        let Some(between) = &self.between else { return (vec![0; self.sites], 1) };
        let mut region_of = vec![NONE; self.sites];
        let (mut ties, mut frontier) = (vec![(NONE, 0.0f32); self.sites], BinaryHeap::new());
        // Seeds on the edge of earlier regions leave fewer scraps between them than random ones.
        let (mut edge, mut next_seed) = (std::collections::VecDeque::new(), random.below(self.sites));
        for taken in 0..self.sites {
            let region = (taken * self.count / self.sites) as u32;
            if taken > 0 && region != ((taken - 1) * self.count / self.sites) as u32 {
                edge.extend(frontier.drain().map(|(_, site)| site));
            }
            let mut offers = std::iter::from_fn(|| frontier.pop().map(|(_, site)| site).or_else(|| edge.pop_front()));
            let site = offers.find(|&site: &usize| region_of[site] == NONE).unwrap_or_else(|| {
                while region_of[next_seed] != NONE {
                    next_seed = (next_seed + 1) % self.sites;
                }
                next_seed
            });
            region_of[site] = region;
            for arc in between.arcs(site).iter().filter(|arc| region_of[arc.to as usize] == NONE) {
                let tie = &mut ties[arc.to as usize];
                *tie = (region, arc.weight * (0.5 + random.unit() as f32) + if tie.0 == region { tie.1 } else { 0.0 });
                frontier.push((tie.1.to_bits(), arc.to as usize));
            }
        }
        (region_of, self.count)
    }
}
