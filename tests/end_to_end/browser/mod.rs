//! The dashboard and the report, in a real browser.

mod machines;
mod placements;
mod rule_sets;
mod sessions;

use serde_json::json;

use crate::harness::*;

const MARKUP: &str = "<img/src=x/onerror=alert(1)></title></svg><b>";

/// What every page must hold to, on a wide screen and a narrow one.
#[track_caller]
fn expect_sound(browser: &Chromium, what: &str) {
    for width in [360, 390, 800, 1280] {
        browser.resize(width);
        assert_eq!(
            browser.value("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{what} overflows at {width}"
        );
        let hidden = "[...document.querySelectorAll('.scroll:has(table)')].filter(own => \
            own.scrollWidth > own.clientWidth).map(own => own.ariaLabel)";
        assert_eq!(browser.value(hidden), json!([]), "{what} hides columns at {width}");
    }
    assert_eq!([browser.count("h1"), browser.count("script, img, b, iframe")], [1, 0], "{what}");
    assert_eq!(browser.value("performance.getEntriesByType('resource').length"), 0, "{what}");
    let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select')].filter(field \
        => !field.labels.length).length";
    assert_eq!(
        (browser.value(unnamed), browser.count("svg[role=img]:not([aria-label])")),
        (json!(0), 0),
        "{what}"
    );
    assert_eq!(browser.value("/NaN|\\binf\\b/.test(document.body.innerHTML)"), false, "{what}");
}

/// Opens a page, which must be sound and have all the words.
#[track_caller]
fn expect_page(browser: &Chromium, daemon: &Daemon, path: &str, words: &[&str]) {
    browser.open(&format!("http://{}{path}", daemon.address));
    expect_words(browser, words);
    expect_sound(browser, path);
}

#[track_caller]
fn expect_words(browser: &Chromium, words: &[&str]) {
    let text = browser.text().split_whitespace().collect::<Vec<_>>().join(" ");
    for own in words {
        assert!(text.contains(own), "no {own:?} in: {text}");
    }
}

#[test]
fn a_machines_page_draws_its_devices() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.write("m.json", crate::gpus::railed().to_string());
    daemon.rankwise("machine put railed m.json").succeeds();
    let browser = Chromium::start();
    browser.open(&format!("http://{}/ui/machines/railed", daemon.address));
    expect_sound(&browser, "devices");
    let first = browser.value("document.querySelector('.devices div').textContent");
    assert_eq!((browser.count(".devices div"), first), (4, json!("cores 0-3GPU 3mlx5_3")));
}

on_both_stores!(the_examples_fill_every_view);

fn the_examples_fill_every_view(store: Store) {
    let daemon = Daemon::with(store, &["--examples"]);
    let browser = Chromium::start();
    let newest = daemon.get("/v1/placements")["placements"][0].take();
    let saved = format!(
        "{:.1}%",
        100.0 * (1.0 - newest["cost"].as_f64().unwrap() / newest["default_cost"].as_f64().unwrap())
    );
    let placement = format!("/ui/placements/{}", newest["id"].as_str().unwrap());
    for (path, words, (selector, least)) in [
        (
            "/",
            &[
                "no step was placed",
                "example@2",
                "bcast: binomial",
                "The store answers",
                "Time (UTC)",
            ][..],
            ("svg rect", 4),
        ),
        ("/ui/machines", &["fat-tree", "preset:mira"], ("tbody tr", 4)),
        ("/ui/machines/fat-tree", &["cn64", "cost 100"], ("svg circle", 85)),
        ("/ui/machines/midplane?from=n9", &["the outlined one is n9"], ("svg rect", 512)),
        ("/ui/machines/preset:sequoia", &["places round it are shown"], ("svg rect", 1000)),
        ("/ui/placements", &["droplets@1", &saved], ("tbody tr", 5)),
        (
            &placement,
            &[&saved, "Bytes by distance", "switch 0", "Sender, by its place", "rankfile.txt"],
            (".heat path", 10),
        ),
        ("/ui/rule-sets", &["example"], ("tbody tr", 1)),
        (
            "/ui/rule-sets/example?collective=bcast",
            &["sends linearly", "Version 1", "scatter_allgather", "Bytes in one rank's block"],
            (".band", 8),
        ),
        ("/ui/place", &["Effort"], ("option", 8)),
        ("/ui/api", &["/v1/placements", "PlaceRequest"], ("details", 100)),
    ] {
        browser.open(&format!("http://{}{path}", daemon.address));
        let text = browser.text();
        assert!(
            words.iter().all(|words| text.contains(words)) && browser.count(selector) >= least,
            "{path}: {text}"
        );
        assert_eq!(browser.count(".empty, .alert"), 0, "{path}");
        expect_sound(&browser, path);
        assert_eq!(browser.complaints(), [] as [serde_json::Value; 0], "{path}");
    }
    assert_eq!(
        browser.value(
            "[...document.querySelectorAll('a[href^=\"#\"]')].filter(a => \
        !document.getElementById(a.hash.slice(1))).length"
        ),
        0
    );
    assert_eq!(browser.count("td[data-label=Meaning] div:empty"), 0);
    let examples =
        browser.value("[...document.querySelectorAll('pre')].map(own => own.textContent)");
    assert_eq!(examples.as_array().unwrap().len(), 3);
    for example in examples.as_array().unwrap() {
        let mut shell = daemon.home.command("sh");
        shell.env("DAEMON", format!("http://{}", daemon.address)).env("TOKEN", TOKEN);
        shell
            .args(["-c", &format!("{} --fail --noproxy '*'", example.as_str().unwrap())])
            .succeeds();
    }
}

