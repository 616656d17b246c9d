//! The event loop.

use std::collections::VecDeque;

use rankwise_placement::{Control, Error};
use rankwise_topology::{Links, Network, Torus};

use crate::calendar::{Calendar, Moment};
use crate::fabric::{Chunk, Fabric, NONE};
use crate::model::{LINK_JITTER, ROUTER_JITTER_NS};
use crate::random::Random;
use crate::sources::{Slab, Sources, Start};
use crate::{Message, Model, Report, Workload, invalid};

/// The memory for a link with its share of a node, and for a chunk under way.
const LINK_BYTES: u64 = 128;
const CHUNK_BYTES: u64 = 128;
const MAX_UNDER_WAY: u64 = 1 << 24;
/// How many events are scheduled between looks at the clock.
const CHECK_EVERY: u64 = 1 << 14;
/// How many pass between looks ahead at the links that the next ones need.
const WARM_EVERY: usize = 64;

/// A workload that is valid for a network, and within the budget.
pub struct Simulation {
    torus: Torus,
    links: Links,
    model: Model,
    workload: Workload,
}

impl Simulation {
    pub fn new(network: &Network, model: Model, workload: Workload) -> Result<Self, Error> {
        let torus = Self::torus(network)?.clone();
        let links = Links::new(network).bounded().map_err(invalid)?;
        model.check()?;
        workload.check(&torus, &links, &model)?;
        Ok(Self { torus, links, model, workload })
    }

    pub fn torus(network: &Network) -> Result<&Torus, Error> {
        let Some(torus) = network.geometry().torus() else {
            return Err(invalid(
                "the machine is a tree, and packets are simulated only on a torus or mesh",
            ));
        };
        Ok(torus)
    }

    pub fn run(&self, control: &Control) -> Result<Report, Error> {
        let model = self.model;
        let mut order = 0;
        let listed =
            if let Workload::Messages(messages) = &self.workload { messages.len() } else { 0 };
        control.claim(LINK_BYTES * self.links.count() as u64 + CHUNK_BYTES * listed as u64)?;
        let mut run = Run {
            sources: Sources::new(&self.torus, &self.workload, model.random(0), &mut order),
            fabric: Fabric::new(&self.links, model.slots),
            crossing: Calendar::new(model.chunk_ns()),
            has_routing: !model.jitter || model.router_ns > 8.0 * model.chunk_ns(),
            routing: VecDeque::new(),
            injected: 0,
            claimed: 0,
            credits: VecDeque::new(),
            messages: Slab::new(),
            packets: Slab::new(),
            report: Report::new(listed, model.chunk_ns()),
            random: model.random(1),
            chunk_ns: model.chunk_ns(),
            credit_ns: model.credit_ns(),
            links: &self.links,
            model,
            order,
        };
        let cut_short = !run.drain(control)?;
        if control.is_cancelled() {
            return Err(Error::Cancelled);
        }
        assert!(cut_short || run.messages.is_empty(), "the spare slot keeps every ring moving");
        let Run { fabric, mut report, .. } = run;
        report.link_chunks = fabric.links.iter().map(|link| link.chunks_sent).collect();
        report.busy_ns =
            fabric.links.iter().map(|link| link.idle_from).fold(report.completion_ns, f64::max);
        report.peak_slots = model.slots - fabric.fewest_free;
        report.cut_short = cut_short;
        Ok(report)
    }
}

struct UnderWay {
    message: Message,
    listed: Option<u32>,
    packets_left: u32,
    delivered_ns: f64,
}

struct Packet {
    message: u32,
    bytes: u32,
    chunks_left: u32,
}

/// A delay that is the same for all makes a plain queue of its events, so only crossings and starts
/// need sorting.
struct Run<'a> {
    model: Model,
    chunk_ns: f64,
    credit_ns: f64,
    links: &'a Links,
    fabric: Fabric,
    sources: Sources<'a>,
    crossing: Calendar<Chunk>,
    /// With jitter no two events tie, so a short delay in a router is simply added to the crossing.
    has_routing: bool,
    /// Chunks inside a router.
    routing: VecDeque<(Moment, Chunk)>,
    /// Slots about to be free, by link.
    credits: VecDeque<(Moment, u32)>,
    messages: Slab<UnderWay>,
    packets: Slab<Packet>,
    random: Random,
    /// The chunks under way for which memory is claimed.
    claimed: u64,
    /// The chunks that have taken their first slot.
    injected: u64,
    /// Counts the events scheduled.
    order: u64,
    report: Report,
}

