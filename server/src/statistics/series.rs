//! The store's counts as a time series.

use std::collections::BTreeMap;
use std::time::Duration;

use rankwise_proto::v1;

use super::{
    COST, DECISIONS, DEFAULT_COST, FETCHES, LATENCY, PLACEMENTS, RANKS, REFUSALS, latency,
};
use crate::error::{Kind, Result};
use crate::store::{QUEUE_DEPTH, SPANS, combine};
use crate::time;

const DEFAULT_SECONDS: u32 = 3600;
const MAX_SECONDS: u32 = 400 * 86_400;
const MAX_STEPS: i64 = 60;
const STEPS: [i64; 15] =
    [10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800];

/// In seconds.
pub(crate) struct Window {
    /// Of the stored periods to read.
    pub(crate) span: i64,
    pub(crate) step: i64,
    /// The start of the first step, which may lie before the window.
    from: i64,
    /// The start of the first stored period that lies within the window.
    pub(crate) counts_from: i64,
    steps: i64,
    pub(crate) asked: Duration,
}

/// By metric and label.
type Sums<'a> = BTreeMap<(&'a str, &'a str), f64>;

impl Window {
    pub(crate) fn ending_now(seconds: Option<u32>) -> Result<Self> {
        let seconds = match seconds.unwrap_or(DEFAULT_SECONDS) {
            seconds @ 60..=MAX_SECONDS => i64::from(seconds),
            other => {
                return Err(Kind::Invalid.because(format!(
                    "window_seconds is {other}; it must be from 60 to {MAX_SECONDS}"
                )));
            }
        };
        let step = STEPS
            .into_iter()
            .find(|step| step * MAX_STEPS >= seconds)
            .expect("the last is long enough");
        let span = SPANS
            .iter()
            .map(|span| span.0)
            .rfind(|span| step % span == 0)
            .expect("the first divides all");
        // The period under way comes on top, so the whole window is always covered.
        let steps = (seconds + step - 1) / step + 1;
        let now = time::now_ms() / 1000;
        let from = (now / step + 1 - steps) * step;
        let counts_from = ((now - seconds) / span + 1) * span;
        Ok(Self {
            span,
            step,
            steps,
            from,
            counts_from,
            asked: Duration::from_secs(seconds as u64),
        })
    }

    /// `rows` are those of [`crate::store::Store::counts`].
    pub(crate) fn stats(&self, rows: &[(i64, String, String, f64)]) -> v1::Stats {
        let mut totals = Sums::new();
        let mut series = vec![Sums::new(); self.steps as usize];
        for (start, metric, label, amount) in rows {
            // Another daemon's clock may be ahead.
            let own =
                &mut series[((start - self.from) / self.step).clamp(0, self.steps - 1) as usize];
            [own, &mut totals].into_iter().for_each(|sums| {
                combine(metric, sums.entry((metric, label)).or_default(), *amount)
            });
        }
        v1::Stats {
            launched: None,
            totals: Some(period(self.counts_from, &totals)),
            series: (0..)
                .zip(&series)
                .map(|(at, sums)| period(self.from + at * self.step, sums))
                .collect(),
            step_seconds: self.step as u32,
            daemons: Vec::new(),
        }
    }
}

fn period(start: i64, sums: &Sums) -> v1::StatsPeriod {
    let mut period = v1::StatsPeriod { start: time::to_text(1000 * start), ..Default::default() };
    let mut buckets: BTreeMap<&str, BTreeMap<u32, f64>> = BTreeMap::new();
    for (&(metric, label), &count) in sums {
        let (first, second) = label.split_once(' ').unwrap_or((label, ""));
        match metric {
            PLACEMENTS => period.placements = count,
            RANKS => period.ranks = count,
            COST => period.cost = count,
            DEFAULT_COST => period.default_cost = count,
            QUEUE_DEPTH => period.queue_depth = count,
            REFUSALS => period.refusals.extend([(label.into(), count)]),
            LATENCY => buckets
                .entry(first)
                .or_default()
                .extend(second.parse().map(|bucket| (bucket, count))),
            FETCHES => period.fetches.push(v1::FetchCount {
                name: first.into(),
                version: second.parse().unwrap_or(0),
                count,
            }),
            DECISIONS => period.decisions.push(v1::DecisionCount {
                collective: first.into(),
                algorithm: second.into(),
                count,
            }),
            _ => {}
        }
    }
    period.fetches.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
    period.latencies = buckets
        .iter()
        .map(|(&class, buckets)| (class.into(), latency::percentiles(buckets)))
        .collect();
    let answered = period.latencies.values().map(|latency| latency.count);
    period.requests =
        answered.chain(period.refusals.values().copied()).fold(0.0, |sum, count| sum + count);
    period.saving =
        if period.default_cost > 0.0 { 1.0 - period.cost / period.default_cost } else { 0.0 };
    period
}
