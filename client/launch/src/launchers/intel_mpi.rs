//! Intel MPI's `mpirun`, which descends from Hydra. Its machine file may name a host again on any
//! line.

use anyhow::Result;
use rankwise_api::launchers::host_file;

use super::hydra::{SrunSettings, keep_order_under_srun};
use super::{Syntax, Traits};
use crate::plan::{Plan, Ranks, Step};

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "aps check-mpi print-rank-map rr trace",
    valued: "machine gtool gwdir",
    pairs: "",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "PMI_RANK",
    rank_count: "n np",
    hosts: "f host hosts hostfile machine machinefile ppn perhost grr",
    ranks_per_host: "ppn perhost grr",
    host_file: "machinefile machine f hostfile",
    host_list: "host hosts",
    layout: "rr binding configfile gtool gdb",
    side_effects: "outfile-pattern errfile-pattern aps trace",
    side_effect_variables: "",
};

const SRUN_SETTINGS: SrunSettings = SrunSettings {
    options: "bootstrap launcher",
    variables: &["I_MPI_HYDRA_BOOTSTRAP"],
    extra_arguments: "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
};

pub(super) fn set_hosts(step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    plan.replace_hosts(&TRAITS, host_file(&ranks.hosts), ranks);
    plan.line.add(&["-machinefile", &step.paths.host_file]);
    // Otherwise a scheduler's count of ranks for each node overrides the file.
    plan.set("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off");
    keep_order_under_srun(&SRUN_SETTINGS, step, plan, &ranks.slots().in_rank_order());
    Ok(())
}
