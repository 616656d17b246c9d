//! A request's hosts, and what the job holds of each.

use std::collections::{BTreeMap, HashSet};

use rankwise_placement::{Hybrid, Job, lower_bounds};
use rankwise_proto::v1;
use rankwise_topology::hostlist::{Budget, Hostlist};
use rankwise_topology::{Allocation, Cluster, CoreId, Holding, Location, Node, NodeId, cpu_list};

use crate::{Error, Traffic, invalid};

/// The most CPU and core numbers in all the shares of a request.
const MOST_NUMBERS: usize = 1 << 26;

/// The most islands with room among which one is chosen.
const MOST_ISLANDS: usize = 64;

/// By part of the machine, the nodes in it. A part with none is left out.
pub(crate) type Nodes = BTreeMap<usize, Allocation>;

/// A part of the machine, and a job on it.
pub(crate) type JobOn<'a> = (usize, Job<'a>);

/// A share of hosts, with its lists read.
struct Share {
    cpus: Option<Vec<u32>>,
    cores: Option<Vec<u32>>,
    order: Option<Vec<u32>>,
}

pub(crate) struct Shares<'a> {
    cluster: &'a Cluster,
    shares: Vec<Share>,
    /// By part and node.
    share_of: BTreeMap<(usize, NodeId), usize>,
    holdings: BTreeMap<usize, Vec<(Vec<NodeId>, Holding)>>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Shares<'a> {
    pub(crate) fn new(cluster: &'a Cluster, given: &[v1::HostShare]) -> Result<Self, Error> {
        let (share_of, holdings) = Default::default();
        let mut all = Self { cluster, shares: Vec::new(), share_of, holdings, warnings: Vec::new() };
        let (mut budget, mut numbers) = (Budget::default(), 0);
        for (index, share) in given.iter().enumerate() {
            all.add(share, &mut budget, &mut numbers)
                .map_err(|cause| invalid(format!("allocation {index}: {cause}")))?;
            if numbers > MOST_NUMBERS {
                return Err(invalid(format!(
                    "the allocation lists more than the limit of {MOST_NUMBERS} CPUs and cores"
                )));
            }
        }
        Ok(all)
    }

    fn add(&mut self, given: &v1::HostShare, budget: &mut Budget, numbers: &mut usize) -> Result<(), Error> {
        let share = Share {
            cpus: given.cpus.as_deref().map(cpu_list::parse).transpose()?,
            cores: given.cores.as_deref().map(cpu_list::parse).transpose()?,
            order: given.cpu_order.as_deref().map(cpu_list::parse_in_order).transpose()?,
        };
        if share.cpus.is_some() && share.cores.is_some() {
            return Err(invalid("give `cpus` or `cores`, not both"));
        }
        if share.order.as_ref().is_some_and(|order| order.iter().collect::<HashSet<_>>().len() < order.len()) {
            return Err(invalid("`cpu_order` has a CPU twice"));
        }
        *numbers += [&share.cpus, &share.cores, &share.order].into_iter().flatten().map(Vec::len).sum::<usize>();
        // Hosts of one part and type have the same cores.
        let mut kinds: BTreeMap<(usize, usize), Vec<NodeId>> = BTreeMap::new();
        for host in budget.spend(Hostlist::parse(&given.hosts)?)?.hosts() {
            let (part, node) = self.cluster.locate(&host)?;
            match self.share_of.insert((part, node), self.shares.len()) {
                None => kinds.entry((part, self.cluster.parts()[part].type_of(node))).or_default().push(node),
                Some(earlier) if earlier < self.shares.len() => {
                    return Err(invalid(format!("{host} has an earlier share")));
                }
                Some(_) => {}
            }
        }
        for ((part, kind), nodes) in kinds {
            let (inside, host) = (&self.cluster.node_types()[kind], || self.cluster.parts()[part].host_name(nodes[0]));
            *numbers += inside.cpu_count() as usize;
            if *numbers > MOST_NUMBERS {
                break;
            }
            let cores = share.cores_in(inside).map_err(|cause| invalid(format!("{} {cause}", host())))?;
            let known = cores.iter().flatten().map(|&core| share.cpus_of(inside, core).len()).sum::<usize>();
            if self.warnings.is_empty() && share.cpus.as_ref().is_some_and(|cpus| known < cpus.len()) {
                self.warnings
                    .push(format!("the machine's description of {} lacks some of the job's CPUs there", host()));
            }
            self.holdings.entry(part).or_default().push((nodes, Holding { cores, tasks: given.tasks }));
        }
        self.shares.push(share);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    /// The hosts of the shares and of a hostlist, or with neither the whole machine.
    pub(crate) fn nodes(&self, hostlist: Option<&str>) -> Result<Nodes, Error> {
        let parts = self.cluster.parts();
        let mut listed = match hostlist {
            None if self.is_empty() => return Ok(parts.iter().map(Allocation::whole).enumerate().collect()),
            None => vec![Vec::new(); parts.len()],
            Some(hostlist) => self.cluster.nodes_of(&Hostlist::parse(hostlist)?)?,
        };
        self.share_of.keys().for_each(|&(part, node)| listed[part].push(node));
        let held = |(part, nodes): (usize, Vec<NodeId>)| {
            let holdings = self.holdings.get(&part).cloned().unwrap_or_default();
            (part, Allocation::of(&parts[part], nodes).with_holdings(holdings))
        };
        Ok(listed.into_iter().enumerate().filter(|(_, nodes)| !nodes.is_empty()).map(held).collect())
    }

    /// The OS CPUs of a rank.
    pub(crate) fn cpus(&self, (part, job): &JobOn, at: Location) -> Vec<u32> {
        let (inside, share) =
            (job.machine().node(at.node), self.share_of.get(&(*part, at.node)).map(|&at| &self.shares[at]));
        let of_core =
            |&core: &CoreId| share.map_or_else(|| inside.cpus(core, None), |share| share.cpus_of(inside, core));
        let mut cpus: Vec<u32> = job.cores_at(at).iter().flat_map(of_core).collect();
        cpus.sort_unstable();
        cpus
    }

    /// Whether a node's OS numbers are only assumed.
    pub(crate) fn is_guess(&self, part: usize, node: NodeId) -> bool {
        let is_ordered = self.share_of.get(&(part, node)).is_some_and(|&at| self.shares[at].order.is_some());
        !is_ordered && matches!(self.cluster.parts()[part].node(node).threads(), rankwise_topology::Threads::Each(_))
    }
}

