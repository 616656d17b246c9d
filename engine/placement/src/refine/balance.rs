//! Restores the sites' capacities by moves along shortest paths (after Sanders and Schulz, SEA
//! 2013), and then lowers the cost by moves and swaps that keep to them.

use super::table::Table;
use crate::Control;

/// The most partners that one vertex considers in another site.
const PARTNERS: usize = 64;
/// The search mostly ends sooner, and later passes gain almost nothing.
const PASSES: usize = 8;

/// The vertices in each site, kept in step with the table.
struct Members {
    of_site: Vec<Vec<u32>>,
    index_of: Vec<u32>,
}

impl Members {
    fn new(table: &Table, sites: usize) -> Self {
        let mut of_site = vec![Vec::new(); sites];
        let enter = |(vertex, &site): (usize, &u32)| {
            of_site[site as usize].push(vertex as u32);
            of_site[site as usize].len() as u32 - 1
        };
        Self { index_of: table.site_of.iter().enumerate().map(enter).collect(), of_site }
    }

    fn relocate(&mut self, table: &mut Table, vertex: usize, to: usize) {
        let list = &mut self.of_site[table.site_of[vertex] as usize];
        let index = self.index_of[vertex];
        list.swap_remove(index as usize);
        if let Some(&moved) = list.get(index as usize) {
            self.index_of[moved as usize] = index;
        }
        self.index_of[vertex] = self.of_site[to].len() as u32;
        self.of_site[to].push(vertex as u32);
        table.relocate(vertex, to as u32);
    }
}

/// Empties overfull sites along the cheapest chains of moves that end at a site that is not full.
/// The `multipliers` even out the moves' costs, so that few are negative and a shortest-path search
/// applies.
pub(super) fn restore_capacities(table: &mut Table, capacity: &[u32], multipliers: &[f32]) {
    let sites = capacity.len();
    let mut members = Members::new(table, sites);
    while let Some(full) =
        (0..sites).find(|&site| members.of_site[site].len() > capacity[site] as usize)
    {
        let mut reach = vec![f32::INFINITY; sites];
        let mut before = vec![full; sites];
        let mut settled = vec![false; sites];
        let mut site = full;
        let mut cheapest = vec![0.0; sites];
        reach[full] = 0.0;
        while members.of_site[site].len() >= capacity[site] as usize {
            settled[site] = true;
            cheapest.fill(f32::INFINITY);
            for &vertex in &members.of_site[site] {
                let costs = table.costs.row(vertex as usize);
                for (least, cost) in cheapest.iter_mut().zip(costs) {
                    *least = if cost - costs[site] < *least { cost - costs[site] } else { *least };
                }
            }
            for next in (0..sites).filter(|&next| !settled[next]) {
                let through =
                    reach[site] + (cheapest[next] + multipliers[next] - multipliers[site]).max(0.0);
                if through < reach[next] {
                    reach[next] = through;
                    before[next] = site;
                }
            }
            let open = (0..sites).filter(|&next| !settled[next]);
            site = open
                .min_by(|&a, &b| reach[a].total_cmp(&reach[b]))
                .expect("the region has room for its vertices");
        }
        while site != full {
            let from = before[site];
            let loss = |&vertex: &u32| {
                table.costs.row(vertex as usize)[site] - table.costs.row(vertex as usize)[from]
            };
            let vertex = members.of_site[from].iter().min_by(|a, b| loss(a).total_cmp(&loss(b)));
            let vertex = *vertex.expect("a full site has a vertex") as usize;
            members.relocate(table, vertex, site);
            site = from;
        }
    }
}

/// Moves vertices to free places, and swaps pairs, while that lowers the cost.
pub(super) fn descend(table: &mut Table, capacity: &[u32], control: &Control) {
    let mut members = Members::new(table, capacity.len());
    let mut weight_to = vec![0.0; table.site_of.len()];
    for _ in 0..PASSES {
        let mut improved = false;
        for vertex in 0..table.site_of.len() {
            if vertex % 256 == 0 && control.should_stop() {
                return;
            }
            let here = table.site_of[vertex] as usize;
            let costs = table.costs.row(vertex);
            // Gains within the table's rounding error would undo each other for ever.
            let least_gain = costs[here].abs() * 1e-5;
            if !costs[..capacity.len()]
                .iter()
                .fold(false, |any, &cost| any | (cost < costs[here] - least_gain))
            {
                continue;
            }
            let mut best = (least_gain, None);
            table
                .graph
                .edges(vertex)
                .iter()
                .for_each(|edge| weight_to[edge.to as usize] = edge.weight);
            for there in
                (0..capacity.len()).filter(|&there| costs[there] < costs[here] - least_gain)
            {
                let gain = costs[here] - costs[there];
                let others = &members.of_site[there];
                if others.len() < capacity[there] as usize && gain > best.0 {
                    best = (gain, Some((there, None)));
                }
                // The table has each of the two arrive while the other is still there.
                let from = table.distances.row(here);
                let to = table.distances.row(there);
                let parted = 2.0 * from[there] - from[here] - to[there];
                for &other in others
                    .iter()
                    .cycle()
                    .skip(vertex % others.len().max(1))
                    .take(others.len().min(PARTNERS))
                {
                    let other = other as usize;
                    let theirs = table.costs.row(other);
                    let both = gain + theirs[there] - theirs[here] - parted * weight_to[other];
                    if both > best.0 {
                        best = (both, Some((there, Some(other))));
                    }
                }
            }
            table.graph.edges(vertex).iter().for_each(|edge| weight_to[edge.to as usize] = 0.0);
            if let Some((there, other)) = best.1 {
                members.relocate(table, vertex, there);
                if let Some(other) = other {
                    members.relocate(table, other, here);
                }
                improved = true;
            }
        }
        if !improved {
            break;
        }
    }
}
