//! `rankwise rules`.

use crate::harness::*;

const BANDS: &str = "1\n7 2\n2 1\n0 1 0 0\n8 2\n0 6 0 0\n1024 2 4 0\n";

#[test]
fn files_are_checked_explained_compared_and_converted_with_no_daemon() {
    let home = Home::new();
    let rankwise =
        |arguments: &str| home.rankwise(&format!("--server 127.0.0.1:1 rules {arguments}"));
    home.write("a.conf", BANDS);
    home.write("b.conf", BANDS.replace("1024", "4k").replace("8 2", "16 2"));
    home.write("bad.conf", always_bcast(42));
    assert_eq!(
        rankwise("check a.conf --strict").succeeds(),
        "a.conf: ompi-5.0, 2 rules for bcast; no warnings\n"
    );
    assert!(
        rankwise("check b.conf").succeeds().starts_with("b.conf:7: warning: \"4k\" is read as 4")
    );
    assert_eq!(rankwise("check b.conf --strict").with_input(b"").status.code(), Some(1));
    let refused = rankwise("check bad.conf").with_input(b"");
    assert!(refused.status.code() == Some(1) && refused.stdout.starts_with(b"bad.conf:4: error: "));

    assert_eq!(
        rankwise("explain a.conf bcast --comm-size 8 --data-size 2000").succeeds(),
        "chain (2) fanout=4, from line 7\n  rule 0 (line 5): comm_size < 8 fails, as it is 8; go \
         to rule 1\n  rule 1 (line 7): size_key < 1024 fails, as it is 2000; use chain \
         (fanout=4)\n"
    );
    assert!(
        rankwise("explain a.conf bcast --ranks 8 --bytes 1 --fact inter_communicator=true")
            .succeeds()
            .contains("consults no rules")
    );
    rankwise("explain a.conf bcast --ranks 8 --bytes 1 --fact colour=red")
        .fails_with("unknown field `colour`");
    assert_eq!(
        rankwise("diff a.conf b.conf").succeeds(),
        "COLLECTIVE  RANKS      WHERE                 BEFORE              AFTER\n\
         bcast       8 to 15    size_key 0 to 1023    binomial (6)        basic_linear (1)\n\
         bcast       8 to 15    size_key 1024 and up  chain (2) fanout=4  basic_linear (1)\n\
         bcast       16 and up  size_key 4 to 1023    binomial (6)        chain (2) fanout=4\n"
    );
    rankwise("convert a.conf --for ompi-6.0 -o a.json").succeeds();
    assert_eq!(
        rankwise("diff a.conf a.json --exit-code").succeeds(),
        "They choose alike for every call.\n"
    );
    assert_eq!(rankwise("diff a.conf b.conf --exit-code").with_input(b"").status.code(), Some(1));
    rankwise("diff a.conf missing.conf")
        .fails_with("there is no file missing.conf, and cannot reach");
}

#[test]
fn sets_are_stored_compared_and_rolled_back() {
    let daemon = Daemon::start(Store::Sqlite);
    let rankwise = |arguments: &str| daemon.rankwise(&format!("rules {arguments}"));
    daemon.home.write("a.conf", BANDS);
    daemon.home.write("b.conf", always_bcast(3));
    assert_eq!(
        rankwise("put site a.conf --library ompi-4.1").succeeds(),
        "site@1: ompi-4.1, 2 rules for bcast\n"
    );
    rankwise("put site b.conf --if-match 1").succeeds();
    rankwise("put site a.conf --if-match 1").fails_with("now at version 2");
    assert_eq!(rankwise("diff site").succeeds(), rankwise("diff site@1 b.conf").succeeds());
    assert!(
        rankwise("explain site@1 bcast --ranks 4 --bytes 1")
            .succeeds()
            .starts_with("basic_linear (1), from line 4")
    );
    assert!(rankwise("rollback site").succeeds().starts_with("site@3: ompi-4.1"));
    assert_eq!(
        rankwise("get site").succeeds(),
        rankwise("convert a.conf --to ompi-classic").succeeds()
    );
    assert_eq!(rankwise("history site").succeeds().lines().count(), 4);
    let watched = rankwise("watch site --timeout 2").with_input(b"");
    assert!(watched.stdout.starts_with(b"site@3  "), "{watched:?}");
    assert_eq!(rankwise("delete site").succeeds(), "site@4: deleted\n");
    assert_eq!(rankwise("list").succeeds().lines().count(), 1);
}

#[test]
fn labelled_results_become_a_set() {
    let home = Home::new();
    let osu = |small: f64, large: f64| {
        format!(
            "# OSU MPI Broadcast Latency Test v7.4\n# Size       Avg Latency(us)\n8    \
             {small:.2}\n4096   {large:.2}\n"
        )
    };
    home.write("plain.out", osu(2.0, 40.0));
    home.write("k=4.out", osu(3.0, 10.0));
    let tune =
        |arguments: &str| home.rankwise(&format!("rules tune --library ompi-5.0 {arguments}"));
    let output =
        tune("--ranks 16 default=plain.out chain:fanout=4=k=4.out -o tuned.json").with_input(b"");
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(report.contains("1 of 2         unknown  unknown"), "{report}");
    home.write("again.out", osu(2.0, 40.0));
    let repeated =
        tune("--ranks 16 default=plain.out default=again.out chain=k=4.out").with_input(b"");
    assert!(String::from_utf8_lossy(&repeated.stderr).contains("1 of 2         2.00x  4.00x"));
    let explained =
        home.rankwise("rules explain tuned.json bcast --ranks 16 --bytes 4096").succeeds();
    assert!(explained.starts_with("chain (2) fanout=4"), "{explained}");
    home.write(
        "t.csv",
        "Algorithm,Binding,Ranks,Bytes,Latency\nchain,core,16,8,1\nchain,node,16,8,9\n",
    );
    let pooled = |filter: &str| {
        tune(&format!("--collective bcast default@16=plain.out t.csv {filter}")).with_input(b"")
    };
    assert!(String::from_utf8_lossy(&pooled("").stderr).contains("--where \"Binding=core\""));
    assert!(String::from_utf8_lossy(&pooled("--where binding=core").stdout).contains("chain"));
    home.write(
        "n.csv",
        "algorithm,nodes,run,ranks,bytes,latency_us\ndefault,1,1,8,64,10\nchain,1,2,8,64,5\n\
         default,4,3,8,64,10\nchain,4,4,8,64,40\n",
    );
    let by_nodes = |filter: &str| tune(&format!("--json --collective bcast n.csv {filter}"));
    let mixed = by_nodes("").succeeds();
    assert!(mixed.contains("nodes=1") && !mixed.contains("run=1"), "{mixed}");
    let one_node: serde_json::Value = by_nodes("--where Nodes=1.0").succeeds().parse().unwrap();
    let gain = &one_node["gains"][0];
    assert!(gain["changed"] == 1 && gain["noise_known"] == false, "{gain}");
    assert!(gain["best_speedup"].as_f64().unwrap() > 1.0, "{gain}");
    by_nodes("--where node=1").fails_with("no file has a further column \"node\"");
    tune("default=plain.out").fails_with("write default@RANKS=plain.out");
    tune("--ranks 16 plain.out").fails_with("does not say which algorithm");
    tune("chain@16=plain.out").fails_with("nothing to compare with");
    tune("ring@16=plain.out").fails_with("no bcast algorithm \"ring\"");
}
