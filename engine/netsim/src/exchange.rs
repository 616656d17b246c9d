//! A job's whole exchange, started at once, under two placements.

use rankwise_placement::{Control, Error, Flow};
use rankwise_topology::{Links, Network};

use crate::{MAX_CHUNK_HOPS, MAX_PACKETS, Message, Model, Report, Simulation, Workload, invalid};

pub struct Exchange {
    /// The share of the volumes that was sent, alike in both runs.
    pub scale: f64,
    pub reports: [Report; 2],
}

/// Scales the volumes down until the larger run has about `budget` chunk-hops.
pub fn compare(
    network: &Network,
    model: Model,
    sides: [&[Flow]; 2],
    budget: u64,
    control: &Control,
) -> Result<Exchange, Error> {
    Simulation::torus(network)?;
    model.check()?;
    if !(1000..=MAX_CHUNK_HOPS / 2).contains(&budget) {
        return Err(invalid(format!(
            "the budget is {budget} chunk-hops; it must be from 1000 to {}",
            MAX_CHUNK_HOPS / 2
        )));
    }
    let links = Links::new(network);
    let per_packet = f64::from(model.chunks_in_packet(model.packet_bytes));
    let chunks = |flow: &Flow| match flow.bytes.ceil() {
        bytes if bytes < 1e18 => model.chunks(bytes as u64),
        bytes => bytes / f64::from(model.packet_bytes) * per_packet,
    };
    let fitting = |flows: &[Flow]| {
        let sum = |weight: &dyn Fn(&Flow) -> f64| {
            flows.iter().fold(0.0, |sum, flow| sum + chunks(flow) * weight(flow))
        };
        let packets = sum(&|_| 1.0) / per_packet;
        (budget as f64 / sum(&|flow| links.hops(flow.from, flow.to).into()))
            .min(MAX_PACKETS as f64 / 2.0 / packets)
    };
    let scale = sides.map(fitting).into_iter().fold(1.0, f64::min);
    let run = |flows: &[Flow]| {
        let mut random = model.random(2);
        let message = |flow: &Flow| {
            // Rounding at random keeps each link's expected load, where rounding up would inflate
            // the light flows.
            let kept = (chunks(flow) * scale + 1.0 - random.unit()).floor();
            let scaled = (kept / per_packet).floor() * f64::from(model.packet_bytes)
                + kept % per_packet * f64::from(model.chunk_bytes);
            let bytes = if scale < 1.0 { scaled } else { flow.bytes.ceil() } as u64;
            (bytes > 0).then_some(Message { from: flow.from, to: flow.to, bytes, start_ns: 0.0 })
        };
        Simulation::new(
            network,
            model,
            Workload::Messages(flows.iter().filter_map(message).collect()),
        )?
        .run(control)
    };
    let (one, other) = rayon::join(|| run(sides[0]), || run(sides[1]));
    Ok(Exchange { scale, reports: [one?, other?] })
}
