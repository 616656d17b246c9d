//! `topology.yaml`, and what `scontrol show topoconf` prints: named views of one cluster.

use std::collections::BTreeMap;

use rankwise_topology::{BoxRule, Region, Switch, quoted};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fabrics::{self, Culprit, Fault};
use super::members::{Leaf, Members};
use super::records::hostlist;
use crate::machine::{Fabric, NamedTorus, Topology};
use crate::{Error, Text};

pub fn recognises(text: &Text) -> bool {
    let names_view = |line: &[u8]| {
        let code =
            String::from_utf8_lossy(line.split(|&byte| byte == b'#').next().unwrap_or_default())
                .to_lowercase();
        code.replace(['"', '\'', ' '], "").contains("topology:")
    };
    text.head_lines().any(names_view)
}

/// A kind that is null or `{}` is absent, as `scontrol` prints unused ones so.
#[derive(Deserialize)]
struct View {
    topology: String,
    cluster_default: Option<bool>,
    tree: Option<Parts>,
    block: Option<Parts>,
    ring: Option<Parts>,
    torus3d: Option<Parts>,
    flat: Option<Flat>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "true, false or a mapping of options")]
enum Flat {
    Plain(bool),
    Options(BTreeMap<String, IgnoredAny>),
}

#[derive(Deserialize)]
struct Parts {
    switches: Option<Vec<Member>>,
    blocks: Option<Vec<Member>>,
    block_sizes: Option<Vec<u32>>,
    rings: Option<Vec<Member>>,
    toruses: Option<Vec<Torus>>,
}

#[derive(Deserialize)]
struct Member {
    #[serde(rename = "switch", alias = "block", alias = "ring")]
    name: String,
    nodes: Option<String>,
    children: Option<String>,
}

#[derive(Deserialize)]
struct Torus {
    name: String,
    dims: Xyz,
    nodes: Option<String>,
    regions: Option<Vec<Area>>,
    placements: Option<Vec<Placement>>,
}

#[derive(Deserialize)]
struct Area {
    anchor: Option<Xyz>,
    dims: Xyz,
    nodes: String,
}

#[derive(Deserialize)]
struct Placement {
    dims: Xyz,
    anchor_seed: Option<Xyz>,
    anchor_spacing: Option<Xyz>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Xyz {
    x: u32,
    y: u32,
    z: u32,
}

impl Xyz {
    /// In Slurm x varies fastest, and here the last dimension does.
    fn turned(self) -> Vec<u32> {
        vec![self.z, self.y, self.x]
    }
}

/// Reads the view of this name, or with an empty one the cluster's default. If that is flat, a
/// view that a partition uses is read in its place. Also gives the name of the view.
pub fn read(text: &str, name: &str, members: &Members) -> Result<(Topology, String), Error> {
    let views: Option<Vec<View>> =
        serde_saphyr::from_str(text).map_err(|error| Error(error.without_snippet().to_string()))?;
    let mut views = views.unwrap_or_default();
    let mut warnings = Vec::new();
    let names: Vec<String> = views.iter().take(20).map(|view| quoted(&view.topology)).collect();
    let is_meant = |view: &View| {
        if name.is_empty() { view.cluster_default == Some(true) } else { view.topology == name }
    };
    let mut chosen = match views.iter().position(is_meant) {
        Some(chosen) => chosen,
        None if views.is_empty() => return Err(Error("the file defines no topology".into())),
        None if !name.is_empty() => {
            return Err(Error(format!(
                "the file has no topology {}, only: {}",
                quoted(name),
                names.join(", ")
            )));
        }
        None => {
            warnings.extend(
                (views.len() > 1)
                    .then(|| format!("no topology is the cluster_default; reading {}", names[0])),
            );
            0
        }
    };
    // Slurm would not start with such a view, whichever is meant.
    if let Some(unclear) = views.iter().find(|view| view.kinds() != 1) {
        return Err(Error(format!(
            "topology {}: it needs exactly one of tree, block, ring, torus3d and flat, with its \
             members",
            quoted(&unclear.topology)
        )));
    }
    if name.is_empty() {
        chosen = for_partitions(&views, chosen, members, &mut warnings);
    }
    let view = views.swap_remove(chosen);
    let name = view.topology.clone();
    let fabric = view
        .fabric(members, &mut warnings)
        .map_err(|Fault(_, cause)| Error(format!("topology {}: {cause}", quoted(&name))))?;
    Ok((Topology { fabric, warnings }, name))
}

/// The view to read in place of the cluster's default.
fn for_partitions(
    views: &[View],
    default: usize,
    members: &Members,
    warnings: &mut Vec<String>,
) -> usize {
    let mut chosen = default;
    let mut with_network = members.partitions.iter().filter_map(|(_, name)| {
        views.iter().position(|view| view.topology == *name && !view.is_flat())
    });
    if views[default].is_flat()
        && let Some(used) = with_network.next()
    {
        chosen = used;
        warnings.push(format!(
            "the default topology is flat, so {} is read, which a partition uses",
            quoted(&views[used].topology)
        ));
    }
    chosen
}

impl Parts {
    fn is_empty(&self) -> bool {
        [&self.switches, &self.blocks, &self.rings].into_iter().flatten().all(Vec::is_empty)
            && self.toruses.iter().all(Vec::is_empty)
    }
}

impl View {
    fn is_flat(&self) -> bool {
        match &self.flat {
            Some(Flat::Plain(is_flat)) => *is_flat,
            Some(Flat::Options(options)) => !options.is_empty(),
            None => false,
        }
    }

