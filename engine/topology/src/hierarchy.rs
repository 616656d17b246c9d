//! A regular tree, which describes a network or the inside of a node.

use crate::{Error, MAX_CORES, MAX_DEPTH, MAX_NODES, check_cost, product_up_to, quoted};

/// One level of a regular tree: each member of the level above holds `count` members of this one.
#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    pub name: String,
    pub count: u32,
    /// The distance between two leaves that first differ at this level.
    pub cost: f64,
}

/// A regular tree, outermost level first: a network over nodes, or a node over cores.
#[derive(Clone, Debug, PartialEq)]
pub struct Hierarchy {
    levels: Vec<Level>,
    leaves: u32,
}

impl Hierarchy {
    pub fn network(levels: Vec<Level>) -> Result<Self, Error> {
        if levels.is_empty() {
            return Err(Error("a tree needs at least one level".into()));
        }
        Self::new(levels, "tree", "nodes", MAX_NODES)
    }

    /// With no levels, a node has one core.
    pub fn node(levels: Vec<Level>) -> Result<Self, Error> {
        Self::new(levels, "node", "cores", MAX_CORES)
    }

    fn new(levels: Vec<Level>, whole: &str, parts: &str, most: u32) -> Result<Self, Error> {
        if levels.len() > MAX_DEPTH {
            return Err(Error(format!(
                "the {whole} has {} levels; the limit is {MAX_DEPTH}",
                levels.len()
            )));
        }
        for (index, level) in levels.iter().enumerate() {
            let what = format!("{whole} level {index} ({})", quoted(&level.name));
            if level.name.is_empty()
                || level.name.len() > 64
                || level.name.contains(char::is_control)
            {
                return Err(Error(format!(
                    "{what} needs a name of 1 to 64 bytes with no control characters"
                )));
            }
            if level.count == 0 {
                return Err(Error(format!("{what} needs a count of at least 1")));
            }
            check_cost(&format!("the cost of {what}"), level.cost)?;
        }
        let leaves =
            product_up_to(levels.iter().map(|level| level.count), most).ok_or_else(|| {
                Error(format!("the {whole} has more than the limit of {most} {parts}"))
            })?;
        Ok(Self { levels, leaves })
    }

    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    pub fn leaves(&self) -> u32 {
        self.leaves
    }

    /// The leaves under one member of `level`.
    pub fn span(&self, level: usize) -> u32 {
        self.levels[level + 1..].iter().map(|below| below.count).product()
    }
}
