//! The hook's modes, the records of steps, and the totals that follow from them.

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(
    modes_hold_for_a_machine_or_a_partition_on_every_replica,
    totals_count_only_steps_that_started_and_weigh_them_by_node_hours,
    a_slower_program_is_left_alone_even_after_a_restore,
    steps_and_recorded_profiles_keep_to_their_limits,
);

fn site(store: Store, arguments: &[&str]) -> Daemon {
    let daemon = Daemon::with(store, arguments);
    daemon.put("/v1/machines/m", small_tree());
    daemon.rankwise("machine mode m on").succeeds();
    daemon
}

fn with(mut message: Value, changes: Value) -> Value {
    message.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    message
}

/// An admin may name the step's user.
fn as_admin(daemon: &Daemon, path: &str, request: &Value) -> Reply {
    daemon.call(&format!("POST {path}"), request.to_string())
}

fn report(daemon: &Daemon, step: &Value) -> Value {
    as_admin(daemon, "/v1/steps", step).ok()
}

fn treatment(daemon: &Daemon, program: &str, digest: &str) -> String {
    let request = json!({"machine": "m", "user": "ada", "program": program, "rank_count": 8, "program_digest": digest});
    as_admin(daemon, "/v1/step-plans", &request).ok()["treatment"].as_str().unwrap().into()
}

/// Stores a profile as the hook does.
fn record(daemon: &Daemon, program: &str, digest: &str) {
    let recording =
        rankwise::v1::Recording { program_digest: Some(digest.into()), ..Default::default() };
    let traffic = rankwise::v1::Traffic {
        rank_count: 8,
        src: vec![0],
        dst: vec![4],
        bytes: vec![9.0],
        ..Default::default()
    };
    let traffic = rankwise_api::traffic_from_wire(traffic).unwrap();
    let mut file = Vec::new();
    let profile = rankwise_api::Profile::new(traffic, Some(recording)).unwrap();
    rankwise_api::write_traffic_upload(&profile, &mut file).unwrap();
    daemon.call(&format!("PUT /v1/traffic/ada:{program}.8-ranks"), file).ok();
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-6, "{value} is not {expected}");
}

fn modes_hold_for_a_machine_or_a_partition_on_every_replica(store: Store) {
    let daemon = Daemon::start(store);
    let replica = daemon.replica();
    let mode =
        |daemon: &Daemon, rest: &str| daemon.rankwise(&format!("machine mode m {rest}")).succeeds();
    daemon.rankwise("machine mode m on").fails_with("no machine is named");
    daemon.put("/v1/machines/m", small_tree());
    assert_eq!([mode(&daemon, ""), treatment(&daemon, "app", "")], ["off\n", ""]);
    assert_eq!(mode(&daemon, "OBSERVE"), "observe\n");
    assert_eq!(mode(&replica, "on -p large"), "on\n");
    daemon.put("/v1/machines/m", small_tree());
    wait_until("the other daemon has it", || mode(&daemon, "-p large") == "on\n");
    assert_eq!(mode(&daemon, "-p small"), "observe\n");
    assert_eq!(mode(&daemon, "inherit -p large"), "observe\n");
    daemon.rankwise("machine mode m inherit").fails_with("only a partition");
    daemon.rankwise("machine mode m --control 10").fails_with("such as 10%");
    as_admin(&daemon, "/v1/machines/m/mode", &json!({"mode": "yes"}))
        .refused(400, "off, observe, on");
    assert_eq!(daemon.rankwise("audit --kind mode").succeeds().matches("mode m@").count(), 3);

    record(&daemon, "app", "1");
    mode(&daemon, "on --control 50%");
    let controls = (0..100).filter(|_| treatment(&daemon, "app", "1") == "control").count();
    assert!((20..=80).contains(&controls), "{controls}");
}

