//! Describes a machine by what its hosts report.

use std::collections::BTreeMap;

use rankwise_proto::v1;

use crate::node::cpus::{Core, PARTS};

/// The distance between two hosts of which nothing more is known. It is that below one of Slurm's
/// leaf switches.
const HOST_DISTANCE: f64 = 20.0;

/// All its hosts are equally far apart.
pub(crate) fn flat(hosts: &[(String, &[Core])]) -> v1::Machine {
    let level = v1::Level {
        name: "node".into(),
        count: hosts.len() as u32,
        cost: Some(HOST_DISTANCE),
        ..Default::default()
    };
    let tree = v1::Tree { levels: vec![level], ..Default::default() };
    let names: Vec<&str> = hosts.iter().map(|(name, _)| &name[..]).collect();
    let mut node_types = node_types(hosts);
    v1::Machine {
        network: Some(v1::Network { kind: Some(v1::network::Kind::Tree(tree)), dragonfly: None }),
        hosts: Some(names.join(",")),
        node: node_types.pop().and_then(|usual| usual.node),
        node_types,
        ..Default::default()
    }
}

pub(crate) fn node_types(hosts: &[(String, &[Core])]) -> Vec<v1::NodeType> {
    let mut hosts_of: BTreeMap<&[Core], Vec<&str>> = BTreeMap::new();
    for (host, cores) in hosts {
        hosts_of.entry(cores).or_default().push(host);
    }
    let node_type = |(cores, hosts): (&[Core], Vec<&str>)| v1::NodeType {
        hosts: hosts.join(","),
        node: Some(described(cores)),
    };
    hosts_of.into_iter().map(node_type).collect()
}

/// With a cost of 1 between the nearest cores and 1 more for each level above, as for a node read
/// from a file.
fn described(cores: &[Core]) -> v1::Node {
    let mut levels = Vec::new();
    let mut members: Vec<&[Core]> = vec![cores];
    for (part, name) in PARTS.into_iter().enumerate() {
        let split: Vec<Vec<&[Core]>> = members
            .iter()
            .map(|member| member.chunk_by(|a, b| a.parts[part] == b.parts[part]).collect())
            .collect();
        if split.iter().any(|parts| parts.len() > 1) {
            levels.push((name, split.iter().map(|parts| parts.len() as u32).collect()));
            members = split.concat();
        }
    }
    levels.push(("core", members.iter().map(|member| member.len() as u32).collect()));
    let heights = (1..=levels.len()).rev();
    let level = |((name, counts), height): ((&str, Vec<u32>), usize)| v1::Level {
        name: name.into(),
        count: 0,
        counts,
        cost: Some(height as f64),
        ..Default::default()
    };
    v1::Node {
        levels: levels.into_iter().zip(heights).map(level).collect(),
        cpus: cores.iter().map(|core| rankwise_api::cpu_list::write(&core.cpus)).collect(),
        ..Default::default()
    }
}
