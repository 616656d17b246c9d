//! What a job holds of the hosts that it shares with others.

use std::collections::BTreeMap;

use rankwise_topology::cpu_list::CpuList;
use rankwise_topology::hostlist::{Budget, Hostlist};
use rankwise_topology::{Cluster, CoreId, HeldPart, Node, NodeId, counted};

use crate::{Control, Error};

/// The most CPUs in one node of each share and node type.
const MAX_CPUS: usize = 1 << 26;
/// For the lists of cores that a job keeps for each kind of node, and the slots made from them.
const BYTES_PER_CORE: u64 = 48;

/// A part of the cluster, and a node in it.
type Place = (usize, NodeId);

/// What a job holds of each of some hosts. With neither `cpus` nor `cores`, it holds all of them.
#[derive(Default)]
pub struct HostShare {
    /// OS numbers. The job has each core of which it has a CPU.
    pub cpus: Option<CpuList>,
    /// Logical numbers.
    pub cores: Option<CpuList>,
    /// For a node type with no OS numbers: those of all its CPUs, core by core.
    pub cpu_order: Option<CpuList>,
    /// The most ranks on each host.
    pub tasks: Option<u32>,
    /// The numbers of its GPUs.
    pub gpus: Option<CpuList>,
}

/// The shares of one job.
#[derive(Default)]
pub struct Shares {
    shares: Vec<HostShare>,
    share_of: BTreeMap<Place, usize>,
    /// By part of the cluster.
    held_parts: BTreeMap<usize, Vec<(Vec<NodeId>, HeldPart)>>,
    /// What has been used of the limits on hosts and on CPUs.
    hosts_named: Budget,
    cpus_seen: usize,
    warning: Option<String>,
}

impl Shares {
    pub fn add(
        &mut self,
        cluster: &Cluster,
        hosts: Hostlist,
        share: HostShare,
        control: &Control,
    ) -> Result<(), Error> {
        if share.cpus.is_some() && share.cores.is_some() {
            return Err(Error::Invalid("give `cpus` or `cores`, not both".into()));
        }
        if share.cpu_order.as_ref().is_some_and(CpuList::has_repeats) {
            return Err(Error::Invalid("`cpu_order` has a CPU twice".into()));
        }

        // Hosts of one part and node type have the same cores.
        let mut alike: BTreeMap<(usize, usize), Vec<NodeId>> = BTreeMap::new();
        for host in self.hosts_named.spend(hosts)?.hosts() {
            let (part, node) = cluster.locate(&host)?;
            match self.share_of.insert((part, node), self.shares.len()) {
                None => {
                    alike.entry((part, cluster.parts()[part].type_of(node))).or_default().push(node)
                }
                Some(earlier) if earlier < self.shares.len() => {
                    return Err(Error::Invalid(format!("{host} has an earlier share")));
                }
                Some(_) => {}
            }
        }
        for ((part, node_type), nodes) in alike {
            let inside = &cluster.node_types()[node_type];
            let host = || cluster.parts()[part].host_name(nodes[0]);
            self.count(inside.cpu_count() as usize)?;
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            }
            control.claim(BYTES_PER_CORE * u64::from(inside.core_count()))?;
            let cores = share
                .cores_in(inside)
                .map_err(|cause| Error::Invalid(format!("{} {cause}", host())))?;
            let known: usize =
                cores.iter().flatten().map(|&core| share.cpus_of(inside, core).count()).sum();
            let has_unknown = share.cpus.as_ref().is_some_and(|cpus| known < cpus.distinct_count());
            if has_unknown && self.warning.is_none() {
                self.warning = Some(format!(
                    "the machine's description of {} lacks some of the job's CPUs there",
                    host()
                ));
            }
            let gpus = share
                .gpus_in(inside)
                .map_err(|cause| Error::Invalid(format!("{} {cause}", host())))?;
            self.held_parts
                .entry(part)
                .or_default()
                .push((nodes, HeldPart { cores, tasks: share.tasks, gpus }));
        }
        self.shares.push(share);
        Ok(())
    }

    fn count(&mut self, cpus: usize) -> Result<(), Error> {
        self.cpus_seen += cpus;
        if self.cpus_seen > MAX_CPUS {
            return Err(Error::Invalid(format!(
                "one node of each share makes more than the limit of {MAX_CPUS} CPUs"
            )));
        }
        Ok(())
    }

    /// The cores that the job may use on a node of this type, in rising order.
    pub fn usable_cores(&self, place: Place, inside: &Node) -> Vec<CoreId> {
        let share = self.of(place);
        inside
            .open_cores()
            .filter(|&core| share.is_none_or(|own| own.holds(inside, core)))
            .collect()
    }

    pub fn warning(&self) -> Option<&String> {
        self.warning.as_ref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Place> {
        self.share_of.keys().copied()
    }

    pub(super) fn held_parts(&self, part: usize) -> Vec<(Vec<NodeId>, HeldPart)> {
        self.held_parts.get(&part).cloned().unwrap_or_default()
    }

    /// Those of a core's OS CPUs that the job holds. `inside` is the type of the node.
    pub(super) fn cpus(&self, place: Place, inside: &Node, core: CoreId) -> Vec<u32> {
        match self.of(place) {
            Some(share) => share.cpus_of(inside, core).collect(),
            None => inside.cpus(core, None).collect(),
        }
    }

    pub(super) fn has_cpu_order(&self, place: Place) -> bool {
        self.of(place).is_some_and(|share| share.cpu_order.is_some())
    }

    fn of(&self, place: Place) -> Option<&HostShare> {
        self.share_of.get(&place).map(|&number| &self.shares[number])
    }
}

impl HostShare {
    fn cpus_of<'a>(&'a self, inside: &'a Node, core: CoreId) -> impl Iterator<Item = u32> + 'a {
        let cpus = inside.cpus(core, self.cpu_order.as_ref());
        cpus.filter(|&cpu| self.cpus.as_ref().is_none_or(|held| held.contains(cpu)))
    }

    fn holds(&self, inside: &Node, core: CoreId) -> bool {
        self.cores.as_ref().is_none_or(|cores| cores.contains(core.0))
            && self.cpus_of(inside, core).next().is_some()
    }

    fn gpus_in(&self, inside: &Node) -> Result<Option<Vec<usize>>, String> {
        let Some(held) = &self.gpus else { return Ok(None) };
        let count = inside.devices().gpus().len();
        match held.highest().filter(|&gpu| gpu as usize >= count) {
            Some(gpu) => {
                Err(format!("has no GPU {gpu}; the machine gives it {}", counted(count, "GPU")))
            }
            None => Ok(Some((0..count).filter(|&gpu| held.contains(gpu as u32)).collect())),
        }
    }

    /// The cores that the job holds on a node of this type, or `None` for all.
    fn cores_in(&self, inside: &Node) -> Result<Option<Vec<CoreId>>, String> {
        let highest = self.cores.as_ref().and_then(CpuList::highest);
        if let Some(core) = highest.filter(|&core| core >= inside.core_count()) {
            return Err(format!(
                "has no core {core}; its cores are 0 to {}",
                inside.core_count() - 1
            ));
        }
        let is_held = |&core: &CoreId| self.holds(inside, core);
        let is_part = self.cpus.is_some() || self.cores.is_some() || self.cpu_order.is_some();
        Ok(is_part.then(|| (0..inside.core_count()).map(CoreId).filter(is_held).collect()))
    }
}
