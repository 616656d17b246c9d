//! The predicted time of a placement and of the default order, for a reply.

use rankwise_placement::{Job, Outcome, Placement, Prediction, Resource, predict};
use rankwise_proto::v1;
use rankwise_topology::{Links, Machine};

use crate::network::link_names::named;
use crate::{Control, Error};

/// The links of a machine on which times can be predicted: it has speeds, and not too many links.
pub(crate) fn timed_links(machine: &Machine) -> Option<Links> {
    machine.has_speeds().then(|| Links::of(machine).bounded().ok()).flatten()
}

/// The caller has claimed the memory for routing, if the machine has such links.
pub(crate) fn predicted(
    job: &Job,
    placement: &Placement,
    control: &Control,
) -> Result<Option<v1::Exchange>, Error> {
    let machine = job.machine();
    let Some(links) = timed_links(machine) else { return Ok(None) };
    let (own, default) = rayon::join(
        || predict(job, &links, placement, control),
        || predict(job, &links, &job.default_order(), control),
    );
    Ok(Some(to_wire(machine, &links, (own?, default?))))
}

/// For a placement of the mapper's, which may have predicted both times already.
pub(crate) fn of_outcome(
    job: &Job,
    outcome: &Outcome,
    control: &Control,
) -> Result<Option<v1::Exchange>, Error> {
    match outcome.lowered.and_then(|lowered| lowered.predictions) {
        Some(both) => Ok(Some(to_wire(job.machine(), &Links::of(job.machine()), both))),
        None => predicted(job, &outcome.placement, control),
    }
}

fn to_wire(
    machine: &Machine,
    links: &Links,
    (own, default): (Prediction, Prediction),
) -> v1::Exchange {
    let describe = |(resource, bytes): (Resource, f64)| {
        let (kind, name) = match resource {
            Resource::Link(link) => {
                let v1::LinkLoad { src, dst, .. } = named(machine, links, link);
                ("link", format!("the link from {src} to {dst}"))
            }
            Resource::NicSending(node) => {
                ("nic", format!("the NIC of {}, sending", machine.host_name(node)))
            }
            Resource::NicReceiving(node) => {
                ("nic", format!("the NIC of {}, receiving", machine.host_name(node)))
            }
            Resource::Memory(node) => {
                ("memory", format!("the memory of {}", machine.host_name(node)))
            }
            Resource::OneNic { node, nic, sending } => {
                let name = &machine.node(node).devices().nics()[nic].name;
                let way = if sending { "sending" } else { "receiving" };
                ("nic", format!("the NIC {name} of {}, {way}", machine.host_name(node)))
            }
            Resource::GpuLink { node, from, to } => {
                let host = machine.host_name(node);
                ("gpu-link", format!("the link from GPU {from} to GPU {to} of {host}"))
            }
            Resource::Rail { node, rail, up } => {
                let way = if up { "from" } else { "to" };
                let host = machine.host_name(node);
                ("link", format!("the uplinks {way} the leaf of {host} on rail {rail}"))
            }
        };
        v1::Bottleneck { kind: kind.into(), name, bytes }
    };
    v1::Exchange {
        seconds: own.seconds,
        default_seconds: default.seconds,
        cost_objective_seconds: None,
        latency_seconds: own.latency_seconds,
        bottleneck: own.bottleneck.map(describe),
        default_bottleneck: default.bottleneck.map(describe),
    }
}
