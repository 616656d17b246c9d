//! What `slurm.conf` changes in a topology: which nodes exist, and which leaf each is on.

use std::collections::{HashMap, HashSet};

use rankwise_topology::hostlist::{self, Budget};
use rankwise_topology::{Switch, quoted};

use super::fabrics::{Culprit, Fault};
use super::records;

/// The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Members {
    /// The hosts of a `NodeName` line, with its `Topology=NAME:UNIT,...`.
    pub(super) assigned: Vec<(Vec<String>, String)>,
    /// Each partition that names a topology, with that name. The default partition is first.
    pub partitions: Vec<(String, String)>,
    /// The hosts that exist. Absent if any host may, as with dynamic nodes.
    pub defined: Option<HashSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaf {
    Switch,
    Block,
}

impl Members {
    pub(super) fn changes_nothing(&self) -> bool {
        self.assigned.is_empty() && self.defined.is_none()
    }

    /// Moves the nodes that name their leaf, and drops those that do not exist.
    pub(super) fn apply(
        &self,
        topology: &str,
        leaf: Leaf,
        mut switches: Vec<Switch>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Switch>, Fault> {
        if self.changes_nothing() {
            return Ok(switches);
        }
        let mut leaf_of = HashMap::new();
        let mut arrivals: HashMap<usize, Vec<&String>> = HashMap::new();
        let mut index_of: HashMap<String, usize> =
            switches.iter().map(|switch| switch.name.clone()).zip(0..).collect();
        for (hosts, unit) in self.units(topology) {
            let at = find_or_add(&mut switches, &mut index_of, unit, leaf)
                .map_err(|cause| refusal(hosts, topology, unit, &cause))?;
            leaf_of.extend(hosts.iter().map(|host| (host, at)));
            arrivals.entry(at).or_default().extend(hosts);
        }
        let listed = listed_hosts(switches.iter().map(|switch| &switch.nodes))?;
        let defined = self.defined_among(topology, listed.iter().flatten());
        let mut undefined = Vec::new();
        for (at, before) in listed.iter().enumerate() {
            let mut after = Vec::new();
            let mut seen = HashSet::new();
            for host in before.iter().chain(arrivals.remove(&at).unwrap_or_default()) {
                if defined.is_some_and(|defined| !defined.contains(host)) {
                    undefined.push(host);
                } else if leaf_of.get(host).is_none_or(|&own| own == at) && seen.insert(host) {
                    after.push(host);
                }
            }
            if !after.iter().copied().eq(before) {
                hostlist::sort(&mut after);
                switches[at].nodes = hostlist::write(&after);
            }
        }
        warn_of_undefined(&undefined, warnings);
        Ok(switches)
    }

    /// The hosts that exist, if that is known. A file that defines none of a topology's hosts is no
    /// list of the site's nodes.
    pub(super) fn defined_among<'a>(
        &self,
        topology: &str,
        mut listed: impl Iterator<Item = &'a String>,
    ) -> Option<&HashSet<String>> {
        self.defined.as_ref().filter(|defined| {
            self.units(topology).next().is_some() || listed.any(|host| defined.contains(host))
        })
    }

    /// The hosts that name a unit of this topology, with the unit.
    pub(super) fn units<'a>(
        &'a self,
        topology: &'a str,
    ) -> impl Iterator<Item = (&'a [String], &'a str)> {
        self.assigned.iter().filter_map(move |(hosts, pairs)| {
            let mut pairs = pairs.split(',').filter_map(|pair| pair.split_once(':'));
            let (_, unit) = pairs.rfind(|(name, _)| *name == topology)?;
            Some((&hosts[..], unit))
        })
    }
}

pub(super) fn warn_of_undefined(hosts: &[impl AsRef<str>], warnings: &mut Vec<String>) {
    if !hosts.is_empty() {
        warnings.push(format!(
            "slurm.conf does not define {}, so they are left out, as in Slurm",
            quoted(&hostlist::write(hosts))
        ));
    }
}

pub(super) fn refusal(hosts: &[String], topology: &str, unit: &str, cause: &str) -> Fault {
    let hosts = quoted(&hostlist::write(hosts));
    let key = quoted(&format!("Topology={topology}:{unit}"));
    Fault(Culprit::Whole, format!("slurm.conf gives {hosts} the key {key}, but {cause}"))
}

/// The hosts of each hostlist.
pub(super) fn listed_hosts<'a>(
    hostlists: impl Iterator<Item = &'a String>,
) -> Result<Vec<Vec<String>>, Fault> {
    let mut budget = Budget::default();
    let mut expand = |hosts: &String| {
        if hosts.is_empty() {
            return Ok(Vec::new());
        }
        let list = budget.spend(records::hostlist(hosts)?);
        Ok(list.map_err(|error| error.to_string())?.hosts().collect())
    };
    let each = hostlists.enumerate();
    each.map(|(at, hosts)| expand(hosts).map_err(|cause| Fault(Culprit::Entry(at), cause)))
        .collect()
}

/// A unit is a block, or a path of switches down to a leaf, such as `top:pod1:leaf3`. The first
/// switch must exist, and Slurm adds the others.
fn find_or_add(
    switches: &mut Vec<Switch>,
    index_of: &mut HashMap<String, usize>,
    unit: &str,
    leaf: Leaf,
) -> Result<usize, String> {
    if leaf == Leaf::Block {
        return index_of.get(unit).copied().ok_or_else(|| "there is no such block".into());
    }
    let mut path = unit.split(':');
    let first = path.next().unwrap_or_default();
    let mut at =
        *index_of.get(first).ok_or_else(|| format!("there is no switch {}", quoted(first)))?;
    for name in path {
        if !index_of.contains_key(name) {
            let parent = &mut switches[at];
            if !parent.nodes.is_empty() {
                return Err(format!("{} has nodes, so it takes no switch", quoted(&parent.name)));
            }
            if !parent.switches.is_empty() {
                parent.switches.push(',');
            }
            parent.switches += name;
            index_of.insert(name.into(), switches.len());
            switches.push(Switch { name: name.into(), ..Default::default() });
        }
        at = index_of[name];
    }
    if switches[at].switches.is_empty() {
        Ok(at)
    } else {
        Err(format!("{} is no leaf switch", quoted(&switches[at].name)))
    }
}
