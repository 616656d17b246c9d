//! `select`.

use anyhow::{Result, ensure};
use rankwise::{Client, v1};
use rankwise_api::counted;

use crate::connection::Daemon;
use crate::machine::WhichMachine;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct FreeNodes {
    /// The nodes to select among [default: the whole machine]
    #[arg(long, value_name = "HOSTLIST")]
    pub(crate) free: Option<String>,
    /// Nodes to leave out
    #[arg(long, value_name = "HOSTLIST")]
    pub(crate) busy: Option<String>,
}

/// Select free nodes that lie close together, and print them as a hostlist
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise select --machine cluster --count 12 --busy 'cn[01-07,20]'
  rankwise select --machine cluster --count 12 --free \"$(sinfo --noheader --states idle --format %N)\"")]
pub(crate) struct Select {
    #[command(flatten)]
    machine: WhichMachine,
    /// How many nodes
    #[arg(long, short = 'N', value_name = "N")]
    count: u32,
    #[command(flatten)]
    nodes: FreeNodes,
    /// affinity is the part of a Kubernetes pod's spec that keeps it on these nodes
    #[arg(long, value_parser = ["hostlist", "affinity"], default_value = "hostlist", ignore_case = true)]
    format: String,
}

impl Select {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let as_affinity = self.format.eq_ignore_ascii_case("affinity");
        ensure!(!(as_affinity && json), "--json and --format ask for different things");
        let FreeNodes { free, busy } = self.nodes;
        let request = v1::NodeSelectionRequest {
            machine: self.machine.name(),
            count: self.count,
            free,
            busy,
            inline_machine: None,
        };
        let selection = self.machine.load()?.ask(
            daemon,
            request,
            rankwise_api::select_nodes,
            Client::select_nodes,
        )?;
        output::warn(&selection.warnings);
        output::print(&selection, json, |selection| match as_affinity {
            true => rankwise_api::node_affinity(&selection.hosts).trim_end().into(),
            false => selection.hostlist.clone(),
        })?;
        output::tell(&describe(&selection));
        Ok(())
    }
}

pub(crate) fn describe(selection: &v1::NodeSelection) -> String {
    let count = selection.hosts.len();
    let sides = selection.box_dims.iter().map(u32::to_string).collect::<Vec<_>>();
    let shape =
        if sides.is_empty() { String::new() } else { format!(" in a box of {}", sides.join("x")) };
    let mean = selection.distance_sum / (count * (count - 1) / 2).max(1) as f64;
    let proof = if selection.optimal { ", which no other choice beats" } else { "" };
    format!("Selected {}{shape} at a mean distance of {mean:.1}{proof}.", counted(count, "node"))
}
