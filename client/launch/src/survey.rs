//! What a trial of the user's own command shows: the job's hosts, and the ranks, CPUs and GPUs on
//! each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use rankwise_api::cpu_list;
use rankwise_proto::v1;

use crate::allocation::Bindings;
use crate::found_machine;
use crate::node::LOOPBACK_NAMES;
use crate::node::cpus::Core;
use crate::node::report::{NodeCpus, Report};

pub(crate) struct Survey {
    /// By rank.
    reports: Vec<Report>,
    /// srun's ranks know their node's name in Slurm. Those of other launchers may have inherited
    /// another node's.
    is_by_slurm_node: bool,
    /// By what tells the reports of one host from others, the name that the launcher and the
    /// machine have for it.
    names: HashMap<String, String>,
}

impl Survey {
    /// `listed` are the hosts that the scheduler or the user gave the job, in their order.
    pub(crate) fn new(
        reports: Vec<Report>,
        is_srun: bool,
        listed: &[String],
        this_host: &str,
    ) -> Self {
        let mut survey = Self { reports, is_by_slurm_node: is_srun, names: HashMap::new() };
        let mut seen = HashSet::new();
        let firsts: Vec<&Report> =
            survey.reports.iter().filter(|report| seen.insert(survey.key(report))).collect();
        let names = if is_srun { None } else { names_among(&firsts, listed, this_host) };
        let keys = firsts.iter().map(|report| survey.key(report).to_owned());
        let names = match names {
            Some(names) => keys.zip(names).collect(),
            None => keys.map(|key| (key.clone(), key)).collect(),
        };
        survey.names = names;
        survey
    }

    fn key<'a>(&self, report: &'a Report) -> &'a str {
        match &report.slurm_node {
            Some(node) if self.is_by_slurm_node => node,
            _ => &report.hostname,
        }
    }

    /// `None` for a host that had no rank in the survey.
    pub(crate) fn host_of(&self, report: &Report) -> Option<&String> {
        self.names.get(self.key(report))
    }

    /// By rank.
    pub(crate) fn hosts(&self) -> Vec<String> {
        self.reports.iter().map(|report| self.names[self.key(report)].clone()).collect()
    }

    pub(crate) fn first_report(&self) -> &Report {
        &self.reports[0]
    }

    /// By host, its name in the kernel and its CPUs.
    pub(crate) fn nodes(&self) -> Result<BTreeMap<&str, (&str, &NodeCpus)>> {
        let described: HashMap<&str, _> = (self.reports.iter())
            .filter_map(|report| {
                Some((self.key(report), (&report.hostname[..], report.node.as_ref()?)))
            })
            .collect();
        let mut nodes = BTreeMap::new();
        for (key, name) in &self.names {
            let node = described
                .get(&key[..])
                .with_context(|| format!("{name} did not report its CPUs"))?;
            nodes.insert(&name[..], *node);
        }
        Ok(nodes)
    }

    /// What the launcher bound the ranks to: in the order of the ranks, or else in that of the cores.
    pub(crate) fn bindings(&self, in_rank_order: bool) -> Result<Bindings> {
        let mut masks: BTreeMap<String, Vec<&[u32]>> = BTreeMap::new();
        for (host, report) in self.hosts().into_iter().zip(&self.reports) {
            masks.entry(host).or_default().push(&report.cpus);
        }
        let nodes = self.nodes()?;
        let as_lists = |(host, mut masks): (String, Vec<&[u32]>)| {
            let cores = &nodes[&host[..]].1.cores;
            if !in_rank_order {
                masks.sort_by_cached_key(|mask| {
                    cores.iter().flat_map(|core| &core.cpus).position(|cpu| mask.contains(cpu))
                });
            }
            (host, masks.into_iter().map(cpu_list::write).collect())
        };
        Ok(Bindings { cpus: masks.into_iter().map(as_lists).collect(), in_rank_order })
    }

    /// By host, the GPUs that its ranks see, where a variable lists them. Fails if they see different ones.
    pub(crate) fn visible_gpus(&self) -> Result<BTreeMap<String, &str>> {
        let mut visible = BTreeMap::new();
        for (host, report) in self.hosts().into_iter().zip(&self.reports) {
            let own = report.gpus.as_deref();
            ensure!(
                *visible.entry(host).or_insert(own) == own,
                "the launcher gives each rank its GPUs"
            );
        }
        Ok(visible.into_iter().filter_map(|(host, gpus)| Some((host, gpus?))).collect())
    }

    /// Whether the ranks of each host have the same sets of GPUs as in the survey, in any order.
    pub(crate) fn has_same_gpus(&self, reports: &[Report]) -> bool {
        let sorted = |reports: &[Report]| {
            let set = |list: &str| list.split(',').map(String::from).collect::<BTreeSet<_>>();
            let of_rank = |own: &Report| (self.key(own).to_owned(), own.gpus.as_deref().map(set));
            let mut gpus: Vec<_> = reports.iter().map(of_rank).collect();
            gpus.sort();
            gpus
        };
        sorted(reports) == sorted(&self.reports)
    }

    /// The hosts as a machine in which all are equally far apart.
    pub(crate) fn machine(&self) -> Result<v1::Machine> {
        let nodes = self.nodes()?;
        let mut seen = HashSet::new();
        let in_order = self.hosts().into_iter().filter(|host| seen.insert(host.clone()));
        let hosts: Vec<(String, &[Core])> =
            in_order.map(|host| (host.clone(), &nodes[&host[..]].1.cores[..])).collect();
        Ok(found_machine::flat(&hosts))
    }
}