impl Share {
    /// Those of a core's CPUs that the job holds.
    fn cpus_of(&self, inside: &Node, core: CoreId) -> Vec<u32> {
        let mut cpus = inside.cpus(core, self.order.as_deref());
        cpus.retain(|cpu| self.cpus.as_ref().is_none_or(|held| held.binary_search(cpu).is_ok()));
        cpus
    }

    /// `None` for all.
    fn cores_in(&self, inside: &Node) -> Result<Option<Vec<CoreId>>, String> {
        if let Some(core) = self.cores.iter().flatten().find(|&&core| core >= inside.core_count()) {
            return Err(format!("has no core {core}; its cores are 0 to {}", inside.core_count() - 1));
        }
        let is_held = |core: &CoreId| {
            self.cores.as_ref().is_none_or(|cores| cores.binary_search(&core.0).is_ok())
                && !self.cpus_of(inside, *core).is_empty()
        };
        let is_part = self.cpus.is_some() || self.cores.is_some() || self.order.is_some();
        Ok(is_part.then(|| (0..inside.core_count()).map(CoreId).filter(is_held).collect()))
    }
}

/// The job on the island where its lower bound is least, and the least bound on any other.
pub(crate) fn job<'a>(
    cluster: &'a Cluster,
    traffic: &'a Traffic,
    nodes: Nodes,
    hybrid: Hybrid,
) -> Result<(JobOn<'a>, Option<f64>), Error> {
    let (is_alone, ranks, mut roomiest, mut refusal) = (nodes.len() == 1, traffic.rank_count() as usize, None, None);
    let mut jobs: Vec<JobOn> = Vec::new();
    for (part, allocation) in nodes {
        let (machine, most) = (&cluster.parts()[part], MOST_ISLANDS - jobs.len());
        match (!is_alone).then(|| Job::rooms(machine, &allocation, hybrid).map(|rooms| rooms.iter().sum::<usize>())) {
            _ if most == 0 => break,
            Some(Ok(room)) if room < ranks => roomiest = roomiest.max(Some(room)),
            Some(Err(error)) => refusal = refusal.or(Some(error)),
            _ => jobs.extend(
                Job::on_islands(machine, traffic, allocation, hybrid, most)?.into_iter().map(|job| (part, job)),
            ),
        }
    }
    if jobs.len() < 2 {
        let refusal = roomiest.map(|roomiest| rankwise_placement::Error::NoIsland { ranks, roomiest }).or(refusal);
        return Ok((jobs.pop().ok_or_else(|| refusal.map_or(invalid("the job has no nodes"), Into::into))?, None));
    }
    let mut bounds: Vec<(f64, usize)> =
        lower_bounds(&jobs.iter().map(|(_, job)| job).collect::<Vec<_>>()).into_iter().zip(0..).collect();
    bounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok((jobs.swap_remove(bounds[0].1), Some(bounds[1].0)))
}
