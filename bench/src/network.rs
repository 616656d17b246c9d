//! The simulator, and batches of conversions.

#[path = "../../engine/netsim/tests/model/plain.rs"]
mod plain;

use std::time::Instant;

use anyhow::Result;
use rankwise::v1;
use rankwise_api::{Control, network};
use rankwise_netsim::{Message, Model, Simulation, Workload};
use rankwise_topology::{Links, NodeId};

use crate::case::torus;
use crate::process::measure;

/// The quickest of three, in seconds.
fn timed<T>(mut work: impl FnMut() -> T) -> (f64, T) {
    let once = |_| {
        let started = Instant::now();
        let result = work();
        (started.elapsed().as_secs_f64(), result)
    };
    (0..3).map(once).min_by(|a, b| a.0.total_cmp(&b.0)).expect("it ran")
}

pub(crate) fn simulator() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("cube.json"), torus(&[8, 8, 8], 1).to_string())?;
    println!(
        "| Uniform traffic | Chunk-hops | CPU s | Million a second | MB |\n|---|--:|--:|--:|--:|"
    );
    for (name, arguments) in [
        ("8x8x8, 50 packets a node, 640 ns apart", "--machine-file cube.json --mean-gap-ns 640"),
        (
            "The same, 2,000 packets a node",
            "--machine-file cube.json --mean-gap-ns 640 --messages-per-node 2000",
        ),
        (
            "Two slots, twice the saturating load",
            "--machine-file cube.json --load 2 --buffer-chunks 2 --messages-per-node 200",
        ),
        (
            "Mira, 10 packets a node at half that load",
            "--machine preset:mira --load 0.5 --messages-per-node 10",
        ),
    ] {
        let arguments: Vec<_> =
            ["simulate", "--json"].into_iter().chain(arguments.split(' ')).collect();
        let usage = measure(
            &std::env::current_exe()?.with_file_name("rankwise"),
            &arguments,
            folder.path(),
        )?;
        let reply: v1::Simulation =
            serde_json::from_slice(&std::fs::read(folder.path().join("stdout"))?)?;
        let hops = reply.chunk_hops;
        let seconds = usage.cpu_seconds;
        println!(
            "| {name} | {hops} | {seconds:.2} | {:.1} | {:.0} |",
            f64::from(hops) / seconds / 1e6,
            usage.megabytes
        );
    }

    let cube =
        rankwise_api::DescribedMachine::read(torus(&[8, 8, 8], 1).to_string().as_bytes(), "", "")?
            .0;
    let cube = cube.cluster().whole()?.network();
    let model = Model { jitter: false, ..Model::default() };
    let mut random = rand_mt::Mt::new(1);
    let message = |at: u32| {
        let to = NodeId(random.next_u32() % 512);
        let start_ns = f64::from(random.next_u32() % 32_000_000) / 1e3;
        Message { from: NodeId(at % 512), to, bytes: 512, start_ns }
    };
    let messages: Vec<_> = (0..512 * 50).map(message).collect();
    let (baseline, expected) = timed(|| plain::simulate(&Links::new(cube), model, &messages));
    let (ours, report) = timed(|| {
        Simulation::new(cube, model, Workload::Messages(messages.clone()))?.run(&Control::default())
    });
    anyhow::ensure!(
        report?.latencies_ns.into_iter().eq(expected.into_iter().map(|one| Some(one.0))),
        "the two disagree"
    );
    println!(
        "\nWith no jitter it is {:.1} times as fast as the plain implementation with one event \
         queue.",
        baseline / ours
    );
    Ok(())
}

pub(crate) fn batches() -> Result<()> {
    let sequoia = network::preset("preset:sequoia").expect("it is a preset")?;
    let machine = sequoia.cluster();
    let control = &Control::default();
    let mut random = rand_mt::Mt::new(1);
    let layout = Some(v1::Layout {
        mapping: "TABCDE".into(),
        processes_per_node: Some(16),
        ..Default::default()
    });
    let ranks = (0..1_000_000).map(|_| random.next_u32() % (16 * machine.node_count())).collect();
    let request = v1::CoordinatesRequest { layout: layout.clone(), ranks, ..Default::default() };
    println!(
        "| A million | Computing, ms | Over encoding JSON | Over encoding protobuf \
         |\n|---|--:|--:|--:|"
    );
    let locations =
        batch("ranks to coordinates", || network::locate_ranks(machine, &request, control))?
            .locations;
    let pair = |(one, other): (&v1::Location, &v1::Location)| v1::FifoPair {
        local: one.coords.clone(),
        remote: other.coords.clone(),
    };
    let request = v1::FifoRequest {
        pairs: locations.iter().zip(locations.iter().rev()).map(pair).collect(),
        ..Default::default()
    };
    batch("FIFOs of pairs", || network::map_fifos(machine, &request, control))?;
    let locations = locations
        .into_iter()
        .map(|at| v1::Location { coords: at.coords, ..Default::default() })
        .collect();
    let request = v1::RanksRequest { layout, locations, ..Default::default() };
    batch("coordinates to ranks", || network::find_ranks(machine, &request, control))?;
    Ok(())
}

/// Computing includes checking the request and building the reply's messages.
fn batch<Reply: prost::Message + serde::Serialize>(
    name: &str,
    answer: impl FnMut() -> Result<Reply, rankwise_api::Error>,
) -> Result<Reply> {
    let (computing, reply) = timed(answer);
    let reply = reply?;
    let json = timed(|| serde_json::to_vec(&reply)).0;
    let protobuf = timed(|| reply.encode_to_vec()).0;
    println!(
        "| {name} | {:.0} | {:.2} | {:.2} |",
        1e3 * computing,
        computing / json,
        computing / protobuf
    );
    Ok(reply)
}
