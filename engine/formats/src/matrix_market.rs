//! Matrix Market: the entry in row i and column j is the bytes from rank i - 1 to rank j - 1.

use std::io::{self, Write};

use rankwise_placement::{Rank, Traffic, TrafficBuilder};
use rayon::prelude::*;

use crate::text::{byte_count, fields, lines_of, pieces, plain_triples, quoted, whole_number};
use crate::thousands::Points;
use crate::{Error, Profile, Text};

const EXAMPLE: &str = "%%MatrixMarket matrix coordinate real general";
/// Starts a comment with a row, a column and the messages in that direction. Other tools skip it.
const MESSAGES: &str = "%rankwise-messages";
/// Starts a comment with what else was recorded of the run.
const RECORDING: &str = "%rankwise-recording";

pub fn recognises(text: &Text) -> bool {
    text.head_lines().any(is_banner)
}

fn is_standard_banner(line: &[u8]) -> bool {
    fields(line).next().is_some_and(|word| word.eq_ignore_ascii_case(b"%%MatrixMarket"))
}

/// Some collections write one percent sign, or a blank after the signs. The next two words tell
/// such a banner from a comment.
fn is_banner(line: &[u8]) -> bool {
    let mut words = banner_words(line);
    let mut next_is = |known: &[&str]| {
        let word = words.next().unwrap_or_default();
        known.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    };
    is_standard_banner(line)
        || (next_is(&["MatrixMarket"]) && next_is(&["matrix"]) && next_is(&["coordinate", "array"]))
}

fn banner_words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    fields(line).flat_map(|word| word.split(|&byte| byte == b'%')).filter(|word| !word.is_empty())
}

pub fn read(text: Text) -> Result<Profile, Error> {
    let mut reader = Reader::default();
    let parse = |block: Vec<u8>| {
        let parsed: Vec<_> = pieces(&block)
            .into_par_iter()
            .map(|piece| (piece.len(), plain_triples(piece)))
            .collect();
        (block, parsed)
    };
    let add = |(block, parsed): (Vec<u8>, Vec<(usize, Option<Vec<_>>)>), number: &mut u64| {
        let mut rest = &block[..];
        parsed.into_iter().try_for_each(|(bytes, triples)| {
            let piece = rest.split_off(..bytes).expect("the pieces make up the block");
            match (&mut reader.body, triples) {
                (Some(body), Some(triples)) if !body.banner.array && !body.banner.pattern => {
                    triples.into_iter().try_for_each(|(i, j, bytes)| {
                        *number += 1;
                        body.add(i, j, bytes).map_err(|cause| Error::at(*number, cause))
                    })
                }
                _ => lines_of(piece, number, |_, line| reader.line(line)),
            }
        })
    };
    text.in_stages(parse, add)?;
    reader.points.check()?;
    match (reader.body, reader.banner) {
        (Some(body), _) => {
            Ok(Profile { recording: reader.recording, ..body.finish(reader.counts)? })
        }
        (None, Some(_)) => {
            Err(Error("the file ends before the line that gives the matrix's size".into()))
        }
        (None, None) => Err(Error(format!("no Matrix Market banner, such as \"{EXAMPLE}\""))),
    }
}

#[derive(Default)]
struct Reader {
    banner: Option<Banner>,
    body: Option<Body>,
    counts: Option<TrafficBuilder>,
    recording: Option<Vec<u8>>,
    points: Points,
}

impl Reader {
    fn line(&mut self, line: &[u8]) -> Result<(), String> {
        self.points.add_line(line);
        match (&mut self.body, self.banner) {
            (Some(body), _) if line[0] != b'%' => return body.entry(line),
            (_, Some(_)) if is_standard_banner(line) => {
                return Err("a second matrix starts here; a file holds one".into());
            }
            (_, None) if is_banner(line) => self.banner = Some(Banner::parse(line)?),
            (None, Some(_)) if line.starts_with(MESSAGES.as_bytes()) => self.message_count(line)?,
            (None, Some(_)) if line.starts_with(RECORDING.as_bytes()) => {
                self.recording = Some(line[RECORDING.len()..].into());
            }
            (None, Some(banner)) if !is_remark(line) => self.body = Some(Body::new(banner, line)?),
            _ => {}
        }
        Ok(())
    }

