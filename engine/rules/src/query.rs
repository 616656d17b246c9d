use crate::condition::is_power_of_two;
use crate::{Collective, Param};

/// In the order of [`Param::words`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    SingleNode,
    OnePerNode,
    Mixed,
}

/// A communicator's place among those that MPICH splits by node. In the order of [`Param::words`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hierarchy {
    Parent,
    Flat,
    Node,
    NodeRoots,
}

/// One call of a collective. What is `None` follows from the rest.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub collective: Collective,
    pub comm_size: i64,
    /// The bytes in one rank's block.
    pub data_size: i64,
    pub size_key: Option<i64>,
    /// At least 1.
    pub element_size: i64,
    /// At least 1.
    pub node_count: Option<i64>,
    pub distribution: Option<Distribution>,
    pub hierarchy: Option<Hierarchy>,
    pub comm_power_of_two: Option<bool>,
    pub data_power_of_two: Option<bool>,
    pub data_contiguous: bool,
    pub nonzero_root: bool,
    pub inter_communicator: bool,
    pub node_consecutive: bool,
    pub commutative: bool,
    pub built_in_op: bool,
    pub in_place: bool,
    pub block_regular: bool,
    pub multi_threaded: bool,
}

impl Query {
    /// The usual call: contiguous bytes, root 0, a built-in commutative operation, not in place.
    #[inline]
    pub fn new(collective: Collective, comm_size: i64, data_size: i64) -> Self {
        Self {
            collective,
            comm_size,
            data_size,
            size_key: None,
            element_size: 1,
            node_count: None,
            distribution: None,
            hierarchy: None,
            comm_power_of_two: None,
            data_power_of_two: None,
            data_contiguous: true,
            nonzero_root: false,
            inter_communicator: false,
            node_consecutive: true,
            commutative: true,
            built_in_op: true,
            in_place: false,
            block_regular: true,
            multi_threaded: false,
        }
    }

    #[inline]
    pub fn fact(&self, param: Param) -> i64 {
        let collective = self.collective;
        let ranks = self.comm_size;
        let elements = || self.data_size / self.element_size;
        match param {
            Param::CommSize => ranks,
            Param::DataSize => self.data_size,
            Param::SizeKey => self
                .size_key
                .unwrap_or_else(|| collective.size_key(ranks, self.data_size, self.element_size)),
            Param::TotalSize if collective.totals_elements() => elements().saturating_mul(ranks),
            Param::TotalSize => match self.size_key {
                Some(key) if collective.product() == Param::SizeKey => key,
                _ => self.data_size.saturating_mul(ranks),
            },
            Param::Count => {
                elements().saturating_mul(if collective.counts_all_blocks() { ranks } else { 1 })
            }
            Param::RanksPerNode => ranks / self.nodes() + (ranks + self.nodes() - 1) / self.nodes(),
            Param::Distribution => self.distribution() as i64,
            Param::Hierarchy => self.hierarchy() as i64,
            Param::CommPowerOfTwo => {
                self.comm_power_of_two.unwrap_or(is_power_of_two(ranks)).into()
            }
            Param::DataPowerOfTwo => {
                self.data_power_of_two.unwrap_or(is_power_of_two(self.data_size)).into()
            }
            Param::DataContiguous => self.data_contiguous.into(),
            Param::NonzeroRoot => self.nonzero_root.into(),
            Param::InterCommunicator => self.inter_communicator.into(),
            Param::NodeConsecutive => self.node_consecutive.into(),
            Param::Commutative => self.commutative.into(),
            Param::BuiltInOp => self.built_in_op.into(),
            Param::InPlace => self.in_place.into(),
            Param::BlockRegular => self.block_regular.into(),
            Param::MultiThreaded => self.multi_threaded.into(),
            Param::EnoughElements => (self.fact(Param::Count) >= 1 << ranks.max(1).ilog2()).into(),
        }
    }

    fn distribution(&self) -> Distribution {
        self.distribution.unwrap_or(match self.node_count {
            Some(1) => Distribution::SingleNode,
            Some(nodes) if nodes == self.comm_size => Distribution::OnePerNode,
            _ => Distribution::Mixed,
        })
    }

    fn nodes(&self) -> i64 {
        self.node_count.unwrap_or(match self.distribution() {
            Distribution::SingleNode => 1,
            Distribution::OnePerNode => self.comm_size.max(1),
            Distribution::Mixed => 2,
        })
    }

    /// MPICH splits a communicator by node unless every rank has a node of its own.
    fn hierarchy(&self) -> Hierarchy {
        let unsplit = self.inter_communicator || self.distribution() == Distribution::OnePerNode;
        self.hierarchy.unwrap_or(if unsplit { Hierarchy::Flat } else { Hierarchy::Parent })
    }
}
