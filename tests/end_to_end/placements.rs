//! Placing and scoring over REST, and how the work is stopped.

use std::io::Write;

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(places_and_scores_stored_documents);

fn with(request: &Value, changes: Value) -> Value {
    let mut request = request.clone();
    request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    request
}

fn places_and_scores_stored_documents(store: Store) {
    let daemon = Daemon::start(store);
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/machines/m", torus(&[1]));
    daemon.put("/v1/traffic/ring", ring_file());
    let request = json!({"machine": "m@1", "traffic_name": "ring"});
    let placed = daemon.post("/v1/placements", &request).ok();
    assert_eq!(placed["cost"], RING_OPTIMUM);
    assert_eq!((&placed["machine_version"], &placed["traffic_version"]), (&json!(1), &json!(1)));
    let shares: Value = placed["shares"]
        .as_array()
        .unwrap()
        .iter()
        .map(|s| json!([s["within"], s["share"], s["cumulative_share"]]))
        .collect();
    assert_eq!(
        shares,
        json!([
            ["socket", 0.5, 0.5],
            ["node", 0.25, 0.75],
            ["switch", 0.125, 0.875],
            ["machine", 0.125, 1.0]
        ])
    );

    let score = |changes| {
        daemon.post(
            "/v1/scores",
            &with(
                &with(&request, json!({"hosts": placed["hosts"], "cores": placed["cores"]})),
                changes,
            ),
        )
    };
    let scored = score(json!({})).ok();
    for field in ["cost", "default_cost", "lower_bound", "shares", "total_bytes"] {
        assert_eq!(scored[field], placed[field], "{field}");
    }
    score(json!({"cores": vec![0; 16]})).refused(400, "share core 0");
    score(json!({"cores": vec![4; 16]})).refused(400, "cores are 0 to 3");
    score(json!({"hosts": ["n0"], "cores": [0]}))
        .refused(400, "has 1 ranks, but the traffic has 16");
}

#[test]
fn bad_requests_name_their_fault() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/traffic/ring", ring_file());
    let request = json!({"machine": "m", "traffic": tangle(16)});
    let inline = |ranks: u64, bytes: Value| json!({"traffic": {"rank_count": ranks, "src": [0], "dst": [1], "bytes": bytes}});
    for (change, status, cause) in [
        (json!({"machine": "other"}), 404, "no machine is named \"other\""),
        (json!({"machine": ""}), 400, "names no machine"),
        (json!({"nodes": "n[0-2]"}), 400, "16 ranks, but the allocation has only 12 cores"),
        (json!({"nodes": "n[0-4]"}), 400, "host \"n4\" is not in the machine"),
        (json!({"nodes": ""}), 400, "names no host"),
        (json!({"nodes": "n[0-99999999999]"}), 400, "limit of 2097152 hosts"),
        (json!({"effort": "most"}), 400, "one of: fast, default, best"),
        (json!({"efort": "fast"}), 400, "unknown field `efort`"),
        (json!({"time_limit_seconds": -1}), 400, "must be above 0"),
        (json!({"cores_per_rank": 2}), 400, "only 8 places"),
        (json!({"traffic_name": "ring"}), 400, "exactly one of"),
        (json!({"pattern": "ring:4"}), 400, "exactly one of"),
        (json!({"traffic": null, "pattern": "alltoall:1000000"}), 400, "limit of 40000000 entries"),
        (inline(0, json!([1])), 400, "from 1 to 4194304"),
        (inline(4_000_000_000, json!([1])), 400, "from 1 to 4194304"),
        (inline(1, json!([1])), 400, "entry 0: rank 1 is out of range"),
        (inline(2, json!([-1])), 400, "entry 0: -1.0 is not a number of bytes"),
        (inline(2, json!(["Infinity"])), 400, "is not a number of bytes"),
        (inline(2, json!([])), 400, "equally long"),
    ] {
        daemon.post("/v1/placements", &with(&request, change)).refused(status, cause);
    }
}

#[test]
fn a_pattern_stands_in_for_a_profile() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put(
        "/v1/machines/m",
        json!({"network": torus(&[4, 4])["network"], "node": levels(&[("core", 8, 0)])}),
    );
    let request = json!({"machine": "m", "pattern": "stencil:8x8,bytes=1", "ranks_per_node": 4, "cores_per_rank": 2});
    let placed = daemon.post("/v1/placements", &request).ok();
    // Each block of 2x2 sends over 8 edges, one hop each.
    assert_eq!(
        (&placed["cost"], &placed["optimal"], &placed["algorithm"]),
        (&json!(128.0), &json!(true), &json!("lattice"))
    );
    let line = "place --machine m --pattern stencil:8x8,bytes=1 --ranks-per-node 4 \
        --cores-per-rank 2 --json";
    let mut again: Value = serde_json::from_str(&daemon.rankwise(line).succeeds()).unwrap();
    assert_ne!(std::mem::replace(&mut again["id"], placed["id"].clone()), placed["id"]);
    again["elapsed_seconds"] = placed["elapsed_seconds"].clone();
    assert_eq!(again, placed);
}

