//! The ranks and CPUs that a step has on each host: what a placement is asked for, and how its
//! answer is read.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use rankwise_api::{counted, cpu_list, hostlist};
use rankwise_proto::v1;

use crate::gpus::{GpuSettings, JobGpus};
use crate::node::report::NodeCpus;
use crate::plan::Ranks;
use crate::shares::{Share, grouped};

/// The CPUs that a job holds on one host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HeldCpus {
    /// Core by core, in logical order.
    pub(crate) cores: Vec<Vec<u32>>,
    /// All the host's CPUs, in the order in which a machine with no OS numbers counts them.
    pub(crate) order: Vec<u32>,
}

impl HeldCpus {
    /// Those among `usable`, where no scheduler says more. A machine that `counts_threads` has each
    /// in its order.
    pub(crate) fn of_node(node: &NodeCpus, usable: &[u32], counts_threads: bool) -> Self {
        let counted = if counts_threads { usize::MAX } else { 1 };
        let order =
            node.cores.iter().flat_map(|core| core.cpus.iter().take(counted)).copied().collect();
        let mut held =
            Self { cores: node.cores.iter().map(|core| core.cpus.clone()).collect(), order };
        held.retain(|cpu| usable.contains(&cpu));
        held
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        self.cores.iter_mut().for_each(|core| core.retain(|&cpu| keep(cpu)));
        self.cores.retain(|core| !core.is_empty());
    }

    /// All of them in runs of nearly equal length, of whole cores if there are enough.
    fn divided(&self, ranks: usize) -> Vec<Vec<u32>> {
        let threads: Vec<Vec<u32>> = self.cores.iter().flatten().map(|&cpu| vec![cpu]).collect();
        let units = if ranks <= self.cores.len() { &self.cores } else { &threads };
        (0..ranks)
            .map(|rank| {
                units[rank * units.len() / ranks..(rank + 1) * units.len() / ranks].concat()
            })
            .collect()
    }
}

/// How much of a node each rank gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Cores(u32),
    /// As Slurm's `--cpus-per-task` counts.
    Cpus(u32),
    /// The ranks on a host share all the CPUs that the job holds there.
    EvenShare,
}

/// The CPUs that the launcher binds ranks to, of its own accord.
pub(crate) struct Bindings {
    /// By host, a list for each of its ranks.
    pub(crate) cpus: BTreeMap<String, Vec<String>>,
    /// Whether the lists go to a host's ranks in turn, and not in the order of their places.
    pub(crate) in_rank_order: bool,
}

pub(crate) struct Allocation {
    /// By host.
    ranks: BTreeMap<String, u32>,
    /// By host. Absent if the launcher is to bind the ranks.
    cpus: Option<BTreeMap<String, HeldCpus>>,
    gpus: Option<JobGpus>,
    /// In place of `cpus`.
    bindings: Option<Bindings>,
    width: Width,
}

impl Allocation {
    /// `hosts` is by rank.
    pub(crate) fn new(hosts: &[String], width: Width) -> Self {
        let mut ranks = BTreeMap::new();
        for host in hosts {
            *ranks.entry(host.clone()).or_default() += 1;
        }
        Self { ranks, cpus: None, gpus: None, bindings: None, width }
    }

    pub(crate) fn host_count(&self) -> usize {
        self.ranks.len()
    }

    pub(crate) fn binds(&self) -> bool {
        self.cpus.is_some() || self.bindings.as_ref().is_some_and(|own| !own.in_rank_order)
    }

    /// Has the ranks placed by their GPUs. `held` is as in [`JobGpus`].
    pub(crate) fn use_gpus(
        &mut self,
        held: BTreeMap<String, Vec<u32>>,
        settings: GpuSettings,
    ) -> Result<()> {
        self.gpus = Some(JobGpus::new(held, &self.ranks, settings)?);
        Ok(())
    }

    pub(crate) fn keep(&mut self, bindings: Bindings) {
        self.bindings = Some(bindings);
    }

    /// Has the ranks bound within these CPUs. Fails if there are too few.
    pub(crate) fn bind_to(&mut self, cpus: BTreeMap<String, HeldCpus>) -> Result<()> {
        for (host, &ranks) in &self.ranks {
            let count = cpus.get(host).map_or(0, |held| held.cores.iter().map(Vec::len).sum());
            ensure!(
                ranks as usize <= count,
                "{host} has {ranks} ranks on {}",
                counted(count, "CPU")
            );
        }
        self.cpus = Some(cpus);
        Ok(())
    }

