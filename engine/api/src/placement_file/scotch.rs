//! Scotch's mapping file, whose terminals become hosts and cores on a machine.

use rankwise_proto::v1;
use rankwise_topology::{Machine, NodeId};

use crate::{Cluster, Error, invalid};

/// What a terminal of a Scotch target stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terminal {
    Core,
    Node,
}

pub struct ScotchMapping {
    /// By rank.
    pub(super) terminals: Vec<u64>,
    pub(super) unit: Terminal,
}

impl ScotchMapping {
    /// Terminals are counted in machine order. The ranks of a node take its cores in rank order,
    /// `width` each.
    pub fn to_request(&self, cluster: &Cluster, width: u32) -> Result<v1::ScoreRequest, Error> {
        let machine = cluster.whole()?;
        let first_cores = FirstCores::of(machine);
        let count = match self.unit {
            Terminal::Core => first_cores.at(machine.node_count()),
            Terminal::Node => machine.node_count().into(),
        };
        let mut ranks_on = std::collections::HashMap::<u64, u32>::new();
        let mut request =
            v1::ScoreRequest { confined: self.unit == Terminal::Node, ..Default::default() };
        for (rank, &terminal) in self.terminals.iter().enumerate() {
            if terminal >= count {
                let unit = if self.unit == Terminal::Core { "cores" } else { "nodes" };
                return Err(invalid(format!(
                    "rank {rank} is on terminal {terminal}, but the machine has {count} {unit}"
                )));
            }
            let earlier = ranks_on.entry(terminal).or_default();
            let (node, core) = match self.unit {
                Terminal::Node => (terminal as u32, earlier.saturating_mul(width)),
                Terminal::Core if *earlier == 0 => first_cores.locate(terminal),
                Terminal::Core => {
                    return Err(invalid(format!(
                        "several ranks are on terminal {terminal}, so it is no core; if the \
                         terminals are nodes, give --placement-format scotch-nodes"
                    )));
                }
            };
            *earlier += 1;
            request.hosts.push(machine.host_name(NodeId(node)));
            request.cores.push(core);
        }
        Ok(request)
    }

    /// Whether the terminals were taken for cores, though all of them could be nodes of several
    /// cores.
    pub fn could_be_nodes(&self, cluster: &Cluster) -> bool {
        self.unit == Terminal::Core
            && cluster.node_types().iter().any(|node| node.core_count() > 1)
            && self.terminals.iter().all(|&terminal| terminal < cluster.node_count().into())
    }
}

/// For each node, the cores of all the nodes before it.
enum FirstCores {
    /// Every node has so many.
    Even(u64),
    /// With one more entry than there are nodes.
    Listed(Vec<u64>),
}

impl FirstCores {
    fn of(machine: &Machine) -> Self {
        let cores = |node| u64::from(machine.node(NodeId(node)).core_count());
        if machine.only_type().is_some() {
            return Self::Even(cores(0));
        }
        let mut sums = vec![0];
        for node in 0..machine.node_count() {
            sums.push(sums[node as usize] + cores(node));
        }
        Self::Listed(sums)
    }

    fn at(&self, node: u32) -> u64 {
        match self {
            Self::Even(each) => each * u64::from(node),
            Self::Listed(sums) => sums[node as usize],
        }
    }

    /// The node and the core with this number in the whole machine.
    fn locate(&self, core: u64) -> (u32, u32) {
        let node = match self {
            Self::Even(each) => (core / each) as u32,
            Self::Listed(sums) => sums.partition_point(|&first| first <= core) as u32 - 1,
        };
        (node, (core - self.at(node)) as u32)
    }
}
