//! From a launcher's line and a placement to a command, its variables and its files. Nothing here
//! does any I/O.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rankwise_api::binding;
use rankwise_api::launchers::Slots;
use rankwise_proto::v1;

use crate::launchers::{Distribution, Launcher, Pmi, Traits};
use crate::line::LaunchLine;
use crate::node::bind;
use crate::node::devices::GpuOrder;
use crate::{Environment, Variables, slurm};

/// What is known of a launch before it is placed.
#[derive(Clone, Debug)]
pub struct Step {
    pub launcher: Launcher,
    pub line: LaunchLine,
    pub environment: Environment,
    /// Only of srun.
    pub pmi: Pmi,
    /// By rank, its host without rankwise.
    pub default_hosts: Vec<String>,
    /// The name of the host on which the launcher runs.
    pub this_host: String,
    pub paths: Paths,
}

/// Where a plan's command finds what it needs.
#[derive(Clone, Debug)]
pub struct Paths {
    /// This program, on every node.
    pub rankwise: PathBuf,
    /// For [`Plan::host_file`], which only the launcher reads.
    pub host_file: String,
    /// For [`Plan::rank_order`], which every node must see.
    pub rank_order: PathBuf,
}

/// Where the ranks are to run. Each list is by rank.
#[derive(Clone, Debug, Default)]
pub struct Ranks {
    pub hosts: Vec<String>,
    pub cores: Vec<u32>,
    /// Lists of OS CPUs. Empty if the launcher is to bind the ranks.
    pub cpus: Vec<String>,
    /// Empty if the ranks' GPUs stay as they are.
    pub devices: Vec<v1::RankDevices>,
    pub gpu_order: GpuOrder,
}

impl Ranks {
    pub(crate) fn slots(&self) -> Slots<'_> {
        Slots::new(&self.hosts, &self.cores)
    }

    /// By host, the cores that its ranks are placed on, in rising order.
    fn cores_by_host(&self) -> HashMap<&str, Vec<u32>> {
        let mut cores: HashMap<&str, Vec<u32>> = HashMap::new();
        for (host, &core) in self.hosts.iter().zip(&self.cores) {
            cores.entry(host).or_default().push(core);
        }
        cores.values_mut().for_each(|own| own.sort_unstable());
        cores
    }

    /// By rank, its place among the ranks of its host, in the order of their cores.
    pub(crate) fn places(&self) -> Vec<usize> {
        let cores = self.cores_by_host();
        let place =
            |(host, core): (&String, &u32)| cores[&host[..]].partition_point(|own| own < core);
        self.hosts.iter().zip(&self.cores).map(place).collect()
    }

    /// By rank, its core if the ranks on each of `hosts` take the placement's cores there in turn.
    pub(crate) fn cores_in_rank_order(&self, hosts: &[String]) -> Vec<u32> {
        let in_turn = |(host, cores)| (host, Vec::into_iter(cores));
        let mut cores: HashMap<_, _> = self.cores_by_host().into_iter().map(in_turn).collect();
        hosts.iter().filter_map(|host| cores.get_mut(&host[..])?.next()).collect()
    }
}

/// How to start a job. No word of it meets a shell.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) line: LaunchLine,
    /// What stands between the launcher's options and the program.
    pub(crate) wrapper: Vec<OsString>,
    /// The launcher's variables that change. One with no value is removed.
    pub variables: BTreeMap<String, Option<OsString>>,
    /// What the wrapper changes again for the ranks.
    pub(crate) rank_variables: BTreeMap<String, Option<String>>,
    pub host_file: Option<String>,
    /// By the launcher's number of a process, its rank in MPI. Absent if the two are the same.
    pub rank_order: Option<Vec<usize>>,
}

/// Fails, with the reason, if the launcher cannot start the ranks where they are to run.
///
/// The launcher puts each rank on its host, and `rankwise bind` puts it on its CPUs. A launcher's
/// own numbers for cores depend on whether the job is in a cgroup, and the OS's do not.
pub fn plan(step: &Step, ranks: &Ranks) -> Result<Plan> {
    let mut plan = Plan::of(step.line.clone());
    if let Err(refusal) = move_ranks(step, &mut plan, ranks) {
        if ranks.hosts != step.default_hosts {
            return Err(refusal);
        }
        plan = Plan::of(step.line.clone());
    }
    if !ranks.cpus.is_empty() {
        step.unbind(&mut plan);
        plan.bind(step, ranks)?;
    }
    Ok(plan)
}

