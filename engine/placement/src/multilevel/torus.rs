//! Maps a graph onto a torus by dual recursive bipartitioning (Pellegrini, SHPCC 1994): the graph
//! and the set of nodes are halved together, level by level.
//!
//! A cut also counts the edges that leave its part of the graph. Their far ends are taken to be at
//! the centre of the nodes that they may still get, which is known as terminal propagation.

use std::collections::BinaryHeap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Control;
use crate::bisect::{BisectionEffort, SizeRange, bisect};
use crate::graph::{Edge, Graph, Parts};
use crate::grid::Grid;
use crate::random::Random;

/// Domains of up to this many nodes of one slot are not cut further.
const LEFT_TO_ANNEALING: usize = 4;
/// A dimension's spread is raised at random by up to this share, so that independent runs cut equal
/// sides differently.
const MAX_BIAS: f64 = 0.1;
/// A batch of parallel cuts is one, and one more for every so many that are done. Larger batches
/// see too few earlier cuts.
const DONE_PER_CUT: usize = 6;

/// Some nodes, and their centre.
struct Domain {
    nodes: Vec<u32>,
    centre: Vec<f32>,
}

impl Domain {
    fn new(grid: &Grid, nodes: Vec<u32>) -> Self {
        let sum = |index: usize| {
            nodes.iter().map(|&node| u64::from(grid.point(node)[index])).sum::<u64>()
        };
        let centre = (0..grid.dimensions().len())
            .map(|index| (sum(index) as f64 / nodes.len() as f64) as f32)
            .collect();
        Self { nodes, centre }
    }

    /// Cuts across the dimension in which the nodes spread most; `bias` scales each dimension's
    /// spread.
    fn halves(&self, grid: &Grid, bias: &[f64]) -> [Self; 2] {
        let spread = |index: usize| {
            let offset =
                |&node: &u32| f64::from(grid.point(node)[index]) - f64::from(self.centre[index]);
            bias[index] * self.nodes.iter().map(|node| offset(node).powi(2)).sum::<f64>()
        };
        let spreads = (0..bias.len()).map(|index| (spread(index), index));
        let (_, across) =
            spreads.max_by(|a, b| a.0.total_cmp(&b.0)).expect("two nodes differ somewhere");
        let mut first = self.nodes.clone();
        first.sort_by_key(|&node| grid.point(node)[across]);
        let planes = (1..first.len())
            .filter(|&at| grid.point(first[at - 1])[across] != grid.point(first[at])[across]);
        let second =
            first.split_off(planes.min_by_key(|&at| (2 * at).abs_diff(first.len())).unwrap_or(1));
        [Self::new(grid, first), Self::new(grid, second)]
    }

    fn distance(&self, other: &Self, grid: &Grid) -> f32 {
        let gaps = self.centre.iter().zip(&other.centre).map(|(a, b)| (a - b).abs());
        gaps.zip(grid.dimensions())
            .map(|(gap, d)| if d.wraps { gap.min(d.extent as f32 - gap) } else { gap })
            .sum()
    }
}

/// Each vertex's node, with at most its `capacity` of vertices on each. `None` if told to stop.
pub(super) fn map(
    graph: &Graph,
    grid: &Grid,
    capacity: &[u32],
    effort: BisectionEffort,
    random: &Random,
    control: &Control,
) -> Option<Vec<u32>> {
    let mut random = random.clone();
    let bias: Vec<f64> = grid.dimensions().iter().map(|_| 1.0 + MAX_BIAS * random.unit()).collect();
    let mut domains = vec![Domain::new(grid, (0..grid.len() as u32).collect())];
    let mut domain_of = vec![0; graph.len()];
    // With one vertex to a node, annealing settles the last few neighbours for less than cutting
    // them would cost.
    let smallest =
        if capacity.iter().all(|&capacity| capacity == 1) { LEFT_TO_ANNEALING } else { 1 };
    while domains.iter().any(|domain| domain.nodes.len() > smallest) {
        let halves = domains
            .par_iter()
            .map(|d| (d.nodes.len() > 1).then(|| d.halves(grid, &bias)))
            .collect();
        let parts = Parts::new(&domain_of, domains.len());
        let between = graph.quotient(&parts, &domain_of);
        let level = Level {
            graph,
            grid,
            capacity,
            effort,
            control,
            domains: &domains,
            domain_of: &domain_of,
            parts,
            between,
            halves,
        };
        let side = level.cut_all(&random.split())?;
        // Keep the halves that got vertices, and the domains of one node.
        let Level { halves, .. } = level;
        let mut old: Vec<Option<Domain>> = Vec::with_capacity(2 * domains.len());
        for (whole, halves) in domains.drain(..).zip(halves) {
            old.extend(halves.map_or([Some(whole), None], |halves| halves.map(Some)));
        }
        let mut renamed = vec![0; old.len()];
        for (domain, side) in domain_of.iter_mut().zip(side) {
            let half = 2 * *domain as usize + usize::from(side == Some(true));
            if let Some(first_seen) = old[half].take() {
                renamed[half] = domains.len() as u32;
                domains.push(first_seen);
            }
            *domain = renamed[half];
        }
    }
    let parts = Parts::new(&domain_of, domains.len());
    let node = |(vertex, &domain): (u32, &u32)| match &domains[domain as usize].nodes[..] {
        &[only] => only,
        single_slots => single_slots[parts.index_of(vertex) as usize],
    };
    Some((0..).zip(&domain_of).map(node).collect())
}

