//! Gets `run` its placement, from the daemon or in this process.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rankwise::v1;
use rankwise_api::{Control, DescribedMachine, JobTraffic, Traffic};
use rankwise_launch::Mapper;
use rankwise_proto::reason;

use super::Run;
use crate::connection::Daemon;
use crate::output::tell;
use crate::traffic::{self, WhichTraffic};

/// For the first, small call, which shows whether the daemon is there.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// For a placement, beyond its time limit.
const GRACE: Duration = Duration::from_secs(5);
/// A search that starts late, after the daemon was busy, ends this long before `run` would give up.
const TIME_FOR_REPLY: Duration = Duration::from_secs(2);
const MIN_TIME_LIMIT: Duration = Duration::from_millis(100);

pub(super) enum Machine {
    Stored(Box<v1::StoredMachine>),
    Local(Box<DescribedMachine>),
    /// The hosts will say what they are.
    Unknown,
}

impl Machine {
    /// A partition with a topology of its own has a machine of its own, but the cluster's rules.
    pub(super) fn fetch(daemon: &Daemon, name: &str, partition: Option<&str>) -> Result<Self> {
        let get = |name: &str| {
            daemon.read_within(FIRST_CALL_TIMEOUT, async |client| client.get_machine(name).await)
        };
        let cluster = get(name)?;
        let Some(described) = &cluster.machine else { return Ok(Self::Stored(cluster.into())) };
        let Some(other) = partition.and_then(|own| described.partitions.get(own)) else {
            return Ok(Self::Stored(cluster.into()));
        };
        let mut stored = get(other)?;
        stored.machine.get_or_insert_default().rule_set.clone_from(&described.rule_set);
        Ok(Self::Stored(stored.into()))
    }

    pub(super) fn has_rules(&self) -> bool {
        let Self::Stored(stored) = self else { return false };
        stored.machine.as_ref().is_some_and(|machine| machine.rule_set.is_some())
    }
}

/// The job's traffic. A file, which may be a pipe, is read only once.
pub(super) struct RunTraffic<'a> {
    given: &'a WhichTraffic,
    loaded: OnceCell<Result<Arc<Traffic>>>,
}

impl<'a> RunTraffic<'a> {
    pub(super) fn new(given: &'a WhichTraffic) -> Self {
        Self { given, loaded: OnceCell::new() }
    }

    /// `None` for a stored profile, so that the size of a job does not depend on whether the daemon
    /// is up.
    pub(super) fn rank_count(&self) -> Option<u32> {
        if self.given.stored().is_some() {
            None
        } else {
            self.of_file_or_pattern().ok().map(|own| own.rank_count())
        }
    }

    fn of_file_or_pattern(&self) -> Result<Arc<Traffic>> {
        self.load(|| {
            let read = self.given.read()?.map(Arc::new);
            Ok(JobTraffic::new(read, None, &self.given.pattern())?.build(&Control::default())?)
        })
    }

    fn in_this_process(&self, daemon: &Daemon) -> Result<Arc<Traffic>> {
        let Some(name) = self.given.stored() else { return self.of_file_or_pattern() };
        self.load(|| {
            let file =
                daemon.read_within(GRACE, async |client| client.get_traffic_file(name).await);
            traffic::from_stored_file(&file.map_err(|error| self.given.explain(error))?)
        })
    }

    fn load(&self, load: impl FnOnce() -> Result<Arc<Traffic>>) -> Result<Arc<Traffic>> {
        self.loaded.get_or_init(load).as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }

    fn add_to(&self, request: &mut v1::PlaceRequest) -> Result<()> {
        request.pattern = self.given.pattern();
        match self.given.stored() {
            Some(name) => request.traffic_name = name.into(),
            None if request.pattern.is_empty() => {
                request.traffic =
                    Some(rankwise_api::traffic_to_wire(self.of_file_or_pattern()?.as_ref()));
            }
            None => {}
        }
        Ok(())
    }
}

pub(super) struct RunMapper<'a> {
    pub(super) options: &'a Run,
    pub(super) daemon: &'a Daemon,
    pub(super) machine: Machine,
    pub(super) traffic: &'a RunTraffic<'a>,
}

impl Mapper for RunMapper<'_> {
    fn has_machine(&self) -> bool {
        !matches!(self.machine, Machine::Unknown)
    }

    fn set_machine(&mut self, machine: v1::Machine) -> Result<()> {
        self.machine = Machine::Local(DescribedMachine::new(machine)?.into());
        Ok(())
    }

    fn counts_threads(&self) -> bool {
        match &self.machine {
            Machine::Stored(stored) => stored.node_types.iter().any(|kind| kind.cpus > kind.cores),
            Machine::Local(local) => local.has_threads(),
            Machine::Unknown => false,
        }
    }

    fn place(&mut self, request: v1::PlaceRequest) -> Result<v1::Placement> {
        let request = v1::PlaceRequest {
            effort: self.options.effort.clone(),
            fill: self.options.fill.clone(),
            seed: self.options.seed,
            time_limit_seconds: Some(self.options.time_limit.as_secs_f64()),
            ..request
        };
        // Slurm counts a core's threads as CPUs, and so may give a node more tasks than it has
        // cores.
        let by_thread = (request.cores_per_rank.is_none() && self.counts_threads())
            .then(|| v1::PlaceRequest { by_thread: true, ..request.clone() });
        let placement = match (self.place_once(request), by_thread) {
            (Err(error), Some(again)) if does_not_fit(&error) => {
                self.place_once(again).or(Err(error))?
            }
            (placed, _) => placed?,
        };
        self.traffic.given.check_rank_count(placement.hosts.len() as u32)?;
        Ok(placement)
    }

    fn warn(&self, warning: &str) {
        tell(&format!("warning: {warning}"));
    }
}

impl RunMapper<'_> {
    fn place_once(&self, request: v1::PlaceRequest) -> Result<v1::Placement> {
        match &self.machine {
            Machine::Stored(stored) => self.ask_daemon(stored, request),
            Machine::Local(local) => {
                let mut traffic = JobTraffic::Built(self.traffic.in_this_process(self.daemon)?);
                Ok(rankwise_api::place(
                    local.cluster(),
                    &mut traffic,
                    &request,
                    &Control::default(),
                )?)
            }
            Machine::Unknown => {
                unreachable!("a mapper with no machine is given one before it places")
            }
        }
    }

    fn ask_daemon(
        &self,
        machine: &v1::StoredMachine,
        mut request: v1::PlaceRequest,
    ) -> Result<v1::Placement> {
        request.machine = match machine.version {
            0 => machine.name.clone(),
            version => format!("{}@{version}", machine.name),
        };
        self.traffic.add_to(&mut request)?;
        let allowance = self.options.time_limit.saturating_add(GRACE);
        let started = Instant::now();
        let placed = self.daemon.read_within(allowance, async |client| {
            let left =
                allowance.saturating_sub(started.elapsed() + TIME_FOR_REPLY).max(MIN_TIME_LIMIT);
            let time_limit_seconds = Some(self.options.time_limit.min(left).as_secs_f64());
            client.place(v1::PlaceRequest { time_limit_seconds, ..request.clone() }).await
        });
        placed.map_err(|error| self.traffic.given.explain(error))
    }
}

fn does_not_fit(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(rankwise::Error::reason) == Some(reason::JOB_DOES_NOT_FIT)
        || matches!(error.downcast_ref(), Some(rankwise_api::Error::DoesNotFit(_)))
}
