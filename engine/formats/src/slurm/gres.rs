//! The GPUs in `gres.conf`.

use std::collections::BTreeMap;

use rankwise_topology::hostlist::{self, Budget};
use rankwise_topology::{MAX_GPUS, Vendor, cpu_list, quoted};

use super::Include;
use super::records::{self, Pairs, first_key};
use crate::Error;
use crate::devices::{FoundDevices, FoundGpu, Near, check_counts, speed_of_link};

const MAX_LINES: usize = 1 << 16;

pub struct Gres {
    /// Each for a hostlist, or else for all nodes. Those for all nodes come first.
    pub nodes: Vec<(Option<String>, FoundDevices)>,
    pub warnings: Vec<String>,
}

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| ["name", "nodename", "autodetect"].contains(&&first_key(line)[..]))
}

pub fn read(text: &str, include: Include) -> Result<Gres, Error> {
    let mut lines: Vec<Vec<FoundGpu>> = Vec::new();
    let mut for_all = Vec::new();
    // By host, the numbers of its own lines.
    let mut lines_of: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    let mut budget = Budget::default();
    let mut detects = false;
    for record in records::read(text, include)? {
        let pairs = record.pairs()?;
        detects |= pairs.get("AutoDetect").is_some_and(|way| !way.eq_ignore_ascii_case("off"));
        if !pairs.get("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            continue;
        }
        if lines.len() == MAX_LINES {
            return Err(record.error(format!("more than the limit of {MAX_LINES} lines of GPUs")));
        }
        match pairs.get("NodeName") {
            Some(hosts) => {
                let hosts = records::hostlist(hosts).map_err(|cause| record.error(cause))?;
                let hosts = budget.spend(hosts).map_err(|cause| record.error(cause))?;
                hosts.hosts().for_each(|host| lines_of.entry(host).or_default().push(lines.len()));
            }
            None => for_all.push(lines.len()),
        }
        lines.push(gpus_of(&pairs).map_err(|cause| record.error(cause))?);
    }

    let mut hosts_with: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
    for (host, mut own) in lines_of {
        own.extend(&for_all);
        own.sort_unstable();
        check_counts(own.len(), 0)?;
        hosts_with.entry(own).or_default().push(host);
    }
    let of_hosts = hosts_with.into_iter().map(|(own, hosts)| (Some(hostlist::write(&hosts)), own));
    let mut nodes = Vec::new();
    for (hosts, own) in (!for_all.is_empty()).then_some((None, for_all)).into_iter().chain(of_hosts)
    {
        check_counts(own.iter().map(|&line| lines[line].len()).sum(), 0)?;
        let mut gpus: Vec<FoundGpu> = own.iter().flat_map(|&line| lines[line].clone()).collect();
        // A line with several files has one list of links, which cannot be right for them all.
        let is_whole =
            |(own, gpu): (usize, &FoundGpu)| gpu.links.len() == gpus.len() && gpu.links[own] == 0.0;
        if !gpus.iter().enumerate().all(is_whole) {
            gpus.iter_mut().for_each(|gpu| gpu.links.clear());
        }
        nodes.push((hosts, FoundDevices { gpus, nics: Vec::new() }));
    }
    let warning =
        "gres.conf leaves the GPUs to AutoDetect; describe them with --node-type or --devices";
    let warnings = Vec::from_iter((detects && nodes.is_empty()).then(|| warning.into()));
    Ok(Gres { nodes, warnings })
}

fn gpus_of(pairs: &Pairs) -> Result<Vec<FoundGpu>, String> {
    let count = match (pairs.get("File"), pairs.get("MultipleFiles")) {
        (Some(files), _) => count_files(files)?,
        (None, Some(_)) => 1,
        (None, None) => pairs.number("Count")?.unwrap_or(1) as usize,
    };
    if count > MAX_GPUS {
        return Err(format!("more than the limit of {MAX_GPUS} GPUs"));
    }
    let hints = ["File", "MultipleFiles", "Flags", "AutoDetect"]
        .map(|key| pairs.get(key).unwrap_or_default());
    let hints = hints.join(" ").to_lowercase();
    let has = |words: [&str; 2]| words.iter().any(|word| hints.contains(word));
    let vendor = match () {
        () if has(["/dev/nvidia", "nvml"]) => Some(Vendor::Nvidia),
        () if has(["intel_gpu_env", "oneapi"]) => Some(Vendor::Intel),
        () if has(["amd_gpu_env", "rsmi"]) || hints.contains("/dev/dri") => Some(Vendor::Amd),
        () => None,
    };
    let near = match pairs.get("Cores").or(pairs.get("CPUs")) {
        Some(cores) => Near::Cores(
            cpu_list::parse(cores.trim_matches(['[', ']'])).map_err(|cause| cause.to_string())?,
        ),
        None => Near::Unknown,
    };
    // A GPU has -1 for itself.
    let link = |count: &str| match count.trim().parse::<i8>() {
        Ok(count) => Ok(f64::from(count.max(0)) * speed_of_link(vendor)),
        Err(_) => Err(format!("Links has {}, which is no count of links", quoted(count))),
    };
    let counts = pairs.get("Links").into_iter().flat_map(|list| list.split(',')).take(MAX_GPUS + 1);
    let links = counts.map(link).collect::<Result<_, _>>()?;
    Ok(vec![FoundGpu { vendor, near, links, ..Default::default() }; count])
}

/// Of a list such as `/dev/nvidia[0-3,6]`.
fn count_files(files: &str) -> Result<usize, String> {
    Ok(records::hostlist(&format!("x{}", files.replace(",/", ",x").replace('/', "-")))?.count()
        as usize)
}
