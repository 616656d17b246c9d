//! Open MPI's rankfile. A slot is a logical core of a node, or a list of them.
//!
//! Nothing in the format says how the cores are numbered. Where that matters, rankwise writes it in
//! a comment.

use rankwise_placement::MAX_RANKS;
use rankwise_topology::cpu_list;

use crate::text::{core, quoted, rank};
use crate::{Bindings, Error, Text};

const WHOLE_NODE_NOTE: &str = "# rankwise: slots count all the cores of a node";
const HELD_CORES_NOTE: &str = "# rankwise: slots count only the cores that the job holds";
const THREADS_NOTE: &str = "# rankwise: slots are hardware threads";

/// Which cores the numbers count, where those are not simply the ones that the machine leaves open
/// to jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    WholeNode,
    HeldCores,
}

/// What the comments of a file say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub numbering: Option<Numbering>,
    pub by_thread: bool,
}

/// From each rank's host and cores, in rank order, which Open MPI requires.
pub fn write<'a>(ranks: impl Iterator<Item = (&'a String, Vec<u32>)>, notes: Notes) -> String {
    let numbering = notes.numbering.map(|numbering| match numbering {
        Numbering::WholeNode => WHOLE_NODE_NOTE,
        Numbering::HeldCores => HELD_CORES_NOTE,
    });
    let comments = numbering
        .into_iter()
        .chain(notes.by_thread.then_some(THREADS_NOTE))
        .map(|note| format!("{note}\n"));
    let line = |(rank, (host, cores)): (usize, (&String, Vec<u32>))| {
        format!("rank {rank}={host} slot={}\n", cpu_list::write(&cores))
    };
    comments.chain(ranks.enumerate().map(line)).collect()
}

pub fn recognises(text: &Text) -> bool {
    text.head_lines()
        .any(|line| line.contains(&b'=') && words(line).next().is_some_and(|word| is(word, "rank")))
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let code = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    code.split(|byte| matches!(byte, b' ' | b'\t' | b'=')).filter(|word| !word.is_empty())
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

pub fn read(text: Text) -> Result<(Bindings, Notes), Error> {
    let mut rows = Vec::new();
    let mut width = None;
    let mut notes = Notes::default();
    text.lines(|number, line| {
        let (own, host, slot) = match words(line).take(6).collect::<Vec<_>>()[..] {
            [] => {
                notes.add(line.trim_ascii());
                return Ok(());
            }
            [first, own, host, second, slot]
                if is(first, "rank") && (is(second, "slot") || is(second, "slots")) =>
            {
                (own, host, slot)
            }
            _ => return Err(format!("expected \"rank R=HOST slot=CORE\", found {}", quoted(line))),
        };
        let (first, count) = first_and_count(slot)?;
        if *width.get_or_insert(count) != count {
            return Err("every rank must have the same number of cores".into());
        }
        if rows.len() == MAX_RANKS as usize {
            return Err(format!("more than the limit of {MAX_RANKS} ranks"));
        }
        rows.push((rank(own)?.0, number, String::from_utf8_lossy(host).into_owned(), first));
        Ok(())
    })?;
    Ok((Bindings::from_rows(rows, width)?, notes))
}

/// The first core of a slot, and how many it has.
fn first_and_count(slot: &[u8]) -> Result<(u32, u32), String> {
    if slot.contains(&b':') {
        return Err(format!(
            "slot {} must be a core of the whole node, or a list such as 4-7",
            quoted(slot)
        ));
    }
    let mut first = None;
    let mut previous = None;
    let mut count = 0u32;
    for range in slot.split(|&byte| byte == b',') {
        let mut ends = range.splitn(2, |&byte| byte == b'-').map(core);
        let low = ends.next().expect("a split has a first part")?;
        let high = ends.next().unwrap_or(Ok(low))?;
        if high < low || previous.replace(high).is_some_and(|previous| low <= previous) {
            return Err("the list of cores runs backwards".into());
        }
        first.get_or_insert(low);
        count = count.saturating_add(high - low).saturating_add(1);
    }
    Ok((first.expect("a split has a first part"), count))
}

impl Notes {
    fn add(&mut self, comment: &[u8]) {
        if is(comment, WHOLE_NODE_NOTE) {
            self.numbering = Some(Numbering::WholeNode);
        } else if is(comment, HELD_CORES_NOTE) {
            self.numbering = Some(Numbering::HeldCores);
        }
        self.by_thread |= is(comment, THREADS_NOTE);
    }
}
