//! Lists of numbers as Linux and Slurm write them, such as `0-3,8`.

use std::ops::Range;

use crate::{Error, quoted};

/// One more than the highest CPU number.
pub const MAX_CPUS: u32 = 1 << 18;

/// A list that keeps its ranges, so that its size is that of its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList {
    /// In the order written, each with how many numbers come before it.
    written: Vec<(u32, Range<u32>)>,
    /// In rising order, and joined where they meet.
    sorted: Vec<Range<u32>>,
}

impl CpuList {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut written = Vec::new();
        let mut count = 0;
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let range = parse_range(item)?;
            written.push((count, range.clone()));
            count += range.end - range.start;
            if count > MAX_CPUS {
                return Err(Error(format!(
                    "the list {} holds more than {MAX_CPUS} numbers",
                    quoted(text)
                )));
            }
        }
        let sorted = joined(written.iter().map(|(_, range)| range.clone()).collect());
        Ok(Self { written, sorted })
    }

    pub fn contains(&self, number: u32) -> bool {
        let at = self.sorted.partition_point(|range| range.end <= number);
        self.sorted.get(at).is_some_and(|range| range.start <= number)
    }

    /// The number at this place in the order written.
    pub fn nth(&self, place: u32) -> Option<u32> {
        let at = self.written.partition_point(|&(before, _)| before <= place).checked_sub(1)?;
        let (before, range) = &self.written[at];
        range.clone().nth((place - before) as usize)
    }

    pub fn highest(&self) -> Option<u32> {
        self.sorted.last().map(|range| range.end - 1)
    }

    pub fn distinct_count(&self) -> usize {
        self.sorted.iter().map(Range::len).sum()
    }

    pub fn has_repeats(&self) -> bool {
        self.written.iter().map(|(_, range)| range.len()).sum::<usize>() > self.distinct_count()
    }

    /// In the order written, repeats included.
    pub fn in_order(&self) -> impl Iterator<Item = u32> + '_ {
        self.written.iter().flat_map(|(_, range)| range.clone())
    }
}

/// One item of a list, such as `8` or `0-3`.
pub fn parse_range(item: &str) -> Result<Range<u32>, Error> {
    let (from, to) = item.split_once('-').unwrap_or((item, item));
    let number = |end: &str| end.trim().parse::<u32>().ok().filter(|&number| number < MAX_CPUS);
    match number(from).zip(number(to)) {
        Some((low, high)) if low <= high => Ok(low..high + 1),
        _ => Err(Error(format!(
            "expected numbers below {MAX_CPUS}, as in 0-3,8, found {}",
            quoted(item)
        ))),
    }
}

/// The same numbers as the fewest ranges, in rising order.
pub fn joined(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let meets = next.start <= last.end;
        if meets {
            last.end = last.end.max(next.end);
        }
        meets
    });
    ranges
}

/// The numbers in rising order, each once.
pub fn parse(text: &str) -> Result<Vec<u32>, Error> {
    Ok(CpuList::parse(text)?.sorted.into_iter().flatten().collect())
}

/// Keeps the order.
pub fn write(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}
