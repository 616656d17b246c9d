//! Decides which end of each cable between two switches is the upper one. A dump states no level.

use std::collections::{BTreeSet, VecDeque};

/// What is on a switch's ports.
pub(super) struct Neighbourhood {
    /// Those that the machine will have.
    pub(super) hosts: usize,
    /// With those that have no name, or that are no compute nodes.
    pub(super) adapters: usize,
    pub(super) switches: BTreeSet<usize>,
}

/// By switch, those directly below it. A switch that joins no further hosts has none.
pub(super) fn children(all: &[Neighbourhood]) -> Vec<Vec<usize>> {
    let heights = heights(all);
    let mut from_bottom: Vec<usize> =
        (0..all.len()).filter(|&own| heights[own].is_some()).collect();
    from_bottom.sort_by_key(|&own| heights[own]);
    // By switch, the switches with hosts that are at it or below it.
    let mut covered = vec![BTreeSet::new(); all.len()];
    let mut children = vec![Vec::new(); all.len()];
    for own in from_bottom {
        let is_below = |&other: &usize| !covered[other].is_empty() && heights[other] < heights[own];
        let below: Vec<usize> = all[own].switches.iter().copied().filter(is_below).collect();
        let mut reached: BTreeSet<usize> =
            below.iter().flat_map(|&child| covered[child].clone()).collect();
        reached.extend((all[own].hosts > 0).then_some(own));
        let is_above = |&other: &usize| heights[other] > heights[own];
        let adds_hosts = below.iter().all(|&child| covered[child].len() < reached.len());
        if adds_hosts || all[own].switches.iter().any(is_above) {
            (covered[own], children[own]) = (reached, below);
        }
    }
    children
}

/// By switch: its distance from the leaves, and then for a leaf, less the further it hangs below
/// another leaf. Absent for a switch that no leaf reaches.
fn heights(all: &[Neighbourhood]) -> Vec<Option<(usize, isize)>> {
    // A spine may have a few storage or management hosts.
    let is_spine = |own: &Neighbourhood| {
        let busier = own.switches.iter().filter(|&&other| all[other].adapters > own.adapters);
        busier.count() >= 2 && own.adapters < own.switches.len()
    };
    let leaves = (0..all.len()).filter(|&own| all[own].hosts > 0 && !is_spine(&all[own]));
    let mut levels = vec![None; all.len()];
    spread(all, leaves, |_| true, &mut levels);
    let is_leaf = |own: usize| levels[own] == Some(0);
    let has_uplink =
        |&own: &usize| is_leaf(own) && !all[own].switches.iter().all(|&other| is_leaf(other));
    let mut depths = vec![None; all.len()];
    spread(all, (0..all.len()).filter(has_uplink), is_leaf, &mut depths);
    // Of leaves that are linked only to each other, the one with the most links is on top.
    let mut by_links: Vec<usize> = (0..all.len()).filter(|&own| is_leaf(own)).collect();
    by_links.sort_by_key(|&own| std::cmp::Reverse((all[own].switches.len(), all[own].adapters)));
    for own in by_links {
        if depths[own].is_none() {
            spread(all, [own].into_iter(), is_leaf, &mut depths);
        }
    }
    let height = |(level, depth): (&Option<usize>, &Option<usize>)| {
        Some(((*level)?, -(depth.unwrap_or(0) as isize)))
    };
    levels.iter().zip(&depths).map(height).collect()
}

/// Gives each switch that has no distance yet its hops from the nearest of the `sources`, over those
/// that are `open`.
fn spread(
    all: &[Neighbourhood],
    sources: impl Iterator<Item = usize>,
    open: impl Fn(usize) -> bool,
    distances: &mut [Option<usize>],
) {
    let mut queue: VecDeque<(usize, usize)> = sources.map(|own| (own, 0)).collect();
    while let Some((own, distance)) = queue.pop_front() {
        if distances[own].is_none() {
            distances[own] = Some(distance);
            queue.extend(
                all[own]
                    .switches
                    .iter()
                    .filter(|&&other| open(other))
                    .map(|&other| (other, distance + 1)),
            );
        }
    }
}
