//! The resources that the bytes between two of a search's nodes load. A *site* is such a node, by its
//! place among them.

use rankwise_topology::{LinkId, Links, NodeId};
use rustc_hash::FxHashMap;

use crate::random::Random;
use crate::{Job, Objective};

/// Up to so many entries, all routes are kept in a table, which is several times quicker than finding
/// each again.
const MAX_TABLE: usize = 1 << 19;
/// A site's memory, and the two directions of its NIC.
const PER_SITE: u32 = 3;

/// A resource, and the load that one byte puts on it.
type Use = (u32, f32);

pub(super) struct Fabric<'a> {
    links: &'a Links,
    nodes: Vec<NodeId>,
    objective: Objective,
    /// By site, the loads of one byte on its memory and its NIC.
    of_site: Vec<[f32; 2]>,
    routes: Routes,
    resources: usize,
}

enum Routes {
    /// For each sender and receiver. Only the links that some route has are resources.
    Listed { starts: Vec<u32>, uses: Vec<Use> },
    /// By link, the load of one byte.
    Found(Vec<f32>),
}

impl<'a> Fabric<'a> {
    pub(super) fn new(
        job: &Job,
        links: &'a Links,
        objective: Objective,
        nodes: Vec<NodeId>,
    ) -> Self {
        // Loads are in nanoseconds, so that they stay within the range of 32 bits.
        let of_site = |&node: &NodeId| {
            let speeds = job.machine.node(node).speeds();
            let known = [speeds.memory, speeds.nic]
                .map(|speed| speed.filter(|_| objective == Objective::Time));
            known.map(|speed| speed.map_or(0.0, |speed| (1e9 / speed) as f32))
        };
        let of_site = nodes.iter().map(of_site).collect();
        let routes = Routes::Found(Vec::new());
        let mut fabric = Self { links, nodes, objective, of_site, routes, resources: 0 };
        (fabric.routes, fabric.resources) = fabric.table().unwrap_or_else(|| {
            let weights =
                (0..links.count() as u32).map(|link| fabric.weight(LinkId(link))).collect();
            (Routes::Found(weights), fabric.first_link() as usize + links.count())
        });
        fabric
    }

    fn weight(&self, link: LinkId) -> f32 {
        let capacity = self.links.capacity(link);
        (if self.objective == Objective::Time {
            1e9 / capacity.speed
        } else {
            capacity.cables.recip()
        }) as f32
    }

    fn first_link(&self) -> u32 {
        PER_SITE * self.nodes.len() as u32
    }

    /// With the number of resources.
    fn table(&self) -> Option<(Routes, usize)> {
        let sites = self.nodes.len() as u32;
        if self.nodes.len().pow(2) > MAX_TABLE / 4 {
            return None;
        }
        let mut numbers: FxHashMap<LinkId, (u32, f32)> = FxHashMap::default();
        let mut starts = vec![0];
        let mut uses = Vec::new();
        for (from, to) in (0..sites).flat_map(|from| (0..sites).map(move |to| (from, to))) {
            self.on_sites(from, to, |resource, load| uses.push((resource, load)));
            self.links.route(self.nodes[from as usize], self.nodes[to as usize], |link, share| {
                let next = self.first_link() + numbers.len() as u32;
                let &mut (resource, weight) =
                    numbers.entry(link).or_insert_with(|| (next, self.weight(link)));
                uses.extend((weight > 0.0).then_some((resource, weight * share as f32)));
            });
            if uses.len() > MAX_TABLE {
                return None;
            }
            starts.push(uses.len() as u32);
        }
        Some((Routes::Listed { starts, uses }, self.first_link() as usize + numbers.len()))
    }

    #[inline]
    fn on_sites(&self, from: u32, to: u32, mut visit: impl FnMut(u32, f32)) {
        let mut load =
            |site: u32, part: u32| match self.of_site[site as usize][usize::from(part > 0)] {
                0.0 => {}
                weight => visit(PER_SITE * site + part, weight),
            };
        if from == to {
            load(from, 0);
        } else {
            load(from, 1);
            load(to, 2);
        }
    }

    /// Visits each resource between two sites with the load of one byte, and gives the steps taken.
    #[inline]
    pub(super) fn route(&self, from: u32, to: u32, mut visit: impl FnMut(u32, f32)) -> usize {
        match &self.routes {
            Routes::Listed { starts, uses } => {
                let pair = from as usize * self.nodes.len() + to as usize;
                let uses = &uses[starts[pair] as usize..starts[pair + 1] as usize];
                uses.iter().for_each(|&(resource, load)| visit(resource, load));
                2 + uses.len()
            }
            Routes::Found(weights) => {
                let mut steps = 14;
                self.on_sites(from, to, &mut visit);
                self.links.route(
                    self.nodes[from as usize],
                    self.nodes[to as usize],
                    |link, share| {
                        steps += 6;
                        visit(self.first_link() + link.0, weights[link.0 as usize] * share as f32);
                    },
                );
                steps
            }
        }
    }

    /// Whether a figure for each pair of sites is cheap to keep.
    pub(super) fn is_small(&self) -> bool {
        matches!(self.routes, Routes::Listed { .. })
    }

    pub(super) fn resource_count(&self) -> usize {
        self.resources
    }

    /// By site.
    pub(super) fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    pub(super) fn site(&self, node: NodeId) -> u32 {
        self.nodes.binary_search(&node).expect("it is one of the search's nodes") as u32
    }

    /// A site that is one hop away on a torus, or else on the same switch or the next.
    pub(super) fn near(&self, site: u32, random: &mut Random) -> u32 {
        const NEARBY: usize = 16;
        let axes = self.links.axes();
        if !axes.is_empty() {
            let node = self.nodes[site as usize].0;
            let axis = &axes[random.below(axes.len())];
            let at = node / axis.stride % axis.dimension.extent;
            let next = node - at * axis.stride
                + axis.dimension.step(at, random.below(2) == 0) * axis.stride;
            if let Ok(found) = self.nodes.binary_search(&NodeId(next)) {
                return found as u32;
            }
        }
        let first = (site as usize).saturating_sub(NEARBY);
        (first + random.below(self.nodes.len().min(site as usize + NEARBY + 1) - first)) as u32
    }
}
