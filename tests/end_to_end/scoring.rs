//! Every file that `place` writes scores back to its cost, or is refused with what to give instead.

use serde_json::{Value, json};

use crate::harness::*;

/// Three nodes, each of two sockets of four cores with two threads. Cores 0 and 5 are reserved.
fn site() -> Home {
    let home = Home::new();
    let levels =
        json!([{"name": "socket", "count": 2, "cost": 3}, {"name": "core", "count": 4, "cost": 1}]);
    let machine = json!({
        "network": {"torus": {"dims": [3], "hop_cost": 10}},
        "node": {"levels": levels, "threads_per_core": 2, "reserved_cores": "0,5"},
    });
    home.write("machine.json", machine.to_string());
    home
}

const JOB: &str = "--machine-file machine.json --pattern stencil:3x2,bytes=1x7";

fn reply(home: &Home, command: &str) -> Value {
    serde_json::from_str(&home.rankwise(&format!("{command} --json")).succeeds()).unwrap()
}

#[test]
fn a_file_scores_back_to_its_cost() {
    let home = site();
    let options = [
        "",
        "--cores-per-rank 2",
        "--cores-per-rank 3",
        "--ranks-per-node 3",
        "--ranks-per-node 3 --fill pack",
        "--by-thread",
        "--by-thread --cores-per-rank 3 --ranks-per-node 2",
        "--cores n[0-1]=2-7",
        "--by-thread --cpus n[0-1]=3-9",
    ];
    for options in options {
        let placed = reply(&home, &format!("place {JOB} {options}"));
        for format in ["tsv", "json", "rankfile", "rankfile-unconfined"] {
            home.rankwise(&format!("place {JOB} {options} --format {format} --output file"))
                .succeeds();
            let scored = reply(&home, &format!("score {JOB} {options} --placement file"));
            for figure in ["cost", "default_cost", "lower_bound", "optimal"] {
                assert_eq!(scored[figure], placed[figure], "{figure} of {format} with {options}");
            }
            // A table has only hosts and cores. The other files say how they count.
            if format != "tsv" && !options.contains('=') {
                let scored = reply(&home, &format!("score {JOB} --placement file"));
                assert_eq!(scored["cost"], placed["cost"], "{format} with {options}");
            }
        }
    }
}

#[test]
fn a_file_that_would_be_misread_is_refused_with_the_missing_option() {
    let home = site();
    for (place, score, cause) in [
        ("--cores n[0-1]=2-7 --format rankfile", "", "give the --cpus or --cores"),
        ("--by-thread --cores n0=8-15 --format tsv", "", "give --by-thread"),
        ("--format json", "--by-thread", "made without --by-thread"),
        ("--format rankfile-unconfined", "--placement-format rankfile", "that it is no rankfile"),
        ("--format slurm", "", "a list of hosts"),
        ("--format hydra", "", "a Hydra machine file"),
        ("--format cray", "", "a Cray rank order"),
        ("--format cray --ranks-per-node 3", "", "a Cray rank order"),
        ("--format vcoord", "", "with --format tsv or --format json"),
    ] {
        home.rankwise(&format!("place {JOB} {place} --output file")).succeeds();
        home.rankwise(&format!("score {JOB} {score} --placement file")).fails_with(cause);
    }
    // Small numbers of threads are those of cores too, so the user can only be told.
    home.write("file", "0\tn0\t2\n1\tn0\t3\n");
    let score = "score --machine-file machine.json --pattern ring:2 --placement file";
    let said = String::from_utf8(home.rankwise(score).with_input(b"").stderr).unwrap();
    assert!(said.contains("for threads, give --by-thread"), "{said}");

    let job = "--machine preset:midplane --pattern ring:40";
    home.rankwise(&format!("place {job} --format bgq --output file")).succeeds();
    home.rankwise(&format!("score {job} --placement file")).fails_with("a Blue Gene/Q map file");
}

#[test]
fn a_rankfile_with_no_comment_is_counted_as_the_user_says() {
    let home = site();
    home.write("file", "rank 0=n0 slot=2\nrank 1=n0 slot=3\n");
    let score = "score --machine-file machine.json --pattern ring:2,bytes=1 --placement file";
    assert_eq!(reply(&home, score)["cost"], 12.0);
    assert_eq!(
        reply(&home, &format!("{score} --placement-format rankfile-unconfined"))["cost"],
        4.0
    );
}

