//! Gets a job its placement, from the daemon or in this process.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rankwise::v1;
use rankwise_api::{Control, DescribedMachine, JobTraffic, Profile};
use rankwise_launch::Mapper;
use rankwise_proto::reason;

use super::machine::Machine;
use crate::connection::Daemon;
use crate::output::tell;
use crate::traffic::{self, WhichTraffic};

/// For a placement, beyond its time limit.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// A search that starts late, after the daemon was busy, ends this long before `run` would give up.
const TIME_FOR_REPLY: Duration = Duration::from_secs(2);
const MIN_TIME_LIMIT: Duration = Duration::from_millis(100);

/// The job's traffic. A file, which may be a pipe, is read only once.
pub(crate) struct RunTraffic<'a> {
    given: &'a WhichTraffic,
    loaded: OnceCell<Result<Option<Arc<Profile>>>>,
}

impl<'a> RunTraffic<'a> {
    pub(crate) fn new(given: &'a WhichTraffic) -> Self {
        Self { given, loaded: OnceCell::new() }
    }

    /// `None` for a stored profile, so that the size of a job does not depend on whether the daemon
    /// is up.
    pub(crate) fn rank_count(&self) -> Option<u32> {
        self.given.rank_count().or_else(|| {
            let profile = self.given.stored().is_none().then(|| self.of_file().ok())??;
            let mut traffic = JobTraffic::new(profile, None, &self.given.pattern()).ok()?;
            Some(traffic.build(None, &Control::default()).ok()?.rank_count())
        })
    }

    /// `None` for a pattern.
    fn of_file(&self) -> Result<Option<Arc<Profile>>> {
        self.load(|| self.given.read())
    }

    fn in_this_process(&self, daemon: &Daemon) -> Result<JobTraffic> {
        let profile = match self.given.stored() {
            Some(name) => self.load(|| {
                let fetched = traffic::fetch(daemon, name, GRACE);
                fetched.map(Some).map_err(|error| self.given.explain(error))
            })?,
            None => self.of_file()?,
        };
        Ok(JobTraffic::new(profile, None, &self.given.pattern())?)
    }

    fn load(
        &self,
        load: impl FnOnce() -> Result<Option<Arc<Profile>>>,
    ) -> Result<Option<Arc<Profile>>> {
        self.loaded.get_or_init(load).as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }

    fn add_to(&self, request: &mut v1::PlaceRequest) -> Result<()> {
        match self.given.stored() {
            Some(name) => request.traffic_name = name.into(),
            None => request.traffic = self.of_file()?.map(|profile| profile.to_wire()),
        }
        Ok(())
    }
}

pub(crate) struct RunMapper<'a> {
    /// It has the effort, the fill, the seed, the time limit and any host of rank 0.
    pub(crate) search: v1::PlaceRequest,
    /// How long to wait for the daemon beyond the time limit.
    pub(crate) grace: Duration,
    pub(crate) daemon: &'a Daemon,
    pub(crate) machine: Machine,
    pub(crate) traffic: &'a RunTraffic<'a>,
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

    fn has_gpus(&self) -> bool {
        match &self.machine {
            Machine::Stored(stored) => stored.node_types.iter().any(|kind| !kind.gpus.is_empty()),
            Machine::Local(local) => {
                local.cluster().node_types().iter().any(|node| !node.devices().gpus().is_empty())
            }
            Machine::Unknown => false,
        }
    }

    fn place(&mut self, request: v1::PlaceRequest) -> Result<v1::Placement> {
        let v1::PlaceRequest { effort, fill, seed, time_limit_seconds, first_host, .. } =
            self.search.clone();
        let rank_count = self.traffic.given.rank_count().or(request.rank_count);
        // That distribution leaves rank 0 where it was.
        let first_host = first_host.filter(|_| request.distribution != "sorted-block");
        let request = v1::PlaceRequest {
            effort,
            fill,
            seed,
            time_limit_seconds,
            first_host,
            rank_count,
            pattern: self.traffic.given.pattern(),
            ..request
        };
        // Slurm counts a core's threads as CPUs, and so may give a node more tasks than it has
        // cores.
        let by_thread = (request.cores_per_rank.is_none() && self.counts_threads())
            .then(|| v1::PlaceRequest { by_thread: true, ..request.clone() });
        match (self.place_once(request), by_thread) {
            (Err(error), Some(again)) if does_not_fit(&error) => {
                self.place_once(again).or(Err(error))
            }
            (placed, _) => placed,
        }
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
                let mut traffic = self.traffic.in_this_process(self.daemon)?;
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
        request.machine = reference(machine);
        self.traffic.add_to(&mut request)?;
        let time_limit =
            request.time_limit_seconds.and_then(|own| Duration::try_from_secs_f64(own).ok());
        let time_limit = time_limit.unwrap_or(Duration::MAX);
        let allowance = time_limit.saturating_add(self.grace);
        let time_for_reply = TIME_FOR_REPLY.min(self.grace / 2);
        let started = Instant::now();
        let placed = self.daemon.read_within(allowance, async |client| {
            let left =
                allowance.saturating_sub(started.elapsed() + time_for_reply).max(MIN_TIME_LIMIT);
            let time_limit_seconds = Some(time_limit.min(left).as_secs_f64());
            client.place(v1::PlaceRequest { time_limit_seconds, ..request.clone() }).await
        });
        placed.map_err(|error| self.traffic.given.explain(error))
    }
}

pub(crate) fn reference(machine: &v1::StoredMachine) -> String {
    match machine.version {
        0 => machine.name.clone(),
        version => format!("{}@{version}", machine.name),
    }
}

fn does_not_fit(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(rankwise::Error::reason) == Some(reason::JOB_DOES_NOT_FIT)
        || matches!(error.downcast_ref(), Some(rankwise_api::Error::DoesNotFit(_)))
}
