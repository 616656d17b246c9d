//! Runs CPU work off the async threads, a bounded number of jobs at a time.

mod requester;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rankwise_api::{Budget, Control};
use rankwise_proto::reason;
pub(crate) use requester::Requester;
use tokio::sync::oneshot;
pub(crate) use turns::Turns;

use crate::error::{Error, Kind, Result};

/// How many jobs may wait for each one that runs, unless the admin says.
const WAITING_PER_JOB: usize = 64;
const MAX_RETRY_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    turns: Turns,
    /// How many jobs a turn gets through before half of a full queue has gone.
    rounds: u64,
    /// For each job.
    threads: usize,
    niceness: i32,
    memory: Arc<Budget>,
    /// A moving mean.
    job_ms: AtomicU64,
}

impl Pool {
    pub(crate) fn new(
        jobs: usize,
        queue: Option<u32>,
        threads: usize,
        memory: Arc<Budget>,
    ) -> Self {
        let jobs = jobs.min(1 << 16);
        let queue = queue.map_or(jobs * WAITING_PER_JOB, |queue| queue as usize);
        let rounds = (1 + queue / jobs).div_ceil(2) as u64;
        Self {
            turns: Turns::new(jobs, queue),
            rounds,
            threads,
            niceness: 0,
            memory,
            job_ms: 0.into(),
        }
    }

    /// Its jobs get only the CPU time that look-ups leave, or a tenth where they leave none.
    pub(crate) fn in_background(self) -> Self {
        Self { niceness: 10, ..self }
    }

    /// How many jobs run, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.turns.load()
    }

    /// The most jobs that waited since the last call.
    pub(crate) fn take_deepest(&self) -> usize {
        self.turns.take_deepest()
    }

    /// Dropping the future cancels `control`. That is how a passed deadline or a vanished caller
    /// stops the work. The memory that the work claims counts until `control` is dropped.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        control: Arc<Control>,
        work: impl FnOnce(&Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_within(Duration::MAX, control, work).await
    }

    /// The same, but it is refused if its turn has not come after `wait`.
    pub(crate) async fn run_within<T: Send + 'static>(
        &self,
        wait: Duration,
        control: Arc<Control>,
        work: impl FnOnce(&Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = tokio::time::timeout(wait, self.turns.take(Requester::current())).await;
        let turn = turn.ok().and_then(Result::ok).ok_or_else(|| self.full())?;
        let lease = self.memory.lease();
        control.limit_memory(if turn.is_favoured { lease.with_reserve() } else { lease });
        let _cancel = CancelOnDrop(Arc::clone(&control));
        let threads = self.threads;
        let niceness = self.niceness;
        let started = Instant::now();
        let (sender, outcome) = oneshot::channel();
        // A thread of its own, as a priority cannot be raised again. The job's other threads
        // inherit it.
        let job = move || {
            let _ = rustix::process::nice(niceness);
            let done =
                rankwise_api::on_threads(threads, || work(&control)).map_err(Error::internal);
            // The turn lasts until the work has really stopped, not just until its caller has gone.
            drop((turn, control));
            let _ = sender.send(done.flatten());
        };
        std::thread::Builder::new()
            .name("rankwise-turn".into())
            .spawn(job)
            .map_err(Error::internal)?;
        let outcome = outcome.await.map_err(|_| Error::internal("the job panicked"))?;
        let mean =
            (7 * self.job_ms.load(Ordering::Relaxed) + started.elapsed().as_millis() as u64) / 8;
        self.job_ms.store(mean, Ordering::Relaxed);
        outcome
    }

    /// Asks for a retry when about half of the queue has gone.
    fn full(&self) -> Error {
        let wait = Duration::from_millis(self.job_ms.load(Ordering::Relaxed) * self.rounds)
            .min(MAX_RETRY_WAIT);
        Kind::Busy
            .because("too many jobs are waiting; try again shortly")
            .with_reason(reason::QUEUE_FULL)
            .retry_after(wait)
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
        let pool = Pool::new(1, None, 1, Budget::new(0));
        let until_cancelled = |control: &Control| {
            while !control.is_cancelled() {
                std::thread::yield_now();
            }
            Ok(())
        };
        let mut callers: Vec<_> = (0..=WAITING_PER_JOB)
            .map(|_| Box::pin(pool.run(Arc::default(), until_cancelled)))
            .collect();
        assert!(callers.iter_mut().all(|caller| caller.now_or_never().is_none()));
        let refusal = pool.run(Arc::default(), |_| Ok(())).await.unwrap_err();
        assert_eq!(tonic::Status::from(refusal).code(), tonic::Code::ResourceExhausted);
        drop(callers);
        assert_eq!(pool.run(Arc::default(), |_| Ok(7)).await.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_panic_ends_only_its_job() {
        let pool = Pool::new(1, None, 1, Budget::new(0));
        let failure = pool.run::<()>(Arc::default(), |_| panic!("on purpose")).await.unwrap_err();
        assert_eq!(tonic::Status::from(failure).code(), tonic::Code::Internal);
        assert_eq!(pool.run(Arc::default(), |_| Ok(7)).await.unwrap(), 7);
    }
}
