//! Where a Blue Gene/Q job's ranks lie, and the coordinates of each.

use std::collections::HashMap;

use super::{Coords, LETTERS, checked, dimensions};
use crate::{Error, Network, NodeId, quoted};

const PLAIN: [usize; 6] = [0, 1, 2, 3, 4, 5];

/// Which rank runs where. A rank is one thread.
#[derive(Clone, Debug)]
pub struct Layout {
    extents: [u32; 6],
    threads: u32,
    order: Order,
    /// Under a mapping, the ranks in one step along each coordinate.
    strides: [u32; 6],
    /// Charm++ derives the folded form and the node from the rank alone, as if the mapping were
    /// ABCDET.
    charm_compatible: bool,
}

#[derive(Clone, Debug)]
enum Order {
    /// The coordinates, from the one that varies slowest.
    Mapping([usize; 6]),
    /// The place of each process, with its slot on the node as T, and the reverse.
    Listed(Vec<Coords>, HashMap<Coords, u32>),
}

/// One rank's position, in each of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub coords: Coords,
    /// X, Y, Z and T. X snakes through A and B, and Y through C and D, so that neighbours are one
    /// hop apart.
    pub folded: [u32; 4],
    pub node: NodeId,
}

impl Layout {
    /// `mapping` is a permutation of ABCDET, whose last letter varies fastest.
    pub fn mapped(
        network: &Network,
        mapping: &str,
        processes: u32,
        threads: u32,
    ) -> Result<Self, Error> {
        let letter =
            |given: char| LETTERS.iter().position(|&letter| letter == given.to_ascii_uppercase());
        let order: Option<Vec<_>> = mapping.chars().take(7).map(letter).collect();
        let order = order.and_then(|order| <[usize; 6]>::try_from(order).ok());
        let order = order.filter(|order| PLAIN.iter().all(|letter| order.contains(letter)));
        let order = order.ok_or_else(|| {
            Error(format!("the mapping {} must have each of ABCDET once", quoted(mapping)))
        })?;
        Self::new(network, order, processes, threads)
    }

    /// `map` has A to E and the slot on the node for each process in turn, as a map file does.
    /// Without `processes`, a node has as many as the slots need.
    pub fn listed(
        network: &Network,
        map: &[u32],
        processes: Option<u32>,
        threads: u32,
    ) -> Result<Self, Error> {
        let (places, []) = map.as_chunks::<6>() else {
            return Err(Error(format!(
                "the map has {} numbers, which is not six for each process",
                map.len()
            )));
        };
        let processes = processes
            .unwrap_or(places.iter().map(|place| place[5].saturating_add(1)).max().unwrap_or(1));
        let mut layout = Self::new(network, PLAIN, processes, threads)?;
        let mut slots = layout.extents;
        let mut reverse = HashMap::with_capacity(places.len());
        slots[5] = processes;
        for (process, place) in (0..).zip(places) {
            checked(place, &slots, &LETTERS)
                .map_err(|cause| Error(format!("in the map, process {process}: {cause}")))?;
            if let Some(other) = reverse.insert(*place, process) {
                return Err(Error(format!(
                    "in the map, processes {other} and {process} are both at {place:?}"
                )));
            }
        }
        layout.order = Order::Listed(places.to_vec(), reverse);
        Ok(layout)
    }

    fn new(
        network: &Network,
        order: [usize; 6],
        processes: u32,
        threads: u32,
    ) -> Result<Self, Error> {
        let [a, b, c, d, e] = dimensions(network)?.map(|dimension| dimension.extent);
        if processes == 0 || threads == 0 {
            return Err(Error(
                "a node needs at least one process, and a process one thread".into(),
            ));
        }
        let too_many =
            || Error(format!("the layout has more than the limit of {} ranks", u32::MAX));
        let each = processes
            .checked_mul(threads)
            .filter(|each| each.checked_mul(network.node_count()).is_some());
        let extents = [a, b, c, d, e, each.ok_or_else(too_many)?];
        let mut strides = [0; 6];
        let mut stride = 1;
        for &letter in order.iter().rev() {
            strides[letter] = stride;
            stride *= extents[letter];
        }
        Ok(Self {
            extents,
            threads,
            order: Order::Mapping(order),
            strides,
            charm_compatible: false,
        })
    }

