//! What a job holds of each host.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rankwise::v1;
use rankwise_api::hostlist::{self, Hostlist};

#[derive(clap::Args)]
pub(crate) struct ShareOptions {
    /// The OS CPUs that the job holds on some hosts, such as 'cn[01-02]=0-7,64-71'; may be repeated
    #[arg(long, value_name = "HOSTLIST=CPUS", value_parser = assignment)]
    cpus: Vec<(String, String)>,
    /// The same as logical cores
    #[arg(long, value_name = "HOSTLIST=CORES", value_parser = assignment)]
    cores: Vec<(String, String)>,
    /// The most ranks on each of some hosts, such as 'cn03=4'; may be repeated
    #[arg(long, value_name = "HOSTLIST=N", value_parser = assignment)]
    tasks: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (hosts, value) = text.split_once('=').context("expected a hostlist, then =, then the value")?;
    Ok((hosts.into(), value.into()))
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Share {
    pub(crate) cpus: Option<String>,
    pub(crate) cores: Option<String>,
    pub(crate) tasks: Option<u32>,
    pub(crate) cpu_order: Option<String>,
}

impl ShareOptions {
    /// A later option overrides an earlier one for the same host.
    pub(crate) fn to_wire(&self) -> Result<Vec<v1::HostShare>> {
        let mut shares: BTreeMap<String, Share> = BTreeMap::new();
        let mut set = |hosts: &str, change: &dyn Fn(&mut Share)| {
            Hostlist::parse(hosts).map(|list| list.hosts().for_each(|host| change(shares.entry(host).or_default())))
        };
        for (hosts, cpus) in &self.cpus {
            set(hosts, &|share| share.cpus = Some(cpus.clone())).context("--cpus")?;
        }
        for (hosts, cores) in &self.cores {
            set(hosts, &|share| share.cores = Some(cores.clone())).context("--cores")?;
        }
        for (hosts, tasks) in &self.tasks {
            let tasks = tasks.parse().with_context(|| format!("--tasks: {tasks:?} is not a number of tasks"))?;
            set(hosts, &|share| share.tasks = Some(tasks)).context("--tasks")?;
        }
        Ok(grouped(shares))
    }
}

/// Hosts with like shares go together.
pub(crate) fn grouped(shares: impl IntoIterator<Item = (String, Share)>) -> Vec<v1::HostShare> {
    let mut hosts_of: BTreeMap<Share, Vec<String>> = BTreeMap::new();
    shares.into_iter().for_each(|(host, share)| hosts_of.entry(share).or_default().push(host));
    let to_wire = |(Share { cpus, cores, tasks, cpu_order }, mut hosts): (Share, Vec<String>)| {
        hostlist::sort(&mut hosts);
        v1::HostShare { hosts: hostlist::write(&hosts), cpus, cores, tasks, cpu_order }
    };
    hosts_of.into_iter().map(to_wire).collect()
}
