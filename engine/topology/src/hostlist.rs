//! Slurm's hostlist expressions, such as `n[01-04,09],gpu[1-2]-ib`.

use crate::{Error, quoted};

/// The most hosts that one expression may name.
pub const MAX_HOSTS: u32 = 1 << 21;
/// Slurm refuses a range of more numbers.
pub const SLURM_RANGE: u64 = 1 << 16;
/// The longest host name that DNS allows.
const MAX_NAME_BYTES: usize = 253;
/// The most bytes in all the names of one expression together.
const MAX_TOTAL_BYTES: u64 = 128 << 20;

/// A checked expression that names at least one host. Its size is known before it is expanded.
#[derive(Debug)]
pub struct Hostlist<'a> {
    items: Vec<Item<'a>>,
    count: u32,
    bytes: u64,
}

/// Limits what the hostlists of one file or request expand to together.
#[derive(Debug, Default)]
pub struct Budget {
    names: u64,
    bytes: u64,
}

impl Budget {
    pub fn spend<'a>(&mut self, list: Hostlist<'a>) -> Result<Hostlist<'a>, Error> {
        self.names += u64::from(list.count);
        self.bytes += list.bytes;
        match (2 * u64::from(MAX_HOSTS), MAX_TOTAL_BYTES) {
            (names, bytes) if self.names <= names && self.bytes <= bytes => Ok(list),
            (names, bytes) => Err(Error(format!(
                "the hostlists together pass the limit of {names} names or {} MiB",
                bytes >> 20
            ))),
        }
    }
}

/// Bracket groups, each with the text before it, and the text after the last.
#[derive(Debug)]
struct Item<'a> {
    groups: Vec<Group<'a>>,
    suffix: &'a str,
    count: u64,
}

#[derive(Debug)]
struct Group<'a> {
    prefix: &'a str,
    ranges: Vec<Range>,
    count: u64,
}

#[derive(Debug)]
struct Range {
    low: u64,
    /// Numbers are padded with zeros to the width of the low bound as written.
    width: usize,
    /// How many numbers the group's earlier ranges hold.
    before: u64,
}

impl<'a> Hostlist<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        Self::with(text, host_text)
    }

    /// For names that never reach a command, such as those of switches.
    pub fn of_labels(text: &'a str) -> Result<Self, Error> {
        Self::with(text, label_text)
    }

    fn with(text: &'a str, literal: Literal) -> Result<Self, Error> {
        let mut inside = false;
        let separates = |c: char| {
            inside = c == '[' || (inside && c != ']');
            !inside && (c == ',' || c.is_whitespace())
        };
        let mut items = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        for word in text.split(separates).filter(|word| !word.is_empty()) {
            let (item, longest) = Item::parse(word, literal)
                .map_err(|why| Error(format!("hostlist {}: {why}", quoted(word))))?;
            count += item.count;
            bytes += item.count * longest as u64;
            if count > u64::from(MAX_HOSTS) {
                return Err(Error(format!("the hostlist {}", too_many())));
            }
            if bytes > MAX_TOTAL_BYTES {
                return Err(Error(format!(
                    "the hostlist expands past the limit of {} MiB",
                    MAX_TOTAL_BYTES >> 20
                )));
            }
            items.push(item);
        }
        if items.is_empty() {
            return Err(Error("the hostlist names no host".into()));
        }
        Ok(Self { items, count: count as u32, bytes })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// The length of all its names together.
    pub fn name_bytes(&self) -> u64 {
        self.bytes
    }

    /// The most numbers in one range.
    pub fn longest_range(&self) -> u64 {
        let longest = |group: &Group| {
            let ends = group.ranges[1..].iter().map(|next| next.before).chain([group.count]);
            group.ranges.iter().zip(ends).map(|(range, end)| end - range.before).max()
        };
        self.items.iter().flat_map(|item| &item.groups).filter_map(longest).max().unwrap_or(1)
    }

    /// The names in Slurm's order, repeats included.
    pub fn hosts(&self) -> impl Iterator<Item = String> + '_ {
        self.items.iter().flat_map(|item| (0..item.count).map(|index| item.host(index)))
    }
}

fn too_many() -> String {
    format!("names more than the limit of {MAX_HOSTS} hosts")
}

impl<'a> Item<'a> {
    /// Also gives the length of the longest name.
    fn parse(word: &'a str, literal: Literal) -> Result<(Self, usize), String> {
        if word.starts_with('-') {
            return Err("a host name cannot start with '-'".into());
        }
        let mut rest = word;
        let mut groups = Vec::new();
        let mut count = 1;
        let mut longest = 0;
        while longest <= MAX_NAME_BYTES
            && let Some((prefix, opened)) = rest.split_once('[')
        {
            let (inside, after) = opened.split_once(']').ok_or("a '[' is not closed")?;
            let (group, digits) = Group::parse(literal(prefix)?, inside)?;
            count *= group.count;
            if count > u64::from(MAX_HOSTS) {
                return Err(too_many());
            }
            longest += prefix.len() + digits;
            groups.push(group);
            rest = after;
        }
        longest += rest.len();
        if longest > MAX_NAME_BYTES {
            return Err(format!("a host name is longer than {MAX_NAME_BYTES} characters"));
        }
        Ok((Self { groups, suffix: literal(rest)?, count }, longest))
    }

