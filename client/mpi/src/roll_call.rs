//! Finds out whether every rank of a job has the library, and gives all of them the same answer.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

/// From the first rank to the last. `MPI_Init` has them all wait for each other before that.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// One run of a job.
struct Roll {
    present: HashSet<u32>,
    deadline: Instant,
    /// Once set, it never changes.
    verdict: watch::Sender<Option<bool>>,
}

/// By a job's name and size, the runs in which some rank is still missing.
#[derive(Default)]
pub(crate) struct RollCall(Mutex<HashMap<(String, u32), Vec<Roll>>>);

impl RollCall {
    /// Waits for the other ranks. False if one has not come in time.
    pub(crate) async fn are_all_present(&self, job: String, rank: u32, size: u32) -> bool {
        let (verdict, deadline) = self.arrive(job, rank, size);
        let mut news = verdict.subscribe();
        drop(tokio::time::timeout_at(deadline, news.wait_for(Option::is_some)).await);
        decide(&verdict, false)
    }

    fn arrive(&self, job: String, rank: u32, size: u32) -> (watch::Sender<Option<bool>>, Instant) {
        let mut jobs = self.0.lock();
        let rolls = jobs.entry((job, size)).or_default();
        let index = rolls.iter().position(|roll| !roll.present.contains(&rank));
        let index = index.unwrap_or_else(|| {
            rolls.push(Roll {
                present: HashSet::new(),
                deadline: Instant::now() + PATIENCE,
                verdict: watch::Sender::new(None),
            });
            rolls.len() - 1
        });
        let roll = &mut rolls[index];
        roll.present.insert(rank);
        let waiting = (roll.verdict.clone(), roll.deadline);
        if roll.present.len() == size as usize {
            decide(&rolls.remove(index).verdict, true);
        }
        waiting
    }
}

/// Returns the verdict that holds, which is the first that was given.
fn decide(verdict: &watch::Sender<Option<bool>>, proposed: bool) -> bool {
    verdict.send_modify(|held| _ = held.get_or_insert(proposed));
    *verdict.borrow() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_rank_hears_what_the_others_heard() {
        let call = RollCall::default();
        let rank = |job: &str, rank| call.are_all_present(job.into(), rank, 2);
        assert_eq!(tokio::join!(rank("a", 0), rank("b", 1), rank("a", 1)), (true, false, true));
        assert!(!rank("b", 0).await);
        assert_eq!(tokio::join!(rank("b", 0), rank("b", 1)), (true, true));
    }
}
