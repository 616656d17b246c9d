//! Runs CPU work off the async threads, a bounded number of jobs at a time.

use std::sync::Arc;

use rankwise_api::Control;
use tokio::sync::Semaphore;

use crate::error::{Error, Kind, Result};

/// How many jobs may wait for each one that runs.
const WAITING_PER_JOB: usize = 64;

pub(crate) struct Pool {
    running: Arc<Semaphore>,
    admitted: Semaphore,
    /// For each job.
    threads: usize,
}

impl Pool {
    pub(crate) fn new(jobs: usize, threads: usize) -> Self {
        let jobs = jobs.min(Semaphore::MAX_PERMITS / (WAITING_PER_JOB + 1));
        Self {
            threads,
            running: Arc::new(Semaphore::new(jobs)),
            admitted: Semaphore::new(jobs * (WAITING_PER_JOB + 1)),
        }
    }

    /// Dropping the future cancels `control`. That is how a passed deadline or a vanished caller stops the work.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        control: Arc<Control>,
        work: impl FnOnce(&Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let full = |_| Kind::Busy.because("too many jobs are waiting; try again shortly");
        let _admitted = self.admitted.try_acquire().map_err(full)?;
        let turn = Arc::clone(&self.running).acquire_owned().await.map_err(Error::internal)?;
        let _cancel = CancelOnDrop(Arc::clone(&control));
        let threads = self.threads;
        let job = move || {
            // The turn lasts until the work has really stopped, not just until its caller has gone.
            let _turn = turn;
            rankwise_api::on_threads(threads, || work(&control)).map_err(Error::internal)?
        };
        tokio::task::spawn_blocking(job).await.map_err(Error::internal)?
    }
}

struct CancelOnDrop(Arc<Control>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn refuses_beyond_its_queue_and_recovers_when_callers_leave() {
        let pool = Pool::new(1, 1);
        let until_cancelled = |control: &Control| {
            while !control.is_cancelled() {
                std::thread::yield_now();
            }
            Ok(())
        };
        let mut callers: Vec<_> =
            (0..=WAITING_PER_JOB).map(|_| Box::pin(pool.run(Arc::default(), until_cancelled))).collect();
        assert!(callers.iter_mut().all(|caller| caller.now_or_never().is_none()));
        let refusal = pool.run(Arc::default(), |_| Ok(())).await.unwrap_err();
        assert_eq!(tonic::Status::from(refusal).code(), tonic::Code::ResourceExhausted);
        drop(callers);
        assert_eq!(pool.run(Arc::default(), |_| Ok(7)).await.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_panic_ends_only_its_job() {
        let pool = Pool::new(1, 1);
        let failure = pool.run::<()>(Arc::default(), |_| panic!("on purpose")).await.unwrap_err();
        assert_eq!(tonic::Status::from(failure).code(), tonic::Code::Internal);
        assert_eq!(pool.run(Arc::default(), |_| Ok(7)).await.unwrap(), 7);
    }
}
