//! Anneals items, which are ranks or whole nodes' contents, over slots of nodes.

use rankwise_topology::{Links, NodeId};
use rustc_hash::FxHashMap;

use super::Search;
use crate::random::Random;

/// Each round looks afresh for the busiest links, and for the items whose bytes cross them.
const MAX_ROUNDS: u64 = 200;
/// A link counts as busy from this share of the highest load.
const BUSY: f64 = 0.9;
/// A rise of 1% in the sum of the loads weighs as much as this many per cent in the highest.
/// Without it, the links that are not busy would fill up for nothing.
const TOTAL_WEIGHT: f64 = 0.2;
/// The norm that stands in for the highest load. The eighth power follows it closely, and takes
/// three multiplications.
const POWER: i32 = 8;
/// The first temperature at a start temperature of 1. It lets a move fill one more link to about
/// two thirds of the highest load.
const START_TEMPERATURE: f64 = 0.05;
/// Off a torus, a move aims at a node up to so many places away in machine order, which is mostly
/// on the same leaf.
const NEARBY_NODES: usize = 16;

/// A node, and one of its slots.
type Site = (NodeId, u32);

#[derive(Clone, Copy)]
pub(super) struct Partner {
    pub(super) item: u32,
    pub(super) sent: f64,
    pub(super) received: f64,
}

pub(super) struct Items {
    starts: Vec<u32>,
    partners: Vec<Partner>,
}

impl Items {
    /// `pairs` come in order of their item, and each is there from both its ends.
    pub(super) fn new(count: usize, pairs: impl Iterator<Item = (u32, Partner)>) -> Self {
        let mut starts = vec![0; count + 1];
        let partners = pairs
            .inspect(|&(item, _)| starts[item as usize + 1] += 1)
            .map(|(_, partner)| partner)
            .collect();
        (0..count).for_each(|item| starts[item + 1] += starts[item]);
        Self { starts, partners }
    }

    fn of(&self, item: u32) -> &[Partner] {
        &self.partners[self.starts[item as usize] as usize..self.starts[item as usize + 1] as usize]
    }
}

pub(super) struct Sites<'a> {
    /// By item.
    of: Vec<Site>,
    holders: FxHashMap<Site, u32>,
    /// How many slots of the second node are open to an item on the first.
    slots: &'a dyn Fn(NodeId, NodeId) -> usize,
}

impl<'a> Sites<'a> {
    pub(super) fn new(of: Vec<Site>, slots: &'a dyn Fn(NodeId, NodeId) -> usize) -> Self {
        Self { holders: of.iter().copied().zip(0..).collect(), of, slots }
    }

    fn node(&self, item: u32) -> NodeId {
        self.of[item as usize].0
    }
}

/// The loads, and a change to them that is being tried.
struct Trial<'a> {
    links: &'a Links,
    loads: Vec<f64>,
    changes: Vec<f64>,
    changed: Vec<u32>,
    steps: u64,
}

impl Trial<'_> {
    fn add(&mut self, from: NodeId, to: NodeId, bytes: f64) {
        self.steps += 2;
        if from != to && bytes != 0.0 {
            let before = self.changed.len();
            self.links.route(from, to, |link| {
                self.changes[link.0 as usize] += bytes;
                self.changed.push(link.0);
            });
            self.steps += (self.changed.len() - before) as u64;
        }
    }

    /// Moves the bytes between `item` and its partners, but for `other`, which trades places with
    /// it.
    fn shift(&mut self, items: &Items, sites: &Sites, item: u32, to: NodeId, other: Option<u32>) {
        let from = sites.node(item);
        for &Partner { item: partner, sent, received } in items.of(item) {
            let at = sites.node(partner);
            self.add(from, at, -sent);
            if Some(partner) == other {
                self.add(to, from, sent);
            } else {
                self.add(to, at, sent);
                self.add(at, from, -received);
                self.add(at, to, received);
            }
        }
    }

    /// Keeps the change if it raises the sum of the loads' eighth powers, in units of `top`, and
    /// their plain sum at `penalty`, by less than `allowed`.
    fn settle(&mut self, top: f64, penalty: f64, allowed: f64, kept: &mut Vec<(u32, f64)>) -> bool {
        let scale = top.recip();
        let mut rise = 0.0;
        kept.clear();
        for link in self.changed.drain(..) {
            let load = self.loads[link as usize];
            let change = std::mem::take(&mut self.changes[link as usize]);
            if change != 0.0 {
                rise += ((load + change) * scale).powi(POWER) - (load * scale).powi(POWER)
                    + penalty * change;
                kept.push((link, load + change));
            }
        }
        let is_kept = rise < allowed && !kept.is_empty();
        if is_kept {
            for &(link, load) in kept.iter() {
                self.loads[link as usize] = load;
            }
        }
        is_kept
    }
}

