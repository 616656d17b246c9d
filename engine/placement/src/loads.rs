//! The bytes that a placement puts on each link of the network.

use rankwise_topology::{LinkId, Links, NodeId};

use crate::{Control, Error, Job, Placement};

/// The most links on all the routes of a placement together.
const MAX_HOPS: u64 = 1 << 32;

/// The bytes that one node sends to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    pub from: NodeId,
    pub to: NodeId,
    pub bytes: f64,
}

/// What crosses the network, by sender and then receiver.
pub fn flows(job: &Job, placement: &Placement) -> Vec<Flow> {
    let node = |rank: u32| placement.0[rank as usize].node;
    let mut ranks: Vec<u32> = (0..job.traffic.rank_count()).collect();
    ranks.sort_by_key(|&rank| node(rank));
    let mut flows = Vec::<Flow>::new();
    let mut sent = Vec::new();
    for together in ranks.chunk_by(|&a, &b| node(a) == node(b)) {
        let from = node(together[0]);
        let all = together.iter().flat_map(|&rank| job.traffic.exchanges(rank as usize));
        sent.extend(all.map(|(partner, bytes, _)| Flow { from, to: node(partner), bytes }));
        sent.retain(|flow| flow.to != from && flow.bytes > 0.0);
        sent.sort_by_key(|flow| flow.to);
        for flow in sent.drain(..) {
            match flows.last_mut().filter(|last| (last.from, last.to) == (flow.from, flow.to)) {
                Some(last) => last.bytes += flow.bytes,
                None => flows.push(flow),
            }
        }
    }
    flows
}

/// Bytes by [`LinkId`].
#[derive(Clone, Debug, PartialEq)]
pub struct Loads(Vec<f64>);

impl From<Vec<f64>> for Loads {
    fn from(bytes: Vec<f64>) -> Self {
        Self(bytes)
    }
}

impl Loads {
    /// `links` are those of the job's machine, and bounded.
    pub fn new(links: &Links, flows: &[Flow], control: &Control) -> Result<Self, Error> {
        // Only a torus has routes that are long enough for the limit.
        let long = if links.axes().is_empty() { &[] } else { flows };
        let hops: u64 = long.iter().map(|flow| u64::from(links.hops(flow.from, flow.to))).sum();
        if hops > MAX_HOPS {
            return Err(Error::Invalid(format!(
                "the routes have {hops} hops in all, and the limit is {MAX_HOPS}"
            )));
        }
        let mut bytes = vec![0.0; links.count()];
        for flow in flows {
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            }
            links.route(flow.from, flow.to, |link, share| {
                bytes[link.0 as usize] += share * flow.bytes
            });
        }
        Ok(Self(bytes))
    }

    /// The links that carry anything.
    pub fn used(&self) -> impl Iterator<Item = (LinkId, f64)> {
        (0..).map(LinkId).zip(self.0.iter().copied()).filter(|&(_, bytes)| bytes > 0.0)
    }

    pub fn highest(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    /// The most bytes on one cable.
    pub fn highest_on_cable(&self, links: &Links) -> f64 {
        self.used().map(|(link, bytes)| bytes / links.capacity(link).cables).fold(0.0, f64::max)
    }

    /// Up to `count` of the used links, from the busiest down: by time, then by the bytes on each
    /// cable, and then by id.
    pub fn busiest(&self, links: &Links, count: usize) -> Vec<(LinkId, f64)> {
        let business = |&(link, bytes): &(LinkId, f64)| {
            let capacity = links.capacity(link);
            (bytes / capacity.speed, bytes / capacity.cables)
        };
        let order = |a: &(LinkId, f64), b: &(LinkId, f64)| {
            let (one, other) = (business(a), business(b));
            other.0.total_cmp(&one.0).then(other.1.total_cmp(&one.1)).then(a.0.cmp(&b.0))
        };
        let mut used: Vec<_> = self.used().collect();
        if count < used.len() {
            used.select_nth_unstable_by(count, order);
            used.truncate(count);
        }
        used.sort_unstable_by(order);
        used
    }
}
