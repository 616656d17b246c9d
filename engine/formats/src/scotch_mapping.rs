//! Scotch's mapping file: the number of vertices, and then each vertex with its terminal of the
//! target.

use rankwise_placement::MAX_RANKS;

use crate::text::{digits, fields, quoted};
use crate::{Error, Text};

pub fn recognises(text: &Text) -> bool {
    let mut rows =
        text.head_lines().map(numbers).filter(|row| row.as_ref().is_none_or(|row| !row.is_empty()));
    let mut next_length = || rows.next().flatten().map(|row| row.len());
    next_length() == Some(1) && next_length() == Some(2)
}

/// `None` if a field is no number. More than three are never needed.
fn numbers(line: &[u8]) -> Option<Vec<u64>> {
    fields(line).take(3).map(digits).collect()
}

/// By rank, its terminal. The vertices are numbered from 0 or from 1, as those of the graph were.
pub fn read(text: Text) -> Result<Vec<u64>, Error> {
    let mut declared = None;
    let mut rows = Vec::new();
    text.lines(|number, line| {
        match (numbers(line).as_deref(), declared) {
            (Some([]), _) => {}
            (Some(&[count]), None) if count <= MAX_RANKS.into() => declared = Some(count as usize),
            (Some([_]), None) => return Err(format!("more than the limit of {MAX_RANKS} ranks")),
            (_, None) => {
                return Err(format!("expected the number of vertices, found {}", quoted(line)));
            }
            (Some(&[vertex, terminal]), Some(count)) if rows.len() < count => {
                rows.push((vertex, number, terminal))
            }
            (Some([_, _]), Some(count)) => {
                return Err(format!("more vertices than the {count} of the first line"));
            }
            (_, Some(_)) => {
                return Err(format!("expected a vertex and its terminal, found {}", quoted(line)));
            }
        }
        Ok(())
    })?;
    if rows.is_empty() {
        return Err(Error("the file places no rank".into()));
    }
    if let Some(count) = declared
        && rows.len() < count
    {
        return Err(Error(format!("the file ends after {} of its {count} vertices", rows.len())));
    }
    rows.sort_unstable();
    for (expected, &(vertex, line, _)) in (rows[0].0.min(1)..).zip(&rows) {
        if vertex < expected {
            return Err(Error::at(line, format!("vertex {vertex} is listed twice")));
        }
        if vertex > expected {
            return Err(Error(format!("vertex {expected} is missing")));
        }
    }
    Ok(rows.into_iter().map(|(.., terminal)| terminal).collect())
}
