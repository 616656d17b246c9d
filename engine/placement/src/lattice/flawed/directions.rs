//! Gives the edges of an imperfect grid their directions, from one intact rank outwards.
//!
//! Opposite sides of a square have the same direction. Where no square is left, an edge that makes
//! no square with the one before it goes straight on. Each step needs only a few ranks, so the
//! directions find their way round any flaw.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::NONE;

pub(super) const MAX_AXES: usize = 8;

/// The ranks that are next to each rank, in rising order.
pub(super) struct Neighbours {
    starts: Vec<u32>,
    ranks: Vec<u32>,
}

impl Neighbours {
    pub(super) fn new(count: u32, mut fill: impl FnMut(u32, &mut Vec<u32>)) -> Self {
        let mut all = Self { starts: vec![0], ranks: Vec::new() };
        let mut around = Vec::new();
        for rank in 0..count {
            fill(rank, &mut around);
            all.ranks.extend(&around);
            all.starts.push(all.ranks.len() as u32);
        }
        all
    }

    pub(super) fn of(&self, rank: u32) -> &[u32] {
        &self.ranks[self.starts[rank as usize] as usize..self.starts[rank as usize + 1] as usize]
    }
}

/// The ranks that make a square with `corner` and two of its neighbours, which have these neighbours.
fn far_corners<'a>(
    corner: u32,
    one: &'a [u32],
    other: &'a [u32],
) -> impl Iterator<Item = u32> + 'a {
    one.iter().copied().filter(move |rank| *rank != corner && other.contains(rank))
}

/// By direction, the neighbour of an intact rank. Direction `2 * axis` is up, and the next is down.
/// `None` unless its edges form two axes or more, of which any two span one square.
pub(super) fn cross(rank: u32, neighbours_of: impl Fn(u32) -> Vec<u32>) -> Option<Vec<u32>> {
    let own = Some(neighbours_of(rank)).filter(|own| (3..=2 * MAX_AXES).contains(&own.len()))?;
    // Listing neighbours is slow, and in traffic that is no grid the first few show that.
    let listed = vec![OnceCell::new(); own.len()];
    let further = |index: usize| listed[index].get_or_init(|| neighbours_of(own[index]));
    let mut cross = Vec::new();
    for index in 0..own.len() {
        let mut opposite = None;
        for other in (0..own.len()).filter(|&other| other != index) {
            match far_corners(rank, further(index), further(other)).count() {
                0 if opposite.is_none() => opposite = Some(other),
                1 if !further(index).contains(&own[other]) => {}
                _ => return None,
            }
        }
        if opposite.is_none_or(|other| other > index) {
            cross.extend([own[index], opposite.map_or(NONE, |other| own[other])]);
        }
    }
    (2..=MAX_AXES).contains(&(cross.len() / 2)).then_some(cross)
}

/// By rank and direction, the next rank.
pub(super) struct Directions<'a> {
    neighbours: &'a Neighbours,
    /// Ranks that belong to another grid.
    is_taken: &'a [bool],
    pub(super) count: usize,
    next: Vec<u32>,
    /// Edges whose squares are still to be completed, each as a rank and a direction.
    new_edges: Vec<(u32, usize)>,
    /// Ranks that may go straight on. Those with the fewest open directions are the surest.
    frontier: BinaryHeap<Reverse<(u8, u32)>>,
}

impl<'a> Directions<'a> {
    pub(super) fn grow(
        neighbours: &'a Neighbours,
        is_taken: &'a [bool],
        root: u32,
        cross: &[u32],
    ) -> Self {
        let count = cross.len();
        let next = vec![NONE; is_taken.len() * count];
        let mut grown = Self {
            neighbours,
            is_taken,
            count,
            next,
            new_edges: Vec::new(),
            frontier: BinaryHeap::new(),
        };
        for (direction, &other) in cross.iter().enumerate().filter(|(_, other)| **other != NONE) {
            grown.join(root, direction, other);
        }
        let mut touched = Vec::new();
        loop {
            while let Some((rank, direction)) = grown.new_edges.pop() {
                grown.complete_squares(rank, direction);
                touched.push(rank);
            }
            touched.sort_unstable();
            touched.dedup();
            for rank in touched.drain(..) {
                let open = grown.of(rank).iter().filter(|&&other| other == NONE).count();
                if count - open < neighbours.of(rank).len() {
                    grown.frontier.push(Reverse((open as u8, rank)));
                }
            }
            let Some(Reverse((_, rank))) = grown.frontier.pop() else { return grown };
            grown.go_straight_on(rank);
        }
    }

    /// By direction.
    pub(super) fn of(&self, rank: u32) -> &[u32] {
        &self.next[rank as usize * self.count..][..self.count]
    }

    fn can_join(&self, from: u32, direction: usize, to: u32) -> bool {
        self.of(from)[direction] == NONE
            && self.of(to)[direction ^ 1] == NONE
            && !self.of(from).contains(&to)
            && !self.is_taken[to as usize]
    }

    fn join(&mut self, from: u32, direction: usize, to: u32) {
        if self.can_join(from, direction, to) {
            self.next[from as usize * self.count + direction] = to;
            self.next[to as usize * self.count + (direction ^ 1)] = from;
            self.new_edges.extend([(from, direction), (to, direction ^ 1)]);
        }
    }

    fn complete_squares(&mut self, rank: u32, direction: usize) {
        let ahead = self.of(rank)[direction];
        let neighbours = self.neighbours;
        for across in (0..self.count).filter(|across| across / 2 != direction / 2) {
            let beside = self.of(rank)[across];
            if beside == NONE
                || (self.of(ahead)[across] != NONE && self.of(beside)[direction] != NONE)
            {
                continue;
            }
            let mut corners = far_corners(rank, neighbours.of(ahead), neighbours.of(beside));
            if let (Some(corner), None) = (corners.next(), corners.next()) {
                self.join(ahead, across, corner);
                self.join(beside, direction, corner);
            }
        }
    }

    /// Only if the rank has just one way to do so.
    fn go_straight_on(&mut self, rank: u32) {
        let is_straight = |direction: usize, ahead: u32| {
            let behind = self.of(rank)[direction ^ 1];
            behind != NONE
                && self.can_join(rank, direction, ahead)
                && far_corners(rank, self.neighbours.of(ahead), self.neighbours.of(behind))
                    .next()
                    .is_none()
        };
        let ways = self
            .neighbours
            .of(rank)
            .iter()
            .flat_map(|&ahead| (0..self.count).map(move |direction| (direction, ahead)));
        let mut ways = ways.filter(|&(direction, ahead)| is_straight(direction, ahead));
        if let (Some((direction, ahead)), None) = (ways.next(), ways.next()) {
            self.join(rank, direction, ahead);
        }
    }
}
