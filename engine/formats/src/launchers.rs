//! The files that tell launchers other than Open MPI's where each rank goes. Every list here is by
//! rank.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use rankwise_topology::hostlist;

use crate::Text;
use crate::process_mapping::{self, MappingFault};

/// Linux limits a word of a command to 128 KiB, so a longer list is written in Hydra's short form.
const MAX_RANKMAP_LIST: usize = 100 << 10;

fn lines(lines: impl Iterator<Item = impl AsRef<str>>) -> String {
    lines.fold(String::new(), |text, line| text + line.as_ref() + "\n")
}

fn joined(numbers: &[impl ToString], separator: &str) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

/// What a file is, if it looks like one of those that this module writes and like no table of
/// ranks, hosts and cores.
pub fn recognise(text: &Text) -> Option<&'static str> {
    let head: Vec<&[u8]> = text.head_lines().filter(|line| !line.is_empty()).collect();
    let all = |test: &dyn Fn(&[u8]) -> bool| !head.is_empty() && head.iter().all(|line| test(line));
    let has_only = |line: &[u8], others: &[u8]| {
        line.iter().all(|byte| byte.is_ascii_digit() || others.contains(byte))
    };
    let is_one_word = |line: &[u8]| !line.iter().any(|byte| b" \t,;|".contains(byte));
    // Hosts may have numbers for names. A table of them repeats some number, which a rank order
    // never does.
    let numbers: Vec<&[u8]> =
        head.iter().flat_map(|line| line.split(|&byte| byte == b',')).collect();
    let could_be_table = numbers.len() == 3 * head.len()
        && numbers.iter().collect::<HashSet<_>>().len() < numbers.len();
    if all(&|line| line.starts_with(b"(")) {
        Some("a Fujitsu vcoordfile")
    } else if all(&|line| line.windows(9).any(|word| word == b" binding=")) {
        Some("a Hydra machine file")
    } else if all(&|line| has_only(line, b" ") && line.split(|&byte| byte == b' ').count() == 6) {
        Some("a Blue Gene/Q map file")
    } else if all(&|line| has_only(line, b",-")) && !could_be_table {
        Some("a Cray rank order, a Hydra rank map or a list of CPUs")
    } else if all(&is_one_word) {
        Some("a list of hosts")
    } else {
        None
    }
}

/// For `SLURM_HOSTFILE`, and for Open MPI's sequential mapper. Neither takes brackets.
pub fn host_file(hosts: &[String]) -> String {
    lines(hosts.iter())
}

/// A line for each node: its host, its `--node-rank`, its `--nproc-per-node`, and its GPUs in the
/// order of its ranks, or `-`. Each host has consecutive ranks.
pub fn torchrun_nodes<'a>(hosts: &[String], gpus_of: impl Fn(usize) -> &'a [u32]) -> String {
    let ranks: Vec<usize> = (0..hosts.len()).collect();
    let line = |(number, ranks): (usize, &[usize])| {
        let gpus: Vec<u32> = ranks.iter().flat_map(|&rank| gpus_of(rank)).copied().collect();
        let gpus = if gpus.is_empty() { "-".into() } else { joined(&gpus, ",") };
        format!("{}\t{number}\t{}\t{gpus}", hosts[ranks[0]], ranks.len())
    };
    lines(ranks.chunk_by(|&a, &b| hosts[a] == hosts[b]).enumerate().map(line))
}

/// The hosts in Slurm's order, each with its ranks in the order of their cores.
pub struct Slots<'a>(Vec<(&'a str, Vec<usize>)>);

impl<'a> Slots<'a> {
    pub fn new(hosts: &'a [String], cores: &[u32]) -> Self {
        let mut ranks_of: HashMap<&str, Vec<usize>> = HashMap::new();
        hosts
            .iter()
            .enumerate()
            .for_each(|(rank, host)| ranks_of.entry(host).or_default().push(rank));
        ranks_of.values_mut().for_each(|ranks| ranks.sort_by_key(|&rank| cores[rank]));
        let mut names: Vec<&str> = ranks_of.keys().copied().collect();
        hostlist::sort(&mut names);
        Self(
            names
                .into_iter()
                .map(|host| (host, ranks_of.remove(host).unwrap_or_default()))
                .collect(),
        )
    }

    /// The same with the hosts in the order of their lowest ranks.
    pub fn in_rank_order(mut self) -> Self {
        self.0.sort_by_cached_key(|(_, ranks)| ranks.iter().min().copied());
        self
    }

    pub fn hosts(&self) -> Vec<&'a str> {
        self.0.iter().map(|&(host, _)| host).collect()
    }

    /// The ranks host by host, and on each in the order of their cores.
    pub fn ranks(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().flat_map(|(_, ranks)| ranks).copied()
    }

    /// By rank, the place of its host among the hosts.
    pub fn host_numbers(&self) -> Vec<usize> {
        let mut numbers = vec![0; self.ranks().count()];
        for (number, (_, ranks)) in self.0.iter().enumerate() {
            ranks.iter().for_each(|&rank| numbers[rank] = number);
        }
        numbers
    }

    /// Hydra's machine file. A host has one line, as Hydra would take a second for another node.
    pub fn machine_file(&self, cpus: Option<&[Vec<u32>]>) -> String {
        let mut file = String::new();
        for (host, ranks) in &self.0 {
            // Hydra hands out a host's bindings in rank order.
            let mut ranks = ranks.clone();
            ranks.sort_unstable();
            let sets = cpus
                .map(|cpus| ranks.iter().map(|&rank| joined(&cpus[rank], "+")).collect::<Vec<_>>());
            let binding =
                sets.map_or(String::new(), |sets| format!(" binding=user:{}", sets.join(",")));
            let _ = writeln!(file, "{host}:{}{binding}", ranks.len());
        }
        file
    }

    /// The value for Hydra's `-rankmap`, beside that machine file.
    pub fn rankmap(&self) -> Result<String, MappingFault> {
        let numbers = self.host_numbers();
        let mapping = process_mapping::of_hydra(&numbers)?;
        let list = joined(&numbers, ",");
        Ok(if list.len() <= MAX_RANKMAP_LIST { list } else { mapping })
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
        hostlist::write(&self.hosts())
    }

    /// Each rank's place among those of its host.
    pub fn places(&self) -> Vec<u32> {
        let mut places = vec![0; self.ranks().count()];
        self.0
            .iter()
            .flat_map(|(_, ranks)| ranks.iter().zip(0..))
            .for_each(|(&rank, place)| places[rank] = place);
        places
    }
}

/// Blue Gene/Q's map file: A to E, and the place on the node.
pub fn bgq_map(coordinates: &[Vec<u32>], places: &[u32]) -> String {
    lines(
        coordinates
            .iter()
            .zip(places)
            .map(|(node, place)| format!("{} {place}", joined(node, " "))),
    )
}

/// Fujitsu's `vcoordfile`.
pub fn vcoord(coordinates: &[Vec<u32>]) -> String {
    lines(coordinates.iter().map(|node| format!("({})", joined(node, ","))))
}
