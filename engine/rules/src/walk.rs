//! Follows every path through a graph at once.

use std::cell::Cell;

use crate::{Error, Graph, Leaf, Link, MAX_RULES, Param, Region, Span};

/// Paths can double with each rule, so an analysis has a limit of steps. A split counts as many.
const MAX_STEPS: u64 = 1 << 26;
const STEPS_PER_SPLIT: u64 = 16;
/// Each region takes a few hundred bytes.
pub(crate) const MAX_REGIONS: usize = 2 * MAX_RULES;

/// The work that an analysis may still do.
pub(crate) struct Budget(Cell<u64>);

impl Budget {
    pub(crate) fn new() -> Self {
        Self(Cell::new(MAX_STEPS))
    }

    pub(crate) fn spend(&self, steps: u64) -> Result<(), Error> {
        self.0.set(self.0.get().checked_sub(steps).ok_or_else(too_intricate)?);
        Ok(())
    }
}

pub(crate) fn too_intricate() -> Error {
    Error(
        "the rules divide the calls into too many regions to go through; use fewer overlapping \
        conditions"
            .into(),
    )
}

impl Graph {
    /// Tells `take` the outcome of one rule for each part of a region.
    pub(crate) fn split(
        &self,
        rule: u32,
        mut region: Region,
        budget: &Budget,
        mut take: impl FnMut(bool, Region) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for &condition in &self.rules()[rule as usize].conditions {
            budget.spend(1)?;
            let had = region.span(condition.param);
            let holds = condition.span();
            if had.meet(holds).is_empty() {
                return take(false, region);
            }
            if had.meet(holds) != had {
                budget.spend(STEPS_PER_SPLIT)?;
                let Some(inside) = region.within(condition.param, holds) else {
                    return take(false, region);
                };
                let mut divided = false;
                for outside in region.outside(condition) {
                    divided = true;
                    take(false, outside)?;
                }
                region = if divided { inside } else { region };
            }
        }
        budget.spend(1)?;
        take(true, region)
    }

    /// Tells `visit` each rule and outcome that calls of `start` meet, with those calls.
    pub(crate) fn explore(
        &self,
        start: Region,
        budget: &Budget,
        mut visit: impl FnMut(u32, bool, &Region) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut open = vec![(self.root(), start)];
        while let Some((rule, region)) = open.pop() {
            self.split(rule, region, budget, |outcome, part| {
                if let Link::Rule(next) = self.rules()[rule as usize].link(outcome) {
                    open.push((*next, part));
                }
                if open.len() > MAX_REGIONS {
                    Err(too_intricate())
                } else {
                    visit(rule, outcome, &part)
                }
            })?;
        }
        Ok(())
    }

    /// How many regions [`Self::leaves`] would hold, without holding them.
    pub(crate) fn count_leaves(&self, start: Region, budget: &Budget) -> usize {
        let mut count = 0;
        // An analysis stops where this does.
        let _ = self.explore(start, budget, |rule, outcome, _| {
            count +=
                usize::from(matches!(self.rules()[rule as usize].link(outcome), Link::Leaf(_)));
            if count > MAX_REGIONS { Err(too_intricate()) } else { Ok(()) }
        });
        count
    }

    /// Divides `start` among the leaves.
    pub(crate) fn leaves(
        &self,
        start: Region,
        budget: &Budget,
    ) -> Result<Vec<(Region, &Leaf)>, Error> {
        let mut leaves = Vec::new();
        self.explore(start, budget, |rule, outcome, region| {
            if let Link::Leaf(leaf) = self.rules()[rule as usize].link(outcome) {
                leaves.push((*region, leaf));
            }
            if leaves.len() > MAX_REGIONS { Err(too_intricate()) } else { Ok(()) }
        })?;
        Ok(leaves)
    }

    /// Narrows `start` for a file that is blind to some facts: each is a parameter and the value
    /// from which all its values look alike. Fails with a call for which that would change the
    /// choice.
    pub(crate) fn blinded(
        &self,
        start: Region,
        blind: &[(Param, i64)],
        file: &str,
        budget: &Budget,
    ) -> Result<Region, Error> {
        let fold = |region: Region| {
            blind.iter().fold(region, |region, &(param, from)| {
                let Span { low, high } = region.span(param);
                region.with(param, Span::new(low.min(from), high.min(from)))
            })
        };
        for (region, leaf) in self.leaves(start, budget)? {
            let hidden = blind.iter().filter(|&&(param, from)| region.span(param).low > from);
            let names: Vec<_> = hidden.map(|(param, _)| param.name()).collect();
            if names.is_empty() {
                continue;
            }
            for (seen, other) in self.leaves(fold(region), budget)? {
                let call = blind
                    .iter()
                    .fold(seen, |call, &(param, _)| call.with(param, region.span(param)));
                if !other.choice.acts_as(&leaf.choice) && !call.ranks().is_empty() {
                    return Err(Error(format!(
                        "{file} cannot test {}: the query {} gets {}, and {} gets {}",
                        names.join(" or "),
                        call.example(),
                        leaf.choice,
                        seen.example(),
                        other.choice
                    )));
                }
            }
        }
        Ok(fold(start))
    }
}
