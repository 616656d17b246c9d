//! More than the daemon can take, and callers that stall.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use rankwise::{Client, ErrorKind, v1};
use serde_json::json;

use crate::harness::*;

pub(crate) fn tangled_job(seed: u32) -> v1::PlaceRequest {
    serde_json::from_value(
        json!({"machine": "preset:midplane", "traffic": tangle(8000), "effort": "best", "seed": seed}),
    )
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_refuses_with_a_time_and_look_ups_go_on() {
    let daemon = Daemon::with(Store::Postgres, &["--jobs", "1", "--threads", "1", "--queue", "0"]);
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    wait_until("the upload's threads end", || !daemon.is_searching());
    let client = Client::connect(&daemon.address).await.unwrap();
    let spare = daemon.replica();
    let twin = client.clone();
    let long = tokio::spawn(async move { twin.place(tangled_job(0)).await });
    wait_until("the search starts", || daemon.is_searching());

    let small = json!({"machine": "preset:midplane", "pattern": "ring:8"});
    let refusal = daemon.post("/v1/placements", &small);
    assert!(refusal.header("retry-after").parse::<u32>().unwrap() >= 1);
    assert_eq!(refusal.refused(429, "too many jobs"), "resource_exhausted");
    let refusal = client.place(tangled_job(1)).await.unwrap_err();
    assert!(
        refusal.kind() == ErrorKind::Unavailable
            && refusal.retry_after() >= Some(Duration::from_secs(1))
    );
    assert_eq!(daemon.send("GET /v1/rule-sets/site", &[], "").status, 200);
    let both = Client::connect(&format!("{},{}", daemon.address, spare.address)).await.unwrap();
    assert_eq!(both.place(serde_json::from_value(small).unwrap()).await.unwrap().hosts.len(), 8);
    long.abort();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_starting_job_waits_for_a_busy_daemon() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1", "--threads", "1", "--queue", "0"]);
    let hosts =
        json!({"network": {"tree": levels(&[("node", 2, 10)])}, "hosts": "localhost,other"});
    daemon.put("/v1/machines/m", hosts);
    wait_until("the upload's threads end", || !daemon.is_searching());
    let client = Client::connect(&daemon.address).await.unwrap().with_token(TOKEN).unwrap();
    let long = tokio::spawn(async move { client.place(tangled_job(0)).await });
    wait_until("the search starts", || daemon.is_searching());

    let line =
        "run --strict --time-limit 60 --machine m --pattern ring:1 -- mpirun -H localhost:1 true";
    // As the caller of the long search, since another would get a spare turn.
    let mut run = daemon.rankwise(line);
    run.envs(SMALL_CLUSTER).env("TMPDIR", daemon.home.path(""));
    let run = std::thread::spawn(move || run.succeeds());
    let metrics = || daemon.call("GET /metrics", "").text;
    wait_until("the job is refused", || metrics().contains("resource_exhausted"));
    long.abort();
    run.join().unwrap();
}

#[test]
#[ignore = "slow"]
fn a_frozen_daemon_is_not_taken_for_one_that_serves_tls() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.signal("STOP");
    // With no timeout, it is the unanswered ping that ends the call.
    for (options, cause) in [("--timeout 300ms", "did not answer"), ("", "has stopped answering")] {
        let output = daemon.rankwise(&format!("machine list {options}")).with_input(b"");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(cause) && !said.contains("https"), "{said}");
    }
}

