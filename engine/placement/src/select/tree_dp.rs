//! The exact best choice on a tree.
//!
//! Two nodes are as far apart as the branch in which they meet costs. So the sum over all pairs is a sum over branches,
//! of a term in the number of nodes taken from each. Every branch gets a table of its best price for each number, made
//! from those of its children.

use std::ops::{Add, Range, Sub};

use rankwise_topology::{Ancestor, NodeId};

use super::{Selection, Work};
use crate::Error;

/// Compared by the distances first. The damage is how far the squares of the branches' free nodes fall, which is least
/// when the nodes come from where few are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Price(f64, f64);

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Price {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

/// The best price of taking each number of a run of free nodes.
struct Table {
    nodes: Range<usize>,
    /// The number that the first price is for. Fewer would leave too many to take elsewhere.
    least: usize,
    prices: Vec<Price>,
    /// For two runs in one: how many come from the first, by number. Otherwise any of the nodes are as good as others.
    halves: Option<Box<([Table; 2], Vec<u32>)>>,
}

struct Problem<'a> {
    /// Between each free node and the next.
    ancestors: Vec<Ancestor>,
    count: usize,
    /// How many free nodes are not taken.
    spare: usize,
    /// Below every ancestor.
    node_depth: u8,
    work: &'a Work<'a>,
}

/// `ancestor` has finite costs. Among equals the earlier nodes win.
pub(super) fn best(
    free: &[NodeId],
    count: usize,
    ancestor: impl Fn(NodeId, NodeId) -> Ancestor,
    work: &Work,
) -> Result<Selection, Error> {
    let spare = free.len() - count;
    let ancestors: Vec<Ancestor> = free.windows(2).map(|pair| ancestor(pair[0], pair[1])).collect();
    let node_depth = ancestors.iter().map(|ancestor| ancestor.depth + 1).max().unwrap_or(0);
    let above = Ancestor { depth: 0, cost: 0.0 };
    let table = Problem { ancestors, count, spare, node_depth, work }.branch(0..free.len(), above)?;
    let (mut nodes, Price(distance_sum, _)) = (Vec::new(), table.prices[0]);
    table.take(count, &mut |taken| nodes.extend(&free[taken]));
    // Between islands, the one with the fewest free nodes is broken up.
    Ok(Selection::new(nodes, distance_sum, free.len() as f64))
}

impl Problem<'_> {
    /// A branch's table, with what its pairs cost beyond what the branch `above` charges them.
    fn branch(&self, nodes: Range<usize>, above: Ancestor) -> Result<Table, Error> {
        let inside = &self.ancestors[nodes.start..nodes.end - 1];
        let own = inside
            .iter()
            .copied()
            .min_by_key(|ancestor| ancestor.depth)
            .unwrap_or(Ancestor { depth: self.node_depth, ..above });
        let mut table = if inside.iter().all(|ancestor| ancestor.depth == own.depth) {
            let numbers = self.numbers(nodes.len());
            let each = f64::from(self.node_depth - own.depth);
            let prices = numbers.clone().map(|taken| Price(0.0, each * taken as f64)).collect();
            Table { nodes, least: numbers.start, prices, halves: None }
        } else {
            let mut start = nodes.start;
            let child = |ancestors: &[Ancestor]| {
                start += ancestors.len() + 1;
                self.branch(start - ancestors.len() - 1..start, own)
            };
            self.join_all(inside.split(|ancestor| ancestor.depth == own.depth).map(child).collect::<Result<_, _>>()?)?
        };
        let (levels, free) = (f64::from(own.depth - above.depth), table.nodes.len() as f64);
        for (taken, price) in (table.least..).map(|taken| taken as f64).zip(&mut table.prices) {
            let pairs = taken * (taken - 1.0) / 2.0;
            *price = *price + Price((own.cost - above.cost) * pairs, levels * taken * (2.0 * free - taken));
        }
        Ok(table)
    }

    /// How many can be taken from a run of this length.
    fn numbers(&self, free: usize) -> Range<usize> {
        free.saturating_sub(self.spare)..free.min(self.count) + 1
    }

    /// By halves, so that the tables kept for the way back stay small.
    fn join_all(&self, mut tables: Vec<Table>) -> Result<Table, Error> {
        if tables.len() == 1 {
            return Ok(tables.swap_remove(0));
        }
        let second = tables.split_off(tables.len() / 2);
        self.join(self.join_all(tables)?, self.join_all(second)?)
    }

    /// Where both tables bend downwards, shifting nodes one way or the other costs no more. So it is enough to try the
    /// splits at which one of them does not.
    fn join(&self, first: Table, second: Table) -> Result<Table, Error> {
        let nodes = first.nodes.start..second.nodes.end;
        let numbers = self.numbers(nodes.len());
        let (mut prices, mut splits) = (vec![Price(f64::INFINITY, 0.0); numbers.len()], vec![0; numbers.len()]);
        for (own, other, is_first) in [(&first, &second, true), (&second, &first, false)] {
            for (taken, price) in own.corners() {
                self.work.spend(2 * other.prices.len().min(numbers.len()))?;
                let from = numbers.start.max(taken + other.least);
                for total in from..numbers.end.min(taken + other.least + other.prices.len()) {
                    let (at, sum) = (total - numbers.start, price + other.prices[total - taken - other.least]);
                    let split = if is_first { taken } else { total - taken } as u32;
                    if sum < prices[at] || (sum == prices[at] && split > splits[at]) {
                        (prices[at], splits[at]) = (sum, split);
                    }
                }
            }
        }
        let halves = [first, second].map(|half| Table { prices: Vec::new(), ..half });
        Ok(Table { nodes, least: numbers.start, prices, halves: Some(Box::new((halves, splits))) })
    }
}

impl Table {
    /// The ends, and the numbers at which the price bends upwards.
    fn corners(&self) -> impl Iterator<Item = (usize, Price)> + '_ {
        let prices = &self.prices;
        let is_corner = move |&at: &usize| {
            at == 0 || at + 1 == prices.len() || prices[at + 1] - prices[at] > prices[at] - prices[at - 1]
        };
        (0..prices.len()).filter(is_corner).map(|at| (self.least + at, prices[at]))
    }

    fn take(&self, count: usize, visit: &mut impl FnMut(Range<usize>)) {
        match self.halves.as_deref() {
            None => visit(self.nodes.start..self.nodes.start + count),
            Some(([first, second], splits)) => {
                let split = splits[count - self.least] as usize;
                first.take(split, visit);
                second.take(count - split, visit);
            }
        }
    }
}