    /// The fields of a request that describe it.
    ///
    /// Even shares may differ in size, which the mapper's ranks cannot. So it is given the first
    /// CPU of each. With GPUs, it is the mapper that chooses where each share starts.
    pub(crate) fn request(&self) -> v1::PlaceRequest {
        let share = |(host, &ranks): (&String, &u32)| {
            let gpus = self.gpus.as_ref().and_then(|gpus| gpus.of_host(host));
            let mut share = Share { tasks: Some(ranks), gpus, ..Default::default() };
            if let Some(held) = self.cpus.as_ref().map(|cpus| &cpus[host]) {
                let mut cpus = match self.width {
                    Width::EvenShare if self.gpus.is_none() => {
                        held.divided(ranks as usize).iter().map(|own| own[0]).collect()
                    }
                    _ => held.cores.concat(),
                };
                cpus.sort_unstable();
                share.cpus = Some(cpu_list::write(&cpus));
                share.cpu_order = Some(cpu_list::write(&held.order));
            }
            (host.clone(), share)
        };
        let mut request = v1::PlaceRequest {
            allocation: grouped(self.ranks.iter().map(share)),
            rank_count: Some(self.ranks.values().sum()),
            gpus_per_rank: Some(0),
            ..Default::default()
        };
        self.gpus.iter().for_each(|gpus| gpus.add_to(&mut request));
        match self.width {
            Width::Cores(cores) => request.cores_per_rank = Some(cores),
            Width::Cpus(cpus) => request.cpus_per_rank = Some(cpus),
            Width::EvenShare => {}
        }
        request
    }

    /// Reads the answer to that request.
    pub(crate) fn ranks_of(&self, placement: &v1::Placement) -> Result<Ranks> {
        let placed = placement.hosts.len();
        let tasks = self.ranks.values().sum::<u32>() as usize;
        let in_traffic = counted(placed, "rank");
        let in_job = counted(tasks, "task");
        ensure!(placed == tasks, "the traffic has {in_traffic}, but the job has {in_job}");
        let cpus = match (&self.cpus, self.width) {
            (None, _) => Vec::new(),
            (Some(held), Width::EvenShare) if self.gpus.is_some() => {
                up_to_next_rank(held, placement)?
            }
            (Some(held), Width::EvenShare) => self.even_shares(held, placement)?,
            (Some(_), _) => placement.cpus.clone(),
        };
        let mut ranks = Ranks {
            hosts: placement.hosts.clone(),
            cores: placement.cores.clone(),
            cpus,
            devices: placement.devices.clone(),
            gpu_order: self.gpus.as_ref().map(|gpus| gpus.settings.order).unwrap_or_default(),
        };
        if let Some(Bindings { cpus, in_rank_order }) = &self.bindings {
            if *in_rank_order {
                ranks.cores = ranks.cores_in_rank_order(&ranks.hosts);
            }
            let own = |(host, place): (&String, usize)| cpus.get(host)?.get(place).cloned();
            let dealt: Option<_> = ranks.hosts.iter().zip(ranks.places()).map(own).collect();
            ranks.cpus = dealt.context("a host has more ranks than the launcher bound there")?;
        }
        Ok(ranks)
    }

    /// The machine may give a host a domain that the launcher does not, or the other way round.
    pub(crate) fn with_own_names(&self, mut placement: v1::Placement) -> Result<v1::Placement> {
        let own: BTreeMap<&str, &String> =
            self.ranks.keys().map(|host| (hostlist::short_name(host), host)).collect();
        for host in placement.hosts.iter_mut().filter(|host| !self.ranks.contains_key(*host)) {
            let found = own.get(hostlist::short_name(host));
            *host = found.with_context(|| format!("the job has no host {host}"))?.to_string();
        }
        Ok(placement)
    }