/// With one place and no queue, a second computation would be refused.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn identical_requests_in_flight_are_computed_once() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1", "--threads", "1", "--queue", "0"]);
    let client = Client::connect(&daemon.address).await.unwrap();
    let ask = || {
        let client = client.clone();
        tokio::spawn(async move {
            client.place(v1::PlaceRequest { time_limit_seconds: Some(6.0), ..tangled_job(0) }).await
        })
    };
    let first = ask();
    wait_until("the search starts", || daemon.is_searching());
    let (joined, has_joined) = tokio::sync::oneshot::channel();
    let twin = client.clone();
    let mut joined = Some(joined);
    let watcher = tokio::spawn(async move {
        let request = v1::PlaceRequest { time_limit_seconds: Some(6.0), ..tangled_job(0) };
        twin.place_with_progress(request, move |done| {
            joined.take_if(|_| done > 0.0).into_iter().for_each(|joined| joined.send(()).unwrap())
        })
        .await
    });
    let others: Vec<_> = (0..8).map(|_| ask()).collect();
    has_joined.await.unwrap();
    // The work belongs to none of its callers, not even the first.
    first.abort();
    let placed = watcher.await.unwrap().unwrap();
    for other in others {
        let other = other.await.unwrap().unwrap();
        assert_eq!((&other.hosts, &other.cores), (&placed.hosts, &placed.cores));
    }
}

fn connect(daemon: &Daemon, sent: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(&daemon.address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.write_all(sent).unwrap();
    socket
}

/// All that the daemon says before it hangs up.
fn last_words(mut socket: TcpStream) -> String {
    let mut said = Vec::new();
    let end = socket.read_to_end(&mut said);
    assert!(
        !end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
        "the connection stays open"
    );
    String::from_utf8_lossy(&said).into()
}

#[test]
#[ignore = "slow"]
fn stalled_callers_are_cut_off() {
    let daemon = Daemon::with(Store::Sqlite, &["--idle-timeout", "1s"]);
    let http2 = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &[0, 0, 0, 4, 0, 0, 0, 0, 0]].concat();
    let path = b"/rankwise.v1.Placements/Place";
    let head =
        [&[0x83, 0x86, 0x04, path.len() as u8][..], path, &[0x0f, 0x10, 16], b"application/grpc"]
            .concat();
    let call_with_no_body =
        [&http2[..], &[0, 0, head.len() as u8, 1, 4, 0, 0, 0, 1], &head].concat();
    let half_a_body = b"POST /v1/placements HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n\r\n{";
    let silent = [
        &b""[..],
        b"PRI * HT",
        b"GET /healthz HTTP/1.1\r\nHost: x\r\nX-",
        &http2,
        &call_with_no_body,
    ];
    let sockets = silent.map(|sent| connect(&daemon, sent));
    let halted = connect(&daemon, half_a_body);
    let dripping = connect(&daemon, half_a_body);
    let mut tap = dripping.try_clone().unwrap();
    let drip = std::thread::spawn(move || {
        (0..500)
            .take_while(|_| tap.write_all(b" ").is_ok())
            .map(|_| std::thread::sleep(Duration::from_millis(100)))
            .count()
    });
    sockets.into_iter().for_each(|socket| drop(last_words(socket)));
    assert!(last_words(halted).starts_with("HTTP/1.1 408"));
    last_words(dripping);
    assert!(drip.join().unwrap() < 500);

    daemon.put("/v1/machines/m", torus(&[128, 128, 64]));
    let open_files = || {
        std::fs::read_dir(format!("/proc/{}/fd", daemon.process_id()))
            .unwrap()
            .flatten()
            .filter_map(|file| file.path().read_link().ok())
            .collect::<Vec<_>>()
    };
    let before = open_files();
    let mut unread =
        connect(&daemon, b"GET /v1/machines/m/hosts?page_size=1048576 HTTP/1.1\r\nHost: x\r\n\r\n");
    unread.read_exact(&mut [0; 12]).unwrap();
    let is_new_socket = |file: &std::path::PathBuf| {
        file.to_string_lossy().starts_with("socket:") && !before.contains(file)
    };
    wait_until("a reply that nobody reads is dropped", || !open_files().iter().any(is_new_socket));
}

/// Gzip members that unzip to `start` and then so many MiB of `piece`.
fn bomb(start: &str, piece: &str, mebibytes: usize) -> Vec<u8> {
    let zipped = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    [zipped(start), zipped(&piece.repeat((1 << 20) / piece.len())).repeat(mebibytes)].concat()
}

