//! Machines and traffic profiles over REST.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(
    every_write_is_a_new_version,
    traffic_comes_back_as_it_went_in,
    long_lists_are_paged,
    a_refused_upload_changes_nothing,
    acknowledged_writes_survive_a_kill,
    concurrent_writers_get_gapless_versions,
    a_second_daemon_follows_the_store,
);

fn column(list: &Value, field: &str) -> Value {
    list["versions"].as_array().unwrap().iter().map(|version| version[field].clone()).collect()
}

fn every_write_is_a_new_version(store: Store) {
    let daemon = Daemon::start(store);
    let files = [
        ("machines", torus(&[2]).to_string(), torus(&[3]).to_string(), "node_count", [2, 3]),
        ("traffic", ring_file(), "E 0 1 8 bytes".into(), "rank_count", [16, 2]),
    ];
    for (kind, first, second, field, sizes) in files {
        let path = format!("/v1/{kind}/doc");
        assert_eq!(daemon.put(&path, &first)["version"], 1);
        assert_eq!(daemon.put(&path, &second)["version"], 2);
        assert_eq!(daemon.get(&path)[field], sizes[1]);
        assert_eq!(column(&daemon.get(&format!("/v1/{kind}")), "version"), json!([2]));

        assert_eq!(daemon.call(&format!("DELETE {path}"), "").ok()["version"], 3);
        for gone in ["GET {}", "DELETE {}", "GET {}@3", "GET {}@9", "GET {}x/history"] {
            assert_eq!(
                daemon.call(&gone.replace("{}", &path), "").refused(404, "doc"),
                "not_found"
            );
        }
        assert_eq!(column(&daemon.get(&format!("/v1/{kind}")), "name"), json!([]));
        let pinned = daemon.get(&format!("{path}@1"));
        assert_eq!((&pinned["version"], &pinned[field]), (&json!(1), &json!(sizes[0])));

        assert_eq!(daemon.put(&path, &first)["version"], 4);
        let history = daemon.get(&format!("{path}/history"));
        assert_eq!(column(&history, "version"), json!([4, 3, 2, 1]));
        assert_eq!(column(&history, "deleted"), json!([false, true, false, false]));
        assert_eq!(history["versions"][0]["author"], "admin");
    }
}

fn traffic_comes_back_as_it_went_in(store: Store) {
    let mut daemon = Daemon::start(store);
    for symmetry in ["general", "symmetric"] {
        let file = format!(
            "%%MatrixMarket matrix coordinate real {symmetry}\n5 5 2\n2 1 0.1\n4 2 \
             9007199254740992\n"
        );
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipped.write_all(file.as_bytes()).unwrap();
        assert_eq!(
            daemon.call("PUT /v1/traffic/t", zipped.finish().unwrap()).ok()["rank_count"],
            5
        );
        daemon.restart();
        assert_eq!(daemon.call("GET /v1/traffic/t/file", "").text, file);
    }
}

fn long_lists_are_paged(store: Store) {
    let daemon = Daemon::start(store);
    for name in ["c", "a", "b", "a", "a"] {
        daemon.put(&format!("/v1/machines/{name}"), torus(&[70_000]));
    }
    let second_page = |path: &str, first: &Value| {
        daemon.get(&format!("{path}page_token={}", first["next_page_token"].as_str().unwrap()))
    };
    for (path, field, pages) in [
        ("/v1/machines?page_size=2&", "name", json!([["a", "b"], ["c"]])),
        ("/v1/machines/a/history?page_size=2&", "version", json!([[3, 2], [1]])),
    ] {
        let first = daemon.get(path);
        let second = second_page(path, &first);
        assert_eq!(json!([column(&first, field), column(&second, field)]), pages);
        assert_eq!(second["next_page_token"], "");
    }
    let first = daemon.get("/v1/machines/b/hosts");
    assert_eq!(first["hosts"].as_array().unwrap().len(), 65_536);
    daemon.put("/v1/machines/b", torus(&[2]));
    let second = second_page("/v1/machines/b/hosts?", &first);
    assert_eq!((&second["hosts"][0], &second["hosts"][4463]), (&json!("n65536"), &json!("n69999")));
    daemon.call("GET /v1/machines/b/hosts?page_token=x", "").refused(400, "page token");
}

