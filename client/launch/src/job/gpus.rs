//! Decides whether a job's ranks are placed by their GPUs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{Job, Mapper};
use crate::allocation::Allocation;
use crate::slurm::SlurmJob;
use crate::survey::Survey;

impl Job {
    /// They are if the user asks for that, or if Slurm gives the ranks GPUs that the machine knows.
    pub(super) fn add_gpus(
        &self,
        allocation: &mut Allocation,
        slurm: Option<&SlurmJob>,
        survey: Option<&Survey>,
        mapper: &dyn Mapper,
    ) -> Result<()> {
        let settings = self.settings.gpus;
        let has_any = match slurm {
            Some(_) => {
                let holds_any = self.environment.has("SLURM_JOB_GPUS")
                    || self.environment.has("SLURM_GPUS_ON_NODE");
                holds_any && (settings.are_expected || survey.is_none_or(reach_the_ranks))
            }
            None => settings.are_expected,
        };
        let is_implied = settings.per_rank.is_none() && has_any && mapper.has_gpus();
        if !settings.are_asked_for() && !is_implied {
            return Ok(());
        }
        let mut add = || {
            ensure!(mapper.has_gpus(), "the machine's description has no GPUs");
            allocation.use_gpus(held_gpus(slurm, survey)?, settings)
        };
        match add() {
            Err(error) if !(self.settings.strict && settings.are_asked_for()) => {
                mapper.warn(&format!("{error:#}; the ranks are placed with no regard to GPUs"));
                Ok(())
            }
            added => added,
        }
    }
}

/// An exclusive job holds GPUs that it did not ask for, and Slurm gives those to none of its steps.
fn reach_the_ranks(survey: &Survey) -> bool {
    // Lists that differ within a host are reported later, as a warning.
    let Ok(visible) = survey.visible_gpus() else { return true };
    survey.hosts().iter().all(|host| visible.contains_key(host))
}

/// By host. Fails unless each rank sees them all.
fn held_gpus(
    slurm: Option<&SlurmJob>,
    survey: Option<&Survey>,
) -> Result<BTreeMap<String, Vec<u32>>> {
    let visible = survey.map(Survey::visible_gpus).transpose()?.unwrap_or_default();
    let numbers = |(host, list): (String, &str)| {
        let numbers: Option<Vec<u32>> = list.split(',').map(|gpu| gpu.parse().ok()).collect();
        let rising = numbers.filter(|numbers| numbers.is_sorted_by(|a, b| a < b));
        Ok((host, rising.context("a variable gives the ranks' GPUs in an order of its own")?))
    };
    let Some(job) = slurm else { return visible.into_iter().map(numbers).collect() };
    let held = job.held_gpus()?;
    for host in &job.hosts {
        let gpus = held.get(host).with_context(|| format!("the job holds no GPU on {host}"))?;
        let seen = visible.get(host).map_or(gpus.len(), |list| list.split(',').count());
        ensure!(seen == gpus.len(), "the ranks on {host} see only some of the job's GPUs");
    }
    Ok(held)
}
