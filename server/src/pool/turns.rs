//! Decides whose work runs next, so that no caller can keep the others waiting.
//!
//! - A free turn goes to the account that has the fewest running, and among those to the one that
//!   has waited longest since its last turn.
//! - Work cannot be interrupted, so a few spare turns are kept for job starts and admins. An account
//!   gets one only for an operation of which it has none running.
//! - In a full queue, the account with the most waiting gives up a place to one that has fewer.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::requester::{Priority, Requester};

const SPARE_FOR_JOB_STARTS: usize = 2;
const SPARE_FOR_ADMINS: usize = SPARE_FOR_JOB_STARTS + 1;

#[derive(Clone)]
pub(crate) struct Turns(Arc<Mutex<State>>);

/// The right to run, until it is dropped.
pub(crate) struct Turn {
    _place: Place,
    /// Whether it is of the kind for which room is kept.
    pub(crate) is_favoured: bool,
}

#[derive(Debug)]
pub(crate) struct QueueFull;

/// A place in the queue or among those that run, which is given up on drop.
struct Place {
    turns: Turns,
    account: String,
    number: u64,
}

#[derive(Default)]
struct State {
    usual_turns: usize,
    queue_length: usize,
    /// Only those with work.
    accounts: HashMap<String, Account>,
    running: usize,
    waiting: usize,
    deepest: usize,
    /// Counts requests and turns, to tell their order.
    clock: u64,
}

#[derive(Default)]
struct Account {
    /// The number and operation of each.
    running: Vec<(u64, &'static str)>,
    waiting: VecDeque<Waiter>,
    /// When it last got a turn, or else began to wait.
    served: u64,
}

struct Waiter {
    number: u64,
    operation: &'static str,
    priority: Priority,
    /// Gets whether the turn is favoured. It is dropped if the place goes to another.
    start: oneshot::Sender<bool>,
}

impl Turns {
    pub(crate) fn new(usual_turns: usize, queue_length: usize) -> Self {
        Self(Arc::new(Mutex::new(State { usual_turns, queue_length, ..State::default() })))
    }

    pub(crate) async fn take(&self, requester: Requester) -> Result<Turn, QueueFull> {
        let (start, started) = oneshot::channel();
        let account = requester.account.clone();
        let number = self.0.lock().enter(requester, start);
        let place = Place { turns: self.clone(), account, number };
        let is_favoured = started.await.map_err(|_| QueueFull)?;
        Ok(Turn { _place: place, is_favoured })
    }

    /// How many run, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.running, state.waiting)
    }

    /// The most that waited since the last call.
    pub(crate) fn take_deepest(&self) -> usize {
        let mut state = self.0.lock();
        std::mem::take(&mut state.deepest).max(state.waiting)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.turns.0.lock().leave(&self.account, self.number);
    }
}

impl State {
    fn enter(&mut self, requester: Requester, start: oneshot::Sender<bool>) -> u64 {
        let Requester { account: name, operation, priority } = requester;
        self.clock += 1;
        let number = self.clock;
        let new = || Account { served: number, ..Account::default() };
        let account = self.accounts.entry(name.clone()).or_insert_with(new);
        account.waiting.push_back(Waiter { number, operation, priority, start });
        self.waiting += 1;
        self.start_all_that_can();
        if self.waiting > self.queue_length {
            // Of two with as many waiting, the newcomer is refused.
            let loser = self
                .accounts
                .iter_mut()
                .max_by_key(|(own, account)| (account.waiting.len(), **own == name));
            loser.expect("someone waits").1.waiting.pop_back();
            self.waiting -= 1;
        }
        self.deepest = self.deepest.max(self.waiting);
        number
    }

    fn leave(&mut self, name: &str, number: u64) {
        let Some(account) = self.accounts.get_mut(name) else { return };
        if let Some(at) = account.running.iter().position(|own| own.0 == number) {
            account.running.swap_remove(at);
            self.running -= 1;
        } else if let Some(at) = account.waiting.iter().position(|own| own.number == number) {
            account.waiting.remove(at);
            self.waiting -= 1;
        }
        if account.running.is_empty() && account.waiting.is_empty() {
            self.accounts.remove(name);
        }
        self.start_all_that_can();
    }

