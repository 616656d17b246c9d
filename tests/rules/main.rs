//! Rule sets with no daemon: against recorded answers, against themselves, and against Open MPI's
//! real reader.

mod benchmark_files;
mod cases;
mod exports;
mod findings;
mod properties;
mod random;
mod real_reader;
mod tuning;
mod vectors;

use rankwise_api::rules::{self, Checked, Rules};
use rankwise_proto::v1;
use serde_json::Value;

fn data(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/rules/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// An empty `format` or `library` is left open.
fn check(file: impl AsRef<[u8]>, format: &str, library: &str) -> Checked {
    let content = file.as_ref().into();
    let format = format.into();
    let library = library.into();
    rules::check(&v1::PutRuleSetRequest { content, format, library, ..Default::default() }).unwrap()
}

#[track_caller]
fn accept(file: impl ToString) -> Rules {
    let file = file.to_string();
    check(&file, "", "").accepted().unwrap_or_else(|error| panic!("{error} in {file}"))
}

fn export(
    rules: &Rules,
    format: &str,
    library: &str,
    max_comm_size: Option<u32>,
) -> Result<String, String> {
    let request = v1::RuleFileRequest {
        format: format.into(),
        library: library.into(),
        max_comm_size,
        ..Default::default()
    };
    rules
        .target(&request)
        .and_then(|target| rules.export(&target, None))
        .map_err(|error| error.to_string())
}

#[track_caller]
fn decide(rules: &Rules, query: &Value) -> v1::Decision {
    let request = v1::DecideRequest {
        queries: vec![serde_json::from_value(query.clone()).unwrap()],
        ..Default::default()
    };
    rules::decide(rules.set(), &request, &Default::default()).unwrap().remove(0)
}

/// A decision without how it came about.
#[track_caller]
fn choice(rules: &Rules, query: &Value) -> v1::Decision {
    v1::Decision { path: Vec::new(), line: 0, ..decide(rules, query) }
}

/// An Open MPI decision, in the order of a classic file.
fn numbers(decision: &v1::Decision) -> [i64; 4] {
    let parameter = |name: &str| serde_json::json!(decision.parameters[name]).as_i64().unwrap();
    [
        decision.algorithm_id.into(),
        parameter("fanout"),
        parameter("segsize"),
        parameter("max_requests"),
    ]
}
