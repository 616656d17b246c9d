//! Totals of steps, in all and by user and program.

use std::collections::BTreeMap;

use rankwise_proto::v1;

use super::Treatment;
use super::measured::{Experiment, LogTimes, measured};
use crate::comparison::USUAL_CONFIDENCE;

/// Sums over the steps that agree in the first six fields.
#[derive(Default)]
pub struct Group {
    pub user: String,
    pub program: String,
    pub rank_count: u32,
    pub node_count: u32,
    pub machine: String,
    pub treatment: String,
    pub steps: f64,
    pub node_hours: f64,
    /// Of each step's node-hours times its `communication_saving`.
    pub communication_hours: f64,
    /// The same with its `predicted_saving`.
    pub predicted_hours: f64,
    pub log_times: LogTimes,
    /// Of the steps in `log_times`.
    pub timed_hours: f64,
    pub found_slower: bool,
}

pub fn launched<'a>(groups: impl IntoIterator<Item = &'a Group>) -> v1::Launched {
    let mut total = v1::Launched::default();
    let mut communication_hours = 0.0;
    let mut predicted_hours = 0.0;
    let mut experiments: BTreeMap<_, Experiment> = BTreeMap::new();
    for group in groups {
        let Group { user, program, rank_count, node_count, machine, treatment, .. } = group;
        let experiment =
            experiments.entry((user, program, rank_count, node_count, machine)).or_default();
        if treatment == Treatment::Placed.name() {
            total.steps += group.steps;
            total.node_hours += group.node_hours;
            communication_hours += group.communication_hours;
            predicted_hours += group.predicted_hours;
            experiment.placed = group.log_times;
            experiment.node_hours = group.timed_hours;
            continue;
        }
        *total.other_steps.entry(treatment.clone()).or_default() += group.steps;
        if treatment != Treatment::Slight.name() {
            total.possible_node_hours += group.predicted_hours;
        }
        if treatment == Treatment::Control.name() {
            experiment.control = group.log_times;
        }
    }
    let share = |hours: f64| if total.node_hours > 0.0 { hours / total.node_hours } else { 0.0 };
    let predicted = (total.steps > 0.0).then(|| v1::PredictedSaving {
        communication_saving: share(communication_hours),
        node_hours: predicted_hours,
        saving: share(predicted_hours),
    });
    let experiments: Vec<Experiment> = experiments.into_values().collect();
    v1::Launched { predicted, measured: measured(&experiments, USUAL_CONFIDENCE), ..total }
}

/// Each list has at most `limit` entries.
pub fn savings(groups: &[Group], limit: usize) -> v1::Savings {
    let users = ranked(groups, |group| (&group.user, "", 0));
    let programs = ranked(groups, |group| (&group.user, &group.program, group.rank_count));
    v1::Savings {
        launched: Some(launched(groups)),
        user_count: users.len() as u32,
        program_count: programs.len() as u32,
        slower: programs.iter().filter(|own| own.found_slower).take(limit).cloned().collect(),
        users: users.into_iter().take(limit).collect(),
        programs: programs.into_iter().take(limit).collect(),
    }
}

/// `key` gives a group's user, program and number of ranks, as far as they tell entries apart.
fn ranked(groups: &[Group], key: fn(&Group) -> (&str, &str, u32)) -> Vec<v1::Saving> {
    let mut by_key: BTreeMap<_, Vec<&Group>> = BTreeMap::new();
    groups.iter().for_each(|group| by_key.entry(key(group)).or_default().push(group));
    let mut entries = Vec::new();
    for ((user, program, rank_count), own) in by_key {
        let found_slower = own.iter().any(|group| group.found_slower);
        let launched = launched(own);
        let gain = launched.predicted.unwrap_or_default().node_hours + launched.possible_node_hours;
        let is_left_alone = found_slower && !program.is_empty();
        let saving = v1::Saving {
            user: user.into(),
            program: program.into(),
            rank_count,
            launched: Some(launched),
            found_slower,
        };
        entries.push((if is_left_alone { f64::MIN } else { gain }, saving));
    }
    entries.sort_by(|a, b| b.0.total_cmp(&a.0));
    entries.into_iter().map(|(_, saving)| saving).collect()
}
