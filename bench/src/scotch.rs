//! Runs Scotch's `gmap` on a case. It maps to sockets on a tree and to nodes on a torus: cores
//! within those are equally far apart, and leaving them out is its quickest sound set-up.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rankwise_topology::{CoreId, Location, Network, NodeId};

use crate::case::Case;
use crate::process::{Usage, measure};

pub(crate) struct Scotch<'a> {
    case: &'a Case,
    /// The first core of each socket or node, in Scotch's order.
    terminals: Vec<Location>,
    cores_each: u32,
}

pub(crate) struct Mapping {
    /// As if every socket or node had room for what it got, which favours Scotch.
    pub(crate) cost: f64,
    /// Ranks that have no core of their own.
    pub(crate) unplaced: u32,
    pub(crate) usage: Usage,
    /// By rank.
    nodes: Vec<u32>,
}

impl<'a> Scotch<'a> {
    pub(crate) fn prepare(case: &'a Case) -> Result<Self> {
        let machine = case.machine();
        let node = machine.node_types()[0].regular().context("a node must be regular")?;
        let (cores_each, outer) = node
            .levels()
            .split_last()
            .map(|(core, outer)| (core.count, outer))
            .context("a node needs cores")?;
        let mut target = match machine.network() {
            Network::Torus(torus) => {
                let extents: String =
                    torus.dimensions().iter().rev().map(|d| format!(" {}", d.extent)).collect();
                format!("torusXD {}{extents}", torus.dimensions().len())
            }
            Network::Switches(_) => anyhow::bail!("Scotch has no target for uneven switches"),
            Network::Tree(tree) => {
                // Scotch adds up the costs of the levels below a fork, and takes no level of one
                // branch.
                let levels: Vec<_> =
                    tree.levels().iter().chain(outer).filter(|level| level.count > 1).collect();
                let below = levels.iter().skip(1).map(|level| level.cost).chain([0.0]);
                let steps = levels
                    .iter()
                    .zip(below)
                    .map(|(level, below)| format!(" {} {}", level.count, level.cost - below));
                format!("tleaf {}{}", levels.len(), steps.collect::<String>())
            }
        };
        let per_node = machine.node_types()[0].core_count() / cores_each;
        let nodes = case.nodes.clone().unwrap_or_else(|| (0..machine.node_count()).collect());
        let numbers: Vec<u32> =
            nodes.iter().flat_map(|node| node * per_node..(node + 1) * per_node).collect();
        if case.nodes.is_some() {
            target = format!(
                "sub {} {} {target}",
                numbers.len(),
                numbers.iter().map(|n| format!("{n} ")).collect::<String>()
            );
        }
        std::fs::write(case.folder.path().join("machine.tgt"), target + "\n")?;
        std::fs::write(
            case.folder.path().join("traffic.grf"),
            graph(case, numbers.len() * cores_each as usize)?,
        )?;
        let first_core = |&number: &u32| Location {
            node: NodeId(number / per_node),
            core: CoreId(number % per_node * cores_each),
        };
        Ok(Self { case, terminals: numbers.iter().map(first_core).collect(), cores_each })
    }

    pub(crate) fn map(&self, options: &[&str]) -> Result<Mapping> {
        let folder = self.case.folder.path();
        let ranks = self.case.traffic.rank_count() as usize;
        let arguments = [&["traffic.grf", "machine.tgt", "result.map", "-Cd"], options].concat();
        let usage = measure(Path::new("scotch_gmap"), &arguments, folder)?;
        let numbers = std::fs::read_to_string(folder.join("result.map"))?;
        let numbers: Vec<usize> =
            numbers.split_whitespace().skip(1).map(str::parse).collect::<Result<_, _>>()?;
        let mut terminal_of = vec![0; ranks];
        let mut loads = vec![0u32; self.terminals.len()];
        for pair in numbers.chunks(2).filter(|pair| pair[0] < ranks) {
            terminal_of[pair[0]] = pair[1];
            loads[pair[1]] += 1;
        }
        let machine = self.case.machine();
        // Two ranks on a node of one core count as neighbours, the least that they could be once
        // parted.
        let nearest = match machine.network() {
            Network::Torus(torus) if self.cores_each == 1 => torus.hop_cost(),
            _ => machine.node_types()[0].levels().last().map_or(0.0, |core| core.cost),
        };
        let address =
            |rank: u32| machine.metric().address(self.terminals[terminal_of[rank as usize]]);
        let cost: f64 = self
            .case
            .traffic
            .entries()
            .map(|(a, b, bytes)| {
                bytes * machine.metric().distance(address(a.0), address(b.0)).max(nearest)
            })
            .sum();
        let unplaced = loads.iter().map(|load| load.saturating_sub(self.cores_each)).sum();
        Ok(Mapping {
            cost: if self.case.traffic.is_symmetric() { 2.0 * cost } else { cost },
            unplaced,
            usage,
            nodes: terminal_of.iter().map(|&terminal| self.terminals[terminal].node.0).collect(),
        })
    }

    /// Each rank's node, in a mapping that a job can start with.
    pub(crate) fn balanced_nodes(&self) -> Result<Vec<u32>> {
        let mapping = self.map(&["-cbq", "-b0"])?;
        anyhow::ensure!(mapping.unplaced == 0, "Scotch leaves ranks without a core");
        Ok(mapping.nodes)
    }
}

/// The undirected graph, padded to fill the machine, with weights scaled so that Scotch's sums fit
/// 32 bits.
fn graph(case: &Case, vertices: usize) -> Result<String> {
    let mut rows = vec![std::collections::BTreeMap::<u32, f64>::new(); vertices];
    for (a, b, bytes) in case.traffic.entries() {
        *rows[a.0 as usize].entry(b.0).or_default() += bytes;
        *rows[b.0 as usize].entry(a.0).or_default() += bytes;
    }
    let scale =
        (2f64.powi(31) / 100.0 / rows.iter().flat_map(|row| row.values()).sum::<f64>()).min(1.0);
    let mut text = format!("0\n{vertices} {}\n0 010\n", 2 * case.traffic.pair_count());
    for row in rows {
        write!(text, "{}", row.len())?;
        row.iter().try_for_each(|(other, bytes)| {
            write!(text, " {} {other}", (bytes * scale).round().max(1.0))
        })?;
        text.push('\n');
    }
    Ok(text)
}
