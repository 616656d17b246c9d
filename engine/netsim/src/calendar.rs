//! The queue of chunks that are crossing a link. It is a calendar queue (Brown, CACM 31, 1988),
//! whose buckets are called days.
//!
//! No crossing takes less than a chunk's time. So a day is a little shorter than that, nothing is
//! ever added to the current day, and each day is sorted once, when it comes.

use std::collections::VecDeque;

/// Up to this many events are sorted directly.
const FEW: usize = 24;
const MAX_SPARE_DAYS: usize = 16;

/// When something happens. Of two at one time, the one that was scheduled first comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u128);

impl Moment {
    pub(crate) const NEVER: Self = Self(u128::MAX);

    /// Doubles that are not negative sort as their bits do.
    #[inline]
    pub(crate) fn new(ns: f64, order: u64) -> Self {
        Self(u128::from(ns.to_bits()) << 64 | u128::from(order))
    }

    #[inline]
    pub(crate) fn ns(self) -> f64 {
        f64::from_bits((self.0 >> 64) as u64)
    }
}

pub(crate) struct Calendar<T> {
    days_per_ns: f64,
    today: u64,
    /// Today's events, the next last.
    due: Vec<(Moment, T)>,
    /// From tomorrow to the last day that has any.
    later: VecDeque<Vec<(Moment, T)>>,
    spare: Vec<Vec<(Moment, T)>>,
    counts: Vec<u32>,
}

impl<T: Copy + Default> Calendar<T> {
    pub(crate) fn new(shortest_delay_ns: f64) -> Self {
        let days_per_ns = 1.01 / shortest_delay_ns;
        Self {
            days_per_ns,
            today: 0,
            due: Vec::new(),
            later: VecDeque::new(),
            spare: Vec::new(),
            counts: Vec::new(),
        }
    }

    #[inline]
    fn day(&self, moment: Moment) -> u64 {
        (moment.ns() * self.days_per_ns) as i64 as u64
    }

    #[inline]
    pub(crate) fn push(&mut self, moment: Moment, event: T) {
        let ahead = self.day(moment).saturating_sub(self.today + 1) as usize;
        if ahead >= self.later.len() {
            self.later.resize_with(ahead + 1, || self.spare.pop().unwrap_or_default());
        }
        self.later[ahead].push((moment, event));
    }

    /// The moment of its next event if that may come before `other`, the next of all other events.
    #[inline]
    pub(crate) fn peek(&mut self, other: Moment) -> Moment {
        loop {
            if let Some((moment, _)) = self.due.last() {
                return *moment;
            }
            if other != Moment::NEVER && (self.day(other) <= self.today || self.later.is_empty()) {
                self.today = self.today.max(self.day(other));
                return Moment::NEVER;
            }
            let Some(tomorrow) = self.later.pop_front() else { return Moment::NEVER };
            self.today += 1;
            self.open(tomorrow);
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> T {
        self.due.pop().expect("it was peeked").1
    }

    /// Today's events, the next last.
    #[inline]
    pub(crate) fn due(&self) -> &[(Moment, T)] {
        &self.due
    }

    /// Sorts a day's events into `due`. Times that are spread over the day are first dealt into as
    /// many hours.
    #[inline(never)]
    fn open(&mut self, mut events: Vec<(Moment, T)>) {
        let latest_first = |event: &(Moment, T)| std::cmp::Reverse(event.0);
        if events.len() <= FEW {
            self.due.append(&mut events);
            self.due.sort_unstable_by_key(latest_first);
        } else {
            let hours = events.len();
            let end = (self.today + 1) as f64;
            let hour = |moment: Moment| {
                (((end - moment.ns() * self.days_per_ns) * hours as f64) as u32 as usize)
                    .min(hours - 1)
            };
            self.counts.clear();
            self.counts.resize(hours, 0);
            events.iter().for_each(|(moment, _)| self.counts[hour(*moment)] += 1);
            let mut sum = 0;
            let mut fullest = 0;
            for count in &mut self.counts {
                fullest = fullest.max(*count);
                sum += *count;
                *count = sum;
            }
            self.due.resize(hours, Default::default());
            for event in events.drain(..) {
                let next = &mut self.counts[hour(event.0)];
                *next -= 1;
                self.due[*next as usize] = event;
            }
            if fullest as usize > FEW {
                self.counts.push(hours as u32);
                self.counts.windows(2).for_each(|hour| {
                    self.due[hour[0] as usize..hour[1] as usize].sort_unstable_by_key(latest_first)
                });
            } else {
                finish_sorting(&mut self.due);
            }
        }
        if events.capacity() > 0 && self.spare.len() < MAX_SPARE_DAYS {
            self.spare.push(events);
        }
    }
}

/// An insertion sort, for events that are each within a few places of their own.
fn finish_sorting<T: Copy>(events: &mut [(Moment, T)]) {
    for next in 1..events.len() {
        let event = events[next];
        let mut at = next;
        while at > 0 && events[at - 1].0 < event.0 {
            events[at] = events[at - 1];
            at -= 1;
        }
        events[at] = event;
    }
}
