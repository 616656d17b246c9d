//! The library in MPI programs: what recording costs, and its reordering beside that of Open MPI's
//! `treematch` component.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::inputs;
use crate::mpi::{build, on_fabric, output, rankwise};

const ROUNDS: usize = 15;
/// Faster than the computer can fill.
const UNTHROTTLED_MBIT: u32 = 10_000;
const HOSTS: u32 = 8;

pub(crate) fn overhead() -> Result<()> {
    let programs = tempfile::tempdir()?;
    let folder = programs.path();
    build("ping_pong", folder)?;
    println!("| Threads | Plain, ns | Recorded, ns | Recorded over plain |\n|---|--:|--:|--:|");
    for (level, argument) in [("single", None), ("multiple", Some("threads"))] {
        let time = |command: &mut Command| -> Result<f64> {
            command.args(["mpirun", "-n", "2", "--bind-to", "core", "./ping_pong"]).args(argument);
            command.envs(
                ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"]
                    .map(|name| (name, "1")),
            );
            Ok(1e9 * output(command, folder)?.trim().parse::<f64>()?)
        };
        let round = |_| {
            let plain = time(&mut Command::new("env"))?;
            let recorded = time(Command::new(rankwise()?).args(["profile", "-o", "t.mtx", "--"]))?;
            Ok([plain, recorded, recorded / plain])
        };
        let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let [plain, recorded, ratio] = [0, 1, 2].map(|column| {
            let mut values: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
            values.sort_by(f64::total_cmp);
            values[ROUNDS / 2]
        });
        println!("| {level} | {plain:.0} | {recorded:.0} | {ratio:.2} |");
    }
    Ok(())
}

pub(crate) fn reordering() -> Result<()> {
    let programs = tempfile::tempdir()?;
    build("reorder", programs.path())?;
    println!(
        "| Graph | Ranks | Cost: treematch | rankwise | Time, ms: no reordering | treematch | \
         rankwise | rankwise over treematch |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    [32, 128].into_iter().try_for_each(|ranks| reorder_graphs(ranks, programs.path()))
}

/// Costs are over that of the ranks as they were started.
fn reorder_graphs(ranks: u32, folder: &Path) -> Result<()> {
    let pattern = |text: &str| inputs::pattern(&text.replace('N', &(ranks / 8).to_string()));
    let graphs = [
        ("2D stencil", pattern("stencil:8xN,bytes=100")?),
        ("3D stencil", pattern("stencil:2x4xN,bytes=100")?),
        ("FFT", pattern("fft:8xN,bytes=1600")?),
        ("Mesh", inputs::mesh(ranks)),
        ("Mesh with a hub", inputs::hub(ranks)),
        ("Power law", inputs::power_law(ranks)),
        ("Dense", inputs::dense(ranks)),
    ];
    for (name, traffic) in &graphs {
        let mut lines = String::new();
        for (a, b, bytes) in traffic.entries() {
            writeln!(lines, "{0} {1} {2:.0}\n{1} {0} {2:.0}", a.0, b.0, bytes.ceil())?;
        }
        std::fs::write(folder.join(name), lines)?;
    }
    let run = |before: &[&std::ffi::OsStr], component: &str| -> Result<Vec<[f64; 4]>> {
        let mut command = on_fabric(UNTHROTTLED_MBIT, UNTHROTTLED_MBIT);
        command.env("FABRIC_SLOTS", (ranks / HOSTS).to_string()).env("OMPI_MCA_topo", component);
        command.args(before).args(["mpirun", "-np", &ranks.to_string(), "./reorder"]);
        let printed = output(command.args(graphs.iter().map(|(name, _)| name)), folder)?;
        let figures = |line: &str| {
            let numbers: Vec<f64> = line.split_whitespace().flat_map(str::parse).collect();
            numbers.try_into().ok().with_context(|| format!("reorder printed {line}"))
        };
        printed.lines().map(figures).collect()
    };
    let theirs = run(&[], "treematch,basic")?;
    let command = rankwise()?;
    let ours =
        run(&[command.as_ref(), "exec".as_ref(), "--reorder".as_ref(), "--".as_ref()], "basic")?;
    for (((name, _), [given, _, their_cost, their_time]), [_, plain, cost, time]) in
        graphs.iter().zip(theirs).zip(ours)
    {
        println!(
            "| {name} | {ranks} | {:.3} | {:.3} | {:.0} | {:.0} | {:.0} | {:.2} |",
            their_cost / given,
            cost / given,
            1e3 * plain,
            1e3 * their_time,
            1e3 * time,
            time / their_time
        );
    }
    Ok(())
}
