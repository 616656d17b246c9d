//! `/metrics`, the alert rules and the Grafana dashboard, against a real Prometheus.

use serde_json::{Value, json};

use crate::harness::*;

fn use_rules(daemon: &Daemon, name: &str, algorithm: &str) {
    let leaf = json!({"algorithm": algorithm});
    let rules = json!({"collectives": {"bcast": {"rules": [{"conditions": [], "if_true": leaf, "if_false": leaf}]}}});
    daemon.put(&format!("/v1/rule-sets/{name}"), rules);
    daemon.get(&format!("/v1/rule-sets/{name}"));
    let query = json!({"collective": "bcast", "comm_size": 2, "data_size": 1});
    daemon.post(&format!("/v1/rule-sets/{name}/decisions"), &json!({"queries": [query]})).ok();
}

#[test]
fn labels_are_bounded_whatever_is_uploaded_or_asked() {
    let daemon = Daemon::start(Store::Sqlite);
    let series_after = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            use_rules(&daemon, &format!("set{number}"), &format!("algorithm{number}"));
            daemon.send(&format!("GET /no/such/{number}"), &[], "").refused(404, "nothing at");
        }
        daemon.send("GET /metrics", &[], "").text.lines().count()
    };
    assert_eq!(series_after(0..102), series_after(102..130));
    assert!(
        daemon
            .send("GET /metrics", &[], "")
            .text
            .contains("rankwise_rule_fetches_total{rule_set=\"other\"} 30\n")
    );
}

#[test]
#[ignore = "slow"]
fn prometheus_scrapes_every_metric_that_the_alerts_and_panels_use() {
    let daemon = Daemon::with(Store::Sqlite, &["--anonymous", "read", "--examples"]);
    use_rules(&daemon, "odd", "a\"b\\c} 1");
    let home = &daemon.home;
    let alerts = in_project("deploy/monitoring/alerts.yaml");
    let job = json!({
        "job_name": "rankwise",
        "authorization": {"credentials": daemon.token("prometheus --role reader")},
        "static_configs": [{"targets": [daemon.address]}],
    });
    let global = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    home.write(
        "prometheus.yml",
        json!({"global": global, "rule_files": [alerts], "scrape_configs": [job]}).to_string(),
    );
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut start = home.command("prometheus");
    start.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--log.level=error",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus = Running(start.spawn().unwrap());
    let ask = |line: &str, body: &str| {
        let reply = try_send(
            &address,
            line,
            &[("content-type", "application/x-www-form-urlencoded")],
            body.as_bytes(),
        );
        reply
            .ok()
            .and_then(|reply| serde_json::from_str::<Value>(&reply.text).ok())
            .unwrap_or_default()
    };
    let query = |text: &str| {
        ask(
            "POST /api/v1/query",
            &format!(
                "query={}",
                text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>()
            ),
        )
    };
    wait_until("Prometheus has scraped", || {
        query("rankwise_placements_total")["data"]["result"][0]["value"][1] == "5"
    });
    assert_eq!(query("sum(rankwise_decisions_total)")["data"]["result"][0]["value"][1], "145");

    // The first internal error is an increase only if the series was there before it.
    let internal =
        query(r#"rankwise_requests_total{code="internal",operation="Placements/Place"}"#);
    assert_eq!(internal["data"]["result"][0]["value"][1], "0");

    let rules = || {
        ask("GET /api/v1/rules", "")["data"]["groups"][0]["rules"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    wait_until("the alerts are evaluated", || {
        rules().len() > 5 && rules().iter().all(|rule| rule["health"] == "ok")
    });
    let grafana: Value = serde_json::from_slice(
        &std::fs::read(in_project("deploy/monitoring/grafana.json")).unwrap(),
    )
    .unwrap();
    let targets = grafana["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let expressions: Vec<_> = targets
        .map(|target| target["expr"].clone())
        .chain(rules().iter().map(|rule| rule["query"].clone()))
        .collect();
    assert!(expressions.len() > 20);
    for expression in expressions.iter().map(|text| {
        text.as_str().unwrap().replace("$__range", "5m").replace("$__rate_interval", "5m")
    }) {
        assert_eq!(query(&expression)["status"], "success", "{expression}");
        for metric in expression
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("rankwise_"))
        {
            assert!(query(metric)["data"]["result"][0].is_object(), "there is no {metric}");
        }
    }
    daemon.signal("STOP");
    wait_until("a silent daemon raises its alert", || rules()[0]["state"] == "pending");
}
