//! The OSU micro-benchmarks. They print neither the algorithm nor the ranks.

use rankwise_rules::Collective;

use super::{Columns, Row};

#[derive(Default)]
pub(super) struct Reader {
    collective: Option<Collective>,
    columns: Option<Columns>,
}

impl Reader {
    pub(super) fn line(&mut self, line: &str) -> Result<Option<Row>, String> {
        if let Some(comment) = line.strip_prefix('#') {
            self.comment(comment.trim());
            return Ok(None);
        }
        let (Some(collective), Some(columns)) = (self.collective, &self.columns) else {
            return Ok(None);
        };
        let Some((bytes, time, verdict)) = columns.read(line)? else { return Ok(None) };
        // Barrier has one row, which any lone number would fit.
        self.columns.take_if(|columns| columns.size.is_none());
        Ok(Some(Row {
            collective: Some(collective),
            size: super::osu_size(collective, bytes),
            microseconds: verdict
                .is_none_or(|verdict| verdict.eq_ignore_ascii_case("pass"))
                .then_some(time),
            ..Row::EMPTY
        }))
    }

    fn comment(&mut self, text: &str) {
        let text = text.to_ascii_lowercase();
        if let Some(title) = text.strip_prefix("osu ") {
            // The first word is MPI, or for an accelerator something like MPI-CUDA.
            let name =
                title.split_once(" latency").and_then(|(before, _)| before.trim().split_once(' '));
            *self = Self {
                collective: name.and_then(|(_, name)| super::collective(name)),
                columns: None,
            };
        } else if text.contains("latency(us)") {
            // Names hold single blanks.
            let names = text.split('\t').flat_map(|part| part.split("  ")).map(str::trim);
            let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
            self.columns = Columns::find(&names, ["size", "avg latency", "validation"]);
        }
    }
}
