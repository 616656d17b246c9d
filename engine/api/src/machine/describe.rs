//! What another tool's file says, in the native form.

use rankwise_formats::machine::{Fabric, HOP_COST, Hardware, NamedTorus};
use rankwise_proto::v1;
use rankwise_proto::v1::network::Kind;
use rankwise_topology::{BoxRule, Cables, Level, NodeLevel, Region, Switch, Threads, cpu_list};

/// A flat fabric has no switch, and so is refused when it is built.
pub(super) fn network(fabric: Fabric) -> v1::Network {
    let level = |Level { name, count, cost }| v1::Level {
        name,
        count,
        cost: Some(cost),
        ..Default::default()
    };
    let graph = |all: Vec<Switch>, blocks| {
        Kind::SwitchGraph(v1::SwitchGraph {
            switches: all.into_iter().map(switch).collect(),
            blocks,
            groups: None,
        })
    };
    let kind = match fabric {
        Fabric::Tree(levels) => Kind::Tree(v1::Tree {
            levels: levels.into_iter().map(level).collect(),
            ..Default::default()
        }),
        Fabric::Torus(dimensions, hop_cost) => {
            let (dims, wrap) =
                dimensions.iter().map(|dimension| (dimension.extent, dimension.wraps)).unzip();
            Kind::Torus(v1::Torus { dims, wrap, hop_cost: Some(hop_cost), ..Default::default() })
        }
        Fabric::Switches(all) => graph(all, false),
        Fabric::Blocks(all) => graph(all, true),
        Fabric::Tori(tori) => {
            Kind::Tori(v1::Tori { islands: tori.into_iter().map(island).collect() })
        }
        Fabric::Flat => graph(Vec::new(), false),
    };
    v1::Network { kind: Some(kind), dragonfly: None }
}

fn switch(Switch { name, nodes, switches, cost, cables, other_cables }: Switch) -> v1::Switch {
    let in_gigabytes = |cables: Cables| cables.speed.map(|speed| speed / 1e9);
    let other = |(members, own): (String, Cables)| v1::OtherCables {
        members,
        link_speed: in_gigabytes(own),
        cables: (own.count != cables.count).then_some(own.count),
    };
    v1::Switch {
        name,
        nodes,
        switches,
        cost,
        link_speed: in_gigabytes(cables),
        cables: (cables.count > 1).then_some(cables.count),
        other_cables: other_cables.into_iter().map(other).collect(),
    }
}

fn island(NamedTorus { name, extents, regions, boxes }: NamedTorus) -> v1::TorusIsland {
    let region = |Region { anchor, extents, hosts }| v1::Region { anchor, dims: extents, hosts };
    let shape = |BoxRule { extents, seed, spacing }| v1::BoxShape { dims: extents, seed, spacing };
    v1::TorusIsland {
        name,
        torus: Some(v1::Torus {
            wrap: vec![true; extents.len()],
            dims: extents,
            hop_cost: Some(HOP_COST),
            ..Default::default()
        }),
        regions: regions.into_iter().map(region).collect(),
        boxes: boxes.into_iter().map(shape).collect(),
    }
}

pub(super) fn node(Hardware { node, packages, numa_nodes, l3_caches, .. }: &Hardware) -> v1::Node {
    let level = |NodeLevel { name, counts, cost }: &NodeLevel| {
        let (count, counts) =
            if let &[count] = &counts[..] { (count, Vec::new()) } else { (0, counts.clone()) };
        v1::Level { name: name.clone(), count, cost: Some(*cost), counts, ..Default::default() }
    };
    let (cpus, threads_per_core) = match node.threads() {
        Threads::Numbered(by_core) => {
            (by_core.iter().map(|cpus| cpu_list::write(cpus)).collect(), None)
        }
        &Threads::Each(each) => (Vec::new(), Some(each)),
    };
    let reserved: Vec<u32> = node.reserved().iter().map(|core| core.0).collect();
    v1::Node {
        levels: node.levels().iter().map(level).collect(),
        cpus,
        threads_per_core,
        reserved_cores: (!reserved.is_empty()).then(|| cpu_list::write(&reserved)),
        packages: *packages,
        numa_nodes: *numa_nodes,
        l3_caches: *l3_caches,
        ..Default::default()
    }
}
