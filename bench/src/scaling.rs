//! rankwise against itself: larger jobs, more threads, and a naive baseline.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::case::{Case, torus, tree};
use crate::inputs::{dense, hub, mesh, pattern};

/// A job at its smaller size or its larger.
type Pair = (&'static str, fn(usize) -> Result<Case>);

/// How long one thread and two take turns at a job.
const TURNS_SECONDS: f64 = 12.0;

const MILLION: [u32; 2] = [104_857, 1_048_576];

const GROWING: [Pair; 6] = [
    ("stencil, 5D torus", |size| {
        let stencil = pattern(["stencil:16x16x20x20", "stencil:32x32x32x32"][size])?;
        Case::new(&torus(&[[8, 8, 10, 5, 2], [16, 16, 16, 8, 2]][size], 16), stencil)
    }),
    ("mesh, tree", |size| {
        Case::new(&tree([[10, 21, 32], [64, 32, 32]][size]), mesh(MILLION[size]))
    }),
    ("mesh, 5D torus", |size| {
        Case::new(&torus(&[[8, 8, 8, 7, 2], [16, 16, 16, 8, 2]][size], 16), mesh(MILLION[size]))
    }),
    ("mesh, 3D torus", |size| {
        Case::new(&torus(&[[10, 10, 16], [25, 20, 32]][size], 1), mesh([1600, 16_000][size]))
    }),
    ("mesh with a hub, tree", |size| {
        Case::new(&tree([[2, 10, 32], [20, 10, 32]][size]), hub([10_240, 102_400][size]))
    }),
    ("dense, torus", |size| {
        Case::new(&torus(&[[4, 4, 4], [8, 8, 4]][size], 16), dense([1024, 4096][size]))
    }),
];

pub(crate) fn growth() -> Result<()> {
    println!(
        "| Job | Ranks | Pairs | CPU s | MB | Optimal | Pairs grew | Time grew | Memory grew \
         |\n|---|--:|--:|--:|--:|---|--:|--:|--:|"
    );
    for (name, make) in GROWING {
        let run =
            |size| make(size).and_then(|case| Ok((case.place("default", "1")?, case.traffic)));
        let (small, few) = run(0)?;
        let (large, many) = run(1)?;
        let before = small.usage;
        let after = large.usage;
        println!(
            "| {name} | {} to {} | {} | {:.1} | {:.0} | {} | {:.1} | {:.1} | {:.1} |",
            few.rank_count(),
            many.rank_count(),
            many.pair_count(),
            after.cpu_seconds,
            after.megabytes,
            large.optimal(),
            many.pair_count() as f64 / few.pair_count() as f64,
            after.cpu_seconds / before.cpu_seconds,
            after.megabytes / before.megabytes,
        );
    }
    Ok(())
}

pub(crate) fn threads() -> Result<()> {
    println!(
        "| Job | Optimal | Command, s | Speed on two | Placing alone, s | Speed on two \
         |\n|---|---|--:|--:|--:|--:|"
    );
    for (name, machine, traffic) in [
        ("mesh 8,192, tree", tree([4, 8, 16]), mesh(8192)),
        ("mesh 8,192, 5D torus", torus(&[4, 4, 4, 4, 2], 16), mesh(8192)),
        ("mesh 8,192, 3D torus", torus(&[16, 16, 32], 1), mesh(8192)),
        ("mesh 65,536, tree", tree([8, 16, 32]), mesh(65_536)),
        ("mesh 65,536, 5D torus", torus(&[8, 8, 8, 4, 2], 16), mesh(65_536)),
        ("stencil 8,192, tree", tree([4, 8, 16]), pattern("stencil:16x16x32")?),
        ("stencil 8,192, 3D torus", torus(&[8, 8, 16], 8), pattern("stencil:16x16x32")?),
        ("stencil 262,144, tree", tree([16, 32, 32]), pattern("stencil:64x64x64")?),
        ("stencil 262,144, 3D torus", torus(&[32, 32, 32], 8), pattern("stencil:64x64x64")?),
    ] {
        let case = Case::new(&machine, traffic)?;
        let one = case.place("default", "1")?;
        let two = case.place("default", "2")?;
        ensure!(one.reply == two.reply, "{name}: the placement changed with the number of threads");
        let command = on_one_and_two(|threads| {
            Ok(case.place("default", &threads.to_string())?.usage.wall_seconds)
        })?;
        let placing = on_one_and_two(|threads| {
            let started = Instant::now();
            let request = Default::default();
            let mut traffic =
                rankwise_api::JobTraffic::Built { traffic: case.traffic.clone(), assumption: None };
            let place = || {
                rankwise_api::place(
                    case.machine.cluster(),
                    &mut traffic,
                    &request,
                    &Default::default(),
                )
            };
            let _reply = rankwise_api::on_threads(threads, place)??;
            Ok(started.elapsed().as_secs_f64())
        })?;
        println!("| {name} | {} | {command} | {placing} |", one.optimal());
    }
    Ok(())
}

/// The cells for the quickest time on one thread, and for the speed of the quickest on two.
fn on_one_and_two(seconds: impl Fn(usize) -> Result<f64>) -> Result<String> {
    let started = Instant::now();
    let mut alone = f64::INFINITY;
    let mut paired = f64::INFINITY;
    // Taking turns keeps a busy spell of the computer from falling on one side only.
    while started.elapsed().as_secs_f64() < TURNS_SECONDS {
        alone = alone.min(seconds(1)?);
        paired = paired.min(seconds(2)?);
    }
    Ok(format!("{alone:.3} | {:.2}", alone / paired))
}

/// The baseline only sorts, and is not charged for listing the pairs or for grouping them.
pub(crate) fn buckets() {
    let traffic = dense(4096);
    let quickest = |run: &dyn Fn() -> f64| (0..3).map(|_| run()).fold(f64::INFINITY, f64::min);
    let sort = quickest(&|| {
        let mut pairs: Vec<_> =
            traffic.entries().map(|(i, j, bytes)| (bytes.to_bits(), j, i)).collect();
        let started = Instant::now();
        black_box(&mut pairs).sort_unstable();
        started.elapsed().as_secs_f64()
    });
    println!("| Arity | Bucket grouping, ms | Full sort, ms | Times as fast |\n|--:|--:|--:|--:|");
    for arity in [2, 3] {
        let grouping = quickest(&|| {
            let started = Instant::now();
            black_box(rankwise_placement::bucket_groups(&traffic, arity));
            started.elapsed().as_secs_f64()
        });
        println!(
            "| {arity} | {:.0} | {:.0} | {:.1} |",
            1e3 * grouping,
            1e3 * sort,
            sort / grouping
        );
    }
}
