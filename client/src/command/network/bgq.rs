//! `bgq`: Blue Gene/Q coordinates and injection FIFOs.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rankwise::{Client, v1};
use rankwise_api::network;
use rankwise_proto::MAX_ITEMS;

use super::print_lines;
use crate::connection::Daemon;
use crate::machine::WhichMachine;
use crate::{input, output};

const COORDS: [&str; 6] = ["A", "B", "C", "D", "E", "T"];

/// Convert Blue Gene/Q ranks and coordinates, and choose injection FIFOs
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  rankwise bgq coordinates --machine preset:mira --mapping TABCDE --processes-per-node 16 0 1 786431
  rankwise bgq ranks --machine preset:mira 7,11,15,15,1,0
  rankwise bgq fifos --machine preset:midplane 0,0,0,0,0,0 3,0,0,0,0,0
  rankwise bgq fifo-map --machine preset:midplane --processes-per-node 16 42")]
pub(crate) enum BgqCommand {
    /// Print each rank with its A,B,C,D,E,T, its folded X,Y,Z,T and its node; with none given,
    /// every rank
    Coordinates {
        #[command(flatten)]
        batch: Batch,
        #[command(flatten)]
        layout: Layout,
    },
    /// Print the rank at each A,B,C,D,E,T
    Ranks {
        #[command(flatten)]
        batch: Batch,
        #[command(flatten)]
        layout: Layout,
        /// The places are folded, as X,Y,Z,T
        #[arg(long)]
        folded: bool,
    },
    /// Print the FIFO and its mask for each pair of a local and a remote A,B,C,D,E,T
    Fifos {
        #[command(flatten)]
        batch: Batch,
        #[command(flatten)]
        cutoffs: Cutoffs,
    },
    /// Print every rank with the FIFO and mask through which one rank reaches it
    FifoMap {
        rank: u32,
        #[command(flatten)]
        machine: WhichMachine,
        #[command(flatten)]
        layout: Layout,
        #[command(flatten)]
        cutoffs: Cutoffs,
    },
}

#[derive(clap::Args)]
pub(crate) struct Batch {
    #[command(flatten)]
    machine: WhichMachine,
    /// The items, each a number or numbers with commas between
    #[arg(value_name = "ITEM")]
    items: Vec<String>,
    /// A file with an item or pair on each line, or - for standard input
    #[arg(long, conflicts_with = "items")]
    file: Option<PathBuf>,
}

impl Batch {
    /// All the numbers in turn. A file has the columns `names`, and an argument has `width`
    /// numbers.
    fn numbers(&self, names: &[&str], width: usize) -> Result<Vec<u32>> {
        if let Some(path) = &self.file {
            return input::with_file(path, |file| Ok(network::read_numbers(file, names)?));
        }
        let item = |item: &String| {
            let numbers: Option<Vec<u32>> =
                item.split(',').map(|number| number.trim().parse().ok()).collect();
            let expected = || format!("expected {}, found {item:?}", names[..width].join(","));
            numbers.filter(|numbers| numbers.len() == width).with_context(expected)
        };
        let numbers = self.items.iter().map(item).collect::<Result<Vec<_>>>()?.concat();
        ensure!(!numbers.is_empty(), "give at least one item, or --file");
        ensure!(numbers.len().is_multiple_of(names.len()), "the last item has no partner");
        Ok(numbers)
    }
}

#[derive(clap::Args)]
pub(crate) struct Layout {
    /// A permutation of ABCDET, whose last letter varies fastest [default: ABCDET]
    #[arg(long)]
    mapping: Option<String>,
    /// In place of a mapping: a file with A B C D E T for each process
    #[arg(long, value_name = "FILE", conflicts_with = "mapping")]
    map_file: Option<PathBuf>,
    /// [default: 1, or as many as the map file needs]
    #[arg(long, value_name = "N")]
    processes_per_node: Option<u32>,
    /// Each thread is a rank [default: 1]
    #[arg(long, value_name = "N")]
    threads_per_process: Option<u32>,
    /// Derive the folded form and the node as Charm++ does, whatever the mapping
    #[arg(long)]
    charm_compatible: bool,
}

impl Layout {
    fn to_wire(&self) -> Result<Option<v1::Layout>> {
        let read = |file| Ok(network::read_numbers(file, &COORDS)?);
        Ok(Some(v1::Layout {
            mapping: self.mapping.clone().unwrap_or_default(),
            processes_per_node: self.processes_per_node,
            threads_per_process: self.threads_per_process,
            charm_compatible: self.charm_compatible,
            map: self
                .map_file
                .as_ref()
                .map_or(Ok(Vec::new()), |path| input::with_file(path, read))?,
        }))
    }
}

