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
const LEAST_PER_THREAD: usize = 8192;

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
            return Err(Error::Invalid(format!("the job has {ranks} ranks; it must have from 1 to {MAX_RANKS}")));
        }
        if entries > MAX_ENTRIES as u64 {
            return Err(Error::Invalid(format!("the traffic has more than the limit of {MAX_ENTRIES} entries")));
        }
        Ok(ranks as u32)
    }

    /// Repeats add up, and what a rank sends to itself is ignored.
    #[inline]
    pub fn add(&mut self, src: Rank, dst: Rank, bytes: f64) -> Result<(), Error> {
        if !(0.0..=MAX_BYTES).contains(&bytes) {
            return Err(Error::Invalid(format!("{bytes:?} is not a number of bytes from 0 to {MAX_BYTES:e}")));
        }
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
            return Err(Error::Invalid(format!("rank {highest} is out of range for a job of {rank_count} ranks")));
        }
        // Each thread makes the rows of a range of ranks. A row comes out the same whichever thread makes it.
        let each = ranks.div_ceil(rayon::current_num_threads().min(self.entries.len() / LEAST_PER_THREAD + 1));
        let rows = |first: usize| self.rows(first..ranks.min(first + each));
        let pieces = (0..ranks).into_par_iter().step_by(each).map(rows).collect::<Result<Vec<_>, _>>()?;
        drop(self.entries);
        let mut traffic = pieces.into_iter().reduce(Traffic::followed_by).expect("there is a rank");
        traffic.total_bytes = traffic.exchanged.iter().sum::<f64>().abs() / 2.0;
        traffic.sent.take_if(|sent| sent.iter().zip(&traffic.exchanged).all(|(sent, both)| *sent == both - sent));
        Ok(traffic)
    }

    fn rows(&self, ranks: Range<usize>) -> Result<Traffic, Error> {
        // Other ranks' entries all go to one spare row at the end, which spares the loops a branch.
        let row_of = |rank: u32| (rank as usize).wrapping_sub(ranks.start).min(ranks.len());
        let mut starts = vec![0u32; ranks.len() + 2];
        for entry in &self.entries {
            starts[row_of(entry.src) + 1] += 1;
            starts[row_of(entry.dst) + 1] += 1;
        }
        starts.pop();
        for row in 0..ranks.len() {
            starts[row + 1] += starts[row];
        }
        // Each entry goes to both its rows. Until they are merged, received bytes are told from sent ones by sign.
        let (mut next, places) = (starts.clone(), starts[ranks.len()] as usize + 1);
        let (mut partners, mut exchanged) = (vec![0; places], vec![0.0; places]);
        for &Entry { src, dst, bytes } in &self.entries {
            for (row, partner, signed) in [(row_of(src), dst, bytes), (row_of(dst), src, -bytes)] {
                (partners[next[row] as usize], exchanged[next[row] as usize]) = (partner, signed);
                next[row] += u32::from(row < ranks.len());
            }
        }
        let mut rows =
            Traffic { starts, partners, exchanged, sent: (!self.symmetric).then(Vec::new), total_bytes: 0.0 };
        rows.merge(ranks.start)?;
        Ok(rows)
    }
}

/// Some rows that follow each other, with their entries.
struct Rows<'a> {
    first_rank: usize,
    starts: &'a mut [u32],
    partners: &'a mut [u32],
    exchanged: &'a mut [f64],
}

impl Rows<'_> {
    /// Sorts each row and adds up its repeats, in place. The starts then count from these rows' first entry. Gives the
    /// entries kept, and unless `symmetric` the bytes sent for each.
    fn merge(self, symmetric: bool) -> Result<(usize, Vec<f64>), Error> {
        let (mut row, mut kept, mut sent, first) = (Vec::new(), 0, Vec::new(), self.starts[0]);
        for index in 0..self.starts.len() {
            let end = self.starts.get(index + 1).map_or(self.partners.len(), |next| (next - first) as usize);
            row.clear();
            row.extend(((self.starts[index] - first) as usize..end).map(|at| (self.partners[at], self.exchanged[at])));
            // A stable sort makes both rows of a pair add its entries in the same order, so they round alike.
            row.sort_by_key(|&(partner, _)| partner);
            self.starts[index] = kept as u32;
            for pair in row.chunk_by(|a, b| a.0 == b.0) {
                let (mut out, mut back) = pair.iter().fold((0.0, 0.0), |(out, back), &(_, signed)| {
                    (out + f64::max(signed, 0.0), back + f64::max(-signed, 0.0))
                });
                match symmetric {
                    true => (out, back) = (out + back, out + back),
                    false => sent.push(out),
                }
                if out > MAX_BYTES {
                    let (from, to) = (self.first_rank + index, pair[0].0);
                    return Err(Error::Invalid(format!("rank {from} sends over {MAX_BYTES:e} bytes to rank {to}")));
                }
                (self.partners[kept], self.exchanged[kept]) = (pair[0].0, out + back);
                kept += 1;
            }
        }
        Ok((kept, sent))
    }
}

impl Traffic {
    /// Merges the rows in runs, side by side, and closes the gaps. The first row is that of `first_rank`.
    fn merge(&mut self, first_rank: usize) -> Result<(), Error> {
        let (rows, symmetric) = (self.starts.len() - 1, self.sent.is_none());
        let bounds: Vec<usize> = (0..rows).step_by(CHUNK).chain([rows]).map(|row| self.starts[row] as usize).collect();
        let (mut partners, mut exchanged) = (&mut self.partners[..], &mut self.exchanged[..]);
        let run = |(index, starts): (usize, _)| {
            let (entries, all) = (..bounds[index + 1] - bounds[index], "the rows hold the entries");
            let (partners, exchanged) =
                (partners.split_off_mut(entries).expect(all), exchanged.split_off_mut(entries).expect(all));
            Rows { first_rank: first_rank + index * CHUNK, starts, partners, exchanged }
        };
        let runs: Vec<Rows> = self.starts[..rows].chunks_mut(CHUNK).enumerate().map(run).collect();
        let (merged, mut end): (Vec<_>, _) = (runs.into_par_iter().map(|run| run.merge(symmetric)).collect(), 0);
        for ((starts, &from), merged) in self.starts[..rows].chunks_mut(CHUNK).zip(&bounds).zip(merged) {
            let (kept, sent) = merged?;
            if from != end {
                self.partners.copy_within(from..from + kept, end);
                self.exchanged.copy_within(from..from + kept, end);
            }
            self.sent.iter_mut().for_each(|all| all.extend(&sent));
            starts.iter_mut().for_each(|start| *start += end as u32);
            end += kept;
        }
        self.starts[rows] = end as u32;
        self.partners.truncate(end);
        self.partners.shrink_to_fit();
        self.exchanged.truncate(end);
        self.exchanged.shrink_to_fit();
        Ok(())
    }

    fn followed_by(mut self, next: Self) -> Self {
        // Most of the time goes on first touching the memory, which the threads share.
        let before = self.partners.len() as u32;
        self.starts.extend(next.starts[1..].iter().map(|start| start + before));
        self.partners.par_extend(next.partners);
        self.exchanged.par_extend(next.exchanged);
        self.sent.iter_mut().zip(next.sent).for_each(|(sent, more)| sent.par_extend(more));
        self
    }
}
