//! What `run` and `compare` share: the options of a job, and its two starts.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rankwise::v1;
use rankwise_api::counted;
use rankwise_launch::{GpuSettings, Job, Placed, Settings, Variables};

use super::machine::{self, Machine};
use super::mapper::{GRACE, RunMapper, RunTraffic};
use crate::connection::{Daemon, duration};
use crate::delivery::{Delivery, Source};
use crate::input;
use crate::on_node::GpuOrderOption;
use crate::output::tell;
use crate::shares::GpuOptions;
use crate::traffic::WhichTraffic;
use crate::with_library::{Port, Reordering};

const TIME_LIMIT: &str = "5s";

#[derive(clap::Args)]
#[command(mut_group("which-traffic", |group| group.required(false)))]
pub(super) struct Launch {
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
    pub(super) traffic: WhichTraffic,
    /// srun, mpirun or mpiexec, with any options of its own, unless COMMAND starts with one
    /// [default: srun in a Slurm job, or else mpirun]
    #[arg(long, value_name = "COMMAND", env = "RANKWISE_LAUNCHER")]
    launcher: Option<String>,
    /// Adjacent cores for each rank's threads [default: from Slurm's --cpus-per-task, or else an
    /// even share of the job's]
    #[arg(long, value_name = "N")]
    cores_per_rank: Option<u32>,
    #[command(flatten)]
    gpus: GpuOptions,
    #[command(flatten)]
    gpu_order: GpuOrderOption,
    /// Where ranks of a given width leave cores of a node unused: spread gives each socket, NUMA
    /// node and cache its part of the ranks, and pack takes the cores that cost least
    #[arg(long, value_parser = ["spread", "pack"], default_value = "spread", ignore_case = true)]
    fill: String,
    /// How much to search [default: default, but fast for --reorder]
    #[arg(long, value_parser = ["fast", "default", "best"], ignore_case = true)]
    effort: Option<String>,
    /// End the search after this long with the best placement so far
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = TIME_LIMIT)]
    pub(super) time_limit: Duration,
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
    pub(super) delivery: Delivery,
    /// Where the program lets MPI reorder a Cartesian or graph communicator, have the mapper do it;
    /// this needs no traffic
    #[arg(long)]
    reorder: bool,
    #[command(flatten)]
    pub(super) port: Port,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    pub(super) line: Vec<OsString>,
}

/// A job with all that it needs to start in the default order.
pub(super) struct Prepared {
    pub(super) job: Job,
    pub(super) rules: Variables,
    pub(super) reordering: Option<Reordering>,
    /// Absent if the job is only to be reordered.
    pub(super) placed: Option<Result<Placed>>,
}

/// How to search where no option says.
pub(crate) fn usual_search() -> v1::PlaceRequest {
    let limit = duration(TIME_LIMIT).expect("it is a duration");
    v1::PlaceRequest { time_limit_seconds: Some(limit.as_secs_f64()), ..Default::default() }
}

impl Launch {
    /// With `strict`, the job must have its rules, and no less than the placement asked for.
    pub(super) fn prepare(
        &mut self,
        daemon: &Daemon,
        strict: bool,
        dry_run: bool,
    ) -> Result<Prepared> {
        let has_traffic = if self.reorder { Ok(()) } else { self.default_to_own_profile() };
        let traffic = RunTraffic::new(&self.traffic);
        let settings = Settings {
            keeps_bindings: false,
            gpus: GpuSettings {
                per_rank: self.gpus.gpus_per_rank,
                ranks_per_gpu: self.gpus.ranks_per_gpu,
                order: self.gpu_order.get(),
                are_expected: rankwise_api::is_of_training(&self.traffic.pattern()),
            },
            launcher: self.launcher.clone().unwrap_or_default(),
            hosts: self.hostfile.as_deref().map(input::hosts).transpose()?,
            cores_per_rank: self.cores_per_rank,
            strict,
            dry_run,
            shared_folder: self.delivery.shared_folder(),
        };
        let job = Job::new(&self.line, settings, || traffic.rank_count())?;
        let machine = match &self.machine_file {
            Some(path) => input::machine(path).map(|machine| Machine::Local(machine.into())),
            None => Machine::named(daemon, self.machine.as_deref()),
        };
        let rules = self.rule_variables(daemon, machine.as_ref().ok(), &job, strict)?;
        let reordering = self.reorder.then(|| {
            let found = machine.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"));
            Reordering::new(found.and_then(Machine::described), self.search())
        });
        let placed = (self.traffic.is_given() || !self.reorder).then(|| {
            has_traffic?;
            let mut mapper = RunMapper {
                search: self.search(),
                grace: GRACE,
                daemon,
                machine: machine?,
                traffic: &traffic,
            };
            job.place(&mut mapper, &rules).inspect(|placed| tell(&summary(&placed.placement)))
        });
        Ok(Prepared { job, rules, reordering, placed })
    }

    fn default_to_own_profile(&mut self) -> Result<()> {
        if !self.traffic.is_given() {
            let name = rankwise_launch::line::program_name(&self.line);
            let unclear = "cannot tell which word is the program; give --traffic";
            self.traffic.set_stored(name.context(unclear)?);
        }
        Ok(())
    }

    pub(super) fn search(&self) -> v1::PlaceRequest {
        v1::PlaceRequest {
            effort: self.effort.clone().unwrap_or_default(),
            fill: self.fill.clone(),
            seed: self.seed,
            time_limit_seconds: Some(self.time_limit.as_secs_f64()),
            ..Default::default()
        }
    }

    /// The stored machine that the job is on, if it is on one.
    pub(super) fn machine_name(&self) -> Option<String> {
        machine::name(self.machine.as_deref()).filter(|_| self.machine_file.is_none())
    }

    /// A machine that has no rules is still asked for them, which drops any that are cached.
    fn rule_variables(
        &self,
        daemon: &Daemon,
        machine: Option<&Machine>,
        job: &Job,
        strict: bool,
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
                ensure!(!strict, error);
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
