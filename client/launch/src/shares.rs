//! What a job holds of each host, in the form of a request.

use std::collections::BTreeMap;

use rankwise_api::hostlist;
use rankwise_proto::v1;

/// The fields of [`v1::HostShare`] for one host.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub cpus: Option<String>,
    pub cores: Option<String>,
    pub tasks: Option<u32>,
    pub cpu_order: Option<String>,
    pub gpus: Option<String>,
}

/// Hosts with like shares go together.
pub fn grouped(shares: impl IntoIterator<Item = (String, Share)>) -> Vec<v1::HostShare> {
    let mut hosts_of: BTreeMap<Share, Vec<String>> = BTreeMap::new();
    shares.into_iter().for_each(|(host, share)| hosts_of.entry(share).or_default().push(host));
    let to_wire =
        |(Share { cpus, cores, tasks, cpu_order, gpus }, mut hosts): (Share, Vec<String>)| {
            hostlist::sort(&mut hosts);
            v1::HostShare { hosts: hostlist::write(&hosts), cpus, cores, tasks, cpu_order, gpus }
        };
    hosts_of.into_iter().map(to_wire).collect()
}
