//! A site's own files, read and used through the functions that the daemon and the command share.

mod allocations;
mod fabrics;
mod jobs;
mod machines;
mod members;
mod selections;
mod sizes;
mod times;
mod traffic;

use rankwise::v1;
use rankwise_api::{Control, DescribedMachine, Error, JobTraffic};
use serde_json::Value;

fn data(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/sites/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn cases(name: &str) -> Vec<Value> {
    serde_json::from_slice(&data(name)).unwrap()
}

fn read(file: impl AsRef<[u8]>) -> Result<DescribedMachine, Error> {
    DescribedMachine::read(file.as_ref(), "", "").map(|(machine, _)| machine)
}

fn hosts(machine: &DescribedMachine) -> Vec<String> {
    machine.cluster().hosts_from(0).collect()
}

fn route(machine: &DescribedMachine, src: &str, dst: &str) -> v1::Route {
    let request = v1::RoutesRequest {
        pairs: vec![v1::HostPair { src: src.into(), dst: dst.into() }],
        ..Default::default()
    };
    rankwise_api::network::find_routes(machine.cluster(), &request, &Control::default())
        .unwrap()
        .routes
        .remove(0)
}

fn distance(machine: &DescribedMachine, src: &str, dst: &str) -> f64 {
    Some(route(machine, src, dst))
        .filter(|route| !route.unreachable)
        .map_or(f64::INFINITY, |route| route.distance)
}

/// `request` has a `pattern`.
fn place(machine: &DescribedMachine, request: Value) -> Result<v1::Placement, Error> {
    let request: v1::PlaceRequest = serde_json::from_value(request).unwrap();
    let mut traffic = JobTraffic::Pattern(request.pattern.clone());
    rankwise_api::place(machine.cluster(), &mut traffic, &request, &Control::default())
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message}");
}
