//! Keeps one user from taking the daemon from the others.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use rankwise_proto::reason;

use crate::error::{Kind, Result};

/// Half of the smallest default queue.
const MAX_AT_ONCE: u32 = 64;
/// Login names cost nothing to make up, so a job token as a whole gets only the rate of so many
/// users.
const USERS_PER_JOB_TOKEN: NonZeroU32 = NonZeroU32::new(50).expect("it is not 0");
const CALLS_BETWEEN_SWEEPS: u32 = 4096;

type InFlight = Arc<Mutex<HashMap<String, u32>>>;

pub(super) struct Rates {
    rate: NonZeroU32,
    users: DefaultKeyedRateLimiter<String>,
    job_tokens: DefaultKeyedRateLimiter<String>,
    in_flight: InFlight,
    calls: AtomicU32,
}

/// One of a user's calls in flight.
pub(crate) struct Turn(InFlight, String);

impl Rates {
    pub(super) fn new(rate: NonZeroU32) -> Self {
        let limiter = |rate| RateLimiter::keyed(Quota::per_minute(rate));
        let users = limiter(rate);
        let job_tokens = limiter(rate.saturating_mul(USERS_PER_JOB_TOKEN));
        Self { rate, users, job_tokens, in_flight: InFlight::default(), calls: 0.into() }
    }

    pub(super) fn admit(&self, user: &str, job_token: Option<&String>) -> Result<Turn> {
        if self.calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(CALLS_BETWEEN_SWEEPS) {
            self.users.retain_recent();
        }
        let user = user.to_owned();
        let now = self.users.clock().now();
        let limited = |cause: String| Kind::Busy.because(cause).with_reason(reason::RATE_LIMITED);
        // The user's own limit comes first, so that one user's refused calls cost the others
        // nothing.
        self.users.check_key(&user).map_err(|until| {
            let cause = format!("{user} is past the limit of {} calls a minute", self.rate);
            limited(cause).retry_after(until.wait_time_from(now))
        })?;
        job_token.map_or(Ok(()), |token| self.job_tokens.check_key(token)).map_err(|until| {
            limited("the job token is past its limit of calls a minute".into())
                .retry_after(until.wait_time_from(now))
        })?;
        let mut in_flight = self.in_flight.lock();
        match in_flight.entry(user.clone()).or_default() {
            &mut MAX_AT_ONCE => {
                return Err(limited(format!("{user} has {MAX_AT_ONCE} calls in flight already")));
            }
            count => *count += 1,
        }
        Ok(Turn(Arc::clone(&self.in_flight), user))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut in_flight = self.0.lock();
        match in_flight.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(in_flight.remove(&self.1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_has_only_so_many_calls_in_flight() {
        let rates = Rates::new(NonZeroU32::new(1000).unwrap());
        let mut turns: Vec<_> =
            (0..MAX_AT_ONCE).map(|_| rates.admit("ada", None).unwrap()).collect();
        assert!(rates.admit("ada", None).is_err() && rates.admit("bo", None).is_ok());
        turns.pop();
        assert!(rates.admit("ada", None).is_ok());
    }

    #[test]
    fn made_up_names_do_not_escape_the_limit_of_their_job_token() {
        let rates = Rates::new(NonZeroU32::MIN);
        let token = "jobs".to_owned();
        let admitted = (0..1000)
            .take_while(|user| rates.admit(&user.to_string(), Some(&token)).is_ok())
            .count();
        assert!((50..100).contains(&admitted), "{admitted}");
    }
}
