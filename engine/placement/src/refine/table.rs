//! A region of the problem, with a table of what each of its vertices would cost in each place.
//!
//! The table makes the gain of a move a few look-ups, whatever the vertex's degree. Making the move
//! then costs one vector addition per neighbour. Vertices outside the region are taken to stand
//! still.

use rustc_hash::FxHashMap;

use super::vector::{self, LANES, Shift, Sum};
use crate::graph::{Graph, Parts};

/// A debug build checks about this many rows of each table.
const CHECKED_ROWS: usize = 32;
/// How far rounding may take an entry over a million updates, as a share of the largest that its
/// row could hold.
const MAX_DRIFT: f32 = 2e-3;

/// The sites and vertices of a problem, shared out among regions.
pub(super) struct RegionPartition {
    region_of_site: Vec<u32>,
    pub(super) sites: Parts,
    pub(super) vertices: Parts,
}

impl RegionPartition {
    pub(super) fn new((region_of_site, regions): (Vec<u32>, usize), site_of: &[u32]) -> Self {
        let region_of: Vec<u32> =
            site_of.iter().map(|&site| region_of_site[site as usize]).collect();
        Self {
            sites: Parts::new(&region_of_site, regions),
            vertices: Parts::new(&region_of, regions),
            region_of_site,
        }
    }

    /// A site's number within `region`, if it is there.
    #[inline]
    pub(super) fn local_site(&self, site: u32, region: usize) -> Option<u32> {
        (self.region_of_site[site as usize] == region as u32).then(|| self.sites.index_of(site))
    }
}

/// Equal rows of floats that start on a cache line.
pub(super) struct Rows {
    values: Vec<f32>,
    start: usize,
    width: usize,
}

impl Rows {
    pub(super) fn zeros(count: usize, width: usize) -> Self {
        let values = vec![0.0; count * width + 16];
        Self { start: values.as_ptr().align_offset(64).min(16), values, width }
    }

    #[inline(always)]
    pub(super) fn all(&self) -> &[f32] {
        &self.values[self.start..]
    }

    #[inline(always)]
    pub(super) fn row(&self, index: usize) -> &[f32] {
        &self.values[self.start + index * self.width..][..self.width]
    }

    #[inline(always)]
    fn all_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}

pub(super) struct Table {
    /// The region's vertices and the edges among them.
    pub(super) graph: Graph,
    /// Each vertex's site within the region.
    pub(super) site_of: Vec<u32>,
    /// By vertex: its cost in each column.
    pub(super) costs: Rows,
    /// By site: its distance to each column.
    pub(super) distances: Rows,
    pub(super) width: usize,
}

impl Table {
    /// `measure` writes any site's distance to each of the `columns`. Silent vertices fill the
    /// region up to `at_least`, and are left for the caller to give sites.
    pub(super) fn new(
        whole: &Graph,
        site_of: &[u32],
        (partition, region): (&RegionPartition, usize),
        columns: usize,
        at_least: usize,
        mut measure: impl FnMut(u32, &mut [f32]),
    ) -> Self {
        let width = columns.next_multiple_of(LANES);
        let vertices = partition.vertices.members(region);
        let sites = partition.sites.members(region);
        let count = vertices.len().max(at_least);
        // The rows of the region's own sites come first, and those of others follow as they are
        // met.
        let mut rows = vec![0.0; sites.len() * width];
        sites
            .iter()
            .zip(rows.chunks_mut(width))
            .for_each(|(&site, row)| measure(site, &mut row[..columns]));
        let mut distances = Rows::zeros(sites.len(), width);
        distances.all_mut()[..rows.len()].copy_from_slice(&rows);
        let max_edges = vertices.iter().map(|&vertex| whole.edges(vertex as usize).len()).sum();
        let mut graph = Graph::with_capacity(count, max_edges);
        let mut costs = Rows::zeros(count, width);
        let mut outside = FxHashMap::default();
        let mut terms = Vec::new();
        for (&vertex, sums) in vertices.iter().zip(costs.all_mut().chunks_mut(width)) {
            terms.clear();
            for edge in whole.edges(vertex as usize) {
                let site = site_of[edge.to as usize];
                let start = if let Some(local) = partition.local_site(site, region) {
                    graph.push_edge(partition.vertices.index_of(edge.to), edge.weight);
                    local as usize * width
                } else {
                    *outside.entry(site).or_insert_with(|| {
                        let start = rows.len();
                        rows.resize(start + width, 0.0);
                        measure(site, &mut rows[start..start + columns]);
                        start
                    })
                };
                terms.push((start, edge.weight));
            }
            vector::run(Sum { sums, terms: &terms, rows: &rows });
            graph.end_vertex();
        }
        (vertices.len()..count).for_each(|_| graph.end_vertex());
        let site_of = vertices
            .iter()
            .map(|&vertex| partition.sites.index_of(site_of[vertex as usize]))
            .collect();
        Self { graph, site_of, costs, distances, width }
    }