impl Search<'_> {
    /// The sites at which the busiest link carried least.
    pub(super) fn anneal(
        &self,
        items: &Items,
        mut sites: Sites,
        steps: u64,
        random: &mut Random,
    ) -> Vec<Site> {
        let zeros = || vec![0.0; self.links.count()];
        let mut trial = Trial {
            links: self.links,
            loads: zeros(),
            changes: zeros(),
            changed: Vec::new(),
            steps: 0,
        };
        let mut survey = self.links.count() as u64 / 4 + items.partners.len() as u64;
        for (item, partner) in self.pairs(items) {
            self.links.route(sites.node(item), sites.node(partner.item), |link| {
                trial.loads[link.0 as usize] += partner.sent;
                survey += 1;
            });
        }
        if self.control.should_stop() {
            return sites.of;
        }
        let rounds = (steps / (3 * survey + 1)).clamp(2, MAX_ROUNDS);
        let mut best = (f64::INFINITY, Vec::new());
        let mut kept = Vec::new();
        for round in 0..=rounds {
            let top = trial.loads.iter().copied().fold(0.0, f64::max);
            if top < best.0 * (1.0 - 1e-9) {
                best = (top, sites.of.clone());
            }
            if round == rounds || top == 0.0 || self.control.should_stop() {
                break;
            }
            let busy = self.busy_pairs(items, &sites, &trial.loads, BUSY * top);
            let powers: f64 = trial.loads.iter().map(|load| (load / top).powi(POWER)).sum();
            let penalty =
                TOTAL_WEIGHT * f64::from(POWER) * powers / trial.loads.iter().sum::<f64>();
            let temperature = START_TEMPERATURE
                * self.start_temperature
                * (1.0 - (round + 1) as f64 / rounds as f64).powi(2);
            let end = trial.steps + steps / rounds;
            while trial.steps < end && !busy.is_empty() && !self.control.should_stop() {
                trial.steps += 8;
                let Some((item, site)) =
                    self.propose(items, &sites, busy[random.below(busy.len())], random)
                else {
                    continue;
                };
                let home = sites.of[item as usize];
                let other = sites.holders.get(&site).copied();
                trial.shift(items, &sites, item, site.0, other);
                if let Some(other) = other {
                    trial.shift(items, &sites, other, home.0, Some(item));
                }
                if trial.settle(top, penalty, -temperature * random.unit().ln(), &mut kept) {
                    sites.holders.remove(&home);
                    for (moved, site) in
                        other.map(|other| (other, home)).into_iter().chain([(item, site)])
                    {
                        sites.of[moved as usize] = site;
                        sites.holders.insert(site, moved);
                    }
                }
            }
        }
        best.1
    }

    /// Each item with each of its partners, until the search must stop.
    fn pairs<'a>(&self, items: &'a Items) -> impl Iterator<Item = (u32, &'a Partner)> {
        let all = (0..items.starts.len() as u32 - 1).take_while(|_| !self.control.should_stop());
        all.flat_map(|item| items.of(item).iter().map(move |partner| (item, partner)))
    }

    /// The senders and receivers of the bytes on the links that carry at least `level`.
    fn busy_pairs(&self, items: &Items, sites: &Sites, loads: &[f64], level: f64) -> Vec<[u32; 2]> {
        let is_busy = |&(item, partner): &(u32, &Partner)| {
            let mut is_busy = false;
            self.links.route(sites.node(item), sites.node(partner.item), |link| {
                is_busy |= loads[link.0 as usize] >= level
            });
            is_busy && partner.sent > 0.0
        };
        self.pairs(items).filter(is_busy).map(|(item, partner)| [item, partner.item]).collect()
    }

    /// One end of a busy pair, and a site on or beside the node of one of its partners.
    fn propose(
        &self,
        items: &Items,
        sites: &Sites,
        pair: [u32; 2],
        random: &mut Random,
    ) -> Option<(u32, Site)> {
        let end = random.below(2);
        let item = pair[end];
        let partners = items.of(pair[end]);
        let near =
            [pair[1 - end], partners[random.below(partners.len())].item, item][random.below(3)];
        let home = sites.node(item);
        let mut node = sites.node(near).0;
        if near == item || (sites.slots)(home, home) == 1 || random.below(4) == 0 {
            node = match self.links.axes() {
                [] => node.checked_add_signed(
                    random.below(2 * NEARBY_NODES + 1) as i32 - NEARBY_NODES as i32,
                )?,
                axes => {
                    let axis = &axes[random.below(axes.len())];
                    let at = node / axis.stride % axis.dimension.extent;
                    node - at * axis.stride
                        + axis.dimension.step(at, random.below(2) == 0) * axis.stride
                }
            };
        }
        let slots = (sites.slots)(home, NodeId(node));
        if slots == 0 || NodeId(node) == home {
            return None;
        }
        Some((item, (NodeId(node), random.below(slots) as u32)))
    }
}
