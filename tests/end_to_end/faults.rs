//! Postgres goes away, and daemons are stopped and killed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rand_mt::Mt;
use serde_json::json;

use crate::harness::*;
use crate::placements::long_job;

fn is_ready(daemon: &Daemon) -> bool {
    daemon.send("GET /readyz", &[], "").status == 200
}

#[test]
#[ignore = "slow"]
fn what_is_cached_is_served_while_postgres_is_away() {
    let postgres = Postgres::new();
    let daemon = Daemon::on(Home::new(), &postgres.url(), &["--listen", "0.0.0.0:0"]);
    let token = daemon.token("ada --role user");
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/traffic/t", ring_file());
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    for (version, is_frozen) in [(1, false), (2, true)] {
        if is_frozen {
            postgres.signal("STOP")
        } else {
            postgres.crash()
        }
        let begin_call = |line: &'static str| {
            let address = daemon.address.clone();
            let header = format!("Bearer {TOKEN}");
            std::thread::spawn(move || try_send(&address, line, &[("authorization", &header)], b""))
        };
        // This write is under way before the daemon knows.
        let early = begin_call("DELETE /v1/machines/m");
        // Each unknown name makes the daemon ask the store, and they must not wait for it one after
        // another.
        let askers: Vec<_> = (0..60).map(|_| begin_call("GET /v1/machines/x")).collect();
        wait_until("all are refused", || askers.iter().all(|asker| asker.is_finished()));
        for refusal in [
            early.join().unwrap().unwrap(),
            daemon.call("PUT /v1/machines/other", small_tree().to_string()),
        ] {
            assert_eq!(refusal.header("retry-after"), "1");
            assert_eq!(refusal.refused(503, "the store is unavailable"), "unavailable");
        }
        wait_until("the daemon says that it is not ready", || !is_ready(&daemon));
        daemon.send("GET /healthz", &[], "").ok();
        let job = json!({"machine": "m", "traffic_name": "t"}).to_string();
        assert_eq!(daemon.call_as(&token, "POST /v1/placements", job).ok()["cost"], RING_OPTIMUM);
        assert_eq!(
            daemon.call_as(&token, "GET /v1/rule-sets/site?format=ompi-json", "").status,
            200
        );
        let query = json!({"queries": [{"collective": "bcast", "comm_size": 8, "data_size": 8}]})
            .to_string();
        assert_eq!(
            daemon.call_as(&token, "POST /v1/rule-sets/site/decisions", query).ok()["decisions"][0]
                ["algorithm_id"],
            3
        );
        if is_frozen {
            postgres.signal("CONT")
        } else {
            postgres.start()
        }
        wait_until("the daemon recovers", || is_ready(&daemon));
        assert_eq!(daemon.put("/v1/machines/other", small_tree())["version"], version);
    }
}

#[test]
#[ignore = "slow"]
fn sigterm_lets_calls_finish_but_not_for_ever() {
    let (mut daemon, mut request) = long_job();
    request["time_limit_seconds"] = 2.into();
    let place = |address: String, body: String| {
        std::thread::spawn(move || try_send(&address, "POST /v1/placements", &[], body.as_bytes()))
    };
    let mut endless =
        Daemon::on(Home::new(), &daemon.database_url, &["--drain", "200ms", "--threads", "1"]);
    let lost = place(
        endless.address.clone(),
        json!({"machine": "m", "effort": "best", "traffic_name": "t"}).to_string(),
    );
    wait_until("the search starts", || endless.is_searching());
    assert!(endless.terminate().success() && lost.join().unwrap().is_err());

    let mut patient = Daemon::on(Home::new(), &daemon.database_url, &["--drain", "5m"]);
    let _idle = std::net::TcpStream::connect(&patient.address).unwrap();
    let kept = place(patient.address.clone(), request.to_string());
    wait_until("the search starts", || patient.is_searching());
    assert!(patient.terminate().success() && daemon.terminate().success());
    assert_eq!(kept.join().unwrap().unwrap().ok()["time_limit_reached"], true);
}

/// A profile in which every entry tells which write it was.
fn marked(mark: u32) -> String {
    let entries: String = (1..=200).map(|rank| format!("{rank} {} {mark}\n", rank + 1)).collect();
    format!("%%MatrixMarket matrix coordinate real general\n201 201 200\n{entries}")
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// `tests/soak` runs this with more rounds.
#[test]
fn every_acknowledged_write_survives_kills_and_crashes() {
    let rounds = std::env::var("RANKWISE_SOAK_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let postgres = Postgres::new();
    let mut random = Mt::new(7);
    let mut daemons = [(); 2].map(|()| Daemon::on(Home::new(), &postgres.url(), &[]));
    let addresses = Mutex::new(daemons.each_ref().map(|daemon| daemon.address.clone()));
    let acknowledged = Mutex::new(BTreeMap::new());
    let marks = AtomicU32::new(1);
    let done = AtomicBool::new(false);
    let write = || {
        while !done.load(Relaxed) {
            let mark = marks.fetch_add(1, Relaxed);
            let address = addresses.lock().unwrap()[mark as usize % 2].clone();
            let name = mark % 3;
            let headers = [("authorization", &*format!("Bearer {TOKEN}"))];
            match try_send(
                &address,
                &format!("PUT /v1/traffic/t{name}"),
                &headers,
                marked(mark).as_bytes(),
            ) {
                Ok(reply) if reply.status != 503 => {
                    let version = reply.ok()["version"].as_u64().unwrap();
                    assert_eq!(
                        acknowledged.lock().unwrap().insert((name, version), mark),
                        None,
                        "a version was given twice"
                    );
                }
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    };
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&done);
        (0..4).for_each(|_| drop(scope.spawn(write)));
        let mut let_writers_work = || {
            let target = acknowledged.lock().unwrap().len() + 5 + random.next_u32() as usize % 20;
            wait_until("writes go on", || acknowledged.lock().unwrap().len() >= target);
        };
        for round in 0..rounds {
            let_writers_work();
            daemons[round % 2].restart();
            addresses.lock().unwrap()[round % 2] = daemons[round % 2].address.clone();
            let_writers_work();
            postgres.crash();
            postgres.start();
        }
        let_writers_work();
    });

    let witness = daemons[0].replica();
    let acknowledged = acknowledged.into_inner().unwrap();
    let mut stored = BTreeMap::new();
    for name in 0..3 {
        for version in 1..=witness.get(&format!("/v1/traffic/t{name}"))["version"].as_u64().unwrap()
        {
            let file =
                witness.send(&format!("GET /v1/traffic/t{name}@{version}/file"), &[], "").text;
            let mark = file
                .split_whitespace()
                .last()
                .unwrap()
                .parse()
                .unwrap_or_else(|_| panic!("{file}"));
            assert_eq!(file, marked(mark), "t{name}@{version} is not whole");
            stored.insert((name, version), mark);
        }
    }
    assert!(
        acknowledged.iter().all(|(key, mark)| stored.get(key) == Some(mark)),
        "an acknowledged write is lost"
    );
    let tried = marks.into_inner() - 1;
    let kept = acknowledged.len();
    println!(
        "{rounds} kills and {rounds} crashes: {tried} writes tried, {kept} acknowledged, {} stored",
        stored.len()
    );
}
