//! Rows of numbers, as scripts and spreadsheets save them.

use std::borrow::Cow;

use crate::Text;
use crate::text::{all_lines, byte_count, cells};

pub(crate) type Row<'a> = Vec<Cow<'a, [u8]>>;

/// What parts the cells; blanks if absent.
pub(crate) type Separator = Option<u8>;

/// A square matrix with longer rows would pass the limit on a whole file.
const MAX_ROW_BYTES: usize = 1 << 20;

/// To be called before a line is split, since its cells take many times its bytes.
pub(crate) fn check_length(line: &[u8]) -> Result<(), String> {
    if line.len() > MAX_ROW_BYTES {
        return Err(format!("the row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20));
    }
    Ok(())
}

pub(crate) fn without_comment(line: &[u8]) -> &[u8] {
    // A spreadsheet's #REF! is no comment.
    let is_error = |rest: &[u8]| {
        rest.get(1).is_some_and(u8::is_ascii_uppercase)
            && rest.iter().take(7).any(|b| b"!/?".contains(b))
    };
    let is_comment =
        |at: &usize| !is_error(&line[*at..]) && (*at == 0 || line[at - 1].is_ascii_whitespace());
    &line[..memchr::memchr2_iter(b'#', b'%', line).find(is_comment).unwrap_or(line.len())]
}

/// Commas come last, as beside another separator they are decimal ones.
pub(crate) fn separator(line: &[u8]) -> Separator {
    let unquoted = || line.trim_ascii().split(|&byte| byte == b'"').step_by(2);
    let has = |byte| unquoted().any(|part| memchr::memchr(byte, part).is_some());
    // Tabs among blanks may only be there to align numbers.
    let has_words = || line.iter().any(|byte| byte.is_ascii_alphabetic() && !b"eE".contains(byte));
    [b';', b'|', b'\t', b',']
        .into_iter()
        .find(|&byte| has(byte) && (byte != b'\t' || !has(b' ') || has_words()))
}

/// Without empty cells at the end.
pub(crate) fn split(line: &[u8], separator: Separator) -> Row<'_> {
    let mut row: Row = match separator {
        Some(separator) if line.contains(&b'"') => cells(&String::from_utf8_lossy(line), separator)
            .iter()
            .map(|cell| cell.as_bytes().to_vec().into())
            .collect(),
        Some(separator) => {
            line.split(|&byte| byte == separator).map(|cell| cell.trim_ascii().into()).collect()
        }
        None => line
            .split(|byte| byte.is_ascii_whitespace() || *byte == b'"')
            .filter(|cell| !cell.is_empty())
            .map(Into::into)
            .collect(),
    };
    while row.pop_if(|cell| cell.is_empty()).is_some() {}
    row
}

/// A line's cells by its own separator. Tabs that follow each other only align.
pub(crate) fn row(line: &[u8]) -> Row<'_> {
    let line = without_comment(line);
    let separator = separator(line);
    let mut row = split(line, separator);
    row.retain(|cell| separator != Some(b'\t') || !cell.is_empty());
    row
}

pub(crate) fn is_number(cell: &[u8]) -> bool {
    byte_count(cell).is_ok()
}

/// Whether a line above the data is a title or a header, rather than data with a slip in it.
pub(crate) fn is_heading(line: &[u8]) -> bool {
    // A graph's lines may be longer than a table's, and their start is enough to tell.
    let line = &line[..line.len().min(MAX_ROW_BYTES)];
    let cells = row(line);
    let filled = cells.iter().filter(|cell| !cell.is_empty());
    let starts_as_data =
        cells.len() > 1 && is_number(&cells[0]) && separator(without_comment(line)).is_some();
    2 * filled.clone().filter(|cell| is_number(cell)).count() <= filled.count() && !starts_as_data
}

/// The rows at the start of a file from the first of data on, and whether they are all that it has.
pub(crate) fn sample<'a>(text: &'a Text) -> (Vec<Row<'a>>, bool) {
    let mut lines: Vec<&[u8]> = all_lines(text.head()).collect();
    if !text.is_all_head() && lines.len() > 1 {
        lines.pop();
    }
    let rows = lines
        .into_iter()
        .skip_while(|line| is_heading(line))
        .map(row)
        .filter(|row| !row.is_empty());
    (rows.collect(), text.is_all_head())
}
