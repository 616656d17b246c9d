//! Messages and packets, from their start to their delivery. Only those under way take memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rankwise_topology::{NodeId, Torus};

use crate::calendar::Moment;
use crate::random::Random;
use crate::{Message, Synthetic, Workload};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    /// An index into the workload's messages.
    Listed(u32),
    /// A node's message of this number.
    Generated(NodeId, u32),
    /// A packet, whose chunks ask for their first link.
    Injection(u32),
}

pub(crate) struct Sources<'a> {
    torus: &'a Torus,
    workload: &'a Workload,
    random: Random,
    queue: BinaryHeap<Reverse<(Moment, Start)>>,
    /// That of the queue's first.
    next: Moment,
}

impl<'a> Sources<'a> {
    /// Each start takes the next number of `order`.
    pub(crate) fn new(
        torus: &'a Torus,
        workload: &'a Workload,
        random: Random,
        order: &mut u64,
    ) -> Self {
        let mut sources =
            Self { torus, workload, random, queue: BinaryHeap::new(), next: Moment::NEVER };
        match workload {
            Workload::Messages(messages) => {
                // Adding zero turns a negative zero, whose bits sort last, into zero.
                (0..).zip(messages).for_each(|(at, message)| {
                    sources.push(message.start_ns + 0.0, Start::Listed(at), order)
                });
            }
            Workload::Synthetic(synthetic) => {
                (0..torus.node_count())
                    .for_each(|node| sources.schedule(synthetic, NodeId(node), 0, 0.0, order));
            }
        }
        sources
    }

    fn schedule(
        &mut self,
        synthetic: &Synthetic,
        node: NodeId,
        number: u32,
        now: f64,
        order: &mut u64,
    ) {
        if number < synthetic.messages_per_node {
            let start = now + self.random.exponential(synthetic.mean_gap_ns).abs();
            self.push(start, Start::Generated(node, number), order);
        }
    }

    pub(crate) fn push(&mut self, ns: f64, start: Start, order: &mut u64) {
        *order += 1;
        let moment = Moment::new(ns, *order);
        self.queue.push(Reverse((moment, start)));
        self.next = self.next.min(moment);
    }

    #[inline]
    pub(crate) fn peek(&self) -> Moment {
        self.next
    }

    pub(crate) fn pop(&mut self) -> Start {
        let Reverse((_, start)) = self.queue.pop().expect("it was peeked");
        self.next = self.queue.peek().map_or(Moment::NEVER, |first| first.0.0);
        start
    }

    /// The message that starts now, unless its pattern has no target for it.
    pub(crate) fn message(&mut self, start: Start, now: f64, order: &mut u64) -> Option<Message> {
        match (self.workload, start) {
            (Workload::Messages(messages), Start::Listed(at)) => Some(messages[at as usize]),
            (Workload::Synthetic(synthetic), Start::Generated(from, number)) => {
                self.schedule(synthetic, from, number + 1, now, order);
                let to = synthetic.pattern.target(self.torus, from, number, &mut self.random)?;
                Some(Message { from, to, bytes: synthetic.bytes, start_ns: now })
            }
            _ => unreachable!("a workload has starts of its own kind"),
        }
    }
}

/// A list whose freed places are used again.
pub(crate) struct Slab<T> {
    items: Vec<T>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    pub(crate) fn new() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }

    pub(crate) fn insert(&mut self, item: T) -> u32 {
        let Some(at) = self.free.pop() else {
            self.items.push(item);
            return self.items.len() as u32 - 1;
        };
        self.items[at as usize] = item;
        at
    }

    #[inline]
    pub(crate) fn get(&mut self, at: u32) -> &mut T {
        &mut self.items[at as usize]
    }

    pub(crate) fn remove(&mut self, at: u32) {
        self.free.push(at);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.len() == self.free.len()
    }
}
