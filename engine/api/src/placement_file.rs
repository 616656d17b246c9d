//! Reads a placement from a file, as the start of a request to score it.

use std::io::{self, Read, Write};

use rankwise_formats::rankfile::Numbering;
use rankwise_formats::{Bindings, Text, launchers, placement_table, rankfile, scotch_mapping};
use rankwise_proto::{PLACEMENT_BODY_LIMIT, v1};
use rankwise_topology::{Machine, NodeId};

use crate::choice::choose;
use crate::json::from_json_file;
use crate::{Cluster, Error, invalid};

#[derive(Clone, Copy)]
enum Format {
    Tsv,
    Json,
    /// With the numbering that the user has named, if any.
    Rankfile {
        confined: Option<bool>,
    },
    Scotch(Terminal),
}

const FORMATS: [(&str, Format); 6] = [
    ("tsv", Format::Tsv),
    ("json", Format::Json),
    ("rankfile", Format::Rankfile { confined: Some(true) }),
    ("rankfile-unconfined", Format::Rankfile { confined: Some(false) }),
    ("scotch", Format::Scotch(Terminal::Core)),
    ("scotch-nodes", Format::Scotch(Terminal::Node)),
];

/// What a terminal of a Scotch target stands for.
#[derive(Clone, Copy, PartialEq)]
enum Terminal {
    Core,
    Node,
}

pub enum PlacementFile {
    /// Only the fields that the file gives are set.
    Named {
        request: Box<v1::ScoreRequest>,
        /// Whether the numbers of the cores mean something only beside the job's allocation.
        needs_allocation: bool,
        /// Whether the file has no way to say that its numbers are those of hardware threads.
        may_count_threads: bool,
    },
    /// It needs the machine to name the hosts.
    Scotch(ScotchMapping),
}

pub struct ScotchMapping {
    /// By rank.
    terminals: Vec<u64>,
    unit: Terminal,
}

/// An empty `format` lets the content decide.
pub fn read_placement(file: impl Read, format: &str) -> Result<PlacementFile, Error> {
    let named = choose("the placement's format", format, &FORMATS)?;
    let text = Text::open(file)?;
    let from_bindings = |Bindings { hosts, cores, cores_per_rank }| v1::ScoreRequest {
        hosts,
        cores,
        cores_per_rank,
        ..Default::default()
    };
    let mut needs_allocation = false;
    let found = named.map_or_else(|| recognise(&text), Ok)?;
    let may_count_threads = matches!(found, Format::Tsv);
    let request = match found {
        Format::Tsv => from_bindings(placement_table::read(text)?),
        Format::Json => {
            let v1::Placement {
                hosts, cores, cores_per_rank, ranks_per_node, by_thread, fill, ..
            } = from_json_file(text, PLACEMENT_BODY_LIMIT)?;
            let cores_per_rank = (cores_per_rank > 0).then_some(cores_per_rank);
            v1::ScoreRequest {
                hosts,
                cores,
                cores_per_rank,
                ranks_per_node,
                by_thread,
                fill,
                ..Default::default()
            }
        }
        Format::Rankfile { confined } => {
            let (bindings, notes) = rankfile::read(text)?;
            let noted = notes.numbering.map(|numbering| numbering != Numbering::WholeNode);
            if confined.zip(noted).is_some_and(|(named, noted)| named != noted) {
                return Err(invalid(format!(
                    "the file's comment on its slots says that it is no {format}"
                )));
            }
            needs_allocation = notes.numbering == Some(Numbering::HeldCores);
            let confined = confined.or(noted).unwrap_or(true);
            v1::ScoreRequest { confined, by_thread: notes.by_thread, ..from_bindings(bindings) }
        }
        Format::Scotch(unit) => {
            return Ok(PlacementFile::Scotch(ScotchMapping {
                terminals: scotch_mapping::read(text)?,
                unit,
            }));
        }
    };
    Ok(PlacementFile::Named { request: request.into(), needs_allocation, may_count_threads })
}

fn recognise(text: &Text) -> Result<Format, Error> {
    if text.head().trim_ascii_start().starts_with(b"{") {
        Ok(Format::Json)
    } else if rankfile::recognises(text) {
        Ok(Format::Rankfile { confined: None })
    } else if scotch_mapping::recognises(text) {
        Ok(Format::Scotch(Terminal::Core))
    } else if let Some(kind) = launchers::recognise(text) {
        Err(invalid(format!(
            "this looks like {kind}, which does not give each rank's host and core; write the \
             placement with --format tsv or --format json, and give that file"
        )))
    } else {
        Ok(Format::Tsv)
    }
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

pub fn write_tsv(placement: &v1::Placement, out: impl Write) -> io::Result<()> {
    placement_table::write(&placement.hosts, &placement.cores, out)
}