#[test]
#[ignore = "slow"]
fn bombs_are_refused_under_a_memory_cap() {
    let daemon = Daemon::with(Store::Postgres, &["--memory", "192MiB", "--threads", "2"]);
    let matrix = "%%MatrixMarket matrix coordinate real general\n9 9 39000000\n";
    let commas = || bomb("", ",", 24);
    for (path, file, status, cause) in [
        ("traffic/t", bomb(matrix, "1 2 3\n", 4096), 413, "--memory is 192 MiB"),
        ("traffic/t?format=csv", bomb("", " \n", 4096), 413, "--memory is 192 MiB"),
        (
            "traffic/t",
            bomb(matrix, &format!("%{}\n", " ".repeat(65_534)), 4096),
            413,
            "--memory is 192 MiB",
        ),
        ("traffic/t?format=mat", bomb("", "1 ", 4096), 413, "--memory is 192 MiB"),
        ("traffic/t?format=csv", commas(), 400, "the row is longer than the limit"),
        ("traffic/t?format=mat", commas(), 400, "the row is longer than the limit"),
        ("traffic/t?format=metis", commas(), 400, "no METIS header"),
        ("traffic/t?format=grf", commas(), 400, "ends inside its header"),
        ("machines/m", bomb("{", " ", 4096), 400, "larger than the limit"),
        ("rule-sets/r", bomb("{", " ", 4096), 400, "larger than the limit"),
        ("machines/m", "{\"network\":".repeat(100_000).into(), 400, "unknown field `network`"),
        (
            "machines/m?format=slurm-yaml",
            "[".repeat(500_000).into(),
            400,
            "recursion limit exceeded",
        ),
        (
            "machines/m?format=hwloc",
            format!("<topology>{}", "<object type=\"Group\">".repeat(50_000)).into(),
            400,
            "nested deeper than the limit",
        ),
        ("machines/m", "SwitchName=s Nodes=n[0-99999]x[0-99999]".into(), 400, "hosts"),
        (
            "rule-sets/r?format=mpich-json",
            "{\"a\":".repeat(100_000).into(),
            400,
            "Maximum nesting depth",
        ),
        ("rule-sets/r?format=ompi-json", "[".repeat(500_000).into(), 400, "Maximum nesting depth"),
    ] {
        daemon.call(&format!("PUT /v1/{path}"), file).refused(status, cause);
    }
    let place = |more: serde_json::Value| daemon.post("/v1/placements", &more);
    place(json!({"machine": "preset:mira", "pattern": "ring:4", "nodes": "n[0-99999999999]"}))
        .refused(400, "hosts");
    place(json!({"machine": "preset:mira", "pattern": "alltoall:8000"}))
        .refused(413, "--memory is 192 MiB");
    place(json!({"machine": "preset:mira", "pattern": "ring:700000"}))
        .refused(413, "--memory is 192 MiB");
    place(json!({"machine": "preset:mira", "pattern": "ring:4", "nodes": "n[0-2097151]"}))
        .refused(400, "is not in the machine");
    let shares = json!([{"hosts": "n[0-2097151]"}]);
    place(json!({"machine": "preset:mira", "pattern": "ring:4", "allocation": shares}))
        .refused(413, "--memory is 192 MiB");
    place(json!({"machine": "preset:mira", "pattern": "stencil:50x50x50"}))
        .refused(413, "--memory is 192 MiB");
    daemon.put("/v1/machines/ring", torus(&[65_536]));
    let far = json!({"pairs": vec![json!({"src": "n0", "dst": "n32768"}); 200]});
    daemon.post("/v1/machines/ring/routes", &far).refused(413, "--memory is 192 MiB");
    daemon
        .send("POST /v1/placements", &[], "[".repeat(1 << 20))
        .refused(400, "expected a JSON object");
    assert!(daemon.peak_memory() < 320 << 20, "{} MiB", daemon.peak_memory() >> 20);
    place(json!({"machine": "preset:mira", "pattern": "ring:4096"})).ok();

    let roomy = daemon.replica();
    roomy
        .call("PUT /v1/traffic/t", bomb(matrix, "          \n", 1024))
        .refused(400, "unzips to more than 200 times");
}

