//! What is sent, and how much work that is.

use rankwise_placement::Error;
use rankwise_topology::{Dimension, Links, NodeId, Torus};

use crate::random::Random;
use crate::{MAX_CHUNK_HOPS, MAX_PACKETS, Model, invalid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    pub from: NodeId,
    pub to: NodeId,
    pub bytes: u64,
    pub start_ns: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Any other node.
    Uniform,
    /// The minus neighbour in each dimension in turn, then the plus ones.
    Neighbour,
    /// The node with every coordinate mirrored.
    Diagonal,
}

/// Every node starts its messages at exponential gaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Synthetic {
    pub pattern: Pattern,
    pub messages_per_node: u32,
    pub mean_gap_ns: f64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Workload {
    Messages(Vec<Message>),
    Synthetic(Synthetic),
}

impl Pattern {
    /// Where a node's message number `index` goes, if there is such a node besides itself.
    pub(crate) fn target(
        self,
        torus: &Torus,
        from: NodeId,
        index: u32,
        random: &mut Random,
    ) -> Option<NodeId> {
        match self {
            Self::Uniform => Some(NodeId(
                (from.0 + 1 + random.below(torus.node_count() - 1)) % torus.node_count(),
            )),
            Self::Neighbour => Self::neighbour(torus, from, index),
            Self::Diagonal => Self::diagonal(torus, from),
        }
    }

    /// There is none off the edge of a mesh.
    pub fn neighbour(torus: &Torus, from: NodeId, index: u32) -> Option<NodeId> {
        let dimensions = torus.dimensions();
        let axis = index as usize % dimensions.len();
        let plus = (index as usize / dimensions.len()) % 2 == 1;
        let at = torus.coordinate(from, axis);
        let stride = torus.stride(axis);
        let next = dimensions[axis].step(at, plus);
        (next != at && (dimensions[axis].wraps || (next > at) == plus))
            .then(|| NodeId(from.0 - at * stride + next * stride))
    }

    /// There is none for the node in the very middle.
    pub fn diagonal(torus: &Torus, from: NodeId) -> Option<NodeId> {
        Some(NodeId(torus.node_count() - 1 - from.0)).filter(|&to| to != from)
    }

    /// Of a message. Those that are skipped count as none, or for neighbours as one.
    fn mean_hops(self, torus: &Torus) -> f64 {
        let along = |&Dimension { extent, wraps }: &Dimension| {
            let k = f64::from(extent);
            let half = f64::from(extent / 2);
            // Of the half that goes up, `inner` cross the middle, and the others the link that
            // wraps.
            let inner = f64::from(inner_flows(extent, wraps));
            let odd = f64::from(extent % 2);
            match self {
                Self::Uniform if wraps => half * (k - half) / k,
                Self::Uniform => (k * k - 1.0) / (3.0 * k),
                _ => 2.0 * (inner * (inner + odd) + (half - inner).powi(2)) / k,
            }
        };
        match self {
            Self::Neighbour => 1.0,
            Self::Uniform => others(torus) * torus.dimensions().iter().map(along).sum::<f64>(),
            Self::Diagonal => torus.dimensions().iter().map(along).sum(),
        }
    }

    /// The rate on the busiest link, over that at which one node sends.
    fn busiest_link(self, torus: &Torus) -> f64 {
        let along = |&Dimension { extent, wraps }: &Dimension| {
            let k = f64::from(extent);
            let half = extent / 2;
            let inner = inner_flows(extent, wraps);
            match self {
                Self::Uniform if wraps => {
                    others(torus) * f64::from(half) * f64::from(half + 1) / (2.0 * k)
                }
                Self::Uniform => others(torus) * f64::from(half) * (k - f64::from(half)) / k,
                Self::Diagonal => inner.max(half - inner).into(),
                // On a ring of two, both neighbours lie over one link.
                Self::Neighbour => {
                    (if wraps && extent == 2 { 1.0 } else { 0.5 }) / torus.dimensions().len() as f64
                }
            }
        };
        torus.dimensions().iter().map(along).fold(0.0, f64::max)
    }

    /// The gap between each node's messages of `bytes` that keeps the busiest link full.
    pub fn saturating_gap_ns(self, torus: &Torus, model: &Model, bytes: u64) -> Result<f64, Error> {
        model.check()?;
        Ok(model.chunks(bytes) * model.chunk_ns() * self.busiest_link(torus))
    }
}

