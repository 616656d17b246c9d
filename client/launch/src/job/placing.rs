//! From a job to a start that is placed, and that a trial has shown to work.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rankwise_api::counted;
use rankwise_proto::v1;

use super::Job;
use crate::allocation::{Allocation, HeldCpus, Width};
use crate::launchers::{Distribution, Pmi, srun};
use crate::node::{cpus, probe};
use crate::plan::{Paths, Plan, Ranks, Step, plan};
use crate::slurm::SlurmJob;
use crate::start::Start;
use crate::survey::Survey;
use crate::{Variables, trial};

const UNBOUND: &str = "the ranks are placed on nodes, and the launcher binds them";

/// What gives a job its placement: the daemon, or the engine in this process.
pub trait Mapper {
    /// Whether it has a machine. If not, it is given one that was made from what the hosts report.
    fn has_machine(&self) -> bool;

    fn set_machine(&mut self, machine: v1::Machine) -> Result<()>;

    /// Whether the machine's cores have hardware threads.
    fn counts_threads(&self) -> bool;

    /// Whether any of the machine's nodes has GPUs.
    fn has_gpus(&self) -> bool;

    /// `request` has the allocation, the number of ranks, the width of a rank and the distribution.
    fn place(&mut self, request: v1::PlaceRequest) -> Result<v1::Placement>;

    /// Tells the user of something that falls short.
    fn warn(&self, warning: &str);
}

pub struct Placed {
    pub start: Start,
    /// Its `cpus` are those that the ranks are bound to, or none if the launcher binds them.
    pub placement: v1::Placement,
}

impl Job {
    /// The ranks get `variables`. On any error the job can still start unplaced, since the program
    /// has not run.
    pub fn place(&self, mapper: &mut dyn Mapper, variables: &Variables) -> Result<Placed> {
        let mut step = self.step()?;
        if let Some(torchrun) = &self.torchrun {
            return self.place_torchrun(torchrun, step, mapper, variables);
        }
        let slurm = self
            .environment
            .is_slurm_job()
            .then(|| SlurmJob::new(&self.environment))
            .transpose()?;
        let survey = match self.survey(&mut step, slurm.as_ref()) {
            // Only the survey shows the launcher's own bindings.
            Err(error) if self.settings.keeps_bindings => return Err(error),
            survey => survey,
        };
        if let Err(error) = &survey {
            step.default_hosts = self.hosts_without_survey(&step, slurm.as_ref(), error)?;
            mapper.warn(&format!("{error:#}; {UNBOUND}"));
        }
        let survey = survey.ok();
        if !mapper.has_machine() {
            mapper.set_machine(survey.as_ref().context("give --machine")?.machine()?)?;
        }
        let mut allocation = self.allocation(&step, slurm.as_ref(), survey.as_ref(), mapper)?;
        if allocation.binds() && !self.settings.keeps_bindings {
            self.add_gpus(&mut allocation, slurm.as_ref(), survey.as_ref(), mapper)?;
        }
        let (mut plan, ranks, placement, compromise) = best_plan(&step, &allocation, mapper)?;
        if plan.is_bound() {
            plan.line.find_program();
        }
        plan.export(&self.environment, variables);

        self.write_files(&step, &plan)?;
        let tried = match &survey {
            Some(survey) => trial::rehearse(&step, &plan, &ranks, survey),
            None if self.settings.dry_run => Ok(()),
            None => trial::try_options(&step, &plan),
        };
        if plan.rank_order.is_some() && (tried.is_err() || self.settings.dry_run) {
            let _ = std::fs::remove_file(&step.paths.rank_order);
        }
        tried.with_context(|| {
            format!("{} did not follow the placement in a trial", step.line.launcher.display())
        })?;
        placement.warnings.iter().chain(&compromise).for_each(|warning| mapper.warn(warning));
        Ok(Placed {
            start: Start::from(&plan),
            placement: v1::Placement { cpus: ranks.cpus, ..placement },
        })
    }

