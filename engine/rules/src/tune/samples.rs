//! Repeated timings of one thing, and whether one such thing is really quicker than another.

/// Benchmarks print times to this many microseconds.
const RESOLUTION: f64 = 0.01;
/// Student's t at 97.5%, for 1 to 10 degrees of freedom.
const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

#[derive(Clone, Debug, Default)]
pub(super) struct Samples(pub(super) Vec<f64>);

impl Samples {
    pub(super) fn mean(&self) -> f64 {
        (self.0.iter().sum::<f64>() / self.0.len() as f64).max(RESOLUTION)
    }

    fn squares(&self) -> f64 {
        let mean = self.mean();
        self.0.iter().map(|time| (time - mean).powi(2)).sum()
    }

    /// Whether the two have a repeat between them, from which the noise can be judged.
    pub(super) fn shows_noise_with(&self, other: &Self) -> bool {
        self.0.len() + other.0.len() > 2
    }

    /// Whether it is quicker by more than the scatter of both explains, and by more than the share
    /// `least_gain`.
    pub(super) fn beats(&self, other: &Self, least_gain: f64) -> bool {
        let own = self.0.len();
        let others = other.0.len();
        let scatter = match own + others - 2 {
            0 => 0.0,
            freedom => {
                let variance = (self.squares() + other.squares()) / freedom as f64;
                T.get(freedom - 1).unwrap_or(&2.1)
                    * (variance * (1.0 / own as f64 + 1.0 / others as f64)).sqrt()
            }
        };
        other.mean() - self.mean() > scatter.max(least_gain * other.mean()).max(1.5 * RESOLUTION)
    }
}
