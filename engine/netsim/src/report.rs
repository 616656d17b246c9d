//! What a run measured, in space that does not grow with its length.

use std::collections::BTreeMap;

const INTERVALS: usize = 64;
/// Latencies that agree in all but this many bits count as one, which is to a thousandth.
const DROPPED_BITS: u32 = 42;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// For listed messages, in their order; `None` for one that the time limit left under way.
    pub latencies_ns: Vec<Option<f64>>,
    pub latencies: Latencies,
    /// Those that arrived.
    pub chunks: u64,
    /// The lengths of the delivered messages' routes.
    pub message_hops: u64,
    /// When the last packet was delivered.
    pub completion_ns: f64,
    /// The same, but for a run that is cut short with chunks still to be sent.
    pub busy_ns: f64,
    /// The bytes delivered in each interval from time 0 to the completion.
    pub delivered_bytes: Vec<f64>,
    pub interval_ns: f64,
    /// The chunks that each link sent, by its id.
    pub link_chunks: Vec<u32>,
    /// The most slots that any link had in use.
    pub peak_slots: u32,
    pub cut_short: bool,
}

/// Those of the messages that were delivered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latencies {
    count: u64,
    sum: f64,
    /// The count and the highest of the latencies that count as one.
    classes: BTreeMap<u64, (u64, f64)>,
}

impl Report {
    pub(crate) fn new(listed: usize, interval_ns: f64) -> Self {
        Self { latencies_ns: vec![None; listed], interval_ns, ..Self::default() }
    }

    pub(crate) fn packet_delivered(&mut self, ns: f64, bytes: f64) {
        self.completion_ns = self.completion_ns.max(ns);
        while ns >= INTERVALS as f64 * self.interval_ns {
            self.delivered_bytes =
                self.delivered_bytes.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.interval_ns *= 2.0;
        }
        let at = (ns / self.interval_ns) as usize;
        self.delivered_bytes.resize(self.delivered_bytes.len().max(at + 1), 0.0);
        self.delivered_bytes[at] += bytes;
    }

    pub(crate) fn message_delivered(&mut self, listed: Option<u32>, latency_ns: f64, hops: u32) {
        listed.into_iter().for_each(|at| self.latencies_ns[at as usize] = Some(latency_ns));
        self.message_hops += u64::from(hops);
        self.latencies.add(latency_ns);
    }

    pub fn chunk_hops(&self) -> u64 {
        self.link_chunks.iter().copied().map(u64::from).sum()
    }

    pub fn mean_hops(&self) -> f64 {
        self.message_hops as f64 / self.latencies.count.max(1) as f64
    }
}

impl Latencies {
    fn add(&mut self, ns: f64) {
        self.count += 1;
        self.sum += ns;
        let (count, highest) = self.classes.entry(ns.to_bits() >> DROPPED_BITS).or_default();
        *count += 1;
        *highest = highest.max(ns);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn mean_ns(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    /// A latency that `share` of the messages do not exceed, at most a thousandth above the least
    /// such.
    pub fn percentile_ns(&self, share: f64) -> f64 {
        let mut left = (share * self.count as f64).ceil() as i64;
        let reached = self.classes.values().find(|(count, _)| {
            left -= *count as i64;
            left <= 0
        });
        reached.map_or(0.0, |(_, highest)| *highest)
    }
}
