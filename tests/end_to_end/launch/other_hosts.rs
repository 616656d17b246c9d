//! `run` on several hosts outside Slurm. The test cluster gives only its network and its hosts'
//! names.

use super::*;

fn the_job_is_placed_on_its_hosts(mpi: Mpi, own_file: &str) {
    let home = Home::new();
    write_script(&home, "ssh", SSH);
    let mpirun = home.build("report", mpi);
    home.write("halves.csv", halves(8));
    home.write("hosts", "# the job\nn2 slots=2\nn3 slots=2\nn5 slots=2\nn6 slots=2\n");
    home.write("machines", "n2:2\nn3:2\nn5:2\nn6:2\n");
    home.write("nodes", "n2\nn2\nn3\nn3\nn5\nn5\nn6\nn6\n");
    Slurm::V22_05.run(
        &home,
        &format!(
            "rankwise machine import test slurm/topology.conf
            export OMPI_MCA_plm_rsh_agent=$PWD/ssh PRTE_MCA_plm_ssh_agent=$PWD/ssh HYDRA_LAUNCHER_EXEC=$PWD/ssh
            export HYDRA_LAUNCHER=ssh RANKWISE_LAUNCHER={mpirun}
            # On a busy computer, Open MPI 5's mpirun now and then hangs as it starts its daemons.
            placed() {{
                rankwise run --strict --traffic halves.csv \"$@\" 2>said && cat said && return
                grep -q 'did not finish within' said || {{ cat said >&2; return 1; }}
                rankwise run --strict --traffic halves.csv \"$@\"
            }}
            run=placed
            $run --machine test --hostfile hosts -- ./report >hostfile.out 2>&1
            $run --machine-file slurm/topology.conf --hostfile machines --dry-run -- ./report 2>one-core.out || true
            PBS_NODEFILE=nodes $run --machine test -- {mpirun} ./report >pbs.out 2>&1
            $run --machine test -- {mpirun} {own_file} ./report >own.out 2>&1
            kill $daemon
            $run --hostfile hosts -- ./report >found.out 2>&1
            rankwise run --traffic halves.csv --machine test --hostfile hosts -- ./report >down.out 2>&1"
        ),
    );
    for name in ["hostfile", "pbs", "own", "found"] {
        let ranks = ranks(&home, name);
        let said = home.read(&format!("{name}.out"));
        let mut places = places(&home, name);
        places.sort();
        assert_eq!(places.join(", "), "n2 0, n2 1, n3 0, n3 1, n5 0, n5 1, n6 0, n6 1", "{said}");
        assert!(ranks.iter().all(|words| words[3] == "2"), "{said}");
        if mpi != Mpi::MPICH_4_3 {
            assert!(halves_are_together(&ranks), "{said}");
        } else if name != "found" {
            assert!(
                (0..4).all(|rank| (&*ranks[rank][0] < "n5") == (&*ranks[rank + 4][0] < "n5")),
                "{said}"
            );
        }
    }
    assert!(home.read("one-core.out").contains("2 tasks"), "{}", home.read("one-core.out"));
    assert_eq!(hosts(&home, "down"), "n2 n2 n3 n3 n5 n5 n6 n6");
}

#[test]
#[ignore = "needs root"]
fn under_open_mpi_4() {
    the_job_is_placed_on_its_hosts(Mpi::System, "--hostfile hosts");
}

#[test]
#[ignore = "needs root and micromamba"]
fn under_open_mpi_5() {
    the_job_is_placed_on_its_hosts(Mpi::OPEN_MPI_5, "-H n2:2,n3:2,n5:2,n6:2");
}

#[test]
#[ignore = "needs root and micromamba"]
fn under_mpich_4() {
    the_job_is_placed_on_its_hosts(Mpi::MPICH_4_3, "-f machines");
}

#[test]
#[ignore = "needs root and micromamba"]
fn under_mpich_5() {
    the_job_is_placed_on_its_hosts(Mpi::MPICH_5, "-hosts n2,n3,n5,n6 -ppn 2 -n 8");
}
