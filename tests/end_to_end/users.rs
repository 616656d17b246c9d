//! Users' own profiles, their quota and rate, and the job token.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

on_both_stores!(
    profiles_belong_to_their_users,
    a_quota_holds_and_a_deletion_frees_it,
    new_names_run_out_and_old_ones_can_be_written_again,
    jobs_need_only_the_sites_configuration
);

fn pair(bytes: u32) -> String {
    format!("src,dst,bytes\n0,1,{bytes}\n")
}

fn profiles_belong_to_their_users(store: Store) {
    let daemon = Daemon::start(store);
    let [ada, bo, slurm] = ["ada --role user", "bo --role user", "slurm --role scheduler"]
        .map(|token| daemon.token(token));
    daemon.put("/v1/traffic/app", pair(1));
    assert_eq!(daemon.call_as(&ada, "PUT /v1/traffic/app", pair(2)).ok()["name"], "ada:app");
    let bytes = |token: &str, name: &str| {
        daemon.call_as(token, &format!("GET /v1/traffic/{name}"), "").ok()["total_bytes"].take()
    };
    assert_eq!(
        [
            bytes(&ada, "app"),
            bytes(&ada, "app@1"),
            bytes(&ada, ":app"),
            bytes(&bo, "app"),
            bytes(&bo, "ada:app")
        ],
        [2.0, 2.0, 1.0, 1.0, 2.0]
    );

    daemon.call_as(&bo, "PUT /v1/traffic/ada:app", pair(3)).refused(403, "a profile of ada");
    daemon.call_as(&bo, "DELETE /v1/traffic/ada:app", "").refused(403, "a profile of ada");
    daemon.call_as(&bo, "PUT /v1/traffic/:app", pair(3)).refused(403, "the site's profile");
    daemon.call_as(&bo, "DELETE /v1/traffic/app", "").refused(404, "bo:app");
    daemon.call_as(&slurm, "PUT /v1/traffic/app", pair(3)).refused(403, "the site's profile");
    let for_ada = |token: &str, line: &str, body: String| {
        daemon.send(
            line,
            &[("authorization", &format!("Bearer {token}")), ("rankwise-user", "ada")],
            body,
        )
    };
    for_ada(&bo, "PUT /v1/traffic/app", pair(3)).refused(403, "acting for ada");
    let claim = [("authorization", &*format!("Bearer {bo}")), ("rankwise-login", "ada")];
    assert_eq!(daemon.send("GET /v1/whoami", &claim, "").ok()["user"], "bo");
    let in_domain =
        [("authorization", &*format!("Bearer {slurm}")), ("rankwise-user", "bo@example.org")];
    assert_eq!(daemon.send("GET /v1/whoami", &in_domain, "").ok()["user"], "bo-example.org");
    assert_eq!(for_ada(&slurm, "PUT /v1/traffic/app", pair(4)).ok()["version"], 2);
    let job = json!({"machine": "preset:midplane", "traffic_name": "app"}).to_string();
    assert_eq!(for_ada(&slurm, "POST /v1/placements", job).ok()["total_bytes"], 4.0);
    assert!(
        daemon
            .rankwise("traffic get app --for-user ada")
            .env("RANKWISE_TOKEN", &slurm)
            .succeeds()
            .ends_with(" 4\n")
    );
}

fn a_quota_holds_and_a_deletion_frees_it(store: Store) {
    let daemon = Daemon::with(store, &["--quota", "4KiB", "--total-quota", "6KiB"]);
    let [ada, bo] = ["ada --role user", "bo --role user"].map(|token| daemon.token(token));
    let put = |token: &str| daemon.call_as(token, "PUT /v1/traffic/t", ring_file());
    let stored = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..24).map(|_| scope.spawn(|| put(&ada).status)).collect();
        writers
            .into_iter()
            .map(|writer| writer.join().unwrap())
            .filter(|&status| status == 200)
            .count()
    });
    let quota = daemon.call_as(&ada, "GET /v1/traffic/t/quota", "").ok();
    assert!(
        (4..16).contains(&stored) && quota["used_bytes"].as_f64() < Some(4096.0 + 256.0),
        "{stored} {quota}"
    );
    put(&ada).refused(413, "of a quota of 4.0 KiB");
    std::iter::repeat_with(|| put(&bo))
        .take(24)
        .find(|reply| reply.status != 200)
        .unwrap()
        .refused(413, "--total-quota");
    daemon.put("/v1/traffic/site", ring_file());

    daemon.call_as(&ada, "GET /v1/traffic/ada:t@1", "").ok();
    daemon.call_as(&ada, "DELETE /v1/traffic/t", "").ok();
    daemon.call_as(&ada, "GET /v1/traffic/ada:t@1", "").refused(404, "no version 1");
    let used = |token: &str| {
        daemon.call_as(token, "GET /v1/traffic/t/quota", "").ok()["used_bytes"].take()
    };
    assert_eq!(used(&ada), 256.0 * (stored + 1) as f64);
    assert_eq!(put(&ada).ok()["version"], stored + 2);

    let restored = Daemon::start(store);
    daemon.rankwise("backup b").succeeds();
    restored.rankwise("restore").arg(daemon.home.path("b")).succeeds();
    for token in [&ada, &bo] {
        assert_eq!(
            restored.call_as(token, "GET /v1/traffic/t/quota", "").ok()["used_bytes"],
            used(token)
        );
    }
}

