//! Programs in other languages, and requests that carry their own machine.

use serde_json::{Value, json};

use crate::harness::*;

fn example(name: &str) -> String {
    in_project(&format!("examples/clients/{name}")).display().to_string()
}

/// What the examples print.
fn rows(placement: &Value) -> String {
    let row = |rank: usize| {
        format!(
            "{rank} {} {}\n",
            placement["hosts"][rank].as_str().unwrap(),
            placement["cores"][rank]
        )
    };
    (0..8).map(row).collect()
}

/// A daemon that needs a token, a user's token, and the examples' placement on a stored machine.
fn site() -> (Daemon, String, String) {
    let daemon = Daemon::with(Store::Sqlite, &["--anonymous", "none"]);
    let network = json!({"torus": {"dims": [2, 2], "hop_cost": 10}});
    let machine =
        json!({"network": network, "node": levels(&[("core", 2, 1)]), "hosts": "cn[1-4]"});
    daemon.put("/v1/machines/m", machine);
    let job = json!({"machine": "m", "pattern": "ring:8"}).to_string();
    let expected = rows(&daemon.call("POST /v1/placements", job).ok());
    let token = daemon.token("ada --role user");
    (daemon, token, expected)
}

#[test]
fn the_examples_in_python_and_c_place_a_job() {
    let (daemon, token, expected) = site();
    let flags = ["-Wall", "-Wextra", "-Werror", "-o", "place", "-lcurl", "-ljansson"];
    daemon.home.command("cc").arg(example("place.c")).args(flags).succeeds();
    for line in [&["/usr/bin/python3", &example("place.py")][..], &["./place"]] {
        let mut command = daemon.home.command(line[0]);
        command.args(&line[1..]).arg(&daemon.address).env("no_proxy", "127.0.0.1");
        command.fails_with("needs a token");
        assert_eq!(command.env("RANKWISE_TOKEN", &token).succeeds(), expected);
    }
}

#[test]
#[ignore = "needs grpcurl, which tests/run installs with micromamba"]
fn the_example_with_grpcurl_places_a_job() {
    let (daemon, token, expected) = site();
    let tools = std::env::var("RANKWISE_TEST_MPI").expect("tests/run provides this");
    let mut command = daemon.home.command("/bin/sh");
    command
        .args([&example("place.sh"), &daemon.address])
        .env("PATH", format!("{tools}/grpcurl/bin"));
    let reply = command.env("RANKWISE_TOKEN", token).env("no_proxy", "127.0.0.1").succeeds();
    assert_eq!(rows(&reply.parse().unwrap()), expected);
}

#[test]
fn a_machine_in_the_request_gives_the_answers_of_a_stored_one() {
    let daemon = Daemon::with(Store::Sqlite, &["--memory", "256MiB"]);
    let machine = torus(&[4, 4]);
    daemon.put("/v1/machines/m", &machine);
    let given = json!({"pattern": "ring:2", "hosts": ["n0", "n5"], "cores": [0, 0]});
    for (path, request, field) in [
        ("placements", json!({"pattern": "ring:16"}), "hosts"),
        ("node-selections", json!({"count": 4}), "hosts"),
        ("scores", given.clone(), "cost"),
        ("link-loads", given.clone(), "placed"),
        ("what-ifs", given, "placed"),
        (
            "simulations",
            json!({"messages": [{"src": "n0", "dst": "n5", "bytes": 64}]}),
            "latencies_ns",
        ),
    ] {
        let ask = |fields: &[(&str, &Value)]| {
            let mut request = request.clone();
            fields.iter().for_each(|&(name, value)| request[name] = value.clone());
            daemon.post(&format!("/v1/{path}"), &request)
        };
        let (stored, inline) = (("machine", &json!("m")), ("inline_machine", &machine));
        let reply = ask(&[inline]).ok();
        assert!(!reply[field].is_null() && reply[field] == ask(&[stored]).ok()[field], "{reply}");
        ask(&[stored, inline]).refused(400, "not both");
        if let Some(id) = reply["id"].as_str() {
            let file = daemon.call(&format!("GET /v1/placements/{id}/file?format=rankfile"), "");
            assert!(file.text.starts_with("rank 0=n"), "{}", file.text);
        }
    }
    let select = |machine: Value| {
        daemon.post("/v1/node-selections", &json!({"inline_machine": machine, "count": 1}))
    };
    select(json!({})).refused(400, "inline_machine: a machine needs a `network`");
    let huge = json!({"network": {"torus": {"dims": [2_000_000], "hop_cost": 1}}, "hosts": "n[1-2000000]"});
    select(huge).refused(413, "--memory is 256 MiB");
}

#[test]
fn every_body_in_the_openapi_document_has_a_schema() {
    let document = rankwise_proto::openapi();
    let operations = document["paths"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|path| path.as_object().unwrap().values());
    let bodies: Vec<&Value> = operations
        .filter_map(|own| own["requestBody"]["content"].as_object())
        .flat_map(|content| content.values())
        .collect();
    assert!(bodies.iter().all(|body| body["schema"].is_object()));
    assert_eq!(bodies.iter().filter(|body| body["schema"]["format"] == "binary").count(), 3);
}
