//! Selects the best nodes of a tree exactly, by dynamic programming as for a tree knapsack (Johnson
//! and Niemi, Math. Oper. Res. 8, 1983).
//!
//! The distance of two nodes is the cost of their common ancestor. So the sum over all pairs is a
//! sum over subtrees, of a term in the number of nodes taken from each. Every subtree gets a table
//! of its least objective for each number, made from those of its children.

use std::ops::{Add, Range, Sub};

use rankwise_topology::{Ancestor, NodeId};

use super::{Selection, StepBudget};
use crate::Error;

/// Compared by the distances first. The fragmentation is how far the squares of the branches' free
/// nodes fall, which is least when the nodes come from where few are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Objective(f64, f64);

impl Add for Objective {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Objective {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

/// The best objective of taking each number of a run of free nodes.
struct Table {
    nodes: Range<usize>,
    /// The number that the first objective is for. Fewer would leave too many to take elsewhere.
    least: usize,
    objectives: Vec<Objective>,
    /// For two runs in one: how many come from the first, by number. Otherwise any of the nodes are
    /// as good as others.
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
    work: &'a StepBudget<'a>,
}

/// `ancestor` has finite costs. Among equals the earlier nodes win.
pub(super) fn best(
    free: &[NodeId],
    count: usize,
    ancestor: impl Fn(NodeId, NodeId) -> Ancestor,
    work: &StepBudget,
) -> Result<Selection, Error> {
    let spare = free.len() - count;
    let ancestors: Vec<Ancestor> = free.windows(2).map(|pair| ancestor(pair[0], pair[1])).collect();
    let node_depth = ancestors.iter().map(|ancestor| ancestor.depth + 1).max().unwrap_or(0);
    let above = Ancestor { depth: 0, cost: 0.0 };
    let table =
        Problem { ancestors, count, spare, node_depth, work }.branch(0..free.len(), above)?;
    let mut nodes = Vec::new();
    let Objective(distance_sum, _) = table.objectives[0];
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
            let objectives =
                numbers.clone().map(|taken| Objective(0.0, each * taken as f64)).collect();
            Table { nodes, least: numbers.start, objectives, halves: None }
        } else {
            let mut start = nodes.start;
            let child = |ancestors: &[Ancestor]| {
                start += ancestors.len() + 1;
                self.branch(start - ancestors.len() - 1..start, own)
            };
            self.join_all(
                inside
                    .split(|ancestor| ancestor.depth == own.depth)
                    .map(child)
                    .collect::<Result<_, _>>()?,
            )?
        };
        let levels = f64::from(own.depth - above.depth);
        let free = table.nodes.len() as f64;
        for (taken, objective) in
            (table.least..).map(|taken| taken as f64).zip(&mut table.objectives)
        {
            let pairs = taken * (taken - 1.0) / 2.0;
            *objective = *objective
                + Objective((own.cost - above.cost) * pairs, levels * taken * (2.0 * free - taken));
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

    /// Where both tables bend downwards, shifting nodes one way or the other costs no more. So it
    /// is enough to try the splits at which one of them does not.
    fn join(&self, first: Table, second: Table) -> Result<Table, Error> {
        let nodes = first.nodes.start..second.nodes.end;
        let numbers = self.numbers(nodes.len());
        let mut objectives = vec![Objective(f64::INFINITY, 0.0); numbers.len()];
        let mut splits = vec![0; numbers.len()];
        for (own, other, is_first) in [(&first, &second, true), (&second, &first, false)] {
            for (taken, objective) in own.corners() {
                self.work.spend(2 * other.objectives.len().min(numbers.len()))?;
                let from = numbers.start.max(taken + other.least);
                for total in from..numbers.end.min(taken + other.least + other.objectives.len()) {
                    let at = total - numbers.start;
                    let sum = objective + other.objectives[total - taken - other.least];
                    let split = if is_first { taken } else { total - taken } as u32;
                    if sum < objectives[at] || (sum == objectives[at] && split > splits[at]) {
                        objectives[at] = sum;
                        splits[at] = split;
                    }
                }
            }
        }
        let halves = [first, second].map(|half| Table { objectives: Vec::new(), ..half });
        Ok(Table {
            nodes,
            least: numbers.start,
            objectives,
            halves: Some(Box::new((halves, splits))),
        })
    }
}

impl Table {
    /// The ends, and the numbers at which the objective bends upwards.
    fn corners(&self) -> impl Iterator<Item = (usize, Objective)> + '_ {
        let objectives = &self.objectives;
        let is_corner = move |&at: &usize| {
            at == 0
                || at + 1 == objectives.len()
                || objectives[at + 1] - objectives[at] > objectives[at] - objectives[at - 1]
        };
        (0..objectives.len()).filter(is_corner).map(|at| (self.least + at, objectives[at]))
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
