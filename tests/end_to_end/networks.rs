//! Routes, Blue Gene/Q conversions, link loads and simulations, over REST, gRPC and the command.

use rankwise::{Client, ErrorKind, v1};
use serde_json::{Value, json};

use crate::harness::*;
use crate::placements::expect_idle;

fn ring_traffic() -> Value {
    json!({"rank_count": 4, "src": [0, 1, 2, 3], "dst": [2, 3, 0, 1], "bytes": [64, 64, 128, 32]})
}

fn long_run() -> Value {
    json!({"machine": "preset:midplane", "synthetic": {"pattern": "uniform", "messages_per_node": 10_000, "load": 0.5}})
}

#[test]
fn routes_and_links_are_named_on_tori_and_trees() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put("/v1/machines/tree", small_tree());
    daemon.put(
        "/v1/machines/mixed",
        json!({"network": {"torus": {"dims": [4, 3], "wrap": [true, false], "hop_cost": 10}}}),
    );
    let routes = |name: &str, src: &str, dst: &str| {
        daemon.post(
            &format!("/v1/machines/{name}/routes"),
            &json!({"pairs": [{"src": src, "dst": dst}]}),
        )
    };
    let route = |distance: f64, hops: u32, hosts: &[&str]| json!([{"distance": distance, "hops": hops, "hosts": hosts, "unreachable": false}]);
    assert_eq!(
        routes("mixed", "n0", "n11").ok()["routes"],
        route(30.0, 3, &["n0", "n9", "n10", "n11"])
    );
    assert_eq!(routes("mixed", "n5", "n5").ok()["routes"], route(0.0, 0, &["n5"]));
    assert_eq!(routes("tree", "n0", "n3").ok()["routes"], route(100.0, 4, &[]));
    routes("tree", "n0", "x").refused(400, "pair 0: host \"x\" is not in the machine");
    routes("preset:vax", "n0", "n1").refused(404, "node-board");

    let loads = |machine: &str, hosts: [&str; 4], cores: [u32; 4]| {
        let request = json!({"machine": machine, "traffic": ring_traffic(), "hosts": hosts, "cores": cores, "ranks_per_node": 1, "limit": 2});
        daemon.post("/v1/link-loads", &request).ok()
    };
    let link = |src: &str, dst: &str, direction: &str, bytes: f64| json!({"src": src, "dst": dst, "direction": direction, "bytes": bytes, "cables": 1.0});
    let on_tree = loads("tree", ["n0", "n2", "n1", "n3"], [0; 4]);
    assert_eq!(
        on_tree["placed"]["links"],
        json!([link("switch 0", "n0", "down", 128.0), link("n1", "switch 0", "up", 128.0)])
    );
    assert_eq!(
        on_tree["default_order"]["links"],
        json!([link("root", "switch 0", "down", 160.0), link("switch 1", "root", "up", 160.0)])
    );
    let on_torus = loads("mixed", ["n0", "n1", "n9", "n4"], [0; 4]);
    let expected = json!({"busiest_bytes": 128.0, "mean_bytes": 72.0, "total_bytes": 288.0, "links_used": 4,
        "links": [link("n9", "n0", "0+", 128.0), link("n0", "n9", "0-", 64.0)]});
    assert_eq!(on_torus["placed"], expected);
}

