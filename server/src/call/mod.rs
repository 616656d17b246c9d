//! What a call has over any protocol: a deadline, an outcome for the log, and protection from a
//! panic.

mod deadline;
mod outcome;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub(crate) use deadline::Deadline;
use futures_util::FutureExt;
pub(crate) use outcome::Outcome;
use rankwise_api::Lease;

use crate::error::{Error, Result};

/// A panic ends only its request.
pub(crate) async fn contained<T>(answering: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(answering)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::internal("the request panicked")))
}

tokio::task_local! {
    /// The memory of the request that is being answered, if it has a body.
    pub(crate) static REQUEST_MEMORY: Option<Arc<Lease>>;
}

pub(crate) fn request_memory() -> Option<Arc<Lease>> {
    REQUEST_MEMORY.try_with(Clone::clone).ok().flatten()
}
