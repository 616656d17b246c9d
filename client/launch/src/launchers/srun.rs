//! Slurm's `srun`. It takes each rank's host from `SLURM_HOSTFILE`.

use anyhow::{Result, anyhow};
use rankwise_api::launchers::host_file;
use rankwise_api::process_mapping;

use super::{Distribution, Limit, Syntax, Traits, Version, cray};
use crate::Environment;
use crate::line::LaunchLine;
use crate::plan::{Plan, Ranks, Step};

/// Before this, the pmi2 plugin tells the ranks of an arbitrary distribution that each is alone on
/// its node.
const PMI2_MAPS_ANY_LAYOUT: Version = Version::series(24, 5);

pub(crate) const FLAG_LETTERS: &[u8] = b"EHhlOQsuVvXZ";
/// These take a value only in the same word.
pub(crate) const OPTIONAL_VALUE_LETTERS: &[u8] = b"IKk";
/// Options that are the start of others, and so never stand for those.
pub(crate) const WHOLE_NAMES: &str = "container gpus gres mem ntasks time";

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "bcast compress contiguous disable-status exact exclusive external-launcher hold \
        immediate kill-on-bad-exit label multi-prog nice no-allocate no-kill overcommit overlap \
        oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot spread-job \
        test-only unbuffered use-min-nodes verbose wait-for-children whole x11",
    valued: "account chdir comment constraint cpu-bind cpu-freq distribution epilog error exclude \
        export gpu-bind gpus gres hint input job-name mem mem-bind mem-per-cpu mpi nodefile \
        nodelist nodes output partition prolog qos task-epilog task-prolog time",
    pairs: "",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "SLURM_PROCID",
    rank_count: "n ntasks",
    // From 23.11.4, srun refuses --nodes beside an arbitrary distribution.
    hosts: "N nodes ntasks-per-node tasks-per-node",
    ranks_per_host: "N nodes ntasks-per-node tasks-per-node",
    host_file: "",
    host_list: "",
    layout: "w x m r F nodelist nodefile exclude distribution relative cpu-bind hint \
        ntasks-per-socket ntasks-per-core ntasks-per-gpu threads-per-core exact exclusive \
        multi-prog bcast pty container container-image het-group test-only",
    side_effects: "o e i J output error input job-name prolog epilog task-prolog task-epilog profile",
    side_effect_variables: "SLURM_STDOUTMODE SLURM_STDERRMODE SLURM_STDINMODE SRUN_OUTPUT \
        SRUN_ERROR SRUN_INPUT SLURM_PROLOG SLURM_EPILOG SLURM_TASK_PROLOG SLURM_TASK_EPILOG \
        SRUN_PROLOG SRUN_EPILOG SRUN_TASK_PROLOG SRUN_TASK_EPILOG",
};

const CPUS_PER_TASK: &str = "c cpus-per-task";
pub(crate) const TASKS_PER_NODE: &str = "ntasks-per-node tasks-per-node";

/// How srun tells the ranks of each other, as far as that limits a placement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pmi {
    Pmi2,
    /// It takes only a block distribution.
    Cray,
    /// PMIx, or none.
    #[default]
    Other,
}

impl Pmi {
    /// As far as the line and the variables say. `seen` is what a rank of a trial had.
    pub fn of(line: &LaunchLine, environment: &Environment, seen: Self) -> Self {
        if seen == Self::Other { Self::with_default(line, environment, "none") } else { seen }
    }

    /// `default` is the cluster's `MpiDefault`.
    pub(crate) fn with_default(
        line: &LaunchLine,
        environment: &Environment,
        default: &str,
    ) -> Self {
        match line.value("mpi").or(environment.get("SLURM_MPI_TYPE")).unwrap_or(default) {
            "pmi2" => Self::Pmi2,
            "cray_shasta" => Self::Cray,
            plugin if plugin.starts_with("pmix") => Self::Other,
            _ if cray::has_cray_mpich(environment) => Self::Cray,
            _ => Self::Other,
        }
    }
}

