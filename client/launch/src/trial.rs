//! Runs a plan with the probe in place of the program.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rankwise_api::cpu_list;

use crate::launchers::Launcher;
use crate::node::devices::GpuOrder;
use crate::node::report::Report;
use crate::node::{preload, probe};
use crate::plan::{Plan, Ranks, Step};
use crate::process;
use crate::start::Start;
use crate::survey::Survey;

/// Far longer than a launch takes, unless it waits for another step's CPUs.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Starts the line as it is. Returns each rank's report.
pub(crate) fn survey(step: &Step) -> Result<Vec<Report>> {
    probe(step, &Plan::of(step.line.clone()), true)
}

/// Fails unless the plan starts every rank on its host and CPUs, and leaves each host's ranks the
/// GPUs that they had.
pub(crate) fn rehearse(step: &Step, plan: &Plan, ranks: &Ranks, survey: &Survey) -> Result<()> {
    let reports = probe(step, plan, false)?;
    ensure!(
        reports.len() == ranks.hosts.len(),
        "it started {} of {} ranks",
        reports.len(),
        ranks.hosts.len()
    );
    for (process, report) in reports.iter().enumerate() {
        let rank = plan.rank_of(process);
        let host = survey.host_of(report).unwrap_or(&report.hostname);
        ensure!(
            *host == ranks.hosts[rank],
            "it started rank {rank} on {host}, and not on {}",
            ranks.hosts[rank]
        );
        if let Some(planned) = ranks.cpus.get(rank) {
            let cpus = cpu_list::write(&report.cpus);
            ensure!(cpus == *planned, "it left rank {rank} on CPUs {cpus}, and not on {planned}");
        }
    }
    // With no list before, a rank saw all its node's GPUs.
    let gets_new_list = !ranks.devices.is_empty()
        && (ranks.gpu_order == GpuOrder::Only || survey.first_report().gpus.is_none());
    ensure!(gets_new_list || survey.has_same_gpus(&reports), "it changed the ranks' GPUs");
    Ok(())
}

/// Fails unless the launcher takes the plan. It needs no rankwise on the nodes.
pub(crate) fn try_options(step: &Step, plan: &Plan) -> Result<()> {
    run(step.launcher, plan, vec!["/bin/true".into()]).map(drop)
}

/// Fails unless every node has a rankwise at this path that can load the MPI library.
pub(crate) fn try_rankwise(launcher: Launcher, plan: &Plan, rankwise: &Path) -> Result<()> {
    run(launcher, plan, [preload::wrapper(rankwise), vec!["/bin/true".into()]].concat()).map(drop)
}

fn probe(step: &Step, plan: &Plan, describes_nodes: bool) -> Result<Vec<Report>> {
    let probe =
        probe::command(&step.paths.rankwise, step.launcher.traits().rank_variable, describes_nodes);
    let reports = Report::read_all(&run(step.launcher, plan, probe)?);
    let is_whole = reports.last_key_value().is_some_and(|(&last, _)| last + 1 == reports.len());
    ensure!(is_whole, "not every rank reported");
    Ok(reports.into_values().collect())
}

fn run(launcher: Launcher, plan: &Plan, program: Vec<OsString>) -> Result<String> {
    let mut command = Start::from(&plan.trial(launcher, program)).to_command();
    let name = command.get_program().display().to_string();
    let finished =
        process::run(&mut command, TIMEOUT).with_context(|| format!("cannot run {name}"))?;
    ensure!(finished.succeeded, "it failed: {}", finished.gist());
    Ok(String::from_utf8_lossy(&finished.output).into_owned())
}