    /// Moves a vertex, and returns the steps that took.
    pub(super) fn relocate(&mut self, vertex: usize, to: u32) -> u64 {
        let from = std::mem::replace(&mut self.site_of[vertex], to) as usize;
        let edges = self.graph.edges(vertex);
        let [from, to] = [from, to as usize].map(|site| self.distances.row(site));
        vector::run(Shift { costs: self.costs.all_mut(), edges, from, to });
        25 + edges.len() as u64 * (16 + self.width as u64) / 20
    }

    /// Whether the costs that the moves have updated are still what a recomputation gives. The
    /// arguments are those that the table was made from.
    pub(super) fn is_consistent(
        &self,
        whole: &Graph,
        site_of: &[u32],
        (partition, region): (&RegionPartition, usize),
        columns: usize,
        mut measure: impl FnMut(u32, &mut [f32]),
    ) -> bool {
        let vertices = partition.vertices.members(region);
        let moved_to = self.sites(partition, region);
        let current_site =
            |vertex: u32| match partition.local_site(site_of[vertex as usize], region) {
                Some(_) => moved_to[partition.vertices.index_of(vertex) as usize],
                None => site_of[vertex as usize],
            };
        let longest_inside = self.distances.all().iter().copied().fold(0.0, f32::max);
        let mut distances = vec![0.0; columns];
        (0..vertices.len()).step_by(vertices.len() / CHECKED_ROWS + 1).all(|row| {
            let mut expected = vec![0.0; columns];
            let mut largest = 0.0;
            for edge in whole.edges(vertices[row] as usize) {
                measure(current_site(edge.to), &mut distances);
                expected
                    .iter_mut()
                    .zip(&distances)
                    .for_each(|(sum, distance)| *sum += edge.weight * distance);
                largest += edge.weight * distances.iter().copied().fold(longest_inside, f32::max);
            }
            expected
                .iter()
                .zip(self.costs.row(row))
                .all(|(cost, kept)| (cost - kept).abs() <= MAX_DRIFT * largest)
        })
    }

    /// The weight between two vertices.
    #[inline(always)]
    pub(super) fn weight(&self, a: usize, b: usize) -> f32 {
        let own = self.graph.edges(a);
        let other = self.graph.edges(b);
        let (edges, end) =
            if own.len() <= other.len() { (own, b as u32) } else { (other, a as u32) };
        f32::from_bits(
            edges.iter().fold(0, |bits, edge| {
                bits | if edge.to == end { edge.weight.to_bits() } else { 0 }
            }),
        )
    }

    /// The sites of the region's real vertices, as the whole problem numbers them.
    pub(super) fn sites(&self, partition: &RegionPartition, region: usize) -> Vec<u32> {
        let sites = partition.sites.members(region);
        let real = partition.vertices.members(region).len();
        self.site_of[..real].iter().map(|&site| sites[site as usize]).collect()
    }
}
