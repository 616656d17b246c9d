//! The time and congestion objectives beside the cost objective.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::case::{Answer, Case, tree};
use crate::inputs::{mesh, pattern};
use crate::peers::{CASES, Recipe};

const LARGE_CASES: [Recipe; 2] = [
    ("mesh 100,000, tree", || Case::new(&tree([20, 20, 16]), mesh(100_000))),
    ("7-point 50x50x40, tree", || Case::new(&tree([20, 20, 16]), pattern("stencil:50x50x40")?)),
];

pub(crate) fn compare() -> Result<()> {
    println!(
        "| Job | `time`: predicted time | Cost | CPU time | Memory | `fast`: predicted time | CPU \
         time | `congestion`: busiest cable |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    let mut rows = Vec::new();
    for (name, make) in CASES.into_iter().chain(LARGE_CASES) {
        let ratios = ratios(&make()?)?;
        println!("| {name} |{}", cells(ratios));
        rows.push(ratios);
    }
    let mean = |at: usize| rows.iter().map(|row| row[at].ln()).sum::<f64>() / rows.len() as f64;
    println!("| **Geometric mean** |{}", cells(std::array::from_fn(|at| mean(at).exp())));
    Ok(())
}

fn ratios(case: &Case) -> Result<[f64; 7]> {
    let place = |objective, effort| {
        case.run(&["place", "--objective", objective, "--effort", effort, "--threads", "1"])
    };
    // Without speeds, the cost objective spends no time on a prediction.
    let (cost, fast_cost) = (place("cost", "default")?, place("cost", "fast")?);
    add_speeds(case)?;
    let (time, fast_time) = (place("time", "default")?, place("time", "fast")?);
    let congestion = place("congestion", "default")?;
    let lowered = |answer: &Answer, section: &str, unit: &str| {
        let figure = |name: &str| answer.reply[section][name].as_f64().context("no such figure");
        anyhow::Ok(figure(unit)? / figure(&format!("cost_objective_{unit}"))?)
    };
    Ok([
        lowered(&time, "exchange", "seconds")?,
        time.cost() / cost.cost(),
        time.usage.cpu_seconds / cost.usage.cpu_seconds,
        time.usage.megabytes / cost.usage.megabytes,
        lowered(&fast_time, "exchange", "seconds")?,
        fast_time.usage.cpu_seconds / fast_cost.usage.cpu_seconds,
        lowered(&congestion, "congestion", "bytes")?,
    ])
}

/// NICs and cables of 100 Gb/s. A tree becomes a fat tree with a taper of 2:1 at its leaves.
fn add_speeds(case: &Case) -> Result<()> {
    let path = case.folder.path().join("machine.json");
    let mut machine: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
    machine["node"]["nic_speed"] = json!(12.5);
    machine["node"]["memory_speed"] = json!(100);
    if let Some(torus) = machine.pointer_mut("/network/torus") {
        torus["link_speed"] = json!(12.5);
    }
    if let Some(tree) = machine.pointer_mut("/network/tree") {
        let count = |level: usize| tree["levels"][level]["count"].as_u64().unwrap_or(1);
        let uplinks = [count(1), count(2) / 2, 1];
        tree["routing"] = json!("d-mod-k");
        for (level, uplinks) in uplinks.into_iter().enumerate() {
            tree["levels"][level]["uplinks"] = json!(uplinks);
            tree["levels"][level]["link_speed"] = json!(12.5);
        }
    }
    Ok(std::fs::write(path, machine.to_string())?)
}

fn cells(ratios: [f64; 7]) -> String {
    ratios.map(|ratio| format!(" {ratio:.2} |")).concat()
}
