//! The form, the list of placements and a placement's page.

use serde_json::json;

use super::{expect_page, expect_sound, expect_words};
use crate::harness::*;

on_both_stores!(
    my_placement_is_found_among_many,
    the_form_places_the_profile_that_was_chosen,
    downloads_have_the_commands_warnings,
);

fn my_placement_is_found_among_many(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    let long = "m".repeat(128);
    for name in ["m", &long] {
        daemon.put(&format!("/v1/machines/{name}"), small_tree());
    }
    let ada = daemon.token("ada --role user");
    let own = json!({"machine": "m", "pattern": "stencil:2x3", "nodes": "n[1-3]", "ranks_per_node": 2, "seed": 7, "effort": "fast"});
    daemon.call_as(&ada, "POST /v1/placements", own.to_string()).ok();
    for _ in 0..160 {
        daemon.post("/v1/placements", &json!({"machine": long, "pattern": "ring:2"})).ok();
    }
    let shown = || browser.value("[...document.querySelectorAll('td a')].map(own => own.href)");
    expect_page(&browser, &daemon, "/ui/placements", &[]);
    let mut pages = Vec::new();
    for _ in 0..3 {
        pages.push(shown());
        browser.follow("Older");
    }
    assert_eq!(browser.count("tbody tr"), 11);
    for page in pages.iter().rev() {
        browser.follow("Newer");
        assert_eq!(shown(), *page);
    }
    assert!(!browser.text().contains("Newer"));

    for (filter, rows) in [
        ("caller=ada", 1),
        ("machine=m", 1),
        ("machine=m@1", 1),
        ("job=RING", 50),
        ("caller=ad", 0),
        ("caller=ada&job=ring", 0),
    ] {
        expect_page(&browser, &daemon, &format!("/ui/placements?{filter}"), &[]);
        assert_eq!(browser.count("tbody tr"), rows, "{filter}");
    }
    browser.open(&format!("http://{}/ui/sign-in?next=/ui/placements", daemon.address));
    browser.enter("token", &ada, "Only mine");
    browser.follow("Only mine");
    browser.follow("stencil:2x3");
    expect_words(
        &browser,
        &["Nodes in use n[1-3]", "effort fast", "ranks_per_node 2", "seed 7", "objective cost"],
    );
}

fn the_form_places_the_profile_that_was_chosen(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    let alice = daemon.token("alice --role user");
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/traffic/droplets", ring_file());
    daemon.call_as(&alice, "PUT /v1/traffic/droplets", "src,dst,bytes\n0,2,5\n").ok();
    browser.open(&format!("http://{}/ui/sign-in", daemon.address));
    browser.enter("token", &alice, "alice (user)");
    for (profile, ranks) in [("droplets", "16 ranks"), ("alice:droplets", "3 ranks")] {
        expect_page(&browser, &daemon, "/ui/place", &[]);
        browser.value(&format!("[...document.querySelectorAll('option')].find(own => own.text == '{profile}').selected = true"));
        browser.follow("Place");
        expect_words(&browser, &[&format!("{profile}@1 on m {ranks}")]);
    }
}

fn downloads_have_the_commands_warnings(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    daemon.put("/v1/machines/m", small_tree());
    let job = "place --machine m --nodes n[1,3] --pattern ring:8";
    let mut warnings = Vec::new();
    for format in ["cray", "slurm", "hydra"] {
        let output = daemon
            .rankwise(&format!("{job} --format {format} --output file --report page.html"))
            .with_input(b"");
        let said = String::from_utf8(output.stderr).unwrap();
        warnings.extend(
            said.lines().filter_map(|line| line.strip_prefix("warning: ")).map(String::from),
        );
    }
    assert!(warnings.len() >= 3 && warnings[0].contains("launch on n[1,3]"), "{warnings:?}");
    let warnings: Vec<&str> = warnings.iter().map(String::as_str).collect();
    let placed = daemon
        .post("/v1/placements", &json!({"machine": "m", "nodes": "n[1,3]", "pattern": "ring:8"}))
        .ok();
    expect_page(
        &browser,
        &daemon,
        &format!("/ui/placements/{}", placed["id"].as_str().unwrap()),
        &warnings,
    );
    browser.open(&format!("file://{}", daemon.home.path("page.html").display()));
    expect_words(&browser, &warnings);
    let beside_cray = browser
        .value("document.querySelector('tr:has([download=MPICH_RANK_ORDER]) .notice').textContent");
    assert_eq!(beside_cray, warnings[0]);

    let part = json!({"machine": "preset:midplane", "nodes": "n[100-101]", "pattern": "ring:20"});
    let irregular = json!({"machine": "preset:midplane", "traffic": tangle(600), "effort": "fast"});
    for (job, words) in [
        (part, &["the box round n[100-101]", "16 ranks on each, but 4 on the last"][..]),
        (irregular, &["no machinefile.txt", "place the job again for `hydra`"]),
    ] {
        let placed = daemon.post("/v1/placements", &job).ok();
        expect_page(
            &browser,
            &daemon,
            &format!("/ui/placements/{}", placed["id"].as_str().unwrap()),
            words,
        );
    }
}

