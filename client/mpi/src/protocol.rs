//! What a rank and the listener say to each other.
//!
//! A connection carries one message, in lines of text. The listener greets first. The rank sends
//! `SECRET KIND RANK SIZE`, the lines of that kind, and `end`. The listener replies with one line.
//!
//! | Kind | Lines | Reply |
//! |---|---|---|
//! | `start` | `job NAME` | `all` if every rank has started, or else `ok` |
//! | `unknown` | `library PATH` | `ok` |
//! | `finish` | `nanoseconds`, `host`, `open-mpi`, `fault`, `sent`, `fetched`, `outside`, `grid` | `ok` |
//! | `reorder` | a `member` for each rank, and a `grid`, or `edge`s and `source`s | the new ranks and their neighbours, or `keep` |

use std::str::{FromStr, SplitWhitespace};

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::quoted;
use rankwise_proto::v1;

/// By the library's numbers, from 1. Each ends a sentence about a rank.
const FAULTS: [&str; 4] = [
    "had no memory for its counts",
    "could not ask MPI about a communicator or a datatype",
    "left an MPI call without returning from it, as an error handler that throws does",
    "uses MPI sessions, whose communicators cannot be recorded",
];

#[derive(Debug, PartialEq)]
pub(crate) struct Message {
    /// In `MPI_COMM_WORLD`.
    pub(crate) rank: u32,
    pub(crate) size: u32,
    pub(crate) body: Body,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Body {
    /// It has passed `MPI_Init`. The name tells one job from another, where the launcher gives one.
    Start {
        job: String,
    },
    /// The path of an MPI library whose ABI is not known.
    Unknown {
        library: String,
    },
    Finish(Record),
    Reorder(Topology, Neighbours),
}

/// What one rank has counted.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub(crate) run_seconds: f64,
    pub(crate) mpi_seconds: f64,
    pub(crate) host: String,
    pub(crate) is_open_mpi: bool,
    pub(crate) fault: Option<&'static str>,
    /// Sender, receiver, bytes and messages.
    pub(crate) flows: Vec<(u32, u32, f64, f64)>,
    /// With processes outside `MPI_COMM_WORLD`.
    pub(crate) outside_bytes: f64,
    pub(crate) grids: Vec<v1::CartesianTopology>,
}

/// A communicator that may be reordered.
#[derive(Debug, Default, PartialEq)]
pub struct Topology {
    /// By rank.
    pub members: Vec<Member>,
    pub grid: Option<v1::CartesianTopology>,
    /// Without a grid: the edges, with their weights as bytes.
    pub edges: v1::Traffic,
}

/// Where a rank runs.
#[derive(Debug, PartialEq)]
pub struct Member {
    pub hostname: String,
    /// Under some launchers it is another node's.
    pub slurm_node: String,
    /// The socket, NUMA node and L3 cache that hold all its CPUs, if one does.
    pub parts: [Option<u32>; 3],
}

struct Line<'a>(SplitWhitespace<'a>);

impl<'a> Line<'a> {
    fn word(&mut self) -> &'a str {
        self.0.next().unwrap_or_default()
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        let word = self.word();
        word.parse().ok().with_context(|| format!("{} is not a rank or a count", quoted(word)))
    }

    fn amount(&mut self) -> Result<f64> {
        Ok(self.number::<u64>()? as f64)
    }

    fn grid(mut self) -> Result<v1::CartesianTopology> {
        let mut grid = v1::CartesianTopology::default();
        while self.0.clone().next().is_some() {
            grid.extents.push(self.number()?);
            grid.periodic.push(self.word() == "1");
        }
        Ok(grid)
    }
}

impl Message {
    /// From what follows the secret.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.strip_suffix("end\n").context("the message is cut short")?;
        let (first, rest) = text.split_once('\n').context("the message is empty")?;
        let mut first = Line(first.split_whitespace());
        let kind = first.word();
        let rank = first.number()?;
        let size = first.number()?;
        let value = || rest.split_once(' ').unwrap_or_default().1.trim().to_owned();
        let lines = rest.lines().map(|line| Line(line.split_whitespace()));
        let body = match kind {
            "unknown" => Body::Unknown { library: value() },
            _ if rank >= size => bail!("there is no rank {rank} of {size}"),
            "start" => Body::Start { job: value() },
            "finish" => Body::Finish(record(rank, lines)?),
            "reorder" => reorder(lines)?,
            kind => bail!("{} is no kind of message", quoted(kind)),
        };
        Ok(Self { rank, size, body })
    }
}

