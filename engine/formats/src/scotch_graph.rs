//! Scotch's source graphs, `.grf`. An edge's weight goes both ways.

use std::collections::HashMap;

use rankwise_placement::TrafficBuilder;

use crate::rows::{is_heading, sample};
use crate::text::{byte_count, fields, whole_number};
use crate::undirected::{self, Arc};
use crate::{Error, Profile, Text};

pub fn recognises(text: &Text) -> bool {
    let [version, sizes, flags, ..] = &sample(text).0[..] else { return false };
    *version == [&b"0"[..]] && sizes.len() == 2 && flags.len() == 2
}

/// What the next number is. Line ends mean nothing.
#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Header,
    Label,
    Load,
    Degree,
    Weight,
    Neighbour,
    End,
}

#[derive(Default)]
struct Reader {
    next: Next,
    /// The version, vertices, arcs, base and flags.
    header: Vec<u64>,
    /// Whether there are labels, weights and loads.
    flags: [bool; 3],
    labels: Vec<u32>,
    vertex: u32,
    arcs_left: u64,
    weight: f64,
    /// They end at a label, or a number from the base.
    arcs: Vec<Arc>,
}

/// A vertex's rank is its place in the file, unless the labels number the vertices from the base in
/// another order.
pub fn read(text: Text) -> Result<Profile, Error> {
    let mut reader = Reader { weight: 1.0, ..Default::default() };
    text.lines(|_, line| {
        match line[0] == b'#' || (reader.header.is_empty() && is_heading(line)) {
            true => Ok(()),
            false => fields(line).try_for_each(|field| reader.number(field)),
        }
    })?;
    let Reader { next, header, labels, vertex, mut arcs, .. } = reader;
    let &[_, vertices, listed, base, _] = &header[..] else {
        return Err(Error("the file ends inside its header".into()));
    };
    if next != Next::End {
        return Err(Error(format!("the file ends after {vertex} of its {vertices} vertices")));
    }
    if arcs.len() as u64 != listed {
        return Err(Error(format!(
            "the header gives {listed} arcs, but the file has {}; an edge is two",
            arcs.len()
        )));
    }
    let range = base as u32..(base + vertices) as u32;
    let mut names = if labels.is_empty() { range.clone().collect() } else { labels };
    let places: Vec<u32> = names.clone();
    if names.iter().all(|name| range.contains(name)) {
        names.sort_unstable();
    }
    let rank_of: HashMap<u32, u32> = names.iter().copied().zip(0..).collect();
    if rank_of.len() < names.len() {
        return Err(Error("two vertices have the same label".into()));
    }
    for (from, to, _) in &mut arcs {
        let unknown =
            || Error(format!("vertex {} lists {to}, which is no vertex", places[*from as usize]));
        *to = *rank_of.get(to).ok_or_else(unknown)?;
        *from = rank_of[&places[*from as usize]];
    }
    undirected::traffic(arcs, vertices as u32, |rank| names[rank as usize].into())
}

impl Reader {
    fn number(&mut self, field: &[u8]) -> Result<(), String> {
        let name = || {
            u32::try_from(whole_number(field, "a vertex")?)
                .map_err(|_| "a vertex's number is too large".to_owned())
        };
        let [has_labels, has_weights, has_loads] = self.flags;
        let arc = if has_weights { Next::Weight } else { Next::Neighbour };
        let after_label = if has_loads { Next::Load } else { Next::Degree };
        self.next = match self.next {
            Next::Header => return self.header(whole_number(field, "a whole number")?),
            Next::Label => {
                self.labels.push(name()?);
                after_label
            }
            Next::Load => byte_count(field).map(|_| Next::Degree)?,
            Next::Degree => {
                self.arcs_left = whole_number(field, "a degree")?;
                arc
            }
            Next::Weight => {
                self.weight = byte_count(field)?;
                Next::Neighbour
            }
            Next::Neighbour => {
                undirected::push(&mut self.arcs, self.vertex, name()?, self.weight)?;
                self.arcs_left -= 1;
                arc
            }
            Next::End => {
                return Err(format!("the file goes on after its {} vertices", self.vertex));
            }
        };
        if self.next == arc && self.arcs_left == 0 {
            self.vertex += 1;
            let first = if has_labels { Next::Label } else { after_label };
            self.next = if u64::from(self.vertex) == self.header[1] { Next::End } else { first };
        }
        Ok(())
    }

    fn header(&mut self, number: u64) -> Result<(), String> {
        self.header.push(number);
        match self.header[..] {
            [version] if version > 0 => {
                Err(format!("the graph's version is {version}; it must be 0"))
            }
            [_, vertices, arcs] => TrafficBuilder::check_size(vertices, arcs / 2)
                .map(drop)
                .map_err(|error| error.to_string()),
            [_, _, _, base] if base > 1 => Err(format!("the base is {base}; it must be 0 or 1")),
            [_, _, _, _, flags] if flags > 999 => {
                Err(format!("the flags are {flags}; they have three digits"))
            }
            [_, _, _, _, flags] => {
                self.flags = [flags / 100, flags / 10 % 10, flags % 10].map(|digit| digit != 0);
                self.next = match self.flags {
                    [true, ..] => Next::Label,
                    [_, _, true] => Next::Load,
                    _ => Next::Degree,
                };
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
