//! A machine's page, and `machine show --host`.

use serde_json::json;

use super::{expect_page, expect_words};
use crate::harness::*;

on_both_stores!(
    any_host_of_a_large_tree_is_found,
    a_node_is_drawn_as_it_is,
    a_large_torus_shows_each_neighbour_and_its_hops,
    an_old_or_deleted_version_says_so_and_is_the_one_tried,
);

/// 172 leaves of 12 nodes, below two spines. The last leaf's nodes are larger.
fn large_tree() -> serde_json::Value {
    let leaf = |at: u32| json!({"name": format!("hall-one-leaf-switch-{at:03}"), "nodes": format!("cn[{}-{}]", 12 * at, 12 * at + 11)});
    let spine =
        |name| json!({"name": name, "switches": "hall-one-leaf-switch-[000-171]", "cost": 77});
    let switches: Vec<_> = (0..172).map(leaf).chain(["spine1", "spine2"].map(spine)).collect();
    let large: Vec<_> = (0..60).map(|at| format!("cn{}", 2063 - 2 * at)).collect();
    json!({
        "network": {"switch_graph": {"switches": switches}},
        "node": levels(&[("core", 4, 1)]),
        "node_types": [{"hosts": large.join(","), "node": levels(&[("core", 6, 1)])}],
    })
}

fn any_host_of_a_large_tree_is_found(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    daemon.put("/v1/machines/m", large_tree());
    expect_page(
        &browser,
        &daemon,
        "/ui/machines/m",
        &["160 of 172, cost 20", "2, cost 77", "1 to 50 of 174", "switch-159"],
    );
    assert!(!browser.text().contains("cn1945"));
    browser.value("document.querySelector('.folded summary').click()");
    expect_words(&browser, &["cn1945"]);
    browser.follow("Last");
    expect_words(&browser, &["151 to 174 of 174", "hall-one-leaf-switch-171 20 cn[2052-2063]"]);

    browser.fill("to", "cn0");
    browser.enter("host", "cn2063.example.org", "Further up");
    let answer = [
        "hall-one-leaf-switch-171 (distance 20)",
        "spine1, spine2 (distance 77)",
        "(60 nodes)",
        "distance 77, 4 hops, over spine1 or spine2",
        "It has 6 cores",
    ];
    expect_words(&browser, &[&answer[..2], &answer[3..]].concat());
    let said = daemon.rankwise("machine show m --host cn2063 --to cn0").succeeds();
    assert!(answer.iter().all(|words| said.contains(words)), "{said}");
    assert!(daemon.rankwise("machine show m").succeeds().contains("Long lists are cut"));
    let host = daemon.get("/v1/machines/m/host?host=cn0&to=cn1");
    assert_eq!([&host["distance"]["hops"], &host["node_type"]["cores"]], [2, 4]);

    expect_page(&browser, &daemon, "/ui/machines/m?host=cn9999", &["cn9999", "The switches"]);
    assert_eq!(browser.count(".alert"), 1);
    daemon.rankwise("machine show m --host cn9999").fails_with("cn9999");

    daemon.put("/v1/machines/regular", small_tree());
    let words =
        ["switch 1 (distance 10)", "root (distance 100)", "distance 10, 2 hops, over switch 1"];
    expect_page(&browser, &daemon, "/ui/machines/regular?host=n2&to=n3", &words);
    daemon.put("/v1/machines/apart", "SwitchName=a Nodes=a[1-2]\nSwitchName=b Nodes=b[1-2]\n");
    expect_page(&browser, &daemon, "/ui/machines/apart?host=a1&to=b2", &["another island"]);
    for (file, host, words) in [
        ("tree-dual-rail.conf", "n2", "Switch a (distance 20) Switch b (distance 20)"),
        (
            "yaml-torus-regions.yaml",
            "b0",
            "Torus pod Coordinates (0, 0, 3), which in Slurm's terms are z, y and x",
        ),
    ] {
        daemon.put(
            "/v1/machines/site",
            std::fs::read_to_string(in_project(&format!("tests/sites/data/{file}"))).unwrap(),
        );
        expect_page(&browser, &daemon, &format!("/ui/machines/site?host={host}"), &[words]);
    }
    daemon.put("/v1/machines/railed", crate::gpus::railed());
    let first = daemon.get("/v1/machines/railed/hosts")["hosts"][0].take();
    expect_page(
        &browser,
        &daemon,
        &format!("/ui/machines/railed?host={}", first.as_str().unwrap()),
        &[],
    );
    assert_eq!(browser.count("#host .devices strong"), 4);
}

