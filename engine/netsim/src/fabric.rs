//! The links: where each leads, its slots, and the chunks that wait for one.

use std::collections::VecDeque;

use rankwise_topology::{Dimension, LinkEnds, LinkId, Links, NodeId};

/// No link: before a chunk's first, or after its last.
pub(crate) const NONE: u32 = u32::MAX;
/// Up to this many links stay in the processor's cache.
const CACHED_LINKS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chunk {
    pub(crate) packet: u32,
    /// The address of its last node.
    pub(crate) goal: u32,
    /// The link on which it has a slot, and the one that it needs next.
    pub(crate) held: u32,
    pub(crate) wanted: u32,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct Link {
    /// When it has sent all that has a slot.
    pub(crate) idle_from: f64,
    pub(crate) chunks_sent: u32,
    free: u32,
    /// Its place in `queues`, if any chunk waits.
    queue: u32,
    /// The address and the first link of the node at its end.
    end: u32,
    onward: u32,
    port: u32,
}

/// Chunks that continue, that turn, and that are injected. The injected chunks of a packet are one
/// entry with a count.
type Queues = [VecDeque<(Chunk, u32)>; 3];

/// One coordinate within an address, which packs them all as bit fields so that routing needs no
/// division.
#[derive(Clone, Copy)]
struct Field {
    dimension: Dimension,
    shift: u32,
    mask: u32,
    port: u32,
}

pub(crate) struct Fabric {
    pub(crate) links: Vec<Link>,
    pub(crate) fewest_free: u32,
    /// By the leading zeros of two addresses' difference, the first coordinate in which they
    /// differ.
    fields: [Option<Field>; 33],
    addresses: Vec<u32>,
    ports: u32,
    queues: Vec<Queues>,
    spare_queues: Vec<u32>,
}

impl Fabric {
    /// `numbering` is bounded, which leaves an address within 32 bits.
    pub(crate) fn new(numbering: &Links, slots: u32) -> Self {
        let ports = 2 * numbering.axes().len() as u32;
        let mut fields = [None; 33];
        let mut addresses = vec![0];
        let mut shift = 0;
        for (at, axis) in numbering.axes().iter().enumerate().rev() {
            let dimension = axis.dimension;
            let bits = axis.dimension.extent.next_power_of_two().trailing_zeros();
            let field = Field { dimension, shift, mask: (1 << bits) - 1, port: 2 * at as u32 };
            (shift..shift + bits).for_each(|bit| fields[31 - bit as usize] = Some(field));
            addresses = (0..dimension.extent)
                .flat_map(|at| addresses.iter().map(move |rest| at << shift | rest))
                .collect();
            shift += bits;
        }
        let link = |id: u32| {
            let LinkEnds::Torus { to, .. } = numbering.ends(LinkId(id)) else {
                unreachable!("a tree has no axes")
            };
            let end = addresses[to.0 as usize];
            let onward = to.0 * ports;
            Link {
                idle_from: 0.0,
                chunks_sent: 0,
                free: slots,
                queue: NONE,
                end,
                onward,
                port: id % ports,
            }
        };
        let links = (0..numbering.count() as u32).map(link).collect();
        Self {
            links,
            fewest_free: slots,
            fields,
            addresses,
            ports,
            queues: Vec::new(),
            spare_queues: Vec::new(),
        }
    }

    /// Loads links that are about to be used. In a loop of their own, their cache misses overlap.
    #[inline]
    pub(crate) fn warm(&self, links: impl Iterator<Item = u32>) {
        if self.links.len() > CACHED_LINKS {
            std::hint::black_box(links.fold(0, |sum, link| {
                sum ^ self.links.get(link as usize).map_or(0, |link| link.free)
            }));
        }
    }

    /// The port by which to leave `here`, or `None` at the goal.
    #[inline]
    fn port(&self, here: u32, goal: u32) -> Option<u32> {
        let Field { dimension, shift, mask, port } =
            self.fields[(here ^ goal).leading_zeros() as usize]?;
        Some(port + u32::from(dimension.goes_plus(here >> shift & mask, goal >> shift & mask)))
    }

    /// A chunk at its source, which is not its goal.
    pub(crate) fn first_chunk(&self, packet: u32, from: NodeId, to: NodeId) -> Chunk {
        let goal = self.addresses[to.0 as usize];
        let port =
            self.port(self.addresses[from.0 as usize], goal).expect("it has somewhere to go");
        Chunk { packet, goal, held: NONE, wanted: from.0 * self.ports + port }
    }

    /// 0 if it continues in its ring, 1 if it turns, and 2 if it is injected.
    #[inline]
    fn class(&self, chunk: &Chunk) -> usize {
        self.links
            .get(chunk.held as usize)
            .map_or(2, |held| usize::from(held.port != self.links[chunk.wanted as usize].port))
    }

    /// Only a chunk that is in the ring already may take its last slot. Whenever a chunk waits, no
    /// later one of its class may go, as every freed slot is offered to those that wait.
    #[inline]
    pub(crate) fn may_go(&self, chunk: &Chunk) -> bool {
        let free = self.links[chunk.wanted as usize].free;
        free >= 2 || (free == 1 && self.class(chunk) == 0)
    }

    /// Gives the chunk its slot, and returns it as it will be at the other end.
    #[inline]
    pub(crate) fn take(&mut self, chunk: Chunk) -> Chunk {
        let link = &mut self.links[chunk.wanted as usize];
        link.free -= 1;
        link.chunks_sent += 1;
        let Link { free, end, onward, .. } = *link;
        self.fewest_free = self.fewest_free.min(free);
        Chunk {
            held: chunk.wanted,
            wanted: self.port(end, chunk.goal).map_or(NONE, |port| onward + port),
            ..chunk
        }
    }

    pub(crate) fn wait(&mut self, chunk: Chunk, count: u32) {
        let class = self.class(&chunk);
        let link = &mut self.links[chunk.wanted as usize];
        if link.queue == NONE {
            link.queue = self.spare_queues.pop().unwrap_or_else(|| {
                self.queues.push(Queues::default());
                self.queues.len() as u32 - 1
            });
        }
        self.queues[link.queue as usize][class].push_back((chunk, count));
    }

    /// Frees a slot, and returns the chunk that gets it. No second one could: it would have gone
    /// before.
    #[inline]
    pub(crate) fn release(&mut self, link: u32) -> Option<Chunk> {
        let link = &mut self.links[link as usize];
        link.free += 1;
        let queues = self.queues.get_mut(link.queue as usize)?;
        let allowed = if link.free >= 2 { 3 } else { 1 };
        let queue = queues[..allowed].iter_mut().find(|queue| !queue.is_empty())?;
        queue[0].1 -= 1;
        let chunk = queue[0].0;
        queue.pop_front_if(|(_, count)| *count == 0);
        if queues.iter().all(VecDeque::is_empty) {
            self.spare_queues.push(std::mem::replace(&mut link.queue, NONE));
        }
        Some(chunk)
    }
}
