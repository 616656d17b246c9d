//! Lowers the worst-case congestion (Hoefler and Snir, ICS 2011), which is the load on the busiest
//! link. It starts from a placement of low cost.
//!
//! The highest load alone gives a search nothing to follow. So simulated annealing lowers the sum
//! of the loads' eighth powers, and keeps the state whose highest load was least. Whole nodes move
//! first, and then single ranks.

mod anneal;

use anneal::{Items, Partner, Sites};
use rankwise_topology::{Links, NodeId};
use rayon::prelude::*;

use crate::loads::{Flow, Loads, flows};
use crate::random::Random;
use crate::{Control, Effort, Error, Job, Options, Placement};

/// The unit of the budget: updates of a link's load for each rank.
const STEPS_PER_RANK: f64 = 30_000.0;
/// Smaller jobs get the budget of so many ranks, which is still over in an instant.
const MIN_RANKS: f64 = 500.0;
/// Beyond so many ranks the budget grows with the square root only, which bounds the time of a
/// large job.
const LINEAR_UP_TO: f64 = 4_000.0;
/// The first chain stays near its start, and the second may go far from it.
const TEMPERATURE_OF_CHAIN: [f64; 2] = [0.1, 1.0];

/// What one effort adds to those below it.
struct Stage {
    effort: Effort,
    /// Of the unit, for each chain.
    multiple: f64,
    chains: usize,
}

/// `bench/run congestion` shows what a change to these costs and gains.
const STAGES: [Stage; 3] = [
    Stage { effort: Effort::Fast, multiple: 0.1, chains: 1 },
    Stage { effort: Effort::Default, multiple: 0.5, chains: 2 },
    Stage { effort: Effort::Best, multiple: 8.0, chains: 2 },
];

/// A smaller share of the load is not worth a higher cost.
const MIN_GAIN: f64 = 0.005;

/// The load on the busiest link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Congestion {
    pub bytes: f64,
    /// Under the placement that the cost objective gives.
    pub cost_objective_bytes: f64,
    pub default_bytes: f64,
}

/// A placement whose busiest link carries no more than that of `cheap` or of the default order, and
/// whether it descends from the default order.
pub(crate) fn lower_congestion(
    job: &Job,
    links: &Links,
    cheap: Placement,
    options: Options,
    control: &Control,
) -> Result<(Placement, bool, Congestion), Error> {
    let measured = |placement: Placement| {
        Ok((Loads::new(links, &flows(job, &placement), control)?.highest(), placement))
    };
    let (cheap, default) = rayon::join(|| measured(cheap), || measured(job.default_order()));
    let cheap: (f64, Placement) = cheap?;
    let default: (f64, Placement) = default?;
    let cost_objective_bytes = cheap.0;
    let default_bytes = default.0;
    let from_default = default_bytes < cost_objective_bytes;
    let mut best = if from_default { default } else { cheap };

    let ranks = (job.ranks() as f64).max(MIN_RANKS);
    let unit = STEPS_PER_RANK * ranks.min((ranks * LINEAR_UP_TO).sqrt());
    let random = Random::new(!options.seed);
    for (number, Stage { effort, multiple, chains }) in STAGES.into_iter().enumerate() {
        if effort > options.effort || best.0 == 0.0 || control.should_stop() {
            break;
        }
        let chain = |chain: usize| {
            let mut random = random.fork(2 * number + chain);
            let steps = (unit * multiple) as u64;
            let search =
                Search { job, links, control, start_temperature: TEMPERATURE_OF_CHAIN[chain] };
            let moved = search.move_nodes(&best.1, steps / 2, &mut random);
            measured(if control.should_stop() {
                moved
            } else {
                search.move_ranks(moved, steps / 2, &mut random)
            })
        };
        let found: Vec<_> = (0..chains).into_par_iter().map(chain).collect::<Result<_, Error>>()?;
        for other in found {
            if other.0 < best.0 * (1.0 - MIN_GAIN) {
                best = other;
            }
        }
    }
    Ok((best.1, from_default, Congestion { bytes: best.0, cost_objective_bytes, default_bytes }))
}

struct Search<'a> {
    job: &'a Job<'a>,
    links: &'a Links,
    control: &'a Control,
    start_temperature: f64,
}

impl Search<'_> {
    /// Swaps the contents of two like nodes, of which one may be empty.
    fn move_nodes(&self, placement: &Placement, steps: u64, random: &mut Random) -> Placement {
        let used = used_nodes(placement);
        let item = |node: NodeId| used.binary_search(&node).expect("it has a rank") as u32;
        let both_ways = |Flow { from, to, bytes }| {
            let from = item(from);
            let to = item(to);
            [
                (from, Partner { item: to, sent: bytes, received: 0.0 }),
                (to, Partner { item: from, sent: 0.0, received: bytes }),
            ]
        };
        let mut pairs: Vec<_> =
            flows(self.job, placement).into_iter().flat_map(both_ways).collect();
        pairs.sort_by_key(|(own, partner)| (*own, partner.item));
        pairs.dedup_by(|(own, partner), (earlier, kept)| {
            let is_same = (*own, partner.item) == (*earlier, kept.item);
            if is_same {
                kept.sent += partner.sent;
                kept.received += partner.received;
            }
            is_same
        });
        let job = self.job;
        let slots = |from, to| {
            usize::from(
                job.allocation.contains(to) && job.layout_number(from) == job.layout_number(to),
            )
        };
        let sites = Sites::new(used.iter().map(|&node| (node, 0)).collect(), &slots);
        let moved = self.anneal(&Items::new(used.len(), pairs.into_iter()), sites, steps, random);
        let mut placement = placement.clone();
        placement.0.iter_mut().for_each(|at| at.node = moved[item(at.node) as usize].0);
        placement
    }

    /// Swaps ranks, or moves one to a free slot, among the nodes in use.
    fn move_ranks(&self, placement: Placement, steps: u64, random: &mut Random) -> Placement {
        let mut placement = self.job.on_slots(&placement);
        let used = used_nodes(&placement);
        let cores = |node| self.job.layout(node).first_cores();
        let partners = |rank: usize| {
            let exchanges = self.job.traffic.exchanges(rank);
            exchanges
                .map(move |(item, sent, received)| (rank as u32, Partner { item, sent, received }))
        };
        let items = Items::new(self.job.ranks(), (0..self.job.ranks()).flat_map(partners));
        let slots = placement.0.iter().map(|at| {
            (at.node, cores(at.node).binary_search(&at.core).expect("it is on a slot") as u32)
        });
        let capacity =
            |_, to| if used.binary_search(&to).is_ok() { self.job.capacity(to) } else { 0 };
        let moved = self.anneal(&items, Sites::new(slots.collect(), &capacity), steps, random);
        for (at, (node, slot)) in placement.0.iter_mut().zip(moved) {
            at.node = node;
            at.core = cores(node)[slot as usize];
        }
        placement
    }
}

fn used_nodes(placement: &Placement) -> Vec<NodeId> {
    let mut nodes: Vec<_> = placement.0.iter().map(|at| at.node).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
