//! A job's machine, traffic and nodes, for the daemon or for this process.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rankwise::{Client, v1};
use rankwise_api::hostlist::Hostlist;
use rankwise_api::{Cluster, Control, DescribedMachine, JobTraffic, Placed, Traffic};

use crate::connection::Daemon;
use crate::machine::WhichMachine;
use crate::output::Progress;
use crate::report;
use crate::shares::ShareOptions;
use crate::traffic::{self, WhichTraffic};

#[derive(clap::Args)]
pub(crate) struct Job {
    #[command(flatten)]
    machine: WhichMachine,
    #[command(flatten)]
    traffic: WhichTraffic,
    /// The job's nodes, such as 'cn[01-04,09]', beside those of the next five options [default: the
    /// whole machine]
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    #[command(flatten)]
    shares: ShareOptions,
    /// At most this many ranks on a node [default: as many as fit]
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<u32>,
    /// Adjacent cores for each rank's threads [default: 1]
    #[arg(long, value_name = "N")]
    cores_per_rank: Option<u32>,
    /// Where a count of ranks leaves cores of a node unused: spread gives each socket, NUMA node
    /// and cache its part of the ranks, and pack takes the cores that cost least [default: spread]
    #[arg(long, value_parser = ["spread", "pack"], ignore_case = true)]
    fill: Option<String>,
    /// Let ranks share a core: wherever cores are counted or numbered, hardware threads are meant
    #[arg(long)]
    by_thread: bool,
    /// Threads to use here, not in the daemon; the result is the same on any number [default: one
    /// per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// A job whose files have been read.
pub(crate) struct Loaded<'a> {
    job: &'a Job,
    /// If the work is to be done here.
    local: Option<Local>,
    /// Otherwise the name of a stored profile, or the traffic itself.
    traffic_name: String,
    traffic: Option<v1::Traffic>,
    allocation: Vec<v1::HostShare>,
    hostfile_hosts: Vec<String>,
}

struct Local {
    machine: DescribedMachine,
    traffic: JobTraffic,
}

impl Job {
    /// The files that it may read, each with what it holds.
    pub(crate) fn files(&self) -> Vec<(&str, &Path)> {
        let files = [
            ("the machine", &self.machine.machine_file),
            ("the traffic", &self.traffic.traffic),
            ("the hosts", &self.shares.hostfile),
        ];
        files.into_iter().filter_map(|(what, path)| Some((what, path.as_deref()?))).collect()
    }

    pub(crate) fn load(&self) -> Result<Loaded<'_>> {
        let hostfile = self.shares.read_hostfile()?;
        let allocation = self.shares.to_wire(&hostfile)?;
        let hostfile_hosts = hostfile.into_iter().map(|host| host.name).collect();
        let could_be_here = self.machine.is_file() || self.traffic.stored().is_none();
        if could_be_here && let Some(machine) = self.machine.local()? {
            let traffic = JobTraffic::new(self.traffic.read()?, None, &self.traffic.pattern())?;
            let local = Some(Local { machine, traffic });
            return Ok(Loaded {
                job: self,
                local,
                traffic_name: String::new(),
                traffic: None,
                allocation,
                hostfile_hosts,
            });
        }
        let (traffic_name, traffic) = self.traffic.for_daemon()?;
        Ok(Loaded { job: self, local: None, traffic_name, traffic, allocation, hostfile_hosts })
    }

    /// Where a file and a stored name were mixed up, the daemon's answer alone would mislead.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        self.machine.check_is_no_file(&error).err().unwrap_or_else(|| self.traffic.explain(error))
    }

    /// Before any of the work.
    pub(crate) fn set_threads(&self) -> Result<()> {
        Ok(rankwise_api::set_threads(self.threads.map_or(0, usize::from))?)
    }
}