    /// By rank, the share whose first CPU it was placed on.
    fn even_shares(
        &self,
        held: &BTreeMap<String, HeldCpus>,
        placement: &v1::Placement,
    ) -> Result<Vec<String>> {
        let mut shares = BTreeMap::new();
        for (host, &ranks) in &self.ranks {
            for mut share in held[host].divided(ranks as usize) {
                let first = share[0].to_string();
                share.sort_unstable();
                shares.insert((host, first), cpu_list::write(&share));
            }
        }
        let share = |(host, first): (&String, &String)| {
            shares
                .get(&(host, first.clone()))
                .cloned()
                .with_context(|| format!("no rank has CPU {first} of {host}"))
        };
        placement.hosts.iter().zip(&placement.cpus).map(share).collect()
    }
}

/// By rank, the CPUs from those that it was placed on to those of the next rank. The first rank of a
/// host also has any before it.
fn up_to_next_rank(
    held: &BTreeMap<String, HeldCpus>,
    placement: &v1::Placement,
) -> Result<Vec<String>> {
    let mut rank_on = HashMap::new();
    for (rank, (host, cpus)) in placement.hosts.iter().zip(&placement.cpus).enumerate() {
        rank_on.extend(cpu_list::parse(cpus)?.into_iter().map(|cpu| ((host, cpu), rank)));
    }
    let mut shares = vec![Vec::new(); placement.hosts.len()];
    for (host, held) in held {
        let cpus = held.cores.concat();
        let Some(mut rank) = cpus.iter().find_map(|&cpu| rank_on.get(&(host, cpu))) else {
            continue;
        };
        for cpu in cpus {
            rank = rank_on.get(&(host, cpu)).unwrap_or(rank);
            shares[*rank].push(cpu);
        }
    }
    ensure!(shares.iter().all(|share| !share.is_empty()), "a rank is on none of the job's CPUs");
    shares.iter_mut().for_each(|share| share.sort_unstable());
    Ok(shares.iter().map(|share| cpu_list::write(share)).collect())
}

#[cfg(test)]
mod tests {
    use rankwise_api::{Control, DescribedMachine};

    use super::*;

    /// The CPUs of a ring's ranks on a node of two sockets, each of three cores with two threads,
    /// in sorted order.
    fn bound(ranks: usize, width: Width, held: &str) -> String {
        let levels = r#"[{"name": "socket", "count": 2, "cost": 2}, {"name": "core", "count": 3, "cost": 1}]"#;
        let machine = format!(
            r#"{{"network": {{"tree": {{"levels": [{{"name": "node", "count": 2, "cost": 9}}]}}}},
                "node": {{"levels": {levels}, "threads_per_core": 2}}}}"#
        );
        let (machine, _) = DescribedMachine::read(machine.as_bytes(), "", "").unwrap();
        let cores: Vec<Vec<u32>> = (0..6).map(|core| vec![core, core + 6]).collect();
        let mut cpus = HeldCpus { order: cores.concat(), cores };
        cpus.retain(|cpu| cpu_list::parse(held).unwrap().contains(&cpu));
        let mut allocation = Allocation::new(&vec!["n1".into(); ranks], width);
        if let Err(error) = allocation.bind_to([("n1".into(), cpus)].into()) {
            return error.to_string();
        }
        let control = Control::default();
        let mut traffic = rankwise_api::JobTraffic::Pattern(format!("ring:{ranks}"));
        let request = v1::PlaceRequest { by_thread: ranks > 6, ..allocation.request() };
        let placement =
            rankwise_api::place(machine.cluster(), &mut traffic, &request, &control).unwrap();
        let mut cpus = allocation.ranks_of(&placement).unwrap().cpus;
        cpus.sort_by_key(|own| cpu_list::parse(own).unwrap());
        cpus.join(" ")
    }

    #[test]
    fn ranks_share_all_the_cpus_unless_their_width_is_given() {
        for (ranks, width, held, expected) in [
            (1, Width::EvenShare, "0-11", "0-11"),
            (2, Width::EvenShare, "0-11", "0-2,6-8 3-5,9-11"),
            (4, Width::EvenShare, "0-11", "0,6 1-2,7-8 3,9 4-5,10-11"),
            (2, Width::EvenShare, "1,2,5", "1 2,5"),
            (8, Width::EvenShare, "0-11", "0 1,6 2,8 3 4,9 5,11 7 10"),
            (2, Width::Cpus(2), "0-3", "0-1 2-3"),
            (3, Width::EvenShare, "0-1", "n1 has 3 ranks on 2 CPUs"),
        ] {
            assert_eq!(bound(ranks, width, held), expected);
        }
    }
}
