//! The distance between two cores, computed from their packed addresses.

use crate::network::range_of_hops;
use crate::{CoreId, Dimension, Hierarchy, Location, Machine, Network, Node, NodeId};

/// Where a machine is not regular, an address ends in a node type and a core's number.
const CORE_BITS: u32 = 16;
const NODE_BITS: u32 = CORE_BITS + 8;

/// A core's digits (torus coordinates or tree branches, then the branches inside its node) packed
/// as bit fields, so that a distance needs no division. Only meaningful to the [`Metric`] that made
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(u64);

/// Where the path between two cores turns round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separation {
    SameCore,
    /// On one node, first differing at this level. The levels of all node types are numbered
    /// through.
    InNode(usize),
    /// On different nodes, with this place among the network's [reaches](Network::reaches).
    InNetwork(usize),
    /// No switch is above both.
    Unreachable,
}

/// What the highest bit in which two addresses differ says.
#[derive(Clone, Copy, Debug)]
enum Difference {
    Settled(Separation, f64),
    Coordinate(f64),
    /// The bit is of a plain number, and the node type or the switches must be asked.
    Core,
    Node,
}

/// How a machine's addresses are made up.
#[derive(Clone, Debug)]
pub(crate) struct AddressFormat {
    /// Absent unless all nodes are one regular tree.
    core_fields: Option<Vec<Field>>,
    /// Absent for switches.
    node_fields: Option<Vec<Field>>,
    node_shift: u32,
    /// Indexed by the leading zeros of two addresses' difference.
    first_difference: [Difference; 65],
    /// By node type: the number of its first level.
    first_levels: Vec<u16>,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    dimension: Dimension,
    shift: u32,
    mask: u64,
}

impl AddressFormat {
    pub(crate) fn new(network: &Network, types: &[Node], only_type: Option<usize>) -> Self {
        let before = |levels: &mut u16, node: &Node| {
            Some(std::mem::replace(levels, *levels + node.levels().len() as u16))
        };
        let first_levels: Vec<u16> = types.iter().scan(0, before).collect();
        let mut bits =
            Bits { meanings: [Difference::Settled(Separation::SameCore, 0.0); 65], used: 0 };
        // Rounding each digit up to whole bits takes at most 33 bits for a node and 21 for a core.
        let core_fields = only_type.and_then(|only| {
            Some(bits.tree(&types[only].regular()?, |level| {
                Separation::InNode(usize::from(first_levels[only]) + level)
            }))
        });
        if core_fields.is_none() {
            bits.field(Dimension { extent: 1 << NODE_BITS, wraps: false }, Difference::Core);
        }
        let node_shift = bits.used;
        let node_fields = match network {
            Network::Tree(tree) => Some(
                bits.tree(tree, |level| Separation::InNetwork(tree.levels().len() - 1 - level)),
            ),
            Network::Torus(torus) => {
                let hop = Difference::Coordinate(torus.hop_cost());
                Some(
                    torus
                        .dimensions()
                        .iter()
                        .rev()
                        .filter_map(|&dimension| bits.field(dimension, hop))
                        .collect(),
                )
            }
            Network::Switches(graph) => {
                bits.field(
                    Dimension { extent: graph.node_count(), wraps: false },
                    Difference::Node,
                );
                None
            }
        };
        Self { core_fields, node_fields, node_shift, first_difference: bits.meanings, first_levels }
    }
}

/// Hands out the bits of an address, from the lowest up.
struct Bits {
    meanings: [Difference; 65],
    used: u32,
}

impl Bits {
    fn field(&mut self, dimension: Dimension, meaning: Difference) -> Option<Field> {
        let shift = self.used;
        let bits = dimension.extent.next_power_of_two().trailing_zeros();
        (shift..shift + bits).for_each(|bit| self.meanings[63 - bit as usize] = meaning);
        self.used += bits;
        (bits > 0).then_some(Field { dimension, shift, mask: (1 << bits) - 1 })
    }

    fn tree(&mut self, tree: &Hierarchy, at: impl Fn(usize) -> Separation) -> Vec<Field> {
        let field = |(index, level): (usize, &crate::Level)| {
            self.field(
                Dimension { extent: level.count, wraps: false },
                Difference::Settled(at(index), level.cost),
            )
        };
        tree.levels().iter().enumerate().rev().filter_map(field).collect()
    }
}

/// The distance function of one machine.
#[derive(Clone, Copy, Debug)]
pub struct Metric<'a>(&'a Machine);

impl<'a> Metric<'a> {
    pub(crate) fn new(machine: &'a Machine) -> Self {
        Self(machine)
    }

    pub fn address(&self, Location { node, core }: Location) -> Address {
        let pack = |fields: &Vec<Field>, mut index: u32| {
            fields.iter().fold(0, |bits, field| {
                let digit = index % field.dimension.extent;
                index /= field.dimension.extent;
                bits | u64::from(digit) << field.shift
            })
        };
        let AddressFormat { core_fields, node_fields, node_shift, .. } = &self.0.address_format;
        let outer = node_fields
            .as_ref()
            .map_or(u64::from(node.0) << node_shift, |fields| pack(fields, node.0));
        let typed = || (self.0.type_of(node) as u64) << CORE_BITS | u64::from(core.0);
        Address(outer | core_fields.as_ref().map_or_else(typed, |fields| pack(fields, core.0)))
    }

    /// Infinite between islands.
    #[inline]
    pub fn distance(&self, a: Address, b: Address) -> f64 {
        self.measure(a, b).1
    }

    /// How two cores are separated, and their distance.
    #[inline]
    pub fn measure(&self, a: Address, b: Address) -> (Separation, f64) {
        let format = &self.0.address_format;
        match format.first_difference[(a.0 ^ b.0).leading_zeros() as usize] {
            Difference::Settled(separation, distance) => (separation, distance),
            Difference::Coordinate(hop_cost) => {
                let digit = |address: Address, field: &Field| {
                    (address.0 >> field.shift & field.mask) as u32
                };
                let fields = format.node_fields.as_deref().unwrap_or_default();
                let hops = fields.iter().map(|f| f.dimension.hops(digit(a, f), digit(b, f))).sum();
                (Separation::InNetwork(range_of_hops(hops)), hop_cost * f64::from(hops))
            }
            Difference::Core => self.inside_node(a, b),
            Difference::Node => self.over_switches(a, b),
        }
    }

    fn inside_node(&self, a: Address, b: Address) -> (Separation, f64) {
        let kind = usize::from((a.0 >> CORE_BITS) as u8);
        let core = |at: Address| CoreId(u32::from(at.0 as u16));
        let node = &self.0.node_types()[kind];
        let level = node.parting(core(a), core(b)).expect("the cores differ");
        (
            Separation::InNode(usize::from(self.0.address_format.first_levels[kind]) + level),
            node.levels()[level].cost,
        )
    }

    fn over_switches(&self, a: Address, b: Address) -> (Separation, f64) {
        let graph = match self.0.network() {
            Network::Switches(graph) => graph,
            Network::Tree(_) | Network::Torus(_) => {
                unreachable!("their addresses hold digits, and no node's number")
            }
        };
        let node = |at: Address| NodeId((at.0 >> self.0.address_format.node_shift) as u32);
        graph.meeting(node(a), node(b)).map_or(
            (Separation::Unreachable, f64::INFINITY),
            |(logical_switch, _)| {
                (Separation::InNetwork(logical_switch.level.into()), logical_switch.cost)
            },
        )
    }
}
