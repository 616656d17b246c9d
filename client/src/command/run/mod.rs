//! `run`: starts a Slurm job's program with each rank where it was placed, or with a warning in the default order.

pub(crate) mod bind;
mod node_cpus;
pub(crate) mod probe;
mod slurm;
mod start;

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rankwise::v1;
use rankwise_api::counted;
use serde_json::json;

use self::slurm::SlurmJob;
use self::start::Start;
use crate::connection::{Daemon, duration};
use crate::delivery::{Delivery, Source};
use crate::launch_line::{Found, LaunchLine};
use crate::launcher::Launch;
use crate::output::{self, tell};
use crate::process;
use crate::traffic::WhichTraffic;

/// For the first, small call, which shows whether the daemon is there.
const PATIENCE: Duration = Duration::from_secs(2);
/// For a placement, beyond its time limit.
const GRACE: Duration = Duration::from_secs(5);

/// Inside a Slurm job: place the ranks, fetch the machine's rules, and start the program
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise run --traffic myapp -- ./myapp input.txt
  rankwise run --pattern stencil:8x8x4 --launcher mpirun -- ./myapp
  rankwise run --traffic myapp --dry-run -- srun --mpi=pmix ./myapp

If the daemon is down, slow or refuses, the job starts in the default order.")]
pub(crate) struct Run {
    /// A machine stored in the daemon [default: the name of the Slurm cluster]
    #[arg(long, value_name = "NAME", env = "RANKWISE_MACHINE")]
    machine: Option<String>,
    #[command(flatten)]
    traffic: WhichTraffic,
    /// srun, mpirun or mpiexec, with any options of its own, unless COMMAND starts with one
    #[arg(long, value_name = "COMMAND", env = "RANKWISE_LAUNCHER", default_value = "srun")]
    launcher: String,
    /// Adjacent cores for each rank's threads [default: from Slurm's --cpus-per-task]
    #[arg(long, value_name = "N")]
    cores_per_rank: Option<u32>,
    /// How much to search
    #[arg(long, value_parser = ["fast", "default", "best"], default_value = "default", ignore_case = true)]
    effort: String,
    /// End the search after this long with the best placement so far
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "5s")]
    time_limit: Duration,
    /// The same job and seed give the same placement
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A stored rule set [default: the machine's]
    #[arg(long, value_name = "NAME")]
    rules: Option<String>,
    /// Use no rule set
    #[arg(long, conflicts_with = "rules")]
    no_rules: bool,
    #[command(flatten)]
    delivery: Delivery,
    /// Fail, and not start the job, if it cannot have its placement and rules
    #[arg(long)]
    strict: bool,
    /// Print the placement and the command, without starting the program
    #[arg(long)]
    dry_run: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Run {
    /// Becomes the launcher, which so gets every signal and gives its own status.
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        slurm::check_place()?;
        let (line, is_given) = match LaunchLine::find(&self.line) {
            Found::Line(line) => (Some(line), true),
            Found::NoLauncher => (Some(self.usual_line()?), false),
            Found::Unclear => (None, true),
        };
        let name = [self.machine.clone(), std::env::var("SLURM_CLUSTER_NAME").ok()]
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty());
        let name = name.context("give --machine, as SLURM_CLUSTER_NAME is not set")?;
        let machine = daemon.read_within(PATIENCE, async |client| client.get_machine(&name).await);
        // With the daemon away, only the cache knows whether there are rules.
        let lacks_rules =
            machine.as_ref().is_ok_and(|found| found.machine.as_ref().is_none_or(|own| own.rule_set.is_none()));

        let job =
            line.as_ref().context("cannot tell the launcher's options from the program; give them with --launcher");
        let job = job.and_then(|line| {
            let job = SlurmJob::from_environment(line.ranks(), is_given && line.is_srun())?;
            line.check(&job).map(|()| (line, job))
        });
        let ranks = job.as_ref().ok().map(|(_, job)| job.ranks());
        let (mut start, placement) = match job.and_then(|(line, job)| self.place(daemon, &machine?, &job, line)) {
            Ok(placed) => placed,
            Err(error) if self.strict => return Err(error),
            Err(error) => {
                tell(&format!("warning: {error:#}; starting the job in the default order"));
                (
                    line.as_ref().map_or_else(|| Start::as_given(&self.line), |line| line.in_default_order(ranks)),
                    v1::Placement::default(),
                )
            }
        };
        let launch = Launch::new(line.as_ref().map_or(&self.line[..], |line| std::slice::from_ref(&line.launcher)));
        start.variables.extend(self.rule_variables(daemon, name, lacks_rules, &launch)?);
        start.export(line.as_ref());
        if self.dry_run {
            return describe(&start, &placement, json).map(|()| ExitCode::SUCCESS);
        }
        let mut launcher = Command::new(&start.line[0]);
        if !placement.cpus.is_empty() {
            launcher.env_remove("SLURM_EXACT");
        }
        Ok(process::replace(launcher.args(&start.line[1..]).envs(start.variables)))
    }

    /// A machine that `lacks_rules` is still asked for them, which drops any that are cached.
    fn rule_variables(
        &self,
        daemon: &Daemon,
        machine: String,
        lacks_rules: bool,
        launch: &Launch,
    ) -> Result<Vec<(String, OsString)>> {
        let source = self.rules.clone().map_or(Source::Machine(machine), Source::RuleSet);
        match (!self.no_rules).then(|| self.delivery.variables(daemon, &source, launch)) {
            Some(Ok(variables)) => return Ok(variables),
            Some(Err(error)) if !lacks_rules || self.rules.is_some() => {
                ensure!(!self.strict, error);
                tell(&format!("warning: {error:#}; starting the job with no rules"));
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    fn usual_line(&self) -> Result<LaunchLine> {
        let words = shlex::split(if self.launcher.trim().is_empty() { "srun" } else { &self.launcher });
        let line = words.and_then(|words| LaunchLine::joined(&words, &self.line));
        line.with_context(|| {
            format!("--launcher is {:?}; it must be srun, mpirun or mpiexec, with any options", self.launcher)
        })
    }

    fn place(
        &self,
        daemon: &Daemon,
        machine: &v1::StoredMachine,
        job: &SlurmJob,
        launcher: &LaunchLine,
    ) -> Result<(Start, v1::Placement)> {
        let (ranks, library) = (job.ranks(), launcher.library()?);
        // Most of the gain lies between nodes, and that much is safe without knowing the CPUs.
        let (allocation, binds) = match job.shares() {
            Err(error) if !self.strict => {
                tell(&format!("warning: {error:#}; the ranks are placed on nodes, and the launcher binds them"));
                (job.bare_shares(), false)
            }
            shares => (shares?, true),
        };
        let (traffic_name, traffic) = self.traffic.for_daemon()?;
        let request = v1::PlaceRequest {
            machine: if machine.version > 0 {
                format!("{}@{}", machine.name, machine.version)
            } else {
                machine.name.clone()
            },
            traffic_name,
            traffic,
            pattern: self.traffic.pattern(),
            allocation,
            cores_per_rank: self.cores_per_rank,
            cpus_per_rank: launcher.cpus_per_task().or(job.cpus_per_task).filter(|_| self.cores_per_rank.is_none()),
            effort: self.effort.clone(),
            seed: self.seed,
            time_limit_seconds: Some(self.time_limit.as_secs_f64()),
            ..Default::default()
        };
        // Slurm counts a core's threads as CPUs, and so may give a node more tasks than it has cores.
        let may_share = self.cores_per_rank.is_none() && machine.node_types.iter().any(|kind| kind.cpus > kind.cores);
        let by_thread = may_share.then(|| v1::PlaceRequest { by_thread: true, ..request.clone() });
        let placed = daemon.read_within(self.time_limit.saturating_add(GRACE), async |client| {
            match (client.place(request).await, by_thread) {
                (Err(error), Some(again)) if error.kind() == rankwise::ErrorKind::Invalid => {
                    client.place(again).await.or(Err(error))
                }
                (placed, _) => placed,
            }
        });
        let mut placement = placed.map_err(|error| self.traffic.explain(error))?;
        placement.cpus.retain(|_| binds);
        let placed = placement.hosts.len();
        ensure!(
            placed == ranks as usize,
            "the traffic has {}, but the job has {}",
            counted(placed, "rank"),
            counted(ranks as usize, "task")
        );
        output::warn(&placement.warnings);
        let start = launcher.placed(library, &placement, self.strict)?;
        let saving =
            if placement.default_cost > 0.0 { 100.0 * (1.0 - placement.cost / placement.default_cost) } else { 0.0 };
        let nodes = counted(placement.node_count as usize, "node");
        tell(&format!(
            "rankwise: {} on {nodes}, at {saving:.1}% less cost than the default order",
            counted(placed, "rank")
        ));
        Ok((start, placement))
    }
}

fn describe(start: &Start, placement: &v1::Placement, as_json: bool) -> Result<()> {
    let v1::Placement { hosts, cores, cpus, .. } = placement;
    let line: Vec<_> = start.line.iter().map(|word| word.to_string_lossy()).collect();
    if as_json {
        let all = json!({"command": line, "variables": output::variable_map(&start.variables), "hosts": hosts, "cores": cores, "cpus": cpus});
        return output::write(None, |out| output::json(&all, out));
    }
    let mut text = output::assignments(&start.variables)? + &shlex::try_join(line.iter().map(AsRef::as_ref))? + "\n";
    if let Some(file) = &start.hosts {
        let row = |rank: usize| {
            [
                rank.to_string(),
                hosts[rank].clone(),
                cores[rank].to_string(),
                cpus.get(rank).map_or("-".into(), String::clone),
            ]
        };
        let table = output::headed_table(["RANK", "HOST", "CORE", "CPUS"], (0..hosts.len()).map(row));
        text += &format!("\n{} would give the launcher these hosts:\n{table}\n", file.path());
    }
    output::write(None, |out| out.write_all(text.as_bytes()))
}
