//! `links` and `what-if`: a placement on the network, beside the default order.

use std::path::PathBuf;

use anyhow::Result;
use rankwise::{Client, v1};
use rankwise_api::network;
use rankwise_proto::MAX_ITEMS;

use super::simulate::{CAVEAT, Model, side_by_side, warn_if_cut_short};
use crate::connection::Daemon;
use crate::given::PlacementFormat;
use crate::job::{Job, Loaded};
use crate::output::{headed_table, print, tell, warn};
use crate::summary::of_exchange;

#[derive(clap::Args)]
struct Placed {
    /// The placement as tsv, json, an Open MPI rankfile or a Scotch mapping (- for standard input)
    /// [default: place the job first]
    #[arg(long, value_name = "FILE")]
    placement: Option<PathBuf>,
    #[command(flatten)]
    format: PlacementFormat,
    #[command(flatten)]
    job: Job,
}

impl Placed {
    fn load(&self, daemon: &Daemon) -> Result<(Loaded<'_>, v1::ScoreRequest)> {
        let mut loaded = self.job.load()?;
        let given = match &self.placement {
            Some(path) => self.format.read(path)?.for_job(&loaded, daemon)?,
            None => {
                let v1::Placement { hosts, cores, .. } =
                    loaded.place(daemon, v1::PlaceRequest::default())?;
                v1::ScoreRequest { hosts, cores, ..Default::default() }
            }
        };
        let request = loaded.score_request(given);
        Ok((loaded, request))
    }
}

/// A request that has the fields of a `ScoreRequest`, and some more.
macro_rules! extended {
    ($score:expr, $message:ident { $($field:ident),* }) => {{
        // With no `..`, a new field of the job cannot be left behind.
        let v1::ScoreRequest {
            machine, inline_machine, nodes, allocation, traffic_name, traffic, pattern, hosts, cores,
            confined, ranks_per_node, cores_per_rank, cpus_per_rank, by_thread, fill, rank_count,
        } = $score;
        v1::$message {
            machine, inline_machine, nodes, allocation, traffic_name, traffic, pattern, hosts, cores,
            confined, ranks_per_node, cores_per_rank, cpus_per_rank, by_thread, fill, rank_count,
            $($field),*
        }
    }};
}

/// Show the busiest links under a placement, and under the default order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise links --machine midplane --traffic droplets --placement ranks.txt
  rankwise links --machine preset:midplane --pattern fft:64x128 --all --json")]
pub(crate) struct Links {
    #[command(flatten)]
    placed: Placed,
    /// How many links to list [default: 10]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// List every link that carries any bytes
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Links {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.placed.job.set_threads()?;
        let (mut loaded, score) = self.placed.load(daemon)?;
        let limit = self.limit.or(self.all.then_some(MAX_ITEMS as u32));
        let reply = loaded.ask(
            daemon,
            extended!(score, LinkLoadRequest { limit }),
            network::load_links,
            Client::load_links,
        )?;
        warn(&reply.warnings);
        if self.all
            && [&reply.placed, &reply.default_order]
                .into_iter()
                .flatten()
                .any(|load| load.links_used as usize > load.links.len())
        {
            tell(&format!("warning: only the busiest {MAX_ITEMS} links are listed"));
        }
        print(&reply, json, |reply| {
            let sides = [("here", &reply.placed), ("default order", &reply.default_order)];
            let loads =
                sides.iter().filter_map(|(name, load)| Some(describe(name, load.as_ref()?)));
            Vec::from_iter(reply.exchange.iter().map(of_exchange).chain(loads)).join("\n\n")
        })
    }
}

fn describe(name: &str, load: &v1::NetworkLoad) -> String {
    let v1::NetworkLoad { busiest_bytes, mean_bytes, links_used, links, .. } = load;
    let row = |link: &v1::LinkLoad| {
        [
            format!("  {}", link.src),
            link.dst.clone(),
            link.direction.clone(),
            format!("{:.0}", link.bytes),
            link.seconds.map(rankwise_report::seconds).unwrap_or_default(),
        ]
    };
    let is_timed = links.iter().any(|link| link.seconds.is_some());
    let header = ["  FROM", "TO", "WAY", "BYTES", if is_timed { "TIME" } else { "" }];
    // By time or by cable, the busiest link need not be the one with the most bytes.
    let is_listed_first = links.first().is_none_or(|link| link.bytes == *busiest_bytes);
    let which = if is_listed_first { "on the busiest link" } else { "at most on a link" };
    match links_used {
        0 => format!("{name}: no bytes leave a node"),
        _ => format!(
            "{name}: {busiest_bytes:.4e} bytes {which}, and a mean of {mean_bytes:.4e} \
             on the {links_used} in use\n{}",
            headed_table(header, links.iter().map(row))
        ),
    }
}

/// Predict or simulate a job's exchange under a placement, and under the default order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise what-if --machine midplane --traffic droplets --placement ranks.txt
  rankwise what-if --machine preset:midplane --pattern stencil:32x16x16")]
pub(crate) struct WhatIf {
    #[command(flatten)]
    placed: Placed,
    /// Scale the volumes down until the larger run has about this many chunk-hops [default:
    /// 8388608]
    #[arg(long, value_name = "N")]
    budget: Option<u32>,
    #[command(flatten)]
    model: Model,
}

impl WhatIf {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        self.placed.job.set_threads()?;
        let (mut loaded, score) = self.placed.load(daemon)?;
        let budget_chunk_hops = self.budget;
        let v1::SimulationRequest { link, jitter, seed, time_limit_seconds, .. } =
            self.model.request();
        let request = extended!(
            score,
            WhatIfRequest { link, jitter, seed, time_limit_seconds, budget_chunk_hops }
        );
        let reply =
            loaded.ask(daemon, request, network::simulate_what_if, Client::simulate_what_if)?;
        warn(&reply.warnings);
        let time = reply.exchange.as_ref().map(of_exchange);
        let (Some(placed), Some(default)) = (&reply.placed, &reply.default_order) else {
            return print(&reply, json, |_| time.clone().unwrap_or_default());
        };
        let runs = side_by_side([("here", placed), ("default order", default)]);
        print(&reply, json, |_| Vec::from_iter(time.iter().chain([&runs]).cloned()).join("\n\n"))?;
        warn_if_cut_short([placed, default]);
        if reply.scale < 1.0 {
            tell(&format!(
                "Both runs sent {:.3e} of the volumes, to fit {} chunk-hops.",
                reply.scale, reply.budget_chunk_hops
            ));
        }
        tell(CAVEAT);
        Ok(())
    }
}
