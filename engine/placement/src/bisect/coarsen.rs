//! Coarsens a graph by heavy-edge matching (Karypis and Kumar, SIAM J. Sci. Comput. 20, 1998).

use super::Level;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;

/// Vertices are visited in random order within blocks of this size, which keeps the work in cache.
const BLOCK: usize = 512;

/// An edge is merged over only if it weighs this share of its vertex's heaviest.
const MIN_SHARE: f32 = 0.2;
/// With fewer pairs than one for so many vertices, as around a hub, vertices that share a neighbour
/// are paired too.
const SPARSE_MATCHING: usize = 4;
/// With fewer still, another level is not worth its time.
const USELESS_MATCHING: usize = 16;

/// A level with pairs of vertices merged.
pub(super) struct Coarse {
    pub(super) coarse_of: Vec<u32>,
    graph: Graph,
    sizes: Vec<u32>,
    external_gain: Vec<f32>,
}

impl Coarse {
    /// Merges along heavy edges, into vertices of at most `largest` ranks. `None` if that shrinks
    /// too little.
    pub(super) fn of(fine: &Level, largest: u32, random: &mut Random) -> Option<Self> {
        let count = fine.graph.len();
        let (mut mate, mut pairs) = match_heavy_edges(fine, largest, random);
        if pairs < count / SPARSE_MATCHING {
            pairs += match_leftovers(fine, largest, &mut mate);
        }
        if pairs <= count / USELESS_MATCHING {
            return None;
        }
        let mut coarse_of = vec![0; count];
        let mut sizes = Vec::with_capacity(count);
        let mut external_gain = Vec::with_capacity(count);
        for vertex in 0..count {
            if (mate[vertex] as usize) < vertex {
                coarse_of[vertex] = coarse_of[mate[vertex] as usize];
            } else {
                coarse_of[vertex] = sizes.len() as u32;
                sizes.push(0);
                external_gain.push(0.0);
            }
            sizes[coarse_of[vertex] as usize] += fine.sizes[vertex];
            external_gain[coarse_of[vertex] as usize] += fine.external_gain[vertex];
        }
        let graph = fine.graph.quotient(&Parts::new(&coarse_of, sizes.len()), &coarse_of);
        Some(Self { coarse_of, graph, sizes, external_gain })
    }

    pub(super) fn level(&self) -> Level<'_> {
        Level { graph: &self.graph, sizes: &self.sizes, external_gain: &self.external_gain }
    }
}

fn match_heavy_edges(level: &Level, largest: u32, random: &mut Random) -> (Vec<u32>, usize) {
    let count = level.graph.len();
    let mut mate = vec![NONE; count];
    let mut pairs = 0;
    // Favours small partners, so that sizes stay even; zero once a vertex is taken.
    let mut preference: Vec<f32> =
        level.sizes.iter().map(|&size| 1.0 / (size as f32).sqrt()).collect();
    let mut order: Vec<u32> = (0..count as u32).collect();
    order.chunks_mut(BLOCK).for_each(|block| random.shuffle(block));
    for vertex in order {
        if mate[vertex as usize] != NONE {
            continue;
        }
        let mut best = 0u64;
        let mut heaviest = 0.0f32;
        for edge in level.graph.edges(vertex as usize) {
            let rating = edge.weight * preference[edge.to as usize];
            best = best.max(u64::from(rating.to_bits()) << 32 | u64::from(edge.to));
            heaviest = if edge.weight > heaviest { edge.weight } else { heaviest };
        }
        let rating = f32::from_bits((best >> 32) as u32);
        let other = best as u32 as usize;
        // Merging over a light edge, because the heavy ones are taken, would tie together what
        // should part.
        let is_heavy = rating > 0.0 && rating >= heaviest * preference[other] * MIN_SHARE;
        if is_heavy && level.sizes[vertex as usize] + level.sizes[other] <= largest {
            mate[vertex as usize] = other as u32;
            mate[other] = vertex;
            preference[vertex as usize] = 0.0;
            preference[other] = 0.0;
            pairs += 1;
        }
    }
    (mate, pairs)
}

/// Pairs up single vertices that hang on the same neighbour or on none, as around a hub.
fn match_leftovers(level: &Level, largest: u32, mate: &mut [u32]) -> usize {
    let mut waiting = vec![NONE; mate.len() + 1];
    let mut pairs = 0;
    for vertex in 0..mate.len() {
        if mate[vertex] != NONE || 2 * level.sizes[vertex] > largest {
            continue;
        }
        let heaviest =
            level.graph.edges(vertex).iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        let queue = &mut waiting[heaviest.map_or(mate.len(), |edge| edge.to as usize)];
        match std::mem::replace(queue, NONE) {
            NONE => *queue = vertex as u32,
            other => {
                mate[vertex] = other;
                mate[other as usize] = vertex as u32;
                pairs += 1;
            }
        }
    }
    pairs
}
