use std::path::PathBuf;

use anyhow::{Result, ensure};
use rankwise::{Client, v1};
use rankwise_api::network;

use crate::connection::Daemon;
use crate::input;
use crate::machine::WhichMachine;

/// Print the hops, the distance and the path between pairs of hosts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise routes --machine preset:midplane n0 n511
  rankwise routes --machine cluster --file pairs.csv

Each line has the two hosts, the hops, the distance and, on a torus, the path.")]
pub(crate) struct Routes {
    #[command(flatten)]
    machine: WhichMachine,
    /// Hosts, taken two at a time
    #[arg(value_name = "SRC DST", required_unless_present = "file")]
    hosts: Vec<String>,
    /// A file with the columns src and dst, or - for standard input
    #[arg(long, conflicts_with = "hosts")]
    file: Option<PathBuf>,
}

impl Routes {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let (given, odd) = self.hosts.as_chunks();
        ensure!(odd.is_empty(), "the last host has no partner");
        let pairs = match &self.file {
            Some(path) => input::with_file(path, |file| Ok(network::read_host_pairs(file)?))?,
            None => given.iter().cloned().map(|[src, dst]| v1::HostPair { src, dst }).collect(),
        };
        let request = v1::RoutesRequest { name: self.machine.name(), pairs: pairs.clone() };
        let reply =
            self.machine.load()?.ask(daemon, request, network::find_routes, Client::find_routes)?;
        let line = |(v1::HostPair { src, dst }, route): (&_, &v1::Route)| {
            format!("{src}\t{dst}\t{}\t{}\t{}", route.hops, route.distance, route.hosts.join(" "))
                .trim_end()
                .into()
        };
        super::print_lines(&reply, json, pairs.iter().zip(&reply.routes).map(line))
    }
}
