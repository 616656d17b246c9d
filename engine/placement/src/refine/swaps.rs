//! Annealing by pair swaps, as for the quadratic assignment problem (Connolly, Eur. J. Oper. Res.
//! 46, 1990), on a torus whose nodes hold one vertex each.
//!
//! Distance on a torus is a sum over dimensions, so a vertex's table needs a column per coordinate,
//! not per node.

use std::sync::LazyLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::table::{RegionPartition, Table};
use super::{Schedule, Stage, rounds};
use crate::Control;
use crate::graph::{Graph, NONE};
use crate::grid::{Grid, NEAR};
use crate::random::Random;

/// A problem of up to this many nodes is one region; a larger one is cut into regions of half as
/// many.
pub(crate) const WHOLE_UP_TO: usize = 4096;
/// The most columns in a region's table, unless its nodes are scattered.
const MAX_COLUMNS: u32 = 128;
/// The most look-ups for a vertex's cost at a node. Short dimensions share an axis to keep to it.
const AXES: usize = 4;
/// A vertex's moves aim next to one of this many vertices: itself, or a neighbour.
const ANCHORS: usize = 16;
/// So many of them are neighbours. The rest are the vertex itself, whose short moves are accepted
/// most often.
const NEIGHBOUR_ANCHORS: usize = 10;
/// Swaps offered to a vertex in a row, while its costs are in cache. One random number serves them
/// all.
const OFFERS: usize = 3;
/// Up to this many nodes, weights are also kept as a full matrix.
const DENSE_UP_TO: usize = 512;

/// Draws from the exponential distribution: a move is taken if it costs less than the temperature
/// times one.
static TOLERANCES: LazyLock<[f32; 1024]> =
    LazyLock::new(|| std::array::from_fn(|i| -((i as f32 + 0.5) / 1024.0).ln()));

pub(crate) struct SwapAnnealer<'a> {
    grid: &'a Grid,
    nearest: Vec<u32>,
    /// By node. Only nodes of equal capacity trade what they hold.
    capacity: Vec<u32>,
}

impl<'a> SwapAnnealer<'a> {
    pub(crate) fn new(grid: &'a Grid, capacity: Vec<u32>) -> Self {
        Self { grid, nearest: grid.nearest(), capacity }
    }

    /// Temperatures are per hop.
    pub(crate) fn anneal(
        &self,
        graph: &Graph,
        node_of: &mut Vec<u32>,
        schedule: Schedule,
        random: &Random,
        control: &Control,
    ) {
        if schedule.is_idle() || self.grid.len() < 2 {
            return;
        }
        let largest = if self.grid.len() <= WHOLE_UP_TO { WHOLE_UP_TO } else { WHOLE_UP_TO / 2 };
        let divide = |round| self.grid.blocks(largest, MAX_COLUMNS, &mut random.fork(round));
        let rounds = rounds(graph, schedule.steps, divide(0).1);
        for round in (0..rounds).take_while(|_| !control.should_stop()) {
            let partition = RegionPartition::new(divide(round), node_of);
            let random = random.fork(round);
            let anneal = |region| {
                let share = partition.vertices.members(region).len() as f64 / graph.len() as f64;
                let stage = Stage { schedule, round, rounds, share, control };
                anneal_region(
                    self,
                    graph,
                    node_of,
                    (&partition, region),
                    stage,
                    random.fork(region),
                )
            };
            let moved: Vec<_> =
                (0..partition.sites.len()).into_par_iter().with_max_len(1).map(anneal).collect();
            *node_of = partition.vertices.gather(&moved);
        }
    }
}

