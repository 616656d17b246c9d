//! Rules as Open MPI holds them: bands of communicator sizes, each with steps of the look-up key.

use std::sync::Arc;

use crate::collective::Key;
use crate::condition::is_power_of_two;
use crate::graph::too_many_rules;
use crate::walk::Budget;
use crate::{
    Choice, Collective, Distribution, Error, Graph, Leaf, MAX_RANKS, MAX_RULES, Param, Region, Span,
};

/// The bands ascend from 2 ranks, and neighbours differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub bands: Vec<Band>,
}

/// The keys ascend from 0, and neighbouring choices differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Band {
    pub from_ranks: i64,
    pub from_keys: Vec<i64>,
    pub choices: Vec<Arc<Choice>>,
}

impl Band {
    /// Each choice with the key from which it applies.
    pub fn steps(&self) -> impl Iterator<Item = (i64, &Choice)> {
        self.from_keys.iter().copied().zip(self.choices.iter().map(Arc::as_ref))
    }
}

/// What to make a table of.
pub(crate) struct Request<'a> {
    pub(crate) collective: Collective,
    /// `None` for a file that cannot tell.
    pub(crate) distribution: Option<Distribution>,
    /// The largest communicator that gets a band of its own where each needs one. Larger ones get
    /// `default`.
    pub(crate) largest: Option<i64>,
    pub(crate) default: &'a Arc<Choice>,
}

impl Table {
    pub(crate) fn new(graph: &Graph, request: &Request, budget: &Budget) -> Result<Self, Error> {
        let collective = request.collective;
        let visible = |param: Param| match collective.canonical(param) {
            Param::CommSize | Param::CommPowerOfTwo | Param::SizeKey => true,
            Param::DataSize | Param::DataPowerOfTwo => collective.has_sized_key(),
            Param::TotalSize => collective.key() == Key::Block,
            Param::Distribution => request.distribution.is_some(),
            _ => false,
        };
        let mut start = Region::whole(collective, 2).with(Param::InterCommunicator, Span::only(0));
        if let Some(distribution) = request.distribution {
            start = start.with(Param::Distribution, Span::only(distribution as i64));
        }
        let hidden = Param::all().filter(|&param| graph.tests(param) && !visible(param));
        let blind: Vec<_> = hidden.map(|param| (param, start.span(param).low)).collect();
        if !blind.is_empty() {
            start = graph.blinded(start, &blind, "an Open MPI file", budget)?;
        }
        let mut leaves: Vec<_> =
            graph.leaves(start, budget)?.into_iter().map(|leaf| (leaf.0.ranks(), leaf)).collect();
        leaves.sort_by_key(|(ranks, _)| std::cmp::Reverse(ranks.low));
        sweep(leaves, request, budget)
    }

    /// `comm_size` is at least 2, and `size_key` at least 0.
    #[inline]
    pub(crate) fn look_up(&self, comm_size: i64, size_key: i64) -> &Choice {
        let band =
            &self.bands[self.bands[1..].partition_point(|band| band.from_ranks <= comm_size)];
        &band.choices[band.from_keys[1..].partition_point(|&from| from <= size_key)]
    }

    pub fn rule_count(&self) -> usize {
        self.bands.iter().map(|band| band.choices.len()).sum()
    }

    pub fn is_default(&self) -> bool {
        self.bands.iter().flat_map(|band| &band.choices).all(|choice| choice.is_default())
    }
}

