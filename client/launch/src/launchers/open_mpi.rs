//! Open MPI's `mpirun`. It takes each rank's host from a line of a file.

use anyhow::Result;
use rankwise_api::launchers::host_file;

use super::{Syntax, Traits, Version};
use crate::node::LOOPBACK_NAMES;
use crate::plan::{Plan, Ranks, Step};

#[derive(Clone, Copy)]
enum Mapper {
    /// The sequential mapper, which reads the host file, with the options that choose it.
    Sequential(&'static [&'static str]),
    Rankfile,
}

/// The mapper to use from each version on. The sequential one of 6.0.0rc2 maps no job.
const MAPPERS: [(Version, Mapper); 3] = [
    (Version::series(0, 0), Mapper::Sequential(&["--mca", "rmaps", "seq"])),
    (Version::series(5, 0), Mapper::Sequential(&["--map-by", "seq"])),
    (Version::series(6, 0), Mapper::Rankfile),
];

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "allow-run-as-root bycore bynode byslot bind-to-core bind-to-socket display-allocation \
        display-map do-not-launch enable-recovery merge-stderr-to-stdout nolocal nooversubscribe \
        noprefix oversubscribe pernode q quiet report-bindings tag-output timestamp-output \
        use-hwthread-cpus v verbose xml",
    valued: "H host hostfile machinefile default-hostfile rankfile rf map-by rank-by bind-to wdir \
        wd x prefix path output output-filename display stdin launch-agent",
    pairs: "mca gmca omca prtemca pmixmca",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "OMPI_COMM_WORLD_RANK",
    rank_count: "n np c",
    hosts: "H host hostfile machinefile default-hostfile N npernode pernode",
    ranks_per_host: "N npernode pernode",
    host_file: "hostfile machinefile default-hostfile",
    host_list: "H host",
    layout: "rf rankfile map-by rank-by bind-to bind-to-core bind-to-socket bynode byslot bycore \
        npersocket ppr cpu-set cpu-list cpus-per-proc cpus-per-rank nolocal app do-not-launch",
    side_effects: "output output-filename xml xml-file xterm report-pid report-uri preload-binary \
        preload-files",
    side_effect_variables: "OMPI_MCA_orte_output_filename",
};

pub(super) fn set_hosts(
    version: Version,
    step: &Step,
    plan: &mut Plan,
    ranks: &Ranks,
) -> Result<()> {
    let (_, mapper) =
        MAPPERS.iter().rfind(|(since, _)| *since <= version).expect("the first is from 0.0");
    // The mappers know this host only by its name.
    let named = |host: &String| {
        if LOOPBACK_NAMES.contains(&&host[..]) { &step.this_host } else { host }.clone()
    };
    let hosts: Vec<String> = ranks.hosts.iter().map(named).collect();
    match mapper {
        Mapper::Sequential(options) => {
            plan.replace_hosts(&TRAITS, host_file(&hosts), ranks);
            plan.line.add(options);
            plan.line.add(&["--hostfile", &step.paths.host_file]);
        }
        Mapper::Rankfile => {
            let lines =
                hosts.iter().enumerate().map(|(rank, host)| format!("rank {rank}={host}\n"));
            plan.replace_hosts(&TRAITS, lines.collect(), ranks);
            plan.line.add(&["--map-by", &format!("rankfile:file={}", step.paths.host_file)]);
        }
    }
    Ok(())
}
