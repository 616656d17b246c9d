//! Tori and meshes of any dimension.

use crate::{Error, MAX_DEPTH, MAX_NODES, NodeId, check_cost, product_up_to};

/// One dimension of a torus: a ring, or a line if it does not wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub extent: u32,
    pub wraps: bool,
}

impl Dimension {
    /// The fewest hops between two coordinates.
    #[inline]
    pub fn hops(self, a: u32, b: u32) -> u32 {
        let gap = a.abs_diff(b);
        if self.wraps { gap.min(self.extent - gap) } else { gap }
    }
}

/// Boxes that a scheduler gives out: of these extents, with a corner at the seed and at every
/// spacing from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoxRule {
    pub extents: Vec<u32>,
    pub seed: Vec<u32>,
    pub spacing: Vec<u32>,
}

/// A torus or mesh of any dimension. Nodes are numbered with the last dimension varying fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Torus {
    dimensions: Vec<Dimension>,
    hop_cost: f64,
    nodes: u32,
    boxes: Vec<BoxRule>,
}

impl Torus {
    pub fn new(dimensions: Vec<Dimension>, hop_cost: f64) -> Result<Self, Error> {
        if !(1..=MAX_DEPTH).contains(&dimensions.len()) {
            return Err(Error(format!(
                "a torus needs 1 to {MAX_DEPTH} dimensions, not {}",
                dimensions.len()
            )));
        }
        if let Some(index) = dimensions.iter().position(|dimension| dimension.extent == 0) {
            return Err(Error(format!(
                "dimension {index} of the torus is 0; it must be at least 1"
            )));
        }
        check_cost("hop_cost", hop_cost)?;
        let nodes = product_up_to(dimensions.iter().map(|dimension| dimension.extent), MAX_NODES)
            .ok_or_else(|| {
            Error(format!("the torus has more than the limit of {MAX_NODES} nodes"))
        })?;
        Ok(Self { dimensions, hop_cost, nodes, boxes: Vec::new() })
    }

    pub fn with_boxes(self, boxes: Vec<BoxRule>) -> Result<Self, Error> {
        let is_sound = |BoxRule { extents, seed, spacing }: &BoxRule| {
            let fits = |(d, whole): (usize, &Dimension)| {
                (1..=whole.extent).contains(&extents[d]) && seed[d] < whole.extent && spacing[d] > 0
            };
            [extents.len(), seed.len(), spacing.len()] == [self.dimensions.len(); 3]
                && self.dimensions.iter().enumerate().all(fits)
        };
        match boxes.iter().position(|rule| !is_sound(rule)) {
            Some(index) => Err(Error(format!(
                "box shape {index} does not fit the torus, or has a spacing of 0"
            ))),
            None => Ok(Self { boxes, ..self }),
        }
    }

    /// Empty if a job may have any nodes.
    pub fn boxes(&self) -> &[BoxRule] {
        &self.boxes
    }

    /// The nodes of a box, with its last dimension varying fastest. It goes on round the end of a
    /// dimension.
    pub fn block(&self, corner: &[u32], extents: &[u32]) -> Vec<NodeId> {
        let mut nodes = vec![NodeId(0)];
        for ((whole, &first), &count) in self.dimensions.iter().zip(corner).zip(extents) {
            let line = |node: NodeId| {
                (first..first + count)
                    .map(move |x| NodeId(node.0 * whole.extent + x % whole.extent))
            };
            nodes = nodes.into_iter().flat_map(line).collect();
        }
        nodes
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn hop_cost(&self) -> f64 {
        self.hop_cost
    }

    pub fn node_count(&self) -> u32 {
        self.nodes
    }

    /// The step in node number that one hop along `dimension` makes.
    pub fn stride(&self, dimension: usize) -> u32 {
        self.dimensions[dimension + 1..].iter().map(|later| later.extent).product()
    }

    /// The coordinate at which the shortest stretch of `dimension` that holds all the `nodes`
    /// starts.
    pub fn origin(&self, nodes: &[NodeId], dimension: usize) -> u32 {
        let Dimension { extent, wraps } = self.dimensions[dimension];
        let stride = self.stride(dimension);
        let mut used: Vec<u32> = nodes.iter().map(|node| node.0 / stride % extent).collect();
        used.sort_unstable();
        used.dedup();
        if !wraps {
            return used[0];
        }
        let mut origin = used[0];
        let mut widest = used[0] + extent - used[used.len() - 1];
        for pair in used.windows(2) {
            if pair[1] - pair[0] > widest {
                origin = pair[1];
                widest = pair[1] - pair[0];
            }
        }
        origin
    }

    /// The nodes that are one hop from a node along a dimension, each once.
    pub fn neighbours(&self, node: NodeId, dimension: usize) -> impl Iterator<Item = NodeId> {
        let (along, stride) = (self.dimensions()[dimension], self.stride(dimension));
        let own = self.coordinate(node, dimension);
        let sides = [along.extent - 1, 1].map(|step| (own + step) % along.extent);
        let distinct = sides.into_iter().take(along.extent as usize - 1);
        let near = distinct.filter(move |&other| along.hops(own, other) == 1);
        near.map(move |other| NodeId(node.0 - own * stride + other * stride))
    }

    /// The fewest hops between two nodes.
    pub fn hops(&self, a: NodeId, b: NodeId) -> u32 {
        let along = |(index, own): (usize, &Dimension)| {
            own.hops(self.coordinate(a, index), self.coordinate(b, index))
        };
        self.dimensions.iter().enumerate().map(along).sum()
    }

    pub fn coordinate(&self, node: NodeId, dimension: usize) -> u32 {
        node.0 / self.stride(dimension) % self.dimensions[dimension].extent
    }
}
