//! Blue Gene/Q: where a rank is, and through which FIFO it injects a message.

mod fifo;
mod layout;

pub use fifo::{Cutoffs, Fifo, FifoRouter};
pub use layout::{Layout, Place};

use crate::{Dimension, Error, Network};

/// A to E name a node, and T a thread on it.
pub type Coords = [u32; 6];

const LETTERS: [char; 6] = ['A', 'B', 'C', 'D', 'E', 'T'];

/// The shapes of blocks, from a node board to the largest machine built.
pub const PRESETS: [(&str, [u32; 5]); 15] = [
    ("node-board", [2, 2, 2, 2, 2]),
    ("bgq-64", [2, 2, 4, 2, 2]),
    ("bgq-128", [2, 2, 4, 4, 2]),
    ("bgq-256", [4, 2, 4, 4, 2]),
    ("midplane", [4, 4, 4, 4, 2]),
    ("rack", [4, 4, 4, 8, 2]),
    ("bgq-2048", [4, 4, 4, 16, 2]),
    ("bgq-4096", [4, 4, 8, 16, 2]),
    ("bgq-8192", [4, 4, 16, 16, 2]),
    ("bgq-12288", [8, 4, 12, 16, 2]),
    ("bgq-16384", [4, 8, 16, 16, 2]),
    ("bgq-24576", [4, 12, 16, 16, 2]),
    ("bgq-32768", [8, 8, 16, 16, 2]),
    ("mira", [8, 12, 16, 16, 2]),
    ("sequoia", [16, 12, 16, 16, 2]),
];

/// A dimension can close into a ring only if it spans whole midplanes. E always does.
pub fn usual_wraps(shape: [u32; 5]) -> [bool; 5] {
    std::array::from_fn(|at| at == 4 || shape[at].is_multiple_of(4))
}

fn dimensions(network: &Network) -> Result<[Dimension; 5], Error> {
    let unlike = |what: String| {
        Error(format!("the machine is {what}, and Blue Gene/Q is a torus of five dimensions"))
    };
    match network {
        Network::Tree(_) | Network::Switches(_) => Err(unlike("a tree".into())),
        Network::Torus(torus) => torus
            .dimensions()
            .try_into()
            .map_err(|_| unlike(format!("{}-dimensional", torus.dimensions().len()))),
    }
}

/// `names` are those of the coordinates. It lends them, because a copy through a `Result` stalls a
/// batch's loop.
#[inline]
fn checked<'a, const N: usize>(
    given: &'a [u32],
    extents: &[u32; N],
    names: &[char; N],
) -> Result<&'a [u32; N], Error> {
    // One branch for all the comparisons.
    let fits = |found: &&[u32; N]| (0..N).fold(true, |fits, at| fits & (found[at] < extents[at]));
    given.try_into().ok().filter(fits).ok_or_else(|| misfit(given, extents, names))
}

#[cold]
fn misfit(given: &[u32], extents: &[u32], names: &[char]) -> Error {
    Error(
        match (0..given.len()).find(|&at| given.len() == names.len() && given[at] >= extents[at]) {
            Some(at) => {
                format!("{} is {}, but runs from 0 to {}", names[at], given[at], extents[at] - 1)
            }
            None => format!(
                "there are {} coordinates in place of the {} of {}",
                given.len(),
                names.len(),
                String::from_iter(names)
            ),
        },
    )
}
