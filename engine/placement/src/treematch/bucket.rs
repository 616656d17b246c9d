//! TreeMatch's bucket grouping (Jeannot, Mercier and Tessier, IEEE TPDS 25(4), 2014), on sparse
//! input.
//!
//! Pairs are taken from the heaviest down, ties from the highest ranks down. A pair of free ranks
//! opens a group while more are wanted, and a pair with one free rank adds it to the other's group
//! while that is not full.

use std::collections::BinaryHeap;

use rand_mt::Mt;

use super::matrix::Matrix;

const FREE: u32 = u32::MAX;

/// Cuts the matrix's ranks, padded with silent ones to a multiple of `arity`, into groups. They
/// come in the order of their opening, with members in the order of joining. Only the upper
/// triangle counts.
///
/// The generator picks the pivots between buckets, which changes the speed and never the result.
pub(super) fn group(matrix: &Matrix, arity: usize, generator: &mut Mt) -> Vec<u32> {
    let ranks = matrix.order().next_multiple_of(arity);
    let mut groups = Groups::new(ranks, arity);
    let mut ceiling = f64::INFINITY;
    let mut bucket = Vec::new();
    for floor in pivots(matrix, ranks, generator).into_iter().chain([0.0]) {
        if floor >= ceiling {
            continue;
        }
        // A bucket is gathered and sorted only when it is reached, and by then most ranks' groups
        // are full.
        bucket.clear();
        for i in (0..matrix.order() as u32).filter(|&i| !groups.is_full(i)) {
            let wanted = |&(j, weight): &(u32, f64)| {
                weight > floor && weight <= ceiling && !groups.is_full(j)
            };
            bucket.extend(
                matrix.upper_row(i).filter(wanted).map(|(j, weight)| (weight.to_bits(), i, j)),
            );
        }
        bucket.sort_unstable();
        bucket.iter().rev().for_each(|&(_, i, j)| groups.offer(i, j));
        ceiling = floor;
    }
    groups.offer_silent_pairs();
    groups.members
}

/// Falling weights. A pair's bucket is the number of pivots that are at least its weight.
fn pivots(matrix: &Matrix, ranks: usize, generator: &mut Mt) -> Vec<f64> {
    let n = ranks as u32;
    if n < 3 {
        return Vec::new();
    }
    let buckets = 1usize << (n.ilog2() + 1).ilog2();
    let mut draw = || {
        let i = generator.next_u32() % (n - 2) + 1;
        let j = if i == n - 2 { n - 1 } else { generator.next_u32() % (n - i - 2) + i + 1 };
        matrix.weight(i, j)
    };
    let mut samples: Vec<f64> = (0..buckets * buckets).map(|_| draw()).collect();
    samples.sort_by(|a, b| b.total_cmp(a));
    (0..buckets - 1).map(|pivot| samples[((1 << pivot) - 1).min(samples.len() - 1)]).collect()
}

struct Groups {
    arity: usize,
    /// `arity` places for each group.
    members: Vec<u32>,
    /// Of the groups opened so far.
    sizes: Vec<usize>,
    group_of: Vec<u32>,
}

impl Groups {
    fn new(ranks: usize, arity: usize) -> Self {
        Self { arity, members: vec![FREE; ranks], sizes: Vec::new(), group_of: vec![FREE; ranks] }
    }

    fn is_free(&self, rank: u32) -> bool {
        self.group_of[rank as usize] == FREE
    }

    fn is_full(&self, rank: u32) -> bool {
        self.sizes.get(self.group_of[rank as usize] as usize) == Some(&self.arity)
    }

    fn can_open(&self) -> bool {
        self.sizes.len() * self.arity < self.members.len()
    }

    fn offer(&mut self, i: u32, j: u32) {
        match (self.is_free(i), self.is_free(j)) {
            (true, true) if self.can_open() => {
                self.sizes.push(0);
                self.join(i, self.sizes.len() as u32 - 1);
                self.join(j, self.sizes.len() as u32 - 1);
            }
            (true, false) if !self.is_full(j) => self.join(i, self.group_of[j as usize]),
            (false, true) if !self.is_full(i) => self.join(j, self.group_of[i as usize]),
            _ => {}
        }
    }

    fn join(&mut self, rank: u32, group: u32) {
        let size = &mut self.sizes[group as usize];
        self.members[group as usize * self.arity + *size] = rank;
        *size += 1;
        self.group_of[rank as usize] = group;
    }

    /// Goes through the pairs of weight zero without listing them: for each `i` from the top, only
    /// the highest free rank and the highest member of a group that is not full can act. Pairs
    /// already seen cannot, so need no exclusion.
    fn offer_silent_pairs(&mut self) {
        let mut free = Vec::new();
        let mut not_full = BinaryHeap::new();
        let mut taken = 0;
        for i in (0..self.members.len() as u32).rev() {
            while !self.is_full(i) {
                while not_full.peek().is_some_and(|&member| self.is_full(member)) {
                    not_full.pop();
                }
                let can_take_free = !self.is_free(i) || self.can_open();
                let highest_free = if can_take_free { free.get(taken).copied() } else { None };
                let highest_member = if self.is_free(i) { not_full.peek().copied() } else { None };
                let Some(j) = highest_free.max(highest_member) else { break };
                self.offer(i, j);
                if Some(j) == highest_free {
                    taken += 1;
                    not_full.push(j);
                }
            }
            if self.is_free(i) {
                free.push(i);
            } else if !self.is_full(i) {
                not_full.push(i);
            }
        }
    }
}

#[cfg(test)]
#[path = "vectors.rs"]
mod vectors;
