//! Training jobs on a rail-optimised fabric: the predicted time beside that of the default order, and
//! the time to place them beside Scotch's.

use anyhow::{Context, Result};
use rankwise_api::{Control, JobTraffic, Traffic};
use serde_json::{Value, json};

use crate::case::Case;
use crate::scotch::Scotch;

const GPUS: u32 = 8;
/// Of each NIC and cable, in GB/s.
const SPEED: u32 = 50;
const RUNS: usize = 9;

/// The data axis takes the ranks that are left.
const JOBS: [(&str, &str); 4] = [
    ("tensor 8, pipeline 8", "tensor=8,pipeline=8"),
    ("the same, pipeline before data", "tensor=8,pipeline=8,order=tp-pp-dp"),
    ("tensor 2, expert 16, pipeline 4", "tensor=2,expert=16,pipeline=4"),
    ("data only", "tensor=1"),
];

/// 20 pods of 8 units of 32 hosts, with a taper of 4:1 above each unit.
fn machine() -> Value {
    let level = |name, count: u32, cost: u32, uplinks: u32| json!({"name": name, "count": count, "cost": cost, "uplinks": uplinks, "link_speed": SPEED});
    let gpu = |own: u32| {
        let links: Vec<u32> = (0..GPUS).map(|other| if other == own { 0 } else { 450 }).collect();
        json!({"cores": own.to_string(), "nics": [format!("mlx5_{own}")], "link_speeds": links})
    };
    let nic = |own: u32| json!({"name": format!("mlx5_{own}"), "speed": SPEED, "rail": own});
    let levels = [level("pod", 20, 100, 8), level("unit", 8, 40, 8), level("node", 32, 20, GPUS)];
    json!({
        "network": {"tree": {"levels": levels}},
        "node": {
            "levels": [{"name": "core", "count": GPUS, "cost": 1}],
            "gpus": (0..GPUS).map(gpu).collect::<Vec<_>>(),
            "nics": (0..GPUS).map(nic).collect::<Vec<_>>(),
        },
    })
}

/// In the framework's own order of ranks.
fn pattern(text: &str) -> Result<Traffic> {
    let traffic = JobTraffic::Pattern(text.into()).build(None, &Control::default())?;
    Ok(std::sync::Arc::unwrap_or_clone(traffic))
}

pub(crate) fn compare() -> Result<()> {
    println!(
        "| Job | GPUs | Whole: predicted time | CPU time | Fragmented: predicted time | CPU time |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, axes) in JOBS {
        for ranks in [1024, 4096, 16384] {
            let others =
                axes.split(',').filter_map(|axis| axis.split_once('=')?.1.parse::<u32>().ok());
            let traffic = || {
                pattern(&format!(
                    "training:{axes},data={}",
                    ranks / others.clone().product::<u32>()
                ))
            };
            let whole = Case {
                nodes: Some((0..ranks / GPUS).collect()),
                ..Case::new(&machine(), traffic()?)?
            };
            let fragmented = Case::new(&machine(), traffic()?)?.fragmented();
            println!("| {name} | {ranks} |{}{}", cells(&whole)?, cells(&fragmented)?);
        }
    }
    Ok(())
}

/// The CPU times are each the least of several runs.
fn cells(case: &Case) -> Result<String> {
    let scotch = Scotch::prepare(case)?;
    let [mut own, mut of_scotch, mut predicted] = [f64::INFINITY; 3];
    for _ in 0..RUNS {
        let answer = case.run(&["place", "--gpus-per-rank", "1", "--threads", "1"])?;
        let time =
            |name: &str| answer.reply["exchange"][name].as_f64().context("no predicted time");
        predicted = time("seconds")? / time("default_seconds")?;
        own = own.min(answer.usage.cpu_seconds);
        of_scotch = of_scotch.min(scotch.map(&[])?.usage.cpu_seconds);
    }
    Ok(format!(" {predicted:.2} | {:.2} |", own / of_scotch))
}