fn anneal_region(
    swap_annealer: &SwapAnnealer,
    graph: &Graph,
    node_of: &[u32],
    (partition, index): (&RegionPartition, usize),
    stage: Stage,
    mut random: Random,
) -> Vec<u32> {
    let nodes = partition.sites.members(index);
    let real = partition.vertices.members(index).len();
    if real == 0 {
        return Vec::new();
    }
    let mut axes = Axes::new(swap_annealer.grid, nodes);
    let keys = std::mem::take(&mut axes.keys);
    let columns = axes.columns;
    let axis_count = axes.axes.len();
    let mut table =
        Table::new(graph, node_of, (partition, index), columns, nodes.len(), |n, row| {
            axes.measure(n, row)
        });

    // Free nodes hold the silent vertices, so that a move to one is a swap like any other.
    let mut occupant = vec![NONE; nodes.len()];
    (0..).zip(&table.site_of).for_each(|(vertex, &node)| occupant[node as usize] = vertex);
    for (node, occupant) in (0..).zip(&mut occupant).filter(|(_, occupant)| **occupant == NONE) {
        *occupant = table.site_of.len() as u32;
        table.site_of.push(node);
    }
    let near = |(own, &node): (usize, &u32)| {
        let list = &swap_annealer.nearest[node as usize * NEAR..][..NEAR];
        std::array::from_fn(|i| partition.local_site(list[i], index).unwrap_or(own as u32) as u16)
    };
    let mut region = Region {
        nearest: nodes.iter().enumerate().map(near).collect(),
        anchors: (0..real).map(|vertex| anchors(&table.graph, vertex, &mut random)).collect(),
        matrix: if nodes.len() <= DENSE_UP_TO { matrix(&table.graph) } else { Vec::new() },
        table,
        keys,
        capacity: nodes.iter().map(|&node| swap_annealer.capacity[node as usize]).collect(),
        occupant,
        random,
    };
    match axis_count {
        0..=2 => region.anneal::<2>(stage),
        3 => region.anneal::<3>(stage),
        _ => region.anneal::<4>(stage),
    }
    debug_assert!(region.table.is_consistent(
        graph,
        node_of,
        (partition, index),
        columns,
        |n, row| axes.measure(n, row)
    ));
    region.table.sites(partition, index)
}

/// The vertex itself, and some of its neighbours in proportion to their weight.
fn anchors(graph: &Graph, vertex: usize, random: &mut Random) -> [u16; ANCHORS] {
    let mut anchors = [vertex as u16; ANCHORS];
    let drawn = NEIGHBOUR_ANCHORS;
    let gap = graph.edges(vertex).iter().map(|edge| edge.weight).sum::<f32>() / drawn as f32;
    let mut ahead = gap * random.unit() as f32;
    let mut filled = 0;
    for edge in graph.edges(vertex) {
        ahead -= edge.weight;
        while ahead < 0.0 && filled < drawn {
            anchors[filled] = edge.to as u16;
            ahead += gap;
            filled += 1;
        }
    }
    anchors
}

fn matrix(graph: &Graph) -> Vec<f32> {
    let mut matrix = vec![0.0; graph.len() * graph.len()];
    for (vertex, row) in matrix.chunks_mut(graph.len()).enumerate() {
        graph.edges(vertex).iter().for_each(|edge| row[edge.to as usize] = edge.weight);
    }
    matrix
}

struct Region {
    table: Table,
    /// By node: its column on each axis.
    keys: Vec<[u16; AXES]>,
    capacity: Vec<u32>,
    occupant: Vec<u32>,
    nearest: Vec<[u16; NEAR]>,
    /// Only for real vertices.
    anchors: Vec<[u16; ANCHORS]>,
    /// Empty for a large region.
    matrix: Vec<f32>,
    random: Random,
}

impl Region {
    fn anneal<const K: usize>(&mut self, stage: Stage) {
        stage.run(|_, temperature| self.sweep::<K>(temperature));
    }

