//! What `ibnetdiscover` prints: an InfiniBand fabric with the rate of every cable.

mod levels;
mod names;
mod records;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rankwise_topology::{Cables, Switch, counted, hostlist, quoted};

use self::levels::Neighbourhood;
use self::names::Adapter;
use self::records::{Port, SwitchRecord};
use crate::machine::Topology;
use crate::slurm::checked_tree;
use crate::{Error, Text};

/// A subnet has no more addresses.
const MAX_SWITCHES: usize = 49_151;
const MAX_SLOW_LINKS_NAMED: usize = 10;

pub fn recognises(text: &Text) -> bool {
    text.head_lines().map(String::from_utf8_lossy).any(|line| {
        let line = line.trim_start().to_ascii_lowercase();
        line.starts_with("switchguid=")
            || line.starts_with("caguid=")
            || records::head_kind(&line).is_some()
    })
}

/// By name, the speed of each cable to it.
type Members = BTreeMap<String, Vec<f64>>;

/// `compute_nodes` are those that Slurm lists. Without them, every named host is one.
pub fn read(text: &str, compute_nodes: Option<&HashSet<String>>) -> Result<Topology, Error> {
    let mut records = records::read(text)?;
    records.sort_by(|a, b| a.identity.cmp(&b.identity));
    check(&records)?;
    let names = names::of_switches(&records);
    let index_of: HashMap<&str, usize> =
        records.iter().map(|own| &own.identity[..]).zip(0..).collect();
    let adapters = names::adapters(&records);
    let slurm_names: Option<HashMap<&str, &String>> = compute_nodes
        .map(|nodes| nodes.iter().map(|node| (hostlist::short_name(node), node)).collect());
    let host_on = |port: &Port| match (adapters.get(&port.peer[..])?, &slurm_names) {
        (Adapter::Host(name), None) => Some(name.clone()),
        (Adapter::Host(name), Some(known)) => known.get(&name[..]).map(|&own| own.clone()),
        _ => None,
    };
    let mut warnings = Vec::new();
    let usual_speed = usual_speed(&records, &mut warnings)?;
    let mut hosts = vec![Members::new(); records.len()];
    let mut around = Vec::new();
    for (record, hosts) in records.iter().zip(&mut hosts) {
        let mut own = Neighbourhood { hosts: 0, adapters: 0, switches: BTreeSet::new() };
        for port in &record.ports {
            let adapter = adapters.get(&port.peer[..]);
            own.adapters +=
                usize::from(matches!(adapter, Some(Adapter::Host(_) | Adapter::Nameless)));
            if let Some(host) = host_on(port) {
                hosts.entry(host).or_default().push(port.speed().unwrap_or(usual_speed));
            } else if port.peer.starts_with("S-") {
                own.switches.insert(*index_of.get(&port.peer[..]).ok_or_else(|| {
                    Error(format!(
                        "the file has no record of {}; is it cut short?",
                        quoted(&port.peer)
                    ))
                })?);
            }
        }
        around.push(Neighbourhood { hosts: hosts.len(), ..own });
    }
    if hosts.iter().all(Members::is_empty) {
        let wanted = if compute_nodes.is_some() { "a node of slurm.conf" } else { "a host" };
        return Err(Error(format!(
            "no adapter's description names {wanted}; run rdma-ndd on the hosts"
        )));
    }
    let mut switches = Vec::new();
    for (own, (hosts, children)) in hosts.into_iter().zip(levels::children(&around)).enumerate() {
        let cables_to = |child: &usize| {
            let ports =
                records[own].ports.iter().filter(|port| port.peer == records[*child].identity);
            (names[*child].clone(), ports.map(|port| port.speed().unwrap_or(usual_speed)).collect())
        };
        switches.extend(described(&names[own], hosts, children.iter().map(cables_to).collect()));
    }
    switches.sort_by(|a, b| a.name.cmp(&b.name));
    let nameless = adapters.values().filter(|adapter| matches!(adapter, Adapter::Nameless)).count();
    if nameless > 0 {
        warnings.push(format!(
            "{} with no usable host name left out; run rdma-ndd on their hosts",
            counted(nameless, "adapter")
        ));
    }
    warnings.extend(slow_links(&records, &names, &index_of));
    Ok(Topology { fabric: checked_tree(switches, &mut warnings)?, warnings })
}

fn check(sorted: &[SwitchRecord]) -> Result<(), Error> {
    if !(1..=MAX_SWITCHES).contains(&sorted.len()) {
        return Err(Error(format!(
            "the file has {} Switch records, not from 1 to {MAX_SWITCHES}; give what \
             `ibnetdiscover` prints with no option",
            sorted.len()
        )));
    }
    match sorted.windows(2).find(|pair| pair[0].identity == pair[1].identity) {
        Some(pair) => Err(Error(format!("switch {} has two records", quoted(&pair[0].identity)))),
        None => Ok(()),
    }
}