pub(super) fn limit(version: Option<Version>, step: &Step) -> Option<Limit> {
    match step.pmi {
        Pmi::Cray => cray::limit(&step.environment),
        Pmi::Pmi2 if version.is_none_or(|version| version < PMI2_MAPS_ANY_LAYOUT) => Some(Limit {
            distribution: Distribution::SortedBlock,
            reason: format!(
                "with pmi2, Slurm {} would take shared memory from ranks that change nodes, which \
                 --mpi=pmix does not",
                version.map_or("before 24.05".into(), Version::of_slurm)
            ),
        }),
        Pmi::Pmi2 | Pmi::Other => None,
    }
}

pub(super) fn set_hosts(step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    if step.pmi == Pmi::Pmi2 {
        process_mapping::of_slurm(&ranks.slots().host_numbers())
            .map_err(|fault| anyhow!("pmi2 cannot start the full placement, as {fault}"))?;
    }
    plan.replace_hosts(&TRAITS, host_file(&ranks.hosts), ranks);
    plan.line.add(&["--distribution=arbitrary"]);
    plan.set("SLURM_HOSTFILE", &step.paths.host_file);
    Ok(())
}

/// `--whole` keeps all the job's CPUs open to the step. `--cpus-per-task` would cancel it.
pub(crate) fn unbind(plan: &mut Plan) {
    if let Some(cpus) = plan.line.value(CPUS_PER_TASK) {
        plan.rank_variables.insert("SLURM_CPUS_PER_TASK".into(), Some(cpus.into()));
    }
    plan.line.remove(CPUS_PER_TASK);
    plan.line.add(&["--cpu-bind=none", "--whole"]);
    plan.unset("SLURM_EXACT");
}

/// From 23.11, srun inherits `--cpus-per-task` through these. The ranks get them back.
pub(crate) fn hide_cpus_per_task(environment: &Environment, plan: &mut Plan) {
    for name in ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"]
        .into_iter()
        .filter(|name| environment.has(name))
    {
        plan.change_for_launcher(environment, name, None);
    }
    let Some(resources) = environment.get("SLURM_TRES_PER_TASK") else { return };
    let others: Vec<&str> = resources.split(',').filter(|resource| !is_cpu(resource)).collect();
    if others.join(",") != resources {
        let others = (!others.is_empty()).then(|| others.join(","));
        plan.change_for_launcher(environment, "SLURM_TRES_PER_TASK", others);
    }
}

fn is_cpu(resource: &str) -> bool {
    resource.starts_with("cpu=") || resource.starts_with("cpu:")
}

/// The CPUs that each task of a Slurm job is to have, if the line or the job says.
pub(crate) fn cpus_per_task(line: &LaunchLine, environment: &Environment) -> Option<u32> {
    let on_line = if line.is_srun() { line.value(CPUS_PER_TASK) } else { None };
    let cpus = on_line
        .or(environment.get("SRUN_CPUS_PER_TASK"))
        .or(environment.get("SLURM_CPUS_PER_TASK"));
    cpus?.parse().ok()
}

/// The option or variable by which Slurm gives each task GPUs or CPUs of its own choosing, if there
/// is one.
pub(crate) fn gpu_binding(line: &LaunchLine, environment: &Environment) -> Option<String> {
    if line.value("gpu-bind") == Some("none") {
        return None;
    }
    if let Some(option) = line.option("gpu-bind gpus-per-task tres-bind tres-per-task cpus-per-gpu")
    {
        return Some(option.typed.clone());
    }
    let variables = [
        ("SLURM_GPUS_PER_TASK", "--gpus-per-task"),
        ("SLURM_NTASKS_PER_GPU", "--ntasks-per-gpu"),
        ("SLURM_CPUS_PER_GPU", "--cpus-per-gpu"),
        ("SLURM_GPU_BIND", "--gpu-bind"),
    ];
    let is_set = |name| environment.get(name).is_some_and(|value| !value.ends_with("none"));
    let option = match variables.into_iter().find(|(name, _)| is_set(name)) {
        Some((_, option)) => option,
        None if environment.get("SLURM_TRES_PER_TASK").is_some_and(|own| own.contains("gpu")) => {
            "--gpus-per-task"
        }
        None if is_set("SLURM_TRES_BIND") => "--gpu-bind",
        None => return None,
    };
    Some(format!("the job's {option}"))
}