    /// Fails if the user's command lays out the job itself.
    pub(super) fn step(&self) -> Result<Step> {
        let (launcher, line) = self.launch.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        ensure!(
            !line.program.iter().any(|word| word == ":"),
            "the command starts several programs"
        );
        ensure!(
            !line.is_srun() || self.environment.is_slurm_job(),
            "srun has no nodes yet, as this is not in a job script or under salloc"
        );
        if let Some(option) = launcher.layout_option(line) {
            bail!("the launcher's option {option} lays out the job itself");
        }
        let unique = getrandom::u64().map_err(|error| anyhow!("no random bytes: {error}"))?;
        let paths = Paths {
            rankwise: std::env::current_exe()?,
            host_file: self.placed_hosts_file.path(),
            rank_order: std::path::absolute(
                self.settings.shared_folder.join(format!("{unique:016x}.order")),
            )?,
        };
        Ok(Step {
            launcher: *launcher,
            line: line.clone(),
            environment: self.environment.clone(),
            pmi: Pmi::of(line, &self.environment, Pmi::Other),
            default_hosts: Vec::new(),
            this_host: probe::hostname(),
            paths,
        })
    }

    /// Tries the user's own command, and adds to `step` what that shows.
    fn survey(&self, step: &mut Step, slurm: Option<&SlurmJob>) -> Result<Survey> {
        let reports = trial::survey(step).with_context(|| {
            format!("cannot try {} with a probe for the program", step.line.launcher.display())
        })?;
        let listed = slurm.map_or(&self.listed_hosts, |job| &job.hosts);
        let survey = Survey::new(reports, step.line.is_srun(), listed, &step.this_host);
        step.default_hosts = survey.hosts();
        step.pmi = Pmi::of(&step.line, &self.environment, survey.first_report().pmi);
        Ok(survey)
    }

