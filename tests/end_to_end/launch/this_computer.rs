//! `run` with no scheduler, no daemon and no machine.

use std::process::Command;

use super::*;

fn run(home: &Home, arguments: &str) -> Command {
    write_script(home, "where", WHERE);
    let mut command = home.rankwise(&format!("run --server 127.0.0.1:1 {arguments}"));
    command.envs(SMALL_CLUSTER).env("TMPDIR", home.path(""));
    command
}

fn cpus(said: &str) -> Vec<Vec<u32>> {
    ranks_in(said).iter().map(|words| rankwise_api::cpu_list::parse(&words[1]).unwrap()).collect()
}

#[test]
fn the_ranks_share_its_cpus() {
    let home = Home::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let allowed = rankwise_api::cpu_list::parse(allowed.trim()).unwrap();
    for line in ["./where", "mpirun -np 2 ./where", "mpirun -H localhost:2 ./where"] {
        let mut both =
            cpus(&run(&home, &format!("--strict --pattern ring:2 -- {line}")).succeeds());
        both.sort();
        assert!(
            both.len() == 2 && both[0].len().abs_diff(both[1].len()) <= both[0].len(),
            "{both:?}"
        );
        let mut all = both.concat();
        all.sort_unstable();
        assert_eq!(all, allowed, "{line}");
    }
    assert_eq!(cpus(&run(&home, "--strict --pattern ring:1 -- ./where").succeeds()), [allowed]);
}

#[test]
fn on_a_machine_with_speeds_the_objective_is_time() {
    let home = Home::new();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let machine = serde_json::json!({
        "network": {"tree": levels(&[("node", 1, 20)])},
        "hosts": host.trim(),
        "node": {"levels": [{"name": "core", "count": 2, "cost": 1}], "nic_speed": 1, "memory_speed": 2},
    });
    home.write("m.json", machine.to_string());
    let line = "--strict --machine-file m.json --pattern ring:2,bytes=1e9 -- ./where";
    let output = run(&home, line).with_input(b"");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("a model predicts 2 s"), "{said}");
}

#[test]
fn a_job_that_cannot_be_placed_starts_and_is_told_why() {
    let home = Home::new();
    for (arguments, cause) in [
        (
            "--pattern ring:2 -- mpirun --bind-to none -np 2",
            "the launcher's option --bind-to lays out",
        ),
        (
            "--pattern ring:2 -- mpirun --mca rmaps_base_mapping_policy node -np 2",
            "option --mca rmaps_base_mapping_policy",
        ),
        ("--pattern ring:1 -- mpirun -np 2", "the traffic has 1 rank, but the job has 2"),
        ("--traffic stored -- mpirun -np 2", "cannot reach"),
        ("--pattern ring:2 --machine cluster -- mpirun -np 2", "cannot reach"),
    ] {
        let output = run(&home, &format!("{arguments} ./where")).with_input(b"");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            said.contains(cause) && said.contains("starting the job in the default order"),
            "{said}"
        );
        assert_eq!(ranks_in(&String::from_utf8_lossy(&output.stdout)).len(), 2);
    }
}

#[test]
fn the_program_keeps_its_input_and_its_status() {
    let home = Home::new();
    write_script(&home, "echo", "#!/bin/sh\n[ $OMPI_COMM_WORLD_RANK = 1 ] || { cat; exit 7; }\n");
    let output = run(&home, "--strict --pattern ring:2 -- ./echo").with_input(b"typed");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"typed"[..]));
}

#[test]
fn an_mpi_whose_rules_are_unknown_loses_only_its_rules() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.put("/v1/rule-sets/site", always_bcast(3));
    write_script(&daemon.home, "where", WHERE);
    let old = "#!/bin/sh\n[ $1 != --version ] || exec echo 'mpirun (Open MPI) 4.0.7'\nexec mpirun \
        \"$@\"\n";
    write_script(&daemon.home, "mpirun", old);
    let mut run = daemon.rankwise("run --rules site --pattern ring:2 -- ./mpirun -np 2 ./where");
    let output = run.envs(SMALL_CLUSTER).env("TMPDIR", daemon.home.path("")).with_input(b"");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("ompi-4.0.7, a version whose rules")
            && said.contains("rankwise: 2 ranks on 1 node"),
        "{said}"
    );
}

#[test]
fn hosts_that_cannot_be_honoured_start_nothing() {
    let home = Home::new();
    home.write("hosts", "localhost slots=2\n");
    home.write("bad", "localhost slots=two\n");
    run(&home, "--pattern ring:2 --hostfile bad -- ./where")
        .fails_with("bad: line 1: \"two\" is not a number of slots");
    run(&home, "--pattern ring:2 --hostfile hosts -- srun ./where")
        .fails_with("leave out --hostfile");
    run(&home, "--pattern ring:2 --hostfile hosts -- mpirun -H a ./where")
        .fails_with("launcher's -H both give");
}