#[test]
#[ignore = "slow"]
fn the_keyboard_alone_signs_in_places_and_downloads() {
    let daemon = Daemon::with(Store::Postgres, &["--listen", "0.0.0.0:0"]);
    let browser = Chromium::start();
    daemon.put("/v1/machines/m", small_tree());
    browser.open(&format!("http://{}/ui/machines/m", daemon.address));
    assert!(!browser.text().contains("2x2 tree"));
    expect_sound(&browser, "the sign-in");
    browser.enter("token", "wrong", "unknown or revoked");
    browser.enter("token", &daemon.token("board --role reader"), "board (reader)");
    assert_eq!(browser.value("document.cookie"), "");
    browser.enter("Try a placement", "", "No job is started");
    browser.enter("pattern", "ring:16", "needs the role user");
    browser.enter("Sign out", "", "A reader's token");

    browser.enter("token", &daemon.token("ada --role user"), "ada (user)");
    browser.enter("Try a placement", "", "No job is started");
    browser.enter("pattern", "ring:17", "17 ranks");
    assert_eq!(browser.value("document.querySelector('[name=pattern]').value"), "ring:17");
    browser.enter("pattern", "stencil:4x4", "stencil:4x4 on m");
    browser.enter("rankfile.txt", "", "Downloads");
    wait_until("the file is saved", || browser.home.path("rankfile.txt").exists());
    assert_eq!(
        browser.home.read("rankfile.txt"),
        daemon.rankwise("place --machine m --pattern stencil:4x4 --format rankfile").succeeds()
    );

    assert_eq!(
        daemon.call("GET /v1/stats", "").ok()["totals"]["latencies"]["placement"]["count"],
        2.0
    );
    daemon.rankwise("token revoke ada").succeeds();
    browser.enter("Machines", "", "unknown or revoked");
}