fn a_node_is_drawn_as_it_is(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    let levels = json!([{"name": "socket", "count": 2, "cost": 3}, {"name": "core", "counts": [2, 6], "cost": 1}]);
    let mut machine = small_tree();
    machine["node"] = json!({"levels": levels, "reserved_cores": "0,7", "numa_nodes": 2});
    daemon.put("/v1/machines/m", machine);
    expect_page(
        &browser,
        &daemon,
        "/ui/machines/m",
        &["2 NUMA nodes", "2 cores reserved (0,7)", "socket 2 2 to 6 3"],
    );
    let sockets = "[...document.querySelectorAll('.inside div')].map(socket => \
        [...socket.querySelectorAll('i')].map(core => core.className ? 'r' : '-').join(''))";
    assert_eq!(browser.value(sockets), json!(["r-", "-----r"]));
}

fn a_large_torus_shows_each_neighbour_and_its_hops(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    // Each square's host, number and colour.
    let squares = "[...document.querySelectorAll('.slices rect')].map(own => \
        [own.textContent, Number(own.nextSibling.textContent), own.getAttribute('fill')])";
    for (dims, host, neighbours) in [
        (&[100, 100, 100][..], "n0", 6),
        (&[16, 12, 16, 16, 2], "n98303", 9),
        (&[1000], "n999", 2),
        (&[6; 3], "n7", 6),
    ] {
        daemon.put("/v1/machines/m", torus(dims));
        let found = daemon.get(&format!("/v1/machines/m/host?host={host}"));
        expect_page(
            &browser,
            &daemon,
            &format!("/ui/machines/m?host={host}"),
            &["Coordinates", "One hop away"],
        );
        let squares: Vec<(String, u32, String)> =
            serde_json::from_value(browser.value(squares)).unwrap();
        let near: Vec<_> =
            squares.iter().filter(|square| square.1 == 1).map(|square| json!(square.0)).collect();
        let listed = found["neighbours"].as_array().unwrap();
        assert!(
            listed.len() == neighbours
                && near.len() == neighbours
                && near.iter().all(|own| listed.contains(own)),
            "{dims:?}"
        );
        let mut colours = std::collections::HashMap::new();
        assert!(
            squares.iter().all(|square| *colours.entry(&square.2).or_insert(square.1) == square.1),
            "{dims:?}"
        );
    }
    expect_page(
        &browser,
        &daemon,
        "/ui/machines/m?host=n7&to=n215",
        &["(0, 1, 1)", "distance 5, 5 hops"],
    );
}

fn an_old_or_deleted_version_says_so_and_is_the_one_tried(store: Store) {
    let (daemon, browser) = (Daemon::start(store), Chromium::start());
    daemon.put("/v1/machines/another", torus(&[32]));
    daemon.put("/v1/machines/m", small_tree());
    daemon.put("/v1/machines/m", torus(&[4, 4]));
    let try_first_version = |notice: &str| {
        expect_page(&browser, &daemon, "/ui/machines/m@1", &[notice]);
        browser.follow("Try a placement on it.");
        browser.enter("pattern", "ring:16", "16 ranks on 4 nodes of m@1");
    };
    expect_page(&browser, &daemon, "/ui/machines/m", &[]);
    assert_eq!(browser.count(".notice"), 0);
    try_first_version("The one in force is version 2");
    daemon.call("DELETE /v1/machines/m", "").ok();
    try_first_version("m was deleted by admin");
}