fn record<'a>(rank: u32, lines: impl Iterator<Item = Line<'a>>) -> Result<Record> {
    let mut record = Record::default();
    for mut line in lines {
        match line.word() {
            "nanoseconds" => {
                record.run_seconds = line.amount()? / 1e9;
                record.mpi_seconds = line.amount()? / 1e9;
            }
            "host" => record.host = line.word().into(),
            "open-mpi" => record.is_open_mpi = true,
            "fault" => {
                let fault = FAULTS.get(line.number::<usize>()?.wrapping_sub(1));
                record.fault = Some(fault.context("the fault is unknown")?);
            }
            "sent" => record.flows.push((rank, line.number()?, line.amount()?, line.amount()?)),
            "fetched" => record.flows.push((line.number()?, rank, line.amount()?, line.amount()?)),
            "outside" => record.outside_bytes += line.amount()?,
            "grid" => record.grids.push(line.grid()?),
            word => bail!("{} starts no line of a record", quoted(word)),
        }
    }
    Ok(record)
}

fn reorder<'a>(lines: impl Iterator<Item = Line<'a>>) -> Result<Body> {
    let mut topology = Topology::default();
    let mut edges = Vec::new();
    let mut sources = Vec::new();
    for mut line in lines {
        match line.word() {
            "member" => topology.members.push(Member {
                hostname: line.word().into(),
                slurm_node: line.word().into(),
                parts: [(); 3].map(|()| line.number().ok()),
            }),
            "grid" => topology.grid = Some(line.grid()?),
            "edge" => edges.push([line.number()?, line.number()?, line.number()?]),
            "source" => sources.push([line.number()?, line.number()?, line.number()?]),
            word => bail!("{} starts no line of a topology", quoted(word)),
        }
    }
    let neighbours = Neighbours::new(topology.members.len(), &edges, sources)?;
    topology.edges = v1::Traffic {
        rank_count: topology.members.len() as u32,
        src: edges.iter().map(|edge| edge[0]).collect(),
        dst: edges.iter().map(|edge| edge[1]).collect(),
        bytes: edges.iter().map(|edge| edge[2].into()).collect(),
        ..Default::default()
    };
    Ok(Body::Reorder(topology, neighbours))
}

/// By rank of a graph, its sources and its destinations with their weights, in the order given.
#[derive(Debug, PartialEq)]
pub(crate) struct Neighbours(Vec<[Vec<[u32; 2]>; 2]>);

impl Neighbours {
    /// Each line has a rank, its neighbour and the weight. Only the adjacent constructor gives
    /// `sources`.
    fn new(ranks: usize, edges: &[[u32; 3]], mut sources: Vec<[u32; 3]>) -> Result<Self> {
        if sources.is_empty() {
            sources.extend(edges.iter().map(|&[from, to, weight]| [to, from, weight]));
        }
        let mut lists = vec![[Vec::new(), Vec::new()]; ranks];
        for (side, lines) in [&sources, edges].into_iter().enumerate() {
            for &[rank, other, weight] in lines {
                let highest = rank.max(other) as usize;
                ensure!(highest < ranks, "a graph of {ranks} ranks names rank {highest}");
                lists[rank as usize][side].push([other, weight]);
            }
        }
        Ok(Self(lists))
    }

    /// For each process its new rank and that rank's degrees, and then for each its lists.
    pub(crate) fn reply(&self, new_ranks: &[u32]) -> String {
        let sides = |rank: &u32| &self.0[*rank as usize];
        let head = |rank: &u32| [*rank, sides(rank)[0].len() as u32, sides(rank)[1].len() as u32];
        let lists = new_ranks.iter().flat_map(sides).flat_map(|side| {
            side.iter().map(|[other, _]| *other).chain(side.iter().map(|[_, weight]| *weight))
        });
        new_ranks.iter().flat_map(head).chain(lists).map(|number| format!("{number} ")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_read_whole_or_not_at_all() {
        let text =
            " finish 1 4\nnanoseconds 2000000000 500000000\nsent 2 80 2\nfetched 0 8 1\nend\n";
        let record = Record {
            run_seconds: 2.0,
            mpi_seconds: 0.5,
            flows: vec![(1, 2, 80.0, 2.0), (0, 1, 8.0, 1.0)],
            ..Default::default()
        };
        let whole = Message { rank: 1, size: 4, body: Body::Finish(record) };
        assert_eq!(Message::parse(text).unwrap(), whole);
        assert!((0..text.len()).all(|length| Message::parse(&text[..length]).is_err()));
        assert!(Message::parse(" start 4 4\njob \nend\n").is_err());
        assert!(Message::parse(" reorder 0 4\nedge 0 -1 5\nend\n").is_err());
    }
}
