//! Routes with speeds, predicted times, and the objective `time`.

use rand_mt::Mt;
use rankwise_api::network::{load_links, simulate_what_if};
use serde_json::json;

use super::*;

pub(super) fn transfer(bytes: f64) -> Value {
    json!({"rank_count": 2, "src": [0], "dst": [1], "bytes": [bytes]})
}

fn loads(machine: &DescribedMachine, hosts: &[&str], traffic: Value) -> v1::LinkLoads {
    let earlier = |at: usize| hosts[..at].iter().filter(|&&host| host == hosts[at]).count();
    let cores: Vec<usize> = (0..hosts.len()).map(earlier).collect();
    let request = json!({"hosts": hosts, "cores": cores, "limit": 1000});
    let mut traffic = JobTraffic::Inline(serde_json::from_value(traffic).unwrap());
    let request = serde_json::from_value(request).unwrap();
    load_links(machine.cluster(), &mut traffic, &request, &Control::default()).unwrap()
}

pub(super) fn links(machine: &DescribedMachine, hosts: &[&str], traffic: Value) -> v1::NetworkLoad {
    loads(machine, hosts, traffic).placed.unwrap()
}

/// Without the latency, and with what limits it.
fn seconds(machine: &DescribedMachine, hosts: &[&str], traffic: Value) -> (f64, String) {
    let exchange = loads(machine, hosts, traffic).exchange.unwrap();
    let rounded = ((exchange.seconds - exchange.latency_seconds) * 1e6).round() / 1e6;
    (rounded, exchange.bottleneck.unwrap().name)
}

/// Rank 0 sends a gigabyte to rank 1, and rank 2 to rank 3.
fn two_transfers() -> Value {
    json!({"rank_count": 4, "src": [0, 2], "dst": [1, 3], "bytes": [1e9, 1e9]})
}

fn machine(network: Value) -> DescribedMachine {
    let cores =
        json!([{"name": "socket", "count": 2, "cost": 3}, {"name": "core", "count": 2, "cost": 1}]);
    let node = json!({"levels": cores, "nic_speed": 4, "memory_speed": 20});
    read(json!({"network": network, "node": node}).to_string()).unwrap()
}

fn fat_tree(routing: &str) -> DescribedMachine {
    let levels = json!([
        {"name": "leaf", "count": 4, "cost": 40, "uplinks": 2, "link_speed": 1},
        {"name": "node", "count": 4, "cost": 20},
    ]);
    machine(json!({"tree": {"levels": levels, "routing": routing}}))
}

fn dragonfly(routing: &str) -> DescribedMachine {
    machine(json!({"dragonfly": {
        "groups": 4, "routers_per_group": 4, "nodes_per_router": 2, "local_cables": 2,
        "link_speed": 1, "routing": routing,
    }}))
}

fn torus(ties: &str) -> DescribedMachine {
    machine(json!({"torus": {"dims": [4, 4], "hop_cost": 10, "link_speed": 1, "ties": ties}}))
}

/// The middle leaf has two parents, and three times the speed to one of them.
fn no_tree() -> DescribedMachine {
    machine(json!({"switch_graph": {"switches": [
        {"name": "a", "nodes": "n[0-3]"},
        {"name": "b", "nodes": "n[4-7]"},
        {"name": "c", "nodes": "n[8-11]"},
        {"name": "d", "nodes": "n[12-15]"},
        {"name": "left", "switches": "a,b", "link_speed": 1},
        {"name": "right", "switches": "b,c", "link_speed": 1, "cables": 3},
        {"name": "far", "switches": "d", "link_speed": 2},
        {"name": "top", "switches": "left,right,far", "link_speed": 8},
    ]}}))
}

fn every_kind() -> [DescribedMachine; 6] {
    [
        fat_tree("pooled"),
        fat_tree("d-mod-k"),
        dragonfly("minimal"),
        dragonfly("adaptive"),
        torus("plus"),
        no_tree(),
    ]
}

