//! What `profile` counts.

use serde_json::json;

use super::*;

/// With the messages, which only the file of a profile that could not be saved shows.
fn is_counted_exactly(home: &Home, launch: &str, settings: &[(&str, &str)]) {
    let mut profile =
        rankwise(home, &format!("profile -o /dev/full -- {launch} ./exchanges exact"));
    let output = profile.envs(settings.iter().copied()).with_input(b"");
    let [printed, said] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(said.contains("cannot write /dev/full"), "{said}");
    let (path, _) = said.split_once("is kept in ").unwrap().1.split_once(',').unwrap();
    let file = home.read(path);
    let expected = || triples(&printed, "expect ");
    assert_eq!(bytes_in(&file), summed(expected()));
    let counted = triples(&file, "%rankwise-messages ").map(|(a, b, count)| (a - 1, b - 1, count));
    assert_eq!(summed(counted), summed(expected().map(|(from, to, _)| (from, to, 1))));
    assert_eq!(bytes_in(&file).len(), 30);
}

fn threads_are_counted_exactly(home: &Home, launch: &str) {
    for (mode, pairs) in [("threads", 30), ("freed", 1)] {
        let line = format!("profile -o threads.mtx -- {launch} ./exchanges {mode}");
        let expected = summed(triples(&rankwise(home, &line).succeeds(), "expect "));
        assert_eq!(expected.len(), pairs);
        assert_eq!(bytes_in(&home.read("threads.mtx")), expected);
    }
}

fn other_collectives_follow_their_models(home: &Home, launch: &str) {
    rankwise(home, &format!("profile -o models.mtx -- {launch} ./exchanges models")).succeeds();
    let one_way =
        |pairs: &[(u32, u32)], bytes| Vec::from_iter(pairs.iter().map(|&(a, b)| (a, b, bytes)));
    let both_ways = |pairs: &[(u32, u32)], bytes| {
        Vec::from_iter(pairs.iter().flat_map(|&(a, b)| [(a, b, bytes), (b, a, bytes)]))
    };
    let ring = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0)];
    let scan = one_way(&ring[..5], 1);
    let bcast = one_way(&[(1, 2), (1, 3), (1, 5), (3, 4), (5, 0)], 10);
    let reduce = one_way(&[(1, 0), (2, 0), (4, 0), (3, 2), (5, 4)], 100);
    let doubling = [(0, 4), (1, 5), (0, 1), (2, 3), (0, 2), (1, 3)];
    let short_allreduce = both_ways(&doubling, 1000);
    let long_allreduce = [both_ways(&doubling[..4], 200_000), both_ways(&doubling[4..], 100_000)];
    let rings = one_way(&ring, 5 * (2000 + 4000));
    let all = [scan, bcast, reduce, short_allreduce, long_allreduce.concat(), rings].concat();
    assert_eq!(bytes_in(&home.read("models.mtx")), summed(all));
}

fn all_is_counted(mpi: Mpi) -> Home {
    let home = Home::new();
    home.build("exchanges", mpi);
    is_counted_exactly(&home, &mpi.launch(6), &[]);
    threads_are_counted_exactly(&home, &mpi.launch(6));
    other_collectives_follow_their_models(&home, &mpi.launch(6));
    home
}

#[test]
fn under_open_mpi_4() {
    all_is_counted(Mpi::System);
}

#[test]
#[ignore = "needs micromamba"]
fn under_open_mpi_5_with_ucx_and_ucc() {
    let home = all_is_counted(Mpi::OPEN_MPI_5);
    let launch = Mpi::OPEN_MPI_5.launch(6);
    // Open MPI fails if it cannot have a component that is named alone.
    let ucx = [
        ("OMPI_MCA_pml", "ucx"),
        ("OMPI_MCA_opal_common_ucx_tls", "any"),
        ("OMPI_MCA_opal_common_ucx_devices", "any"),
    ];
    is_counted_exactly(&home, &launch, &ucx);
    let ucc = [("OMPI_MCA_coll_ucc_enable", "1"), ("OMPI_MCA_coll_ucc_priority", "100")];
    let both = [&ucx[..], &ucc].concat();
    is_counted_exactly(&home, &launch, &both);
    let mut verbose =
        rankwise(&home, &format!("profile -o ucc.mtx -- {launch} ./exchanges models"));
    let (printed, said) = outputs(verbose.envs(both).env("OMPI_MCA_coll_ucc_verbose", "3"));
    assert!((printed + &said).contains("running ucc allreduce"), "{said}");
    assert_eq!(home.read("ucc.mtx"), home.read("models.mtx"));
}

#[test]
#[ignore = "needs micromamba"]
fn under_mpich_4() {
    all_is_counted(Mpi::MPICH_4_0);
}

#[test]
#[ignore = "needs micromamba"]
fn under_mpich_5_with_either_abi() {
    let home = all_is_counted(Mpi::MPICH_5);
    let build = Mpi::MPICH_5.build("exchanges", "exchanges").replace("/mpicc", "/mpicc_abi");
    home.command("sh").args(["-c", &build]).succeeds();
    assert!(home.command("ldd").arg("exchanges").succeeds().contains("libmpi_abi"));
    is_counted_exactly(&home, &Mpi::MPICH_5.launch(6), &[]);
}