    /// Most of the gain lies between nodes. Where a step fills a Slurm job, that much can be had
    /// from Slurm's variables.
    fn hosts_without_survey(
        &self,
        step: &Step,
        slurm: Option<&SlurmJob>,
        cause: &anyhow::Error,
    ) -> Result<Vec<String>> {
        let traits = step.launcher.traits();
        let hosts = || {
            let ranks = match step.line.value(traits.rank_count) {
                Some(ranks) => ranks.parse().ok()?,
                None => self.environment.number("SLURM_NTASKS")?,
            };
            slurm?.hosts_when_filled(ranks)
        };
        // A launcher that hangs would hang again in the rehearsal.
        let is_slow = cause
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::TimedOut);
        let is_unknown =
            self.settings.strict || is_slow || step.line.option(traits.hosts).is_some();
        if is_unknown { None } else { hosts() }.ok_or_else(|| anyhow!("{cause:#}"))
    }

    fn allocation(
        &self,
        step: &Step,
        slurm: Option<&SlurmJob>,
        survey: Option<&Survey>,
        mapper: &dyn Mapper,
    ) -> Result<Allocation> {
        let cpus_per_task = slurm.and(srun::cpus_per_task(&step.line, &self.environment));
        let width =
            self.settings.cores_per_rank.map(Width::Cores).or(cpus_per_task.map(Width::Cpus));
        let mut allocation =
            Allocation::new(&step.default_hosts, width.unwrap_or(Width::EvenShare));
        if step.line.is_srun()
            && let Some(job) = slurm
        {
            ensure!(
                allocation.host_count() == job.hosts.len() || self.settings.strict,
                "the step takes {} of the job's {}, and steps beside it could wait for nodes that \
                 were fixed (--strict places it all the same)",
                allocation.host_count(),
                counted(job.hosts.len(), "node")
            );
            if let Some(reason) = self.why_slurm_binds(step, job) {
                mapper.warn(&format!("{reason}; {UNBOUND}"));
                return Ok(allocation);
            }
        }
        let Some(survey) = survey else { return Ok(allocation) };
        if self.settings.keeps_bindings {
            allocation = Allocation::new(&step.default_hosts, Width::EvenShare);
            allocation.keep(survey.bindings(self.pairs_cpus_with_more(step))?);
            return Ok(allocation);
        }
        let held = self.held_cpus(slurm, survey, cpus_per_task.is_some(), mapper.counts_threads());
        match held.and_then(|held| allocation.bind_to(held)) {
            Err(error) if !self.settings.strict => mapper.warn(&format!("{error:#}; {UNBOUND}")),
            bound => bound?,
        }
        Ok(allocation)
    }

    /// Why a step would be harmed if rankwise bound its ranks.
    fn why_slurm_binds(&self, step: &Step, job: &SlurmJob) -> Option<String> {
        if let Some(option) = srun::gpu_binding(&step.line, &self.environment) {
            return Some(format!("under {option}, Slurm pairs each task's CPUs and GPUs"));
        }
        let cpus_per_task = srun::cpus_per_task(&step.line, &self.environment);
        let takes_only_its_own = cpus_per_task.is_some() || self.environment.has("SLURM_EXACT");
        let step_cpus = step.default_hosts.len() as u64 * u64::from(cpus_per_task.unwrap_or(1));
        let job_cpus = u64::from(job.task_count())
            * u64::from(self.environment.number("SLURM_CPUS_PER_TASK").unwrap_or(1));
        (takes_only_its_own && step_cpus < job_cpus)
            .then(|| "the step leaves some of the job's CPUs to others".into())
    }

    fn held_cpus(
        &self,
        slurm: Option<&SlurmJob>,
        survey: &Survey,
        has_cpus_per_task: bool,
        counts_threads: bool,
    ) -> Result<BTreeMap<String, HeldCpus>> {
        let nodes = survey.nodes()?;
        let Some(job) = slurm else {
            // The user may have confined this process, as with `taskset`.
            let own_cpus = cpus::affinity()?;
            let this_host = probe::hostname();
            let held = nodes.iter().map(|(&host, &(hostname, node))| {
                let usable = if hostname == this_host { &own_cpus } else { &node.allowed };
                (host.to_owned(), HeldCpus::of_node(node, usable, counts_threads))
            });
            return Ok(held.collect());
        };
        let mut held =
            job.held_cpus(&nodes.iter().map(|(&host, &(_, node))| (host, node)).collect())?;
        // The survey's cgroup was then narrower than the job's, which the placed step will have.
        if !has_cpus_per_task && !self.environment.has("SLURM_EXACT") {
            for (host, cpus) in &mut held {
                cpus.retain(|cpu| nodes[&host[..]].1.allowed.contains(&cpu));
            }
        }
        Ok(held)
    }

    pub(super) fn write_files(&self, step: &Step, plan: &Plan) -> Result<()> {
        self.placed_hosts_file.fill(plan.host_file.as_deref().unwrap_or_default())?;
        let Some(order) = &plan.rank_order else { return Ok(()) };
        let lines: String = order.iter().map(|rank| format!("{rank}\n")).collect();
        let path = &step.paths.rank_order;
        let written = std::fs::create_dir_all(&self.settings.shared_folder)
            .and_then(|()| std::fs::write(path, lines));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The freest placement that the launcher can start, with a warning if that is not the full one.
pub(super) fn best_plan(
    step: &Step,
    allocation: &Allocation,
    mapper: &mut dyn Mapper,
) -> Result<(Plan, Ranks, v1::Placement, Option<String>)> {
    // On one host, every distribution is the same.
    let limit = if allocation.host_count() > 1 { step.limit() } else { None };
    let freest = limit.as_ref().map_or(Distribution::Arbitrary, |limit| limit.distribution);
    let mut reason = limit.map(|limit| limit.reason);
    for distribution in Distribution::ALL.into_iter().filter(|&distribution| distribution >= freest)
    {
        if distribution == Distribution::SortedBlock && !allocation.binds() {
            break;
        }
        let placement = mapper.place(v1::PlaceRequest {
            distribution: distribution.name().into(),
            ..allocation.request()
        })?;
        let placement = allocation.with_own_names(placement)?;
        let ranks = allocation.ranks_of(&placement)?;
        match plan(step, &ranks) {
            Ok(plan) => {
                let compromise =
                    reason.map(|reason| format!("{reason}; {}", distribution.consequence()));
                return Ok((plan, ranks, placement, compromise));
            }
            Err(refusal) => drop(reason.get_or_insert(format!("{refusal:#}"))),
        }
    }
    bail!(reason.expect("a distribution is passed over only for a reason"))
}
