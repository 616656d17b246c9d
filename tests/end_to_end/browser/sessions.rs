//! Signing in, and what the overview counts of a visitor's requests.

use serde_json::json;

use super::{expect_page, expect_words};
use crate::harness::*;

on_both_stores!(
    a_sign_in_holds_for_its_link_and_its_daemon,
    a_refusal_is_counted_and_keeps_the_form
);

const CLOSED: [&str; 2] = ["--anonymous", "none"];

fn a_sign_in_holds_for_its_link_and_its_daemon(store: Store) {
    let browser = Chromium::start();
    let daemons = ["first", "second"].map(|name| (Daemon::with(store, &CLOSED), name));
    let link = "/ui/machines/preset:midplane?host=n9&utm_source=wiki";
    for (daemon, name) in &daemons {
        expect_page(&browser, daemon, link, &["A reader's token"]);
        assert_eq!(browser.count(".alert"), 0);
        browser.enter("token", "wrong", "unknown or revoked");
        browser.enter(
            "token",
            &daemon.token(&format!("{name} --role reader")),
            "the outlined one is n9",
        );
    }
    let (daemon, _) = &daemons[0];
    daemon.home.write(
        "wiki.html",
        format!("<main><a href='http://{}{link}'>Our machine</a></main>", daemon.address),
    );
    browser.open(&format!("file://{}", daemon.home.path("wiki.html").display()));
    browser.follow("Our machine");
    expect_words(&browser, &["first (reader)", "the outlined one is n9"]);

    for page in ["", "ui/savings", "ui/placements", "ui/rule-sets", "ui/place", "ui/api"] {
        expect_page(
            &browser,
            daemon,
            &format!("/{page}?utm_source=a&utm_source=b&content=c"),
            &["first (reader)"],
        );
        assert_eq!(browser.count(".alert"), 0, "{page}");
    }
    browser.follow("/openapi.json");
    expect_words(&browser, &["3.1.0"]);
    expect_page(&browser, daemon, "/ui/api", &[]);
    browser.enter("Sign out", "", "A reader's token");
    expect_page(&browser, &daemons[1].0, "/", &["second (reader)"]);
}

fn a_refusal_is_counted_and_keeps_the_form(store: Store) {
    let daemon = Daemon::with(store, &[&CLOSED[..], &["--rate", "1"]].concat());
    let browser = Chromium::start();
    let refusals = || daemon.call("GET /v1/stats", "").ok()["totals"]["refusals"].take();
    let press = |cause: &str| {
        browser.follow("Place");
        expect_words(&browser, &[cause]);
        assert_eq!([browser.filled("pattern"), browser.filled("nodes")], ["ring:8", "n[1-4]"]);
    };
    let form = "/ui/place?machine=preset:midplane&pattern=ring:8&nodes=n[1-4]";
    expect_page(&browser, &daemon, form, &[]);
    for own in ["/favicon.ico", "/apple-touch-icon.png", "/ui/machines"] {
        daemon.send(&format!("GET {own}"), &[], "");
    }
    assert_eq!(refusals(), json!({}));
    browser.enter("token", "wrong", "unknown or revoked");
    browser.enter("token", &daemon.token("board --role reader"), "No job is started");
    (0..3).for_each(|_| press("needs the role user"));

    browser.enter("Sign out", "", "A reader's token");
    expect_page(&browser, &daemon, form, &[]);
    browser.enter("token", &daemon.token("ada --role user"), "No job is started");
    browser.follow("Place");
    expect_page(&browser, &daemon, form, &[]);
    press("past the limit of 1 calls a minute");
    assert_eq!(
        refusals(),
        json!({"permission_denied": 3.0, "resource_exhausted": 1.0, "unauthenticated": 1.0})
    );
    expect_page(&browser, &daemon, "/", &["Refusals 5"]);
}

#[test]
fn a_window_takes_in_no_older_counts() {
    let (daemon, browser) = (Daemon::start(Store::Postgres), Chromium::start());
    for (hours, count) in [(30 * 24 - 2, 7), (30 * 24 + 1, 100), (30 * 24, 1000)] {
        let start = format!("(extract(epoch FROM now())::bigint / 3600 - {hours}) * 3600");
        daemon
            .sql(&format!("INSERT INTO counts VALUES (3600, {start}, 'placements', '', {count})"));
    }
    expect_page(&browser, &daemon, "/?window_seconds=2592000", &["Placements 7 "]);
}
