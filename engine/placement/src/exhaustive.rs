//! Solves a tiny job exactly, by trying every placement that could still beat the best so far.

use rankwise_topology::{Address, Location};

use crate::{Job, Placement};

/// The most slots, and the most placements on them: nine ranks on nine cores are within both.
const MOST_SLOTS: usize = 64;
const MOST_PLACEMENTS: usize = 400_000;

/// `None` if the job is not tiny.
pub(crate) fn solve(job: &Job) -> Option<Placement> {
    let count = Some(job.slot_count() as usize).filter(|&n| n <= MOST_SLOTS)?;
    (0..job.ranks()).try_fold(1, |ways, rank| Some(ways * (count - rank)).filter(|&ways| ways <= MOST_PLACEMENTS))?;
    let mut slots: Vec<_> =
        job.slots(job.allocation.nodes()).map(|slot| (slot, job.machine.metric().address(slot))).collect();
    let mut best = (f64::INFINITY, Vec::new());
    extend(job, &mut slots, 0, 0.0, &mut best);
    Some(Placement(best.1))
}

/// The ranks below `rank` have the first slots, at this `cost`.
fn extend(job: &Job, slots: &mut [(Location, Address)], rank: usize, cost: f64, best: &mut (f64, Vec<Location>)) {
    if rank == job.ranks() {
        *best = (cost, slots[..rank].iter().map(|slot| slot.0).collect());
        return;
    }
    let (partners, bytes) = job.traffic.row(rank);
    for free in rank..slots.len() {
        slots.swap(rank, free);
        let placed = partners.iter().zip(bytes).take_while(|&(&partner, _)| (partner as usize) < rank);
        let distance = |partner: u32| job.machine.metric().distance(slots[rank].1, slots[partner as usize].1);
        let cost = placed.fold(cost, |cost, (&partner, bytes)| cost + bytes * distance(partner));
        if cost < best.0 {
            extend(job, slots, rank + 1, cost, best);
        }
        slots.swap(rank, free);
    }
}
