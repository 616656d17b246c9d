//! What a job holds of each host.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rankwise::v1;
use rankwise_api::hostfile::Host;
use rankwise_api::hostlist::Hostlist;
use rankwise_launch::shares::{Share, grouped};

use crate::input;

#[derive(clap::Args)]
pub(crate) struct ShareOptions {
    /// A file of the job's hosts, with lines such as 'cn01 slots=4'; a host gets at most that many
    /// ranks
    #[arg(long, value_name = "FILE")]
    pub(crate) hostfile: Option<PathBuf>,
    /// The OS CPUs that the job holds on some hosts, such as 'cn[01-02]=0-7,64-71'; may be repeated
    #[arg(long, value_name = "HOSTLIST=CPUS", value_parser = assignment)]
    cpus: Vec<(String, String)>,
    /// The same as logical cores
    #[arg(long, value_name = "HOSTLIST=CORES", value_parser = assignment)]
    cores: Vec<(String, String)>,
    /// The numbers of the GPUs that the job holds on some hosts, such as 'gpu03=2-3'; may be repeated
    #[arg(long, value_name = "HOSTLIST=GPUS", value_parser = assignment)]
    gpus: Vec<(String, String)>,
    /// The most ranks on each of some hosts, such as 'cn03=4'; may be repeated
    #[arg(long, value_name = "HOSTLIST=N", value_parser = assignment)]
    tasks: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub(crate) struct GpuOptions {
    /// GPUs for each rank, which gets cores and a NIC near them; 0 for none [default: 1 for a training
    /// pattern on nodes with GPUs; for `run`, a share of those that Slurm gave the job]
    #[arg(long, value_name = "N")]
    pub(crate) gpus_per_rank: Option<u32>,
    /// The most ranks that share one GPU [default: 1]
    #[arg(long, value_name = "N")]
    pub(crate) ranks_per_gpu: Option<u32>,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (hosts, value) =
        text.split_once('=').context("expected a hostlist, then =, then the value")?;
    Ok((hosts.into(), value.into()))
}

impl ShareOptions {
    pub(crate) fn read_hostfile(&self) -> Result<Vec<Host>> {
        self.hostfile.as_deref().map_or(Ok(Vec::new()), input::hosts)
    }

    /// A later option overrides an earlier one for the same host.
    pub(crate) fn to_wire(&self, hostfile: &[Host]) -> Result<Vec<v1::HostShare>> {
        let share =
            |host: &Host| (host.name.clone(), Share { tasks: host.slots, ..Default::default() });
        let mut shares: BTreeMap<String, Share> = hostfile.iter().map(share).collect();
        let mut set = |hosts: &str, change: &dyn Fn(&mut Share)| {
            Hostlist::parse(hosts)
                .map(|list| list.hosts().for_each(|host| change(shares.entry(host).or_default())))
        };
        for (hosts, cpus) in &self.cpus {
            set(hosts, &|share| share.cpus = Some(cpus.clone())).context("--cpus")?;
        }
        for (hosts, cores) in &self.cores {
            set(hosts, &|share| share.cores = Some(cores.clone())).context("--cores")?;
        }
        for (hosts, gpus) in &self.gpus {
            set(hosts, &|share| share.gpus = Some(gpus.clone())).context("--gpus")?;
        }
        for (hosts, tasks) in &self.tasks {
            let tasks = tasks
                .parse()
                .with_context(|| format!("--tasks: {tasks:?} is not a number of tasks"))?;
            set(hosts, &|share| share.tasks = Some(tasks)).context("--tasks")?;
        }
        Ok(grouped(shares))
    }
}
