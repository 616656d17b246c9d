//! How the daemon reaches its store, and what it does when that takes no writes.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::access::certify;
use crate::harness::*;

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn refuses_to_start(url: &str, cause: &str) {
    let home = Home::new();
    let mut start = home.command("timeout");
    start.arg("30").arg(program("rankwised"));
    start.args(["--listen", "127.0.0.1:0", "--database-url", url]).fails_with(cause);
}

fn readiness(daemon: &Daemon) -> u16 {
    daemon.send("GET /readyz", &[], "").status
}

#[test]
fn a_new_sqlite_file_and_its_journals_are_private() {
    let daemon = Daemon::on(Home::new(), "sqlite://store.db", &[]);
    daemon.put("/v1/machines/m", small_tree());
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        assert_eq!(daemon.home.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_certificate_is_accepted_and_refused_as_by_psql() {
    let home = Home::new();
    certify(&home, "right");
    certify(&home, "wrong");
    let postgres = Postgres::new();
    let port = free_port();
    postgres.serve_tls(port, &home.path("right.pem"), &home.path("right.key"));
    let url = |settings: &str| {
        format!("postgres://postgres@127.0.0.1:{port}/postgres?sslmode=require{settings}")
    };
    let root = |name: &str| url(&format!("&sslrootcert={}", home.path(name).display()));
    for accepted in [url(""), root("right.ca")] {
        Command::new("psql").args([&accepted, "-c", ""]).succeeds();
        Daemon::on(Home::new(), &accepted, &[]).put("/v1/machines/m", small_tree());
    }
    for (refused, cause) in
        [(root("wrong.ca"), "certificate"), (url("&channel_binding=require"), "channel")]
    {
        Command::new("psql").args([&refused, "-c", ""]).fails_with(cause);
        refuses_to_start(&refused, cause);
    }
}

#[test]
#[ignore = "slow"]
fn of_several_hosts_the_one_that_takes_writes_is_used_also_after_a_fail_over() {
    let primary = Postgres::new();
    let standby = primary.standby();
    let hosts = ["/absent", &standby.folder(), &primary.folder()]
        .map(|own| own.replace('/', "%2F") + ":5432");
    let url =
        format!("postgres://postgres@{}/postgres?target_session_attrs=read-write", hosts.join(","));
    let daemon = Daemon::on(Home::new(), &url, &[]);
    daemon.put("/v1/machines/m", small_tree());
    standby.take_over_from(&primary);
    let put = || daemon.call("PUT /v1/machines/m", small_tree().to_string());
    wait_until("the daemon has followed", || put().status == 200);
    assert_eq!(put().ok()["version"], 3);
}

#[test]
fn pgbouncer_works_as_the_manual_says() {
    let manual = std::fs::read_to_string(in_project("docs/operations.md")).unwrap();
    let (lines, _) = manual.split_once("```ini\n").unwrap().1.split_once("```").unwrap();
    let postgres = Postgres::new();
    let port = free_port();
    let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    let bouncer = postgres.pgbouncer(port, "pool_mode = session");
    refuses_to_start(&url, "ignore_startup_parameters = extra_float_digits");
    drop(bouncer);

    let _bouncer = postgres.pgbouncer(port, lines);
    let mut daemon = Daemon::on(Home::new(), &url, &[]);
    let replica = daemon.replica();
    daemon.put("/v1/machines/m", small_tree());
    assert_eq!(replica.put("/v1/machines/m", small_tree())["version"], 2);
    // The new daemon gets server connections that the old one has used.
    daemon.restart();
    assert_eq!(daemon.put("/v1/machines/m", small_tree())["version"], 3);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_shows_in_readiness_and_metrics_until_there_is_room_as_root() {
    let home = Home::new();
    let mut holder = home.command("unshare");
    holder.args([
        "--mount",
        "sh",
        "-c",
        "mkdir disk && mount -t tmpfs -o size=3m none disk && touch disk/mounted && exec sleep 600",
    ]);
    let holder = Running(holder.spawn().unwrap());
    let disk = format!("/proc/{}/cwd/disk", holder.0.id());
    wait_until("the disk is mounted", || std::path::Path::new(&format!("{disk}/mounted")).exists());
    let mut start = home.command("nsenter");
    start
        .arg(format!("--target={}", holder.0.id()))
        .args(["--mount", "--wd"])
        .arg(program("rankwised"));
    let daemon = Daemon::started_by(home, start, "sqlite://disk/store.db");
    daemon.put("/v1/machines/m", small_tree());
    assert_eq!((readiness(&daemon), daemon.metric("store_writable")), (200, 1));

    let filler = format!("{disk}/filler");
    std::fs::write(&filler, vec![0; 4 << 20]).unwrap_err();
    let put = || daemon.call("PUT /v1/traffic/t", ring_file());
    put().refused(503, "the store is unavailable");
    daemon.send("GET /readyz", &[], "").refused(503, "is its disk full?");
    assert_eq!((daemon.metric("store_writable"), daemon.metric("store_up")), (0, 1));
    daemon.get("/v1/machines/m");

    std::fs::remove_file(filler).unwrap();
    wait_until("the daemon is ready again", || readiness(&daemon) == 200);
    put().ok();
}

#[test]
#[ignore = "slow"]
fn a_postgres_that_takes_no_writes_shows_in_readiness() {
    let daemon = Daemon::start(Store::Postgres);
    daemon.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER on_daemons BEFORE INSERT ON daemons EXECUTE FUNCTION refuse()",
    );
    // No caller writes, so it is the daemon's own report that finds out.
    wait_until("the daemon is not ready", || readiness(&daemon) == 503);
    daemon.sql("DROP FUNCTION refuse CASCADE");
    wait_until("the daemon is ready again", || readiness(&daemon) == 200);
}