#[test]
fn scotchs_own_mapping_scores_at_the_cost_that_scotch_gives_it() {
    let home = Home::new();
    let scotch = |line: &str| home.command("sh").args(["-ec", line]).succeeds();
    for target in ["torus3D 4 3 2", "tleaf 2 4 10 6 1"] {
        home.write("machine.tgt", target);
        scotch("gmk_m2 6 4 job.grf; scotch_gmap -b0 job.grf machine.tgt job.map");
        let said = scotch("gmtst job.grf machine.tgt job.map");
        let (_, figures) = said.split_once("CommExpan=").unwrap();
        let one_way: f64 = figures.split(['(', ')']).nth(1).unwrap().parse().unwrap();
        let scored =
            reply(&home, "score --machine-file machine.tgt --traffic job.grf --placement job.map");
        assert_eq!(scored["cost"], 2.0 * one_way, "{target}");
    }
}

#[test]
fn a_scotch_mapping_may_count_from_one_and_may_name_nodes() {
    let daemon = Daemon::start(Store::Sqlite);
    let machine = in_project("examples/fat-tree.json");
    daemon.rankwise(&format!("machine put tree {}", machine.display())).succeeds();
    let score = "score --machine tree --pattern ring:3,bytes=1 --json --placement file";
    let cost = |options: &str| {
        let said = daemon.rankwise(&format!("{score} {options}")).succeeds();
        serde_json::from_str::<Value>(&said).unwrap()["cost"].as_f64().unwrap()
    };
    daemon.home.write("file", "3\r\n\r\n3\t16\r\n1\t0\r\n2\t8\r\n");
    assert_eq!(cost(""), 2.0 * (3.0 + 20.0 + 20.0));
    daemon.home.write("file", "3\n0 0\n1 0\n2 4\n");
    assert_eq!(cost("--placement-format scotch-nodes"), 2.0 * (1.0 + 40.0 + 40.0));
    for (file, cause) in [
        ("3\n0 0\n1 0\n2 4\n", "give --placement-format scotch-nodes"),
        ("3\n0 0\n1 1\n2 1024\n", "the machine has 1024 cores"),
        ("3\n0 0\n1 1\n", "ends after 2 of its 3 vertices"),
        ("3\n0 0\n1 1\n1 2\n", "line 4: vertex 1 is listed twice"),
        ("3\n0 0\n1 1\n5 2\n", "vertex 2 is missing"),
    ] {
        daemon.home.write("file", file);
        daemon.rankwise(score).fails_with(cause);
    }
}

#[test]
fn a_stored_profile_must_have_the_ranks_that_are_asked_for() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.write("four.csv", "0,1,5\n2,3,5\n");
    daemon.rankwise("traffic put four four.csv").succeeds();
    let place = "place --machine preset:midplane --traffic-name four --ranks";
    assert_eq!(daemon.rankwise(&format!("{place} 4")).succeeds().lines().count(), 4);
    daemon
        .rankwise(&format!("{place} 32"))
        .fails_with("the traffic has 4 ranks, but the job has 32; it is no grid");
}

#[test]
fn the_bound_is_shown_only_where_it_says_something() {
    let home = Home::new();
    let machine = in_project("examples/fat-tree.json");
    let summary = |traffic: &str| {
        let output = home
            .rankwise(&format!("place --machine-file {} {traffic}", machine.display()))
            .with_input(b"");
        String::from_utf8(output.stderr).unwrap()
    };
    let irregular =
        summary(&format!("--traffic {}", in_project("examples/droplets.mtx.gz").display()));
    assert!(
        irregular.contains("below the default order") && !irregular.contains("bound"),
        "{irregular}"
    );
    assert!(summary("--pattern ring:64").contains("lower bound"));
}

