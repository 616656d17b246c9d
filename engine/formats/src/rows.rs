//! Rows of numbers, as scripts and spreadsheets save them.

use std::borrow::Cow;

use crate::Text;
use crate::text::{all_lines, byte_count, cells};

pub(crate) type Row<'a> = Vec<Cow<'a, [u8]>>;

/// Without a comment, and without empty cells at the end. Where commas do not part the cells, they stay in them.
pub(crate) fn row(line: &[u8]) -> Row<'_> {
    // A spreadsheet's #REF! is no comment.
    let is_error = |rest: &[u8]| {
        rest.get(1).is_some_and(u8::is_ascii_uppercase) && rest.iter().take(7).any(|b| b"!/?".contains(b))
    };
    let is_comment = |at: &usize| !is_error(&line[*at..]) && (*at == 0 || line[at - 1].is_ascii_whitespace());
    let line = &line[..memchr::memchr2_iter(b'#', b'%', line).find(is_comment).unwrap_or(line.len())];
    let has = |byte| memchr::memchr(byte, line).is_some();
    // Tabs among blanks may only be there to align numbers.
    let is_tabbed =
        has(b'\t') && (!has(b' ') || line.iter().any(|byte| byte.is_ascii_alphabetic() && !b"eE".contains(byte)));
    let separator =
        [b';', b'|'].into_iter().find(|&byte| has(byte)).or(is_tabbed.then_some(b'\t')).or(has(b',').then_some(b','));
    let mut row: Row = match separator {
        Some(separator) if has(b'"') => cells(&String::from_utf8_lossy(line), separator)
            .iter()
            .map(|cell| cell.as_bytes().to_vec().into())
            .collect(),
        Some(separator) => line.split(|&byte| byte == separator).map(|cell| cell.trim_ascii().into()).collect(),
        None => line
            .split(|byte| byte.is_ascii_whitespace() || *byte == b'"')
            .filter(|cell| !cell.is_empty())
            .map(Into::into)
            .collect(),
    };
    while row.pop_if(|cell| cell.is_empty()).is_some() {}
    row
}

pub(crate) fn is_number(cell: &[u8]) -> bool {
    byte_count(cell).is_ok()
}

/// Whether a row above the data is a title or a header, rather than data with a slip in it.
pub(crate) fn is_heading(row: &Row) -> bool {
    let filled = row.iter().filter(|cell| !cell.is_empty());
    let numbers = filled.clone().filter(|cell| is_number(cell)).count();
    2 * numbers <= filled.count()
        && !(numbers > 0 && row.len() == 2 && is_number(&row[0]) && !row[1].iter().all(u8::is_ascii_alphabetic))
}

/// The rows at the start of a file from the first of data on, and whether they are all that it has.
pub(crate) fn sample<'a>(text: &'a Text) -> (Vec<Row<'a>>, bool) {
    let mut lines: Vec<&[u8]> = all_lines(text.head()).collect();
    if !text.is_all_head() && lines.len() > 1 {
        lines.pop();
    }
    let rows = lines.into_iter().map(|line| row(line.trim_ascii())).filter(|row| !row.is_empty());
    (rows.skip_while(is_heading).collect(), text.is_all_head())
}
