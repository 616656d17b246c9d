//! The predicted time of a placement and of the default order, for a reply.

use rankwise_placement::{Job, Placement, Resource, predict};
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
    let (own, default) = (own?, default?);
    let describe = |(resource, bytes): (Resource, f64)| {
        let (kind, name) = match resource {
            Resource::Link(link) => {
                let v1::LinkLoad { src, dst, .. } = named(machine, &links, link);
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
        };
        v1::Bottleneck { kind: kind.into(), name, bytes }
    };
    Ok(Some(v1::Exchange {
        seconds: own.seconds,
        default_seconds: default.seconds,
        cost_objective_seconds: None,
        latency_seconds: own.latency_seconds,
        bottleneck: own.bottleneck.map(describe),
        default_bottleneck: default.bottleneck.map(describe),
    }))
}
