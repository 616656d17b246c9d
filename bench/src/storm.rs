//! Many jobs that start at once, each through its own `rankwise run`, against one daemon on
//! loopback.
//!
//! No Slurm takes part. Each job has Slurm's variables for nodes of its own, and `true` stands in
//! for srun.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use rand_mt::Mt;

use crate::daemon::Daemon;
use crate::serving::with_rules;

const JOBS: usize = 200;
const RANKS: u32 = 64;
const NODES_PER_JOB: usize = 4;
const MACHINE: &str = r#"{
    "network": {"tree": {"levels": [{"name": "switch", "count": 50, "cost": 40}, {"name": "node", "count": 16, "cost": 20}]}},
    "node": {"levels": [{"name": "socket", "count": 2, "cost": 2}, {"name": "core", "count": 8, "cost": 1}]},
    "rule_set": "site"}"#;

pub(crate) fn measure() -> Result<()> {
    println!(
        "| {JOBS} jobs of | Placed by `place`, which does not retry | Placed by `run` | Slowest \
         `run` | Over one alone |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (owners, users) in [("200 users", JOBS), ("one user", 1)] {
        let (daemon, token) = site()?;
        let (placed_once, _) =
            storm(JOBS, |job| place(&daemon, job, &token, users), "Placed 64 ranks")?;
        // A new daemon, whose limits of rate have seen nothing.
        let (daemon, token) = site()?;
        let start = |job| run(&daemon, job, &token, users);
        let (_, alone) = storm(1, start, "less cost")?;
        let (placed, slowest) = storm(JOBS, start, "less cost")?;
        println!(
            "| {owners} | {placed_once} | {placed} | {slowest:.1} s | {:.0} |",
            slowest / alone
        );
        ensure!(placed == JOBS, "some jobs started unplaced or with no rules");
    }
    Ok(())
}

/// A daemon with its default limits, and its job token.
fn site() -> Result<(Daemon, String)> {
    let daemon = with_rules(&[])?;
    let folder = daemon.folder.path();
    let mut random = Mt::new(1);
    let rows =
        (0..6 * RANKS).map(|edge| format!("{},{},1000\n", edge / 6, random.next_u32() % RANKS));
    std::fs::write(folder.join("traffic.csv"), rows.collect::<String>())?;
    std::fs::write(folder.join("machine.json"), MACHINE)?;
    std::os::unix::fs::symlink("/bin/true", folder.join("srun"))?;
    daemon.ask(&["machine", "put", "cluster", "machine.json"])?;
    daemon.ask(&["traffic", "put", "irregular", "traffic.csv"])?;
    let token = daemon.ask(&["token", "create", "jobs", "--role", "user", "--shared"])?;
    Ok((daemon, token.trim().into()))
}

fn nodes(job: usize) -> String {
    format!("n[{}-{}]", job * NODES_PER_JOB, (job + 1) * NODES_PER_JOB - 1)
}

fn as_user(daemon: &Daemon, job: usize, token: &str, users: usize) -> Result<Command> {
    let mut command = daemon.command()?;
    command.env("RANKWISE_TOKEN", token).env("USER", format!("user{}", job % users));
    Ok(command)
}

fn place(daemon: &Daemon, job: usize, token: &str, users: usize) -> Result<Command> {
    let mut command = as_user(daemon, job, token, users)?;
    command.args([
        "place",
        "--machine",
        "cluster",
        "--traffic",
        "irregular",
        "--nodes",
        &nodes(job),
    ]);
    Ok(command)
}

fn run(daemon: &Daemon, job: usize, token: &str, users: usize) -> Result<Command> {
    let mut command = as_user(daemon, job, token, users)?;
    command.args([
        "run",
        "--traffic",
        "irregular",
        "--cache",
        "cache",
        "--shared",
        "--",
        "./srun",
        "app",
    ]);
    command.env("SLURM_JOB_ID", job.to_string()).env("SLURM_CLUSTER_NAME", "cluster");
    command.env("SLURM_JOB_NODELIST", nodes(job)).env("SLURM_NTASKS", RANKS.to_string());
    command.env(
        "SLURM_TASKS_PER_NODE",
        format!("{}(x{NODES_PER_JOB})", RANKS as usize / NODES_PER_JOB),
    );
    Ok(command)
}

/// How many of the commands say `success` and start with their rules, and the seconds until the
/// last has ended.
fn storm(
    jobs: usize,
    command: impl Fn(usize) -> Result<Command>,
    success: &str,
) -> Result<(usize, f64)> {
    // Each waits in a shell until its input ends, so that all start together.
    let hold = |job| -> Result<Child> {
        let command = command(job)?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#"read -r go; exec "$@""#, "sh"])
            .arg(command.get_program())
            .args(command.get_args());
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        Ok(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?)
    };
    let mut children = (0..jobs).map(hold).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    let mut succeeded = 0;
    for child in children {
        let said = String::from_utf8(child.wait_with_output()?.stderr)?;
        succeeded += usize::from(said.contains(success) && !said.contains("with no rules"));
    }
    Ok((succeeded, started.elapsed().as_secs_f64()))
}
