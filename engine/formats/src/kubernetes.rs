//! What `kubectl get nodes -o json` prints. A node's labels name the switches above it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rankwise_topology::hostlist::{self, Hostlist};
use rankwise_topology::{MAX_CORES, MAX_GPUS, Node, Switch, Threads, Vendor, counted, quoted};
use serde::Deserialize;

use crate::Error;
use crate::devices::{FoundDevices, FoundGpu};
use crate::machine::{Hardware, Topology, node_levels};
use crate::slurm::checked_tree;

const MAX_KEYS: usize = 16;
const HOSTNAME_KEY: &str = "kubernetes.io/hostname";
/// Leaves room for a number after a switch's name.
const MAX_NAME_LENGTH: usize = 52;
const GPU_RESOURCES: [(&str, Vendor); 3] = [
    ("nvidia.com/gpu", Vendor::Nvidia),
    ("amd.com/gpu", Vendor::Amd),
    ("gpu.intel.com/i915", Vendor::Intel),
];

#[derive(Deserialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    kind: Option<String>,
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default)]
    capacity: HashMap<String, String>,
}

/// What Kubernetes counts of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub cpus: u32,
    pub gpus: Option<(Vendor, usize)>,
}

impl Capacity {
    /// A node on which each CPU is a core, and all are equally near each other and the GPUs.
    pub fn hardware(self) -> Result<Hardware, Error> {
        let levels = node_levels(vec![("core".into(), vec![self.cpus])]);
        let node = Node::new(levels, Threads::Each(1), Vec::new())
            .map_err(|error| Error(error.to_string()))?;
        let gpus = self.gpus.map_or(Vec::new(), |(vendor, count)| {
            vec![FoundGpu { vendor: Some(vendor), ..Default::default() }; count]
        });
        let devices = FoundDevices { gpus, nics: Vec::new() };
        Ok(Hardware { node, packages: None, numa_nodes: None, l3_caches: None, devices })
    }
}

/// The network, and each capacity with its hosts.
pub struct Nodes {
    pub topology: Topology,
    pub capacities: Vec<(Capacity, Vec<String>)>,
}

/// No native machine file has this key.
pub fn recognises(head: &[u8]) -> bool {
    let keys = head.split(|&byte| byte == b'"').skip(1).step_by(2).take(8);
    keys.into_iter().any(|key| key == b"apiVersion" || key == b"items")
}

/// The keys of each known convention, outermost first.
fn conventions() -> [Vec<String>; 4] {
    let named = |prefix: &str, ends: [&str; 3]| ends.map(|end| format!("{prefix}{end}")).into();
    [
        (0..MAX_KEYS).rev().map(|tier| format!("fabric.topograph.run/tier-{tier}")).collect(),
        named("network.topology.nvidia.com/", ["core", "spine", "leaf"]),
        (1..=MAX_KEYS)
            .map(|layer| format!("topology.k8s.aws/network-node-layer-{layer}"))
            .collect(),
        named("cloud.google.com/gce-topology-", ["block", "subblock", "host"]),
    ]
}

/// `keys` are those of the labels, outermost first and with commas between. If there are none, those
/// of Topograph, AWS or GKE serve.
pub fn read(text: &str, keys: &str) -> Result<Nodes, Error> {
    let List { items } = serde_json::from_str(text).map_err(|cause| {
        Error(format!("not the output of `kubectl get nodes -o json`: {cause}"))
    })?;
    if let Some(kind) = items.iter().flat_map(|item| &item.kind).find(|kind| *kind != "Node") {
        return Err(Error(format!("the list has a {}, and must have only nodes", quoted(kind))));
    }
    let mut warnings = Vec::new();
    let keys = keys_in_use(&items, keys, &mut warnings)?;
    let mut hosts_below: BTreeMap<Vec<&str>, Vec<&String>> = BTreeMap::new();
    let mut capacities: Vec<(Capacity, Vec<String>)> = Vec::new();
    let mut unlabelled = Vec::new();
    for Item { metadata: Metadata { name, labels }, status, .. } in &items {
        if !Hostlist::parse(name).is_ok_and(|list| list.hosts().eq([name.clone()])) {
            return Err(Error(format!("{} is no name of a node", quoted(name))));
        }
        // A node that lacks some of the labels hangs on the switches that it names.
        let path: Vec<&str> =
            keys.iter().filter_map(|key| Some(labels.get(key)?.as_str())).collect();
        if path.is_empty() {
            unlabelled.push(name);
            continue;
        }
        hosts_below.entry(path).or_default().push(name);
        let capacity = capacity(status).map_err(|cause| Error(format!("node {name}: {cause}")))?;
        match capacities.iter().position(|(known, _)| *known == capacity) {
            Some(at) => capacities[at].1.push(name.clone()),
            None if capacities.len() > rankwise_topology::MAX_NODE_TYPES => {
                return Err(Error(
                    "the nodes have too many different numbers of CPUs and GPUs".into(),
                ));
            }
            None => capacities.push((capacity, vec![name.clone()])),
        }
    }
    if !unlabelled.is_empty() {
        let hosts = quoted(&hostlist::write(&unlabelled));
        warnings.push(format!(
            "{} with no label of the network left out: {hosts}",
            counted(unlabelled.len(), "node")
        ));
    }
    let fabric = checked_tree(switches(hosts_below), &mut warnings)?;
    Ok(Nodes { topology: Topology { fabric, warnings }, capacities })
}

