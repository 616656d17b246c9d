//! Recognises traffic that is a grid, in any rank order: stencils, rings, and all-to-all along rows
//! and columns.
//!
//! The grid is found from the graph alone, as a Cartesian product (Imrich and Peterin, Discrete
//! Math. 307, 2007). It then serves twice. Its axes are laid over the machine's, and it limits how
//! much traffic any set of ranks can keep to itself, which tightens the lower bound.

mod embed;
mod factor;
mod flawed;
mod fold;
mod grid_edges;
mod shape;
mod stretch;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub(crate) use self::embed::{Embedding, embed};
use self::factor::{Product, factor};
pub(crate) use self::flawed::FlawedGrid;
pub(crate) use self::fold::divisors;
use self::grid_edges::GridEdges;
pub(crate) use self::stretch::stretch;
use crate::Traffic;
use crate::job::CHUNK;

pub(crate) struct Lattice {
    axes: Vec<Axis>,
    /// Each rank's coordinates, as bit fields. Only in a [`FlawedGrid`] do they not fill the box.
    points: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Path,
    Ring,
    /// Any two positions may be joined.
    Dense,
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    kind: Kind,
    length: u32,
    shift: u32,
    load: Load,
}

/// The traffic on an axis's edges.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    bytes: f64,
    /// The part on the edges that close a ring.
    closing: f64,
    heaviest: f64,
}

impl Load {
    fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.closing += other.closing;
        self.heaviest = self.heaviest.max(other.heaviest);
    }
}

impl Axis {
    #[inline]
    fn mask(&self) -> u32 {
        (self.length.next_power_of_two() - 1) << self.shift
    }

    #[inline]
    fn position(&self, point: u32) -> u32 {
        (point & self.mask()) >> self.shift
    }

    /// If this axis has an edge between two points, whether it closes a ring.
    #[inline]
    fn edge(&self, a: u32, b: u32) -> Option<bool> {
        let gap = self.position(a).abs_diff(self.position(b));
        let closes = self.kind == Kind::Ring && gap == self.length - 1;
        let is_on_line = (a ^ b) & !self.mask() == 0;
        (is_on_line && (gap == 1 || closes || self.kind == Kind::Dense)).then_some(closes)
    }

    /// The most edges among `count` positions of one line.
    fn most_edges(&self, count: u32) -> f64 {
        match self.kind {
            Kind::Ring if count == self.length => f64::from(count),
            Kind::Path | Kind::Ring => f64::from(count - 1),
            Kind::Dense => f64::from(count) * f64::from(count - 1) / 2.0,
        }
    }
}

impl Lattice {
    pub(crate) fn find(traffic: &Traffic) -> Option<Self> {
        // The rank with the fewest partners is no hub.
        let root =
            (0..traffic.rank_count()).min_by_key(|&rank| traffic.row(rank as usize).0.len())?;
        GridEdges::guesses(traffic).find_map(|grid_edges| {
            let product = factor(traffic, &grid_edges, root)?;
            Self::new(traffic, &grid_edges, &product)
        })
    }

    fn new(traffic: &Traffic, grid_edges: &GridEdges, product: &Product) -> Option<Self> {
        let mut axes = Vec::new();
        let mut positions = Vec::new();
        let mut shift = 0;
        for line in &product.lines {
            let (kind, position_of) = order_line(traffic, grid_edges, line)?;
            axes.push(Axis { kind, length: line.len() as u32, shift, load: Load::default() });
            positions.push(position_of);
            shift += line.len().next_power_of_two().trailing_zeros();
        }
        let mut taken = vec![false; traffic.rank_count() as usize];
        let point = |coordinates: &[u32]| {
            let mut point = 0;
            let mut number = 0;
            for ((axis, position_of), &index) in axes.iter().zip(&positions).zip(coordinates) {
                point |= position_of[index as usize] << axis.shift;
                number = number * axis.length + index;
            }
            (!std::mem::replace(&mut taken[number as usize], true)).then_some(point)
        };
        let by_turn: Vec<u32> =
            product.coordinates.chunks(axes.len()).map(point).collect::<Option<_>>()?;
        let points = product
            .turns
            .par_iter()
            .with_min_len(CHUNK)
            .map(|&turn| by_turn[turn as usize])
            .collect();
        let mut lattice = Self { axes, points };
        lattice.weigh(traffic);
        Some(lattice)
    }

    /// Finds each axis's load from the points alone, so that the bound does not rest on how they
    /// were found.
    fn weigh(&mut self, traffic: &Traffic) {
        let mut axis_of_bit = [0; 32];
        for (index, axis) in self.axes.iter().enumerate() {
            axis_of_bit[axis.shift as usize..].fill(index);
        }
        let chunk = |first: usize| {
            let mut loads = vec![Load::default(); self.axes.len()];
            traffic.visit_pairs(
                first..self.points.len().min(first + CHUNK),
                &self.points,
                |bytes, a, b| {
                    let index = axis_of_bit[(a ^ b).trailing_zeros() as usize];
                    if let Some(closes) = self.axes[index].edge(a, b) {
                        loads[index].add(Load {
                            bytes,
                            closing: if closes { bytes } else { 0.0 },
                            heaviest: bytes,
                        });
                    }
                },
            );
            loads
        };
        for loads in
            (0..self.points.len()).into_par_iter().step_by(CHUNK).map(chunk).collect::<Vec<_>>()
        {
            self.axes.iter_mut().zip(loads).for_each(|(axis, load)| axis.load.add(load));
        }
    }

