//! Open MPI's rankfile, whose slots and relative hosts become hosts and cores for a job.

use std::ops::Range;

use rankwise_formats::Text;
use rankwise_formats::rankfile::{self, Host, Notes, Numbering, Rank, Run};
use rankwise_proto::v1;
use rankwise_topology::{CoreId, Node, cpu_list};

use crate::{Cluster, Control, Error, counted, invalid, job};

pub struct Rankfile {
    ranks: Vec<Rank>,
    notes: Notes,
    /// Whether its numbers count only the cores that the job may use.
    confined: bool,
}

impl Rankfile {
    /// `confined` is the numbering that the user has named, if any.
    pub(super) fn read(text: Text, confined: Option<bool>) -> Result<Self, Error> {
        let (ranks, notes) = rankfile::read(text)?;
        let noted = notes.numbering.map(|numbering| numbering != Numbering::WholeNode);
        if let Some((named, _)) = confined.zip(noted).filter(|(named, noted)| named != noted) {
            let format = if named { "rankfile" } else { "rankfile-unconfined" };
            return Err(invalid(format!(
                "the file's comment on its slots says that it is no {format}"
            )));
        }
        Ok(Self { ranks, notes, confined: confined.or(noted).unwrap_or(true) })
    }

    /// Whether the file says that its slots are hardware threads.
    pub fn counts_threads(&self) -> bool {
        self.notes.by_thread
    }

    /// `cluster` counts cores as the file does. `job_hosts` are in the order in which `+n0`, `+n1`,
    /// ... count them. Also gives a note if the ranks differ in their cores.
    ///
    /// Each rank is at its first core, and as wide as the narrowest rank's first run of cores.
    pub fn to_request(
        &self,
        cluster: &Cluster,
        allocation: &[v1::HostShare],
        job_hosts: &[String],
    ) -> Result<(v1::ScoreRequest, Option<String>), Error> {
        let holds_parts = allocation.iter().any(|own| own.cpus.is_some() || own.cores.is_some());
        if self.notes.numbering == Some(Numbering::HeldCores) && !holds_parts {
            return Err(invalid(
                "the rankfile counts only the cores that its job holds; give the --cpus or \
                 --cores that `place` was given",
            ));
        }
        let hosts = self.hosts(job_hosts)?;
        let slots = self.slots(cluster, allocation, &hosts)?;
        let width = slots.iter().map(|slot| slot[0].len()).min().expect("a file has a rank");
        let note = slots.iter().any(|slot| slot.len() > 1 || slot[0].len() > width).then(|| {
            format!(
                "each rank counts at its first core, and the default order and the bound are \
                 for ranks of {}",
                counted(width, "core")
            )
        });
        let request = v1::ScoreRequest {
            hosts,
            cores: slots.iter().map(|slot| slot[0].start).collect(),
            cores_per_rank: Some(width as u32),
            confined: true,
            by_thread: self.notes.by_thread,
            ..Default::default()
        };
        Ok((request, note))
    }

    fn hosts(&self, job_hosts: &[String]) -> Result<Vec<String>, Error> {
        let name = |(rank, own): (usize, &Rank)| match &own.host {
            Host::Named(name) => Ok(name.clone()),
            Host::Relative(number) => job_hosts.get(*number).cloned().ok_or_else(|| {
                let cause = match job_hosts.len() {
                    0 => "which counts the job's nodes; give --nodes or --hostfile".into(),
                    count => format!("but the job has {}", counted(count, "node")),
                };
                invalid(format!("rank {rank} is on +n{number}, {cause}"))
            }),
        };
        self.ranks.iter().enumerate().map(name).collect()
    }

