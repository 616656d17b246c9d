//! What a call has over any protocol: a deadline, an outcome for the log, and protection from a
//! panic.

mod deadline;
mod outcome;

use std::panic::AssertUnwindSafe;

pub(crate) use deadline::Deadline;
use futures_util::FutureExt;
pub(crate) use outcome::Outcome;

use crate::error::{Error, Result};

/// A panic ends only its request.
pub(crate) async fn contained<T>(answering: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(answering)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::internal("the request panicked")))
}