#[test]
fn the_busiest_nic_memory_or_link_gives_the_time() {
    let tree = fat_tree("pooled");
    let of = |hosts: [&str; 4]| seconds(&tree, &hosts, two_transfers());
    assert_eq!(of(["n0", "n0", "n0", "n0"]), (0.1, "the memory of n0".into()));
    assert_eq!(of(["n0", "n1", "n0", "n2"]), (0.5, "the NIC of n0, sending".into()));
    assert_eq!(of(["n1", "n0", "n2", "n0"]), (0.5, "the NIC of n0, receiving".into()));
    assert_eq!(of(["n0", "n4", "n1", "n8"]), (1.0, "the link from leaf 0 to root".into()));
}

#[test]
fn under_d_mod_k_destinations_of_one_remainder_share_a_cable() {
    let tree = fat_tree("d-mod-k");
    assert_eq!(seconds(&tree, &["n0", "n4", "n1", "n5"], two_transfers()).0, 1.0);
    assert_eq!(seconds(&tree, &["n0", "n4", "n1", "n10"], two_transfers()).0, 2.0);
}

#[test]
fn a_dragonfly_routes_by_the_routers_that_link_two_groups_or_spreads_the_load() {
    let minimal = dragonfly("minimal");
    let hops = ["n1", "n2", "n8", "n10", "n16"].map(|to| route(&minimal, "n0", to).hops);
    assert_eq!((hops, route(&minimal, "n2", "n8").hops), ([2, 3, 4, 5, 4], 3));
    let hosts = ["n0", "n10", "n4", "n12"];
    let limit = "the link from group 0 to group 1".to_owned();
    assert_eq!(seconds(&minimal, &hosts, two_transfers()), (2.0, limit));
    assert_eq!(seconds(&dragonfly("adaptive"), &hosts, two_transfers()).0, 1.0);
}

#[test]
fn a_tie_on_a_torus_goes_as_the_machine_says() {
    assert_eq!(route(&torus("no-wrap"), "n3", "n1").hosts, ["n3", "n2", "n1"]);
    assert_eq!(route(&torus("plus"), "n3", "n1").hosts, ["n3", "n0", "n1"]);
    assert_eq!(route(&torus("plus"), "n2", "n0").hosts, ["n2", "n1", "n0"]);
}

#[test]
fn several_ways_share_the_bytes_by_their_speeds() {
    let used = links(&no_tree(), &["n4", "n12"], transfer(4000.0)).links;
    let on = |ends| used.iter().find(|link| (&*link.src, &*link.dst) == ends).unwrap().bytes;
    let found = [("b", "left"), ("b", "right"), ("right", "top"), ("top", "far")].map(on);
    assert_eq!(found, [1000.0, 3000.0, 3000.0, 4000.0]);
}

#[test]
fn message_counts_give_the_latency_and_outlive_an_upload() {
    let of = |file: &[u8]| {
        rankwise_api::read_traffic(file, ("", ""), None, &Control::default()).unwrap()
    };
    let latency = |file: &[u8]| {
        let traffic =
            serde_json::to_value(rankwise_api::traffic_to_wire(&of(file).profile.traffic));
        let exchange = loads(&fat_tree("pooled"), &["n0", "n1"], traffic.unwrap()).exchange;
        (exchange.unwrap().latency_seconds * 1e6).round()
    };
    assert_eq!(latency(b"0,1,8000"), 1.0);
    for file in [
        &b"Msgs;From;To;Bytes\r\n1000;0;1;8000\r\n3;1;0;8"[..],
        b"src,dst,bytes,messages\n0,1,8000,1000\n1,0,8000,1000",
        b"# POINT TO POINT\nE\t0\t1\t8000 bytes\t600 msgs sent\nI\t0\t1\t8 bytes\t400 msgs sent\n",
    ] {
        let mut written = Vec::new();
        rankwise_api::write_traffic_upload(&of(file).profile, &mut written).unwrap();
        assert_eq!([latency(file), latency(&written)], [1000.0; 2]);
    }
    let unreadable = of(b"src,dst,bytes,messages\n0,1,8,5\n1,0,8,many");
    assert!(
        unreadable.warnings[0].contains("many")
            && unreadable.profile.traffic.message_counts().is_none()
    );
}

