//! The random numbers behind jitter and synthetic traffic.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use rand_mt::Mt;

const BATCH: usize = 256;

/// MT19937.
pub(crate) struct Random {
    generator: Mt,
    /// Every hop needs two logarithms. Taken in batches, they use vector instructions.
    logarithms: [f64; BATCH],
    used: usize,
}

impl Random {
    pub(crate) fn new(seed: u64, stream: u32) -> Self {
        Self {
            generator: Mt::new_with_key([seed as u32, (seed >> 32) as u32, stream]),
            logarithms: [0.0; BATCH],
            used: BATCH,
        }
    }

    /// In (0, 1].
    #[inline]
    pub(crate) fn unit(&mut self) -> f64 {
        (f64::from(self.generator.next_u32()) + 1.0) / 2f64.powi(32)
    }

    #[inline]
    pub(crate) fn exponential(&mut self, mean: f64) -> f64 {
        if self.used >= BATCH {
            self.refill();
        }
        self.used += 1;
        -mean * self.logarithms[self.used - 1]
    }

    #[cold]
    fn refill(&mut self) {
        let units: [f64; BATCH] = std::array::from_fn(|_| self.unit());
        self.logarithms = units.map(ln);
        self.used = 0;
    }

    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        ((u128::from(self.generator.next_u64()) * u128::from(bound)) >> 64) as u32
    }
}

/// Of a normal positive number, to ten digits. Unlike the C library's, it has no branch and is the
/// same on every system, as a seed's run must be.
#[inline]
fn ln(number: f64) -> f64 {
    // The number is 2^power times something within a factor of the root of 2 from 1.
    let power = (number.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let near_one = f64::from_bits(number.to_bits().wrapping_sub((i64::from(power) << 52) as u64));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let series = [9.0, 7.0, 5.0, 3.0, 1.0]
        .iter()
        .fold(2.0 / 11.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd);
    f64::from(power) * LN_2 + ratio * series
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_logarithm_is_right_to_ten_digits() {
        let mut random = super::Random::new(1, 0);
        for unit in (0..10_000).map(|_| random.unit()).chain([1.0, 0.5, 2f64.powi(-32)]) {
            assert!((super::ln(unit) - unit.ln()).abs() <= 1e-10 * unit.ln().abs(), "{unit}");
        }
    }
}
