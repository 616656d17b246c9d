//! Programs that cannot be recorded, or not whole. Each runs as it would without rankwise.

use super::*;

/// It prints its name. With `MPI` it calls the functions of that name.
const PROGRAM: &str = r#"#include <stdio.h>
int MPI_Init(void *, void *), MPI_Barrier(int), MPI_Finalize(void);
int main(void) {
#ifdef MPI
    if (MPI_Init(0, 0) || MPI_Barrier(7) != 8 || MPI_Finalize()) return 3;
#endif
    puts("ran");
}"#;

const SERIAL_STAND_IN: &str = "int MPI_Init(void *a, void *b) { return 0; }
int MPI_Barrier(int comm) { return comm + 1; }
int MPI_Finalize(void) { return 0; }";

fn says_why(home: &Home, command: &str, cause: &str) -> String {
    let output = rankwise(home, &format!("profile -o none.mtx -- {command}")).with_input(b"");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("the job ran, but") && said.contains(cause), "{command}: {said}");
    assert!(output.status.code() == Some(1) && !home.path("none.mtx").exists());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_program_that_the_library_cannot_see_runs_and_the_cause_is_named() {
    let home = Home::new();
    home.write("main.c", PROGRAM);
    home.write("serial.c", SERIAL_STAND_IN);
    home.write("other.c", "int PMPI_Init, PMPI_Get_version;");
    let with_library = |sources: &str, name: &str| {
        format!("gcc -shared -fPIC {sources} -o lib{name}.so && gcc -DMPI main.c ./lib{name}.so")
    };
    for (build, cause) in [
        ("gcc main.c".into(), "does not call it"),
        ("gcc -fsanitize=address main.c".into(), "does not call it"),
        ("gcc -static main.c".into(), "./a.out is linked statically"),
        ("gcc -DMPI main.c serial.c other.c".into(), "./a.out has MPI linked in statically"),
        (with_library("serial.c", "serial"), "does not call it"),
        (with_library("serial.c other.c", "other"), "libother.so has an ABI other than"),
    ] {
        home.command("sh").args(["-c", &build]).succeeds();
        assert_eq!(says_why(&home, "./a.out", cause), "ran\n", "{build}");
    }
}

#[test]
fn a_profile_with_a_gap_is_refused() {
    let home = Home::new();
    home.build("exchanges", Mpi::System);
    let launch = Mpi::System.launch(2);
    says_why(&home, &format!("{launch} ./exchanges jump"), "left an MPI call without returning");
    let one_without =
        format!("{launch} ./exchanges late : -n 1 env -u LD_PRELOAD ./exchanges late");
    says_why(&home, &one_without, "1 of 3 ranks, such as rank 2, did not load the library");
}

#[test]
fn what_is_left_out_or_added_up_is_said() {
    let home = Home::new();
    home.build("exchanges", Mpi::System);
    let launch = Mpi::System.launch(2);
    let spawning = format!("profile -o spawn.mtx -- {launch} ./exchanges spawn");
    let (_, said) = outputs(&mut rankwise(&home, &spawning));
    assert!(said.contains("77 bytes to or from processes outside MPI_COMM_WORLD"), "{said}");

    let six = format!("{} ./exchanges models", Mpi::System.launch(6));
    rankwise(&home, &format!("profile -o once.mtx -- {six}")).succeeds();
    let script = format!("{six}; {launch} ./exchanges models; {six}");
    let (_, said) = outputs(rankwise(&home, "profile -o twice.mtx -- sh -c").arg(script));
    assert!(said.contains("the sum of 2 MPI jobs") && said.contains("a job of 2 ranks"), "{said}");
    let doubled = bytes_in(&home.read("once.mtx")).into_iter().map(|(pair, own)| (pair, 2 * own));
    assert_eq!(bytes_in(&home.read("twice.mtx")), doubled.collect());
}

#[test]
fn a_job_outlives_its_listener_and_heeds_no_other() {
    let home = Home::new();
    home.build("exchanges", Mpi::System);
    let launch = Mpi::System.launch(2);
    // One rank has another secret, and the other a port on which nothing listens.
    let script = r#"case $OMPI_COMM_WORLD_RANK in
        0) change='s|^\([^/]*/[^/]*/\)....|\1zzzz|' ;;
        1) change='s|^\([^/]*/[^/]*/[^/]*/\).*|\10/127.0.0.1|' ;;
        esac
        OMPI_RANKWISE_LISTENER=$(echo "$OMPI_RANKWISE_LISTENER" | sed "$change") exec ./exchanges late"#;
    home.write("altered", script);
    says_why(&home, &format!("{launch} sh altered"), "no rank reported from MPI_Init");
}
