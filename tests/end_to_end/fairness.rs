//! One caller's work does not keep another's job from starting.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

/// A call that goes on for as long as the connection is kept.
fn begin(daemon: &Daemon, token: &str, line: &str, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&daemon.address).unwrap();
    let head =
        format!("Host: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
    write!(socket, "{line} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    socket
}

#[test]
fn a_job_starts_and_an_admin_writes_while_one_user_fills_the_pool_and_its_queue() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "2", "--threads", "1", "--queue", "2"]);
    let [ada, bo] = ["ada", "bo"].map(|user| daemon.token(&format!("{user} --role user")));
    let synthetic = json!({"pattern": "uniform", "messages_per_node": 2000, "mean_gap_ns": 1000, "bytes": 1024});
    let long = json!({"machine": "preset:midplane", "synthetic": synthetic}).to_string();
    let _held = [(); 4].map(|()| begin(&daemon, &ada, "POST /v1/simulations", &long));
    wait_until("the pool and its queue are full", || daemon.metric("jobs_waiting") == 2);
    daemon.call_as(&ada, "POST /v1/simulations", &long).refused(429, "too many jobs");

    let job = json!({"machine": "preset:midplane", "pattern": "ring:8"}).to_string();
    for user in [&bo, &ada] {
        daemon.call_as(user, "POST /v1/placements", &job).ok();
    }
    daemon.put("/v1/machines/m", small_tree());
    assert_eq!(daemon.metric("jobs_waiting"), 2, "the simulations have not made room");
}

#[test]
#[ignore = "slow"]
fn a_readers_exports_hold_up_neither_rules_nor_selections() {
    let daemon = Daemon::with(Store::Sqlite, &["--memory", "2GiB"]);
    let condition = json!({"param": "data_size", "op": "<", "value": 64});
    let rule = json!({"conditions": [condition], "if_true": {"algorithm": "linear"}, "if_false": {"algorithm": "pairwise"}});
    let collectives = json!({"alltoall": {"rules": [rule]}});
    daemon.put(
        "/v1/rule-sets/site",
        json!({"library": "ompi-6.0", "max_comm_size": 8, "collectives": collectives}),
    );
    let [reader, user] =
        ["reader", "user"].map(|role| daemon.token(&format!("{role} --role {role}")));
    let export = |size: u32| format!("GET /v1/rule-sets/site?library=own&max_comm_size={size}");
    let _held: Vec<_> =
        (0..200).map(|at| begin(&daemon, &reader, &export(60_000 + at), "")).collect();
    wait_until("their queue is full", || {
        daemon.call("GET /metrics", "").text.contains("resource_exhausted")
    });

    for (token, line) in
        [(&reader, "GET /v1/rule-sets/site?library=own".into()), (&user, export(16))]
    {
        assert_eq!(daemon.call_as(token, &line, "").status, 200);
    }
    let select = json!({"machine": "preset:midplane", "count": 4}).to_string();
    daemon.call_as(&user, "POST /v1/node-selections", select).ok();
    // Those calls did not wait for the 130 exports in the queue.
    assert!(daemon.metric("rule_fetches_total{rule_set=\"site\"}") < 60);
}
