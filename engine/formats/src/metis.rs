//! METIS graphs. Vertex k is rank k - 1, and an edge's weight goes both ways.

use rankwise_placement::TrafficBuilder;

use crate::rows::{is_heading, sample};
use crate::text::{byte_count, digits, fields, quoted, whole_number};
use crate::undirected::{self, Arc};
use crate::{Error, Profile, Text};

pub fn recognises(text: &Text) -> bool {
    let (rows, _) = sample(text);
    let Some(header) =
        rows.first().and_then(|first| Header::new(first.iter().map(|cell| &cell[..])).ok())
    else {
        return false;
    };
    let is_vertex = |cell: &std::borrow::Cow<[u8]>| {
        digits(cell).is_some_and(|vertex| (1..=header.vertices.into()).contains(&vertex))
    };
    let fits = |row: &Vec<_>| row.iter().skip(header.skipped).step_by(header.step).all(is_vertex);
    rows.len() <= header.vertices as usize + 1 && rows[1..].iter().all(fits)
}

#[derive(Clone, Copy)]
struct Header {
    vertices: u32,
    edges: u64,
    /// The sizes and weights that start a vertex's line, and the numbers for each neighbour.
    skipped: usize,
    step: usize,
}

impl Header {
    fn new<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Result<Self, String> {
        let numbers: Vec<u64> =
            cells.take(5).map(|cell| whole_number(cell, "a count")).collect::<Result<_, _>>()?;
        let (&[vertices, edges], rest @ ([] | [_] | [_, _])) =
            numbers.split_first_chunk().unwrap_or((&[0; 2], &[0; 3]))
        else {
            return Err("expected the header \"vertices edges [fmt [ncon]]\"".into());
        };
        let format = rest.first().copied().unwrap_or(0);
        let sizes = format / 100;
        let weights = format / 10 % 10;
        let edge_weights = format % 10;
        if sizes.max(weights).max(edge_weights) > 1 {
            return Err(format!("fmt is {format}; it has up to three digits, each 0 or 1"));
        }
        if edges == 0 {
            return Err("the header gives no edges, which METIS refuses".into());
        }
        let skipped = (sizes + weights * rest.get(1).copied().unwrap_or(1).max(1)) as usize;
        let vertices =
            TrafficBuilder::check_size(vertices, edges).map_err(|error| error.to_string())?;
        Ok(Self { vertices, edges, skipped, step: 1 + edge_weights as usize })
    }
}

#[derive(Default)]
struct Reader {
    header: Option<Header>,
    /// For each line that is not empty: its place among all the lines of vertices.
    places: Vec<u64>,
    empty: u64,
    /// They start from a place in `places`.
    arcs: Vec<Arc>,
}

pub fn read(text: Text) -> Result<Profile, Error> {
    let mut reader = Reader::default();
    text.every_line(|_, line| reader.line(line.trim_ascii()))?;
    let Reader { header, places, mut arcs, .. } = reader;
    let Header { vertices, edges, .. } =
        header.ok_or_else(|| Error("the file has no METIS header".into()))?;
    // An empty line is a vertex with no edges, unless every vertex has a line without it.
    let has_empty = places.len() < vertices as usize;
    let advice = if has_empty { "; an empty line counts as a vertex" } else { "" };
    if has_empty {
        if places.last().is_some_and(|&last| last >= vertices.into()) {
            return Err(Error(format!("the file has more than its {vertices} vertices{advice}")));
        }
        arcs.iter_mut().for_each(|arc| arc.0 = places[arc.0 as usize] as u32);
    }
    let listed = arcs.iter().filter(|arc| arc.0 != arc.1).count() as u64;
    let profile = undirected::traffic(arcs, vertices, |vertex| u64::from(vertex) + 1);
    let profile = profile.map_err(|error| Error(format!("{error}{advice}")))?;
    if listed != 2 * edges {
        return Err(Error(format!(
            "the header gives {edges} edges, but the file has {}; each counts once",
            listed / 2
        )));
    }
    Ok(profile)
}

impl Reader {
    fn line(&mut self, line: &[u8]) -> Result<(), String> {
        let mut numbers = fields(line).peekable();
        let header = match (self.header, numbers.peek()) {
            (_, Some([b'%' | b'#', ..])) => return Ok(()),
            (None, _) => {
                self.header = (!is_heading(line)).then(|| Header::new(numbers)).transpose()?;
                return Ok(());
            }
            (Some(_), None) => {
                self.empty += 1;
                return Ok(());
            }
            (Some(header), Some(_)) => header,
        };
        let own = self.places.len() as u32;
        if own == header.vertices {
            return Err(format!("the file has more than its {own} vertices"));
        }
        self.places.push(u64::from(own) + self.empty);
        let cut_short = || format!("a weight is missing in {}", quoted(line));
        for _ in 0..header.skipped {
            byte_count(numbers.next().ok_or_else(cut_short)?)?;
        }
        while let Some(neighbour) = numbers.next() {
            let neighbour = whole_number(neighbour, "a vertex")?;
            if !(1..=header.vertices.into()).contains(&neighbour) {
                return Err(format!(
                    "vertex {neighbour} is out of range; vertices run from 1 to {}",
                    header.vertices
                ));
            }
            let weight = if header.step == 2 {
                byte_count(numbers.next().ok_or_else(cut_short)?)?
            } else {
                1.0
            };
            undirected::push(&mut self.arcs, own, neighbour as u32 - 1, weight)?;
        }
        Ok(())
    }
}
