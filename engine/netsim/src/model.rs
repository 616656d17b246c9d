//! The speeds, sizes and delays of the simulated network.

use rankwise_placement::Error;

use crate::invalid;
use crate::random::Random;

/// A credit is a message of this many bytes.
const CREDIT_BYTES: f64 = 8.0;
/// The mean jitter of a link, as a share of a chunk's time, and of a router in nanoseconds.
pub(crate) const LINK_JITTER: f64 = 1.0 / 200.0;
pub(crate) const ROUTER_JITTER_NS: f64 = 1.0;
/// Time advances by chunk times, so a router's jitter must not be very many of them.
const SHORTEST_JITTERED_CHUNK_NS: f64 = ROUTER_JITTER_NS / 100.0;
/// A packet's chunks are injected in one step.
const MAX_CHUNKS_IN_PACKET: u32 = 1 << 12;

/// The network's parameters. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    pub bytes_per_ns: f64,
    pub chunk_bytes: u32,
    pub packet_bytes: u32,
    /// For each directed link.
    pub slots: u32,
    pub router_ns: f64,
    pub jitter: bool,
    pub seed: u64,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            bytes_per_ns: 2.0,
            chunk_bytes: 32,
            packet_bytes: 512,
            slots: 2048,
            router_ns: 0.1,
            jitter: true,
            seed: 0,
        }
    }
}

impl Model {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let within = |name: &str, value: f64, low: f64, high: f64| match (low..=high)
            .contains(&value)
        {
            true => Ok(()),
            false => Err(invalid(format!("{name} is {value}; it must be from {low} to {high}"))),
        };
        within("bytes_per_ns", self.bytes_per_ns, 1e-6, 1e4)?;
        within("chunk_bytes", self.chunk_bytes.into(), 1.0, (1 << 30).into())?;
        within("packet_bytes", self.packet_bytes.into(), 1.0, (1 << 30).into())?;
        within("buffer_chunks", self.slots.into(), 2.0, (1 << 20).into())?;
        within("router_ns", self.router_ns, 0.0, 1e9)?;
        within(
            "the number of chunks in a packet",
            self.chunks_in_packet(self.packet_bytes).into(),
            1.0,
            MAX_CHUNKS_IN_PACKET.into(),
        )?;
        within(
            "with jitter, a chunk's time in ns",
            self.chunk_ns(),
            if self.jitter { SHORTEST_JITTERED_CHUNK_NS } else { 0.0 },
            1e18,
        )
    }

    pub fn chunk_ns(&self) -> f64 {
        f64::from(self.chunk_bytes) / self.bytes_per_ns
    }

    pub(crate) fn credit_ns(&self) -> f64 {
        CREDIT_BYTES / self.bytes_per_ns
    }

    /// Beyond this, a double no longer tells the moments within a chunk's time apart.
    pub(crate) fn latest_ns(&self) -> f64 {
        1e12 * self.chunk_ns()
    }

    /// Even an empty message has one.
    pub(crate) fn packets(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.packet_bytes.into()).max(1)
    }

    pub(crate) fn chunks_in_packet(&self, bytes: u32) -> u32 {
        bytes.div_ceil(self.chunk_bytes).max(1)
    }

    pub(crate) fn chunks(&self, bytes: u64) -> f64 {
        let full = self.packets(bytes) - 1;
        let last = (bytes - full * u64::from(self.packet_bytes)) as u32;
        full as f64 * f64::from(self.chunks_in_packet(self.packet_bytes))
            + f64::from(self.chunks_in_packet(last))
    }

    /// Traffic and jitter have a stream each, so that switching jitter off leaves the messages as
    /// they were.
    pub(crate) fn random(&self, stream: u32) -> Random {
        Random::new(self.seed, stream)
    }
}
