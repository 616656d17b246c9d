//! Graph files that list each edge from both its ends.

use rankwise_placement::{MAX_ENTRIES, Rank, TrafficBuilder};

use crate::{Error, Profile};

/// From a vertex, to a vertex, and the weight's bits.
pub(crate) type Arc = (u32, u32, u64);

pub(crate) fn push(arcs: &mut Vec<Arc>, from: u32, to: u32, weight: f64) -> Result<(), String> {
    TrafficBuilder::check_bytes(weight).map_err(|error| error.to_string())?;
    if arcs.len() == 2 * MAX_ENTRIES {
        return Err(format!("the graph has more than the limit of {MAX_ENTRIES} edges"));
    }
    arcs.push((from, to, weight.abs().to_bits()));
    Ok(())
}

/// Gives each edge's weight to both directions. `name` is a vertex as the file calls it.
pub(crate) fn traffic(
    mut arcs: Vec<Arc>,
    vertices: u32,
    name: impl Fn(u32) -> u64,
) -> Result<Profile, Error> {
    arcs.retain(|arc| arc.0 != arc.1);
    let edge = |&(from, to, weight): &Arc| (from.min(to), from.max(to), weight);
    arcs.sort_unstable_by_key(|arc| (edge(arc), arc.0));
    let mut builder = TrafficBuilder::new(true);
    for alike in arcs.chunk_by(|a, b| edge(a) == edge(b)) {
        let upward = alike.iter().filter(|arc| arc.0 < arc.1).count();
        let (from, to, weight) =
            if 2 * upward > alike.len() { alike[0] } else { alike[alike.len() - 1] };
        let weight = f64::from_bits(weight);
        if 2 * upward != alike.len() {
            let from = name(from);
            let to = name(to);
            return Err(Error(format!(
                "vertex {from} lists {to} with weight {weight}, but {to} does not list it so"
            )));
        }
        builder.add(Rank(from), Rank(to), weight * upward as f64)?;
    }
    Ok(Profile::new(builder.build(vertices)?, Vec::new()))
}
