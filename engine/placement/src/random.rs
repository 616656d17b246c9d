//! The SplitMix64 generator (Steele, Lea and Flood, OOPSLA 2014).

/// SplitMix64. Its stream is part of what a seed means, so it is fixed here and not left to a
/// crate's next version.
#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// An independent stream for one part of the work. It does not depend on when, or on which
    /// thread, that runs.
    pub(crate) fn fork(&self, part: usize) -> Self {
        Self(Self(self.0 ^ (part as u64 + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93)).bits())
    }

    /// An independent stream for the next step of the work.
    pub(crate) fn split(&mut self) -> Self {
        Self(self.bits())
    }

    #[inline(always)]
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    #[inline(always)]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (((self.bits() >> 32) * bound as u64) >> 32) as usize
    }

    /// Uniform in (0, 1).
    pub(crate) fn unit(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for end in (1..items.len()).rev() {
            items.swap(end, self.below(end + 1));
        }
    }
}