#[test]
fn the_cookie_serves_no_other_site_and_not_the_api() {
    let daemon = Daemon::with(Store::Sqlite, &["--anonymous", "none"]);
    let cookie = ("cookie", &*format!("theme=dark; rankwise_token={TOKEN}"));
    assert_eq!(
        [
            daemon.send("GET /ui/machines", &[cookie], "").status,
            daemon.send("GET /v1/machines", &[cookie], "").status
        ],
        [200, 401]
    );
    let form = "machine=preset:midplane&pattern=ring:4";
    for foreign in
        [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site")]
    {
        assert_eq!(daemon.send("POST /ui/place", &[cookie, foreign], form).status, 403);
    }
    assert_eq!(
        daemon
            .send(
                "POST /ui/place",
                &[cookie, ("origin", &format!("http://{}", daemon.address))],
                form
            )
            .status,
        303
    );
}

#[test]
fn empty_odd_and_hostile_content_stays_readable_text() {
    let daemon = Daemon::start(Store::Postgres);
    let browser = Chromium::start();
    let expect = |path: &str, words: &str| {
        browser.open(&format!("http://{}{path}", daemon.address));
        let text = browser.value("document.body.textContent");
        assert!(text.as_str().unwrap().contains(words), "{path}: {text}");
        expect_sound(&browser, path);
    };
    expect("/", "None in this time");
    expect("/?window_seconds=soon", "window_seconds");
    expect("/ui/machines", "No machine is stored");
    expect("/ui/placements", "No placement is kept");
    expect("/ui/rule-sets", "No rule set is stored");
    expect("/ui/nowhere", "Not found");
    expect("/ui/placements/%3Cb%3E", "no placement with the id \"<b>\"");
    expect("/ui/machines/preset:midplane?from=%22%3E%3Cb%3E", "<b>");
    expect("/ui/place?pattern=%22%3E%3Cb%3E", "Try a placement");

    daemon.put("/v1/machines/m", json!({"network": {"tree": levels(&[(MARKUP, 2, 9), ("node", 300, 3)])}, "node": levels(&[(MARKUP, 2, 2), ("core", 2, 1)])}));
    expect("/ui/machines/m", MARKUP);
    daemon.put(
        "/v1/machines/slurm",
        "SwitchName=<b>a Nodes=n[1-4]\nSwitchName=c \
        Nodes=n[5-9]\nSwitchName=s1 Switches=<b>a,c\nSwitchName=s2 Switches=<b>a,c\nSwitchName=far \
        Nodes=x\n",
    );
    expect("/ui/machines/slurm", "<b>a");
    assert_eq!([browser.count("svg circle"), browser.count("svg line")], [5, 4]);
    for (file, heading) in [
        ("ring-basic.conf", "The rings"),
        ("block-basic.conf", "The blocks"),
        ("node-interleaved.xml", "Inside a node"),
    ] {
        daemon
            .call(
                "PUT /v1/machines/odd",
                std::fs::read(in_project(&format!("tests/sites/data/{file}"))).unwrap(),
            )
            .ok();
        expect("/ui/machines/odd", heading);
        assert_eq!(
            browser.value("document.querySelector('main > section h2').textContent"),
            heading
        );
    }
    let leaf = json!({"algorithm": MARKUP});
    daemon.put("/v1/rule-sets/r?format=native", json!({"collectives": {}}));
    expect("/ui/rule-sets/r", "The set has no rules");
    daemon.put(
        "/v1/rule-sets/r",
        json!({"collectives": {"bcast": {"rules": [{"conditions": [], "if_true": leaf, "if_false": leaf}]}}}),
    );
    expect("/ui/rule-sets/r", MARKUP);
    daemon
        .post(
            "/v1/rule-sets/r/decisions",
            &json!({"queries": [{"collective": "bcast", "comm_size": 2, "data_size": 1}]}),
        )
        .ok();
    for (traffic, words) in
        [(tangle(700), MARKUP), (json!({"rank_count": 1}), "The job sends nothing")]
    {
        let placed = daemon
            .post("/v1/placements", &json!({"machine": "m", "traffic": traffic, "effort": "fast"}))
            .ok();
        expect(&format!("/ui/placements/{}", placed["id"].as_str().unwrap()), words);
    }
    expect("/", MARKUP);
}

#[test]
fn savings_are_found_by_user_program_and_job() {
    let daemon = Daemon::start(Store::Postgres);
    let browser = Chromium::start();
    for round in 0..26 {
        daemon
            .call(
                "POST /v1/steps",
                step(MARKUP, "control", 100.0 + f64::from(round % 2)).to_string(),
            )
            .ok();
        daemon
            .call(
                "POST /v1/steps",
                step(MARKUP, "placed", 120.0 + f64::from(round % 2)).to_string(),
            )
            .ok();
    }
    let mut other = step("lmp", "observed", 1800.0);
    (other["user"], other["job_id"]) = (json!("bo"), json!("99"));
    daemon.call("POST /v1/steps", other.to_string()).ok();
    browser.open(&format!("http://{}/ui/savings", daemon.address));
    for words in
        ["Slower when placed", "-19.9%", "26 placed steps and 26 controls", MARKUP, "4711.2"]
    {
        assert!(browser.text().contains(words), "{words}: {}", browser.text());
    }
    expect_sound(&browser, "the savings");
    browser.enter("Older steps", "", "99.2");
    browser.enter("job_id", "99", "no step was placed");
    assert!(
        browser.text().contains("could save 0.2 node-hours") && !browser.text().contains(MARKUP)
    );
    browser.enter("user", "ada", "No such step");
}

#[test]
fn a_machine_with_speeds_shows_them_and_its_predicted_times() {
    let daemon = Daemon::start(Store::Sqlite);
    let browser = Chromium::start();
    let expect = |path: &str, words: &[&str]| expect_page(&browser, &daemon, path, words);
    let dragonfly =
        json!({"groups": 3, "routers_per_group": 2, "nodes_per_router": 2, "link_speed": 25});
    let dump = std::fs::read_to_string(in_project("tests/sites/data/untidy.txt")).unwrap();
    let machines = [
        (json!({"network": {"dragonfly": dragonfly}}).to_string(), "The dragonfly"),
        (dump, "old-rack"),
    ];
    for (file, words) in machines {
        daemon.put("/v1/machines/m", file);
        expect("/ui/machines/m", &[words, "Cables and speeds", " GB/s"]);
        let placed =
            daemon.post("/v1/placements", &json!({"machine": "m", "pattern": "ring:7"})).ok();
        let limit = placed["exchange"]["bottleneck"]["name"].as_str().unwrap();
        let page = format!("/ui/placements/{}", placed["id"].as_str().unwrap());
        expect(&page, &["Predicted time", "a model", limit]);
    }
    expect("/ui/placements", &["µs against"]);
}

#[test]
fn a_report_is_one_file_and_needs_no_daemon() {
    let browser = Chromium::start();
    let home = Home::new();
    home.write("m.json", small_tree().to_string());
    home.write("<b>.mtx", ring_file());
    let rankfile = home
        .rankwise(
            "place --machine-file m.json --traffic <b>.mtx --format rankfile --report here.html",
        )
        .succeeds();
    let daemon = Daemon::with(Store::Sqlite, &["--keep-size", "0"]);
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/traffic/t", ring_file());
    daemon
        .rankwise("place --machine m@1 --traffic t --report")
        .arg(home.path("there.html"))
        .succeeds();
    drop(daemon);
    let maps =
        [("there.html", "t@1 on m"), ("here.html", "<b>.mtx on m.json")].map(|(file, title)| {
            browser.open(&format!("file://{}", home.path(file).display()));
            assert!(
                browser.text().contains(title) && browser.count(".heat path") > 0,
                "{}",
                browser.text()
            );
            assert_eq!(browser.count("a:not([href^='data:']):not([href^='#'])"), 0);
            expect_sound(&browser, file);
            browser
                .value("[...document.querySelectorAll('.heat path')].map(path => path.outerHTML)")
        });
    assert_eq!(maps[0], maps[1]);
    browser.tab_to("rankfile.txt");
    browser.press(Chromium::ENTER);
    wait_until("the file is saved", || browser.home.path("rankfile.txt").exists());
    assert_eq!(browser.home.read("rankfile.txt"), rankfile);
}

#[test]
#[ignore = "slow"]
fn the_page_of_a_million_ranks_is_small() {
    let daemon = Daemon::start(Store::Sqlite);
    let job =
        json!({"machine": "preset:sequoia", "pattern": "stencil:128x128x64", "effort": "fast"});
    let placed = daemon.post("/v1/placements", &job).ok();
    let path = format!("/ui/placements/{}", placed["id"].as_str().unwrap());
    let mut page = String::new();
    wait_until("the record is written", || {
        page = daemon.send(&format!("GET {path}"), &[], "").text;
        page.contains("1,048,576 ranks")
    });
    assert!(page.contains("about 8,192 by 8,192 ranks") && page.len() < 600_000, "{}", page.len());
    assert!(page.contains("a cell is about 512 nodes wide"));
}
