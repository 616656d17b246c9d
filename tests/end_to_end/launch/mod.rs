//! Jobs that `rankwise run` starts. `tests/run` checks for what the ignored ones need.

mod hook;
mod hydra;
mod no_harm;
mod other_hosts;
mod refusals;
mod this_computer;
mod under_slurm;
mod with_gpus;
mod with_library;

use serde_json::Value;

use crate::harness::*;

/// Prints a rank's number, host, CPUs, and the digest of the rule file that its node has.
const WHERE: &str = r#"#!/bin/sh
hydra=${MPI_LOCALRANKID+$PMI_RANK}
echo "rank ${OMPI_COMM_WORLD_RANK:-${hydra:-$SLURM_PROCID}} $(hostname) $(grep Cpus_allowed_list /proc/self/status | cut -f2)" \
    "$(cksum <"${OMPI_MCA_coll_tuned_dynamic_rules_filename:-/dev/null}" | tr ' ' /)" "$@"
"#;

/// Stands in for ssh: runs the command here, under the host's name.
const SSH: &str = r#"#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec unshare --uts sh -c "hostname $host; $*"
"#;

fn write_script(home: &Home, name: &str, script: &str) {
    home.write(name, script);
    home.command("chmod").args(["+x", name]).succeeds();
}

/// Traffic in which each rank talks to the one half the job away.
fn halves(ranks: usize) -> String {
    (0..ranks / 2).fold("src,dst,bytes\n".into(), |rows, rank| {
        format!("{rows}{rank},{},100\n", rank + ranks / 2)
    })
}

/// By rank, the words that it printed after its number.
fn ranks_in(said: &str) -> Vec<Vec<String>> {
    let words = |line: &str| {
        Some(line.strip_prefix("rank ")?.split(' ').map(String::from).collect::<Vec<_>>())
    };
    let mut lines: Vec<_> = said.lines().filter_map(words).collect();
    lines.sort_by_key(|words| words[0].parse::<usize>().unwrap());
    assert!(
        !lines.is_empty()
            && lines.iter().enumerate().all(|(rank, words)| words[0] == rank.to_string()),
        "{said}"
    );
    lines.into_iter().map(|words| words[1..].to_vec()).collect()
}

/// The same of the job that wrote `NAME.out`.
fn ranks(home: &Home, name: &str) -> Vec<Vec<String>> {
    ranks_in(&home.read(&format!("{name}.out")))
}

/// By rank, its host and CPUs.
fn places(home: &Home, name: &str) -> Vec<String> {
    ranks(home, name).iter().map(|words| words[..2].join(" ")).collect()
}

fn hosts(home: &Home, name: &str) -> String {
    ranks(home, name).iter().map(|words| &words[0][..]).collect::<Vec<_>>().join(" ")
}

/// The hosts and CPUs of a reply or a dry run.
fn planned(home: &Home, name: &str) -> Vec<String> {
    let plan: Value = serde_json::from_str(&home.read(name)).unwrap();
    let by_rank = plan["hosts"].as_array().unwrap().iter().zip(plan["cpus"].as_array().unwrap());
    by_rank
        .map(|(host, cpus)| format!("{} {}", host.as_str().unwrap(), cpus.as_str().unwrap()))
        .collect()
}

/// Whether each rank shares its host with the one half the job away.
fn halves_are_together(ranks: &[Vec<String>]) -> bool {
    let (first, second) = ranks.split_at(ranks.len() / 2);
    first.iter().zip(second).all(|(own, partner)| own[0] == partner[0])
}
