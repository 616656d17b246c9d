//! `run`: starts a job's program with each rank where it was placed, or with a warning in the
//! default order.

mod mapper;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::counted;
use rankwise_launch::{Environment, Job, Placed, Settings, Start, Variables, process};
use serde_json::json;

use self::mapper::{Machine, RunMapper, RunTraffic};
use crate::connection::{Daemon, duration};
use crate::delivery::{Delivery, Source};
use crate::environment::variable;
use crate::input;
use crate::output::{self, tell};
use crate::traffic::WhichTraffic;

/// Place a job's ranks, fetch the machine's rules, and start the program
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise run --traffic myapp -- ./myapp input.txt
  rankwise run --pattern stencil:8x8x4 --launcher mpirun -- ./myapp
  rankwise run --traffic myapp --dry-run -- srun --mpi=pmix ./myapp
  rankwise run --traffic myapp.mtx --hostfile hosts -- mpirun ./myapp

The job runs on the nodes of a Slurm or PBS job, on those of --hostfile, or else on this computer.
If the daemon is down, slow or refuses, the job starts in the default order.")]
pub(crate) struct Run {
    /// A machine stored in the daemon [default: the name of the Slurm cluster, or else the hosts as
    /// they are found]
    #[arg(long, value_name = "NAME", env = "RANKWISE_MACHINE")]
    machine: Option<String>,
    /// A machine file; the placement is then made here, with no daemon
    #[arg(long, value_name = "FILE")]
    machine_file: Option<PathBuf>,
    /// Run on these hosts: a file with lines such as 'cn01 slots=4'
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,
    #[command(flatten)]
    traffic: WhichTraffic,
    /// srun, mpirun or mpiexec, with any options of its own, unless COMMAND starts with one
    /// [default: srun in a Slurm job, or else mpirun]
    #[arg(long, value_name = "COMMAND", env = "RANKWISE_LAUNCHER")]
    launcher: Option<String>,
    /// Adjacent cores for each rank's threads [default: from Slurm's --cpus-per-task, or else an
    /// even share of the job's]
    #[arg(long, value_name = "N")]
    cores_per_rank: Option<u32>,
    /// Where ranks of a given width leave cores of a node unused: spread gives each socket, NUMA
    /// node and cache its part of the ranks, and pack takes the cores that cost least
    #[arg(long, value_parser = ["spread", "pack"], default_value = "spread", ignore_case = true)]
    fill: String,
    /// How much to search
    #[arg(
        long,
        value_parser = ["fast", "default", "best"],
        default_value = "default",
        ignore_case = true
    )]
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
        let traffic = RunTraffic::new(&self.traffic);
        let job = Job::new(&self.line, self.settings()?, || traffic.rank_count())?;
        let machine = self.find_machine(daemon);
        let rules = self.rule_variables(daemon, machine.as_ref().ok(), &job)?;
        let placed = machine.and_then(|machine| {
            job.place(&mut RunMapper { options: &self, daemon, machine, traffic: &traffic }, &rules)
        });
        let Placed { start, placement } = match placed {
            Ok(placed) => {
                tell(&summary(&placed.placement));
                placed
            }
            Err(error) if self.strict => return Err(error),
            Err(error) => {
                tell(&format!("warning: {error:#}; starting the job in the default order"));
                Placed { start: job.unplaced(&rules), placement: v1::Placement::default() }
            }
        };
        if self.dry_run {
            return describe(&start, &placement, json).map(|()| ExitCode::SUCCESS);
        }
        Ok(process::replace(&mut start.to_command()))
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            launcher: self.launcher.clone().unwrap_or_default(),
            hosts: self.hostfile.as_deref().map(input::hosts).transpose()?,
            cores_per_rank: self.cores_per_rank,
            strict: self.strict,
            dry_run: self.dry_run,
            shared_folder: self.delivery.cache_folder().unwrap_or_else(|| ".".into()),
        })
    }

    /// The stored machine that the job is on, if it is on one.
    fn machine_name(&self) -> Option<String> {
        if self.machine_file.is_some() {
            return None;
        }
        match &self.machine {
            Some(name) if !name.is_empty() => Some(name.clone()),
            _ if Environment::current().is_slurm_job() => variable("SLURM_CLUSTER_NAME"),
            _ => None,
        }
    }

    fn find_machine(&self, daemon: &Daemon) -> Result<Machine> {
        match (&self.machine_file, self.machine_name()) {
            (Some(path), _) => Ok(Machine::Local(input::machine(path)?.into())),
            (None, Some(name)) => {
                Machine::fetch(daemon, &name, variable("SLURM_JOB_PARTITION").as_deref())
            }
            (None, None) => Ok(Machine::Unknown),
        }
    }

    /// A machine that has no rules is still asked for them, which drops any that are cached.
    fn rule_variables(
        &self,
        daemon: &Daemon,
        machine: Option<&Machine>,
        job: &Job,
    ) -> Result<Variables> {
        if self.no_rules {
            return Ok(Vec::new());
        }
        let source =
            self.rules.clone().map(Source::RuleSet).or(self.machine_name().map(Source::Machine));
        let Some(source) = source else { return Ok(Vec::new()) };
        // With the daemon away, only the cache knows whether there are rules.
        let expects_rules = self.rules.is_some() || machine.is_none_or(Machine::has_rules);
        match self.delivery.variables(daemon, &source, &job.outline(), job.launcher()) {
            Ok(variables) => return Ok(variables),
            Err(error) if expects_rules => {
                ensure!(!self.strict, error);
                tell(&format!("warning: {error:#}; starting the job with no rules"));
            }
            Err(_) => {}
        }
        Ok(Vec::new())
    }
}

