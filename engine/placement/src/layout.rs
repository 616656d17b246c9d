use rankwise_topology::{CoreId, Hierarchy};

use crate::Error;

/// The slots of a node: the places where a rank can go. Each is a run of adjacent cores, known by its first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLayout {
    first_cores: Vec<CoreId>,
    cores_per_rank: u32,
}

impl NodeLayout {
    /// Without `ranks_per_node`, a node takes as many ranks as fit.
    ///
    /// Slots avoid straddling a socket, or any other level of the node, as far as their number allows.
    pub fn new(node: &Hierarchy, ranks_per_node: Option<u32>, cores_per_rank: u32) -> Result<Self, Error> {
        let cores = node.leaves();
        if !(1..=cores).contains(&cores_per_rank) {
            let message = format!("cores per rank is {cores_per_rank}; it must be from 1 to a node's {cores}");
            return Err(Error::Invalid(message));
        }
        let most = cores / cores_per_rank;
        let ranks = ranks_per_node.unwrap_or(most);
        if !(1..=most).contains(&ranks) {
            return Err(Error::Invalid(format!(
                "ranks per node is {ranks}; a node of {cores} cores takes from 1 to {most} at {cores_per_rank} per rank"
            )));
        }
        let mut first_cores = Vec::new();
        pack(node, 0, 0, ranks, cores_per_rank, &mut first_cores);
        Ok(Self { first_cores, cores_per_rank })
    }

    pub fn cores_per_rank(&self) -> u32 {
        self.cores_per_rank
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.first_cores.len()
    }

    /// In rising order.
    pub(crate) fn first_cores(&self) -> &[CoreId] {
        &self.first_cores
    }

    /// The slots as a regular tree: each level's index in the node and its branches, outermost first. Slots that lie
    /// unevenly count as one flat level.
    pub(crate) fn branching(&self, node: &Hierarchy) -> Vec<(usize, u32)> {
        let (mut levels, mut above) = (Vec::new(), self.slot_count());
        for level in 0..node.levels().len() {
            let span = node.span(level);
            let sizes: Vec<_> = self.first_cores.chunk_by(|a, b| a.0 / span == b.0 / span).map(<[_]>::len).collect();
            if sizes.iter().any(|&size| size != sizes[0]) {
                levels.push((level, above as u32));
                break;
            }
            levels.push((level, (above / sizes[0]) as u32));
            above = sizes[0];
        }
        levels.retain(|&(_, branches)| branches > 1);
        levels
    }
}

/// Lays `ranks` slots of `width` cores into the members of `level` that start at core `first`.
fn pack(node: &Hierarchy, level: usize, mut first: u32, mut ranks: u32, width: u32, slots: &mut Vec<CoreId>) {
    let members = node.levels().get(level).map_or(0, |level| level.count);
    let span = if members > 0 { node.span(level) } else { 1 };
    // A rank that is wider than a member starts at a member's edge and takes whole ones.
    let (each, stride) = if width <= span { (span / width, span) } else { (1, width.next_multiple_of(span)) };
    if members * span / stride * each < ranks {
        slots.extend((0..ranks).map(|slot| CoreId(first + slot * width)));
        return;
    }
    while ranks > 0 {
        if width < span {
            pack(node, level + 1, first, each.min(ranks), width, slots);
        } else {
            slots.push(CoreId(first));
        }
        (first, ranks) = (first + stride, ranks.saturating_sub(each));
    }
}

#[cfg(test)]
mod tests {
    use rankwise_topology::Level;

    use super::*;

    fn slots(counts: &[u32], ranks_per_node: Option<u32>, width: u32) -> Result<Vec<u32>, Error> {
        let levels = counts.iter().map(|&count| Level { name: "level".into(), count, cost: 1.0 }).collect();
        let layout = NodeLayout::new(&Hierarchy::node(levels).unwrap(), ranks_per_node, width)?;
        Ok(layout.first_cores.iter().map(|core| core.0).collect())
    }

    #[test]
    fn slots_share_a_socket_where_they_can() {
        assert_eq!(slots(&[], None, 1).unwrap(), [0]);
        assert_eq!(slots(&[2, 2], None, 1).unwrap(), [0, 1, 2, 3]);
        assert_eq!(slots(&[2, 8], Some(3), 1).unwrap(), [0, 1, 2]);
        assert_eq!(slots(&[2, 10], Some(4), 4).unwrap(), [0, 4, 10, 14]);
        assert_eq!(slots(&[2, 10], None, 4).unwrap(), [0, 4, 8, 12, 16]);
        assert_eq!(slots(&[2, 4, 4], Some(4), 6).unwrap(), [0, 8, 16, 24]);
        assert_eq!(slots(&[2, 8], None, 16).unwrap(), [0]);
    }

    #[test]
    fn slots_must_fit() {
        for (ranks, width) in [(None, 0), (None, 17), (Some(0), 1), (Some(5), 4)] {
            assert!(slots(&[2, 8], ranks, width).is_err(), "{ranks:?} x {width}");
        }
    }
}
