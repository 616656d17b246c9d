//! Checks described switches, and resolves their names.

use std::collections::HashMap;

use super::{LINK_COST, Switch, SwitchError};
use crate::hostlist::{Budget, Hostlist, MAX_HOSTS};
use crate::{Error, MAX_DEPTH, check_cost, quoted};

const MAX_SWITCHES: usize = 1 << 18;
const MAX_NAME_BYTES: usize = 64;

pub(super) struct Wiring {
    /// In the order of their first mention, each with its leaves.
    pub(super) hosts: Vec<(String, Vec<u32>)>,
    /// The rest is by switch.
    pub(super) parents: Vec<Vec<u32>>,
    pub(super) levels: Vec<u8>,
    pub(super) costs: Vec<f64>,
}

pub(super) fn overall(cause: String) -> SwitchError {
    SwitchError { switch: None, cause: Error(cause) }
}

pub(super) fn at(switches: &[Switch], index: usize, cause: impl std::fmt::Display) -> SwitchError {
    SwitchError {
        switch: Some((index, switches[index].name.clone())),
        cause: Error(cause.to_string()),
    }
}

impl Wiring {
    pub(super) fn new(switches: &[Switch]) -> Result<Self, SwitchError> {
        if switches.len() > MAX_SWITCHES {
            return Err(overall(format!(
                "the network has more than the limit of {MAX_SWITCHES} switches"
            )));
        }
        let mut named = HashMap::new();
        let mut budget = Budget::default();
        let mut lists = Vec::new();
        for (index, switch) in switches.iter().enumerate() {
            lists.push(members(switch, &mut budget).map_err(|cause| at(switches, index, cause))?);
            if named.insert(switch.name.as_str(), index).is_some() {
                return Err(at(switches, index, "it is defined twice"));
            }
        }
        let mut parents = vec![Vec::new(); switches.len()];
        let mut leaves_of = HashMap::new();
        for (index, list) in lists.iter().enumerate() {
            for name in list.iter().flat_map(Hostlist::hosts) {
                let above: &mut Vec<u32> = if switches[index].nodes.trim().is_empty() {
                    let unknown = || {
                        at(switches, index, format!("its child {} is not defined", quoted(&name)))
                    };
                    &mut parents[*named.get(name.as_str()).ok_or_else(unknown)?]
                } else {
                    let mention = leaves_of.len();
                    &mut leaves_of.entry(name).or_insert((mention, Vec::new())).1
                };
                above.extend((above.last() != Some(&(index as u32))).then_some(index as u32));
            }
        }
        let (levels, costs) = rise(switches, &parents)?;
        if !(1..=MAX_HOSTS as usize).contains(&leaves_of.len()) {
            return Err(overall(format!(
                "the switches hold {} nodes, not from 1 to {MAX_HOSTS}",
                leaves_of.len()
            )));
        }
        let mut hosts = vec![Default::default(); leaves_of.len()];
        leaves_of.into_iter().for_each(|(name, (mention, leaves))| hosts[mention] = (name, leaves));
        Ok(Self { hosts, parents, levels, costs })
    }
}

fn members<'a>(switch: &'a Switch, budget: &mut Budget) -> Result<Option<Hostlist<'a>>, Error> {
    if !(1..=MAX_NAME_BYTES).contains(&switch.name.len()) || switch.name.contains(char::is_control)
    {
        return Err(Error(format!(
            "it needs a name of 1 to {MAX_NAME_BYTES} bytes with no control characters"
        )));
    }
    switch.cost.map_or(Ok(()), |cost| check_cost("its cost", cost))?;
    let list = match (switch.nodes.trim(), switch.switches.trim()) {
        ("", "") => return Ok(None),
        (nodes, "") => Hostlist::parse(nodes)?,
        ("", children) => Hostlist::of_labels(children)?,
        _ => return Err(Error("it has both nodes and switches; a switch holds one kind".into())),
    };
    budget.spend(list).map(Some)
}

/// Each switch's level and cost, found from the leaves up.
fn rise(switches: &[Switch], parents: &[Vec<u32>]) -> Result<(Vec<u8>, Vec<f64>), SwitchError> {
    let mut waiting = vec![0u32; switches.len()];
    parents.iter().flatten().for_each(|&parent| waiting[parent as usize] += 1);
    let mut ready: Vec<usize> = (0..switches.len()).filter(|&index| waiting[index] == 0).collect();
    // Until a switch is ready, its cost is that of its dearest child.
    let mut levels = vec![0u8; switches.len()];
    let mut costs = vec![0.0; switches.len()];
    while let Some(index) = ready.pop() {
        if usize::from(levels[index]) == MAX_DEPTH {
            return Err(at(
                switches,
                index,
                format!("it is above the limit of {MAX_DEPTH} levels"),
            ));
        }
        let dearest: f64 = costs[index];
        costs[index] = switches[index].cost.unwrap_or(dearest + 2.0 * LINK_COST);
        if costs[index] < dearest {
            return Err(at(
                switches,
                index,
                format!("it costs less than a switch below it, which costs {dearest}"),
            ));
        }
        for parent in parents[index].iter().map(|&parent| parent as usize) {
            levels[parent] = levels[parent].max(levels[index] + 1);
            costs[parent] = costs[parent].max(costs[index]);
            waiting[parent] -= 1;
            ready.extend((waiting[parent] == 0).then_some(parent));
        }
    }
    let Some(stuck) = waiting.iter().position(|&children| children > 0) else {
        return Ok((levels, costs));
    };
    // A switch that waits has a child that waits, so going down for long enough ends on a cycle.
    let mut child_of = vec![0; switches.len()];
    for child in (0..switches.len()).filter(|&child| waiting[child] > 0) {
        parents[child].iter().for_each(|&parent| child_of[parent as usize] = child);
    }
    let looped = (0..switches.len()).fold(stuck, |switch, _| child_of[switch]);
    Err(at(switches, looped, "it is below itself, as the switches form a cycle"))
}
