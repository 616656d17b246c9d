//! The extents of a grid with a given number of ranks.

use std::cmp::Reverse;

use crate::lattice::divisors;

/// Visits each way to write `left` as a product that fills `extents`, largest factor first.
fn factorings(left: u32, extents: &mut [u32], done: usize, visit: &mut impl FnMut(&[u32])) {
    if left == 1 {
        extents[done..].fill(1);
        return visit(extents);
    }
    let open = (extents.len() - done) as u32;
    let largest = if done == 0 { left } else { extents[done - 1] };
    let can_fill = |&factor: &u32| factor <= largest && factor.saturating_pow(open) >= left;
    for factor in divisors(left).into_iter().filter(can_fill) {
        extents[done] = factor;
        factorings(left / factor, extents, done + 1, visit);
    }
}

/// Of equally good ones, that whose largest and smallest extents are closest.
fn best(ranks: u32, axes: usize, fault: impl Fn(&[u32]) -> u64) -> Vec<u32> {
    let mut best: Option<(u64, u32, Vec<u32>)> = None;
    factorings(ranks, &mut vec![1; axes], 0, &mut |extents| {
        let own = (fault(extents), extents[0] - extents[axes - 1], extents.to_vec());
        if best.as_ref().is_none_or(|best| own < *best) {
            best = Some(own);
        }
    });
    best.expect("one axis can take all the ranks").2
}

/// How `MPI_Dims_create` divides ranks among axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    /// As close to each other as can be, which the standard asks for and MPICH does.
    Even,
    /// Each prime factor, from the largest down, goes to the shortest axis.
    OpenMpi,
}

impl Division {
    /// Largest first. Both numbers are at least 1.
    pub fn extents(self, ranks: u32, axes: usize) -> Vec<u32> {
        if self == Self::Even {
            return best(ranks, axes, |_| 0);
        }
        let mut extents = vec![1; axes];
        let mut left = ranks;
        for prime in divisors(ranks).into_iter().rev().filter(|&own| divisors(own).len() == 2) {
            while left.is_multiple_of(prime) {
                left /= prime;
                extents[axes - 1] *= prime;
                extents.sort_by_key(|&extent| Reverse(extent));
            }
        }
        extents
    }
}

/// What a program that chose `known` may choose for another number of ranks: those of
/// `MPI_Dims_create` if those are, or else the same proportions. The longest axis stays the longest.
pub(crate) fn extents_like(known: &[u32], ranks: u32, division: Division) -> Vec<u32> {
    let mut longest_first: Vec<usize> = (0..known.len()).collect();
    if known[0] < known[known.len() - 1] {
        longest_first.reverse();
    }
    longest_first.sort_by_key(|&axis| Reverse(known[axis]));
    let sorted: Vec<u32> = longest_first.iter().map(|&axis| known[axis]).collect();
    let is_balanced = sorted == division.extents(known.iter().product(), known.len());
    let distortion = |extents: &[u32]| {
        let change = |(&new, &old): (&u32, &u32)| (f64::from(new) / f64::from(old)).ln().powi(2);
        (1e6 * extents.iter().zip(&sorted).map(change).sum::<f64>()).round() as u64
    };
    let found = match is_balanced {
        true => division.extents(ranks, known.len()),
        false => best(ranks, known.len(), distortion),
    };
    let mut extents = vec![0; known.len()];
    for (axis, extent) in longest_first.into_iter().zip(found) {
        extents[axis] = extent;
    }
    extents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balanced_extents_are_those_of_mpi_dims_create() {
        assert_eq!(Division::Even.extents(6, 2), [3, 2]);
        assert_eq!(Division::Even.extents(7, 2), [7, 1]);
        assert_eq!(Division::Even.extents(72, 2), [9, 8]);
        assert_eq!(Division::OpenMpi.extents(72, 2), [12, 6]);
        assert_eq!(Division::OpenMpi.extents(1152, 2), [48, 24]);
        assert_eq!(Division::OpenMpi.extents(96, 3), [6, 4, 4]);
        assert_eq!(Division::Even.extents(1024, 3), [16, 8, 8]);
        assert_eq!(Division::Even.extents(1, 3), [1, 1, 1]);
        assert_eq!(Division::Even.extents(3_603_600, 32).iter().product::<u32>(), 3_603_600);
    }

    #[test]
    fn another_size_keeps_the_order_and_the_proportions() {
        let extents_like = |known: &[u32], ranks| extents_like(known, ranks, Division::Even);
        assert_eq!(extents_like(&[8, 8, 8], 1024), [16, 8, 8]);
        assert_eq!(extents_like(&[2, 4, 4], 128), [4, 4, 8]);
        assert_eq!(extents_like(&[2, 2, 1], 64), [4, 4, 4]);
        assert_eq!(extents_like(&[2, 16], 128), [4, 32]);
    }
}
