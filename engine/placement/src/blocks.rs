//! Places a job for a launcher that can only give each node a block of consecutive ranks.
//!
//! The blocks are those of the default order. The mapper first takes each block for one rank and
//! gives it a node, and then places each node's ranks on its cores.

use std::collections::BTreeMap;
use std::ops::Range;

use rankwise_topology::{Location, NodeId, hostlist};
use rayon::prelude::*;

use crate::bottleneck::{Lowering, Moves};
use crate::candidate::Candidate;
use crate::effort::Plan;
use crate::{Algorithm, Rank, place, score};
use crate::{Construction, Control, Effort, Error, Job, Objective, Options, Outcome, Placement};

/// Of the steps for placing single ranks, the share that whole nodes are worth.
const NODE_SHARE: f64 = 0.25;

/// Which nodes the blocks may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeOrder {
    Any,
    /// The first block goes to the first node in Slurm's order of names, and so on.
    Sorted,
}

#[derive(Clone)]
struct Block {
    node: NodeId,
    ranks: Range<usize>,
}

/// With [`NodeOrder::Any`], the result is never worse than the default order.
pub fn place_in_blocks(
    job: &Job,
    order: NodeOrder,
    options: Options,
    control: &Control,
) -> Result<Outcome, Error> {
    if options.objective == Objective::Congestion {
        return Err(Error::Invalid("the congestion objective cannot keep ranks in blocks".into()));
    }
    if job.has_gpus() {
        return crate::gpus::place(job, Some(order), options, control);
    }
    let lowering = Lowering::new(job, options, control)?.filter(|_| order == NodeOrder::Any);
    let options = Options { objective: Objective::Cost, ..options };
    let blocks = default_blocks(job, order);
    let (placement, construction) = on_cores(job, &blocks, options, control)?;
    let mut best = Candidate::new(job, placement, construction);
    if order == NodeOrder::Any {
        let (moved, construction) = on_nodes(job, &blocks, options, control)?;
        let other = Candidate::new(job, on_cores(job, &moved, options, control)?.0, construction);
        if other.volumes.cost < best.volumes.cost {
            best = other;
        }
    }
    let mut lowered = None;
    if let Some(lowering) = lowering {
        let steps = Plan::steps_of_effort(job, options.effort) * NODE_SHARE;
        let (found, figures) = lowering.run(best, steps, Moves::Nodes)?;
        (best, lowered) = (found, Some(figures));
    }
    let Candidate { placement, construction, .. } = best;
    debug_assert!(job.placement(placement.0.clone()).is_ok());
    let score = score(job, &placement, control)?;
    Ok(Outcome { placement, construction, score, lowered, cut_short: control.was_cut_short() })
}

/// Each node gets as many ranks as it has in the default order.
fn default_blocks(job: &Job, order: NodeOrder) -> Vec<Block> {
    let default = job.default_order();
    let on_one_node = default.0.chunk_by(|a, b| a.node == b.node);
    let mut sizes: Vec<(NodeId, usize)> =
        on_one_node.map(|ranks| (ranks[0].node, ranks.len())).collect();
    if order == NodeOrder::Sorted {
        let by_name: BTreeMap<String, _> =
            sizes.iter().map(|&size| (job.machine.host_name(size.0), size)).collect();
        let mut names: Vec<&String> = by_name.keys().collect();
        hostlist::sort(&mut names);
        sizes = names.into_iter().map(|name| by_name[name]).collect();
    }
    let mut first = 0;
    let block = |(node, size)| {
        let ranks = first..first + size;
        first = ranks.end;
        Block { node, ranks }
    };
    sizes.into_iter().map(block).collect()
}

/// Moves the blocks of the most common size. The others stay, as they fit no other block's node.
fn on_nodes(
    job: &Job,
    blocks: &[Block],
    options: Options,
    control: &Control,
) -> Result<(Vec<Block>, Construction), Error> {
    let mut blocks_of_size: BTreeMap<usize, usize> = BTreeMap::new();
    for block in blocks {
        *blocks_of_size.entry(block.ranks.len()).or_default() += 1;
    }
    let (size, _) =
        blocks_of_size.into_iter().max_by_key(|&(_, count)| count).expect("a job has a rank");
    let (mut movable, fixed): (Vec<Block>, Vec<Block>) =
        blocks.iter().cloned().partition(|block| block.ranks.len() == size);

    let mut nodes = job.allocation.clone();
    if !fixed.is_empty() || job.min_capacity() < size {
        let is_taken = |node| fixed.binary_search_by_key(&node, |block| block.node).is_ok();
        nodes.retain(|node| job.capacity(node) >= size && !is_taken(node));
    }
    let mut block_of = vec![None; job.ranks()];
    for (number, block) in movable.iter().enumerate() {
        block_of[block.ranks.clone()].fill(Some(Rank(number as u32)));
    }
    let traffic = job.traffic.regrouped(0..job.ranks(), movable.len(), |rank| block_of[rank])?;
    let outcome = place(&job.with_one_rank_per_node(&traffic, nodes)?, options, control)?;

    for (block, location) in movable.iter_mut().zip(outcome.placement.locations()) {
        block.node = location.node;
    }
    movable.extend(fixed);
    movable.sort_by_key(|block| block.ranks.start);
    Ok((movable, outcome.construction))
}

/// `blocks` are in rank order.
fn on_cores(
    job: &Job,
    blocks: &[Block],
    options: Options,
    control: &Control,
) -> Result<(Placement, Construction), Error> {
    // There is one search for each node, so each must be short.
    let mut options = Options { effort: Effort::Fast, ..options };
    // The ranks of one node need not form a grid.
    if options.algorithm == Algorithm::Lattice {
        options.algorithm = Algorithm::Auto;
    }
    let place_block =
        |Block { node, ranks }: &Block| -> Result<(Vec<Location>, Construction), Error> {
            let are_cores_equally_near = job.machine.node(*node).levels().len() < 2;
            if are_cores_equally_near || control.should_stop() {
                return Ok((
                    job.default_slots(std::iter::once(*node)).take(ranks.len()).collect(),
                    Construction::DefaultOrder,
                ));
            }
            let within =
                |rank: usize| ranks.contains(&rank).then(|| Rank((rank - ranks.start) as u32));
            let traffic = job.traffic.regrouped(ranks.clone(), ranks.len(), within)?;
            let outcome =
                place(&job.on_one_node(&traffic, *node, job.capacity(*node))?, options, control)?;
            Ok((outcome.placement.0, outcome.construction))
        };
    let placed: Vec<_> = blocks.par_iter().map(place_block).collect::<Result<_, _>>()?;
    let searched =
        placed.iter().map(|block| block.1).find(|&own| own != Construction::DefaultOrder);
    let locations = placed.into_iter().flat_map(|block| block.0).collect();
    Ok((Placement(locations), searched.unwrap_or(Construction::DefaultOrder)))
}