    pub fn charm_compatible(self, charm_compatible: bool) -> Self {
        Self { charm_compatible, ..self }
    }

    #[inline]
    pub fn rank_count(&self) -> u32 {
        match &self.order {
            Order::Mapping(_) => self.extents.iter().product(),
            Order::Listed(places, _) => places.len() as u32 * self.threads,
        }
    }

    /// The ranks on a node.
    pub fn ranks_per_node(&self) -> u32 {
        self.extents[5]
    }

    pub fn folded_extents(&self) -> [u32; 4] {
        let [a, b, c, d, e, t] = self.extents;
        [a * b, c * d, e, t]
    }

    /// Whether the threads of one process, which have consecutive ranks, land on different nodes.
    pub fn splits_processes(&self) -> bool {
        let Order::Mapping(order) = &self.order else { return false };
        self.threads > 1
            && order
                .iter()
                .skip_while(|&&letter| letter != 5)
                .skip(1)
                .any(|&later| self.extents[later] > 1)
    }

    #[inline]
    pub fn coords(&self, rank: u32) -> Result<Coords, Error> {
        if rank >= self.rank_count() {
            return Err(Error(format!(
                "rank {rank} is out of range for a layout of {} ranks",
                self.rank_count()
            )));
        }
        Ok(match &self.order {
            Order::Mapping(order) => self.decode(order, rank),
            Order::Listed(places, _) => {
                let [a, b, c, d, e, slot] = places[(rank / self.threads) as usize];
                [a, b, c, d, e, slot * self.threads + rank % self.threads]
            }
        })
    }

    #[inline]
    pub fn place(&self, rank: u32) -> Result<Place, Error> {
        let coords = self.coords(rank)?;
        let [a, b, c, d, e, t] =
            if self.charm_compatible { self.decode(&PLAIN, rank) } else { coords };
        let [_, bs, _, ds, es, _] = self.extents;
        let folded = [a * bs + snake(a, b, bs), c * ds + snake(c, d, ds), e, t];
        Ok(Place {
            coords,
            folded,
            node: NodeId((((a * bs + b) * self.extents[2] + c) * ds + d) * es + e),
        })
    }

    #[inline]
    pub fn rank_at(&self, coords: &[u32]) -> Result<u32, Error> {
        let coords = checked(coords, &self.extents, &LETTERS)?;
        match &self.order {
            Order::Mapping(_) => Ok((0..6).map(|at| coords[at] * self.strides[at]).sum()),
            Order::Listed(_, reverse) => {
                let [a, b, c, d, e, t] = *coords;
                let process = reverse.get(&[a, b, c, d, e, t / self.threads]);
                let rank = process.map(|process| process * self.threads + t % self.threads);
                rank.ok_or_else(|| Error(format!("the map has no rank at {coords:?}")))
            }
        }
    }

    pub fn rank_at_folded(&self, folded: &[u32]) -> Result<u32, Error> {
        let [x, y, e, t] = *checked(folded, &self.folded_extents(), &['X', 'Y', 'Z', 'T'])?;
        let [_, bs, _, ds, ..] = self.extents;
        let coords = [x / bs, snake(x / bs, x % bs, bs), y / ds, snake(y / ds, y % ds, ds), e, t];
        if !self.charm_compatible {
            return self.rank_at(&coords);
        }
        let rank = (0..6).fold(0, |rank, at| rank * self.extents[at] + coords[at]);
        self.coords(rank).map(|_| rank)
    }

    #[inline]
    fn decode(&self, order: &[usize; 6], mut rank: u32) -> Coords {
        let mut coords = [0; 6];
        for &letter in order.iter().rev() {
            coords[letter] = rank % self.extents[letter];
            rank /= self.extents[letter];
        }
        coords
    }
}

/// Every other row runs backwards. It is its own inverse.
fn snake(row: u32, column: u32, columns: u32) -> u32 {
    if row.is_multiple_of(2) { column } else { columns - 1 - column }
}
