//! Places a job: the portfolio of mappers first, and then whatever else its fill and objective call
//! for.

use rankwise_topology::Links;

use crate::bound::meets;
use crate::candidate::Candidate;
use crate::congestion::{Congestion, lower_congestion};
use crate::portfolio::{self, Winner};
use crate::{
    Algorithm, Construction, Control, Error, Job, Objective, Options, Placement, Score, repack,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub placement: Placement,
    pub construction: Construction,
    pub score: Score,
    /// Only for the congestion objective.
    pub congestion: Option<Congestion>,
    /// Whether the time limit ended the search.
    pub cut_short: bool,
}

/// Gives each rank of `job` cores of its own.
pub fn place(job: &Job, options: Options, control: &Control) -> Result<Outcome, Error> {
    let links = match options.objective {
        Objective::Cost => None,
        Objective::Congestion => Some(Links::bounded(job.machine.network())?),
    };
    let Winner { mut best, default, bound } = portfolio::run(job, options, control);
    if options.algorithm == Algorithm::Auto
        && !meets(best.volumes.cost, bound)
        && let Some(repacked) = repack::improve(job, &best.placement, options, control)?
    {
        best = Candidate::new(job, repacked, best.construction);
    }
    let mut congestion = None;
    if let Some(links) = links {
        let (placement, from_default, loads) =
            lower_congestion(job, &links, best.placement, options, control)?;
        let construction =
            if from_default { Construction::DefaultOrder } else { best.construction };
        best = Candidate::new(job, placement, construction);
        congestion = Some(loads);
    }
    if control.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let Candidate { placement, construction, volumes } = best;
    debug_assert!(job.placement(placement.0.clone()).is_ok() && job.obeys_fill(&placement));
    let score = Score::new(job, &volumes, &default, bound);
    Ok(Outcome { placement, construction, score, congestion, cut_short: control.was_cut_short() })
}
