//! A placement as the files that a launcher reads.

use std::collections::BTreeSet;

use rankwise_formats::launchers::{self, Slots};
use rankwise_formats::rankfile::{self, Notes, Numbering};
use rankwise_placement::{Job, JobCluster, ResolvedJob};
use rankwise_proto::v1;
use rankwise_topology::{CoreId, Location, Machine, NodeId, cpu_list, hostlist};

use crate::choice::choose;
use crate::{Error, binding, invalid};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Launcher {
    /// With cores counted among the job's own, as Open MPI does in a cgroup, or else among the
    /// node's.
    Rankfile {
        confined: bool,
    },
    Slurm,
    Hydra,
    Cray,
    BlueGene,
    Fujitsu,
    Torchrun,
}

const LAUNCHERS: [(&str, Launcher); 8] = [
    ("rankfile", Launcher::Rankfile { confined: true }),
    ("rankfile-unconfined", Launcher::Rankfile { confined: false }),
    ("slurm", Launcher::Slurm),
    ("hydra", Launcher::Hydra),
    ("cray", Launcher::Cray),
    ("bgq", Launcher::BlueGene),
    ("vcoord", Launcher::Fujitsu),
    ("torchrun", Launcher::Torchrun),
];

impl Launcher {
    /// `None` for an empty name.
    pub(crate) fn named(name: &str) -> Result<Option<Self>, Error> {
        choose("launcher", name, &LAUNCHERS)
    }

    /// Fails if its file cannot name the machine's nodes.
    pub(crate) fn check(self, machine: &Machine) -> Result<(), Error> {
        let dimensions =
            machine.network().geometry().torus().map_or(1, |torus| torus.dimensions().len());
        match self {
            Self::BlueGene if dimensions != 5 => {
                Err(invalid("a Blue Gene/Q map file needs a torus of five dimensions"))
            }
            Self::Fujitsu if dimensions > 3 => {
                Err(invalid("a vcoordfile has at most three dimensions, and the torus has more"))
            }
            _ => Ok(()),
        }
    }

    /// Why this launcher cannot start a placement, if it cannot.
    pub(crate) fn refusal(self, job: &Job, at: &[Location]) -> Option<String> {
        if self == Self::Torchrun {
            let blocks = at.chunk_by(|a, b| a.node == b.node).count();
            let nodes: BTreeSet<NodeId> = at.iter().map(|at| at.node).collect();
            return (blocks > nodes.len())
                .then(|| "torchrun gives each node consecutive ranks".into());
        }
        if self != Self::Hydra {
            return None;
        }
        let hosts: Vec<String> = at.iter().map(|at| job.machine().host_name(at.node)).collect();
        let fault = Slots::new(&hosts, &vec![0; at.len()]).rankmap().err()?;
        Some(format!("Hydra cannot start the full placement, as {fault}"))
    }

    /// Those that are of use for a job, by name. Coordinates are left out where there is no torus.
    pub(crate) fn all_for(job: &Job) -> impl Iterator<Item = (&'static str, Self)> {
        let is_torus = job.machine().network().geometry().torus().is_some();
        LAUNCHERS.into_iter().filter(move |&(_, own)| {
            own.check(job.machine()).is_ok()
                && (is_torus || own != Self::Fujitsu)
                && (job.has_gpus() || own != Self::Torchrun)
        })
    }