fn keys_in_use(
    items: &[Item],
    given: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>, Error> {
    let is_used = |key: &String| items.iter().any(|item| item.metadata.labels.contains_key(key));
    let given = given.split([',', ' ']).filter(|key| !["", HOSTNAME_KEY].contains(key));
    let given: Vec<String> = given.take(MAX_KEYS + 1).map(String::from).collect();
    if given.len() > MAX_KEYS {
        return Err(Error(format!("give at most {MAX_KEYS} keys of labels")));
    }
    if let Some(key) = given.iter().find(|key| !is_used(key)) {
        return Err(Error(format!("no node has the label {}", quoted(key))));
    }
    if !given.is_empty() {
        return Ok(given);
    }
    let used = conventions().map(|keys| keys.into_iter().filter(is_used).collect::<Vec<_>>());
    let mut used = used.into_iter().filter(|keys| !keys.is_empty());
    let none =
        "no node has the network labels of Topograph, AWS or GKE; name the keys with --topology";
    let keys = used.next().ok_or_else(|| Error(none.into()))?;
    warnings.extend(used.map(|other| {
        format!("the labels such as {} are used, and not those such as {}", keys[0], other[0])
    }));
    Ok(keys)
}

fn capacity(status: &Status) -> Result<Capacity, String> {
    let whole = |resource: &str, most: usize| {
        let Some(text) = status.capacity.get(resource) else { return Ok(0) };
        let count = match text.strip_suffix('m') {
            Some(thousandths) => thousandths.parse::<usize>().map(|count| count / 1000),
            None => text.parse(),
        };
        let count = count.ok().filter(|&count| count <= most);
        count.ok_or_else(|| {
            format!("its {resource} is {}, and not a count up to {most}", quoted(text))
        })
    };
    let mut gpus = None;
    for (resource, vendor) in GPU_RESOURCES {
        gpus = gpus.or(Some((vendor, whole(resource, MAX_GPUS)?)).filter(|&(_, count)| count > 0));
    }
    Ok(Capacity { cpus: whole("cpu", MAX_CORES as usize)?.max(1) as u32, gpus })
}

/// A switch is known by its whole path of values, as the same value may stand below several others.
fn switches(hosts_below: BTreeMap<Vec<&str>, Vec<&String>>) -> Vec<Switch> {
    let uppers = hosts_below.keys().flat_map(|path| (0..path.len()).map(|length| &path[..length]));
    let mut uppers: BTreeSet<&[&str]> = uppers.collect();
    let tops: BTreeSet<&str> = hosts_below.keys().map(|path| path[0]).collect();
    if tops.len() == 1 && !uppers.iter().any(|path| hosts_below.contains_key(*path)) {
        uppers.remove(&[][..]);
    }
    let mut uses: HashMap<String, u32> = HashMap::new();
    let mut named = |path: &[&str]| {
        let value = path.last().copied().filter(|value| !value.is_empty()).unwrap_or("cluster");
        let plain = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' };
        let name: String = value.chars().take(MAX_NAME_LENGTH).map(plain).collect();
        let mut unique = name.clone();
        while let Some(count) = uses.get_mut(&unique) {
            *count += 1;
            unique = format!("{name}.{count}");
        }
        uses.insert(unique.clone(), 1);
        unique
    };
    let mut upper_switches: BTreeMap<&[&str], Switch> = uppers
        .iter()
        .map(|&path| (path, Switch { name: named(path), ..Default::default() }))
        .collect();
    let mut members: Vec<(&[&str], String)> = Vec::new();
    members.extend(
        upper_switches
            .iter()
            .filter_map(|(path, own)| Some((path.split_last()?.1, own.name.clone()))),
    );
    let mut leaves = Vec::new();
    for (path, hosts) in &hosts_below {
        let mut hosts = hosts.clone();
        hostlist::sort(&mut hosts);
        let leaf =
            Switch { name: named(path), nodes: hostlist::write(&hosts), ..Default::default() };
        // A switch holds either nodes or switches.
        let parent = if uppers.contains(&path[..]) { &path[..] } else { &path[..path.len() - 1] };
        members.push((parent, leaf.name.clone()));
        leaves.push(leaf);
    }
    for (parent, name) in members {
        let Some(Switch { switches, .. }) = upper_switches.get_mut(parent) else { continue };
        *switches += &format!("{}{name}", if switches.is_empty() { "" } else { "," });
    }
    leaves.into_iter().chain(upper_switches.into_values()).collect()
}

/// The part of a pod's `spec` that keeps it on these nodes. A term can name only one.
pub fn node_affinity(hosts: &[String]) -> String {
    let term = |host: &String| {
        let host = serde_json::Value::from(host.as_str());
        format!("        - matchFields: [{{key: metadata.name, operator: In, values: [{host}]}}]\n")
    };
    let head = "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n";
    format!("{head}      nodeSelectorTerms:\n{}", hosts.iter().map(term).collect::<String>())
}