impl Run<'_> {
    /// False if it was stopped first.
    fn drain(&mut self, control: &Control) -> Result<bool, Error> {
        let mut checked = 0;
        for count in 0u64.. {
            let credit = self.credits.front().map_or(Moment::NEVER, |(moment, _)| *moment);
            let routed = self.routing.front().map_or(Moment::NEVER, |(moment, _)| *moment);
            let other = credit.min(routed).min(self.sources.peek());
            let crossed = self.crossing.peek(other);
            let next = crossed.min(other);
            if next == Moment::NEVER {
                break;
            }
            if count % WARM_EVERY as u64 == 0 {
                if self.order >= checked {
                    if control.should_stop() {
                        return Ok(false);
                    }
                    if self.injected - self.report.chunks > MAX_UNDER_WAY {
                        return Err(invalid(format!(
                            "more than the limit of {MAX_UNDER_WAY} chunks are in the network at \
                             once; lower the load or buffer_chunks"
                        )));
                    }
                    if let Some(more) =
                        (self.injected - self.report.chunks).checked_sub(self.claimed)
                    {
                        control.claim(CHUNK_BYTES * more)?;
                        self.claimed += more;
                    }
                    checked = self.order + CHECK_EVERY;
                }
                self.warm();
            }
            let now = next.ns();
            if next == crossed {
                let chunk = self.crossing.pop();
                self.cross(chunk, now);
            } else if let Some((_, link)) = self.credits.pop_front_if(|_| next == credit) {
                self.fabric.release(link).into_iter().for_each(|chunk| self.send(chunk, now));
            } else if let Some((_, chunk)) = self.routing.pop_front_if(|_| next == routed) {
                self.ask(chunk, now);
            } else {
                match self.sources.pop() {
                    Start::Injection(packet) => self.inject(packet, now),
                    start => self.start(start, now),
                }
            }
        }
        Ok(true)
    }

    fn warm(&self) {
        self.fabric.warm(
            self.crossing.due().iter().rev().take(WARM_EVERY / 2).map(|(_, chunk)| chunk.wanted),
        );
        self.fabric.warm(self.credits.iter().take(WARM_EVERY / 2).map(|&(_, link)| link));
    }

    #[inline]
    fn at(&mut self, ns: f64) -> Moment {
        self.order += 1;
        Moment::new(ns, self.order)
    }

    #[inline]
    fn router_ns(&mut self) -> f64 {
        self.model.router_ns
            + if self.model.jitter { self.random.exponential(ROUTER_JITTER_NS) } else { 0.0 }
    }

    #[inline(never)]
    fn start(&mut self, start: Start, now: f64) {
        let Some(message) = self.sources.message(start, now, &mut self.order) else { return };
        let listed = if let Start::Listed(at) = start { Some(at) } else { None };
        if message.from == message.to {
            let latency = self.router_ns();
            self.report.packet_delivered(now + latency, message.bytes as f64);
            return self.report.message_delivered(listed, latency, 0);
        }
        let count = self.model.packets(message.bytes);
        let full = u64::from(self.model.packet_bytes);
        let id = self.messages.insert(UnderWay {
            message,
            listed,
            packets_left: count as u32,
            delivered_ns: now,
        });
        for bytes in (0..count).map(|before| (message.bytes - before * full).min(full) as u32) {
            let packet = self.packets.insert(Packet {
                message: id,
                bytes,
                chunks_left: self.model.chunks_in_packet(bytes),
            });
            let ready = now + self.router_ns();
            self.sources.push(ready, Start::Injection(packet), &mut self.order);
        }
    }

    #[inline(never)]
    fn inject(&mut self, packet: u32, now: f64) {
        let Packet { message, mut chunks_left, .. } = *self.packets.get(packet);
        let Message { from, to, .. } = self.messages.get(message).message;
        let chunk = self.fabric.first_chunk(packet, from, to);
        while chunks_left > 0 && self.fabric.may_go(&chunk) {
            self.send(chunk, now);
            chunks_left -= 1;
        }
        if chunks_left > 0 {
            self.fabric.wait(chunk, chunks_left);
        }
    }

    #[inline]
    fn ask(&mut self, chunk: Chunk, now: f64) {
        if self.fabric.may_go(&chunk) { self.send(chunk, now) } else { self.fabric.wait(chunk, 1) }
    }

    /// The chunk takes its slot, and gives up the one before.
    #[inline(always)]
    fn send(&mut self, chunk: Chunk, now: f64) {
        let jitter = if self.model.jitter {
            self.random.exponential(LINK_JITTER * self.chunk_ns)
        } else {
            0.0
        };
        let sent = self.fabric.take(chunk);
        let link = &mut self.fabric.links[sent.held as usize];
        link.idle_from = link.idle_from.max(now) + self.chunk_ns + jitter;
        let arrival = link.idle_from;
        let mut delay = 0.0;
        if self.model.jitter && sent.wanted != NONE {
            delay = self.random.exponential(ROUTER_JITTER_NS)
                + if self.has_routing { 0.0 } else { self.model.router_ns };
        }
        let moment = self.at(arrival + delay);
        self.crossing.push(moment, sent);
        if chunk.held != NONE {
            self.credit(chunk.held, now);
        } else {
            self.injected += 1;
        }
    }

    #[inline]
    fn credit(&mut self, link: u32, now: f64) {
        let moment = self.at(now + self.credit_ns);
        self.credits.push_back((moment, link));
    }

    #[inline]
    fn cross(&mut self, chunk: Chunk, now: f64) {
        if chunk.wanted == NONE {
            self.credit(chunk.held, now);
            self.arrive(chunk.packet, now);
        } else if !self.has_routing {
            self.ask(chunk, now);
        } else {
            let moment = self.at(now + self.model.router_ns);
            self.routing.push_back((moment, chunk));
        }
    }

    fn arrive(&mut self, id: u32, now: f64) {
        self.report.chunks += 1;
        let packet = self.packets.get(id);
        packet.chunks_left -= 1;
        let Packet { message, bytes, chunks_left: 0 } = *packet else { return };
        self.packets.remove(id);
        let delivered = now + self.router_ns();
        self.report.packet_delivered(delivered, bytes.into());
        let under_way = self.messages.get(message);
        under_way.packets_left -= 1;
        under_way.delivered_ns = under_way.delivered_ns.max(delivered);
        if let UnderWay {
            message: Message { from, to, start_ns, .. },
            listed,
            packets_left: 0,
            delivered_ns,
        } = *under_way
        {
            self.report.message_delivered(
                listed,
                delivered_ns - start_ns,
                self.links.hops(from, to),
            );
            self.messages.remove(message);
        }
    }
}
