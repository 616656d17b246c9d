use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rankwise::{Client, v1};
use rankwise_api::network::{self, PlannedSimulation};

use crate::connection::{Daemon, duration};
use crate::input;
use crate::machine::WhichMachine;
use crate::output::{self, headed_table, print, table, tell};

const SWEEP: [f64; 11] = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0];
pub(super) const CAVEAT: &str =
    "These are times in a model, which has not been validated against hardware.";

/// The simulated network.
#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub(super) struct Model {
    /// The speed of each directed link [default: 2]
    #[arg(long, value_name = "RATE")]
    bytes_per_ns: Option<f64>,
    /// What a link sends at a time [default: 32]
    #[arg(long, value_name = "BYTES")]
    chunk_bytes: Option<u32>,
    /// The largest packet [default: 512]
    #[arg(long, value_name = "BYTES")]
    packet_bytes: Option<u32>,
    /// The slots of each directed link, at least 2 [default: 2048]
    #[arg(long, value_name = "N")]
    buffer_chunks: Option<u32>,
    /// The delay in each router [default: 0.1]
    #[arg(long, value_name = "NS")]
    router_ns: Option<f64>,
    /// Make every link and router take just its nominal time
    #[arg(long)]
    no_jitter: bool,
    /// The same traffic and seed give the same result
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// End a run after this long with what it has measured, such as 2.5 (seconds) or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
}

impl Model {
    /// With no machine and no traffic.
    pub(super) fn request(&self) -> v1::SimulationRequest {
        let Self {
            bytes_per_ns, chunk_bytes, packet_bytes, buffer_chunks, router_ns, seed, ..
        } = *self;
        v1::SimulationRequest {
            link: Some(v1::LinkModel {
                bytes_per_ns,
                chunk_bytes,
                packet_bytes,
                buffer_chunks,
                router_ns,
            }),
            jitter: Some(!self.no_jitter),
            time_limit_seconds: self.time_limit.map(|limit| limit.as_secs_f64()),
            seed,
            ..Default::default()
        }
    }
}

/// Simulate packets on a torus or mesh, at one load or over a range
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise simulate --machine preset:midplane --pattern uniform --load 0.5
  rankwise simulate --machine preset:midplane --sweep --plot latency.svg
  rankwise simulate --machine-file torus.json --messages messages.csv --no-jitter --json")]
pub(crate) struct Simulate {
    #[command(flatten)]
    machine: WhichMachine,
    /// A file with the columns src, dst, bytes and optionally start_ns, or - for standard input
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["pattern", "messages_per_node", "bytes", "rate", "plot"]
    )]
    messages: Option<PathBuf>,
    /// Where each node sends: uniform, neighbour or diagonal
    #[arg(long, default_value = "uniform")]
    pattern: String,
    /// How many messages each node starts
    #[arg(long, value_name = "N", default_value_t = 50)]
    messages_per_node: u32,
    /// The size of each [default: one packet]
    #[arg(long)]
    bytes: Option<u64>,
    /// The rate, as a share of that which keeps the busiest link full; several make a sweep
    /// [default: 0.5]
    #[arg(long, value_name = "SHARE,...", value_delimiter = ',', group = "rate")]
    load: Vec<f64>,
    /// The rate, as the mean time between a node's messages; several make a sweep
    #[arg(long, value_name = "NS,...", value_delimiter = ',', group = "rate")]
    mean_gap_ns: Vec<f64>,
    /// Run at eleven loads from 0.05 to 1, which is also the default with --plot
    #[arg(long, group = "rate")]
    sweep: bool,
    /// Draw latency against load, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    model: Model,
}

