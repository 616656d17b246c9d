//! Node selection beside a real Slurm controller's, on seeded fragmented states.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand_mt::Mt;
use rankwise_api::DescribedMachine;
use rankwise_api::hostlist::{self, Hostlist};
use rankwise_topology::{CoreId, Location, Machine};

use crate::daemon::Daemon;

const STATES: u32 = 200;

/// From the nodes of a leaf upwards.
const TREES: [&[u32]; 3] = [&[8, 4, 2], &[32, 8, 4], &[20, 25, 10, 2]];

pub(crate) fn compare(given: Option<&Path>) -> Result<()> {
    println!(
        "| Nodes | Worse | Same | Better | Mean gain | Most gain | Slurm, ms | rankwise, ms | Time \
         over Slurm's | At most |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    let files = given.map_or_else(
        || Ok(TREES.map(tree).to_vec()),
        |path| std::fs::read_to_string(path).map(|file| vec![file]),
    )?;
    for file in files {
        let folder = tempfile::tempdir()?;
        let (machine, _) = DescribedMachine::read(file.as_bytes(), "slurm", "")?;
        let topology = folder.path().join("topology.conf");
        let hosts = machine.cluster().hosts_from(0).collect::<Vec<_>>();
        std::fs::write(&topology, file)?;
        let mut slurm = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/slurm"));
        slurm
            .current_dir(&folder)
            .env("TEST_TOPOLOGY", &topology)
            .env("TEST_NODES", hostlist::write(&hosts));
        let status = slurm
            .arg(std::env::current_exe()?)
            .args(["--beside-slurm", "--topology"])
            .arg(&topology)
            .status()?;
        ensure!(status.success(), "the comparison beside Slurm failed; it needs root");
    }
    Ok(())
}

fn tree(widths: &[u32]) -> String {
    let mut file = String::new();
    let mut count = widths.iter().product::<u32>();
    for (level, width) in widths.iter().enumerate() {
        let below =
            level.checked_sub(1).map_or("Nodes=n".into(), |below| format!("Switches=s{below}x"));
        count /= width;
        file.extend((0..count).map(|at| {
            format!("SwitchName=s{level}x{at} {below}[{}-{}]\n", at * width, (at + 1) * width - 1)
        }));
    }
    file
}

/// A size between 1 and `most`, with each order of magnitude as likely as another.
fn size(random: &mut Mt, most: usize) -> usize {
    (most as f64 + 1.0).powf(f64::from(random.next_u32()) / 2f64.powi(32)) as usize
}

/// Jobs of mixed sizes fill the machine in order, and then a share of them, from a tenth to seven
/// tenths, ends.
fn busy_hosts(hosts: &[String], random: &mut Mt) -> Vec<String> {
    let mut busy = Vec::new();
    let mut rest = hosts;
    let ended = 10 + random.next_u32() % 61;
    let largest = 4 << (random.next_u32() % 5);
    while !rest.is_empty() {
        let (job, later) =
            rest.split_at(size(random, largest.min(hosts.len() / 8 + 1)).min(rest.len()));
        if random.next_u32() % 100 >= ended {
            busy.extend_from_slice(job);
        }
        rest = later;
    }
    busy
}

fn distance_sum(machine: &Machine, hosts: &str, busy: &[String], count: usize) -> Result<f64> {
    let hosts: Vec<String> = Hostlist::parse(hosts)?.hosts().collect();
    ensure!(
        hosts.len() == count && !hosts.iter().any(|host| busy.contains(host)),
        "not {count} free nodes: {hosts:?}"
    );
    let address = |host: &String| {
        Ok(machine.metric().address(Location { node: machine.node_named(host)?, core: CoreId(0) }))
    };
    let addresses = hosts.iter().map(address).collect::<Result<Vec<_>>>()?;
    Ok((0..count)
        .flat_map(|b| (0..b).map(move |a| (a, b)))
        .map(|(a, b)| machine.metric().distance(addresses[a], addresses[b]))
        .sum())
}

/// Both are timed as whole commands, each of which asks its daemon.
pub(crate) fn beside_slurm(topology: &Path) -> Result<()> {
    let daemon = Daemon::start()?;
    let (described, _) = DescribedMachine::read(std::fs::File::open(topology)?, "slurm", "")?;
    let machine = described.cluster().whole()?;
    let hosts = described.cluster().hosts_from(0).collect::<Vec<_>>();
    daemon.ask(&["machine", "put", "site", &topology.to_string_lossy()])?;
    let mut gains = Vec::new();
    let mut times = Vec::new();
    let mut seed = 0;
    while gains.len() < STATES as usize {
        seed += 1;
        let mut random = Mt::new(seed);
        let busy = busy_hosts(&hosts, &mut random);
        if busy.is_empty() || hosts.len() - busy.len() < 4 {
            continue;
        }
        let count = 1 + size(&mut random, (hosts.len() - busy.len()) * 3 / 4);
        let list = hostlist::write(&busy);
        let mut quickest = [f64::INFINITY; 2];
        let mut said = String::new();
        let mut ours = String::new();
        for _ in 0..3 {
            let started = Instant::now();
            let mut sbatch = Command::new("sbatch");
            sbatch.args([
                "--test-only",
                "--exclusive",
                "--wrap=true",
                "-N",
                &count.to_string(),
                "-x",
                &list,
            ]);
            said = String::from_utf8(sbatch.output()?.stderr)?;
            let between = Instant::now();
            ours = daemon.ask(&[
                "select",
                "--machine",
                "site",
                "--count",
                &count.to_string(),
                "--busy",
                &list,
            ])?;
            let taken = [between - started, between.elapsed()];
            quickest = [0, 1].map(|side| quickest[side].min(1e3 * taken[side].as_secs_f64()));
        }
        times.push(quickest);
        let theirs =
            said.split_once("on nodes ").and_then(|(_, rest)| rest.split_whitespace().next());
        let theirs = theirs.with_context(|| format!("sbatch named no nodes: {said}"))?;
        gains.push(
            1.0 - distance_sum(machine, &ours, &busy, count)?
                / distance_sum(machine, theirs, &busy, count)?,
        );
    }
    let [worse, same, better] = [-1.0, 0.0, 1.0].map(|sign| {
        gains.iter().filter(|&&gain| (gain == 0.0 && sign == 0.0) || gain * sign > 0.0).count()
    });
    let mean = 100.0 * gains.iter().sum::<f64>() / gains.len() as f64;
    let most = 100.0 * gains.iter().copied().fold(0.0, f64::max);
    let sorted = |of: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<f64> = times.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        (values[values.len() / 2], values[values.len() - 1])
    };
    let (slurm, _) = sorted(|both| both[0]);
    let (own, _) = sorted(|both| both[1]);
    let (ratio, highest) = sorted(|both| both[1] / both[0]);
    println!(
        "| {} | {worse} | {same} | {better} | {mean:.1}% | {most:.0}% | {slurm:.1} | {own:.1} | \
         {ratio:.2} | {highest:.2} |",
        hosts.len()
    );
    Ok(())
}
