//! Replies that their callers do not take, on connections that stay open.

use rankwise_proto::v1;
use rankwise_proto::v1::placements_client::PlacementsClient;
use rankwise_proto::v1::rule_sets_client::RuleSetsClient;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use crate::harness::*;
use crate::overload::tangled_job;

/// Each stream takes only so many bytes.
async fn deaf_channel(daemon: &Daemon, window: u32) -> Channel {
    let endpoint = Channel::from_shared(format!("http://{}", daemon.address)).unwrap();
    endpoint.initial_stream_window_size(window).connect().await.unwrap()
}

/// Returns once the reply's head has come.
async fn begin(
    channel: &Channel,
    rpc: &str,
    request: impl prost::Message + 'static,
) -> Result<Streaming<()>, Status> {
    let mut grpc = tonic::client::Grpc::new(channel.clone());
    let path = format!("/rankwise.v1.{rpc}").parse().unwrap();
    grpc.ready().await.unwrap();
    Ok(grpc
        .server_streaming(tonic::Request::new(request), path, tonic_prost::ProstCodec::default())
        .await?
        .into_inner())
}

/// It keeps its connection from being idle.
async fn watch(channel: &Channel) -> Streaming<v1::Version> {
    RuleSetsClient::new(channel.clone())
        .watch_rule_sets(v1::WatchRequest::default())
        .await
        .unwrap()
        .into_inner()
}

fn short_job(seed: u32) -> v1::PlaceRequest {
    v1::PlaceRequest { time_limit_seconds: Some(1.0), ..tangled_job(seed) }
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_do_not_hold_the_pool() {
    let daemon =
        Daemon::with(Store::Sqlite, &["--jobs", "1", "--idle-timeout", "5m", "--keep-size", "0"]);
    let channel = deaf_channel(&daemon, 1).await;
    let mut unread = Vec::new();
    for seed in 0..3 {
        unread.push(
            PlacementsClient::new(channel.clone())
                .place_with_progress(short_job(seed))
                .await
                .unwrap(),
        );
    }
    let small = r#"{"machine": "preset:midplane", "pattern": "ring:8"}"#;
    daemon.send("POST /v1/placements", &[("request-timeout", "60")], small).ok();
    wait_until("each stream's end is logged", || {
        daemon.log().matches("PlaceWithProgress\" code=\"ok").count() == 3
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn memory_comes_back_from_streams_and_single_replies() {
    let daemon = Daemon::with(Store::Sqlite, &["--idle-timeout", "3s", "--keep-size", "0"]);
    for (window, is_stream) in [(0, true), (1, true), (0, false), (1, false)] {
        let channel = deaf_channel(&daemon, window).await;
        let _watch = watch(&channel).await;
        let _unread = match is_stream {
            true => begin(&channel, "Placements/PlaceWithProgress", short_job(0)).await.unwrap(),
            false => begin(
                &channel,
                "Machines/ListHosts",
                v1::NameRequest { name: "preset:mira".into() },
            )
            .await
            .unwrap(),
        };
        assert!(daemon.metric("memory_claimed_bytes") > 0, "{window} {is_stream}");
        wait_until("the connection is cut", || daemon.metric("memory_claimed_bytes") == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_of_a_rule_file_cannot_pile_up() {
    let daemon = Daemon::with(Store::Sqlite, &["--memory", "36MiB", "--idle-timeout", "5m"]);
    let sizes: String = (0..8000u64)
        .map(|step| format!("{} {} 0 0\n", 1_000_000_000_000_u64 * step, 1 + step % 2))
        .collect();
    daemon.put("/v1/rule-sets/long", format!("1\n7 1\n2 8000\n{sizes}"));
    daemon.put("/v1/rule-sets/short", always_bcast(3));
    let file = |name: &str| v1::RuleFileRequest {
        name: name.into(),
        library: "own".into(),
        ..Default::default()
    };
    // A connection takes only so many calls at once.
    let mut channels = Vec::new();
    let mut unread = Vec::new();
    let refusal = loop {
        if unread.len() % 100 == 0 {
            channels.push(deaf_channel(&daemon, 1).await);
        }
        match begin(&channels[unread.len() / 100], "RuleSets/GetRuleFile", file("long")).await {
            Ok(reply) => unread.push(reply),
            Err(refusal) => break refusal,
        }
        assert!(unread.len() < 400, "none is refused");
    };
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!((36 << 20..47 << 20).contains(&daemon.metric("memory_claimed_bytes")));
    let client = rankwise::Client::connect(&daemon.address).await.unwrap();
    client.get_rule_file(file("short")).await.unwrap();
    // Over REST all callers share one copy.
    assert_eq!(daemon.send("GET /v1/rule-sets/long", &[], "").status, 200);
    drop(unread);
    wait_until("the memory is free", || daemon.metric("memory_claimed_bytes") == 0);
    client.get_rule_file(file("long")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_does_not_hold_its_request() {
    let daemon = Daemon::start(Store::Sqlite);
    // In a field that a watch's request does not have.
    let padded = v1::PutTrafficRequest { file_name: "x".repeat(1 << 20), ..Default::default() };
    let _watch =
        begin(&deaf_channel(&daemon, 1).await, "RuleSets/WatchRuleSets", padded).await.unwrap();
    assert_eq!(daemon.metric("memory_claimed_bytes"), 0);
}
