//! The links of a switch graph. Bytes go up to the cheapest logical switch above both nodes, and
//! down again. Where several ways lead there, they share the bytes in proportion to their capacity.

use std::sync::Arc;

use super::dragonfly::Clique;
use super::{Capacity, LinkEnds, LinkId};
use crate::switches::Member;
use crate::{GlobalLinks, MAX_DEPTH, NodeId, SwitchGraph};

#[derive(Clone, Debug)]
pub(super) struct SwitchLinks {
    graph: Arc<SwitchGraph>,
    /// Of a dragonfly, with the logical switch of each group in rising order. Its links come last.
    groups: Option<(Clique, Vec<u32>)>,
}

impl SwitchLinks {
    /// With the number of links.
    pub(super) fn new(graph: &Arc<SwitchGraph>, global: Option<GlobalLinks>) -> (Self, u64) {
        let groups = global.map(|global| {
            let groups: Vec<u32> = graph.children_of_root().collect();
            (Clique::of_groups(groups.len() as u32, global), groups)
        });
        let across = groups.as_ref().map_or(0, |(clique, _)| clique.link_count());
        let count = 2 * u64::from(graph.edges().count()) + u64::from(across);
        (Self { graph: Arc::clone(graph), groups }, count)
    }

    pub(super) fn hops(&self, from: NodeId, to: NodeId) -> u32 {
        let Some((top, links)) = self.graph.meeting(from, to).filter(|_| from != to) else {
            return 0;
        };
        links - u32::from(self.groups.is_some() && top.parent.is_none())
    }

    fn first_across(&self) -> u32 {
        2 * self.graph.edges().count()
    }

    #[inline]
    pub(super) fn route(&self, from: NodeId, to: NodeId, mut visit: impl FnMut(LinkId, f64)) {
        let Some((top, _)) = self.graph.meeting_number(from, to).filter(|_| from != to) else {
            return;
        };
        let edges = self.graph.edges();
        if !edges.are_single() {
            self.climb(from, top, |edge, share| visit(LinkId(2 * edge), share));
            return self.climb(to, top, |edge, share| visit(LinkId(2 * edge + 1), share));
        }
        let is_across = self.graph.logical_switches()[top as usize].parent.is_none();
        let groups = self.groups.as_ref().filter(|_| is_across);
        // The edges from a node up, and the last switch below the top.
        let way = |node: NodeId| {
            let mut way = [0; MAX_DEPTH + 1];
            way[0] = edges.above(Member::Node(node)).start;
            let (mut length, mut last) = (1, top);
            for switch in self.graph.path(node).take_while(|&switch| switch != top) {
                way[length] = edges.above(Member::Switch(switch)).start;
                (length, last) = (length + 1, switch);
            }
            (way, length - usize::from(groups.is_some()), last)
        };
        let ((up, up_length, own), (down, down_length, other)) = (way(from), way(to));
        up[..up_length].iter().for_each(|edge| visit(LinkId(2 * edge), 1.0));
        if let Some((clique, groups)) = groups {
            let [own, other] =
                [own, other].map(|switch| groups.partition_point(|&g| g < switch) as u32);
            clique.route(self.first_across(), own, other, &mut |link| visit(link, 1.0));
        }
        down[..down_length].iter().rev().for_each(|edge| visit(LinkId(2 * edge + 1), 1.0));
    }

    /// Visits each edge on the ways from a node up to `top`, with its share of the bytes.
    fn climb(&self, node: NodeId, top: u32, mut visit: impl FnMut(u32, f64)) {
        let edges = self.graph.edges();
        let level = |switch: u32| self.graph.logical_switches()[switch as usize].level;
        let mut reached: Vec<(u32, f64)> = Vec::new();
        let mut next = Some((Member::Node(node), 1.0));
        while let Some((member, share)) = next {
            let ways = || edges.above(member).filter(|&edge| edges.leads_to(edge, top));
            let has_speeds = ways().all(|edge| edges.get(edge).capacity.speed.is_finite());
            let weight = |edge: u32| {
                let Capacity { cables, speed } = edges.get(edge).capacity;
                if has_speeds { speed } else { cables }
            };
            let total: f64 = ways().map(weight).sum();
            for edge in ways() {
                let (parent, part) = (edges.get(edge).parent, share * weight(edge) / total);
                visit(edge, part);
                match reached.iter_mut().find(|known| known.0 == parent) {
                    Some(known) => known.1 += part,
                    None if parent != top => reached.push((parent, part)),
                    None => {}
                }
            }
            // The lowest has had all its bytes.
            let lowest = (0..reached.len()).min_by_key(|&at| level(reached[at].0));
            next =
                lowest.map(|at| reached.remove(at)).map(|(own, part)| (Member::Switch(own), part));
        }
    }

    pub(super) fn ends(&self, LinkId(link): LinkId) -> LinkEnds {
        if let Some(((clique, groups), offset)) =
            self.groups.as_ref().zip(link.checked_sub(self.first_across()))
        {
            let (from, to) = clique.between(offset);
            let [from, to] = [from, to].map(|group| group.map(|own| groups[own as usize]));
            return LinkEnds::Across { level: 0, from, to };
        }
        let (up, parent) = (link.is_multiple_of(2), self.graph.edges().get(link / 2).parent);
        match self.graph.edges().member(link / 2) {
            Member::Node(node) => LinkEnds::Node { node, parent, up },
            Member::Switch(logical_switch) => {
                LinkEnds::LogicalSwitch { logical_switch, parent, up }
            }
        }
    }

    pub(super) fn leaf_uplinks(&self, node: NodeId) -> Option<(u32, f64)> {
        let leaf = self.graph.path(node).next()?;
        let edges = self.graph.edges();
        let speeds = edges.above(Member::Switch(leaf)).map(|edge| edges.get(edge).capacity.speed);
        speeds.reduce(|sum, speed| sum + speed).map(|speed| (leaf, speed))
    }

    pub(super) fn capacity(&self, LinkId(link): LinkId) -> Capacity {
        match self.groups.as_ref().zip(link.checked_sub(self.first_across())) {
            Some(((clique, _), offset)) => clique.capacity(offset),
            None => self.graph.edges().get(link / 2).capacity,
        }
    }
}
