//! Renumbers the ranks of a communicator, on the hosts and cores where they already run.
//!
//! The mapper gets a machine with one core for each process, so any placement on it is a
//! renumbering. That holds for ranks that are unbound or share cores too.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rankwise_api::{Control, DescribedMachine, JobTraffic};
use rankwise_mpi::{Member, Topology};
use rankwise_proto::v1;

use crate::found_machine;
use crate::node::cpus::Core;

pub struct Reorderer {
    /// For its network. Without it, all hosts are equally far apart.
    machine: Option<DescribedMachine>,
    /// It says how to search.
    options: v1::PlaceRequest,
    outcome: Mutex<Outcome>,
}

/// What became of a job's communicators.
#[derive(Default)]
pub struct Outcome {
    pub asked: usize,
    pub renumbered: usize,
    /// The sum, over those, of the cost after over the cost before.
    ratios: f64,
    pub warnings: BTreeSet<String>,
}

impl Outcome {
    /// The mean share of cost that a renumbered communicator saves.
    pub fn saving(&self) -> f64 {
        1.0 - self.ratios / self.renumbered as f64
    }
}

/// A host's processes, by rank, with those of one socket, NUMA node and cache together.
struct Host {
    name: String,
    ranks: Vec<usize>,
    cores: Vec<Core>,
}

impl Reorderer {
    pub fn new(machine: Option<DescribedMachine>, options: v1::PlaceRequest) -> Self {
        Self { machine, options, outcome: Mutex::default() }
    }

    /// Each process's new rank, or `None` if that fails or would cost no less.
    pub fn renumber(&self, topology: Topology) -> Option<Vec<u32>> {
        let found = self.search(topology).unwrap_or_else(|error| {
            self.warn(format!("{error:#}; a communicator's ranks kept their numbers"));
            None
        });
        let mut outcome = self.outcome.lock();
        outcome.asked += 1;
        let (ranks, ratio) = found?;
        outcome.renumbered += 1;
        outcome.ratios += ratio;
        Some(ranks)
    }

    /// Since the last call.
    pub fn take_outcome(&self) -> Outcome {
        std::mem::take(&mut self.outcome.lock())
    }

    fn warn(&self, warning: String) {
        self.outcome.lock().warnings.insert(warning);
    }

    /// With the cost after over the cost before.
    fn search(&self, topology: Topology) -> Result<Option<(Vec<u32>, f64)>> {
        let Topology { members, grid, edges } = topology;
        let mut traffic = match grid {
            Some(grid) => JobTraffic::Pattern(stencil(&grid)),
            None => JobTraffic::Inline(edges),
        };
        let mut hosts = hosts_of(&members);
        let machine = self.machine_for(&mut hosts, &members)?;
        let names: Vec<&str> = hosts.iter().map(|host| &host.name[..]).collect();
        let nodes = Some(names.join(","));

        let mut present = v1::ScoreRequest {
            nodes: nodes.clone(),
            hosts: vec![String::new(); members.len()],
            cores: vec![0; members.len()],
            ..Default::default()
        };
        for host in &hosts {
            for (core, &rank) in (0..).zip(&host.ranks) {
                present.hosts[rank].clone_from(&host.name);
                present.cores[rank] = core;
            }
        }
        let control = Control::default();
        let before = rankwise_api::score(machine.cluster(), &mut traffic, &present, &control)?;
        if before.optimal {
            return Ok(None);
        }
        let request = v1::PlaceRequest { nodes, objective: "cost".into(), ..self.options.clone() };
        let placed = rankwise_api::place(machine.cluster(), &mut traffic, &request, &control)?;
        if placed.cost >= before.cost {
            return Ok(None);
        }
        let by_name: HashMap<&str, &Host> = names.iter().copied().zip(&hosts).collect();
        let mut new_ranks = vec![0; members.len()];
        for (new_rank, (host, &core)) in (0..).zip(placed.hosts.iter().zip(&placed.cores)) {
            new_ranks[by_name[&host[..]].ranks[core as usize]] = new_rank;
        }
        Ok(Some((new_ranks, placed.cost / before.cost)))
    }

    /// The hosts get their names in it.
    fn machine_for(&self, hosts: &mut [Host], members: &[Member]) -> Result<DescribedMachine> {
        if let Some(known) = &self.machine {
            match on_network_of(known, hosts, members) {
                Ok(machine) => return Ok(machine),
                Err(error) => self.warn(format!("{error:#}; all hosts count as equally far apart")),
            }
        }
        for (number, host) in hosts.iter_mut().enumerate() {
            host.name = format!("n{number}");
        }
        Ok(DescribedMachine::new(found_machine::flat(&with_cores(hosts)))?)
    }
}

fn stencil(grid: &v1::CartesianTopology) -> String {
    let extents: Vec<String> = grid.extents.iter().map(u32::to_string).collect();
    let wraps: Vec<String> = grid.periodic.iter().map(bool::to_string).collect();
    format!("stencil:{},wrap={}", extents.join("x"), wraps.join("x"))
}

