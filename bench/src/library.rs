//! The library in MPI programs: what recording costs, and its reordering beside that of Open MPI's
//! `treematch` component.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::inputs;
use crate::mpi::{build, on_fabric, output, rankwise};

const ROUNDS: usize = 9;
/// Faster than the computer can fill.
const UNTHROTTLED_MBIT: u32 = 10_000;
const HOSTS: u32 = 8;

/// The program itself times calls with and without the library, in turns.
pub(crate) fn overhead() -> Result<()> {
    let programs = tempfile::tempdir()?;
    let folder = programs.path();
    build("ping_pong", None, folder)?;
    println!(
        "| Threads | Plain, ns | Added by recording, ns | Recorded over plain | In the worst run |\n\
         |---|--:|--:|--:|--:|"
    );
    for (level, argument) in [("single", None), ("multiple", Some("threads"))] {
        let round = |_| {
            let mut command = Command::new(rankwise()?);
            command.args(
                "profile -o t.mtx -- mpirun --allow-run-as-root -n 2 --bind-to core".split(' '),
            );
            let [plain, recorded] =
                numbers(&output(command.arg("./ping_pong").args(argument), folder)?)?;
            Ok([1e9 * plain, 1e9 * (recorded - plain), recorded / plain])
        };
        let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let [plain, added, ratios] = [0, 1, 2].map(|column| {
            let mut values: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
            values.sort_by(f64::total_cmp);
            values
        });
        let median = ROUNDS / 2;
        println!(
            "| {level} | {:.0} | {:.0} | {:.2} | {:.2} |",
            plain[median],
            added[median],
            ratios[median],
            ratios[ROUNDS - 1]
        );
    }
    Ok(())
}

pub(crate) fn numbers<const N: usize>(line: &str) -> Result<[f64; N]> {
    let numbers: Vec<f64> = line.split_whitespace().flat_map(str::parse).collect();
    numbers.try_into().ok().with_context(|| format!("the program printed {line}"))
}

/// Across hosts, the `treematch` of Debian's Open MPI 4.1 ends the job, and that of 4.0 crashes.
fn open_mpi_5() -> Result<PathBuf> {
    let prefix = rankwise()?.with_file_name("../mpi/openmpi-5.0");
    prefix
        .canonicalize()
        .context("this part needs Open MPI 5, which bench/run installs with micromamba")
}

pub(crate) fn reordering() -> Result<()> {
    let programs = tempfile::tempdir()?;
    build("reorder", Some(&open_mpi_5()?), programs.path())?;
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
    let run = |before: &[&std::ffi::OsStr]| -> Result<Vec<[f64; 4]>> {
        let mut command = on_fabric(UNTHROTTLED_MBIT, UNTHROTTLED_MBIT);
        command.env("FABRIC_SLOTS", (ranks / HOSTS).to_string());
        // Or treematch would see the two real cores, find them oversubscribed, and do nothing.
        command.envs([("HWLOC_THISSYSTEM", "0"), ("PMIX_MCA_pmix_hwloc_hole_kind", "none")]);
        command.args(before).arg(open_mpi_5()?.join("bin/mpirun"));
        command.args([
            "--mca",
            "pml",
            "ob1",
            "--bind-to",
            "none",
            "-np",
            &ranks.to_string(),
            "./reorder",
        ]);
        let printed = output(command.args(graphs.iter().map(|(name, _)| name)), folder)?;
        printed.lines().map(numbers).collect()
    };
    // Open MPI chooses treematch by default, and rankwise passes it no call to reorder.
    let theirs = run(&[])?;
    let command = rankwise()?;
    let ours = run(&[command.as_ref(), "exec".as_ref(), "--reorder".as_ref(), "--".as_ref()])?;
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
