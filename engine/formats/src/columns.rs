//! Small tables of words and numbers with fixed columns, such as a Blue Gene/Q map file.

use std::str::FromStr;

use crate::text::{fields, quoted};
use crate::{Error, Text};

/// Calls `visit` with the cells of each row, in the order of `names`, of which the first `required` must be there.
///
/// A header with those names may put them in another order, and may have a title above it. `#` starts a comment.
pub fn read(
    text: Text,
    names: &[&str],
    required: usize,
    mut visit: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<(), Error> {
    let mut above_header = text.head_lines().take(20).any(|line| header(line, names, required).is_some());
    let mut order: Option<Vec<usize>> = None;
    text.lines(|_, line| {
        // Joined files repeat it.
        if let Some(found) = line.iter().any(u8::is_ascii_alphabetic).then(|| header(line, names, required)).flatten() {
            (order, above_header) = (Some(found), false);
            return Ok(());
        }
        let cells: Vec<_> = cells(line).take(names.len() + 1).collect();
        let is_row = (required..=names.len()).contains(&cells.len());
        if cells.is_empty()
            || (above_header && !(is_row && cells.iter().all(|cell| cell.iter().any(u8::is_ascii_digit))))
        {
            return Ok(());
        }
        if !is_row || order.as_ref().is_some_and(|order| order.len() != cells.len()) {
            return Err(format!("expected the columns {}, found {}", names.join(" "), quoted(line)));
        }
        let cell = |at: usize| str::from_utf8(cells[order.as_ref().map_or(at, |order| order[at])]);
        visit(&(0..cells.len()).map(cell).collect::<Result<Vec<_>, _>>().map_err(|_| "not UTF-8 text")?)
    })
}

fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    fields(&line[..memchr::memchr(b'#', line).unwrap_or(line.len())])
}

/// The place of each name, if the line has just the first few of them.
fn header(line: &[u8], names: &[&str], required: usize) -> Option<Vec<usize>> {
    let cells: Vec<_> = cells(line).take(names.len() + 1).collect();
    let place = |name: &&str| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name.as_bytes()));
    names.get(..cells.len()).filter(|names| names.len() >= required)?.iter().map(place).collect()
}

/// A spreadsheet may have added ".0" to a whole number.
pub fn number<T: FromStr>(cell: &str, what: &str) -> Result<T, String> {
    cell.strip_suffix(".0")
        .unwrap_or(cell)
        .parse()
        .map_err(|_| format!("expected {what}, found {}", quoted(cell.as_bytes())))
}
