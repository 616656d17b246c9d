//! What is shown and downloaded of a placement after the fact.

use rankwise_placement::{
    GivenPlacement, NodeChoice, Placement, ResolvedJob, TrafficBuilder, flows,
};
use rankwise_proto::v1;

use crate::job::{JobFields, JobRequest, free_nodes};
use crate::launch::Launcher;
use crate::network::{DEFAULT_LISTED_LINKS, loads_of};
use crate::{Cluster, Control, Error, Traffic, invalid, memory_estimates, write_tsv};

const MAX_GROUPS: usize = 128;
const MAX_OUTLINED: usize = 64;

/// A request and its reply, on the machine that they were for.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a v1::PlaceRequest,
    pub reply: &'a v1::Placement,
}

impl Placed<'_> {
    fn with_job<T>(
        self,
        traffic: &Traffic,
        control: &Control,
        work: impl FnOnce(&ResolvedJob, &Placement) -> Result<T, Error>,
    ) -> Result<T, Error> {
        memory_estimates::scoring(traffic, control)?;
        let Self { cluster, request, reply } = self;
        // The reply has what was decided, so nothing is selected again.
        let cores_per_rank = Some(reply.cores_per_rank);
        let fields =
            JobFields { select: None, cores_per_rank, cpus_per_rank: None, ..request.job() };
        let selected = reply.selection.as_ref().map(|selection| selection.hostlist.as_str());
        let mut spec =
            JobFields { nodes: selected.or(fields.nodes), ..fields }.to_spec(cluster, control)?;
        if selected.is_some() {
            spec.nodes = NodeChoice::Listed(free_nodes(
                &spec.cluster,
                &spec.shares,
                selected,
                None,
                control,
            )?);
        }
        let given = GivenPlacement { hosts: &reply.hosts, cores: &reply.cores, confined: false };
        let (resolved, placement) = spec.resolve_placed(traffic, &given, control)?;
        work(&resolved, &placement)
    }

    pub fn picture(
        self,
        traffic: &Traffic,
        control: &Control,
    ) -> Result<v1::TrafficPicture, Error> {
        self.with_job(traffic, control, |ResolvedJob { job, .. }, placement| {
            let groups = (traffic.rank_count() as usize).min(MAX_GROUPS);
            let default = job.default_order();
            let links = memory_estimates::routing(job.machine(), traffic, control).and_then(|()| {
                loads_of(
                    job.machine(),
                    &[flows(job, placement), flows(job, &default)],
                    DEFAULT_LISTED_LINKS,
                    control,
                )
            });
            Ok(v1::TrafficPicture {
                groups: groups as u32,
                default_bytes: between_groups(traffic, &default, groups),
                placed_bytes: between_groups(traffic, placement, groups),
                default_node_ranks: node_ranks(&default),
                placed_node_ranks: node_ranks(placement),
                shares: self.reply.shares.clone(),
                links_note: links.as_ref().err().map(Error::to_string).unwrap_or_default(),
                links: links.ok(),
                files: ["tsv/".into()]
                    .into_iter()
                    .chain(Launcher::files_for(job, placement.locations()))
                    .collect(),
            })
        })
    }

    /// An empty `part` is a format's first file.
    pub fn file(self, format: &str, part: &str, control: &Control) -> Result<Vec<u8>, Error> {
        let no_part = || invalid(format!("the format has no part {}", crate::quoted(part)));
        if format.is_empty() || format.eq_ignore_ascii_case("tsv") {
            let mut table = Vec::new();
            write_tsv(self.reply, &mut table)
                .map_err(|error| Error::Internal(error.to_string()))?;
            return part.is_empty().then_some(table).ok_or_else(no_part);
        }
        // No file depends on the traffic.
        let silent = TrafficBuilder::new(true).build(self.reply.hosts.len() as u32)?;
        let launcher = Launcher::named(format)?.expect("the format is not empty");
        self.with_job(&silent, control, |resolved, placement| {
            launcher.check(resolved.job.machine())?;
            let (files, _) = launcher.files(resolved, placement.locations(), self.reply)?;
            let wanted = files.into_iter().find(|file| part.is_empty() || file.name == part);
            wanted.map(|file| file.content.into()).ok_or_else(no_part)
        })
    }
}

fn node_ranks(placement: &Placement) -> Vec<u32> {
    let mut counts = std::collections::BTreeMap::new();
    for at in placement.locations() {
        *counts.entry(at.node).or_default() += 1;
        if counts.len() > MAX_OUTLINED {
            return Vec::new();
        }
    }
    counts.into_values().collect()
}

fn between_groups(traffic: &Traffic, placement: &Placement, groups: usize) -> Vec<f64> {
    let at = placement.locations();
    let mut ranks: Vec<u32> = (0..at.len() as u32).collect();
    ranks.sort_unstable_by_key(|&rank| (at[rank as usize].node, at[rank as usize].core));
    let mut group_of = vec![0; at.len()];
    for (position, rank) in ranks.into_iter().enumerate() {
        group_of[rank as usize] = (position * groups / at.len()) as u8;
    }
    let mut cells = vec![0.0; groups * groups];
    for (src, dst, bytes) in traffic.entries() {
        let row = usize::from(group_of[src.0 as usize]);
        let column = usize::from(group_of[dst.0 as usize]);
        cells[row * groups + column] += bytes;
        if traffic.is_symmetric() {
            cells[column * groups + row] += bytes;
        }
    }
    cells
}

/// Without the id, the time and the caller, which are the daemon's to add.
pub fn summarise(request: &v1::PlaceRequest, reply: &v1::Placement) -> v1::PlacementSummary {
    v1::PlacementSummary {
        machine: if request.inline_machine.is_some() {
            rankwise_proto::INLINE_MACHINE.into()
        } else {
            request.machine.clone()
        },
        machine_version: reply.machine_version,
        traffic: match reply.traffic_version {
            0 => request.pattern.chars().filter(|c| !c.is_control()).take(200).collect(),
            _ if request.traffic_name.contains('@') => request.traffic_name.clone(),
            version => format!("{}@{version}", request.traffic_name),
        },
        rank_count: reply.hosts.len() as u32,
        node_count: reply.node_count,
        cost: reply.cost,
        default_cost: reply.default_cost,
        lower_bound: reply.lower_bound,
        optimal: reply.optimal,
        algorithm: reply.algorithm.clone(),
        time_limit_reached: reply.time_limit_reached,
        exchange: reply.exchange.clone(),
        ..Default::default()
    }
}
