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

/// A torus or mesh of any dimension. Nodes are numbered with the last dimension varying fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Torus {
    dimensions: Vec<Dimension>,
    hop_cost: f64,
    nodes: u32,
}

impl Torus {
    pub fn new(dimensions: Vec<Dimension>, hop_cost: f64) -> Result<Self, Error> {
        if !(1..=MAX_DEPTH).contains(&dimensions.len()) {
            return Err(Error(format!("a torus needs 1 to {MAX_DEPTH} dimensions, not {}", dimensions.len())));
        }
        if let Some(index) = dimensions.iter().position(|dimension| dimension.extent == 0) {
            return Err(Error(format!("dimension {index} of the torus is 0; it must be at least 1")));
        }
        check_cost("hop_cost", hop_cost)?;
        let nodes = product_up_to(dimensions.iter().map(|dimension| dimension.extent), MAX_NODES)
            .ok_or_else(|| Error(format!("the torus has more than the limit of {MAX_NODES} nodes")))?;
        Ok(Self { dimensions, hop_cost, nodes })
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

    pub fn coordinate(&self, node: NodeId, dimension: usize) -> u32 {
        node.0 / self.stride(dimension) % self.dimensions[dimension].extent
    }
}
