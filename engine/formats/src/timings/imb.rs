//! The Intel MPI Benchmarks. A file has a section for each benchmark and number of ranks.

use rankwise_rules::Collective;
use rankwise_rules::tune::Size;

use super::{Columns, Row};

/// From this version on, Reduce_scatter's size is one rank's block and not the whole vector.
const FIRST_VERSION_WITH_BLOCKS: u32 = 2019;

#[derive(Default)]
pub(super) struct Reader {
    /// The first number of the version in the title, such as 4 or 2021.
    version: Option<u32>,
    collective: Option<Collective>,
    comm_size: Option<i64>,
    columns: Option<Columns>,
}

impl Reader {
    pub(super) fn line(&mut self, line: &str) -> Result<Option<Row>, String> {
        if line.starts_with('#') {
            self.comment(&line.to_ascii_lowercase());
            return Ok(None);
        }
        let (Some(collective), Some(_), Some(columns)) =
            (self.collective, self.comm_size, &mut self.columns)
        else {
            return Ok(None);
        };
        // A size that timed out or ran out of memory has words in place of its times, and does not
        // fit.
        let Some((bytes, time, defects)) = columns.read(line)? else { return Ok(None) };
        Ok(Some(Row {
            collective: Some(collective),
            comm_size: self.comm_size,
            size: self.size(collective, bytes)?,
            microseconds: defects.is_none_or(|defects| defects.parse() == Ok(0.0)).then_some(time),
            ..Row::EMPTY
        }))
    }

    fn comment(&mut self, line: &str) {
        let words: Vec<&str> = line.split_whitespace().take(32).collect();
        match words[..] {
            ["#", "benchmarking", name, ..] => {
                let collective = super::collective(name);
                *self = Self { version: self.version, collective, ..Self::default() };
            }
            // With -map, "; rank order (rowwise):" follows the count.
            ["#", "#processes", "=", count, ..] => {
                self.comm_size = count.trim_end_matches(';').parse().ok();
            }
            _ if line.contains("mpi benchmark") && line.contains("mpi-1 part") => {
                let mut numbers = line.split(|c: char| !c.is_ascii_digit());
                self.version = numbers.find_map(|number| number.parse().ok());
            }
            _ => self.columns = Columns::find(&words, ["#bytes", "t_avg", "defects"]),
        }
    }

    fn size(&self, collective: Collective, bytes: i64) -> Result<Size, String> {
        if collective.stem() != "reduce_scatter" {
            return Ok(Size::Block(bytes));
        }
        match self.version {
            Some(FIRST_VERSION_WITH_BLOCKS..) => Ok(Size::Block(bytes)),
            Some(_) => Ok(Size::Key(bytes)),
            None => Err(format!(
                "the sizes of Reduce_scatter changed their meaning in IMB \
                 {FIRST_VERSION_WITH_BLOCKS}, and the file does not give its version; keep the \
                 title, such as \"# Intel(R) MPI Benchmarks 2021.7, MPI-1 part\""
            )),
        }
    }
}
