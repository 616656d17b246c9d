//! CSV with a row for each sender and receiver: `src,dst,bytes`. Ranks count from 0.

use rankwise_placement::{Rank, TrafficBuilder};

use crate::rows::{
    Row, Separator, check_length, is_heading, row, sample, separator, split, without_comment,
};
use crate::text::{byte_count, quoted, rank};
use crate::thousands::Points;
use crate::{Error, Profile, Text};

/// The names of each column, in order of preference.
const NAMES: [&[&str]; 3] = [
    &["src", "source", "from", "sender", "sending", "send", "snd", "origin", "row", "i", "rank"],
    &[
        "dst",
        "dest",
        "destination",
        "to",
        "target",
        "receiver",
        "receiving",
        "receive",
        "recipient",
        "recv",
        "rcv",
        "peer",
        "partner",
        "col",
        "column",
        "j",
    ],
    &[
        "bytes",
        "totalbytes",
        "bytestotal",
        "bytessent",
        "sentbytes",
        "nbytes",
        "numbytes",
        "weight",
        "volume",
        "size",
        "value",
        "traffic",
        "amount",
    ],
];
/// Those of a further column.
const MESSAGE_NAMES: [&str; 6] =
    ["messages", "msgs", "messagecount", "nummessages", "messagessent", "msgssent"];
/// What may stand beside the name of a rank's column, likewise.
const ADDITIONS: [&str; 8] = ["rank", "mpirank", "", "id", "task", "proc", "process", "pe"];

pub fn recognises(text: &Text) -> bool {
    let (rows, _) = sample(text);
    let is_named = || {
        text.head_lines().take_while(|line| is_heading(line)).any(|line| Header::of(line).is_some())
    };
    rows.first().is_some_and(|first| {
        rows.iter().all(|row| row.len() == first.len())
            && (first.len() == NAMES.len() || is_named())
    })
}

/// Whether the file names its columns in a way that leaves no doubt of its format.
pub fn has_header(text: &Text) -> bool {
    let mut headings = text.head_lines().take_while(|line| is_heading(line));
    headings.any(|line| Header::of(line).is_some_and(|header| header.is_sure))
}

#[derive(Clone, Copy, PartialEq)]
struct Header {
    places: [usize; 3],
    messages: Option<usize>,
    width: usize,
    separator: Separator,
    /// A comment, or words with blanks between, may be a sentence. It is a header only if the next
    /// row fits it.
    is_sure: bool,
}

/// Whether a piece of a file may have a header with a column of messages.
pub fn may_name_messages(piece: &[u8]) -> bool {
    let letters = piece.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    MESSAGE_NAMES.iter().any(|name| letters.contains(name))
}

