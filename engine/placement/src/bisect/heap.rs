//! The priority queues of the Fiduccia-Mattheyses refinement. They are heaps and not buckets,
//! because gains are not integers.

use crate::graph::NONE;

/// Two max-heaps of vertices by gain, one for each side of a cut. A vertex is in at most one.
pub(super) struct Heaps {
    sides: [Vec<(f32, u32)>; 2],
    position: Vec<u32>,
}

impl Heaps {
    pub(super) fn new(vertices: usize) -> Self {
        Self { sides: [Vec::new(), Vec::new()], position: vec![NONE; vertices] }
    }

    pub(super) fn clear(&mut self) {
        for (_, vertex) in self.sides.iter_mut().flat_map(|heap| heap.drain(..)) {
            self.position[vertex as usize] = NONE;
        }
    }

    #[inline]
    pub(super) fn top(&self, side: usize) -> Option<(f32, u32)> {
        self.sides[side].first().copied()
    }

    #[inline]
    pub(super) fn pop(&mut self, side: usize) {
        let (_, vertex) = self.sides[side].swap_remove(0);
        self.position[vertex as usize] = NONE;
        if let Some(&moved) = self.sides[side].first() {
            self.sink(side, 0, moved);
        }
    }

    /// Inserts a vertex or changes its gain.
    #[inline]
    pub(super) fn set(&mut self, side: usize, vertex: u32, gain: f32) {
        let heap = &mut self.sides[side];
        let mut at = self.position[vertex as usize] as usize;
        if at == NONE as usize {
            at = heap.len();
            heap.push((gain, vertex));
        } else if gain < heap[at].0 {
            return self.sink(side, at, (gain, vertex));
        }
        // Rising past equals puts the latest first, which makes a run of moves follow one another
        // along the cut.
        while at > 0 && heap[(at - 1) / 2].0 <= gain {
            heap[at] = heap[(at - 1) / 2];
            self.position[heap[at].1 as usize] = at as u32;
            at = (at - 1) / 2;
        }
        heap[at] = (gain, vertex);
        self.position[vertex as usize] = at as u32;
    }

    #[inline]
    fn sink(&mut self, side: usize, mut at: usize, item: (f32, u32)) {
        let heap = &mut self.sides[side];
        while 2 * at + 1 < heap.len() {
            let left = 2 * at + 1;
            let right = (2 * at + 2).min(heap.len() - 1);
            let child = left + usize::from(heap[right].0 > heap[left].0);
            if heap[child].0 <= item.0 {
                break;
            }
            heap[at] = heap[child];
            self.position[heap[at].1 as usize] = at as u32;
            at = child;
        }
        heap[at] = item;
        self.position[item.1 as usize] = at as u32;
    }
}
