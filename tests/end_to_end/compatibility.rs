//! What earlier releases stored still opens, and what they served is still served.
//! `tests/compatibility/record` adds one.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorSet};
use serde_json::Value;

use crate::harness::*;

on_both_stores!(the_stores_of_every_release_open_whole);

const KEEP_ALL: [&str; 4] = ["--keep-for", "99y", "--keep-steps-for", "99y"];

fn releases() -> Vec<PathBuf> {
    let all = std::fs::read_dir(in_project("tests/compatibility"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let releases: Vec<_> = all.filter(|path| path.is_dir()).collect();
    for version in ["0.1.0", env!("CARGO_PKG_VERSION")] {
        assert!(releases.iter().any(|path| path.ends_with(version)), "{version} is not recorded");
    }
    releases
}

fn unzipped(path: PathBuf) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_end(&mut bytes)
        .map(|_| bytes)
        .unwrap()
}

/// A reply may gain fields.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, value)| holds(&now[key], value))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(a, b)| holds(a, b))
        }
        _ => now == then,
    }
}

fn expect_answers(daemon: &Daemon, release: &Path, store: &str, is_wanted: fn(&str) -> bool) {
    let answers = String::from_utf8(unzipped(release.join(format!("{store}.answers.gz")))).unwrap();
    let answers: Vec<_> = answers
        .split("==> ")
        .filter_map(|answer| answer.split_once('\n'))
        .filter(|answer| is_wanted(answer.0))
        .collect();
    assert!(answers.len() > 10);
    for (path, then) in answers {
        let now = daemon.call(&format!("GET {path}"), "").text;
        let as_json = serde_json::from_str(&now).ok().zip(serde_json::from_str(then).ok());
        assert!(
            as_json.map_or(now == then, |(now, then)| holds(&now, &then)),
            "{path}: {now}\nwas: {then}"
        );
    }
    let token = std::fs::read_to_string(release.join(format!("{store}.token"))).unwrap();
    assert_eq!(daemon.call_as(token.trim(), "PUT /v1/traffic/own", ring_file()).ok()["version"], 2);
}

fn the_stores_of_every_release_open_whole(store: Store) {
    for release in releases() {
        let home = Home::new();
        let name = if matches!(store, Store::Sqlite) { "sqlite" } else { "postgres" };
        home.write("store", unzipped(release.join(format!("{name}.store.gz"))));
        let url = if matches!(store, Store::Sqlite) {
            "sqlite://store".into()
        } else {
            store.create(&home)
        };
        if matches!(store, Store::Postgres) {
            Command::new("psql")
                .args(["-Xq", "-v", "ON_ERROR_STOP=1", &url, "-f"])
                .arg(home.path("store"))
                .succeeds();
        }
        expect_answers(&Daemon::on(home, &url, &KEEP_ALL), &release, name, |_| true);

        let fresh = Daemon::with(store, &KEEP_ALL);
        fresh.rankwise("restore").arg(release.join("sqlite.backup")).succeeds();
        expect_answers(&fresh, &release, "sqlite", |path| {
            !path.contains("placements") && !path.contains("audit")
        });
    }
}

fn field_lines(scope: &str, message: &DescriptorProto) -> Vec<String> {
    let name = format!("{scope}.{}", message.name());
    let own = message.field.iter().map(|field| {
        let shape = (
            field.label(),
            field.r#type(),
            field.type_name(),
            field.proto3_optional(),
            field.oneof_index.is_some(),
        );
        format!("{name}.{} = {} {shape:?}", field.name(), field.number())
    });
    own.chain(message.nested_type.iter().flat_map(|nested| field_lines(&name, nested))).collect()
}

/// A line for each method and field, with all of it that a caller depends on.
fn promises(descriptors: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    for file in FileDescriptorSet::decode(descriptors).unwrap().file {
        lines.extend(
            file.message_type.iter().flat_map(|message| field_lines(file.package(), message)),
        );
        for (service, method) in file
            .service
            .iter()
            .flat_map(|service| service.method.iter().map(move |method| (service, method)))
        {
            let shape = (
                method.input_type(),
                method.output_type(),
                method.client_streaming(),
                method.server_streaming(),
            );
            lines.push(format!(
                "{}.{}/{} {shape:?}",
                file.package(),
                service.name(),
                method.name()
            ));
        }
    }
    lines
}

#[test]
fn every_method_field_route_and_choice_of_every_release_is_still_there() {
    let served = promises(rankwise_proto::DESCRIPTORS);
    let document = Daemon::start(Store::Sqlite).get("/openapi.json");
    let members = |object: &Value| object.as_object().cloned().unwrap_or_default();
    for release in releases() {
        let promised = promises(&std::fs::read(release.join("descriptors.bin")).unwrap());
        let broken: Vec<_> = promised.iter().filter(|line| !served.contains(line)).collect();
        assert!(promised.len() > 400 && broken.is_empty(), "{broken:#?}");

        let then: Value =
            serde_json::from_slice(&unzipped(release.join("openapi.json.gz"))).unwrap();
        for (path, methods) in members(&then["paths"]) {
            for (method, operation) in members(&methods) {
                assert_eq!(
                    document["paths"][&path][&method]["operationId"], operation["operationId"],
                    "{method} {path}"
                );
            }
        }
        for (message, schema) in members(&then["components"]["schemas"]) {
            for (field, schema) in members(&schema["properties"]) {
                let words =
                    document["components"]["schemas"][&message]["properties"][&field]["enum"]
                        .as_array();
                let mut earlier = schema["enum"].as_array().into_iter().flatten();
                assert!(
                    earlier.all(|word| words.is_none_or(|words| words.contains(word))),
                    "{message}.{field}"
                );
            }
        }
    }
}
