//! What the run times of placed steps show beside those of steps in the default order.
//!
//! A program's inputs change its run time by factors, so the times are compared as logarithms.

use rankwise_proto::v1;

use super::Treatment;
use crate::comparison::{margin, verdict};

/// The question is asked again after every step, which would let a usual level find a loss by chance.
const CONFIDENCE_OF_A_LOSS: f64 = 0.99;
const LEAST_STEPS_FOR_A_LOSS: f64 = 3.0;
/// Keeps the logarithm finite.
const SHORTEST_SECONDS: f64 = 1e-3;

/// Sums over the logarithms of run times.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogTimes {
    pub count: f64,
    pub sum: f64,
    pub squares: f64,
}

impl LogTimes {
    /// Of one step. It is empty unless the hook treated the step, and the step ended well.
    pub fn of(step: &v1::Step) -> Self {
        if step.asked || step.exit_status != Some(0) {
            return Self::default();
        }
        let log = step.run_seconds.max(SHORTEST_SECONDS).ln();
        Self { count: 1.0, sum: log, squares: log * log }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }

    fn mean(self) -> f64 {
        self.sum / self.count
    }

    fn variance_of_mean(self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0) / self.count
    }
}

/// The steps of one program on one number of nodes.
#[derive(Clone, Copy, Default)]
pub(super) struct Experiment {
    pub(super) placed: LogTimes,
    pub(super) control: LogTimes,
    /// Of the steps in `placed`.
    pub(super) node_hours: f64,
}

/// The mean of the experiments' results by their node-hours. `None` if none has enough steps.
pub(super) fn measured(experiments: &[Experiment], confidence: f64) -> Option<v1::MeasuredSaving> {
    let has_enough = |own: &&Experiment| {
        own.placed.count >= 2.0 && own.control.count >= 2.0 && own.node_hours > 0.0
    };
    let experiments: Vec<&Experiment> = experiments.iter().filter(has_enough).collect();
    let total = |part: fn(&Experiment) -> f64| experiments.iter().map(|own| part(own)).sum::<f64>();
    let node_hours = Some(total(|own| own.node_hours)).filter(|&hours| hours > 0.0)?;
    let log_ratio =
        total(|own| own.node_hours * (own.placed.mean() - own.control.mean())) / node_hours;

    // The degrees of freedom are Welch's and Satterthwaite's.
    let mut variance = 0.0;
    let mut divisor = 0.0;
    for own in &experiments {
        for times in [own.placed, own.control] {
            let part = (own.node_hours / node_hours).powi(2) * times.variance_of_mean();
            variance += part;
            divisor += part * part / (times.count - 1.0);
        }
    }
    let freedom = if divisor > 0.0 { variance * variance / divisor } else { 1.0 };
    let margin = margin(variance.sqrt(), freedom, confidence);
    let saving = |log_ratio: f64| (1.0 - log_ratio.exp()).max(f64::MIN);
    let [low, high] = [log_ratio + margin, log_ratio - margin].map(saving);
    Some(v1::MeasuredSaving {
        saving: saving(log_ratio),
        low,
        high,
        verdict: verdict(-high..-low, 1.0).into(),
        node_hours: node_hours * ((-log_ratio).exp() - 1.0),
        placed_steps: total(|own| own.placed.count),
        control_steps: total(|own| own.control.count),
    })
}

/// Whether these steps of one program on one number of nodes show that placing it loses time.
///
/// A site may have no controls, so observed steps serve too. If they mislead, a program only keeps
/// the default order.
pub fn is_slower<'a>(steps: impl Iterator<Item = &'a v1::Step> + Clone) -> bool {
    let times = |treatment: Treatment| {
        let own = steps.clone().filter(|step| step.treatment == treatment.name());
        own.map(LogTimes::of).fold(LogTimes::default(), LogTimes::plus)
    };
    let [placed, control, observed] =
        [Treatment::Placed, Treatment::Control, Treatment::Observed].map(times);
    [control, control.plus(observed)].into_iter().any(|control| {
        let experiment = Experiment { placed, control, node_hours: 1.0 };
        placed.count.min(control.count) >= LEAST_STEPS_FOR_A_LOSS
            && measured(&[experiment], CONFIDENCE_OF_A_LOSS)
                .is_some_and(|own| own.verdict == "slower")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comparison::USUAL_CONFIDENCE;

    fn steps(treatment: &str, seconds: &[f64]) -> Vec<v1::Step> {
        let step = |&run_seconds| v1::Step {
            treatment: treatment.into(),
            run_seconds,
            exit_status: Some(0),
            ..Default::default()
        };
        seconds.iter().map(step).collect()
    }

    fn experiment(placed: &[f64], control: &[f64], node_hours: f64) -> Experiment {
        let [placed, control] = [placed, control].map(|seconds| {
            steps("", seconds).iter().map(LogTimes::of).fold(LogTimes::default(), LogTimes::plus)
        });
        Experiment { placed, control, node_hours }
    }

    /// The figures are SciPy's, from `ttest_ind` on the logarithms with `equal_var=False`.
    #[test]
    fn the_interval_is_welchs() {
        let one = experiment(&[80.0, 84.0, 77.0, 81.0], &[100.0, 110.0, 95.0], 8.0);
        let found = measured(&[one], USUAL_CONFIDENCE).unwrap();
        for (own, expected) in
            [(found.saving, 0.20711), (found.low, 0.07163), (found.high, 0.32282)]
        {
            assert!((own - expected).abs() < 1e-4, "{found:?}");
        }
        assert_eq!(found.verdict, "faster");
    }

    #[test]
    fn programs_weigh_by_their_node_hours_and_only_with_controls() {
        let all = [
            experiment(&[1.0, 1.0], &[16.0, 16.0], 1.0),
            experiment(&[9.0, 9.0], &[9.0, 9.0], 3.0),
            experiment(&[1.0, 1.0], &[500.0], 100.0),
        ];
        let found = measured(&all, USUAL_CONFIDENCE).unwrap();
        assert!((found.saving - 0.5).abs() < 1e-9 && (found.node_hours - 4.0).abs() < 1e-9);
        assert!(measured(&all[2..], USUAL_CONFIDENCE).is_none());
    }

    #[test]
    fn a_loss_needs_three_steps_of_each_kind_that_ended_well() {
        let slow = steps("placed", &[12.0, 12.1, 11.9]);
        let loses =
            |placed: &[v1::Step], others: Vec<v1::Step>| is_slower(placed.iter().chain(&others));
        assert!(loses(&slow, steps("control", &[10.0, 10.1, 9.9])));
        assert!(loses(&slow, steps("observed", &[10.0, 10.1, 9.9])));
        assert!(!loses(&slow, steps("control", &[10.0, 10.0])));
        assert!(!loses(&slow, steps("control", &[5.0, 10.0, 20.0])));
        assert!(!loses(&slow, steps("recorded", &[10.0, 10.1, 9.9])));
        let failed = slow.iter().map(|step| v1::Step { exit_status: Some(1), ..step.clone() });
        assert!(!loses(&failed.collect::<Vec<_>>(), steps("control", &[10.0, 10.1, 9.9])));
    }
}
