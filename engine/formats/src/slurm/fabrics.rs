//! Slurm's kinds of topology, whichever file gives them.

use std::collections::HashMap;

use rankwise_topology::{Region, Switch, SwitchGraph, quoted};

use super::records::hostlist;
use crate::machine::{Fabric, NamedTorus};

pub(super) const MAX_RING_LENGTH: u32 = 16;
/// With no sizes given, blocks pair up this many times.
const DOUBLINGS: u32 = 4;

/// Why a topology was refused, and what is at fault.
pub(super) struct Fault(pub(super) Culprit, pub(super) String);

#[derive(Clone, Copy)]
pub(super) enum Culprit {
    /// The switch, block or ring with this place in the list.
    Entry(usize),
    BlockSizes,
    Whole,
}

pub(super) fn tree(switches: Vec<Switch>, warnings: &mut Vec<String>) -> Result<Fabric, Fault> {
    check(&switches, "switch", warnings).map(|()| Fabric::Switches(switches))
}

fn check(switches: &[Switch], noun: &str, warnings: &mut Vec<String>) -> Result<(), Fault> {
    let leaves = || switches.iter().enumerate().filter(|(_, switch)| !switch.nodes.is_empty());
    let lists = leaves()
        .map(|(at, leaf)| hostlist(&leaf.nodes).map_err(|cause| Fault(Culprit::Entry(at), cause)));
    let lists = lists.collect::<Result<Vec<_>, _>>()?;
    let (graph, _) = SwitchGraph::new(switches).map_err(|error| {
        let culprit = error.switch.as_ref().map_or(Culprit::Whole, |&(at, _)| Culprit::Entry(at));
        Fault(culprit, error.describe(noun))
    })?;
    if graph.islands().len() > 1 {
        warnings.push(format!(
            "no switch reaches all nodes; a job cannot span the {} islands",
            graph.islands().len()
        ));
    }
    let empty =
        switches.iter().find(|switch| switch.nodes.is_empty() && switch.switches.is_empty());
    warnings.extend(
        empty.map(|switch| format!("{} holds no nodes and no switches", quoted(&switch.name))),
    );
    let mut leaf_of = HashMap::new();
    let is_again =
        |(leaf, host): &(usize, String)| *leaf_of.entry(host.clone()).or_insert(*leaf) != *leaf;
    let twice = lists
        .iter()
        .enumerate()
        .flat_map(|(leaf, list)| list.hosts().map(move |host| (leaf, host)))
        .find(is_again);
    warnings.extend(
        twice.map(|(_, host)| format!("some nodes, such as {host}, are on several leaves")),
    );
    Ok(())
}

/// A block is a leaf. Each larger size puts a switch over so many blocks in a row, and one more
/// joins them all.
pub(super) fn blocks(
    mut switches: Vec<Switch>,
    sizes: &[u32],
    warnings: &mut Vec<String>,
) -> Result<Fabric, Fault> {
    if switches.iter().all(|block| block.nodes.is_empty()) {
        return Err(Fault(Culprit::Whole, "no block holds a node".into()));
    }
    let multiple = |&size: &u32| match size.checked_div(sizes[0]) {
        Some(blocks) if blocks * sizes[0] == size && blocks.is_power_of_two() => {
            Ok(blocks as usize)
        }
        _ => Err(Fault(
            Culprit::BlockSizes,
            format!("the block size {size} is not the first, {}, times a power of two", sizes[0]),
        )),
    };
    let mut spans = match sizes {
        [] => (1..=DOUBLINGS).map(|doubling| 1 << doubling).collect(),
        _ => sizes.iter().map(multiple).collect::<Result<Vec<_>, _>>()?,
    };
    let count = switches.len();
    spans.retain(|&span| 1 < span && span < count);
    spans.extend((count > 1).then(|| count.next_power_of_two()));
    spans.sort_unstable();
    spans.dedup();
    let mut first = 0;
    let mut below = 1;
    for span in spans {
        let over = |(index, children): (usize, &[Switch])| Switch {
            name: format!("blocks:{}-{}/{span}", index * span + 1, count.min((index + 1) * span)),
            switches: children
                .iter()
                .map(|child| child.name.as_str())
                .collect::<Vec<_>>()
                .join(","),
            ..Default::default()
        };
        let level: Vec<Switch> =
            switches[first..].chunks(span / below).enumerate().map(over).collect();
        first = switches.len();
        below = span;
        switches.extend(level);
    }
    check(&switches, "block", warnings).map_err(|Fault(culprit, cause)| {
        // The switches above the blocks are on no line of the file.
        let is_made_up = matches!(culprit, Culprit::Entry(at) if at >= count);
        Fault(if is_made_up { Culprit::Whole } else { culprit }, cause)
    })?;
    Ok(Fabric::Blocks(switches))
}

/// Each has its nodes in ring order.
pub(super) fn rings(rings: Vec<Switch>) -> Result<Fabric, Fault> {
    let ring = |(at, Switch { name, nodes: hosts, .. }): (usize, Switch)| {
        let count = hostlist(&hosts).map_err(|cause| Fault(Culprit::Entry(at), cause))?.count();
        if count > MAX_RING_LENGTH {
            return Err(Fault(
                Culprit::Entry(at),
                format!("ring {} has {count} nodes; Slurm takes {MAX_RING_LENGTH}", quoted(&name)),
            ));
        }
        let regions = vec![Region { anchor: vec![0], extents: vec![count], hosts }];
        Ok(NamedTorus { name, extents: vec![count], regions, boxes: Vec::new() })
    };
    rings.into_iter().enumerate().map(ring).collect::<Result<_, _>>().map(Fabric::Tori)
}

/// The same as [`tree`], for switches that come from no line of a file.
pub(crate) fn checked_tree(
    switches: Vec<Switch>,
    warnings: &mut Vec<String>,
) -> Result<Fabric, crate::Error> {
    tree(switches, warnings).map_err(|Fault(_, cause)| crate::Error(cause))
}
