//! Predicts the time for all of a job's traffic, sent at once: that of the busiest NIC, link or
//! memory, and then the latency.

use rankwise_topology::{LinkId, Links, NodeId};

use crate::loads::{Flow, Loads, flows};
use crate::{Control, Error, Job, Placement, Rank, gpus};

/// In seconds, for a message within a node, for the two NICs, and for each link. They are typical of
/// shared memory and of InfiniBand, and matter only for small messages.
const MEMORY_LATENCY: f64 = 300e-9;
const NICS_LATENCY: f64 = 800e-9;
const LINK_LATENCY: f64 = 100e-9;

/// What bytes may have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Link(LinkId),
    NicSending(NodeId),
    NicReceiving(NodeId),
    Memory(NodeId),
    /// This and the next two are only for ranks with GPUs.
    OneNic {
        node: NodeId,
        nic: usize,
        sending: bool,
    },
    GpuLink {
        node: NodeId,
        from: usize,
        to: usize,
    },
    /// The uplinks of one rail's leaf switch, in the unit that has the node.
    Rail {
        node: NodeId,
        rail: u32,
        up: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// With the latency.
    pub seconds: f64,
    pub latency_seconds: f64,
    /// The busiest, and its bytes. Absent if nothing with a speed carries any.
    pub bottleneck: Option<(Resource, f64)>,
}

/// Of the resources offered so far, the one whose bytes take longest. In a tie the earlier stays.
#[derive(Default)]
pub(crate) struct Busiest {
    seconds: f64,
    bottleneck: Option<(Resource, f64)>,
}

impl Busiest {
    pub(crate) fn offer(&mut self, resource: Resource, bytes: f64, speed: f64) {
        if bytes / speed > self.seconds * (1.0 + 1e-12) {
            *self = Self { seconds: bytes / speed, bottleneck: Some((resource, bytes)) };
        }
    }
}

/// `links` are those of the job's machine, and bounded.
pub fn predict(
    job: &Job,
    links: &Links,
    placement: &Placement,
    control: &Control,
) -> Result<Prediction, Error> {
    let flows = flows(job, placement);
    let loads = Loads::new(links, &flows, control)?;
    let mut busiest = Busiest::default();
    // Of a NIC and a cable that are as busy, the NIC is named.
    if job.has_gpus() {
        gpus::on_devices(job, links, placement, &mut busiest);
    }
    on_nodes(job, placement, &mut busiest);
    for (link, bytes) in loads.used() {
        busiest.offer(Resource::Link(link), bytes, links.capacity(link).speed);
    }
    let Busiest { seconds, bottleneck } = busiest;
    let latency_seconds = latency(job, links, placement, &flows);
    Ok(Prediction { seconds: seconds + latency_seconds, latency_seconds, bottleneck })
}

/// Offers each node's NICs, taken together, and its memory.
fn on_nodes(job: &Job, placement: &Placement, busiest: &mut Busiest) {
    let node_of = |rank: u32| placement.0[rank as usize].node;
    let mut ranks: Vec<u32> = (0..job.traffic.rank_count()).collect();
    ranks.sort_by_key(|&rank| node_of(rank));
    for together in ranks.chunk_by(|&a, &b| node_of(a) == node_of(b)) {
        let node = node_of(together[0]);
        let [mut within, mut leaving, mut entering] = [0.0; 3];
        for (partner, sent, received) in
            together.iter().flat_map(|&own| job.traffic.exchanges(own as usize))
        {
            if node_of(partner) == node {
                within += sent;
            } else {
                leaving += sent;
                entering += received;
            }
        }
        let speeds = job.machine.node(node).speeds();
        let [nic, memory] = [speeds.nic, speeds.memory].map(|speed| speed.unwrap_or(f64::INFINITY));
        busiest.offer(Resource::NicSending(node), leaving, nic);
        busiest.offer(Resource::NicReceiving(node), entering, nic);
        // With GPUs, only some of these bytes pass through memory, and `on_devices` counts those.
        if !job.has_gpus() {
            busiest.offer(Resource::Memory(node), within, memory);
        }
    }
}

/// A rank's messages to one partner follow each other, and those to different partners overlap. With
/// no counts, each pair has one message.
fn latency(job: &Job, links: &Links, placement: &Placement, flows: &[Flow]) -> f64 {
    let of_message = |from: NodeId, to: NodeId| match from == to {
        true => MEMORY_LATENCY,
        false => NICS_LATENCY + LINK_LATENCY * f64::from(links.hops(from, to)),
    };
    let Some(counts) = job.traffic.message_counts() else {
        let least = if job.traffic.pair_count() > 0 { MEMORY_LATENCY } else { 0.0 };
        return flows.iter().map(|flow| of_message(flow.from, flow.to)).fold(least, f64::max);
    };
    let node = |rank: Rank| placement.0[rank.0 as usize].node;
    counts
        .entries()
        .map(|(from, to, count)| count * of_message(node(from), node(to)))
        .fold(0.0, f64::max)
}
