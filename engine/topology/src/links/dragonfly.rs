//! The links of a dragonfly: the routers of a group are all linked, and so are the groups.

use super::{Capacity, LinkEnds, LinkId};
use crate::{DragonflyRouting, GlobalLinks, Hierarchy, NodeId};

/// Members of which each two are linked.
///
/// Under adaptive routing, the bytes between two members may also go round by any third, which takes
/// two links. So a pair has the capacity of half the members' links, which is the bound of Valiant's
/// routing, and all that leaves or enters a member shares that member's links.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clique {
    members: u32,
    cables: u32,
    speed: Option<f64>,
    is_adaptive: bool,
}

/// A link of a clique: between two members, or all those that leave or enter one.
type Between = (Option<u32>, Option<u32>);

impl Clique {
    pub(super) fn of_groups(groups: u32, global: GlobalLinks) -> Self {
        let is_adaptive = global.routing == DragonflyRouting::Adaptive;
        Self { members: groups, cables: global.cables, speed: global.link_speed, is_adaptive }
    }

    pub(super) fn link_count(&self) -> u32 {
        self.members * (self.members + 2)
    }

    /// The links count from `first`.
    #[inline]
    pub(super) fn route(&self, first: u32, from: u32, to: u32, visit: &mut impl FnMut(LinkId)) {
        if from == to {
            return;
        }
        let row = |member: u32| first + member * (self.members + 2);
        if self.is_adaptive {
            visit(LinkId(row(from) + self.members));
        }
        visit(LinkId(row(from) + to));
        if self.is_adaptive {
            visit(LinkId(row(to) + self.members + 1));
        }
    }

    pub(super) fn between(&self, offset: u32) -> Between {
        let (member, column) = (offset / (self.members + 2), offset % (self.members + 2));
        match column.checked_sub(self.members) {
            None => (Some(member), Some(column)),
            Some(0) => (Some(member), None),
            Some(_) => (None, Some(member)),
        }
    }

    pub(super) fn capacity(&self, offset: u32) -> Capacity {
        let links = match self.between(offset) {
            (Some(_), Some(_)) if self.is_adaptive => f64::from(self.members) / 2.0,
            (Some(_), Some(_)) => 1.0,
            _ => f64::from(self.members - 1),
        };
        Capacity::of(links * f64::from(self.cables), self.speed)
    }
}

/// The nodes' links come first, then those within each group, and then those between groups.
#[derive(Clone, Debug)]
pub(super) struct DragonflyLinks {
    nodes_per_router: u32,
    local: Clique,
    global: Clique,
    first_local: u32,
    first_global: u32,
}

impl DragonflyLinks {
    /// With the number of links.
    pub(super) fn new(tree: &Hierarchy, local_cables: u32, global: GlobalLinks) -> (Self, u64) {
        let [groups, routers, nodes_per_router] = [0, 1, 2].map(|level| tree.levels()[level].count);
        let global = Clique::of_groups(groups, global);
        let local = Clique { members: routers, cables: local_cables, ..global };
        let first_local = 2 * tree.leaves();
        let first_global = first_local + groups * local.link_count();
        let count = first_global + global.link_count();
        (Self { nodes_per_router, local, global, first_local, first_global }, count.into())
    }

    /// Its group, and its router within that.
    #[inline]
    fn place(&self, node: NodeId) -> (u32, u32) {
        let router = node.0 / self.nodes_per_router;
        (router / self.local.members, router % self.local.members)
    }

    /// The router of any group that has the link to `group`.
    #[inline]
    fn gateway(&self, group: u32) -> u32 {
        group % self.local.members
    }

    /// Of the minimal route.
    pub(super) fn hops(&self, from: NodeId, to: NodeId) -> u32 {
        let ((own_group, own), (other_group, other)) = (self.place(from), self.place(to));
        let detours = [(own, other_group), (other, own_group)]
            .map(|(router, group)| u32::from(router != self.gateway(group)));
        match (own_group == other_group, own == other) {
            _ if from == to => 0,
            (true, is_same_router) => 3 - u32::from(is_same_router),
            (false, _) => 3 + detours[0] + detours[1],
        }
    }

    #[inline]
    pub(super) fn route(&self, from: NodeId, to: NodeId, mut visit: impl FnMut(LinkId)) {
        if from == to {
            return;
        }
        let ((own_group, own), (other_group, other)) = (self.place(from), self.place(to));
        let first_of = |group: u32| self.first_local + group * self.local.link_count();
        visit(LinkId(2 * from.0));
        if own_group == other_group {
            self.local.route(first_of(own_group), own, other, &mut visit);
        } else if self.global.is_adaptive {
            // The bytes leave by all the group's routers, so they load no one link between two.
            let row = |group, router: u32| first_of(group) + router * (self.local.members + 2);
            let has_local_links = self.local.members > 1;
            if has_local_links {
                visit(LinkId(row(own_group, own) + self.local.members));
            }
            self.global.route(self.first_global, own_group, other_group, &mut visit);
            if has_local_links {
                visit(LinkId(row(other_group, other) + self.local.members + 1));
            }
        } else {
            self.local.route(first_of(own_group), own, self.gateway(other_group), &mut visit);
            self.global.route(self.first_global, own_group, other_group, &mut visit);
            self.local.route(first_of(other_group), self.gateway(own_group), other, &mut visit);
        }
        visit(LinkId(2 * to.0 + 1));
    }

    pub(super) fn ends(&self, LinkId(link): LinkId) -> LinkEnds {
        if let Some(offset) = link.checked_sub(self.first_global) {
            let (from, to) = self.global.between(offset);
            return LinkEnds::Across { level: 0, from, to };
        }
        let Some(offset) = link.checked_sub(self.first_local) else {
            return LinkEnds::Tree {
                level: 2,
                member: link / 2,
                cable: None,
                up: link.is_multiple_of(2),
            };
        };
        let first_router = offset / self.local.link_count() * self.local.members;
        let (from, to) = self.local.between(offset % self.local.link_count());
        let [from, to] = [from, to].map(|router| router.map(|own| first_router + own));
        LinkEnds::Across { level: 1, from, to }
    }

    pub(super) fn capacity(&self, LinkId(link): LinkId) -> Capacity {
        match (link.checked_sub(self.first_global), link.checked_sub(self.first_local)) {
            (Some(offset), _) => self.global.capacity(offset),
            (None, Some(offset)) => self.local.capacity(offset % self.local.link_count()),
            (None, None) => Capacity::of(1.0, self.global.speed),
        }
    }
}
