//! `topology.conf`, and what `scontrol show topology` prints.

use rankwise_topology::{Switch, quoted};

use super::fabrics::{self, Culprit, Fault};
use super::members::{Leaf, Members};
use super::records::{self, Include, Pairs, Record, first_key};
use crate::machine::{Fabric, Topology};
use crate::{Error, Text};

/// The key that starts a line, the plugin that reads it, and the other keys that it may have. Those
/// of an index, a level or a size are `scontrol`'s.
const LINES: [(&str, &str, &[&str]); 5] = [
    ("SwitchName", "tree", &["Nodes", "Switches", "LinkSpeed", "Level"]),
    ("BlockName", "block", &["Nodes", "BlockIndex", "BlockSize"]),
    ("BlockSizes", "block", &[]),
    ("AggregatedBlock", "block", &["Nodes", "BlockIndex", "BlockSize"]),
    ("RingName", "ring", &["Nodes", "RingIndex", "RingSize"]),
];

/// `scontrol` prints such lines with the nodes sorted by name, so they give no positions.
const TORUS_KEY: &str = "torusname";

/// What a node's `Topology=` calls the one topology of this file.
const TOPOLOGY_NAME: &str = "default";

pub fn recognises(text: &Text) -> bool {
    let starts = |line: &[u8]| {
        let key = first_key(&String::from_utf8_lossy(line));
        ["include", TORUS_KEY].contains(&&key[..])
            || LINES.iter().any(|known| known.0.eq_ignore_ascii_case(&key))
    };
    text.head_lines().any(starts)
}

struct Line<'a> {
    record: &'a Record,
    key: &'static str,
    plugin: &'static str,
    pairs: Pairs<'a>,
}

/// `plugin` is `tree`, `block` or `ring`, or empty to let the lines decide. If they are of several,
/// `usual` does.
pub fn read(
    text: &str,
    plugin: &str,
    usual: Option<&str>,
    include: Include,
    members: &Members,
) -> Result<Topology, Error> {
    let records = records::read(text, include)?;
    let mut warnings = Vec::new();
    let mut lines = records
        .iter()
        .map(|record| Line::new(record, &mut warnings))
        .collect::<Result<Vec<_>, _>>()?;
    let usual =
        usual.filter(|&usual| plugin.is_empty() && lines.iter().any(|line| line.plugin == usual));
    let plugin = usual.unwrap_or(plugin);
    lines.retain(|line| plugin.is_empty() || line.plugin.eq_ignore_ascii_case(plugin));
    let Some(first) = lines.first() else {
        let what = if plugin.is_empty() {
            "switch, block or ring".into()
        } else {
            format!("topology {}", quoted(plugin))
        };
        return Err(Error(format!("the file defines no {what}")));
    };
    if let Some(other) = lines.iter().find(|line| line.plugin != first.plugin) {
        let one = first.plugin;
        let another = other.plugin;
        return Err(other.record.error(format!(
            "the file has both a {one} and a {another}; name the topology to read"
        )));
    }
    let named: Vec<&Line> = lines.iter().filter(|line| line.key.ends_with("Name")).collect();
    let switches = named.iter().map(|line| line.switch()).collect();
    let fabric: Result<Fabric, Fault> = match first.plugin {
        "tree" => members
            .apply(TOPOLOGY_NAME, Leaf::Switch, switches, &mut warnings)
            .and_then(|switches| fabrics::tree(switches, &mut warnings)),
        "block" => {
            let sizes = sizes(&lines)?;
            members
                .apply(TOPOLOGY_NAME, Leaf::Block, switches, &mut warnings)
                .and_then(|blocks| fabrics::blocks(blocks, &sizes, &mut warnings))
        }
        _ => {
            members.apply_to_rings(TOPOLOGY_NAME, switches, &mut warnings).and_then(fabrics::rings)
        }
    };
    let explain = |Fault(culprit, cause): Fault| {
        let line = match culprit {
            Culprit::Entry(at) => named.get(at).copied(),
            Culprit::BlockSizes => lines.iter().rfind(|line| line.key == "BlockSizes"),
            Culprit::Whole => None,
        };
        line.map_or(Error(cause.clone()), |line| line.record.error(&cause))
    };
    Ok(Topology { fabric: fabric.map_err(explain)?, warnings })
}

impl<'a> Line<'a> {
    fn new(record: &'a Record, warnings: &mut Vec<String>) -> Result<Self, Error> {
        if record.key() == TORUS_KEY {
            return Err(record.error(
                "a TorusName line does not say where in the torus each node is; give topology.yaml, \
                 or the output of `scontrol show topoconf`",
            ));
        }
        let pairs = record.pairs()?;
        let Some(&(key, plugin, others)) =
            LINES.iter().find(|known| known.0.eq_ignore_ascii_case(&pairs.0[0].0))
        else {
            return Err(record.error(format!(
                "a line starts with SwitchName, BlockName, BlockSizes or RingName, not {}",
                quoted(&pairs.0[0].0)
            )));
        };
        for (at, (given, _)) in pairs.0.iter().enumerate().skip(1) {
            if !others.iter().any(|known| known.eq_ignore_ascii_case(given)) {
                return Err(record.error(format!(
                    "{} is no key of a {key} line, which takes: {}",
                    quoted(given),
                    others.join(", ")
                )));
            }
            if warnings.is_empty() && pairs.0[..at].iter().any(|earlier| earlier.0 == *given) {
                warnings
                    .push(record.error(format!("{given} is given twice, and the last counts")).0);
            }
        }
        pairs.number("LinkSpeed").map_err(|cause| record.error(cause))?;
        Ok(Self { record, key, plugin, pairs })
    }

    fn switch(&self) -> Switch {
        let text = |key| self.pairs.get(key).unwrap_or_default().to_owned();
        // `scontrol` lists the nodes below an inner switch too.
        let is_inner = self.pairs.get("Level").is_some() && self.pairs.get("Switches").is_some();
        let nodes = if is_inner { String::new() } else { text("Nodes") };
        Switch {
            name: self.pairs.0[0].1.into(),
            nodes,
            switches: text("Switches"),
            ..Switch::default()
        }
    }
}

/// From the last `BlockSizes`, or else from the sizes that `scontrol` prints.
fn sizes(lines: &[Line]) -> Result<Vec<u32>, Error> {
    let Some(line) = lines.iter().rfind(|line| line.key == "BlockSizes") else {
        let size = |line: &Line| {
            line.pairs.number("BlockSize").map_err(|cause| line.record.error(cause)).transpose()
        };
        let mut sizes = lines.iter().filter_map(size).collect::<Result<Vec<_>, _>>()?;
        sizes.sort_unstable();
        sizes.dedup();
        return Ok(sizes);
    };
    let size = |size: &str| {
        size.trim()
            .parse()
            .map_err(|_| line.record.error(format!("{} is no block size", quoted(size))))
    };
    line.pairs.0[0].1.split(',').map(size).collect()
}