/// The listed name of each report's host. A wrong guess does no harm, as the rehearsal then fails.
fn names_among(firsts: &[&Report], listed: &[String], this_host: &str) -> Option<Vec<String>> {
    let by_short_name: HashMap<&str, &String> =
        listed.iter().map(|name| (short(name), name)).collect();
    let loopback = listed.iter().find(|name| LOOPBACK_NAMES.contains(&name.as_str()));
    let by_hostname = |report: &&Report| {
        let local = if report.hostname == this_host { loopback } else { None };
        by_short_name.get(short(&report.hostname)).copied().or(local).cloned()
    };
    let by_slurm_node =
        |report: &&Report| by_short_name.get(short(report.slurm_node.as_ref()?)).copied().cloned();
    let guesses = [
        firsts.iter().map(by_hostname).collect(),
        firsts.iter().map(by_slurm_node).collect(),
        // A launcher fills the hosts in the order of their list.
        listed.get(..firsts.len()).map(<[_]>::to_vec),
    ];
    let are_distinct =
        |names: &Vec<String>| names.iter().collect::<HashSet<_>>().len() == names.len();
    guesses.into_iter().flatten().find(are_distinct)
}

/// Without its domain.
fn short(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use rankwise_api::DescribedMachine;

    use super::*;

    /// `ranks` has each rank's hostname, and after a `/` any name in Slurm.
    fn survey(ranks: &str, listed: &str) -> Survey {
        let report = |rank: &str| Report {
            hostname: rank.split('/').next().unwrap().into(),
            slurm_node: rank.split_once('/').map(|(_, node)| node.into()),
            ..Default::default()
        };
        let listed: Vec<String> = listed.split_whitespace().map(String::from).collect();
        Survey::new(ranks.split(' ').map(report).collect(), false, &listed, "desk")
    }

    #[test]
    fn hosts_get_the_names_by_which_they_were_listed() {
        for (ranks, listed, expected) in [
            ("b.site.org b.site.org a.site.org", "a b", "b b a"),
            ("b a", "a.site.org b.site.org", "b.site.org a.site.org"),
            ("desk a", "a localhost", "localhost a"),
            ("vm7/n2 vm4/n1", "n1 n2", "n2 n1"),
            ("vm7/n1 vm4/n1", "n1 n2", "n1 n2"),
            ("x x y", "10.0.0.1 10.0.0.2 10.0.0.3", "10.0.0.1 10.0.0.1 10.0.0.2"),
            ("desk desk", "", "desk desk"),
        ] {
            assert_eq!(survey(ranks, listed).hosts().join(" "), expected, "{ranks}");
        }
    }

    #[test]
    fn unlike_hosts_become_a_machine_with_their_sockets_and_caches() {
        let mut survey = survey("b a", "");
        let core = |number: u32| Core {
            cpus: vec![number, number + 8],
            parts: [number / 4, number / 4, number / 2],
        };
        for (report, cores) in survey.reports.iter_mut().zip([8, 2]) {
            report.node =
                Some(NodeCpus { cores: (0..cores).map(core).collect(), allowed: vec![0] });
        }
        let machine = DescribedMachine::new(survey.machine().unwrap()).unwrap();
        let levels = |host: &str| {
            let (part, node) = machine.cluster().locate(host).unwrap();
            let levels = machine.cluster().parts()[part].node(node).levels().iter();
            levels
                .map(|level| format!("{} {} {}", level.name, level.counts[0], level.cost))
                .collect::<Vec<_>>()
        };
        assert_eq!(levels("b"), ["socket 2 3", "l3 2 2", "core 2 1"]);
        assert_eq!(levels("a"), ["core 2 1"]);
    }
}