    fn message_count(&mut self, line: &[u8]) -> Result<(), String> {
        let [_, row, column, count] = fields(line).take(5).collect::<Vec<_>>()[..] else {
            return Err(format!(
                "expected \"{MESSAGES} row column count\", found {}",
                quoted(line)
            ));
        };
        let rank = |field| {
            let index = whole_number(field, "an index")?;
            let rank = index.checked_sub(1).and_then(|rank| u32::try_from(rank).ok());
            rank.map(Rank).ok_or_else(|| format!("index {index} is out of range"))
        };
        let counts = self.counts.get_or_insert_with(|| TrafficBuilder::new(false));
        counts.add(rank(row)?, rank(column)?, byte_count(count)?).map_err(|error| error.to_string())
    }
}

fn is_remark(line: &[u8]) -> bool {
    fields(line).next().is_none_or(|word| matches!(word[0], b'%' | b'#'))
}

#[derive(Clone, Copy)]
struct Banner {
    /// Every value is listed, column by column.
    array: bool,
    /// Entries have no values, and count 1.
    pattern: bool,
    symmetric: bool,
}

impl Banner {
    fn parse(line: &[u8]) -> Result<Self, String> {
        let mut words = banner_words(line).skip(1);
        let mut choice = |known: &[&str]| {
            let word = words
                .next()
                .ok_or_else(|| format!("the banner is cut short; a whole one is \"{EXAMPLE}\""))?;
            let found = known.iter().position(|known| word.eq_ignore_ascii_case(known.as_bytes()));
            found.ok_or_else(|| {
                format!(
                    "the banner says {}, but traffic must be {}",
                    quoted(word),
                    known.join(" or ")
                )
            })
        };
        choice(&["matrix"])?;
        let array = choice(&["coordinate", "array"])? == 1;
        let pattern = choice(
            &["real", "integer", "double", "unsigned-integer", "pattern"][..5 - usize::from(array)],
        )? == 4;
        Ok(Self { array, pattern, symmetric: choice(&["general", "symmetric"])? == 1 })
    }
}

struct Body {
    banner: Banner,
    ranks: u32,
    promised: u64,
    seen: u64,
    /// The row and column of an array's next value.
    next: (u64, u64),
    /// Whether any entry lay above, and any below, the diagonal.
    triangles: [bool; 2],
    builder: TrafficBuilder,
}

impl Body {
    fn new(banner: Banner, line: &[u8]) -> Result<Self, String> {
        let sizes: Vec<u64> =
            fields(line).take(4).map(|f| whole_number(f, "a size")).collect::<Result<_, _>>()?;
        let (rows, columns, entries) = match (&sizes[..], banner.array) {
            (&[rows, columns], true) => (rows, columns, 0),
            (&[rows, columns, entries], false) => (rows, columns, entries),
            (_, true) => return Err(format!("expected \"rows columns\", found {}", quoted(line))),
            (_, false) => {
                return Err(format!("expected \"rows columns entries\", found {}", quoted(line)));
            }
        };
        if rows != columns {
            return Err(format!("the matrix is {rows} by {columns}, but traffic must be square"));
        }
        let ranks = TrafficBuilder::check_size(rows, entries).map_err(|error| error.to_string())?;
        let promised = match (banner.array, banner.symmetric) {
            (false, _) => entries,
            (true, false) => rows * rows,
            (true, true) => rows * (rows + 1) / 2,
        };
        let builder = TrafficBuilder::new(banner.symmetric);
        Ok(Self { banner, ranks, promised, seen: 0, next: (1, 1), triangles: [false; 2], builder })
    }