impl Loaded<'_> {
    /// Without traffic that was read from a file.
    pub(crate) fn place_request(&self, options: v1::PlaceRequest) -> v1::PlaceRequest {
        v1::PlaceRequest {
            machine: self.job.machine.name(),
            nodes: self.job.nodes.clone(),
            ranks_per_node: self.job.ranks_per_node,
            cores_per_rank: self.job.cores_per_rank,
            fill: self.job.fill.clone().unwrap_or_default(),
            by_thread: self.job.by_thread,
            pattern: self.job.traffic.pattern(),
            rank_count: self.job.traffic.rank_count(),
            allocation: self.allocation.clone(),
            traffic_name: self.traffic_name.clone(),
            ..options
        }
    }

    /// `options` says how to search.
    pub(crate) fn place(
        &mut self,
        daemon: &Daemon,
        options: v1::PlaceRequest,
    ) -> Result<v1::Placement> {
        let request =
            v1::PlaceRequest { traffic: self.traffic.clone(), ..self.place_request(options) };
        let here = |machine: &_, traffic: &mut _, request: &_, _: &_| {
            watched(|control| rankwise_api::place(machine, traffic, request, control))
        };
        let asked = request.rank_count;
        let placement: v1::Placement =
            self.ask(daemon, request, here, async |client, request| {
                match Progress::on_terminal() {
                    Some(bar) => client.place_with_progress(request, |done| bar.show(done)).await,
                    None => client.place(request).await,
                }
            })?;
        let ranks = placement.hosts.len() as u32;
        anyhow::ensure!(
            asked.is_none_or(|asked| asked == ranks),
            "the traffic has {ranks} ranks, and the daemon is too old to heed --ranks"
        );
        Ok(placement)
    }

    /// It is drawn here in any case, so it does not depend on what a daemon keeps.
    pub(crate) fn report(
        self,
        daemon: &Daemon,
        path: &Path,
        options: v1::PlaceRequest,
        reply: &v1::Placement,
    ) -> Result<()> {
        let request = self.place_request(options);
        let (machine, traffic) = match self.local {
            Some(Local { machine, mut traffic }) => {
                (machine, traffic.build(request.rank_count, &Control::default())?)
            }
            None => fetch(daemon, &request, self.traffic, reply)?,
        };
        let mut summary = rankwise_api::summarise(&request, reply);
        summary.machine = self.job.machine.label();
        summary.traffic = self.job.traffic.file_name().unwrap_or(summary.traffic);
        report::write(
            path,
            Placed { cluster: machine.cluster(), request: &request, reply },
            &traffic,
            summary,
        )
    }

    /// Adds the job to a placement. The traffic moves into the request.
    pub(crate) fn score_request(&mut self, given: v1::ScoreRequest) -> v1::ScoreRequest {
        v1::ScoreRequest {
            machine: self.job.machine.name(),
            nodes: self.job.nodes.clone(),
            ranks_per_node: self.job.ranks_per_node.or(given.ranks_per_node),
            cores_per_rank: given.cores_per_rank.or(self.job.cores_per_rank),
            fill: self.job.fill.clone().unwrap_or(given.fill),
            by_thread: self.job.by_thread || given.by_thread,
            pattern: self.job.traffic.pattern(),
            rank_count: self.job.traffic.rank_count(),
            allocation: self.allocation.clone(),
            traffic_name: self.traffic_name.clone(),
            traffic: self.traffic.take(),
            ..given
        }
    }

    /// The job's hosts, each once, as `--nodes` or else `--hostfile` lists them.
    pub(crate) fn hosts_in_order(&self) -> Result<Vec<String>> {
        let Some(nodes) = &self.job.nodes else { return Ok(self.hostfile_hosts.clone()) };
        let mut seen = HashSet::new();
        Ok(Hostlist::parse(nodes)?.hosts().filter(|host| seen.insert(host.clone())).collect())
    }

    /// Whether some core of the job's machine has several hardware threads.
    pub(crate) fn has_threads(&self, daemon: &Daemon) -> Result<bool> {
        match &self.local {
            Some(local) => Ok(local.machine.has_threads()),
            None => {
                Ok(self.stored_machine(daemon)?.node_types.iter().any(|own| own.cpus > own.cores))
            }
        }
    }

    fn stored_machine(&self, daemon: &Daemon) -> Result<v1::StoredMachine> {
        let stored = daemon.read(async |client| client.get_machine(&self.job.machine.name()).await);
        stored.map_err(|error| self.job.explain(error))
    }

    /// Runs `work` on the job's machine, with each hardware thread as a core if `by_thread`.
    pub(crate) fn with_cluster<T>(
        &self,
        daemon: &Daemon,
        by_thread: bool,
        work: impl FnOnce(&Cluster) -> Result<T>,
    ) -> Result<T> {
        let fetched;
        let machine = match &self.local {
            Some(local) => &local.machine,
            None => {
                fetched = DescribedMachine::new(
                    self.stored_machine(daemon)?.machine.unwrap_or_default(),
                )?;
                &fetched
            }
        };
        if by_thread { work(&machine.cluster().by_thread()?) } else { work(machine.cluster()) }
    }

    /// Answers a request here if it can, and otherwise in the daemon.
    pub(crate) fn ask<Request, Reply>(
        &mut self,
        daemon: &Daemon,
        request: Request,
        here: impl FnOnce(
            &Cluster,
            &mut JobTraffic,
            &Request,
            &Control,
        ) -> Result<Reply, rankwise_api::Error>,
        there: impl AsyncFnOnce(&Client, Request) -> Result<Reply, rankwise::Error>,
    ) -> Result<Reply> {
        match &mut self.local {
            Some(Local { machine, traffic }) => {
                Ok(here(machine.cluster(), traffic, &request, &Control::default())?)
            }
            None => daemon
                .read(async |client| there(client, request).await)
                .map_err(|error| self.job.explain(error)),
        }
    }
}

/// The versions of the machine and the traffic that the daemon placed.
fn fetch(
    daemon: &Daemon,
    request: &v1::PlaceRequest,
    inline: Option<v1::Traffic>,
    reply: &v1::Placement,
) -> Result<(DescribedMachine, Arc<Traffic>)> {
    let pinned = |reference: &str, version: u32| match reference.contains('@') || version == 0 {
        true => reference.to_owned(),
        false => format!("{reference}@{version}"),
    };
    let machine = pinned(&request.machine, reply.machine_version);
    let machine = daemon.read(async |client| client.get_machine(&machine).await)?;
    let stored = match request.traffic_name.as_str() {
        "" => None,
        name => Some(traffic::fetch(daemon, &pinned(name, reply.traffic_version), Duration::MAX)?),
    };
    let traffic = JobTraffic::new(stored, inline, &request.pattern)?
        .build(request.rank_count, &Control::default())?;
    Ok((DescribedMachine::new(machine.machine.unwrap_or_default())?, traffic))
}

/// Runs `work`, under a progress bar on a terminal.
fn watched<T>(work: impl FnOnce(&Control) -> T) -> T {
    let control = &Control::default();
    let Some(bar) = Progress::on_terminal() else { return work(control) };
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(100))
                == Err(RecvTimeoutError::Timeout)
            {
                bar.show(control.progress());
            }
        });
        let _working = working;
        work(control)
    })
}
