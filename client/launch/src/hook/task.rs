//! What the task prolog does for one task of a hooked step.
//!
//! Slurm has bound the tasks by then. A placed rank only takes the CPUs of another task on its node,
//! so the step keeps the very CPUs that it would have had.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;

use super::{files, step_id};
use crate::node::{bind, cpus, preload};
use crate::{Environment, Variables, exports};

/// The task prolog calls rankwise only for a task that has this.
const VARIABLE: &str = "RANKWISE_TASK";
/// Of a table with each rank's place among those of its node, in the order of their cores.
const PLACES: &str = "RANKWISE_TASK_PLACES_";
/// Slurm reads a prolog's output in pieces of about 4 KiB.
const MAX_LINE_BYTES: usize = 4000;

pub(crate) fn prolog_variable() -> (String, OsString) {
    (VARIABLE.into(), "1".into())
}

/// The variables that give each rank its place.
pub(crate) fn places_table(places: &[usize]) -> Result<Variables> {
    let places: Vec<String> = places.iter().map(usize::to_string).collect();
    bind::table(PLACES, &places)
}

/// Binds the task, and returns the lines that tell Slurm how to change its variables.
pub fn prolog(folder: &Path) -> String {
    let environment = Environment::current();
    // A task that cannot be moved stays where Slurm put it.
    let _ = take_place(&environment);
    let mut lines: Vec<String> = Vec::new();
    let library = folder.join(files::LIBRARY);
    if environment.has(rankwise_mpi::LISTENER_VARIABLE) && library.exists() {
        let list = preload::before_others(library).into_string().ok();
        let list = list.filter(|list| list.len() < MAX_LINE_BYTES && !list.contains('\n'));
        lines.extend(list.map(|list| format!("export {}={list}", preload::VARIABLE)));
    }
    let is_arbitrary = environment.get("SLURM_DISTRIBUTION") == Some("arbitrary");
    let is_for_the_launch = |name: &&str| {
        name.starts_with(VARIABLE)
            || *name == step_id::VARIABLE
            || bind::HOST_LIST_VARIABLES.contains(name)
            || (is_arbitrary && *name == "SLURM_DISTRIBUTION")
    };
    lines.extend(environment.names().filter(is_for_the_launch).map(|name| format!("unset {name}")));
    if let Some(list) = environment.get(exports::VARIABLE) {
        let own =
            |name: &&str| !is_for_the_launch(name) && *name != rankwise_mpi::LISTENER_VARIABLE;
        let before = list.split(',').filter(own).collect::<Vec<_>>().join(",");
        if before != list && before.len() < MAX_LINE_BYTES && !before.contains('\n') {
            let before = if before.is_empty() { "NONE" } else { &before };
            lines.push(format!("export {}={before}", exports::VARIABLE));
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn take_place(environment: &Environment) -> Result<()> {
    let (place, masks) = place_and_masks(environment).context("the task has no place")?;
    let in_order = cpus::cores()?.into_iter().flat_map(|core| core.cpus).collect::<Vec<u32>>();
    let task = environment.number("SLURM_TASK_PID").and_then(|pid| Pid::from_raw(pid as i32));
    bind::to_cpus(Some(task.context("no task is named")?), &cpus_at(place, masks, &in_order)?)
}

/// The task's place, and the CPUs of all tasks on its node. All those tasks see the same variables,
/// and so either all move or none does.
fn place_and_masks(environment: &Environment) -> Option<(usize, Vec<Vec<u32>>)> {
    let place_of = |rank: &str| bind::entry(environment, PLACES, rank.parse().ok()?)?.parse().ok();
    let mut places: Vec<usize> =
        environment.get("SLURM_GTIDS")?.split(',').map(place_of).collect::<Option<_>>()?;
    places.sort_unstable();
    let masks: Vec<Vec<u32>> =
        environment.get("SLURM_CPU_BIND_LIST")?.split(',').map(cpus_in).collect::<Option<_>>()?;
    let is_as_planned = environment.get("SLURM_CPU_BIND_TYPE") == Some("mask_cpu:")
        && places.into_iter().eq(0..masks.len());
    Some((place_of(environment.get("SLURM_PROCID")?).filter(|_| is_as_planned)?, masks))
}

/// `in_order` has the node's CPUs socket by socket and core by core.
fn cpus_at(place: usize, mut masks: Vec<Vec<u32>>, in_order: &[u32]) -> Result<Vec<u32>> {
    ensure!(masks.iter().all(|mask| !mask.is_empty()), "a task has no CPUs");
    masks.sort_by_cached_key(|mask| in_order.iter().position(|cpu| mask.contains(cpu)));
    Ok(masks.swap_remove(place))
}

/// From a mask such as `0x00F0`.
fn cpus_in(mask: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for (first, digit) in (0..).step_by(4).zip(mask.strip_prefix("0x")?.chars().rev()) {
        let bits = digit.to_digit(16)?;
        cpus.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| first + bit));
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Slurm deals four tasks to two sockets in turn. Their CPUs are even on one, and odd on the other.
    fn bound(changes: &[&str]) -> Option<Vec<u32>> {
        let usual = [
            "RANKWISE_TASK_PLACES_0=0:1:0:3:2:1",
            "SLURM_GTIDS=0,1,3,4",
            "SLURM_PROCID=1",
            "SLURM_CPU_BIND_TYPE=mask_cpu:",
            "SLURM_CPU_BIND_LIST=0x11,0x22,0x44,0x88",
        ];
        let environment = Environment::default().with_assignments([&usual, changes].concat());
        let (place, masks) = place_and_masks(&environment)?;
        cpus_at(place, masks, &[0, 4, 2, 6, 1, 5, 3, 7]).ok()
    }

    #[test]
    fn a_task_takes_the_mask_at_its_place_in_the_order_of_cores() {
        assert_eq!(bound(&[]), Some(vec![2, 6]));
        assert_eq!(bound(&["SLURM_PROCID=4"]), Some(vec![1, 5]));
    }

    #[test]
    fn no_task_moves_unless_the_node_has_the_planned_ranks_and_a_mask_for_each() {
        for change in
            ["SLURM_GTIDS=0,1,2,3", "SLURM_CPU_BIND_LIST=0xFF", "SLURM_CPU_BIND_TYPE=none"]
        {
            assert_eq!(bound(&[change]), None, "{change}");
        }
    }
}
