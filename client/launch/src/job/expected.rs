//! Where a launcher will start a step's ranks, as far as that is sure without a trial.

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::slurm_job;

use super::Job;
use crate::Environment;
use crate::launchers::srun;
use crate::line::LaunchLine;
use crate::plan::Step;
use crate::slurm::SlurmJob;

/// With these, or with names that start like those below, users order or bind the ranks themselves.
const LAYOUT_VARIABLES: &str = "SLURM_DISTRIBUTION SLURM_HOSTFILE SLURM_CPU_BIND SLURM_EXACT \
    SLURM_EXCLUSIVE SLURM_NTASKS_PER_SOCKET SLURM_NTASKS_PER_GPU SLURM_BCAST SLURM_CONTAINER \
    HYDRA_HOST_FILE HYDRA_BINDING I_MPI_PERHOST I_MPI_HYDRA_HOST_FILE";
const LAYOUT_PREFIXES: [&str; 7] = [
    "OMPI_MCA_rmaps_base_mapping",
    "OMPI_MCA_rmaps_base_ranking",
    "OMPI_MCA_hwloc_base_binding",
    "PRTE_MCA_rmaps_default_ranking",
    "PRTE_MCA_rmaps_default_mapping",
    "I_MPI_PIN",
    "MPICH_RANK_REORDER_METHOD",
];

impl Job {
    /// By rank. Fails unless the step takes all nodes of its Slurm job, and leaves its layout to the
    /// launcher.
    pub(crate) fn expected_hosts(&self) -> Result<Vec<String>> {
        let Step { launcher, line, environment, .. } = self.step()?;
        let is_layout = |name: &&str| {
            environment.has(name)
                && (LAYOUT_VARIABLES.split_whitespace().any(|own| own == *name)
                    || LAYOUT_PREFIXES.iter().any(|own| name.starts_with(own)))
        };
        if let Some(name) = environment.names().find(is_layout) {
            bail!("{name} lays out the job itself");
        }
        let traits = launcher.traits();
        let others = line.option(traits.host_file).or(line.option(traits.host_list));
        if let Some(option) = others.or(line.option("jobid no-allocate Z")) {
            bail!("the launcher's option {} chooses the hosts", option.typed);
        }
        let job = SlurmJob::new(&environment)?;
        let ranks = number(&line, traits.rank_count)?;
        let hosts = if line.is_srun() {
            of_srun(&line, &environment, &job, ranks)?
        } else {
            match number(&line, traits.ranks_per_host)? {
                Some(each) => job.hosts_with(&vec![each; job.hosts.len()], ranks),
                None => job.hosts_with(&job.tasks, ranks),
            }
        };
        hosts.context("it does not fill the job, so only the launcher knows its nodes")
    }
}

fn number(line: &LaunchLine, names: &str) -> Result<Option<u32>> {
    let Some(option) = line.option(names) else { return Ok(None) };
    let number = option.value().parse();
    number
        .map(Some)
        .with_context(|| format!("the launcher's option {} has no plain number", option.typed))
}

fn of_srun(
    line: &LaunchLine,
    environment: &Environment,
    job: &SlurmJob,
    ranks_on_line: Option<u32>,
) -> Result<Option<Vec<String>>> {
    let node_count = job.hosts.len();
    ensure!(
        number(line, "N nodes")?.is_none_or(|nodes| nodes as usize == node_count),
        "it takes only some of the job's nodes"
    );
    let ranks = ranks_on_line.or(environment.number("SLURM_NTASKS"));
    let on_each = |count: u32| job.hosts_with(&vec![count; node_count], ranks);
    if let Some(count) = number(line, srun::TASKS_PER_NODE)? {
        return Ok(on_each(count));
    }
    let Some(ranks) = ranks else {
        return Ok(on_each(environment.number("SLURM_NTASKS_PER_NODE").unwrap_or(1)));
    };
    let on_all_cpus = || {
        let each = srun::cpus_per_task(line, environment).unwrap_or(1).max(1);
        let cpus = slurm_job::counts(environment.get("SLURM_JOB_CPUS_PER_NODE")?).ok()?;
        job.hosts_with(&cpus.iter().map(|cpus| cpus / each).collect::<Vec<_>>(), Some(ranks))
    };
    Ok(job.hosts_when_filled(ranks).or_else(|| on_each(1)).or_else(on_all_cpus))
}
