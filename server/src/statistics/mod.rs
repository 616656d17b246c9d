//! What the daemon has done. A request only adds to numbers in memory, which go to Prometheus and
//! to the store.

mod latency;
mod metrics;
mod recorder;
mod series;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use metrics::{Gauges, OTHER_OPERATION};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use rankwise_api::rules::Collective;
use rankwise_proto::v1;
pub(crate) use recorder::{Finished, Recorder, age_of, first_id_within, unzip};
pub(crate) use series::Window;

use crate::store::{Counts, QUEUE_DEPTH, combine};
use crate::time;

/// How many counts wait for a store that is away, before new ones are dropped.
const MAX_WAITING: usize = 200_000;

// The metrics in the store. A label with two parts has a blank between them.
const PLACEMENTS: &str = "placements";
const RANKS: &str = "ranks";
const COST: &str = "cost";
const DEFAULT_COST: &str = "default_cost";
const REFUSALS: &str = "refusals";
const LATENCY: &str = "latency";
const FETCHES: &str = "fetches";
const DECISIONS: &str = "decisions";

pub(crate) struct Statistics {
    metrics: metrics::Metrics,
    latencies: latency::Latencies,
    /// What the store does not have yet.
    waiting: Mutex<Counts>,
}

impl Statistics {
    pub(crate) fn new() -> Self {
        Self {
            metrics: metrics::Metrics::new(),
            latencies: latency::Latencies::new(),
            waiting: Mutex::default(),
        }
    }

    fn add(&self, metric: &'static str, label: String, amount: f64) {
        let second = time::now_ms() / 10_000 * 10;
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            combine(metric, waiting.entry((second, metric, label)).or_default(), amount);
        }
    }

    /// `operation` and `code` are from fixed lists.
    pub(crate) fn answered(&self, operation: &'static str, code: &'static str, took: Duration) {
        self.metrics.answered(operation, code, took);
        match code {
            "ok" => self.latencies.add(operation, took),
            _ => self.add(REFUSALS, code.into(), 1.0),
        }
    }

    pub(crate) fn placed(&self, summary: &v1::PlacementSummary, was_shared: bool) {
        self.metrics.placed(summary, was_shared);
        let amounts = [
            (PLACEMENTS, 1.0),
            (RANKS, summary.rank_count.into()),
            (COST, summary.cost),
            (DEFAULT_COST, summary.default_cost),
        ];
        amounts.into_iter().for_each(|(metric, amount)| self.add(metric, String::new(), amount));
    }

    /// For the recorder to add to.
    pub(crate) fn dropped_records(&self) -> Counter {
        self.metrics.dropped.clone()
    }

    pub(crate) fn fetched(&self, name: &str, version: u32) {
        self.metrics.fetched(name);
        self.add(FETCHES, format!("{name} {version}"), 1.0);
    }

    pub(crate) fn decided(&self, queries: &[v1::Query], decisions: &[v1::Decision]) {
        let mut counts = BTreeMap::new();
        for (query, decision) in queries.iter().zip(decisions) {
            *counts
                .entry((Collective::named(&query.collective), decision.algorithm.as_str()))
                .or_insert(0u32) += 1;
        }
        for ((collective, algorithm), count) in counts {
            let Some(collective) = collective else { continue };
            self.metrics.decided(collective, algorithm, count);
            let mut label = collective.to_string();
            label.extend(
                [' '].into_iter().chain(algorithm.chars().filter(|c| !c.is_control()).take(128)),
            );
            self.add(DECISIONS, label, count.into());
        }
    }

    /// All that was counted since the last call, with the deepest that the queue was in that time.
    pub(crate) fn take(&self, queue_depth: usize) -> Counts {
        self.latencies.take().for_each(|(label, count)| self.add(LATENCY, label, count as f64));
        if queue_depth > 0 {
            self.add(QUEUE_DEPTH, String::new(), queue_depth as f64);
        }
        std::mem::take(&mut self.waiting.lock())
    }

    /// For counts that the store did not take.
    pub(crate) fn put_back(&self, counts: Counts) {
        let mut waiting = self.waiting.lock();
        for (key, amount) in std::mem::replace(&mut *waiting, counts) {
            if waiting.len() < MAX_WAITING {
                combine(key.1, waiting.entry(key).or_default(), amount);
            }
        }
    }

    /// In the OpenMetrics text format.
    pub(crate) fn exposition(&self, gauges: Gauges) -> String {
        self.metrics.exposition(gauges)
    }
}