fn irregular(ranks: u32, seed: u32) -> v1::Traffic {
    let mut random = Mt::new(seed);
    let mut next = |below: u32| random.next_u32() % below;
    let (src, dst, bytes) =
        (0..3 * ranks).map(|at| (at / 3, next(ranks), 1e6 * f64::from(1 + next(9)))).collect();
    v1::Traffic { rank_count: ranks, src, dst, bytes, ..Default::default() }
}

fn placed(machine: &DescribedMachine, traffic: &v1::Traffic, request: Value) -> v1::Placement {
    let mut traffic = JobTraffic::Inline(traffic.clone());
    let request = serde_json::from_value(request).unwrap();
    rankwise_api::place(machine.cluster(), &mut traffic, &request, &Control::default()).unwrap()
}

#[test]
fn time_is_the_default_and_is_never_slower_than_the_default_order_or_the_lowest_cost() {
    let mut gains = Vec::new();
    for (machine, seed) in every_kind().iter().zip(0..) {
        let traffic = irregular(61 - 5 * seed, seed);
        for mut request in [json!({}), json!({"effort": "fast"}), json!({"distribution": "block"})]
        {
            let quick = placed(machine, &traffic, request.clone());
            request["objective"] = json!("cost");
            let cheap = placed(machine, &traffic, request.clone()).exchange.unwrap();
            let own = quick.exchange.unwrap();
            assert_eq!(
                (&*quick.objective, own.cost_objective_seconds),
                ("time", Some(cheap.seconds))
            );
            assert!(own.seconds <= cheap.seconds.min(own.default_seconds), "{seed} {request}");
            gains.push(own.seconds / cheap.seconds);
            let runs = quick.hosts.chunk_by(String::eq).count() as u32;
            assert!(request["distribution"].is_null() || runs == quick.node_count);

            // The placement is valid, and its time is true.
            let request = v1::WhatIfRequest {
                hosts: quick.hosts,
                cores: quick.cores,
                budget_chunk_hops: Some(10_000),
                ..Default::default()
            };
            let mut traffic = JobTraffic::Inline(traffic.clone());
            let what_if =
                simulate_what_if(machine.cluster(), &mut traffic, &request, &Control::default());
            let again = what_if.unwrap().exchange.unwrap();
            assert_eq!(again, v1::Exchange { cost_objective_seconds: None, ..own });
        }
    }
    assert!(gains.iter().sum::<f64>() < 0.9 * gains.len() as f64, "{gains:?}");
}

#[test]
fn the_time_objective_gives_one_answer_on_any_number_of_threads() {
    for machine in [fat_tree("d-mod-k"), torus("plus"), no_tree()] {
        let on = |threads| {
            let work = || v1::Placement {
                elapsed_seconds: 0.0,
                ..placed(&machine, &irregular(50, 1), json!({"seed": 3}))
            };
            rankwise_api::on_threads(threads, work)
        };
        assert_eq!(on(1), on(3));
    }
}

#[test]
fn a_machine_without_speeds_predicts_nothing() {
    let plain = read(data("tree-basic.conf")).unwrap();
    let placement = place(&plain, json!({"pattern": "ring:4"})).unwrap();
    assert_eq!((&*placement.objective, placement.exchange), ("cost", None));
    refused(place(&plain, json!({"pattern": "ring:4", "objective": "time"})), "`nic_speed`");
}

#[test]
fn nodes_are_selected_on_every_kind_of_network() {
    for machine in every_kind() {
        let placement = place(&machine, json!({"pattern": "ring:8", "select": {}})).unwrap();
        let ends = [
            &placement.hosts[0],
            placement.hosts.iter().find(|&host| *host != placement.hosts[0]).unwrap(),
        ];
        assert!(placement.node_count == 2 && route(&machine, ends[0], ends[1]).hops <= 2);
    }
}
