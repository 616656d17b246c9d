//! Places a job: the portfolio of mappers first, and then whatever else its fill and objective call
//! for.

use crate::bottleneck::{Lowered, Lowering, Moves};
use crate::bound::meets;
use crate::candidate::Candidate;
use crate::portfolio::{self, Winner};
use crate::{Algorithm, Construction, Control, Error, Job, Options, Placement, Score, repack};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub placement: Placement,
    pub construction: Construction,
    pub score: Score,
    /// Absent for the cost objective.
    pub lowered: Option<Lowered>,
    /// Whether the time limit ended the search.
    pub cut_short: bool,
}

/// Gives each rank of `job` cores of its own.
pub fn place(job: &Job, options: Options, control: &Control) -> Result<Outcome, Error> {
    if job.has_gpus() {
        return crate::gpus::place(job, None, options, control);
    }
    let lowering = Lowering::new(job, options, control)?;
    lowering.iter().for_each(|lowering| control.expect_later_work(lowering.multiple()));
    let Winner { mut best, default, bound, steps } = portfolio::run(job, options, control)?;
    if options.algorithm == Algorithm::Auto
        && !meets(best.volumes.cost, bound)
        && let Some(repacked) = repack::improve(job, &best.placement, options, control)?
    {
        best = Candidate::new(job, repacked, best.construction);
    }
    let mut lowered = None;
    if let Some(lowering) = lowering {
        let (found, figures) = lowering.run(best, steps, Moves::NodesAndRanks)?;
        (best, lowered) = (found, Some(figures));
    }
    if control.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let Candidate { placement, construction, volumes } = best;
    debug_assert!(job.placement(placement.0.clone()).is_ok() && job.obeys_fill(&placement));
    let score = Score::new(job, &volumes, &default, bound);
    Ok(Outcome { placement, construction, score, lowered, cut_short: control.was_cut_short() })
}
