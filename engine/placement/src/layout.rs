//! The slots of a node: the places where a rank can go. Each is a run of usable cores, known by its
//! first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankwise_topology::{CoreId, Node};

use crate::gpus::GpuSlots;

/// Which cores the ranks take where a count of ranks per node leaves some unused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Fill {
    /// Each level of the node gets a part of the count in proportion to its usable cores, by the
    /// largest remainders.
    #[default]
    Spread,
    /// Any usable cores.
    Pack,
}

/// The slots of one kind of node. The lists are in rising order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeLayout {
    pub(crate) node_type: usize,
    usable: Vec<CoreId>,
    width: usize,
    fill: Fill,
    /// The slots that the searches use. The fill may allow others too.
    first_cores: Vec<CoreId>,
    /// The slots of the default order. With GPUs, they are in the order of those.
    default_cores: Vec<CoreId>,
    gpu_slots: Option<GpuSlots>,
}

impl NodeLayout {
    /// `ranks` slots of `width` cores, which must fit.
    ///
    /// Slots avoid straddling a socket, or any other level of the node, as far as their number
    /// allows.
    pub(crate) fn new(
        node_type: usize,
        node: &Node,
        usable: Vec<CoreId>,
        ranks: usize,
        width: usize,
        fill: Fill,
    ) -> Self {
        let slots = |rule| {
            let mut slots = Vec::new();
            SlotFinder { node, width }.lay(0, &usable, ranks, rule, &mut slots);
            slots
        };
        let (first_cores, default_cores) = match fill {
            Fill::Spread => (slots(Rule::Proportional), slots(Rule::Proportional)),
            Fill::Pack => (slots(Rule::LargestFirst), slots(Rule::InOrder)),
        };
        Self { node_type, usable, width, fill, first_cores, default_cores, gpu_slots: None }
    }

    /// For up to `ranks` ranks that have GPUs.
    pub(crate) fn with_gpus(
        node_type: usize,
        usable: Vec<CoreId>,
        ranks: usize,
        width: usize,
        slots: GpuSlots,
    ) -> Self {
        let default_cores: Vec<_> =
            slots.for_ranks(ranks)[..ranks].iter().map(|slot| slot.core).collect();
        let mut first_cores = default_cores.clone();
        first_cores.sort_unstable();
        Self {
            node_type,
            usable,
            width,
            fill: Fill::Pack,
            first_cores,
            default_cores,
            gpu_slots: Some(slots),
        }
    }

    pub(crate) fn gpu_slots(&self) -> Option<&GpuSlots> {
        self.gpu_slots.as_ref()
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.first_cores.len()
    }

    pub(crate) fn first_cores(&self) -> &[CoreId] {
        &self.first_cores
    }

    pub(crate) fn default_cores(&self) -> &[CoreId] {
        &self.default_cores
    }

    pub(crate) fn usable(&self) -> &[CoreId] {
        &self.usable
    }

    /// Whether ranks could have other distances on other cores than the slots.
    pub(crate) fn has_other_slots(&self, node: &Node) -> bool {
        self.slot_count() < self.usable.len() && node.levels().len() > 1
    }

    /// How many slots that straddle no socket the ranks may choose among, if that is more than the
    /// node's count.
    pub(crate) fn slots_to_choose_among(&self, node: &Node) -> Option<usize> {
        if self.fill == Fill::Spread || !self.has_other_slots(node) {
            return None;
        }
        let sockets = SlotFinder { node, width: self.width }.bins(0, &self.usable);
        let slots: usize = sockets.iter().map(|cores| cores.len() / self.width).sum();
        (slots > self.slot_count()).then_some(slots)
    }

    /// Whether the fill allows ranks with these first cores, which are in rising order.
    pub(crate) fn allows(&self, node: &Node, taken: &[CoreId]) -> bool {
        self.fill == Fill::Pack
            || taken.iter().all(|core| self.first_cores.binary_search(core).is_ok())
            || fits_proportions(node, 0, &self.usable, self.slot_count(), taken)
    }

    /// An upper limit on the ranks that start in `member`, on any cores that the fill allows. Its
    /// `parent` holds at most `in_parent`. Both are lists of usable cores.
    pub(crate) fn max_ranks(
        &self,
        member: &[CoreId],
        parent: &[CoreId],
        in_parent: usize,
    ) -> usize {
        let by_cores = member.len().div_ceil(self.width).min(in_parent);
        match self.fill {
            Fill::Pack => by_cores,
            Fill::Spread => {
                let by_proportion = (in_parent * member.len()).div_ceil(parent.len());
                by_cores.min(by_proportion.max(within(&self.first_cores, member).len()))
            }
        }
    }

    /// The slots as a regular tree: each level's index in the node and its branches, outermost
    /// first. Slots that lie unevenly count as one flat level.
    pub(crate) fn branching(&self, node: &Node) -> Vec<(usize, u32)> {
        let mut levels = Vec::new();
        let mut above = self.slot_count();
        for level in 0..node.levels().len() {
            let sizes: Vec<_> = members(node, level, &self.first_cores).map(<[_]>::len).collect();
            if sizes.iter().any(|&size| size != sizes[0]) {
                levels.push((level, above as u32));
                break;
            }
            levels.push((level, (above / sizes[0]) as u32));
            above = sizes[0];
        }
        levels.retain(|&(_, branches)| branches > 1);
        levels
    }
}

