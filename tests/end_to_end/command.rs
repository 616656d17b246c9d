//! The `rankwise` command.

use serde_json::{Value, json};

use crate::harness::*;

fn with_files(home: &Home) {
    home.write("m.json", small_tree().to_string());
    home.write("ring.mtx", ring_file());
}

fn parsed(json: String) -> Value {
    serde_json::from_str(&json).unwrap()
}

#[test]
fn a_file_and_the_daemon_give_the_same_placement() {
    let daemon = Daemon::start(Store::Sqlite);
    with_files(&daemon.home);
    daemon.rankwise("machine put m m.json").succeeds();
    assert_eq!(
        daemon.rankwise("traffic put ring ring.mtx").succeeds(),
        "ring@1: 16 ranks, 80 bytes\n"
    );
    let local = daemon
        .home
        .rankwise("place --machine-file m.json --traffic ring.mtx --threads 1")
        .succeeds();
    for (rank, line) in local.lines().enumerate() {
        assert!(line.starts_with(&format!("{rank}\tn")) && line.split('\t').count() == 3, "{line}");
    }
    assert_eq!(local.lines().count(), 16);
    assert_eq!(daemon.rankwise("place --machine m --traffic ring.mtx").succeeds(), local);
    assert_eq!(daemon.rankwise("place --machine m@1 --traffic ring@1").succeeds(), local);
    let piped = daemon.rankwise("place --machine m --traffic -").with_input(ring_file().as_bytes());
    assert_eq!(piped.stdout, local.as_bytes());
    assert!(String::from_utf8(piped.stderr).unwrap().contains("below the default order"));
    daemon
        .rankwise("place --machine m --traffic ring.mxt")
        .fails_with("no such traffic file, and no traffic profile");
    daemon.rankwise("place --machine m.json --traffic ring").fails_with("use --machine-file");

    // A profile is often named after its program, which lies in the working folder.
    std::fs::create_dir(daemon.home.path("ring")).unwrap();
    assert_eq!(daemon.rankwise("place --machine m --traffic ring").succeeds(), local);
    std::fs::remove_dir(daemon.home.path("ring")).unwrap();
    std::fs::copy("/bin/sh", daemon.home.path("ring")).unwrap();
    assert_eq!(daemon.rankwise("place --machine m --traffic ring").succeeds(), local);
    assert_eq!(daemon.rankwise("place --machine m --traffic-name ring").succeeds(), local);
}

#[test]
fn every_form_that_place_writes_can_be_scored() {
    let home = Home::new();
    with_files(&home);
    home.write(
        "wide.json",
        json!({"network": small_tree()["network"], "node": levels(&[("socket", 2, 3), ("core", 5, 1)])}).to_string(),
    );
    for format in ["tsv", "json", "rankfile"] {
        for job in [
            "--machine-file m.json",
            "--machine-file wide.json --cores-per-rank 2 --ranks-per-node 4",
        ] {
            assert_eq!(
                home.rankwise(&format!("place {job} --traffic ring.mtx --format {format} -o out"))
                    .succeeds(),
                ""
            );
            let score = parsed(
                home.rankwise(&format!("score {job} --traffic ring.mtx --placement out --json"))
                    .succeeds(),
            );
            assert_eq!(score["cost"], RING_OPTIMUM, "{format} {job}");
        }
    }
    let rankfile = std::fs::read_to_string(home.path("out")).unwrap();
    for slots in ["0-1", "2-3", "5-6", "7-8"] {
        assert_eq!(rankfile.matches(&format!("slot={slots}\n")).count(), 4, "{rankfile}");
    }
}

#[test]
fn documents_are_managed() {
    let daemon = Daemon::start(Store::Sqlite);
    with_files(&daemon.home);
    for (kind, file) in [("machine", "m.json"), ("traffic", "ring.mtx")] {
        let run = |arguments: &str| daemon.rankwise(&format!("{kind} {arguments}")).succeeds();
        run(&format!("put doc {file}"));
        daemon.home.write("copy", run("get doc"));
        assert_eq!(parsed(run("put doc copy --json"))["version"], 2);
        assert_eq!(run("get doc@2"), run("get doc@1"));
        assert!(run("list").lines().nth(1).unwrap().starts_with("doc   2"));
        assert_eq!(run("delete doc"), "doc@3: deleted\n");
        assert_eq!(parsed(run("history doc --json"))["versions"][0]["deleted"], true);
        daemon
            .rankwise(&format!("{kind} get doc"))
            .fails_with("it was deleted, and doc@2 is its last version");
    }
    assert_eq!(daemon.rankwise("machine hosts doc@1").succeeds(), "n0\nn1\nn2\nn3\n");
}

#[test]
fn a_failure_names_the_file_and_keeps_the_old_output() {
    let mut daemon = Daemon::start(Store::Sqlite);
    let home = &daemon.home;
    with_files(home);
    home.write("bad.mtx", ring_file().replace("3 10 5", "3 10 five"));
    home.write("out", "old");
    home.rankwise("place --machine-file m.json --traffic bad.mtx -o out")
        .fails_with("bad.mtx: line 5: expected a number");
    home.rankwise("place --machine-file none.json --traffic ring.mtx -o out")
        .fails_with("none.json: No such file");
    home.rankwise("place --machine-file m.json --traffic .").fails_with("holds no .prof files");
    home.rankwise("place --traffic ring.mtx").fails_with("--machine");
    assert_eq!(std::fs::read_to_string(home.path("out")).unwrap(), "old");
    daemon.terminate();
    daemon.rankwise("machine list").fails_with("cannot reach rankwised at 127.0.0.1:");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.write("m.json", torus(&[8, 8, 8]).to_string());
    daemon.rankwise("machine put m m.json").succeeds();
    daemon.home.write("t.gz", std::fs::read(in_project("examples/droplets.mtx.gz")).unwrap());
    for machine in ["--machine-file m.json", "--machine m"] {
        let job = format!(
            "place {machine} --traffic t.gz --effort best --time-limit 600ms -o out --server {}",
            daemon.address
        );
        let line = format!("stty cols 80 rows 24; '{}' {job}", program("rankwise").display());
        let screen = daemon
            .home
            .command("script")
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .succeeds();
        assert!(screen.contains("placing ") && screen.contains("Placed 128 ranks"), "{screen}");
        let piped = daemon.home.rankwise(&job).with_input(b"");
        assert!(String::from_utf8(piped.stderr).unwrap().starts_with("Placed 128 ranks"));
    }
}

#[test]
fn help_has_examples() {
    for command in ["", "place", "score", "machine", "traffic"] {
        assert!(
            Home::new().rankwise(&format!("{command} --help")).succeeds().contains("Examples:\n  "),
            "{command}"
        );
    }
}
