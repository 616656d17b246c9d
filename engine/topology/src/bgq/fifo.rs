//! The injection FIFO that a Blue Gene/Q message takes.

use super::{Coords, LETTERS, checked, dimensions};
use crate::{Dimension, Error, Network};

/// The hardware holds a coordinate in six bits, and E in one.
const WIDEST: [u32; 6] = [64, 64, 64, 64, 2, 64];
const E: usize = 4;

/// An injection FIFO, numbered from the highest bit of its mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fifo(u8);

impl Fifo {
    const NAMES: [&str; 12] =
        ["A-", "A+", "B-", "B+", "C-", "C+", "D-", "D+", "E-", "E+", "LOCAL0", "LOCAL1"];

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::NAMES.len() as u8).map(Self)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }

    pub fn mask(self) -> u32 {
        0x8000 >> self.0
    }
}

/// For A to E: a message goes the other way round to a coordinate above `plus`, or below `minus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutoffs {
    pub plus: [u32; 5],
    pub minus: [u32; 5],
}

impl Cutoffs {
    pub fn new(plus: &[u32], minus: &[u32]) -> Result<Self, Error> {
        let side = |name: &str, given| {
            checked(given, &[64; 5], &['A', 'B', 'C', 'D', 'E'])
                .copied()
                .map_err(|cause| Error(format!("in the {name} cutoffs, {cause}")))
        };
        Ok(Self { plus: side("plus", plus)?, minus: side("minus", minus)? })
    }
}

/// Chooses FIFOs as the driver does. That is not always the shortest way, so a FIFO is no route.
#[derive(Clone, Debug)]
pub struct FifoRouter {
    dimensions: [Dimension; 5],
    extents: [u32; 6],
    /// The firmware's if absent.
    cutoffs: Option<Cutoffs>,
}

impl FifoRouter {
    pub fn new(network: &Network, cutoffs: Option<Cutoffs>) -> Result<Self, Error> {
        let dimensions = dimensions(network)?;
        let extents: [u32; 6] =
            std::array::from_fn(|at| dimensions.get(at).map_or(WIDEST[at], |one| one.extent));
        if let Some(at) = (0..5).find(|&at| extents[at] > WIDEST[at]) {
            let letter = LETTERS[at];
            let extent = extents[at];
            let most = WIDEST[at];
            return Err(Error(format!(
                "the machine's {letter} is {extent} long, and Blue Gene/Q can address only {most}"
            )));
        }
        Ok(Self { dimensions, extents, cutoffs })
    }

    #[inline]
    pub fn check<'a>(&self, coords: &'a [u32]) -> Result<&'a Coords, Error> {
        checked(coords, &self.extents, &LETTERS)
    }

    /// Those in force on a node.
    pub fn cutoffs(&self, local: &Coords) -> Cutoffs {
        let pairs: [_; 5] = std::array::from_fn(|at| self.cutoff(local, at));
        Cutoffs { plus: pairs.map(|(plus, _)| plus), minus: pairs.map(|(_, minus)| minus) }
    }

    #[inline]
    fn cutoff(&self, local: &Coords, at: usize) -> (u32, u32) {
        let Dimension { extent, wraps } = self.dimensions[at];
        match &self.cutoffs {
            Some(Cutoffs { plus, minus }) => (plus[at], minus[at]),
            None if !wraps => (extent - 1, 0),
            None => {
                // Half the nodes send each way to the far side of a ring.
                let far = extent / 2;
                let near = (extent / 2).saturating_sub(1);
                let (up, down) = if local[..5].iter().sum::<u32>().is_multiple_of(2) {
                    (far, near)
                } else {
                    (near, far)
                };
                ((local[at] + up).min(extent - 1), local[at].saturating_sub(down))
            }
        }
    }

    /// Both come from [`Self::check`].
    #[inline]
    pub fn fifo(&self, local: &Coords, remote: &Coords) -> Fifo {
        let differing =
            (0..5).fold(0u32, |bits, at| bits | u32::from(local[at] != remote[at]) << at);
        let at = differing.trailing_zeros() as usize;
        let is_odd = remote[5] % 2 == 1;
        let plus = match at {
            E => is_odd,
            5.. => return Fifo(if is_odd { 10 } else { 11 }),
            _ if differing.count_ones() > 1 || !self.dimensions[at].wraps => remote[at] > local[at],
            _ if remote[at] > local[at] => remote[at] <= self.cutoff(local, at).0,
            _ => remote[at] < self.cutoff(local, at).1,
        };
        Fifo(2 * at as u8 + u8::from(plus))
    }
}
