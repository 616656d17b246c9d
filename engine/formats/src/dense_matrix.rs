//! TreeMatch's `.mat`: N rows of N numbers. Row i, column j holds the bytes from rank i to rank j.

use rankwise_placement::{Rank, TrafficBuilder};

use crate::rows::{Row, check_length, is_heading, is_number, row, sample};
use crate::text::{byte_count, quoted};
use crate::thousands::Points;
use crate::{Error, Profile, Text};

pub fn recognises(text: &Text) -> bool {
    let (rows, is_all) = sample(text);
    let Some(last) = rows.last() else { return false };
    let is_square =
        if is_all { rows.len().abs_diff(last.len()) <= 1 } else { rows.len() <= last.len() };
    is_square
        && rows[1..].iter().all(|row| row.len() == last.len())
        && rows[0].len().abs_diff(last.len()) <= 1
}

/// Whether no rank sends to itself, as is usual in a matrix and rare in anything else.
pub fn has_empty_diagonal(text: &Text) -> bool {
    let (rows, _) = sample(text);
    let has_row_labels = rows.first().is_some_and(|first| first.len() == rows.len() + 1);
    let is_zero = |(row, column): (&Row, usize)| {
        row.get(column).is_some_and(|cell| byte_count(cell) == Ok(0.0))
    };
    let is_empty_from = |column: usize| rows.iter().zip(column..).all(is_zero);
    is_empty_from(0) || (has_row_labels && is_empty_from(1))
}

/// Whether the numbers count up from 0 or 1, as the ranks in a header or a first column do.
fn are_ranks(numbers: &[f64]) -> bool {
    let count_from = |first: u32| numbers.iter().zip(first..).all(|(&a, b)| a == f64::from(b));
    numbers.len() > 1 && (count_from(0) || count_from(1))
}

fn counts_up(cells: &[std::borrow::Cow<[u8]>]) -> bool {
    let numbers: Result<Vec<f64>, _> = cells.iter().map(|cell| byte_count(cell)).collect();
    numbers.is_ok_and(|numbers| are_ranks(&numbers))
}

#[derive(Default)]
struct Reader {
    /// The cells of the header, if it numbers the columns.
    columns: Option<usize>,
    /// A first row that may be a header of ranks, which only the number of rows tells.
    doubtful: Option<Vec<f64>>,
    /// The cells of the last line of words above the data, which may name the columns.
    names: usize,
    /// Whether that line starts with an empty cell, above the names or numbers of the rows.
    has_empty_corner: bool,
    first_column: Vec<f64>,
    /// Whether each row starts with its name, and the numbers in a row.
    shape: Option<(bool, usize)>,
    rows: u32,
    entries: Vec<(u32, u32, f64)>,
}

pub fn read(text: Text) -> Result<Profile, Error> {
    let mut reader = Reader::default();
    let mut points = Points::default();
    text.lines(|_, line| {
        check_length(line)?;
        points.add_line(line);
        reader.line(line)
    })?;
    points.check()?;
    reader.drop_row_numbers();
    let Reader { doubtful, shape, rows, entries, .. } = reader;
    let mut builder = TrafficBuilder::new(false);
    let (_, order) = shape.ok_or_else(|| Error("the file has no matrix".into()))?;
    let first = if rows as usize + 1 == order { doubtful } else { None };
    let shift = u32::from(first.is_some());
    if (rows + shift) as usize != order {
        return Err(Error(format!(
            "the matrix has {rows} rows of {order} numbers, but traffic must be square"
        )));
    }
    let top = (0..).zip(first.unwrap_or_default()).map(|(column, bytes)| (0, column, bytes));
    for (src, dst, bytes) in
        top.chain(entries.into_iter().map(|(row, column, bytes)| (row + shift, column, bytes)))
    {
        builder.add(Rank(src), Rank(dst), bytes)?;
    }
    Ok(Profile::new(builder.build(order as u32)?, Vec::new()))
}

impl Reader {
    fn line(&mut self, line: &[u8]) -> Result<(), String> {
        let cells = row(line);
        if cells.is_empty() || (self.shape.is_none() && self.heading(line, &cells)) {
            return Ok(());
        }
        let is_named = !is_number(&cells[0]) || self.columns == Some(cells.len() - 1);
        let (is_named, order) =
            *self.shape.get_or_insert((is_named, cells.len() - usize::from(is_named)));
        let numbers = &cells[usize::from(is_named)..];
        if numbers.len() != order {
            return Err(format!(
                "a row of {} numbers follows rows of {order}: {}",
                numbers.len(),
                quoted(line)
            ));
        }
        if self.rows as usize == order {
            return Err(format!(
                "the matrix has more rows than its {order} columns, but traffic must be square"
            ));
        }
        for (column, cell) in (0..).zip(numbers) {
            let bytes = byte_count(cell)?;
            TrafficBuilder::check_bytes(bytes).map_err(|error| error.to_string())?;
            TrafficBuilder::check_size(u64::from(column) + 1, 0)
                .map_err(|error| error.to_string())?;
            if column == 0 {
                self.first_column.push(bytes);
            }
            self.entries.extend((bytes > 0.0).then_some((self.rows, column, bytes)));
        }
        self.rows += 1;
        TrafficBuilder::check_size(1, self.entries.len() as u64)
            .map(drop)
            .map_err(|error| error.to_string())
    }

    /// R and pandas name the columns and number the rows. An empty corner or the number of rows
    /// tells that the first column is not traffic.
    fn drop_row_numbers(&mut self) {
        let Some((false, width)) = self.shape else { return };
        let has_names = self.columns.is_none() && (width - 1..=width).contains(&self.names);
        let has_extra_column =
            width == self.rows as usize + 1 || (self.has_empty_corner && self.names == width);
        if has_names && has_extra_column && are_ranks(&self.first_column) {
            self.shape = Some((true, width - 1));
            self.entries.retain(|&(_, column, _)| column > 0);
            self.entries.iter_mut().for_each(|(_, column, _)| *column -= 1);
        }
    }

    /// Whether a row above the first is a title or a header.
    fn heading(&mut self, line: &[u8], cells: &Row) -> bool {
        let has_corner = !is_number(&cells[0]);
        let is_first = self.doubtful.is_none() && self.columns.is_none();
        if is_first && !has_corner && counts_up(cells) {
            self.doubtful = cells.iter().map(|cell| byte_count(cell).ok()).collect();
            self.columns = Some(cells.len());
        } else if is_first
            && has_corner
            && counts_up(&cells[1..])
            && !cells[0].iter().any(u8::is_ascii_digit)
        {
            self.columns = Some(cells.len() - 1);
        } else if is_heading(line) {
            self.names = cells.len();
            self.has_empty_corner = cells[0].is_empty();
        } else {
            return false;
        }
        true
    }
}
