//! A first start, with no set-up.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

on_both_stores!(examples_load_once_and_the_next_command_works);

fn examples_load_once_and_the_next_command_works(store: Store) {
    let mut daemon = Daemon::with(store, &["--examples"]);
    assert_eq!(
        daemon.log().matches("% less than the default order").count(),
        2,
        "{}",
        daemon.log()
    );
    assert!(!daemon.log().contains(" 0.0% less"));
    daemon.restart();
    assert_eq!(daemon.get("/v1/machines/midplane")["version"], 1);
    let log = daemon.log();
    let next = log.lines().find_map(|line| Some(&line[line.find(" place --machine ")?..])).unwrap();
    daemon.home.rankwise(next).succeeds();
    let rankfile = std::fs::read_to_string(daemon.home.path("ranks.txt")).unwrap();
    assert!(rankfile.starts_with("rank 0=cn") && rankfile.lines().count() == 128, "{rankfile}");
}

#[test]
fn the_first_start_makes_a_private_token_that_the_command_finds() {
    let mut daemon = Daemon::on(Home::new(), "", &[]);
    let file = daemon.home.path("data/rankwise/admin-token");
    let token = std::fs::read_to_string(&file).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    daemon.home.write("m.json", small_tree().to_string());
    assert_eq!(
        daemon.rankwise("machine put m m.json").succeeds(),
        "m@1: 2x2 tree, 4 nodes of 4 cores\n"
    );
    daemon
        .rankwise("machine put m m.json")
        .env("XDG_DATA_HOME", daemon.home.path("other"))
        .fails_with("--token-file");
    assert!(!daemon.log().contains(token.trim()));

    daemon.restart();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), token);
    assert_eq!(daemon.get("/v1/machines/m")["version"], 1);
    assert!(daemon.terminate().success());

    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
    daemon
        .home
        .command(program("rankwised"))
        .args(["--listen", "127.0.0.1:0"])
        .fails_with("chmod 600");
}

#[test]
fn a_socket_is_reached_by_a_url_as_psql_takes_it() {
    let postgres = Postgres::new();
    let url = postgres.url().replace(":///", "://postgres@/").replace("&user=postgres", "");
    std::process::Command::new("psql").args([&url, "-c", ""]).succeeds();
    Daemon::on(Home::new(), &url, &[]).put("/v1/machines/m", small_tree());
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let home = Home::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let start = |listen: &str, url: &str| {
        let mut command = home.command(program("rankwised"));
        command.args(["--listen", listen, "--database-url", url]);
        command
    };
    start(&taken.local_addr().unwrap().to_string(), "sqlite://store.db")
        .fails_with("cannot listen on");
    start("127.0.0.1:0", "mysql:///db").fails_with("postgres:// or sqlite://");
    start("127.0.0.1:0", "sqlite://missing/store.db")
        .fails_with("cannot open the store in missing/store.db");
    let no_server = format!("postgres:///db?host={}&password=secret", home.path("").display());
    let errors =
        String::from_utf8(start("127.0.0.1:0", &no_server).with_input(b"").stderr).unwrap();
    assert!(
        errors.contains("cannot open the store in Postgres") && !errors.contains("secret"),
        "{errors}"
    );
}
