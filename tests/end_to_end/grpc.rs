//! gRPC, through the client library, raw calls and another language.

use std::time::Duration;

use futures_util::stream;
use rankwise::{Client, ErrorKind, v1};
use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::harness::*;
use crate::placements::{expect_idle, long_job};

on_both_stores!(the_library_makes_every_call, python_gets_the_same_placement_as_rest);

pub(crate) async fn channel(daemon: &Daemon) -> Channel {
    Channel::from_shared(format!("http://{}", daemon.address)).unwrap().connect().await.unwrap()
}

#[tokio::main]
async fn the_library_makes_every_call(store: Store) {
    let daemon = Daemon::start(store);
    let client = Client::connect(&daemon.address).await.unwrap().with_token(TOKEN).unwrap();
    let machine = v1::PutMachineRequest {
        name: "m".into(),
        content: small_tree().to_string().into(),
        ..Default::default()
    };
    let stored = client.put_machine(machine).await.unwrap();
    assert_eq!(client.get_machine("m@1").await.unwrap(), stored);
    assert_eq!(client.hosts("m").await.unwrap(), ["n0", "n1", "n2", "n3"]);
    let asked = v1::HostRequest { name: "m".into(), host: "n0".into(), to: "n3".into() };
    assert_eq!(client.describe_host(asked).await.unwrap().distance.unwrap().distance, 100.0);
    let traffic = v1::PutTrafficRequest {
        name: "t".into(),
        content: ring_file().into(),
        ..Default::default()
    };
    assert_eq!(client.put_traffic(traffic).await.unwrap(), client.get_traffic("t").await.unwrap());
    assert!(client.get_traffic_file("t").await.unwrap().content.ends_with(b"16 7 5\n"));

    let request =
        v1::PlaceRequest { machine: "m".into(), traffic_name: "t".into(), ..Default::default() };
    let placed = client.place(request.clone()).await.unwrap();
    assert_eq!(placed.cost, RING_OPTIMUM);
    // Calls must be able to run as tasks.
    let twin = client.clone();
    let again = request.clone();
    let task = tokio::spawn(async move {
        (
            twin.list_machines().await,
            twin.hosts("m").await,
            twin.place_with_progress(again, drop).await,
        )
    });
    let (id, elapsed_seconds) = (placed.id.clone(), placed.elapsed_seconds);
    assert!(elapsed_seconds > 0.0);
    assert_eq!(v1::Placement { id, elapsed_seconds, ..task.await.unwrap().2.unwrap() }, placed);
    let hosts = placed.hosts;
    let cores = placed.cores;
    let score = v1::ScoreRequest {
        machine: "m".into(),
        traffic_name: "t".into(),
        hosts,
        cores,
        ..Default::default()
    };
    assert_eq!(client.score(score).await.unwrap().cost, RING_OPTIMUM);

    assert_eq!(client.list_machines().await.unwrap(), client.machine_history("m").await.unwrap());
    assert_eq!(client.list_traffic().await.unwrap(), client.traffic_history("t").await.unwrap());
    let wrong = v1::PlaceRequest { effort: "most".into(), ..request.clone() };
    assert_eq!(client.place(wrong).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert!(
        client.delete_traffic("t").await.unwrap().deleted
            && client.delete_machine("m").await.unwrap().deleted
    );
    assert_eq!(
        client.place_with_progress(request, drop).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    drop(daemon);
    assert_eq!(client.list_machines().await.unwrap_err().kind(), ErrorKind::Unavailable);
}

fn python_gets_the_same_placement_as_rest(store: Store) {
    let daemon = Daemon::start(store);
    daemon.put(
        "/v1/machines/m",
        json!({"network": torus(&[4, 3, 2])["network"], "node": small_tree()["node"]}),
    );
    let request = json!({"machine": "m", "traffic": tangle(70), "nodes": "n[1-20]", "seed": 5});
    let over_rest = daemon.post("/v1/placements", &request).ok();

    let files = ["documents", "machines", "traffic", "placements"]
        .map(|name| format!("rankwise/v1/{name}.proto"));
    daemon
        .home
        .command("protoc")
        .arg("-I")
        .arg(in_project("proto"))
        .arg("--python_out=.")
        .args(files)
        .succeeds();
    let mut python = daemon.home.command("/usr/bin/python3");
    python
        .arg(in_project("tests/programs/grpc_client.py"))
        .arg(&daemon.address)
        .env("PYTHONPATH", ".");
    let output = python.with_input(request.to_string().as_bytes());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let over_grpc: Value = serde_json::from_slice(&output.stdout).unwrap();
    for field in ["hosts", "cores", "cost", "default_cost", "lower_bound", "algorithm"] {
        assert_eq!(over_grpc[field], over_rest[field], "{field}");
    }
    assert!(over_rest["cost"].as_f64() < over_rest["default_cost"].as_f64());
}

#[tokio::test]
async fn lists_past_the_limit_are_refused_before_they_are_decoded() {
    let daemon = Daemon::start(Store::Sqlite);
    let count = rankwise_proto::MAX_FIELDS + 1;
    let request = v1::ScoreRequest { hosts: vec![String::new(); count], ..Default::default() };
    let refusal = Client::connect(&daemon.address).await.unwrap().score(request).await.unwrap_err();
    assert!(refusal.to_string().contains("lists hold more than the limit"), "{refusal}");
    let json = format!("{{\"hosts\": [{}\"\"]}}", "\"\",".repeat(count));
    daemon.send("POST /v1/scores", &[], json).refused(400, "lists hold more than the limit");
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let daemon = Daemon::start(Store::Sqlite);
    let mut health = tonic_health::pb::health_client::HealthClient::new(channel(&daemon).await);
    for service in ["", "rankwise.v1.Placements"] {
        let reply = health
            .check(tonic_health::pb::HealthCheckRequest { service: service.into() })
            .await
            .unwrap();
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
    // It needs no token, so it takes no more than a name.
    let long = tonic_health::pb::HealthCheckRequest { service: "x".repeat(2000) };
    assert_eq!(health.check(long).await.unwrap_err().code(), tonic::Code::OutOfRange);
    use tonic_reflection::pb::v1::{
        ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    };
    let ask = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut reflection = ServerReflectionClient::new(channel(&daemon).await);
    let mut replies =
        reflection.server_reflection_info(stream::iter([ask])).await.unwrap().into_inner();
    let Some(MessageResponse::ListServicesResponse(list)) =
        replies.message().await.unwrap().unwrap().message_response
    else {
        panic!("the reply lists no services")
    };
    for name in [
        "rankwise.v1.Machines",
        "rankwise.v1.TrafficProfiles",
        "rankwise.v1.Placements",
        "grpc.health.v1.Health",
    ] {
        assert!(list.service.iter().any(|service| service.name == name), "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn work_stops_when_a_call_is_dropped_or_times_out() {
    let (daemon, request) = long_job();
    let request: v1::PlaceRequest = serde_json::from_value(request).unwrap();
    let client = Client::connect(&daemon.address).await.unwrap();
    let twin = client.clone();
    let again = request.clone();
    let call = tokio::spawn(async move { twin.place(again).await });
    wait_until("the search starts", || daemon.is_searching());
    call.abort();
    expect_idle(&daemon);

    let mut reports = 0;
    let timed = client.with_timeout(Duration::from_secs(3));
    let failure = timed.place_with_progress(request.clone(), |_| reports += 1).await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::TimedOut);
    assert!(reports > 0);
    expect_idle(&daemon);

    // A caller that states a deadline and keeps listening is told so by the daemon.
    let mut stated = tonic::Request::new(request);
    stated.set_timeout(Duration::from_secs(3));
    let mut raw =
        rankwise_proto::v1::placements_client::PlacementsClient::new(channel(&daemon).await);
    let mut updates = raw.place_with_progress(stated).await.unwrap().into_inner();
    let end = loop {
        if let Err(status) =
            updates.message().await.map(|update| update.expect("the job outlasts its deadline"))
        {
            break status;
        }
    };
    assert_eq!(end.code(), tonic::Code::DeadlineExceeded);
    expect_idle(&daemon);
}
