//! What `rankwise exec` gives a command, and what it does when things go wrong.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::harness::*;

const RULE_FILE: &str = "OMPI_MCA_coll_tuned_dynamic_rules_filename=";

/// The content of the rule file that `env` would have been given, and the warnings.
fn given(command: &mut Command) -> (Option<String>, String) {
    let output = command.with_input(b"");
    let printed = String::from_utf8_lossy(&output.stdout);
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    let path = printed.lines().find_map(|line| line.strip_prefix(RULE_FILE));
    (path.map(|path| std::fs::read_to_string(path).unwrap()), warnings)
}

fn site() -> Daemon {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    daemon
}

#[test]
fn the_command_keeps_its_input_signals_and_status() {
    let daemon = site();
    let shell = |script: &str| {
        let mut command = daemon.rankwise("exec --rules site -- sh -c");
        command.arg(script);
        command
    };
    let output = shell("cat; exit 7").with_input(b"typed");
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(7), &b"typed"[..], &b""[..])
    );
    assert_eq!(shell("kill -PIPE $$").with_input(b"").status.signal(), Some(13));
    let mut job = shell("trap 'exit 9' USR1; touch ready; while sleep 0.05; do :; done")
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the job runs", || daemon.home.path("ready").exists());
    Command::new("sh").args(["-c", &format!("kill -USR1 {}", job.id())]).succeeds();
    assert_eq!(job.wait().unwrap().code(), Some(9));
    assert_eq!(
        daemon.rankwise("exec --rules site -- ./absent").with_input(b"").status.code(),
        Some(127)
    );
    assert_eq!(daemon.rankwise("exec --rules site echo --json $HOME").succeeds(), "--json $HOME\n");
}

#[test]
fn a_job_hears_of_a_tree_that_could_crash_it() {
    let daemon = site();
    daemon.call("PUT /v1/rule-sets/tree", mpich_tree()).ok();
    let warnings = given(&mut daemon.rankwise("exec --rules tree env")).1;
    assert!(
        warnings.starts_with("warning: in tree@1, ") && warnings.contains("would crash"),
        "{warnings}"
    );
}

#[test]
fn each_library_gets_its_own_variables() {
    let daemon = site();
    daemon.call("PUT /v1/rule-sets/tree", mpich_tree()).ok();
    daemon.put(
        "/v1/machines/m",
        serde_json::json!({"network": torus(&[2])["network"], "rule_set": "tree"}),
    );
    let names = |arguments: &str| {
        let printed = daemon.rankwise(&format!("exec --dry-run {arguments}")).succeeds();
        printed
            .lines()
            .map(|line| line.split('=').next().unwrap().rsplit('_').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("--rules site --library ompi-4.1 app"), ["rules", "filename"]);
    assert_eq!(names("--rules site app"), ["rules", "filename", "priority"]);
    assert_eq!(names("--machine m app"), ["FILE", "COLLECTIVES"]);
    assert!(
        given(&mut daemon.rankwise("exec --rules site --library ompi-6.0 env"))
            .0
            .unwrap()
            .contains("\"alg\": 3")
    );
    let (_, warnings) = given(
        daemon.rankwise("exec --rules site env").env("OMPI_MCA_coll_tuned_bcast_algorithm", "1"),
    );
    assert!(
        warnings.contains("OMPI_MCA_coll_tuned_bcast_algorithm is set, and overrides"),
        "{warnings}"
    );
    daemon.rankwise("exec --rules tree --strict -- mpirun app").fails_with("not those of ompi-");
}

#[test]
fn the_job_starts_with_the_cached_copy_or_none() {
    let mut daemon = site();
    let start = |daemon: &Daemon, name: &str| {
        given(&mut daemon.rankwise(&format!("exec --rules {name} env")))
    };
    let (first, _) = start(&daemon, "site");
    daemon.put("/v1/rule-sets/site", always_bcast(1));
    daemon.put("/v1/rule-sets/gone", always_bcast(2));
    let (second, warnings) = start(&daemon, "site");
    assert!(
        first.unwrap().contains("pipeline")
            && second.as_ref().unwrap().contains("basic_linear")
            && warnings.is_empty()
    );
    assert!(start(&daemon, "gone").0.is_some());
    daemon.call("DELETE /v1/rule-sets/gone", "").ok();
    assert!(
        matches!(start(&daemon, "gone"), (None, warnings) if warnings.contains("it was deleted"))
    );

    daemon.signal("STOP");
    let (slow, warnings) = start(&daemon, "site");
    assert!(
        slow == second
            && warnings.contains("did not answer within 1.")
            && warnings.contains("copy of site@2"),
        "{warnings}"
    );
    daemon.signal("CONT");
    daemon.terminate();
    assert!(
        matches!(start(&daemon, "site"), (down, warnings) if down == second && warnings.contains("cannot reach"))
    );
    assert!(
        matches!(start(&daemon, "gone"), (None, warnings) if warnings.contains("no copy is cached"))
    );
    daemon.rankwise("exec --rules gone --strict env").fails_with("no copy is cached");

    for file in daemon
        .home
        .path("cache/rankwise/rules")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if file.extension().unwrap() == "rules" {
            std::fs::write(file, "1\n7").unwrap();
        }
    }
    assert_eq!(start(&daemon, "site").0, None);
}

