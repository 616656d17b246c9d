//! The weighted graph that the searches work on, its subgraphs and its quotient graphs.

use crate::Traffic;

/// Marks the absence of a vertex, site or slot.
pub(crate) const NONE: u32 = u32::MAX;

/// One direction of an edge.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edge {
    pub(crate) to: u32,
    pub(crate) weight: f32,
}

/// The undirected graph that searches work on, in compressed sparse rows.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    starts: Vec<u32>,
    edges: Vec<Edge>,
}

impl Graph {
    pub(crate) fn with_capacity(vertices: usize, edges: usize) -> Self {
        let mut starts = Vec::with_capacity(vertices + 1);
        starts.push(0);
        Self { starts, edges: Vec::with_capacity(edges) }
    }

    /// Also gives each vertex's rank. Vertices are numbered breadth first, which keeps neighbours
    /// close in memory.
    pub(crate) fn of(traffic: &Traffic) -> (Self, Vec<u32>) {
        let count = traffic.rank_count() as usize;
        // Scaling by a power of two keeps equal weights equal and their sums exact.
        let heaviest =
            traffic.rows().2.iter().fold(f64::MIN_POSITIVE, |most, &bytes| most.max(bytes));
        let scale = (-heaviest.log2().ceil()).exp2();
        let mut graph = Self::with_capacity(count, 2 * traffic.pair_count());
        let mut ranks = Vec::with_capacity(count);
        let mut vertex_of = vec![NONE; count];
        let mut seed = 0;
        for vertex in 0..count {
            if vertex == ranks.len() {
                seed += vertex_of[seed..]
                    .iter()
                    .position(|&v| v == NONE)
                    .expect("a rank is unnumbered");
                vertex_of[seed] = vertex as u32;
                ranks.push(seed as u32);
            }
            let (partners, bytes) = traffic.row(ranks[vertex] as usize);
            for (&partner, &bytes) in partners.iter().zip(bytes) {
                if vertex_of[partner as usize] == NONE {
                    vertex_of[partner as usize] = ranks.len() as u32;
                    ranks.push(partner);
                }
                // The floor keeps squares and products clear of subnormal numbers, which are slow.
                graph.push_edge(vertex_of[partner as usize], ((bytes * scale) as f32).max(1e-15));
            }
            graph.end_vertex();
        }
        (graph, ranks)
    }

    #[inline]
    pub(crate) fn push_edge(&mut self, to: u32, weight: f32) {
        self.edges.push(Edge { to, weight });
    }

