//! What timed runs in the default order and placed say of a placement.

use std::ops::Range;

use rankwise_proto::v1;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::{Error, invalid};

pub const MAX_ROUNDS: usize = 1000;
pub(crate) const USUAL_CONFIDENCE: f64 = 0.95;
/// Of the default time. Two ways of launching a short job can differ by this much.
const LEAST_DIFFERENCE: f64 = 0.01;
/// Longer than any job, and small enough to be squared.
const MAX_SECONDS: f64 = 1e9;

/// Checks a comparison's times, and derives its other figures from them.
pub fn compare(given: v1::Comparison) -> Result<v1::Comparison, Error> {
    let confidence = given.confidence.unwrap_or(USUAL_CONFIDENCE);
    if !(confidence > 0.5 && confidence < 1.0) {
        return Err(invalid(format!("the confidence is {confidence}; give one such as 0.95")));
    }
    let run_time = given.run_time.ok_or_else(|| invalid("the comparison has no `run_time`"))?;
    Ok(v1::Comparison {
        confidence: Some(confidence),
        run_time: Some(paired(run_time, confidence)?),
        mpi_time: given.mpi_time.map(|times| paired(times, confidence)).transpose()?,
        ..given
    })
}

/// The two runs of a round share the cluster's state, so the rounds' differences vary less than the
/// times do.
fn paired(times: v1::PairedTimes, confidence: f64) -> Result<v1::PairedTimes, Error> {
    let v1::PairedTimes { default_seconds, placed_seconds, .. } = times;
    let rounds = default_seconds.len();
    if rounds != placed_seconds.len() || !(2..=MAX_ROUNDS).contains(&rounds) {
        return Err(invalid(format!(
            "there are {rounds} default times and {} placed ones; give equally many, from 2 to \
             {MAX_ROUNDS}",
            placed_seconds.len()
        )));
    }
    let mut all = default_seconds.iter().chain(&placed_seconds);
    if let Some(wrong) = all.find(|seconds| !(0.0..MAX_SECONDS).contains(*seconds)) {
        return Err(invalid(format!("{wrong:e} seconds is no time of a run")));
    }
    let differences: Vec<f64> =
        placed_seconds.iter().zip(&default_seconds).map(|(own, usual)| own - usual).collect();
    let difference = differences.iter().mean();
    let standard_error = differences.std_dev() / (rounds as f64).sqrt();
    let margin = margin(standard_error, (rounds - 1) as f64, confidence);
    let default_mean = default_seconds.iter().mean();
    let verdict = verdict(difference - margin..difference + margin, default_mean);
    Ok(v1::PairedTimes {
        default_mean,
        placed_mean: placed_seconds.iter().mean(),
        default_seconds,
        placed_seconds,
        difference,
        difference_low: difference - margin,
        difference_high: difference + margin,
        verdict: verdict.into(),
    })
}

/// Half the width of a confidence interval, by Student's t.
pub(crate) fn margin(standard_error: f64, degrees_of_freedom: f64, confidence: f64) -> f64 {
    let student = StudentsT::new(0.0, 1.0, degrees_of_freedom.max(1.0)).expect("all are positive");
    student.inverse_cdf(0.5 + confidence / 2.0) * standard_error
}

/// `difference` is the interval of the placed time minus the default one.
pub(crate) fn verdict(difference: Range<f64>, default_time: f64) -> &'static str {
    let least = LEAST_DIFFERENCE * default_time;
    match difference {
        _ if difference.end < -least => "faster",
        _ if difference.start > least => "slower",
        _ => "unclear",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(default: &[f64], placed: &[f64]) -> Result<v1::PairedTimes, Error> {
        let given = v1::PairedTimes {
            default_seconds: default.into(),
            placed_seconds: placed.into(),
            ..Default::default()
        };
        paired(given, USUAL_CONFIDENCE)
    }

    #[test]
    fn a_difference_counts_only_if_its_interval_is_clear_of_zero() {
        // The differences are -1, -2 and -3, and t is 4.303 for two degrees of freedom.
        let wide = times(&[10.0, 20.0, 30.0], &[9.0, 18.0, 27.0]).unwrap();
        assert_eq!((wide.difference, &wide.verdict[..]), (-2.0, "unclear"));
        assert!((wide.difference_high - (4.3027 / 3f64.sqrt() - 2.0)).abs() < 1e-3, "{wide:?}");
        assert_eq!(times(&[10.0, 20.0, 30.0], &[8.0, 18.1, 27.9]).unwrap().verdict, "faster");
        assert_eq!(times(&[8.0, 18.1, 27.9], &[10.0, 20.0, 30.0]).unwrap().verdict, "slower");
        assert_eq!(times(&[5.0, 5.0], &[5.04, 5.04]).unwrap().verdict, "unclear");
        for placed in [&[1.0][..], &[1.0, f64::NAN], &[1.0, -1.0], &[1.0, f64::MAX]] {
            assert!(times(&[1.0, 1.0], placed).is_err(), "{placed:?}");
        }
    }
}
