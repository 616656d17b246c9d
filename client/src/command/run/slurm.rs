//! The Slurm job that this process is in, and the CPUs that it holds.

use std::collections::HashMap;
use std::env::var;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rankwise::v1;
use rankwise_api::hostlist::{self, Hostlist};
use rankwise_api::{cpu_list, launchers, slurm_job};

use super::node_cpus::NodeCpus;
use super::start::{SRUN_BY_HOST_FILE, SRUN_UNBOUND, Unnamed};
use crate::process;
use crate::shares::{Share, grouped};

const QUERY_PATIENCE: Duration = Duration::from_secs(5);
const STEP_PATIENCE: Duration = Duration::from_secs(20);

/// What the job's own steps are to have, and one task on each node must not.
const STEP_VARIABLES: [&str; 11] = [
    "SLURM_EXACT",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SLURM_EXPORT_ENV",
];

pub(super) struct SlurmJob {
    id: String,
    hosts: Vec<String>,
    /// By host.
    tasks: Vec<u32>,
    pub(super) cpus_per_task: Option<u32>,
}

/// Fails where nothing should be started at all.
pub(super) fn check_place() -> Result<()> {
    ensure!(var("SLURM_JOB_ID").is_ok(), "SLURM_JOB_ID is not set; use this in a job script or under salloc");
    // Under `srun --pty` only the first task has the user's shell.
    let is_repeated = var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1") && var("SLURM_PTY_PORT").is_err();
    ensure!(!is_repeated, "srun has started this several times; leave srun out, as `rankwise run` calls it");
    Ok(())
}

impl SlurmJob {
    /// `asked` is the number of ranks that the command gives. With none there or in the job, a command that
    /// `is_plain_srun` starts one on each node, and any other as many as the nodes take.
    pub(super) fn from_environment(asked: Option<&str>, is_plain_srun: bool) -> Result<Self> {
        ensure!(var("SLURM_HET_SIZE").is_err(), "the job is heterogeneous");
        let get = |name| var(name).ok().with_context(|| format!("{name} is not set"));
        let mut hosts: Vec<String> =
            Hostlist::parse(&get("SLURM_JOB_NODELIST")?).context("SLURM_JOB_NODELIST")?.hosts().collect();
        let mut tasks = slurm_job::counts(&get("SLURM_TASKS_PER_NODE")?).context("SLURM_TASKS_PER_NODE")?;
        ensure!(
            tasks.len() == hosts.len(),
            "SLURM_TASKS_PER_NODE is for {} nodes, but the job has {}",
            tasks.len(),
            hosts.len()
        );
        let most: u64 = tasks.iter().map(|&own| u64::from(own)).sum();
        let ranks = match asked.map(String::from).or(var("SLURM_NTASKS").ok()) {
            Some(ranks) => ranks
                .parse()
                .ok()
                .filter(|ranks| (1..=most).contains(ranks))
                .with_context(|| format!("{ranks:?} ranks are to start, but the job has {most} tasks"))?,
            None if is_plain_srun && var("SLURM_NTASKS_PER_NODE").is_err() => hosts.len() as u64,
            None => most,
        };
        // As srun does: one rank on each node, and the rest from the first node on.
        hosts.truncate(ranks as usize);
        tasks.truncate(hosts.len());
        let mut left = ranks - hosts.len() as u64;
        for own in &mut tasks {
            *own = 1 + left.min(u64::from(own.saturating_sub(1))) as u32;
            left -= u64::from(*own) - 1;
        }
        let cpus_per_task = var("SLURM_CPUS_PER_TASK").ok().and_then(|cpus| cpus.parse().ok());
        Ok(Self { id: get("SLURM_JOB_ID")?, hosts, tasks, cpus_per_task })
    }

    pub(super) fn tasks(&self) -> &[u32] {
        &self.tasks
    }

    pub(super) fn ranks(&self) -> u32 {
        self.tasks.iter().fold(0, |sum, &tasks| sum.saturating_add(tasks))
    }

    /// Without their CPUs.
    pub(super) fn bare_shares(&self) -> Vec<v1::HostShare> {
        let share =
            |(host, &tasks): (&String, &u32)| (host.clone(), Share { tasks: Some(tasks), ..Default::default() });
        grouped(self.hosts.iter().zip(&self.tasks).map(share))
    }

