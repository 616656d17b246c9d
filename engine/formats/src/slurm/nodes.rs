//! The node lines of `slurm.conf`.

use std::collections::HashMap;

use rankwise_topology::hostlist::Budget;
use rankwise_topology::{CoreId, MAX_CORES, MAX_GPUS, MAX_NODE_TYPES, Node, Threads, cpu_list};

use super::Members;
use super::records::{self, Include, Pairs, Record, first_key, hostlist};
use crate::devices::FoundDevices;
use crate::machine::{Hardware, node_levels};
use crate::{Error, Text};

const KEYS: [&str; 8] = [
    "Boards",
    "SocketsPerBoard",
    "Sockets",
    "CoresPerSocket",
    "ThreadsPerCore",
    "CPUs",
    "Procs",
    "CoreSpecCount",
];

/// What `slurm.conf` says of the machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Site {
    pub cluster_name: Option<String>,
    /// Such as `tree`.
    pub topology_plugin: Option<String>,
    /// Whether `TopologyParam` says that the tree stands for a dragonfly.
    pub is_dragonfly: bool,
    /// Each kind of node, with its hosts.
    pub nodes: Vec<(Hardware, Vec<String>)>,
    pub members: Members,
}

pub fn recognises(text: &Text) -> bool {
    text.head_lines().any(|line| {
        ["nodename", "clustername"].contains(&first_key(&String::from_utf8_lossy(line)).as_str())
    })
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    sockets: u32,
    /// A line with only CPUs gives a socket to each, which says nothing of the real ones.
    are_sockets_real: bool,
    cores: u32,
    threads: u32,
    spare_cores: u32,
    spare_cpus: String,
    gpus: usize,
}

pub fn read(text: &str, include: Include) -> Result<Site, Error> {
    let records = records::read(text, include)?;
    let mut site = Site::default();
    let mut budget = Budget::default();
    let setting = |key: &str| {
        let record = records.iter().rfind(|record| record.key() == key)?;
        Some(record.pairs().ok()?.get(key)?.to_lowercase())
    };
    site.cluster_name = setting("clustername");
    site.topology_plugin =
        setting("topologyplugin").map(|plugin| plugin.trim_start_matches("topology/").into());
    site.is_dragonfly =
        setting("topologyparam").is_some_and(|all| all.split(',').any(|own| own == "dragonfly"));
    let from_first =
        setting("schedulerparameters").is_some_and(|options| options.contains("spec_cores_first"));
    if let Some(state) = records.iter().find(|record| record.key() == "cpualloc") {
        return Err(state.error(
            "this is what `scontrol show nodes` prints; give slurm.conf, or what \
                `slurmd -C` prints",
        ));
    }
    let mut defaults = Vec::new();
    let mut kinds = HashMap::new();
    for record in records.iter().filter(|record| record.key() == "nodename") {
        let Pairs(mut own) = record.pairs()?;
        let hosts = own[0].1;
        own.retain(|(key, _)| {
            ["cpuspeclist", "topology", "gres"].contains(&key.as_str())
                || KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
        });
        let mut pairs = defaults.clone();
        pairs.retain(|(key, _): &(String, &str)| {
            own.iter().all(|given| alias(&given.0) != alias(key))
        });
        pairs.append(&mut own);
        if hosts.eq_ignore_ascii_case("DEFAULT") {
            defaults = pairs;
            continue;
        }
        let mut add = || {
            let pairs = Pairs(std::mem::take(&mut pairs));
            let shape = Shape::new(&pairs)?;
            if !kinds.contains_key(&shape) {
                if kinds.len() == MAX_NODE_TYPES {
                    return Err(format!("more than the limit of {MAX_NODE_TYPES} kinds of node"));
                }
                site.nodes.push((
                    shape.hardware(from_first).map_err(|error| error.to_string())?,
                    Vec::new(),
                ));
            }
            let kind = *kinds.entry(shape).or_insert(site.nodes.len() - 1);
            let list = budget.spend(hostlist(hosts)?).map_err(|error| error.to_string())?;
            site.nodes[kind].1.extend(list.hosts());
            if let Some(units) = pairs.get("Topology") {
                site.members.assigned.push((list.hosts().collect(), units.into()));
            }
            Ok(())
        };
        add().map_err(|cause| record.error(cause))?;
    }
    // Dynamic nodes register themselves, and Slurm takes them only up to this count.
    if setting("maxnodecount").is_none() {
        let hosts = site.nodes.iter().flat_map(|(_, hosts)| hosts);
        site.members.defined = Some(hosts.cloned().collect());
    }
    site.members.partitions = partition_topologies(&records);
    Ok(site)
}

