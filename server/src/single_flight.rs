//! Lets callers who ask for the same thing at the same time share one computation, as Go's
//! `singleflight` does.
//!
//! A flight is one computation that is under way.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use rankwise_api::Control;

use crate::error::Result;

/// The hash of all that decides the answer.
pub(crate) type Key = [u8; 32];

/// Only its callers hold a flight, so the work stops when the last of them has gone.
pub(crate) struct Flight<T> {
    pub(crate) control: Arc<Control>,
    outcome: Shared<BoxFuture<'static, Result<T>>>,
}

impl<T: Clone> Flight<T> {
    pub(crate) async fn outcome(&self) -> Result<T> {
        self.outcome.clone().await
    }
}

pub(crate) struct Flights<T>(Mutex<HashMap<Key, Weak<Flight<T>>>>);

impl<T: Clone> Flights<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Joins the flight with this key, or starts it. True if it was under way.
    pub(crate) fn join<Work>(
        &self,
        key: Key,
        start: impl FnOnce(Arc<Control>) -> Work,
    ) -> (Arc<Flight<T>>, bool)
    where
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        let mut flights = self.0.lock();
        // A caller who is slow to take a finished flight's answer must not keep others on it.
        if let Some(flight) = flights
            .get(&key)
            .and_then(Weak::upgrade)
            .filter(|flight| flight.outcome.peek().is_none())
        {
            return (flight, true);
        }
        flights.retain(|_, flight| flight.strong_count() > 0);
        let control = Arc::<Control>::default();
        let flight =
            Arc::new(Flight { outcome: start(Arc::clone(&control)).boxed().shared(), control });
        flights.insert(key, Arc::downgrade(&flight));
        (flight, false)
    }
}
