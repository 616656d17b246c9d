//! How many ranks a network can hold within each distance of a rank. The mapper's lower bound rests
//! on this.

use crate::{Allocation, Hierarchy, Level, Network, NodeId, SwitchGraph, Torus};

/// Beyond this many hops, a torus is taken to hold any number of ranks.
const MAX_HOPS: usize = 256;

/// The places for ranks at one distance from any one rank.
#[derive(Clone, Copy, Debug)]
pub struct Shell {
    pub distance: f64,
    /// An upper limit on their number.
    pub slots: u64,
    /// They all lie, with the rank itself, in one subtree of the machine that holds at most this
    /// many ranks.
    pub subtree_slots: u64,
}

impl Network {
    /// The shells between the nodes of an allocation on one island. `capacity` gives the ranks that
    /// a node holds, which are at most `max_capacity`.
    pub fn shells(
        &self,
        nodes: &Allocation,
        capacity: impl Fn(NodeId) -> u64,
        max_capacity: u64,
    ) -> Vec<Shell> {
        match self {
            Self::Tree(tree) => of_tree(tree, nodes, max_capacity),
            Self::Torus(_) if nodes.node_count() == 1 => Vec::new(),
            Self::Torus(torus) => of_torus(torus, max_capacity),
            Self::Switches(graph) => of_switches(graph, nodes, capacity),
        }
    }

    /// The ranks that each subtree holds, such that nodes of different subtrees are `distance` or
    /// more apart. `None` for a torus, and for a whole tree, whose subtrees are alike.
    pub fn subtrees_apart(
        &self,
        nodes: &Allocation,
        capacity: impl Fn(NodeId) -> u64,
        distance: f64,
    ) -> Option<Vec<u64>> {
        match self {
            Self::Torus(_) => None,
            Self::Tree(_) if nodes.is_whole() => None,
            Self::Tree(tree) => {
                let is_nearer = |level: &Level| level.count > 1 && level.cost < distance;
                let outermost = tree.levels().iter().position(is_nearer);
                let span = outermost.map_or(1, |at| tree.span(at) * tree.levels()[at].count);
                let nodes: Vec<NodeId> = nodes.nodes().collect();
                let subtrees = nodes.chunk_by(|a, b| a.0 / span == b.0 / span);
                Some(subtrees.map(|own| own.iter().map(|&node| capacity(node)).sum()).collect())
            }
            Self::Switches(graph) => {
                Some(join_by_switch(graph, nodes, capacity, distance, |_, _| {}).into_sizes())
            }
        }
    }
}

/// One shell for each level at which two of the nodes first differ.
fn of_tree(tree: &Hierarchy, nodes: &Allocation, capacity: u64) -> Vec<Shell> {
    let listed: Option<Vec<u32>> =
        (!nodes.is_whole()).then(|| nodes.nodes().map(|node| node.0).collect());
    let shell = |(index, level): (usize, &Level)| {
        let inner = tree.span(index);
        let outer = inner * level.count;
        let mut fullest = outer as usize;
        if let Some(nodes) = &listed {
            let subtrees = nodes.chunk_by(|a, b| a / outer == b / outer);
            let branching =
                subtrees.filter(|subtree| subtree[0] / inner != subtree[subtree.len() - 1] / inner);
            fullest = branching.map(<[_]>::len).max()?;
        }
        let slots = u64::from(outer - inner) * capacity;
        (slots > 0).then_some(Shell {
            distance: level.cost,
            slots,
            subtree_slots: fullest as u64 * capacity,
        })
    };
    tree.levels().iter().enumerate().filter_map(shell).collect()
}

