//! Timings as CSV, with a header that names the columns.

use std::io::{self, Write};

use rankwise_rules::quoted;
use rankwise_rules::tune::{Size, Timing};

use super::Row;
use crate::Error;
use crate::text::cells;
use crate::thousands::Points;

pub(super) const EXPECTED: &str =
    "a CSV file with the columns algorithm, ranks, bytes and latency_us";

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Collective,
    Algorithm,
    Ranks,
    Bytes,
    SizeKey,
    /// With the microseconds in its unit.
    Time(f64),
    Verdict,
    Parameter(&'static str),
}

impl Column {
    fn named(name: &str) -> Option<Self> {
        let name = name
            .to_lowercase()
            .replace(['µ', 'μ'], "u")
            .replace(|c: char| !c.is_ascii_alphanumeric(), "");
        Some(match name.as_str() {
            "collective" | "benchmark" | "operation" => Self::Collective,
            "algorithm" | "alg" | "algo" | "algorithmid" => Self::Algorithm,
            "ranks" | "commsize" | "processes" | "procs" | "nprocs" | "np" | "ntasks" => {
                Self::Ranks
            }
            "bytes" | "size" | "datasize" | "messagesize" | "msgsize" | "sizebytes"
            | "messagesizebytes" => Self::Bytes,
            "sizekey" => Self::SizeKey,
            "validation" | "valid" => Self::Verdict,
            "fanout" => Self::Parameter("fanout"),
            "segsize" => Self::Parameter("segsize"),
            "maxrequests" => Self::Parameter("max_requests"),
            name => {
                let times = [
                    "avglatency",
                    "averagelatency",
                    "latency",
                    "avgtime",
                    "time",
                    "tavg",
                    "avg",
                    "mean",
                ];
                Self::Time(match times.iter().find_map(|time| name.strip_prefix(time))? {
                    "" | "us" | "usec" | "microseconds" => 1.0,
                    "ns" => 1e-3,
                    "ms" => 1e3,
                    "s" | "sec" | "seconds" => 1e6,
                    _ => return None,
                })
            }
        })
    }

    fn is_like(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Time(_), Self::Time(_)))
    }
}

/// Passes over titles up to the header.
#[derive(Default)]
pub(super) struct Reader {
    header: Option<(u8, Vec<Option<Column>>, csv::StringRecord)>,
    times: Points,
}

