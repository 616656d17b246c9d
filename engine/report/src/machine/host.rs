//! Where a host is, in words.

use rankwise_proto::v1;

use crate::words::counted;

/// What each row is about, and its value.
pub fn host_rows(host: &v1::HostDescription) -> Vec<[String; 2]> {
    let mut rows = vec![["Host".into(), host.host.clone()]];
    for v1::HostSwitches { names, cost, level } in &host.switches {
        let what = if *level == 0 { "Switch" } else { "Further up" };
        rows.push([what.into(), format!("{} (distance {cost})", names.join(", "))]);
    }
    if !host.torus.is_empty() {
        rows.push(["Torus".into(), host.torus.clone()]);
    }
    if !host.coordinates.is_empty() {
        let coordinates: Vec<String> = host.coordinates.iter().map(u32::to_string).collect();
        let may_be_slurms = !host.torus.is_empty() && coordinates.len() == 3;
        let order = if may_be_slurms { ", which in Slurm's terms are z, y and x" } else { "" };
        rows.push(["Coordinates".into(), format!("({}){order}", coordinates.join(", "))]);
    }
    if !host.neighbours.is_empty() {
        rows.push(["One hop away".into(), host.neighbours.join(", ")]);
    }
    if let Some(kind) = &host.node_type {
        let which = if kind.hosts.is_empty() {
            "the usual one".into()
        } else {
            format!("that of {}", kind.hosts)
        };
        rows.push(["Node type".into(), format!("{which} ({})", counted(kind.node_count, "node"))]);
    }
    rows.extend(host.distance.as_ref().map(|own| [format!("To {}", own.to), distance(own)]));
    rows
}

fn distance(own: &v1::HostDistance) -> String {
    if own.unreachable {
        return "no route, as it is in another island".into();
    }
    let over = if own.switches.is_empty() {
        String::new()
    } else {
        format!(", over {}", own.switches.join(" or "))
    };
    format!("distance {}, {}{over}", own.distance, counted(own.hops, "hop"))
}
