//! A job's machine, traffic and nodes, for the daemon or for this process.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};
use rankwise::{Client, v1};
use rankwise_api::{Cluster, Control, DescribedMachine, Placed, Traffic};

use crate::connection::Daemon;
use crate::machine::WhichMachine;
use crate::output::Progress;
use crate::shares::ShareOptions;
use crate::traffic::{self, WhichTraffic};
use crate::{input, report};

#[derive(clap::Args)]
pub(crate) struct Job {
    #[command(flatten)]
    machine: WhichMachine,
    #[command(flatten)]
    traffic: WhichTraffic,
    /// The job's nodes, such as 'cn[01-04,09]', beside those of the next four options [default: the whole machine]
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
    /// Threads to use here, not in the daemon; the result is the same on any number [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// A job whose files have been read.
pub(crate) struct Loaded<'a> {
    job: &'a Job,
    /// If the work is to be done here.
    local: Option<(DescribedMachine, Arc<Traffic>)>,
    /// Otherwise the name of a stored profile, or the traffic itself.
    traffic_name: String,
    traffic: Option<v1::Traffic>,
    allocation: Vec<v1::HostShare>,
}

impl Job {
    pub(crate) fn load(&self) -> Result<Loaded<'_>> {
        let (allocation, is_here) = (self.shares.to_wire()?, self.machine.is_file() || self.traffic.stored().is_none());
        let Some(machine) = is_here.then(|| self.machine.local()).transpose()?.flatten() else {
            let (traffic_name, traffic) = self.traffic.for_daemon()?;
            return Ok(Loaded { job: self, local: None, traffic_name, traffic, allocation });
        };
        let read = self.traffic.read()?.map(Arc::new);
        let local =
            Some((machine, rankwise_api::job_traffic(read, None, &self.traffic.pattern(), &Control::default())?));
        Ok(Loaded { job: self, local, traffic_name: String::new(), traffic: None, allocation })
    }

    pub(crate) fn read_placement(&self, path: &Path) -> Result<v1::ScoreRequest> {
        let given = input::with_file(path, |file| Ok(rankwise_api::read_placement(file)?))?;
        if let (Some(in_file), Some(asked)) = (given.cores_per_rank, self.cores_per_rank) {
            ensure!(in_file == asked, "--cores-per-rank is {asked}, but the placement gives each rank {in_file}");
        }
        Ok(given)
    }

    /// Where a file and a stored name were mixed up, the daemon's answer alone would mislead.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.machine.machine {
            Some(name) if error.to_string().contains(name) && Path::new(name).is_file() && name.contains('.') => {
                anyhow::anyhow!("{error}; for a file, use --machine-file")
            }
            _ => self.traffic.explain(error),
        }
    }

    /// Before any of the work.
    pub(crate) fn set_threads(&self) -> Result<()> {
        Ok(rankwise_api::set_threads(self.threads.map_or(0, usize::from))?)
    }
}

impl Loaded<'_> {
    /// Without traffic that was read from a file.
    fn place_request(&self, options: v1::PlaceRequest) -> v1::PlaceRequest {
        v1::PlaceRequest {
            machine: self.job.machine.name(),
            nodes: self.job.nodes.clone(),
            ranks_per_node: self.job.ranks_per_node,
            cores_per_rank: self.job.cores_per_rank,
            pattern: self.job.traffic.pattern(),
            allocation: self.allocation.clone(),
            traffic_name: self.traffic_name.clone(),
            ..options
        }
    }

    /// `options` says how to search.
    pub(crate) fn place(&self, daemon: &Daemon, options: v1::PlaceRequest) -> Result<v1::Placement> {
        let request = v1::PlaceRequest { traffic: self.traffic.clone(), ..self.place_request(options) };
        let here = |machine: &_, traffic: &_, request: &_, _: &_| {
            watched(|control| rankwise_api::place(machine, traffic, request, control))
        };
        self.ask(daemon, request, here, async |client, request| match Progress::on_terminal() {
            Some(bar) => client.place_with_progress(request, |done| bar.show(done)).await,
            None => client.place(request).await,
        })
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
            Some(local) => local,
            None => fetch(daemon, &request, self.traffic, reply)?,
        };
        let mut summary = rankwise_api::summarise(&request, reply);
        summary.machine = self.job.machine.label();
        summary.traffic = self.job.traffic.file_name().unwrap_or(summary.traffic);
        report::write(path, Placed { cluster: machine.cluster(), request: &request, reply }, &traffic, summary)
    }

    /// Adds the job to a placement. The traffic moves into the request.
    pub(crate) fn score_request(&mut self, given: v1::ScoreRequest) -> v1::ScoreRequest {
        v1::ScoreRequest {
            machine: self.job.machine.name(),
            nodes: self.job.nodes.clone(),
            ranks_per_node: self.job.ranks_per_node.or(given.ranks_per_node),
            cores_per_rank: given.cores_per_rank.or(self.job.cores_per_rank),
            pattern: self.job.traffic.pattern(),
            allocation: self.allocation.clone(),
            traffic_name: self.traffic_name.clone(),
            traffic: self.traffic.take(),
            ..given
        }
    }

    /// Answers a request here if it can, and otherwise in the daemon.
    pub(crate) fn ask<Request, Reply>(
        &self,
        daemon: &Daemon,
        request: Request,
        here: impl FnOnce(&Cluster, &Traffic, &Request, &Control) -> Result<Reply, rankwise_api::Error>,
        there: impl AsyncFnOnce(&Client, Request) -> Result<Reply, rankwise::Error>,
    ) -> Result<Reply> {
        match &self.local {
            Some((machine, traffic)) => Ok(here(machine.cluster(), traffic, &request, &Control::default())?),
            None => daemon.read(async |client| there(client, request).await).map_err(|error| self.job.explain(error)),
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
    let (machine, file) = daemon.read(async |client| {
        let machine = client.get_machine(&pinned(&request.machine, reply.machine_version)).await?;
        match request.traffic_name.as_str() {
            "" => Ok((machine, None)),
            name => Ok((machine, Some(client.get_traffic_file(&pinned(name, reply.traffic_version)).await?))),
        }
    })?;
    let stored = file.as_ref().map(traffic::from_stored_file).transpose()?;
    let traffic = rankwise_api::job_traffic(stored, inline, &request.pattern, &Control::default())?;
    Ok((DescribedMachine::new(machine.machine.unwrap_or_default())?, traffic))
}

/// Runs `work`, under a progress bar on a terminal.
fn watched<T>(work: impl FnOnce(&Control) -> T) -> T {
    let control = &Control::default();
    let Some(bar) = Progress::on_terminal() else { return work(control) };
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.show(control.progress());
            }
        });
        let _working = working;
        work(control)
    })
}