#[test]
fn a_whole_map_agrees_with_its_pairs_and_other_machines_are_told_why_not() {
    let daemon = Daemon::start(Store::Sqlite);
    let ask = |path: &str, request: Value| daemon.post(&format!("/v1/machines/{path}"), &request);
    let layout = json!({"mapping": "TEDCBA", "processes_per_node": 2, "threads_per_process": 2});
    let located = ask(
        "preset:bgq-128/coordinates",
        json!({"layout": layout, "ranks": Vec::from_iter(0..512)}),
    )
    .ok();
    assert!(located["warnings"][0].as_str().unwrap().contains("T is not last"));
    let back =
        ask("preset:bgq-128/ranks", json!({"layout": layout, "locations": located["locations"]}))
            .ok();
    assert_eq!(back["ranks"], json!(Vec::from_iter(0..512)));
    let pair =
        |to: &Value| json!({"local": located["locations"][77]["coords"], "remote": to["coords"]});
    let pairs = ask(
        "preset:bgq-128/fifo-maps",
        json!({"pairs": located["locations"].as_array().unwrap().iter().map(pair).collect::<Value>()}),
    )
    .ok();
    let whole = ask("preset:bgq-128/fifo-maps", json!({"layout": layout, "rank": 77})).ok();
    let spelt_out = whole["map"]
        .as_str()
        .unwrap()
        .chars()
        .map(|digit| whole["legend"][digit.to_digit(16).unwrap() as usize].clone());
    assert_eq!(spelt_out.collect::<Value>(), pairs["fifos"]);

    for (name, machine) in
        [("tree", small_tree()), ("cube", torus(&[4, 4, 4])), ("long", torus(&[2, 65, 2, 2, 2]))]
    {
        daemon.put(&format!("/v1/machines/{name}"), machine);
    }
    for (path, request, cause) in [
        ("tree/fifo-maps", json!({}), "the machine is a tree"),
        ("cube/coordinates", json!({}), "3-dimensional"),
        ("long/fifo-maps", json!({}), "B is 65 long"),
        (
            "preset:rack/fifo-maps",
            json!({"pairs": [{"local": [0, 0, 0, 8, 0, 0]}]}),
            "pair 0: in `local`, D is 8, but runs from 0 to 7",
        ),
        (
            "preset:rack/fifo-maps",
            json!({"cutoffs": {"plus": [64, 0, 0, 0, 0]}}),
            "plus cutoffs, A is 64",
        ),
        (
            "preset:rack/fifo-maps",
            json!({"rank": 0, "layout": {"processes_per_node": 65}}),
            "has 64",
        ),
        ("preset:rack/coordinates", json!({"ranks": [1024]}), "out of range"),
        (
            "preset:rack/coordinates",
            json!({"layout": {"mapping": "AABCDE"}}),
            "each of ABCDET once",
        ),
        (
            "preset:rack/coordinates",
            json!({"layout": {"processes_per_node": 1 << 22}}),
            "more than the limit",
        ),
        (
            "preset:rack/coordinates",
            json!({"layout": {"map": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}}),
            "processes 0 and 1 are both at",
        ),
        (
            "preset:rack/ranks",
            json!({"layout": {"map": [1, 0, 0, 0, 0, 0]}, "locations": [{"folded": [0, 0, 0, 0]}]}),
            "no rank at",
        ),
        (
            "preset:rack/ranks",
            json!({"locations": [{"coords": [0, 0, 0, 0, 0, 0], "node": 1}]}),
            "not one place",
        ),
    ] {
        ask(path, request).refused(400, cause);
    }
    let crowd =
        format!("{{\"locations\": [{}{{}}]}}", "{},".repeat(rankwise_proto::MAX_ITEMS + 100));
    daemon
        .send("POST /v1/machines/preset:rack/ranks", &[], crowd)
        .refused(400, "lists hold more than the limit");
}