#[test]
fn no_rank_gets_a_file_that_some_could_not_open() {
    let daemon = site();
    daemon.home.write("here", "# one host\nlocalhost slots=4\n");
    daemon.home.write("there", "localhost\ncn02 slots=4\n");
    daemon.home.write("ranks", "rank 0=localhost slot=0\nrank 1=cn02 slot=0\n");
    let dry_run =
        |arguments: &str| daemon.rankwise(&format!("exec --rules site --dry-run {arguments}"));
    for local in [
        "mpirun -np 2 app -f input",
        "mpirun -H localhost:4 app",
        "mpirun --hostfile here app",
        "--shared mpirun -H a,b app",
    ] {
        assert!(given(&mut dry_run(local)).0.is_some(), "{local}");
    }
    for remote in [
        "mpirun -H localhost,cn02 app",
        "mpirun --host=cn02 app",
        "mpirun -machinefile there app",
        "mpirun --rankfile ranks app",
        "mpirun --map-by rankfile:file=ranks app",
        "mpirun --mca orte_default_hostfile there app",
        "time srun app",
    ] {
        assert!(
            matches!(given(&mut dry_run(remote)), (None, warnings) if warnings.contains("--shared")),
            "{remote}"
        );
    }
    assert_eq!(given(dry_run("-- sh -c").arg("cd run && mpirun -H 'cn02' app")).0, None);
    assert_eq!(given(dry_run("mpirun app").env("PBS_NODEFILE", "there")).0, None);
}

#[test]
fn only_a_real_launcher_is_asked_and_only_its_options_are_read() {
    let daemon = site();
    let script = |name: &str, body: &str| {
        daemon.home.write(name, format!("#!/bin/sh\n{body}\n"));
        daemon.home.command("chmod").args(["+x", name]).succeeds();
    };
    script("mpirun.sh", "echo $1 >> runs");
    daemon.rankwise("exec --rules site --strict ./mpirun.sh real").succeeds();
    assert_eq!(std::fs::read_to_string(daemon.home.path("runs")).unwrap(), "real\n");
    let dry_run =
        |line: &str| given(&mut daemon.rankwise(&format!("exec --rules site --dry-run -- {line}")));
    assert!(
        matches!(dry_run("mpirun -np 2 ./mpirun.sh flux -H 512 mpirun.log"), (Some(_), warnings) if warnings.is_empty())
    );
    assert_eq!(dry_run("mpirun -np 1 ./mpirun.sh : -H cn02 ./mpirun.sh").0, None);
    assert_eq!(dry_run("mpirun --mca plm_rsh_agent ./mpirun.sh -H cn02 app").0, None);
    assert!(
        dry_run("mpirun --mca coll_tuned_use_dynamic_rules 0 app")
            .1
            .contains("overrides the rules")
    );
    assert!(dry_run("mpirun --mca coll ^han,tuned app").1.contains("leaves out tuned"));

    script("mpirun", "[ -e slow ] && exec sleep 30; echo 'mpirun (Open MPI) 6.0.1'");
    let (file, _) = dry_run("./mpirun app");
    daemon.home.write("slow", "");
    assert!(file.as_ref().unwrap().starts_with('{') && dry_run("./mpirun app").0 == file);
}