fn totals_count_only_steps_that_started_and_weigh_them_by_node_hours(store: Store) {
    let daemon = site(store, &[]);
    daemon.post("/v1/placements", &json!({"machine": "m", "pattern": "ring:8"})).ok();
    let stats = daemon.get("/v1/stats");
    assert_eq!(
        (&stats["totals"]["placements"], &stats["launched"]["steps"]),
        (&json!(1.0), &json!(0.0))
    );
    assert!(stats["launched"]["predicted"].is_null());

    let long = with(step("long", "placed", 2700.0), json!({"predicted_saving": 0.2}));
    report(&daemon, &with(long.clone(), json!({"exit_status": null, "run_seconds": 2})));
    report(&daemon, &long);
    as_admin(&daemon, "/v1/steps", &long).refused(409, "one that ended");
    report(
        &daemon,
        &with(step("short", "placed", 900.0), json!({"predicted_saving": 0, "job_id": "5"})),
    );
    report(
        &daemon,
        &with(step("watched", "observed", 1800.0), json!({"user": "bo", "predicted_saving": 0.5})),
    );
    let launched = daemon.get("/v1/stats")["launched"].take();
    assert_eq!(
        (&launched["steps"], &launched["other_steps"]),
        (&json!(2.0), &json!({"observed": 1.0}))
    );
    assert_near(&launched["node_hours"], 4.0);
    assert_near(&launched["predicted"]["saving"], 0.15);
    assert_near(&launched["possible_node_hours"], 1.0);
    assert!(launched["measured"].is_null());
    assert_eq!(daemon.get("/v1/stats?window_seconds=1000")["launched"]["steps"], 1.0);

    // Neither a failed step, nor one that its owner placed, nor one on other nodes is compared.
    for (treatment, seconds) in
        [("placed", 79.0), ("placed", 81.0), ("control", 98.75), ("control", 101.25)]
    {
        report(&daemon, &step("short", treatment, seconds));
    }
    daemon.rankwise("stats --user ada --program long --delete").succeeds();
    for change in [json!({"exit_status": 1}), json!({"asked": true}), json!({"node_count": 2})] {
        report(&daemon, &with(step("short", "placed", 1.0), change));
    }
    let measured = daemon.get("/v1/savings?job_id=4711.2")["launched"]["measured"].take();
    assert_near(&measured["saving"], 0.2);
    assert_eq!((&measured["verdict"], &measured["control_steps"]), (&json!("faster"), &json!(2.0)));

    let said = daemon.rankwise("stats --job 4711 --limit 1").succeeds();
    for words in ["20.0%", "faster, from", "the first 1 of 2", "bo    watched", "4711.2", "n[0-3]"]
    {
        assert!(said.contains(words), "{words}: {said}");
    }
}

fn a_slower_program_is_left_alone_even_after_a_restore(store: Store) {
    let daemon = site(store, &[]);
    record(&daemon, "app", "1");
    for round in [0.0, 0.1, 0.2] {
        assert_eq!(treatment(&daemon, "app", "1"), "placed");
        report(&daemon, &step("app", "control", 10.0 + round));
        report(&daemon, &step("app", "placed", 13.0 + round));
    }
    assert_eq!([treatment(&daemon, "app", "1"), treatment(&daemon, "app", "2")], ["slower"; 2]);
    assert_eq!(report(&daemon, &step("app", "slower", 10.0))["found_slower"], true);
    let said = daemon.rankwise("stats").succeeds();
    assert!(said.contains("Slower when placed") && said.contains("(slower)"), "{said}");

    let restored = Daemon::start(store);
    daemon.rankwise("backup site.backup").succeeds();
    let restore = format!("restore {}", daemon.home.path("site.backup").display());
    assert!(restored.rankwise(&format!("{restore} --dry-run")).succeeds().contains("would add 10"));
    assert!(restored.rankwise(&restore).succeeds().contains("added 10"));
    assert!(restored.rankwise(&restore).succeeds().contains("10 there already"));
    assert_eq!(restored.get("/v1/steps"), daemon.get("/v1/steps"));
    assert_eq!(treatment(&restored, "app", "1"), "slower");
    assert_eq!(restored.rankwise("stats --user ada --delete").succeeds(), "deleted 7 steps\n");
    assert_eq!(treatment(&restored, "app", "1"), "placed");
}

