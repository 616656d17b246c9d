//! The cables from each node and logical switch to each of its parents, added up.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::wiring::at;
use super::{Cables, LogicalSwitch, Switch, SwitchError};
use crate::hostlist::{Budget, Hostlist};
use crate::{Capacity, NodeId, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Member {
    Node(NodeId),
    Switch(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Edge {
    /// A logical switch.
    pub(crate) parent: u32,
    pub(crate) capacity: Capacity,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Edges {
    nodes: u32,
    /// Where the edges of each node start, and then those of each logical switch.
    starts: Vec<u32>,
    all: Vec<Edge>,
    /// By logical switch, itself and all above it in rising order. Empty if no member has two edges.
    ancestors: Vec<Vec<u32>>,
}

/// The cables of described switches, by switch and member.
pub(super) struct CableTable<'a> {
    switches: &'a [Switch],
    exceptions: HashMap<usize, HashMap<String, Cables>>,
}

impl<'a> CableTable<'a> {
    pub(super) fn new(switches: &'a [Switch]) -> Result<Self, SwitchError> {
        let mut exceptions: HashMap<usize, HashMap<String, Cables>> = HashMap::new();
        let mut budget = Budget::default();
        for (index, switch) in switches.iter().enumerate() {
            let fault = |cause: String| at(switches, index, cause);
            let mut kinds = switch.other_cables.iter().map(|other| other.1).chain([switch.cables]);
            if kinds.any(|cables| cables.count == 0) {
                return Err(fault("`cables` must be at least 1".into()));
            }
            if switch.other_cables.is_empty() {
                continue;
            }
            let mut expand = |list: &str| {
                let list = Hostlist::of_labels(list).and_then(|list| budget.spend(list));
                list.map(|list| list.hosts().collect::<Vec<_>>())
                    .map_err(|error| fault(error.to_string()))
            };
            let own = if switch.nodes.trim().is_empty() { &switch.switches } else { &switch.nodes };
            let mut members = expand(own)?;
            members.sort_unstable();
            for (names, cables) in &switch.other_cables {
                for name in expand(names)? {
                    if members.binary_search(&name).is_err() {
                        return Err(fault(format!(
                            "it has cables to {}, which is not below it",
                            quoted(&name)
                        )));
                    }
                    exceptions.entry(index).or_default().insert(name, *cables);
                }
            }
        }
        Ok(Self { switches, exceptions })
    }

    /// Whether any switch says anything of its cables.
    pub(super) fn is_described(&self) -> bool {
        !self.exceptions.is_empty()
            || self.switches.iter().any(|own| own.cables != Cables::default())
    }

    /// Adds the cables between a switch and one of its members to those to its logical switch.
    pub(super) fn add(
        &self,
        sums: &mut BTreeMap<u32, Capacity>,
        switch: u32,
        logical: u32,
        member: &str,
    ) {
        let own = self.exceptions.get(&(switch as usize)).and_then(|named| named.get(member));
        let Cables { count, speed } = *own.unwrap_or(&self.switches[switch as usize].cables);
        let more = Capacity::of(count.into(), speed);
        let sum = sums.entry(logical).or_insert(Capacity { cables: 0.0, speed: 0.0 });
        *sum = Capacity { cables: sum.cables + more.cables, speed: sum.speed + more.speed };
    }
}

impl Edges {
    /// `members` gives the parents of each node, and then of each logical switch.
    pub(super) fn new(
        nodes: u32,
        members: impl Iterator<Item = BTreeMap<u32, Capacity>>,
        logical_switches: &[LogicalSwitch],
    ) -> Self {
        let mut edges = Self { nodes, starts: vec![0], ..Self::default() };
        let mut are_single = true;
        for parents in members {
            are_single &= parents.len() <= 1;
            edges
                .all
                .extend(parents.into_iter().map(|(parent, capacity)| Edge { parent, capacity }));
            edges.starts.push(edges.all.len() as u32);
        }
        if !are_single {
            let mut from_top: Vec<u32> = (0..logical_switches.len() as u32).collect();
            from_top.sort_by_key(|&own| std::cmp::Reverse(logical_switches[own as usize].level));
            let mut ancestors = vec![Vec::new(); logical_switches.len()];
            for own in from_top {
                let parents = edges.above(Member::Switch(own)).map(|edge| edges.get(edge).parent);
                let mut all: Vec<u32> = parents
                    .flat_map(|parent| ancestors[parent as usize].clone())
                    .chain([own])
                    .collect();
                all.sort_unstable();
                all.dedup();
                all.shrink_to_fit();
                ancestors[own as usize] = all;
            }
            edges.ancestors = ancestors;
        }
        edges
    }

    pub(crate) fn count(&self) -> u32 {
        self.all.len() as u32
    }

    /// Whether no member has two parents.
    pub(crate) fn are_single(&self) -> bool {
        self.ancestors.is_empty()
    }

    pub(crate) fn has_speeds(&self) -> bool {
        self.all.iter().any(|edge| edge.capacity.speed.is_finite())
    }

    #[inline]
    pub(crate) fn get(&self, edge: u32) -> &Edge {
        &self.all[edge as usize]
    }

    #[inline]
    pub(crate) fn above(&self, member: Member) -> Range<u32> {
        let at = match member {
            Member::Node(node) => node.0,
            Member::Switch(switch) => self.nodes + switch,
        } as usize;
        self.starts[at]..self.starts[at + 1]
    }

    pub(crate) fn member(&self, edge: u32) -> Member {
        let at = self.starts.partition_point(|&start| start <= edge) as u32 - 1;
        at.checked_sub(self.nodes).map_or(Member::Node(NodeId(at)), Member::Switch)
    }

    /// Only where members have several parents.
    pub(crate) fn leads_to(&self, edge: u32, top: u32) -> bool {
        self.ancestors[self.get(edge).parent as usize].binary_search(&top).is_ok()
    }

    pub(super) fn size_in_bytes(&self) -> usize {
        let ancestors: usize = self.ancestors.iter().map(|own| 24 + 4 * own.len()).sum();
        4 * self.starts.len() + size_of::<Edge>() * self.all.len() + ancestors
    }
}
