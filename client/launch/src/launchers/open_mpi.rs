//! Open MPI's `mpirun`. Its sequential mapper takes each rank's host from a line of the host file.

use anyhow::Result;
use rankwise_api::launchers::host_file;

use super::{Syntax, Traits, Version};
use crate::node::LOOPBACK_NAMES;
use crate::plan::{Plan, Ranks, Step};

/// The options that choose the sequential mapper, from each version on.
const SEQUENTIAL_MAPPER: [(Version, &[&str]); 2] =
    [(Version::series(0, 0), &["--mca", "rmaps", "seq"]), (Version::series(5, 0), &["--map-by", "seq"])];

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "allow-run-as-root bycore bynode byslot bind-to-core bind-to-socket display-allocation display-map \
        do-not-launch enable-recovery merge-stderr-to-stdout nolocal nooversubscribe noprefix oversubscribe pernode \
        q quiet report-bindings tag-output timestamp-output use-hwthread-cpus v verbose xml",
    valued: "H host hostfile machinefile default-hostfile rankfile rf map-by rank-by bind-to wdir wd x prefix path \
        output output-filename display stdin launch-agent",
    pairs: "mca gmca omca prtemca pmixmca",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "OMPI_COMM_WORLD_RANK",
    rank_count: "n np c",
    hosts: "H host hostfile machinefile default-hostfile N npernode pernode",
    ranks_per_host: "N npernode pernode",
    host_file: "hostfile machinefile default-hostfile",
    host_list: "H host",
    layout: "rf rankfile map-by rank-by bind-to bind-to-core bind-to-socket bynode byslot bycore npersocket ppr \
        cpu-set cpu-list cpus-per-proc cpus-per-rank nolocal app do-not-launch",
    side_effects: "output output-filename xml xml-file xterm report-pid report-uri preload-binary preload-files",
    side_effect_variables: "OMPI_MCA_orte_output_filename",
};

pub(super) fn set_hosts(version: Version, step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    let (_, mapper) = SEQUENTIAL_MAPPER.iter().rfind(|(since, _)| *since <= version).expect("the first is from 0.0");
    // The sequential mapper knows this host only by its name.
    let named = |host: &String| if LOOPBACK_NAMES.contains(&&host[..]) { &step.this_host } else { host }.clone();
    plan.replace_hosts(&TRAITS, host_file(&ranks.hosts.iter().map(named).collect::<Vec<_>>()), ranks);
    plan.line.add(mapper);
    plan.line.add(&["--hostfile", &step.paths.host_file]);
    Ok(())
}
