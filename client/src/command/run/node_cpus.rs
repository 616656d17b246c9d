//! The line in which a node reports its CPUs.

use rankwise_api::cpu_list;

const MARK: &str = "rankwise-cpus";

#[derive(Debug, PartialEq)]
pub(super) struct NodeCpus {
    /// The OS CPUs of each core, in logical order.
    pub(super) cores: Vec<Vec<u32>>,
    /// Those to which a process of the job can be bound.
    pub(super) allowed: Vec<u32>,
}

impl NodeCpus {
    pub(super) fn line(&self, node: &str) -> String {
        let cores: Vec<String> = self.cores.iter().map(|core| cpu_list::write(core)).collect();
        format!("{MARK} {node} {} {}", cpu_list::write(&self.allowed), cores.join(":"))
    }

    /// With the node's name. `None` for a line of another kind, such as a site's prolog prints.
    pub(super) fn read(line: &str) -> Option<(&str, Self)> {
        let [node, allowed, cores] = line.split_once(MARK)?.1.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (list, mut left) = (|text| cpu_list::parse(text).ok().filter(|cpus| !cpus.is_empty()), cpu_list::MAX_CPUS);
        let core = |text| {
            let cpus = list(text)?;
            left = left.checked_sub(cpus.len() as u32)?;
            Some(cpus)
        };
        Some((node, Self { cores: cores.split(':').map(core).collect::<Option<_>>()?, allowed: list(allowed)? }))
    }
}
