//! A site's files, node selection and profiles, through the daemon and the command.

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(an_imported_site_outlives_the_daemon);

fn an_imported_site_outlives_the_daemon(store: Store) {
    let mut daemon = Daemon::start(store);
    std::fs::create_dir(daemon.home.path("etc")).unwrap();
    daemon.home.write("etc/slurm.conf", "TopologyPlugin=topology/tree\nInclude nodes.conf\n");
    daemon
        .home
        .write("etc/nodes.conf", "NodeName=n[1-4] Sockets=2 CoresPerSocket=2 ThreadsPerCore=2\n");
    daemon.home.write(
        "etc/topology.conf",
        "Include leaves.conf\nSwitchName=top Switches=a,b\nBlockName=all Nodes=n[1-4]\n",
    );
    daemon
        .home
        .write("etc/leaves.conf", "SwitchName=a Nodes=n[1-2]\r\nSwitchName=b Nodes=n[3-4]\r\n");
    std::fs::copy(
        in_project("tests/sites/data/node-restricted.xml"),
        daemon.home.path("small.xml"),
    )
    .unwrap();
    daemon.rankwise("machine import site etc/topology.conf --rule-set tuned").succeeds();
    let stored = daemon.rankwise("machine import site etc --node-type n4=small.xml").succeeds();
    assert_eq!(stored, "site@2: 3 switches on 2 levels, 4 nodes of 3 to 4 cores\n");
    daemon.restart();

    let shown = daemon.rankwise("machine show site").succeeds();
    for line in [
        "3 nodes (all not named below): 2 packages, 4 cores, 8 CPUs",
        "1 node (n4): 2 packages, 2 NUMA nodes",
        "rule set tuned",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    daemon.home.write("copy.json", daemon.rankwise("machine get site").succeeds());
    let job =
        "--pattern ring:6 --cpus n4=1,3 --tasks n[3-4]=2 --nodes n1 --ranks-per-node 2 --json";
    let placed: Value =
        serde_json::from_str(&daemon.rankwise(&format!("place --machine site {job}")).succeeds())
            .unwrap();
    let local: Value = serde_json::from_str(
        &daemon.rankwise(&format!("place --machine-file copy.json {job}")).succeeds(),
    )
    .unwrap();
    assert_eq!((&placed["hosts"], &placed["cpus"]), (&local["hosts"], &local["cpus"]));
    let on_small = (0..6)
        .filter(|&rank| placed["hosts"][rank] == "n4")
        .map(|rank| placed["cpus"][rank].as_str().unwrap());
    assert_eq!(on_small.collect::<std::collections::BTreeSet<_>>(), ["1", "3"].into());

    assert_eq!(daemon.rankwise("select --machine site --count 2 --busy n1").succeeds(), "n[3-4]\n");
    let selected =
        daemon.post("/v1/node-selections", &json!({"machine": "site@1", "count": 2})).ok();
    assert_eq!(
        (&selected["hosts"], &selected["machine_version"]),
        (&json!(["n1", "n2"]), &json!(1))
    );
    daemon
        .post("/v1/node-selections", &json!({"machine": "site", "count": 9}))
        .refused(400, "of the 4 that are free");
    let both =
        daemon.rankwise("place --machine site --pattern ring:7 --select --busy n1").succeeds();
    assert!(both.lines().all(|line| line.contains("n3") || line.contains("n4")), "{both}");

    daemon.home.write("etc/leaves.conf", "SwitchName=a Nodes=n[1-2]\nSwitchName=a Nodes=n3\n");
    daemon
        .rankwise("machine import site etc")
        .fails_with("etc/leaves.conf: line 2: switch \"a\": it is defined twice");
    daemon.home.write("etc/leaves.conf", "Include leaves.conf\n");
    daemon.rankwise("machine import site etc").fails_with("Include passes the limit");
    let bare = daemon.put("/v1/machines/bare", "SwitchName=a Nodes=n[1-2]");
    assert!(bare["warnings"][0].as_str().unwrap().contains("holds no cores"));
}

#[test]
fn a_nested_include_lies_beside_slurm_conf_or_else_beside_its_file() {
    let home = Home::new();
    std::fs::create_dir_all(home.path("etc/parts")).unwrap();
    home.write("etc/slurm.conf", "Include parts/all.conf\n");
    home.write("etc/parts/all.conf", "Include nodes.conf\n");
    let import = || home.rankwise("machine import site etc -o -").succeeds();
    home.write("etc/parts/nodes.conf", "NodeName=nested[1-2]\n");
    assert!(import().contains("nested[1-2]"));
    home.write("etc/nodes.conf", "NodeName=top[1-2]\n");
    assert!(import().contains("top[1-2]"));
}

#[test]
fn a_hostfile_is_an_allocation_for_place_and_score() {
    let home = Home::new();
    home.write("hosts", "cn03 slots=2\r\n\r\ncn40:1 # the last\r\ncn07\r\ncn07\r\n");
    let machine = in_project("examples/fat-tree.json");
    let job = format!("--machine-file {} --hostfile hosts --json --pattern", machine.display());
    let placed = home.rankwise(&format!("place {job} ring:5")).succeeds();
    home.write("placed.json", &placed);
    let placed: Value = serde_json::from_str(&placed).unwrap();
    let mut hosts: Vec<String> = serde_json::from_value(placed["hosts"].clone()).unwrap();
    hosts.sort();
    assert_eq!(hosts, ["cn03", "cn03", "cn07", "cn07", "cn40"]);

    let scored = home.rankwise(&format!("score {job} ring:5 --placement placed.json")).succeeds();
    assert_eq!(serde_json::from_str::<Value>(&scored).unwrap()["cost"], placed["cost"]);
    home.rankwise(&format!("place {job} ring:6")).fails_with("6 ranks");
}

#[test]
fn an_import_takes_speeds_and_the_commands_answer_in_seconds() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.write("slurm.conf", "TopologyPlugin=topology/tree\nNodeName=n[1-8] CPUs=1\n");
    let tree = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b";
    daemon.home.write("topology.conf", tree);
    daemon.rankwise("machine import site . --taper 4").fails_with("--taper needs --nic-speed");
    daemon.rankwise("machine import site . --nic-speed 2 --taper 4:1").succeeds();
    assert!(daemon.rankwise("machine show site").succeeds().contains("2 GB/s"));
    // In the default order, all four senders share one uplink.
    let rows = (0..4).map(|rank| format!("{rank},{},2e9,1000000\n", rank + 4));
    daemon.home.write("t.csv", format!("src,dst,bytes,messages\n{}", rows.collect::<String>()));
    daemon.rankwise("traffic put t t.csv").succeeds();
    for line in ["what-if --traffic t", "links --traffic t.csv"] {
        let said = daemon.rankwise(&format!("{line} --machine site")).succeeds();
        for words in ["time  2 s", "the NIC of n", "5.2 s", "the link from a to top", "a model"] {
            assert!(said.contains(words), "{line}: {said}");
        }
    }
}