    fn entry(&mut self, line: &[u8]) -> Result<(), String> {
        let mut fields = fields(line);
        let index = |field| whole_number(field, "an index");
        match (
            [fields.next(), fields.next(), fields.next(), fields.next()],
            self.banner.array,
            self.banner.pattern,
        ) {
            ([None | Some([b'#' | b'%', ..]), ..], ..) => Ok(()),
            ([Some(i), Some(j), Some(bytes), None], false, false) => {
                self.add(index(i)?, index(j)?, byte_count(bytes)?)
            }
            ([Some(i), Some(j), None, _], false, true) => self.add(index(i)?, index(j)?, 1.0),
            ([Some(bytes), None, ..], true, _) => {
                let (row, column) = self.next;
                let top = if self.banner.symmetric { column + 1 } else { 1 };
                self.next =
                    if row < self.ranks.into() { (row + 1, column) } else { (top, column + 1) };
                self.add(row, column, byte_count(bytes)?)
            }
            (_, true, _) => {
                Err(format!("expected one number, with no comma in it, found {}", quoted(line)))
            }
            (_, _, true) => Err(format!("expected \"row column\", found {}", quoted(line))),
            _ => Err(format!(
                "expected \"row column bytes\", with no comma inside a number, found {}",
                quoted(line)
            )),
        }
    }

    #[inline]
    fn add(&mut self, row: u64, column: u64, bytes: f64) -> Result<(), String> {
        self.seen += 1;
        if self.seen > self.promised {
            return Err(format!("more entries than the {} that the header gives", self.promised));
        }
        if let Some(index) =
            [row, column].into_iter().find(|index| !(1..=self.ranks.into()).contains(index))
        {
            return Err(format!(
                "index {index} is out of range; indices run from 1 to {}",
                self.ranks
            ));
        }
        self.triangles[usize::from(row > column)] |= row != column;
        self.builder
            .add(Rank(row as u32 - 1), Rank(column as u32 - 1), bytes)
            .map_err(|error| error.to_string())
    }

    fn finish(self, counts: Option<TrafficBuilder>) -> Result<Profile, Error> {
        if self.seen < self.promised {
            return Err(Error(format!(
                "the file ends after {} of its {} entries",
                self.seen, self.promised
            )));
        }
        let doubled = "the matrix is symmetric but has entries on both sides of the diagonal; a \
            pair that is listed both ways counts twice";
        let warnings = Vec::from_iter(
            (self.banner.symmetric && self.triangles == [true; 2]).then(|| doubled.into()),
        );
        let mut traffic = self.builder.build(self.ranks)?;
        if let Some(counts) = counts {
            traffic = traffic.with_message_counts(counts.build(self.ranks)?);
        }
        Ok(Profile::new(traffic, warnings))
    }
}

pub fn write(traffic: &Traffic, out: impl Write) -> io::Result<()> {
    write_with_comments(traffic, None, None, out)
}

/// `counts` has messages in place of bytes. `recording` is one line.
pub fn write_with_comments(
    traffic: &Traffic,
    counts: Option<&Traffic>,
    recording: Option<&str>,
    mut out: impl Write,
) -> io::Result<()> {
    let ranks = traffic.rank_count();
    let symmetry = if traffic.is_symmetric() { "symmetric" } else { "general" };
    writeln!(out, "%%MatrixMarket matrix coordinate real {symmetry}")?;
    if let Some(recording) = recording {
        writeln!(out, "{RECORDING} {recording}")?;
    }
    if let Some(counts) = counts {
        for (Rank(src), Rank(dst), count) in counts.entries() {
            writeln!(out, "{MESSAGES} {} {} {count}", src + 1, dst + 1)?;
            if counts.is_symmetric() {
                writeln!(out, "{MESSAGES} {} {} {count}", dst + 1, src + 1)?;
            }
        }
    }
    writeln!(out, "{ranks} {ranks} {}", traffic.entries().count())?;
    traffic
        .entries()
        .try_for_each(|(src, dst, bytes)| writeln!(out, "{} {} {bytes}", src.0 + 1, dst.0 + 1))
}
