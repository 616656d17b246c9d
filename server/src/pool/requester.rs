//! Whose work a pool is asked to do.

use std::sync::Arc;

use crate::access::{Caller, Role};

/// The operations that a starting job or its scheduler waits for.
const JOB_STARTS: [&str; 7] = [
    "Placements/Place",
    "Placements/PlaceWithProgress",
    "Placements/SelectNodes",
    "Machines/GetMachine",
    "RuleSets/GetRuleFile",
    "RuleSets/GetMachineRuleFile",
    "TrafficProfiles/GetTrafficFile",
];

tokio::task_local! {
    /// It is set once for a request, as every step of every operation may need a pool.
    static CURRENT: (Arc<Caller>, &'static str);
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Requester {
    /// Those with the same account have one share of a pool between them. Empty for the daemon.
    pub(super) account: String,
    pub(super) operation: &'static str,
    pub(super) priority: Priority,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Priority {
    #[default]
    Usual,
    JobStart,
    Admin,
}

impl Requester {
    /// All that `work` asks of a pool counts as this caller's.
    pub(crate) fn scope<F: Future>(
        caller: Arc<Caller>,
        operation: &'static str,
        work: F,
    ) -> impl Future<Output = F::Output> {
        CURRENT.scope((caller, operation), work)
    }

    pub(crate) fn current() -> Self {
        let of_request = |(caller, operation): &(Arc<Caller>, &'static str)| {
            let priority = match caller.role() {
                Some(Role::Admin) => Priority::Admin,
                _ if JOB_STARTS.contains(operation) => Priority::JobStart,
                _ => Priority::Usual,
            };
            Self { account: caller.account(), operation, priority }
        };
        CURRENT.try_with(of_request).unwrap_or_default()
    }
}
