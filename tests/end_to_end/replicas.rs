//! Several daemons on one store, and a client that knows them all.

use std::collections::BTreeSet;

use rankwise::{Client, ErrorKind, v1};

use crate::harness::*;

on_both_stores!(daemons_that_start_together_migrate_once_and_write_in_order);

fn daemons_that_start_together_migrate_once_and_write_in_order(store: Store) {
    let home = Home::new();
    let url = store.create(&home);
    let mut daemons: Vec<_> =
        (0..6).map(|_| Daemon::launch(Home::new(), &url, |launch| launch)).collect();
    daemons.iter_mut().for_each(Daemon::await_address);
    let versions: BTreeSet<u64> = std::thread::scope(|scope| {
        let write = |daemon: &Daemon| {
            (0..10)
                .map(|_| daemon.put("/v1/machines/m", small_tree())["version"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        let writers: Vec<_> =
            daemons.iter().map(|daemon| scope.spawn(move || write(daemon))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(versions, (1..=60).collect());
}

#[test]
fn writes_and_revocations_reach_a_replica_that_was_cut_off() {
    let first = Daemon::start(Store::Postgres);
    let second = first.replica();
    let token = first.token("t --role reader");
    first.put("/v1/rule-sets/site", always_bcast(1));
    wait_until("the token shows", || {
        second.call_as(&token, "GET /v1/rule-sets/site", "").status == 200
    });

    // The replica is deaf while the writes happen, and then finds its connections gone.
    second.signal("STOP");
    first.put("/v1/rule-sets/site", always_bcast(2));
    first.rankwise("token revoke t").succeeds();
    first.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    second.signal("CONT");
    wait_until("the revocation shows", || {
        second.call_as(&token, "GET /v1/machines", "").status == 401
    });
    assert_eq!(second.send("GET /v1/rule-sets/site", &[], "").header("rankwise-version"), "2");
}

#[test]
fn a_replica_that_misses_a_deletion_still_forgets_what_it_erased() {
    let first = Daemon::start(Store::Postgres);
    let second = first.replica();
    first.put("/v1/traffic/ada:t", ring_file());
    second.get("/v1/traffic/ada:t");
    second.signal("STOP");
    first.call("DELETE /v1/traffic/ada:t", "").ok();
    first.put("/v1/traffic/ada:t", ring_file());
    second.signal("CONT");
    wait_until("the new version shows", || second.get("/v1/traffic/ada:t")["version"] == 3);
    second.send("GET /v1/traffic/ada:t@1", &[], "").refused(404, "no version 1");
}

#[test]
fn a_store_that_is_rolled_back_is_read_again() {
    let daemon = Daemon::start(Store::Postgres);
    (1..=2).for_each(|size| drop(daemon.put("/v1/machines/m", torus(&[size]))));
    daemon.send("GET /v1/machines/unknown", &[], "").refused(404, "unknown");
    daemon.sql("DELETE FROM documents WHERE version = 2; UPDATE clock SET revision = 1");
    wait_until("the daemon notices", || daemon.get("/v1/machines/m")["version"] == 1);
    assert_eq!(daemon.put("/v1/machines/m", torus(&[5]))["version"], 2);
    assert_eq!(daemon.get("/v1/machines/m")["node_count"], 5);
}

#[test]
fn a_daemon_that_waits_to_migrate_can_be_stopped() {
    let first = Daemon::start(Store::Postgres);
    let _lock = TableLock::on(&first.database_url, "_sqlx_migrations");
    let mut second = Daemon::launch(Home::new(), &first.database_url, |launch| launch);
    let waiters = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND \
        wait_event_type = 'Lock'";
    wait_until("it waits", || first.sql(waiters).trim() == "1");
    assert!(second.terminate().success());
}

#[test]
fn a_daemon_starts_on_a_store_that_a_later_release_has_migrated() {
    let mut daemon = Daemon::start(Store::Postgres);
    daemon.sql(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         VALUES (999, 'later', true, '', 0)",
    );
    daemon.restart();
    daemon.put("/v1/machines/m", small_tree());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_fails_over() {
    let mut first = Daemon::start(Store::Postgres);
    let mut second = first.replica();
    let mut third = first.replica();
    let all = format!("{}, {},{}", first.address, second.address, third.address);
    let client = Client::connect(&all).await.unwrap().with_token(TOKEN).unwrap();
    let machine = v1::PutMachineRequest {
        name: "m".into(),
        content: small_tree().to_string().into(),
        ..Default::default()
    };
    client.put_machine(machine.clone()).await.unwrap();

    first.signal("STOP");
    assert!(
        third.rankwise("machine get m").env("RANKWISE_SERVER", &all).succeeds().contains("switch")
    );
    first.kill();
    assert_eq!(client.get_machine("m").await.unwrap().version, 1);
    second.kill();
    assert_eq!(client.put_machine(machine).await.unwrap().version, 2);
    third.kill();
    let failure = client.get_machine("m").await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Unavailable);
    assert!(
        [&first, &second, &third]
            .iter()
            .all(|daemon| failure.to_string().contains(&daemon.address)),
        "{failure}"
    );
}

#[test]
fn cached_rules_outlast_a_change_to_the_list_of_replicas() {
    let mut first = Daemon::start(Store::Sqlite);
    let mut second = first.replica();
    first.put("/v1/rule-sets/site", always_bcast(3));
    let home = Home::new();
    let both = format!("{},{}", first.address, second.address);
    let has_rules = |server: &str| {
        home.rankwise(&format!("exec --server {server} --rules site --library ompi-4.1 -- env"))
            .succeeds()
            .contains("dynamic_rules_filename")
    };
    assert!(has_rules(&both));
    first.kill();
    second.kill();
    assert!(has_rules(&second.address));
}
