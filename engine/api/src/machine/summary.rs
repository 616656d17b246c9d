//! A machine in words and counts.

use rankwise_proto::v1;
use rankwise_topology::{
    Cabling, CoreId, Machine, Network, NodeLevel, SwitchGraph, Threads, Torus, cpu_list,
};

use super::DescribedMachine;
use crate::counted;

fn shape(counts: impl Iterator<Item = u32>) -> String {
    counts.map(|count| count.to_string()).collect::<Vec<_>>().join("x")
}

fn torus_words(torus: &Torus) -> String {
    let kind =
        if torus.dimensions().iter().any(|dimension| dimension.wraps) { " torus" } else { " mesh" };
    shape(torus.dimensions().iter().map(|dimension| dimension.extent)) + kind
}

fn switch_levels(graph: &SwitchGraph) -> Vec<v1::SwitchLevel> {
    let level = |(level, &count): (u8, &u32)| {
        let mut costs = graph
            .logical_switches()
            .iter()
            .filter(|logical_switch| logical_switch.level == level)
            .map(|logical_switch| logical_switch.cost);
        let least_cost = costs.next().unwrap_or(0.0);
        v1::SwitchLevel { count, least_cost, most_cost: costs.next_back().unwrap_or(least_cost) }
    };
    (0..).zip(graph.switch_counts()).map(level).collect()
}

impl DescribedMachine {
    /// One line, such as "4x4x2 torus, 32 nodes of 16 cores".
    pub fn summary(&self) -> String {
        let parts = self.cluster.parts();
        let network = match parts[0].network() {
            Network::Tree(tree) if tree.leaves() == 1 => "no network".into(),
            Network::Tree(tree) if matches!(parts[0].cabling(), Cabling::Dragonfly { .. }) => {
                shape(tree.levels().iter().map(|level| level.count)) + " dragonfly"
            }
            Network::Switches(graph) if matches!(parts[0].cabling(), Cabling::Groups(_)) => {
                format!("dragonfly of {}", counted(graph.children_of_root().count(), "group"))
            }
            Network::Tree(tree) => shape(tree.levels().iter().map(|level| level.count)) + " tree",
            Network::Torus(torus) if parts.len() == 1 => torus_words(torus),
            Network::Torus(torus) => {
                format!(
                    "{} {}",
                    parts.len(),
                    if torus.dimensions().len() == 1 { "rings" } else { "tori" }
                )
            }
            Network::Switches(graph) if self.has_blocks() => {
                counted(graph.switch_counts()[0] as usize, "block")
            }
            Network::Switches(graph) => {
                let switches = graph.switch_counts().iter().sum::<u32>();
                let levels = graph.switch_counts().len();
                let islands = Some(graph.islands().len()).filter(|&islands| islands > 1);
                let islands =
                    islands.map_or(String::new(), |islands| format!(" in {islands} islands"));
                format!(
                    "{switches} switch{} on {}{islands}",
                    if switches == 1 { "" } else { "es" },
                    counted(levels, "level")
                )
            }
        };
        let (fewest, most) = self.cores_per_node();
        let from = if fewest < most { format!("{fewest} to ") } else { String::new() };
        let gpus = self.cluster.node_types().iter().zip(&self.node_counts);
        let gpus =
            match gpus.map(|(node, &count)| node.devices().gpus().len() * count as usize).sum() {
                0 => String::new(),
                count => format!(", {} in all", counted(count, "GPU")),
            };
        format!(
            "{network}, {} of {from}{}{gpus}",
            counted(self.cluster.node_count() as usize, "node"),
            counted(most as usize, "core")
        )
    }

    fn has_blocks(&self) -> bool {
        let kind = self.description.network.as_ref().and_then(|network| network.kind.as_ref());
        matches!(kind, Some(v1::network::Kind::SwitchGraph(graph)) if graph.blocks)
    }

    fn cores_per_node(&self) -> (u32, u32) {
        let used = self
            .cluster
            .node_types()
            .iter()
            .zip(&self.node_counts)
            .filter(|(_, count)| **count > 0);
        used.map(|(node, _)| node.core_count())
            .fold((u32::MAX, 0), |(fewest, most), own| (fewest.min(own), most.max(own)))
    }

    pub fn to_reply(&self, name: &str, version: u32) -> v1::StoredMachine {
        let parts = self.cluster.parts();
        let described = &self.description;
        let switch_levels = match parts[0].network() {
            Network::Switches(graph) => switch_levels(graph),
            Network::Tree(_) | Network::Torus(_) => Vec::new(),
        };
        let in_use = (0..self.node_counts.len()).filter(|&kind| self.node_counts[kind] > 0);
        v1::StoredMachine {
            name: name.into(),
            version,
            node_count: self.cluster.node_count(),
            cores_per_node: self.cores_per_node().1,
            summary: self.summary(),
            machine: Some(described.clone()),
            warnings: Vec::new(),
            island_count: parts.iter().map(|part| part.network().islands().len() as u32).sum(),
            switch_levels,
            has_speeds: parts.iter().any(Machine::has_speeds),
            node_types: in_use.map(|kind| self.node_summary(kind)).collect(),
        }
    }

    /// The usual type is 0.
    pub(super) fn node_summary(&self, kind: usize) -> v1::NodeSummary {
        let node = &self.cluster.node_types()[kind];
        let (hosts, given) = match kind.checked_sub(1).map(|at| &self.description.node_types[at]) {
            Some(other) => (other.hosts.clone(), other.node.as_ref()),
            None => (String::new(), self.description.node.as_ref()),
        };
        let level = |(index, level): (usize, &NodeLevel)| v1::Level {
            name: level.name.clone(),
            count: node.member(index, CoreId(node.core_count() - 1)) + 1,
            cost: Some(level.cost),
            ..Default::default()
        };
        let reserved: Vec<u32> = node.reserved().iter().map(|core| core.0).collect();
        v1::NodeSummary {
            hosts,
            node_count: self.node_counts[kind],
            cores: node.core_count(),
            cpus: node.cpu_count(),
            reserved_cores: reserved.len() as u32,
            reserved: cpu_list::write(&reserved),
            has_os_numbers: matches!(node.threads(), Threads::Numbered(_)),
            packages: given.and_then(|given| given.packages),
            numa_nodes: given.and_then(|given| given.numa_nodes),
            l3_caches: given.and_then(|given| given.l3_caches),
            levels: node.levels().iter().enumerate().map(level).collect(),
            gpus: given.map_or(Vec::new(), |given| given.gpus.clone()),
            nics: given.map_or(Vec::new(), |given| given.nics.clone()),
        }
    }
}
