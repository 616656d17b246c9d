//! Rule sets and their versions, over REST and through the client library.

use rankwise::{Client, ErrorKind, v1};
use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(
    versions_roll_back_and_survive_a_kill,
    of_writers_who_expect_one_version_one_wins,
    a_watch_misses_no_version
);

const SITE: &str = "/v1/rule-sets/site";

fn bcast(daemon: &Daemon, name: &str) -> Value {
    let queries = json!({"queries": [{"collective": "bcast", "comm_size": 4, "data_size": 100}]});
    daemon.post(&format!("/v1/rule-sets/{name}/decisions"), &queries).ok()
}

fn conditional(daemon: &Daemon, line: &str, condition: (&str, &str), body: &str) -> Reply {
    daemon.send(line, &[("authorization", &format!("Bearer {TOKEN}")), condition], body)
}

fn versions_roll_back_and_survive_a_kill(store: Store) {
    let mut daemon = Daemon::start(store);
    assert_eq!(daemon.put(SITE, always_bcast(3))["warnings"], json!([]));
    let stored =
        daemon.put(&format!("{SITE}?library=ompi-4.1"), always_bcast(1).replace("0 1", "0 1k"));
    assert!(stored["warnings"][0].as_str().unwrap().starts_with("line 4: \"1k\""), "{stored}");
    daemon
        .call(&format!("PUT {SITE}"), always_bcast(42))
        .refused(400, "line 4: ompi-5.0 has no bcast algorithm 42");
    let parameters = json!({"fanout": 0, "segsize": 0, "max_requests": 0});
    let decision = json!({"algorithm": "basic_linear", "algorithm_id": 1, "extra_args": [], "parameters": parameters,
        "path": [0], "line": 4, "reasons": []});
    assert_eq!(bcast(&daemon, "site"), json!({"version": 2, "decisions": [decision]}));
    let changes = daemon.get(&format!("{SITE}/diff"));
    assert_eq!(
        (&changes["from_version"], &changes["differences"][0]["before"]["algorithm"]),
        (&json!(1), &json!("pipeline"))
    );

    assert_eq!(daemon.call(&format!("POST {SITE}/rollback"), "").ok()["version"], 3);
    let before = daemon.send(&format!("GET {SITE}"), &[], "");
    daemon.restart();
    let after = daemon.send(&format!("GET {SITE}"), &[], "");
    assert_eq!((before.text, before.etag), (after.text, after.etag));
    assert_eq!(daemon.get(&format!("{SITE}/diff?from=1"))["differences"], json!([]));
    assert_eq!(daemon.get(&format!("{SITE}@2/graphs"))["warnings"], stored["warnings"]);
    let newest = &daemon.get(&format!("{SITE}/history"))["versions"][0];
    assert_eq!(
        (&newest["author"], &newest["summary"]),
        (&json!("admin"), &json!("as version 1: ompi-5.0, 1 rule for bcast"))
    );

    daemon.call(&format!("DELETE {SITE}"), "").ok();
    daemon.send(&format!("GET {SITE}"), &[], "").refused(404, "site@3 is its last version");
    daemon.call(&format!("POST {SITE}/rollback"), r#"{"version": 4}"#).refused(404, "no version 4");
    daemon.call(&format!("POST {SITE}/rollback"), r#"{"version": 2}"#).ok();
    assert_eq!(bcast(&daemon, "site")["decisions"][0], decision);
}

fn of_writers_who_expect_one_version_one_wins(store: Store) {
    let daemon = Daemon::start(store);
    let put = format!("PUT {SITE}");
    let file = always_bcast(3);
    conditional(&daemon, &put, ("if-match", "*"), &file).refused(412, "no rule set");
    let first = conditional(&daemon, &put, ("if-none-match", "*"), &file).etag;
    conditional(&daemon, &put, ("if-none-match", "*"), &file).refused(412, "now at version 1");
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8)
            .map(|_| scope.spawn(|| conditional(&daemon, &put, ("if-match", &first), &file).status))
            .collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    statuses.sort();
    assert_eq!(statuses, [200, 412, 412, 412, 412, 412, 412, 412]);
    for line in [put.clone(), format!("DELETE {SITE}"), format!("POST {SITE}/rollback")] {
        for stale in [&first, "1", "\"2-0123\"", "nonsense"] {
            let body = if line == put { &file } else { "" };
            assert_eq!(
                conditional(&daemon, &line, ("if-match", stale), body).refused(412, "version 2"),
                "failed_precondition"
            );
        }
    }
    assert_eq!(conditional(&daemon, &put, ("if-match", "\"7\", 2"), &file).ok()["version"], 3);
}

#[test]
fn an_unchanged_file_is_not_sent_again() {
    let daemon = Daemon::start(Store::Sqlite);
    let stored = daemon.put(SITE, always_bcast(3));
    daemon.put("/v1/machines/bare", torus(&[2]));
    daemon.send("GET /v1/machines/bare/rule-set", &[], "").refused(404, "names no rule_set");
    let naming = |set: &str| json!({"network": torus(&[2])["network"], "rule_set": set});
    daemon.call("PUT /v1/machines/m", naming("a/b").to_string()).refused(400, "rule_set: ");
    daemon.put("/v1/machines/m", naming("site"));
    let fetch = |path: &str| {
        daemon.send(
            &format!("GET {path}"),
            &[("if-none-match", stored["etag"].as_str().unwrap())],
            "",
        )
    };
    for path in [SITE, "/v1/rule-sets/site?format=ompi-json", "/v1/machines/m/rule-set"] {
        let reply = fetch(path);
        assert_eq!(
            (reply.status, reply.text.as_str(), json!(reply.etag)),
            (304, "", stored["etag"].clone())
        );
    }
    daemon.put(SITE, always_bcast(1));
    assert!(fetch("/v1/machines/m/rule-set").text.contains("0 1 0 0"));
    assert_eq!(fetch("/v1/rule-sets/site@1").status, 304);
}

#[test]
fn an_mpich_set_is_laid_over_the_base_that_it_pinned() {
    let daemon = Daemon::start(Store::Sqlite);
    let tree = String::from_utf8(mpich_tree()).unwrap();
    let tuned = r#"{"collective=bcast": {"avg_msg_size<=64": {"algorithm=MPIR_Bcast_intra_scatter_ring_allgather": {}}}}"#;
    daemon.call(&format!("PUT {SITE}"), tuned).refused(400, "`any`");
    daemon.call(&format!("PUT {SITE}?base=whole"), tuned).refused(404, "the base: no rule set");
    daemon.put("/v1/rule-sets/whole", always_bcast(1));
    daemon.call(&format!("PUT {SITE}?base=whole"), tuned).refused(400, "complete tree for MPICH");
    daemon.put("/v1/rule-sets/whole", &tree);
    assert_eq!(
        daemon.put(&format!("{SITE}?base=whole"), tuned)["summary"],
        "mpich-5.0, 1 rule for bcast, over whole@2"
    );
    let fetch = |query: &str| daemon.send(&format!("GET {SITE}{query}"), &[], "");
    let earlier = fetch("?base=whole");
    daemon.put("/v1/rule-sets/whole", tree.replace("1024", "2048"));
    assert_eq!(fetch("").text, earlier.text);
    assert!(
        earlier.text.contains("total_msg_size<=1023")
            && earlier.text.contains("scatter_ring_allgather")
    );
    let later = fetch("?base=whole");
    assert!(later.text.contains("total_msg_size<=2047") && later.etag != earlier.etag);
}

#[test]
fn bad_queries_are_refused_with_their_cause() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put(SITE, always_bcast(3));
    for (query, cause) in [
        (
            json!({"collective": "broadcast", "comm_size": 4, "data_size": 1}),
            "query 0: the collective is \"broadcast\"",
        ),
        (json!({"collective": "bcast", "data_size": 1}), "comm_size is missing"),
        (json!({"collective": "bcast", "comm_size": 0, "data_size": 1}), "from 1 to"),
        (json!({"collective": "bcast", "comm_size": 4}), "data_size is missing"),
        (
            json!({"collective": "bcast", "comm_size": 4, "data_size": 1, "size_key": 2}),
            "give one of them",
        ),
        (
            json!({"collective": "bcast", "comm_size": 4, "data_size": 1, "node_count": 5}),
            "node_count is 5",
        ),
        (
            json!({"collective": "bcast", "comm_size": 4, "data_size": 1, "distribution": "some"}),
            "single-node",
        ),
        (json!({"collective": "bcast", "comm_size": 4, "bytes": 1}), "unknown field"),
    ] {
        daemon.post(&format!("{SITE}/decisions"), &json!({"queries": [query]})).refused(400, cause);
    }
    let barriers =
        |count| json!({"queries": vec![json!({"collective": "barrier", "comm_size": 2}); count]});
    assert_eq!(
        daemon.post(&format!("{SITE}/decisions"), &barriers(5000)).ok()["decisions"][4999]["algorithm"],
        "ignore"
    );
    daemon
        .post(&format!("{SITE}/decisions"), &barriers(65_537))
        .refused(400, "limit of 65536 queries");
    daemon.send(&format!("GET {SITE}?library=ompi-9"), &[], "").refused(400, "ompi-4.1, ompi-5.0");
}