    /// One for each of its files. The first has no name.
    pub(crate) fn parts(self) -> &'static [&'static str] {
        match self {
            Self::Slurm => &["", "cpus"],
            Self::Hydra => &["", "rankmap"],
            _ => &[""],
        }
    }

    /// What to know before launching with its files.
    pub(crate) fn warnings(
        self,
        resolved: &ResolvedJob,
        at: &[Location],
        reply: &v1::Placement,
    ) -> Vec<String> {
        let slots = || Slots::new(&reply.hosts, &reply.cores);
        let mut warnings = Vec::new();
        if matches!(self, Self::Slurm | Self::Hydra)
            && at.iter().any(|at| resolved.guesses_cpus(at.node))
        {
            warnings.push(
                "the machine gives no OS numbers, so CPUs are taken to be numbered core \
                by core; a node's hwloc XML would say"
                    .into(),
            );
        }
        if !reply.devices.is_empty() && !matches!(self, Self::Slurm | Self::Torchrun) {
            warnings.push(
                "this format names no GPUs; `rankwise run` and the format `slurm` give each rank its own"
                    .into(),
            );
        }
        match self {
            Self::Hydra if !slots().host_numbers().is_sorted() => warnings.push(
                "only MPICH 5 follows -rankmap; under MPICH 4, start the job with `rankwise run`"
                    .into(),
            ),
            Self::Cray => {
                let slots = slots();
                let ranks = match slots.ranks_per_host() {
                    Some(each) if at.len().is_multiple_of(each) => format!("{each} ranks on each"),
                    Some(each) => {
                        format!("{each} ranks on each, but {} on the last", at.len() % each)
                    }
                    None => {
                        "unequal numbers of ranks, which the launch must match line by line".into()
                    }
                };
                warnings.push(format!(
                    "the file names no hosts: launch on {} with {ranks}",
                    slots.hostlist()
                ));
            }
            Self::BlueGene if !resolved.held_nodes.is_whole() => {
                let machine = resolved.job.machine();
                let mut hosts: Vec<String> =
                    resolved.held_nodes.nodes().map(|node| machine.host_name(node)).collect();
                hostlist::sort(&mut hosts);
                warnings.push(format!(
                    "the file names no hosts: its coordinates count from the corner of the box round {}",
                    hostlist::write(&hosts)
                ));
            }
            Self::Fujitsu => {
                let coordinates = coordinates(resolved, at);
                let extent = |d: usize| {
                    coordinates.iter().map(|own| own[d] + 1).max().unwrap_or(1).to_string()
                };
                let shape: Vec<String> = (0..coordinates[0].len()).map(extent).collect();
                warnings.push(format!(
                    "the file names no hosts: it is for a job of node={}, in the machine's order \
                     of dimensions",
                    shape.join("x")
                ));
            }
            _ => {}
        }
        warnings
    }

    /// The files for a reply that has its hosts and cores.
    pub(crate) fn files(
        self,
        resolved: &ResolvedJob,
        at: &[Location],
        reply: &v1::Placement,
    ) -> Result<Vec<v1::LaunchFile>, Error> {
        let hosts = &reply.hosts;
        let slots = || Slots::new(hosts, &reply.cores);
        let cpus = || at.iter().map(|&at| resolved.cpus(at)).collect::<Vec<_>>();
        let files = match self {
            Self::Rankfile { confined } => {
                vec![("rankfile", write_rankfile(resolved, at, hosts, confined))]
            }
            Self::Slurm => {
                let line = |(rank, cpus): (usize, &Vec<u32>)| {
                    binding::write(&cpu_list::write(cpus), reply.devices.get(rank)) + "\n"
                };
                let lines = cpus().iter().enumerate().map(line).collect();
                vec![("hosts", launchers::host_file(hosts)), ("cpus", lines)]
            }
            Self::Torchrun => {
                if let Some(cause) = self.refusal(&resolved.job, at) {
                    return Err(invalid(format!("{cause}; place the job again for `torchrun`")));
                }
                let gpus =
                    |rank: usize| reply.devices.get(rank).map_or(&[][..], |own| &own.gpu_numbers);
                vec![("nodes", launchers::torchrun_nodes(hosts, gpus))]
            }
            Self::Hydra => {
                let slots = slots();
                let rankmap = slots.rankmap().map_err(|fault| {
                    invalid(format!(
                        "Hydra cannot start this placement, as {fault}; place the job \
                        again for `hydra`"
                    ))
                })?;
                vec![
                    ("machinefile", slots.machine_file(Some(&cpus()))),
                    ("rankmap", rankmap + "\n"),
                ]
            }
            Self::Cray => vec![("MPICH_RANK_ORDER", slots().rank_order())],
            Self::BlueGene => {
                vec![("map", launchers::bgq_map(&coordinates(resolved, at), &slots().places()))]
            }
            Self::Fujitsu => vec![("vcoordfile", launchers::vcoord(&coordinates(resolved, at)))],
        };
        let files =
            files.into_iter().map(|(name, content)| v1::LaunchFile { name: name.into(), content });
        Ok(files.collect())
    }
}

fn write_rankfile(
    resolved: &ResolvedJob,
    at: &[Location],
    hosts: &[String],
    confined: bool,
) -> String {
    let job = &resolved.job;
    let by_thread = matches!(resolved.spec.cluster, JobCluster::ByThread(_));
    let among_usable =
        |node: NodeId, core| job.usable_cores(node).partition_point(|&other| other < core) as u32;
    let cores = |&at: &Location| {
        let number = |&core: &CoreId| if confined { among_usable(at.node, core) } else { core.0 };
        job.cores_at(at).iter().map(number).collect()
    };
    // Unless a comment says otherwise, `score` counts the cores that are not reserved, or those of
    // the allocation.
    let numbering = if confined {
        let holds_part = |node| {
            let inside = job.machine().node(node);
            job.usable_cores(node).len() + inside.reserved().len() < inside.core_count() as usize
        };
        at.iter().any(|at| holds_part(at.node)).then_some(Numbering::HeldCores)
    } else {
        at.iter()
            .any(|at| among_usable(at.node, at.core) != at.core.0)
            .then_some(Numbering::WholeNode)
    };
    rankfile::write(hosts.iter().zip(at.iter().map(cores)), Notes { numbering, by_thread })
}

/// Within the box round the allocation on a torus, and otherwise the node's place in the
/// allocation.
fn coordinates(resolved: &ResolvedJob, at: &[Location]) -> Vec<Vec<u32>> {
    let allocation = &resolved.held_nodes;
    let Some(torus) = resolved.job.machine().network().geometry().torus() else {
        return at
            .iter()
            .map(|at| Vec::from_iter(allocation.position(at.node).map(|place| place as u32)))
            .collect();
    };
    let nodes: Vec<NodeId> =
        if allocation.is_whole() { vec![NodeId(0)] } else { allocation.nodes().collect() };
    let origins: Vec<u32> =
        (0..torus.dimensions().len()).map(|index| torus.origin(&nodes, index)).collect();
    let within = |at: &Location| {
        let from_origin = |(index, origin): (usize, &u32)| {
            let extent = torus.dimensions()[index].extent;
            (torus.coordinate(at.node, index) + extent - origin) % extent
        };
        origins.iter().enumerate().map(from_origin).collect()
    };
    at.iter().map(within).collect()
}
