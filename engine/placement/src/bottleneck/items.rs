//! What a search moves, which is ranks or the contents of whole nodes, and where those sit.

use crate::Traffic;

/// The holder of a free seat.
pub(super) const NOBODY: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Partner {
    pub(super) item: u32,
    pub(super) sent: f32,
    pub(super) received: f32,
}

/// Bytes are in units of the mean pair's, so that they stay within the range of 32 bits.
pub(super) struct Items {
    starts: Vec<u32>,
    partners: Vec<Partner>,
    /// By item, the bytes among its own ranks. Empty for single ranks.
    within: Vec<f32>,
}

fn unit(traffic: &Traffic) -> f64 {
    traffic.total_bytes() / traffic.pair_count() as f64
}

impl Items {
    pub(super) fn of_ranks(traffic: &Traffic) -> Self {
        let unit = unit(traffic);
        let partner = |(item, sent, received): (u32, f64, f64)| Partner {
            item,
            sent: (sent / unit) as f32,
            received: (received / unit) as f32,
        };
        let mut partners = Vec::with_capacity(2 * traffic.pair_count());
        partners.extend(
            (0..traffic.rank_count() as usize)
                .flat_map(|rank| traffic.exchanges(rank))
                .map(partner),
        );
        Self { starts: traffic.rows().0.to_vec(), partners, within: Vec::new() }
    }

    /// `group_of` is by rank.
    pub(super) fn of_groups(traffic: &Traffic, group_of: &[u32], groups: usize) -> Self {
        let unit = unit(traffic);
        let mut ranks: Vec<u32> = (0..traffic.rank_count()).collect();
        ranks.sort_by_key(|&rank| group_of[rank as usize]);
        let mut rest = &ranks[..];
        let mut items = Self { starts: vec![0], partners: Vec::new(), within: vec![0.0; groups] };
        let mut sums = vec![[0.0; 2]; groups];
        let mut met = Vec::new();
        for group in 0..groups as u32 {
            let count = rest.partition_point(|&rank| group_of[rank as usize] == group);
            let own = rest.split_off(..count).expect("they are among the rest");
            for (partner, sent, received) in
                own.iter().flat_map(|&rank| traffic.exchanges(rank as usize))
            {
                let other = group_of[partner as usize];
                let sum = &mut sums[other as usize];
                met.extend((*sum == [0.0; 2]).then_some(other));
                *sum = [sum[0] + sent, sum[1] + received];
            }
            for item in met.drain(..) {
                let [sent, received] =
                    std::mem::take(&mut sums[item as usize]).map(|sum| (sum / unit) as f32);
                match item == group {
                    true => items.within[group as usize] = sent,
                    false => items.partners.push(Partner { item, sent, received }),
                }
            }
            items.starts.push(items.partners.len() as u32);
        }
        items
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn are_groups(&self) -> bool {
        !self.within.is_empty()
    }

    #[inline]
    pub(super) fn partners(&self, item: u32) -> &[Partner] {
        &self.partners[self.starts[item as usize] as usize..self.starts[item as usize + 1] as usize]
    }

    #[inline]
    pub(super) fn within(&self, item: u32) -> f32 {
        self.within.get(item as usize).copied().unwrap_or(0.0)
    }
}

/// The slots of all the sites, one after another, and who holds each.
#[derive(Clone)]
pub(super) struct Seats {
    /// By site, and one more.
    first_seats: Vec<u32>,
    holders: Vec<u32>,
    /// By item.
    seats: Vec<u32>,
    sites: Vec<u32>,
    /// By site. Items move only between sites of one kind. Empty if all are alike.
    kinds: Vec<u32>,
}

impl Seats {
    /// `taken` gives each item's site and slot.
    pub(super) fn new(
        slots: impl Iterator<Item = u32>,
        taken: impl Iterator<Item = (u32, u32)>,
    ) -> Self {
        let mut first_seats = vec![0];
        slots.for_each(|count| first_seats.push(first_seats[first_seats.len() - 1] + count));
        let (sites, seats): (Vec<u32>, Vec<u32>) =
            taken.map(|(site, slot)| (site, first_seats[site as usize] + slot)).unzip();
        let mut holders = vec![NOBODY; first_seats[first_seats.len() - 1] as usize];
        (0..).zip(&seats).for_each(|(item, &seat)| holders[seat as usize] = item);
        Self { first_seats, holders, seats, sites, kinds: Vec::new() }
    }

    /// Each item sits alone on the site of its own number.
    pub(super) fn one_each(kinds: Vec<u32>) -> Self {
        let taken = (0..kinds.len() as u32).map(|site| (site, 0));
        let seats = Self::new(std::iter::repeat_n(1, kinds.len()), taken);
        Self { kinds, ..seats }
    }

    #[inline]
    pub(super) fn site_of(&self, item: u32) -> u32 {
        self.sites[item as usize]
    }

    pub(super) fn slot_of(&self, item: u32) -> u32 {
        self.seats[item as usize] - self.first_seats[self.site_of(item) as usize]
    }

    #[inline]
    pub(super) fn seat_of(&self, item: u32) -> u32 {
        self.seats[item as usize]
    }

    #[inline]
    pub(super) fn seats_on(&self, site: u32) -> std::ops::Range<u32> {
        self.first_seats[site as usize]..self.first_seats[site as usize + 1]
    }

    #[inline]
    pub(super) fn holder(&self, seat: u32) -> u32 {
        self.holders[seat as usize]
    }

    #[inline]
    pub(super) fn are_alike(&self, a: u32, b: u32) -> bool {
        self.kinds.is_empty() || self.kinds[a as usize] == self.kinds[b as usize]
    }

    /// Trades places with the holder of a seat on `site`, if it has one.
    pub(super) fn swap(&mut self, item: u32, seat: u32, site: u32) {
        let (home_seat, home) = (self.seat_of(item), self.site_of(item));
        let other = self.holder(seat);
        self.holders.swap(home_seat as usize, seat as usize);
        (self.seats[item as usize], self.sites[item as usize]) = (seat, site);
        if other != NOBODY {
            (self.seats[other as usize], self.sites[other as usize]) = (home_seat, home);
        }
    }
}