    /// Slurm says which CPUs the job holds in numbers of its own, and only the nodes know the OS's for them.
    pub(super) fn shares(&self) -> Result<Vec<v1::HostShare>> {
        let details = ask(Command::new("scontrol").args(["--details", "show", "job", &self.id]), QUERY_PATIENCE)?;
        let mut held = HashMap::new();
        for (hosts, cpus) in slurm_job::held_cpus(&details, &self.id) {
            held.extend(Hostlist::parse(hosts)?.hosts().map(|host| (host, cpus)));
        }
        let mut sinfo = Command::new("sinfo");
        sinfo
            .args(["--all", "--noheader", "--Node", "--format=%N %z"])
            .arg(format!("--nodes={}", hostlist::write(&self.hosts)));
        let shapes = ask(sinfo.env_remove("SINFO_PARTITION"), QUERY_PATIENCE)?;
        let shapes: HashMap<&str, &str> = shapes.lines().filter_map(|line| line.trim().split_once(' ')).collect();
        let reports = self.probe()?;
        let reports: HashMap<&str, NodeCpus> = reports.lines().filter_map(NodeCpus::read).collect();

        let is_single = var("SLURM_HINT").is_ok_and(|hint| hint.contains("nomultithread"));
        let wanted = var("SLURM_THREADS_PER_CORE").ok().and_then(|threads| threads.parse().ok());
        let wanted = wanted.unwrap_or(if is_single { 1 } else { usize::MAX });
        let share = |(host, &tasks): (&String, &u32)| {
            let report = reports.get(&host[..]).with_context(|| format!("{host} did not report its CPUs"))?;
            let order = shapes.get(&host[..]).and_then(|shape| slurm_order(report, shape));
            let ((order, threads), held) =
                order.zip(held.get(host)).with_context(|| format!("Slurm does not give the job's CPUs on {host}"))?;
            let mut cpus: Vec<u32> = cpu_list::parse(held)?
                .iter()
                .filter(|&&id| id as usize % threads < wanted)
                .filter_map(|&id| order.get(id as usize))
                .copied()
                .collect();
            cpus.retain(|cpu| report.allowed.binary_search(cpu).is_ok());
            cpus.sort_unstable();
            let [cpus, cpu_order] = [cpus, order].map(|list| Some(cpu_list::write(&list)));
            Ok((host.clone(), Share { cpus, cores: None, tasks: Some(tasks), cpu_order }))
        };
        Ok(grouped(self.hosts.iter().zip(&self.tasks).map(share).collect::<Result<Vec<_>>>()?))
    }

    /// One task on each node, started as the ranks will be. So it also shows that this program is there to bind them.
    fn probe(&self) -> Result<String> {
        let (hosts, mut srun) = (Unnamed::new(&launchers::host_file(&self.hosts))?, Command::new("srun"));
        srun.args(SRUN_UNBOUND).args([
            SRUN_BY_HOST_FILE,
            "--overlap",
            "--mpi=none",
            "--job-name=rankwise",
            "--input=none",
        ]);
        srun.arg(format!("--ntasks={}", self.hosts.len())).arg(std::env::current_exe()?).arg("probe");
        STEP_VARIABLES.iter().fold(&mut srun, Command::env_remove);
        ask(srun.env("SLURM_HOSTFILE", hosts.path()), STEP_PATIENCE).context("cannot ask the nodes for their CPUs")
    }
}

fn ask(command: &mut Command, patience: Duration) -> Result<String> {
    let name = command.get_program().display().to_string();
    let finished = process::run(command, patience).with_context(|| format!("cannot run {name}"))?;
    ensure!(finished.succeeded, "{name} failed: {}", finished.gist());
    Ok(String::from_utf8_lossy(&finished.output).into_owned())
}

/// The OS CPU for each of Slurm's numbers, and its threads to a core. `shape` is the node as Slurm has it,
/// `SOCKETS:CORES:THREADS`, which may leave out threads, or count them as cores.
fn slurm_order(node: &NodeCpus, shape: &str) -> Option<(Vec<u32>, usize)> {
    let [sockets, cores, threads] =
        shape.trim().split(':').map(|count| count.parse().ok()).collect::<Option<Vec<usize>>>()?[..]
    else {
        return None;
    };
    let is_by_core = sockets * cores <= node.cores.len() && node.cores.iter().all(|core| core.len() >= threads);
    Some((
        node.cores.iter().flat_map(|core| &core[..if is_by_core { threads } else { core.len() }]).copied().collect(),
        threads.max(1),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_of_no_cpus_or_too_many_is_none() {
        for lists in ["0-7 ,", "0-7 0::1", ", 0:1", "0 0-200000:0-200000"] {
            assert_eq!(NodeCpus::read(&format!("rankwise-cpus n1 {lists}")), None, "{lists}");
        }
    }

    #[test]
    fn slurm_numbers_follow_its_own_view_of_a_node() {
        let (_, node) = NodeCpus::read("3: rankwise-cpus n1 0-7 0,4:2,6:1,5:3,7").unwrap();
        assert_eq!(slurm_order(&node, "2:2:2").unwrap().0, [0, 4, 2, 6, 1, 5, 3, 7]);
        assert_eq!(slurm_order(&node, "2:2:1").unwrap().0, [0, 2, 1, 3]);
        assert_eq!(slurm_order(&node, "8:1:1").unwrap().0, [0, 4, 2, 6, 1, 5, 3, 7]);
    }
}
