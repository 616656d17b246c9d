//! `profile` and `--reorder` on several hosts. Each node has its own empty folder `local`.

use super::*;

fn assert_recorded(home: &Home, names: &[&str]) {
    for name in names {
        let said = home.read(&format!("{name}.out"));
        assert!(said.contains("8 ranks, 8396800 bytes") && !said.contains("warning"), "{said}");
    }
}

fn under_slurm(slurm: Slurm) {
    let home = Home::new();
    home.build("partners", Mpi::System);
    home.build("topologies", Mpi::System);
    slurm.run(
        &home,
        "rankwise machine import test slurm/topology.conf
        export SLURM_MPI_TYPE=pmix
        profile='rankwise profile --folder local -o local/run.mtx --'
        job srun -n 8 --wrap \"$profile srun --export=OMPI_MCA_btl,OMPI_MCA_mpi_yield_when_idle,NONE ./partners\"
        job mpirun -n 8 --wrap \"$profile mpirun ./partners\"
        rankwise profile -o run.mtx -- srun -n 8 ./partners >outside.out 2>&1
        job reorder -n 12 --wrap 'rankwise run --strict --reorder -- srun -m cyclic ./topologies'
        job both -n 12 --wrap 'rankwise run --strict --reorder --pattern stencil:0x0 -- ./topologies'",
    );
    assert_recorded(&home, &["srun", "mpirun", "outside"]);
    let said = home.read("reorder.out");
    assert!(said.contains("fixed 0 40") && said.contains("reordered 5 of 5"), "{said}");
    assert!(said.lines().any(|line| line.starts_with("grid") && line.ends_with(" 28")), "{said}");
    let both = home.read("both.out");
    assert!(both.contains("12 ranks on 6 nodes") && both.contains("of 5 communicators"), "{both}");
    assert!(!(said + &both).contains("warning"), "{both}");
}

#[test]
#[ignore = "needs root"]
fn a_slurm_job_needs_no_shared_folder() {
    under_slurm(Slurm::V22_05);
}

fn over_ssh(mpi: Mpi, hosts: &str) {
    let home = Home::new();
    write_script(&home, "ssh", SSH);
    let mpirun = home.build("partners", mpi);
    Slurm::V22_05.run(
        &home,
        &format!(
            "export OMPI_MCA_plm_rsh_agent=$PWD/ssh PRTE_MCA_plm_ssh_agent=$PWD/ssh
            export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$PWD/ssh
            rankwise profile -o run.mtx -- {mpirun} {hosts} ./partners >line.out 2>&1
            rankwise profile -o run.mtx -- sh -c 'cd . && {mpirun} {hosts} ./partners' >script.out 2>&1"
        ),
    );
    assert_recorded(&home, &["line", "script"]);
}

#[test]
#[ignore = "needs root"]
fn open_mpi_4_is_recorded_over_ssh_as_root() {
    over_ssh(Mpi::System, "-x HOME -H n2:2,n3:2,n5:2,n6:2");
}

#[test]
#[ignore = "needs root and micromamba"]
fn open_mpi_5_is_recorded_over_ssh_as_root() {
    over_ssh(Mpi::OPEN_MPI_5, "-x HOME -H n2:2,n3:2,n5:2,n6:2");
}

#[test]
#[ignore = "needs root and micromamba"]
fn mpich_5_is_recorded_over_ssh_as_root() {
    over_ssh(Mpi::MPICH_5, "-hosts n2,n3,n5,n6 -ppn 2 -n 8");
}
