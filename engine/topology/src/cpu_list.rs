//! Lists of numbers as Linux and Slurm write them, such as `0-3,8`.

use crate::{Error, quoted};

/// One more than the highest CPU number.
pub const MAX_CPUS: u32 = 1 << 18;

/// The numbers in the order written, repeats included.
pub fn parse_in_order(text: &str) -> Result<Vec<u32>, Error> {
    let mut numbers = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (from, to) = item.split_once('-').unwrap_or((item, item));
        let number = |end: &str| end.trim().parse::<u32>().ok().filter(|&number| number < MAX_CPUS);
        let Some((low, high)) = number(from).zip(number(to)).filter(|(low, high)| low <= high)
        else {
            return Err(Error(format!(
                "expected numbers below {MAX_CPUS}, as in 0-3,8, found {}",
                quoted(item)
            )));
        };
        numbers.extend(low..=high);
        if numbers.len() > MAX_CPUS as usize {
            return Err(Error(format!(
                "the list {} holds more than {MAX_CPUS} numbers",
                quoted(text)
            )));
        }
    }
    Ok(numbers)
}

/// The numbers in rising order, each once.
pub fn parse(text: &str) -> Result<Vec<u32>, Error> {
    let mut numbers = parse_in_order(text)?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

/// Keeps the order.
pub fn write(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}