    fn start_all_that_can(&mut self) {
        while self.running < self.usual_turns + SPARE_FOR_ADMINS {
            let spare_in_use = self.running.checked_sub(self.usual_turns);
            let ready = self.accounts.values_mut().filter_map(|account| {
                let at = account.next(spare_in_use)?;
                Some((account, at))
            });
            let next = ready.min_by_key(|(account, _)| (account.running.len(), account.served));
            let Some((account, at)) = next else { return };
            let is_favoured = account.spare_turns_for(&account.waiting[at]) > 0;
            let waiter = account.waiting.remove(at).expect("it was just found");
            self.clock += 1;
            account.served = self.clock;
            account.running.push((waiter.number, waiter.operation));
            self.waiting -= 1;
            self.running += 1;
            // If the caller has gone, the drop of its place frees the turn.
            let _ = waiter.start.send(is_favoured);
        }
    }
}

impl Account {
    /// The place of the waiter that may start. `spare_in_use` is absent while a usual turn is free.
    fn next(&self, spare_in_use: Option<usize>) -> Option<usize> {
        self.waiting.iter().position(|waiter| {
            spare_in_use.is_none_or(|in_use| in_use < self.spare_turns_for(waiter))
        })
    }

    fn spare_turns_for(&self, waiter: &Waiter) -> usize {
        match waiter.priority {
            _ if self.running.iter().any(|own| own.1 == waiter.operation) => 0,
            Priority::Usual => 0,
            Priority::JobStart => SPARE_FOR_JOB_STARTS,
            Priority::Admin => SPARE_FOR_ADMINS,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::{BoxFuture, MaybeDone, maybe_done};

    use super::*;

    type Asked<'a> = MaybeDone<BoxFuture<'a, Result<Turn, QueueFull>>>;

    fn ask<'a>(turns: &'a Turns, account: &str, priority: Priority) -> Asked<'a> {
        let operation = if priority == Priority::Usual { "simulate" } else { "place" };
        let requester = Requester { account: account.into(), operation, priority };
        let mut asked = maybe_done(turns.take(requester).boxed());
        state(&mut asked);
        asked
    }

    fn state(asked: &mut Asked) -> &'static str {
        (&mut *asked).now_or_never();
        match asked {
            MaybeDone::Done(Ok(_)) => "runs",
            MaybeDone::Done(Err(QueueFull)) => "refused",
            _ => "waits",
        }
    }

    #[test]
    fn accounts_take_turns_however_much_one_has_queued() {
        let turns = Turns::new(1, 100);
        let mut all = ["a", "a", "a", "a", "b", "b", "c"]
            .map(|account| (account, ask(&turns, account, Priority::Usual)))
            .into_iter()
            .collect::<Vec<_>>();
        let mut order = String::new();
        while let Some(at) = all.iter_mut().position(|(_, asked)| state(asked) == "runs") {
            order += all.remove(at).0;
        }
        assert_eq!(order, "aabcaba");
        assert!(turns.0.lock().accounts.is_empty() && turns.load() == (0, 0));
    }

    #[test]
    fn job_starts_and_admins_find_room_but_only_so_much() {
        use Priority::{Admin, JobStart, Usual};
        let turns = Turns::new(2, 100);
        let mut held = Vec::new();
        for (account, priority, expected) in [
            ("a", Usual, "runs"),
            ("a", Usual, "runs"),
            ("b", Usual, "waits"),
            ("a", JobStart, "runs"),
            ("a", JobStart, "waits"),
            ("b", JobStart, "runs"),
            ("c", JobStart, "waits"),
            ("admin", Admin, "runs"),
            ("admin", Admin, "waits"),
        ] {
            let mut asked = ask(&turns, account, priority);
            assert_eq!(state(&mut asked), expected, "{account} {priority:?}");
            held.push(asked);
        }
    }

    #[test]
    fn a_full_queue_is_shared_evenly() {
        let turns = Turns::new(1, 4);
        let mut all = ["a", "a", "a", "a", "a", "a", "b", "b", "b"]
            .map(|account| ask(&turns, account, Priority::Usual));
        let states = all.each_mut().map(state).join(" ");
        assert_eq!(states, "runs waits waits refused refused refused waits waits refused");
    }
}
