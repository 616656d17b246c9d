//! Places a job whose ranks have GPUs. The usual mappers choose each rank's node, and its GPU there
//! then decides its cores and its NIC.

mod assign;
mod choice;
mod loads;
mod slots;

use rankwise_topology::Links;

use self::assign::assign;
pub(crate) use self::loads::on_devices;
pub(crate) use self::slots::GpuSlots;
pub use self::slots::{GpuSlot, GpuUse};
use crate::bottleneck::{Lowering, Moves};
use crate::candidate::Candidate;
use crate::effort::Plan;
use crate::score::Volumes;
use crate::{
    Construction, Control, Effort, Error, Job, Lowered, NodeOrder, Objective, Options, Outcome,
    Resource, Score, predict,
};

/// Of the steps for placing single ranks, the share that moving whole nodes is worth.
const NODE_SHARE: f64 = 0.05;

/// The default effort searches no more than the fast one for a larger job. What a longer search saves
/// in cost there, it mostly loses again in ranks that leave their rail.
const SEARCHED_UP_TO: usize = 512;

/// With `blocks`, each node has consecutive ranks.
pub(crate) fn place(
    job: &Job,
    blocks: Option<NodeOrder>,
    options: Options,
    control: &Control,
) -> Result<Outcome, Error> {
    let fast = Options { effort: Effort::Fast, ..options };
    let quick = with_effort(job, blocks, fast, control)?;
    let is_enough = match options.effort {
        Effort::Fast => true,
        Effort::Default => job.ranks() > SEARCHED_UP_TO,
        Effort::Best => false,
    };
    if is_enough || control.should_stop() {
        return Ok(quick);
    }
    let searched = with_effort(job, blocks, options, control)?;
    let value = |own: &Outcome| own.lowered.map_or(own.score.cost, |lowered| lowered.value);
    let cut_short = searched.cut_short;
    Ok(if value(&quick) < value(&searched) { Outcome { cut_short, ..quick } } else { searched })
}

fn with_effort(
    job: &Job,
    blocks: Option<NodeOrder>,
    options: Options,
    control: &Control,
) -> Result<Outcome, Error> {
    let plain = job.without_gpus()?;
    let is_timed = options.objective == Objective::Time;
    // This refuses a machine with no speeds.
    let lowering = if is_timed { Lowering::new(&plain, options, control)? } else { None };
    let first = if is_timed { Options { objective: Objective::Cost, ..options } } else { options };
    let on_nodes = match blocks {
        None => crate::place(&plain, first, control)?,
        Some(order) => crate::place_in_blocks(&plain, order, first, control)?,
    };
    let Outcome { mut construction, mut lowered, .. } = on_nodes;
    let mut placement = assign(job, &on_nodes.placement, control);
    let default_order = job.default_order();

    if let Some(lowering) = lowering {
        let links = Links::of(job.machine);
        let time = |placement| predict(job, &links, placement, control);
        let (of_cheap, of_default) = rayon::join(|| time(&placement), || time(&default_order));
        let (of_cheap, of_default) = (of_cheap?, of_default?);
        let may_move = blocks != Some(NodeOrder::Sorted);
        let mut best = of_cheap;
        let is_in_network = |(own, _)| matches!(own, Resource::Link(_) | Resource::Rail { .. });
        if may_move && of_cheap.bottleneck.is_some_and(is_in_network) {
            let cheap = Candidate::new(&plain, on_nodes.placement, construction);
            let steps = Plan::steps_of_effort(&plain, options.effort) * NODE_SHARE;
            let (moved, _) = lowering.run(cheap, steps, Moves::Nodes)?;
            let other = assign(job, &moved.placement, control);
            let prediction = predict(job, &links, &other, control)?;
            if prediction.seconds < best.seconds {
                (placement, construction, best) = (other, moved.construction, prediction);
            }
        }
        if may_move && of_default.seconds < best.seconds {
            (placement, construction, best) =
                (default_order.clone(), Construction::DefaultOrder, of_default);
        }
        lowered = Some(Lowered {
            value: best.seconds,
            cost_objective: of_cheap.seconds,
            default: of_default.seconds,
            predictions: Some((best, of_default)),
        });
    }
    if control.is_cancelled() {
        return Err(Error::Cancelled);
    }
    debug_assert!(job.placement(placement.0.clone()).is_ok());
    // The plain job's ranks may take any cores, so its bound holds here too.
    let [volumes, default] = [&placement, &default_order].map(|own| Volumes::of(job, own));
    let score = Score::new(job, &volumes, &default, on_nodes.score.lower_bound);
    Ok(Outcome { placement, construction, score, lowered, cut_short: control.was_cut_short() })
}
