//! The threads on which a job's parallel parts run.

use crate::Error;

/// Runs `work` with its parallel parts on this many threads, or on one per core for 0.
///
/// Each call gets threads of its own. In a shared pool, one that waits would pick up another job
/// and hold up its own.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|_| "rankwise-job".into())
        .build();
    Ok(pool.map_err(|error| Error::Threads(error.to_string()))?.install(work))
}

/// Sets the threads of a process that does one job, with the caller as one of them. It can be
/// called once.
///
/// A job of a few milliseconds would otherwise pay the kernel one or two more, for a thread that
/// only waits.
pub fn set_threads(threads: usize) -> Result<(), Error> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global();
    pool.map_err(|error| Error::Threads(error.to_string()))
}
