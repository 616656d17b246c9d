//! Programs in Fortran and Python. LAMMPS stands for C++.

use super::*;

const MPIF_H: u8 = 1;
const USE_MPI: u8 = 2;
const USE_MPI_F08: u8 = 3;

fn assert_is_the_ring(home: &Home, what: &str) {
    let of_rank = |rank: u32| [(rank, (rank + 1) % 3, 40 + 12), (rank, (rank + 2) % 3, 8 + 12)];
    assert_eq!(bytes_in(&home.read("ring.mtx")), summed((0..3).flat_map(of_rank)), "{what}");
    std::fs::remove_file(home.path("ring.mtx")).unwrap();
}

fn fortran_is_recorded(mpi: Mpi, bindings: &[u8]) {
    let home = Home::new();
    let prefix = mpi.prefix();
    for binding in bindings {
        let mut compiler = home.command(prefix.join("bin/mpifort"));
        compiler.envs([("OMPI_FC", "gfortran"), ("MPICH_FC", "gfortran")]);
        compiler.args(["-Wall", "-Werror", "-o", "ring", &format!("-DBINDING={binding}")]);
        compiler.arg(format!("-Wl,-rpath,{}/lib", prefix.display()));
        compiler.arg(in_project("tests/programs/ring.F90")).succeeds();
        rankwise(&home, &format!("profile -o ring.mtx -- {} ./ring", mpi.launch(3))).succeeds();
        assert_is_the_ring(&home, &format!("binding {binding} of {mpi:?}"));
    }
}

/// With the newest mpi4py, or else the system's. The newest looks for the functions of MPI 4 through
/// weak symbols.
fn python_is_recorded(mpi: Mpi, is_newest: bool) {
    let home = Home::new();
    let line = format!("profile -o ring.mtx -- {} /usr/bin/python3", mpi.launch(3));
    let mut profile = rankwise(&home, &line);
    if is_newest {
        profile.env("PYTHONPATH", provided("RANKWISE_TEST_MPI", "mpi4py"));
        profile.env("LD_LIBRARY_PATH", mpi.prefix().join("lib"));
    }
    profile.arg(in_project("tests/programs/ring.py")).succeeds();
    assert_is_the_ring(&home, &format!("{mpi:?}"));
}

#[test]
fn under_open_mpi_4() {
    fortran_is_recorded(Mpi::System, &[MPIF_H, USE_MPI, USE_MPI_F08]);
    python_is_recorded(Mpi::System, false);
}

#[test]
#[ignore = "needs micromamba"]
fn under_open_mpi_5() {
    fortran_is_recorded(Mpi::OPEN_MPI_5, &[MPIF_H, USE_MPI, USE_MPI_F08]);
    python_is_recorded(Mpi::OPEN_MPI_5, true);
}

/// The package of 4.0 has no `mpi_f08`.
#[test]
#[ignore = "needs micromamba"]
fn under_mpich_4() {
    fortran_is_recorded(Mpi::MPICH_4_0, &[MPIF_H, USE_MPI]);
    fortran_is_recorded(Mpi::MPICH_4_3, &[USE_MPI_F08]);
    python_is_recorded(Mpi::MPICH_4_0, true);
}

/// Its modules are from a newer gfortran than Debian's.
#[test]
#[ignore = "needs micromamba"]
fn under_mpich_5() {
    fortran_is_recorded(Mpi::MPICH_5, &[MPIF_H]);
    python_is_recorded(Mpi::MPICH_5, true);
}
