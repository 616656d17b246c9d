//! Builds traffic from entries in any order.

use std::ops::Range;

use rayon::prelude::*;

use super::{Rank, Traffic};
use crate::Error;
use crate::job::CHUNK;

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 22;
/// The most entries in a job's traffic. An entry for both directions counts once.
pub const MAX_ENTRIES: usize = 40_000_000;
/// Keeps every sum of bytes times distance finite.
const MAX_BYTES: f64 = 1e30;
/// Fewer entries than this are not worth another thread.
const MIN_PER_THREAD: usize = 8192;

#[derive(Clone, Copy, Debug)]
struct Entry {
    src: u32,
    dst: u32,
    bytes: f64,
}

/// Collects entries in any order. Its memory follows the entries really added.
#[derive(Debug)]
pub struct TrafficBuilder {
    entries: Vec<Entry>,
    symmetric: bool,
    ranks_seen: u32,
}

impl TrafficBuilder {
    /// If `symmetric`, each entry also stands for the same bytes in the other direction.
    pub fn new(symmetric: bool) -> Self {
        Self { entries: Vec::new(), symmetric, ranks_seen: 0 }
    }

    /// Refuses a job's stated size before any work is spent on it.
    #[inline]
    pub fn check_size(ranks: u64, entries: u64) -> Result<u32, Error> {
        if !(1..=u64::from(MAX_RANKS)).contains(&ranks) {
            return Err(Error::Invalid(format!(
                "the job has {ranks} ranks; it must have from 1 to {MAX_RANKS}"
            )));
        }
        if entries > MAX_ENTRIES as u64 {
            return Err(Error::Invalid(format!(
                "the traffic has more than the limit of {MAX_ENTRIES} entries"
            )));
        }
        Ok(ranks as u32)
    }

    /// Refuses what [`Self::add`] would, for a reader that holds its entries back.
    #[inline]
    pub fn check_bytes(bytes: f64) -> Result<(), Error> {
        if !(0.0..=MAX_BYTES).contains(&bytes) {
            return Err(Error::Invalid(format!(
                "{bytes:?} is not a number of bytes from 0 to {MAX_BYTES:e}"
            )));
        }
        Ok(())
    }

    /// Repeats add up, and what a rank sends to itself is ignored.
    #[inline]
    pub fn add(&mut self, src: Rank, dst: Rank, bytes: f64) -> Result<(), Error> {
        Self::check_bytes(bytes)?;
        let ranks = u64::from(src.0.max(dst.0)) + 1;
        self.ranks_seen = self.ranks_seen.max(Self::check_size(ranks, 0)?);
        if src != dst && bytes > 0.0 {
            Self::check_size(ranks, self.entries.len() as u64 + 1)?;
            self.entries.push(Entry { src: src.0, dst: dst.0, bytes });
        }
        Ok(())
    }

    /// One more than the highest rank added.
    pub fn ranks_seen(&self) -> u32 {
        self.ranks_seen
    }

    pub fn build(self, rank_count: u32) -> Result<Traffic, Error> {
        let ranks = Self::check_size(rank_count.into(), 0)? as usize;
        if self.ranks_seen > rank_count {
            let highest = self.ranks_seen - 1;
            return Err(Error::Invalid(format!(
                "rank {highest} is out of range for a job of {rank_count} ranks"
            )));
        }
        // Each thread makes the rows of a range of ranks. A row comes out the same whichever thread
        // makes it.
        let each = ranks
            .div_ceil(rayon::current_num_threads().min(self.entries.len() / MIN_PER_THREAD + 1));
        let count = |first: usize| self.starts(first..ranks.min(first + each));
        let starts: Vec<Vec<u32>> = (0..ranks).into_par_iter().step_by(each).map(count).collect();
        let places = |starts: &[u32]| starts[starts.len() - 1] as usize + 1;
        let total = starts.iter().map(|own| places(own)).sum();
        let mut partners = vec![0; total];
        let mut exchanged = vec![0.0; total];
        let mut all = Rows {
            first_rank: 0,
            offset: 0,
            starts: &[],
            partners: &mut partners,
            exchanged: &mut exchanged,
        };
        let pieces: Vec<Rows> = starts.iter().map(|own| all.split_off(places(own), own)).collect();
        let runs: Vec<Rows> =
            pieces.into_par_iter().flat_map_iter(|piece| self.fill(piece)).collect();
        drop(self.entries);
        let merged: Vec<_> = runs.into_par_iter().map(|run| run.merge(self.symmetric)).collect();

        // Closes the gaps that merging has left.
        let mut row_starts = Vec::with_capacity(ranks + 1);
        let mut sent = Vec::new();
        let mut end = 0;
        for run in merged {
            let Merged { starts, entries, sent: own } = run?;
            row_starts.extend(starts.into_iter().map(|start| start + end as u32));
            sent.extend(own);
            if entries.start != end {
                partners.copy_within(entries.clone(), end);
                exchanged.copy_within(entries.clone(), end);
            }
            end += entries.len();
        }
        row_starts.push(end as u32);
        partners.truncate(end);
        partners.shrink_to_fit();
        exchanged.truncate(end);
        exchanged.shrink_to_fit();
        let sums: Vec<f64> =
            exchanged.par_chunks(MIN_PER_THREAD).map(|part| part.iter().sum()).collect();
        let sent = Some(sent)
            .filter(|sent| sent.iter().zip(&exchanged).any(|(sent, both)| *sent != both - sent));
        Ok(Traffic {
            starts: row_starts,
            partners,
            exchanged,
            sent,
            total_bytes: sums.iter().sum::<f64>().abs() / 2.0,
            message_counts: None,
        })
    }

