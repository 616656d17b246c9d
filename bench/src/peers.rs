use std::path::Path;

use anyhow::Result;

use crate::case::{Case, torus, tree};
use crate::inputs::{dense, droplets, mesh, pattern, power_law};
use crate::plot::{self, Series};
use crate::scotch::Scotch;

const EFFORTS: [&str; 3] = ["fast", "default", "best"];

type Recipe = (&'static str, fn() -> Result<Case>);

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
    println!(
        "| Job | Scotch, ms | Ranks without a core | Scotch quality | fast | default | best \
         |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let mut series = ["Scotch quality", "rankwise fast", "rankwise default", "rankwise best"]
        .map(|name| Series { name, points: Vec::new() });
    let cell = |(time, cost): (f64, f64)| format!(" {cost:.3} in {time:.2} |");
    for (name, make) in CASES {
        let case = make()?;
        let scotch = Scotch::prepare(&case)?;
        let plain = scotch.map(&[])?;
        let quality = scotch.map(&["-cbq"])?;
        let mut results = vec![(quality.usage, quality.cost)];
        for effort in EFFORTS {
            results.push(case.place(effort, "1").map(|answer| (answer.usage, answer.cost()))?);
        }
        print!("| {name} | {:.0} | {} |", 1e3 * plain.usage.cpu_seconds, plain.homeless);
        for (series, (usage, cost)) in series.iter_mut().zip(results) {
            let point = (usage.cpu_seconds / plain.usage.cpu_seconds, cost / plain.cost);
            print!("{}", cell(point));
            series.points.push(point);
        }
        println!();
    }
    println!(
        "| **Geometric mean** | | |{}",
        series.iter().map(|series| cell(series.mean())).collect::<String>()
    );
    plot::draw(&series, plot)
}
