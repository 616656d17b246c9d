//! A placement that competes with others.

use crate::score::Volumes;
use crate::{Job, Placement};

/// Where a placement came from, before any refinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construction {
    DefaultOrder,
    TreeMatch,
    Lattice,
    Multilevel,
    Exhaustive,
}

pub(crate) struct Candidate {
    pub(crate) placement: Placement,
    pub(crate) construction: Construction,
    pub(crate) volumes: Volumes,
}

impl Candidate {
    pub(crate) fn new(job: &Job, placement: Placement, construction: Construction) -> Self {
        Self { volumes: Volumes::of(job, &placement), placement, construction }
    }
}