#[test]
fn a_simulation_is_refused_past_its_budget_and_obeys_its_deadline_and_time_limit() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1"]);
    let simulate = |request: &Value, seconds: &str| {
        daemon.send("POST /v1/simulations", &[("request-timeout", seconds)], request.to_string())
    };
    let changed = |change: Value| {
        let mut request = long_run();
        request.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        request
    };
    std::thread::scope(|scope| {
        let running = scope.spawn(|| simulate(&long_run(), "4"));
        wait_until("the simulation runs", || daemon.is_searching());
        // The one turn is taken, so another simulation waits, and a refusal does not.
        simulate(&changed(json!({"time_limit_seconds": 0.01})), "0.2").refused(504, "deadline");
        simulate(&changed(json!({"machine": "preset:mira"})), "1")
            .refused(400, "about 106170480044 chunk-hops");
        running.join().unwrap().refused(504, "deadline");
    });
    expect_idle(&daemon);
    let partial = simulate(&changed(json!({"time_limit_seconds": 0.3})), "60").ok();
    assert!(
        partial["time_limit_reached"] == true
            && partial["messages_delivered"].as_u64() < Some(5_120_000),
        "{partial}"
    );
    assert!(partial["busiest_link_use"].as_f64() < Some(1.0), "{partial}");

    daemon.put("/v1/machines/tree", small_tree());
    let one = |message: Value| json!({"synthetic": null, "messages": [message]});
    for (change, cause) in [
        (json!({"machine": "tree"}), "only on a torus or mesh"),
        (json!({"link": {"buffer_chunks": 1}}), "buffer_chunks is 1"),
        (json!({"link": {"bytes_per_ns": "NaN"}}), "bytes_per_ns is NaN"),
        (json!({"link": {"packet_bytes": 1 << 20}}), "chunks in a packet is 32768"),
        (json!({"synthetic": null}), "one of `messages` and `synthetic`"),
        (json!({"synthetic": {"messages_per_node": 1}}), "one of `mean_gap_ns` and `load`"),
        (one(json!({"src": "n0", "dst": "n1", "bytes": 0.5})), "message 0: bytes is 0.5"),
        (one(json!({"src": "n0", "dst": "n1", "start_ns": -1})), "message 0: start_ns"),
        (one(json!({"src": "n0", "dst": "n1", "bytes": 1e15})), "the budget is"),
    ] {
        simulate(&changed(change), "60").refused(400, cause);
    }
}

