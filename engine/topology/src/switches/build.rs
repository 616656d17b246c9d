//! Finds the groups and logical switches of checked switches, and the machine order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::edges::{CableTable, Edges};
use super::wiring::{Wiring, overall};
use super::{Group, LogicalSwitch, Switch, SwitchError, SwitchGraph};
use crate::{Capacity, NodeId};

/// The most links followed in finding what lies above each group.
const MAX_STEPS: usize = 1 << 26;

/// A group before it has its place in machine order.
struct Draft {
    hosts: Vec<String>,
    leaves: Vec<u32>,
    /// Switches at first and then logical switches, with the links that lead there.
    above: Vec<(u32, u8)>,
}

pub(super) fn graph(
    switches: &[Switch],
    mut wiring: Wiring,
    allows: &mut dyn FnMut(usize) -> bool,
) -> Result<(SwitchGraph, Vec<String>), SwitchError> {
    let mut drafts = drafts(std::mem::take(&mut wiring.hosts), &wiring.parents, allows)?;
    let (mut logical_switches, logical_switch_of) = logical_switches(switches, &wiring, &drafts);
    let logical_switch =
        |switch: u32| logical_switch_of[switch as usize].expect("it is above a node");
    let preference: Vec<_> = logical_switches
        .iter()
        .map(|logical_switch| (logical_switch.cost.to_bits(), Reverse(logical_switch.groups.len())))
        .collect();
    let first = |a: u32, b: u32| std::cmp::min_by_key(a, b, |&id| (preference[id as usize], id));
    for (own, parents) in logical_switch_of.iter().zip(&wiring.parents) {
        if let Some(own) = own.map(|own| &mut logical_switches[own as usize]) {
            own.parent = parents
                .iter()
                .map(|&parent| logical_switch(parent))
                .chain(own.parent)
                .reduce(first);
        }
    }

    // The drafts come in the order of mention, and each logical switch takes its turn from the
    // first below it.
    let mut turns = vec![None; logical_switches.len()];
    let mut placed = Vec::new();
    for (mention, mut draft) in drafts.drain(..).enumerate() {
        draft.above.iter_mut().for_each(|above| above.0 = logical_switch(above.0));
        draft.above.sort_unstable();
        draft.above.dedup_by_key(|above| above.0);
        let parent = draft
            .leaves
            .iter()
            .map(|&leaf| logical_switch(leaf))
            .reduce(first)
            .expect("a node has a leaf");
        let path = std::iter::successors(Some(parent), |&id| logical_switches[id as usize].parent);
        let mut key: Vec<usize> =
            path.map(|id| *turns[id as usize].get_or_insert(mention)).collect();
        key.reverse();
        key.push(mention);
        placed.push((key, parent, draft));
    }
    placed.sort_by(|a, b| a.0.cmp(&b.0));

    logical_switches.iter_mut().for_each(|logical_switch| logical_switch.groups.clear());
    let mut hosts = Vec::new();
    let mut group_of = Vec::new();
    let mut groups = Vec::new();
    let mut leaves_of_group = Vec::new();
    for (number, (_, parent, Draft { hosts: own, above, leaves })) in (0..).zip(placed) {
        above.iter().for_each(|above| logical_switches[above.0 as usize].groups.push(number));
        groups.push(Group {
            nodes: hosts.len() as u32..(hosts.len() + own.len()) as u32,
            above,
            parent,
        });
        leaves_of_group.push(leaves);
        hosts.extend(own);
        group_of.resize(hosts.len(), number);
    }
    let mut switch_counts =
        vec![0; wiring.levels.iter().max().map_or(0, |&top| usize::from(top) + 1)];
    wiring.levels.iter().for_each(|&level| switch_counts[usize::from(level)] += 1);
    let islands = islands(&logical_switches, &groups);
    let edges = Edges::default();
    let mut graph =
        SwitchGraph { islands, group_of, groups, logical_switches, switch_counts, edges };

    let table = CableTable::new(switches)?;
    graph.edges = if graph.is_tree() && !table.is_described() {
        plain_edges(&graph)
    } else {
        let mut of_switches = vec![BTreeMap::new(); graph.logical_switches.len()];
        for (child, parents) in wiring.parents.iter().enumerate() {
            let Some(own) = logical_switch_of[child] else { continue };
            for &parent in parents {
                let sums = &mut of_switches[own as usize];
                table.add(sums, parent, logical_switch(parent), &switches[child].name);
            }
        }
        let of_node = |(host, &group): (&String, &u32)| {
            let mut sums = BTreeMap::new();
            for &leaf in &leaves_of_group[group as usize] {
                table.add(&mut sums, leaf, logical_switch(leaf), host);
            }
            sums
        };
        let members = hosts.iter().zip(&graph.group_of).map(of_node).chain(of_switches);
        Edges::new(graph.node_count(), members, &graph.logical_switches)
    };
    Ok((graph, hosts))
}

