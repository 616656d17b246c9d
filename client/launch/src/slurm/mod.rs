//! The Slurm job that this process is in, and the CPUs that it holds.

mod config;
pub mod exports;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rankwise_api::hostlist::{self, Hostlist};
use rankwise_api::{MAX_RANKS, cpu_list, slurm_job};

pub(crate) use self::config::Config;
use crate::allocation::HeldCpus;
use crate::node::report::NodeCpus;
use crate::{Environment, process};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct SlurmJob {
    id: String,
    pub(crate) hosts: Vec<String>,
    /// By host.
    pub(crate) tasks: Vec<u32>,
    /// The number of tasks that the job asked for, if it did.
    asked_tasks: Option<u32>,
    /// How many of a core's hardware threads its tasks may use.
    threads_per_core: usize,
    /// What `scontrol` says of it, once it has been asked.
    details: OnceCell<String>,
}

/// Fails where nothing should be started at all.
pub(crate) fn check_not_repeated(environment: &Environment) -> Result<()> {
    // Under `srun --pty` only the first task has the user's shell.
    let is_repeated = environment.get("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks != "1")
        && !environment.has("SLURM_PTY_PORT");
    ensure!(
        !is_repeated,
        "srun has started this several times; leave srun out, as `rankwise run` calls it"
    );
    Ok(())
}

impl SlurmJob {
    pub(crate) fn new(environment: &Environment) -> Result<Self> {
        ensure!(!environment.has("SLURM_HET_SIZE"), "the job is heterogeneous");
        let get = |name| environment.get(name).with_context(|| format!("{name} is not set"));
        let hosts: Vec<_> = Hostlist::parse(get("SLURM_JOB_NODELIST")?)
            .context("SLURM_JOB_NODELIST")?
            .hosts()
            .collect();
        let tasks =
            slurm_job::counts(get("SLURM_TASKS_PER_NODE")?).context("SLURM_TASKS_PER_NODE")?;
        ensure!(
            tasks.len() == hosts.len(),
            "SLURM_TASKS_PER_NODE is for {} nodes, but the job has {}",
            tasks.len(),
            hosts.len()
        );
        let has_one_thread =
            environment.get("SLURM_HINT").is_some_and(|hint| hint.contains("nomultithread"));
        let threads_per_core = match environment.number("SLURM_THREADS_PER_CORE") {
            Some(threads) => threads as usize,
            None if has_one_thread => 1,
            None => usize::MAX,
        };
        let id = get("SLURM_JOB_ID")?.into();
        Ok(Self {
            id,
            hosts,
            tasks,
            asked_tasks: environment.number("SLURM_NTASKS"),
            threads_per_core,
            details: OnceCell::new(),
        })
    }

    /// As many as it asked for, or else as many as its nodes take.
    pub(crate) fn task_count(&self) -> u32 {
        self.asked_tasks
            .unwrap_or_else(|| self.tasks.iter().fold(0, |sum, &tasks| sum.saturating_add(tasks)))
    }

    /// By rank, the hosts of a step that fills the job. `None` if so many ranks would not.
    pub(crate) fn hosts_when_filled(&self, ranks: u32) -> Option<Vec<String>> {
        self.hosts_with(&self.tasks, Some(ranks))
    }

    /// By rank, the hosts of a step with these ranks on each. `None` if they do not make `ranks`.
    pub(crate) fn hosts_with(&self, counts: &[u32], ranks: Option<u32>) -> Option<Vec<String>> {
        let total: u64 = counts.iter().map(|&count| u64::from(count)).sum();
        let fits = counts.len() == self.hosts.len()
            && !counts.contains(&0)
            && total <= MAX_RANKS as u64
            && ranks.is_none_or(|ranks| u64::from(ranks) == total);
        let on_host =
            |(host, &count): (&String, &u32)| std::iter::repeat_n(host.clone(), count as usize);
        fits.then(|| self.hosts.iter().zip(counts).flat_map(on_host).collect())
    }

    fn details(&self) -> Result<&str> {
        if let Some(details) = self.details.get() {
            return Ok(details);
        }
        let answer = ask(Command::new("scontrol").args(["--details", "show", "job", &self.id]))?;
        Ok(self.details.get_or_init(|| answer))
    }

    /// By host, the numbers of the GPUs that the job holds. A host with none is left out.
    pub(crate) fn held_gpus(&self) -> Result<BTreeMap<String, Vec<u32>>> {
        let mut held = BTreeMap::new();
        for (hosts, gpus) in slurm_job::held_gpus(self.details()?, &self.id) {
            let mut gpus = cpu_list::parse(&gpus)?;
            gpus.sort_unstable();
            held.extend(Hostlist::parse(hosts)?.hosts().map(|host| (host, gpus.clone())));
        }
        Ok(held)
    }

    /// Slurm says which CPUs the job holds in numbers of its own, and only the nodes know the OS's
    /// for them.
    pub(crate) fn held_cpus(
        &self,
        nodes: &BTreeMap<&str, &NodeCpus>,
    ) -> Result<BTreeMap<String, HeldCpus>> {
        let details = self.details()?;
        let mut numbers = HashMap::new();
        for (hosts, cpus) in slurm_job::held_cpus(details, &self.id) {
            numbers.extend(Hostlist::parse(hosts)?.hosts().map(|host| (host, cpus)));
        }
        let mut sinfo = Command::new("sinfo");
        sinfo.args(["--all", "--noheader", "--Node", "--format=%N %z"]);
        sinfo
            .arg(format!("--nodes={}", hostlist::write(&self.hosts)))
            .env_remove("SINFO_PARTITION");
        let shapes = ask(&mut sinfo)?;
        let shapes: HashMap<&str, &str> =
            shapes.lines().filter_map(|line| line.trim().split_once(' ')).collect();

        let mut all = BTreeMap::new();
        for (&host, node) in nodes {
            let held = || {
                in_os_numbers(node, shapes.get(host)?, numbers.get(host)?, self.threads_per_core)
            };
            all.insert(
                host.into(),
                held().with_context(|| format!("Slurm does not give the job's CPUs on {host}"))?,
            );
        }
        Ok(all)
    }
}

/// What a Slurm command prints.
pub(crate) fn ask(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let finished =
        process::run(command, QUERY_TIMEOUT).with_context(|| format!("cannot run {name}"))?;
    ensure!(finished.succeeded, "{name} failed: {}", finished.gist());
    Ok(String::from_utf8_lossy(&finished.output).into_owned())
}

/// `shape` is the node as Slurm has it, `SOCKETS:CORES:THREADS`, which may leave out threads, or
/// count them as cores.
fn in_os_numbers(
    node: &NodeCpus,
    shape: &str,
    slurm_numbers: &str,
    threads_per_core: usize,
) -> Option<HeldCpus> {
    let counts: Vec<usize> =
        shape.trim().split(':').map(|count| count.parse().ok()).collect::<Option<_>>()?;
    let [sockets, cores, threads] = counts[..] else { return None };
    let threads = threads.max(1);
    let is_by_core = sockets * cores <= node.cores.len()
        && node.cores.iter().all(|core| core.cpus.len() >= threads);
    let counted = if is_by_core { threads } else { usize::MAX };
    let real_cores: Vec<Vec<u32>> =
        node.cores.iter().map(|core| core.cpus.iter().take(counted).copied().collect()).collect();
    let order = real_cores.concat();
    let cores =
        if threads > 1 { order.chunks(threads).map(Vec::from).collect() } else { real_cores };

    let numbers = cpu_list::parse(slurm_numbers).ok()?.into_iter().map(|number| number as usize);
    let usable = numbers.filter(|number| number % threads < threads_per_core);
    let usable: Vec<u32> = usable.filter_map(|number| order.get(number)).copied().collect();
    let mut held = HeldCpus { cores, order };
    held.retain(|cpu| usable.contains(&cpu));
    Some(held)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::cpus::Core;

    #[test]
    fn slurm_numbers_follow_its_own_view_of_a_node() {
        let cores =
            [[0, 4], [2, 6], [1, 5], [3, 7]].map(|cpus| Core { cpus: cpus.into(), parts: [0; 3] });
        let node = NodeCpus { cores: cores.into(), allowed: Vec::new() };
        for (shape, numbers, threads, expected) in [
            ("2:2:2", "2-5", 2, "[[2, 6], [1, 5]] of [0, 4, 2, 6, 1, 5, 3, 7]"),
            ("2:2:2", "2-5", 1, "[[2], [1]] of [0, 4, 2, 6, 1, 5, 3, 7]"),
            ("2:2:1", "2-3", 2, "[[1], [3]] of [0, 2, 1, 3]"),
            ("8:1:1", "1-3", 2, "[[4], [2, 6]] of [0, 4, 2, 6, 1, 5, 3, 7]"),
        ] {
            let held = in_os_numbers(&node, shape, numbers, threads).unwrap();
            assert_eq!(format!("{:?} of {:?}", held.cores, held.order), expected);
        }
    }
}