fn summary(placement: &v1::Placement) -> String {
    let ranks = counted(placement.hosts.len(), "rank");
    let nodes = counted(placement.node_count as usize, "node");
    if let Some(exchange) = &placement.exchange {
        let [own, default] =
            [exchange.seconds, exchange.default_seconds].map(rankwise_report::seconds);
        return format!(
            "rankwise: {ranks} on {nodes}; a model predicts {own} for the exchange, and {default} in \
             the default order"
        );
    }
    let saving = if placement.default_cost > 0.0 {
        100.0 * (1.0 - placement.cost / placement.default_cost)
    } else {
        0.0
    };
    let less = if saving < 0.0 { "more" } else { "less" };
    format!(
        "rankwise: {ranks} on {nodes}, at {:.1}% {less} cost than the default order",
        saving.abs()
    )
}

fn describe(start: &Start, placement: &v1::Placement, as_json: bool) -> Result<()> {
    let v1::Placement { hosts, cores, cpus, .. } = placement;
    let command: Vec<_> = start.command.iter().map(|word| word.to_string_lossy()).collect();
    let mut set = Variables::new();
    let mut unset = Vec::new();
    for (name, value) in &start.variables {
        match value {
            Some(value) => set.push((name.clone(), value.clone())),
            None if std::env::var_os(name).is_some() => unset.push(name),
            None => {}
        }
    }
    if as_json {
        let variables = output::variable_map(&set);
        let all = json!({
            "command": command, "variables": variables, "unset": unset,
            "hosts": hosts, "cores": cores, "cpus": cpus,
        });
        return output::write(None, |out| output::json(&all, out));
    }
    let mut text: String = unset.iter().map(|name| format!("unset {name}\n")).collect();
    text += &output::assignments(&set)?;
    text += &(shlex::try_join(command.iter().map(AsRef::as_ref))? + "\n");
    if !hosts.is_empty() {
        let row = |rank: usize| {
            let cpus = cpus.get(rank).map_or("-".into(), String::clone);
            [rank.to_string(), hosts[rank].clone(), cores[rank].to_string(), cpus]
        };
        let table =
            output::headed_table(["RANK", "HOST", "CORE", "CPUS"], (0..hosts.len()).map(row));
        text += &format!("\nThe ranks would run here:\n{table}\n");
    }
    output::write(None, |out| out.write_all(text.as_bytes()))
}
