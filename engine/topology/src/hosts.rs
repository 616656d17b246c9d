//! The host names of a network's nodes.

use crate::hostlist::{Budget, Hostlist};
use crate::{Error, NodeId, Torus, quoted};

/// A box of a torus, with a hostlist of one name for each of its nodes in machine order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub anchor: Vec<u32>,
    pub extents: Vec<u32>,
    pub hosts: String,
}

/// A network's hosts in machine order, and the two-way map between their nodes and names.
#[derive(Clone, Debug)]
pub struct Hosts {
    count: u32,
    /// Empty for `n0`, `n1`, ...
    names: Vec<Box<str>>,
    by_name: Vec<u32>,
    /// Empty unless some places of the network have no host.
    nodes: Vec<NodeId>,
}

impl Hosts {
    /// With no hostlist they are `n0`, `n1`, ...
    pub fn new(hostlist: Option<&str>, count: u32) -> Result<Self, Error> {
        let Some(text) = hostlist else {
            return Ok(Self { count, names: Vec::new(), by_name: Vec::new(), nodes: Vec::new() });
        };
        let list = Hostlist::parse(text)?;
        if list.count() != count {
            return Err(Error(format!(
                "`hosts` names {} hosts, but the network has {count} nodes",
                list.count()
            )));
        }
        Self::named(list.hosts())
    }

    pub fn named(names: impl IntoIterator<Item = String>) -> Result<Self, Error> {
        let names: Vec<Box<str>> = names.into_iter().map(String::into_boxed_str).collect();
        let count = names.len() as u32;
        let name = |index: u32| &names[index as usize];
        let mut by_name: Vec<u32> = (0..count).collect();
        by_name.sort_by_key(|&index| name(index));
        if let Some(pair) = by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            return Err(Error(format!("the machine names {} twice", quoted(name(pair[0])))));
        }
        Ok(Self { count, names, by_name, nodes: Vec::new() })
    }

    /// The places of the torus that lie in no region stay empty.
    pub fn in_regions(
        torus: &Torus,
        regions: &[Region],
        budget: &mut Budget,
    ) -> Result<Self, Error> {
        let mut placed = Vec::new();
        for (index, Region { anchor, extents, hosts }) in regions.iter().enumerate() {
            let dimensions = torus.dimensions();
            let list = budget.spend(Hostlist::parse(hosts)?)?;
            let fits = |d: usize| {
                extents[d] > 0 && anchor[d].saturating_add(extents[d]) <= dimensions[d].extent
            };
            if [anchor.len(), extents.len()] != [dimensions.len(); 2]
                || !(0..dimensions.len()).all(fits)
            {
                return Err(Error(format!("region {index} does not lie inside the torus")));
            }
            let count = list.count();
            let places = extents.iter().product::<u32>();
            if count != places {
                return Err(Error(format!(
                    "{} names {count} hosts for {places} places",
                    quoted(hosts)
                )));
            }
            placed.extend(torus.block(anchor, extents).into_iter().zip(list.hosts()));
        }
        placed.sort_by_key(|&(node, _)| node);
        if let Some([a, b]) = placed.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error(format!(
                "{} and {} are at one place, as their regions overlap",
                quoted(&a.1),
                quoted(&b.1)
            )));
        }
        if placed.is_empty() {
            return Err(Error("the torus has no hosts".into()));
        }
        let (nodes, names): (Vec<_>, Vec<_>) = placed.into_iter().unzip();
        Ok(Self {
            nodes: if nodes.len() as u32 == torus.node_count() { Vec::new() } else { nodes },
            ..Self::named(names)?
        })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// The node of the host at this position.
    pub fn node(&self, index: u32) -> NodeId {
        self.nodes.get(index as usize).copied().unwrap_or(NodeId(index))
    }

    /// The position of the host at a node, if it has one.
    pub fn index(&self, node: NodeId) -> Option<u32> {
        match self.nodes.is_empty() {
            true => (node.0 < self.count).then_some(node.0),
            false => self.nodes.binary_search(&node).ok().map(|index| index as u32),
        }
    }

    pub fn name(&self, index: u32) -> String {
        let numbered = || ["n", itoa::Buffer::new().format(index)].concat();
        self.names.get(index as usize).map_or_else(numbered, |name| String::from(&**name))
    }

    /// The position of a host.
    pub(crate) fn find(&self, host: &str) -> Option<u32> {
        if self.names.is_empty() {
            // `n07` and `n+7` parse as 7, but are other names than `n7`.
            let digits =
                host.strip_prefix('n').filter(|d| *d == "0" || !d.starts_with(['0', '+']))?;
            return digits.parse().ok().filter(|&index| index < self.count);
        }
        let at = self
            .by_name
            .binary_search_by(|&index| self.names[index as usize].as_ref().cmp(host))
            .ok()?;
        Some(self.by_name[at])
    }

    /// In the order of their bytes, from the first that is not before `start`.
    pub(crate) fn names_from(&self, start: String) -> impl Iterator<Item = &str> {
        let name = |index: &u32| self.names[*index as usize].as_ref();
        let first = self.by_name.partition_point(|index| name(index) < start.as_str());
        self.by_name[first..].iter().map(name)
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.names.iter().map(|name| name.len() + 40).sum()
    }
}