    /// Offers each vertex a few swaps, and returns the steps taken.
    fn sweep<const K: usize>(&mut self, temperature: f32) -> u64 {
        let tolerances = &*TOLERANCES;
        let width = self.table.width;
        let mut steps = (8 * OFFERS * self.anchors.len()) as u64;
        for a in 0..self.anchors.len() {
            let mut bits = self.random.bits() as usize;
            let mut offers = 0..OFFERS;
            let anchors = &self.anchors[a];
            let site_of = &self.table.site_of[..];
            let costs = self.table.costs.all();
            let keys = &self.keys[..];
            let here = site_of[a];
            let own = &costs[a * width..][..width];
            let from = keys[here as usize].map(usize::from);
            let staying: f32 = (0..K).map(|axis| own[from[axis]]).sum();
            let taken = loop {
                if offers.next().is_none() {
                    break None;
                }
                let anchor = site_of[anchors[bits % ANCHORS] as usize];
                let there = self.nearest[anchor as usize][bits / ANCHORS % NEAR] as usize;
                let tolerance =
                    temperature * tolerances[bits / (ANCHORS * NEAR) % tolerances.len()];
                bits /= ANCHORS * NEAR * tolerances.len();
                let b = self.occupant[there] as usize;
                let to = keys[there].map(usize::from);
                let other = &costs[b * width..][..width];
                let mut change = -staying;
                for axis in 0..K {
                    change += own[to[axis]] + (other[from[axis]] - other[to[axis]]);
                }
                if (change >= tolerance) | (a == b) {
                    continue;
                }
                // The table has each of the two arrive where the other still stands, so it leaves
                // out their own edge.
                let (weight, looked_up) = match self.matrix.get(a * keys.len() + b) {
                    Some(&weight) => (weight, 20),
                    None => (
                        self.table.weight(a, b),
                        20 + self.table.graph.edges(a).len().min(self.table.graph.edges(b).len()),
                    ),
                };
                let hops: f32 =
                    (0..K).map(|axis| self.table.distances.row(here as usize)[to[axis]]).sum();
                steps += looked_up as u64;
                if change + 2.0 * weight * hops < tolerance
                    && self.capacity[here as usize] == self.capacity[there]
                {
                    break Some((b, there));
                }
            };
            if let Some((b, there)) = taken {
                steps += self.table.relocate(a, there as u32) + self.table.relocate(b, here);
                self.occupant.swap(here as usize, there);
            }
        }
        steps
    }
}

/// The columns of a region's table. An axis is one or more dimensions, with a column for each point
/// of them in use.
struct Axes<'a> {
    grid: &'a Grid,
    axes: Vec<Axis>,
    keys: Vec<[u16; AXES]>,
    columns: usize,
}

struct Axis {
    dimensions: Vec<usize>,
    /// For each column, a node that lies in it.
    samples: Vec<u32>,
    /// The distances to the columns from each point asked about so far.
    known: FxHashMap<u32, Vec<f32>>,
}

impl<'a> Axes<'a> {
    fn new(grid: &'a Grid, nodes: &[u32]) -> Self {
        let in_use = |dimension: usize| {
            let values: rustc_hash::FxHashSet<u32> =
                nodes.iter().map(|&node| grid.point(node)[dimension]).collect();
            (values.len(), vec![dimension])
        };
        let mut groups: Vec<(usize, Vec<usize>)> =
            (0..grid.dimensions().len()).map(in_use).collect();
        loop {
            groups.sort();
            match &mut groups[..] {
                [first, second, rest @ ..]
                    if rest.len() + 2 > AXES || (!rest.is_empty() && first.0 * second.0 <= 16) =>
                {
                    second.0 *= first.0;
                    second.1.append(&mut first.1);
                    groups.remove(0);
                }
                _ => break,
            }
        }
        // An axis of no dimensions has one column that is always zero.
        groups.resize(groups.len().max(2), (1, Vec::new()));
        let mut keys = vec![[0; AXES]; nodes.len()];
        let mut columns = 0;
        let mut axes = Vec::new();
        for (index, (_, dimensions)) in groups.into_iter().enumerate() {
            let mut axis = Axis { dimensions, samples: Vec::new(), known: FxHashMap::default() };
            let mut column_of = FxHashMap::default();
            for (&node, key) in nodes.iter().zip(&mut keys) {
                key[index] = *column_of.entry(axis.position(grid, node)).or_insert_with(|| {
                    axis.samples.push(node);
                    (columns + axis.samples.len() - 1) as u16
                });
            }
            columns += axis.samples.len();
            axes.push(axis);
        }
        Self { grid, axes, keys, columns }
    }

    fn measure(&mut self, node: u32, mut row: &mut [f32]) {
        let grid = self.grid;
        for axis in &mut self.axes {
            let position = axis.position(grid, node);
            let hops = |&sample: &u32| {
                let along = |&d: &usize| {
                    grid.dimensions()[d].hops(grid.point(node)[d], grid.point(sample)[d])
                };
                axis.dimensions.iter().map(along).sum::<u32>() as f32
            };
            let known = axis
                .known
                .entry(position)
                .or_insert_with(|| axis.samples.iter().map(hops).collect());
            row.split_off_mut(..known.len())
                .expect("the row has every column")
                .copy_from_slice(known);
        }
    }
}

impl Axis {
    fn position(&self, grid: &Grid, node: u32) -> u32 {
        self.dimensions
            .iter()
            .fold(0, |position, &d| position * grid.dimensions()[d].extent + grid.point(node)[d])
    }
}
