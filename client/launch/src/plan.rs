//! From a launcher's line and a placement to a command, its variables and its files. Nothing here
//! does any I/O.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rankwise_api::launchers::Slots;

use crate::launchers::{Distribution, Launcher, Pmi, Traits};
use crate::line::LaunchLine;
use crate::node::bind;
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
}

impl Ranks {
    pub(crate) fn slots(&self) -> Slots<'_> {
        Slots::new(&self.hosts, &self.cores)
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
        let by_process: Vec<&str> =
            (0..ranks.cpus.len()).map(|own| &ranks.cpus[plan.rank_of(own)][..]).collect();
        plan.variables.extend(
            bind::table(bind::CPUS, &by_process)?
                .into_iter()
                .map(|(name, part)| (name, Some(part))),
        );
        plan.wrapper = bind::wrapper(
            &step.paths.rankwise,
            step.launcher.traits().rank_variable,
            &plan.rank_variables,
        );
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
