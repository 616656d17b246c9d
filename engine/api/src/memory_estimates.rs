//! What each kind of work claims of its budget of memory. The figures are estimates, fitted to
//! measured peaks.

use prost::Message;
use rankwise_proto::v1;
use rankwise_topology::hostlist::{Hostlist, MAX_HOSTS};
use rankwise_topology::{Links, Machine};

use crate::{Cluster, Control, Error, Traffic};

fn job(traffic: &Traffic, per_rank: u64, per_pair: u64, control: &Control) -> Result<(), Error> {
    Ok(control.claim(
        per_rank * u64::from(traffic.rank_count()) + per_pair * traffic.pair_count() as u64,
    )?)
}

pub(crate) fn placing(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    // A sparse graph keeps its edges as it is coarsened, and up to three such hierarchies live at
    // once.
    let sparse_pairs = (traffic.pair_count() as u64).min(16 * u64::from(traffic.rank_count()));
    control.claim(
        (4 << 20) + sparse_pairs * (100 * rayon::current_num_threads().min(3) as u64 - 40),
    )?;
    job(traffic, 400, 80, control)
}

pub(crate) fn scoring(traffic: &Traffic, control: &Control) -> Result<(), Error> {
    job(traffic, 160, 16, control)
}

/// The flows between nodes and the loads on links, under two orders.
pub(crate) fn routing(
    machine: &Machine,
    traffic: &Traffic,
    control: &Control,
) -> Result<(), Error> {
    control.claim(48 * Links::of(machine).bounded()?.count() as u64)?;
    job(traffic, 32, 96, control)
}

/// The search for the time or congestion objective, which keeps a bounded table of routes.
pub(crate) fn lowering(
    machine: &Machine,
    traffic: &Traffic,
    control: &Control,
) -> Result<(), Error> {
    let nodes = u64::from(machine.node_count()).min(2 * u64::from(traffic.rank_count()) + 8);
    Ok(control.claim(nodes.pow(2).saturating_mul(256).min(16 << 20))?)
}

pub(crate) fn selecting(cluster: &Cluster, control: &Control) -> Result<(), Error> {
    Ok(control.claim(160 * u64::from(cluster.node_count().min(MAX_HOSTS)))?)
}

/// The hosts that a request names. A list that cannot be read is refused later, with its place.
pub(crate) fn hosts(
    nodes: Option<&str>,
    allocation: &[v1::HostShare],
    control: &Control,
) -> Result<(), Error> {
    let count = |list: &str| Hostlist::parse(list).map_or(0, |list| u64::from(list.count()));
    let shared: u64 = allocation.iter().map(|share| count(&share.hosts)).sum();
    let lists = allocation.iter().flat_map(|share| [&share.cpus, &share.cores, &share.cpu_order]);
    // A range takes as little as two bytes of text.
    control.claim(24 * lists.flatten().map(|list| list.len() as u64).sum::<u64>())?;
    Ok(control.claim(64 * nodes.map_or(0, count) + 160 * shared.min(2 * u64::from(MAX_HOSTS)))?)
}

/// A machine or rule file, as it is parsed and checked, takes up to about so many times its size.
const PARSED_FILE: u64 = 16;
/// A link on the way up from a leaf switch.
pub(crate) const UPWARD_LINK_BYTES: u64 = 32;

pub(crate) fn parsing(text: &[u8], control: &Control) -> Result<(), Error> {
    Ok(control.claim(PARSED_FILE * text.len() as u64)?)
}

/// The names of hostlists, as a machine or the reader of its file holds them while it is built.
/// Past 2 GiB, the limits on hostlists refuse them first.
fn expanding<'a>(hostlists: impl Iterator<Item = &'a str>, control: &Control) -> Result<(), Error> {
    let lists = hostlists.filter_map(|list| Hostlist::of_labels(list).ok());
    let bytes = lists.map(|list| 256 * u64::from(list.count()) + 3 * list.name_bytes());
    Ok(control.claim(bytes.sum::<u64>().min(1 << 31))?)
}

/// Another tool's file, in which any word with a bracket may be a hostlist.
pub(crate) fn machine_file(text: &str, control: &Control) -> Result<(), Error> {
    parsing(text.as_bytes(), control)?;
    let words = text.split(|c: char| c.is_whitespace() || "=:\"'{}".contains(c));
    expanding(words.filter(|word| word.contains('[')), control)
}

/// All but the upward links of a switch graph.
pub(crate) fn machine(described: &v1::Machine, control: &Control) -> Result<(), Error> {
    use v1::network::Kind;
    let mut hostlists: Vec<&str> = described.hosts.iter().map(String::as_str).collect();
    let mut parts = 0;
    match described.network.as_ref().and_then(|network| network.kind.as_ref()) {
        Some(Kind::SwitchGraph(graph)) => {
            parts = graph.switches.len();
            hostlists.extend(graph.switches.iter().flat_map(|own| [&own.nodes[..], &own.switches]));
            let others = graph.switches.iter().flat_map(|own| &own.other_cables);
            hostlists.extend(others.map(|other| &other.members[..]));
        }
        Some(Kind::Tori(tori)) => {
            parts = 2 * tori.islands.len();
            let regions = tori.islands.iter().flat_map(|island| &island.regions);
            hostlists.extend(regions.map(|region| &region.hosts[..]));
        }
        Some(Kind::Tree(_) | Kind::Torus(_)) | None => {}
    }
    // The description is kept, and is encoded for the store or a record.
    control.claim(512 * parts as u64 + 4 * described.encoded_len() as u64)?;
    expanding(hostlists.into_iter(), control)
}

/// One kind of node, which is small until it is built.
pub(crate) fn node(node: &rankwise_topology::Node, control: &Control) -> Result<(), Error> {
    let per_core = 64 + 4 * node.levels().len() as u64;
    Ok(control.claim(per_core * u64::from(node.core_count()) + 8 * u64::from(node.cpu_count()))?)
}

/// The regions into which an analysis divides the calls, each with its choice.
pub(crate) fn region_bytes(count: usize, choice_bytes: u64) -> u64 {
    count as u64 * (2 * size_of::<rankwise_rules::Region>() as u64 + choice_bytes)
}

/// A choice in a reply, and again when that is encoded.
pub(crate) fn choice_bytes(choice: &rankwise_rules::Choice) -> u64 {
    let text =
        |(name, value): &(String, rankwise_rules::Value)| 16 + name.len() + value.to_string().len();
    let parameters: usize = choice.parameters.iter().map(text).sum();
    // A map allocates room for eleven entries at a time.
    let map = 640 * choice.parameters.len().div_ceil(6);
    (map + 4 * (choice.algorithm.len() + parameters + 16 * choice.extra_args.len())) as u64
}
