//! Decisions and fetches over REST on loopback, beside the health check of the same daemon.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::daemon::Daemon;

const TURNS: usize = 9;
const DECISION: &str = r#"wrk.method = "POST"
wrk.body = '{"queries": [{"collective": "bcast", "comm_size": 64, "data_size": 4096}]}'"#;

/// A daemon that has the rule set `site`.
pub(crate) fn with_rules(arguments: &[&str]) -> Result<Daemon> {
    let daemon = Daemon::on("sqlite://store.db", arguments)?;
    std::fs::write(daemon.folder.path().join("rules"), crate::decisions::file(10, 10))?;
    std::fs::write(daemon.folder.path().join("decision.lua"), DECISION)?;
    daemon.ask(&["rules", "put", "site", "./rules"]).map(|_| daemon)
}

pub(crate) fn decision_rate(daemon: &Daemon) -> Result<f64> {
    rate(
        &format!("http://{}/v1/rule-sets/site/decisions", daemon.address),
        &["-s", "decision.lua"],
        daemon.folder.path(),
    )
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) fn rates() -> Result<()> {
    let daemon = with_rules(&[])?;
    let address = &daemon.address;
    let folder = &daemon.folder;
    let loads: [(&str, &str, &[&str]); 3] = [
        ("`/healthz`", "/healthz", &[]),
        ("One decision", "/v1/rule-sets/site/decisions", &["-s", "decision.lua"]),
        ("The file", "/v1/rule-sets/site?format=ompi-classic", &[]),
    ];
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        let rates = loads.iter().map(|(_, path, options)| {
            rate(&format!("http://{address}{path}"), options, folder.path())
        });
        turns.push(rates.collect::<Result<Vec<_>>>()?);
    }
    println!("| Request | A second | Over `/healthz` |\n|---|--:|--:|");
    for (at, (name, ..)) in loads.iter().enumerate() {
        let median = |of: &dyn Fn(&Vec<f64>) -> f64| median(turns.iter().map(of).collect());
        println!(
            "| {name} | {:.0} | {:.2} |",
            median(&|turn| turn[at]),
            median(&|turn| turn[at] / turn[0])
        );
    }
    Ok(())
}

fn rate(url: &str, options: &[&str], folder: &Path) -> Result<f64> {
    let output = Command::new("wrk")
        .args(["-t1", "-c32", "-d2s"])
        .args(options)
        .arg(url)
        .current_dir(folder)
        .output();
    let report = String::from_utf8(output.context("cannot start wrk")?.stdout)?;
    ensure!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "requests failed: {report}"
    );
    let rate = report
        .split_once("Requests/sec:")
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    rate.with_context(|| format!("wrk gave no rate: {report}"))
}