/// What leaving out a node's messages to itself does to a mean over all pairs.
fn others(torus: &Torus) -> f64 {
    f64::from(torus.node_count()) / f64::from(torus.node_count().max(2) - 1)
}

/// How many coordinates go up through the middle to their mirror image.
fn inner_flows(extent: u32, wraps: bool) -> u32 {
    if wraps { (extent / 2 + 1 - extent % 2) / 2 } else { extent / 2 }
}

impl Workload {
    /// Refuses what is malformed or past the budget, in no more time than it takes to read.
    pub(crate) fn check(&self, torus: &Torus, links: &Links, model: &Model) -> Result<(), Error> {
        let in_time = |what: &str, time: f64| match (0.0..=model.latest_ns()).contains(&time) {
            true => Ok(()),
            false => Err(invalid(format!(
                "{what} is {time:e} ns; it must be from 0 to {:e}",
                model.latest_ns()
            ))),
        };
        let mut chunk_hops = 0.0;
        let mut packets = 0.0;
        match self {
            Self::Messages(messages) => {
                for (at, &Message { from, to, bytes, start_ns }) in messages.iter().enumerate() {
                    in_time("start_ns", start_ns)
                        .map_err(|cause| invalid(format!("message {at}: {cause}")))?;
                    chunk_hops += model.chunks(bytes) * f64::from(links.hops(from, to));
                    packets += if from == to { 1.0 } else { model.packets(bytes) as f64 };
                }
            }
            Self::Synthetic(_) if torus.node_count() < 2 => {
                return Err(invalid("one node has no other to send to"));
            }
            &Self::Synthetic(Synthetic { pattern, messages_per_node, mean_gap_ns, bytes }) => {
                in_time("mean_gap_ns", mean_gap_ns)?;
                in_time(
                    "the time that all the gaps take",
                    mean_gap_ns * f64::from(messages_per_node),
                )?;
                let messages = f64::from(torus.node_count()) * f64::from(messages_per_node);
                chunk_hops = messages * model.chunks(bytes) * pattern.mean_hops(torus);
                packets = messages * model.packets(bytes) as f64;
            }
        }
        if chunk_hops > MAX_CHUNK_HOPS as f64 || packets > MAX_PACKETS as f64 {
            return Err(invalid(format!(
                "the simulation would take about {chunk_hops:.0} chunk-hops and {packets:.0} \
                 packets; the budget is {MAX_CHUNK_HOPS} chunk-hops and {MAX_PACKETS} packets"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rankwise_topology::Network;

    use super::*;

    #[test]
    fn the_closed_forms_agree_with_counting() {
        for (extents, wraps) in (2..=11)
            .flat_map(|k| [([k, 1], true), ([k, 1], false), ([3, k], true), ([k, 4], false)])
        {
            let torus = Torus::new(extents.map(|extent| Dimension { extent, wraps }).to_vec(), 1.0)
                .unwrap();
            let links = Links::new(&Network::Torus(torus.clone()));
            let nodes = torus.node_count();
            let random = &mut Model::default().random(0);
            for (pattern, turns) in
                [(Pattern::Uniform, nodes - 1), (Pattern::Diagonal, 1), (Pattern::Neighbour, 4)]
            {
                let mut flows = vec![0.0; links.count()];
                for (from, turn) in
                    (0..nodes).flat_map(|from| (0..turns).map(move |turn| (from, turn)))
                {
                    let every_other = Some(NodeId((from + 1 + turn) % nodes));
                    let to = if pattern == Pattern::Uniform {
                        every_other
                    } else {
                        pattern.target(&torus, NodeId(from), turn, random)
                    };
                    links.route(NodeId(from), to.unwrap_or(NodeId(from)), |link, _| {
                        flows[link.0 as usize] += 1.0 / f64::from(turns)
                    });
                }
                let busiest = flows.iter().copied().fold(0.0, f64::max);
                let hops = flows.iter().sum::<f64>() / f64::from(nodes);
                assert!(
                    (pattern.busiest_link(&torus) - busiest).abs() < 1e-9,
                    "{pattern:?} {extents:?} {wraps}"
                );
                let excess = pattern.mean_hops(&torus) - hops;
                assert!(
                    excess > -1e-9 && (excess < 1e-9 || pattern == Pattern::Neighbour),
                    "{pattern:?} {extents:?} {wraps}"
                );
            }
        }
    }
}
