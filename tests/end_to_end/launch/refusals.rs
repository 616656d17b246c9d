//! Launchers of a version that rankwise has never seen: real ones, behind a script that refuses or
//! drops an option.

use super::*;

/// Refuses any word that starts with `$REFUSED`, and drops any that starts with `$DROPPED`.
const PICKY: &str = r#"#!/bin/bash
words=()
for word; do
    [[ -z $REFUSED || $word != "$REFUSED"* ]] || { echo "unknown option $word" >&2; exit 1; }
    [[ -n $DROPPED && $word = "$DROPPED"* ]] || words+=("$word")
done
[[ $1 = --version ]] || echo "${words[*]}" >>calls
[[ -z $DROPPED ]] || unset SLURM_HOSTFILE
exec REAL "${words[@]}"
"#;

/// Refuses in turn each option that `run` adds to `launcher`, where a dry run has shown them.
fn each_added_option_is_refused(real: &str, name: &str, expected: &str) {
    let home = Home::new();
    write_script(&home, "where", WHERE);
    write_script(&home, name, &PICKY.replace("REAL", real));
    home.write("halves.csv", halves(6));
    let job = format!(
        r#"#!/bin/bash
        run="rankwise run --traffic halves.csv"
        $run --dry-run -- ./{name} ./where | grep '^./{name}' | sed 's| /[^ ]*/rankwise bind.*||' |
            tr -d \' | tr ' ' '\n' | grep '^-' >added
        for option in $(cat added); do
            REFUSED=$option $run -- ./{name} ./where >"refused$option.out" 2>&1
            tail -n 1 calls >>last-calls
        done
        $run -- ./{name} ./where >taken.out 2>&1"#
    );
    home.write("job", job);
    Slurm::V24_11.run(
        &home,
        "rankwise machine import test slurm/topology.conf; job all -w n2,n3,n5 -n 6 job",
    );
    let added = home.read("added");
    assert_eq!(added.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    for option in added.lines() {
        let said = home.read(&format!("refused{option}.out"));
        assert!(
            said.contains(&format!("unknown option {option}")) && !said.contains("less cost"),
            "{said}"
        );
        // Each rank is there once, so the program ran once.
        assert_eq!(hosts(&home, &format!("refused{option}")), "n2 n2 n3 n3 n5 n5", "{said}");
    }
    assert_eq!(home.read("last-calls"), "./where\n".repeat(added.lines().count()));
    assert!(halves_are_together(&ranks(&home, "taken")));
}

#[test]
#[ignore = "needs root and Debian"]
fn by_srun() {
    each_added_option_is_refused(
        "/usr/bin/srun",
        "srun",
        "-n --distribution=arbitrary --cpu-bind=none --whole",
    );
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn by_open_mpi() {
    each_added_option_is_refused(
        &Mpi::OPEN_MPI_5.mpirun(),
        "mpirun",
        "-n --map-by --hostfile --bind-to",
    );
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn by_hydra() {
    each_added_option_is_refused(&Mpi::MPICH_5.mpirun(), "mpiexec", "-n -f -rankmap -bind-to");
}

#[test]
#[ignore = "needs root and Debian"]
fn a_launcher_that_ignores_the_placement_or_a_program_that_fails_starts_once() {
    let home = Home::new();
    write_script(&home, "where", WHERE);
    write_script(&home, "srun", &PICKY.replace("REAL", "/usr/bin/srun"));
    write_script(&home, "prolog", "#!/bin/sh\necho prolog >>count\n");
    home.write("halves.csv", halves(6));
    let script = r#"rankwise machine import test slurm/topology.conf
        run="rankwise run --traffic halves.csv --"
        job ignored -w n2,n3,n5 -n 6 --wrap "DROPPED=--distribution $run ./srun ./where"
        job failed -w n2,n3,n5 -n 6 --wrap "$run srun --prolog ./prolog sh -c 'echo rank >>count; exit 1'; test \$? = 1"
        job files -w n2,n3,n5 -n 6 --wrap "$run time -a -o times srun -o ranks.out --open-mode=append ./where""#;
    Slurm::V24_11.run(&home, script);
    let said = home.read("ignored.out");
    assert!(said.contains("did not follow the placement in a trial: it started rank"), "{said}");
    assert_eq!(hosts(&home, "ignored"), "n2 n2 n3 n3 n5 n5");
    assert_eq!(home.read("count"), format!("prolog\n{}", "rank\n".repeat(6)));
    assert!(
        halves_are_together(&ranks(&home, "ranks")) && home.read("ranks.out").lines().count() == 6
    );
    assert_eq!(home.read("times").matches("elapsed").count(), 1);
}
