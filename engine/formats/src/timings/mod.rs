//! The results of collective benchmarks: OSU, IMB, or a table of them.

mod imb;
mod osu;
pub mod table;

use rankwise_rules::Collective;
use rankwise_rules::tune::Size;

use crate::{Error, Text};

/// What the benchmarks and the launchers print when a run goes wrong.
const CRASHES: [&str; 7] = [
    "DATA VALIDATION ERROR",
    "exited on signal",
    "Process received signal",
    "MPI_ABORT was invoked",
    "MPI_ERRORS_ARE_FATAL",
    "BAD TERMINATION",
    "Segmentation fault",
];

/// One timing, with as much as its file says.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub line: u64,
    pub collective: Option<Collective>,
    pub comm_size: Option<i64>,
    /// `NAME` or `NAME:PARAMETER=VALUE,...`.
    pub algorithm: Option<String>,
    pub size: Size,
    /// `None` if the data were wrong.
    pub microseconds: Option<f64>,
    /// What else the file says of the run, such as the cells of unknown columns, by column.
    pub others: Vec<(String, String)>,
}

impl Row {
    const EMPTY: Self = Self {
        line: 0,
        collective: None,
        comm_size: None,
        algorithm: None,
        size: Size::Block(0),
        microseconds: None,
        others: Vec::new(),
    };
}

/// Reads whichever of the three a file holds. Launchers print around and inside the benchmarks'
/// tables, so the lines that fit no table are passed over.
pub fn read(text: Text) -> Result<Vec<Row>, Error> {
    let mut osu = osu::Reader::default();
    let mut imb = imb::Reader::default();
    let mut table = table::Reader::default();
    let mut rows = Vec::new();
    text.lines(|number, line| {
        let line = String::from_utf8_lossy(line).replace('\u{a0}', " ");
        let line = untagged(&line);
        if CRASHES.iter().any(|sign| line.contains(sign))
            && let Some(last) = rows.last()
        {
            rows.push(Row { line: number, microseconds: None, ..Row::clone(last) });
            return Ok(());
        }
        let found = [osu.line(line)?, imb.line(line)?, table.line(line)?];
        rows.extend(found.into_iter().flatten().map(|row| Row { line: number, ..row }));
        Ok(())
    })?;
    table.finish()?;
    if rows.is_empty() {
        return Err(Error(format!(
            "found no timing of a blocking collective: expected the output of an OSU or IMB-MPI1 \
             benchmark, or {}",
            table::EXPECTED
        )));
    }
    Ok(rows)
}

/// Without what `mpirun --tag-output`, `mpiexec -l` or `srun --label` put before it.
fn untagged(line: &str) -> &str {
    fn after_rank<'a>(line: &'a str, end: &str) -> Option<&'a str> {
        let (tag, rest) = line.split_once(end)?;
        tag.trim().parse::<u32>().is_ok().then_some(rest)
    }
    let open_mpi = line.split_once("<stdout>:").map(|(_, rest)| rest);
    let hydra = line.strip_prefix('[').and_then(|rest| after_rank(rest, "]"));
    open_mpi.or(hydra).or(after_rank(line, ": ")).unwrap_or(line).trim()
}

/// From any of the names that benchmarks and people give it.
fn collective(name: &str) -> Option<Collective> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let name = plain(name).replace("personalizedexchange", "").replace("broadcast", "bcast");
    let name = name.trim_start_matches("osu").trim_start_matches("mpi");
    Collective::all().find(|known| known.is_blocking() && plain(known.stem()) == name)
}

/// OSU's size for a reduce-scatter is the whole vector. Every other size is one rank's block.
fn osu_size(collective: Collective, bytes: i64) -> Size {
    if collective.stem().starts_with("reduce_scatter") {
        Size::Key(bytes)
    } else {
        Size::Block(bytes)
    }
}

fn time(field: &str) -> Option<f64> {
    field.parse().ok().filter(|time: &f64| (0.0..1e15).contains(time))
}

/// A size, a time and a verdict.
type Cells<'a> = (i64, f64, Option<&'a str>);

/// A line under a header that names these columns.
struct Columns {
    count: usize,
    size: Option<usize>,
    time: usize,
    verdict: Option<usize>,
    /// Whether a row so far had a number with decimals.
    has_decimals: bool,
}

impl Columns {
    /// `names` are those of the size, time and verdict, in lower case. Barrier has no size.
    fn find(header: &[&str], [size, time, verdict]: [&str; 3]) -> Option<Self> {
        let at = |name: &str| {
            header.iter().position(|column| column.to_ascii_lowercase().starts_with(name))
        };
        Some(Self {
            count: header.len(),
            size: at(size),
            time: at(time)?,
            verdict: at(verdict),
            has_decimals: false,
        })
    }

    /// `None` for a line that does not fit.
    fn read<'a>(&mut self, line: &'a str) -> Result<Option<Cells<'a>>, String> {
        let fields: Vec<&str> = line.split_whitespace().take(self.count + 1).collect();
        let size =
            || self.size.map_or(Some(0), |at| fields[at].parse().ok().filter(|&size| size >= 0));
        let fits = fields.len() == self.count
            && fields[self.time].starts_with(|c: char| c.is_ascii_digit());
        let Some(size) = fits.then(size).flatten() else { return Ok(None) };
        self.has_decimals |= line.contains('.');
        let damaged = || {
            format!(
                "expected a time such as 12.34, found {}",
                rankwise_rules::quoted(fields[self.time])
            )
        };
        // Among numbers with decimals, a time without them at the end of its line was cut short.
        let is_last = self.time + 1 == self.count;
        if is_last && self.has_decimals && !fields[self.time].contains('.') {
            return Err(damaged());
        }
        let time = time(fields[self.time]).ok_or_else(damaged)?;
        Ok(Some((size, time, self.verdict.map(|at| fields[at]))))
    }
}