    /// By rank, its runs of cores in rising order, counted among those that the job may use.
    fn slots(
        &self,
        cluster: &Cluster,
        allocation: &[v1::HostShare],
        hosts: &[String],
    ) -> Result<Vec<Vec<Range<u32>>>, Error> {
        let shares = job::shares(cluster, allocation, &Control::default())?;
        let mut by_node = Vec::with_capacity(hosts.len());
        for (rank, host) in hosts.iter().enumerate() {
            let place = cluster.locate(host);
            by_node.push((place.map_err(|cause| invalid(format!("rank {rank}: {cause}")))?, rank));
        }
        by_node.sort_unstable();
        let mut slots = vec![Vec::new(); hosts.len()];
        for on_node in by_node.chunk_by(|a, b| a.0 == b.0) {
            let ((part, node), first_rank) = on_node[0];
            let inside = cluster.parts()[part].node(node);
            let usable = shares.usable_cores((part, node), inside);
            let view = NodeView::new(&hosts[first_rank], inside, usable, self.confined);
            let mut taken = Vec::new();
            for &(_, rank) in on_node {
                slots[rank] = view
                    .cores(&self.ranks[rank].slot)
                    .map_err(|cause| invalid(format!("rank {rank} {cause}")))?;
                taken.extend(slots[rank].iter().map(|run| (run.start, run.end, rank)));
            }
            taken.sort_unstable();
            if let Some([(.., first), (core, _, second)]) =
                taken.windows(2).find(|pair| pair[1].0 < pair[0].1)
            {
                return Err(invalid(format!(
                    "ranks {first} and {second} share core {} of {}",
                    view.number_in_file(*core),
                    view.host
                )));
            }
        }
        Ok(slots)
    }
}

/// A node as Open MPI sees it: without the cores that it does not count, and without a socket that
/// has only such cores.
struct NodeView<'a> {
    host: &'a str,
    /// The cores that the file counts, and those that the job may use.
    counted: Vec<CoreId>,
    usable: Vec<CoreId>,
    has_threads: bool,
    /// For each socket, its part of `counted`.
    sockets: Vec<Range<u32>>,
}

impl<'a> NodeView<'a> {
    fn new(host: &'a str, inside: &Node, usable: Vec<CoreId>, confined: bool) -> Self {
        let all = || (0..inside.core_count()).map(CoreId).collect();
        let counted: Vec<CoreId> = if confined { usable.clone() } else { all() };
        let is_socket =
            |name: &str| ["socket", "package"].iter().any(|word| name.eq_ignore_ascii_case(word));
        let level = inside.levels().iter().position(|level| is_socket(&level.name));
        let socket_of = |core: &CoreId| level.map(|level| inside.member(level, *core));
        let mut core_count = 0;
        let mut sockets = Vec::new();
        for socket in counted.chunk_by(|a, b| socket_of(a) == socket_of(b)) {
            sockets.push(core_count..core_count + socket.len() as u32);
            core_count += socket.len() as u32;
        }
        let has_threads = inside.cpu_count() > inside.core_count();
        Self { host, counted, usable, has_threads, sockets }
    }

    fn number_in_file(&self, among_usable: u32) -> usize {
        self.counted.partition_point(|&core| core < self.usable[among_usable as usize])
    }

    fn cores(&self, slot: &[Run]) -> Result<Vec<Range<u32>>, String> {
        let host = self.host;
        let mut runs = Vec::new();
        for Run { sockets, cores } in slot {
            let Some(sockets) = sockets else {
                runs.push(self.within(0..self.counted.len() as u32, cores.as_ref(), host)?);
                continue;
            };
            for number in sockets.clone() {
                let socket = self.sockets.get(number as usize).ok_or_else(|| {
                    let known = counted(self.sockets.len(), "socket");
                    format!("uses socket {number}, but the machine gives the job {known} of {host}")
                })?;
                let name = format!("socket {number} of {host}");
                runs.push(self.within(socket.clone(), cores.as_ref(), &name)?);
            }
        }
        Ok(cpu_list::joined(runs))
    }

    /// `cores` count from the start of `whole`, which is called `name`. The result counts the usable
    /// cores.
    fn within(
        &self,
        whole: Range<u32>,
        cores: Option<&Range<u32>>,
        name: &str,
    ) -> Result<Range<u32>, String> {
        let count = whole.len();
        let named = cores.cloned().unwrap_or(0..count.max(1) as u32);
        if named.end as usize > count {
            let known = counted(count, "core");
            let mut cause =
                format!("uses core {}, but the job has {known} of {name}", named.end - 1);
            if self.has_threads {
                cause += "; if the numbers are those of hardware threads, give --by-thread";
            }
            return Err(cause);
        }
        let [first, last] = [named.start, named.end - 1]
            .map(|number| self.counted[(whole.start + number) as usize]);
        let start = self.usable.partition_point(|&core| core < first) as u32;
        let end = self.usable.partition_point(|&core| core <= last) as u32;
        if start == end || cores.is_some_and(|cores| cores.len() > (start..end).len()) {
            return Err(format!("at core {} of {name} is not on the job's cores", named.start));
        }
        Ok(start..end)
    }
}