#[tokio::main]
async fn a_watch_misses_no_version(store: Store) {
    let writer = Daemon::start(store);
    writer.put(SITE, always_bcast(1));
    // This daemon learns of the other's writes by polling, several at a time.
    let mut daemon = Daemon::on(Home::new(), &writer.database_url, &[]);
    let client = Client::connect(&daemon.address)
        .await
        .unwrap()
        .with_timeout(std::time::Duration::from_secs(60));
    let mut all = client.watch_rule_sets(v1::WatchRequest::default()).await.unwrap();
    assert_eq!(all.next().await.unwrap().version, 1);
    (2..=5).for_each(|algorithm| drop(writer.put(SITE, always_bcast(algorithm))));
    writer.call(&format!("DELETE {SITE}"), "").ok();
    let mut resumed = client
        .watch_rule_sets(v1::WatchRequest { name: "site".into(), after_version: Some(3) })
        .await
        .unwrap();
    for (watch, first) in [(&mut all, 2), (&mut resumed, 4)] {
        for version in first..=6 {
            let next = watch.next().await.unwrap();
            assert_eq!(
                (next.name.as_str(), next.version, next.deleted),
                ("site", version, version == 6)
            );
        }
    }
    writer.put("/v1/rule-sets/other", always_bcast(1));
    assert_eq!(all.next().await.unwrap().name, "other");
    let stopping = tokio::task::spawn_blocking(move || (daemon.terminate(), daemon.log()));
    assert!(resumed.next().await.unwrap_err().to_string().contains("the daemon is stopping"));
    let (status, log) = stopping.await.unwrap();
    assert!(status.success() && !log.contains("dropping the calls"), "{log}");
}