#[test]
fn no_output_overwrites_another() {
    let home = Home::new();
    home.write("old", "kept");
    std::fs::hard_link(home.path("old"), home.path("twin")).unwrap();
    std::os::unix::fs::symlink("x", home.path("link")).unwrap();
    std::os::unix::fs::symlink(".", home.path("here")).unwrap();
    for outputs in [
        "--output x --report ./x",
        "--output x --report here/x",
        "--output x --report link",
        "--output old --report twin",
        "--output x --report x.cpus --format slurm",
        "--report /dev/stdout",
    ] {
        home.rankwise(&format!("place --machine preset:midplane --pattern ring:4 {outputs}"))
            .fails_with("need different files");
    }
    home.rankwise("rules tune --library ompi-5.0 --benchmark true --ranks 2 --launch true --save x --output ./x")
        .fails_with("need different files");
    for input in ["--machine-file old --pattern ring:4", "--machine preset:midplane --traffic old"]
    {
        home.rankwise(&format!("place {input} --report twin")).fails_with("need different files");
    }
    home.rankwise(
        "place --machine preset:midplane --pattern ring:4 -o /dev/null --report /dev/null",
    )
    .succeeds();
    assert!(!home.path("x").exists() && home.read("old") == "kept");
}

#[test]
fn a_result_that_is_not_in_the_store_says_why() {
    let postgres = Postgres::new();
    let (daemon, browser) = (Daemon::on(Home::new(), &postgres.url(), &[]), Chromium::start());
    let form = "/ui/place?machine=preset:midplane&pattern=ring:8";
    postgres.crash();
    wait_until("the daemon knows", || daemon.send("GET /readyz", &[], "").status == 503);
    expect_page(&browser, &daemon, form, &[]);
    browser.follow("Place");
    expect_words(&browser, &["The store is away", "8 ranks"]);
    assert!(!browser.text().contains("not kept"));
    postgres.start();
    wait_until("the store is back", || daemon.send("GET /readyz", &[], "").status == 200);
    browser.follow("Its pictures and files");
    expect_words(&browser, &["rankfile.txt"]);

    let forgetful = Daemon::with(Store::Postgres, &["--keep-size", "0"]);
    expect_page(&browser, &forgetful, form, &[]);
    browser.follow("Place");
    expect_words(&browser, &["has no record", "--keep-size 0"]);
}

#[test]
#[ignore = "slow"]
fn a_result_shows_while_its_record_is_held_up() {
    let (daemon, browser) = (Daemon::start(Store::Postgres), Chromium::start());
    let _lock = TableLock::on(&daemon.database_url, "placement_details");
    expect_page(&browser, &daemon, "/ui/place?machine=preset:midplane&pattern=ring:8", &[]);
    browser.follow("Place");
    expect_words(&browser, &["8 ranks", "show once it is stored"]);
}

#[test]
#[ignore = "slow"]
fn a_busy_daemon_is_named_as_the_cause() {
    let daemon = Daemon::with(Store::Postgres, &["--jobs", "1", "--threads", "1"]);
    let browser = Chromium::start();
    let job = |limit: f64, seed: u32| {
        let request = json!({"machine": "preset:mira", "traffic": tangle(60_000), "effort": "best", "time_limit_seconds": limit, "seed": seed});
        daemon.post("/v1/placements", &request).ok()
    };
    let jobs = |state: &str| daemon.metric(&format!("jobs_{state}"));
    expect_page(&browser, &daemon, "/ui/place?machine=preset:midplane&pattern=stencil:8x8x8", &[]);
    let late = std::thread::scope(|scope| {
        scope.spawn(|| job(32.0, 0));
        wait_until("the search starts", || jobs("running") == 1);
        let late = scope.spawn(|| job(1.0, 1));
        wait_until("the second job waits", || jobs("waiting") == 1);
        browser.follow("Place");
        expect_words(&browser, &["too many jobs are waiting"]);
        assert_eq!(browser.filled("pattern"), "stencil:8x8x8");
        expect_sound(&browser, "the refusal");
        browser.follow("Place");
        assert!(
            browser.text().contains("512 ranks") && !browser.text().contains("time limit ended")
        );
        late.join().unwrap()
    });
    let path = format!("/ui/placements/{}", late["id"].as_str().unwrap());
    expect_page(
        &browser,
        &daemon,
        &path,
        &["The time limit ended the search", "for a busy daemon"],
    );
}