/// Where nothing is said of the cables of a tree, each member has one link to its first parent.
fn plain_edges(graph: &SwitchGraph) -> Edges {
    let of_nodes = (0..graph.node_count()).map(|node| graph.path(NodeId(node)).next());
    let parents = of_nodes.chain(graph.logical_switches.iter().map(|own| own.parent));
    let single = |parent: Option<u32>| {
        parent.map(|own| (own, Capacity::of(1.0, None))).into_iter().collect()
    };
    Edges::new(graph.node_count(), parents.map(single), &graph.logical_switches)
}

fn drafts(
    hosts: Vec<(String, Vec<u32>)>,
    parents: &[Vec<u32>],
    allows: &mut dyn FnMut(usize) -> bool,
) -> Result<Vec<Draft>, SwitchError> {
    let mut drafts = Vec::new();
    let mut known = HashMap::new();
    for (host, leaves) in hosts {
        let number = *known.entry(leaves).or_insert_with_key(|leaves| {
            drafts.push(Draft { hosts: Vec::new(), leaves: leaves.clone(), above: Vec::new() });
            drafts.len() - 1
        });
        drafts[number].hosts.push(host);
    }
    let mut seen_by = vec![usize::MAX; parents.len()];
    let mut steps = 0;
    for (number, draft) in drafts.iter_mut().enumerate() {
        draft.above.extend(draft.leaves.iter().map(|&leaf| (leaf, 1)));
        let mut next = 0;
        while let Some(&(switch, links)) = draft.above.get(next) {
            let is_new = |&&parent: &&u32| {
                std::mem::replace(&mut seen_by[parent as usize], number) != number
            };
            draft.above.extend(
                parents[switch as usize].iter().filter(is_new).map(|&parent| (parent, links + 1)),
            );
            next += 1;
            steps += 2 + parents[switch as usize].len();
        }
        if !allows(draft.above.len()) {
            return Err(overall("there is no room for the ways up from the leaves".into()));
        }
        if steps > MAX_STEPS {
            return Err(overall(format!(
                "the ways up from the leaves have more than the limit of {MAX_STEPS} links; give \
                 the spines as one switch"
            )));
        }
    }
    Ok(drafts)
}

/// By rising cost and with no parents yet, and each switch's logical switch if it is above a node.
fn logical_switches(
    switches: &[Switch],
    wiring: &Wiring,
    drafts: &[Draft],
) -> (Vec<LogicalSwitch>, Vec<Option<u32>>) {
    let mut below = vec![Vec::new(); switches.len()];
    for (number, draft) in (0..).zip(drafts) {
        draft.above.iter().for_each(|above| below[above.0 as usize].push(number));
    }
    let mut order: Vec<usize> =
        (0..switches.len()).filter(|&switch| !below[switch].is_empty()).collect();
    order.sort_by(|&a, &b| {
        wiring.costs[a].total_cmp(&wiring.costs[b]).then(wiring.levels[a].cmp(&wiring.levels[b]))
    });
    let mut logical_switches = Vec::<LogicalSwitch>::new();
    let mut logical_switch_of = vec![None; switches.len()];
    let mut known = HashMap::new();
    for switch in order {
        let level = wiring.levels[switch];
        let cost = wiring.costs[switch].abs();
        let groups = &below[switch];
        let id = *known.entry((level, cost.to_bits(), groups)).or_insert_with(|| {
            logical_switches.push(LogicalSwitch {
                names: Vec::new(),
                level,
                cost,
                parent: None,
                groups: groups.clone(),
            });
            logical_switches.len() - 1
        });
        logical_switches[id].names.push(switches[switch].name.clone());
        logical_switch_of[switch] = Some(id as u32);
    }
    (logical_switches, logical_switch_of)
}

/// The logical switches at the top, but for those whose nodes another has too.
fn islands(logical_switches: &[LogicalSwitch], groups: &[Group]) -> Vec<u32> {
    let logical_switch = |id: u32| &logical_switches[id as usize];
    let covers = |other: u32, own: u32| {
        let more = &logical_switch(other).groups;
        let fewer = &logical_switch(own).groups;
        logical_switch(other).parent.is_none()
            && (more.len(), own) > (fewer.len(), other)
            && fewer.iter().all(|group| more.binary_search(group).is_ok())
    };
    let is_island = |&own: &u32| {
        let rivals = &groups[logical_switch(own).groups[0] as usize].above;
        logical_switch(own).parent.is_none() && !rivals.iter().any(|other| covers(other.0, own))
    };
    let mut islands: Vec<u32> = (0..logical_switches.len() as u32).filter(is_island).collect();
    islands.sort_by_key(|&id| &logical_switch(id).groups);
    islands
}
