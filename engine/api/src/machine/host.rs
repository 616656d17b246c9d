//! Where one host is.

use rankwise_proto::v1;
use rankwise_proto::v1::network::Kind;
use rankwise_topology::{Cabling, Links, Machine, Network, NodeId};

use super::DescribedMachine;
use crate::{Error, invalid};

impl DescribedMachine {
    pub fn describe_host(&self, request: &v1::HostRequest) -> Result<v1::HostDescription, Error> {
        if request.host.is_empty() {
            return Err(invalid("the request names no host"));
        }
        let (part, node) = self.cluster.locate(&request.host)?;
        let machine = &self.cluster.parts()[part];
        let mut host = v1::HostDescription {
            host: machine.host_name(node),
            switches: switches_above(machine, node),
            node_type: Some(self.node_summary(machine.type_of(node))),
            ..Default::default()
        };
        if let Some(torus) = machine.network().geometry().torus() {
            if let Some(Kind::Tori(tori)) =
                self.description.network.as_ref().and_then(|own| own.kind.as_ref())
            {
                host.torus = tori.islands[part].name.clone();
            }
            let dimensions = 0..torus.dimensions().len();
            host.coordinates = dimensions.clone().map(|at| torus.coordinate(node, at)).collect();
            let hosts = machine.hosts();
            let named = |node| hosts.index(node).map(|index| hosts.name(index));
            host.neighbours =
                dimensions.flat_map(|at| torus.neighbours(node, at)).filter_map(named).collect();
        }
        if !request.to.is_empty() {
            let (other_part, other) = self.cluster.locate(&request.to)?;
            let unreachable = v1::HostDistance { unreachable: true, ..Default::default() };
            let distance = (part == other_part).then(|| distance(machine, node, other)).flatten();
            let to = self.cluster.parts()[other_part].host_name(other);
            host.distance = Some(v1::HostDistance { to, ..distance.unwrap_or(unreachable) });
        }
        Ok(host)
    }
}

/// From the nearest up.
fn switches_above(machine: &Machine, node: NodeId) -> Vec<v1::HostSwitches> {
    match machine.network() {
        Network::Torus(_) => Vec::new(),
        Network::Tree(tree) => {
            let levels = tree.levels();
            let is_dragonfly = matches!(machine.cabling(), Cabling::Dragonfly { .. });
            let top = if is_dragonfly { "the links between groups" } else { "root" };
            // A level's cost is that of the switch above its members.
            let parent = |depth: usize| {
                let name = depth.checked_sub(1).map_or(top.into(), |above| {
                    format!("{} {}", levels[above].name, node.0 / tree.span(above))
                });
                v1::HostSwitches {
                    names: vec![name],
                    cost: levels[depth].cost,
                    level: (levels.len() - 1 - depth) as u32,
                }
            };
            let depths = if tree.leaves() > 1 { levels.len() } else { 0 };
            (0..depths).rev().map(parent).collect()
        }
        Network::Switches(graph) => {
            let above = graph.all_above(node).map(|at| &graph.logical_switches()[at as usize]);
            above
                .map(|own| v1::HostSwitches {
                    names: own.names.clone(),
                    cost: own.cost,
                    level: own.level.into(),
                })
                .collect()
        }
    }
}

/// `None` between islands.
fn distance(machine: &Machine, from: NodeId, to: NodeId) -> Option<v1::HostDistance> {
    if from == to {
        return Some(v1::HostDistance::default());
    }
    let distance = Some(machine.network().distance(from, to)).filter(|own| own.is_finite())?;
    let shared = match machine.network() {
        Network::Switches(graph) => graph.meeting(from, to).map(|(own, _)| own.names.clone()),
        _ => {
            let mut pairs =
                switches_above(machine, from).into_iter().zip(switches_above(machine, to));
            pairs.find(|(one, other)| one == other).map(|(own, _)| own.names)
        }
    };
    Some(v1::HostDistance {
        distance,
        hops: Links::of(machine).hops(from, to),
        switches: shared.unwrap_or_default(),
        ..Default::default()
    })
}
