//! The Intel MPI Benchmarks. A file has a section for each benchmark and number of ranks.

use rankwise_rules::Collective;
use rankwise_rules::tune::Size;

use super::{Columns, Row};

#[derive(Default)]
pub(super) struct Reader {
    collective: Option<Collective>,
    comm_size: Option<i64>,
    columns: Option<Columns>,
}

impl Reader {
    pub(super) fn line(&mut self, line: &str) -> Result<Option<Row>, String> {
        if line.starts_with('#') {
            let line = line.to_ascii_lowercase();
            let words: Vec<&str> = line.split_whitespace().take(32).collect();
            match words[..] {
                ["#", "benchmarking", name, ..] => {
                    *self = Self { collective: super::collective(name), ..Self::default() }
                }
                ["#", "#processes", "=", count] => self.comm_size = count.parse().ok(),
                _ => self.columns = Columns::find(&words, ["#bytes", "t_avg", "defects"]),
            }
            return Ok(None);
        }
        let Self {
            collective: collective @ Some(_),
            comm_size: comm_size @ Some(_),
            columns: Some(ref columns),
        } = *self
        else {
            return Ok(None);
        };
        // A size that timed out or ran out of memory has words in place of its times, and does not
        // fit.
        Ok(columns.read(line)?.map(|(bytes, time, defects)| Row {
            collective,
            comm_size,
            size: Size::Block(bytes),
            microseconds: defects.is_none_or(|defects| defects.parse() == Ok(0.0)).then_some(time),
            ..Row::EMPTY
        }))
    }
}