#[tokio::test]
async fn the_library_makes_every_network_call() {
    let daemon = Daemon::start(Store::Sqlite);
    let client = Client::connect(&daemon.address).await.unwrap();
    let presets = client.list_presets().await.unwrap();
    assert_eq!([0, 13, 14].map(|at| presets[at].node_count), [32, 49_152, 98_304]);
    assert_eq!(client.hosts("preset:sequoia").await.unwrap().len(), 98_304);
    let name = || "preset:midplane".to_owned();
    let pairs = vec![v1::HostPair { src: "n0".into(), dst: "n511".into() }];
    assert_eq!(
        client.find_routes(v1::RoutesRequest { name: name(), pairs }).await.unwrap().routes[0].hops,
        5
    );
    let locations = client
        .locate_ranks(v1::CoordinatesRequest { name: name(), ranks: vec![511], layout: None })
        .await
        .unwrap()
        .locations;
    assert_eq!(locations[0].coords, [3, 3, 3, 3, 1, 0]);
    assert_eq!(
        client
            .find_ranks(v1::RanksRequest { name: name(), locations, layout: None })
            .await
            .unwrap()
            .ranks,
        [511]
    );
    assert_eq!(
        client
            .map_fifos(v1::FifoRequest { name: name(), rank: Some(0), ..Default::default() })
            .await
            .unwrap()
            .map
            .len(),
        512
    );

    let job = json!({"machine": name(), "pattern": "fft:8x16", "ranks_per_node": 1});
    let request = v1::PlaceRequest {
        objective: "congestion".into(),
        effort: "fast".into(),
        ..serde_json::from_value(job.clone()).unwrap()
    };
    let v1::Placement { hosts, cores, congestion, .. } = client.place(request).await.unwrap();
    let request = v1::LinkLoadRequest {
        hosts: hosts.clone(),
        cores: cores.clone(),
        ..serde_json::from_value(job.clone()).unwrap()
    };
    let loads = client.load_links(request).await.unwrap();
    let congestion = congestion.unwrap();
    assert_eq!(
        [loads.placed, loads.default_order].map(|side| side.unwrap().busiest_bytes),
        [congestion.bytes, congestion.default_bytes]
    );
    let request = v1::WhatIfRequest {
        hosts,
        cores,
        budget_chunk_hops: Some(50_000),
        ..serde_json::from_value(job).unwrap()
    };
    let over_rest = daemon.post("/v1/what-ifs", &json!(request)).ok();
    let over_grpc = client.simulate_what_if(request).await.unwrap();
    assert!(over_grpc.scale < 1.0 && over_rest == json!(over_grpc));
    let empty =
        client.simulate(v1::SimulationRequest { machine: name(), ..Default::default() }).await;
    assert_eq!(empty.unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn the_command_answers_alike_with_and_without_a_daemon() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.write("m.json", daemon.rankwise("machine get preset:bgq-64").succeeds());
    daemon.rankwise("machine put m m.json").succeeds();
    daemon.home.write("job.map", "# two processes\r\n1 0 3 0 1 2\r\n\r\n0,0,0,0,0,0\r\n");
    daemon.home.write("messages.csv", "Week 3\nBytes;DST;src\n512;n1;n0\n");
    for (arguments, start) in [
        ("routes n0 n9", "n0\tn9\t3\t30\tn0 n4 n8 n9\n"),
        (
            "bgq coordinates --mapping TABCDE --processes-per-node 2 65",
            "65\t0,0,0,0,1,1\t0,0,1,1\t1\n",
        ),
        ("bgq coordinates --map-file job.map", "0\t1,0,3,0,1,2\t3,7,1,2\t45\n1\t"),
        ("bgq ranks --folded --map-file job.map 3,7,1,2", "0\n"),
        ("bgq fifos 0,0,0,0,0,0 0,0,3,0,0,0", "C-\t0x0800\n"),
        ("bgq fifos --plus 0,0,3,0,0 --minus 0,0,0,0,0 0,0,0,0,0,0 0,0,3,0,0,0", "C+\t0x0400\n"),
        ("bgq fifo-map 0", "0\tLOCAL1\t0x0010\n1\tE-\t0x0080\n2\tD+"),
        ("simulate --messages messages.csv --no-jitter", "completion          256.2 ns\n"),
        ("simulate --load 0.2,0.8 --messages-per-node 5", "LOAD   BYTES/NS"),
        (
            "links --pattern ring:32,bytes=10 --ranks-per-node 1",
            "here: 1.0000e1 bytes on the busiest link",
        ),
        ("what-if --pattern ring:32 --ranks-per-node 1 --budget 10000", "                    here"),
    ] {
        let ways = [
            "--machine m",
            "--machine-file m.json --server 127.0.0.1:1",
            "--machine preset:bgq-64 --server 127.0.0.1:1",
        ];
        let printed =
            ways.map(|machine| daemon.rankwise(&format!("{arguments} {machine}")).succeeds());
        assert!(
            printed[0].starts_with(start) && printed.iter().all(|one| *one == printed[0]),
            "{arguments}: {printed:?}"
        );
    }
    daemon.rankwise("simulate --machine m --messages-per-node 3 --plot sweep.svg").succeeds();
    let svg = std::fs::read_to_string(daemon.home.path("sweep.svg")).unwrap();
    assert!(svg.contains("uniform traffic on m") && svg.matches("<circle").count() >= 22, "{svg}");
    daemon
        .rankwise("bgq ranks --machine m --file messages.csv")
        .fails_with("line 1: expected the columns A B C D E T");
}

#[test]
fn a_piped_machine_serves_every_request_of_a_command() {
    let home = Home::new();
    let machine = torus(&[2, 2, 2, 2, 2]).to_string();
    for (command, lines) in
        [("bgq coordinates", 32), ("simulate --load 0.2,0.8 --messages-per-node 5", 3)]
    {
        let output =
            home.rankwise(&format!("{command} --machine-file -")).with_input(machine.as_bytes());
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(printed.lines().count(), lines, "{}", String::from_utf8_lossy(&output.stderr));
    }
}
