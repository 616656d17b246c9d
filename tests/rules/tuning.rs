use rankwise_api::Text;
use rankwise_api::rules::tune::{self, Options, Size, Timing, Tuning};
use rankwise_api::rules::{Collective, Library, timings, write_native};

use crate::{check, export};

pub(crate) fn read(file: &str) -> Result<Vec<timings::Row>, String> {
    timings::read(Text::open(file.as_bytes()).unwrap()).map_err(|error| error.to_string())
}

/// Each row is `collective,algorithm,ranks,bytes,latency_us,validation`.
fn timed(library: &str, rows: &str) -> Vec<Timing> {
    let timing = |row: timings::Row| {
        let collective = row.collective.unwrap();
        let choice =
            Library::parse(library).unwrap().labelled(collective, &row.algorithm.unwrap()).unwrap();
        Timing {
            collective,
            choice,
            comm_size: row.comm_size.unwrap(),
            size: row.size,
            microseconds: row.microseconds,
        }
    };
    let file = format!(
        "collective,algorithm,ranks,bytes,latency_us,validation\n{}",
        rows.replace(' ', "\n")
    );
    read(&file).unwrap().into_iter().map(timing).collect()
}

fn tuned(library: &str, rows: &str, change: impl Fn(&mut Options)) -> Tuning {
    let timings = timed(library, rows);
    let library = Library::parse(library).unwrap();
    let mut options = Options {
        library,
        least_gain: 0.05,
        baseline: None,
        commutative_only: false,
        extrapolate: false,
    };
    change(&mut options);
    let tuning = tune::tune(&timings, &options).unwrap();
    let findings = check(
        write_native(&tuning.rules, (library == Library::MPICH_5).then_some("whole"), None),
        "",
        "",
    )
    .findings;
    assert!(
        options.commutative_only || findings.iter().all(|finding| finding.severity == "note"),
        "{findings:?}"
    );
    tuning
}

fn chosen<const N: usize>(
    tuning: &Tuning,
    collective: &str,
    calls: [(i64, i64); N],
) -> [String; N] {
    let rules = tuning.rules.of(Collective::named(collective).unwrap());
    calls.map(|(ranks, bytes)| rules.choose(ranks, bytes).algorithm.clone())
}

#[test]
fn the_library_keeps_its_choice_unless_another_beats_the_noise() {
    let small_gain = "bcast,default,8,1,10 bcast,chain,8,1,9.6";
    let noisy = "bcast,default,8,8,6 bcast,default,8,8,14 bcast,default,8,8,10 bcast,chain,8,8,5 \
        bcast,chain,8,8,9 bcast,chain,8,8,7";
    let steady =
        "bcast,default,8,64,9.9 bcast,default,8,64,10.1 bcast,chain,8,64,5.1 bcast,chain,8,64,4.9";
    let empty = "bcast,default,8,0,0.4 bcast,chain,8,0,0.04";
    let rows = [small_gain, noisy, steady, empty].join(" ");
    let tuning = tuned("ompi-5.0", &rows, |_| {});
    let calls = [(8, 0), (8, 63), (8, 64), (15, 127), (8, 128), (7, 64), (16, 64)];
    assert_eq!(
        chosen(&tuning, "bcast", calls),
        ["ignore", "ignore", "chain", "chain", "ignore", "ignore", "ignore"]
    );
    let gain = &tuning.gains[0];
    assert_eq!((gain.sizes, gain.changed), (3, 1));
    assert!(
        (gain.best_speedup - 2.0).abs() < 1e-9 && (gain.mean_speedup - 2f64.cbrt()).abs() < 1e-9
    );
    assert_eq!(
        chosen(
            &tuned("ompi-5.0", &rows, |options| options.extrapolate = true),
            "bcast",
            [(999, 1 << 30)]
        ),
        ["chain"]
    );
}

#[test]
fn near_ties_make_one_rule() {
    let size = |(bytes, chain, tree)| {
        format!("bcast,default,4,{bytes},20 bcast,chain,4,{bytes},{chain} bcast,5,4,{bytes},{tree}")
    };
    let tuning = tuned(
        "ompi-5.0",
        &[(1, 10.0, 10.2), (2, 10.2, 10.0), (4, 10.0, 10.3), (8, 15.0, 10.0)].map(size).join(" "),
        |_| {},
    );
    assert_eq!(
        tuning.gains[0].steps.iter().map(|(from, choice)| (*from, choice.id)).collect::<Vec<_>>(),
        [(0, 5), (16, 0)]
    );
}

