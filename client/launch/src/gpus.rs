//! The GPUs that a job holds, and how its ranks take them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rankwise_api::cpu_list;
use rankwise_proto::v1;

use crate::node::devices::GpuOrder;

/// What the user asks for. With neither number, they follow from what the job holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuSettings {
    pub per_rank: Option<u32>,
    pub ranks_per_gpu: Option<u32>,
    pub order: GpuOrder,
    /// Whether the ranks are known to use GPUs where there are any, as in a training job.
    pub are_expected: bool,
}

impl GpuSettings {
    pub(crate) fn are_asked_for(self) -> bool {
        self.per_rank.or(self.ranks_per_gpu).is_some_and(|number| number > 0)
    }
}

pub(crate) struct JobGpus {
    /// By host, their numbers. A host that is absent is the job's with all its GPUs.
    pub(crate) held: BTreeMap<String, Vec<u32>>,
    pub(crate) settings: GpuSettings,
}

impl JobGpus {
    /// `ranks` are by host. Fails if no number is given, and none divides the GPUs evenly.
    pub(crate) fn new(
        held: BTreeMap<String, Vec<u32>>,
        ranks: &BTreeMap<String, u32>,
        mut settings: GpuSettings,
    ) -> Result<Self> {
        if !settings.are_asked_for() {
            let counts = ranks
                .iter()
                .filter_map(|(host, &ranks)| Some((held.get(host)?.len() as u32, ranks)));
            let counts: Vec<(u32, u32)> = counts.collect();
            let per_rank =
                counts.iter().map(|(gpus, ranks)| gpus / ranks).max().unwrap_or(1).max(1);
            // A rank that drives GPUs beside its own must keep their NICs.
            ensure!(
                counts
                    .iter()
                    .all(|&(gpus, ranks)| gpus == ranks * per_rank
                        || (per_rank == 1 && gpus < ranks)),
                "the job's GPUs do not divide evenly among its ranks (--gpus-per-rank says how to)"
            );
            settings.per_rank = Some(per_rank);
            settings.ranks_per_gpu = counts.iter().map(|&(gpus, ranks)| ranks.div_ceil(gpus)).max();
        }
        Ok(Self { held, settings })
    }

    pub(crate) fn of_host(&self, host: &str) -> Option<String> {
        self.held.get(host).map(|gpus| cpu_list::write(gpus))
    }

    pub(crate) fn add_to(&self, request: &mut v1::PlaceRequest) {
        request.gpus_per_rank = self.settings.per_rank;
        request.ranks_per_gpu = self.settings.ranks_per_gpu;
    }
}
