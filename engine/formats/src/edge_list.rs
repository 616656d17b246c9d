//! CSV with a row for each sender and receiver: `src,dst,bytes`. Ranks count from 0.

use rankwise_placement::{Rank, TrafficBuilder};

use crate::rows::{Row, is_heading, row, sample};
use crate::text::{byte_count, quoted, rank};
use crate::{Error, Profile, Text};

const COLUMNS: [(&str, &[&str]); 3] = [
    ("src", &["src", "source", "from", "sender", "send", "origin", "row", "i"]),
    ("dst", &["dst", "dest", "destination", "to", "target", "receiver", "recv", "col", "column", "j"]),
    ("bytes", &["bytes", "weight", "size", "volume", "value", "traffic", "amount"]),
];

pub fn recognises(text: &Text) -> bool {
    let (rows, _) = sample(text);
    has_header(text) || (!rows.is_empty() && rows.iter().all(|row| row.len() == COLUMNS.len()))
}

/// Whether the file names its columns, which leaves no doubt of its format.
pub fn has_header(text: &Text) -> bool {
    let mut headings = text.head_lines().map(|line| row(without_mark(line))).take_while(is_heading);
    headings.any(|cells| Columns::named(&cells).is_some())
}

/// NumPy writes a header as a comment.
fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"#").map(<[u8]>::trim_ascii).filter(|rest| Columns::named(&row(rest)).is_some()).unwrap_or(line)
}

#[derive(Clone, Copy, PartialEq)]
struct Columns {
    places: [usize; 3],
    width: usize,
}

impl Columns {
    const PLAIN: Self = Self { places: [0, 1, 2], width: 3 };

    /// A name may have more words, as in `Source rank` or `total_bytes`. Of three columns, two names are enough.
    fn named(cells: &Row) -> Option<Self> {
        let names: Vec<String> =
            cells.iter().take(256).map(|cell| String::from_utf8_lossy(cell).to_lowercase()).collect();
        let words =
            |at: usize| names[at].split(|c: char| !c.is_alphanumeric()).map(|word| word.trim_end_matches("rank"));
        let mut places = [None; 3];
        // The bytes first, since `bytes to send` is no sender.
        for column in [2, 0, 1] {
            let find = |known: &&str| {
                (0..names.len()).find(|&at| !places.contains(&Some(at)) && words(at).any(|word| word == *known))
            };
            places[column] = COLUMNS[column].1.iter().find_map(find);
        }
        let left = (0..names.len()).find(|&at| !places.contains(&Some(at)));
        let left = left.filter(|_| names.len() == 3 && places.iter().flatten().count() == 2);
        let [src, dst, bytes] = places.map(|place| place.or(left));
        Some(Self { places: [src?, dst?, bytes?], width: cells.len() })
    }
}

/// `rank_count` serves a job whose last ranks are silent.
pub fn read(text: Text, rank_count: Option<u32>) -> Result<Profile, Error> {
    let (mut builder, mut header, mut width) = (TrafficBuilder::new(false), None::<Columns>, None);
    text.lines(|_, line| {
        let mut cells = row(without_mark(line));
        if is_heading(&cells) {
            // Joined files repeat the header.
            if let Some(named) = Columns::named(&cells) {
                (header, width) = (Some(named), width.filter(|_| header == Some(named)));
                return Ok(());
            }
            if width.is_none() || cells.is_empty() {
                return Ok(());
            }
        }
        if header.is_none_or(|header| header == Columns::PLAIN) && line.contains(&b'\t') {
            cells.retain(|cell| !cell.is_empty());
        }
        let Columns { places, width: named } = header.unwrap_or(Columns::PLAIN);
        // A first column that counts the rows may have no name.
        let is_counted = header.is_some() && cells.len() == named + 1 && cells[0][..] == *b"0" && line.contains(&b'\t');
        let most = *width.get_or_insert(named + usize::from(is_counted));
        if cells.len() > most || places.iter().any(|place| place + most - named >= cells.len()) {
            return Err(format!(
                "expected {most} cells with src, dst and bytes, and no separator inside a number; found {} in {}",
                cells.len(),
                quoted(line)
            ));
        }
        let [src, dst, bytes] = places.map(|place| &*cells[place + most - named]);
        builder.add(whole_rank(src)?, whole_rank(dst)?, byte_count(bytes)?).map_err(|error| error.to_string())
    })?;
    match rank_count.or(Some(builder.ranks_seen()).filter(|&seen| seen > 0)) {
        Some(ranks) if builder.ranks_seen() > 0 || header.is_some() => {
            Ok(Profile { traffic: builder.build(ranks)?, warnings: Vec::new() })
        }
        _ => Err(Error("the file has no row of src, dst and bytes".into())),
    }
}

/// NumPy and spreadsheets may give it decimals.
fn whole_rank(cell: &[u8]) -> Result<Rank, String> {
    let whole = || byte_count(cell).ok().filter(|&number| f64::from(number as u32) == number);
    rank(cell).or_else(|cause| whole().map_or(Err(cause), |number| rank((number as u32).to_string().as_bytes())))
}
