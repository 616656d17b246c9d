use rankwise_netsim::{Message, Model, Pattern, Report, Simulation, Synthetic, Workload};
use rankwise_placement::Loads;
use rankwise_proto::v1;
use rankwise_topology::{Cabling, Links, Machine};

use super::links::{DEFAULT_LISTED_LINKS, Routed, describe, route};
use crate::choice::choose;
use crate::{Cluster, Control, Error, JobTraffic, invalid, start_time_limit};

const DEFAULT_BUDGET: u32 = 1 << 23;
const PATTERNS: [(&str, Pattern); 3] = [
    ("uniform", Pattern::Uniform),
    ("neighbour", Pattern::Neighbour),
    ("diagonal", Pattern::Diagonal),
];

/// A request that is valid and within the budget. Making one takes no longer than reading the
/// request.
pub struct PlannedSimulation {
    simulation: Simulation,
    model: Model,
    offered: Option<f64>,
    saturation: Option<f64>,
}

impl PlannedSimulation {
    pub fn new(
        cluster: &Cluster,
        request: &v1::SimulationRequest,
        control: &Control,
    ) -> Result<Self, Error> {
        start_time_limit(request.time_limit_seconds, control)?;
        let machine = cluster.whole()?;
        let torus = Simulation::torus(machine.network())?;
        let model = model(machine, request.link, request.jitter, request.seed);
        let message = |given: &v1::SimulatedMessage| {
            let from = cluster.locate(&given.src)?.1;
            let to = cluster.locate(&given.dst)?.1;
            Ok(Message { from, to, bytes: whole_bytes(given.bytes)?, start_ns: given.start_ns })
        };
        let (workload, offered, saturation) = match (&request.messages[..], &request.synthetic) {
            ([_, ..], None) => (
                Workload::Messages(super::each("message", &request.messages, control, message)?),
                None,
                None,
            ),
            ([], Some(given)) => {
                let spelt = if given.pattern.eq_ignore_ascii_case("neighbor") {
                    "neighbour"
                } else {
                    &given.pattern
                };
                let pattern = choose("pattern", spelt, &PATTERNS)?.unwrap_or(Pattern::Uniform);
                let bytes = given.bytes.map_or(Ok(model.packet_bytes.into()), whole_bytes)?;
                let full_gap_ns = pattern.saturating_gap_ns(torus, &model, bytes)?;
                let mean_gap_ns = match (given.mean_gap_ns, given.load) {
                    (Some(gap), None) => gap,
                    (None, Some(load)) if load > 0.0 && load.is_finite() => full_gap_ns / load,
                    (None, Some(load)) => {
                        return Err(invalid(format!("the load is {load}; it must be above 0")));
                    }
                    _ => return Err(invalid("give `synthetic` one of `mean_gap_ns` and `load`")),
                };
                if given.messages_per_node == 0 {
                    return Err(invalid("messages_per_node must be at least 1"));
                }
                let rate = |gap: f64| Some(bytes as f64 / gap).filter(|rate| rate.is_finite());
                let synthetic = Synthetic {
                    pattern,
                    messages_per_node: given.messages_per_node,
                    mean_gap_ns,
                    bytes,
                };
                (Workload::Synthetic(synthetic), rate(mean_gap_ns), rate(full_gap_ns))
            }
            _ => return Err(invalid("give one of `messages` and `synthetic`")),
        };
        Ok(Self {
            simulation: Simulation::new(machine.network(), model, workload)?,
            model,
            offered,
            saturation,
        })
    }

    /// `cluster` is the one that it was planned for.
    pub fn run(&self, cluster: &Cluster, control: &Control) -> Result<v1::Simulation, Error> {
        let reply = to_wire(cluster.whole()?, &self.model, self.simulation.run(control)?);
        Ok(v1::Simulation {
            offered_bytes_per_ns: self.offered,
            saturation_bytes_per_ns: self.saturation,
            ..reply
        })
    }
}

