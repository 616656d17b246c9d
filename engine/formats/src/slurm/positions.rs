//! What `slurm.conf` changes in rings and tori, where a node's `Topology=` gives a position.

use std::collections::{HashMap, HashSet};

use rankwise_topology::{Region, Switch, hostlist, quoted};

use super::fabrics::{Fault, MAX_RING_LENGTH};
use super::members::{Members, listed_hosts, refusal, warn_of_undefined};
use crate::machine::NamedTorus;

impl Members {
    /// A ring closes over a host that does not exist. `RING:POSITION` takes a node from where it
    /// was, and inserts it.
    pub(super) fn apply_to_rings(
        &self,
        topology: &str,
        mut rings: Vec<Switch>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Switch>, Fault> {
        if self.changes_nothing() {
            return Ok(rings);
        }
        let mut listed = listed_hosts(rings.iter().map(|ring| &ring.nodes))?;
        if let Some(defined) = self.defined_among(topology, listed.iter().flatten()) {
            let mut undefined = Vec::new();
            for ring in &mut listed {
                undefined.extend(ring.extract_if(.., |host| !defined.contains(host)));
            }
            warn_of_undefined(&undefined, warnings);
        }
        let index_of: HashMap<&str, usize> =
            rings.iter().map(|ring| &ring.name[..]).zip(0..).collect();
        let mut ring_of: HashMap<String, usize> = (0..)
            .zip(&listed)
            .flat_map(|(at, ring)| ring.iter().map(move |host| (host.clone(), at)))
            .collect();
        for (hosts, unit) in self.units(topology) {
            let refuse = |cause: &str| refusal(hosts, topology, unit, cause);
            let (at, [position]) =
                locate(unit, &index_of, "RING:POSITION").map_err(|e| refuse(&e))?;
            for host in hosts {
                if let Some(earlier) = ring_of.insert(host.clone(), at) {
                    listed[earlier].retain(|other| other != host);
                }
                let length = listed[at].len();
                if position as usize > length || length >= MAX_RING_LENGTH as usize {
                    return Err(refuse(&format!("that ring has {length} nodes before it")));
                }
                listed[at].insert(position as usize, host.clone());
            }
        }
        for (ring, hosts) in rings.iter_mut().zip(listed) {
            ring.nodes = hostlist::write(&hosts);
        }
        rings.retain(|ring| !ring.nodes.is_empty());
        Ok(rings)
    }

    /// A host that does not exist leaves its place empty. `TORUS:X:Y:Z` moves a node.
    pub(super) fn apply_to_tori(
        &self,
        topology: &str,
        mut tori: Vec<NamedTorus>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<NamedTorus>, Fault> {
        if self.changes_nothing() {
            return Ok(tori);
        }
        let regions = tori.iter().flat_map(|torus| &torus.regions);
        let listed = listed_hosts(regions.map(|region| &region.hosts))?;
        let defined = self.defined_among(topology, listed.iter().flatten());
        let is_undefined = |host: &String| defined.is_some_and(|defined| !defined.contains(host));
        let undefined: Vec<_> = listed.iter().flatten().filter(|host| is_undefined(host)).collect();
        warn_of_undefined(&undefined, warnings);

        let moved: HashSet<&String> = self.units(topology).flat_map(|(hosts, _)| hosts).collect();
        let stays = |host: &String| !is_undefined(host) && !moved.contains(host);
        let mut by_region = listed.iter();
        for torus in &mut tori {
            let regions = std::mem::take(&mut torus.regions).into_iter().zip(&mut by_region);
            torus.regions =
                regions.flat_map(|(region, hosts)| only(region, hosts, stays)).collect();
        }
        let names: Vec<String> = tori.iter().map(|torus| torus.name.clone()).collect();
        let index_of = names.iter().map(String::as_str).zip(0..).collect();
        for (hosts, unit) in self.units(topology) {
            let refuse = |cause: &str| refusal(hosts, topology, unit, cause);
            let (at, [x, y, z]) = locate(unit, &index_of, "TORUS:X:Y:Z").map_err(|e| refuse(&e))?;
            let anchor = vec![z, y, x];
            if anchor.iter().zip(&tori[at].extents).any(|(coordinate, extent)| coordinate >= extent)
            {
                return Err(refuse("that place lies outside the torus"));
            }
            let [host] = hosts else { return Err(refuse("a place takes only one node")) };
            tori[at].regions.push(Region { anchor, extents: vec![1; 3], hosts: host.clone() });
        }
        tori.retain(|torus| !torus.regions.is_empty());
        Ok(tori)
    }
}

/// The ring or torus that a unit names, and the numbers after the name.
fn locate<const N: usize>(
    unit: &str,
    index_of: &HashMap<&str, usize>,
    form: &str,
) -> Result<(usize, [u32; N]), String> {
    let mut parts = unit.split(':');
    let name = parts.next().unwrap_or_default();
    let at = index_of.get(name).ok_or_else(|| format!("there is no {}", quoted(name)))?;
    let numbers: Option<Vec<u32>> = parts.map(|number| number.parse().ok()).collect();
    let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
    Ok((*at, numbers.ok_or_else(|| format!("the unit must be {form}"))?))
}

/// The rows of a region, cut down to the hosts that stay.
fn only(region: Region, hosts: &[String], stays: impl Fn(&String) -> bool) -> Vec<Region> {
    let places = region.extents.iter().fold(1, |count: u32, &extent| count.saturating_mul(extent));
    // A region with the wrong number of hosts is refused later.
    if hosts.iter().all(&stays) || places as usize != hosts.len() {
        return vec![region];
    }
    let (rows, length) = (region.extents[1], region.extents[2]);
    let mut kept = Vec::new();
    for (row, hosts) in (0..).zip(hosts.chunks(length as usize)) {
        let mut x = 0;
        for run in hosts.chunk_by(|a, b| stays(a) == stays(b)) {
            if stays(&run[0]) {
                let offsets = [row / rows, row % rows, x];
                let anchor =
                    region.anchor.iter().zip(offsets).map(|(at, by)| at.saturating_add(by));
                kept.push(Region {
                    anchor: anchor.collect(),
                    extents: vec![1, 1, run.len() as u32],
                    hosts: hostlist::write(run),
                });
            }
            x += run.len() as u32;
        }
    }
    kept
}
