//! `rules tune --where`, and the warning about a file that mixes several kinds of run.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use rankwise_api::rules::timings::Row;
use rankwise_api::rules::tune::Size;

/// Columns of whole numbers that differ between true repeats, by the start of their names.
const REPEAT_COLUMNS: [&str; 16] = [
    "run", "rep", "trial", "iter", "sample", "index", "id", "seed", "job", "unnamed", "time",
    "date", "min", "max", "std", "median",
];

struct Filter<'a> {
    column: &'a str,
    value: &'a str,
    /// Whether some file has the column.
    is_used: bool,
}

pub(super) struct Selection<'a> {
    filters: Vec<Filter<'a>>,
    warnings: Vec<String>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(options: &'a [String]) -> Result<Self> {
        let filter = |option: &'a String| {
            let (column, value) = option
                .split_once('=')
                .with_context(|| format!("--where takes COLUMN=VALUE, not {option:?}"))?;
            Ok(Filter { column: column.trim(), value: value.trim(), is_used: false })
        };
        Ok(Self { filters: options.iter().map(filter).collect::<Result<_>>()?, warnings: vec![] })
    }

    /// Keeps the wanted rows of one file. A file without a filter's column passes that filter.
    pub(super) fn apply(&mut self, path: &str, rows: &mut Vec<Row>) {
        for filter in &mut self.filters {
            if rows.iter().any(|row| cell(row, filter.column).is_some()) {
                filter.is_used = true;
                rows.retain(|row| {
                    cell(row, filter.column).is_some_and(|value| is_same(value, filter.value))
                });
            }
        }
        for (column, value) in mixed_columns(rows) {
            let option = format!("{column}={value}");
            self.warnings.push(format!(
                "{path}: rows that differ in {column:?} count as repeats, and so as noise; \
                 --where {option:?} takes one kind"
            ));
        }
    }

    /// The warnings. A filter that no file could apply is an error.
    pub(super) fn finish(self) -> Result<Vec<String>> {
        if let Some(Filter { column, .. }) = self.filters.iter().find(|filter| !filter.is_used) {
            bail!(
                "--where: no file has a further column {column:?}; the columns that are tuned on, \
                 such as ranks and algorithm, cannot be selected"
            );
        }
        Ok(self.warnings)
    }
}

fn cell<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    let (_, value) = row.others.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?;
    Some(value)
}

/// A spreadsheet may have given a whole number decimals.
fn is_same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

/// The columns that tell several kinds of run apart, each with one of its values.
///
/// A word must be the same in the whole file. A whole number, such as the nodes, may change with
/// the call, so it must be the same only among the rows of one call.
fn mixed_columns(rows: &[Row]) -> BTreeMap<&str, &str> {
    let mut first_values = HashMap::new();
    let mut mixed = BTreeMap::new();
    for row in rows {
        let (Size::Block(bytes) | Size::Key(bytes)) = row.size;
        for (column, value) in &row.others {
            let call = if value.starts_with(char::is_alphabetic) {
                None
            } else if is_setting(column, value) {
                Some((row.collective, row.comm_size, bytes))
            } else {
                continue;
            };
            let first = *first_values.entry((column, call)).or_insert(value.as_str());
            if !is_same(first, value) {
                mixed.entry(column.as_str()).or_insert(first);
            }
        }
    }
    mixed
}

/// Whether a number was chosen for the run, and is neither measured nor a count of repeats.
fn is_setting(column: &str, value: &str) -> bool {
    let column = column.to_ascii_lowercase();
    let is_whole = value.strip_suffix(".0").unwrap_or(value).parse::<u64>().is_ok();
    is_whole && !column.is_empty() && !REPEAT_COLUMNS.iter().any(|name| column.starts_with(name))
}
