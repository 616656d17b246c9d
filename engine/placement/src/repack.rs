//! Lets each node's ranks choose among all its cores, where the fill is `pack` and a count leaves
//! some unused.
//!
//! The portfolio works on a fixed choice of cores, which fills the largest sockets first. Two
//! groups of 24 ranks would rather have 24 cores of each socket than 32 of one and 16 of the other.
//! So each node is placed again as a job of its own.

use rankwise_topology::{Location, NodeId};
use rayon::prelude::*;

use crate::score::Volumes;
use crate::{Control, Effort, Error, Job, Options, Placement, Rank, portfolio};

/// A placement that costs no more, with every rank on the same node. `None` if no node leaves a
/// choice.
pub(crate) fn improve(
    job: &Job,
    placement: &Placement,
    options: Options,
    control: &Control,
) -> Result<Option<Placement>, Error> {
    let slots_of_layout: Vec<Option<usize>> = job
        .layouts()
        .iter()
        .map(|layout| layout.slots_to_choose_among(job.node_of(layout)))
        .collect();
    if slots_of_layout.iter().all(Option::is_none) {
        return Ok(None);
    }
    let slots = |node: NodeId, _: &[usize]| slots_of_layout[job.layout_number(node)];
    place_within_nodes(job, placement, slots, options, control).map(Some)
}

/// Places each node's ranks again as a job of its own, on the number of slots that `slots` gives for
/// the node and its ranks. The result costs no more.
pub(crate) fn place_within_nodes(
    job: &Job,
    placement: &Placement,
    slots: impl Fn(NodeId, &[usize]) -> Option<usize> + Sync,
    options: Options,
    control: &Control,
) -> Result<Placement, Error> {
    let at = placement.locations();
    let mut ranks: Vec<usize> = (0..at.len()).collect();
    ranks.sort_by_key(|&rank| at[rank].node);

    // There is one search for each node, so each must be short.
    let options = Options { effort: Effort::Fast, ..options };
    let place_again = |ranks: &[usize]| -> Result<Vec<Location>, Error> {
        let node = at[ranks[0]].node;
        let current = Placement(ranks.iter().map(|&rank| at[rank]).collect());
        let Some(slots) = slots(node, ranks) else { return Ok(current.0) };
        if ranks.len() == 1 || control.should_stop() {
            return Ok(current.0);
        }
        let local_rank =
            |rank: usize| ranks.binary_search(&rank).ok().map(|index| Rank(index as u32));
        let traffic = job.traffic.regrouped(ranks.iter().copied(), ranks.len(), local_rank)?;
        let on_node = job.on_one_node(&traffic, node, slots)?;
        let best = portfolio::run(&on_node, options, control)?.best;
        Ok(if best.volumes.cost < Volumes::of(&on_node, &current).cost {
            best.placement.0
        } else {
            current.0
        })
    };
    let by_node: Vec<Vec<Location>> = ranks
        .par_chunk_by(|&a, &b| at[a].node == at[b].node)
        .map(place_again)
        .collect::<Result<_, _>>()?;

    let mut improved = placement.clone();
    for (&rank, location) in ranks.iter().zip(by_node.into_iter().flatten()) {
        improved.0[rank] = location;
    }
    Ok(improved)
}
