//! Tokens, roles, TLS and the audit log.

use std::process::Command;

use prost::Message;
use rankwise::{Client, ErrorKind, v1};
use rankwise_proto::{DESCRIPTORS, OPERATIONS};
use serde_json::json;
use tonic::Code;

use crate::grpc::channel;
use crate::harness::*;

on_both_stores!(
    every_operation_checks_its_caller_over_both_protocols,
    tokens_are_made_listed_expired_and_revoked,
    the_audit_log_has_every_write,
    no_secret_shows_anywhere
);

/// From 0 for a reader to 2 for an admin. It goes by the method's name, and not by the table that
/// the daemon uses.
fn level_needed(service: &str, method: &str) -> i32 {
    let is_write =
        ["Put", "Set", "Add", "Delete", "RollBack"].iter().any(|verb| method.starts_with(verb));
    let is_work = ["Place", "Score", "Select", "Simulate", "LoadLinks", "Report"]
        .iter()
        .any(|verb| method.starts_with(verb));
    match (service, method) {
        (_, "WhoAmI") => 0,
        ("Tokens" | "Archive", _) => 3,
        ("TrafficProfiles", _) if is_write || method == "GetQuota" => 2,
        _ if is_write => 3,
        _ => is_work.into(),
    }
}

#[tokio::main]
async fn every_operation_checks_its_caller_over_both_protocols(store: Store) {
    let local = Daemon::start(store);
    let open = Daemon::on(
        Home::new(),
        &local.database_url,
        &["--listen", "0.0.0.0:0", "--anonymous", "read"],
    );
    let mut callers = vec![(Some("wrong".to_owned()), -1), (Some(TOKEN.into()), 3)];
    for (role, level) in [("reader", 0), ("user", 2), ("scheduler", 2), ("admin", 3)] {
        callers.push((Some(local.token(&format!("the-{role} --role {role}"))), level));
    }
    let closed = Daemon::on(Home::new(), &local.database_url, &["--listen", "0.0.0.0:0"]);
    wait_until("the tokens show", || {
        open.call_as(callers[5].0.as_ref().unwrap(), "GET /v1/whoami", "").status == 200
    });

    let files = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
    let services = files.iter().flat_map(|file| &file.service);
    let methods: Vec<_> = services
        .flat_map(|service| service.method.iter().map(move |method| (service.name(), method)))
        .collect();
    assert!(methods.len() > OPERATIONS.len());
    for (daemon, anonymous) in [(&local, 1), (&open, 0), (&closed, -1)] {
        let mut grpc = tonic::client::Grpc::new(channel(daemon).await);
        for (token, level) in callers.iter().chain([&(None, anonymous)]) {
            let header = token.as_ref().map(|token| format!("Bearer {token}"));
            let headers = Vec::from_iter(header.as_deref().map(|value| ("authorization", value)));
            for (service, method) in &methods {
                let rpc = format!("{service}/{}", method.name());
                let expected = match *level >= level_needed(service, method.name()) {
                    true => None,
                    false if token.is_some() && *level >= 0 => Some((403, Code::PermissionDenied)),
                    false => Some((401, Code::Unauthenticated)),
                };
                let mut request = tonic::Request::new(());
                header.iter().for_each(|header| {
                    drop(request.metadata_mut().insert("authorization", header.parse().unwrap()))
                });
                grpc.ready().await.unwrap();
                let path = format!("/rankwise.v1.{rpc}").parse().unwrap();
                let answer = grpc
                    .server_streaming(request, path, tonic_prost::ProstCodec::<(), ()>::default())
                    .await;
                let code = answer.err().map(|status| status.code());
                assert_ne!(code, Some(Code::Unimplemented), "{rpc}");
                let refusal = code
                    .filter(|code| [Code::PermissionDenied, Code::Unauthenticated].contains(code));
                assert_eq!(refusal, expected.map(|expected| expected.1), "{rpc} at level {level}");
                if method.server_streaming() {
                    continue;
                }
                let twin = OPERATIONS.iter().find(|twin| twin.rpc == rpc).unwrap();
                let name = if *service == "TrafficProfiles" { "the-user:x" } else { "x" };
                for verb in
                    [twin.method].into_iter().chain((twin.method == "GET").then_some("HEAD"))
                {
                    let status = daemon
                        .send(
                            &format!("{verb} {}", twin.path.replace("{name}", name)),
                            &headers,
                            "",
                        )
                        .status;
                    assert_eq!(
                        [401, 403].contains(&status).then_some(status),
                        expected.map(|expected| expected.0),
                        "{verb} {rpc} at level {level}"
                    );
                }
            }
            assert_eq!(
                [401, 403].contains(&daemon.send("POST /ui/place", &headers, "").status),
                *level < 1
            );
            for path in ["/healthz", "/readyz"] {
                assert_eq!(daemon.send(&format!("GET {path}"), &headers, "").status, 200);
            }
            for path in [
                "/openapi.json",
                "/no-such-page",
                "/metrics",
                "/",
                "/ui/machines",
                "/ui/placements/x/file",
                "/ui/api",
            ] {
                assert_eq!(
                    daemon.send(&format!("GET {path}"), &headers, "").status == 401,
                    *level < 0,
                    "{path}"
                );
            }
        }
    }
    let mut health = tonic_health::pb::health_client::HealthClient::new(channel(&closed).await);
    health.check(tonic_health::pb::HealthCheckRequest::default()).await.unwrap();
    let mut daemon = local.home.command(program("rankwised"));
    daemon
        .args(["--listen", "0.0.0.0:0", "--anonymous", "place"])
        .fails_with("only for a loopback address");
}

