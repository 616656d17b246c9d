//! The OSU micro-benchmarks. They print neither the algorithm nor the ranks.

use rankwise_rules::Collective;

use super::{Columns, Row};

/// The words that stand beside the number of ranks where a job script prints it.
const RANK_WORDS: [&str; 7] = ["np", "nprocs", "ntasks", "processes", "procs", "ranks", "tasks"];

#[derive(Default)]
pub(super) struct Reader {
    collective: Option<Collective>,
    /// Where the buffers were: `host`, or an accelerator's name such as `cuda`.
    buffers: String,
    columns: Option<Columns>,
    /// The last number of ranks that the log stated, and the one stated above the earlier tables.
    stated_ranks: Option<u32>,
    earlier_ranks: Option<u32>,
}

impl Reader {
    pub(super) fn line(&mut self, line: &str) -> Result<Option<Row>, String> {
        self.stated_ranks = stated_ranks(line).or(self.stated_ranks);
        if let Some(comment) = line.strip_prefix('#') {
            return self.comment(comment.trim()).map(|()| None);
        }
        let (Some(collective), Some(columns)) = (self.collective, &mut self.columns) else {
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
            others: vec![("buffers".into(), self.buffers.clone())],
            ..Row::EMPTY
        }))
    }

    fn comment(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        if let Some(title) = text.strip_prefix("osu ") {
            self.title(title)?;
        } else if text.contains("latency(us)") {
            // Names hold single blanks.
            let names = text.split('\t').flat_map(|part| part.split("  ")).map(str::trim);
            let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
            self.columns = Columns::find(&names, ["size", "avg latency", "validation"]);
        }
        Ok(())
    }

    fn title(&mut self, title: &str) -> Result<(), String> {
        // The first word is MPI, or for an accelerator something like MPI-CUDA. OSU also has
        // benchmarks of NCCL, OpenSHMEM and UPC, whose tables look the same.
        let (benchmark, _) = title.split_once(" latency").unwrap_or_default();
        let (interface, name) = benchmark.trim().split_once(' ').unwrap_or_default();
        let (library, buffers) = interface.split_once('-').unwrap_or((interface, "host"));
        self.collective = if library == "mpi" { super::collective(name) } else { None };
        self.buffers = buffers.into();
        self.columns = None;
        if self.collective.is_some()
            && let Some(ranks) = self.stated_ranks
            && let Some(earlier) = self.earlier_ranks.replace(ranks)
            && earlier != ranks
        {
            return Err(format!(
                "the log names {ranks} ranks above this table and {earlier} above an earlier one; \
                 OSU does not print the ranks, so give one file for each number of ranks"
            ));
        }
        Ok(())
    }
}

/// From a line such as "Processes: 8", "mpirun -np 8" or "Running on 8 ranks".
fn stated_ranks(line: &str) -> Option<u32> {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<&str> = words.take(64).collect();
    let is_rank_word =
        |word: &&str| RANK_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    let at = words.iter().position(is_rank_word)?;
    let number = |at: usize| words.get(at)?.parse().ok();
    number(at + 1).or_else(|| number(at.checked_sub(1)?))
}
