//! The files that tell launchers other than Open MPI's where each rank goes. Every list here is by rank.

use std::collections::HashMap;
use std::fmt::Write;

use rankwise_topology::{cpu_list, hostlist};

fn lines(lines: impl Iterator<Item = impl AsRef<str>>) -> String {
    lines.fold(String::new(), |text, line| text + line.as_ref() + "\n")
}

fn joined(numbers: &[impl ToString], separator: &str) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

/// For `SLURM_HOSTFILE`, and for Open MPI's sequential mapper. Neither takes brackets.
pub fn host_file(hosts: &[String]) -> String {
    lines(hosts.iter())
}

/// Each rank's OS CPUs, as `taskset` takes them.
pub fn cpu_file(cpus: &[Vec<u32>]) -> String {
    lines(cpus.iter().map(|own| cpu_list::write(own)))
}

/// The hosts in Slurm's order, each with its ranks in the order of their cores.
pub struct Slots<'a>(Vec<(&'a str, Vec<usize>)>);

impl<'a> Slots<'a> {
    pub fn new(hosts: &'a [String], cores: &[u32]) -> Self {
        let mut ranks_of: HashMap<&str, Vec<usize>> = HashMap::new();
        hosts.iter().enumerate().for_each(|(rank, host)| ranks_of.entry(host).or_default().push(rank));
        ranks_of.values_mut().for_each(|ranks| ranks.sort_by_key(|&rank| cores[rank]));
        let mut names: Vec<&str> = ranks_of.keys().copied().collect();
        hostlist::sort(&mut names);
        Self(names.into_iter().map(|host| (host, ranks_of.remove(host).unwrap_or_default())).collect())
    }

    /// Hydra's machine file, and the value for its `-rankmap`. A host has one line, as inside Slurm it must.
    pub fn hydra(&self, cpus: Option<&[Vec<u32>]>) -> (String, String) {
        let (mut file, mut line_of) = (String::new(), vec![0; self.0.iter().map(|(_, ranks)| ranks.len()).sum()]);
        for (line, (host, ranks)) in self.0.iter().enumerate() {
            // Hydra hands out a host's bindings in rank order.
            let mut ranks = ranks.clone();
            ranks.sort_unstable();
            ranks.iter().for_each(|&rank| line_of[rank] = line);
            let sets = cpus.map(|cpus| ranks.iter().map(|&rank| joined(&cpus[rank], "+")).collect::<Vec<_>>());
            let binding = sets.map_or(String::new(), |sets| format!(" binding=user:{}", sets.join(",")));
            let _ = writeln!(file, "{host}:{}{binding}", ranks.len());
        }
        (file, joined(&line_of, ","))
    }

    /// Cray's `MPICH_RANK_ORDER`, with a line for each host.
    pub fn rank_order(&self) -> String {
        lines(self.0.iter().map(|(_, ranks)| joined(ranks, ",")))
    }

    /// The ranks on each host, if all but the last have the same and that has no more.
    pub fn ranks_per_host(&self) -> Option<usize> {
        let ((_, last), others) = self.0.split_last()?;
        let each = self.0[0].1.len();
        (last.len() <= each && others.iter().all(|(_, ranks)| ranks.len() == each)).then_some(each)
    }

    pub fn hostlist(&self) -> String {
        hostlist::write(&self.0.iter().map(|&(host, _)| host).collect::<Vec<_>>())
    }

    /// Each rank's place among those of its host.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![0; self.0.iter().map(|(_, ranks)| ranks.len()).sum()];
        self.0.iter().flat_map(|(_, ranks)| ranks.iter().zip(0..)).for_each(|(&rank, place)| places[rank] = place);
        places
    }
}

/// Blue Gene/Q's map file: A to E, and the place on the node.
pub fn bgq_map(coordinates: &[Vec<u32>], places: &[u32]) -> String {
    lines(coordinates.iter().zip(places).map(|(node, place)| format!("{} {place}", joined(node, " "))))
}

/// Fujitsu's `vcoordfile`.
pub fn vcoord(coordinates: &[Vec<u32>]) -> String {
    lines(coordinates.iter().map(|node| format!("({})", joined(node, ","))))
}
