//! Real MPI jobs under rule sets.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

const PIPELINE: &str = "0>1 1>2 2>3";
const LINEAR: &str = "0>1 0>2 0>3";
const MONITORED: &str = "--allow-run-as-root --oversubscribe --bind-to none --mca \
    mpi_yield_when_idle 1 --timeout 120 --mca pml ob1,monitoring --mca pml_monitoring_enable 2 \
    --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename";

/// Who sent the broadcast's kilobyte to whom, in the run that was recorded as `name`.
fn edges(home: &Home, name: &str) -> String {
    let records: String = (0..4)
        .map(|rank| std::fs::read_to_string(home.path(&format!("{name}.{rank}.prof"))).unwrap())
        .collect();
    let edge = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["I", from, to, bytes, ..] if bytes.parse::<u64>().unwrap() >= 1000 => {
            Some(format!("{from}>{to}"))
        }
        _ => None,
    };
    records.lines().filter_map(edge).collect::<Vec<_>>().join(" ")
}

fn the_traffic_follows_the_set(mpi: Mpi) {
    let mut daemon = Daemon::start(Store::Sqlite);
    let mpirun = daemon.home.build("broadcast", mpi);
    let run = |daemon: &Daemon, name: &str| {
        let line = format!(
            "exec --rules site -- {mpirun} -np 4 --mca btl self,vader {MONITORED} {name} \
             ./broadcast"
        );
        daemon.rankwise(&line).env("TMPDIR", daemon.home.path("")).succeeds();
        edges(&daemon.home, name)
    };
    let built_in = run(&daemon, "none");
    assert!(
        built_in.len() == LINEAR.len() && ![LINEAR, PIPELINE].contains(&&*built_in),
        "{built_in}"
    );
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    assert_eq!(run(&daemon, "first"), PIPELINE);
    let rule = json!({"conditions": [{"param": "data_size", "op": "==", "value": 1000}, {"param": "comm_power_of_two", "op": "==", "value": 1}],
        "if_true": {"algorithm": "linear"}, "if_false": {"algorithm": "pipeline"}});
    daemon.put("/v1/rule-sets/site", json!({"collectives": {"bcast": {"rules": [rule]}}}));
    assert_eq!(run(&daemon, "second"), LINEAR);
    daemon.terminate();
    assert_eq!(run(&daemon, "cached"), LINEAR);
}

#[test]
fn a_broadcast_takes_the_uploaded_algorithm() {
    the_traffic_follows_the_set(Mpi::System);
}

#[test]
#[ignore = "needs Open MPI 5, which tests/run installs with micromamba"]
fn a_broadcast_takes_the_uploaded_algorithm_under_open_mpi_5() {
    the_traffic_follows_the_set(Mpi::OPEN_MPI_5);
}

/// Two nodes that share no cache folder. On several nodes, version 5 would let `han` decide before
/// the rules.
fn the_file_is_staged_to_every_node(mpi: Mpi) {
    let home = Home::new();
    let mpirun = home.build("broadcast", mpi);
    home.write("pipeline.conf", always_bcast(3));
    let job = |stage: &str, name: &str| {
        format!(
            "rankwise exec --rules site --cache local --stage {stage} -- {mpirun} --mca btl \
             self,tcp {MONITORED} {name} ./broadcast"
        )
    };
    home.write(
        "job",
        format!("#!/bin/sh -e\n{}\n{}\n", job("local", "staged"), job("absent", "unstaged")),
    );
    Slurm::V22_05.run(&home, "rankwise rules put site pipeline.conf; job job -N 2 -n 4 job");
    assert!(home.read("job.out").contains("sbcast did not copy"), "{}", home.read("job.out"));
    assert_eq!(edges(&home, "staged"), PIPELINE);
    assert_ne!(edges(&home, "unstaged"), PIPELINE);
}

#[test]
#[ignore = "needs root, for which tests/run checks"]
fn a_slurm_job_gets_the_file_on_every_node() {
    the_file_is_staged_to_every_node(Mpi::System);
}

#[test]
#[ignore = "needs root and Open MPI 5, for which tests/run checks"]
fn a_slurm_job_gets_the_file_on_every_node_under_open_mpi_5() {
    the_file_is_staged_to_every_node(Mpi::OPEN_MPI_5);
}

