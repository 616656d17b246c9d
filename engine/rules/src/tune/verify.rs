//! Compares fresh runs under a rule set with runs under no rules.

use std::collections::BTreeMap;

use super::samples::Samples;
use super::{Size, Timing};
use crate::{Collective, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Faster,
    Slower,
    /// The difference is within the noise, or below the least gain.
    Unclear,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The time with no rules over that with them.
    pub speedup: f64,
    pub verdict: Verdict,
}

/// How the rules do for one collective and communicator size.
#[derive(Clone, Debug)]
pub struct Verified {
    pub collective: Collective,
    pub comm_size: i64,
    /// Of each run's geometric mean over the sizes.
    pub overall: Comparison,
    /// By the bytes in one rank's block.
    pub by_size: Vec<(i64, Comparison)>,
}

/// By size: the times of the runs with the rules, and of those without.
type Times = BTreeMap<i64, [Samples; 2]>;

/// Each list has the timings of several runs, one run after the other.
pub fn verify(
    with: &[Timing],
    without: &[Timing],
    least_gain: f64,
) -> Result<Vec<Verified>, Error> {
    let mut all: BTreeMap<(Collective, i64), Times> = BTreeMap::new();
    for (side, timings) in [with, without].into_iter().enumerate() {
        for &Timing { collective, comm_size, size, microseconds, .. } in timings {
            let Some(time) = microseconds else {
                let rules = ["the rules", "no rules"][side];
                return Err(Error(format!("{collective} gave wrong data with {rules}")));
            };
            let bytes = match size {
                Size::Block(bytes) => bytes,
                Size::Key(key) => collective.data_size(comm_size, key),
            };
            if comm_size >= 2 && (bytes > 0 || collective.stem() == "barrier") {
                let times = all.entry((collective, comm_size)).or_default();
                times.entry(bytes).or_default()[side].0.push(time);
            }
        }
    }
    let mut verified = Vec::new();
    for ((collective, comm_size), mut times) in all {
        times.retain(|_, sides| sides.iter().all(|side| side.0.len() >= 2));
        if times.is_empty() {
            continue;
        }
        let overall = compare(&[0, 1].map(|side| mean_of_each_run(&times, side)), least_gain);
        let by_size = times.iter().map(|(&bytes, own)| (bytes, compare(own, least_gain))).collect();
        verified.push(Verified { collective, comm_size, overall, by_size });
    }
    if verified.is_empty() {
        return Err(Error("no collective was timed twice both with the rules and without".into()));
    }
    Ok(verified)
}

fn mean_of_each_run(times: &Times, side: usize) -> Samples {
    let runs = times.values().map(|sides| sides[side].0.len()).min().unwrap_or(0);
    let mean = |run: usize| {
        let logs = times.values().map(|sides| Samples(vec![sides[side].0[run]]).mean().ln());
        (logs.sum::<f64>() / times.len() as f64).exp()
    };
    Samples((0..runs).map(mean).collect())
}

fn compare([with, without]: &[Samples; 2], least_gain: f64) -> Comparison {
    let verdict = if with.beats(without, least_gain) {
        Verdict::Faster
    } else if without.beats(with, least_gain) {
        Verdict::Slower
    } else {
        Verdict::Unclear
    };
    Comparison { speedup: without.mean() / with.mean(), verdict }
}