impl Simulate {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let here = |machine: &_, request: &_, control: &_| {
            PlannedSimulation::new(machine, request, control)?.run(machine, control)
        };
        let requests = self.requests()?;
        let machine = self.machine.load()?;
        let run = |request| machine.ask(daemon, request, here, Client::simulate);
        let runs = requests.into_iter().map(run).collect::<Result<Vec<_>>>()?;
        if let Some(path) = &self.plot {
            let place =
                self.machine.machine.as_ref().map_or(String::new(), |name| format!(" on {name}"));
            let title = format!(
                "{} traffic{place}, {} messages a node",
                self.pattern, self.messages_per_node
            );
            let svg = rankwise_report::latency_against_load(&title, &runs)
                .context("no run has a rate and a latency to draw")?;
            output::write(Some(path), |out| out.write_all(svg.as_bytes()))?;
        }
        match &runs[..] {
            [run] => print(run, json, |run| side_by_side([("", run)]))?,
            runs => print(&serde_json::json!({"runs": runs}), json, |_| sweep(runs))?,
        }
        warn_if_cut_short(&runs);
        tell(CAVEAT);
        Ok(())
    }

    fn requests(&self) -> Result<Vec<v1::SimulationRequest>> {
        let request =
            v1::SimulationRequest { machine: self.machine.name(), ..self.model.request() };
        if let Some(path) = &self.messages {
            let messages = input::with_file(path, |file| Ok(network::read_messages(file)?))?;
            return Ok(vec![v1::SimulationRequest { messages, ..request }]);
        }
        let loads = match (&self.load[..], &self.mean_gap_ns[..]) {
            ([], []) if self.sweep || self.plot.is_some() => &SWEEP,
            ([], []) => &[0.5][..],
            (loads, _) => loads,
        };
        let rates = loads
            .iter()
            .map(|&load| (None, Some(load)))
            .chain(self.mean_gap_ns.iter().map(|&gap| (Some(gap), None)));
        let at_rate = |(mean_gap_ns, load)| {
            let pattern = self.pattern.clone();
            let bytes = self.bytes.map(|bytes| bytes as f64);
            let synthetic = v1::Synthetic {
                pattern,
                messages_per_node: self.messages_per_node,
                mean_gap_ns,
                bytes,
                load,
            };
            v1::SimulationRequest { synthetic: Some(synthetic), ..request.clone() }
        };
        Ok(rates.map(at_rate).collect())
    }
}

pub(super) fn warn_if_cut_short<'a>(runs: impl IntoIterator<Item = &'a v1::Simulation>) {
    if runs.into_iter().any(|run| run.time_limit_reached) {
        tell(
            "warning: the time limit ended a run, so its figures cover only what was delivered by \
             then",
        );
    }
}

/// A column of figures for each named run.
pub(super) fn side_by_side<const N: usize>(runs: [(&str, &v1::Simulation); N]) -> String {
    let figures = |(name, run): (&str, &v1::Simulation)| {
        let ns = |time: f64| format!("{time:.1} ns");
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let peak = run.throughput_bytes_per_ns.iter().copied().fold(0.0, f64::max);
        [
            ("", name.to_owned()),
            (
                "completion",
                if run.time_limit_reached { "not finished".into() } else { ns(run.completion_ns) },
            ),
            ("mean latency", ns(run.mean_latency_ns)),
            ("median latency", ns(run.median_latency_ns)),
            ("99th percentile", ns(run.p99_latency_ns)),
            ("longest latency", ns(run.max_latency_ns)),
            ("messages", run.messages_delivered.to_string()),
            ("mean hops", format!("{:.3}", run.mean_hops)),
            ("chunk-hops", run.chunk_hops.to_string()),
            ("peak throughput", format!("{peak:.1} bytes/ns")),
            ("busiest link's use", percent(run.busiest_link_use)),
            ("mean link use", percent(run.mean_link_use)),
            ("most slots in use", run.peak_buffer_chunks.to_string()),
        ]
    };
    let columns = runs.map(figures);
    let row = |at: usize| {
        [
            columns[0][at].0.into(),
            columns[0][at].1.clone(),
            columns.get(1).map_or(String::new(), |other| other[at].1.clone()),
        ]
    };
    table(&(usize::from(N == 1)..columns[0].len()).map(row).collect::<Vec<_>>())
}

fn sweep(runs: &[v1::Simulation]) -> String {
    let row = |run: &v1::Simulation| {
        let rate = |unit: f64| {
            run.offered_bytes_per_ns.map_or("-".into(), |offered| format!("{:.3}", offered / unit))
        };
        let [mean, p99, completion] = [run.mean_latency_ns, run.p99_latency_ns, run.completion_ns]
            .map(|ns| format!("{ns:.1}"));
        let completion = if run.time_limit_reached { "not finished".into() } else { completion };
        [
            rate(run.saturation_bytes_per_ns()),
            rate(1.0),
            mean,
            p99,
            completion,
            format!("{:.1}%", 100.0 * run.busiest_link_use),
        ]
    };
    let header = ["LOAD", "BYTES/NS", "MEAN NS", "P99 NS", "COMPLETION NS", "BUSIEST LINK"];
    headed_table(header, runs.iter().map(row))
}