/// The median, which stands in for a rate that is not known.
fn usual_speed(records: &[SwitchRecord], warnings: &mut Vec<String>) -> Result<f64, Error> {
    let ports = || records.iter().flat_map(|record| &record.ports);
    let mut speeds: Vec<f64> = ports().filter_map(Port::speed).collect();
    speeds.sort_by(f64::total_cmp);
    let no_rate = || Error("no port has a known rate, such as 4xHDR, after its #".into());
    let median = *speeds.get(speeds.len() / 2).ok_or_else(no_rate)?;
    if let Some(unknown) = ports().find(|port| port.speed().is_none()) {
        warnings.push(format!(
            "{} with an unknown rate, such as {}, taken to carry {} GB/s",
            counted(ports().count() - speeds.len(), "port"),
            quoted(&unknown.rate),
            median / 1e9
        ));
    }
    Ok(median)
}

/// A switch holds either hosts or switches. One with both gets a leaf of its own for the hosts, with
/// no limit between the two.
fn described(name: &str, hosts: Members, children: Members) -> Vec<Switch> {
    let leaf = |name: String| {
        let (nodes, cables, other_cables) = cabled(&hosts);
        Switch { name, nodes, cables, other_cables, ..Switch::default() }
    };
    let (switches, cables, other_cables) = cabled(&children);
    let upper = Switch { name: name.into(), switches, cables, other_cables, ..Switch::default() };
    match (hosts.is_empty(), children.is_empty()) {
        (true, true) => Vec::new(),
        (true, false) => vec![upper],
        (false, true) => vec![leaf(name.into())],
        (false, false) => {
            let ports = format!("{name}-hosts");
            let switches = format!("{},{ports}", upper.switches);
            let other_cables = alike(&children)
                .into_iter()
                .map(|(names, own)| (hostlist::write(&names), own))
                .collect();
            vec![Switch { switches, cables: Cables::default(), other_cables, ..upper }, leaf(ports)]
        }
    }
}

/// The members that have the same cables, the most first. Cables of mixed rates count at their mean.
fn alike(members: &Members) -> Vec<(Vec<&String>, Cables)> {
    let mut kinds: Vec<(Vec<&String>, Cables)> = Vec::new();
    for (name, speeds) in members {
        let mean = speeds.iter().sum::<f64>() / speeds.len() as f64;
        let cables = Cables { count: speeds.len() as u32, speed: Some(mean) };
        match kinds.iter_mut().find(|kind| kind.1 == cables) {
            Some(kind) => kind.0.push(name),
            None => kinds.push((vec![name], cables)),
        }
    }
    kinds.iter_mut().for_each(|kind| hostlist::sort(&mut kind.0));
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.0.len()));
    kinds
}

/// A hostlist of the members, their usual cables, and the others.
fn cabled(members: &Members) -> (String, Cables, Vec<(String, Cables)>) {
    let mut names: Vec<&String> = members.keys().collect();
    hostlist::sort(&mut names);
    let mut kinds = alike(members).into_iter().map(|(names, own)| (hostlist::write(&names), own));
    let usual = kinds.next().map_or(Cables::default(), |kind| kind.1);
    (hostlist::write(&names), usual, kinds.collect())
}

/// A cable is suspect if it alone is so slow among a switch's cables to adapters, or to switches,
/// and most of those are faster.
fn slow_links(
    records: &[SwitchRecord],
    names: &[String],
    index_of: &HashMap<&str, usize>,
) -> Vec<String> {
    let mut found = BTreeMap::new();
    for (record, name) in records.iter().zip(names) {
        for kind in ["H-", "S-"] {
            let ports = record.ports.iter().filter(|port| port.peer.starts_with(kind));
            let mut rated: Vec<(f64, &Port)> =
                ports.filter_map(|port| Some((port.speed()?, port))).collect();
            rated.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Some(&(_, usual)) = rated.get(rated.len() / 2) else { continue };
            let of_speed = || rated.chunk_by(|a, b| a.0 == b.0);
            let has_majority =
                of_speed().any(|same| same.len() >= 2 && 2 * same.len() > rated.len());
            for same in of_speed()
                .filter(|_| has_majority)
                .take_while(|same| Some(same[0].0) < usual.speed())
            {
                let [(_, port)] = same else { continue };
                let peer =
                    index_of.get(&port.peer[..]).map_or(&port.description, |&other| &names[other]);
                let mut ends = [&record.identity, &port.peer];
                ends.sort();
                found.entry(ends).or_insert_with(|| {
                    format!(
                        "the link between {name} and {} runs at {} where its neighbours run at {}; it may be faulty",
                        quoted(peer), port.rate, usual.rate
                    )
                });
            }
        }
    }
    let more = found.len().checked_sub(MAX_SLOW_LINKS_NAMED).filter(|&more| more > 0);
    let named = found.into_values().take(MAX_SLOW_LINKS_NAMED);
    named.chain(more.map(|more| format!("{} more are slow too", counted(more, "link")))).collect()
}
