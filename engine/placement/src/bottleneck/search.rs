//! One chain of the search: turns of moving whole nodes and then single ranks.

use rankwise_topology::Location;

use super::Moves;
use super::anneal::{Schedule, anneal};
use super::fabric::Fabric;
use super::items::{Items, Seats};
use crate::random::Random;
use crate::{Control, Job, Placement};

/// Of a turn's steps, those that move whole nodes. They are few, so they need few steps.
const NODE_SHARE: f64 = 0.2;

pub(super) struct Search<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) fabric: &'a Fabric<'a>,
    /// Absent if single ranks do not move.
    pub(super) ranks: Option<&'a Items>,
    pub(super) moves: Moves,
    pub(super) control: &'a Control,
}

impl Search<'_> {
    pub(super) fn run(
        &self,
        start: &Placement,
        whole: Schedule,
        turns: usize,
        random: &mut Random,
    ) -> Placement {
        let mut placement = start.clone();
        let steps = whole.steps / turns as f64;
        let node_steps = if self.ranks.is_some() { NODE_SHARE * steps } else { steps };
        // Each turn is half as hot as the one before, and nodes get twice the heat of ranks.
        let mut heat = whole.heat;
        for _ in (0..turns).take_while(|_| !self.control.should_stop()) {
            self.move_nodes(
                &mut placement,
                Schedule { steps: node_steps, heat: 2.0 * heat },
                random,
            );
            if let Some(ranks) = self.ranks {
                self.move_ranks(
                    ranks,
                    &mut placement,
                    Schedule { steps: steps - node_steps, heat },
                    random,
                );
            }
            heat /= 2.0;
        }
        placement
    }

    /// Swaps the contents of two like nodes, of which one may be empty.
    fn move_nodes(&self, placement: &mut Placement, schedule: Schedule, random: &mut Random) {
        let nodes = self.fabric.nodes();
        let site_of: Vec<u32> = placement.0.iter().map(|at| self.fabric.site(at.node)).collect();
        let mut ranks_on = vec![0; nodes.len()];
        site_of.iter().for_each(|&site| ranks_on[site as usize] += 1);
        // A launcher that takes blocks gives a node the count of ranks that it has by default.
        let is_full = |site: usize| [0, self.job.capacity(nodes[site])].contains(&ranks_on[site]);
        let kind = |site: usize| match self.moves == Moves::Nodes && !is_full(site) {
            true => u32::MAX - site as u32,
            false => self.job.layout_number(nodes[site]) as u32,
        };
        let items = Items::of_groups(self.job.traffic, &site_of, nodes.len());
        let mut seats = Seats::one_each((0..nodes.len()).map(kind).collect());
        anneal(self.fabric, &items, &mut seats, schedule, random, self.control);
        for (at, site) in placement.0.iter_mut().zip(site_of) {
            at.node = nodes[seats.site_of(site) as usize];
        }
    }

    /// Swaps two ranks, or moves one to a free slot, among the nodes in use.
    fn move_ranks(
        &self,
        ranks: &Items,
        placement: &mut Placement,
        schedule: Schedule,
        random: &mut Random,
    ) {
        let nodes = self.fabric.nodes();
        let cores = |node| self.job.layout(node).first_cores();
        let slot = |at: &Location| cores(at.node).binary_search(&at.core).expect("it is on a slot");
        let on_slots = self.job.on_slots(placement);
        let taken = on_slots.0.iter().map(|at| (self.fabric.site(at.node), slot(at) as u32));
        let mut seats = Seats::new(nodes.iter().map(|&node| self.job.capacity(node) as u32), taken);
        anneal(self.fabric, ranks, &mut seats, schedule, random, self.control);
        for (rank, at) in (0..).zip(&mut placement.0) {
            at.node = nodes[seats.site_of(rank) as usize];
            at.core = cores(at.node)[seats.slot_of(rank) as usize];
        }
    }
}
