//! Gives an imported machine the speeds that its files do not hold.

use std::collections::HashMap;

use rankwise_proto::v1;
use rankwise_proto::v1::network::Kind;
use rankwise_topology::hostlist::{self, Hostlist};

use crate::{Error, invalid};

/// Speeds are in GB/s.
#[derive(Clone, Copy, Default)]
pub struct Speeds {
    pub nic: Option<f64>,
    pub memory: Option<f64>,
    /// Of a torus's links, or of a dragonfly's cables.
    pub link: Option<f64>,
    /// The speed of a leaf switch's hosts over that of its uplinks.
    pub taper: Option<f64>,
    /// Between each two groups of a dragonfly.
    pub global_cables: Option<u32>,
}

impl Speeds {
    pub(super) fn are_given(&self) -> bool {
        [self.nic, self.memory, self.link, self.taper].iter().any(Option::is_some)
            || self.global_cables.is_some()
    }

    /// `machine` is valid. An option that means nothing on its network is refused.
    pub(super) fn apply(
        self,
        machine: &mut v1::Machine,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        if self.nic.is_some() || self.memory.is_some() {
            let others = machine.node_types.iter_mut().map(|own| &mut own.node);
            for node in others.chain([&mut machine.node]).map(Option::get_or_insert_default) {
                node.nic_speed = self.nic.or(node.nic_speed);
                node.memory_speed = self.memory.or(node.memory_speed);
            }
        }
        let mut unused = self;
        let v1::Network { kind, dragonfly } = machine.network.get_or_insert_default();
        match (kind, dragonfly) {
            (_, Some(dragonfly)) => {
                dragonfly.link_speed = unused.link.take().or(dragonfly.link_speed);
                dragonfly.global_cables = unused.global_cables.take().or(dragonfly.global_cables);
            }
            (Some(Kind::Torus(torus)), _) => {
                torus.link_speed = unused.link.take().or(torus.link_speed)
            }
            (Some(Kind::Tori(tori)), _) => {
                let link = unused.link.take();
                for torus in tori.islands.iter_mut().flat_map(|island| &mut island.torus) {
                    torus.link_speed = link.or(torus.link_speed);
                }
            }
            (Some(Kind::SwitchGraph(v1::SwitchGraph { groups: Some(groups), .. })), _) => {
                groups.global_cables = unused.global_cables.take().or(groups.global_cables);
                groups.link_speed = unused.link.take().or(groups.link_speed);
                if groups.link_speed.is_none() || groups.global_cables.is_none() {
                    warnings.push(
                        "no file holds the links between the dragonfly's groups; give --link-speed \
                         and --global-cables"
                            .into(),
                    );
                }
            }
            (Some(Kind::SwitchGraph(graph)), _) => {
                if let Some(ratio) = unused.taper.take() {
                    let nic = self.nic.or(machine.node.as_ref().and_then(|node| node.nic_speed));
                    taper(graph, nic.ok_or_else(|| invalid("--taper needs --nic-speed"))?, ratio)?;
                }
            }
            (Some(Kind::Tree(_)) | None, _) => {}
        }
        let left = [
            (unused.link.is_some(), "--link-speed is for a torus or a dragonfly"),
            (unused.taper.is_some(), "--taper is for a tree of named switches"),
            (unused.global_cables.is_some(), "--global-cables is for a dragonfly"),
        ];
        left.into_iter().find(|own| own.0).map_or(Ok(()), |(_, cause)| Err(invalid(cause)))
    }
}

/// A leaf's uplinks together get its hosts' speed over `ratio`. Nothing narrows further up.
fn taper(graph: &mut v1::SwitchGraph, nic_speed: f64, ratio: f64) -> Result<(), Error> {
    if !(ratio.is_finite() && ratio > 0.0) {
        return Err(invalid(format!("the taper is {ratio:?}; it must be above 0")));
    }
    let expand = |list: &str| match list.trim() {
        "" => Ok(Vec::new()),
        list => Hostlist::of_labels(list).map(|list| list.hosts().collect()),
    };
    let mut hosts_of = HashMap::new();
    let mut members: Vec<Vec<String>> = Vec::new();
    let mut parents: HashMap<String, f64> = HashMap::new();
    let mut leaves: HashMap<String, f64> = HashMap::new();
    for switch in &graph.switches {
        let hosts = expand(&switch.nodes)?;
        hosts.iter().for_each(|host| *leaves.entry(host.clone()).or_default() += 1.0);
        hosts_of.extend((!hosts.is_empty()).then(|| (switch.name.clone(), hosts)));
        members.push(expand(&switch.switches)?);
        members[members.len() - 1]
            .iter()
            .for_each(|child| *parents.entry(child.clone()).or_default() += 1.0);
    }
    for (switch, children) in graph.switches.iter_mut().zip(members) {
        let mut alike: Vec<(f64, Vec<String>)> = Vec::new();
        for (hosts, child) in
            children.into_iter().filter_map(|child| Some((hosts_of.get(&child)?, child)))
        {
            // A host on several leaves divides its speed among them.
            let speed: f64 = hosts.iter().map(|host| nic_speed / leaves[host]).sum();
            let speed = speed / ratio / parents[&child];
            match alike.iter_mut().find(|kind| kind.0 == speed) {
                Some(kind) => kind.1.push(child),
                None => alike.push((speed, vec![child])),
            }
        }
        switch.other_cables.extend(alike.into_iter().map(|(speed, children)| v1::OtherCables {
            members: hostlist::write(&children),
            link_speed: Some(speed),
            cables: Some(1),
        }));
    }
    Ok(())
}
