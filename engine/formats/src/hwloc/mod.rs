//! The XML that `lstopo` writes, in versions 1 to 3.

mod devices;
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use rankwise_topology::{Node, Threads};

pub(crate) use self::objects::Bitmap;
use self::objects::{Core, Kind, Objects};
use crate::machine::{Hardware, node_levels};
use crate::{Error, Text};

const MAX_KINDS: usize = 30;

pub fn recognises(text: &Text) -> bool {
    text.head().trim_ascii_start().starts_with(b"<")
}

/// CPUs outside the allowed set are left out, and so are cores with no other.
pub fn read(text: &str) -> Result<Hardware, Error> {
    let Objects { cores, memories, numa_nodes } = Objects::read(text)?;
    // By kind and nesting: for each core, the object that holds it.
    let mut holders: BTreeMap<(Kind, usize), Vec<Option<usize>>> = BTreeMap::new();
    for (index, core) in cores.iter().enumerate() {
        for (at, &(kind, object)) in core.path.iter().enumerate() {
            let nesting = core.path[..at].iter().filter(|outer| outer.0 == kind).count();
            holders.entry((kind, nesting)).or_insert_with(|| vec![None; cores.len()])[index] =
                Some(object);
        }
        if holders.len() > MAX_KINDS {
            return Err(Error(format!(
                "the cores lie in more than the limit of {MAX_KINDS} kinds of nested object"
            )));
        }
    }
    // A core may have several memories or none. Those with the same ones are one domain.
    let mut domains = BTreeMap::new();
    let domain = |core: &Core| {
        let own: Vec<usize> = (0..memories.len())
            .filter(|&at| core.cpus.iter().any(|&cpu| memories[at].has(cpu)))
            .collect();
        let next = domains.len();
        (!own.is_empty()).then(|| *domains.entry(own).or_insert(next))
    };
    holders.insert((Kind::Numa, 0), cores.iter().map(domain).collect());

    let count = |kind| holders.get(&(kind, 0)).map_or(0, |holder| distinct(holder) as u32);
    let packages = count(Kind::Package);
    let l3_caches = count(Kind::Cache(std::cmp::Reverse(3)));
    let levels = node_levels(levels(&holders, cores.len()));
    let threads = Threads::Numbered(cores.into_iter().map(|core| core.cpus).collect());
    let node = Node::new(levels, threads, Vec::new()).map_err(|error| Error(error.to_string()))?;
    Ok(Hardware {
        node,
        packages: Some(packages),
        numa_nodes: Some(numa_nodes),
        l3_caches: Some(l3_caches),
        devices: devices::read(text)?,
    })
}

fn distinct(holder: &[Option<usize>]) -> usize {
    holder.iter().flatten().collect::<BTreeSet<_>>().len()
}

/// Names and counts, from the largest objects down. A kind that parts no further cores is left out.
fn levels(
    holders: &BTreeMap<(Kind, usize), Vec<Option<usize>>>,
    cores: usize,
) -> Vec<(String, Vec<u32>)> {
    let size = |holder: &[Option<usize>]| {
        holder.iter().flatten().count() as f64 / distinct(holder).max(1) as f64
    };
    let mut kinds: Vec<(f64, Kind, &[Option<usize>])> =
        holders.iter().map(|(&(kind, _), h)| (size(h), kind, &h[..])).collect();
    kinds.sort_by(|a, b| b.0.total_cmp(&a.0));
    // By core: whether a member of the last level starts there.
    let mut starts: Vec<bool> = (0..cores).map(|core| core == 0).collect();
    let mut levels = Vec::new();
    let counts = |above: &[bool], own: &[bool]| {
        let mut counts: Vec<u32> = Vec::new();
        for (&is_new_above, &is_new) in above.iter().zip(own) {
            counts.extend(is_new_above.then_some(0));
            *counts.last_mut().expect("the first core starts a member") += u32::from(is_new);
        }
        counts
    };
    for (_, kind, holder) in kinds {
        let finer: Vec<bool> =
            (0..cores).map(|core| starts[core] || holder[core] != holder[core - 1]).collect();
        // A cache of one core is part of that core, but a socket of one core is still a socket.
        let is_level = finer.contains(&false) || matches!(kind, Kind::Package | Kind::Numa);
        if finer != starts && is_level {
            levels.push((kind.name(), counts(&starts, &finer)));
            starts = finer;
        }
    }
    levels.push(("core".into(), counts(&starts, &vec![true; cores])));
    levels
}
