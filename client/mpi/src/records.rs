//! Adds up the ranks' records, and says why if they make no whole profile.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail, ensure};
use rankwise_api::{MAX_ENTRIES, Profile, counted};
use rankwise_proto::v1;

use crate::protocol::Record;

/// What a whole run has sent.
pub struct Recorded {
    pub profile: Profile,
    pub host_count: u32,
    pub warnings: Vec<String>,
}

/// A command may start several MPI jobs. Those of one size are added together.
#[derive(Default)]
pub(crate) struct Records {
    by_size: BTreeMap<u32, Runs>,
    unknown_library: Option<String>,
}

#[derive(Default)]
struct Runs {
    /// By rank, how often it has started and finished.
    ranks: BTreeMap<u32, [u32; 2]>,
    traffic: v1::Traffic,
    /// Its times are sums over the ranks.
    recording: v1::Recording,
    hosts: HashSet<String>,
    outside_bytes: f64,
    fault: Option<String>,
}

impl Records {
    pub(crate) fn add_unknown_library(&mut self, path: String) {
        self.unknown_library = Some(path);
    }

    pub(crate) fn add_start(&mut self, rank: u32, size: u32) {
        self.by_size.entry(size).or_default().ranks.entry(rank).or_default()[0] += 1;
    }

    pub(crate) fn add_finish(&mut self, rank: u32, size: u32, record: Record) {
        self.by_size.entry(size).or_default().add(rank, record);
    }

    /// Fails, with the causes that are possible, if no rank has been heard from.
    pub(crate) fn check_started(&self) -> Result<()> {
        match &self.unknown_library {
            _ if !self.by_size.is_empty() => Ok(()),
            Some(path) => bail!("{path} has an ABI other than MPICH's, Open MPI's and MPI 5's"),
            None => bail!(
                "no rank reported from MPI_Init; the program does not call it, or has MPI linked \
                 in statically, or runs without LD_PRELOAD as in a container, or a firewall keeps \
                 the nodes from this host (see --port)"
            ),
        }
    }

    /// Of the job that sent the most.
    pub(crate) fn into_recorded(self) -> Result<Recorded> {
        self.check_started()?;
        let mut jobs: Vec<(u32, Runs)> = self.by_size.into_iter().collect();
        jobs.sort_by_cached_key(|(_, runs)| runs.traffic.bytes.iter().sum::<f64>() as u128);
        jobs.iter().try_for_each(|(size, runs)| runs.check_whole(*size))?;
        let (size, runs) = jobs.pop().expect("one has started");
        let mut recorded = runs.into_recorded(size)?;
        let others = jobs.iter().filter(|(_, runs)| !runs.traffic.bytes.is_empty());
        recorded.warnings.extend(others.map(|(other, _)| {
            format!("the command also ran a job of {other} ranks, which sent less and is left out")
        }));
        Ok(recorded)
    }
}

impl Runs {
    fn add(&mut self, rank: u32, record: Record) {
        self.ranks.entry(rank).or_default()[1] += 1;
        self.recording.run_seconds += record.run_seconds;
        self.recording.mpi_seconds += record.mpi_seconds;
        self.recording.open_mpi = Some(record.is_open_mpi);
        self.hosts.insert(record.host);
        self.outside_bytes += record.outside_bytes;
        if let Some(fault) = record.fault {
            self.fault = Some(format!("rank {rank} {fault}"));
        }
        for grid in record.grids {
            let known = &mut self.recording.cartesian;
            if !known.contains(&grid) && known.len() < rankwise_api::MAX_CARTESIAN {
                known.push(grid);
            }
        }
        if self.traffic.src.len() + record.flows.len() > MAX_ENTRIES {
            self.fault = Some(format!("more than {MAX_ENTRIES} pairs of ranks exchange bytes"));
            return;
        }
        for (src, dst, bytes, messages) in record.flows {
            self.traffic.src.push(src);
            self.traffic.dst.push(dst);
            self.traffic.bytes.push(bytes);
            self.traffic.messages.push(messages);
        }
    }

    fn run_count(&self) -> u32 {
        self.ranks.values().map(|&[starts, _]| starts).max().unwrap_or(0)
    }

    fn check_whole(&self, size: u32) -> Result<()> {
        let runs = self.run_count();
        let lacking = |event: usize| {
            let has_reported =
                |rank: &u32| self.ranks.get(rank).is_some_and(|own| own[event] == runs);
            let missing: Vec<u32> = (0..size).filter(|rank| !has_reported(rank)).collect();
            Some(format!("{} of {size} ranks, such as rank {},", missing.len(), missing.first()?))
        };
        if let Some(ranks) = lacking(0) {
            bail!("{ranks} did not load the library or could not reach this host");
        }
        if let Some(ranks) = lacking(1) {
            bail!("{ranks} did not report from MPI_Finalize, which every rank must call");
        }
        ensure!(self.fault.is_none(), "{}", self.fault.as_deref().unwrap_or_default());
        Ok(())
    }

    fn into_recorded(mut self, size: u32) -> Result<Recorded> {
        let runs = self.run_count() as usize;
        let traffic =
            rankwise_api::traffic_from_wire(v1::Traffic { rank_count: size, ..self.traffic })?;
        let doubts = [
            (runs > 1).then(|| format!("the profile is the sum of {}", counted(runs, "MPI job"))),
            (traffic.total_bytes() == 0.0).then(|| "the ranks sent each other no bytes".into()),
            (self.outside_bytes > 0.0).then(|| {
                format!(
                    "{:.0} bytes to or from processes outside MPI_COMM_WORLD are left out",
                    self.outside_bytes
                )
            }),
        ];
        self.recording.run_seconds /= f64::from(size);
        self.recording.mpi_seconds /= f64::from(size);
        self.recording.cartesian.sort_by_key(|grid| (grid.extents.clone(), grid.periodic.clone()));
        let warnings = doubts.into_iter().flatten().collect();
        let profile = Profile::new(traffic, Some(self.recording))?;
        Ok(Recorded { profile, host_count: self.hosts.len() as u32, warnings })
    }
}
