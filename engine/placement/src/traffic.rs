use std::ops::Range;

use crate::Error;

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 22;
/// The most entries in a job's traffic. An entry for both directions counts once.
pub const MAX_ENTRIES: usize = 40_000_000;
/// Keeps every sum of bytes times distance finite.
const MAX_BYTES: f64 = 1e30;

/// A process of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// The bytes that each rank sends to each other, in compressed sparse rows.
///
/// A row lists a rank's partners in rising order, whichever way the bytes go, so each pair is in two rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    starts: Vec<u32>,
    partners: Vec<u32>,
    /// Both directions together; always positive.
    exchanged: Vec<f64>,
    /// From the row's rank to the partner. Absent if that is always half.
    sent: Option<Vec<f64>>,
    total_bytes: f64,
}

impl Traffic {
    pub fn rank_count(&self) -> u32 {
        (self.starts.len() - 1) as u32
    }

    /// Pairs of ranks that exchange any bytes.
    pub fn pair_count(&self) -> usize {
        self.partners.len() / 2
    }

    pub fn total_bytes(&self) -> f64 {
        self.total_bytes
    }

    pub fn is_symmetric(&self) -> bool {
        self.sent.is_none()
    }

    /// Sender, receiver and bytes. Symmetric traffic gives each pair once, with the higher rank first.
    pub fn entries(&self) -> impl Iterator<Item = (Rank, Rank, f64)> + '_ {
        (0..self.rank_count()).flat_map(move |rank| {
            self.span(rank as usize).filter_map(move |at| {
                let partner = self.partners[at];
                let bytes = match &self.sent {
                    Some(sent) => sent[at],
                    None if partner < rank => self.exchanged[at] / 2.0,
                    None => 0.0,
                };
                (bytes > 0.0).then_some((Rank(rank), Rank(partner), bytes))
            })
        })
    }

    /// Roughly the memory that this value holds.
    pub fn size_in_bytes(&self) -> usize {
        4 * self.starts.len() + self.partners.len() * if self.is_symmetric() { 12 } else { 20 }
    }

    /// A rank's partners, and the bytes exchanged with each.
    #[inline]
    pub(crate) fn row(&self, rank: usize) -> (&[u32], &[f64]) {
        (&self.partners[self.span(rank)], &self.exchanged[self.span(rank)])
    }

    /// The rows' starts, partners and exchanged bytes.
    pub(crate) fn rows(&self) -> (&[u32], &[u32], &[f64]) {
        (&self.starts, &self.partners, &self.exchanged)
    }

    #[inline]
    fn span(&self, rank: usize) -> Range<usize> {
        self.starts[rank] as usize..self.starts[rank + 1] as usize
    }
}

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
        let mut starts = vec![0u32; ranks + 1];
        for entry in &self.entries {
            starts[entry.src as usize + 1] += 1;
            starts[entry.dst as usize + 1] += 1;
        }
        for rank in 0..ranks {
            starts[rank + 1] += starts[rank];
        }
        // Each entry goes to both its rows. Until they are merged, received bytes are told from sent ones by sign.
        let (mut partners, mut exchanged) = (vec![0; 2 * self.entries.len()], vec![0.0; 2 * self.entries.len()]);
        let mut next = starts.clone();
        for Entry { src, dst, bytes } in self.entries {
            for (row, partner, signed) in [(src, dst, bytes), (dst, src, -bytes)] {
                let at = &mut next[row as usize];
                (partners[*at as usize], exchanged[*at as usize]) = (partner, signed);
                *at += 1;
            }
        }
        let mut traffic = Traffic { starts, partners, exchanged, sent: None, total_bytes: 0.0 };
        traffic.merge_rows(self.symmetric)?;
        Ok(traffic)
    }
}

impl Traffic {
    /// Sorts each row and adds up its repeats, in place.
    fn merge_rows(&mut self, symmetric: bool) -> Result<(), Error> {
        let (mut row, mut sent, mut kept, mut balanced) = (Vec::new(), Vec::new(), 0, true);
        for rank in 0..self.starts.len() - 1 {
            row.clear();
            row.extend(self.span(rank).map(|at| (self.partners[at], self.exchanged[at])));
            // A stable sort makes both rows of a pair add its entries in the same order, so they round alike.
            row.sort_by_key(|&(partner, _)| partner);
            self.starts[rank] = kept as u32;
            for pair in row.chunk_by(|a, b| a.0 == b.0) {
                let (mut out, mut back) = pair.iter().fold((0.0, 0.0), |(out, back), &(_, signed)| {
                    (out + f64::max(signed, 0.0), back + f64::max(-signed, 0.0))
                });
                if symmetric {
                    (out, back) = (out + back, out + back);
                } else {
                    sent.push(out);
                }
                if out > MAX_BYTES {
                    let to = pair[0].0;
                    return Err(Error::Invalid(format!("rank {rank} sends over {MAX_BYTES:e} bytes to rank {to}")));
                }
                balanced &= out == back;
                (self.partners[kept], self.exchanged[kept]) = (pair[0].0, out + back);
                self.total_bytes += out;
                kept += 1;
            }
        }
        *self.starts.last_mut().expect("there is a rank") = kept as u32;
        self.partners.truncate(kept);
        self.partners.shrink_to_fit();
        self.exchanged.truncate(kept);
        self.exchanged.shrink_to_fit();
        self.sent = (!balanced).then_some(sent);
        Ok(())
    }
}