/// Rising `cores`, by the member of `level` that holds them.
pub(crate) fn members<'a>(
    node: &'a Node,
    level: usize,
    cores: &'a [CoreId],
) -> impl Iterator<Item = &'a [CoreId]> {
    cores.chunk_by(move |&a, &b| node.member(level, a) == node.member(level, b))
}

/// Those of some rising `cores` that lie between the ends of `member`.
fn within<'a>(cores: &'a [CoreId], member: &[CoreId]) -> &'a [CoreId] {
    let start = cores.partition_point(|core| core < &member[0]);
    let end = cores.partition_point(|core| core <= &member[member.len() - 1]);
    &cores[start..end]
}

/// Whether `count` ranks can be shared among the members of `level` and those below, by the largest
/// remainders, so that ranks start on all the `taken` cores. Members with equal remainders leave a
/// choice.
fn fits_proportions(
    node: &Node,
    level: usize,
    usable: &[CoreId],
    count: usize,
    taken: &[CoreId],
) -> bool {
    if taken.len() > count {
        return false;
    }
    if taken.is_empty() || level == node.levels().len() {
        return true;
    }
    let remainder = |member: &[CoreId]| count * member.len() % usable.len();
    let mut by_remainder: Vec<&[CoreId]> = members(node, level, usable).collect();
    by_remainder.sort_by_key(|member| Reverse(remainder(member)));
    let fits = |member: &[CoreId], extra: usize| {
        fits_proportions(
            node,
            level + 1,
            member,
            count * member.len() / usable.len() + extra,
            within(taken, member),
        )
    };
    let mut left_over =
        by_remainder.iter().map(|member| remainder(member)).sum::<usize>() / usable.len();
    by_remainder.chunk_by(|a, b| remainder(a) == remainder(b)).all(|tied| {
        let extras = left_over.min(tied.len());
        left_over -= extras;
        let mut must_have_extra = 0;
        let mut may_have_extra = 0;
        for member in tied {
            let fits_without = extras < tied.len() && fits(member, 0);
            let fits_with = extras > 0 && fits(member, 1);
            if !fits_without && !fits_with {
                return false;
            }
            must_have_extra += usize::from(!fits_without);
            may_have_extra += usize::from(fits_with);
        }
        (must_have_extra..=may_have_extra).contains(&extras)
    })
}

/// How a number of slots is shared among the members of a level.
#[derive(Clone, Copy)]
enum Rule {
    InOrder,
    LargestFirst,
    Proportional,
}

#[derive(Clone, Copy)]
struct SlotFinder<'a> {
    node: &'a Node,
    width: usize,
}

impl<'a> SlotFinder<'a> {
    /// Lays `ranks` slots over `cores`, keeping to the members of `level` and of those below it
    /// where it can.
    fn lay(
        self,
        level: usize,
        cores: &'a [CoreId],
        ranks: usize,
        rule: Rule,
        slots: &mut Vec<CoreId>,
    ) {
        let bins = self.bins(level, cores);
        let capacities: Vec<usize> = bins.iter().map(|bin| bin.len() / self.width).collect();
        if capacities.iter().sum::<usize>() < ranks {
            slots.extend(cores.iter().step_by(self.width).take(ranks));
            return;
        }
        for (bin, count) in bins.iter().zip(rule.share(ranks, &bins, &capacities)) {
            match count {
                0 => {}
                1 if bin.len() == self.width => slots.push(bin[0]),
                _ => self.lay(level + 1, bin, count, rule, slots),
            }
        }
    }

    /// The members of `level` that hold a rank. Narrower ones are joined, so that a wide rank takes
    /// whole members.
    fn bins(self, level: usize, cores: &'a [CoreId]) -> Vec<&'a [CoreId]> {
        let mut bins = Vec::new();
        if level >= self.node.levels().len() {
            return bins;
        }
        let mut start = 0;
        let mut end = 0;
        for member in members(self.node, level, cores) {
            if member.len() >= self.width {
                start = end;
            }
            end += member.len();
            if end - start >= self.width {
                bins.push(&cores[start..end]);
                start = end;
            }
        }
        bins
    }
}

impl Rule {
    /// The slots in each bin. The `capacities` add up to `ranks` or more.
    fn share(self, ranks: usize, bins: &[&[CoreId]], capacities: &[usize]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..bins.len()).collect();
        match self {
            Self::InOrder => {}
            Self::LargestFirst => order.sort_by_key(|&bin| Reverse(capacities[bin])),
            Self::Proportional => return in_proportion(ranks, bins, capacities),
        }
        let mut counts = vec![0; bins.len()];
        let mut left = ranks;
        for bin in order {
            counts[bin] = left.min(capacities[bin]);
            left -= counts[bin];
        }
        counts
    }
}

