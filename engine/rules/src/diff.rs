//! Where two sets choose differently.

use std::sync::Arc;

use crate::walk::{Budget, MAX_REGIONS, too_intricate};
use crate::{Choice, Collective, Error, Graph, Leaf, Param, Region, RuleSet, Span};

/// Calls that all get one choice from one set and another from the other.
#[derive(Clone, Debug)]
pub struct Difference {
    pub collective: Collective,
    pub ranks: Span,
    /// The spans of the other facts that matter.
    pub limits: Vec<(Param, Span)>,
    pub before: Arc<Choice>,
    pub after: Arc<Choice>,
}

type Changed = (Region, Arc<Choice>, Arc<Choice>);

/// A call lies in one of the regions if the sets differ on it, and otherwise in none. It
/// stops unless `allows` agrees to hold each further batch of regions.
pub fn diff(
    before: &RuleSet,
    after: &RuleSet,
    allows: &mut dyn FnMut(usize) -> bool,
) -> Result<Vec<Difference>, Error> {
    let mut differences = Vec::new();
    let budget = Budget::new();
    for collective in Collective::all() {
        let graphs = [before, after].map(|set| set.graph(collective));
        let tested = |param| graphs.iter().flatten().any(|graph: &&Graph| graph.tests(param));
        let fewest =
            before.domain(collective).ranks().low.min(after.domain(collective).ranks().low);
        let mut domain = Region::whole(collective, fewest).real();
        if !tested(Param::InterCommunicator) {
            domain = domain.with(Param::InterCommunicator, Span::only(0));
        }
        let mut changed = Vec::new();
        for (region, old) in divide(before, domain, &budget)? {
            let parts = divide(after, region, &budget)?
                .into_iter()
                .filter(|(_, new)| !new.choice.acts_as(&old.choice));
            let earlier = changed.len();
            changed.extend(parts.map(|(part, new)| (part, old.choice.clone(), new.choice.clone())));
            if differences.len() + changed.len() > MAX_REGIONS || !allows(changed.len() - earlier) {
                return Err(too_intricate());
            }
        }
        merge(&mut changed);
        changed
            .sort_by_cached_key(|(region, ..)| Param::ALL.map(|(_, param)| region.span(param).low));
        // Of two names for one number, the one that the rules use.
        let spelt =
            |param| Param::all().find(|&name| collective.canonical(name) == param && tested(name));
        differences.extend(changed.into_iter().map(|(region, before, after)| {
            Difference {
                collective,
                ranks: region.ranks(),
                limits: region
                    .limits(&domain)
                    .map(|(param, span)| (spelt(param).unwrap_or(param), span))
                    .collect(),
                before,
                after,
            }
        }));
    }
    Ok(differences)
}

/// As [`RuleSet::decide`] would, for all the calls of a region.
fn divide<'a>(
    set: &'a RuleSet,
    region: Region,
    budget: &Budget,
) -> Result<Vec<(Region, &'a Leaf)>, Error> {
    let Some(graph) = set.graph(region.collective()) else {
        return Ok(vec![(region, set.default_leaf())]);
    };
    let mut domain = set.domain(region.collective());
    if set.library().family() == crate::Family::Mpich && !graph.tests(Param::InterCommunicator) {
        domain = domain.with(Param::InterCommunicator, Span::only(0));
    }
    let mut parts = Vec::new();
    let mut rest = Some(region);
    for param in [Param::CommSize, Param::InterCommunicator] {
        let consulted = domain.span(param);
        let sides = [consulted.below(), consulted.above()];
        parts.extend(
            sides.iter().filter_map(|&side| Some((rest?.within(param, side)?, set.default_leaf()))),
        );
        rest = rest.and_then(|rest| rest.within(param, consulted));
    }
    parts.extend(rest.map(|rest| graph.leaves(rest, budget)).transpose()?.into_iter().flatten());
    Ok(parts)
}

/// Joins regions that have the same change, touch along one fact and agree in all others.
fn merge(changed: &mut Vec<Changed>) {
    loop {
        let count = changed.len();
        // Sizes first, so that a band of communicators reads as a row.
        for param in Param::all().skip(1).chain([Param::CommSize]) {
            if changed.windows(2).all(|pair| pair[0].0.span(param) == pair[1].0.span(param)) {
                continue;
            }
            let others = |region: &Region| region.with(param, Span::only(0));
            changed.sort_by(|one, other| {
                let spans = |region: &Region| {
                    (Param::ALL.map(|(_, p)| others(region).span(p)), region.span(param))
                };
                spans(&one.0).cmp(&spans(&other.0))
            });
            changed.dedup_by(|(later, before, after), earlier| {
                let low = earlier.0.span(param);
                let high = later.span(param);
                let joins = others(later) == others(&earlier.0)
                    && low.above().low == high.low
                    && (&*before, &*after) == (&earlier.1, &earlier.2);
                if joins {
                    earlier.0 = earlier.0.with(param, Span::new(low.low, high.high));
                }
                joins
            });
        }
        if changed.len() == count {
            return;
        }
    }
}