#[derive(clap::Args)]
pub(crate) struct Cutoffs {
    /// The plus cutoffs [default: the firmware's]
    #[arg(long, value_name = "A,B,C,D,E", value_delimiter = ',', requires = "minus")]
    plus: Vec<u32>,
    /// The minus cutoffs
    #[arg(long, value_name = "A,B,C,D,E", value_delimiter = ',', requires = "plus")]
    minus: Vec<u32>,
}

impl Cutoffs {
    fn into_wire(self) -> Option<v1::Cutoffs> {
        (!self.plus.is_empty()).then_some(v1::Cutoffs { plus: self.plus, minus: self.minus })
    }
}

impl BgqCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let fifo = |v1::Fifo { name, mask }: &_| format!("{name}\t{mask:#06x}");
        match self {
            Self::Coordinates { batch, layout } => {
                let name = batch.machine.name();
                let layout = layout.to_wire()?;
                let machine = batch.machine.load()?;
                let locate = |ranks| {
                    let request = v1::CoordinatesRequest {
                        name: name.clone(),
                        layout: layout.clone(),
                        ranks,
                    };
                    machine.ask(daemon, request, network::locate_ranks, Client::locate_ranks)
                };
                let ranks = match batch.items.is_empty() && batch.file.is_none() {
                    true => (0..locate(Vec::new())?.rank_count).take(MAX_ITEMS + 1).collect(),
                    false => batch.numbers(&["rank"], 1)?,
                };
                ensure!(
                    ranks.len() <= MAX_ITEMS,
                    "that is more than the limit of {MAX_ITEMS} ranks at a time"
                );
                let reply = locate(ranks.clone())?;
                output::warn(&reply.warnings);
                let list = |numbers: &[u32]| {
                    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
                };
                let line = |(rank, at): (&u32, &v1::Location)| {
                    format!("{rank}\t{}\t{}\t{}", list(&at.coords), list(&at.folded), at.node())
                };
                print_lines(&reply, json, ranks.iter().zip(&reply.locations).map(line))
            }
            Self::Ranks { batch, layout, folded } => {
                let names: &[&str] = if folded { &["X", "Y", "Z", "T"] } else { &COORDS };
                let location = |place: &[u32]| match folded {
                    true => v1::Location { folded: place.into(), ..Default::default() },
                    false => v1::Location { coords: place.into(), ..Default::default() },
                };
                let locations =
                    batch.numbers(names, names.len())?.chunks(names.len()).map(location).collect();
                let request = v1::RanksRequest {
                    name: batch.machine.name(),
                    layout: layout.to_wire()?,
                    locations,
                };
                let reply = batch.machine.load()?.ask(
                    daemon,
                    request,
                    network::find_ranks,
                    Client::find_ranks,
                )?;
                output::warn(&reply.warnings);
                print_lines(&reply, json, reply.ranks.iter().map(u32::to_string))
            }
            Self::Fifos { batch, cutoffs } => {
                let names = [COORDS, ["A2", "B2", "C2", "D2", "E2", "T2"]].concat();
                let pair = |both: &[u32]| v1::FifoPair {
                    local: both[..6].into(),
                    remote: both[6..].into(),
                };
                let pairs = batch.numbers(&names, 6)?.chunks(12).map(pair).collect();
                let cutoffs = cutoffs.into_wire();
                let request = v1::FifoRequest {
                    name: batch.machine.name(),
                    pairs,
                    cutoffs,
                    ..Default::default()
                };
                let reply = batch.machine.load()?.ask(
                    daemon,
                    request,
                    network::map_fifos,
                    Client::map_fifos,
                )?;
                print_lines(&reply, json, reply.fifos.iter().map(fifo))
            }
            Self::FifoMap { rank, machine, layout, cutoffs } => {
                let layout = layout.to_wire()?;
                let cutoffs = cutoffs.into_wire();
                let request = v1::FifoRequest {
                    name: machine.name(),
                    rank: Some(rank),
                    layout,
                    cutoffs,
                    pairs: Vec::new(),
                };
                let reply =
                    machine.load()?.ask(daemon, request, network::map_fifos, Client::map_fifos)?;
                output::warn(&reply.warnings);
                let fifos = reply
                    .map
                    .chars()
                    .filter_map(|digit| reply.legend.get(digit.to_digit(16)? as usize));
                print_lines(
                    &reply,
                    json,
                    fifos.enumerate().map(|(other, own)| format!("{other}\t{}", fifo(own))),
                )
            }
        }
    }
}