/// Each rank in turn goes to the bin that is furthest below its proportion and not full.
fn in_proportion(ranks: usize, bins: &[&[CoreId]], capacities: &[usize]) -> Vec<usize> {
    let cores: usize = bins.iter().map(|bin| bin.len()).sum();
    let shortfall =
        |bin: usize, count: usize| (ranks * bins[bin].len()) as i64 - (count * cores) as i64;
    let mut counts = vec![0; bins.len()];
    let mut open: BinaryHeap<_> =
        (0..bins.len()).map(|bin| (shortfall(bin, 0), Reverse(bin))).collect();
    for _ in 0..ranks {
        let (_, Reverse(bin)) = open.pop().expect("the bins hold the ranks");
        counts[bin] += 1;
        if counts[bin] < capacities[bin] {
            open.push((shortfall(bin, counts[bin]), Reverse(bin)));
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use rankwise_topology::{NodeLevel, Threads};

    use super::*;

    fn layout(
        counts: &[&[u32]],
        reserved: &[u32],
        ranks: usize,
        width: usize,
        fill: Fill,
    ) -> NodeLayout {
        let level = |counts: &&[u32]| NodeLevel {
            name: "level".into(),
            counts: counts.to_vec(),
            cost: 1.0,
        };
        let reserved = reserved.iter().copied().map(CoreId).collect();
        let node =
            Node::new(counts.iter().map(level).collect(), Threads::Each(1), reserved).unwrap();
        NodeLayout::new(0, &node, node.open_cores().collect(), ranks, width, fill)
    }

    fn numbers(cores: &[CoreId]) -> Vec<u32> {
        cores.iter().map(|core| core.0).collect()
    }

    fn packed(counts: &[&[u32]], reserved: &[u32], ranks: usize, width: usize) -> Vec<u32> {
        numbers(layout(counts, reserved, ranks, width, Fill::Pack).default_cores())
    }

    fn spread(counts: &[&[u32]], reserved: &[u32], ranks: usize, width: usize) -> Vec<u32> {
        numbers(layout(counts, reserved, ranks, width, Fill::Spread).default_cores())
    }

    #[test]
    fn slots_share_a_socket_where_they_can() {
        assert_eq!(packed(&[], &[], 1, 1), [0]);
        assert_eq!(packed(&[&[2], &[2]], &[], 4, 1), [0, 1, 2, 3]);
        assert_eq!(packed(&[&[2], &[8]], &[], 3, 1), [0, 1, 2]);
        assert_eq!(packed(&[&[2], &[10]], &[], 4, 4), [0, 4, 10, 14]);
        assert_eq!(packed(&[&[2], &[10]], &[], 5, 4), [0, 4, 8, 12, 16]);
        assert_eq!(packed(&[&[2], &[4], &[4]], &[], 4, 6), [0, 8, 16, 24]);
        assert_eq!(packed(&[&[2], &[2], &[6]], &[], 4, 4), [0, 4, 8, 12]);
        assert_eq!(packed(&[&[2], &[8]], &[], 1, 16), [0]);
    }

    #[test]
    fn slots_go_round_reserved_cores_and_uneven_sockets() {
        assert_eq!(packed(&[&[2], &[4]], &[0, 5], 2, 2), [1, 4]);
        assert_eq!(packed(&[&[2], &[4]], &[0, 5], 3, 2), [1, 3, 6]);
        assert_eq!(packed(&[&[2], &[4]], &[0, 1, 2], 2, 2), [4, 6]);
        assert_eq!(packed(&[&[2], &[3, 6]], &[], 3, 2), [0, 3, 5]);
    }

    #[test]
    fn a_packed_search_starts_on_the_largest_socket() {
        assert_eq!(
            numbers(layout(&[&[2], &[4]], &[0], 4, 1, Fill::Pack).first_cores()),
            [4, 5, 6, 7]
        );
        assert_eq!(packed(&[&[2], &[4]], &[0], 4, 1), [1, 2, 3, 4]);
    }

    #[test]
    fn spread_slots_follow_the_usable_cores_of_each_level() {
        assert_eq!(spread(&[&[2], &[32]], &[], 4, 8), [0, 8, 32, 40]);
        assert_eq!(spread(&[&[2], &[2], &[4]], &[], 4, 1), [0, 4, 8, 12]);
        assert_eq!(spread(&[&[2], &[2], &[4]], &[], 3, 1), [0, 4, 8]);
        assert_eq!(spread(&[&[2], &[4]], &[0], 4, 1), [1, 2, 4, 5]);
        assert_eq!(spread(&[&[2], &[4]], &[0], 3, 1), [1, 4, 5]);
        assert_eq!(spread(&[&[2], &[2, 10]], &[], 6, 1), [0, 2, 3, 4, 5, 6]);
        assert_eq!(spread(&[&[2], &[10]], &[], 2, 4), [0, 10]);
        assert_eq!(spread(&[&[2], &[2], &[6]], &[], 4, 4), [0, 6, 12, 18]);
        // The first socket gets its part, though its slots must then straddle caches.
        assert_eq!(spread(&[&[2], &[4], &[4]], &[0, 4, 8, 12], 6, 4), [1, 6, 11, 16, 20, 24]);
    }
}
