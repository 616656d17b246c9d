//! A placement as a table with one line per rank: rank, host and core.

use std::io::{self, Write};

use rankwise_placement::{MAX_RANKS, Rank};

use crate::text::{core, digits, fields, quoted, rank};
use crate::{Bindings, Error, Text, in_rank_order};

/// Separated by tabs, in rank order, with no header.
pub fn write(hosts: &[String], cores: &[u32], mut out: impl Write) -> io::Result<()> {
    let mut line = String::new();
    let mut number = itoa::Buffer::new();
    for (rank, (host, &core)) in hosts.iter().zip(cores).enumerate() {
        line.clear();
        line.extend([number.format(rank), "\t", host, "\t"]);
        line.extend([number.format(core), "\n"]);
        out.write_all(line.as_bytes())?;
    }
    Ok(())
}

/// The names that a header may give the three columns.
const COLUMNS: [&[&str]; 3] =
    [&["rank", "task"], &["host", "hostname", "node"], &["core", "cpu", "slot"]];

/// Takes any common separator, lines in any order, and a title or header on top. A header may
/// reorder the columns.
pub fn read(text: Text) -> Result<Bindings, Error> {
    let mut rows = Vec::new();
    let mut columns = [0, 1, 2];
    let mut width = 3;
    let mut title = None;
    text.lines(|number, line| {
        let cells: Vec<&[u8]> = fields(line).take(64).collect();
        if cells.first().is_none_or(|cell| cell[0] == b'#') {
            return Ok(());
        }
        if rows.is_empty() && cells.get(columns[0]).is_none_or(|cell| digits(cell).is_none()) {
            let named = |names: &[&str]| {
                cells
                    .iter()
                    .position(|c| names.iter().any(|n| c.eq_ignore_ascii_case(n.as_bytes())))
            };
            // pandas leaves the heading of its index column empty.
            let unnamed = usize::from(matches!(line[0], b',' | b';'));
            match COLUMNS.map(named) {
                [Some(rank), Some(host), Some(core)] => {
                    columns = [rank, host, core].map(|at| at + unnamed);
                    width = cells.len() + unnamed;
                    title = None;
                }
                found
                    if cells.len() == width
                        && (0..3).any(|at| found[at].is_some_and(|found| found != at)) =>
                {
                    return Err(format!(
                        "a header must name the columns rank, host and core, found {}",
                        quoted(line)
                    ));
                }
                _ => {
                    title = Some(format!("line {number}, {}, was taken for a title", quoted(line)))
                }
            }
            return Ok(());
        }
        if cells.len() != width {
            return Err(format!(
                "expected {width} fields with a rank, a host and a core, found {}",
                quoted(line)
            ));
        }
        if rows.len() == MAX_RANKS as usize {
            return Err(format!("more than the limit of {MAX_RANKS} ranks"));
        }
        let [own, host, first] = columns.map(|column| cells[column]);
        let Rank(own) = rank(own)?;
        rows.push((own, number, (String::from_utf8_lossy(host).into_owned(), core(first)?)));
        Ok(())
    })?;
    let with_title =
        |error: Error| title.map_or(error.clone(), |title| Error(format!("{error} ({title})")));
    let (hosts, cores) = in_rank_order(rows).map_err(with_title)?.unzip();
    Ok(Bindings { hosts, cores })
}
