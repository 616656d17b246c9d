//! Open MPI's rankfile. A slot is a logical core of the whole node, or a range of them.

use rankwise_placement::MAX_RANKS;
use rankwise_topology::cpu_list;

use crate::text::{core, quoted, rank};
use crate::{Bindings, Error, Text};

/// From each rank's host and cores, in rank order, which Open MPI requires.
pub fn write<'a>(ranks: impl Iterator<Item = (&'a String, Vec<u32>)>) -> String {
    ranks
        .enumerate()
        .map(|(rank, (host, cores))| format!("rank {rank}={host} slot={}\n", cpu_list::write(&cores)))
        .collect()
}

pub fn recognises(text: &Text) -> bool {
    text.head_lines().any(|line| line.contains(&b'=') && words(line).next().is_some_and(|word| is(word, "rank")))
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let code = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    code.split(|byte| matches!(byte, b' ' | b'\t' | b'=')).filter(|word| !word.is_empty())
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

pub fn read(text: Text) -> Result<Bindings, Error> {
    let (mut rows, mut width) = (Vec::new(), None);
    text.lines(|number, line| {
        let (own, host, slot) = match words(line).take(6).collect::<Vec<_>>()[..] {
            [] => return Ok(()),
            [first, own, host, second, slot] if is(first, "rank") && is(second, "slot") => (own, host, slot),
            _ => return Err(format!("expected \"rank R=HOST slot=CORE\", found {}", quoted(line))),
        };
        if slot.contains(&b':') || slot.contains(&b',') {
            return Err(format!("slot {} must be a core of the whole node, or one range such as 4-7", quoted(slot)));
        }
        let mut ends = slot.splitn(2, |&byte| byte == b'-').map(core);
        let first = ends.next().expect("a split has a first part")?;
        let more = ends.next().unwrap_or(Ok(first))?.checked_sub(first).ok_or("the range of cores runs backwards")?;
        if *width.get_or_insert(more.saturating_add(1)) != more.saturating_add(1) {
            return Err("every rank must have the same number of cores".into());
        }
        if rows.len() == MAX_RANKS as usize {
            return Err(format!("more than the limit of {MAX_RANKS} ranks"));
        }
        rows.push((rank(own)?.0, number, String::from_utf8_lossy(host).into_owned(), first));
        Ok(())
    })?;
    Bindings::from_rows(rows, width)
}
