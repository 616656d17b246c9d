//! Settings and the log.

use serde_json::Value;

use crate::harness::*;

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let home = Home::new();
    home.write(
        "d.toml",
        "# The site's\r\nlisten = '192.0.2.1:1'\r\nAnonymous = 'none'\r\nquota = \
        '1 KiB'\r\nlog-format = 'json'\r\nexamples = true\r\ndrain = 5\r\n",
    );
    let mut daemon = Daemon::launch(home, "sqlite://store.db", |launch| {
        launch.args(["--config", "d.toml", "--quota", "3KiB"]).env("RANKWISE_QUOTA", "2KiB")
    });
    daemon.await_address();
    daemon.send("GET /v1/machines", &[], "").refused(401, "needs a token");
    daemon.call("GET /v1/machines/fat-tree", "").ok();
    assert_eq!(
        daemon.call_as(&daemon.token("ada --role user"), "GET /v1/traffic/t/quota", "").ok()["limit_bytes"],
        3072.0
    );

    let stored = daemon.call("PUT /v1/machines/m", small_tree().to_string());
    let lines: Vec<Value> =
        daemon.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let own: Vec<_> =
        lines.iter().filter(|line| line["span"]["id"] == stored.header("x-request-id")).collect();
    assert_eq!(own[0]["message"], "admin stored machine m@1");
    assert_eq!(
        [&own[1]["operation"], &own[1]["code"], &own[1]["caller"]],
        ["Machines/PutMachine", "ok", "admin"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_whose_caller_leaves_is_logged_and_counted() {
    let daemon = Daemon::start(Store::Sqlite);
    let client = rankwise::Client::connect(&daemon.address).await.unwrap();
    let call = tokio::spawn(async move { client.place(crate::overload::tangled_job(0)).await });
    wait_until("the search starts", || daemon.is_searching());
    call.abort();
    wait_until("it is logged", || daemon.log().contains("Placements/Place\" code=\"cancelled"));
    assert_eq!(daemon.get("/v1/stats")["totals"]["requests"], 1.0);
}

#[test]
fn a_wrong_setting_is_named() {
    let home = Home::new();
    for (file, cause) in [
        ("jbos = 2", "no setting \"jbos\"; the settings are listen,"),
        ("\njobs = ", "d.toml: line 2"),
        ("memory = 'much'", "--memory"),
        ("memory = 4096", "give a unit, as in 4096MiB"),
        ("anonymous = false", "possible values: none, read, place"),
        ("examples = 'perhaps'", "--examples"),
        ("[access]\nrate = 1", "no sections"),
        ("tls_cert = 'c.pem'", "both --tls-cert and --tls-key"),
    ] {
        home.write("d.toml", file);
        home.command(program("rankwised")).args(["--config", "d.toml"]).fails_with(cause);
    }
}