#[test]
#[ignore = "runs with tests/run --more"]
fn under_intel_mpi_on_request() {
    all_is_counted(Mpi::INTEL);
}

#[test]
fn the_time_in_mpi_is_kept_with_the_profile() {
    let daemon = Daemon::start(Store::Sqlite);
    daemon.home.build("exchanges", Mpi::System);
    let line = format!("profile -- {} ./exchanges late", Mpi::System.launch(2));
    let (_, said) = outputs(&mut on_daemon(&daemon, &line));
    assert!(said.contains("sent each other no bytes"), "{said}");
    let recording = &daemon.get("/v1/traffic/exchanges/description")["recording"];
    let [run, in_mpi] = ["run_seconds", "mpi_seconds"].map(|key| recording[key].as_f64().unwrap());
    // One rank of the two sleeps for a second outside MPI, and the other waits for it inside.
    assert!(in_mpi > 0.0 && run - in_mpi > 0.49, "{recording}");
}

/// Open MPI's own monitoring sees the same run. Its `E` lines are the program's sends, and the few
/// bytes of collectives come on top.
#[test]
fn lammps_is_recorded_as_open_mpi_sees_it() {
    let daemon = Daemon::start(Store::Sqlite);
    let input = in_project("bench/programs/melt.lammps");
    let monitoring = "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca \
        pml_monitoring_filename seen";
    let launch = Mpi::System.launch(12);
    let line = format!("profile -- {launch} {monitoring} lmp -log none -in {}", input.display());
    on_daemon(&daemon, &line).succeeds();
    let recorded = bytes_in(&daemon.rankwise("traffic get lmp").succeeds());
    let files: String =
        (0..12).map(|rank| daemon.home.read(&format!("seen.{rank}.prof"))).collect();
    let seen = summed(triples(&files, "E"));
    assert!(seen.len() >= 48, "{seen:?}");
    for (pair, bytes) in &recorded {
        let sent = seen.get(pair).copied().unwrap_or(0);
        assert!((sent..sent + 20_000).contains(bytes), "{pair:?}: {bytes} and {sent}");
    }
    assert!(seen.iter().all(|(pair, &bytes)| bytes == 0 || recorded.contains_key(pair)));

    let described = daemon.get("/v1/traffic/lmp/description");
    assert_eq!(described["recording"]["cartesian"][0]["periodic"], json!([true, true, true]));
    let shown = daemon.rankwise("traffic show lmp").succeeds();
    assert!(shown.contains("The traffic is a periodic 2x2x3 grid"), "{shown}");
    let place = "place --machine preset:midplane --traffic lmp --ranks 96";
    let (placed, said) = outputs(&mut daemon.rankwise(place));
    assert!(placed.lines().count() == 96 && said.contains("a periodic 4x4x6 grid"), "{said}");
}

#[test]
fn profile_stores_a_run_and_loses_none() {
    let daemon = Daemon::start(Store::Sqlite);
    let mpirun = daemon.home.build("partners", Mpi::System);
    let launch = format!(
        "{mpirun} --allow-run-as-root --oversubscribe --timeout 120 --mca btl self,vader -np 4"
    );
    let profile = |daemon: &Daemon, line: &str| {
        let mut command = daemon.rankwise(&format!("profile {line}"));
        command.env("TMPDIR", daemon.home.path(""));
        command
    };
    let kept = |daemon: &Daemon| {
        daemon.home.command("find").args([".", "-name", "*rankwise-*"]).succeeds().lines().count()
    };
    assert!(
        profile(&daemon, &format!("-- {launch} ./partners"))
            .succeeds()
            .contains("partners@1: 4 ranks")
    );
    let sent = daemon.get("/v1/traffic/partners")["total_bytes"].as_f64().unwrap();
    assert!((4.0 * 1_049_600.0..4.1 * 1_049_600.0).contains(&sent) && kept(&daemon) == 0, "{sent}");
    profile(&daemon, &format!("idle -- {launch} true"))
        .fails_with("no rank reported from MPI_Init");
    assert_eq!(
        profile(&daemon, "failed -- sh -c").arg("exit 7").with_input(b"").status.code(),
        Some(7)
    );

    profile(&daemon, "a/b -- touch started").fails_with("cannot name");
    profile(&daemon, "--output absent/run.mtx -- touch started").fails_with("cannot write");
    assert!(!daemon.home.path("started").exists());
    let ended = profile(&daemon, "ended -- sh -c")
        .arg("trap 'exit 9' TERM; kill $PPID; while sleep 0.1; do :; done")
        .with_input(b"");
    assert_eq!(ended.status.code(), Some(9));

    let late = format!("{launch} ./partners && kill -KILL {}", daemon.process_id());
    let unstored = profile(&daemon, "late -- sh -c").arg(late).with_input(b"");
    assert!(
        String::from_utf8_lossy(&unstored.stderr).contains("is kept in") && kept(&daemon) == 1,
        "{unstored:?}"
    );
    profile(&daemon, &format!("--output run.mtx -- {launch} ./partners")).succeeds();
    assert!(daemon.home.read("run.mtx").starts_with("%%MatrixMarket"));
}
