//! How a call ended, for the log and the statistics.

use std::sync::Arc;
use std::time::Instant;

use tracing::Span;

use crate::access::{Caller, Origin};
use crate::statistics::Statistics;

/// Reports when it is dropped, so a call whose caller leaves is reported too.
pub(crate) struct Outcome {
    operation: &'static str,
    origin: Origin,
    started: Instant,
    pub(crate) span: Span,
    pub(crate) caller: Option<Arc<Caller>>,
    /// Absent for a call that does not count.
    pub(crate) statistics: Option<Arc<Statistics>>,
    /// Whether it is worth a line at the usual level even if all goes well.
    pub(crate) is_notable: bool,
    pub(crate) code: &'static str,
}

impl Outcome {
    pub(crate) fn pending(operation: &'static str, origin: Origin) -> Self {
        let span = tracing::info_span!(parent: None, "request", id = %origin.id);
        Self {
            operation,
            origin,
            started: Instant::now(),
            span,
            caller: None,
            statistics: None,
            is_notable: false,
            code: "cancelled",
        }
    }

    /// For work that is done behind a stream, of which the gate sees only the head.
    pub(crate) fn of_work(
        operation: &'static str,
        caller: &Arc<Caller>,
        statistics: &Arc<Statistics>,
    ) -> Self {
        let mut outcome = Self::pending(operation, caller.origin());
        outcome.caller = Some(Arc::clone(caller));
        outcome.statistics = Some(Arc::clone(statistics));
        outcome.is_notable = true;
        outcome
    }

    pub(crate) fn end<T>(mut self, result: &crate::error::Result<T>) {
        self.code = result.as_ref().map_or_else(|error| error.kind().code(), |_| "ok");
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        let Self { operation, code, span, .. } = &*self;
        let took = self.started.elapsed();
        if let Some(statistics) = &self.statistics {
            statistics.answered(operation, code, took);
        }
        let caller = self.caller.as_deref().map(Caller::name);
        let peer = self.origin.peer.map(tracing::field::display);
        let ms = took.as_micros() as f64 / 1000.0;
        // Neither the path nor an error's message is logged, as a caller may have put a secret
        // there.
        if self.is_notable || !["ok", "not_found", "cancelled"].contains(code) {
            tracing::info!(parent: span, operation, code, ms, caller, peer, "answered");
        } else {
            tracing::debug!(parent: span, operation, code, ms, caller, peer, "answered");
        }
    }
}
