//! The lines in which a rank of a trial reports.
//!
//! They are short, since launchers mix the parts of long lines from different ranks. Any text may
//! stand before one, as `srun --label` puts it there.

use std::collections::BTreeMap;

use rankwise_api::cpu_list;

use super::cpus::Core;
use crate::launchers::Pmi;

pub(crate) const MARK: &str = "rankwise-probe ";
const CORES_PER_LINE: usize = 16;
const PMI_NAMES: [(&str, Pmi); 3] =
    [("pmi2", Pmi::Pmi2), ("cray", Pmi::Cray), ("other", Pmi::Other)];
/// More hardware threads than any core has.
const MAX_THREADS: usize = 64;

/// Where one rank ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub hostname: String,
    pub slurm_node: Option<String>,
    pub gpus: Option<String>,
    pub pmi: Pmi,
    /// Those that it was bound to.
    pub cpus: Vec<u32>,
    /// From one rank on each node.
    pub node: Option<NodeCpus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeCpus {
    /// In logical order.
    pub cores: Vec<Core>,
    /// The CPUs to which a process of the step can be bound.
    pub allowed: Vec<u32>,
}

impl Report {
    pub fn lines(&self, rank: usize) -> Vec<String> {
        let word = |text: Option<&String>| {
            text.map_or("-".into(), |text| text.replace(char::is_whitespace, "_"))
        };
        let (pmi, _) = PMI_NAMES.iter().find(|(_, pmi)| *pmi == self.pmi).expect("each has a name");
        let [hostname, node, gpus] =
            [Some(&self.hostname), self.slurm_node.as_ref(), self.gpus.as_ref()].map(word);
        let mut lines = vec![format!(
            "{MARK}{rank} at {hostname} {node} {gpus} {pmi} {}",
            cpu_list::write(&self.cpus)
        )];
        let Some(node) = &self.node else { return lines };
        for cores in node.cores.chunks(CORES_PER_LINE) {
            let core = |Core { cpus, parts: [a, b, c] }: &Core| {
                format!("{}/{a}/{b}/{c}", cpu_list::write(cpus))
            };
            lines.push(format!(
                "{MARK}{rank} cores {}",
                cores.iter().map(core).collect::<Vec<_>>().join(" ")
            ));
        }
        lines.push(format!(
            "{MARK}{rank} allowed {} {}",
            node.cores.len(),
            cpu_list::write(&node.allowed)
        ));
        lines
    }

    /// The reports in a trial's output, by rank. Other lines, such as a site's prolog prints, are
    /// passed over.
    pub fn read_all(output: &str) -> BTreeMap<usize, Self> {
        let mut reports = BTreeMap::new();
        let mut cores = BTreeMap::new();
        for line in output.lines().filter_map(|line| Some(line.split_once(MARK)?.1)) {
            read_line(line, &mut reports, &mut cores);
        }
        reports
    }
}

/// `cores` holds those of each rank until its last line has shown that none is missing.
fn read_line(
    line: &str,
    reports: &mut BTreeMap<usize, Report>,
    cores: &mut BTreeMap<usize, Vec<Core>>,
) -> Option<()> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let rank = words.first()?.parse().ok()?;
    let optional = |word: &str| (word != "-").then(|| word.to_owned());
    match words[1..] {
        ["at", hostname, slurm_node, gpus, pmi, cpus] => {
            let report = Report {
                hostname: hostname.into(),
                slurm_node: optional(slurm_node),
                gpus: optional(gpus),
                pmi: PMI_NAMES.iter().find(|(name, _)| *name == pmi)?.1,
                cpus: read_cpus(cpus)?,
                node: None,
            };
            reports.insert(rank, report);
        }
        ["cores", ref listed @ ..] => {
            let listed: Vec<Core> =
                listed.iter().map(|core| read_core(core)).collect::<Option<_>>()?;
            cores.entry(rank).or_default().extend(listed);
        }
        ["allowed", count, allowed] => {
            let cores = cores
                .remove(&rank)
                .filter(|cores| !cores.is_empty() && count.parse() == Ok(cores.len()))?;
            reports.get_mut(&rank)?.node = Some(NodeCpus { cores, allowed: read_cpus(allowed)? });
        }
        _ => {}
    }
    Some(())
}

fn read_core(text: &str) -> Option<Core> {
    let [cpus, socket, numa, l3] = text.split('/').collect::<Vec<_>>()[..] else { return None };
    let cpus = read_cpus(cpus).filter(|cpus| cpus.len() <= MAX_THREADS)?;
    Some(Core { cpus, parts: [socket.parse().ok()?, numa.parse().ok()?, l3.parse().ok()?] })
}

/// No process can be bound to more CPUs than a CPU set holds.
fn read_cpus(text: &str) -> Option<Vec<u32>> {
    cpu_list::parse(text)
        .ok()
        .filter(|cpus| (1..=rustix::thread::CpuSet::MAX_CPU).contains(&cpus.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_read_whole_or_not_at_all() {
        let cores = (0..40)
            .map(|core| Core { cpus: vec![core, core + 40], parts: [core / 20 * 20, 0, 0] })
            .collect();
        let node = Some(NodeCpus { cores, allowed: vec![1, 2, 3] });
        let report = Report { hostname: "n1".into(), cpus: vec![2], node, ..Default::default() };
        let labelled: Vec<String> =
            report.lines(3).iter().map(|line| format!(" 3: {line}")).collect();
        assert_eq!(Report::read_all(&format!("prolog\n{}", labelled.join("\n")))[&3], report);
        for lost in 1..labelled.len() {
            let output = [&labelled[..lost], &labelled[lost + 1..]].concat().join("\n");
            assert_eq!(Report::read_all(&output)[&3].node, None);
        }
    }

    #[test]
    fn a_report_of_no_cpus_or_too_many_is_none() {
        for cpus in [",", "0-200000"] {
            assert!(
                Report::read_all(&format!("{MARK}0 at n1 - - other {cpus}")).is_empty(),
                "{cpus}"
            );
        }
    }
}
