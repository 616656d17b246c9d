//! A budget of memory that pieces of work share. Each claims its estimate before it allocates.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Debug)]
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

/// A claim that the budget could not meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the work needs {} MiB of memory or more", wanted.div_ceil(1 << 20))]
pub struct Shortage {
    /// With what the same lease held already.
    pub wanted: u64,
    /// What the lease could have had with nothing else claimed.
    pub most: u64,
    pub limit: u64,
}

/// One piece of work's part of a budget, which is given back on drop.
#[derive(Debug)]
pub struct Lease {
    budget: Arc<Budget>,
    most: u64,
    /// How far its claims may take the whole budget's use.
    ceiling: u64,
    held: AtomicU64,
}

impl Budget {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), peak: AtomicU64::new(0) })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The most that has been used at once.
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    /// For a piece of work. It leaves room for its request, so the two together can always fit.
    pub fn lease(self: &Arc<Self>) -> Lease {
        Lease {
            budget: Arc::clone(self),
            most: self.limit - self.limit / 3,
            ceiling: self.limit,
            held: AtomicU64::new(0),
        }
    }

    pub fn lease_for_request(self: &Arc<Self>) -> Lease {
        Lease {
            budget: Arc::clone(self),
            most: self.limit / 3,
            ceiling: self.limit,
            held: AtomicU64::new(0),
        }
    }
}

impl Lease {
    /// For work that others must not crowd out. It may take the budget an eighth past its limit.
    pub fn with_reserve(mut self) -> Self {
        self.ceiling = self.ceiling.saturating_add(self.budget.limit / 8);
        self
    }

    pub fn claim(&self, bytes: u64) -> Result<(), Shortage> {
        let Budget { limit, used, peak } = &*self.budget;
        let wanted = self.held.load(Relaxed).saturating_add(bytes);
        let with_these = |used: u64| {
            used.checked_add(bytes).filter(|sum| *sum <= self.ceiling && wanted <= self.most)
        };
        let before = used.fetch_update(Relaxed, Relaxed, with_these).map_err(|_| Shortage {
            wanted,
            most: self.most,
            limit: *limit,
        })?;
        peak.fetch_max(before + bytes, Relaxed);
        self.held.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Counts memory that is taken already, even past the limit.
    pub fn add(&self, bytes: u64) {
        let before = self.budget.used.fetch_add(bytes, Relaxed);
        self.budget.peak.fetch_max(before + bytes, Relaxed);
        self.held.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.held.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leases_share_the_limit_and_give_back_what_they_held() {
        let budget = Budget::new(100);
        let first = budget.lease();
        let second = budget.lease();
        assert_eq!((first.claim(60), second.claim(30)), (Ok(()), Ok(())));
        assert_eq!(second.claim(20), Err(Shortage { wanted: 50, most: 67, limit: 100 }));
        let favoured = budget.lease().with_reserve();
        assert!(favoured.claim(22).is_ok() && favoured.claim(1).is_err());
        drop((first, favoured));
        assert_eq!(budget.peak(), 112);
        assert_eq!((second.claim(20), budget.used()), (Ok(()), 50));
        assert_eq!(second.claim(20), Err(Shortage { wanted: 70, most: 67, limit: 100 }));
    }
}
