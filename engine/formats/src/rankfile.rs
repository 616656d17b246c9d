//! Open MPI's rankfile. A slot lists logical cores of a node or of its sockets.
//!
//! Nothing in the format says how the cores are numbered. Where that matters, rankwise writes it in
//! a comment.

use std::ops::Range;

use rankwise_placement::MAX_RANKS;
use rankwise_topology::cpu_list;

use crate::text::{quoted, rank};
use crate::{Error, Text, in_rank_order};

/// The most runs of cores in all slots together.
const MAX_RUNS: usize = 4 * MAX_RANKS as usize;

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

/// What one line says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    pub host: Host,
    /// At least one.
    pub slot: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Named(String),
    /// `+nK`: the job's node with this number, from 0.
    Relative(usize),
}

/// Adjacent cores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The sockets within each of which the cores are counted; the whole node if absent.
    pub sockets: Option<Range<u32>>,
    /// All if absent.
    pub cores: Option<Range<u32>>,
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

/// By rank.
pub fn read(text: Text) -> Result<(Vec<Rank>, Notes), Error> {
    let mut rows = Vec::new();
    let mut runs = 0;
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
        let host = read_host(&String::from_utf8_lossy(host))?;
        let slot = read_slot(&String::from_utf8_lossy(slot), MAX_RUNS - runs)
            .map_err(|cause| format!("slot {}: {cause}", quoted(slot)))?;
        runs += slot.len();
        if rows.len() == MAX_RANKS as usize {
            return Err(format!("more than the limit of {MAX_RANKS} ranks"));
        }
        rows.push((rank(own)?.0, number, Rank { host, slot }));
        Ok(())
    })?;
    Ok((in_rank_order(rows)?.collect(), notes))
}

fn read_host(host: &str) -> Result<Host, String> {
    let Some(relative) = host.strip_prefix('+') else {
        let without_user = host.rsplit_once('@').map_or(host, |(_, name)| name);
        return Ok(Host::Named(without_user.into()));
    };
    let number = relative.strip_prefix(['n', 'N']).and_then(|number| number.parse().ok());
    number.map(Host::Relative).ok_or_else(|| {
        format!("expected a relative host such as +n0, found {}", quoted(host.as_bytes()))
    })
}

/// In `0:1,3;4`, the 3 is a core of socket 0, and the 4 is one of the node. `S0` is `0:*`.
fn read_slot(slot: &str, most_runs: usize) -> Result<Vec<Run>, String> {
    let range = |item| cpu_list::parse_range(item).map_err(|error| error.to_string());
    let mut runs = Vec::new();
    for list in slot.split(';') {
        let without_s = list.strip_prefix(['S', 's']);
        let lists_sockets = without_s.is_some() && !list.contains(':');
        let mut sockets = None;
        for item in without_s.unwrap_or(list).split(',') {
            // Open MPI ignores a third part, which names a thread.
            let cores = match item.splitn(3, ':').collect::<Vec<_>>()[..] {
                [socket, cores, ..] => {
                    sockets = Some(range(socket)?);
                    cores.trim_start_matches(['C', 'c'])
                }
                _ if lists_sockets => {
                    sockets = Some(range(item)?);
                    "*"
                }
                _ => item,
            };
            if runs.len() == most_runs {
                return Err(format!("the file lists more than the limit of {MAX_RUNS} ranges"));
            }
            let cores = (cores != "*").then(|| range(cores)).transpose()?;
            runs.push(Run { sockets: sockets.clone(), cores });
        }
    }
    Ok(runs)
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