    /// Where the row of each of these ranks starts, and where the last ends.
    fn starts(&self, ranks: Range<usize>) -> Vec<u32> {
        let mut starts = vec![0u32; ranks.len() + 2];
        for entry in &self.entries {
            starts[row_of(&ranks, entry.src) + 1] += 1;
            starts[row_of(&ranks, entry.dst) + 1] += 1;
        }
        starts.pop();
        (0..ranks.len()).for_each(|row| starts[row + 1] += starts[row]);
        starts
    }

    /// Puts each entry in both its rows, and cuts the rows into runs. Until they are merged,
    /// received bytes are told from sent ones by sign.
    fn fill<'a>(&self, mut rows: Rows<'a>) -> Vec<Rows<'a>> {
        let ranks = rows.first_rank..rows.first_rank + rows.starts.len() - 1;
        let mut next = rows.starts.to_vec();
        for &Entry { src, dst, bytes } in &self.entries {
            for (row, partner, signed) in
                [(row_of(&ranks, src), dst, bytes), (row_of(&ranks, dst), src, -bytes)]
            {
                rows.partners[next[row] as usize] = partner;
                rows.exchanged[next[row] as usize] = signed;
                next[row] += u32::from(row < ranks.len());
            }
        }
        let starts = rows.starts;
        let run = |first: usize| {
            let own = &starts[first..=ranks.len().min(first + CHUNK)];
            rows.split_off((own[own.len() - 1] - own[0]) as usize, own)
        };
        (0..ranks.len()).step_by(CHUNK).map(run).collect()
    }
}

/// The entries of other ranks all go to one spare row at the end, which spares the loops a branch.
#[inline]
fn row_of(ranks: &Range<usize>, rank: u32) -> usize {
    (rank as usize).wrapping_sub(ranks.start).min(ranks.len())
}

/// Some rows that follow each other, with the places for their entries.
struct Rows<'a> {
    first_rank: usize,
    /// Of those places among all.
    offset: usize,
    /// One more than there are rows. Only their differences count.
    starts: &'a [u32],
    partners: &'a mut [u32],
    exchanged: &'a mut [f64],
}

struct Merged {
    /// From the first of the entries.
    starts: Vec<u32>,
    entries: Range<usize>,
    /// Empty for symmetric traffic.
    sent: Vec<f64>,
}

impl<'a> Rows<'a> {
    /// Takes the first places, for the rows with these starts.
    fn split_off(&mut self, places: usize, starts: &'a [u32]) -> Self {
        let partners = self.partners.split_off_mut(..places);
        let exchanged = self.exchanged.split_off_mut(..places);
        let (partners, exchanged) =
            partners.zip(exchanged).expect("there is a place for each entry");
        let first = Self { starts, partners, exchanged, ..*self };
        self.first_rank += starts.len() - 1;
        self.offset += places;
        first
    }

    /// Sorts each row and adds up its repeats, in place.
    fn merge(self, symmetric: bool) -> Result<Merged, Error> {
        let mut row = Vec::new();
        let mut kept = 0;
        let mut starts = Vec::with_capacity(self.starts.len());
        let mut sent = Vec::new();
        for (rank, ends) in (self.first_rank..).zip(self.starts.windows(2)) {
            let places = (ends[0] - self.starts[0]) as usize..(ends[1] - self.starts[0]) as usize;
            row.clear();
            row.extend(places.map(|at| (self.partners[at], self.exchanged[at])));
            // A stable sort makes both rows of a pair add its entries in the same order, so they
            // round alike.
            row.sort_by_key(|&(partner, _)| partner);
            starts.push(kept as u32);
            for pair in row.chunk_by(|a, b| a.0 == b.0) {
                let (mut out, mut back) =
                    pair.iter().fold((0.0, 0.0), |(out, back), &(_, signed)| {
                        (out + f64::max(signed, 0.0), back + f64::max(-signed, 0.0))
                    });
                match symmetric {
                    true => (out, back) = (out + back, out + back),
                    false => sent.push(out),
                }
                if out > MAX_BYTES {
                    return Err(Error::Invalid(format!(
                        "rank {rank} sends over {MAX_BYTES:e} bytes to rank {}",
                        pair[0].0
                    )));
                }
                self.partners[kept] = pair[0].0;
                self.exchanged[kept] = out + back;
                kept += 1;
            }
        }
        Ok(Merged { starts, entries: self.offset..self.offset + kept, sent })
    }
}
