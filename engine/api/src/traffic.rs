use std::io::{self, Read, Write};
use std::sync::Arc;

pub use rankwise_formats::Profile;
use rankwise_formats::{Text, matrix_market, monitoring};
use rankwise_placement::{MAX_RANKS, Rank, TrafficBuilder};
use rankwise_proto::v1;

use crate::traffic_format::Format;
use crate::upload_meter::Meter;
use crate::{Control, Error, Traffic, invalid};

/// Reads a traffic file, plain or gzip. An empty `format` lets the content and the file's name
/// decide.
pub fn read_traffic(
    file: impl Read,
    (format, file_name): (&str, &str),
    rank_count: Option<u32>,
    control: &Control,
) -> Result<Profile, Error> {
    let named = Format::named(format)?;
    let meter = Meter::new(control);
    let read = || {
        let text = Text::open(meter.file(file))?;
        let format = named.map_or_else(|| Format::of(&text, file_name), Ok)?;
        let meter = &meter;
        Ok(format.read(text.watched(move |piece| meter.text(format, piece))?, rank_count)?)
    };
    with_rank_count(read().map_err(|error| meter.cause(error))?, rank_count)
}

/// Reads the named files of one monitored Open MPI run. They are opened one at a time.
pub fn read_monitoring_files<File: Read>(
    files: impl Iterator<Item = (String, io::Result<File>)>,
    rank_count: Option<u32>,
) -> Result<Profile, Error> {
    let mut run = monitoring::Run::default();
    for (name, file) in files {
        let file = file.map_err(|error| invalid(format!("{name}: {error}")))?;
        Text::open(file)
            .and_then(|text| run.read(text))
            .map_err(|error| invalid(format!("{name}: {error}")))?;
    }
    with_rank_count(run.finish(rank_count)?, rank_count)
}

fn with_rank_count(profile: Profile, asked: Option<u32>) -> Result<Profile, Error> {
    match (asked, profile.traffic.rank_count()) {
        (Some(asked), ranks) if asked != ranks => {
            Err(invalid(format!("the file says {ranks} ranks, not {asked}")))
        }
        _ => Ok(profile),
    }
}

/// Writes a Matrix Market file.
pub fn write_traffic(traffic: &Traffic, out: impl Write) -> io::Result<()> {
    matrix_market::write(traffic, out)
}

/// The same for the daemon, with the message counts. Users' scripts expect no comments in a file.
pub fn write_traffic_upload(traffic: &Traffic, out: impl Write) -> io::Result<()> {
    matrix_market::write_with_counts(traffic, traffic.message_counts(), out)
}

/// A request's traffic. It is built only once the rest of the request has been checked, since that
/// can take seconds.
pub enum JobTraffic {
    Built(Arc<Traffic>),
    Inline(v1::Traffic),
    Pattern(String),
}

impl JobTraffic {
    /// From the one source that a request gives.
    pub fn new(
        stored: Option<Arc<Traffic>>,
        inline: Option<v1::Traffic>,
        pattern: &str,
    ) -> Result<Self, Error> {
        match (stored, inline, pattern) {
            (Some(stored), None, "") => Ok(Self::Built(stored)),
            (None, Some(inline), "") => Ok(Self::Inline(inline)),
            (None, None, pattern) if !pattern.is_empty() => Ok(Self::Pattern(pattern.into())),
            _ => Err(invalid("give exactly one of `traffic_name`, `traffic` and `pattern`")),
        }
    }

    /// A later call gives the same traffic at once.
    pub fn build(&mut self, control: &Control) -> Result<Arc<Traffic>, Error> {
        let traffic = match self {
            Self::Built(traffic) => Arc::clone(traffic),
            Self::Inline(inline) => {
                control.claim(
                    48 * (inline.src.len() + inline.messages.len()) as u64
                        + 16 * u64::from(inline.rank_count.min(MAX_RANKS)),
                )?;
                Arc::new(traffic_from_wire(std::mem::take(inline))?)
            }
            Self::Pattern(pattern) => Arc::new(crate::pattern::traffic(pattern, control)?),
        };
        *self = Self::Built(Arc::clone(&traffic));
        Ok(traffic)
    }
}

pub fn traffic_from_wire(wire: v1::Traffic) -> Result<Traffic, Error> {
    let v1::Traffic { rank_count, src, dst, bytes, symmetric, messages } = wire;
    let traffic = matrix(rank_count, [&src, &dst], ("bytes", bytes), symmetric)?;
    if messages.is_empty() {
        return Ok(traffic);
    }
    let counts = matrix(rank_count, [&src, &dst], ("messages", messages), symmetric)?;
    Ok(traffic.with_message_counts(counts))
}

fn matrix(
    rank_count: u32,
    [src, dst]: [&[u32]; 2],
    (field, bytes): (&str, Vec<f64>),
    symmetric: bool,
) -> Result<Traffic, Error> {
    if src.len() != dst.len() || src.len() != bytes.len() {
        let src = src.len();
        let dst = dst.len();
        let bytes = bytes.len();
        return Err(invalid(format!(
            "traffic's lists must be equally long, but src has {src}, dst {dst} and {field} {bytes}"
        )));
    }
    TrafficBuilder::check_size(rank_count.into(), src.len() as u64)?;
    let mut builder = TrafficBuilder::new(symmetric);
    for (index, ((&src, &dst), bytes)) in src.iter().zip(dst).zip(bytes).enumerate() {
        let added = match src.max(dst) {
            rank if rank < rank_count => {
                builder.add(Rank(src), Rank(dst), bytes).map_err(|error| error.to_string())
            }
            rank => Err(format!("rank {rank} is out of range for a job of {rank_count} ranks")),
        };
        added.map_err(|cause| invalid(format!("traffic entry {index}: {cause}")))?;
    }
    Ok(builder.build(rank_count)?)
}

pub fn traffic_to_wire(traffic: &Traffic) -> v1::Traffic {
    let (src, dst, bytes) =
        traffic.entries().map(|(src, dst, bytes)| (src.0, dst.0, bytes)).collect();
    v1::Traffic {
        rank_count: traffic.rank_count(),
        src,
        dst,
        bytes,
        symmetric: traffic.is_symmetric(),
        messages: traffic.messages_of_entries().collect(),
    }
}

pub fn describe_traffic(traffic: &Traffic, name: &str, version: u32) -> v1::StoredTraffic {
    v1::StoredTraffic {
        name: name.into(),
        version,
        rank_count: traffic.rank_count(),
        pair_count: traffic.pair_count() as u32,
        total_bytes: traffic.total_bytes(),
        warnings: Vec::new(),
    }
}