/// The partitions that name a topology, with that name. The default partition is first.
fn partition_topologies(records: &[Record]) -> Vec<(String, String)> {
    let lines = records.iter().filter(|record| record.key() == "partitionname");
    let mut found = Vec::new();
    for pairs in lines.filter_map(|record| record.pairs().ok()) {
        let Some(topology) = pairs.get("Topology") else { continue };
        let is_default = pairs.get("Default").is_some_and(|word| word.eq_ignore_ascii_case("yes"));
        let at = if is_default { 0 } else { found.len() };
        found.insert(at, (pairs.0[0].1.into(), topology.into()));
    }
    found
}

/// Keys that set the same thing.
fn alias(key: &str) -> &str {
    match key {
        "procs" => "cpus",
        "socketsperboard" => "sockets",
        "cpuspeclist" => "corespeccount",
        other => other,
    }
}

/// From a value such as `gpu:a100:4,nic:2`.
fn gpu_count(resources: &str) -> usize {
    let count = |resource: &str| match resource.split(':').collect::<Vec<_>>()[..] {
        [name, .., count] if name.eq_ignore_ascii_case("gpu") => count.parse().unwrap_or(1),
        [name] => name.eq_ignore_ascii_case("gpu").into(),
        _ => 0,
    };
    resources.split(',').map(count).fold(0, usize::saturating_add)
}

impl Shape {
    fn new(pairs: &Pairs) -> Result<Self, String> {
        let [boards, per_board, sockets, cores, threads, cpus, procs, spare] =
            KEYS.map(|key| pairs.number(key));
        let boards = boards?.unwrap_or(1).max(1);
        let cores = cores?.unwrap_or(1).max(1);
        let threads = threads?.unwrap_or(1).max(1);
        let are_sockets_real =
            cores > 1 || matches!((&per_board, &sockets), (Ok(Some(_)), _) | (_, Ok(Some(_))));
        // Beside `Boards`, Slurm 22.05 takes `Sockets` for the whole node, whatever its manual
        // says.
        let inferred = cpus?.or(procs?).unwrap_or(1) / cores / threads;
        let sockets = per_board?
            .map(|each| each.saturating_mul(boards))
            .or(sockets?)
            .unwrap_or(inferred.max(boards))
            .max(1);
        if sockets.saturating_mul(cores) > MAX_CORES {
            return Err(format!("the node has more than the limit of {MAX_CORES} cores"));
        }
        let spare_cpus = pairs.get("CpuSpecList").unwrap_or_default().into();
        Ok(Self {
            sockets,
            are_sockets_real,
            cores,
            threads,
            spare_cores: spare?.unwrap_or(0),
            spare_cpus,
            gpus: gpu_count(pairs.get("Gres").unwrap_or_default()).min(MAX_GPUS),
        })
    }

    /// Slurm takes specialised cores from each socket in turn, from the last core of the last
    /// unless `from_first`.
    fn hardware(&self, from_first: bool) -> Result<Hardware, rankwise_topology::Error> {
        let &Self { sockets, cores, threads, .. } = self;
        let in_turn = (0..self.spare_cores.min(sockets * cores))
            .map(|turn| turn % sockets * cores + turn / sockets);
        let counted =
            in_turn.map(|core| if from_first { core } else { sockets * cores - 1 - core });
        let listed = cpu_list::parse(&self.spare_cpus)?.into_iter().map(|cpu| cpu / threads);
        let levels = if sockets > 1 && self.are_sockets_real {
            vec![("socket", sockets), ("core", cores)]
        } else {
            vec![("core", sockets * cores)]
        };
        let levels = node_levels(
            levels.into_iter().map(|(name, count)| (name.into(), vec![count])).collect(),
        );
        let node =
            Node::new(levels, Threads::Each(threads), counted.chain(listed).map(CoreId).collect())?;
        Ok(Hardware {
            devices: FoundDevices { gpus: vec![Default::default(); self.gpus], nics: Vec::new() },
            node,
            packages: (cores > 1).then_some(sockets),
            numa_nodes: None,
            l3_caches: None,
        })
    }
}
