//! How much later the Slurm hook starts a step of 64 ranks.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::mpi::{build, in_bench, output, rankwise};

const ROUNDS: usize = 7;

pub(crate) fn start_times() -> Result<()> {
    let site = tempfile::tempdir()?;
    let folder = site.path();
    build("start", None, folder)?;
    output(Command::new(rankwise()?).args(["install-hook", "hook"]), folder)?;
    let path = format!("{}:{}", rankwise()?.with_file_name("").display(), std::env::var("PATH")?);
    let mut slurm = Command::new(in_bench("../tests/slurm"));
    slurm.arg(in_bench("programs/starts.sh")).arg(ROUNDS.to_string()).env("PATH", path);
    slurm.envs(
        [("TEST_HOOK", "hook"), ("TMPDIR", "local"), ("XDG_DATA_HOME", "data")]
            .map(|(name, own)| (name, folder.join(own))),
    );
    slurm.envs([
        ("RANKWISE_CONFIG", "/dev/null"),
        ("SLURM_MPI_TYPE", "pmix"),
        ("SLURM_PMIX_FENCE", "ring"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_btl", "self,tcp"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ]);
    let read = |name| std::fs::read_to_string(folder.join(name));
    output(&mut slurm, folder).with_context(|| read("errors").unwrap_or_default())?;
    let stats: serde_json::Value = serde_json::from_str(&read("stats.json")?)?;
    ensure!(stats["launched"]["steps"] == 2.0 * ROUNDS as f64, "not all were placed: {stats:#}");

    println!(
        "| Launcher | State | Until `main`, s | Over no hook | Through `MPI_Init`, s | Over no hook |\n\
         |---|---|--:|--:|--:|--:|"
    );
    let times = read("times")?;
    let lines: Vec<(&str, &str)> = times.lines().filter_map(|line| line.rsplit_once(',')).collect();
    let mut kinds: Vec<&str> =
        lines[..lines.len() / ROUNDS].iter().map(|(kind, _)| *kind).collect();
    kinds.sort_by_key(|kind| !kind.starts_with("srun"));
    for kind in kinds {
        let (launcher, state) = kind.split_once(',').context("a line has no state")?;
        let [main, init] = medians(&lines, kind)?;
        let [plain_main, plain_init] = medians(&lines, &format!("{launcher},No hook"))?;
        println!(
            "| {launcher} | {state} | {main:.2} | {:.2} | {init:.2} | {:.2} |",
            main / plain_main,
            init / plain_init
        );
    }
    Ok(())
}

/// The seconds from the command to the program's two times.
fn medians(lines: &[(&str, &str)], kind: &str) -> Result<[f64; 2]> {
    let mut columns = [Vec::new(), Vec::new()];
    for (_, times) in lines.iter().filter(|(own, _)| *own == kind) {
        let [asked, main, init] = crate::library::numbers(times)?;
        columns[0].push(main - asked);
        columns[1].push(init - asked);
    }
    Ok(columns.map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        seconds[seconds.len() / 2]
    }))
}
