//! A rule set's page.

use serde_json::{Value, json};

use super::{expect_page, expect_sound, expect_words};
use crate::harness::*;

on_both_stores!(
    a_call_is_explained_and_the_map_agrees,
    any_two_versions_are_compared,
    a_hazardous_version_says_so_first,
);

fn rule(param: &str, op: &str, value: u32, if_true: Value, if_false: Value) -> Value {
    json!({"conditions": [{"param": param, "op": op, "value": value}], "if_true": if_true, "if_false": if_false})
}

fn named(algorithm: &str) -> Value {
    json!({"algorithm": algorithm})
}

fn a_call_is_explained_and_the_map_agrees(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    let collectives = json!({
        "allgather": {"rules": [rule("size_key", "<", 64_000, named("bruck"), named("ring"))]},
        "alltoall": {"rules": [rule("data_size", "<", 1000, named("linear"), named("pairwise"))]},
        "bcast": {"rules": [rule("comm_power_of_two", "==", 1, named("binomial"), named("pipeline"))]},
    });
    daemon.put(
        "/v1/rule-sets/r",
        json!({"library": "ompi-5.0", "max_comm_size": 128, "collectives": collectives}),
    );
    let ask = |ranks: &str, bytes: &str, words: &[&str]| {
        browser.fill("comm_size", ranks);
        browser.fill("data_size", bytes);
        browser.follow("Ask");
        expect_words(&browser, words);
        expect_sound(&browser, "an answer");
    };
    expect_page(
        &browser,
        &daemon,
        "/ui/rule-sets/r",
        &["elements of 1 byte", "64 only 1 to 999 bruck", "only for the ranks that it names"],
    );
    ask(
        "100",
        "700",
        &["It gets ring", "size_key < 64000 fails, as it is 70000", "100 only 640 and up ring"],
    );
    browser.follow("bcast");
    expect_words(
        &browser,
        &["It gets pipeline", "64 only 1 and up binomial", "65 to 127 1 and up pipeline"],
    );
    browser.follow("alltoall");
    expect_words(
        &browser,
        &[
            "It gets linear",
            "2 to 128 1,000 and up pairwise",
            "129 and up 1 and up the library's choice",
        ],
    );
    ask("129", "8", &["It gets the library's choice", "above 128 ranks"]);
    let said = daemon.rankwise("rules explain r alltoall --ranks 129 --bytes 8").succeeds();
    assert!(said.starts_with("the library's choice"), "{said}");
    ask("many", "8", &["comm_size", "Algorithm by size"]);
    assert_eq!((browser.count(".alert"), browser.filled("comm_size")), (1, json!("many")));

    browser.fill("collective", "gather");
    ask("8", "8,192", &["It gets the library's choice", "no rules for this collective"]);
    browser.fill("collective", "gossip");
    ask("8", "8", &["gossip", "Algorithm by size"]);
    daemon.put(
        "/v1/rule-sets/r",
        json!({"library": "ompi-5.0", "max_comm_size": 20, "collectives": collectives}),
    );
    expect_page(
        &browser,
        &daemon,
        "/ui/rule-sets/r",
        &["max_comm_size changes", "Their rules are alike"],
    );
    assert!(!daemon.rankwise("rules diff r").succeeds().contains("every call"));

    let by_count = rule("count", "<", 100, named("few"), json!({"rule": 1}));
    let rules = [by_count, rule("in_place", "==", 1, named("here"), named("there"))];
    daemon.put("/v1/rule-sets/g", json!({"collectives": {"allreduce": {"rules": rules}}}));
    let asked = "/ui/rule-sets/g?comm_size=4&data_size=800&element_size=8&facts=in_place%3Dtrue";
    expect_page(
        &browser,
        &daemon,
        asked,
        &["It gets here", "elements of 8 bytes", "1 to 799 few", "also depends on in_place"],
    );
    assert_eq!(daemon.get("/v1/stats")["totals"]["decisions"], json!([]));
}

fn any_two_versions_are_compared(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    // allgatherv is collective 1, and its first algorithm is named "default".
    let file = |allgatherv: u32| format!("2\n1 1\n2 1\n0 {allgatherv} 0 0\n7 1\n2 1\n0 6 0 0\n");
    daemon.put("/v1/rule-sets/r", file(0));
    daemon.put("/v1/rule-sets/r", file(1));
    expect_page(&browser, &daemon, "/ui/rule-sets/r", &["the library's choice default (1)"]);
    for _ in 3..=60 {
        daemon.put("/v1/rule-sets/r", file(2));
    }
    expect_page(&browser, &daemon, "/ui/rule-sets/r@3", &["This is an old version"]);
    assert_eq!(browser.filled("from"), "2");
    expect_page(&browser, &daemon, "/ui/rule-sets/r", &["choose alike"]);
    browser.fill("from", "2");
    browser.follow("Compare");
    browser.follow("bcast");
    expect_words(
        &browser,
        &["Version 2 Version 60", "default (1) bruck (2)", "Algorithm by size, for bcast"],
    );
    assert_eq!(browser.filled("from"), "2");
    browser.follow("Older versions");
    browser.follow("Version 1");
    expect_words(&browser, &["Version 1: ompi", "Newest versions"]);

    let name = "a-long-name-".repeat(10);
    for algorithm in ["before", "after"] {
        let leaf = named(&format!("{}{algorithm}", "x".repeat(100)));
        let rules = [rule("data_size", "<", 8, leaf.clone(), leaf)];
        daemon.put(
            &format!("/v1/rule-sets/{name}"),
            json!({"collectives": {"bcast": {"rules": rules}}}),
        );
    }
    expect_page(&browser, &daemon, &format!("/ui/rule-sets/{name}"), &["xafter"]);
    expect_page(&browser, &daemon, "/ui/rule-sets", &[&name]);
}

fn a_hazardous_version_says_so_first(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    daemon.call("PUT /v1/rule-sets/tree", mpich_tree()).ok();
    expect_page(&browser, &daemon, "/ui/rule-sets/tree", &[]);
    let first = browser.value("document.querySelector('main > .notice').textContent");
    assert!(first.as_str().unwrap().contains("would crash"), "{first}");
}