/// `waiting` holds each leaf's ranks, region and choice, with the smallest communicators last.
fn sweep(
    mut waiting: Vec<(Span, (Region, &Leaf))>,
    request: &Request,
    budget: &Budget,
) -> Result<Table, Error> {
    let mut bands = Vec::<Band>::new();
    let mut active = Vec::new();
    let mut rules = 0;
    let mut ranks = 2;
    while ranks <= MAX_RANKS {
        active.extend(std::iter::from_fn(|| waiting.pop_if(|(span, _)| span.low <= ranks)));
        active.retain(|(span, _)| span.high >= ranks);
        budget.spend(4 * active.len() as u64)?;
        let changes = active
            .iter()
            .map(|(span, _)| span.high + 1)
            .chain(waiting.last().map(|(span, _)| span.low));
        let mut next = changes.min().expect("every size has a leaf");
        let open_ended = next > MAX_RANKS;
        if active.iter().any(|(_, (region, _))| is_limited(region, Param::CommPowerOfTwo)) {
            next = next.min(if is_power_of_two(ranks) {
                ranks + 1
            } else {
                (ranks as u64).next_power_of_two() as i64
            });
        }
        let flag = i64::from(is_power_of_two(ranks));
        let present = active
            .iter()
            .map(|(_, leaf)| leaf)
            .filter(|leaf| leaf.0.span(Param::CommPowerOfTwo).contains(flag));
        let present: Vec<_> = present.collect();
        let mut band = band(ranks, &present);
        if let Some(region) = moving_region(&present) {
            match request.largest {
                Some(largest) if ranks > largest => {
                    band.from_keys = vec![0];
                    band.choices = vec![Arc::clone(request.default)];
                }
                None if open_ended || next - ranks > MAX_RULES as i64 => {
                    return Err(needs_largest(region, ranks));
                }
                _ => next = ranks + 1,
            }
        }
        if bands
            .last()
            .is_none_or(|last| (&last.from_keys, &last.choices) != (&band.from_keys, &band.choices))
        {
            rules += band.choices.len();
            bands.push(band);
        }
        if rules > MAX_RULES {
            return Err(Error(format!(
                "at {ranks} ranks {}; give a smaller max_comm_size",
                too_many_rules()
            )));
        }
        ranks = next;
    }
    Ok(Table { bands })
}

/// Of the leaves of one communicator size, one that makes that size need a band of its own.
pub(crate) fn moving_region<'a>(leaves: &[&'a (Region, &Leaf)]) -> Option<&'a Region> {
    let is_uniform = leaves.iter().all(|(_, leaf)| leaf.choice == leaves[0].1.choice);
    leaves.iter().map(|(region, _)| region).find(|region| !is_uniform && moves_with_ranks(region))
}

fn is_limited(region: &Region, flag: Param) -> bool {
    region.span(flag).low == region.span(flag).high
}

/// Whether [`moves_with_ranks`] may hold of some of a graph's regions.
pub(crate) fn may_need_each_size(graph: &Graph, collective: Collective) -> bool {
    match collective.key() {
        Key::AllBlocks => graph.tests(Param::DataSize) || graph.tests(Param::DataPowerOfTwo),
        Key::Block => graph.tests(Param::TotalSize),
        Key::AllElements | Key::Zero => false,
    }
}

/// Whether its look-up keys differ from one communicator size to the next.
fn moves_with_ranks(region: &Region) -> bool {
    match region.collective().key() {
        Key::AllBlocks => {
            region.span(Param::DataSize) != Span::from(0)
                || is_limited(region, Param::DataPowerOfTwo)
        }
        Key::Block => region.span(Param::TotalSize) != Span::from(0),
        Key::AllElements | Key::Zero => false,
    }
}

fn needs_largest(region: &Region, ranks: i64) -> Error {
    let call = region.within(Param::CommSize, Span::from(ranks + 1)).unwrap_or(*region).example();
    Error(format!(
        "the size at which {} changes its algorithm has another key for each communicator size, so \
         each needs an entry; give the largest as max_comm_size, or no entry is right for the \
         query {call}",
        region.collective()
    ))
}

fn band(ranks: i64, leaves: &[&(Region, &Leaf)]) -> Band {
    let mut cells = Vec::new();
    for (region, leaf) in leaves {
        let keys = region.span(Param::SizeKey);
        let totals = region.span(Param::TotalSize);
        let spans: Vec<Span> = match region.collective().key() {
            Key::AllBlocks => {
                region.blocks().map(|blocks| blocks.times(ranks).meet(keys)).collect()
            }
            Key::Block => {
                region.blocks().map(|blocks| blocks.meet(totals.blocks_of(ranks))).collect()
            }
            Key::AllElements | Key::Zero => vec![keys],
        };
        cells.extend(
            spans
                .into_iter()
                .filter(|span| !span.is_empty())
                .map(|span| (span.low, Arc::clone(&leaf.choice))),
        );
    }
    cells.sort_by_key(|&(from, _)| from);
    cells.dedup_by(|later, earlier| later.1 == earlier.1);
    let (from_keys, choices) = cells.into_iter().unzip();
    Band { from_ranks: ranks, from_keys, choices }
}
