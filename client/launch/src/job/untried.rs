//! Places a step whose hosts are known, with no trial.
//!
//! srun then gets only a host file. It binds the tasks as it would have, and the task prolog deals
//! those bindings to the ranks.

use anyhow::Result;
use rankwise_proto::v1;

use super::placing::best_plan;
use super::{Job, Mapper};
use crate::allocation::{Allocation, Width};
use crate::hook::task;
use crate::launchers::{Pmi, srun};
use crate::plan::{Plan, Step};
use crate::slurm::Config;
use crate::{Start, Variables};

/// A placement beside the launcher's default order.
pub struct Prediction {
    /// With the cores that the ranks will have.
    pub placement: v1::Placement,
    /// By rank, its core in the default order.
    pub default_cores: Vec<u32>,
    /// Absent for a launcher that needs [`Job::place`] and its trials.
    pub start: Option<Start>,
}

impl Job {
    /// `default_hosts` are by rank. The ranks get `variables`.
    pub fn predict(
        &self,
        default_hosts: &[String],
        mapper: &mut dyn Mapper,
        variables: &Variables,
    ) -> Result<Prediction> {
        let mut step = Step { default_hosts: default_hosts.into(), ..self.step()? };
        let config = step.line.is_srun().then(Config::ask).transpose()?;
        if let Some(config) = &config {
            step.pmi = Pmi::with_default(&step.line, &self.environment, config.default_mpi());
        }
        let allocation = Allocation::new(default_hosts, Width::EvenShare);
        let (plan, ranks, mut placement, _) = best_plan(&step, &allocation, mapper)?;
        let default_cores = ranks.cores_in_rank_order(default_hosts);
        // Cray MPICH's ranks must read a file, and only a trial shows that they can.
        let Some(config) = config.filter(|_| step.pmi != Pmi::Cray) else {
            return Ok(Prediction { placement, default_cores, start: None });
        };
        let rebinds = config.can_rebind_tasks() && !self.pairs_cpus_with_more(&step);
        if !rebinds {
            placement.cores = ranks.cores_in_rank_order(&ranks.hosts);
        }
        let mut variables = [&variables[..], &[task::prolog_variable()]].concat();
        if rebinds {
            variables.extend(task::places_table(&ranks.places())?);
        }
        let start = Some(self.untried_start(&step, plan, &variables)?);
        Ok(Prediction { placement, default_cores, start })
    }

    /// Whether a task's CPUs go with a GPU or a memory that its number on the node selects.
    pub(super) fn pairs_cpus_with_more(&self, step: &Step) -> bool {
        let variables = ["SLURM_MEM_BIND", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"];
        variables.iter().any(|name| self.environment.has(name))
            || step.line.option("mem-bind accel-bind").is_some()
            || srun::gpu_binding(&step.line, &self.environment).is_some()
    }

    fn untried_start(&self, step: &Step, mut plan: Plan, variables: &Variables) -> Result<Start> {
        // The option is gone from the line, and srun would warn that the job's does not fit.
        if let Some(tasks) = step.line.value(srun::TASKS_PER_NODE) {
            plan.set("SLURM_NTASKS_PER_NODE", tasks);
        }
        plan.export(&self.environment, variables);
        self.write_files(step, &plan)?;
        Ok(Start::from(&plan))
    }
}
