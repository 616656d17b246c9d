//! `PMI_process_mapping`, the text through which Hydra and Slurm's pmi2 plugin tell MPICH which
//! ranks share a node.
//!
//! The launcher writes it, not rankwise. It is worked out here to learn whether MPICH would read it
//! rightly.

use std::collections::HashMap;
use std::fmt::Write;

/// PMI's values and lines have 1,024 bytes, and the line also holds the words of the reply.
const MAX_LENGTH: usize = 980;

/// Why MPICH would not learn the ranks' nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MappingFault {
    /// Hydra then crashes, and under srun MPICH reads only the start.
    #[error("its map of ranks to nodes would pass the 1,024 characters of a PMI message")]
    TooLong,
    /// Seen from 4.1.2 to 5.0.2: ranks on different nodes then take each other for neighbours in
    /// shared memory.
    #[error("its map of ranks to nodes would have repeats that MPICH reads wrongly")]
    Misread,
}

/// So many `ranks` on each of a run of consecutively numbered nodes.
#[derive(Clone, Copy)]
struct Block {
    first_node: usize,
    nodes: usize,
    ranks: usize,
}

/// The blocks, and for each the rank at which it starts.
#[derive(Default)]
struct Blocks(Vec<(Block, usize)>);

impl Blocks {
    /// Adds the ranks from `rank` on that share a node. Returns whether they began a block, and the
    /// next rank.
    fn add_run(&mut self, nodes: &[usize], rank: usize) -> (bool, usize) {
        let node = nodes[rank];
        let ranks = nodes[rank..].iter().take_while(|&&other| other == node).count();
        let continued = self
            .0
            .last_mut()
            .filter(|(last, _)| last.ranks == ranks && last.first_node + last.nodes == node);
        let is_new = continued.is_none();
        match continued {
            Some((last, _)) => last.nodes += 1,
            None => self.0.push((Block { first_node: node, nodes: 1, ranks }, rank)),
        }
        (is_new, rank + ranks)
    }
}

/// As Slurm writes it from 24.05 on. `nodes` has each rank's node, numbered from 0.
pub fn of_slurm(nodes: &[usize]) -> Result<String, MappingFault> {
    let mut blocks = Blocks::default();
    let mut rank = 0;
    while rank < nodes.len() {
        (_, rank) = blocks.add_run(nodes, rank);
    }
    let mut text = String::from("(vector");
    for (Block { first_node, nodes, ranks }, _) in blocks.0 {
        let _ = write!(text, ",({first_node},{nodes},{ranks})");
    }
    within_limit(text + ")")
}

/// As Hydra writes it from MPICH 4.1 on. `nodes` has each rank's line in the machine file.
///
/// Where a node comes back to start the same sequence of nodes again, Hydra writes the sequence
/// once, as `[...]xN`.
pub fn of_hydra(nodes: &[usize]) -> Result<String, MappingFault> {
    let mut text = String::from("(vector");
    let mut pending = Blocks::default();
    // By node, the last pending block that starts with it.
    let mut block_of: HashMap<usize, usize> = HashMap::new();
    let mut has_repeat = false;
    let mut rank = 0;
    while rank < nodes.len() {
        if pending.0.len() > MAX_LENGTH {
            return Err(MappingFault::TooLong);
        }
        let earlier = block_of.get(&nodes[rank]).map(|&block| (block, pending.0[block].1));
        let repeat = earlier
            .map(|(block, start)| (block, start, times_in_a_row(&nodes[start..], rank - start)));
        let Some((block, start, times @ 2..)) = repeat else {
            let (is_new, next) = pending.add_run(nodes, rank);
            if is_new {
                block_of.insert(nodes[rank], pending.0.len() - 1);
            } else {
                block_of.remove(&nodes[rank]);
            }
            rank = next;
            continue;
        };
        rank = start + times * (rank - start);
        if let Some(&next) = nodes.get(rank) {
            // MPICH runs through any repeat but the first once too often. Hydra drops the ranks
            // that follow a repeat on its last node, and may count those on the node numbered
            // `times - 1` as part of it.
            if has_repeat || next == nodes[rank - 1] || next == times - 1 {
                return Err(MappingFault::Misread);
            }
        }
        write_blocks(&mut text, &pending, Some(block));
        let _ = write!(text, "]x{times}");
        has_repeat = true;
        pending = Blocks::default();
        block_of.clear();
    }
    write_blocks(&mut text, &pending, None);
    within_limit(text + ")")
}

/// How often the first `length` of `nodes` stand at its start.
fn times_in_a_row(nodes: &[usize], length: usize) -> usize {
    nodes.chunks_exact(length).take_while(|&again| again == &nodes[..length]).count()
}

fn write_blocks(text: &mut String, blocks: &Blocks, repeated_from: Option<usize>) {
    for (index, (block, _)) in blocks.0.iter().enumerate() {
        text.push_str(if repeated_from == Some(index) { ",[" } else { "," });
        let _ = match block {
            Block { first_node, nodes: 1, ranks: 1 } => write!(text, "{first_node}"),
            Block { first_node, nodes, ranks } => write!(text, "({first_node},{nodes},{ranks})"),
        };
    }
}

fn within_limit(text: String) -> Result<String, MappingFault> {
    if text.len() > MAX_LENGTH { Err(MappingFault::TooLong) } else { Ok(text) }
}