fn hosts_of(members: &[Member]) -> Vec<Host> {
    let mut ranks_of: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    for (rank, member) in members.iter().enumerate() {
        ranks_of.entry((&member.hostname, &member.slurm_node)).or_default().push(rank);
    }
    let host = |((name, _), mut ranks): ((&str, &str), Vec<usize>)| {
        ranks.sort_by_key(|&rank| members[rank].parts);
        let core = |(number, &rank): (u32, &usize)| Core {
            cpus: vec![number],
            parts: members[rank].parts.map(|part| part.unwrap_or(u32::MAX)),
        };
        Host { name: name.into(), cores: (0..).zip(&ranks).map(core).collect(), ranks }
    };
    ranks_of.into_iter().map(host).collect()
}

fn with_cores(hosts: &[Host]) -> Vec<(String, &[Core])> {
    hosts.iter().map(|host| (host.name.clone(), &host.cores[..])).collect()
}

fn on_network_of(
    known: &DescribedMachine,
    hosts: &mut [Host],
    members: &[Member],
) -> Result<DescribedMachine> {
    let names_by = |name_of: fn(&Member) -> &str| {
        let name = |host: &Host| {
            let (part, node) = known.cluster().locate(name_of(&members[host.ranks[0]])).ok()?;
            Some(known.cluster().parts()[part].host_name(node))
        };
        let names: Vec<String> = hosts.iter().map(name).collect::<Option<_>>()?;
        (names.iter().collect::<HashSet<_>>().len() == names.len()).then_some(names)
    };
    let names = names_by(|member| &member.hostname)
        .or_else(|| names_by(|member| &member.slurm_node))
        .context("the machine does not have all the job's hosts")?;
    for (host, name) in hosts.iter_mut().zip(names) {
        host.name = name;
    }
    let node_types = found_machine::node_types(&with_cores(hosts));
    Ok(DescribedMachine::new(v1::Machine { node_types, ..known.description().clone() })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ring of ranks, each given as its host and socket.
    fn ring(places: &[(&str, u32)]) -> Topology {
        let member = |&(host, socket): &(&str, u32)| Member {
            hostname: host.into(),
            slurm_node: host.into(),
            parts: [Some(socket), None, None],
        };
        let grid =
            v1::CartesianTopology { extents: vec![places.len() as u32], periodic: vec![true] };
        Topology {
            members: places.iter().map(member).collect(),
            grid: Some(grid),
            ..Default::default()
        }
    }

    /// How often two neighbours in the new ring differ in `key`.
    fn crossings<K: PartialEq>(new_ranks: &[u32], key: impl Fn(usize) -> K) -> usize {
        let mut processes: Vec<usize> = (0..new_ranks.len()).collect();
        processes.sort_by_key(|&process| new_ranks[process]);
        let next = processes.iter().cycle().skip(1);
        processes.iter().zip(next).filter(|&(&a, &b)| key(a) != key(b)).count()
    }

    #[test]
    fn neighbours_come_to_share_hosts_and_sockets() {
        let places = [("a", 0), ("b", 0), ("a", 1), ("b", 0), ("a", 0), ("b", 0), ("a", 1)];
        let reorderer = Reorderer::new(None, Default::default());
        let new_ranks = reorderer.renumber(ring(&places)).unwrap();
        assert_eq!(crossings(&new_ranks, |process| places[process].0), 2);
        assert_eq!(crossings(&new_ranks, |process| places[process]), 3);
        assert_eq!(reorderer.renumber(ring(&[("b", 0), ("a", 0), ("a", 0), ("b", 0)])), None);
        let outcome = reorderer.take_outcome();
        assert_eq!((outcome.asked, outcome.renumbered, outcome.warnings.len()), (2, 1, 0));
    }

    #[test]
    fn a_known_network_keeps_neighbours_under_one_switch() {
        let switches = "SwitchName=s0 Nodes=cn[0-2]\nSwitchName=s1 Nodes=cn[3-5]\n\
            SwitchName=top Switches=s[0-1]";
        let (machine, _) = DescribedMachine::read(switches.as_bytes(), "", "").unwrap();
        let reorderer = Reorderer::new(Some(machine), Default::default());
        let hosts = ["cn0.site.org", "cn3.site.org", "cn1.site.org", "cn4.site.org"];
        let new_ranks = reorderer.renumber(ring(&hosts.map(|host| (host, 0)))).unwrap();
        assert_eq!(crossings(&new_ranks, |process| process % 2), 2);
        assert!(reorderer.take_outcome().warnings.is_empty());

        assert!(reorderer.renumber(ring(&[("x", 0), ("y", 0), ("x", 0), ("y", 0)])).is_some());
        let warnings = reorderer.take_outcome().warnings;
        assert!(warnings.first().unwrap().contains("does not have all the job's hosts"));
    }
}