#[test]
fn memory_that_one_request_holds_makes_the_next_wait() {
    let daemon = Daemon::with(Store::Sqlite, &["--memory", "12MiB", "--idle-timeout", "5m"]);
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    let place = || {
        daemon
            .post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4096"}))
    };
    daemon
        .send("GET /v1/machines/preset:sequoia/hosts?page_size=98304", &[], "")
        .refused(413, "--memory is 12 MiB");
    let half_sent = format!(
        "POST /v1/placements HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n{}",
        " ".repeat(5 << 18)
    );
    let holder = [(); 2].map(|()| connect(&daemon, half_sent.as_bytes()));
    // A claim made while the bodies arrive would take their room.
    std::thread::sleep(Duration::from_millis(500));
    wait_until("the bodies count", || place().status == 429);
    place().refused(429, "which other requests hold");
    assert_eq!(daemon.send("GET /v1/rule-sets/site", &[], "").status, 200);
    drop(holder);
    wait_until("the memory is free", || place().status == 200);
}

/// The body is too large to be parsed in passing, and the one place on the pool is taken.
#[test]
#[ignore = "slow"]
fn a_large_request_over_rest_joins_its_twin() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1", "--threads", "1", "--queue", "0"]);
    let job = json!({"machine": "preset:midplane", "traffic": tangle(8000), "effort": "best", "time_limit_seconds": 12});
    std::thread::scope(|scope| {
        let first = scope.spawn(|| daemon.post("/v1/placements", &job).ok());
        wait_until("the search starts", || {
            daemon.metric("jobs_running") == 1 && daemon.metric("memory_claimed_bytes") > 4 << 20
        });
        assert_eq!(
            daemon.post("/v1/placements", &job).ok()["hosts"],
            first.join().unwrap()["hosts"]
        );
    });
    assert_eq!(daemon.metric("placements_shared_total"), 1);
}

#[test]
fn the_cache_keeps_to_its_size_and_loses_nothing() {
    let daemon = Daemon::with(Store::Postgres, &["--cache-size", "512KiB"]);
    let file = |ranks| {
        tangled_pairs(ranks)
            .map(|(src, dst, bytes)| format!("{src},{dst},{bytes}\n"))
            .collect::<String>()
    };
    let stored: Vec<_> = (1000..1020)
        .map(|ranks| daemon.put(&format!("/v1/traffic/t{ranks}?format=csv"), file(ranks)))
        .collect();
    for profile in stored {
        assert_eq!(
            daemon.get(&format!("/v1/traffic/{}", profile["name"].as_str().unwrap())),
            profile
        );
    }
    assert!((64 << 10..=512 << 10).contains(&daemon.metric("cache_bytes")));
}

#[test]
fn callers_who_give_up_neither_multiply_nor_waste_the_loading_of_documents() {
    let writer = Daemon::start(Store::Postgres);
    (0..6).for_each(|name| drop(writer.put(&format!("/v1/machines/m{name}"), small_tree())));
    let daemon = writer.replica();
    let lock = TableLock::on(&daemon.database_url, "documents");
    for name in 0..6 {
        daemon
            .send(&format!("GET /v1/machines/m{name}"), &[("request-timeout", "0.3")], "")
            .refused(504, "the deadline passed");
    }
    let loading = "SELECT COUNT(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE 'SELECT encoding%'";
    wait_until("two are being read, and no more", || daemon.sql(loading).trim() == "2");
    drop(lock);
    wait_until("they are loaded all the same", || daemon.metric("cache_bytes") > 0);
}