fn tokens_are_made_listed_expired_and_revoked(store: Store) {
    let mut daemon = Daemon::start(store);
    let ada = daemon.token("laptop --role USER --user ada --lifetime 90d");
    let board = daemon.token("board --role reader");
    daemon.restart();
    assert_eq!(
        daemon.rankwise("whoami").env("RANKWISE_TOKEN", &ada).succeeds(),
        "role user, token laptop, user ada\n"
    );
    daemon.rankwise("whoami --token-file /dev/null").fails_with("the token is empty");
    daemon.rankwise("token create saved --role reader --output saved").succeeds();
    daemon.rankwise("token create saved --role admin --output saved").fails_with("already");
    assert_eq!(
        daemon.rankwise("whoami --token-file saved").succeeds(),
        "role reader, token saved\n"
    );
    daemon
        .rankwise("token create lost --role reader --output nowhere/lost")
        .fails_with("no such folder");
    daemon.rankwise("token revoke lost").fails_with("no token is named");
    daemon
        .rankwise("token create other --role reader --shared")
        .fails_with("only for the role user");
    daemon.rankwise("token list").env("RANKWISE_TOKEN", &ada).fails_with("needs the role admin");

    daemon.rankwise("token expire laptop --after 1h").succeeds();
    daemon.call_as(&ada, "GET /v1/machines", "").ok();
    daemon.rankwise("token expire laptop").succeeds();
    daemon.call_as(&ada, "GET /v1/machines", "").refused(401, "\"laptop\" expired at");
    let listed = daemon.rankwise("token list").succeeds();
    assert!(
        listed.contains("(expired)") && listed.contains("never") && !listed.contains(&board),
        "{listed}"
    );

    assert_eq!(daemon.rankwise("token revoke board").succeeds(), "board: revoked\n");
    daemon
        .rankwise("whoami")
        .env("RANKWISE_TOKEN", &board)
        .fails_with("it was taken from RANKWISE_TOKEN");
    daemon.rankwise("token expire board --after 1d").fails_with("no token is named");
    let again = daemon.token("board --role reader");
    daemon.call_as(&board, "GET /v1/machines", "").refused(401, "unknown or revoked");
    daemon.call_as(&again, "GET /v1/machines", "").ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocation_ends_a_watch() {
    let daemon = Daemon::start(Store::Sqlite);
    let client = Client::connect(&daemon.address)
        .await
        .unwrap()
        .with_token(&daemon.token("w --role reader"))
        .unwrap();
    let mut watch = client.watch_rule_sets(v1::WatchRequest::default()).await.unwrap();
    daemon.rankwise("token revoke w").succeeds();
    assert_eq!(watch.next().await.unwrap_err().kind(), ErrorKind::Unauthenticated);
}

fn the_audit_log_has_every_write(store: Store) {
    let daemon = Daemon::start(store);
    let ops = daemon.token("ops --role admin");
    let slurm = daemon.token("slurm --role scheduler");
    let stored = daemon.call_as(&ops, "PUT /v1/machines/m", small_tree().to_string());
    let as_ada = [("authorization", &*format!("Bearer {slurm}")), ("rankwise-user", "ada")];
    daemon.send("PUT /v1/traffic/t", &as_ada, ring_file()).ok();
    daemon
        .call_as(&slurm, "DELETE /v1/machines/m", "")
        .refused(403, "the token \"slurm\" has the role scheduler");
    daemon.call_as(&ops, "DELETE /v1/machines/m", "").ok();

    let first = daemon.call("GET /v1/audit?page_size=3", "").ok();
    let rest = daemon
        .call(
            &format!("GET /v1/audit?page_token={}", first["next_page_token"].as_str().unwrap()),
            "",
        )
        .ok();
    let entries: Vec<_> =
        [&first, &rest].iter().flat_map(|page| page["entries"].as_array().unwrap()).collect();
    let brief = entries.iter().map(|e| {
        json!([
            e["kind"],
            e["version"]["name"],
            e["version"]["author"],
            e["token"],
            e["version"]["deleted"]
        ])
    });
    let expected = json!([
        ["machine", "m", "ops", "ops", true],
        ["traffic", "ada:t", "ada", "slurm", false],
        ["machine", "m", "ops", "ops", false],
        ["token", "slurm", "admin", "admin", false],
        ["token", "ops", "admin", "admin", false],
    ]);
    assert_eq!(brief.collect::<serde_json::Value>(), expected);
    assert_eq!(
        (&entries[2]["peer"], &entries[2]["request_id"]),
        (&json!("127.0.0.1"), &json!(stored.header("x-request-id")))
    );
    assert!(
        daemon
            .log()
            .lines()
            .any(|line| line.contains("permission_denied") && line.contains("slurm"))
    );
    assert_eq!(daemon.rankwise("audit --limit 2").succeeds().lines().count(), 3);

    let revisions = |query: &str| {
        let page = daemon.call(&format!("GET /v1/audit?{query}"), "").ok();
        page["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["revision"].as_str().unwrap())
            .collect::<String>()
    };
    for (query, expected) in [
        ("kind=Token", "21"),
        ("name=m", "53"),
        ("name=ada:t", "4"),
        ("name=t", ""),
        ("author=rw_smith", ""),
        ("author=ada", "4"),
        ("token=slurm", "4"),
        ("token=admin&name=ops", "1"),
        ("token=ops&page_size=1", "5"),
        ("token=ops&page_token=5", "3"),
    ] {
        assert_eq!(revisions(query), expected, "{query}");
    }
    daemon.put("/v1/traffic/t", ring_file());
    let in_domain =
        [("authorization", &*format!("Bearer {slurm}")), ("rankwise-user", "bo@example.org")];
    daemon.send("PUT /v1/traffic/t", &in_domain, ring_file()).ok();
    assert_eq!([revisions("name=:t"), revisions("author=bo@example.org")], ["6", "7"]);
    let listed =
        daemon.rankwise("audit --kind traffic --name ada:t --by ada --with-token slurm").succeeds();
    assert!(listed.lines().count() == 2 && listed.contains("traffic ada:t@1"), "{listed}");
    for (query, cause) in [
        ("kind=machines", "one of machine, traffic"),
        ("name=m@1", "no version"),
        ("token=a%00", "cannot name a token"),
        (&format!("token={slurm}"), "give its name"),
    ] {
        daemon.call(&format!("GET /v1/audit?{query}"), "").refused(400, cause);
    }
}

fn no_secret_shows_anywhere(store: Store) {
    let home = Home::new();
    let url = store.create(&home)
        + if matches!(store, Store::Postgres) { "&password=hunter2" } else { "" };
    let mut daemon = Daemon::launch(home, &url, |launch| launch.env("RUST_LOG", "trace"));
    daemon.await_address();
    let secret = daemon.token("t --role user");
    daemon.rankwise("whoami").env("RANKWISE_TOKEN", &secret).succeeds();
    let mut shown = vec![
        daemon.call_as(&format!("{secret}x"), "GET /v1/machines", "").text,
        daemon.call_as(&secret, "GET /v1/tokens", "").text,
        daemon.send("GET /v1/machines", &[("authorization", &secret)], "").text,
        daemon.call(&format!("DELETE /v1/tokens/{secret}"), "").text,
        daemon.call("GET /v1/audit", "").text,
        std::fs::read_to_string(format!("/proc/{}/cmdline", daemon.process_id())).unwrap(),
        daemon
            .home
            .command(program("rankwised"))
            .arg("--help")
            .env("RANKWISE_DATABASE_URL", &url)
            .succeeds(),
    ];
    daemon.home.write("client.toml", format!("token = {secret}"));
    let refusal =
        daemon.rankwise("whoami").env("RANKWISE_CONFIG", "client.toml").with_input(b"").stderr;
    shown.push(String::from_utf8(refusal).unwrap());
    assert!(shown.last().unwrap().contains("client.toml: line 1"), "{shown:?}");
    shown.push(match store {
        Store::Postgres => Command::new("pg_dump").arg(&url).succeeds(),
        Store::Sqlite => String::from_utf8_lossy(
            &daemon.home.command("sh").args(["-c", "cat ./*.db*"]).with_input(b"").stdout,
        )
        .into(),
    });
    assert!(shown.last().unwrap().contains("rankwise.v1.TokenRecord"));
    shown.push(daemon.log());
    let in_hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
    for (at, text) in shown.iter().enumerate() {
        assert!(
            [&secret[3..], &in_hex, TOKEN, "hunter2"].iter().all(|secret| !text.contains(secret)),
            "{at}: {text}"
        );
    }
}

/// Writes NAME.pem, NAME.key and the certificate that signed them, NAME.ca.
pub(crate) fn certify(home: &Home, name: &str) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{new} -subj /CN={name} -keyout ca.key -out {name}.ca && {new} -subj /CN=daemon -CA \
         {name}.ca -CAkey ca.key -addext basicConstraints=CA:FALSE -addext \
         subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    );
    home.command("sh").args(["-c", &script]).succeeds();
}

