//! The cables of a network: how many there are, how fast, and how routes use them.
//!
//! Speeds are bytes a second in each direction. A speed that is not known limits nothing.

use crate::{Error, Hierarchy, Network};

/// The most cables of one level of a tree, which keeps every link's number within 32 bits.
const MAX_CABLES: u64 = 1 << 25;

/// What a [`Network`] has beyond its distances. A switch graph holds its own cables.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cabling {
    /// One cable of unknown speed for each link.
    #[default]
    Plain,
    Torus {
        link_speed: Option<f64>,
        ties: Ties,
    },
    /// An extended generalised fat tree (Öhring, Ibel, Das and Kumar, IPPS 1995).
    FatTree {
        /// By level, outermost first.
        levels: Vec<Uplinks>,
        routing: TreeRouting,
    },
    /// On a tree of three levels: groups, routers and nodes.
    Dragonfly {
        local_cables: u32,
        global: GlobalLinks,
    },
    /// On a switch graph whose root is no real switch, and stands for the links between its
    /// children.
    Groups(GlobalLinks),
}

/// Which way a route takes round a ring if both are as long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ties {
    #[default]
    NoWrap,
    /// Upwards, unless the goal's coordinate is 0.
    Plus,
}

/// The cables from each switch or node of a level to its parents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uplinks {
    pub count: u32,
    pub speed: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TreeRouting {
    /// The cables of a branch share its load evenly.
    #[default]
    Pooled,
    /// The destination's number picks the cable at each level (Lin, Chung and Huang, IPDPS 2004).
    DModK,
}

/// The links between the groups of a dragonfly (Kim, Dally, Scott and Abts, ISCA 2008).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GlobalLinks {
    /// Between each two groups.
    pub cables: u32,
    pub link_speed: Option<f64>,
    pub routing: DragonflyRouting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DragonflyRouting {
    #[default]
    Minimal,
    /// Bytes may go round by a third router or group.
    Adaptive,
}

impl Cabling {
    pub fn has_speeds(&self) -> bool {
        match self {
            Self::Plain => false,
            Self::Torus { link_speed, .. } => link_speed.is_some(),
            Self::FatTree { levels, .. } => levels.iter().any(|level| level.speed.is_some()),
            Self::Dragonfly { global, .. } | Self::Groups(global) => global.link_speed.is_some(),
        }
    }

    pub(crate) fn check(&self, network: &Network) -> Result<(), Error> {
        match (self, network) {
            (Self::Plain, _) | (Self::Torus { .. }, Network::Torus(_)) => Ok(()),
            (Self::FatTree { levels, .. }, Network::Tree(tree)) => check_uplinks(levels, tree),
            (Self::Dragonfly { local_cables, global }, Network::Tree(tree)) => {
                let [groups, routers, _] = tree.levels() else {
                    return Err(Error("a dragonfly has groups, routers and nodes".into()));
                };
                if *local_cables == 0 {
                    return Err(Error("local_cables must be at least 1".into()));
                }
                let [groups, routers] = [groups, routers].map(|level| u64::from(level.count));
                if groups * routers * routers > MAX_CABLES {
                    return Err(too_many_cables("the routers of the groups"));
                }
                global.check(groups)
            }
            (Self::Groups(global), Network::Switches(graph)) => {
                if !graph.is_tree() || graph.islands().len() > 1 || graph.switch_counts().len() < 2
                {
                    return Err(Error(
                        "a dragonfly's switches must form one tree, with the groups below its root"
                            .into(),
                    ));
                }
                global.check(graph.children_of_root().count() as u64)
            }
            _ => Err(Error("the cables are those of another kind of network".into())),
        }
    }
}

impl GlobalLinks {
    fn check(&self, groups: u64) -> Result<(), Error> {
        if self.cables == 0 {
            return Err(Error("global_cables must be at least 1".into()));
        }
        if groups * groups > MAX_CABLES { Err(too_many_cables("the groups")) } else { Ok(()) }
    }
}

fn check_uplinks(levels: &[Uplinks], tree: &Hierarchy) -> Result<(), Error> {
    if levels.len() != tree.levels().len() || levels.iter().any(|level| level.count == 0) {
        return Err(Error("each level of the tree needs at least 1 in `uplinks`".into()));
    }
    let mut cables_of_branch = 1;
    for (index, level) in levels.iter().enumerate().rev() {
        cables_of_branch *= u64::from(level.count);
        let branches = u64::from(tree.leaves() / tree.span(index));
        if cables_of_branch.saturating_mul(branches) > MAX_CABLES {
            return Err(too_many_cables(&format!("the members of tree level {index}")));
        }
    }
    Ok(())
}

fn too_many_cables(owners: &str) -> Error {
    Error(format!("{owners} have more than the limit of {MAX_CABLES} links"))
}
