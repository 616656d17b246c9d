//! Steps that respect the sites' room, on a table with one column per site.

use super::table::Table;
use crate::Control;

/// The most partners that one vertex considers in another site.
const PARTNERS: usize = 64;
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
        let (list, index) = (&mut self.of_site[table.site_of[vertex] as usize], self.index_of[vertex]);
        list.swap_remove(index as usize);
        if let Some(&moved) = list.get(index as usize) {
            self.index_of[moved as usize] = index;
        }
        self.index_of[vertex] = self.of_site[to].len() as u32;
        self.of_site[to].push(vertex as u32);
        table.relocate(vertex, to as u32);
    }
}

/// Empties overfull sites along the cheapest chains of moves that end at a site with room. The `premiums` even out
/// the moves' costs, so that few are negative and a shortest-path search applies.
pub(super) fn restore_room(table: &mut Table, room: &[u32], premiums: &[f32]) {
    let sites = room.len();
    let mut members = Members::new(table, sites);
    while let Some(full) = (0..sites).find(|&site| members.of_site[site].len() > room[site] as usize) {
        let (mut reach, mut before, mut settled) = (vec![f32::INFINITY; sites], vec![full; sites], vec![false; sites]);
        let (mut site, mut cheapest) = (full, vec![0.0; sites]);
        reach[full] = 0.0;
        while members.of_site[site].len() >= room[site] as usize {
            settled[site] = true;
            cheapest.fill(f32::INFINITY);
            for &vertex in &members.of_site[site] {
                let costs = table.costs.row(vertex as usize);
                for (least, cost) in cheapest.iter_mut().zip(costs) {
                    *least = if cost - costs[site] < *least { cost - costs[site] } else { *least };
                }
            }
            for next in (0..sites).filter(|&next| !settled[next]) {
                let through = reach[site] + (cheapest[next] + premiums[next] - premiums[site]).max(0.0);
                if through < reach[next] {
                    (reach[next], before[next]) = (through, site);
                }
            }
            let open = (0..sites).filter(|&next| !settled[next]);
            site = open.min_by(|&a, &b| reach[a].total_cmp(&reach[b])).expect("the region has room for its vertices");
        }
        while site != full {
            let from = before[site];
            let loss = |&vertex: &u32| table.costs.row(vertex as usize)[site] - table.costs.row(vertex as usize)[from];
            let vertex = members.of_site[from].iter().min_by(|a, b| loss(a).total_cmp(&loss(b)));
            let vertex = *vertex.expect("a full site has a vertex") as usize;
            members.relocate(table, vertex, site);
            site = from;
        }
    }
}

/// Moves vertices to free places, and swaps pairs, while that lowers the cost.
pub(super) fn swap_down(table: &mut Table, room: &[u32], control: &Control) {
    let (mut members, mut weight_to) = (Members::new(table, room.len()), vec![0.0; table.site_of.len()]);
    for _ in 0..PASSES {
        let mut improved = false;
        for vertex in 0..table.site_of.len() {
            if vertex % 256 == 0 && control.should_stop() {
                return;
            }
            let (here, costs) = (table.site_of[vertex] as usize, table.costs.row(vertex));
            // Gains within the table's rounding error would undo each other for ever.
            let least_gain = costs[here].abs() * 1e-5;
            if !costs[..room.len()].iter().fold(false, |any, &cost| any | (cost < costs[here] - least_gain)) {
                continue;
            }
            let mut best = (least_gain, None);
            table.graph.arcs(vertex).iter().for_each(|arc| weight_to[arc.to as usize] = arc.weight);
            for there in (0..room.len()).filter(|&there| costs[there] < costs[here] - least_gain) {
                let (gain, others) = (costs[here] - costs[there], &members.of_site[there]);
                if others.len() < room[there] as usize && gain > best.0 {
                    best = (gain, Some((there, None)));
                }
                // The table has each of the two arrive while the other is still there.
                let (from, to) = (table.distances.row(here), table.distances.row(there));
                let parted = 2.0 * from[there] - from[here] - to[there];
                for &other in others.iter().cycle().skip(vertex % others.len().max(1)).take(others.len().min(PARTNERS))
                {
                    let (other, theirs) = (other as usize, table.costs.row(other as usize));
                    let both = gain + theirs[there] - theirs[here] - parted * weight_to[other];
                    if both > best.0 {
                        best = (both, Some((there, Some(other))));
                    }
                }
            }
            table.graph.arcs(vertex).iter().for_each(|arc| weight_to[arc.to as usize] = 0.0);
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
