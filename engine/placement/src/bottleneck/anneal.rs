//! Simulated annealing of the loads.
//!
//! The highest load alone gives a search nothing to follow. So it lowers the sum of a high power of
//! all loads and a little of their plain sum, which together are its *energy*. It keeps the state
//! whose highest load was least.

use super::fabric::Fabric;
use super::items::{Items, NOBODY, Partner, Seats};
use crate::Control;
use crate::random::Random;

/// A rise of 1% in the plain sum weighs as much as this many per cent in the highest load. Without
/// it, the resources that are not busy would fill up for nothing.
const PLAIN_WEIGHT: f64 = 0.05;
/// A round looks afresh for the busy resources, and then moves items for so many times as long.
const MOVES_PER_SURVEY: usize = 8;
const LEAST_ROUND: usize = 100_000;
/// As a share of the energy. After the first round, the moves that are taken set it.
const FIRST_TEMPERATURE: f64 = 1e-3;

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) steps: f64,
    /// The share of the moves that are taken at first though they make things worse.
    pub(super) heat: f64,
}

struct Annealer<'a> {
    fabric: &'a Fabric<'a>,
    items: &'a Items,
    seats: &'a mut Seats,
    random: &'a mut Random,
    /// By resource.
    loads: Vec<f64>,
    /// By resource, what the move under trial adds; and those that it touches.
    changes: Vec<f32>,
    changed: Vec<u32>,
    /// By site, the bytes to and from it that the move takes from one site to the other.
    shifts: Vec<[f32; 2]>,
    shifted: Vec<u32>,
    /// For each sender and receiver, the slope of the energy by their bytes. Empty on a large fabric.
    prices: Vec<f32>,
    /// Items to move, each about as often as its bytes load the busy resources.
    movers: Vec<u32>,
    /// One over the highest load at the start of the round.
    scale: f64,
    /// The weight of a load in the plain sum.
    linear: f64,
    steps: usize,
    /// The power is 8 at first, and 16 in the second half, which follows the highest load closely.
    is_sharp: bool,
}

#[inline]
fn power(x: f64, is_sharp: bool) -> f64 {
    let x = x * x;
    let x = x * x;
    let x = x * x;
    if is_sharp { x * x } else { x }
}

pub(super) fn anneal(
    fabric: &Fabric,
    items: &Items,
    seats: &mut Seats,
    schedule: Schedule,
    random: &mut Random,
    control: &Control,
) {
    let sites = fabric.nodes().len();
    let mut annealer = Annealer {
        fabric,
        items,
        seats,
        random,
        loads: vec![0.0; fabric.resource_count()],
        changes: vec![0.0; fabric.resource_count()],
        changed: Vec::new(),
        shifts: vec![[0.0; 2]; sites],
        shifted: Vec::new(),
        prices: Vec::new(),
        movers: Vec::new(),
        scale: 1.0,
        linear: 0.0,
        steps: 0,
        is_sharp: false,
    };
    annealer.add_all_loads();
    let mut best = (f64::INFINITY, annealer.seats.clone());
    let mut temperature = FIRST_TEMPERATURE;
    loop {
        let before = annealer.steps;
        let top = annealer.loads.iter().copied().fold(0.0, f64::max);
        if top < best.0 * (1.0 - 1e-6) {
            best.0 = top;
            best.1.clone_from(annealer.seats);
        }
        let done = annealer.steps as f64 / schedule.steps;
        if done >= 1.0 || top == 0.0 || control.should_stop() {
            break;
        }
        annealer.is_sharp = done > 0.5;
        let energy = annealer.survey(top);
        let length = ((annealer.steps - before) * MOVES_PER_SURVEY).max(LEAST_ROUND);
        let end = (annealer.steps + length).min(schedule.steps as usize + 1);
        let (mut tried, mut worsened) = (0u32, 0u32);
        // A round of a large job is long, so the time limit is looked at within it.
        while annealer.steps < end && (tried % 4096 != 4095 || !control.should_stop()) {
            let allowed = -temperature * energy * annealer.random.unit().ln();
            tried += 1;
            worsened +=
                u32::from(annealer.try_move(allowed).is_some_and(|rise| rise > 1e-9 * energy));
        }
        control.advance((annealer.steps - before) as f64);
        let wanted = f64::from(tried) * schedule.heat * (1.0 - done).powi(2);
        let correction = ((wanted + 0.5) / (f64::from(worsened) + 0.5)).sqrt().clamp(0.5, 1.5);
        temperature = (temperature * correction).min(1.0);
    }
    *annealer.seats = best.1;
}

