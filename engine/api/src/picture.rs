//! What is shown and downloaded of a placement after the fact.

use std::collections::{BTreeMap, BTreeSet};

use rankwise_placement::{
    GivenPlacement, NodeChoice, Placement, ResolvedJob, TrafficBuilder, flows,
};
use rankwise_proto::v1;
use rankwise_topology::{Machine, hostlist};

use crate::job::{JobFields, JobRequest, free_nodes};
use crate::launch::Launcher;
use crate::network::{DEFAULT_LISTED_LINKS, loads_of};
use crate::{Cluster, Control, Error, Traffic, invalid, memory_estimates, write_tsv};

const MAX_GROUPS: usize = 128;
const MAX_OUTLINED: usize = 64;
const MAX_TITLE_LENGTH: usize = 200;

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
        self.with_job(traffic, control, |resolved, placement| {
            let job = &resolved.job;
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
                nodes: used_nodes(job.machine(), placement),
                options: self.options(),
                ..self.downloads(resolved, placement)
            })
        })
    }

    /// A picture with only its files and warnings.
    fn downloads(self, resolved: &ResolvedJob, placement: &Placement) -> v1::TrafficPicture {
        let at = placement.locations();
        let mut files = vec!["tsv/".into()];
        let mut file_warnings = Vec::new();
        if !self.reply.devices.is_empty() {
            let message = "this format names no GPUs; the formats `slurm` and `torchrun` do".into();
            file_warnings.push(v1::FileWarning { format: "tsv".into(), message });
        }
        for (format, launcher) in Launcher::all_for(&resolved.job) {
            if let Some(cause) = launcher.refusal(&resolved.job, at) {
                let message = format!("{cause}; place the job again for `{format}`");
                file_warnings.push(v1::FileWarning { format: format.into(), message });
                continue;
            }
            files.extend(launcher.parts().iter().map(|part| format!("{format}/{part}")));
            let warnings = launcher.warnings(resolved, at, self.reply).into_iter();
            file_warnings
                .extend(warnings.map(|message| v1::FileWarning { format: format.into(), message }));
        }
        let mut warnings = self.reply.warnings.clone();
        warnings.retain(|warning| file_warnings.iter().all(|own| own.message != *warning));
        v1::TrafficPicture { files, warnings, file_warnings, ..Default::default() }
    }

    fn options(self) -> BTreeMap<String, String> {
        let Self { request, reply, .. } = self;
        let word = |given: &str| (!given.is_empty()).then(|| given.to_lowercase());
        let word_or = |given: &str, usual: &str| word(given).or(Some(usual.into()));
        let number = |given: Option<u32>| given.map(|number| number.to_string());
        let shares = request.allocation.iter().map(|share| share.hosts.as_str());
        let select = request.select.as_ref();
        let options = [
            ("algorithm", word_or(&request.algorithm, "auto")),
            (
                "allocation",
                Some(shares.collect::<Vec<_>>().join(",")).filter(|hosts| !hosts.is_empty()),
            ),
            ("by_thread", request.by_thread.then(|| "true".into())),
            ("cores_per_rank", number(Some(reply.cores_per_rank))),
            ("cpus_per_rank", number(request.cpus_per_rank)),
            ("distribution", word_or(&request.distribution, "arbitrary")),
            ("effort", word_or(&request.effort, "default")),
            ("fill", word(&reply.fill)),
            ("first_host", request.first_host.clone()),
            ("gpus_per_rank", reply.devices.first().map(|own| own.gpus.len().to_string())),
            ("launcher", word(&request.launcher)),
            ("nodes", request.nodes.clone()),
            ("objective", word(&reply.objective)),
            ("rank_count", number(request.rank_count)),
            ("ranks_per_gpu", number(request.ranks_per_gpu)),
            ("ranks_per_node", number(request.ranks_per_node)),
            ("seed", Some(request.seed.to_string())),
            ("select", select.and_then(|own| number(own.count).or(Some("as few as fit".into())))),
            ("select.busy", select.and_then(|own| own.busy.clone())),
            ("select.free", select.and_then(|own| own.free.clone())),
            ("time_limit_seconds", request.time_limit_seconds.map(|limit| limit.to_string())),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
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
            let files = launcher.files(resolved, placement.locations(), self.reply)?;
            let wanted = files.into_iter().find(|file| part.is_empty() || file.name == part);
            wanted.map(|file| file.content.into()).ok_or_else(no_part)
        })
    }
}

fn used_nodes(machine: &Machine, placement: &Placement) -> String {
    let nodes: BTreeSet<_> = placement.locations().iter().map(|at| at.node).collect();
    let mut hosts: Vec<String> = nodes.into_iter().map(|node| machine.host_name(node)).collect();
    hostlist::sort(&mut hosts);
    hostlist::write(&hosts)
}

fn node_ranks(placement: &Placement) -> Vec<u32> {
    let mut counts = BTreeMap::new();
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
            0 => pattern_as_title(&request.pattern),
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
        elapsed_seconds: reply.elapsed_seconds,
        ..Default::default()
    }
}

fn pattern_as_title(pattern: &str) -> String {
    let mut printable = pattern.chars().filter(|c| !c.is_control());
    let mut title: String = printable.by_ref().take(MAX_TITLE_LENGTH).collect();
    title.extend(printable.next().map(|_| '…'));
    title
}
