use super::Level;
use crate::graph::{Graph, NONE, Parts};
use crate::random::Random;

/// Vertices are visited in random order within blocks of this size, which keeps the work in cache.
const BLOCK: usize = 512;

/// An edge is merged over only if it weighs this share of its vertex's heaviest.
const LEAST_SHARE: f32 = 0.2;

/// A level with pairs of vertices merged.
pub(super) struct Coarse {
    pub(super) coarse_of: Vec<u32>,
    graph: Graph,
    sizes: Vec<u32>,
    pull: Vec<f32>,
}

impl Coarse {
    /// Merges along heavy edges, into vertices of at most `largest` ranks. `None` if that shrinks too little.
    pub(super) fn of(fine: &Level, largest: u32, random: &mut Random) -> Option<Self> {
        let count = fine.graph.len();
        let (mut mate, mut pairs) = match_heavy_edges(fine, largest, random);
        if pairs < count / 4 {
            pairs += match_leftovers(fine, largest, &mut mate);
        }
        if pairs <= count / 16 {
            return None;
        }
        let (mut coarse_of, mut sizes, mut pull) =
            (vec![0; count], Vec::with_capacity(count), Vec::with_capacity(count));
        for vertex in 0..count {
            if (mate[vertex] as usize) < vertex {
                coarse_of[vertex] = coarse_of[mate[vertex] as usize];
            } else {
                coarse_of[vertex] = sizes.len() as u32;
                sizes.push(0);
                pull.push(0.0);
            }
            sizes[coarse_of[vertex] as usize] += fine.sizes[vertex];
            pull[coarse_of[vertex] as usize] += fine.pull[vertex];
        }
        let graph = fine.graph.quotient(&Parts::new(&coarse_of, sizes.len()), &coarse_of);
        Some(Self { coarse_of, graph, sizes, pull })
    }

    pub(super) fn level(&self) -> Level<'_> {
        Level { graph: &self.graph, sizes: &self.sizes, pull: &self.pull }
    }
}

fn match_heavy_edges(level: &Level, largest: u32, random: &mut Random) -> (Vec<u32>, usize) {
    let count = level.graph.len();
    let (mut mate, mut pairs) = (vec![NONE; count], 0);
    // Favours small partners, so that sizes stay even; zero once a vertex is taken.
    let mut appeal: Vec<f32> = level.sizes.iter().map(|&size| 1.0 / (size as f32).sqrt()).collect();
    let mut order: Vec<u32> = (0..count as u32).collect();
    order.chunks_mut(BLOCK).for_each(|block| random.shuffle(block));
    for vertex in order {
        if mate[vertex as usize] != NONE {
            continue;
        }
        let (mut best, mut heaviest) = (0u64, 0.0f32);
        for arc in level.graph.arcs(vertex as usize) {
            let rating = arc.weight * appeal[arc.to as usize];
            best = best.max(u64::from(rating.to_bits()) << 32 | u64::from(arc.to));
            heaviest = if arc.weight > heaviest { arc.weight } else { heaviest };
        }
        let (rating, other) = (f32::from_bits((best >> 32) as u32), best as u32 as usize);
        // Merging over a light edge, because the heavy ones are taken, would tie together what should part.
        let worthy = rating > 0.0 && rating >= heaviest * appeal[other] * LEAST_SHARE;
        if worthy && level.sizes[vertex as usize] + level.sizes[other] <= largest {
            (mate[vertex as usize], mate[other]) = (other as u32, vertex);
            (appeal[vertex as usize], appeal[other]) = (0.0, 0.0);
            pairs += 1;
        }
    }
    (mate, pairs)
}

/// Pairs up single vertices that hang on the same neighbour or on none, as around a hub.
fn match_leftovers(level: &Level, largest: u32, mate: &mut [u32]) -> usize {
    let (mut waiting, mut pairs) = (vec![NONE; mate.len() + 1], 0);
    for vertex in 0..mate.len() {
        if mate[vertex] != NONE || 2 * level.sizes[vertex] > largest {
            continue;
        }
        let heaviest = level.graph.arcs(vertex).iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        let queue = &mut waiting[heaviest.map_or(mate.len(), |arc| arc.to as usize)];
        match std::mem::replace(queue, NONE) {
            NONE => *queue = vertex as u32,
            other => {
                (mate[vertex], mate[other as usize]) = (other, vertex as u32);
                pairs += 1;
            }
        }
    }
    pairs
}