#[tokio::test]
async fn the_library_holds_a_set_and_decides_without_allocating() {
    let daemon = Daemon::start(Store::Sqlite);
    let client = Client::connect(&daemon.address).await.unwrap().with_token(TOKEN).unwrap();
    let thresholds = std::fs::read(in_project("tests/rules/data/cases/thresholds.conf")).unwrap();
    for (version, content) in [(1, mpich_tree()), (2, thresholds)] {
        let upload = v1::PutRuleSetRequest { name: "site".into(), content, ..Default::default() };
        client.put_rule_set(upload.clone()).await.unwrap();
        let stale = client
            .put_rule_set(v1::PutRuleSetRequest { if_match: Some("0".into()), ..upload })
            .await;
        assert_eq!(stale.unwrap_err().kind(), ErrorKind::Stale);

        let query = |(collective, ranks, bytes): (&str, u32, u64)| v1::Query {
            collective: collective.into(),
            comm_size: Some(ranks),
            data_size: Some(bytes),
            ..Default::default()
        };
        let queries = [("bcast", 1, 8), ("bcast", 4, 1024), ("bcast", 9, 8), ("allgather", 4, 256)]
            .map(query)
            .to_vec();
        let request = v1::DecideRequest {
            name: "site".into(),
            queries: queries.clone(),
            ..Default::default()
        };
        let remote = client.decide(request).await.unwrap();
        let local = client.local_rules("site").await.unwrap();
        assert_eq!((local.version(), remote.version), (version, version));
        let allocations = allocation_counter::measure(|| {
            for (query, decision) in queries.iter().zip(&remote.decisions) {
                let quick = local
                    .collective(&query.collective)
                    .unwrap()
                    .choose(query.comm_size(), query.data_size());
                assert_eq!(quick, local.choose(query).unwrap());
                assert_eq!(
                    (quick.algorithm(), quick.algorithm_id()),
                    (&*decision.algorithm, decision.algorithm_id)
                );
            }
        });
        assert_eq!(allocations.count_total, 0);
    }
    assert_eq!(
        client
            .local_rules("site")
            .await
            .unwrap()
            .collective("bcast")
            .unwrap()
            .choose(4, 1024)
            .number("segsize"),
        Some(512)
    );
}

#[test]
fn decisions_and_fetches_go_on_while_the_database_is_locked() {
    let daemon = Daemon::start(Store::Postgres);
    daemon.put(SITE, always_bcast(3));
    let _lock = TableLock::on(&daemon.database_url, "documents, clock");
    daemon
        .send(&format!("GET {SITE}/history"), &[("request-timeout", "0.2")], "")
        .refused(504, "deadline");
    assert_eq!(bcast(&daemon, "site")["decisions"][0]["algorithm"], "pipeline");
    assert_eq!(
        daemon.get(&format!("{SITE}?format=ompi-json"))["collectives"]["bcast"][0]["rules"][0]["alg"],
        3
    );
}
