//! Decisions in a process, beside Open MPI's own look-up on the same file and the same calls.

use std::fmt::Write as _;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rankwise::{LocalRules, v1};
use rankwise_api::rules;

const READER: &str = include_str!("../../tests/programs/rule_reader.c");
const BCAST: u32 = 7;
const CALLS: usize = 1 << 16;
const ROUNDS: usize = 50;
const TURNS: usize = 7;

/// A classic file for broadcasts. Communicators and messages double from one entry to the next,
/// unless there are more entries than that allows.
pub(crate) fn file(entries: u32, sizes: u32) -> String {
    let mut text = format!("1\n{BCAST}\n{entries}\n");
    for entry in 0..entries {
        writeln!(text, "{} {sizes}", if entries < 20 { 2 << entry } else { 2 + entry })
            .expect("it is a string");
        for size in 0..sizes {
            let from = if size == 0 { 0 } else { 1u64 << (size * 22 / sizes) };
            writeln!(text, "{from} {} 0 0", 1 + (entry + size) % 7).expect("it is a string");
        }
    }
    text
}

pub(crate) fn compare() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("reader.c"), READER)?;
    let built = Command::new("mpicc")
        .args(["-O2", "reader.c", "-o", "reader"])
        .current_dir(&folder)
        .status();
    ensure!(built.context("cannot start mpicc")?.success(), "cannot build the reader");
    let paths =
        Command::new("ompi_info").args(["--path", "pkglibdir", "--parsable"]).output()?.stdout;
    let component =
        String::from_utf8(paths)?.trim().replace("path:pkglibdir:", "") + "/mca_coll_tuned.so";
    let mut reader = Command::new(folder.path().join("reader"));
    let mut reader = reader
        .arg(component)
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut questions = reader.stdin.take().expect("piped");
    let answers = reader.stdout.take().expect("piped");
    let mut answers = BufReader::new(answers).lines();
    let mut ask = |question: String| {
        writeln!(questions, "{question}")?;
        anyhow::Ok(answers.next().context("the reader ended")??)
    };

    println!(
        "| Communicator entries x message sizes | Calls | rankwise (ns) | Open MPI (ns) | Time \
         over Open MPI's |"
    );
    println!("|---|---|--:|--:|--:|");
    let mut random = rand_mt::Mt::new(1);
    for (entries, sizes) in [(1, 2), (3, 3), (10, 10), (1024, 4)] {
        let content = file(entries, sizes);
        std::fs::write(folder.path().join("rules"), &content)?;
        let read =
            rules::check(&v1::PutRuleSetRequest { content: content.into(), ..Default::default() })?
                .accepted()?;
        let local = LocalRules::new(v1::StoredRuleSet {
            rules: Some(read.to_wire()),
            ..Default::default()
        })?;
        let bcast = local.collective("bcast")?;
        let mut call = || {
            (
                2 + random.next_u32() % (2 << (random.next_u32() % 10)),
                1u64 << (random.next_u32() % 23),
            )
        };
        let varied: Vec<_> = (0..CALLS).map(|_| call()).collect();
        for (kind, calls) in [("varied", varied), ("all alike", vec![(64, 4096); CALLS])] {
            ensure!(ask("file rules".into())? == "loaded", "Open MPI dropped the file");
            calls.iter().try_for_each(|(ranks, bytes)| {
                ask(format!("ask {BCAST} {ranks} {bytes}")).map(drop)
            })?;
            let mut ours = f64::MAX;
            let mut theirs = f64::MAX;
            for _ in 0..TURNS {
                let started = Instant::now();
                let round = |_| {
                    black_box(&calls)
                        .iter()
                        .map(|&(ranks, bytes)| {
                            u64::from(black_box(&bcast).choose(ranks, bytes).algorithm_id())
                        })
                        .sum::<u64>()
                };
                let sum: u64 = (0..ROUNDS).map(round).sum();
                ours = ours.min(started.elapsed().as_secs_f64() * 1e9 / (ROUNDS * CALLS) as f64);
                let answer = ask(format!("time {ROUNDS}"))?;
                let (time, their_sum) =
                    answer.split_once(' ').context("the reader gave no time")?;
                ensure!(their_sum.parse() == Ok(sum), "the two chose differently");
                theirs = theirs.min(time.parse()?);
            }
            println!(
                "| {entries} x {sizes} | {kind} | {ours:.1} | {theirs:.1} | {:.2} |",
                ours / theirs
            );
        }
    }
    drop(questions);
    reader.wait()?;
    Ok(())
}