fn mpich_runs_the_algorithm_that_the_service_names(mpi: Mpi, library: &str) {
    let daemon = Daemon::start(Store::Sqlite);
    let mpirun = daemon.home.build("broadcast", mpi);
    let tree = daemon.rankwise(&format!("rules mpich-tree {mpirun}")).succeeds();
    daemon.call(&format!("PUT /v1/rule-sets/whole?library={library}"), tree).ok();
    let rules = json!([
        {"conditions": [{"param": "data_size", "op": ">=", "value": 1000}, {"param": "comm_size", "op": "<", "value": 4}],
         "if_true": {"algorithm": "tree", "parameters": {"k": 3}}, "if_false": {"rule": 1}},
        {"conditions": [{"param": "comm_power_of_two", "op": "==", "value": 1}, {"param": "distribution", "op": "==", "value": "single-node"}],
         "if_true": {"algorithm": "scatter_ring_allgather"}, "if_false": {"algorithm": "default"}},
    ]);
    daemon.put(
        "/v1/rule-sets/site",
        json!({"library": library, "base": "whole", "collectives": {"bcast": {"rules": rules}}}),
    );
    let alone = json!({"library": library, "collectives": {"bcast": {"rules": rules}}});
    daemon.put("/v1/rule-sets/alone", alone);
    // With no base, the job gets the same file as over its library's own tree.
    let file = |set: &str| {
        daemon
            .rankwise(&format!("exec --rules {set} --strict --dry-run -- {mpirun} true"))
            .succeeds()
    };
    assert_eq!(file("alone"), file("site"));
    let under_srun =
        format!("exec --rules alone --library {library} --strict --dry-run --shared -- srun true");
    assert_eq!(
        daemon.rankwise(&under_srun).env("PATH", mpi.prefix().join("bin")).succeeds(),
        file("site")
    );
    daemon
        .rankwise(&under_srun.replace("--shared", "--shared --cache other"))
        .env("PATH", "/nowhere")
        .fails_with("there is no mpiexec of mpich-");
    // MPICH's algorithms are local symbols, which only a debugger can watch. Start-up has
    // broadcasts of its own.
    let traced = ["binomial", "tree", "scatter_ring_allgather"]
        .map(|name| format!("dprintf MPIR_Bcast_intra_{name},\"ran {name}\\n\"\n"));
    daemon.home.write("trace", format!("break arrives\nrun\n{}continue\n", traced.concat()));
    for (ranks, expected) in [(3, "tree"), (4, "scatter_ring_allgather"), (5, "binomial")] {
        let line = format!(
            "exec --rules alone --strict -- {mpirun} -n 1 gdb -batch -x trace ./broadcast : -n {} \
             ./broadcast",
            ranks - 1
        );
        let printed = daemon.rankwise(&line).env("MPIEXEC_TIMEOUT", "120").succeeds();
        assert_eq!(
            printed.lines().find_map(|line| line.strip_prefix("ran ")),
            Some(expected),
            "{printed}"
        );
    }
}

#[test]
#[ignore = "needs micromamba"]
fn mpich_4_1_runs_the_algorithm_that_the_service_names() {
    mpich_runs_the_algorithm_that_the_service_names(Mpi::MPICH_4_1, "mpich-4.1");
}

#[test]
#[ignore = "needs micromamba"]
fn mpich_4_3_runs_the_algorithm_that_the_service_names() {
    mpich_runs_the_algorithm_that_the_service_names(Mpi::MPICH_4_3, "mpich-4.3");
}

#[test]
#[ignore = "needs micromamba"]
fn mpich_5_runs_the_algorithm_that_the_service_names() {
    mpich_runs_the_algorithm_that_the_service_names(Mpi::MPICH_5, "mpich-5.0");
}

