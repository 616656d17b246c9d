//! The machine that a job is on.

use std::time::Duration;

use anyhow::Result;
use rankwise::v1;
use rankwise_api::DescribedMachine;
use rankwise_launch::Environment;

use crate::connection::Daemon;
use crate::environment::variable;

/// For the first, small call, which shows whether the daemon is there.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// The given name, or else that of the Slurm cluster.
pub(crate) fn name(given: Option<&str>) -> Option<String> {
    match given {
        Some(name) if !name.is_empty() => Some(name.into()),
        _ if Environment::current().is_slurm_job() => variable("SLURM_CLUSTER_NAME"),
        _ => None,
    }
}

pub(crate) enum Machine {
    Stored(Box<v1::StoredMachine>),
    Local(Box<DescribedMachine>),
    /// The hosts will say what they are.
    Unknown,
}

impl Machine {
    pub(crate) fn named(daemon: &Daemon, given: Option<&str>) -> Result<Self> {
        name(given).map_or(Ok(Self::Unknown), |name| Self::fetch(daemon, &name, FIRST_CALL_TIMEOUT))
    }

    pub(crate) fn described(&self) -> Result<Option<DescribedMachine>> {
        let description = match self {
            Self::Stored(stored) => stored.machine.clone(),
            Self::Local(local) => Some(local.description().clone()),
            Self::Unknown => None,
        };
        Ok(description.map(DescribedMachine::new).transpose()?)
    }

    /// A partition with a topology of its own has a machine of its own, but the cluster's rules.
    pub(crate) fn fetch(daemon: &Daemon, name: &str, timeout: Duration) -> Result<Self> {
        let partition = variable("SLURM_JOB_PARTITION");
        let get =
            |name: &str| daemon.read_within(timeout, async |client| client.get_machine(name).await);
        let cluster = get(name)?;
        let Some(described) = &cluster.machine else { return Ok(Self::Stored(cluster.into())) };
        let Some(other) = partition.and_then(|own| described.partitions.get(&own)) else {
            return Ok(Self::Stored(cluster.into()));
        };
        let mut stored = get(other)?;
        stored.machine.get_or_insert_default().rule_set.clone_from(&described.rule_set);
        Ok(Self::Stored(stored.into()))
    }

    pub(crate) fn has_rules(&self) -> bool {
        let Self::Stored(stored) = self else { return false };
        stored.machine.as_ref().is_some_and(|machine| machine.rule_set.is_some())
    }
}
