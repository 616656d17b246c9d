//! Reads a placement from a file, as the start of a request to score it.

mod rankfile;
mod scotch;

use std::io::{self, Read, Write};

use rankwise_formats::{Bindings, Text, launchers, placement_table, scotch_mapping};
use rankwise_proto::{PLACEMENT_BODY_LIMIT, v1};

pub use self::rankfile::Rankfile;
pub use self::scotch::ScotchMapping;
use self::scotch::Terminal;
use crate::choice::choose;
use crate::json::from_json_file;
use crate::{Error, invalid};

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

pub enum PlacementFile {
    /// Only the fields that the file gives are set.
    Named {
        request: Box<v1::ScoreRequest>,
        /// Whether the file has no way to say that its numbers are those of hardware threads.
        may_count_threads: bool,
    },
    /// It needs the machine and the allocation to tell the hosts and the cores.
    Rankfile(Rankfile),
    /// It needs the machine to name the hosts.
    Scotch(ScotchMapping),
}

/// An empty `format` lets the content decide.
pub fn read_placement(file: impl Read, format: &str) -> Result<PlacementFile, Error> {
    let named = choose("the placement's format", format, &FORMATS)?;
    let text = Text::open(file)?;
    let found = named.map_or_else(|| recognise(&text), Ok)?;
    let may_count_threads = matches!(found, Format::Tsv);
    let request = match found {
        Format::Tsv => {
            let Bindings { hosts, cores } = placement_table::read(text)?;
            v1::ScoreRequest { hosts, cores, ..Default::default() }
        }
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
            return Rankfile::read(text, confined).map(PlacementFile::Rankfile);
        }
        Format::Scotch(unit) => {
            return Ok(PlacementFile::Scotch(ScotchMapping {
                terminals: scotch_mapping::read(text)?,
                unit,
            }));
        }
    };
    Ok(PlacementFile::Named { request: request.into(), may_count_threads })
}

fn recognise(text: &Text) -> Result<Format, Error> {
    if text.head().trim_ascii_start().starts_with(b"{") {
        Ok(Format::Json)
    } else if rankwise_formats::rankfile::recognises(text) {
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

pub fn write_tsv(placement: &v1::Placement, out: impl Write) -> io::Result<()> {
    placement_table::write(&placement.hosts, &placement.cores, out)
}
