use std::io::{self, Read, Write};
use std::sync::Arc;

use rankwise_formats::{Text, matrix_market, monitoring};
use rankwise_placement::{MAX_RANKS, Rank, TrafficBuilder};
use rankwise_proto::v1;

use crate::traffic_format::Format;
use crate::upload_meter::Meter;
use crate::{Control, Error, Profile, Traffic, counted, from_json, invalid};

/// A profile as it was read.
pub struct TrafficFile {
    pub profile: Profile,
    pub warnings: Vec<String>,
}

/// Reads a traffic file, plain or gzip. An empty `format` lets the content and the file's name
/// decide. `rank_count` serves a file that does not say.
pub fn read_traffic(
    file: impl Read,
    (format, file_name): (&str, &str),
    rank_count: Option<u32>,
    control: &Control,
) -> Result<TrafficFile, Error> {
    let named = Format::named(format)?;
    let meter = Meter::new(control);
    let read = || {
        let text = Text::open(meter.file(file))?;
        let format = named.map_or_else(|| Format::of(&text, file_name), Ok)?;
        let meter = &meter;
        Ok(format.read(text.watched(move |piece| meter.text(format, piece))?, rank_count)?)
    };
    TrafficFile::new(read().map_err(|error| meter.cause(error))?)
}

/// Reads the named files of one monitored Open MPI run. They are opened one at a time.
pub fn read_monitoring_files<File: Read>(
    files: impl Iterator<Item = (String, io::Result<File>)>,
    rank_count: Option<u32>,
) -> Result<TrafficFile, Error> {
    let mut run = monitoring::Run::default();
    for (name, file) in files {
        let file = file.map_err(|error| invalid(format!("{name}: {error}")))?;
        Text::open(file)
            .and_then(|text| run.read(text))
            .map_err(|error| invalid(format!("{name}: {error}")))?;
    }
    TrafficFile::new(run.finish(rank_count)?)
}

impl TrafficFile {
    fn new(read: rankwise_formats::Profile) -> Result<Self, Error> {
        let recording = read.recording.map(|json| from_json(&json)).transpose();
        let recording = recording.map_err(|error| invalid(format!("its recording: {error}")))?;
        Ok(Self { profile: Profile::new(read.traffic, recording)?, warnings: read.warnings })
    }

    /// For a file that is to be stored, and so cannot take another size.
    pub fn with_rank_count(self, asked: Option<u32>) -> Result<Self, Error> {
        match (asked, self.profile.traffic.rank_count()) {
            (Some(asked), ranks) if asked != ranks => {
                Err(invalid(format!("the file says {ranks} ranks, not {asked}")))
            }
            _ => Ok(self),
        }
    }
}

/// Writes a Matrix Market file.
pub fn write_traffic(traffic: &Traffic, out: impl Write) -> io::Result<()> {
    matrix_market::write(traffic, out)
}

/// The same for the daemon, with the message counts and the recording. Users' scripts expect no
/// comments in a file.
pub fn write_traffic_upload(profile: &Profile, out: impl Write) -> io::Result<()> {
    let Profile { traffic, recording, .. } = profile;
    let recording = recording.as_ref().map(serde_json::to_string).transpose()?;
    matrix_market::write_with_comments(traffic, traffic.message_counts(), recording.as_deref(), out)
}

/// A request's traffic. It is built only once the rest of the request has been checked, since that
/// can take seconds.
pub enum JobTraffic {
    Profile(Arc<Profile>),
    Inline(v1::Traffic),
    Pattern(String),
    Built {
        traffic: Arc<Traffic>,
        /// If it was made to fit the job's size.
        assumption: Option<String>,
    },
}

impl JobTraffic {
    /// From the one source that a request gives.
    pub fn new(
        stored: Option<Arc<Profile>>,
        inline: Option<v1::Traffic>,
        pattern: &str,
    ) -> Result<Self, Error> {
        match (stored, inline, pattern) {
            (Some(stored), None, "") => Ok(Self::Profile(stored)),
            (None, Some(inline), "") => Ok(Self::Inline(inline)),
            (None, None, pattern) if !pattern.is_empty() => Ok(Self::Pattern(pattern.into())),
            _ => Err(invalid("give exactly one of `traffic_name`, `traffic` and `pattern`")),
        }
    }

    /// For a job of so many ranks, or else of its own size. A later call gives the same traffic at
    /// once.
    pub fn build(&mut self, ranks: Option<u32>, control: &Control) -> Result<Arc<Traffic>, Error> {
        let of_profile = |profile: &Profile| match ranks {
            Some(ranks) if ranks != profile.traffic.rank_count() => {
                let (traffic, assumption) = profile.at_size(ranks, control)?;
                Ok::<_, Error>((Arc::new(traffic), Some(assumption)))
            }
            _ => Ok((Arc::clone(&profile.traffic), None)),
        };
        let (traffic, assumption) = match self {
            Self::Built { traffic, assumption } => (Arc::clone(traffic), assumption.take()),
            Self::Profile(profile) => of_profile(profile)?,
            Self::Inline(inline) => {
                control.claim(
                    48 * (inline.src.len() + inline.messages.len()) as u64
                        + 16 * u64::from(inline.rank_count.min(MAX_RANKS)),
                )?;
                of_profile(&Profile::from_wire(std::mem::take(inline))?)?
            }
            Self::Pattern(pattern) => {
                let traffic = crate::pattern::traffic(pattern, ranks, control)?;
                (Arc::new(traffic), crate::pattern::doubt(pattern, ranks))
            }
        };
        *self = Self::Built { traffic: Arc::clone(&traffic), assumption };
        match ranks {
            Some(ranks) if ranks != traffic.rank_count() => Err(invalid(format!(
                "the traffic has {}, but the job has {ranks}",
                counted(traffic.rank_count() as usize, "rank")
            ))),
            _ => Ok(traffic),
        }
    }

    /// What was assumed to build it.
    pub(crate) fn warnings(&self) -> Vec<String> {
        match self {
            Self::Built { assumption, .. } => Vec::from_iter(assumption.clone()),
            _ => Vec::new(),
        }
    }
}

pub fn traffic_from_wire(wire: v1::Traffic) -> Result<Traffic, Error> {
    let v1::Traffic { rank_count, src, dst, bytes, symmetric, messages, .. } = wire;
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
        ..Default::default()
    }
}