/// One round of halving every domain that has more than one node.
struct Level<'a> {
    graph: &'a Graph,
    grid: &'a Grid,
    capacity: &'a [u32],
    effort: BisectionEffort,
    control: &'a Control,
    domains: &'a [Domain],
    domain_of: &'a [u32],
    parts: Parts,
    /// The traffic between the domains.
    between: Graph,
    halves: Vec<Option<[Domain; 2]>>,
}

impl Level<'_> {
    /// Whether each vertex goes to the second half of its domain.
    ///
    /// Cuts made in isolation would face every way. So they spread out from one domain, always to
    /// those most tied to the ones already cut, in batches that grow as the pattern settles.
    fn cut_all(&self, random: &Random) -> Option<Vec<Option<bool>>> {
        let mut side = vec![None; self.graph.len()];
        let mut waiting: Vec<bool> = self.halves.iter().map(Option::is_some).collect();
        let mut connectivity = vec![0.0f32; waiting.len()];
        let mut queue: BinaryHeap<(u32, usize)> =
            (0..waiting.len()).filter(|&d| waiting[d]).map(|d| (0, d)).collect();
        let mut done = 0;
        while !queue.is_empty() {
            if self.control.should_stop() {
                return None;
            }
            let next = std::iter::from_fn(|| queue.pop())
                .filter(|&(_, d)| std::mem::take(&mut waiting[d]));
            let batch: Vec<usize> =
                next.take(1 + done / DONE_PER_CUT).map(|(_, domain)| domain).collect();
            let cut = |&domain: &usize| self.cut(domain, &side, &random.fork(domain));
            let cuts: Vec<Vec<u32>> = batch.par_iter().map(cut).collect::<Option<_>>()?;
            for (&domain, cut) in batch.iter().zip(cuts) {
                self.parts
                    .members(domain)
                    .iter()
                    .zip(cut)
                    .for_each(|(&v, half)| side[v as usize] = Some(half == 1));
                for edge in
                    self.between.edges(domain).iter().filter(|edge| waiting[edge.to as usize])
                {
                    connectivity[edge.to as usize] += edge.weight;
                    queue.push((connectivity[edge.to as usize].to_bits(), edge.to as usize));
                }
            }
            done += batch.len();
        }
        Some(side)
    }

    fn cut(&self, domain: usize, side: &[Option<bool>], random: &Random) -> Option<Vec<u32>> {
        let [first, second] =
            self.halves[domain].as_ref().expect("only a domain with halves is cut");
        let span = first.distance(second, self.grid).max(1.0);
        let lean = |place: &Domain| {
            (second.distance(place, self.grid) - first.distance(place, self.grid)) / span
        };
        let leans = |edge: &Edge| {
            let [a, b] = self.halves[edge.to as usize]
                .as_ref()
                .map_or([0.0; 2], |halves| halves.each_ref().map(lean));
            (edge.to, [lean(&self.domains[edge.to as usize]), a, b])
        };
        let leans: FxHashMap<u32, [f32; 3]> =
            self.between.edges(domain).iter().map(leans).collect();
        let members = self.parts.members(domain);
        let external_gain_of = |&vertex: &u32| {
            let outside = self
                .graph
                .edges(vertex as usize)
                .iter()
                .filter(|a| self.domain_of[a.to as usize] != domain as u32);
            let lean = |to: usize| {
                leans[&self.domain_of[to]][side[to].map_or(0, |second| 1 + usize::from(second))]
            };
            outside.map(|edge| edge.weight * lean(edge.to as usize)).sum::<f32>()
        };
        let external_gain: Vec<f32> = members.iter().map(external_gain_of).collect();
        let capacity = |half: &Domain| {
            half.nodes.iter().map(|&node| self.capacity[node as usize] as usize).sum()
        };
        let size_range = SizeRange::to_fit(members.len(), [first, second].map(capacity));
        bisect(
            &self.graph.subgraph(&self.parts, self.domain_of, domain),
            &external_gain,
            size_range,
            self.effort,
            random,
            self.control,
        )
    }
}
