//! The links of a regular tree. A *branch* is a member of a level with all below it.

use super::{Capacity, LinkEnds, LinkId};
use crate::{Hierarchy, NodeId, TreeRouting, Uplinks};

#[derive(Clone, Debug)]
pub(super) struct TreeLinks(Vec<Level>);

#[derive(Clone, Copy, Debug)]
struct Level {
    /// The nodes in one branch.
    span: u32,
    first_link: u32,
    /// The links that leave one branch: its cables, or 1 if they are pooled.
    lanes: u32,
    capacity: Capacity,
}

impl TreeLinks {
    /// With the number of links. `uplinks` may be empty, for one plain cable each.
    pub(super) fn new(tree: &Hierarchy, uplinks: &[Uplinks], routing: TreeRouting) -> (Self, u64) {
        let mut count = 0;
        let level = |index: usize| {
            let span = tree.span(index);
            let cables: u32 = uplinks.iter().skip(index).map(|level| level.count).product();
            let lanes = if routing == TreeRouting::DModK { cables } else { 1 };
            let speed = uplinks.get(index).and_then(|level| level.speed);
            let first_link = count as u32;
            count += 2 * u64::from(tree.leaves() / span) * u64::from(lanes);
            Level {
                span,
                first_link,
                lanes,
                capacity: Capacity::of(f64::from(cables / lanes), speed),
            }
        };
        let levels = (0..tree.levels().len()).map(level).collect();
        (Self(levels), count)
    }

    pub(super) fn hops(&self, from: NodeId, to: NodeId) -> u32 {
        2 * self.0.iter().filter(|level| from.0 / level.span != to.0 / level.span).count() as u32
    }

    /// The choices of parent from the nodes up are the digits of the destination's number, so the
    /// cable that leaves a branch is that number modulo its cables. One way leads down.
    #[inline]
    pub(super) fn route(&self, from: NodeId, to: NodeId, mut visit: impl FnMut(LinkId)) {
        let together = self.0.partition_point(|level| from.0 / level.span == to.0 / level.span);
        let link = |level: &Level, node: NodeId| {
            level.first_link + 2 * (node.0 / level.span * level.lanes + to.0 % level.lanes)
        };
        self.0[together..].iter().rev().for_each(|level| visit(LinkId(link(level, from))));
        self.0[together..].iter().for_each(|level| visit(LinkId(link(level, to) + 1)));
    }

    pub(super) fn ends(&self, link: LinkId) -> LinkEnds {
        let level = self.level_of(link);
        let Level { first_link, lanes, .. } = self.0[level];
        let offset = link.0 - first_link;
        let cable = (lanes > 1).then_some(offset / 2 % lanes);
        LinkEnds::Tree { level, member: offset / 2 / lanes, cable, up: offset.is_multiple_of(2) }
    }

    pub(super) fn leaf_uplinks(&self, node: NodeId) -> Option<(u32, f64)> {
        let leaves = self.0.get(self.0.len().checked_sub(2)?)?;
        Some((node.0 / leaves.span, f64::from(leaves.lanes) * leaves.capacity.speed))
    }

    pub(super) fn capacity(&self, link: LinkId) -> Capacity {
        self.0[self.level_of(link)].capacity
    }

    fn level_of(&self, link: LinkId) -> usize {
        self.0.partition_point(|level| level.first_link <= link.0) - 1
    }
}
