//! Cray's systems, with srun or with PALS's `mpiexec`. This follows Cray's manuals, and has not
//! been run on one.
//!
//! The launcher starts its processes in the default order. Cray MPICH then numbers them by a file,
//! in which entry `k` is the rank of process `k`.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::{Distribution, Limit, Syntax, Traits};
use crate::Environment;
use crate::plan::{Plan, Ranks, Step};

pub(crate) const RANK_ORDER_FILE: &str = "MPICH_RANK_REORDER_FILE";
const RANK_ORDER_METHOD: &str = "MPICH_RANK_REORDER_METHOD";

pub(crate) const SYNTAX: Syntax = Syntax {
    flags: "label line-buffer no-transfer transfer no-vni single-node-vni",
    valued: "cpu-bind mem-bind gpu-bind pmi",
    pairs: "",
};

pub(crate) const TRAITS: Traits = Traits {
    rank_variable: "PALS_RANKID",
    rank_count: "n np",
    hosts: "hosts hostfile ppn",
    ranks_per_host: "ppn",
    host_file: "hostfile",
    host_list: "hosts",
    layout: "d depth cpu-bind mem-bind gpu-bind rankfile configfile",
    side_effects: "",
    side_effect_variables: "",
};

/// Its module sets this.
pub(super) fn has_cray_mpich(environment: &Environment) -> bool {
    environment.has("CRAY_MPICH_VERSION")
}

pub(super) fn limit(environment: &Environment) -> Option<Limit> {
    (!has_cray_mpich(environment)).then(|| Limit {
        distribution: Distribution::SortedBlock,
        reason:
            "under Cray's launchers only Cray MPICH reorders ranks, and its module is not loaded"
                .into(),
    })
}

pub(super) fn set_hosts(step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    let method = step.environment.get(RANK_ORDER_METHOD);
    ensure!(
        method.is_none_or(|method| method == "1"),
        "{RANK_ORDER_METHOD} orders the ranks already"
    );
    let mut ranks_of: HashMap<&str, Vec<usize>> = HashMap::new();
    for rank in ranks.slots().ranks().collect::<Vec<_>>().into_iter().rev() {
        ranks_of.entry(&ranks.hosts[rank]).or_default().push(rank);
    }
    let next_on = |host: &String| ranks_of.get_mut(host.as_str())?.pop();
    let order: Option<Vec<usize>> = step.default_hosts.iter().map(next_on).collect();
    plan.rank_order = Some(order.context("the placement changes the number of ranks on a node")?);
    plan.set(RANK_ORDER_METHOD, "3");
    plan.set(RANK_ORDER_FILE, step.paths.rank_order.as_os_str());
    Ok(())
}