#[test]
fn tls_serves_both_protocols_and_takes_a_new_certificate() {
    let home = Home::new();
    certify(&home, "first");
    certify(&home, "second");
    home.command(program("rankwised"))
        .args(["--tls-cert", "first.pem", "--tls-key", "second.key"])
        .fails_with("does not go with");
    home.command(program("rankwised"))
        .args(["--tls-cert", "first.key", "--tls-key", "first.key"])
        .fails_with("holds none in PEM");
    let daemon = Daemon::on(
        home,
        "sqlite://store.db",
        &["--tls-cert", "first.pem", "--tls-key", "first.key"],
    );
    let home = &daemon.home;
    let url = format!("https://{}", daemon.address);
    let who =
        |authority: &str| daemon.rankwise(&format!("whoami --server {url} --ca-file {authority}"));
    assert_eq!(who("first.ca").succeeds(), "role admin, token admin\n");
    who("second.ca").fails_with("from an unknown authority");
    daemon.rankwise("whoami").fails_with("https://");
    for version in ["--http1.1", "--http2"] {
        let mut curl = home.command("curl");
        assert!(
            curl.args([
                "-sf",
                "--noproxy",
                "*",
                version,
                "--cacert",
                "first.ca",
                &format!("{url}/readyz")
            ])
            .succeeds()
            .contains("ok")
        );
    }

    home.write("first.pem", home.read("second.pem"));
    daemon.signal("HUP");
    wait_until("the mismatch is logged", || daemon.log().contains("keeping the old certificate"));
    who("first.ca").succeeds();
    home.write("first.key", home.read("second.key"));
    daemon.signal("HUP");
    wait_until("the certificate is read", || daemon.log().contains("read the certificate again"));
    who("second.ca").succeeds();
}