#[test]
fn a_score_holds_a_placement_to_the_layout_that_it_claims() {
    let daemon = Daemon::start(Store::Sqlite);
    let node = levels(&[("socket", 2, 3), ("core", 10, 1)]);
    daemon.put("/v1/machines/m", json!({"network": small_tree()["network"], "node": node}));
    let request = json!({"machine": "m", "pattern": "ring:3,bytes=1", "hosts": ["n0", "n0", "n0"], "cores_per_rank": 4});
    let score = |changes| daemon.post("/v1/scores", &with(&request, changes));
    score(json!({"cores": [0, 4, 8], "ranks_per_node": 2}))
        .refused(400, "n0 has 3 ranks, but may have only 2");
    // The slots are cores 0, 4, 10 and 14, but other cores can do better than those.
    let scored = score(json!({"cores": [1, 5, 10], "ranks_per_node": 4, "fill": "pack"})).ok();
    assert_eq!(
        (&scored["cost"], &scored["lower_bound"], &scored["optimal"]),
        (&json!(14.0), &json!(6.0), &json!(false))
    );
}

#[test]
fn a_small_job_on_the_largest_machine_needs_no_list_of_it() {
    let daemon = Daemon::start(Store::Sqlite);
    let flat = json!({"network": {"tree": levels(&[("node", 1 << 25, 9)])}, "node": levels(&[("core", 1 << 16, 1)])});
    for machine in [torus(&[64, 64, 64, 64, 2]), torus(&[1 << 25]), flat] {
        daemon.put("/v1/machines/m", machine);
        for algorithm in ["auto", "treematch"] {
            let placed = daemon.post(
                "/v1/placements",
                &json!({"machine": "m", "traffic": tangle(50), "algorithm": algorithm}),
            );
            assert_eq!(placed.ok()["hosts"].as_array().unwrap().len(), 50);
        }
    }
}

/// A daemon that works on one job at a time, and a request that would keep it busy for minutes.
pub(crate) fn long_job() -> (Daemon, Value) {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1", "--threads", "1"]);
    daemon.put("/v1/machines/m", torus(&[64, 64, 64]));
    let entries: String = tangled_pairs(200_000)
        .map(|(a, b, bytes)| format!("{} {} {bytes}\n", a + 1, b + 1))
        .collect();
    daemon.put(
        "/v1/traffic/t",
        format!("%%MatrixMarket matrix coordinate real general\n200000 200000 800000\n{entries}"),
    );
    wait_until("the upload's threads end", || !daemon.is_searching());
    (daemon, json!({"machine": "m", "effort": "best", "traffic_name": "t"}))
}

pub(crate) fn expect_idle(daemon: &Daemon) {
    wait_until("the search stops", || !daemon.is_searching());
    daemon
        .post("/v1/placements", &json!({"machine": "preset:midplane", "traffic": tangle(2)}))
        .ok();
}

#[test]
fn work_stops_when_the_caller_leaves() {
    let (daemon, request) = long_job();
    let mut socket = std::net::TcpStream::connect(&daemon.address).unwrap();
    let body = request.to_string();
    write!(
        socket,
        "POST /v1/placements HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    wait_until("the search starts", || daemon.is_searching());

    // Look-ups go on, and a second job waits its turn until its deadline.
    assert_eq!(daemon.get("/v1/machines/m")["version"], 1);
    let second = json!({"machine": "m", "traffic": tangle(2)}).to_string();
    let waited = daemon.send("POST /v1/placements", &[("request-timeout", "0.3")], second);
    assert_eq!(waited.refused(504, "deadline"), "deadline_exceeded");

    drop(socket);
    expect_idle(&daemon);
}

#[test]
#[ignore = "slow"]
fn work_stops_at_the_deadline() {
    let (daemon, request) = long_job();
    daemon
        .send("POST /v1/placements", &[("request-timeout", "4")], request.to_string())
        .refused(504, "deadline");
    expect_idle(&daemon);
}

#[test]
fn a_time_limit_gives_the_best_so_far() {
    let (daemon, request) = long_job();
    let placed =
        daemon.post("/v1/placements", &with(&request, json!({"time_limit_seconds": 0.5}))).ok();
    assert_eq!(placed["time_limit_reached"], true);
    assert!(placed["cost"].as_f64() <= placed["default_cost"].as_f64());
    assert_eq!(placed["hosts"].as_array().unwrap().len(), 200_000);
}
