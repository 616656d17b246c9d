//! Selects nodes for a scheduler.

use rankwise_placement::{Selection, Shares, StepBudget, select_in_cluster};
use rankwise_proto::v1;
use rankwise_topology::{Cluster, Machine, hostlist};

use crate::job::free_nodes;
use crate::{Control, Error};

pub fn select_nodes(
    cluster: &Cluster,
    request: &v1::NodeSelectionRequest,
    control: &Control,
) -> Result<v1::NodeSelection, Error> {
    let free = free_nodes(
        cluster,
        &Shares::default(),
        request.free.as_deref(),
        request.busy.as_deref(),
        control,
    )?;
    let (part, selection) =
        select_in_cluster(cluster, &free, request.count as usize, &StepBudget::new(control))?;
    Ok(to_wire(&cluster.parts()[part], &selection))
}

pub(crate) fn to_wire(machine: &Machine, selection: &Selection) -> v1::NodeSelection {
    let hosts: Vec<String> = selection.nodes.iter().map(|&node| machine.host_name(node)).collect();
    let mut sorted: Vec<&String> = hosts.iter().collect();
    hostlist::sort(&mut sorted);
    let irregular = "none of the boxes that the scheduler gives out has this size and is free, so \
        it may refuse these nodes";
    v1::NodeSelection {
        hostlist: hostlist::write(&sorted),
        hosts,
        distance_sum: selection.distance_sum,
        optimal: selection.optimal,
        box_dims: selection.extents.clone().unwrap_or_default(),
        warnings: Vec::from_iter(selection.is_irregular.then(|| irregular.into())),
        machine_version: 0,
    }
}
