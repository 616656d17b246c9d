use std::path::Path;

use anyhow::Result;

use crate::case::{Case, torus, tree};
use crate::inputs::{dense, droplets, mesh, pattern, power_law};
use crate::plot::{self, Series};
use crate::process::Usage;
use crate::scotch::Scotch;

const EFFORTS: [&str; 3] = ["fast", "default", "best"];

pub(crate) type Recipe = (&'static str, fn() -> Result<Case>);

pub(crate) const CASES: [Recipe; 14] = [
    ("LAMMPS 128, tree", || Case::new(&tree([2, 2, 2]), droplets()?)),
    ("mesh 4,096, tree", || Case::new(&tree([4, 8, 8]), mesh(4096))),
    ("power law 2,048, tree", || Case::new(&tree([2, 8, 8]), power_law(2048))),
    ("training 4,096, tree", || {
        Case::new(&tree([4, 8, 8]), pattern("training:tensor=8,data=64,pipeline=8")?)
    }),
    ("27-point 24^3, tree", || {
        Case::new(&tree([6, 12, 12]), pattern("stencil:24x24x24,points=27")?)
    }),
    ("mesh 3,000, tree fragments", || Ok(Case::new(&tree([4, 8, 16]), mesh(3000))?.fragmented())),
    ("LAMMPS 128, torus", || Case::new(&torus(&[4, 4, 8], 1), droplets()?)),
    ("dense 120, torus", || Case::new(&torus(&[10, 12], 1), dense(120))),
    ("mesh 1,728, torus", || Case::new(&torus(&[12, 12, 12], 1), mesh(1728))),
    ("mesh 8,192, 5D torus", || Case::new(&torus(&[4, 4, 4, 4, 2], 16), mesh(8192))),
    ("FFT 1,024, torus", || Case::new(&torus(&[4, 4, 4], 16), pattern("fft:32x32")?)),
    ("5-point 96x64, torus", || Case::new(&torus(&[8, 8, 6], 16), pattern("stencil:96x64")?)),
    ("7-point 15x14x13, torus", || {
        Case::new(&torus(&[7, 5, 5], 16), pattern("stencil:15x14x13,wrap=no")?)
    }),
    ("mesh 1,000, torus fragments", || {
        Ok(Case::new(&torus(&[16, 16, 16], 1), mesh(1000))?.fragmented())
    }),
];

/// Prints cost and CPU time over those of Scotch with no options, and plots them.
pub(crate) fn compare(plot: &Path) -> Result<()> {
    let mut series = ["Scotch quality", "rankwise fast", "rankwise default", "rankwise best"]
        .map(|name| Series { name, points: Vec::new() });
    let header = |second: &str| {
        let titles = format!("| Job | {second} | Scotch quality | `fast` | `default` | `best` |");
        format!("{titles}\n|---|--:|--:|--:|--:|--:|\n")
    };
    let mut costs = header("Ranks that Scotch leaves without a core");
    let mut times = header("Scotch's time, ms");
    let mut add_rows = |name: &str, unplaced: &str, milliseconds: &str, points: &[(f64, f64)]| {
        let cost_cells: String = points.iter().map(|(_, cost)| format!(" {cost:.3} |")).collect();
        let time_cells: String = points.iter().map(|(time, _)| format!(" {time:.2} |")).collect();
        costs += &format!("| {name} | {unplaced} |{cost_cells}\n");
        times += &format!("| {name} | {milliseconds} |{time_cells}\n");
    };
    for (name, make) in CASES {
        let case = make()?;
        let scotch = Scotch::prepare(&case)?;
        let plain = scotch.map(&[])?;
        let quality = scotch.map(&["-cbq"])?;
        let mut results = vec![(quality.usage, quality.cost)];
        for effort in EFFORTS {
            results.push(case.place(effort, "1").map(|answer| (answer.usage, answer.cost()))?);
        }
        let relative = |(usage, cost): (Usage, f64)| {
            (usage.cpu_seconds / plain.usage.cpu_seconds, cost / plain.cost)
        };
        let points: Vec<(f64, f64)> = results.into_iter().map(relative).collect();
        let milliseconds = format!("{:.0}", 1e3 * plain.usage.cpu_seconds);
        add_rows(name, &plain.unplaced.to_string(), &milliseconds, &points);
        series.iter_mut().zip(points).for_each(|(series, point)| series.points.push(point));
    }
    add_rows("**Geometric mean**", "", "", &series.each_ref().map(Series::mean));
    println!("{costs}\n{times}");
    plot::draw(&series, plot)
}