fn steps_and_recorded_profiles_keep_to_their_limits(store: Store) {
    let limits = ["--profile-age", "2s", "--keep-steps-for", "1h", "--keep-steps-size", "8KiB"];
    let daemon = site(store, &limits);
    daemon.put("/v1/traffic/ada:own.8-ranks", "0,7,5\n1,2,5\n");
    record(&daemon, "app", "1");
    report(&daemon, &with(step("app", "placed", 5.0), json!({"user": "bo"})));
    report(&daemon, &with(step("app", "placed", 3598.0), json!({"user": "cy"})));
    as_admin(&daemon, "/v1/steps", &step("app", "placed", 3700.0))
        .refused(400, "oldest that are kept");
    (0..40).for_each(|_| drop(report(&daemon, &step("flood", "placed", 1.0))));
    let count = |user: &str| {
        daemon.get(&format!("/v1/steps?user={user}"))["steps"].as_array().unwrap().len()
    };
    wait_until("the old ones are gone", || {
        count("ada") <= 4
            && count("cy") == 0
            && !daemon.rankwise("traffic list").succeeds().contains("app")
    });
    assert_eq!([count("ada"), count("bo")], [4, 1]);
    daemon.call("GET /v1/traffic/ada:app.8-ranks@1", "").refused(404, "no version 1");
    assert_eq!(
        [treatment(&daemon, "app", "1"), treatment(&daemon, "own", "1")],
        ["recorded", "placed"]
    );
}

#[test]
fn a_recording_that_keeps_failing_is_given_up_until_the_program_changes() {
    let daemon = site(Store::Sqlite, &[]);
    for _ in 0..3 {
        assert_eq!(treatment(&daemon, "app", "1"), "recorded");
        let failure = json!({"program_digest": "1", "note": "no profile: the step failed"});
        report(&daemon, &with(step("app", "recorded", 1.0), failure));
    }
    assert_eq!(
        [treatment(&daemon, "app", "1"), treatment(&daemon, "app", "2")],
        ["unplaced", "recorded"]
    );
}

#[test]
fn a_user_reports_only_sound_steps_and_only_their_own() {
    let daemon = site(Store::Postgres, &[]);
    let token = daemon.token("bo --role user --user bo");
    let running = with(step("app", "placed", 9.0), json!({"exit_status": null}));
    report(&daemon, &running);
    daemon.call_as(&token, "POST /v1/steps", running.to_string()).refused(409, "another step");
    let tiny = with(
        step("app", "placed", 0.0),
        json!({"run_seconds": 1e-300, "predicted_saving": 1e-300}),
    );
    assert_eq!(daemon.call_as(&token, "POST /v1/steps", tiny.to_string()).ok()["user"], "bo");
    assert_eq!(daemon.call_as(&token, "GET /v1/savings", "").ok()["launched"]["steps"], 1.0);
    daemon.call_as(&token, "GET /v1/steps?user=ada", "").refused(403, "another user's");
    for (change, cause) in [
        (json!({"id": "7"}), "20 hexadecimal"),
        (json!({"run_seconds": 1e9}), "in the future"),
        (json!({"run_seconds": "NaN"}), "0 or more"),
        (json!({"node_count": 9}), "from 1 to rank_count"),
        (json!({"predicted_saving": 2}), "from -1 to 1"),
        (json!({"program": "a\u{0}b"}), "control character"),
        (json!({"treatment": "best"}), "must be one of"),
    ] {
        as_admin(&daemon, "/v1/steps", &with(step("app", "placed", 1.0), change))
            .refused(400, cause);
    }
}

#[test]
fn rank_0_goes_to_the_host_that_is_named_at_no_loss_on_a_regular_tree() {
    let daemon = site(Store::Sqlite, &[]);
    let hosts = daemon.get("/v1/machines/m/hosts")["hosts"].take();
    for distribution in ["arbitrary", "block"] {
        let request =
            json!({"machine": "m", "pattern": "stencil:4x4", "distribution": distribution});
        let free = daemon.post("/v1/placements", &request).ok();
        for host in hosts.as_array().unwrap() {
            let fixed = daemon
                .post("/v1/placements", &with(request.clone(), json!({"first_host": host})))
                .ok();
            assert_eq!((&fixed["hosts"][0], &fixed["cost"]), (host, &free["cost"]));
        }
    }
    let uneven = json!({"machine": "m", "pattern": "ring:6", "first_host": "n1",
        "allocation": [{"hosts": "n0", "tasks": 4}, {"hosts": "n1", "tasks": 2}]});
    assert_eq!(daemon.post("/v1/placements", &uneven).ok()["hosts"][0], "n1");
    daemon
        .post("/v1/placements", &with(uneven, json!({"first_host": "n3"})))
        .refused(400, "cannot be put on n3");
}
