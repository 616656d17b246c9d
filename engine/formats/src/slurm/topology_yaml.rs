//! `topology.yaml`, and what `scontrol show topoconf` prints: named views of one cluster.

use std::collections::BTreeMap;

use rankwise_topology::{BoxRule, Region, Switch, quoted};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fabrics::{self, Fault};
use super::records::hostlist;
use crate::machine::{Fabric, NamedTorus, Topology};
use crate::{Error, Text};

pub fn recognises(text: &Text) -> bool {
    let names_view = |line: &[u8]| {
        let code = String::from_utf8_lossy(line.split(|&byte| byte == b'#').next().unwrap_or_default()).to_lowercase();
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

/// Reads the view of this name, or with an empty one the cluster's default.
pub fn read(text: &str, name: &str) -> Result<Topology, Error> {
    let views: Option<Vec<View>> =
        serde_saphyr::from_str(text).map_err(|error| Error(error.without_snippet().to_string()))?;
    let (views, mut warnings) = (views.unwrap_or_default(), Vec::new());
    let names: Vec<String> = views.iter().take(20).map(|view| quoted(&view.topology)).collect();
    let is_meant =
        |view: &View| if name.is_empty() { view.cluster_default == Some(true) } else { view.topology == name };
    let chosen = match views.iter().position(is_meant) {
        Some(chosen) => chosen,
        None if views.is_empty() => return Err(Error("the file defines no topology".into())),
        None if !name.is_empty() => {
            return Err(Error(format!("the file has no topology {}, only: {}", quoted(name), names.join(", "))));
        }
        None => {
            warnings
                .extend((views.len() > 1).then(|| format!("no topology is the cluster_default; reading {}", names[0])));
            0
        }
    };
    // Slurm would not start with a fault in any of them.
    let mut fabric = Fabric::Flat;
    for (at, view) in views.into_iter().enumerate() {
        let (name, mut doubts) = (quoted(&view.topology), Vec::new());
        let read = view.fabric(&mut doubts).map_err(|Fault(_, cause)| Error(format!("topology {name}: {cause}")))?;
        if at == chosen {
            fabric = read;
            warnings.append(&mut doubts);
        }
    }
    Ok(Topology { fabric, warnings })
}

impl View {
    fn fabric(self, warnings: &mut Vec<String>) -> Result<Fabric, Fault> {
        let is_flat = match self.flat {
            Some(Flat::Plain(is_flat)) => is_flat,
            Some(Flat::Options(options)) => !options.is_empty(),
            None => false,
        };
        fn some<T>(list: Option<Vec<T>>) -> Option<Vec<T>> {
            list.filter(|list| !list.is_empty())
        }
        let (blocks, sizes) = self.block.map_or((None, None), |block| (block.blocks, block.block_sizes));
        let mut switches =
            |members: Vec<Member>| members.into_iter().map(|member| member.switch(warnings)).collect::<Vec<_>>();
        let (tree, blocks) =
            (some(self.tree.and_then(|tree| tree.switches)).map(&mut switches), some(blocks).map(switches));
        let (rings, tori) =
            (some(self.ring.and_then(|ring| ring.rings)), some(self.torus3d.and_then(|torus| torus.toruses)));
        match (tree, blocks, rings, tori, is_flat) {
            (Some(switches), None, None, None, false) => fabrics::tree(switches, warnings),
            (None, Some(blocks), None, None, false) => fabrics::blocks(blocks, &sizes.unwrap_or_default(), warnings),
            (None, None, Some(rings), None, false) => {
                fabrics::rings(rings.into_iter().map(|ring| (ring.name, ring.nodes.unwrap_or_default())).collect())
            }
            (None, None, None, Some(tori), false) => tori
                .into_iter()
                .map(Torus::named)
                .collect::<Result<_, _>>()
                .map(Fabric::Tori)
                .map_err(|cause| Fault(None, cause)),
            (None, None, None, None, true) => Ok(Fabric::Flat),
            _ => {
                Err(Fault(None, "it needs exactly one of tree, block, ring, torus3d and flat, with its members".into()))
            }
        }
    }
}

impl Member {
    fn switch(self, warnings: &mut Vec<String>) -> Switch {
        let (nodes, mut switches) = (self.nodes.unwrap_or_default(), self.children.unwrap_or_default());
        if !nodes.is_empty() && !std::mem::take(&mut switches).is_empty() && warnings.is_empty() {
            warnings.push(format!("switch {} has nodes, so its children are dropped, as in Slurm", quoted(&self.name)));
        }
        Switch { name: self.name, nodes, switches, cost: None }
    }
}

impl Torus {
    fn named(self) -> Result<NamedTorus, String> {
        let Self { name, dims, nodes, regions, placements } = self;
        let areas = match (nodes.filter(|nodes| !nodes.is_empty()), regions.unwrap_or_default()) {
            (Some(nodes), none) if none.is_empty() => vec![Area { anchor: None, dims, nodes }],
            (None, areas) if !areas.is_empty() => areas,
            _ => return Err(format!("torus {} needs either nodes or regions", quoted(&name))),
        };
        let region = |Area { anchor, dims, nodes }| {
            hostlist(&nodes)?;
            Ok(Region { anchor: anchor.unwrap_or_default().turned(), extents: dims.turned(), hosts: nodes })
        };
        let rule = |placement: Placement| {
            let spacing = placement.anchor_spacing.filter(|&given| given != Xyz::default()).unwrap_or(placement.dims);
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