#[test]
fn errors_carry_a_reason_over_both_protocols() {
    let daemon = Daemon::start(Store::Sqlite);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(rankwise::Client::connect(&daemon.address)).unwrap();
    for (request, reason) in [
        (json!({"machine": "none", "pattern": "ring:2"}), "machine_not_found"),
        (json!({"machine": "preset:none", "pattern": "ring:2"}), "machine_not_found"),
        (json!({"machine": "preset:midplane", "traffic_name": "none"}), "traffic_not_found"),
        (json!({"machine": "preset:midplane", "pattern": "ring:9000"}), "job_does_not_fit"),
        (
            json!({"machine": "preset:midplane", "pattern": "ring:2", "cores_per_rank": 99}),
            "job_does_not_fit",
        ),
        (
            json!({"machine": "preset:midplane", "pattern": "ring:2", "fill": "loose"}),
            "invalid_request",
        ),
    ] {
        let body: Value =
            serde_json::from_str(&daemon.post("/v1/placements", &request).text).unwrap();
        assert_eq!(body["error"]["reason"], reason, "{request}");
        let refusal =
            runtime.block_on(client.place(serde_json::from_value(request).unwrap())).unwrap_err();
        assert_eq!(refusal.reason(), reason);
    }
}

/// The cost of a ring of three ranks, by a rankfile of these hosts and slots.
fn score_slots(home: &Home, ranks: [&str; 3], options: &str) -> std::process::Command {
    let line =
        |(rank, own): (usize, &&str)| format!("rank {rank}={}\n", own.replace(' ', " slot="));
    home.write("file", ranks.iter().enumerate().map(line).collect::<String>());
    home.rankwise(&format!(
        "score --machine-file machine.json --pattern ring:3,bytes=1 --placement file --json {options}"
    ))
}

#[test]
fn a_rankfile_is_read_as_open_mpi_takes_it() {
    let home = site();
    home.write("hosts", "n2 slots=4\nn0 slots=4\n");
    // Ranks 0 and 1 share a socket or a node, and rank 2 is one hop from both.
    let (one_socket, two_sockets) = (42.0, 46.0);
    for (ranks, options, cost) in [
        (["n0 0:0", "n0 0:2", "n1 1:0"], "", one_socket),
        (["n0 0:2", "n0 1:0", "n1 0:*"], "", two_sockets),
        (["n0 S0", "n0 S1:C1-2", "n1 *"], "", two_sockets),
        (["n0 0:0,2", "n0 0:1:1", "n1 0-1:0"], "", one_socket),
        (["n0 2,0", "n0 1;4", "n1 0"], "", one_socket),
        (["n0 0-2", "n0 3-4", "n1 0-5"], "", two_sockets),
        (["n0.example.org 0", "me@n0 1", "n1.example.org 0"], "", one_socket),
        // Socket 0 is not the job's, so Open MPI counts from socket 1.
        (["n0 0:0", "n0 0:2", "n1 0"], "--cores n[0-1]=4-7", one_socket),
        (["+n0 0", "n2 1", "+n1 0"], "--nodes n2,n2,n0", one_socket),
        (["+n0 0", "n2 1", "+n1 0"], "--hostfile hosts", one_socket),
    ] {
        let reply = score_slots(&home, ranks, options).succeeds();
        assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()["cost"], cost, "{ranks:?}");
    }
    for (ranks, options, cause) in [
        (["+n0 0", "n0 1", "n1 0"], "", "give --nodes or --hostfile"),
        (["+n2 0", "n0 1", "n1 0"], "--nodes n[0-1]", "the job has 2 nodes"),
        (["n0 2:0", "n0 1", "n1 0"], "", "uses socket 2"),
        (["n0 0:3", "n0 1", "n1 0"], "", "3 cores of socket 0 of n0"),
        (["n0 0-3", "n0.example.org 3", "n1 0"], "", "ranks 0 and 1 share core 3"),
    ] {
        score_slots(&home, ranks, options).fails_with(cause);
    }
}

#[test]
fn a_short_name_finds_the_only_host_that_has_it() {
    let home = Home::new();
    let hosts = "a.one,a-1.one,b.one,b.two,10.0.0.1";
    let network = json!({"torus": {"dims": [5], "hop_cost": 10}});
    home.write("machine.json", json!({"network": network, "hosts": hosts}).to_string());
    score_slots(&home, ["a 0", "b.two 0", "10.0.0.1 0"], "").succeeds();
    score_slots(&home, ["a 0", "b 0", "a-1 0"], "").fails_with("could be b.one or b.two");
    for unknown in ["a.two 0", "10 0"] {
        score_slots(&home, [unknown, "b.one 0", "a-1 0"], "").fails_with("is not in the machine");
    }
}
