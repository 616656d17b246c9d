use std::fmt::Write;

use crate::collective::Key;
use crate::{Collective, Condition, MAX_RANKS, Param, Query, Span};

/// The calls of one collective whose facts each lie in a span. It is never known to be empty.
///
/// Sizes, ranks and their powers of two are tied together exactly. The other facts count as
/// independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    collective: Collective,
    spans: [Span; Param::ALL.len()],
}

impl Region {
    /// Every call on at least `ranks` ranks, with any look-up key.
    pub(crate) fn whole(collective: Collective, ranks: i64) -> Self {
        let spans = Param::ALL.map(|(_, param)| match param {
            Param::CommSize => Span::new(ranks, MAX_RANKS),
            Param::RanksPerNode => Span::from(2),
            Param::DataSize if collective.stem() == "barrier" => Span::only(0),
            _ if param.words().is_empty() => Span::from(0),
            _ => Span::new(0, param.words().len() as i64 - 1),
        });
        Self { collective, spans }
    }

    /// Without the look-up keys that no real call has.
    pub(crate) fn real(self) -> Self {
        if self.collective.key() == Key::Zero {
            self.with(Param::SizeKey, Span::only(0))
        } else {
            self
        }
    }

    pub fn collective(&self) -> Collective {
        self.collective
    }

    pub fn span(&self, param: Param) -> Span {
        self.spans[self.collective.canonical(param) as usize]
    }

    /// The caller sees to it that some call is left.
    pub(crate) fn with(mut self, param: Param, span: Span) -> Self {
        self.spans[self.collective.canonical(param) as usize] = span;
        self
    }

    /// The part with `param` in `span`, if any call is there.
    pub(crate) fn within(&self, param: Param, span: Span) -> Option<Self> {
        match self.span(param).meet(span) {
            span if span.is_empty() => None,
            span if span == self.span(param) => Some(*self),
            span => Some(self.with(param, span)).filter(|part| !part.ranks().is_empty()),
        }
    }

    /// The parts where a condition fails.
    pub(crate) fn outside(&self, condition: Condition) -> impl Iterator<Item = Self> {
        let span = condition.span();
        let sides = if span.is_empty() {
            [Span::from(i64::MIN), span]
        } else {
            [span.below(), span.above()]
        };
        sides.into_iter().filter_map(move |side| self.within(condition.param, side))
    }

    /// From the smallest communicator that has such a call to the largest.
    pub fn ranks(&self) -> Span {
        let mut hull = Span::new(i64::MAX, 0);
        for blocks in self.blocks() {
            for run in self.ranks_with(blocks).runs(self.span(Param::CommPowerOfTwo)) {
                hull = Span::new(hull.low.min(run.low), hull.high.max(run.high));
            }
        }
        hull
    }

    /// Its runs of block sizes.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Span> {
        // An element takes a byte or more.
        let least =
            if self.collective.counts_all_blocks() { 0 } else { self.span(Param::Count).low };
        self.span(Param::DataSize).meet(Span::from(least)).runs(self.span(Param::DataPowerOfTwo))
    }

    fn ranks_with(&self, blocks: Span) -> Span {
        let product = self.span(self.collective.product());
        let fewest =
            (product.low as u64 + 1).div_ceil(blocks.high as u64 + 1).min(i64::MAX as u64) as i64;
        let fewest = fewest.max((self.span(Param::RanksPerNode).low as u64).div_ceil(2) as i64);
        let mut most = if product.high == i64::MAX || blocks.low == 0 {
            i64::MAX
        } else {
            product.high / blocks.low
        };
        if self.span(Param::EnoughElements).low == 1 && !self.collective.counts_all_blocks() {
            let elements = blocks.high.min(self.span(Param::Count).high);
            most =
                most.min(elements.checked_ilog2().map_or(0, |power| ((2u64 << power) - 1) as i64));
        }
        let ranks = self.span(Param::CommSize).meet(Span::new(fewest, most));
        if product == Span::from(0) || !self.collective.has_equal_blocks() {
            return ranks;
        }
        // The total is then a multiple of the ranks. Past a few tries, the rest is taken to hold
        // one.
        let fewest = (product.low as u64).div_ceil(blocks.high.max(1) as u64) as i64;
        let mut ranks =
            ranks.meet(Span::new(fewest, if product.low > 0 { product.high } else { i64::MAX }));
        for _ in 0..64 {
            if ranks.is_empty() || !blocks.meet(product.blocks_of(ranks.low)).is_empty() {
                break;
            }
            ranks.low += 1;
        }
        ranks
    }

    /// The facts besides the ranks that it limits more than `outer` does.
    pub fn limits(&self, outer: &Self) -> impl Iterator<Item = (Param, Span)> {
        let all = Param::all().zip(self.spans).zip(outer.spans);
        all.filter(|&((param, own), other)| own != other && param != Param::CommSize)
            .map(|(limit, _)| limit)
    }

    /// One of its calls, as the JSON of a query.
    pub(crate) fn example(&self) -> String {
        let collective = self.collective;
        let ranks = self.ranks().low;
        let product = self.span(collective.product());
        let fitting = Span::new(product.low / ranks, product.high / ranks);
        let block = self
            .blocks()
            .map(|run| run.meet(fitting))
            .find(|run| !run.is_empty())
            .unwrap_or(fitting);
        // The first block whose total is in the span, if there is one.
        let bytes = block
            .high
            .min(block.low.saturating_add((block.low.saturating_mul(ranks) < product.low).into()));
        let mut text = format!(
            r#"{{"collective": "{collective}", "comm_size": {ranks}, "data_size": {bytes}"#
        );
        let mut derived = String::new();
        for (param, span) in self.limits(&Self::whole(collective, 1)) {
            let name = param.name();
            let value = param.show(span.low);
            let _ = match param {
                _ if span.contains(Query::new(collective, ranks, bytes).fact(param)) => Ok(()),
                Param::TotalSize | Param::Count | Param::RanksPerNode | Param::EnoughElements => {
                    write!(derived, " where {name} is {value}")
                }
                Param::Distribution | Param::Hierarchy => write!(text, r#", "{name}": "{value}""#),
                _ => write!(text, r#", "{name}": {value}"#),
            };
        }
        format!("{text}}}{derived}")
    }
}
