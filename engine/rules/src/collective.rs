use std::fmt;

use crate::Param;

/// In the order of Open MPI's ids.
const NAMES: [&str; 22] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
];

/// One of MPI's collectives, blocking or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collective(u8);

/// What Open MPI looks up as the size of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// The bytes in one rank's block.
    Block,
    /// That, times the ranks.
    AllBlocks,
    /// The size of one element, times the ranks.
    AllElements,
    Zero,
}

impl Collective {
    pub const COUNT: usize = 2 * NAMES.len();
    pub const ALLGATHER: Self = Self(0);
    pub const ALLREDUCE: Self = Self(2);
    pub const BARRIER: Self = Self(6);

    /// The blocking ones come first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// Takes any letter case, and an `MPI_` in front.
    pub fn named(name: &str) -> Option<Self> {
        let without = |name: &'_ str, prefix: &str| {
            name.get(..prefix.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
                .then_some(prefix.len())
        };
        let name = &name[without(name, "mpi_").unwrap_or(0)..];
        let skipped = without(name, "i").unwrap_or(0);
        let position =
            NAMES.iter().position(|known| known.eq_ignore_ascii_case(&name[skipped..]))?;
        Some(Self((position + skipped * NAMES.len()) as u8))
    }

    pub fn from_open_mpi_id(id: i64) -> Option<Self> {
        (0..NAMES.len() as i64).contains(&id).then_some(Self(id as u8))
    }

    /// For a blocking collective this is Open MPI's id.
    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn is_blocking(self) -> bool {
        self.index() < NAMES.len()
    }

    /// The name of its blocking form.
    pub fn stem(self) -> &'static str {
        NAMES[self.index() % NAMES.len()]
    }

    pub(crate) fn key(self) -> Key {
        match self.index() % NAMES.len() {
            0 | 3 | 9 | 12 | 13 | 15 => Key::AllBlocks,
            1 | 2 | 7 | 11 => Key::Block,
            8 | 14 => Key::AllElements,
            _ => Key::Zero,
        }
    }

    /// Whether Open MPI's look-up key follows the size of the data.
    pub fn has_sized_key(self) -> bool {
        matches!(self.key(), Key::Block | Key::AllBlocks)
    }

    /// Open MPI's look-up key for a call.
    #[inline]
    pub fn size_key(self, comm_size: i64, data_size: i64, element_size: i64) -> i64 {
        match self.key() {
            Key::Block => data_size,
            Key::AllBlocks => data_size.saturating_mul(comm_size),
            Key::AllElements => element_size.saturating_mul(comm_size),
            Key::Zero => 0,
        }
    }

    /// The block that goes with a look-up key, or 0 where the key does not tell.
    pub fn data_size(self, comm_size: i64, size_key: i64) -> i64 {
        match self.key() {
            Key::Block => size_key,
            Key::AllBlocks => size_key / comm_size.max(1),
            Key::AllElements | Key::Zero => 0,
        }
    }

    /// MPICH's total for these is in elements, not bytes.
    pub fn totals_elements(self) -> bool {
        matches!(self.stem(), "gather" | "scatter")
    }

    /// Every rank passes one and the same buffer size.
    pub(crate) fn has_equal_blocks(self) -> bool {
        matches!(self.index() % NAMES.len(), 2 | 7 | 11)
    }

    /// MPICH's count for these covers every rank's block.
    pub(crate) fn counts_all_blocks(self) -> bool {
        matches!(self.stem(), "allgatherv" | "reduce_scatter")
    }

    /// Whether a fact of the usual call changes with the communicator's size, other than by being that
    /// size or its flag.
    pub fn scales_with_ranks(self, param: Param) -> bool {
        match param {
            Param::SizeKey => matches!(self.key(), Key::AllBlocks | Key::AllElements),
            Param::Count => self.counts_all_blocks(),
            Param::TotalSize | Param::RanksPerNode | Param::EnoughElements => true,
            _ => false,
        }
    }

    /// The parameter that is the block times the ranks.
    pub(crate) fn product(self) -> Param {
        if self.key() == Key::AllBlocks { Param::SizeKey } else { Param::TotalSize }
    }

    /// Where two parameters are the same number for this collective, one of them stands for both.
    pub(crate) fn canonical(self, param: Param) -> Param {
        match (param, self.key()) {
            (Param::SizeKey, Key::Block) => Param::DataSize,
            (Param::TotalSize, Key::AllBlocks) if !self.totals_elements() => Param::SizeKey,
            _ => param,
        }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_blocking() { "" } else { "i" }, self.stem())
    }
}
