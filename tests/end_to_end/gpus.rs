//! Machines with GPUs and NICs, and placements on them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;

/// On Frontier's node, by GPU, the first core of its L3 cache and the number of its NIC.
const FRONTIER: [(u32, u32); 8] =
    [(48, 0), (56, 0), (16, 1), (24, 1), (0, 2), (8, 2), (32, 3), (40, 3)];

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn seed(name: &str) -> String {
    std::fs::read_to_string(in_project(&format!("fuzz/seeds/{name}"))).unwrap()
}

/// hwloc's XML of a node like Frontier's, in a version of the format.
fn frontier_xml(version: u32) -> String {
    let set = |cores: std::ops::Range<u32>| {
        let bits = cores.fold(0u128, |bits, core| bits | 1 << core | 1 << (core + 64));
        let words = (0..4).rev().map(|word| format!("0x{:08x}", (bits >> (32 * word)) as u32));
        words.collect::<Vec<_>>().join(",")
    };
    let object = |kind: &str, cores, inside: String| {
        format!(r#"<object type="{kind}" cpuset="{}">{inside}</object>"#, set(cores))
    };
    let core = |core: u32| {
        let thread = |cpu| format!(r#"<object type="PU" os_index="{cpu}"/>"#);
        object("Core", core..core + 1, thread(core) + &thread(core + 64))
    };
    let device = |bus: u32, kind: &str, name: String, os_kind: u32| {
        format!(
            r#"<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="{kind}">
            <object type="OSDev" name="{name}" osdev_type="{os_kind}"/></object>"#
        )
    };
    let cache = |first: u32| {
        let gpu = FRONTIER.iter().position(|own| own.0 == first).unwrap() as u32;
        let gpu = device(0xe0 - gpu, "0380 [1002:7408]", format!("rsmi{gpu}"), 1);
        object("Group", first..first + 8, (first..first + 8).map(core).collect::<String>() + &gpu)
    };
    let domain = |first: u32| {
        let (_, nic) = FRONTIER.into_iter().find(|own| own.0 == first).unwrap();
        let nic = device(
            1 + nic,
            "0200 [17db:0501]",
            format!("hsn{nic}"),
            if version == 3 { 16 } else { 2 },
        );
        object("Package", first..first + 16, cache(first) + &cache(first + 8) + &nic)
    };
    let version = if version == 1 { String::new() } else { format!(r#" version="{version}.0""#) };
    let machine = object("Machine", 0..64, [0, 16, 32, 48].map(domain).concat());
    format!(r#"<?xml version="1.0"?><topology{version}>{machine}</topology>"#)
}

#[test]
fn frontiers_published_binding_follows_from_each_version_of_hwloc() {
    let home = Home::new();
    let reserved: Vec<String> =
        (0..8).map(|cache| format!("{0}-{1}", 16 * cache, 16 * cache + 1)).collect();
    let nodes = format!(
        "NodeName=f1 Sockets=4 CoresPerSocket=16 ThreadsPerCore=2 CpuSpecList={}",
        reserved.join(",")
    );
    home.write("slurm.conf", nodes);
    let line = |(gpu, (first, nic)): (usize, (u32, u32))| {
        format!(
            "{}-{},{}-{};amd;{gpu};0-7;hsn{nic}\n",
            first + 1,
            first + 7,
            first + 65,
            first + 71
        )
    };
    for version in 1..=3 {
        home.write("node.xml", frontier_xml(version));
        home.rankwise("machine import frontier slurm.conf --node-type node.xml -o m.json")
            .succeeds();
        let job = "--pattern ring:8,bytes=0 --gpus-per-rank 1 --cores-per-rank 7";
        home.rankwise(&format!("place --machine-file m.json {job} --format slurm -o hosts"))
            .succeeds();
        assert_eq!(
            home.read("hosts.cpus"),
            FRONTIER.into_iter().enumerate().map(line).collect::<String>()
        );
    }
}

#[test]
fn each_kind_of_device_file_gives_the_same_gpus() {
    let home = Home::new();
    home.write(
        "slurm.conf",
        "NodeName=n[1-2] Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 Gres=gpu:2",
    );
    let gpus = |options: &str| {
        let machine = parsed(
            &home.rankwise(&format!("machine import m slurm.conf -o - {options}")).succeeds(),
        );
        let own = |gpu: &Value| {
            format!("{} {} {}", gpu["cores"], gpu["nics"], gpu["link_speeds"]).replace('"', "")
        };
        machine["node"]["gpus"].as_array().unwrap().iter().map(own).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(gpus(""), "null null null; null null null");
    let expected = "2-3 [mlx5_0] [0.0,100.0]; 0-1 [mlx5_1] [100.0,0.0]";
    let pasted = format!("$ nvidia-smi topo -m\n{}", seed("devices"))
        .replace('\t', "   ")
        .replace('\n', "\r\n");
    let coloured = seed("devices").replace("GPU1", "\x1b[1;32mGPU1\x1b[m").replace('\n', "\r");
    for text in [seed("devices"), pasted, coloured, seed("devices.nccl")] {
        home.write("devices", text);
        assert_eq!(gpus("--devices devices"), expected);
    }
    assert!(gpus("--devices devices --exclude-nic mlx5_0").starts_with("2-3 [mlx5_1]"));
    home.write("no-gpus.conf", "Name=mps Count=100\n");
    home.rankwise("machine import m slurm.conf -o - --devices no-gpus.conf")
        .fails_with("no line with Name=gpu");
    home.write("gres.conf", seed("devices.gres"));
    assert_eq!(gpus(""), "2-3 null [0.0,100.0]; 0-1 null [100.0,0.0]");
}

/// Two units of two hosts. GPU 0 and 2 have a fast link, as have 1 and 3. Each has a rail.
pub(crate) fn railed() -> Value {
    let gpu = |own: u32| {
        let links: Vec<u32> = (0..4).map(|other| if other == own ^ 2 { 200 } else { 0 }).collect();
        json!({"cores": format!("{}-{}", 12 - 4 * own, 15 - 4 * own), "nics": [format!("mlx5_{own}")], "link_speeds": links})
    };
    let nic = |own: u32| json!({"name": format!("mlx5_{own}"), "speed": 25, "rail": own});
    json!({
        "network": {"tree": {"levels": [
            {"name": "unit", "count": 2, "cost": 40, "uplinks": 4, "link_speed": 25},
            {"name": "node", "count": 2, "cost": 20, "uplinks": 4, "link_speed": 25}]}},
        "node": {
            "levels": [{"name": "socket", "count": 2, "cost": 2}, {"name": "core", "count": 8, "cost": 1}],
            "gpus": (0..4).map(gpu).collect::<Vec<_>>(),
            "nics": (0..4).map(nic).collect::<Vec<_>>(),
        },
    })
}

on_both_stores!(a_training_job_gets_fast_links_and_one_rail_for_each_ring);

fn a_training_job_gets_fast_links_and_one_rail_for_each_ring(store: Store) {
    let mut daemon = Daemon::start(store);
    daemon.home.write("m.json", railed().to_string());
    daemon.rankwise("machine put railed m.json").succeeds();
    daemon.restart();
    let shown = daemon.rankwise("machine show railed").succeeds();
    assert!(
        shown.contains("mlx5_3 (25 GB/s, rail 3)") && shown.contains("1 at 200 GB/s"),
        "{shown}"
    );

    let request =
        json!({"machine": "railed", "pattern": "training:tensor=2,data=8", "launcher": "torchrun"});
    let placed = daemon.post("/v1/placements", &request).ok();
    let gpu = |rank: usize| placed["devices"][rank]["gpu_numbers"][0].as_u64().unwrap();
    assert_eq!(placed["node_count"], 4);
    for rank in 0..16 {
        assert_eq!(gpu(rank), gpu(rank ^ 1) ^ 2, "a tensor pair shares a fast link");
        assert_eq!(placed["cores"][rank], 12 - 4 * gpu(rank));
        assert_eq!(placed["devices"][rank]["nics"], json!([format!("mlx5_{}", gpu(rank))]));
        let next = (rank + 2) % 16;
        assert!(
            placed["hosts"][rank] == placed["hosts"][next] || gpu(rank) == gpu(next),
            "{placed}"
        );
    }
    let exchange = &placed["exchange"];
    assert!(exchange["seconds"].as_f64() < exchange["default_seconds"].as_f64(), "{exchange}");
    let first = format!(
        "{}\t0\t4\t{},{},{},{}\n",
        placed["hosts"][0].as_str().unwrap(),
        gpu(0),
        gpu(1),
        gpu(2),
        gpu(3)
    );
    assert!(placed["files"][0]["content"].as_str().unwrap().starts_with(&first), "{placed}");
    let path =
        format!("GET /v1/placements/{}/file?format=torchrun", placed["id"].as_str().unwrap());
    assert!(daemon.call(&path, "").text.starts_with(&first));
}

#[test]
fn each_nic_and_rail_is_a_limit_of_its_own() {
    let home = Home::new();
    home.write("m.json", railed().to_string());
    let limit = |nodes: &str, pairs: &str| {
        home.write("t.csv", format!("src,dst,bytes\n{pairs}7,7,0\n"));
        let job = format!(
            "--traffic t.csv --gpus-per-rank 1 --nodes {nodes} --distribution sorted-block"
        );
        let exchange =
            parsed(&home.rankwise(&format!("place --machine-file m.json {job} --json")).succeeds())
                ["exchange"]
                .take();
        let seconds = |field: &str| exchange[field].as_f64().unwrap().round();
        format!(
            "{} {} {}",
            seconds("seconds"),
            seconds("default_seconds"),
            exchange["default_bottleneck"]["name"]
        )
    };
    assert_eq!(limit("n[0-1]", "0,4,50e9\n0,5,25e9\n"), r#"3 3 "the NIC mlx5_0 of n0, sending""#);
    assert_eq!(limit("n0,n2", "0,2,400e9\n"), r#"2 2 "the link from GPU 0 to GPU 2 of n0""#);
    // A message that changes rails needs the slow uplinks, even within a unit.
    let mut tapered = railed();
    tapered["network"]["tree"]["levels"][0] =
        json!({"name": "unit", "count": 2, "cost": 40, "link_speed": 6.25});
    home.write("m.json", tapered.to_string());
    assert_eq!(limit("n[0-1]", "0,5,25e9\n"), r#"1 4 "the uplinks from the leaf of n0 on rail 0""#);
}

#[test]
fn ranks_take_several_gpus_or_share_them_evenly() {
    let home = Home::new();
    home.write("m.json", railed().to_string());
    let place =
        |options: &str| home.rankwise(&format!("place --machine-file m.json --json {options}"));
    let gpus = |options: &str| {
        let placed = parsed(&place(options).succeeds());
        let all =
            placed["devices"].as_array().unwrap().iter().map(|own| own["gpu_numbers"].to_string());
        let mut all: Vec<String> = all.collect();
        all.sort();
        all.concat()
    };
    assert_eq!(gpus("--pattern ring:2 --gpus-per-rank 2"), "[0,1][2,3]");
    let linked = gpus("--pattern ring:2 --gpus-per-rank 1 --ranks-per-node 2");
    assert!(["[0][2]", "[1][3]"].contains(&&linked[..]), "{linked}");
    assert_eq!(gpus("--pattern ring:6 --ranks-per-gpu 4"), "[0][0][1][1][2][3]");
    assert_eq!(gpus("--pattern ring:2 --gpus-per-rank 1 --gpus n3=1,2"), "[1][2]");
    assert_eq!(gpus("--pattern training:data=4 --gpus-per-rank 0"), "");
    let far = parsed(
        &place("--pattern ring:2 --gpus-per-rank 1 --gpus n3=0-1 --cores n3=0-3,12-15").succeeds(),
    );
    assert!(
        far["warnings"][0].as_str().unwrap().contains("too few cores near GPU 1 of n3"),
        "{far}"
    );
    for (options, cause) in [
        ("--pattern ring:17 --gpus-per-rank 1", "only 16 places for a rank with its GPUs"),
        ("--pattern ring:2 --gpus-per-rank 5", "has 4 GPUs on n0, too few"),
        ("--pattern ring:2 --gpus-per-rank 1 --gpus n0=4", "has no GPU 4"),
    ] {
        place(options).fails_with(cause);
    }
}

#[test]
fn the_choice_of_gpus_is_that_of_brute_force() {
    let home = Home::new();
    let mut state = 7u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    for (gpus, ranks) in [(4, 4), (6, 4), (6, 6), (8, 3), (8, 7), (8, 8), (8, 8)] {
        let mut square = |side: usize, value: &dyn Fn(u64) -> f64| {
            let upper: Vec<f64> = (0..side * side).map(|_| value(below(4))).collect();
            let at =
                |a: usize, b: usize| if a == b { 0.0 } else { upper[a.min(b) * side + a.max(b)] };
            (0..side).map(|a| (0..side).map(|b| at(a, b)).collect()).collect::<Vec<Vec<f64>>>()
        };
        let speeds = square(gpus, &|links| 25.0 * (1 + links) as f64);
        let bytes = square(ranks, &|size| 10f64.powi(size as i32));
        let devices: Vec<Value> = speeds.iter().map(|own| json!({"link_speeds": own})).collect();
        let mut machine = railed();
        machine["node"]["gpus"] = json!(devices);
        home.write("m.json", machine.to_string());
        let pairs = || (0..ranks).flat_map(|a| (0..a).map(move |b| (a, b)));
        let rows: String = pairs().map(|(a, b)| format!("{a},{b},{}\n", bytes[a][b])).collect();
        home.write("t.csv", format!("src,dst,bytes\n{rows}"));
        let job = "--traffic t.csv --gpus-per-rank 1 --nodes n0 --objective cost --json";
        let placed =
            parsed(&home.rankwise(&format!("place --machine-file m.json {job}")).succeeds());
        let chosen: Vec<usize> = (0..ranks)
            .map(|rank| placed["devices"][rank]["gpu_numbers"][0].as_u64().unwrap() as usize)
            .collect();
        assert_eq!(BTreeSet::from_iter(&chosen).len(), ranks);

        let time =
            |of: &Vec<usize>| pairs().map(|(a, b)| bytes[a][b] / speeds[of[a]][of[b]]).sum::<f64>();
        let mut choices = vec![Vec::new()];
        for _ in 0..ranks {
            let longer = |own: Vec<usize>| {
                (0..gpus)
                    .filter(|gpu| !own.contains(gpu))
                    .map(|gpu| [&own[..], &[gpu]].concat())
                    .collect::<Vec<_>>()
            };
            choices = choices.into_iter().flat_map(longer).collect();
        }
        let least = choices.iter().map(time).fold(f64::INFINITY, f64::min);
        assert!(time(&chosen) <= least * (1.0 + 1e-9), "{gpus} GPUs, {ranks} ranks");
    }
}

#[test]
fn kubernetes_nodes_are_a_machine_and_a_selection_is_an_affinity() {
    let home = Home::new();
    home.write("nodes.json", seed("machine-kubernetes"));
    let select = "select --count 2 --busy worker-a --machine-file";
    assert_eq!(home.rankwise(&format!("{select} nodes.json")).succeeds(), "worker-b,worker-d\n");
    home.rankwise("machine import m nodes.json --topology example.org/rack -o racks.json")
        .succeeds();
    let affinity = home.rankwise(&format!("{select} racks.json --format affinity")).succeeds();
    let terms: Vec<&str> =
        affinity.lines().filter_map(|line| line.split_once("values: ")).map(|own| own.1).collect();
    assert_eq!(terms, [r#"["worker-c"]}]"#, r#"["worker-d"]}]"#], "{affinity}");
    let placed = home
        .rankwise("place --machine-file nodes.json --pattern training:tensor=4,data=4 --json")
        .succeeds();
    assert_eq!(parsed(&placed)["node_count"], 4);
}
