//! Hydra, the `mpiexec` of MPICH and MVAPICH.
//!
//! It fills the lines of a machine file in turn, and takes a host's second line for another node.
//! So ranks that are not consecutive on their nodes need `-rankmap`.

use anyhow::{Result, anyhow};
use rankwise_api::hostlist;
use rankwise_api::launchers::Slots;

use super::{Distribution, Limit, Syntax, Traits, Version};
use crate::plan::{Plan, Ranks, Step};

/// 4.0 has no `-rankmap`. 4.1 to 4.3 pass it on to MPICH, but start the ranks as if there were
/// none.
const FOLLOWS_RANKMAP: Version = Version::series(5, 0);

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "disable-auto-cleanup envall envnone genvall genvnone l prepend-rank \
        print-all-exitcodes verbose",
    valued: "f hosts hostlist hostfile machinefile bootstrap bootstrap-exec launcher launcher-exec \
        rmk iface wdir genvlist envlist rankmap outfile-pattern errfile-pattern prepend-pattern \
        configfile membind",
    pairs: "env genv",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "PMI_RANK",
    rank_count: "n np",
    hosts: "f host hosts hostlist hostfile machinefile ppn",
    ranks_per_host: "ppn",
    host_file: "f hostfile machinefile",
    host_list: "host hosts hostlist",
    layout: "rankmap bind-to binding map-by order-nodes configfile gpus-per-proc",
    side_effects: "outfile outfile-pattern errfile errfile-pattern",
    side_effect_variables: "",
};

const SRUN_SETTINGS: SrunSettings = SrunSettings {
    options: "launcher bootstrap",
    variables: &["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"],
    extra_arguments: "HYDRA_LAUNCHER_EXTRA_ARGS",
};

/// Where a Hydra is told how to start its proxies.
pub(super) struct SrunSettings {
    /// Each of these can name another way than srun.
    pub(super) options: &'static str,
    pub(super) variables: &'static [&'static str],
    /// The variable with further words for srun.
    pub(super) extra_arguments: &'static str,
}

pub(super) fn limit(version: Version) -> Option<Limit> {
    (version < FOLLOWS_RANKMAP).then(|| Limit {
        distribution: Distribution::Block,
        reason: format!("Hydra {version} starts only consecutive ranks on a node"),
    })
}

pub(super) fn set_hosts(step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    let cannot = |fault| anyhow!("Hydra cannot start the full placement, as {fault}");
    let in_rank_order = ranks.slots().in_rank_order();
    if in_rank_order.host_numbers().is_sorted() {
        // Hydra makes the same map of its own accord, with the same limits.
        in_rank_order.rankmap().map_err(cannot)?;
        plan.replace_hosts(&TRAITS, in_rank_order.machine_file(None), ranks);
        plan.line.add(&["-f", &step.paths.host_file]);
        keep_order_under_srun(&SRUN_SETTINGS, step, plan, &in_rank_order);
    } else {
        let sorted = ranks.slots();
        let rankmap = sorted.rankmap().map_err(cannot)?;
        plan.replace_hosts(&TRAITS, sorted.machine_file(None), ranks);
        plan.line.add(&["-f", &step.paths.host_file, "-rankmap", &rankmap]);
    }
    Ok(())
}

/// Under Slurm, srun starts a proxy on each node, which takes its number from Slurm's order of
/// nodes and not from the machine file's. Where the two differ, `rankwise hydra-proxy` goes before
/// it and gives it the other number.
pub(super) fn keep_order_under_srun(
    settings: &SrunSettings,
    step: &Step,
    plan: &mut Plan,
    slots: &Slots,
) {
    let environment = &step.environment;
    let from_variables = settings.variables.iter().find_map(|name| environment.get(name));
    let uses_srun =
        plan.line.value(settings.options).or(from_variables).is_none_or(|way| way == "slurm");
    let mut sorted = slots.hosts();
    hostlist::sort(&mut sorted);
    if !environment.is_slurm_job() || !uses_srun || sorted == slots.hosts() {
        return;
    }
    let own =
        environment.get(settings.extra_arguments).map_or(String::new(), |own| format!("{own} "));
    let extra = format!(
        "{own}--input=none {} hydra-proxy {}",
        step.paths.rankwise.display(),
        slots.hostlist()
    );
    plan.change_for_launcher(environment, settings.extra_arguments, Some(extra));
}