fn move_ranks(step: &Step, plan: &mut Plan, ranks: &Ranks) -> Result<()> {
    let is_in_blocks = || ranks.slots().in_rank_order().host_numbers().is_sorted();
    match step.limit() {
        Some(limit) if limit.distribution == Distribution::SortedBlock || !is_in_blocks() => {
            bail!(limit.reason)
        }
        _ => step.set_hosts(plan, ranks),
    }
}

impl Plan {
    /// The line as it is.
    pub(crate) fn of(line: LaunchLine) -> Self {
        Self {
            line,
            wrapper: Vec::new(),
            variables: BTreeMap::new(),
            rank_variables: BTreeMap::new(),
            host_file: None,
            rank_order: None,
        }
    }

    pub fn command(&self) -> Vec<OsString> {
        let program = [&self.wrapper[..], &self.line.program].concat();
        LaunchLine { program, ..self.line.clone() }.words()
    }

    /// The rank in MPI of the launcher's process with this number.
    pub(crate) fn rank_of(&self, process: usize) -> usize {
        self.rank_order.as_ref().map_or(process, |order| order[process])
    }

    /// Puts `rankwise bind` before the program.
    pub(crate) fn bind(&mut self, step: &Step, ranks: &Ranks) -> Result<()> {
        let entry = |process: usize| {
            let rank = self.rank_of(process);
            binding::write(ranks.cpus.get(rank).map_or("", String::as_str), ranks.devices.get(rank))
        };
        let entries: Vec<String> = (0..ranks.hosts.len()).map(entry).collect();
        for (name, part) in bind::table(bind::CPUS, &entries)? {
            self.set(&name, part);
        }
        let rank_variable = step.launcher.traits().rank_variable;
        self.wrapper = bind::wrapper(
            &step.paths.rankwise,
            rank_variable,
            ranks.gpu_order,
            &self.rank_variables,
        );
        Ok(())
    }

    pub(crate) fn is_bound(&self) -> bool {
        !self.wrapper.is_empty()
    }

    /// The same launch of another program, which leaves no trace but its output.
    pub(crate) fn trial(&self, launcher: Launcher, program: Vec<OsString>) -> Self {
        let traits = launcher.traits();
        let mut trial = self.clone();
        trial.line.program = program;
        trial.line.remove_timer();
        trial.line.remove(traits.side_effects);
        traits.side_effect_variables.split_whitespace().for_each(|name| trial.unset(name));
        if trial.line.is_srun() {
            trial.line.add(&["--job-name=rankwise"]);
        }
        trial
    }

    /// Adds variables for the ranks, and sees to it that srun's `--export` holds back none of the
    /// plan's.
    pub fn export(&mut self, environment: &Environment, variables: &Variables) {
        variables.iter().for_each(|(name, value)| self.set(name, value));
        let on_line = if self.line.is_srun() { self.line.value("export") } else { None };
        let names =
            self.variables.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| &name[..]);
        match slurm::exports::widened(on_line.or(environment.get(slurm::exports::VARIABLE)), names)
        {
            Some(list) if on_line.is_some() => self.line.add(&[&format!("--export={list}")]),
            Some(list) => self.set(slurm::exports::VARIABLE, list),
            None => {}
        }
    }

    /// Puts a host file in the place of the options that chose the hosts.
    pub(crate) fn replace_hosts(&mut self, traits: &Traits, host_file: String, ranks: &Ranks) {
        self.host_file = Some(host_file);
        self.line.remove(traits.hosts);
        if self.line.option(traits.rank_count).is_none() {
            self.line.add(&["-n", &ranks.hosts.len().to_string()]);
        }
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), Some(value.into()));
    }

    pub(crate) fn unset(&mut self, name: &str) {
        self.variables.insert(name.into(), None);
    }

    /// Changes a variable for the launcher, but not for the ranks.
    pub(crate) fn change_for_launcher(
        &mut self,
        environment: &Environment,
        name: &str,
        value: Option<String>,
    ) {
        self.variables.insert(name.into(), value.map(Into::into));
        self.rank_variables.entry(name.into()).or_insert(environment.get(name).map(String::from));
    }
}