    /// Makes a vertex of the edges pushed since the last.
    #[inline]
    pub(crate) fn end_vertex(&mut self) {
        self.starts.push(self.edges.len() as u32);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn edge_count(&self) -> usize {
        self.edges.len()
    }

    #[inline(always)]
    pub(crate) fn edges(&self, vertex: usize) -> &[Edge] {
        &self.edges[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// The sum over edges of weight times the distance between the places of their ends, which are
    /// below `places`.
    pub(crate) fn cost(
        &self,
        place_of: &[u32],
        places: usize,
        distance: impl Fn(u32, u32) -> f32,
    ) -> f64 {
        // Adding up the weights between two places first saves most of the distances.
        let parts = Parts::new(place_of, places);
        let mut sums = Sums::new(places);
        let mut cost = 0.0;
        for place in 0..places as u32 {
            for Edge { to, weight } in sums
                .of(self, parts.members(place as usize), place_of, NONE)
                .filter(|edge| edge.to <= place)
            {
                cost += f64::from(weight)
                    * f64::from(distance(place, to))
                    * if to == place { 0.5 } else { 1.0 };
            }
        }
        cost
    }

    /// What a part's own vertices and edges make, numbered as in `parts`.
    pub(crate) fn subgraph(&self, parts: &Parts, part_of: &[u32], part: usize) -> Self {
        let members = parts.members(part);
        let most = members.iter().map(|&vertex| self.edges(vertex as usize).len()).sum();
        let mut graph = Self::with_capacity(members.len(), 0);
        let mut kept = 0;
        graph.edges.resize(most, Edge::default());
        for &vertex in members {
            for edge in self.edges(vertex as usize) {
                graph.edges[kept] = Edge { to: parts.index_of(edge.to), weight: edge.weight };
                kept += usize::from(part_of[edge.to as usize] == part as u32);
            }
            graph.starts.push(kept as u32);
        }
        graph.edges.truncate(kept);
        graph
    }

    /// The graph of the parts, with the summed weight between each two.
    pub(crate) fn quotient(&self, parts: &Parts, part_of: &[u32]) -> Self {
        let mut graph = Self::with_capacity(parts.len(), 0);
        let mut sums = Sums::new(parts.len());
        graph.edges.reserve(self.edges.len().min(parts.len().saturating_mul(parts.len())));
        for part in 0..parts.len() {
            graph.edges.extend(sums.of(self, parts.members(part), part_of, part as u32));
            graph.end_vertex();
        }
        graph
    }
}

/// Scratch space for adding up weights by part.
struct Sums {
    sums: Vec<f32>,
    touched: Vec<u32>,
}

impl Sums {
    fn new(parts: usize) -> Self {
        Self { sums: vec![0.0; parts], touched: vec![0; parts + 1] }
    }

    /// The weight from `vertices` to each part that they touch, but for `except`. All of it must be
    /// read.
    #[inline]
    fn of(
        &mut self,
        graph: &Graph,
        vertices: &[u32],
        part_of: &[u32],
        except: u32,
    ) -> impl Iterator<Item = Edge> {
        let sums = &mut self.sums[..];
        let touched = &mut self.touched[..];
        let mut count = 0;
        // A part with some weight already is never listed, which spares the loop a test.
        if let Some(sum) = sums.get_mut(except as usize) {
            *sum = 1.0;
        }
        for &vertex in vertices {
            for edge in graph.edges(vertex as usize) {
                let other = part_of[edge.to as usize];
                touched[count] = other;
                count += usize::from(sums[other as usize].to_bits() == 0);
                sums[other as usize] += edge.weight;
            }
        }
        if let Some(sum) = sums.get_mut(except as usize) {
            *sum = 0.0;
        }
        touched[..count]
            .iter()
            .map(move |&to| Edge { to, weight: std::mem::take(&mut sums[to as usize]) })
    }
}

/// Items grouped by part, each part's in rising order.
#[derive(Debug)]
pub(crate) struct Parts {
    starts: Vec<u32>,
    members: Vec<u32>,
    index_of: Vec<u32>,
}

impl Parts {
    pub(crate) fn new(part_of: &[u32], count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        let index_of: Vec<u32> = part_of
            .iter()
            .map(|&part| {
                starts[part as usize + 1] += 1;
                starts[part as usize + 1] - 1
            })
            .collect();
        for part in 0..count {
            starts[part + 1] += starts[part];
        }
        let mut members = vec![0; part_of.len()];
        for (item, (&part, &index)) in (0..).zip(part_of.iter().zip(&index_of)) {
            members[(starts[part as usize] + index) as usize] = item;
        }
        Self { starts, members, index_of }
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(crate) fn members(&self, part: usize) -> &[u32] {
        &self.members[self.starts[part] as usize..self.starts[part + 1] as usize]
    }

    /// An item's place among the members of its part.
    #[inline]
    pub(crate) fn index_of(&self, item: u32) -> u32 {
        self.index_of[item as usize]
    }

    /// Joins one list per part, each in the order of its members, into one list by item.
    pub(crate) fn gather(&self, lists: &[Vec<u32>]) -> Vec<u32> {
        let mut values = vec![0; self.members.len()];
        for (&item, &value) in self.members.iter().zip(lists.iter().flatten()) {
            values[item as usize] = value;
        }
        values
    }
}
