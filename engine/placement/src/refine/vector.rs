//! The inner loops, in the widest vector instructions that the processor turns out to have.
//!
//! They use no fused or reordered arithmetic, so every width gives the same bits.

use pulp::{Arch, Simd, WithSimd};

use crate::graph::Edge;
use crate::random::Random;

/// Rows are a multiple of this many floats, and so a whole number of vectors.
pub(super) const LANES: usize = 8;
/// The most columns that [`Draw`] can tell apart.
pub(super) const MAX_SITES: usize = 64;

/// Updates the costs of a vertex's neighbours as it moves between sites with these rows of
/// distances.
pub(super) struct Shift<'a> {
    pub(super) costs: &'a mut [f32],
    pub(super) edges: &'a [Edge],
    pub(super) from: &'a [f32],
    pub(super) to: &'a [f32],
}

impl WithSimd for Shift<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let vectors = S::as_simd_f32s(self.from).0.len();
        let mut done = 0;
        while done < vectors {
            done += match vectors - done {
                8.. => self.columns::<S, 8>(simd, done),
                6.. => self.columns::<S, 6>(simd, done),
                4.. => self.columns::<S, 4>(simd, done),
                3 => self.columns::<S, 3>(simd, done),
                2 => self.columns::<S, 2>(simd, done),
                _ => self.columns::<S, 1>(simd, done),
            };
        }
    }
}

impl Shift<'_> {
    /// Does `N` vectors of each row, few enough for their change to stay in registers, and returns
    /// `N`.
    #[inline(always)]
    fn columns<S: Simd, const N: usize>(&mut self, simd: S, first: usize) -> usize {
        let from = S::as_simd_f32s(self.from).0;
        let to = &S::as_simd_f32s(self.to).0[first..][..N];
        let costs = &mut S::as_mut_simd_f32s(self.costs).0[first..];
        let width = from.len();
        let from = &from[first..][..N];
        let mut change = [simd.splat_f32s(0.0); N];
        for column in 0..N {
            change[column] = simd.sub_f32s(to[column], from[column]);
        }
        for edge in self.edges {
            let row = &mut costs[edge.to as usize * width..][..N];
            let weight = simd.splat_f32s(edge.weight);
            for column in 0..N {
                row[column] = simd.add_f32s(row[column], simd.mul_f32s(weight, change[column]));
            }
        }
        N
    }
}

/// Lets vertices from `first` on draw a site each, until one draws another than its own. Gives that
/// vertex and site.
///
/// The draw is the site with the least cost plus penalty plus noise.
pub(super) struct Draw<'a> {
    pub(super) costs: &'a [f32],
    pub(super) site_of: &'a [u32],
    pub(super) first: usize,
    /// By site: the penalty of entering, and of staying.
    pub(super) entry: &'a [f32],
    pub(super) stay: &'a [f32],
    /// Each vertex takes a window at a random place in this.
    pub(super) noise: &'a [f32],
    pub(super) temperature: f32,
    pub(super) random: &'a mut Random,
}

/// Each site's number, to put in the low bits of its offer. The least offer then says whose it is.
static TAGS: [f32; MAX_SITES] = {
    let mut tags = [0.0; MAX_SITES];
    let mut site = 0;
    while site < MAX_SITES {
        tags[site] = f32::from_bits(site as u32);
        site += 1;
    }
    tags
};

impl WithSimd for Draw<'_> {
    type Output = Option<(usize, usize)>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let width = self.entry.len();
        let entry = S::as_simd_f32s(self.entry).0;
        let tags = S::as_simd_f32s(&TAGS[..width]).0;
        let untagged = f32::from_bits(!(MAX_SITES as u32 - 1));
        let untagged = simd.splat_f32s(untagged);
        let start_temperature = simd.splat_f32s(self.temperature);
        let mut random = self.random.clone();
        let mut found = None;
        for (vertex, &here) in self.site_of.iter().enumerate().skip(self.first) {
            let costs = &self.costs[vertex * width..][..width];
            let here = here as usize;
            let noise = &self.noise[random.below(self.noise.len() - MAX_SITES)..][..width];
            let cost_vectors = S::as_simd_f32s(costs).0;
            let noise_vectors = S::as_simd_f32s(noise).0;
            let mut least = simd.splat_f32s(f32::MAX);
            for at in 0..cost_vectors.len() {
                let offer = simd.add_f32s(
                    simd.add_f32s(cost_vectors[at], entry[at]),
                    simd.mul_f32s(start_temperature, noise_vectors[at]),
                );
                least =
                    simd.min_f32s(least, simd.or_f32s(simd.and_f32s(offer, untagged), tags[at]));
            }
            let least = simd.reduce_min_f32s(least);
            let there = least.to_bits() as usize % MAX_SITES;
            if (least < costs[here] + self.stay[here] + self.temperature * noise[here])
                & (there != here)
            {
                found = Some((vertex, there));
                break;
            }
        }
        *self.random = random;
        found
    }
}

/// Runs a loop in the best instructions at hand.
#[inline]
pub(super) fn run<Loop: WithSimd>(work: Loop) -> Loop::Output {
    Arch::new().dispatch(work)
}

/// Adds multiples of some rows to `sums`.
pub(super) struct Sum<'a> {
    pub(super) sums: &'a mut [f32],
    /// Where each row starts in `rows`, and its factor.
    pub(super) terms: &'a [(usize, f32)],
    pub(super) rows: &'a [f32],
}

impl WithSimd for Sum<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let width = self.sums.len();
        for &(start, factor) in self.terms {
            let factor = simd.splat_f32s(factor);
            let row = S::as_simd_f32s(&self.rows[start..start + width]).0;
            for (sum, &value) in S::as_mut_simd_f32s(self.sums).0.iter_mut().zip(row) {
                *sum = simd.add_f32s(*sum, simd.mul_f32s(factor, value));
            }
        }
    }
}
