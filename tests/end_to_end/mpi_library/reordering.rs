//! `--reorder`. tests/programs/topologies.c checks each communicator against the standard.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::*;

/// By kind of topology, how many ranks moved and the weight between hosts.
fn results(printed: &str) -> BTreeMap<&str, (u32, u32)> {
    let result = |line| {
        let [kind, moved, cut] = str::split(line, ' ').collect::<Vec<_>>()[..] else { return None };
        Some((kind, (moved.parse().ok()?, cut.parse().ok()?)))
    };
    let results: BTreeMap<_, _> = printed.lines().filter_map(result).collect();
    assert_eq!(results.len(), 6, "{printed}");
    results
}

fn neighbours_come_together(mpi: Mpi, command: &str) {
    let home = Home::new();
    home.build("topologies", mpi);
    let line = format!("{command} --reorder -- {} ./topologies dealt", mpi.launch(12));
    let (printed, said) = outputs(&mut rankwise(&home, &line));
    assert!(said.contains("reordered 5 of 5 communicators") && !said.contains("warning"), "{said}");
    let results = results(&printed);
    let cuts = |kinds: [&str; 2]| kinds.map(|kind| results[kind].1);
    // Dealt out in turn, no two neighbours share a host. At best, each host has a row of the grid.
    assert_eq!((results["fixed"], results["grid"].1), ((0, 34), 16));
    assert_eq!(results["smaller"].1, 14, "{printed}");
    // Three edges of the ring must be cut, and each weighs just over 100.
    assert!(
        cuts(["adjacent", "distributed"]).iter().all(|cut| (300..400).contains(cut)),
        "{printed}"
    );
}

#[test]
fn under_open_mpi_4() {
    neighbours_come_together(Mpi::System, "run");
}

#[test]
#[ignore = "needs micromamba"]
fn under_open_mpi_5() {
    neighbours_come_together(Mpi::OPEN_MPI_5, "exec");
}

#[test]
#[ignore = "needs micromamba"]
fn under_mpich_4() {
    neighbours_come_together(Mpi::MPICH_4_0, "exec");
}

#[test]
#[ignore = "needs micromamba"]
fn under_mpich_5() {
    neighbours_come_together(Mpi::MPICH_5, "run");
}

#[test]
fn on_any_failure_all_ranks_keep_their_numbers() {
    let home = Home::new();
    home.build("topologies", Mpi::System);
    let launch = Mpi::System.launch(11);
    let none_moves = |command: &mut Command, cause: &str| {
        let (printed, said) = outputs(command.env("OMPI_MCA_topo", "basic"));
        assert!(results(&printed).values().all(|&(moved, _)| moved == 0), "{printed}");
        assert!(said.contains(cause), "{said}");
    };
    let one_without = format!(
        "exec --reorder -- {launch} ./topologies dealt : -n 1 env -u LD_PRELOAD ./topologies dealt"
    );
    none_moves(&mut rankwise(&home, &one_without), "not all of 12 ranks loaded the library");

    let launch = Mpi::System.launch(12);
    let mut unasked = rankwise(&home, &format!("profile -o t.mtx -- {launch} ./topologies dealt"));
    none_moves(&mut unasked, "12 ranks");

    let taken = std::net::TcpListener::bind("0.0.0.0:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let no_port = format!("exec --reorder --port {port} -- {launch} ./topologies dealt");
    none_moves(&mut rankwise(&home, &no_port), "starting the job without --reorder");

    // Rank 0 ends rankwise after MPI_Init, so the mapper is gone when it is asked.
    let script =
        format!("LISTENER=$PPID {launch} -x LISTENER ./topologies dealt orphan >orphan.out");
    let ended = rankwise(&home, "exec --reorder -- sh -c").arg(script).with_input(b"");
    assert_eq!(ended.status.code(), None);
    assert!(results(&home.read("orphan.out")).values().all(|&(moved, _)| moved == 0));
}

#[test]
fn a_job_keeps_its_status() {
    let home = Home::new();
    let status = |script: &str| {
        rankwise(&home, "exec --reorder -- sh -c").arg(script).with_input(b"").status.code()
    };
    assert_eq!((status("exit 7"), status("kill -TERM $$")), (Some(7), Some(143)));
    assert_eq!(
        rankwise(&home, "exec --reorder -- ./absent").with_input(b"").status.code(),
        Some(127)
    );
}

#[test]
fn a_job_starts_and_lives_as_it_would_have() {
    let home = Home::new();
    home.build("exchanges", Mpi::System);
    home.command("sh").args(["-c", "mkdir 'a b' sub && cp exchanges sub/a=b"]).succeeds();
    let launch = Mpi::System.launch(4);
    let was_heard = |command: &mut Command| {
        let (_, said) = outputs(command);
        assert!(
            said.contains("reordered 0 of 1 communicator") && !said.contains("warning"),
            "{said}"
        );
    };
    // mpirun finds a bare name in the ranks' working folder too.
    was_heard(&mut rankwise(&home, &format!("exec --reorder -- {launch} -wdir sub a=b jump")));
    let mut script = rankwise(&home, "exec --reorder -- sh -c");
    script.arg(format!("{launch} exchanges jump")).env("RANKWISE_CACHE", home.path("a b"));
    was_heard(script.env("LD_PRELOAD", "libm.so.6 libdl.so.2"));

    let mut nohup = home.command("nohup");
    nohup.arg(program("rankwise")).args(["exec", "--reorder", "--", "sh", "-c"]);
    assert_eq!(nohup.arg("kill -HUP $PPID $$; sleep 0.2; echo alive").succeeds(), "alive\n");
}

#[test]
fn a_launcher_hears_each_signal_once_however_it_is_sent() {
    const TO_PARENT: &str = "kill -TERM $0";
    const TO_GROUP: &str = "kill -TERM -- -$0";
    const TO_EACH: &str = "kill -TERM $(pgrep -P $0) $0";
    // The shell runs a trap between two commands, and signals that come before then count as one.
    let launcher = "trap 'echo TERM >>heard' TERM; trap 'echo USR2 >>heard' USR2; : >heard
        while [ -e running ]; do :; done";
    for (wrapper, senders) in [
        ("env", &[TO_PARENT, TO_GROUP, TO_PARENT, TO_EACH][..]),
        ("setsid", &[TO_GROUP, TO_PARENT]),
    ] {
        let home = Home::new();
        home.write("running", "");
        let mut command = rankwise(&home, &format!("exec --reorder -- {wrapper} sh -c"));
        command.arg(launcher).stdin(Stdio::null()).stderr(Stdio::null());
        let mut job = command.process_group(0).spawn().unwrap();
        let parent = job.id().to_string();
        let send = |line: &str| home.command("bash").args(["-c", line, &parent]).succeeds();
        let count = |name| home.read("heard").matches(name).count();
        wait_until("the launcher runs", || home.path("heard").exists());
        // rankwise passes this on after any signal that came before it.
        let settle = || {
            let before = count("USR2");
            send("kill -USR2 $0");
            wait_until("a later signal arrives", || count("USR2") > before);
        };
        settle();
        for sender in senders {
            send(sender);
            settle();
            settle();
        }
        std::fs::remove_file(home.path("running")).unwrap();
        assert!(job.wait().unwrap().success());
        assert_eq!(count("TERM"), senders.len(), "{wrapper}");
    }
}
