//! Cancellation, the time limit, progress and the memory budget of one piece of work.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crate::{Lease, Shortage};

/// Lets another thread watch and end one piece of work.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    time_limit: OnceLock<Instant>,
    cut_short: AtomicBool,
    steps_planned: AtomicU64,
    steps_done: AtomicU64,
    /// For work that follows the planned steps, as a multiple of them.
    later_work: OnceLock<f64>,
    memory: OnceLock<Lease>,
}

impl Control {
    /// Ends the work soon, with no result.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Ends the search once `limit` has passed from now, with the best placement so far.
    pub fn limit_time(&self, limit: Duration) {
        if let Some(end) = Instant::now().checked_add(limit) {
            self.time_limit.get_or_init(|| end);
        }
    }

    /// Holds the work to a budget of memory. What it claims stays claimed as long as this value
    /// lives.
    pub fn limit_memory(&self, lease: Lease) {
        self.memory.get_or_init(|| lease);
    }

    pub fn has_budget(&self) -> bool {
        self.memory.get().is_some()
    }

    /// Asks for so many bytes more, before allocating them.
    pub fn claim(&self, bytes: u64) -> Result<(), Shortage> {
        self.memory.get().map_or(Ok(()), |lease| lease.claim(bytes))
    }

    /// The share of the search that is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.steps_done.load(Relaxed) as f64 / self.steps_planned.load(Relaxed).max(1) as f64)
            .min(1.0)
    }

    /// Whether to give up the remaining work. Only ask when there is some: a yes is recorded as a
    /// search cut short.
    pub fn should_stop(&self) -> bool {
        let stop =
            self.is_cancelled() || self.time_limit.get().is_some_and(|end| Instant::now() >= *end);
        if stop {
            self.cut_short.store(true, Relaxed);
        }
        stop
    }

    pub(crate) fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    pub(crate) fn plan(&self, steps: f64) {
        let all = steps * (1.0 + self.later_work.get().unwrap_or(&0.0));
        self.steps_planned.store(all as u64, Relaxed);
    }

    pub(crate) fn expect_later_work(&self, multiple: f64) {
        self.later_work.get_or_init(|| multiple);
    }

    pub(crate) fn advance(&self, steps: f64) {
        self.steps_done.fetch_add(steps as u64, Relaxed);
    }
}
