//! The model with no jitter, written as plainly as it can be: one queue, and an event for
//! everything that happens.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rankwise_netsim::{Message, Model};
use rankwise_topology::{LinkEnds, LinkId, Links};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Chunk {
    message: usize,
    /// The links that it has crossed.
    hops: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Start(usize),
    Inject(usize, u32),
    Arrive(Chunk),
    Ask(Chunk),
    Credit(LinkId),
}

#[derive(Clone, Default)]
struct Link {
    idle_from: f64,
    held: u32,
    waiting: [VecDeque<Chunk>; 3],
}

struct Plain<'a> {
    model: Model,
    numbering: &'a Links,
    routes: Vec<Vec<LinkId>>,
    links: Vec<Link>,
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    scheduled: u64,
}

/// Each message's latency, and how many of its chunks arrived.
pub(crate) fn simulate(numbering: &Links, model: Model, messages: &[Message]) -> Vec<(f64, u64)> {
    let route = |message: &Message| {
        let mut route = Vec::new();
        numbering.route(message.from, message.to, |link, _| route.push(link));
        route
    };
    let routes = messages.iter().map(route).collect();
    let links = vec![Link::default(); numbering.count()];
    let mut run =
        Plain { model, numbering, routes, links, events: BinaryHeap::new(), scheduled: 0 };
    let mut results = vec![(model.router_ns, 0); messages.len()];
    messages
        .iter()
        .enumerate()
        .for_each(|(at, message)| run.schedule(message.start_ns, Event::Start(at)));
    while let Some(Reverse((time, _, event))) = run.events.pop() {
        let now = f64::from_bits(time);
        match event {
            Event::Start(message) if run.routes[message].is_empty() => {}
            Event::Start(message) => {
                let bytes = messages[message].bytes;
                let most = u64::from(model.packet_bytes);
                for sent in (0..bytes.max(1)).step_by(most as usize) {
                    let chunks = (bytes - sent).min(most).div_ceil(model.chunk_bytes.into()).max(1);
                    run.schedule(now + model.router_ns, Event::Inject(message, chunks as u32));
                }
            }
            Event::Inject(message, chunks) => {
                (0..chunks).for_each(|_| run.ask(Chunk { message, hops: 0 }, now))
            }
            Event::Arrive(Chunk { message, hops }) if hops == run.routes[message].len() => {
                run.credit(Chunk { message, hops }, now);
                results[message] =
                    (now + model.router_ns - messages[message].start_ns, results[message].1 + 1);
            }
            Event::Arrive(chunk) => run.schedule(now + model.router_ns, Event::Ask(chunk)),
            Event::Ask(chunk) => run.ask(chunk, now),
            Event::Credit(link) => {
                run.links[link.0 as usize].held -= 1;
                run.serve(link, now);
            }
        }
    }
    results
}

impl Plain<'_> {
    fn schedule(&mut self, time: f64, event: Event) {
        self.scheduled += 1;
        self.events.push(Reverse((time.to_bits(), self.scheduled, event)));
    }

    fn credit(&mut self, chunk: Chunk, now: f64) {
        if chunk.hops > 0 {
            self.schedule(
                now + 8.0 / self.model.bytes_per_ns,
                Event::Credit(self.routes[chunk.message][chunk.hops - 1]),
            );
        }
    }

    fn ask(&mut self, chunk: Chunk, now: f64) {
        let route = &self.routes[chunk.message];
        let way = |hop: usize| match self.numbering.ends(route[hop]) {
            LinkEnds::Torus { dimension, plus, .. } => (dimension, plus),
            _ => unreachable!(),
        };
        let class =
            if chunk.hops == 0 { 2 } else { usize::from(way(chunk.hops - 1) != way(chunk.hops)) };
        let link = route[chunk.hops];
        self.links[link.0 as usize].waiting[class].push_back(chunk);
        self.serve(link, now);
    }

    fn serve(&mut self, id: LinkId, now: f64) {
        for (class, needed) in [1, 2, 2].into_iter().enumerate() {
            while self.model.slots - self.links[id.0 as usize].held >= needed {
                let link = &mut self.links[id.0 as usize];
                let Some(chunk) = link.waiting[class].pop_front() else { break };
                link.held += 1;
                link.idle_from = link.idle_from.max(now) + self.model.chunk_ns();
                let arrival = link.idle_from;
                self.schedule(arrival, Event::Arrive(Chunk { hops: chunk.hops + 1, ..chunk }));
                self.credit(chunk, now);
            }
        }
    }
}
