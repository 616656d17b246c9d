//! Latencies in buckets that grow by a constant factor, so that those of all daemons add up.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rankwise_proto::v1;

const CLASSES: [&str; 4] = ["placement", "decision", "fetch", "other"];
/// A bucket's middle is then within 9% of all in it. Stored labels count in these buckets, so this
/// cannot change.
const PER_DOUBLING: f64 = 4.0;
/// From a microsecond to over an hour.
const BUCKETS: usize = 128;

pub(super) struct Latencies([[AtomicU64; BUCKETS]; CLASSES.len()]);

impl Latencies {
    pub(super) fn new() -> Self {
        Self([const { [const { AtomicU64::new(0) }; BUCKETS] }; CLASSES.len()])
    }

    pub(super) fn add(&self, operation: &str, took: Duration) {
        let class = match operation {
            "Placements/Place" | "Placements/PlaceWithProgress" => 0,
            "RuleSets/Decide" => 1,
            "RuleSets/GetRuleFile" | "RuleSets/GetMachineRuleFile" => 2,
            _ => 3,
        };
        let bucket = (PER_DOUBLING * (1e6 * took.as_secs_f64()).log2()) as usize;
        self.0[class][bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    /// Empties the buckets. Each comes with its class and number as a label.
    pub(super) fn take(&self) -> impl Iterator<Item = (String, u64)> {
        CLASSES.iter().zip(&self.0).flat_map(|(class, buckets)| {
            let counts = buckets.iter().map(|count| count.swap(0, Relaxed)).enumerate();
            counts
                .filter(|&(_, count)| count > 0)
                .map(move |(bucket, count)| (format!("{class} {bucket}"), count))
        })
    }
}

pub(super) fn percentiles(by_bucket: &BTreeMap<u32, f64>) -> v1::Latency {
    let count: f64 = by_bucket.values().sum();
    let at = |share: f64| {
        let mut below = 0.0;
        let reached = by_bucket.iter().find(|&(_, more)| {
            below += more;
            below >= share * count
        });
        reached.map_or(0.0, |(&bucket, _)| ((f64::from(bucket) + 0.5) / PER_DOUBLING).exp2() / 1e6)
    };
    v1::Latency { count, p50_seconds: at(0.5), p90_seconds: at(0.9), p99_seconds: at(0.99) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_a_tenth() {
        let latencies = Latencies::new();
        (1..=1000).for_each(|ms| latencies.add("RuleSets/Decide", Duration::from_millis(ms)));
        let bucket = |(label, count): (String, u64)| {
            (label.strip_prefix("decision ").unwrap().parse().unwrap(), count as f64)
        };
        let found = percentiles(&latencies.take().map(bucket).collect());
        for (found, exact) in [
            (found.count, 1000.0),
            (found.p50_seconds, 0.5),
            (found.p90_seconds, 0.9),
            (found.p99_seconds, 0.99),
        ] {
            assert!((found / exact - 1.0_f64).abs() < 0.1, "{found} for {exact}");
        }
        assert_eq!(latencies.take().count(), 0);
    }
}
