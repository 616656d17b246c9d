//! The library that is loaded into MPI programs: `profile`, `--reorder` and `compare`.

mod comparing;
mod languages;
mod recording;
mod reordering;
mod unrecorded;

use std::collections::BTreeMap;
use std::process::Command;

use crate::harness::*;

/// By sender and receiver.
type Matrix = BTreeMap<(u32, u32), u64>;

/// The command, for jobs on this computer.
fn rankwise(home: &Home, arguments: &str) -> Command {
    let mut command = home.rankwise(arguments);
    // Simultaneous launches race to create a shared session folder.
    command.envs(SMALL_CLUSTER).env("OMPI_MCA_btl", "self,vader,tcp").env("TMPDIR", home.path(""));
    command
}

fn on_daemon(daemon: &Daemon, arguments: &str) -> Command {
    let mut command = rankwise(&daemon.home, arguments);
    command.env("RANKWISE_SERVER", &daemon.address).env("RANKWISE_TOKEN", TOKEN);
    command
}

/// Standard output and standard error of a command that succeeds.
fn outputs(command: &mut Command) -> (String, String) {
    let output = command.with_input(b"");
    let [printed, said] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {printed}{said}");
    (printed.into(), said.into())
}

fn summed(entries: impl IntoIterator<Item = (u32, u32, u64)>) -> Matrix {
    let mut matrix = Matrix::new();
    for (from, to, amount) in entries {
        *matrix.entry((from, to)).or_default() += amount;
    }
    matrix
}

/// The lines of three numbers that follow a prefix.
fn triples<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = (u32, u32, u64)> + 'a {
    text.lines().filter_map(move |line| {
        let mut words = line.strip_prefix(prefix)?.split_whitespace();
        Some((
            words.next()?.parse().ok()?,
            words.next()?.parse().ok()?,
            words.next()?.parse().ok()?,
        ))
    })
}

/// Of a Matrix Market file.
fn bytes_in(file: &str) -> Matrix {
    let is_symmetric = file.lines().next().unwrap().ends_with("symmetric");
    let entries = triples(file, "").skip(1).flat_map(|(row, column, bytes)| {
        let back = is_symmetric.then_some((column - 1, row - 1, bytes));
        [(row - 1, column - 1, bytes)].into_iter().chain(back)
    });
    summed(entries)
}
