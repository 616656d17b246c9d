//! Questions about a machine's network: routes, Blue Gene/Q coordinates and FIFOs, link loads and
//! simulations.

mod bgq;
mod files;
pub(crate) mod link_names;
mod links;
mod presets;
mod routes;
mod simulation;

pub use bgq::{find_ranks, locate_ranks, map_fifos};
pub use files::{read_host_pairs, read_messages, read_numbers};
pub use links::load_links;
pub(crate) use links::{DEFAULT_LISTED_LINKS, loads_of};
pub use presets::{PRESET_PREFIX, list_presets, preset};
use rankwise_proto::MAX_ITEMS;
pub use routes::find_routes;
pub use simulation::{PlannedSimulation, simulate_what_if};

use crate::{Control, Error, invalid};

/// An answer, in memory and encoded.
const ITEM_BYTES: u64 = 256;

/// Answers each item of a batch. An error says which item it concerns.
#[inline]
fn each<Item, Answer>(
    what: &str,
    items: &[Item],
    control: &Control,
    mut answer: impl FnMut(&Item) -> Result<Answer, Error>,
) -> Result<Vec<Answer>, Error> {
    if items.len() > MAX_ITEMS {
        return Err(invalid(format!(
            "the batch has {} items, and the limit is {MAX_ITEMS}",
            items.len()
        )));
    }
    control.claim(ITEM_BYTES * items.len() as u64)?;
    let mut answers = Vec::with_capacity(items.len());
    for (at, item) in items.iter().enumerate() {
        if control.is_cancelled() {
            return Err(Error::Cancelled);
        }
        answers.push(answer(item).map_err(|cause| match cause {
            Error::Memory(_) => cause,
            _ => invalid(format!("{what} {at}: {cause}")),
        })?);
    }
    Ok(answers)
}
