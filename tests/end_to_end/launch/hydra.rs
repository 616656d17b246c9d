//! The limits of Hydra's map of ranks to nodes, against the real Hydra. All its hosts are this
//! computer.

use rand_mt::Mt;
use rankwise_api::process_mapping::{self, MappingFault};
use serde_json::json;

use super::*;

/// Starts each rank's line of `machines` by `rankmap`, and returns what was printed.
fn mpiexec(home: &Home, options: &str, rankmap: &str, program: &str) -> std::process::Output {
    let ranks = rankmap.split(',').count().to_string();
    let mut command = home.command(Mpi::MPICH_5.mpirun());
    command.args(["-launcher", "fork", "-f", "machines", "-n", &ranks, "-rankmap", rankmap.trim()]);
    command
        .args(options.split_whitespace())
        .arg(program)
        .env("MPIEXEC_TIMEOUT", "120")
        .envs(SMALL_CLUSTER);
    command.with_input(b"")
}

fn start(home: &Home, nodes: &[usize], options: &str, program: &str) -> String {
    let count = |node| nodes.iter().filter(|&&own| own == node).count();
    let lines: String = (0..=*nodes.iter().max().unwrap())
        .map(|node| format!("127.0.1.{}:{}\n", node + 2, count(node)))
        .collect();
    home.write("machines", lines);
    let rankmap: Vec<String> = nodes.iter().map(usize::to_string).collect();
    String::from_utf8(mpiexec(home, options, &rankmap.join(","), program).stdout).unwrap()
}

/// Whether MPICH finds as many ranks on each rank's node as there are.
fn is_read_rightly(home: &Home, nodes: &[usize]) -> bool {
    let ranks = ranks_in(&start(home, nodes, "", "./report"));
    let beside = |rank: usize| nodes.iter().filter(|&&own| own == nodes[rank]).count().to_string();
    (0..nodes.len()).all(|rank| ranks[rank][3] == beside(rank))
}

#[test]
#[ignore = "needs micromamba"]
fn the_map_is_worked_out_as_mpich_5_writes_and_reads_it() {
    let home = Home::new();
    home.build("report", Mpi::MPICH_5);
    let mut with_repeats = 0;
    for seed in 0..60 {
        let mut random = Mt::new(seed);
        let mut nodes: Vec<usize> = (0..12).map(|rank| rank % 3).collect();
        (1..nodes.len()).for_each(|last| nodes.swap(last, random.next_u32() as usize % (last + 1)));
        let Ok(mapping) = process_mapping::of_hydra(&nodes) else { continue };
        let said = start(&home, &nodes, "-verbose", "true");
        assert!(
            said.contains(&format!("--pmi-process-mapping {mapping} ")),
            "{nodes:?} is not {mapping}: {said}"
        );
        if mapping.contains('[') {
            with_repeats += 1;
            assert!(with_repeats > 4 || is_read_rightly(&home, &nodes), "{mapping}");
        }
    }
    assert!(with_repeats >= 4, "{with_repeats}");
    for misread in [&[0, 1, 0, 1, 2, 3, 2, 3, 0, 1][..], &[0, 2, 0, 2, 2, 1, 0, 1]] {
        assert_eq!(process_mapping::of_hydra(misread), Err(MappingFault::Misread));
        assert!(!is_read_rightly(&home, misread), "{misread:?}");
    }
}

/// 384 ranks that each talk to a few others at random, and eight hosts of 48 cores.
fn irregular_job(home: &Home) {
    let mut random = Mt::new(1);
    let rows = (0..384 * 3).map(|edge| format!("{},{},100\n", edge / 3, random.next_u32() % 384));
    home.write("irregular.csv", rows.collect::<String>());
    let network = json!({"tree": levels(&[("switch", 2, 40), ("node", 4, 20)])});
    let node = levels(&[("socket", 2, 2), ("core", 24, 1)]);
    home.write(
        "machine.json",
        json!({"network": network, "node": node, "hosts": "127.0.1.[2-9]"}).to_string(),
    );
    write_script(home, "where", "#!/bin/sh\necho rank $PMI_RANK $PMI_HOSTNAME\n");
}

#[test]
#[ignore = "needs micromamba"]
fn an_irregular_job_of_384_ranks_starts_from_the_files_of_place_under_mpich_5() {
    let home = Home::new();
    irregular_job(&home);
    let place = "place --machine-file machine.json --traffic irregular.csv --effort fast";
    let output =
        home.rankwise(&format!("{place} --format hydra --output machines")).with_input(b"");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("Hydra cannot start the full placement") && said.contains("whole nodes"),
        "{said}"
    );
    // This computer lacks the CPUs that the file binds to.
    let unbound = |line: &str| format!("{}\n", line.split_once(" binding=user:").unwrap().0);
    home.write("machines", home.read("machines").lines().map(unbound).collect::<String>());
    let started = mpiexec(&home, "", &home.read("machines.rankmap"), "./where");
    assert!(started.status.success(), "{started:?}");
    let ranks = ranks_in(&String::from_utf8_lossy(&started.stdout));
    let blocks = home.rankwise(&format!("{place} --distribution block")).succeeds();
    let hosts: Vec<&str> = blocks.lines().map(|line| line.split('\t').nth(1).unwrap()).collect();
    assert_eq!(ranks.iter().map(|words| &words[0][..]).collect::<Vec<_>>(), hosts);
}

#[test]
#[ignore = "needs root and micromamba"]
fn an_irregular_job_of_384_ranks_runs_as_root_under_mpich_5() {
    let home = Home::new();
    irregular_job(&home);
    write_script(&home, "ssh", SSH);
    home.write(
        "hosts",
        (2..=9).map(|host| format!("127.0.1.{host} slots=48\n")).collect::<String>(),
    );
    let run = "rankwise run --machine-file machine.json --traffic irregular.csv --effort fast \
        --hostfile hosts";
    let mpirun = Mpi::MPICH_5.mpirun();
    Slurm::V22_05.run(
        &home,
        &format!("{run} -- {mpirun} -launcher ssh -launcher-exec $PWD/ssh ./where >job.out 2>&1"),
    );
    let said = home.read("job.out");
    assert!(
        said.contains("whole nodes are reordered")
            && said.contains("rankwise: 384 ranks on 8 nodes"),
        "{said}"
    );
    let ranks = ranks_in(&said);
    let hosts: Vec<&[Vec<String>]> = ranks.chunk_by(|a, b| a[0] == b[0]).collect();
    assert_eq!(hosts.iter().map(|block| block.len()).collect::<Vec<_>>(), [48; 8]);
}
