//! This daemon's own counts, for Prometheus.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use rankwise_api::rules::Collective;
use rankwise_proto::{OPERATIONS, STREAMS, v1};

/// The name of every call that is no operation of the API.
pub(crate) const OTHER_OPERATION: &str = "Other";

/// Of the labels that come from uploads. Further values share the label `other`.
const MAX_VALUES: usize = 100;
const MAX_VALUE_LENGTH: usize = 64;

/// Each with its help, in the order of [`Gauges`].
const GAUGES: [(&str, &str); 8] = [
    ("store_up", "Whether the store answers"),
    ("store_writable", "0 from a write that the store's disk refused, until it takes one again"),
    ("jobs_running", "Placements, simulations and uploads being worked on"),
    ("jobs_waiting", "Jobs in the queue"),
    ("memory_claimed_bytes", "The memory that requests have claimed"),
    ("memory_claimed_peak_bytes", "The most that they have claimed at once"),
    ("memory_limit_bytes", "The memory for all requests together"),
    ("cache_bytes", "Stored documents held in memory"),
];

pub(crate) type Gauges = [u64; GAUGES.len()];

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    placements: Counter,
    shared: Counter,
    pub(super) dropped: Counter,
    cost: Counter<f64, AtomicU64>,
    default_cost: Counter<f64, AtomicU64>,
    fetches: Family<Labels<1>, Counter>,
    decisions: Family<Labels<2>, Counter>,
    gauges: [Gauge; GAUGES.len()],
    rule_sets: Values,
    algorithms: Values,
    /// By index.
    collectives: Vec<&'static str>,
}

/// The first so many values of a label, made fit for one. They live as long as the daemon.
#[derive(Default)]
struct Values(RwLock<HashMap<Box<str>, &'static str>>);

impl Values {
    fn label(&self, value: &str) -> &'static str {
        let value = &value[..value.floor_char_boundary(MAX_VALUE_LENGTH)];
        if let Some(label) = self.0.read().get(value) {
            return label;
        }
        let mut known = self.0.write();
        if known.len() >= MAX_VALUES {
            return "other";
        }
        // The encoder escapes nothing.
        let plain = || {
            &*value.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_").leak()
        };
        known.entry(value.into()).or_insert_with(plain)
    }
}

fn registered<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("rankwise");
        let to = &mut registry;
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 11));
        let mut collectives =
            vec![""; Collective::all().map(Collective::index).max().unwrap_or(0) + 1];
        Collective::all()
            .for_each(|collective| collectives[collective.index()] = collective.to_string().leak());
        // Prometheus sees no increase in a series that starts at 1.
        let requests = Family::<_, Counter>::default();
        let operations = OPERATIONS.iter().map(|own| own.rpc).chain(STREAMS.map(|own| own.0));
        for operation in operations.chain([OTHER_OPERATION]) {
            drop(requests.get_or_create(&[("operation", operation), ("code", "internal")]));
        }
        Self {
            requests: registered(to, "requests", "Calls answered, by operation and code", requests),
            durations: registered(
                to,
                "request_duration_seconds",
                "The time of calls that succeeded",
                Family::new_with_constructor(histogram),
            ),
            placements: registered(to, "placements", "Placements given", Counter::default()),
            shared: registered(
                to,
                "placements_shared",
                "Placements that joined an identical one in flight",
                Counter::default(),
            ),
            dropped: registered(
                to,
                "records_dropped",
                "Placements whose record or detail found no room on its way to the store",
                Counter::default(),
            ),
            cost: registered(
                to,
                "placement_cost",
                "Bytes times distance, over the placements",
                Counter::default(),
            ),
            default_cost: registered(
                to,
                "placement_default_cost",
                "The same under the default order",
                Counter::default(),
            ),
            fetches: registered(
                to,
                "rule_fetches",
                "Rule files fetched or found unchanged",
                Family::default(),
            ),
            decisions: registered(to, "decisions", "Algorithms chosen", Family::default()),
            gauges: GAUGES.map(|(name, help)| registered(to, name, help, Gauge::default())),
            rule_sets: Values::default(),
            algorithms: Values::default(),
            collectives,
            registry,
        }
    }

    pub(super) fn answered(&self, operation: &'static str, code: &'static str, took: Duration) {
        self.requests.get_or_create(&[("operation", operation), ("code", code)]).inc();
        if code == "ok" {
            self.durations.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
        }
    }

    pub(super) fn placed(&self, summary: &v1::PlacementSummary, was_shared: bool) {
        self.placements.inc();
        self.shared.inc_by(was_shared.into());
        self.cost.inc_by(summary.cost);
        self.default_cost.inc_by(summary.default_cost);
    }

    pub(super) fn fetched(&self, name: &str) {
        self.fetches.get_or_create(&[("rule_set", self.rule_sets.label(name))]).inc();
    }

    pub(super) fn decided(&self, collective: Collective, algorithm: &str, count: u32) {
        let labels = [
            ("collective", self.collectives[collective.index()]),
            ("algorithm", self.algorithms.label(algorithm)),
        ];
        self.decisions.get_or_create(&labels).inc_by(count.into());
    }

    pub(super) fn exposition(&self, values: Gauges) -> String {
        for (gauge, value) in self.gauges.iter().zip(values) {
            gauge.set(value.try_into().unwrap_or(i64::MAX));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
