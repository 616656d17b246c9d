//! Guesses at which of a job's edges are those of a grid, as opposed to diagonals and noise.

use parking_lot::Mutex;

use crate::Traffic;

/// How many ranks' weights are sampled in looking for a gap between heavy and light edges.
const SAMPLED_RANKS: usize = 64;
const SAMPLED_PARTNERS: usize = 512;
/// The smallest ratio that counts as a gap, and the most gaps tried.
const MIN_GAP: f64 = 1.25;
const MAX_GAPS: usize = 6;
/// Sorting a rank's neighbours into axes is quadratic in their number.
const MAX_NEIGHBOURS: usize = 1024;
/// A rank and its partners must fit the bits of a mask.
const MAX_WITH_DIAGONALS: usize = 81;

/// The edges above a weight, perhaps without diagonals. They are picked out on demand, so a wrong
/// guess costs only the few ranks that show it to be wrong.
pub(super) struct GridEdges<'a> {
    traffic: &'a Traffic,
    floor: f64,
    /// If diagonals are dropped: for each thread and rank, its bit in the masks being made, or 0.
    bit_of: Option<Vec<Mutex<Vec<u8>>>>,
}

impl<'a> GridEdges<'a> {
    /// Those that keep the most edges come first.
    pub(super) fn guesses(traffic: &'a Traffic) -> impl Iterator<Item = Self> {
        let floors = floors(traffic);
        let scratch = || (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect();
        let kinds = [false, true]
            .into_iter()
            .flat_map(move |thin| floors.clone().into_iter().map(move |floor| (floor, thin)));
        kinds.map(move |(floor, thin)| Self { traffic, floor, bit_of: thin.then(scratch) })
    }

    /// The most neighbours that a rank of a grid worth looking for has. Only rings and paths have
    /// diagonals.
    pub(super) fn most_neighbours(&self) -> usize {
        if self.bit_of.is_some() { 2 * MAX_WITH_DIAGONALS.ilog(3) as usize } else { MAX_NEIGHBOURS }
    }

    fn heavy(&self, rank: u32) -> impl Iterator<Item = u32> + use<'a> {
        let (partners, bytes) = self.traffic.row(rank as usize);
        let floor = self.floor;
        partners
            .iter()
            .zip(bytes)
            .filter(move |&(_, &bytes)| bytes > floor)
            .map(|(&partner, _)| partner)
    }

    #[inline]
    pub(super) fn neighbours(&self, rank: u32, found: &mut Vec<u32>) {
        found.clear();
        found.extend(self.heavy(rank));
        if let Some(by_thread) = &self.bit_of
            && found.len() <= MAX_WITH_DIAGONALS
        {
            let own = &by_thread[rayon::current_thread_index().unwrap_or(0) % by_thread.len()];
            self.drop_diagonals(rank, found, &mut own.lock());
        }
    }

    /// A diagonal neighbour shares with the rank just those partners that two closer neighbours
    /// both share.
    fn drop_diagonals(&self, rank: u32, found: &mut Vec<u32>, bit_of: &mut Vec<u8>) {
        bit_of.resize(self.traffic.rank_count() as usize, 0);
        (1..).zip(found.iter()).for_each(|(bit, &other)| bit_of[other as usize] = bit);
        let shared = |&other: &u32| {
            let (mask, degree) = (self.heavy(other).filter(|&third| third != rank).chain([other]))
                .fold((0u128, 1u32), |(mask, degree), third| {
                    (mask | 1 << bit_of[third as usize], degree + 1)
                });
            // Bit 0 stands for the rank itself. Ranks outside the neighbourhood set it too, which
            // is harmless.
            (mask | 1, f64::from((mask | 1).count_ones().pow(2)) / f64::from(degree))
        };
        let views: Vec<(u128, f64)> = found.iter().map(shared).collect();
        found.iter().for_each(|&other| bit_of[other as usize] = 0);
        let mut own = views.iter();
        let mut closer = Vec::new();
        found.retain(|_| {
            let &(mask, closeness) = own.next().expect("each neighbour has a view");
            closer.clear();
            closer.extend(
                views
                    .iter()
                    .filter(|view| view.1 > closeness && view.0 & mask == mask)
                    .map(|view| view.0),
            );
            !closer
                .iter()
                .enumerate()
                .any(|(index, a)| closer[..index].iter().any(|b| a & b == mask))
        });
    }
}

/// Zero, and a weight in each of the widest gaps, rising.
fn floors(traffic: &Traffic) -> Vec<f64> {
    let ranks = traffic.rank_count() as usize;
    let rows = (0..ranks).step_by(ranks.div_ceil(SAMPLED_RANKS)).map(|rank| traffic.row(rank).1);
    let mut weights: Vec<f64> = rows
        .flat_map(|row| row.iter().step_by(row.len() / SAMPLED_PARTNERS + 1))
        .copied()
        .collect();
    weights.sort_unstable_by(f64::total_cmp);
    let mut gaps: Vec<&[f64]> =
        weights.windows(2).filter(|pair| pair[1] >= MIN_GAP * pair[0]).collect();
    gaps.sort_by(|a, b| (b[1] / b[0]).total_cmp(&(a[1] / a[0])));
    let mut floors: Vec<f64> = gaps
        .iter()
        .take(MAX_GAPS)
        .map(|pair| pair[0].sqrt() * pair[1].sqrt())
        .chain([0.0])
        .collect();
    floors.sort_unstable_by(f64::total_cmp);
    floors
}