fn sweep(mpi: Mpi, options: &str, algorithms: usize) {
    let home = Home::new();
    let launch = format!("{} {options} -np {{ranks}}", home.build("broadcast", mpi));
    let mut tune: Command =
        home.rankwise("rules tune --ranks 2 --repeats 1 --save timings.csv -o swept.json --launch");
    tune.args([&launch, "--benchmark", "./broadcast timed"])
        .env("TMPDIR", home.path(""))
        .succeeds();
    let saved = std::fs::read_to_string(home.path("timings.csv")).unwrap();
    assert_eq!(saved.matches(",pass\n").count(), 3 * (1 + algorithms), "{saved}");
    let swept = std::fs::read_to_string(home.path("swept.json")).unwrap();
    let library = swept.split('"').nth(3).unwrap();
    assert_eq!(
        home.rankwise(&format!("rules tune --library {library} timings.csv")).succeeds(),
        swept
    );
    home.rankwise("rules check swept.json").succeeds();
    // Which side is faster here is chance, but both must have run. So is whether any rule was made.
    home.write("empty.json", format!(r#"{{"library": "{library}", "collectives": {{}}}}"#));
    for set in ["swept.json", "empty.json"] {
        let line = format!("rules verify {set} --ranks 2 --repeats 2 --json --launch");
        let mut verify = home.rankwise(&line);
        verify.args([&launch, "--benchmark", "./broadcast timed"]).env("TMPDIR", home.path(""));
        let output = verify.with_input(b"");
        let reply: serde_json::Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_eq!(reply["results"][0]["sizes"].as_array().unwrap().len(), 3, "{reply}");
    }
}

#[test]
fn a_sweep_times_every_algorithm() {
    sweep(
        Mpi::System,
        "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca btl \
         self,vader",
        9,
    );
}

#[test]
#[ignore = "needs MPICH 5, which tests/run installs with micromamba"]
fn a_sweep_times_every_algorithm_of_mpich_5() {
    sweep(Mpi::MPICH_5, "", 6);
}

#[test]
fn a_sweep_forces_the_algorithm_that_it_names_and_passes_over_one_that_fails() {
    let home = Home::new();
    let mpirun = home.build("broadcast", Mpi::System);
    // Records each run under its algorithm's id, and gives the pipeline the best time and the chain
    // a failure.
    let script = format!(
        "id=${{OMPI_MCA_coll_tuned_bcast_algorithm:-0}}; case $id in 1|3) {mpirun} -np $1 --mca btl self,vader {MONITORED} $id ./broadcast;; 2) exit 1;; esac
         printf '# OSU MPI Broadcast Latency Test v7.4\\n# Size  Avg Latency(us)\\n1000 %s.00\\n' $((id == 3 ? 1 : 9))"
    );
    home.write("launch", script);
    let mut tune = home.rankwise(
        "rules tune --library ompi-4.1 --ranks 4 --repeats 1 --benchmark unused --launch",
    );
    let output = tune.arg("sh launch {ranks}").env("TMPDIR", home.path("")).with_input(b"");
    assert_eq!([edges(&home, "1"), edges(&home, "3")], [LINEAR, PIPELINE]);
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("bcast with chain failed"),
        "{output:?}"
    );
    assert!(String::from_utf8_lossy(&output.stdout).contains("pipeline"), "{output:?}");
    let said = String::from_utf8_lossy(&output.stderr);
    for words in ["Run 2 of 11, about ", "Run 11 of 11", "told from noise", "unknown  unknown"] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_set_is_verified_by_alternating_runs() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    daemon.home.write("file.conf", always_bcast(3));
    // Its first argument is the time with rules, against 10 without.
    daemon.home.write(
        "benchmark",
        "time=10; grep -qs . \"$OMPI_MCA_coll_tuned_dynamic_rules_filename\" && time=$1
         printf '%s ' $time >>order
         printf '# OSU MPI Broadcast Latency Test v7.4\\n# Size  Avg Latency(us)\\n8 %.2f\\n16 10.00\\n' $time",
    );
    for (set, time, status, row) in [
        ("site", "2.5", 0, "2.00x faster"),
        ("file.conf", "40", 1, "0.50x slower"),
        ("site", "9.9", 0, "1.01x unclear"),
    ] {
        daemon.home.write("order", "");
        let mut verify = daemon.rankwise(&format!(
            "rules verify {set} --library ompi-4.1 --ranks 4 --repeats 3 --benchmark unused --launch"
        ));
        let output = verify.arg(format!("sh benchmark {time} {{ranks}}")).with_input(b"");
        let table = String::from_utf8_lossy(&output.stdout);
        let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(table.ends_with(&format!("16 1.00x unclear bcast 4 all {row}")), "{output:?}");
        assert_eq!(output.status.code(), Some(status));
        assert_eq!(daemon.home.read("order"), format!("10 {time} 10 10 {time} {time} 10 "));
    }
}
