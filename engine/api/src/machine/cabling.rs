//! The speeds and cables of the native description.

use rankwise_proto::v1;
use rankwise_topology::{
    Cables, Cabling, DragonflyRouting, GlobalLinks, NodeSpeeds, Ties, TreeRouting, Uplinks,
};

use crate::choice::choose;
use crate::{Error, invalid, quoted};

/// In GB/s. The range keeps every time finite, and catches a speed in bytes or bits a second.
const SPEEDS: std::ops::RangeInclusive<f64> = 1e-6..=1e6;

const TIES: [(&str, Ties); 2] = [("no-wrap", Ties::NoWrap), ("plus", Ties::Plus)];
const TREE_ROUTINGS: [(&str, TreeRouting); 2] =
    [("pooled", TreeRouting::Pooled), ("d-mod-k", TreeRouting::DModK)];
const DRAGONFLY_ROUTINGS: [(&str, DragonflyRouting); 2] =
    [("minimal", DragonflyRouting::Minimal), ("adaptive", DragonflyRouting::Adaptive)];

/// From GB/s to bytes a second.
pub(super) fn speed(field: &str, given: Option<f64>) -> Result<Option<f64>, Error> {
    match given {
        Some(speed) if !SPEEDS.contains(&speed) => Err(invalid(format!(
            "{field} is {speed:?}; it must be a speed in GB/s, from {:e} to {:e}",
            SPEEDS.start(),
            SPEEDS.end()
        ))),
        given => Ok(given.map(|speed| speed * 1e9)),
    }
}

/// What `node` leaves out comes from `usual`.
pub(super) fn of_node(node: &v1::Node, usual: NodeSpeeds) -> Result<NodeSpeeds, Error> {
    Ok(NodeSpeeds {
        nic: speed("nic_speed", node.nic_speed)?.or(usual.nic),
        memory: speed("memory_speed", node.memory_speed)?.or(usual.memory),
    })
}

pub(super) fn of_torus(torus: &v1::Torus) -> Result<Cabling, Error> {
    Ok(Cabling::Torus {
        link_speed: speed("link_speed", torus.link_speed)?,
        ties: choose("ties", &torus.ties, &TIES)?.unwrap_or_default(),
    })
}

pub(super) fn of_tree(tree: &v1::Tree) -> Result<Cabling, Error> {
    let uplinks = |level: &v1::Level| {
        Ok(Uplinks {
            count: level.uplinks.unwrap_or(1),
            speed: speed("link_speed", level.link_speed)?,
        })
    };
    Ok(Cabling::FatTree {
        levels: tree.levels.iter().map(uplinks).collect::<Result<_, Error>>()?,
        routing: choose("routing", &tree.routing, &TREE_ROUTINGS)?.unwrap_or_default(),
    })
}

fn global_links(
    cables: Option<u32>,
    link_speed: Option<f64>,
    routing: &str,
) -> Result<GlobalLinks, Error> {
    Ok(GlobalLinks {
        cables: cables.unwrap_or(1),
        link_speed: speed("link_speed", link_speed)?,
        routing: choose("routing", routing, &DRAGONFLY_ROUTINGS)?.unwrap_or_default(),
    })
}

pub(super) fn of_dragonfly(given: &v1::Dragonfly) -> Result<Cabling, Error> {
    Ok(Cabling::Dragonfly {
        local_cables: given.local_cables.unwrap_or(1),
        global: global_links(given.global_cables, given.link_speed, &given.routing)?,
    })
}

pub(super) fn of_graph(graph: &v1::SwitchGraph) -> Result<Cabling, Error> {
    let Some(groups) = &graph.groups else { return Ok(Cabling::Plain) };
    global_links(groups.global_cables, groups.link_speed, &groups.routing).map(Cabling::Groups)
}

/// Its usual cables, and the others.
pub(super) fn of_switch(switch: &v1::Switch) -> Result<(Cables, Vec<(String, Cables)>), Error> {
    let field = format!("the link_speed of switch {}", quoted(&switch.name));
    let usual =
        Cables { count: switch.cables.unwrap_or(1), speed: speed(&field, switch.link_speed)? };
    let other = |given: &v1::OtherCables| {
        let speed = speed(&field, given.link_speed)?.or(usual.speed);
        Ok((given.members.clone(), Cables { count: given.cables.unwrap_or(usual.count), speed }))
    };
    Ok((usual, switch.other_cables.iter().map(other).collect::<Result<_, Error>>()?))
}