impl Annealer<'_> {
    fn add_all_loads(&mut self) {
        for item in 0..self.items.count() as u32 {
            let own = (item, self.items.within(item));
            let partners =
                self.items.partners(item).iter().map(|partner| (partner.item, partner.sent));
            for (other, bytes) in partners.chain([own]) {
                let add = |resource: u32, load: f32| {
                    self.loads[resource as usize] += f64::from(bytes * load)
                };
                self.steps +=
                    self.fabric.route(self.seats.site_of(item), self.seats.site_of(other), add);
            }
        }
    }

    /// Starts a round, and gives the energy.
    fn survey(&mut self, top: f64) -> f64 {
        self.scale = top.recip();
        let exponent = if self.is_sharp { 16.0 } else { 8.0 };
        let energy: f64 =
            self.loads.iter().map(|load| power(load * self.scale, self.is_sharp)).sum();
        self.linear = PLAIN_WEIGHT * exponent * energy / self.loads.iter().sum::<f64>();
        // The changes are all zero between moves, so their list is lent for the slopes.
        let mut slopes = std::mem::take(&mut self.changes);
        for (slope, &load) in slopes.iter_mut().zip(&self.loads) {
            let of_power = if load > 0.0 {
                exponent * power(load * self.scale, self.is_sharp) / load
            } else {
                0.0
            };
            *slope = (of_power + self.linear) as f32;
        }
        self.steps += 2 * self.loads.len();
        let fabric = self.fabric;
        let mut steps = 0;
        let mut price = |from: u32, to: u32| {
            let mut sum = 0.0;
            steps +=
                fabric.route(from, to, |resource, load| sum += slopes[resource as usize] * load);
            sum
        };
        let sites = fabric.nodes().len() as u32;
        if fabric.is_small() {
            self.prices.clear();
            self.prices.extend((0..sites * sites).map(|pair| price(pair / sites, pair % sites)));
        }
        let mut weights = vec![0.0f32; self.items.count()];
        for item in 0..self.items.count() as u32 {
            let from = self.seats.site_of(item);
            for partner in self.items.partners(item) {
                let to = self.seats.site_of(partner.item);
                if from != to {
                    let listed =
                        self.prices.get((from as usize * sites as usize) + to as usize).copied();
                    let weight = partner.sent * listed.unwrap_or_else(|| price(from, to));
                    weights[item as usize] += weight;
                    weights[partner.item as usize] += weight;
                }
            }
            self.steps += 4 + 2 * self.items.partners(item).len();
        }
        self.steps += steps;
        slopes.fill(0.0);
        self.changes = slopes;
        self.choose_movers(&weights);
        energy
    }

    /// By systematic sampling.
    fn choose_movers(&mut self, weights: &[f32]) {
        let spacing = weights.iter().map(|&weight| f64::from(weight)).sum::<f64>()
            / (2 * weights.len()) as f64;
        let mut due = spacing * self.random.unit();
        self.movers.clear();
        for (item, &weight) in (0..).zip(weights).filter(|_| spacing > 0.0) {
            due -= f64::from(weight);
            while due < 0.0 {
                self.movers.push(item);
                due += spacing;
            }
        }
    }

    fn any_partner(&mut self, item: u32) -> u32 {
        match self.items.partners(item) {
            [] => item,
            partners => partners[self.random.below(partners.len())].item,
        }
    }

    /// An item, and a seat on another site with that site.
    fn propose(&mut self) -> Option<(u32, u32, u32)> {
        let item = match self.random.below(4) {
            1.. if !self.movers.is_empty() => self.movers[self.random.below(self.movers.len())],
            _ => self.random.below(self.items.count()) as u32,
        };
        let home = self.seats.site_of(item);
        let partner = self.any_partner(item);
        let mut site = self.seats.site_of(partner);
        if self.items.are_groups() {
            site = match self.random.below(4) {
                0 => self.random.below(self.items.count()) as u32,
                1 => self.fabric.near(home, self.random),
                _ => self.fabric.near(site, self.random),
            };
            let is_possible = site != home && self.seats.are_alike(home, site);
            return is_possible.then_some((item, site, site));
        }
        for _ in 0..3 {
            if site == home {
                let partner = self.any_partner(item);
                site = self.seats.site_of(partner);
            }
        }
        if site == home {
            return None;
        }
        // Best is a rank that has a partner on the site that it would go to.
        let seats = self.seats.seats_on(site);
        let mut seat = 0;
        for _ in 0..6 {
            seat = seats.start + self.random.below(seats.len()) as u32;
            let other = self.seats.holder(seat);
            self.steps += 3;
            if other == NOBODY {
                break;
            }
            let partner = self.any_partner(other);
            if self.seats.site_of(partner) == home {
                break;
            }
        }
        Some((item, seat, site))
    }

    /// Makes a move if it raises the energy by less than `allowed`, and gives that rise.
    fn try_move(&mut self, allowed: f64) -> Option<f64> {
        self.steps += 16;
        let (item, seat, site) = self.propose()?;
        let home = self.seats.site_of(item);
        let other = self.seats.holder(seat);
        let mutual = self.gather(item, other, 1.0);
        let mut within = self.items.within(item);
        if other != NOBODY {
            self.gather(other, item, -1.0);
            within -= self.items.within(other);
        }
        let inner = [
            (home, site, -mutual),
            (site, home, mutual),
            (home, home, -within),
            (site, site, within),
        ];
        let is_hopeless = !self.prices.is_empty() && self.estimate(home, site, &inner) > allowed;
        let shifted = std::mem::take(&mut self.shifted);
        for &far in &shifted {
            let [sent, received] = std::mem::take(&mut self.shifts[far as usize]);
            if !is_hopeless {
                self.change(home, far, -sent);
                self.change(site, far, sent);
                self.change(far, home, -received);
                self.change(far, site, received);
            }
        }
        self.shifted = shifted;
        self.shifted.clear();
        if is_hopeless {
            return None;
        }
        inner.into_iter().for_each(|(from, to, bytes)| self.change(from, to, bytes));
        let rise = self.settle(allowed)?;
        self.seats.swap(item, seat, site);
        Some(rise)
    }

    /// Adds an item's bytes to the shifts. Gives what it sends to `other` beyond what it receives.
    fn gather(&mut self, item: u32, other: u32, sign: f32) -> f32 {
        let mut mutual = 0.0;
        let partners = self.items.partners(item);
        for &Partner { item: partner, sent, received } in partners {
            if partner == other {
                mutual = sent - received;
                continue;
            }
            let site = self.seats.site_of(partner);
            let shift = &mut self.shifts[site as usize];
            if *shift == [0.0; 2] {
                self.shifted.push(site);
            }
            *shift = [shift[0] + sign * sent, shift[1] + sign * received];
        }
        self.steps += 2 * partners.len();
        mutual
    }

    /// The energy is convex, so its slopes give a bound on the rise, as long as they are fresh.
    fn estimate(&mut self, home: u32, site: u32, inner: &[(u32, u32, f32)]) -> f64 {
        let sites = self.shifts.len();
        let price = |from: u32, to: u32| self.prices[from as usize * sites + to as usize];
        let of_site = |&far: &u32| {
            let [sent, received] = self.shifts[far as usize];
            sent * (price(site, far) - price(home, far))
                + received * (price(far, site) - price(far, home))
        };
        let outer: f32 = self.shifted.iter().map(of_site).sum();
        let inner: f32 = inner.iter().map(|&(from, to, bytes)| bytes * price(from, to)).sum();
        self.steps += 3 * self.shifted.len();
        f64::from(outer + inner)
    }

    #[inline]
    fn change(&mut self, from: u32, to: u32, bytes: f32) {
        if bytes != 0.0 {
            self.steps += self.fabric.route(from, to, |resource, load| {
                let change = &mut self.changes[resource as usize];
                if *change == 0.0 {
                    self.changed.push(resource);
                }
                // The least number keeps a change that cancels out from being listed twice.
                let sum = *change + bytes * load;
                *change = if sum == 0.0 { f32::MIN_POSITIVE } else { sum };
            });
        }
    }

    fn settle(&mut self, allowed: f64) -> Option<f64> {
        let mut rise = 0.0;
        for &resource in &self.changed {
            let (load, change) =
                (self.loads[resource as usize], f64::from(self.changes[resource as usize]));
            rise += power((load + change) * self.scale, self.is_sharp)
                - power(load * self.scale, self.is_sharp)
                + self.linear * change;
        }
        self.steps += 2 * self.changed.len();
        let is_taken = rise < allowed;
        for resource in self.changed.drain(..) {
            let change = std::mem::take(&mut self.changes[resource as usize]);
            if is_taken {
                self.loads[resource as usize] += f64::from(change);
            }
        }
        is_taken.then_some(rise)
    }
}