/// A heading in lower case, without its unit or any signs.
fn plain(cell: &[u8]) -> String {
    let before_unit = cell.split(|byte| b"([".contains(byte)).next().unwrap_or_default();
    let letters = before_unit.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// The place of each column that the cells name.
fn places(cells: &Row) -> [Option<usize>; 3] {
    let given: Vec<String> = cells.iter().take(256).map(|cell| plain(cell)).collect();
    let place = |(added, name): (&str, &str)| {
        given.iter().position(|cell| {
            [cell.strip_suffix(added), cell.strip_prefix(added)].contains(&Some(name))
        })
    };
    [0, 1, 2].map(|column| {
        let additions = if column < 2 { &ADDITIONS[..] } else { &[""] };
        NAMES[column]
            .iter()
            .flat_map(|&name| additions.iter().map(move |&added| (added, name)))
            .find_map(place)
    })
}

impl Header {
    /// NumPy writes one as a comment.
    fn of(line: &[u8]) -> Option<Self> {
        let comment = line.trim_ascii_start().strip_prefix(b"#");
        let line = without_comment(comment.unwrap_or(line));
        let separator = separator(line);
        let cells = split(line, separator);
        let [src, dst, bytes] = places(&cells);
        let is_sure = comment.is_none() && separator.is_some();
        let messages =
            cells.iter().take(256).position(|cell| MESSAGE_NAMES.contains(&&*plain(cell)));
        Some(Self {
            places: [src?, dst?, bytes?],
            messages,
            width: cells.len(),
            separator,
            is_sure,
        })
    }
}

struct Reader {
    builder: TrafficBuilder,
    /// The same with messages in place of bytes.
    counts: TrafficBuilder,
    /// Why the first count that could not be read was refused.
    bad_count: Option<String>,
    header: Option<Header>,
    /// The last line above the data that is no header, until the data starts.
    title: Option<Vec<u8>>,
}

/// `rank_count` serves a job whose last ranks are silent.
pub fn read(text: Text, rank_count: Option<u32>) -> Result<Profile, Error> {
    let mut reader = Reader {
        builder: TrafficBuilder::new(false),
        counts: TrafficBuilder::new(false),
        bad_count: None,
        header: None,
        title: Some(Vec::new()),
    };
    let mut points = Points::default();
    // A tab at the start of a line ends an empty cell, so the lines are not trimmed.
    text.every_line(|_, line| {
        check_length(line)?;
        points.add_line(line);
        reader.line(line)
    })?;
    points.check()?;
    match (rank_count, reader.builder.ranks_seen()) {
        (_, 0) => Err(Error("the file has no row of src, dst and bytes".into())),
        (given, seen) => {
            let ranks = given.unwrap_or(seen);
            let traffic = reader.builder.build(ranks)?;
            Ok(match reader.bad_count {
                Some(cause) => {
                    let warning = format!("the column of messages is left out: {cause}");
                    Profile::new(traffic, vec![warning])
                }
                None => {
                    let traffic = traffic.with_message_counts(reader.counts.build(ranks)?);
                    Profile::new(traffic, Vec::new())
                }
            })
        }
    }
}

impl Reader {
    fn line(&mut self, whole: &[u8]) -> Result<(), String> {
        let line = without_comment(whole);
        if self.title.is_some() && self.is_above_data(whole, line)? {
            return Ok(());
        }
        let (cells, places, width) = match self.header {
            Some(Header { places, width, separator, .. }) if (places, width) != ([0, 1, 2], 3) => {
                (split(line, separator), places, width)
            }
            _ => (row(line), [0, 1, 2], 3),
        };
        if cells.is_empty() {
            return Ok(());
        }
        let entry = || {
            if cells.len() > width || places.iter().any(|&place| place >= cells.len()) {
                return Err(format!(
                    "expected {width} cells with src, dst and bytes, or a header that names those, \
                     and no separator inside a number; found {} in {}",
                    cells.len(),
                    quoted(line.trim_ascii())
                ));
            }
            Ok((
                whole_rank(&cells[places[0]])?,
                whole_rank(&cells[places[1]])?,
                byte_count(&cells[places[2]])?,
            ))
        };
        match entry() {
            Ok((src, dst, bytes)) => {
                self.builder.add(src, dst, bytes).map_err(|error| error.to_string())?;
                let cell = self.header.and_then(|header| cells.get(header.messages?));
                if let Some(cell) = cell.filter(|cell| !cell.is_empty() && self.bad_count.is_none())
                {
                    let add = |count| self.counts.add(src, dst, count).map_err(|e| e.to_string());
                    self.bad_count = byte_count(cell).and_then(add).err();
                }
                Ok(())
            }
            // Joined files repeat the header.
            Err(cause) => Header::of(line).map(|again| self.header = Some(again)).ok_or(cause),
        }
    }

    fn is_above_data(&mut self, whole: &[u8], line: &[u8]) -> Result<bool, String> {
        let is_empty = row(line).is_empty();
        if let Some(header) = Header::of(whole)
            .filter(|header| header.is_sure || !self.header.is_some_and(|known| known.is_sure))
        {
            self.header = Some(header);
            return Ok(true);
        }
        // A row of units may follow the header.
        if is_empty
            || (self.header.is_some_and(|header| header.is_sure)
                && !line.iter().any(u8::is_ascii_digit))
        {
            return Ok(true);
        }
        self.header.take_if(|header| {
            !header.is_sure && split(line, header.separator).len() != header.width
        });
        if self.header.is_none() && is_heading(line) {
            self.title = Some(line.into());
            return Ok(true);
        }
        let title = self
            .title
            .take()
            .filter(|title| self.header.is_none() && separator(title) == separator(line))
            .unwrap_or_default();
        let named = Some(row(&title))
            .filter(|cells| cells.len() == NAMES.len())
            .map(|cells| places(&cells))
            .unwrap_or_default();
        if (0..3).any(|column| named[column].is_some_and(|place| place != column)) {
            return Err(format!(
                "{} above it may be a header of another order; name the columns src, dst and bytes",
                quoted(&title)
            ));
        }
        Ok(false)
    }
}

/// NumPy and spreadsheets may give it decimals.
fn whole_rank(cell: &[u8]) -> Result<Rank, String> {
    let whole = || byte_count(cell).ok().filter(|&number| f64::from(number as u32) == number);
    rank(cell).or_else(|cause| {
        whole().map_or(Err(cause), |number| rank((number as u32).to_string().as_bytes()))
    })
}
