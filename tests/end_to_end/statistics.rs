//! The records of placements, and the counts of all replicas.

use rankwise::{Client, v1};
use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(
    a_placement_leaves_a_true_record,
    records_are_bounded_in_bytes_and_age,
    counts_add_up_over_replicas_and_restarts
);

fn id(placed: &Value) -> &str {
    placed["id"].as_str().unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

fn a_placement_leaves_a_true_record(store: Store) {
    let daemon = Daemon::start(store);
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/traffic/t", ring_file());
    let job = json!({"machine": "m", "traffic_name": "t"}).to_string();
    let placed = daemon.call_as(&daemon.token("ada --role user"), "POST /v1/placements", job).ok();
    let record = daemon.replica().get(&format!("/v1/placements/{}", id(&placed)));
    let summary = &record["summary"];
    let picture = &record["picture"];
    assert_eq!(record["placement"], placed);
    assert_eq!([&summary["caller"], &summary["machine"], &summary["traffic"]], ["ada", "m", "t@1"]);
    assert!(
        ["cost", "default_cost", "lower_bound", "algorithm"]
            .iter()
            .all(|field| summary[field] == placed[field])
    );
    assert!(summary["rank_count"] == 16 && summary["seconds"].as_f64() > Some(0.0));

    // The job fills the machine, so a rank's place is the number of its core.
    let place = |rank: usize| {
        4 * placed["hosts"][rank].as_str().unwrap()[1..].parse::<usize>().unwrap()
            + placed["cores"][rank].as_u64().unwrap() as usize
    };
    let mut before = vec![0.0; 256];
    let mut after = vec![0.0; 256];
    for (src, dst) in (0..16).map(|rank| (rank, (rank + 7) % 16)) {
        before[16 * src + dst] = 5.0;
        after[16 * place(src) + place(dst)] = 5.0;
    }
    assert_eq!(
        (numbers(&picture["default_bytes"]), numbers(&picture["placed_bytes"])),
        (before, after)
    );
    let loads = json!({"machine": "m", "traffic_name": "t", "hosts": placed["hosts"], "cores": placed["cores"]});
    assert_eq!(picture["links"]["placed"], daemon.post("/v1/link-loads", &loads).ok()["placed"]);
    daemon.send("GET /v1/placements/00000000000000000000", &[], "").refused(404, "no placement");
}

#[tokio::test]
async fn a_kept_placement_gives_the_files_that_its_request_would_have() {
    let daemon = Daemon::start(Store::Sqlite);
    let mut machine =
        json!({"network": torus(&[2, 2, 2, 2, 2])["network"], "node": small_tree()["node"]});
    machine["node"]["threads_per_core"] = 2.into();
    daemon.put("/v1/machines/m", &machine);
    let client = Client::connect(&daemon.address).await.unwrap();
    let shares = json!([{"hosts": "n[3-20]", "cpus": "2-7"}]);
    for more in [
        json!({"nodes": "n[5-9]", "cores_per_rank": 2}),
        json!({"allocation": shares, "select": {}}),
        json!({"allocation": shares, "by_thread": true}),
    ] {
        let job = v1::PlaceRequest {
            machine: "m@1".into(),
            pattern: "stencil:3x3".into(),
            ..serde_json::from_value(more).unwrap()
        };
        let placed = client.place(job.clone()).await.unwrap();
        daemon.put("/v1/machines/m", small_tree());
        let picture = client.get_placement(&placed.id).await.unwrap().picture.unwrap();
        assert_eq!(picture.default_bytes.iter().sum::<f64>(), placed.total_bytes);
        assert_eq!(picture.files.len(), 9);
        for (format, part) in picture.files[1..].iter().map(|file| file.split_once('/').unwrap()) {
            let direct = client
                .place(v1::PlaceRequest { launcher: format.into(), ..job.clone() })
                .await
                .unwrap()
                .files;
            let asked = v1::PlacementFileRequest {
                name: placed.id.clone(),
                format: format.into(),
                part: part.into(),
            };
            assert_eq!(
                client.get_placement_file(asked).await.unwrap().content,
                direct[usize::from(!part.is_empty())].content.as_bytes()
            );
        }
    }
}

fn records_are_bounded_in_bytes_and_age(store: Store) {
    let daemon = Daemon::with(store, &["--keep-size", "32KiB"]);
    let place = |seed: u32| {
        daemon
            .post(
                "/v1/placements",
                &json!({"machine": "preset:midplane", "pattern": "ring:200", "seed": seed}),
            )
            .ok()
    };
    let placed: Vec<_> = (0..40).map(place).collect();
    assert!(daemon.get(&format!("/v1/placements/{}", id(&placed[39])))["picture"].is_object());
    wait_until("the oldest record goes", || {
        daemon.send(&format!("GET /v1/placements/{}", id(&placed[0])), &[], "").status == 404
    });
    let page = daemon.get("/v1/placements?page_size=3");
    let rest = daemon
        .get(&format!("/v1/placements?page_token={}", page["next_page_token"].as_str().unwrap()));
    let kept: Vec<_> = [&page, &rest]
        .iter()
        .flat_map(|page| page["placements"].as_array().unwrap())
        .map(id)
        .collect();
    assert!(
        (8..24).contains(&kept.len())
            && kept.iter().copied().eq(placed.iter().rev().map(id).take(kept.len())),
        "{kept:?}"
    );
    let detailed = kept
        .iter()
        .filter(|id| daemon.get(&format!("/v1/placements/{id}"))["picture"].is_object())
        .count();
    assert!((1..kept.len()).contains(&detailed), "{detailed}");
    daemon
        .send(&format!("GET /v1/placements/{}/file", kept.last().unwrap()), &[], "")
        .refused(404, "is not kept");

    let large = daemon
        .post(
            "/v1/placements",
            &json!({"machine": "preset:mira", "pattern": "ring:40000", "effort": "fast"}),
        )
        .ok();
    assert!(daemon.get(&format!("/v1/placements/{}", id(&large)))["picture"].is_null());
    assert_eq!(daemon.metric("records_dropped_total"), 1);

    let _forgetful = Daemon::on(Home::new(), &daemon.database_url, &["--keep-for", "1s"]);
    wait_until("all are too old", || daemon.get("/v1/placements")["placements"] == json!([]));
    let silent = Daemon::with(store, &["--keep-size", "0"]);
    assert_eq!(
        silent
            .post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4"}))
            .ok()["id"],
        ""
    );
}

fn counts_add_up_over_replicas_and_restarts(store: Store) {
    let first = Daemon::start(store);
    let mut second = first.replica();
    first.put("/v1/machines/m", small_tree());
    first.put("/v1/traffic/t", ring_file());
    (1..=2).for_each(|algorithm| drop(first.put("/v1/rule-sets/site", always_bcast(algorithm))));
    let query =
        |collective: &str| json!({"collective": collective, "comm_size": 8, "data_size": 8});
    let mut default_cost = 0.0;
    for daemon in [&first, &second] {
        default_cost = daemon
            .post("/v1/placements", &json!({"machine": "m", "traffic_name": "t"}))
            .ok()["default_cost"]
            .as_f64()
            .unwrap();
        daemon
            .post(
                "/v1/rule-sets/site@2/decisions",
                &json!({"queries": [query("bcast"), query("BCAST"), query("reduce")]}),
            )
            .ok();
        ["site@1", "site@2", "site@2"].iter().for_each(|name| {
            assert_eq!(daemon.send(&format!("GET /v1/rule-sets/{name}"), &[], "").status, 200)
        });
        daemon.send("PUT /v1/machines/m", &[], "").refused(401, "token");
        daemon.rankwise("place --machine unknown --pattern ring:4").fails_with("unknown");
    }
    wait_until("both report", || first.get("/v1/stats")["daemons"].as_array().unwrap().len() == 2);
    assert!(second.terminate().success());

    for window in [60, 3600, 86_400, 34_560_000] {
        let stats = first.get(&format!("/v1/stats?window_seconds={window}"));
        let totals = &stats["totals"];
        let series = stats["series"].as_array().unwrap();
        assert_eq!(
            [&totals["placements"], &totals["ranks"], &totals["cost"]],
            [2.0, 32.0, 2.0 * RING_OPTIMUM]
        );
        assert_eq!(totals["saving"], 1.0 - RING_OPTIMUM / default_cost);
        assert_eq!(totals["refusals"], json!({"not_found": 2.0, "unauthenticated": 2.0}));
        assert_eq!(
            totals["fetches"],
            json!([{"name": "site", "version": 1, "count": 2.0}, {"name": "site", "version": 2, "count": 4.0}])
        );
        let decisions = json!([{"collective": "bcast", "algorithm": "chain", "count": 4.0}, {"collective": "reduce", "algorithm": "ignore", "count": 2.0}]);
        assert_eq!(totals["decisions"], decisions);
        assert!(
            totals["latencies"]["placement"]["count"] == 2.0
                && totals["latencies"]["fetch"]["p99_seconds"].as_f64() > Some(0.0)
        );
        assert_eq!(
            series.iter().map(|period| period["placements"].as_f64().unwrap()).sum::<f64>(),
            2.0
        );
        assert!(
            series.len() <= 61
                && series.len() as u64 * stats["step_seconds"].as_u64().unwrap() > window
        );
        assert_eq!(stats["daemons"].as_array().unwrap().len(), 1);
    }
    first.send("GET /v1/stats?window_seconds=1", &[], "").refused(400, "from 60");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_queue_and_streamed_placements_are_counted() {
    let daemon = Daemon::with(Store::Sqlite, &["--jobs", "1"]);
    let client = Client::connect(&daemon.address).await.unwrap();
    let job = |seed: u32| json!({"machine": "preset:midplane", "traffic": tangle(4000), "effort": "best", "time_limit_seconds": 2, "seed": seed});
    let place = |seed| client.place_with_progress(serde_json::from_value(job(seed)).unwrap(), drop);
    futures_util::future::try_join_all((0..3).map(place)).await.unwrap();
    let totals = client.get_stats(v1::StatsRequest::default()).await.unwrap().totals.unwrap();
    assert_eq!((totals.queue_depth, totals.latencies["placement"].count), (2.0, 3.0));
    assert!(totals.latencies["placement"].p50_seconds > 1.0);
}

#[test]
fn a_list_has_the_records_that_are_still_being_written() {
    let daemon = Daemon::start(Store::Postgres);
    let place = || {
        daemon
            .post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4"}))
            .ok()
    };
    let stored = place();
    daemon.get(&format!("/v1/placements/{}", id(&stored)));
    let lock = TableLock::on(&daemon.database_url, "placement_details");
    let placed = [stored, place(), place(), place()];
    let listed = || {
        let first = daemon.get("/v1/placements?page_size=2");
        let rest = daemon.get(&format!(
            "/v1/placements?page_token={}",
            first["next_page_token"].as_str().unwrap()
        ));
        [first, rest]
            .iter()
            .flat_map(|page| page["placements"].as_array().unwrap())
            .map(id)
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let newest_first: Vec<_> = placed.iter().rev().map(id).collect();
    assert_eq!(listed(), newest_first);
    drop(lock);
    assert_eq!(daemon.get(&format!("/v1/placements/{}", id(&placed[3])))["placement"], placed[3]);
    assert_eq!(listed(), newest_first);
}

#[test]
fn records_and_counts_wait_for_a_store_that_is_away() {
    let postgres = Postgres::new();
    let daemon = Daemon::on(Home::new(), &postgres.url(), &[]);
    postgres.crash();
    let placed = daemon
        .post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4"}))
        .ok();
    daemon.send("GET /v1/stats", &[], "").refused(503, "unavailable");
    assert!(daemon.send("GET /", &[], "").text.contains("The store is away"));
    postgres.start();
    wait_until("the daemon recovers", || daemon.send("GET /readyz", &[], "").status == 200);
    assert_eq!(daemon.get(&format!("/v1/placements/{}", id(&placed)))["placement"], placed);
    assert_eq!(daemon.get("/v1/stats")["totals"]["placements"], 1.0);
}

/// With a standby that never answers, Postgres makes a commit and then waits to acknowledge it.
#[test]
#[ignore = "slow"]
fn a_commit_that_is_not_acknowledged_is_not_counted_twice() {
    let postgres = Postgres::new();
    let daemon = Daemon::on(Home::new(), &postgres.url(), &["--keep-size", "0"]);
    let await_standby = |name: &str| {
        daemon.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        daemon.sql("SELECT pg_reload_conf()");
    };
    await_standby("absent");
    daemon.post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4"})).ok();
    wait_until("the count is committed", || {
        daemon.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE wait_event \
            = 'SyncRep'",
        );
        daemon.sql("SELECT COUNT(*) FROM counts WHERE metric = 'placements'").trim() != "0"
    });
    await_standby("");
    assert_eq!(daemon.get("/v1/stats")["totals"]["placements"], 1.0);
}

#[test]
fn a_rule_map_changes_just_where_the_decisions_do() {
    let daemon = Daemon::start(Store::Sqlite);
    // allgather's key is the bytes of all ranks, so its bound falls on another block size in each
    // row.
    daemon.put("/v1/rule-sets/r", "1\n0 2\n2 2\n0 1 0 0\n100000 4 0 0\n48 1\n0 2 0 0\n");
    let map = daemon.get("/v1/rule-sets/r/map");
    let rows = map["rows"].as_array().unwrap();
    assert!(map["collective"] == "allgather" && rows.iter().any(|row| row["comm_size"] == 48));
    assert_eq!(map["coarse"], false);
    daemon.put("/v1/rule-sets/far", "1\n7 1\n2 2\n0 1 0 0\n2147483648 6 0 0\n");
    assert_eq!(daemon.get("/v1/rule-sets/far/map")["coarse"], true);
    assert!(daemon.send("GET /ui/rule-sets/far/file", &[], "").text.contains("2147483648"));
    for row in rows {
        let ranks = row["comm_size"].as_u64().unwrap();
        let spans = row["spans"].as_array().unwrap();
        let starts: Vec<_> =
            spans.iter().map(|span| span["from_bytes"].as_f64().unwrap() as u64).collect();
        assert_eq!(
            starts,
            if ranks < 48 { vec![1, 100_000_u64.div_ceil(ranks)] } else { vec![1] },
            "{ranks}"
        );
        let query =
            json!({"collective": "allgather", "comm_size": ranks, "data_size": starts.last()});
        let decided = daemon.post("/v1/rule-sets/r/decisions", &json!({"queries": [query]})).ok();
        assert_eq!(decided["decisions"][0]["algorithm"], spans.last().unwrap()["algorithm"]);
    }
}