impl Reader {
    pub(super) fn line(&mut self, line: &str) -> Result<Option<Row>, String> {
        // The benchmarks' own headers are comments too.
        if line.starts_with('#') {
            return Ok(None);
        }
        if line.contains(char::is_alphabetic) && self.header(line)? {
            return Ok(None);
        }
        let Some((separator, columns, names)) = &self.header else { return Ok(None) };
        let cells = cells(line, *separator);
        if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "there are {} cells under a header of {}",
                cells.len(),
                columns.len()
            ));
        }
        for (column, cell) in columns.iter().zip(&cells) {
            if *separator == b';' && matches!(column, Some(Column::Time(_))) {
                self.times.add_cell(cell.as_bytes());
            }
        }
        let filled = columns.iter().zip(&cells).filter(|(_, cell)| !cell.is_empty());
        let row =
            row(filled.filter_map(|(column, cell)| Some(((*column)?, cell))), columns, *separator)?;
        let unknown =
            columns.iter().zip(names.iter().zip(&cells)).filter(|(column, _)| column.is_none());
        let others = unknown.map(|(_, (name, cell))| (name.into(), cell.into()));
        Ok(row.map(|row| Row { others: others.collect(), ..row }))
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        self.times.check_ratios()
    }

    /// Takes the line as the header if it is one. Joined files repeat it.
    fn header(&mut self, line: &str) -> Result<bool, String> {
        for separator in [b',', b';', b'\t', b'|']
            .into_iter()
            .filter(|separator| line.as_bytes().contains(separator))
        {
            let names = cells(line, separator);
            let columns: Vec<_> = names.iter().take(1000).map(Column::named).collect();
            let known: Vec<Column> = columns.iter().flatten().copied().collect();
            if known.len() >= 2 && known.iter().any(|column| matches!(column, Column::Time(_))) {
                let is_repeat = |at: &usize| {
                    columns[*at]
                        .is_some_and(|own| columns[..*at].iter().flatten().any(|c| c.is_like(own)))
                };
                if let Some(at) = (0..columns.len()).find(is_repeat) {
                    return Err(format!(
                        "the column {} means the same as an earlier one; keep one",
                        quoted(&names[at])
                    ));
                }
                self.header = Some((separator, columns, names));
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn row<'a>(
    cells: impl Iterator<Item = (Column, &'a str)>,
    columns: &[Option<Column>],
    separator: u8,
) -> Result<Option<Row>, String> {
    let mut row = Row::EMPTY;
    let mut size = None;
    let mut has_failed = false;
    let mut parameters = String::new();
    for (column, cell) in cells {
        let expected = |what: &str| format!("expected {what}, found {}", quoted(cell));
        let whole = || {
            let digits = cell.strip_suffix(".0").or(cell.strip_suffix(".00")).unwrap_or(cell);
            digits
                .parse()
                .ok()
                .filter(|&number: &i64| number >= 0)
                .ok_or_else(|| expected("a whole number in plain digits"))
        };
        match column {
            Column::Collective => {
                row.collective =
                    Some(super::collective(cell).ok_or_else(|| expected("a collective"))?)
            }
            Column::Algorithm => row.algorithm = Some(cell.into()),
            Column::Ranks => row.comm_size = Some(whole()?),
            Column::Bytes => size = size.or(Some(Size::Block(whole()?))),
            Column::SizeKey => size = Some(Size::Key(whole()?)),
            Column::Parameter(name) => parameters += &format!(",{name}={}", whole()?),
            Column::Time(_) if ["na", "n/a", "nan", "-"].contains(&&*cell.to_ascii_lowercase()) => {
            }
            Column::Time(unit) => {
                // Where commas do not part the cells, they are decimal commas.
                let number = if separator == b',' { cell.into() } else { cell.replace(',', ".") };
                let time = super::time(&number).ok_or_else(|| expected("a time such as 1234.5"))?;
                row.microseconds = Some(unit * time);
            }
            Column::Verdict => match cell.to_ascii_lowercase().as_str() {
                "pass" | "passed" | "ok" | "yes" | "true" | "1" => {}
                "fail" | "failed" | "no" | "false" | "0" => has_failed = true,
                _ => return Err(expected("pass or fail")),
            },
        }
    }
    if row.microseconds.is_none() && !has_failed {
        return Ok(None);
    }
    let has_sizes =
        columns.contains(&Some(Column::Bytes)) || columns.contains(&Some(Column::SizeKey));
    if size.is_none()
        && has_sizes
        && !has_failed
        && row.collective.is_some_and(|known| known.stem() != "barrier")
    {
        return Err("the size is missing".into());
    }
    if !parameters.is_empty()
        && let Some(algorithm) = &mut row.algorithm
    {
        *algorithm += &format!("{}{parameters}", if algorithm.contains(':') { "" } else { ":" });
    }
    let microseconds = if has_failed { None } else { row.microseconds };
    Ok(Some(Row { size: size.unwrap_or(row.size), microseconds, ..row }))
}

/// Writes timings so that they read back the same.
pub fn write(timings: &[Timing], out: impl Write) -> io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record([
        "collective",
        "algorithm",
        "ranks",
        "bytes",
        "size_key",
        "latency_us",
        "validation",
    ])?;
    for Timing { collective, choice, comm_size, size, microseconds } in timings {
        let parameters: Vec<_> =
            choice.given().map(|(name, value)| format!("{name}={value}")).collect();
        let name = match choice.id {
            _ if choice.is_default() => "default",
            // Open MPI's first allgatherv algorithm is itself named "default".
            1 if choice.algorithm == "default" => "1",
            _ => rankwise_rules::mpich::short_name(choice).unwrap_or(&choice.algorithm),
        };
        let algorithm = if parameters.is_empty() {
            name.into()
        } else {
            format!("{name}:{}", parameters.join(","))
        };
        let (bytes, key) = match size {
            Size::Block(bytes) => (bytes.to_string(), String::new()),
            Size::Key(key) => (String::new(), key.to_string()),
        };
        let (time, verdict) =
            microseconds.map_or((String::new(), "fail"), |time| (time.to_string(), "pass"));
        out.write_record([
            collective.to_string(),
            algorithm,
            comm_size.to_string(),
            bytes,
            key,
            time,
            verdict.into(),
        ])?;
    }
    out.flush()
}