fn a_refused_upload_changes_nothing(store: Store) {
    let daemon = Daemon::start(store);
    daemon.put("/v1/machines/m", small_tree());
    let matrix = |rest: &str| format!("%%MatrixMarket matrix coordinate real general\n{rest}");
    for (path, file, cause) in [
        (
            "machines/m",
            "{\n\"network\": {\"torus\": {\"dims\": [2], \"hop_cots\": 1}}}".into(),
            "network.torus.hop_cots",
        ),
        ("machines/m", "{\n\n\"network\": ]".into(), "line 3"),
        ("machines/m", r#"{"network": {"torus": {"dims": [-1]}}}"#.into(), "dims[0]: not a number"),
        ("machines/m", r#"{"network": {"torus": {"dims": [2]}}}"#.into(), "needs a `hop_cost`"),
        (
            "machines/m",
            r#"{"network": {"torus": {"dims": [2], "hop_cost": "NaN"}}}"#.into(),
            "hop_cost is NaN",
        ),
        (
            "machines/m",
            r#"{"network": {"torus": {"dims": [2], "wrap": [true, true]}}}"#.into(),
            "2 `wrap` flags",
        ),
        ("machines/m", "{}".into(), "needs a `network`"),
        ("machines/m", "[".repeat(100_000), "a JSON object"),
        ("machines/m", torus(&[1 << 13, 1 << 13]).to_string(), "limit of 33554432 nodes"),
        ("machines/m?format=xml", small_tree().to_string(), "one of: native"),
        ("machines/m?fromat=native", small_tree().to_string(), "unknown field `fromat`"),
        ("machines/m@1", small_tree().to_string(), "cannot name a machine"),
        ("machines/a%00b", small_tree().to_string(), "cannot name a machine"),
        ("traffic/t", matrix("3 3 2\n1 2 5\n2 4 5\n"), "line 4: index 4 is out of range"),
        ("traffic/t", matrix("4000000000 4000000000 1\n"), "line 2: the job has 4000000000 ranks"),
        ("traffic/t", matrix("3 3 39000000\n1 2 5\n"), "ends after 1 of its 39000000 entries"),
        ("traffic/t", "0 1 2\n1 0 3\n2 3 0\n".into(), "name the format, one of: csv, mat"),
        ("traffic/t", String::new(), "empty"),
        ("traffic/t?rank_count=3", ring_file(), "says 16 ranks, not 3"),
    ] {
        assert_eq!(
            daemon.call(&format!("PUT /v1/{path}"), file).refused(400, cause),
            "invalid_argument"
        );
    }
    assert_eq!(column(&daemon.get("/v1/machines"), "version"), json!([1]));
    daemon.call("GET /v1/traffic/t/history", "").refused(404, "no traffic profile");
}

fn acknowledged_writes_survive_a_kill(store: Store) {
    let mut daemon = Daemon::start(store);
    for extent in 1..=3 {
        daemon.put("/v1/machines/m", torus(&[extent]));
        daemon.restart();
        for version in 1..=extent {
            assert_eq!(daemon.get(&format!("/v1/machines/m@{version}"))["node_count"], version);
        }
        assert_eq!(daemon.get("/v1/machines/m")["version"], extent);
    }
}

fn concurrent_writers_get_gapless_versions(store: Store) {
    let daemon = &Daemon::start(store);
    let write = move |extent| {
        (daemon.put("/v1/machines/m", torus(&[extent]))["version"].as_u64().unwrap(), extent)
    };
    let mut written: Vec<(u64, u32)> = std::thread::scope(|scope| {
        let writers: Vec<_> = (1..=24).map(|extent| scope.spawn(move || write(extent))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    written.sort_unstable();
    for (expected, (version, extent)) in (1..).zip(written) {
        assert_eq!(version, expected);
        assert_eq!(daemon.get(&format!("/v1/machines/m@{version}"))["node_count"], extent);
    }
    assert_eq!(daemon.get("/v1/machines/m")["version"], 24);
}

fn a_second_daemon_follows_the_store(store: Store) {
    let first = Daemon::start(store);
    let second = Daemon::on(Home::new(), &first.database_url, &[]);
    first.put("/v1/machines/m", torus(&[2]));
    assert_eq!(second.get("/v1/machines/m")["node_count"], 2);
    first.put("/v1/machines/m", torus(&[3]));
    wait_until("the second daemon has the new version", || {
        second.get("/v1/machines/m")["node_count"] == 3
    });
}

#[test]
fn a_body_past_the_limit_is_refused_unread() {
    let daemon = Daemon::start(Store::Sqlite);
    for (line, limit) in
        [("PUT /v1/machines/m", 32), ("PUT /v1/traffic/t", 512), ("POST /v1/placements", 256)]
    {
        let mut socket = std::net::TcpStream::connect(&daemon.address).unwrap();
        let mut reply = String::new();
        let headers = format!(
            "Host: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}",
            (limit << 20) + 1
        );
        write!(socket, "{line} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 413") && reply.contains(&format!("limit of {limit} MiB")),
            "{reply}"
        );
    }
}

/// Fails if the value has a field or a choice that its schema in the OpenAPI document lacks.
fn check_documented(document: &Value, schema: &Value, value: &Value) {
    let schema = schema["$ref"].as_str().map_or(schema, |own| document.pointer(&own[1..]).unwrap());
    if let Some(words) = schema["enum"].as_array() {
        assert!(words.contains(value), "{value} is not in {schema}");
    }
    for item in value.as_array().into_iter().flatten() {
        check_documented(document, &schema["items"], item);
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        let own = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        assert_ne!(own, false, "{name} is not in {schema}");
        check_documented(document, own, member);
    }
}

#[test]
fn the_openapi_document_lists_routes_that_exist_and_describes_their_replies() {
    let daemon = Daemon::start(Store::Sqlite);
    let document = daemon.get("/openapi.json");
    let mut operations = 0;
    let placed = daemon
        .post("/v1/placements", &json!({"machine": "preset:midplane", "pattern": "ring:4"}))
        .ok();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            daemon.put(
                "/v1/machines/x",
                json!({"network": small_tree()["network"], "rule_set": "x"}),
            );
            daemon.put("/v1/traffic/x", ring_file());
            (1..=2)
                .for_each(|algorithm| drop(daemon.put("/v1/rule-sets/x", always_bcast(algorithm))));
            daemon.call("POST /v1/tokens", r#"{"name": "x", "role": "reader"}"#);
            let name = if path.starts_with("/v1/placements") {
                placed["id"].as_str().unwrap()
            } else {
                "x"
            };
            let query = match (method.as_str(), path.as_str()) {
                ("get", "/v1/machines/{name}/host") => "?host=n0",
                ("delete", "/v1/steps") => "?user=ada",
                _ => "",
            };
            let url = path.replace("{name}", name) + query;
            let reply = daemon.call(&format!("{} {url}", method.to_uppercase()), "");
            let needs_body = method == "put"
                || (method == "post"
                    && !path.contains("rule-sets")
                    && !path.ends_with("/routes")
                    && !path.ends_with("/mode")
                    && !path.ends_with("/expiry"));
            let expected = if needs_body { 400 } else { 200 };
            assert_eq!(reply.status, expected, "{method} {path}: {}", reply.text);
            let outcome = if needs_body { "default" } else { "200" };
            let content = &operation["responses"][outcome]["content"]["application/json"];
            if let Ok(body) = serde_json::from_str(&reply.text) {
                check_documented(&document, &content["schema"], &body);
            }
            operations += 1;
        }
    }
    assert_eq!(operations, rankwise_proto::OPERATIONS.len() + 2);
    let documented =
        &document["paths"]["/v1/rule-sets/{name}"]["get"]["responses"]["200"]["content"];
    for format in ["native", "ompi-classic", "ompi-json"] {
        let file = daemon.call(&format!("GET /v1/rule-sets/x?format={format}"), "");
        assert!(
            documented[file.header("content-type").split(';').next().unwrap()].is_object(),
            "{format}"
        );
    }
    daemon.call("GET /v2/machines", "").refused(404, "/openapi.json");
    daemon.call("POST /v1/machines", "").refused(405, "does not take");
}
