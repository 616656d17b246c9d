//! The `.prof` files of Open MPI's monitoring components, one per rank or joined.
//!
//! Traffic is the `E` lines (the program's messages) and the `I` lines (those inside collectives).
//! `C` lines describe the collectives a second time, and are left out.

use std::collections::{BTreeMap, BTreeSet};

use rankwise_placement::{Rank, TrafficBuilder};

use crate::text::{byte_count, fields, quoted, rank};
use crate::{Error, Profile, Text};

pub fn recognises(text: &Text) -> bool {
    text.head_lines().any(is_record)
}

fn is_record(line: &[u8]) -> bool {
    let words: Vec<Vec<u8>> = fields(line).take(5).map(<[u8]>::to_ascii_uppercase).collect();
    match words.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
        [b"#", b"POINT", b"TO", b"POINT"] | [b"D", b"MPI_COMM_WORLD" | b"MPI_COMM_SELF", ..] => {
            true
        }
        [b"E" | b"I" | b"S" | b"R" | b"C", _, _, _, unit] => unit == b"BYTES",
        _ => false,
    }
}

/// The files of one run, as they are read.
pub struct Run {
    builder: TrafficBuilder,
    /// The same with messages in place of bytes.
    counts: TrafficBuilder,
    /// The size of `MPI_COMM_WORLD`.
    world: Option<u32>,
    /// The ranks whose own report has been seen.
    reported: BTreeSet<Rank>,
    /// By sender and receiver: one-sided bytes, and the program's messages.
    one_sided: BTreeMap<(Rank, Rank), f64>,
    messages: Vec<(Rank, Rank, f64)>,
}

impl Default for Run {
    fn default() -> Self {
        let builder = TrafficBuilder::new(false);
        Self {
            builder,
            counts: TrafficBuilder::new(false),
            world: None,
            reported: BTreeSet::new(),
            one_sided: BTreeMap::new(),
            messages: Vec::new(),
        }
    }
}

impl Run {
    pub fn read(&mut self, text: Text) -> Result<(), Error> {
        let mut started = false;
        text.lines(|_, line| {
            // What stands above the first record is a title, or the program's own output.
            started = started
                || is_record(line)
                || fields(line).next().is_some_and(|kind| kind == b"E" || kind == b"I");
            if started { self.record(line) } else { Ok(()) }
        })?;
        if started {
            Ok(())
        } else {
            Err(Error("the file holds no Open MPI monitoring output".into()))
        }
    }

    fn record(&mut self, line: &[u8]) -> Result<(), String> {
        let mut fields = fields(line);
        let Some(kind) = fields.next().map(<[u8]>::to_ascii_uppercase) else { return Ok(()) };
        match &kind[..] {
            [b'#', ..] | b"C" | b"O2A" | b"A2O" | b"A2A" => Ok(()),
            b"D" => self.communicator(fields),
            b"E" | b"I" | b"S" | b"R" => {
                let [Some(own), Some(peer), Some(bytes), Some(unit)] =
                    [(); 4].map(|()| fields.next())
                else {
                    return Err(format!("the record is cut short: {}", quoted(line)));
                };
                if !unit.eq_ignore_ascii_case(b"bytes") {
                    return Err(format!(
                        "expected \"KIND sender receiver N bytes\", found {}",
                        quoted(line)
                    ));
                }
                let (own, peer) = (rank(own)?, rank(peer)?);
                self.transfer(kind[0], own, peer, byte_count(bytes)?).map_err(|e| e.to_string())?;
                // The bytes are followed by "N msgs sent".
                match (kind[0], fields.next().and_then(|count| byte_count(count).ok())) {
                    (b'E' | b'I', Some(count)) => {
                        self.counts.add(own, peer, count).map_err(|e| e.to_string())
                    }
                    _ => Ok(()),
                }
            }
            _ => Err(format!("{} is not a kind of monitoring record", quoted(&kind))),
        }
    }

    fn transfer(
        &mut self,
        kind: u8,
        own: Rank,
        peer: Rank,
        bytes: f64,
    ) -> Result<(), rankwise_placement::Error> {
        // What a rank gets from a window travels from its peer.
        let (src, dst) = if kind == b'R' { (peer, own) } else { (own, peer) };
        if matches!(kind, b'S' | b'R') {
            // An entry to itself checks the number, and adds nothing.
            self.builder.add(src.max(dst), src.max(dst), bytes)?;
            *self.one_sided.entry((src, dst)).or_default() += bytes;
        } else {
            self.builder.add(src, dst, bytes)?;
            self.messages.extend((kind == b'E').then_some((src, dst, bytes)));
        }
        TrafficBuilder::check_size(1, self.one_sided.len().max(self.messages.len()) as u64)
            .map(drop)
    }

    fn communicator<'a>(
        &mut self,
        mut fields: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), String> {
        let name = fields.next().unwrap_or_default().to_ascii_uppercase();
        let mut members = fields.skip(1);
        match &name[..] {
            b"MPI_COMM_WORLD" => {
                let size = TrafficBuilder::check_size(members.count() as u64, 0)
                    .map_err(|error| error.to_string())?;
                match self.world.replace(size) {
                    Some(other) if other != size => {
                        Err(format!("runs of {other} and of {size} ranks are mixed"))
                    }
                    _ => Ok(()),
                }
            }
            b"MPI_COMM_SELF" => match rank(members.next().unwrap_or_default())? {
                own if self.reported.insert(own) => Ok(()),
                own => Err(format!(
                    "rank {} reports a second time; give the files of one run, each once",
                    own.0
                )),
            },
            _ => Ok(()),
        }
    }

    /// `rank_count` serves where no file lists the members of `MPI_COMM_WORLD`.
    pub fn finish(mut self, rank_count: Option<u32>) -> Result<Profile, Error> {
        let ranks = self.world.or(rank_count).unwrap_or(self.builder.ranks_seen());
        let mut warnings = Vec::new();
        if self.world.or(rank_count).is_none() {
            warnings.push(format!("no MPI_COMM_WORLD line; taking the job to have {ranks} ranks"));
        }
        let silent = (0..ranks).find(|&rank| !self.reported.contains(&Rank(rank)));
        if !self.reported.is_empty()
            && let Some(first) = silent
        {
            let reported = self.reported.len();
            warnings.push(format!(
                "only {reported} of {ranks} ranks report what they sent; rank {first} does not"
            ));
        }
        // The pt2pt component carries one-sided transfers as messages, which the E lines then hold
        // already.
        self.one_sided.retain(|(src, dst), bytes| src != dst && *bytes > 0.0);
        let mut uncovered = self.one_sided.clone();
        for (src, dst, bytes) in self.messages {
            uncovered.entry((src, dst)).and_modify(|left| *left -= bytes);
        }
        if uncovered.values().any(|&left| left > 0.0) {
            self.one_sided
                .iter()
                .try_for_each(|(&(src, dst), &bytes)| self.builder.add(src, dst, bytes))?;
        } else if !uncovered.is_empty() {
            warnings.push(
                "the one-sided bytes (S and R lines) are taken to be part of the E lines".into(),
            );
        }
        let traffic = self.builder.build(ranks)?.with_message_counts(self.counts.build(ranks)?);
        Ok(Profile::new(traffic, warnings))
    }
}
