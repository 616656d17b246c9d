//! Chooses along the sizes of one collective and communicator size.

use std::collections::{BTreeMap, BTreeSet};

use super::samples::Samples;
use super::{Gain, Options, single_timings};
use crate::{Choice, Collective, Family, Param};

/// A benchmark that starts at this many bytes has left out nothing smaller that matters.
const ONE_ELEMENT: i64 = 16;

/// The timings at one size.
pub(super) type Point<'a> = BTreeMap<&'a Choice, Samples>;

pub(super) struct Row<'a> {
    /// By size; each has a timing of the baseline.
    points: Vec<(i64, &'a Point<'a>)>,
    baseline: &'a Choice,
    least_gain: f64,
}

impl<'a> Row<'a> {
    /// `None` if the baseline was not timed.
    pub(super) fn new(
        points: &'a BTreeMap<i64, Point>,
        baseline: &'a Choice,
        least_gain: f64,
    ) -> Option<Self> {
        let compared = points.iter().filter(|(_, point)| point.contains_key(baseline));
        let points: Vec<_> = compared.map(|(&size, point)| (size, point)).collect();
        (!points.is_empty()).then_some(Self { points, baseline, least_gain })
    }

    /// The algorithms that were timed at some of the baseline's sizes and not at others.
    pub(super) fn patchy(&self) -> BTreeSet<&'a Choice> {
        let all: BTreeSet<_> =
            self.points.iter().flat_map(|(_, point)| point.keys().copied()).collect();
        all.into_iter()
            .filter(|choice| self.points.iter().any(|(_, point)| !point.contains_key(choice)))
            .collect()
    }

    /// With no `axis`, one algorithm serves every size.
    pub(super) fn plan(
        &self,
        collective: Collective,
        comm_size: i64,
        axis: Option<Param>,
        options: &Options,
    ) -> Gain {
        let is_noise_known = self.is_noise_known();
        let chosen = match axis {
            Some(_) if is_noise_known => self.by_size(),
            Some(_) => single_timings::choose(&self.points, self.baseline, self.least_gain),
            None => vec![self.for_all_sizes(); self.points.len()],
        };
        let pairs = || self.points.iter().zip(&chosen);
        let speedups =
            pairs().map(|((_, point), choice)| point[self.baseline].mean() / point[choice].mean());
        let mut steps: Vec<_> =
            pairs().map(|(&(size, _), &choice)| (size, choice.clone())).collect();
        let first_block = steps[0].0
            / if axis.is_some_and(|axis| collective.canonical(axis) == Param::DataSize) {
                1
            } else {
                comm_size
            };
        if axis.is_some() && !options.extrapolate && first_block > ONE_ELEMENT {
            steps.insert(0, (0, options.library.default_choice()));
        }
        steps[0].0 = 0;
        if axis.is_some() && !options.extrapolate {
            steps.push((
                self.points[self.points.len() - 1].0.saturating_mul(2).max(1),
                options.library.default_choice(),
            ));
        }
        // MPICH holds a threshold in 32 bits.
        if options.library.family() == Family::Mpich
            && let Some(beyond) = steps.iter().position(|(from, _)| *from > 1 << 31)
        {
            steps.truncate(beyond);
        }
        steps.dedup_by(|later, earlier| later.1 == earlier.1);
        Gain {
            collective,
            comm_size,
            sizes: chosen.len(),
            changed: chosen.iter().filter(|&&choice| choice != self.baseline).count(),
            mean_speedup: (speedups.clone().map(f64::ln).sum::<f64>() / chosen.len() as f64).exp(),
            best_speedup: speedups.fold(0.0, f64::max),
            is_noise_known,
            steps,
            param: axis.unwrap_or(Param::DataSize),
        }
    }

    /// Whether every comparison with the baseline has repeats.
    fn is_noise_known(&self) -> bool {
        self.points.iter().all(|(_, point)| {
            let mut others = point.iter().filter(|&(&choice, _)| choice != self.baseline);
            others.all(|(_, times)| times.shows_noise_with(&point[self.baseline]))
        })
    }

    /// Those that clearly beat the baseline and do not clearly lose to the quickest of them, or
    /// else the baseline.
    fn acceptable(&self, point: &'a Point) -> Vec<&'a Choice> {
        let winners = || {
            point.iter().filter(|(_, times)| times.beats(&point[self.baseline], self.least_gain))
        };
        let Some((_, best)) =
            winners().min_by(|one, other| one.1.mean().total_cmp(&other.1.mean()))
        else {
            return vec![self.baseline];
        };
        winners()
            .filter(|(_, times)| !best.beats(times, self.least_gain))
            .map(|(&choice, _)| choice)
            .collect()
    }

    /// Each step runs on for as long as one algorithm stays acceptable, which gives the fewest
    /// steps.
    fn by_size(&self) -> Vec<&'a Choice> {
        let acceptable: Vec<_> =
            self.points.iter().map(|(_, point)| self.acceptable(point)).collect();
        let mut chosen = Vec::new();
        while let Some(first) = acceptable.get(chosen.len()) {
            let start = chosen.len();
            let reach = |choice: &Choice| {
                acceptable[start..].iter().take_while(|all| all.contains(&choice)).count()
            };
            let length =
                first.iter().map(|choice| reach(choice)).max().expect("something is acceptable");
            let lasting = first.iter().copied().filter(|choice| reach(choice) == length);
            chosen.resize(
                start + length,
                quickest(lasting, &self.points[start..start + length]).expect("one lasts"),
            );
        }
        chosen
    }

    /// One that clearly wins overall and at some size, and clearly loses at none.
    fn for_all_sizes(&self) -> &'a Choice {
        let points = || self.points.iter().map(|(_, point)| (point, &point[self.baseline]));
        let enough = log_time(self.baseline, &self.points)
            + self.points.len() as f64 * (1.0 - self.least_gain).ln();
        let is_better = |choice: &&Choice| {
            points().all(|(point, base)| {
                point.get(choice).is_some_and(|times| !base.beats(times, self.least_gain))
            }) && points().any(|(point, base)| point[choice].beats(base, self.least_gain))
                && log_time(choice, &self.points) < enough
        };
        quickest(self.points[0].1.keys().copied().filter(is_better), &self.points)
            .unwrap_or(self.baseline)
    }
}

/// Every size counts alike, however long it takes.
fn log_time(choice: &Choice, points: &[(i64, &Point)]) -> f64 {
    points.iter().map(|(_, point)| point[choice].mean().ln()).sum()
}

fn quickest<'a>(
    choices: impl Iterator<Item = &'a Choice>,
    points: &[(i64, &Point)],
) -> Option<&'a Choice> {
    choices.min_by(|one, other| log_time(one, points).total_cmp(&log_time(other, points)))
}
