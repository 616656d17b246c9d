//! Real MPI jobs on the throttled network of bench/fabric, in the default order, Scotch's mapping
//! and rankwise's placement.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::case::Case;
use crate::mpi::{build, in_bench, on_fabric, output, rankwise};
use crate::scotch::Scotch;

/// Slow enough that two cores keep every cable full. A leaf has four nodes, so the taper is 4:1.
const NIC_MBIT: u32 = 40;
const UPLINK_MBIT: u32 = 40;
const RANKS: &str = "32";
const ROUNDS: usize = 5;

/// `halo` is programs/halo.c. The control is a ring, for which the default order is the best.
const JOBS: [(&str, &str); 5] = [
    ("Halo, 4x4x2", "./halo 4 4 2"),
    ("Halo, 2x16", "./halo 2 16 1"),
    ("LAMMPS, uniform melt", "lmp -log none -in melt.lammps"),
    ("LAMMPS, droplets", "lmp -log none -in droplets.lammps"),
    ("Control: a ring", "./halo 32 1 1"),
];

fn machine() -> Value {
    let speed = |mbit: u32| f64::from(mbit) / 8e3;
    let levels = [
        json!({"name": "leaf", "count": 2, "cost": 40, "link_speed": speed(UPLINK_MBIT)}),
        json!({"name": "node", "count": 4, "cost": 20}),
    ];
    json!({
        "network": {"tree": {"levels": levels}},
        "node": {"levels": [{"name": "core", "count": 4, "cost": 1}], "nic_speed": speed(NIC_MBIT)},
    })
}

pub(crate) fn compare() -> Result<()> {
    let programs = tempfile::tempdir()?;
    let folder = programs.path();
    build("halo", None, folder)?;
    std::fs::copy(in_bench("programs/melt.lammps"), folder.join("melt.lammps"))?;
    std::fs::copy(in_bench("../examples/droplets.lammps"), folder.join("droplets.lammps"))?;
    println!(
        "| Job | Order | Measured, s | Quickest to slowest, s | Predicted, s | Measured over the \
         default order | Predicted over the default order |\n|---|---|--:|--:|--:|--:|--:|"
    );
    JOBS.iter().try_for_each(|(name, program)| compare_on(name, program, folder))
}

fn compare_on(name: &str, program: &str, folder: &Path) -> Result<()> {
    let program: Vec<&str> = program.split(' ').collect();
    let case = Case::new(&machine(), record(&program, folder)?)?;
    let mut orders = [
        Order::new("default", &case, (0..32).map(|rank| rank / 4))?,
        Order::new("Scotch", &case, Scotch::prepare(&case)?.balanced_nodes()?)?,
        Order::new("rankwise", &case, placed_nodes(&case)?)?,
    ];
    // The orders take turns, so that a change in the computer's load touches them all.
    for _ in 0..ROUNDS {
        orders.iter_mut().try_for_each(|order| order.run(&program, folder))?;
    }
    let default = &orders[0];
    for order in &orders {
        println!(
            "| {name} | {} | {:.2} | {:.2} to {:.2} | {:.2} | {:.2} | {:.2} |",
            order.name,
            order.median(),
            order.seconds[0],
            order.seconds[ROUNDS - 1],
            order.predicted,
            order.median() / default.median(),
            order.predicted / default.predicted
        );
    }
    Ok(())
}

fn record(program: &[&str], folder: &Path) -> Result<rankwise_api::Traffic> {
    let mut command = on_fabric(NIC_MBIT, UPLINK_MBIT);
    command.arg(rankwise()?);
    command.args(["profile", "--output", "recorded.mtx", "--", "mpirun", "-np", RANKS]);
    output(command.args(["--bind-to", "none"]).args(program), folder)?;
    crate::inputs::read(&std::fs::read(folder.join("recorded.mtx"))?)
}

fn placed_nodes(case: &Case) -> Result<Vec<u32>> {
    let placement: rankwise::v1::Placement = serde_json::from_value(case.run(&["place"])?.reply)?;
    placement.hosts.iter().map(|host| Ok(host.trim_start_matches('n').parse()?)).collect()
}

/// One assignment of ranks to nodes, and its times.
struct Order {
    name: &'static str,
    rankfile: PathBuf,
    predicted: f64,
    /// In rising order.
    seconds: Vec<f64>,
}

impl Order {
    fn new(name: &'static str, case: &Case, nodes: impl IntoIterator<Item = u32>) -> Result<Self> {
        let mut taken = [0; 8];
        let line = |(rank, node): (usize, u32)| {
            taken[node as usize] += 1;
            format!("rank {rank}=n{node} slot={}\n", taken[node as usize] - 1)
        };
        let rankfile = case.folder.path().join(name);
        std::fs::write(&rankfile, nodes.into_iter().enumerate().map(line).collect::<String>())?;
        let score = case.run(&["score", "--placement", name])?.reply;
        let predicted = score["exchange"]["seconds"].as_f64().context("no time is predicted")?;
        Ok(Self { name, rankfile, predicted, seconds: Vec::new() })
    }

    fn run(&mut self, program: &[&str], folder: &Path) -> Result<()> {
        let mut command = on_fabric(NIC_MBIT, UPLINK_MBIT);
        command.args(["mpirun", "-np", RANKS, "--rankfile"]).arg(&self.rankfile);
        let printed = output(command.args(program), folder)?;
        let (_, rest) = printed.split_once("Loop time of ").context("it printed no time")?;
        self.seconds.push(rest.split_whitespace().next().unwrap_or_default().parse()?);
        self.seconds.sort_by(f64::total_cmp);
        Ok(())
    }

    fn median(&self) -> f64 {
        self.seconds[self.seconds.len() / 2]
    }
}