/// The caller has looked up the request's machine and traffic.
pub fn simulate_what_if(
    cluster: &Cluster,
    traffic: &mut JobTraffic,
    request: &v1::WhatIfRequest,
    control: &Control,
) -> Result<v1::WhatIf, Error> {
    start_time_limit(request.time_limit_seconds, control)?;
    let first = &cluster.parts()[0];
    let is_torus = first.network().geometry().torus().is_some();
    if !is_torus && !first.has_speeds() {
        return Err(invalid(
            "the machine has no speeds, and packets are simulated only on a torus or mesh; give it \
             a `nic_speed` or a `link_speed`",
        ));
    }
    let Routed { machine, flows: [placed, default], exchange } =
        route(cluster, traffic, request, control)?;
    let warnings = traffic.warnings();
    if !is_torus {
        return Ok(v1::WhatIf { exchange, warnings, scale: 1.0, ..Default::default() });
    }
    let model = model(machine, request.link, request.jitter, request.seed);
    let budget = request.budget_chunk_hops.unwrap_or(DEFAULT_BUDGET);
    let runs = rankwise_netsim::compare(
        machine.network(),
        model,
        [&placed, &default],
        budget.into(),
        control,
    )?;
    let [placed, default_order] = runs.reports.map(|report| {
        Some(to_wire(machine, &model, Report { latencies_ns: Vec::new(), ..report }))
    });
    Ok(v1::WhatIf {
        placed,
        default_order,
        exchange,
        warnings,
        scale: runs.scale,
        budget_chunk_hops: budget,
        ..Default::default()
    })
}

fn model(machine: &Machine, link: Option<v1::LinkModel>, jitter: Option<bool>, seed: u64) -> Model {
    let link = link.unwrap_or_default();
    let usual = Model::default();
    let of_machine = match machine.cabling() {
        Cabling::Torus { link_speed, .. } => link_speed.map(|speed| speed / 1e9),
        _ => None,
    };
    Model {
        bytes_per_ns: link.bytes_per_ns.or(of_machine).unwrap_or(usual.bytes_per_ns),
        chunk_bytes: link.chunk_bytes.unwrap_or(usual.chunk_bytes),
        packet_bytes: link.packet_bytes.unwrap_or(usual.packet_bytes),
        slots: link.buffer_chunks.unwrap_or(usual.slots),
        router_ns: link.router_ns.unwrap_or(usual.router_ns),
        jitter: jitter.unwrap_or(usual.jitter),
        seed,
    }
}

fn whole_bytes(bytes: f64) -> Result<u64, Error> {
    if (0.0..=1e18).contains(&bytes) && bytes.fract() == 0.0 {
        return Ok(bytes as u64);
    }
    Err(invalid(format!("bytes is {bytes:?}; it must be a whole number from 0 to 1e18")))
}

fn to_wire(machine: &Machine, model: &Model, report: Report) -> v1::Simulation {
    let bytes =
        report.link_chunks.iter().map(|&chunks| f64::from(chunks) * f64::from(model.chunk_bytes));
    let links = describe(
        machine,
        &Links::new(machine.network()),
        &Loads::from(bytes.collect::<Vec<_>>()),
        DEFAULT_LISTED_LINKS,
    );
    let share =
        |bytes: f64| if bytes > 0.0 { bytes / model.bytes_per_ns / report.busy_ns } else { 0.0 };
    v1::Simulation {
        latencies_ns: report.latencies_ns.iter().map(|latency| latency.unwrap_or(-1.0)).collect(),
        mean_latency_ns: report.latencies.mean_ns(),
        median_latency_ns: report.latencies.percentile_ns(0.5),
        p90_latency_ns: report.latencies.percentile_ns(0.9),
        p99_latency_ns: report.latencies.percentile_ns(0.99),
        max_latency_ns: report.latencies.percentile_ns(1.0),
        mean_hops: report.mean_hops(),
        chunk_hops: report.chunk_hops() as u32,
        messages_delivered: report.latencies.count() as u32,
        chunks_delivered: report.chunks as u32,
        completion_ns: report.completion_ns,
        throughput_bytes_per_ns: report
            .delivered_bytes
            .iter()
            .map(|bytes| bytes / report.interval_ns)
            .collect(),
        interval_ns: report.interval_ns,
        busiest_link_use: share(links.busiest_bytes),
        mean_link_use: share(links.mean_bytes),
        links: Some(links),
        peak_buffer_chunks: report.peak_slots,
        time_limit_reached: report.cut_short,
        ..Default::default()
    }
}