/// One shell for each number of hops, counted from the middle of a mesh.
fn of_torus(torus: &Torus, capacity: u64) -> Vec<Shell> {
    let mut nodes_at = vec![1u64];
    for dimension in torus.dimensions() {
        let extent = dimension.extent as usize;
        let mut next = vec![0; (nodes_at.len() + extent / 2).min(MAX_HOPS + 1)];
        for (before, &nodes) in nodes_at.iter().enumerate() {
            for (hops, sum) in next[before..].iter_mut().take(extent / 2 + 1).enumerate() {
                *sum += if hops == 0 || 2 * hops == extent { nodes } else { 2 * nodes };
            }
        }
        nodes_at = next;
    }
    // From elsewhere on a mesh some nodes are further still, so the last shell has no limit.
    *nodes_at.last_mut().expect("a node is 0 hops from itself") = u64::MAX;
    let shell = |(hops, &nodes): (usize, &u64)| Shell {
        distance: hops as f64 * torus.hop_cost(),
        slots: nodes.saturating_mul(capacity),
        subtree_slots: u64::MAX,
    };
    nodes_at.iter().enumerate().skip(1).map(shell).collect()
}

/// One shell wherever the largest set of joined nodes grows.
fn of_switches(
    graph: &SwitchGraph,
    nodes: &Allocation,
    capacity: impl Fn(NodeId) -> u64,
) -> Vec<Shell> {
    let mut shells: Vec<Shell> = Vec::new();
    join_by_switch(graph, nodes, capacity, f64::INFINITY, |distance, slots| {
        if slots > shells.last().map_or(0, |last| last.slots) {
            shells.push(Shell { distance, slots, subtree_slots: slots });
        }
    });
    shells
}

/// Joins the nodes below each switch that costs less than `limit`, from the cheapest. For each that
/// has several nodes, `joined` gets its cost and the ranks that their set now holds.
fn join_by_switch(
    graph: &SwitchGraph,
    nodes: &Allocation,
    capacity: impl Fn(NodeId) -> u64,
    limit: f64,
    mut joined: impl FnMut(f64, u64),
) -> DisjointSets {
    let nodes: Vec<NodeId> = nodes.nodes().collect();
    let groups: Vec<&[NodeId]> =
        nodes.chunk_by(|&a, &b| graph.group_number(a) == graph.group_number(b)).collect();
    let mut sets = DisjointSets::new(
        groups.iter().map(|group| group.iter().map(|&node| capacity(node)).sum()).collect(),
    );

    // Only the switches above these nodes are visited, so that many small islands take no longer
    // than one large one.
    let mut switch_and_group: Vec<(u32, usize)> = Vec::new();
    for (number, group) in groups.iter().enumerate() {
        switch_and_group.extend(graph.all_above(group[0]).map(|switch| (switch, number)));
    }
    switch_and_group.sort_unstable();

    for below in switch_and_group.chunk_by(|a, b| a.0 == b.0) {
        let (switch, first) = below[0];
        let cost = graph.logical_switches()[switch as usize].cost;
        if cost >= limit {
            continue;
        }
        let mut slots = 0;
        for &(_, group) in below {
            slots = sets.join(first, group);
        }
        if below.len() > 1 || groups[first].len() > 1 {
            joined(cost, slots);
        }
    }
    sets
}

/// Union-find, with the sum of the sizes in each set.
struct DisjointSets {
    parents: Vec<usize>,
    sizes: Vec<u64>,
}

impl DisjointSets {
    fn new(sizes: Vec<u64>) -> Self {
        Self { parents: (0..sizes.len()).collect(), sizes }
    }

    fn root(&mut self, mut item: usize) -> usize {
        while self.parents[item] != item {
            self.parents[item] = self.parents[self.parents[item]];
            item = self.parents[item];
        }
        item
    }

    /// Returns the size of the joined set.
    fn join(&mut self, a: usize, b: usize) -> u64 {
        let kept = self.root(a);
        let merged = self.root(b);
        if kept != merged {
            self.parents[merged] = kept;
            self.sizes[kept] += self.sizes[merged];
        }
        self.sizes[kept]
    }

    fn into_sizes(self) -> Vec<u64> {
        let roots = (0..self.sizes.len()).filter(|&item| self.parents[item] == item);
        roots.map(|root| self.sizes[root]).collect()
    }
}