#[test]
fn a_page_of_another_site_cannot_make_a_browser_call() {
    let daemon = Daemon::start(Store::Sqlite);
    let job = json!({"machine": "preset:midplane", "pattern": "ring:4"}).to_string();
    let place = |headers: &[(&str, &str)]| daemon.send("POST /v1/placements", headers, &job);
    for header in
        [("origin", "https://other.example"), ("origin", "null"), ("sec-fetch-site", "cross-site")]
    {
        place(&[header]).refused(403, "a page of another site");
        place(&[header, ("authorization", &format!("Bearer {TOKEN}"))]).ok();
    }
    place(&[("origin", &format!("http://{}", daemon.address))]).ok();
}

fn a_token_that_ends_while_its_body_arrives_writes_nothing(store: Store) {
    use std::io::{BufRead, BufReader, Write};

    let daemon = Daemon::start(store);
    let other = Daemon::start(Store::Sqlite);
    other.put("/v1/machines/restored", small_tree());
    let records = json!({"records": other.call("GET /v1/backup", "").ok()["records"]});
    for (number, (line, body, end)) in [
        ("POST /v1/tokens", json!({"name": "new", "role": "admin"}).to_string(), "DELETE"),
        ("PUT /v1/machines/m", small_tree().to_string(), "POST"),
        ("PUT /v1/traffic/t", ring_file(), "DELETE"),
        ("POST /v1/restores", records.to_string(), "DELETE"),
    ]
    .into_iter()
    .enumerate()
    {
        let token = daemon.token(&format!("t{number} --role admin"));
        let mut socket = std::net::TcpStream::connect(&daemon.address).unwrap();
        let head =
            format!("Host: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
        write!(socket, "{line} HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n").unwrap();
        let mut said = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
        // The daemon asks for the body once the token has passed.
        assert!(said.next().unwrap().contains("100"));
        let expiry = if end == "POST" { "/expiry" } else { "" };
        daemon.call(&format!("{end} /v1/tokens/t{number}{expiry}"), "").ok();
        socket.write_all(body.as_bytes()).unwrap();
        assert_eq!(said.nth(1).unwrap(), "HTTP/1.1 401 Unauthorized", "{line}");
    }
    let log = daemon.call("GET /v1/audit", "").ok();
    assert!(log["entries"].as_array().unwrap().iter().all(|entry| entry["token"] == "admin"));
}

on_both_stores!(a_token_that_ends_while_its_body_arrives_writes_nothing);
