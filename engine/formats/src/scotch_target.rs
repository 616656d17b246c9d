//! Scotch's target architectures. Terminal k becomes host `nk`, a node of one core.

use rankwise_topology::{Dimension, Level, quoted};

use crate::machine::{Fabric, Topology};
use crate::text::all_lines;
use crate::{Error, Text};

const KINDS: [&str; 9] =
    ["tleaf", "torus2d", "torus3d", "torusxd", "mesh2d", "mesh3d", "meshxd", "hcub", "cmplt"];
/// Scotch has these too.
const OTHER_KINDS: [&str; 7] = ["cmpltw", "deco", "ltleaf", "sub", "varcmplt", "varhcub", "dist"];
const MAX_LEVELS: u32 = 32;

pub fn recognises(text: &Text) -> bool {
    let first = words(text.head()).next().map(|(_, word)| word.to_lowercase());
    first.is_some_and(|word| KINDS.contains(&word.as_str()) || OTHER_KINDS.contains(&word.as_str()))
}

/// With their lines.
fn words(text: &[u8]) -> impl Iterator<Item = (u64, String)> {
    (1..).zip(all_lines(text)).flat_map(|(number, line)| {
        let code = line.split(|&byte| byte == b'#').next().unwrap_or_default();
        crate::text::fields(code)
            .map(move |word| (number, String::from_utf8_lossy(word).into_owned()))
    })
}

/// Reads the first target of the file.
pub fn read(text: &str) -> Result<Topology, Error> {
    let mut words = words(text.as_bytes());
    let (line, kind) = words.next().ok_or_else(|| Error("the file is empty".into()))?;
    let mut number = |what: &str, most: u32| {
        let (line, word) =
            words.next().ok_or_else(|| Error(format!("the target ends before {what}")))?;
        let parsed = word.parse().ok().filter(|number| (1..=most).contains(number));
        parsed.ok_or_else(|| {
            Error::at(line, format!("expected {what} from 1 to {most}, found {}", quoted(&word)))
        })
    };
    let kind = kind.to_lowercase();
    let level = |name: String, count, cost| Level { name, count, cost };
    let fabric = match kind.as_str() {
        "cmplt" => Fabric::Tree(vec![level(
            "node".into(),
            number("the number of terminals", u32::MAX)?,
            1.0,
        )]),
        "hcub" => Fabric::Torus(
            vec![
                Dimension { extent: 2, wraps: false };
                number("a dimension", MAX_LEVELS)? as usize
            ],
            1.0,
        ),
        "tleaf" => {
            let count = number("the number of levels", MAX_LEVELS)?;
            let mut levels = Vec::<Level>::new();
            for index in 1..=count {
                let name = if index == count { "node".into() } else { format!("level {index}") };
                levels.push(level(name, number("an arity", u32::MAX)?, 0.0));
                // Scotch adds up the costs from the level where two leaves part downwards.
                let cost = f64::from(number("a cost", u32::MAX)?);
                levels.iter_mut().for_each(|above| above.cost += cost);
            }
            Fabric::Tree(levels)
        }
        grid if KINDS.contains(&grid) => {
            let count = match &grid[grid.len() - 2..] {
                "2d" => 2,
                "3d" => 3,
                _ => number("the number of dimensions", MAX_LEVELS)?,
            };
            let dimension = |_| {
                Ok(Dimension {
                    extent: number("an extent", u32::MAX)?,
                    wraps: grid.starts_with("torus"),
                })
            };
            let mut dimensions = (0..count).map(dimension).collect::<Result<Vec<_>, Error>>()?;
            // In Scotch the first dimension varies fastest.
            dimensions.reverse();
            Fabric::Torus(dimensions, 1.0)
        }
        other => {
            return Err(Error::at(
                line,
                format!("the target is {}; it must be one of: {}", quoted(other), KINDS.join(", ")),
            ));
        }
    };
    let rest = words.next().map(|(line, word)| {
        Error::at(line, format!("{} and all after it are ignored", quoted(&word))).0
    });
    Ok(Topology { fabric, warnings: rest.into_iter().collect() })
}