#[test]
fn what_failed_or_is_unsafe_never_wins() {
    let rows = "allreduce,default,4,8,10 allreduce,ring,4,8,1 allreduce,rabenseifner,4,8,2,pass \
        allreduce,rabenseifner,8,64,2,fail allreduce,recursive_doubling,4,8,5 \
        allgather,default,2,8,10 allgather,two_proc,2,8,1";
    let tuning = tuned("ompi-5.0", rows, |_| {});
    assert_eq!(chosen(&tuning, "allreduce", [(4, 8)]), ["recursive_doubling"]);
    assert_eq!(chosen(&tuning, "allgather", [(2, 8), (3, 1)]), ["two_proc", "ignore"]);
    assert!(
        tuning.warnings[0].contains("not commutative")
            && tuning.warnings[1].contains("rabenseifner failed")
    );
    assert_eq!(
        chosen(
            &tuned("ompi-5.0", rows, |options| options.commutative_only = true),
            "allreduce",
            [(4, 8)]
        ),
        ["ring"]
    );
}

#[test]
fn each_collective_has_its_own_size_key() {
    let rows = |name: &str| {
        format!("{name},default,4,1,5 {name},2,4,1,5 {name},default,4,100,10 {name},2,4,100,5")
    };
    for (name, key) in
        [("alltoall", 400), ("allgather", 400), ("allgatherv", 100), ("allreduce", 100)]
    {
        let tuning = tuned("ompi-5.0", &rows(name), |_| {});
        assert_eq!(tuning.gains[0].steps[1].0, key, "{name}");
        let file = export(
            &crate::accept(write_native(&tuning.rules, None, None)),
            "ompi-classic",
            "",
            None,
        )
        .unwrap();
        assert!(file.contains(&format!(" {key} 2 0 0 ")), "{file}");
    }
    // These cannot or must not follow the size, so one algorithm serves all sizes if it loses at
    // none.
    for name in ["scatter", "gather", "scan", "alltoallv"] {
        assert_eq!(tuned("ompi-5.0", &rows(name), |_| {}).gains[0].changed, 2, "{name}");
        assert_eq!(
            tuned("ompi-5.0", &rows(name).replace(",2,4,1,5", ",2,4,1,6"), |_| {}).gains[0].changed,
            0,
            "{name}"
        );
    }
    let osu = read(
        "# OSU MPI Reduce_scatter Latency Test v7.4\n# Size       Avg Latency(us)\n64   1.5\n",
    )
    .unwrap();
    assert_eq!(osu[0].size, Size::Key(64));
}

#[test]
fn an_mpich_winner_is_kept_to_the_calls_that_it_can_serve() {
    let tuning =
        tuned("mpich-5.0", "allgather,default,4,8,10 allgather,recursive_doubling,4,8,5", |_| {});
    assert_eq!(
        chosen(&tuning, "allgather", [(4, 8), (5, 1)]),
        ["MPIR_Allgather_intra_recursive_doubling", "default"]
    );
}

#[test]
fn another_baseline_stands_in_for_the_library() {
    let rows = "bcast,Linear,4,1,10 bcast,Chain,4,1,9.9 bcast,Linear,4,8,10 bcast,Chain,4,8,5";
    let tuning = tuned("ompi-5.0", rows, |options| options.baseline = Some("linear".into()));
    assert_eq!(chosen(&tuning, "bcast", [(4, 1), (4, 8)]), ["basic_linear", "chain"]);
}

#[test]
fn tables_are_read_as_people_save_them() {
    let plain = |file: &str| {
        read(file).map(|rows| {
            rows.into_iter()
                .map(|row| timings::Row { line: 0, others: Vec::new(), ..row })
                .collect::<Vec<_>>()
        })
    };
    let clean =
        plain("collective,algorithm,ranks,bytes,latency_us\nbcast,chain,4,1024,1.5\n").unwrap();
    for file in [
        "\u{feff}Timings, March\r\n\r\nCollective;Algorithm;Processes;Message Size;Avg Latency \
         (µs);Note\r\n;;;;;\r\nMPI_Bcast;chain;4;1024;1,5;x\r\n",
        "size\tnp\talg\tbenchmark\ttime_ms\n1024.0\t4\t\"chain\"\tBroadcast\t0.0015\n",
        "collective, algorithm, ranks, bytes, latency, MinLatency\nbcast, chain, 4, 1024, 1.5, \
         1\nbcast, chain, 4, 2048, NA, 1\n",
    ] {
        assert_eq!(plain(file).unwrap(), clean, "{file}");
    }
    assert!(
        read("algorithm,bytes,latency\nchain,1k,2\n")
            .unwrap_err()
            .starts_with("line 2: expected a whole number")
    );
    assert!(
        read("algorithm,bytes,latency\nchain,1,2,5\n")
            .unwrap_err()
            .contains("4 cells under a header of 3")
    );
    assert!(read("size,bytes,latency\n").unwrap_err().contains("means the same"));
    assert!(read("mpirun was unable to launch\n").unwrap_err().contains("found no timing"));

    let timings = timed(
        "ompi-5.0",
        "allgatherv,1,4,8,2.5 allgatherv,default,4,8,3 bcast,\"chain:fanout=4,segsize=8\",4,8,,fail",
    );
    let mut saved = Vec::new();
    timings::table::write(&timings, &mut saved).unwrap();
    let again = read(str::from_utf8(&saved).unwrap()).unwrap();
    assert_eq!(again.len(), timings.len());
    for (row, timing) in again.into_iter().zip(timings) {
        let choice =
            Library::OPEN_MPI_5.labelled(timing.collective, &row.algorithm.unwrap()).unwrap();
        assert_eq!(
            (choice, row.size, row.microseconds),
            (timing.choice, timing.size, timing.microseconds)
        );
    }
}

