use rankwise_topology::{CoreId, Node};

/// The slots of a node: the places where a rank can go. Each is a run of usable cores, known by its first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeLayout {
    pub(crate) node_type: usize,
    /// Both in rising order.
    usable: Vec<CoreId>,
    first_cores: Vec<CoreId>,
}

impl NodeLayout {
    /// `ranks` slots of `width` cores, for which there must be room.
    ///
    /// Slots avoid straddling a socket, or any other level of the node, as far as their number allows.
    pub(crate) fn new(node_type: usize, node: &Node, usable: Vec<CoreId>, ranks: usize, width: usize) -> Self {
        let mut first_cores = Vec::new();
        pack(node, 0, &usable, ranks, width, &mut first_cores);
        Self { node_type, usable, first_cores }
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.first_cores.len()
    }

    pub(crate) fn first_cores(&self) -> &[CoreId] {
        &self.first_cores
    }

    pub(crate) fn usable(&self) -> &[CoreId] {
        &self.usable
    }

    /// The slots as a regular tree: each level's index in the node and its branches, outermost first. Slots that lie
    /// unevenly count as one flat level.
    pub(crate) fn branching(&self, node: &Node) -> Vec<(usize, u32)> {
        let (mut levels, mut above) = (Vec::new(), self.slot_count());
        for level in 0..node.levels().len() {
            let sizes: Vec<_> = members(node, level, &self.first_cores).map(<[_]>::len).collect();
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

/// Rising `cores`, by the member of `level` that holds them.
pub(crate) fn members<'a>(node: &'a Node, level: usize, cores: &'a [CoreId]) -> impl Iterator<Item = &'a [CoreId]> {
    cores.chunk_by(move |&a, &b| node.member(level, a) == node.member(level, b))
}

/// Lays `ranks` slots of `width` over `cores`, keeping to the members of `level` and of those below it where it can.
fn pack(node: &Node, level: usize, cores: &[CoreId], mut ranks: usize, width: usize, slots: &mut Vec<CoreId>) {
    // A rank that is wider than a member starts at a member's edge and takes whole ones.
    let (mut bins, mut start, mut end) = (Vec::new(), 0, 0);
    for member in (level < node.levels().len()).then(|| members(node, level, cores)).into_iter().flatten() {
        end += member.len();
        if end - start >= width {
            bins.push(&cores[std::mem::replace(&mut start, end)..end]);
        }
    }
    if bins.iter().map(|bin| bin.len() / width).sum::<usize>() < ranks {
        slots.extend(cores.iter().step_by(width).take(ranks));
        return;
    }
    for bin in bins {
        match ranks.min(bin.len() / width) {
            0 => break,
            1 if bin.len() == width => slots.push(bin[0]),
            taken => pack(node, level + 1, bin, taken, width, slots),
        }
        ranks = ranks.saturating_sub(bin.len() / width);
    }
}

#[cfg(test)]
mod tests {
    use rankwise_topology::{NodeLevel, Threads};

    use super::*;

    fn slots(counts: &[&[u32]], reserved: &[u32], ranks: usize, width: usize) -> Vec<u32> {
        let level = |counts: &&[u32]| NodeLevel { name: "level".into(), counts: counts.to_vec(), cost: 1.0 };
        let reserved = reserved.iter().copied().map(CoreId).collect();
        let node = Node::new(counts.iter().map(level).collect(), Threads::Each(1), reserved).unwrap();
        NodeLayout::new(0, &node, node.open_cores().collect(), ranks, width).first_cores.iter().map(|c| c.0).collect()
    }

    #[test]
    fn slots_share_a_socket_where_they_can() {
        assert_eq!(slots(&[], &[], 1, 1), [0]);
        assert_eq!(slots(&[&[2], &[2]], &[], 4, 1), [0, 1, 2, 3]);
        assert_eq!(slots(&[&[2], &[8]], &[], 3, 1), [0, 1, 2]);
        assert_eq!(slots(&[&[2], &[10]], &[], 4, 4), [0, 4, 10, 14]);
        assert_eq!(slots(&[&[2], &[10]], &[], 5, 4), [0, 4, 8, 12, 16]);
        assert_eq!(slots(&[&[2], &[4], &[4]], &[], 4, 6), [0, 8, 16, 24]);
        assert_eq!(slots(&[&[2], &[8]], &[], 1, 16), [0]);
    }

    #[test]
    fn slots_go_round_reserved_cores_and_uneven_sockets() {
        assert_eq!(slots(&[&[2], &[4]], &[0, 5], 2, 2), [1, 4]);
        assert_eq!(slots(&[&[2], &[4]], &[0, 5], 3, 2), [1, 3, 6]);
        assert_eq!(slots(&[&[2], &[3, 6]], &[], 3, 2), [0, 3, 5]);
    }
}