    pub(crate) fn extents(&self) -> Vec<u32> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    pub(crate) fn position(&self, rank: u32, axis: usize) -> u32 {
        self.axes[axis].position(self.points[rank as usize])
    }

    /// Whether an edge of some axis lies between two ranks.
    pub(crate) fn joins(&self, a: u32, b: u32) -> bool {
        let [a, b] = [a, b].map(|rank| self.points[rank as usize]);
        self.axes.iter().any(|axis| axis.edge(a, b).is_some())
    }

    /// The bytes on the axes' edges.
    pub(crate) fn bytes(&self) -> f64 {
        self.axes.iter().map(|axis| axis.load.bytes).sum()
    }

    /// Bytes that must cross between sets of at most `size` ranks, however those are chosen.
    pub(crate) fn least_cut(&self, size: u64) -> f64 {
        self.cut(size, |axis| axis.load.heaviest)
    }

    /// Whether it is one path or one ring.
    pub(crate) fn is_chain(&self) -> bool {
        matches!(self.axes[..], [Axis { kind: Kind::Path | Kind::Ring, .. }])
    }

    /// Bytes of a chain that must cross between `sets` or more sets of its ranks. Each set keeps
    /// fewer edges than it has ranks, unless it is the whole ring.
    pub(crate) fn least_cut_into(&self, sets: u64) -> f64 {
        if sets < 2 {
            return 0.0;
        }
        let kept_edges = self.points.len() as u64 - sets;
        (self.bytes() - self.axes[0].load.heaviest * kept_edges as f64).max(0.0)
    }

    /// As [`Self::least_cut`], if each axis's edges weighed alike. It is no bound, but shows what
    /// to expect.
    pub(crate) fn likely_cut(&self, size: u64) -> f64 {
        let lines = |axis: &Axis| self.points.len() as f64 / f64::from(axis.length);
        self.cut(size, |axis| axis.load.bytes / (lines(axis) * axis.most_edges(axis.length)))
    }

    /// Take a random rank of a set, and the size of its line in the set along each axis. By Han's
    /// inequality the mean logarithms of those sizes add up to no more than that of the set's size.
    /// Each axis turns its share into kept bytes per rank at a falling rate, so the best rates are
    /// simply taken first.
    fn cut(&self, size: u64, weight: impl Fn(&Axis) -> f64) -> f64 {
        if size >= self.points.len() as u64 {
            return 0.0;
        }
        let mut segments = Vec::new();
        for axis in &self.axes {
            let mut hull = vec![(0.0, 0.0)];
            for count in 2..=axis.length.min(size as u32) {
                let x = f64::from(count).ln();
                let y = weight(axis) * axis.most_edges(count) / f64::from(count);
                while let [.., (ax, ay), (bx, by)] = hull[..]
                    && (by - ay) * (x - ax) <= (y - ay) * (bx - ax)
                {
                    hull.pop();
                }
                hull.push((x, y));
            }
            segments
                .extend(hull.windows(2).map(|pair| (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1)));
        }
        segments.sort_by(|a, b| (b.1 / b.0).total_cmp(&(a.1 / a.0)));
        let mut left = (size as f64).ln();
        let mut kept = 0.0;
        for (run, rise) in segments {
            kept += rise * (left / run).clamp(0.0, 1.0);
            left -= run;
        }
        (self.bytes() - kept * self.points.len() as f64).max(0.0)
    }
}

/// What a line is, and each of its ranks' position along it. A ring is opened at its lightest edge.
/// `None` if it is neither a chain nor nearly a clique.
fn order_line(traffic: &Traffic, grid_edges: &GridEdges, line: &[u32]) -> Option<(Kind, Vec<u32>)> {
    let index_of: FxHashMap<u32, u32> = line.iter().copied().zip(0..).collect();
    // Each rank's neighbours on the line with their bytes, from the heaviest.
    let mut all_links: Vec<(usize, f64)> = Vec::new();
    let mut starts = vec![0];
    let mut around = Vec::new();
    for &rank in line {
        grid_edges.neighbours(rank, &mut around);
        let (partners, bytes) = traffic.row(rank as usize);
        let link = |other: &u32| {
            Some((*index_of.get(other)? as usize, bytes[partners.binary_search(other).ok()?]))
        };
        let start = all_links.len();
        all_links.extend(around.iter().filter_map(link));
        all_links[start..].sort_by(|a, b| b.1.total_cmp(&a.1));
        starts.push(all_links.len());
    }
    let links: Vec<_> = starts.windows(2).map(|own| &all_links[own[0]..own[1]]).collect();
    let degrees = || links.iter().map(|own| own.len());
    let kind = match (degrees().min(), degrees().max()) {
        (Some(fewest), Some(3..)) if 2 * fewest >= line.len() => Kind::Dense,
        (_, Some(3..)) => return None,
        (Some(2), _) => Kind::Ring,
        _ => Kind::Path,
    };
    let loosest =
        |index: usize| (links[index].len(), links[index].last().map(|link| link.1.to_bits()));
    let mut next = (0..line.len()).min_by_key(|&index| loosest(index));
    let mut unplaced = 0..line.len();
    let mut position_of = vec![u32::MAX; line.len()];
    for position in 0..line.len() as u32 {
        let index = next
            .or_else(|| unplaced.find(|&index| position_of[index] == u32::MAX))
            .expect("one is left");
        position_of[index] = position;
        next = links[index].iter().map(|link| link.0).find(|&other| position_of[other] == u32::MAX);
    }
    Some((kind, position_of))
}
