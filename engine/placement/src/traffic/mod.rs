//! The communication matrix of a job.

mod builder;

use std::ops::Range;

pub use self::builder::{MAX_ENTRIES, MAX_RANKS, TrafficBuilder};
use crate::Error;

/// A process of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// The bytes that each rank sends to each other, in compressed sparse rows.
///
/// A row lists a rank's partners in rising order, whichever way the bytes go, so each pair is in
/// two rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    starts: Vec<u32>,
    partners: Vec<u32>,
    /// Both directions together; always positive.
    exchanged: Vec<f64>,
    /// From the row's rank to the partner. Absent if that is always half.
    sent: Option<Vec<f64>>,
    total_bytes: f64,
    /// The same with messages in place of bytes, if the profile counts them.
    message_counts: Option<Box<Traffic>>,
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

    /// `counts` has as many ranks.
    pub fn with_message_counts(self, counts: Self) -> Self {
        Self { message_counts: (counts.total_bytes > 0.0).then(|| counts.into()), ..self }
    }

    pub fn message_counts(&self) -> Option<&Self> {
        self.message_counts.as_deref()
    }

    pub fn is_symmetric(&self) -> bool {
        self.sent.is_none()
    }

    /// Sender, receiver and bytes. Symmetric traffic gives each pair once, with the higher rank
    /// first.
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

    /// The messages of each of [`Self::entries`], if they are counted. For a symmetric entry it is
    /// the mean of the two directions.
    pub fn messages_of_entries(&self) -> impl Iterator<Item = f64> + '_ {
        self.message_counts().into_iter().flat_map(move |counts| {
            self.entries().map(move |(Rank(from), Rank(to), _)| {
                let span = counts.span(from as usize);
                let Ok(at) = counts.partners[span.clone()].binary_search(&to) else { return 0.0 };
                let sent = counts.sent.as_ref().filter(|_| !self.is_symmetric());
                sent.map_or(counts.exchanged[span.start + at] / 2.0, |sent| sent[span.start + at])
            })
        })
    }

    /// Roughly the memory that this value holds.
    pub fn size_in_bytes(&self) -> usize {
        let counts = self.message_counts().map_or(0, Self::size_in_bytes);
        counts
            + 4 * self.starts.len()
            + self.partners.len() * if self.is_symmetric() { 12 } else { 20 }
    }

    /// The traffic of `ranks` between `groups` new ranks. A rank with no group is left out.
    pub(crate) fn regrouped(
        &self,
        ranks: impl Iterator<Item = usize>,
        groups: usize,
        group_of: impl Fn(usize) -> Option<Rank>,
    ) -> Result<Self, Error> {
        let mut builder = TrafficBuilder::new(true);
        for rank in ranks {
            let Some(group) = group_of(rank) else { continue };
            let (partners, exchanged) = self.row(rank);
            let lower = partners
                .iter()
                .zip(exchanged)
                .take_while(|&(&partner, _)| (partner as usize) < rank);
            for (&partner, &bytes) in lower {
                if let Some(other) = group_of(partner as usize) {
                    builder.add(group, other, bytes / 2.0)?;
                }
            }
        }
        builder.build(groups as u32)
    }

    /// A rank's partners, and the bytes exchanged with each.
    #[inline]
    pub(crate) fn row(&self, rank: usize) -> (&[u32], &[f64]) {
        (&self.partners[self.span(rank)], &self.exchanged[self.span(rank)])
    }

    /// A rank's partners, with the bytes that it sends to each and receives from each.
    pub(crate) fn exchanges(&self, rank: usize) -> impl Iterator<Item = (u32, f64, f64)> + '_ {
        self.span(rank).map(|at| {
            let sent = self.sent.as_ref().map_or(self.exchanged[at] / 2.0, |sent| sent[at]);
            (self.partners[at], sent, self.exchanged[at] - sent)
        })
    }

    /// Visits each pair whose higher rank is one of `ranks`, with its bytes and the `values` of its
    /// two ranks.
    #[inline]
    pub(crate) fn visit_pairs<T: Copy>(
        &self,
        ranks: Range<usize>,
        values: &[T],
        mut visit: impl FnMut(f64, T, T),
    ) {
        // Fetching a batch in a loop of its own lets the cache misses overlap.
        let mut batch = Vec::new();
        let mut fetched = Vec::new();
        for rank in ranks.clone() {
            let (partners, bytes) = self.row(rank);
            let lower = partners.partition_point(|&partner| (partner as usize) < rank);
            batch.extend(
                partners[..lower]
                    .iter()
                    .zip(bytes)
                    .map(|(&partner, &bytes)| (bytes, values[rank], partner)),
            );
            if batch.len() >= 512 || rank + 1 == ranks.end {
                fetched.extend(batch.iter().map(|pair| values[pair.2 as usize]));
                batch
                    .drain(..)
                    .zip(fetched.drain(..))
                    .for_each(|((bytes, own, _), other)| visit(bytes, own, other));
            }
        }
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