#[test]
fn sizes_below_those_timed_are_left_alone() {
    let rows = "alltoall,default,4,4096,10 alltoall,pairwise,4,4096,5";
    assert_eq!(
        chosen(&tuned("ompi-5.0", rows, |_| {}), "alltoall", [(4, 4095), (4, 4096)]),
        ["ignore", "pairwise"]
    );
    assert_eq!(
        chosen(
            &tuned("ompi-5.0", rows, |options| options.extrapolate = true),
            "alltoall",
            [(4, 1)]
        ),
        ["pairwise"]
    );
}

#[test]
fn damaged_results_win_nothing_in_silence() {
    let osu = |end: &str| {
        read(&format!(
            "# OSU MPI Broadcast Latency Test v7.4\n# Size  Avg Latency(us)\n1  2.50\n{end}"
        ))
    };
    assert_eq!(
        osu("mpirun noticed that process rank 2 exited on signal 11").unwrap()[1].microseconds,
        None
    );
    for time in ["61", "1010,25"] {
        assert!(osu(&format!("2  {time}")).unwrap_err().starts_with("line 4: expected a time"));
    }
    let tuning = tuned(
        "ompi-5.0",
        "bcast,default,4,1,5 bcast,default,4,2,5 bcast,chain,4,1,0 bcast,chain,4,2,5",
        |_| {},
    );
    assert!(
        tuning.gains[0].changed == 0
            && tuning.warnings[0].contains("time of 0")
            && tuning.warnings[1].contains("lacks")
    );
}

/// The algorithm at each size, by its id, where `default` takes 10 and the others the given times.
fn from_single_timings(times: &[(f64, f64)]) -> (Vec<u32>, Tuning) {
    let size = |(at, (chain, tree)): (usize, &(f64, f64))| {
        let bytes = 1 << at;
        format!("bcast,default,4,{bytes},10 bcast,2,4,{bytes},{chain} bcast,5,4,{bytes},{tree}")
    };
    let rows: Vec<String> = times.iter().enumerate().map(size).collect();
    let tuning = tuned("ompi-5.0", &rows.join(" "), |_| {});
    let rules = tuning.rules.of(Collective::named("bcast").unwrap());
    ((0..times.len()).map(|at| rules.choose(4, 1 << at).id).collect(), tuning)
}

#[test]
fn single_timings_give_a_warning_and_no_step_that_its_neighbours_do_not_bear_out() {
    let (tie, loss) = (10.0, 20.0);
    let (ids, tuning) = from_single_timings(&[(5.0, 7.0), (7.0, 5.0)].repeat(4));
    assert!(ids.windows(3).all(|three| three[0] == three[1] || three[0] != three[2]), "{ids:?}");
    assert!(!ids.contains(&0) && !tuning.gains[0].is_noise_known);
    assert!(tuning.warnings[0].contains("cannot be told from noise"));
    let chain = |times: &[f64]| {
        from_single_timings(&times.iter().map(|&time| (time, loss)).collect::<Vec<_>>()).0
    };
    assert_eq!(chain(&[tie, tie, tie, 1.0, tie, tie, tie]), [0; 7]);
    assert_eq!(chain(&[tie, tie, 5.0, 5.0, 5.0, tie, tie]), [0, 0, 2, 2, 2, 0, 0]);
    assert_eq!(chain(&[5.0, 5.0, tie, 5.0, 5.0]), [2; 5]);
    assert_eq!(chain(&[4.0, 4.0, loss, 5.0, 5.0, 5.0]), [2, 2, 0, 0, 0, 2]);
}