fn new_names_run_out_and_old_ones_can_be_written_again(store: Store) {
    let daemon = Daemon::with(store, &["--name-quota", "1"]);
    let slurm = format!("Bearer {}", daemon.token("slurm --role scheduler"));
    let call = |user: u32, line: &str| {
        daemon.send(
            line,
            &[("authorization", &slurm), ("rankwise-user", &format!("u{user}"))],
            pair(1),
        )
    };
    call(0, "PUT /v1/traffic/a").ok();
    call(0, "DELETE /v1/traffic/a").ok();
    call(0, "PUT /v1/traffic/b").refused(413, "a quota of 1 name");
    call(0, "GET /v1/traffic/b/quota").refused(413, "a quota of 1 name");
    call(0, "GET /v1/traffic/a/quota").ok();
    (1..64).for_each(|user| drop(call(user, "PUT /v1/traffic/a").ok()));
    call(64, "PUT /v1/traffic/a").refused(413, "all users together");
    assert_eq!(call(0, "PUT /v1/traffic/a").ok()["version"], 3);
    daemon.put("/v1/traffic/u0:b", pair(1));
}

#[test]
fn one_users_rate_and_time_do_not_touch_another() {
    let daemon = Daemon::with(Store::Sqlite, &["--rate", "2", "--user-time-limit", "50ms"]);
    let [ada, bo] = ["ada --role user", "bo --role user"].map(|token| daemon.token(token));
    let job = json!({"machine": "preset:midplane", "traffic": tangle(4000), "effort": "best"})
        .to_string();
    let place = |token: &str| daemon.call_as(token, "POST /v1/placements", &job);
    assert_eq!(place(&ada).ok()["time_limit_reached"], true);
    let small = || {
        daemon.call_as(
            &ada,
            "POST /v1/placements",
            r#"{"machine": "preset:midplane", "pattern": "ring:4"}"#,
        )
    };
    let refusal = std::iter::repeat_with(small).take(5).find(|reply| reply.status != 200).unwrap();
    assert!((1..=31).contains(&refusal.header("retry-after").parse().unwrap()));
    refusal.refused(429, "ada is past the limit of 2 calls a minute");
    daemon.call_as(&ada, "GET /v1/machines", "").ok();
    place(&bo).ok();
}

fn jobs_need_only_the_sites_configuration(store: Store) {
    let daemon = Daemon::with(store, &["--listen", "0.0.0.0:0"]);
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    daemon.home.write("job-token", daemon.token("jobs --role user --shared") + "\r\n");
    daemon.home.write(
        "client.toml",
        format!("server = ['{}']\ntoken-file = 'job-token'\n", daemon.address),
    );
    let ada = Home::new();
    let bo = Home::new();
    let run = |home: &Home, login: &str, arguments: &str| -> Command {
        let mut command = home.rankwise(arguments);
        command.env("RANKWISE_CONFIG", daemon.home.path("client.toml")).env("USER", login);
        command
    };
    ada.write("t.mtx", ring_file());
    bo.write("t.csv", pair(7));
    assert!(run(&ada, "ada", "traffic put app t.mtx").succeeds().starts_with("ada:app@1"));
    assert!(
        run(&bo, "bo@example.org", "traffic put app t.csv")
            .succeeds()
            .starts_with("bo-example.org:app@1")
    );
    assert_eq!(run(&ada, "ada", "place --machine m --traffic app").succeeds().lines().count(), 16);
    assert_eq!(
        run(&bo, "bo@example.org", "place --machine m --traffic app").succeeds().lines().count(),
        2
    );
    assert!(
        run(&ada, "ada", "exec --rules site --library ompi-4.1 -- env")
            .succeeds()
            .contains("dynamic_rules_filename")
    );

    // A login name is only a claim, and the key that ada's first write made is what protects her.
    for arguments in [
        "traffic put app t.csv",
        "traffic put other t.csv",
        "traffic delete app",
        "profile app -- false",
    ] {
        run(&bo, "ada", arguments).fails_with("another key");
    }
    daemon.put("/v1/traffic/cy:kept", pair(1));
    run(&bo, "cy", "traffic put kept t.csv").fails_with("another key or token");
    daemon.token("laptop --role user --user di");
    run(&bo, "di", "traffic put new t.csv").fails_with("di has a token of their own");
    run(&ada, "ada", "machine delete m").fails_with("needs the role admin");
    let keyless = [
        ("authorization", &*format!("Bearer {}", daemon.home.read("job-token").trim())),
        ("rankwise-login", "ada"),
    ];
    daemon.send("PUT /v1/traffic/app", &keyless, pair(1)).refused(403, "rankwise-key");
    assert!(run(&ada, "ada", "traffic put app t.mtx").succeeds().starts_with("ada:app@2"));

    ada.write("data/rankwise/key", "");
    run(&ada, "ada", "traffic put app t.mtx").fails_with("rankwise/key: the file is empty");

    let other = daemon.replica();
    assert_eq!(
        run(&ada, "ada", &format!("whoami --server {}", other.address)).succeeds(),
        "role anonymous, user ada\n"
    );
    daemon.home.write("client.toml", "server = ");
    assert_eq!(run(&ada, "ada", "exec --rules site -- echo started").succeeds(), "started\n");
}
