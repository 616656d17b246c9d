use crate::{Dimension, Hierarchy, Location, Network};

/// A core's digits (torus coordinates or tree branches, then the branches inside its node) packed as bit fields, so
/// that a distance needs no division. Only meaningful to the [`Metric`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(u64);

/// Where the path between two cores turns round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separation {
    SameCore,
    /// On one node, first differing at this level of it.
    InNode(usize),
    /// On different nodes of a tree, first differing at this level.
    InTree(usize),
    /// On different nodes of a torus, this many hops apart.
    Hops(u32),
}

/// The distance function of one machine.
#[derive(Clone, Debug)]
pub struct Metric {
    core_fields: Vec<Field>,
    node_fields: Vec<Field>,
    /// Indexed by the leading zeros of two addresses' difference. `Hops` marks the bits of a torus coordinate.
    first_difference: [(Separation, f64); 65],
}

#[derive(Clone, Copy, Debug)]
struct Field {
    dimension: Dimension,
    shift: u32,
    mask: u64,
}

impl Metric {
    pub(crate) fn new(network: &Network, node: &Hierarchy) -> Self {
        let mut first_difference = [(Separation::SameCore, 0.0); 65];
        let mut shift = 0;
        // Rounding each digit up to whole bits takes at most 33 bits for a node and 21 for a core.
        let mut field = |dimension: Dimension, meaning| {
            let bits = dimension.extent.next_power_of_two().trailing_zeros();
            (shift..shift + bits).for_each(|bit| first_difference[63 - bit as usize] = meaning);
            shift += bits;
            (bits > 0).then_some(Field { dimension, shift: shift - bits, mask: (1 << bits) - 1 })
        };
        let mut tree_fields = |tree: &Hierarchy, at: fn(usize) -> Separation| -> Vec<Field> {
            let levels = tree.levels().iter().enumerate().rev();
            levels.filter_map(|(i, l)| field(Dimension { extent: l.count, wraps: false }, (at(i), l.cost))).collect()
        };
        let core_fields = tree_fields(node, Separation::InNode);
        let node_fields = match network {
            Network::Tree(tree) => tree_fields(tree, Separation::InTree),
            Network::Torus(torus) => {
                let hop = (Separation::Hops(1), torus.hop_cost());
                torus.dimensions().iter().rev().filter_map(|&dimension| field(dimension, hop)).collect()
            }
        };
        Self { core_fields, node_fields, first_difference }
    }

    pub fn address(&self, location: Location) -> Address {
        let pack = |fields: &[Field], mut index: u32| {
            fields.iter().fold(0, |bits, field| {
                let digit = index % field.dimension.extent;
                index /= field.dimension.extent;
                bits | u64::from(digit) << field.shift
            })
        };
        Address(pack(&self.node_fields, location.node.0) | pack(&self.core_fields, location.core.0))
    }

    #[inline]
    pub fn distance(&self, a: Address, b: Address) -> f64 {
        self.measure(a, b).1
    }

    /// How two cores are separated, and their distance.
    #[inline]
    pub fn measure(&self, a: Address, b: Address) -> (Separation, f64) {
        match self.first_difference[(a.0 ^ b.0).leading_zeros() as usize] {
            (Separation::Hops(_), hop_cost) => {
                let digit = |address: Address, field: &Field| (address.0 >> field.shift & field.mask) as u32;
                let hops = self.node_fields.iter().map(|f| f.dimension.hops(digit(a, f), digit(b, f))).sum();
                (Separation::Hops(hops), hop_cost * f64::from(hops))
            }
            level => level,
        }
    }
}