    fn host(&self, index: u64) -> String {
        let Some((last, others)) = self.groups.split_last() else { return self.suffix.into() };
        // As in Slurm, the last group varies fastest, and among the others the first does.
        let mut name = String::new();
        let mut rest = index / last.count;
        for group in others {
            group.write(rest % group.count, &mut name);
            rest /= group.count;
        }
        last.write(index % last.count, &mut name);
        name + self.suffix
    }
}

impl<'a> Group<'a> {
    /// Also gives the most digits in any of its numbers.
    fn parse(prefix: &'a str, inside: &str) -> Result<(Self, usize), String> {
        let number = |text: &str| {
            let parsed = if text.starts_with('+') { None } else { text.parse::<u64>().ok() };
            parsed.ok_or_else(|| {
                format!("expected a number or a range such as 1-4, found {}", quoted(text))
            })
        };
        let mut ranges = Vec::new();
        let mut count = 0;
        let mut digits = 0;
        for range in inside.split(',') {
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let low = number(from)?;
            let high = number(to)?;
            let steps = high
                .checked_sub(low)
                .ok_or_else(|| format!("the range {low}-{high} runs backwards"))?;
            if steps >= u64::from(MAX_HOSTS) - count {
                return Err(too_many());
            }
            ranges.push(Range { low, width: from.len(), before: count });
            count += steps + 1;
            digits = digits.max(from.len()).max(to.trim_start_matches('0').len());
        }
        Ok((Self { prefix, ranges, count }, digits))
    }

    fn write(&self, index: u64, name: &mut String) {
        let range = &self.ranges[self.ranges.partition_point(|range| range.before <= index) - 1];
        name.push_str(&format!(
            "{}{:02$}",
            self.prefix,
            range.low + (index - range.before),
            range.width
        ));
    }
}

/// Checks the text outside brackets.
type Literal = fn(&str) -> Result<&str, String>;

fn label_text(text: &str) -> Result<&str, String> {
    text.chars()
        .find(|&c| c == ']' || c.is_control())
        .map_or(Ok(text), |c| Err(format!("{c:?} cannot be in a name")))
}

/// Names end up in rankfiles and commands, so they hold nothing that either would interpret.
fn host_text(text: &str) -> Result<&str, String> {
    match text.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._-".contains(c)) {
        Some(c) => {
            Err(format!("{c:?} cannot be in a host name; use letters, digits, '.', '_' and '-'"))
        }
        None => Ok(text),
    }
}

/// A name without its trailing number, and that number with its digits as written.
fn numbered(name: &str) -> (&str, Option<(u64, usize)>) {
    let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    digits.parse().map_or((name, None), |number| (prefix, Some((number, digits.len()))))
}

/// Sorts as Slurm does: `n9` before `n10`.
pub fn sort(names: &mut [impl AsRef<str>]) {
    fn key(name: &str) -> (&str, Option<(usize, u64)>) {
        let (prefix, number) = numbered(name);
        (prefix, number.map(|(number, digits)| (digits, number)))
    }
    names.sort_by(|a, b| key(a.as_ref()).cmp(&key(b.as_ref())));
}

/// A short expression for these names in this order, which any Slurm reads.
pub fn write(names: &[impl AsRef<str>]) -> String {
    let split: Vec<_> = names.iter().map(|name| numbered(name.as_ref())).collect();
    let item = |run: &[(&str, Option<(u64, usize)>)]| {
        let mut ranges: Vec<(u64, u64, usize)> = Vec::new();
        for (number, digits) in run.iter().filter_map(|name| name.1) {
            match ranges.last_mut() {
                Some((low, high, width))
                    if number.checked_sub(1) == Some(*high)
                        && number - *low < SLURM_RANGE
                        && digits == (*width).max(number.ilog10() as usize + 1) =>
                {
                    *high = number
                }
                _ => ranges.push((number, number, digits)),
            }
        }
        let range = |(low, high, width): (u64, u64, usize)| match low == high {
            true => format!("{low:0width$}"),
            false => format!("{low:0width$}-{high:0width$}"),
        };
        let prefix = run[0].0;
        let inside = ranges.into_iter().map(range).collect::<Vec<_>>().join(",");
        if run.len() == 1 { format!("{prefix}{inside}") } else { format!("{prefix}[{inside}]") }
    };
    split
        .chunk_by(|a, b| a.0 == b.0 && a.1.is_some() && b.1.is_some())
        .map(item)
        .collect::<Vec<_>>()
        .join(",")
}

/// A host's name without its domain. An IP address stays whole.
pub fn short_name(host: &str) -> &str {
    match host.split_once('.') {
        Some((short, _)) if host.parse::<std::net::Ipv4Addr>().is_err() => short,
        _ => host,
    }
}