    fn kinds(&self) -> usize {
        let given = [&self.tree, &self.block, &self.ring, &self.torus3d].into_iter().flatten();
        given.filter(|parts| !parts.is_empty()).count() + usize::from(self.is_flat())
    }

    fn fabric(self, members: &Members, warnings: &mut Vec<String>) -> Result<Fabric, Fault> {
        let name = &self.topology;
        let mut switches = |listed: Option<Vec<Member>>| {
            listed.into_iter().flatten().map(|member| member.switch(warnings)).collect()
        };
        match [self.tree, self.block, self.ring, self.torus3d]
            .map(|kind| kind.filter(|parts| !parts.is_empty()))
        {
            [Some(tree), ..] => {
                let tree = members.apply(name, Leaf::Switch, switches(tree.switches), warnings)?;
                fabrics::tree(tree, warnings)
            }
            [_, Some(block), ..] => {
                let blocks = members.apply(name, Leaf::Block, switches(block.blocks), warnings)?;
                fabrics::blocks(blocks, &block.block_sizes.unwrap_or_default(), warnings)
            }
            [_, _, Some(ring), _] => {
                let rings = switches(ring.rings);
                fabrics::rings(members.apply_to_rings(name, rings, warnings)?)
            }
            [.., Some(torus)] => {
                let tori = torus.toruses.into_iter().flatten().map(Torus::named);
                let tori =
                    tori.collect::<Result<_, _>>().map_err(|cause| Fault(Culprit::Whole, cause))?;
                members.apply_to_tori(name, tori, warnings).map(Fabric::Tori)
            }
            _ => Ok(Fabric::Flat),
        }
    }
}

impl Member {
    fn switch(self, warnings: &mut Vec<String>) -> Switch {
        let nodes = self.nodes.unwrap_or_default();
        let mut switches = self.children.unwrap_or_default();
        if !nodes.is_empty() && !std::mem::take(&mut switches).is_empty() && warnings.is_empty() {
            warnings.push(format!(
                "switch {} has nodes, so its children are dropped, as in Slurm",
                quoted(&self.name)
            ));
        }
        Switch { name: self.name, nodes, switches, ..Switch::default() }
    }
}

impl Torus {
    fn named(self) -> Result<NamedTorus, String> {
        let Self { name, dims, nodes, regions, placements } = self;
        let areas = match (nodes.filter(|nodes| !nodes.is_empty()), regions.unwrap_or_default()) {
            (Some(nodes), none) if none.is_empty() => vec![Area { anchor: None, dims, nodes }],
            (None, areas) => areas,
            _ => return Err(format!("torus {} takes either nodes or regions", quoted(&name))),
        };
        let region = |Area { anchor, dims, nodes }| {
            hostlist(&nodes)?;
            Ok(Region {
                anchor: anchor.unwrap_or_default().turned(),
                extents: dims.turned(),
                hosts: nodes,
            })
        };
        let rule = |placement: Placement| {
            let spacing = placement
                .anchor_spacing
                .filter(|&given| given != Xyz::default())
                .unwrap_or(placement.dims);
            // Slurm steps round each ring until it is back at the seed.
            let steps = spacing
                .turned()
                .into_iter()
                .zip(dims.turned())
                .map(|(step, extent)| common_divisor(extent, step).min(step));
            let seed = placement.anchor_seed.unwrap_or_default().turned();
            BoxRule { extents: placement.dims.turned(), seed, spacing: steps.collect() }
        };
        let regions = areas.into_iter().map(region).collect::<Result<_, String>>()?;
        Ok(NamedTorus {
            name,
            extents: dims.turned(),
            regions,
            boxes: placements.into_iter().flatten().map(rule).collect(),
        })
    }
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
