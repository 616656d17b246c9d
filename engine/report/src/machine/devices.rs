//! A node's GPUs and NICs.

use maud::{Markup, Render, html};
use rankwise_proto::v1;
use rankwise_topology::Vendor;

use crate::page::table;

pub const GPU_HEADINGS: [&str; 5] =
    ["GPU", "Address", "Near cores", "Nearest NICs", "Links to GPUs"];

pub fn gpu_rows(kind: &v1::NodeSummary) -> Vec<[String; 5]> {
    let row = |(number, gpu): (usize, &v1::Gpu)| {
        let nics = kind.nics.iter().filter(|nic| gpu.nics.contains(&nic.name));
        let nics: Vec<String> = nics.map(nic_in_words).collect();
        [
            format!(
                "{number} ({})",
                if gpu.vendor.is_empty() { Vendor::default().name() } else { &gpu.vendor }
            ),
            gpu.pci.clone().unwrap_or("-".into()),
            gpu.cores.clone().unwrap_or("any".into()),
            if nics.is_empty() { "-".into() } else { nics.join(", ") },
            links(&gpu.link_speeds),
        ]
    };
    kind.gpus.iter().enumerate().map(row).collect()
}

/// A sentence on the NICs that no GPU has among its nearest, if there are any.
pub fn other_nics(kind: &v1::NodeSummary) -> Option<String> {
    let is_other = |nic: &&v1::Nic| kind.gpus.iter().all(|gpu| !gpu.nics.contains(&nic.name));
    let others: Vec<String> = kind.nics.iter().filter(is_other).map(nic_in_words).collect();
    let which = if kind.gpus.is_empty() { "NICs" } else { "Other NICs" };
    (!others.is_empty()).then(|| format!("{which}: {}.", others.join(", ")))
}

fn nic_in_words(v1::Nic { name, speed, rail }: &v1::Nic) -> String {
    let speed = speed.map(in_words);
    let details: Vec<String> =
        speed.into_iter().chain(rail.map(|rail| format!("rail {rail}"))).collect();
    if details.is_empty() { name.clone() } else { format!("{name} ({})", details.join(", ")) }
}

fn in_words(speed: f64) -> String {
    format!("{} GB/s", (speed * 10.0).round() / 10.0)
}

/// From the fastest down.
fn links(speeds: &[f64]) -> String {
    let mut linked: Vec<(usize, f64)> =
        speeds.iter().copied().enumerate().filter(|link| link.1 > 0.0).collect();
    linked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let of_speed = |links: &[(usize, f64)]| {
        let gpus: Vec<String> = links.iter().map(|link| link.0.to_string()).collect();
        format!("{} at {}", gpus.join(","), in_words(links[0].1))
    };
    match (speeds.is_empty(), linked.is_empty()) {
        (true, _) => "not known".into(),
        (_, true) => "none".into(),
        _ => linked.chunk_by(|a, b| a.1 == b.1).map(of_speed).collect::<Vec<_>>().join("; "),
    }
}

/// A box for each set of cores with the devices that are near it, and then the table.
pub(super) fn drawn(kind: &v1::NodeSummary) -> Markup {
    let mut boxes: Vec<(&str, Vec<usize>)> = Vec::new();
    for (number, gpu) in kind.gpus.iter().enumerate() {
        match boxes.iter_mut().find(|(cores, _)| *cores == gpu.cores()) {
            Some((_, gpus)) => gpus.push(number),
            None => boxes.push((gpu.cores(), vec![number])),
        }
    }
    boxes.sort_by_key(|(cores, _)| cores.split([',', '-']).next()?.parse::<u32>().ok());
    let is_near = |nic: &v1::Nic, gpus: &[usize]| {
        gpus.iter().any(|&gpu| kind.gpus[gpu].nics.contains(&nic.name))
    };
    let rows = gpu_rows(kind).into_iter().map(|row| row.map(|cell| cell.render()));
    html! {
        @if !boxes.is_empty() {
            div.devices aria-hidden="true" {
                @for (cores, gpus) in &boxes {
                    div {
                        small { @if cores.is_empty() { "any cores" } @else { "cores " (cores) } }
                        @for gpu in gpus { strong { "GPU " (gpu) } }
                        @for nic in kind.nics.iter().filter(|nic| is_near(nic, gpus)) { span { (nic.name) } }
                    }
                }
            }
            (table("GPUs", GPU_HEADINGS, rows))
        }
        @if let Some(others) = other_nics(kind) { p { (others) } }
    }
}
